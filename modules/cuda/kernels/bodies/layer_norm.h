/* The gradients of a norm over the rows of a matrix: a thread group takes a row for dx, or a column
 * for the weight and bias. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_LAYER_NORM_H
#define TALLOW_CUDA_KERNELS_BODIES_LAYER_NORM_H

#include "kernels/bodies/norm.h"

/* Some elements of a thread group's line, all loaded before any is used. */
typedef struct {
    gpu_offsets at[GPU_ITEMS];
    double gradients[GPU_ITEMS]; /* along a row, times the weight */
    double standardised[GPU_ITEMS];
    int existing;
} norm_terms;

GPU_BODY void load_norm_terms(const gpu_norm_args *a, const gpu_thread_coords *coords,
                              gpu_index first, bool is_row, norm_terms *terms)
{
    const gpu_sweep *sweep = &a->sweep;
    terms->existing =
        gpu_locate_items(terms->at, GPU_ITEMS, gpu_locate(&sweep->outputs, coords->output),
                         &sweep->terms, first, coords->step);
    double x[GPU_ITEMS];
    gpu_index rows[GPU_ITEMS];
    GPU_UNROLLED
    for (int i = 0; i < GPU_ITEMS; i++) {
        gpu_index along = gpu_min(first + i * coords->step, (gpu_index)sweep->terms.total - 1);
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
GPU_BODY void sum_norm_line(const gpu_norm_args *a, gpu_index block, bool is_row,
                            gpu_shared_row *smem)
{
    GPU_EACH_THREAD (thread) {
        gpu_thread_coords coords = gpu_thread_coords_of(&a->sweep.thread_groups, block, thread);
        double sum = 0, product = 0;
        GPU_ROLLED
        for (gpu_index term = coords.first; term < (gpu_index)a->sweep.terms.total;
             term += GPU_ITEMS * coords.step) {
            norm_terms terms;
            load_norm_terms(a, &coords, term, is_row, &terms);
            GPU_UNROLLED
            for (int i = 0; i < GPU_ITEMS; i++) {
                if (i < terms.existing) {
                    sum += terms.gradients[i];
                    product = fma(terms.gradients[i], terms.standardised[i], product);
                }
            }
        }
        smem[0][thread].real = sum;
        smem[1][thread].real = product;
    }
}

GPU_BODY void layer_norm_affine_grads(const gpu_norm_args *a, gpu_index block)
{
    GPU_SHARED gpu_shared_row smem[2];
    sum_norm_line(a, block, false, smem);
    if (!gpu_combine(&a->sweep.thread_groups, block, smem, gpu_merging(2, TL_REDUCE_SUM)))
        return;
    GPU_EACH_THREAD (thread) {
        gpu_thread_coords coords = gpu_thread_coords_of(&a->sweep.thread_groups, block, thread);
        if (gpu_is_leader(&coords))
            store_affine_grads(a, coords.output, smem[0][thread].real, smem[1][thread].real);
    }
}

GPU_BODY void layer_norm_input_grad(const gpu_norm_args *a, gpu_index block)
{
    GPU_SHARED gpu_shared_row smem[2];
    sum_norm_line(a, block, true, smem);
    gpu_combine_in_block(&a->sweep.thread_groups, smem, gpu_merging(2, TL_REDUCE_SUM));
    GPU_EACH_THREAD (thread) {
        gpu_thread_coords coords = gpu_thread_coords_of(&a->sweep.thread_groups, block, thread);
        double mean = smem[0][coords.leader].real / a->set_size,
               slope = smem[1][coords.leader].real / a->set_size;
        double spread = inverse_deviation(a, coords.output);
        GPU_ROLLED
        for (gpu_index term = coords.first; term < (gpu_index)a->sweep.terms.total;
             term += GPU_ITEMS * coords.step) {
            norm_terms terms;
            load_norm_terms(a, &coords, term, true, &terms);
            GPU_UNROLLED
            for (int i = 0; i < GPU_ITEMS; i++)
                if (i < terms.existing)
                    ((tl_real *)a->result)[terms.at[i].of[GPU_NORM_RESULT]] =
                        (tl_real)((terms.gradients[i] - fma(terms.standardised[i], slope, mean)) *
                                  spread);
        }
    }
}

#endif
