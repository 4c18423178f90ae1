/* The commonest arithmetic on half precision, converted in registers. */
#ifndef TALLOW_CPU_MAP_HALVES_H
#define TALLOW_CPU_MAP_HALVES_H

#include "cpu/simd/simd.h"
#include "kernel/kernel.h"

/* For a call whose output is half precision. Returns false, having done nothing, unless it adds,
 * subtracts or multiplies long, dense rows of that dtype, or a row and one element. */
bool TL_TUNED(tl_map_halves)(const tl_kernel_call *call);

#endif
