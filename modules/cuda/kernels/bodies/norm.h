/* Normalisation and its gradients, each in two passes: a reduction to two sums in double for every
 * output, and an apply with a multiply-add for every element. A thread stays within its planes, so
 * it computes their coefficients once. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_NORM_H
#define TALLOW_CUDA_KERNELS_BODIES_NORM_H

#include "kernels/bodies/thread_groups.h"

GPU_INLINE double statistic(const gpu_vector *vector, gpu_index set)
{
    return ((const double *)vector->data)[set * (gpu_index)vector->stride];
}

GPU_INLINE double affine_of(const gpu_norm_args *a, const gpu_vector *vector, gpu_index plane,
                            double absent)
{
    gpu_index channel = gpu_divmod(&plane, &a->channels);
    return vector->data ? ((const tl_real *)vector->data)[channel * (gpu_index)vector->stride]
                        : absent;
}

GPU_INLINE double inverse_deviation(const gpu_norm_args *a, gpu_index set)
{
    return gpu_inverse_root(statistic(&a->variance, set) + a->eps);
}

GPU_INLINE gpu_index output_of_lane(const gpu_norm_args *a, gpu_offsets origin, int lane)
{
    return origin.of[GPU_NORM_NUMBER] + lane * gpu_lane_stride(&a->nest, GPU_NORM_NUMBER);
}

/* The shift subtracted from x before it is summed. Forward, that is the set's first element, which
 * is near enough to the mean to avoid cancellation. */
GPU_INLINE double centre_of_lane(const gpu_norm_args *a, gpu_offsets origin, int lane, bool is_grad)
{
    if (is_grad)
        return statistic(&a->mean, gpu_divide(output_of_lane(a, origin, lane), &a->planes_in_set));
    return ((const tl_real *)
                a->x)[origin.of[GPU_NORM_X] + lane * gpu_lane_stride(&a->nest, GPU_NORM_X)];
}

/* A gradient loads two arrays, so half as many items keep as many loads in flight. */
GPU_INLINE int norm_items(bool is_grad, int width)
{
    return is_grad && width > 1 ? GPU_ITEMS / 2 : GPU_ITEMS;
}

/* With d = x - centre: the sums of d and d d, or for a gradient those of dy and dy d. */
GPU_INLINE void sum_norm_terms(const gpu_norm_args *a, const gpu_thread_coords *coords,
                               gpu_accumulator sums[2][GPU_PACK], bool is_grad, int width)
{
    const gpu_loop_nest *nest = &a->nest;
    gpu_offsets origin = gpu_locate(&nest->outputs, coords->output);
    int items = norm_items(is_grad, width);
    double centres[GPU_PACK];
    GPU_UNROLLED
    for (int lane = 0; lane < width; lane++) {
        centres[lane] = centre_of_lane(a, origin, lane, is_grad);
        sums[0][lane].real = sums[1][lane].real = 0;
    }
    GPU_ROLLED
    for (gpu_index term = coords->first; term < (gpu_index)nest->terms.total;
         term += items * coords->step) {
        gpu_offsets at[GPU_ITEMS];
        gpu_pack x[GPU_ITEMS], dy[GPU_ITEMS];
        int valid = gpu_locate_items(at, items, origin, &nest->terms, term, coords->step);
        GPU_UNROLLED
        for (int i = 0; i < items; i++) {
            x[i] = gpu_load_pack(a->x, GPU_VARIANT_DTYPE, at[i].of[GPU_NORM_X], width);
            dy[i] = is_grad ? gpu_load_pack(a->dy, GPU_VARIANT_DTYPE, at[i].of[GPU_NORM_DY], width)
                            : x[i];
        }
        GPU_UNROLLED
        for (int n = 0; n < items * width; n++) {
            int i = n / width, lane = n % width;
            double d = (double)x[i].lanes[lane] - centres[lane];
            double factor = is_grad ? (double)dy[i].lanes[lane] : d;
            if (i < valid) {
                sums[0][lane].real += factor;
                sums[1][lane].real = fma(factor, d, sums[1][lane].real);
            }
        }
    }
}

