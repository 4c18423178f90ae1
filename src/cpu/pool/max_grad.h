/* The gradient of max pooling. */
#ifndef TALLOW_CPU_POOL_MAX_GRAD_H
#define TALLOW_CPU_POOL_MAX_GRAD_H

#include "cpu/simd/simd.h"
#include "kernel/pool.h"

static inline int64_t tl_plane_size(const tl_array *volume)
{
    return volume->shape[2] * volume->shape[3] * volume->shape[4];
}

tl_status TL_TUNED(tl_max_pool_grad)(const tl_kernel_call *call);

#endif
