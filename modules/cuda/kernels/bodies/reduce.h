/* Reductions and arg-extremes. Totals are kept in double or int64. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_REDUCE_H
#define TALLOW_CUDA_KERNELS_BODIES_REDUCE_H

#include "kernels/bodies/sums.h"

GPU_INLINE gpu_accumulator accumulator_of(gpu_number value)
{
    gpu_accumulator accumulator;
    if (GPU_IS_INTEGRAL)
        accumulator.integer = (int64_t)value;
    else
        accumulator.real = (double)value;
    return accumulator;
}

GPU_INLINE void reduce_terms(const gpu_reduce_args *a, const gpu_thread_coords *coords,
                             tl_reduce_function function, gpu_accumulator *totals, int width,
                             tl_dtype stored)
{
    const gpu_loop_nest *nest = &a->nest;
    gpu_offsets origin = gpu_locate(&nest->outputs, coords->output);
    GPU_ROLLED
    for (gpu_index term = coords->first; term < (gpu_index)nest->terms.total;
         term += GPU_ITEMS * coords->step) {
        gpu_offsets at[GPU_ITEMS];
        gpu_pack packs[GPU_ITEMS];
        int valid = gpu_locate_items(at, GPU_ITEMS, origin, &nest->terms, term, coords->step);
        GPU_UNROLLED
        for (int i = 0; i < GPU_ITEMS; i++)
            packs[i] = gpu_load_pack(a->in.data, stored, at[i].of[0], width);
        GPU_UNROLLED
        for (int n = 0; n < GPU_ITEMS * width; n++)
            if (n / width < valid)
                totals[n % width] = gpu_merged(function, totals[n % width],
                                               accumulator_of(packs[n / width].lanes[n % width]));
    }
}

/* The square of a float64 may overflow or vanish, so huge and tiny terms are scaled by a power of
 * two and summed apart (Blue, 1978). NaN goes with the ordinary ones. */
