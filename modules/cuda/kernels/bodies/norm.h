/* Normalisation, in two passes: a reduction to the statistics of each set, and an apply with a
 * multiply-add for every element. One launch runs both only if no set is split among blocks.
 *
 * A thread stays within its planes. `stored` is the dtype of x in a kernel that moves whole words,
 * and else TL_DTYPE_AUTO. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_NORM_H
#define TALLOW_CUDA_KERNELS_BODIES_NORM_H

#include "kernels/bodies/norm_terms.h"
#include "kernels/bodies/running_stats.h"

/* The offsets of an output's first term. */
GPU_INLINE gpu_offsets first_term_of(const gpu_norm_args *a, gpu_offsets output)
{
    GPU_UNROLLED
    for (int k = 0; k < GPU_NORM_NUMBER; k++)
        output.of[k] += (gpu_index)a->first_term[k];
    return output;
}

GPU_INLINE gpu_offsets origin_of(const gpu_norm_args *a, const gpu_thread_coords *coords)
{
    return first_term_of(a, gpu_locate(&a->nest.outputs, coords->output));
}

GPU_INLINE gpu_lanes x_at(const gpu_norm_args *a, gpu_offsets at, tl_dtype dtype, int width)
{
    return gpu_lanes_of(gpu_fetch(a->x, dtype, at.of[GPU_NORM_X], width), dtype, width);
}

/* The median of a thread's first three terms, which one outlier cannot move. */
GPU_INLINE gpu_lanes typical_term(const gpu_norm_args *a, const gpu_thread_coords *coords,
                                  gpu_offsets origin, tl_dtype dtype, int width)
{
    gpu_offsets at[3];
    gpu_locate_items(at, 3, origin, &a->nest.terms, coords->first, coords->step);
    gpu_lanes x = x_at(a, at[0], dtype, width), y = x_at(a, at[1], dtype, width),
              z = x_at(a, at[2], dtype, width);
    GPU_UNROLLED
    for (int i = 0; i < width; i++)
        x.of[i] = fmax(fmin(x.of[i], y.of[i]), fmin(fmax(x.of[i], y.of[i]), z.of[i]));
    return x;
}

/* The sums of d and d d, for d = x - centre. A thread first sums in the call's dtype about a
 * typical term of its own, so that a large mean costs no precision. False if that overflowed. */
GPU_INLINE bool sum_moments(const gpu_norm_args *a, const gpu_thread_coords *coords,
                            gpu_offsets origin, gpu_lanes centres, gpu_sums *sums, tl_dtype dtype,
                            int width)
{
    const gpu_walk *terms = &a->nest.terms;
    gpu_index count = 0, last = (gpu_index)terms->total - 1;
    gpu_lanes own = typical_term(a, coords, origin, dtype, width);
    gpu_lanes firsts = {{0}}, seconds = {{0}};
    GPU_ROLLED
    for (gpu_index term = coords->first; term <= last; term += GPU_MAX_ITEMS * coords->step) {
        gpu_offsets at[GPU_MAX_ITEMS];
        int valid = gpu_locate_items(at, GPU_MAX_ITEMS, origin, terms, term, coords->step);
        count += valid;
        gpu_items items = gpu_fetch_items(a->x, dtype, at, GPU_NORM_X, GPU_MAX_ITEMS, width);
        GPU_UNROLLED
        for (int n = 0; n < GPU_MAX_ITEMS * width; n++) {
            int i = n / width, lane = n % width;
            tl_real x = gpu_lane_of(items.words[i], dtype, lane),
                    d = i < valid ? x - own.of[lane] : 0;
            firsts.of[lane] += d;
            seconds.of[lane] = fma(d, d, seconds.of[lane]);
        }
    }
    bool is_finite = true;
    GPU_UNROLLED
    for (int lane = 0; lane < width; lane++) {
        double gap = (double)own.of[lane] - centres.of[lane], first = firsts.of[lane];
        sums[lane].first = fma((double)count, gap, first);
        sums[lane].second = fma(gap, first + sums[lane].first, (double)seconds.of[lane]);
        is_finite &= isfinite(seconds.of[lane]) != 0;
    }
    return is_finite;
}

GPU_INLINE void sum_moments_in_double(const gpu_norm_args *a, const gpu_thread_coords *coords,
                                      gpu_offsets origin, gpu_lanes centres, gpu_sums *sums,
                                      tl_dtype dtype, int width)
{
    GPU_UNROLLED
    for (int lane = 0; lane < width; lane++)
        sums[lane].first = sums[lane].second = 0;
    GPU_ROLLED
    for (gpu_index term = coords->first; term < (gpu_index)a->nest.terms.total;
         term += coords->step) {
        gpu_lanes x = x_at(a, gpu_locate_from(origin, &a->nest.terms, term), dtype, width);
        GPU_UNROLLED
        for (int lane = 0; lane < width; lane++) {
            double d = (double)x.of[lane] - centres.of[lane];
            sums[lane].first += d;
            sums[lane].second = fma(d, d, sums[lane].second);
        }
    }
}

