/* Unscaling gradients, and flagging those that are not finite. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_UNSCALE_H
#define TALLOW_CUDA_KERNELS_BODIES_UNSCALE_H

#include "kernels/bodies/steps.h"

/* Threads that race for the flag all write the same value. */
GPU_INLINE void unscale_at(gpu_operand gradient, void *flag, const void *factor, gpu_index at,
                           int width)
{
    gpu_pack pack = gpu_load_pack(gradient.data, gradient.dtype, at, width);
    gpu_number by = (gpu_number) * (const float *)factor;
    bool is_finite = true;
    GPU_UNROLLED
    for (int lane = 0; lane < width; lane++) {
        pack.lanes[lane] *= by;
        is_finite = is_finite && isfinite((tl_real)pack.lanes[lane]);
    }
    gpu_store_pack(gradient.data, gradient.dtype, at, pack, width);
    if (!is_finite)
        *(float *)flag = 1;
}

GPU_INLINE void unscale(const gpu_step_args *a, gpu_index number)
{
    if (number < (gpu_index)a->walk.total)
        unscale_at(a->arrays[TL_UNSCALE_GRADIENT], a->arrays[TL_UNSCALE_FLAG].data,
                   a->arrays[TL_UNSCALE_FACTOR].data, gpu_locate(&a->walk, number).of[0], 1);
}

/* Blocks and threads share the elements as in flat_steps(). */
GPU_INLINE void unscale_flat(const gpu_steps_args *a, gpu_index block, int thread)
{
    int which = step_of_block(a, block);
    const gpu_flat_step *flat = &a->steps[which];
    void *flag = flat->arrays[TL_UNSCALE_FLAG], *factor = flat->arrays[TL_UNSCALE_FACTOR];
    gpu_operand gradient;
    gradient.data = flat->arrays[TL_UNSCALE_GRADIENT];
    gradient.dtype = GPU_VARIANT_DTYPE;
    gpu_index first = (block - (gpu_index)a->first_blocks[which]) * GPU_STEPPED_IN_BLOCK;
    gpu_index end = gpu_min(first + GPU_STEPPED_IN_BLOCK, (gpu_index)flat->length);
    int width = (uintptr_t)gradient.data % 16 == 0 && end % GPU_PACK == 0 ? GPU_PACK : 1;
    GPU_ROLLED
    for (gpu_index i = first + thread * width; i < end; i += GPU_THREADS * width) {
        if (width == GPU_PACK)
            unscale_at(gradient, flag, factor, i, GPU_PACK);
        else
            unscale_at(gradient, flag, factor, i, 1);
    }
}

#endif
