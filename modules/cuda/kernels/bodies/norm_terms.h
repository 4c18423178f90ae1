/* What a norm does with one word: its formulas, and the steps that the fused kernels add. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_NORM_TERMS_H
#define TALLOW_CUDA_KERNELS_BODIES_NORM_TERMS_H

#include "kernels/bodies/map.h"
#include "kernels/bodies/sums.h"

/* With d = x - centre:   y = d gain + offset,   dx = dy gain + d inverse_std slope + shift. */
typedef struct {
    tl_real centre, gain, offset, inverse_std, slope, shift;
} plane_factors;

GPU_INLINE double affine_of(const gpu_norm_args *a, const gpu_vector *vector, gpu_index plane,
                            double absent)
{
    return vector->data ? gpu_vector_at(vector, gpu_divmod(&plane, &a->channels)) : absent;
}

GPU_INLINE double inverse_deviation(const gpu_norm_args *a, gpu_index set)
{
    return gpu_inverse_root(gpu_vector_at(&a->variance, set) + a->eps);
}

/* The error of the centre, which is the mean in the call's dtype. */
GPU_INLINE double rounding_of(double mean)
{
    return isfinite(mean) ? mean - (tl_real)mean : 0;
}

GPU_INLINE plane_factors factors_of(const gpu_norm_args *a, gpu_index plane, bool has_slope)
{
    gpu_index set = gpu_divide(plane, &a->planes_in_set);
    double mean = gpu_vector_at(&a->mean, set), rounding = rounding_of(mean);
    double weight = affine_of(a, &a->weight, plane, 1), bias = affine_of(a, &a->bias, plane, 0);
    double inverse_std = inverse_deviation(a, set), gain = inverse_std * weight;
    plane_factors f = {(tl_real)mean,
                       (tl_real)gain,
                       (tl_real)(bias - (rounding != 0 ? rounding * gain : 0)),
                       (tl_real)inverse_std,
                       0,
                       0};
    if (has_slope) {
        double sum_g = a->weighted ? a->weighted[set] : gpu_vector_at(&a->sum_dy, set) * weight;
        double sum_gz = a->weighted ? a->weighted[a->weighted_count + set]
                                    : gpu_vector_at(&a->sum_dy_z, set) * weight;
        double share = -inverse_std / a->set_size, slope = share * sum_gz;
        f.slope = (tl_real)slope;
        f.shift = (tl_real)(share * sum_g - rounding * inverse_std * slope);
    }
    return f;
}

/* One thread computes the factors of each slot, for all the threads that need them. */
GPU_INLINE void share_factors(const gpu_norm_args *a, gpu_index block, plane_factors *smem,
                              bool has_slope, int width)
{
    GPU_EACH_THREAD (thread) {
        gpu_offsets at;
        if (gpu_locate_slot(&a->nest, block, thread, width, &at))
            smem[thread] = factors_of(a, at.of[GPU_NORM_NUMBER], has_slope);
    }
}

/* A thread that has no terms must not use them. */
GPU_INLINE void take_factors(const gpu_norm_args *a, const gpu_thread_coords *coords,
                             const plane_factors *smem, plane_factors *lanes, int width)
{
    GPU_UNROLLED
    for (int lane = 0; lane < width; lane++)
        lanes[lane] = smem[gpu_slot_of(&a->nest, coords, lane, width)];
}

GPU_INLINE gpu_lanes normalised(gpu_lanes x, const plane_factors *f, int width)
{
    GPU_UNROLLED
    for (int lane = 0; lane < width; lane++)
        x.of[lane] = fma(x.of[lane] - f[lane].centre, f[lane].gain, f[lane].offset);
    return x;
}

GPU_INLINE gpu_lanes input_gradient(const gpu_norm_args *a, gpu_lanes dy, gpu_lanes x,
                                    const plane_factors *f, int width)
{
    GPU_UNROLLED
    for (int lane = 0; lane < width; lane++) {
        tl_real z = (x.of[lane] - f[lane].centre) * f[lane].inverse_std;
        tl_real through_statistics = a->is_frozen ? 0 : fma(z, f[lane].slope, f[lane].shift);
        dy.of[lane] = fma(dy.of[lane], f[lane].gain, through_statistics);
    }
    return dy;
}

/* Applies layer norm's weight or bias, which vary along the terms, with MUL or ADD. */
GPU_INLINE gpu_lanes with_term_vector(tl_map_function function, gpu_lanes x,
                                      const gpu_vector *vector, gpu_index term, tl_dtype stored)
{
    int width = gpu_width_for(stored);
    if (!vector->data)
        return x;
    gpu_lanes y = width == 1 ? gpu_lanes_all((tl_real)gpu_vector_at(vector, term))
                             : gpu_lanes_of(gpu_fetch(vector->data, stored, term * width, width),
                                            stored, width);
    return map_lanes_by(function, NULL, x, y, width);
}

