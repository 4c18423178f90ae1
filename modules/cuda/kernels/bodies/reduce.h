/* Reductions and arg-extremes. Totals are kept in double or int64. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_REDUCE_H
#define TALLOW_CUDA_KERNELS_BODIES_REDUCE_H

#include "kernels/bodies/thread_groups.h"

GPU_BODY gpu_cell cell_of(gpu_number value)
{
    gpu_cell cell;
    if (GPU_IS_INTEGRAL)
        cell.integer = (int64_t)value;
    else
        cell.real = (double)value;
    return cell;
}

GPU_BODY void reduce_terms(const gpu_reduce_args *a, const gpu_thread_coords *coords,
                           tl_reduce_function function, gpu_cell *totals, int width,
                           tl_dtype stored)
{
    const gpu_sweep *sweep = &a->sweep;
    gpu_offsets origin = gpu_locate(&sweep->outputs, coords->output);
    GPU_ROLLED
    for (gpu_index term = coords->first; term < (gpu_index)sweep->terms.total;
         term += GPU_ITEMS * coords->step) {
        gpu_offsets at[GPU_ITEMS];
        gpu_pack packs[GPU_ITEMS];
        int existing = gpu_locate_items(at, GPU_ITEMS, origin, &sweep->terms, term, coords->step);
        GPU_UNROLLED
        for (int i = 0; i < GPU_ITEMS; i++)
            packs[i] = gpu_load_pack(a->in.data, stored, at[i].of[0], width);
        GPU_UNROLLED
        for (int n = 0; n < GPU_ITEMS * width; n++)
            if (n / width < existing)
                totals[n % width] = gpu_merged(function, totals[n % width],
                                               cell_of(packs[n / width].lanes[n % width]));
    }
}

/* The square of a float64 may overflow or vanish, so huge and tiny terms are scaled by a power of
 * two and summed apart (Blue, 1978). NaN goes with the ordinary ones. */
GPU_BODY void norm_by_ranges(const gpu_reduce_args *a, gpu_index block, gpu_shared_row *smem)
{
    const double shrink = 0x1p-538, stretch = 0x1p537;
    const gpu_sweep *sweep = &a->sweep;
    GPU_EACH_THREAD (thread) {
        gpu_thread_coords coords = gpu_thread_coords_of(&sweep->thread_groups, block, thread);
        gpu_offsets origin = gpu_locate(&sweep->outputs, coords.output);
        double ordinary = 0, huge = 0, tiny = 0;
        for (gpu_index term = coords.first; term < (gpu_index)sweep->terms.total;
             term += coords.step) {
            gpu_index at = gpu_locate_from(origin, &sweep->terms, term).of[0];
            double x = fabs((double)gpu_load(a->in.data, a->in.dtype, at));
            if (x > 0x1p486)
                huge += (x * shrink) * (x * shrink);
            else if (x < 0x1p-511)
                tiny += (x * stretch) * (x * stretch);
            else
                ordinary += x * x;
        }
        smem[0][thread].real = ordinary;
        smem[1][thread].real = huge;
        smem[2][thread].real = tiny;
    }
    if (!gpu_combine(&sweep->thread_groups, block, smem,
                     gpu_merging(GPU_SQUARE_RANGES, TL_REDUCE_SUM)))
        return;
    GPU_EACH_THREAD (thread) {
        gpu_thread_coords coords = gpu_thread_coords_of(&sweep->thread_groups, block, thread);
        if (!gpu_is_leader(&coords))
            continue;
        double norm = sqrt(smem[0][thread].real);
        double rest =
            hypot(sqrt(smem[1][thread].real) / shrink, sqrt(smem[2][thread].real) / stretch);
        gpu_store_real(a->out.data, a->out.dtype, gpu_locate(&sweep->outputs, coords.output).of[1],
                       rest == 0 || isnan(norm) ? norm : hypot(norm, rest));
    }
}

