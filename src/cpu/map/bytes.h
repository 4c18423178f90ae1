/* TL_KERNEL_MAP on uint8 or int8, a byte in each lane. */
#ifndef TALLOW_CPU_MAP_BYTES_H
#define TALLOW_CPU_MAP_BYTES_H

#include "cpu/simd/simd.h"
#include "kernel/kernel.h"

/* Returns false, having done nothing, for a call that needs wider lanes or has no long rows. Only
 * the 32-bit version takes any. */
bool TL_TUNED(tl_map_bytes)(const tl_kernel_call *call, int input_count);

#endif
