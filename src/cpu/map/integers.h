/* TL_KERNEL_MAP for a call in integers. */
#ifndef TALLOW_CPU_MAP_INTEGERS_H
#define TALLOW_CPU_MAP_INTEGERS_H

#include "cpu/simd/simd.h"
#include "kernel/kernel.h"

/* The one of 64 bits takes every call, and hands on those that 32 bits serve. */
tl_kernel TL_TUNED_EXPANDED(tl_map_in_integers, TL_ISA, 32);
tl_kernel TL_TUNED_EXPANDED(tl_map_in_integers, TL_ISA, 64);

#endif
