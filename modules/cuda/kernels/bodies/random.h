/* A thread runs one of Philox's blocks, and so gives the CPU's values. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_RANDOM_H
#define TALLOW_CUDA_KERNELS_BODIES_RANDOM_H

#include "kernel/random_formulas.h"
#include "kernels/bodies/memory.h"

GPU_NOINLINE double drawn_within_range(const tl_random_params *params, double value,
                                       tl_dtype stored)
{
    return tl_within_range(params, value, stored);
}

GPU_INLINE void draw_singly(const gpu_random_args *a, gpu_index number)
{
    const tl_random_params *params = &a->params;
    int count = tl_elements_per_block(params->distribution, GPU_VARIANT_DTYPE);
    gpu_index first = number * count, total = (gpu_index)a->walk.total;
    if (first >= total)
        return;
    uint32_t words[TL_PHILOX_WORDS];
    tl_philox(words, params->seed, params->draw, (uint64_t)number);
    if (GPU_IS_INTEGRAL) {
        gpu_store_integer(a->out.data, a->out.dtype, gpu_locate(&a->walk, first).of[0],
                          tl_integer_between(words, params->lowest, params->highest));
    } else {
        GPU_ROLLED
        for (int i = 0; i < count && first + i < total; i++) {
            double value = tl_random_real(params, words, i, GPU_VARIANT_DTYPE);
            gpu_store_real(a->out.data, a->out.dtype, gpu_locate(&a->walk, first + i).of[0],
                           drawn_within_range(params, value, a->out.dtype));
        }
    }
}

GPU_INLINE gpu_pack pack_drawn_from(tl_distribution distribution, const gpu_random_args *a,
                                    const uint32_t words[TL_PHILOX_WORDS])
{
    tl_random_params params = a->params;
    params.distribution = distribution;
    gpu_pack pack;
    GPU_UNROLLED
    for (int i = 0; i < GPU_PACK; i++) {
        double value = tl_random_real(&params, words, i, TL_F32);
        if (distribution == TL_RANDOM_UNIFORM)
            value = a->out.dtype == TL_F32 ? tl_within_range(&params, value, TL_F32)
                                           : drawn_within_range(&a->params, value, a->out.dtype);
        pack.lanes[i] = (gpu_number)value;
    }
    return pack;
}

GPU_INLINE void draw_pack(const gpu_random_args *a, gpu_index number)
{
    if (number >= (gpu_index)a->walk.total)
        return;
    uint32_t words[TL_PHILOX_WORDS];
    tl_philox(words, a->params.seed, a->params.draw, (uint64_t)number);
    gpu_pack pack;
    switch (a->params.distribution) {
    case TL_RANDOM_UNIFORM: pack = pack_drawn_from(TL_RANDOM_UNIFORM, a, words); break;
    case TL_RANDOM_NORMAL: pack = pack_drawn_from(TL_RANDOM_NORMAL, a, words); break;
    default: pack = pack_drawn_from(TL_RANDOM_BERNOULLI, a, words);
    }
    gpu_store_pack(a->out.data, a->out.dtype, gpu_locate(&a->walk, number).of[0], pack, GPU_PACK);
}

#endif