GPU_INLINE void norm_by_ranges(const gpu_reduce_args *a, gpu_index block, gpu_shared_row *smem)
{
    const double shrink = 0x1p-538, stretch = 0x1p537;
    const gpu_loop_nest *nest = &a->nest;
    GPU_EACH_THREAD (thread) {
        gpu_thread_coords coords = gpu_thread_coords_of(&nest->thread_groups, block, thread);
        gpu_offsets origin = gpu_locate(&nest->outputs, coords.output);
        double ordinary = 0, huge = 0, tiny = 0;
        for (gpu_index term = coords.first; term < (gpu_index)nest->terms.total;
             term += coords.step) {
            gpu_index at = gpu_locate_from(origin, &nest->terms, term).of[0];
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
    if (!gpu_combine(&nest->thread_groups, block, smem,
                     gpu_reduce_op_of(GPU_SQUARE_RANGES, TL_REDUCE_SUM)))
        return;
    GPU_EACH_THREAD (thread) {
        gpu_thread_coords coords = gpu_thread_coords_of(&nest->thread_groups, block, thread);
        if (!gpu_is_leader(&coords))
            continue;
        double norm = sqrt(smem[0][thread].real);
        double rest =
            hypot(sqrt(smem[1][thread].real) / shrink, sqrt(smem[2][thread].real) / stretch);
        gpu_store_real(a->out.data, a->out.dtype, gpu_locate(&nest->outputs, coords.output).of[1],
                       rest == 0 || isnan(norm) ? norm : hypot(norm, rest));
    }
}

/* The loop nest's operands are the input, then the output. */
GPU_INLINE void reduce(const gpu_reduce_args *a, gpu_index block, int width, tl_dtype stored)
{
    GPU_SHARED gpu_shared_row smem[GPU_PACK];
    const gpu_loop_nest *nest = &a->nest;
    tl_reduce_function function = a->function;
    if (GPU_VARIANT == GPU_F64 && function == TL_REDUCE_NORM2) {
        norm_by_ranges(a, block, smem);
        return;
    }
    bool is_sum = function == TL_REDUCE_SUM || function == TL_REDUCE_MEAN;
    bool sums_totals = is_sum || function == TL_REDUCE_NORM2 || function == TL_REDUCE_COUNT_NONZERO;
    gpu_reduce_op how = gpu_reduce_op_of(width, sums_totals ? TL_REDUCE_SUM : function);
    GPU_EACH_THREAD (thread) {
        gpu_thread_coords coords = gpu_thread_coords_of(&nest->thread_groups, block, thread);
        gpu_accumulator totals[GPU_PACK];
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
        gpu_fold_lanes(nest, totals, width, how.function);
        GPU_UNROLLED
        for (int lane = 0; lane < width; lane++)
            smem[lane][thread] = totals[lane];
    }
    if (!gpu_combine(&nest->thread_groups, block, smem, how))
        return;
    GPU_EACH_THREAD (thread) {
        gpu_thread_coords coords = gpu_thread_coords_of(&nest->thread_groups, block, thread);
        gpu_index first = gpu_locate(&nest->outputs, coords.output).of[1];
        GPU_ROLLED
        for (int lane = 0; lane < gpu_output_lanes(nest, width) && gpu_is_leader(&coords); lane++) {
            gpu_index at = first + lane * gpu_lane_stride(nest, 1);
            gpu_accumulator total = smem[lane][thread];
            if (GPU_IS_INTEGRAL)
                gpu_store_integer(a->out.data, a->out.dtype, at, total.integer);
            else
                gpu_store_real(a->out.data, a->out.dtype, at,
                               tl_reduced_result(function, total.real, a->count));
        }
    }
}

/* Half-precision terms that were loaded together are summed in float32 first, scaled so that this
 * cannot overflow. That spares most conversions to double, which are slow. */
GPU_INLINE double sum_of_lane(const gpu_word *words, int valid, int lane, tl_dtype stored)
{
    double total = 0;
    tl_real mean = 0;
    GPU_UNROLLED
    for (int i = 0; i < GPU_MAX_ITEMS; i++) {
        tl_real term = i < valid ? gpu_lane_of(words[i], stored, lane) : 0;
        if (gpu_is_half(stored))
            mean = fma(term, (tl_real)1 / GPU_MAX_ITEMS, mean);
        else
            total += term;
    }
    return gpu_is_half(stored) ? (double)mean * GPU_MAX_ITEMS : total;
}

/* A sum or a mean. */
GPU_INLINE void sum_words(const gpu_reduce_args *a, gpu_index block, tl_dtype stored)
{
    GPU_SHARED gpu_sums smem[GPU_SHARED_SUMS];
    const gpu_loop_nest *nest = &a->nest;
    int width = gpu_width_for(stored);
    GPU_EACH_THREAD (thread) {
        gpu_thread_coords coords = gpu_thread_coords_of(&nest->thread_groups, block, thread);
        gpu_offsets origin = gpu_locate(&nest->outputs, coords.output);
        gpu_sums sums[GPU_MAX_LANES] = {{0}};
        GPU_ROLLED
        for (gpu_index term = coords.first; term < (gpu_index)nest->terms.total;
             term += GPU_MAX_ITEMS * coords.step) {
            gpu_offsets at[GPU_MAX_ITEMS];
            int valid =
                gpu_locate_items(at, GPU_MAX_ITEMS, origin, &nest->terms, term, coords.step);
            gpu_items items = gpu_fetch_items(a->in.data, stored, at, 0, GPU_MAX_ITEMS, width);
            GPU_UNROLLED
            for (int lane = 0; lane < width; lane++)
                sums[lane].first += sum_of_lane(items.words, valid, lane, stored);
        }
        gpu_share_sums(nest, &coords, sums, smem, width);
    }
    if (!gpu_merge_sums(nest, block, smem, width))
        return;
    GPU_EACH_THREAD (thread) {
        gpu_offsets at;
        if (gpu_locate_slot(nest, block, thread, width, &at))
            gpu_store_real(a->out.data, a->out.dtype, at.of[1],
                           tl_reduced_result(a->function, smem[thread].first, a->count));
    }
}

/* The largest key is selected, and NaN has the largest in either direction. */
GPU_INLINE uint64_t arg_reduce_key(gpu_number value, bool largest)
{
    uint64_t key = GPU_IS_INTEGRAL ? tl_order_key_of_integer((int64_t)value)
                                   : tl_order_key_of_real((double)value);
    return largest || (!GPU_IS_INTEGRAL && key == UINT64_MAX) ? key : ~key;
}

GPU_INLINE void find_extremes(const gpu_line_args *a, gpu_index block)
{
    GPU_SHARED gpu_shared_row smem[2];
    const gpu_loop_nest *nest = &a->nest;
    gpu_operand in = a->arrays[TL_SELECT_IN];
    gpu_index stride = (gpu_index)nest->terms.axes[0].strides[TL_SELECT_IN];
    GPU_EACH_THREAD (thread) {
        gpu_thread_coords coords = gpu_thread_coords_of(&nest->thread_groups, block, thread);
        gpu_index line = gpu_locate(&nest->outputs, coords.output).of[TL_SELECT_IN],
                  best_index = coords.first;
        uint64_t best = 0;
        for (gpu_index i = coords.first; i < (gpu_index)nest->terms.total; i += coords.step) {
            uint64_t key =
                arg_reduce_key(gpu_load(in.data, in.dtype, line + i * stride), a->largest);
            best_index = key > best ? i : best_index;
            best = key > best ? key : best;
        }
        gpu_key_index candidate = {best, best_index};
        gpu_store_key_index(smem, thread, candidate);
    }
    gpu_reduce_op how = {2, TL_REDUCE_MAX, true};
    if (!gpu_combine(&nest->thread_groups, block, smem, how))
        return;
    GPU_EACH_THREAD (thread) {
        gpu_thread_coords coords = gpu_thread_coords_of(&nest->thread_groups, block, thread);
        if (!gpu_is_leader(&coords))
            continue;
        gpu_offsets at = gpu_locate(&nest->outputs, coords.output);
        int64_t best_index = smem[1][thread].integer;
        gpu_convert(a->arrays[TL_SELECT_VALUES], at.of[TL_SELECT_VALUES], in,
                    at.of[TL_SELECT_IN] + best_index * stride);
        ((int64_t *)a->arrays[TL_SELECT_INDICES].data)[at.of[TL_SELECT_INDICES]] = best_index;
    }
}

#endif
