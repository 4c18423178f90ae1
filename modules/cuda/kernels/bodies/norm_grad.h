/* The gradients of normalisation, in the same two passes as norm.h. The reduction gives each plane
 * the sums of g and g (x - centre), where g is the gradient of the norm's own output. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_NORM_GRAD_H
#define TALLOW_CUDA_KERNELS_BODIES_NORM_GRAD_H

#include "kernels/bodies/norm.h"

typedef struct {
    gpu_lanes gradients, products;
} gradient_sums;

GPU_INLINE void add_gradients(gradient_sums *sums, gpu_lanes g, gpu_lanes x, const plane_factors *f,
                              int width)
{
    GPU_UNROLLED
    for (int lane = 0; lane < width; lane++) {
        sums->gradients.of[lane] += g.of[lane];
        sums->products.of[lane] =
            fma(g.of[lane], x.of[lane] - f[lane].centre, sums->products.of[lane]);
    }
}

GPU_INLINE void sum_gradients(const gpu_norm_args *a, const gpu_thread_coords *coords,
                              const plane_factors *f, gradient_sums *sums, loop_form form)
{
    gpu_offsets origin = origin_of(a, coords);
    GPU_ROLLED
    for (gpu_index term = coords->first; term < (gpu_index)a->nest.terms.total;
         term += form.items * coords->step) {
        gpu_offsets at[GPU_MAX_ITEMS];
        int valid = gpu_locate_items(at, form.items, origin, &a->nest.terms, term, coords->step);
        gpu_items xs = fetch_terms(a->x, at, GPU_NORM_X, form);
        gpu_items dys = fetch_terms(a->dy, at, GPU_NORM_DY, form);
        GPU_UNROLLED
        for (int i = 0; i < form.items; i++) {
            if (i >= valid)
                break;
            gpu_lanes x = term_of(&xs, i, form), dy = term_of(&dys, i, form);
            gpu_lanes g = incoming_gradient(a, dy, x, f, term + i * coords->step, form);
            add_gradients(sums, g, x, f, form.width);
        }
    }
}

/* It loads twice the arrays, so half the items keep as many loads in flight. */
GPU_INLINE void write_and_sum_gradients(const gpu_norm_args *a, const gpu_thread_coords *coords,
                                        const plane_factors *f, gradient_sums *sums, loop_form form)
{
    gpu_offsets origin = origin_of(a, coords);
    form.items /= 2;
    GPU_ROLLED
    for (gpu_index term = coords->first; term < (gpu_index)a->nest.terms.total;
         term += form.items * coords->step) {
        gpu_offsets at[GPU_MAX_ITEMS];
        int valid = gpu_locate_items(at, form.items, origin, &a->nest.terms, term, coords->step);
        gpu_items xs = fetch_terms(a->x, at, GPU_NORM_X, form);
        gpu_items dys = fetch_terms(a->dy, at, GPU_NORM_DY, form);
        gpu_items saved = fetch_terms(a->saved, at, GPU_NORM_DY, form), addends = {{{{0}}}};
        if (a->addend)
            addends = fetch_terms(a->addend, at, GPU_NORM_DY, form);
        GPU_UNROLLED
        for (int i = 0; i < form.items; i++) {
            if (i >= valid)
                break;
            gpu_lanes dy = term_of(&dys, i, form);
            if (a->addend)
                dy = rounded_sum(dy, term_of(&addends, i, form), form.dtype, form.width);
            gpu_lanes g = through_activation(&a->activation, dy, term_of(&saved, i, form), form);
            write_term(a->g, at[i].of[GPU_NORM_DY], g, form);
            add_gradients(sums, g, term_of(&xs, i, form), f, form.width);
        }
    }
}

GPU_INLINE void sum_plane_terms(const gpu_norm_args *a, const gpu_thread_coords *coords,
                                const plane_factors *f, gradient_sums *sums, loop_form form)
{
    if (a->g)
        write_and_sum_gradients(a, coords, f, sums, form);
    else
        sum_gradients(a, coords, f, sums, form);
}