GPU_INLINE void store_statistics(const gpu_norm_args *a, gpu_index set, double centre, double sum,
                                 double squares)
{
    double excess = sum / a->set_size, variance = squares / a->set_size - excess * excess;
    /* An infinite element leaves no mean, as on the CPU. */
    ((double *)a->mean.data)[set * a->mean.stride] = isinf(excess) ? NAN : centre + excess;
    ((double *)a->variance.data)[set * a->variance.stride] = variance < 0 ? 0 : variance;
}

GPU_INLINE void store_affine_grads(const gpu_norm_args *a, gpu_index plane, double sum,
                                   double product)
{
    if (a->dbias.data)
        gpu_store_real(a->dbias.data, a->dbias.dtype, plane * a->dbias.stride, sum);
    if (a->dweight.data)
        gpu_store_real(a->dweight.data, a->dweight.dtype, plane * a->dweight.stride, product);
}

GPU_INLINE void store_plane_sums(const gpu_norm_args *a, gpu_index plane, double sum,
                                 double product)
{
    product *= inverse_deviation(a, gpu_divide(plane, &a->planes_in_set));
    store_affine_grads(a, plane, sum, product);
    if (a->weighted) {
        double weight = affine_of(a, &a->weight, plane, 1);
        a->weighted[plane] = sum * weight;
        a->weighted[a->weighted_count + plane] = product * weight;
    }
}

GPU_INLINE void sum_norm(const gpu_norm_args *a, gpu_index block, bool is_grad, int width)
{
    GPU_SHARED gpu_shared_row smem[2 * GPU_PACK];
    const gpu_loop_nest *nest = &a->nest;
    GPU_EACH_THREAD (thread) {
        gpu_thread_coords coords = gpu_thread_coords_of(&nest->thread_groups, block, thread);
        gpu_accumulator sums[2][GPU_PACK];
        sum_norm_terms(a, &coords, sums, is_grad, width);
        GPU_UNROLLED
        for (int kind = 0; kind < 2; kind++) {
            gpu_fold_lanes(nest, sums[kind], width, TL_REDUCE_SUM);
            GPU_UNROLLED
            for (int lane = 0; lane < width; lane++)
                smem[2 * lane + kind][thread] = sums[kind][lane];
        }
    }
    int lanes = gpu_output_lanes(nest, width);
    if (!gpu_combine(&nest->thread_groups, block, smem, gpu_reduce_op_of(2 * width, TL_REDUCE_SUM)))
        return;
    GPU_EACH_THREAD (thread) {
        gpu_thread_coords coords = gpu_thread_coords_of(&nest->thread_groups, block, thread);
        gpu_offsets origin = gpu_locate(&nest->outputs, coords.output);
        GPU_ROLLED
        for (int lane = 0; lane < lanes && gpu_is_leader(&coords); lane++) {
            double first = smem[2 * lane][thread].real, second = smem[2 * lane + 1][thread].real;
            gpu_index output = output_of_lane(a, origin, lane);
            if (is_grad)
                store_plane_sums(a, output, first, second);
            else
                store_statistics(a, output, centre_of_lane(a, origin, lane, false), first, second);
        }
    }
}

/* result = (x - centre) * inverse_std * slope + dy * gain + shift. Forward, there is no dy or
 * inverse_std. */
typedef struct {
    tl_real centre, inverse_std, slope, gain, shift;
} plane_factors;

