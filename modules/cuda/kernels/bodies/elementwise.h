/* Copies, sequences and the plain matrix product. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_ELEMENTWISE_H
#define TALLOW_CUDA_KERNELS_BODIES_ELEMENTWISE_H

#include "kernels/bodies/memory.h"

GPU_INLINE void move(const gpu_move_args *a, gpu_index block, int thread)
{
    gpu_offsets at[GPU_ITEMS];
    gpu_word words[GPU_ITEMS];
    int valid = gpu_locate_share(at, GPU_ITEMS, &a->walk, block, thread);
    GPU_UNROLLED
    for (int i = 0; i < GPU_ITEMS; i++)
        words[i] = gpu_load_word(a->from, a->bytes, at[i].of[1]);
    GPU_UNROLLED
    for (int i = 0; i < GPU_ITEMS; i++)
        if (i < valid)
            gpu_store_word(a->to, a->bytes, at[i].of[0], words[i]);
}

GPU_INLINE void sequence(const gpu_sequence_args *a, gpu_index i, bool is_integral)
{
    if (i >= a->count)
        return;
    tl_any_element terms[2] = {a->constants[0], a->constants[1]};
    GPU_UNROLLED
    for (int k = 0; k < 2; k++) {
        if (a->terms[k].data && is_integral)
            terms[k].i64 = gpu_load_integer(a->terms[k].data, a->terms[k].dtype, 0);
        else if (a->terms[k].data)
            terms[k].f64 = gpu_load_real(a->terms[k].data, a->terms[k].dtype, 0);
    }
    if (is_integral)
        gpu_store_integer(a->out.data, a->out.dtype, i * a->stride,
                          (int64_t)((uint64_t)terms[0].i64 + (uint64_t)i * (uint64_t)terms[1].i64));
    else
        gpu_store_real(a->out.data, a->out.dtype, i * a->stride,
                       terms[0].f64 + (double)i * terms[1].f64);
}

GPU_INLINE void multiply(const gpu_matmul_args *a, gpu_index number)
{
    if (number >= (gpu_index)a->walk.total)
        return;
    gpu_offsets at = gpu_locate(&a->walk, number);
    tl_dtype dtype = a->out.dtype;
    gpu_number sum = a->addend.data ? gpu_load(a->addend.data, dtype, at.of[TL_MATMUL_ADDEND]) : 0;
    GPU_ROLLED
    for (gpu_index k = 0; k < (gpu_index)a->depth; k++)
        sum =
            gpu_fma(gpu_load(a->a.data, dtype, at.of[TL_MATMUL_A] + k * (gpu_index)a->a_step),
                    gpu_load(a->b.data, dtype, at.of[TL_MATMUL_B] + k * (gpu_index)a->b_step), sum);
    gpu_store(a->out.data, dtype, at.of[TL_MATMUL_OUT], sum);
}

#endif