GPU_INLINE void share_gradient_sums(const gpu_loop_nest *nest, const gpu_thread_coords *coords,
                                    const gradient_sums *own, gpu_sums *smem, int width)
{
    gpu_sums lanes[GPU_MAX_LANES];
    GPU_UNROLLED
    for (int lane = 0; lane < width; lane++) {
        lanes[lane].first = own->gradients.of[lane];
        lanes[lane].second = own->products.of[lane];
    }
    gpu_share_sums(nest, coords, lanes, smem, width);
}

GPU_INLINE void store_affine_grads(const gpu_norm_args *a, gpu_index plane, gpu_sums sums)
{
    if (a->dbias.data)
        gpu_set_vector_at(&a->dbias, plane, sums.first);
    if (a->dweight.data)
        gpu_set_vector_at(&a->dweight, plane, sums.second);
}

GPU_INLINE void store_plane_sums(const gpu_norm_args *a, gpu_index plane, gpu_sums sums)
{
    gpu_index set = gpu_divide(plane, &a->planes_in_set);
    double rounding = rounding_of(gpu_vector_at(&a->mean, set));
    double weight = affine_of(a, &a->weight, plane, 1);
    sums.second -= rounding != 0 && isfinite(sums.first) ? rounding * sums.first : 0;
    sums.second *= inverse_deviation(a, set);
    store_affine_grads(a, plane, sums);
    if (a->weighted) {
        a->weighted[plane] = a->is_rms ? 0 : sums.first * weight;
        a->weighted[a->weighted_count + plane] = sums.second * weight;
    }
}

GPU_INLINE void sum_planes(const gpu_norm_args *a, gpu_index block, plane_factors *shared_factors,
                           tl_dtype stored)
{
    GPU_SHARED gpu_sums smem[GPU_SHARED_SUMS];
    const gpu_loop_nest *nest = &a->nest;
    int width = gpu_width_for(stored);
    share_factors(a, block, shared_factors, false, width);
    GPU_EACH_THREAD (thread) {
        gpu_thread_coords coords = gpu_thread_coords_of(&nest->thread_groups, block, thread);
        plane_factors factors[GPU_MAX_LANES];
        take_factors(a, &coords, shared_factors, factors, width);
        gradient_sums own = {{{0}}, {{0}}};
        if (has_cheap_activation(a))
            sum_plane_terms(a, &coords, factors, &own, loop_form_of(a, stored, true));
        else
            sum_plane_terms(a, &coords, factors, &own, loop_form_of(a, stored, false));
        share_gradient_sums(nest, &coords, &own, smem, width);
    }
    if (!gpu_merge_sums(nest, block, smem, width))
        return;
    GPU_EACH_THREAD (thread) {
        gpu_offsets at;
        if (gpu_locate_slot(nest, block, thread, width, &at))
            store_plane_sums(a, at.of[GPU_NORM_NUMBER], smem[thread]);
    }
}

GPU_INLINE void apply_norm_grad(const gpu_norm_args *a, const gpu_thread_coords *coords,
                                const plane_factors *f, loop_form form)
{
    gpu_offsets origin = origin_of(a, coords);
    GPU_ROLLED
    for (gpu_index term = coords->first; term < (gpu_index)a->nest.terms.total;
         term += form.items * coords->step) {
        gpu_offsets at[GPU_MAX_ITEMS];
        int valid = gpu_locate_items(at, form.items, origin, &a->nest.terms, term, coords->step);
        gpu_items xs = fetch_terms(a->x, at, GPU_NORM_X, form);
        gpu_items dys = fetch_terms(a->g ? a->g : a->dy, at, GPU_NORM_DY, form);
        GPU_UNROLLED
        for (int i = 0; i < form.items; i++) {
            if (i >= valid)
                break;
            gpu_lanes x = term_of(&xs, i, form), g = term_of(&dys, i, form);
            if (!a->g)
                g = incoming_gradient(a, g, x, f, term + i * coords->step, form);
            write_term(a->result, at[i].of[GPU_NORM_RESULT], input_gradient(a, g, x, f, form.width),
                       form);
        }
    }
}