GPU_INLINE void store_statistics(const gpu_norm_args *a, gpu_index set, double centre,
                                 gpu_sums sums, double count)
{
    double excess = sums.first / count, variance = sums.second / count - excess * excess;
    /* An infinite element leaves no mean, as on the CPU. */
    double mean = isinf(excess) ? NAN : centre + excess;
    variance = variance < 0 ? 0 : variance;
    if (a->is_rms) {
        variance = fma(mean, mean, variance);
        mean = 0;
    }
    ((double *)a->mean.data)[set * a->mean.stride] = mean;
    ((double *)a->variance.data)[set * a->variance.stride] = variance;
    if (a->running[0].data)
        track_statistics(&a->tracking, a->running, set, mean, variance);
    if (a->batches && set == 0)
        *a->batches = (int64_t)((uint64_t)*a->batches + 1);
}

/* The centre of a set is its first term. */
GPU_INLINE void measure_sets(const gpu_norm_args *a, gpu_index block, tl_dtype dtype, int width)
{
    GPU_SHARED gpu_sums smem[GPU_SHARED_SUMS];
    const gpu_loop_nest *nest = &a->nest;
    GPU_EACH_THREAD (thread) {
        gpu_thread_coords coords = gpu_thread_coords_of(&nest->thread_groups, block, thread);
        gpu_offsets origin = origin_of(a, &coords);
        gpu_lanes centres = x_at(a, origin, dtype, width);
        if (!gpu_has_outputs_in_lanes(nest, width))
            centres = gpu_lanes_all(centres.of[0]);
        gpu_sums sums[GPU_MAX_LANES];
        if (!sum_moments(a, &coords, origin, centres, sums, dtype, width))
            sum_moments_in_double(a, &coords, origin, centres, sums, dtype, width);
        gpu_share_sums(nest, &coords, sums, smem, width);
    }
    if (!gpu_merge_sums(nest, block, smem, width))
        return;
    GPU_EACH_THREAD (thread) {
        gpu_offsets at;
        if (gpu_locate_slot(nest, block, thread, width, &at))
            store_statistics(a, at.of[GPU_NORM_NUMBER],
                             x_at(a, first_term_of(a, at), dtype, 1).of[0], smem[thread],
                             a->set_size);
    }
}

/* The statistics of a set from those of its planes. */
GPU_INLINE void merge_planes(const gpu_norm_args *a, gpu_index set)
{
    gpu_index count = (gpu_index)a->planes_in_set.value;
    if (set * count >= (gpu_index)a->weighted_count)
        return;
    const double *means = a->weighted + set * count, *variances = means + a->weighted_count;
    gpu_sums sums = {0, 0};
    for (gpu_index i = 0; i < count; i++) {
        double d = means[i] - means[0];
        sums.first += d;
        sums.second += fma(d, d, variances[i]);
    }
    store_statistics(a, set, means[0], sums, (double)count);
}

/* Of a word `x`, which is term number `term`. */
GPU_INLINE gpu_lanes output_of(const gpu_norm_args *a, gpu_word x, gpu_word residual,
                               const plane_factors *f, gpu_index term, loop_form form)
{
    int width = form.width;
    gpu_lanes y = normalised(gpu_lanes_of(x, form.dtype, width), f, width);
    if (form.is_cheap && !a->addend && !a->activates) {
        y = with_term_vector(TL_MAP_MUL, y, &a->term_weight, term, form.stored);
        return with_term_vector(TL_MAP_ADD, y, &a->term_bias, term, form.stored);
    }
    y = gpu_rounded(y, form.dtype, width);
    if (a->addend)
        y = rounded_sum(y, gpu_lanes_of(residual, form.dtype, width), form.dtype, width);
    return a->activates ? activated(&a->activation, y, form) : y;
}

GPU_INLINE void apply_norm(const gpu_norm_args *a, const gpu_thread_coords *coords,
                           const plane_factors *f, loop_form form)
{
    gpu_offsets origin = origin_of(a, coords);
    GPU_ROLLED
    for (gpu_index term = coords->first; term < (gpu_index)a->nest.terms.total;
         term += form.items * coords->step) {
        gpu_offsets at[GPU_MAX_ITEMS];
        int valid = gpu_locate_items(at, form.items, origin, &a->nest.terms, term, coords->step);
        gpu_items x = fetch_terms(a->x, at, GPU_NORM_X, form), residuals = {{{{0}}}};
        if (a->addend)
            residuals = fetch_terms(a->addend, at, GPU_NORM_RESULT, form);
        GPU_UNROLLED
        for (int i = 0; i < form.items; i++) {
            if (i >= valid)
                break;
            gpu_lanes y =
                output_of(a, x.words[i], residuals.words[i], f, term + i * coords->step, form);
            write_term(a->result, at[i].of[GPU_NORM_RESULT], y, form);
        }
    }
}

GPU_INLINE void norm(const gpu_norm_args *a, gpu_index block, tl_dtype stored)
{
    GPU_SHARED plane_factors shared_factors[GPU_THREADS];
    int width = gpu_width_for(stored);
    if (a->sums)
        measure_sets(a, block, stored ? stored : a->dtype, width);
    if (!a->applies)
        return;
    share_factors(a, block, shared_factors, false, width);
    GPU_EACH_THREAD (thread) {
        gpu_thread_coords coords = gpu_thread_coords_of(&a->nest.thread_groups, block, thread);
        plane_factors factors[GPU_MAX_LANES];
        take_factors(a, &coords, shared_factors, factors, width);
        if (has_cheap_activation(a))
            apply_norm(a, &coords, factors, loop_form_of(a, stored, true));
        else
            apply_norm(a, &coords, factors, loop_form_of(a, stored, false));
    }
}

#endif
