/* Power-average and fractional pooling, which have no kernels of their own. */
#include "ops/composed.h"
#include "ops/image.h"
#include "ops/result_layout.h"

static tl_tensor *window_maxima(tl_tensor *x, int rank, tl_ints kernel_size,
                                const tl_pool_options *options)
{
    return (rank == 1   ? tl_max_pool1d
            : rank == 2 ? tl_max_pool2d
                        : tl_max_pool3d)(x, kernel_size, options);
}

/* The elements of the windows that gave `pooled`, along a new dimension; 0 beyond `x`. */
static tl_tensor *window_elements(tl_tensor *x, const tl_tensor *pooled, int rank,
                                  const int64_t kernel[3], const int64_t stride[3])
{
    int64_t margins[6] = {0}, lengths[3];
    for (int back = 0; back < rank; back++) {
        int64_t size = tl_size(x, -1 - back), last = tl_size(pooled, -1 - back) - 1;
        lengths[2 - back] = tl_lesser(kernel[2 - back], size);
        margins[2 * back + 1] = last * stride[2 - back] + lengths[2 - back] - size;
    }
    x = tl_pad(x, (tl_ints){margins, 2 * rank}, "constant", 0);
    for (int axis = 3 - rank; axis < 3; axis++)
        x = tl_windows(x, -rank, lengths[axis], stride[axis]);
    return tl_flatten(x, -rank, -1);
}

static tl_tensor *lp_pool(tl_tensor *input, int rank, double p, tl_ints kernel_size,
                          const tl_pool_options *options)
{
    tl_pool_options given = options ? *options : (tl_pool_options){0};
    int64_t kernel[3], stride[3];
    if (!TL_PRESENT(input) || tl_check_kind(input, "input", TL_FLOATING) ||
        tl_spatial_option(kernel_size, "kernel_size", rank, 1, 1, kernel) ||
        tl_spatial_option(given.stride.count ? given.stride : kernel_size, "stride", rank, 1, 1,
                          stride))
        return NULL;
    if (p == 0 || isnan(p))
        return tl_fail_null(TL_ERR_VALUE, "norm_type is %g, but must be a number other than 0", p);
    if (given.padding.count || given.dilation.count || given.divisor_override.given)
        return tl_fail_null(TL_ERR_ARGUMENT, "takes no padding, dilation or divisor_override");
    double sign = copysign(1, p);
    tl_tensor *x = tl_widen(input), *zero = tl_number(0), *one = tl_number(1);
    tl_tensor *magnitudes = tl_abs(isinf(p) ? x : tl_detach(x));
    tl_tensor *peaks =
        tl_times(window_maxima(tl_times(magnitudes, sign), rank, kernel_size, options), sign);
    if (!peaks || isinf(p))
        return tl_cast(peaks, input->dtype);

    /* Each window is measured in units of its peak, which keeps the powers in range. */
    tl_tensor *units = tl_where(tl_logical_or(tl_eq(peaks, zero), tl_isinf(peaks)), one, peaks);
    tl_tensor *plane = tl_ones((tl_ints){x->layout.shape + tl_ndim(x) - rank, rank},
                               &(tl_tensor_options){TL_BOOL, tl_device_of(x)});
    tl_tensor *is_inside = window_elements(plane, peaks, rank, kernel, stride);
    tl_tensor *ratios =
        tl_div(window_elements(x, peaks, rank, kernel, stride), tl_unsqueeze(units, -1));
    tl_tensor *powers =
        tl_where(is_inside, tl_pow(tl_where(is_inside, ratios, one), tl_number(p)), zero);
    tl_tensor *means = tl_div(tl_sum_along(powers, -1), tl_sum_along(is_inside, -1));
    tl_tensor *sums = tl_times(means, (double)kernel[0] * (double)kernel[1] * (double)kernel[2]);
    /* A root is infinitely steep at zero, so no gradient passes there. */
    tl_tensor *is_zero = tl_eq(sums, zero);
    tl_tensor *roots = tl_pow(tl_where(is_zero, one, sums), tl_number(1 / p));
    tl_tensor *y = tl_mul(units, tl_where(is_zero, tl_number(pow(0, 1 / p)), roots));
    y = tl_in_order(tl_cast(y, input->dtype), tl_pooled_order(magnitudes, rank));
    return tl_laid_out_for(y, TL_TENSORS(y)); /* PyTorch takes the root after pooling */
}

tl_tensor *tl_lp_pool1d(tl_tensor *input, double norm_type, tl_ints kernel_size,
                        const tl_pool_options *options)
{
    TL_OPERATOR("lp_pool1d");
    return TL_RESULT(lp_pool(input, 1, norm_type, kernel_size, options));
}

tl_tensor *tl_lp_pool2d(tl_tensor *input, double norm_type, tl_ints kernel_size,
                        const tl_pool_options *options)
{
    TL_OPERATOR("lp_pool2d");
    return TL_RESULT(lp_pool(input, 2, norm_type, kernel_size, options));
}

tl_tensor *tl_lp_pool3d(tl_tensor *input, double norm_type, tl_ints kernel_size,
                        const tl_pool_options *options)
{
    TL_OPERATOR("lp_pool3d");
    return TL_RESULT(lp_pool(input, 3, norm_type, kernel_size, options));
}