GPU_INLINE void norm_grad(const gpu_norm_args *a, gpu_index block, tl_dtype stored)
{
    GPU_SHARED plane_factors shared_factors[GPU_THREADS];
    int width = gpu_width_for(stored);
    if (a->sums)
        sum_planes(a, block, shared_factors, stored);
    if (!a->applies)
        return;
    share_factors(a, block, shared_factors, !a->is_frozen, width);
    GPU_EACH_THREAD (thread) {
        gpu_thread_coords coords = gpu_thread_coords_of(&a->nest.thread_groups, block, thread);
        plane_factors factors[GPU_MAX_LANES];
        take_factors(a, &coords, shared_factors, factors, width);
        if (a->g || has_cheap_activation(a))
            apply_norm_grad(a, &coords, factors, loop_form_of(a, stored, true));
        else
            apply_norm_grad(a, &coords, factors, loop_form_of(a, stored, false));
    }
}

/* The sums of dy and dy z down a column of layer norm, each term of which is in another set. */
GPU_INLINE void sum_column(const gpu_norm_args *a, const gpu_thread_coords *coords,
                           gradient_sums *sums, tl_dtype dtype, int width)
{
    const gpu_walk *terms = &a->nest.terms;
    gpu_offsets origin = origin_of(a, coords);
    GPU_ROLLED
    for (gpu_index term = coords->first; term < (gpu_index)terms->total;
         term += GPU_ITEMS * coords->step) {
        gpu_offsets at[GPU_ITEMS];
        int valid = gpu_locate_items(at, GPU_ITEMS, origin, terms, term, coords->step);
        gpu_items xs = gpu_fetch_items(a->x, dtype, at, GPU_NORM_X, GPU_ITEMS, width);
        gpu_items dys = gpu_fetch_items(a->dy, dtype, at, GPU_NORM_DY, GPU_ITEMS, width);
        double means[GPU_ITEMS], variances[GPU_ITEMS];
        GPU_UNROLLED
        for (int i = 0; i < GPU_ITEMS; i++) {
            gpu_index row = gpu_min(term + i * coords->step, (gpu_index)terms->total - 1);
            means[i] = gpu_vector_at(&a->mean, row);
            variances[i] = gpu_vector_at(&a->variance, row);
        }
        GPU_UNROLLED
        for (int i = 0; i < GPU_ITEMS; i++) {
            tl_real centre = (tl_real)means[i], rounding = (tl_real)rounding_of(means[i]);
            tl_real inverse_std = (tl_real)gpu_inverse_root(variances[i] + a->eps);
            GPU_UNROLLED
            for (int lane = 0; lane < width && i < valid; lane++) {
                tl_real dy = gpu_lane_of(dys.words[i], dtype, lane);
                tl_real z =
                    (gpu_lane_of(xs.words[i], dtype, lane) - centre - rounding) * inverse_std;
                sums->gradients.of[lane] += dy;
                sums->products.of[lane] = fma(dy, z, sums->products.of[lane]);
            }
        }
    }
}

GPU_INLINE void layer_norm_affine_grads(const gpu_norm_args *a, gpu_index block, tl_dtype stored)
{
    GPU_SHARED gpu_sums smem[GPU_SHARED_SUMS];
    const gpu_loop_nest *nest = &a->nest;
    int width = gpu_width_for(stored);
    GPU_EACH_THREAD (thread) {
        gpu_thread_coords coords = gpu_thread_coords_of(&nest->thread_groups, block, thread);
        gradient_sums own = {{{0}}, {{0}}};
        sum_column(a, &coords, &own, stored ? stored : a->dtype, width);
        share_gradient_sums(nest, &coords, &own, smem, width);
    }
    if (!gpu_merge_sums(nest, block, smem, width))
        return;
    GPU_EACH_THREAD (thread) {
        gpu_offsets at;
        if (gpu_locate_slot(nest, block, thread, width, &at))
            store_affine_grads(a, at.of[GPU_NORM_NUMBER], smem[thread]);
    }
}

#endif