/* A fused kernel rounds each step as the kernel that it replaces would have stored it. */
GPU_INLINE gpu_lanes rounded_sum(gpu_lanes x, gpu_lanes y, tl_dtype dtype, int width)
{
    return gpu_rounded(map_lanes_by(TL_MAP_ADD, NULL, x, y, width), dtype, width);
}

/* A loop is compiled for the cheapest activations, and again for the rest. Their long formulas need
 * the registers of half its items, and leave time for fewer loads anyway. */
typedef struct {
    tl_dtype stored, dtype; /* the kernel's, and that of x */
    int width, items;
    bool is_cheap;
} loop_form;

GPU_INLINE loop_form loop_form_of(const gpu_norm_args *a, tl_dtype stored, bool is_cheap)
{
    int items = GPU_VARIANT == GPU_F32 ? GPU_MAX_ITEMS : GPU_ITEMS; /* single elements are small */
    loop_form form = {stored, stored ? stored : a->dtype, gpu_width_for(stored),
                      is_cheap ? items : items / 2, is_cheap};
    return form;
}

GPU_INLINE gpu_items fetch_terms(const void *data, const gpu_offsets *at, int k, loop_form form)
{
    return gpu_fetch_items(data, form.dtype, at, k, form.items, form.width);
}

GPU_INLINE gpu_lanes term_of(const gpu_items *items, int i, loop_form form)
{
    return gpu_lanes_of(items->words[i], form.dtype, form.width);
}

GPU_INLINE void write_term(void *data, gpu_index at, gpu_lanes lanes, loop_form form)
{
    gpu_write(data, form.dtype, at, gpu_word_of(lanes, form.dtype, form.width), form.width);
}

/* None, or one that clamps. */
GPU_INLINE bool has_cheap_activation(const gpu_norm_args *a)
{
    tl_map_function f = a->activation.function;
    return !a->activates || f == TL_MAP_RELU || f == TL_MAP_RELU_GRAD || f == TL_MAP_HARDTANH ||
           f == TL_MAP_HARDTANH_GRAD;
}

GPU_INLINE gpu_lanes activated(const tl_map_params *params, gpu_lanes x, loop_form form)
{
    int width = form.width;
    if (form.is_cheap)
        return params->function == TL_MAP_RELU ? map_lanes_by(TL_MAP_RELU, params, x, x, width)
                                               : map_lanes_by(TL_MAP_HARDTANH, params, x, x, width);
    switch (params->function) {
    case TL_MAP_LEAKY_RELU: return map_lanes_by(TL_MAP_LEAKY_RELU, params, x, x, width);
    case TL_MAP_HARDSWISH: return map_lanes_by(TL_MAP_HARDSWISH, params, x, x, width);
    case TL_MAP_SILU: return map_lanes_by(TL_MAP_SILU, params, x, x, width);
    default: return map_lanes_by(TL_MAP_GELU, params, x, x, width);
    }
}

GPU_INLINE gpu_lanes through_costly(const tl_map_params *params, gpu_lanes dy, gpu_lanes saved,
                                    int width)
{
    switch (params->function) {
    case TL_MAP_LEAKY_RELU_GRAD:
        return map_lanes_by(TL_MAP_LEAKY_RELU_GRAD, params, dy, saved, width);
    case TL_MAP_HARDSWISH_GRAD:
        return map_lanes_by(TL_MAP_HARDSWISH_GRAD, params, dy, saved, width);
    case TL_MAP_SILU_GRAD: return map_lanes_by(TL_MAP_SILU_GRAD, params, dy, saved, width);
    default: return map_lanes_by(TL_MAP_GELU_GRAD, params, dy, saved, width);
    }
}

/* Rounded as it would be stored. A clamp leaves dy or zero, which need no rounding. */
GPU_INLINE gpu_lanes through_activation(const tl_map_params *params, gpu_lanes dy, gpu_lanes saved,
                                        loop_form form)
{
    int width = form.width;
    if (!form.is_cheap)
        return gpu_rounded(through_costly(params, dy, saved, width), form.dtype, width);
    return params->function == TL_MAP_RELU_GRAD
               ? map_lanes_by(TL_MAP_RELU_GRAD, params, dy, saved, width)
               : map_lanes_by(TL_MAP_HARDTANH_GRAD, params, dy, saved, width);
}

/* The gradient of a plane's own output, in a kernel that has no `g`. */
GPU_INLINE gpu_lanes incoming_gradient(const gpu_norm_args *a, gpu_lanes dy, gpu_lanes x,
                                       const plane_factors *f, gpu_index term, loop_form form)
{
    if (form.is_cheap && !a->activates)
        return with_term_vector(TL_MAP_MUL, dy, &a->term_weight, term, form.stored);
    gpu_lanes y = gpu_rounded(normalised(x, f, form.width), form.dtype, form.width);
    return through_activation(&a->activation, dy, y, form);
}

#endif
