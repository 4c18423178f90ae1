/* The gradients of layer norm: a thread group takes a row for dx, or a column for dweight and
 * dbias. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_LAYER_NORM_H
#define TALLOW_CUDA_KERNELS_BODIES_LAYER_NORM_H

#include "kernels/bodies/norm.h"

/* Some elements of a thread group's line, all loaded before any is used. */
typedef struct {
    gpu_offsets at[GPU_ITEMS];
    double gradients[GPU_ITEMS]; /* along a row, times the weight */
    double standardised[GPU_ITEMS];
    int valid;
} norm_terms;

GPU_INLINE void load_norm_terms(const gpu_norm_args *a, const gpu_thread_coords *coords,
                                gpu_index first, bool is_row, norm_terms *terms)
{
    const gpu_loop_nest *nest = &a->nest;
    terms->valid =
        gpu_locate_items(terms->at, GPU_ITEMS, gpu_locate(&nest->outputs, coords->output),
                         &nest->terms, first, coords->step);
    double x[GPU_ITEMS];
    gpu_index rows[GPU_ITEMS];
    GPU_UNROLLED
    for (int i = 0; i < GPU_ITEMS; i++) {
        gpu_index along = gpu_min(first + i * coords->step, (gpu_index)nest->terms.total - 1);
        rows[i] = is_row ? coords->output : along;
        x[i] = ((const tl_real *)a->x)[terms->at[i].of[GPU_NORM_X]];
        terms->gradients[i] = ((const tl_real *)a->dy)[terms->at[i].of[GPU_NORM_DY]] *
                              (is_row ? affine_of(a, &a->weight, along, 1) : 1);
    }
    GPU_UNROLLED
    for (int i = 0; i < GPU_ITEMS; i++)
        terms->standardised[i] =
            (x[i] - statistic(&a->mean, rows[i])) * inverse_deviation(a, rows[i]);
}

/* Leaves each thread's sums of the gradients, and of their products with the standardised x. */
GPU_INLINE void sum_norm_line(const gpu_norm_args *a, gpu_index block, bool is_row,
                              gpu_shared_row *smem)
{
    GPU_EACH_THREAD (thread) {
        gpu_thread_coords coords = gpu_thread_coords_of(&a->nest.thread_groups, block, thread);
        double sum = 0, product = 0;
        GPU_ROLLED
        for (gpu_index term = coords.first; term < (gpu_index)a->nest.terms.total;
             term += GPU_ITEMS * coords.step) {
            norm_terms terms;
            load_norm_terms(a, &coords, term, is_row, &terms);
            GPU_UNROLLED
            for (int i = 0; i < GPU_ITEMS; i++) {
                if (i < terms.valid) {
                    sum += terms.gradients[i];
                    product = fma(terms.gradients[i], terms.standardised[i], product);
                }
            }
        }
        smem[0][thread].real = sum;
        smem[1][thread].real = product;
    }
}

GPU_INLINE void layer_norm_affine_grads(const gpu_norm_args *a, gpu_index block)
{
    GPU_SHARED gpu_shared_row smem[2];
    sum_norm_line(a, block, false, smem);
    if (!gpu_combine(&a->nest.thread_groups, block, smem, gpu_reduce_op_of(2, TL_REDUCE_SUM)))
        return;
    GPU_EACH_THREAD (thread) {
        gpu_thread_coords coords = gpu_thread_coords_of(&a->nest.thread_groups, block, thread);
        if (gpu_is_leader(&coords))
            store_affine_grads(a, coords.output, smem[0][thread].real, smem[1][thread].real);
    }
}

GPU_INLINE void layer_norm_input_grad(const gpu_norm_args *a, gpu_index block)
{
    GPU_SHARED gpu_shared_row smem[2];
    sum_norm_line(a, block, true, smem);
    gpu_combine_in_block(&a->nest.thread_groups, smem, gpu_reduce_op_of(2, TL_REDUCE_SUM));
    GPU_EACH_THREAD (thread) {
        gpu_thread_coords coords = gpu_thread_coords_of(&a->nest.thread_groups, block, thread);
        double mean = smem[0][coords.leader].real / a->set_size,
               slope = smem[1][coords.leader].real / a->set_size;
        double inverse_std = inverse_deviation(a, coords.output);
        GPU_ROLLED
        for (gpu_index term = coords.first; term < (gpu_index)a->nest.terms.total;
             term += GPU_ITEMS * coords.step) {
            norm_terms terms;
            load_norm_terms(a, &coords, term, true, &terms);
            GPU_UNROLLED
            for (int i = 0; i < GPU_ITEMS; i++)
                if (i < terms.valid)
                    ((tl_real *)a->result)[terms.at[i].of[GPU_NORM_RESULT]] =
                        (tl_real)((terms.gradients[i] - fma(terms.standardised[i], slope, mean)) *
                                  inverse_std);
        }
    }
}

#endif
