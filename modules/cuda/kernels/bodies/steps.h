/* Optimiser steps. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_STEPS_H
#define TALLOW_CUDA_KERNELS_BODIES_STEPS_H

#include "kernel/map_formulas.h"
#include "kernel/optim_formulas.h"
#include "kernels/bodies/memory.h"

GPU_INLINE void step_at(const gpu_step_rule *rule, bool is_adam, const gpu_operand *arrays,
                        gpu_offsets at, int width)
{
    int count = is_adam ? (int)TL_ADAM_ARRAYS : TL_SGD_ARRAYS;
    gpu_pack packs[GPU_MAX_OPERANDS];
    GPU_UNROLLED
    for (int k = 0; k < count; k++)
        packs[k] = arrays[k].data ? gpu_load_pack(arrays[k].data, arrays[k].dtype, at.of[k], width)
                                  : gpu_splat(0);
    GPU_UNROLLED
    for (int lane = 0; lane < width; lane++) {
        tl_real values[GPU_MAX_OPERANDS];
        GPU_UNROLLED
        for (int k = 0; k < count; k++)
            values[k] = (tl_real)packs[k].lanes[lane];
        if (is_adam)
            tl_adam_element(&rule->adam, arrays[TL_ADAM_MAX_SQUARE].data, values);
        else
            tl_sgd_element(&rule->sgd, arrays[TL_SGD_VELOCITY].data, values);
        GPU_UNROLLED
        for (int k = 0; k < count; k++)
            packs[k].lanes[lane] = (gpu_number)values[k];
    }
    GPU_UNROLLED
    for (int k = 0; k < count - 1; k++)
        if (arrays[k].data)
            gpu_store_pack(arrays[k].data, arrays[k].dtype, at.of[k], packs[k], width);
}

GPU_INLINE void step(const gpu_step_args *a, gpu_index number, bool is_adam)
{
    if (number < (gpu_index)a->walk.total)
        step_at(&a->rule, is_adam, a->arrays, gpu_locate(&a->walk, number), 1);
}

/* The last step whose blocks start at or before this one. */
GPU_INLINE int step_of_block(const gpu_steps_args *a, gpu_index block)
{
    int found = 0;
    GPU_UNROLLED
    for (int leap = TL_MAX_BATCHED / 2; leap > 0; leap /= 2)
        if (found + leap < a->count && a->first_blocks[found + leap] <= block)
            found += leap;
    return found;
}

/* A block takes a pack for each thread. If they are not all whole and aligned, threads take the
 * same elements singly. */
GPU_INLINE void flat_steps(const gpu_steps_args *a, gpu_index block, int thread, bool is_adam)
{
    int which = step_of_block(a, block);
    const gpu_flat_step *flat = &a->steps[which];
    gpu_operand arrays[GPU_MAX_OPERANDS];
    uintptr_t address_bits = 0;
    GPU_UNROLLED
    for (int k = 0; k < TL_MAX_STEP_ARRAYS; k++) {
        arrays[k].data = flat->arrays[k];
        arrays[k].dtype = GPU_VARIANT_DTYPE;
        address_bits |= (uintptr_t)flat->arrays[k];
    }
    gpu_index first = (block - (gpu_index)a->first_blocks[which]) * GPU_STEPPED_IN_BLOCK;
    gpu_index end = gpu_min(first + GPU_STEPPED_IN_BLOCK, (gpu_index)flat->length);
    int width = address_bits % 16 == 0 && end % GPU_PACK == 0 ? GPU_PACK : 1;
    GPU_ROLLED
    for (gpu_index i = first + thread * width; i < end; i += GPU_THREADS * width) {
        gpu_offsets at = {{i, i, i, i, i}};
        if (width == GPU_PACK)
            step_at(&a->rule, is_adam, arrays, at, GPU_PACK);
        else
            step_at(&a->rule, is_adam, arrays, at, 1);
    }
}

#endif