/* Where the windows of one axis lie: [planes, windows, kernel], for `samples` [planes, 1]. The
 * first starts at 0 and the last ends with the axis. */
static tl_tensor *window_positions(tl_tensor *samples, int64_t size, int64_t kernel,
                                   int64_t windows)
{
    double step = windows > 1 ? (double)(size - kernel) / (double)(windows - 1) : 0;
    tl_tensor *numbers = tl_count_beside(samples, windows), *last = tl_integer(size - kernel);
    tl_tensor *starts = tl_sub(tl_trunc(tl_times(tl_add(samples, numbers), step)),
                               tl_trunc(tl_times(samples, step)));
    starts = tl_where(tl_eq(numbers, tl_integer(windows - 1)), last,
                      tl_clamp(tl_cast(starts, TL_I64), tl_integer(0), last));
    return tl_add(tl_unsqueeze(starts, 2), tl_count_beside(samples, kernel));
}

/* The samples as [planes, axes]. */
static tl_tensor *samples_for(tl_tensor *input, int rank, tl_tensor *samples)
{
    int64_t channels = tl_size(input, -1 - rank);
    tl_ints shape = TL_INTS(tl_ndim(input) == rank + 2 ? tl_size(input, 0) : 1, channels, rank);
    if (samples == TL_NONE)
        samples =
            tl_uniform_(tl_new_beside(input, tl_compute_dtype(input->dtype), shape), 0, 1, NULL);
    if (tl_check_kind(samples, "samples", TL_FLOATING))
        return NULL;
    if (tl_ndim(samples) == 3 && tl_size(samples, 0) > shape.values[0] &&
        !(samples = tl_narrow(samples, 0, 0, shape.values[0])))
        return NULL;
    if (!tl_ints_equal(tl_shape_of(samples), shape))
        return tl_fail_null(TL_ERR_SHAPE, "got samples %s, but input %s needs %s",
                            tl_shape_phrase(samples).text, tl_shape_phrase(input).text,
                            tl_ints_phrase(shape).text);
    samples = tl_flatten(tl_widen(tl_detach(samples)), 0, 1);
    return rank == 2 ? tl_flip(samples, TL_INTS(1)) : samples;
}

/* The places within a plane of each window's elements: [planes, windows, elements]. */
static tl_tensor *window_places(tl_tensor *input, tl_ints kernel_size, tl_ints output_size,
                                tl_tensor *samples)
{
    int rank = output_size.count;
    int64_t sizes[3], kernel[3], windows[3];
    if (rank != 2 && rank != 3)
        return tl_fail_null(TL_ERR_ARGUMENT, "output_size has %d values, but needs 2 or 3", rank);
    if (!TL_PRESENT(input) || tl_check_kind(input, "input", TL_FLOATING) ||
        tl_check_image(input, rank) ||
        tl_spatial_option(kernel_size, "kernel_size", rank, 1, 1, kernel) ||
        tl_spatial_option(output_size, "output_size", rank, 1, 1, windows) ||
        !(samples = samples_for(input, rank, samples)))
        return NULL;
    tl_image_sizes(input, rank, sizes);
    tl_tensor *places =
        tl_zeros(TL_INTS(1, 1, 1), &(tl_tensor_options){TL_I64, tl_device_of(input)});
    for (int axis = 3 - rank; axis < 3; axis++) {
        if (windows[axis] - 1 > sizes[axis] - kernel[axis])
            return tl_fail_null(TL_ERR_SHAPE,
                                "input %s is too small for output_size=%s with kernel_size=%s",
                                tl_shape_phrase(input).text, tl_axes_phrase(windows, rank).text,
                                tl_axes_phrase(kernel, rank).text);
        tl_tensor *along = window_positions(tl_narrow(samples, 1, axis + rank - 3, 1), sizes[axis],
                                            kernel[axis], windows[axis]);
        /* [planes, earlier windows, these windows, earlier elements, these elements] */
        tl_tensor *earlier = tl_unsqueeze(tl_unsqueeze(places, 2), 4);
        places = tl_add_scaled(tl_unsqueeze(tl_unsqueeze(along, 1), 3), earlier,
                               tl_integer(sizes[axis]));
        places = tl_flatten(tl_flatten(places, 3, 4), 1, 2);
    }
    return places;
}

tl_selection tl_fractional_max_pool(tl_tensor *input, tl_ints kernel_size, tl_ints output_size,
                                    tl_tensor *samples)
{
    TL_OPERATOR("fractional_max_pool");
    tl_tensor *places = window_places(input, kernel_size, output_size, samples);
    if (!places)
        return (tl_selection){0};
    int rank = output_size.count;
    tl_tensor *planes = tl_flatten(tl_flatten(input, -rank, -1), 0, -2);
    tl_tensor *seen = tl_reshape_as(tl_gather(planes, 1, tl_flatten(places, 1, 2)), places);
    tl_selection maxima = tl_max(seen, 2, true);
    tl_dims shape = tl_dims_of(tl_shape_of(input));
    memcpy(shape.values + shape.count - rank, output_size.values, (size_t)rank * sizeof(int64_t));
    return TL_SELECTION_RESULT(
        tl_reshape_result(maxima.values, tl_dims_ints(&shape)),
        tl_reshape_result(tl_gather(places, 2, maxima.indices), tl_dims_ints(&shape)));
}
