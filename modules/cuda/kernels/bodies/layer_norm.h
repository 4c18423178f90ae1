/* The gradients of a norm over the rows of a matrix: a team takes a row for dx, or a column for the
 * weight and bias. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_LAYER_NORM_H
#define TALLOW_CUDA_KERNELS_BODIES_LAYER_NORM_H

#include "kernels/bodies/norm.h"

/* Some elements of a team's line, all loaded before any is used. */
typedef struct {
    gpu_offsets at[GPU_ITEMS];
    double gradients[GPU_ITEMS]; /* along a row, times the weight */
    double standardised[GPU_ITEMS];
    int existing;
} norm_terms;

GPU_BODY void load_norm_terms(const gpu_norm_args *a, const gpu_seat *seat, gpu_index first,
                              bool is_row, norm_terms *terms)
{
    const gpu_sweep *sweep = &a->sweep;
    terms->existing =
        gpu_locate_items(terms->at, GPU_ITEMS, gpu_locate(&sweep->outputs, seat->output),
                         &sweep->terms, first, seat->step);
    double x[GPU_ITEMS];
    gpu_index rows[GPU_ITEMS];
    GPU_UNROLLED
    for (int i = 0; i < GPU_ITEMS; i++) {
        gpu_index along = gpu_lesser(first + i * seat->step, (gpu_index)sweep->terms.total - 1);
        rows[i] = is_row ? seat->output : along;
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
                            gpu_board_row *board)
{
    GPU_EACH_THREAD (thread) {
        gpu_seat seat = gpu_seat_of(&a->sweep.teams, block, thread);
        double sum = 0, product = 0;
        GPU_ROLLED
        for (gpu_index term = seat.first; term < (gpu_index)a->sweep.terms.total;
             term += GPU_ITEMS * seat.step) {
            norm_terms terms;
            load_norm_terms(a, &seat, term, is_row, &terms);
            GPU_UNROLLED
            for (int i = 0; i < GPU_ITEMS; i++) {
                if (i < terms.existing) {
                    sum += terms.gradients[i];
                    product = fma(terms.gradients[i], terms.standardised[i], product);
                }
            }
        }
        board[0][thread].real = sum;
        board[1][thread].real = product;
    }
}

GPU_BODY void layer_norm_affine_grads(const gpu_norm_args *a, gpu_index block)
{
    GPU_SHARED gpu_board_row board[2];
    sum_norm_line(a, block, false, board);
    if (!gpu_combine(&a->sweep.teams, block, board, gpu_merging(2, TL_REDUCE_SUM)))
        return;
    GPU_EACH_THREAD (thread) {
        gpu_seat seat = gpu_seat_of(&a->sweep.teams, block, thread);
        if (gpu_leads(&seat))
            store_affine_grads(a, seat.output, board[0][thread].real, board[1][thread].real);
    }
}

GPU_BODY void layer_norm_input_grad(const gpu_norm_args *a, gpu_index block)
{
    GPU_SHARED gpu_board_row board[2];
    sum_norm_line(a, block, true, board);
    gpu_combine_in_block(&a->sweep.teams, board, gpu_merging(2, TL_REDUCE_SUM));
    GPU_EACH_THREAD (thread) {
        gpu_seat seat = gpu_seat_of(&a->sweep.teams, block, thread);
        double mean = board[0][seat.leader].real / a->set_size,
               slope = board[1][seat.leader].real / a->set_size;
        double spread = inverse_deviation(a, seat.output);
        GPU_ROLLED
        for (gpu_index term = seat.first; term < (gpu_index)a->sweep.terms.total;
             term += GPU_ITEMS * seat.step) {
            norm_terms terms;
            load_norm_terms(a, &seat, term, true, &terms);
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
