/* TL_KERNEL_MAP for a call in integers. */
#ifndef TALLOW_CPU_MAP_INTEGERS_H
#define TALLOW_CPU_MAP_INTEGERS_H

#include "cpu/simd/simd.h"
#include "kernel/kernel.h"

/* The 64-bit version receives every call, and forwards those that fit 32-bit lanes. */
tl_kernel TL_TUNED_EXPANDED(tl_map_in_integers, TL_ISA, 32);
tl_kernel TL_TUNED_EXPANDED(tl_map_in_integers, TL_ISA, 64);

#endif