GPU_INLINE plane_factors factors_of(const gpu_norm_args *a, gpu_index plane, bool is_grad)
{
    gpu_index set = gpu_divide(plane, &a->planes_in_set);
    double mean = statistic(&a->mean, set), inverse_std = inverse_deviation(a, set);
    double weight = affine_of(a, &a->weight, plane, 1), gain = inverse_std * weight;
    double rounding = mean - (tl_real)mean; /* the error of the centre */
    plane_factors f = {(tl_real)mean, (tl_real)inverse_std, 0, (tl_real)gain, 0};
    if (!is_grad) {
        f.slope = f.gain;
        f.shift = (tl_real)(affine_of(a, &a->bias, plane, 0) -
                            (fabs(rounding) > 0 ? rounding * gain : 0));
    } else if (!a->is_frozen) {
        double sum_g = a->weighted ? a->weighted[set] : statistic(&a->sum_dy, set) * weight;
        double sum_gz = a->weighted ? a->weighted[a->weighted_count + set]
                                    : statistic(&a->sum_dy_z, set) * weight;
        double share = -inverse_std / a->set_size, slope = share * sum_gz;
        f.slope = (tl_real)slope;
        f.shift = (tl_real)(share * sum_g - rounding * inverse_std * slope);
    }
    return f;
}

GPU_INLINE gpu_number normalised(const gpu_norm_args *a, const plane_factors *f, tl_real x,
                                 tl_real dy, bool is_grad)
{
    if (!is_grad)
        return (gpu_number)fma(x - f->centre, f->slope, f->shift);
    tl_real through_statistics = fma((x - f->centre) * f->inverse_std, f->slope, f->shift);
    return (gpu_number)fma(dy, f->gain, a->is_frozen ? (tl_real)0 : through_statistics);
}

GPU_INLINE void apply_norm(const gpu_norm_args *a, const gpu_thread_coords *coords, bool is_grad,
                           int width)
{
    const gpu_loop_nest *nest = &a->nest;
    gpu_offsets origin = gpu_locate(&nest->outputs, coords->output);
    int items = norm_items(is_grad, width);
    plane_factors factors[GPU_PACK];
    GPU_UNROLLED
    for (int lane = 0; lane < width; lane++)
        factors[lane] = lane < gpu_output_lanes(nest, width)
                            ? factors_of(a, output_of_lane(a, origin, lane), is_grad)
                            : factors[0];
    GPU_ROLLED
    for (gpu_index term = coords->first; term < (gpu_index)nest->terms.total;
         term += items * coords->step) {
        gpu_offsets at[GPU_ITEMS];
        gpu_pack x[GPU_ITEMS], dy[GPU_ITEMS];
        int valid = gpu_locate_items(at, items, origin, &nest->terms, term, coords->step);
        GPU_UNROLLED
        for (int i = 0; i < items; i++) {
            x[i] = gpu_load_pack(a->x, GPU_VARIANT_DTYPE, at[i].of[GPU_NORM_X], width);
            dy[i] = is_grad ? gpu_load_pack(a->dy, GPU_VARIANT_DTYPE, at[i].of[GPU_NORM_DY], width)
                            : x[i];
        }
        GPU_UNROLLED
        for (int i = 0; i < items; i++) {
            GPU_UNROLLED
            for (int lane = 0; lane < width; lane++)
                x[i].lanes[lane] = normalised(a, &factors[lane], (tl_real)x[i].lanes[lane],
                                              (tl_real)dy[i].lanes[lane], is_grad);
            if (i < valid)
                gpu_store_pack(a->result, GPU_VARIANT_DTYPE, at[i].of[GPU_NORM_RESULT], x[i],
                               width);
        }
    }
}

/* One launch runs both passes only if no set is split among blocks. */
GPU_INLINE void norm(const gpu_norm_args *a, gpu_index block, bool is_grad, int width)
{
    if (a->sums)
        sum_norm(a, block, is_grad, width);
    if (!a->applies)
        return;
    GPU_EACH_THREAD (thread) {
        gpu_thread_coords coords = gpu_thread_coords_of(&a->nest.thread_groups, block, thread);
        if (coords.first < (gpu_index)a->nest.terms.total)
            apply_norm(a, &coords, is_grad, width);
    }
}

#endif
