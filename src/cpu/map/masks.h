/* TL_KERNEL_MAP where the output and every input are bool. */
#ifndef TALLOW_CPU_MAP_MASKS_H
#define TALLOW_CPU_MAP_MASKS_H

#include "cpu/simd/simd.h"
#include "kernel/kernel.h"

tl_status TL_TUNED(tl_map_masks)(const tl_kernel_call *call, int input_count);

#endif
