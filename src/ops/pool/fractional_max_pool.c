/* Fractional max pooling. */
#include "ops/common/formula.h"
#include "ops/common/image.h"

/* Where the windows of one axis lie: [planes, windows, kernel], for `samples` [planes, 1]. The
 * first starts at 0 and the last ends with the axis. */
static tl_tensor *window_positions(tl_tensor *samples, int64_t size, int64_t kernel,
                                   int64_t windows)
{
    double step = windows > 1 ? (double)(size - kernel) / (double)(windows - 1) : 0;
    tl_tensor *numbers = tl_arange_on_device_of(samples, windows),
              *last = tl_integer(size - kernel);
    tl_tensor *starts = tl_sub(tl_trunc(tl_mul_number(tl_add(samples, numbers), step)),
                               tl_trunc(tl_mul_number(samples, step)));
    starts = tl_where(tl_eq(numbers, tl_integer(windows - 1)), last,
                      tl_clamp(tl_cast(starts, TL_I64), tl_integer(0), last));
    return tl_add(tl_unsqueeze(starts, 2), tl_arange_on_device_of(samples, kernel));
}

/* The samples as [planes, axes]. */
static tl_tensor *samples_for(tl_tensor *input, int rank, tl_tensor *samples)
{
    int64_t channels = tl_size(input, -1 - rank);
    tl_ints shape = TL_INTS(tl_ndim(input) == rank + 2 ? tl_size(input, 0) : 1, channels, rank);
    if (samples == TL_NONE)
        samples = tl_uniform_(tl_new_on_device_of(input, tl_compute_dtype(input->dtype), shape), 0,
                              1, NULL);
    if (tl_check_kind(samples, "samples", TL_FLOATING))
        return NULL;
    if (tl_ndim(samples) == 3 && tl_size(samples, 0) > shape.values[0] &&
        !(samples = tl_narrow(samples, 0, 0, shape.values[0])))
        return NULL;
    if (!tl_ints_equal(tl_shape_of(samples), shape))
        return tl_fail_null(TL_ERR_SHAPE, "got samples %s, but input %s needs %s",
                            tl_shape_string(samples).text, tl_shape_string(input).text,
                            tl_ints_string(shape).text);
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
                                tl_shape_string(input).text, tl_axes_string(windows, rank).text,
                                tl_axes_string(kernel, rank).text);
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

static tl_tensor *fractional_grad(const tl_backward_context *ctx, int input)
{
    int rank = *(const int *)ctx->args;
    tl_ints shape = tl_input_shape(ctx, 0);
    tl_tensor *planes = tl_flatten(tl_new_zeros(ctx->grad, shape, NULL), -rank, -1);
    return tl_reshape(tl_scatter_add(planes, -1, tl_flatten(ctx->saved[0], -rank, -1),
                                     tl_flatten(ctx->grad, -rank, -1)),
                      shape);
}

static const tl_derivative fractional_derivative = {"FractionalMaxPoolBackward", fractional_grad};

tl_selection tl_fractional_max_pool(tl_tensor *input, tl_ints kernel_size, tl_ints output_size,
                                    tl_tensor *samples)
{
    TL_OPERATOR("fractional_max_pool");
    TL_AUTOCAST(&input, &samples);
    tl_tensor *places = window_places(input, kernel_size, output_size, samples);
    if (!places)
        return (tl_selection){0};
    int rank = output_size.count;
    tl_tensor *planes = tl_flatten(tl_flatten(tl_detach(input), -rank, -1), 0, -2);
    tl_tensor *seen = tl_reshape_as(tl_gather(planes, 1, tl_flatten(places, 1, 2)), places);
    tl_selection maxima = tl_max(seen, 2, true);
    tl_dims shape = tl_dims_of(tl_shape_of(input));
    memcpy(shape.values + shape.count - rank, output_size.values, (size_t)rank * sizeof(int64_t));
    tl_tensor *indices =
        tl_reshape_result(tl_gather(places, 2, maxima.indices), tl_dims_ints(&shape));
    tl_tensor *y = tl_record(tl_reshape_result(maxima.values, tl_dims_ints(&shape)),
                             &(tl_node_spec){&fractional_derivative, TL_TENSORS(input),
                                             TL_TENSORS(indices), TL_ARGS(rank)});
    return TL_SELECTION_RESULT(y, indices);
}
