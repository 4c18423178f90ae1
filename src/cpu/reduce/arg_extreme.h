/* The tuned TL_KERNEL_ARG_EXTREME, which reduce.simd.c installs. */
#ifndef TALLOW_CPU_REDUCE_ARG_EXTREME_H
#define TALLOW_CPU_REDUCE_ARG_EXTREME_H

#include "cpu/simd/simd.h"
#include "kernel/kernel.h"

tl_status TL_TUNED(tl_arg_extreme)(const tl_kernel_call *call);

#endif