/* The sweep's operands are the input, then the output. */
GPU_BODY void reduce(const gpu_reduce_args *a, gpu_index block, int width, tl_dtype stored)
{
    GPU_SHARED gpu_shared_row smem[GPU_PACK];
    const gpu_sweep *sweep = &a->sweep;
    tl_reduce_function function = a->function;
    if (GPU_UNIT == GPU_F64 && function == TL_REDUCE_NORM2) {
        norm_by_ranges(a, block, smem);
        return;
    }
    bool is_sum = function == TL_REDUCE_SUM || function == TL_REDUCE_MEAN;
    bool sums_totals = is_sum || function == TL_REDUCE_NORM2 || function == TL_REDUCE_COUNT_NONZERO;
    gpu_merger how = gpu_merging(width, sums_totals ? TL_REDUCE_SUM : function);
    GPU_EACH_THREAD (thread) {
        gpu_thread_coords coords = gpu_thread_coords_of(&sweep->thread_groups, block, thread);
        gpu_cell totals[GPU_PACK];
        GPU_UNROLLED
        for (int lane = 0; lane < width; lane++) {
            if (GPU_IS_INTEGRAL)
                totals[lane].integer = tl_empty_integer_total(function);
            else
                totals[lane].real = tl_empty_real_total(function);
        }
        if (is_sum)
            reduce_terms(a, &coords, TL_REDUCE_SUM, totals, width, stored);
        else
            reduce_terms(a, &coords, function, totals, width, stored);
        gpu_fold_lanes(sweep, totals, width, how.function);
        GPU_UNROLLED
        for (int lane = 0; lane < width; lane++)
            smem[lane][thread] = totals[lane];
    }
    if (!gpu_combine(&sweep->thread_groups, block, smem, how))
        return;
    GPU_EACH_THREAD (thread) {
        gpu_thread_coords coords = gpu_thread_coords_of(&sweep->thread_groups, block, thread);
        gpu_index first = gpu_locate(&sweep->outputs, coords.output).of[1];
        GPU_ROLLED
        for (int lane = 0; lane < gpu_output_lanes(sweep, width) && gpu_is_leader(&coords);
             lane++) {
            gpu_index at = first + lane * gpu_lane_stride(sweep, 1);
            gpu_cell total = smem[lane][thread];
            if (GPU_IS_INTEGRAL)
                gpu_store_integer(a->out.data, a->out.dtype, at, total.integer);
            else
                gpu_store_real(a->out.data, a->out.dtype, at,
                               tl_reduced_result(function, total.real, a->count));
        }
    }
}

/* The greater key wins, and NaN's is the greatest in either direction. */
GPU_BODY uint64_t arg_reduce_key(gpu_number value, bool largest)
{
    uint64_t key = GPU_IS_INTEGRAL ? tl_order_key_of_integer((int64_t)value)
                                   : tl_order_key_of_real((double)value);
    return largest || (!GPU_IS_INTEGRAL && key == UINT64_MAX) ? key : ~key;
}

GPU_BODY void find_extremes(const gpu_line_args *a, gpu_index block)
{
    GPU_SHARED gpu_shared_row smem[2];
    const gpu_sweep *sweep = &a->sweep;
    gpu_operand in = a->arrays[TL_SELECT_IN];
    gpu_index stride = (gpu_index)sweep->terms.axes[0].strides[TL_SELECT_IN];
    GPU_EACH_THREAD (thread) {
        gpu_thread_coords coords = gpu_thread_coords_of(&sweep->thread_groups, block, thread);
        gpu_index line = gpu_locate(&sweep->outputs, coords.output).of[TL_SELECT_IN],
                  winner = coords.first;
        uint64_t best = 0;
        for (gpu_index i = coords.first; i < (gpu_index)sweep->terms.total; i += coords.step) {
            uint64_t key =
                arg_reduce_key(gpu_load(in.data, in.dtype, line + i * stride), a->largest);
            winner = key > best ? i : winner;
            best = key > best ? key : best;
        }
        gpu_key_index candidate = {best, winner};
        gpu_store_key_index(smem, thread, candidate);
    }
    gpu_merger how = {2, TL_REDUCE_MAX, true};
    if (!gpu_combine(&sweep->thread_groups, block, smem, how))
        return;
    GPU_EACH_THREAD (thread) {
        gpu_thread_coords coords = gpu_thread_coords_of(&sweep->thread_groups, block, thread);
        if (!gpu_is_leader(&coords))
            continue;
        gpu_offsets at = gpu_locate(&sweep->outputs, coords.output);
        int64_t winner = smem[1][thread].integer;
        gpu_convert(a->arrays[TL_SELECT_VALUES], at.of[TL_SELECT_VALUES], in,
                    at.of[TL_SELECT_IN] + winner * stride);
        ((int64_t *)a->arrays[TL_SELECT_INDICES].data)[at.of[TL_SELECT_INDICES]] = winner;
    }
}

#endif
