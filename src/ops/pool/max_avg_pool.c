#include "kernel/pool.h"
#include "ops/common/formula.h"
#include "ops/common/image.h"

static const tl_pool_options default_options;

static tl_status read_windows(tl_ints kernel_size, const tl_pool_options *options, int rank,
                              tl_pool *pool)
{
    if (kernel_size.count == 0)
        return tl_fail(TL_ERR_ARGUMENT, "kernel_size is empty, but needs one value or %d", rank);
    TL_TRY(tl_spatial_option(kernel_size, "kernel_size", rank, 1, 1, pool->kernel));
    TL_TRY(tl_spatial_option(options->stride.count ? options->stride : kernel_size, "stride", rank,
                             1, 1, pool->stride));
    TL_TRY(tl_spatial_option(options->padding, "padding", rank, 0, 0, pool->padding));
    return tl_spatial_option(options->dilation, "dilation", rank, 1, 1, pool->dilation);
}

static tl_status refuse_windows(const tl_tensor *input, const tl_pool *pool, int rank,
                                const char *fault)
{
    return tl_fail(
        TL_ERR_SHAPE, "for input %s with kernel_size=%s, stride=%s, padding=%s and dilation=%s, %s",
        tl_shape_string(input).text, tl_axes_string(pool->kernel, rank).text,
        tl_axes_string(pool->stride, rank).text, tl_axes_string(pool->padding, rank).text,
        tl_axes_string(pool->dilation, rank).text, fault);
}

static tl_status find_geometry(tl_tensor *input, int rank, tl_ints kernel_size,
                               const tl_pool_options *options, tl_pool *pool)
{
    if (!TL_PRESENT(input))
        return tl_failure();
    TL_TRY(tl_check_image(input, rank));
    if (tl_size(input, -1 - rank) == 0)
        return tl_fail(TL_ERR_SHAPE, "input %s has no channels, but only the batch may be empty",
                       tl_shape_string(input).text);
    TL_TRY(read_windows(kernel_size, options, rank, pool));
    tl_image_sizes(input, rank, pool->input);

    for (int axis = 0; axis < 3; axis++) {
        int64_t size = pool->input[axis], stride = pool->stride[axis],
                padding = pool->padding[axis];
        if (padding > pool->kernel[axis] / 2)
            return refuse_windows(input, pool, rank, "the padding exceeds half the kernel");
        bool overflow = false;
        int64_t span = tl_checked_mul(pool->kernel[axis] - 1, pool->dilation[axis], &overflow);
        int64_t padded = tl_checked_add(size, 2 * padding, &overflow);
        tl_checked_add(tl_checked_add(padded, span, &overflow), stride, &overflow);
        if (overflow)
            return refuse_windows(input, pool, rank, "the windows' positions overflow 64 bits");
        int64_t room = padded - span - 1 + (options->ceil_mode ? stride - 1 : 0);
        if (room < 0)
            return refuse_windows(
                input, pool, rank,
                "a window is larger than the padded input, so the output would be empty");
        int64_t last = room / stride;
        pool->output[axis] = last * stride >= size + padding ? last : last + 1;
    }
    return TL_OK;
}

static tl_status find_adaptive_geometry(tl_tensor *input, int rank, tl_ints output_size,
                                        tl_pool *pool)
{
    if (!TL_PRESENT(input))
        return tl_failure();
    TL_TRY(tl_check_image(input, rank));
    if (output_size.count == 0)
        return tl_fail(TL_ERR_ARGUMENT, "output_size is empty, but needs one value or %d", rank);
    TL_TRY(tl_spatial_option(output_size, "output_size", rank, 1, 0, pool->output));
    tl_image_sizes(input, rank, pool->input);
    pool->is_adaptive = true;
    bool overflow = false;
    for (int axis = 0; axis < 3; axis++)
        tl_checked_mul(pool->input[axis], pool->output[axis], &overflow);
    return overflow
               ? tl_fail(TL_ERR_SHAPE,
                         "for input %s and output_size=%s, the windows' positions overflow 64 bits",
                         tl_shape_string(input).text, tl_axes_string(pool->output, rank).text)
               : TL_OK;
}

/* As in PyTorch, non-adaptive 3-D max pooling keeps channels-last, even without a batch. 1-D
 * pooling keeps it only if the indices are returned. */
static tl_order maxima_order(const tl_tensor *input, int rank, const tl_pool *pool,
                             bool has_indices)
{
    const tl_layout *layout = &input->layout;
    tl_order row_major = tl_row_major_order(), channels_inside = {{1, 2, 3, 0}};
    if (rank == 1 && !has_indices)
        return row_major;
    if (rank < 3 || pool->is_adaptive)
        return tl_pooled_order(input, rank);
    if (layout->ndim == 5)
        return tl_image_order(layout);
    return !tl_is_dense_in_order(layout, &row_major) &&
                   tl_is_dense_in_order(layout, &channels_inside)
               ? channels_inside
               : row_major;
}

/* Global average pooling is a reduction in PyTorch, which keeps channels-last even in 3-D. */
static tl_order averages_order(const tl_tensor *input, int rank, const tl_pool *pool)
{
    bool is_global =
        pool->is_adaptive && pool->output[0] == 1 && pool->output[1] == 1 && pool->output[2] == 1;
    return is_global && input->layout.ndim == 5 ? tl_image_order(&input->layout)
                                                : tl_pooled_order(input, rank);
}

typedef struct {
    tl_pool pool;
    int rank;
} max_pool_args;

/* The values of `image` at `indices`, and 0 where an index is -1. */
static tl_tensor *pick(tl_tensor *image, tl_tensor *indices, int rank)
{
    tl_tensor *places = tl_clamp(tl_cast(indices, TL_I64), tl_integer(0), TL_NONE);
    tl_tensor *picked = tl_gather(tl_flatten(image, -rank, -1), -1, tl_flatten(places, -rank, -1));
    return tl_masked_fill_any_layout(tl_reshape_as(picked, indices), tl_lt(indices, tl_integer(0)),
                                     tl_integer(0));
}

static tl_tensor *spread_grad(const tl_backward_context *ctx, int input)
{
    const max_pool_args *args = ctx->args;
    return tl_copy_(tl_input_empty(ctx, 0), pick(ctx->grad, ctx->saved[0], args->rank), false);
}

static const tl_derivative spread_derivative = {"MaxPoolBackwardBackward", .grad = spread_grad};

static tl_tensor *max_pool_grad(const tl_backward_context *ctx, int input)
{
    const max_pool_args *args = ctx->args;
    int rank = args->rank;
    tl_tensor *dx = ctx->grad->numel ? tl_input_empty(ctx, 0) : tl_input_zeros(ctx, 0),
              *indices = ctx->saved[0];
    if (ctx->grad->numel &&
        tl_launch_named(TL_KERNEL_MAX_POOL_GRAD, tl_compute_dtype(ctx->grad->dtype),
                        TL_TENSORS([TL_MAX_POOL_GRAD_DX] = tl_image_volume(dx, rank),
                                   [TL_MAX_POOL_GRAD_DY] = tl_image_volume(ctx->grad, rank),
                                   [TL_MAX_POOL_GRAD_INDICES] = tl_image_volume(indices, rank)),
                        &args->pool))
        return NULL;
    return tl_record(dx, &(tl_node_spec){&spread_derivative, .inputs = TL_TENSORS(ctx->grad),
                                         .saved = TL_TENSORS(indices), TL_ARGS(*args)});
}

static const tl_derivative max_pool_derivative = {"MaxPoolBackward", .grad = max_pool_grad};

static tl_dtype narrowest_index_dtype(const tl_pool *pool)
{
    double positions = (double)pool->input[0] * (double)pool->input[1] * (double)pool->input[2];
    return positions <= INT16_MAX ? TL_I16 : positions <= INT32_MAX ? TL_I32 : TL_I64;
}

/* Indices that the caller does not ask for are TL_NONE, or kept narrow for backward. */
static tl_selection take_maxima(tl_tensor *input, const max_pool_args *args, bool wants_indices)
{
    const tl_pool *pool = &args->pool;
    int rank = args->rank;
    bool is_real = tl_is_floating(input->dtype);
    tl_tensor *x = is_real ? input : tl_cast(input, TL_F64), *indices = TL_NONE;
    if (!x)
        return (tl_selection){0};
    bool has_indices = wants_indices || !is_real || tl_would_record(TL_TENSORS(x));
    tl_order order = maxima_order(input, rank, pool, has_indices);
    tl_tensor *y = tl_new_resized(x, rank, pool->output, x->dtype, order);
    if (has_indices)
        indices = tl_new_resized(x, rank, pool->output,
                                 wants_indices ? TL_I64 : narrowest_index_dtype(pool), order);
    if (tl_launch_named(TL_KERNEL_MAX_POOL, tl_compute_dtype(x->dtype),
                        TL_TENSORS([TL_MAX_POOL_Y] = tl_image_volume(y, rank),
                                   [TL_MAX_POOL_INDICES] = tl_image_volume(indices, rank),
                                   [TL_MAX_POOL_X] = tl_image_volume(x, rank)),
                        pool))
        return (tl_selection){0};
    if (!is_real)
        return (tl_selection){
            tl_copy_(tl_new_like(y, input->dtype), pick(input, indices, rank), false), indices};
    y = tl_record(y, &(tl_node_spec){&max_pool_derivative, .inputs = TL_TENSORS(x),
                                     .saved = TL_TENSORS(indices), TL_ARGS(*args)});
    return (tl_selection){y, indices};
}

static tl_selection max_pool(tl_tensor *input, int rank, tl_ints kernel_size,
                             const tl_pool_options *options, bool wants_indices)
{
    max_pool_args args = {.rank = rank};
    options = options ? options : &default_options;
    if (options->divisor_override.given)
        return (tl_selection){tl_fail_null(
            TL_ERR_ARGUMENT, "divisor_override is %" PRId64 ", but a maximum has no divisor",
            options->divisor_override.value)};
    if (find_geometry(input, rank, kernel_size, options, &args.pool))
        return (tl_selection){0};
    return take_maxima(input, &args, wants_indices);
}

static tl_selection adaptive_max_pool(tl_tensor *input, int rank, tl_ints output_size)
{
    max_pool_args args = {.rank = rank};
    if (find_adaptive_geometry(input, rank, output_size, &args.pool))
        return (tl_selection){0};
    return take_maxima(input, &args, true);
}

static const tl_derivative avg_pool_derivative = {"AvgPoolBackward", .grad = tl_image_map_grad};

static tl_tensor *take_averages(tl_tensor *input, int rank, const tl_pool *pool)
{
    if (tl_check_kind(input, "input", TL_FLOATING))
        return NULL;
    tl_image_map map = {
        &avg_pool_derivative, TL_KERNEL_AVG_POOL, TL_KERNEL_AVG_POOL_GRAD, rank, {.pool = *pool}};
    tl_tensor *y =
        tl_new_resized(input, rank, pool->output, input->dtype, averages_order(input, rank, pool));
    return tl_apply_image_map(&map, y, input, TL_NONE);
}

/* Exact sums, over divisors that are found by pooling ones. */
static tl_tensor *take_integer_averages(tl_tensor *input, int rank, const tl_pool *pool)
{
    double terms = (double)pool->kernel[0] * (double)pool->kernel[1] * (double)pool->kernel[2];
    if (tl_check_exact_sums(terms, input, TL_NONE, TL_NONE))
        return NULL;
    tl_pool summing = *pool;
    summing.divisor = 1;
    tl_tensor *x = tl_cast(input, TL_F64), *ones = tl_ones_like(x, NULL);
    tl_tensor *divisors =
        tl_round(tl_div(take_averages(ones, rank, &summing), take_averages(ones, rank, pool)));
    return tl_cast(tl_div_rounded(take_averages(x, rank, &summing), divisors, "trunc"),
                   input->dtype);
}

static tl_tensor *avg_pool(tl_tensor *input, int rank, tl_ints kernel_size,
                           const tl_pool_options *options)
{
    options = options ? options : &default_options;
    tl_pool pool = {.counts_padding = !options->excludes_padding,
                    .divisor = tl_int_or(options->divisor_override, 0)};
    if (find_geometry(input, rank, kernel_size, options, &pool))
        return NULL;
    if (options->divisor_override.given && pool.divisor == 0)
        return tl_fail_null(TL_ERR_ARGUMENT, "divisor_override is 0, but must not be");
    if (pool.dilation[0] > 1 || pool.dilation[1] > 1 || pool.dilation[2] > 1)
        return tl_unless(refuse_windows(input, &pool, rank,
                                        "the windows are dilated, which only max pooling allows"),
                         NULL);
    return tl_kind_of(input->dtype) == TL_INTEGER ? take_integer_averages(input, rank, &pool)
                                                  : take_averages(input, rank, &pool);
}

static tl_tensor *adaptive_avg_pool(tl_tensor *input, int rank, tl_ints output_size)
{
    tl_pool pool = {0};
    return find_adaptive_geometry(input, rank, output_size, &pool)
               ? NULL
               : take_averages(input, rank, &pool);
}

/* A size that is given must be within a stride of the smallest that pools to the input's. */
static tl_status find_unpooled_sizes(const tl_tensor *input, int rank, const tl_pool *pool,
                                     tl_ints given, int64_t sizes[3])
{
    TL_TRY(tl_check_ints(given, "output_size"));
    if (given.count != 0 && given.count != rank && given.count != rank + 2 &&
        given.count != input->layout.ndim)
        return tl_fail(TL_ERR_VALUE, "output_size %s has %d values, but needs %d or %d",
                       tl_ints_string(given).text, given.count, rank, rank + 2);
    tl_image_sizes(input, rank, sizes);
    for (int axis = 3 - rank; axis < 3; axis++) {
        bool overflow = false;
        int64_t stride = pool->stride[axis],
                lowest = tl_checked_mul(sizes[axis] - 1, stride, &overflow);
        lowest = tl_checked_add(lowest, pool->kernel[axis], &overflow);
        lowest =
            tl_checked_add(lowest, tl_checked_mul(-2, pool->padding[axis], &overflow), &overflow);
        int64_t most = tl_checked_add(lowest, stride - 1, &overflow);
        if (overflow || lowest <= 0)
            return refuse_windows(input, pool, rank,
                                  overflow ? "the output's size overflows 64 bits"
                                           : "the output would be empty");
        sizes[axis] = given.count ? given.values[given.count - 3 + axis] : lowest;
        if (sizes[axis] <= tl_imax(lowest - stride, 0) || sizes[axis] > most)
            return tl_fail(TL_ERR_VALUE,
                           "output_size %s has %" PRId64 " where input %s needs %" PRId64
                           " to %" PRId64,
                           tl_ints_string(given).text, sizes[axis], tl_shape_string(input).text,
                           tl_imax(lowest - stride, 0) + 1, most);
    }
    return TL_OK;
}

static tl_tensor *max_unpool(tl_tensor *input, tl_tensor *indices, int rank, tl_ints kernel_size,
                             tl_ints output_size, const tl_pool_options *options)
{
    tl_pool pool = {0};
    int64_t sizes[3];
    if (!TL_PRESENT(input, indices) || tl_check_image(input, rank) ||
        tl_check_kind(indices, "indices", TL_INTEGER) ||
        read_windows(kernel_size, options ? options : &default_options, rank, &pool) ||
        find_unpooled_sizes(input, rank, &pool, output_size, sizes))
        return NULL;
    if (!tl_ints_equal(tl_shape_of(input), tl_shape_of(indices)))
        return tl_fail_null(TL_ERR_SHAPE, "indices has shape %s, but needs that of input %s",
                            tl_shape_string(indices).text, tl_shape_string(input).text);
    /* Here PyTorch treats a 1-D input as [L, 1], where elsewhere it uses [1, L]. */
    tl_tensor *pictures = rank == 1 ? tl_unsqueeze(tl_detach(input), -1) : input;
    bool is_channels_last = pictures && rank < 3 && tl_resembles_channels_last(&pictures->layout);
    tl_order order =
        is_channels_last ? tl_channels_last_order(input->layout.ndim) : tl_row_major_order();
    tl_tensor *y =
        pictures ? tl_fill_new(tl_new_resized(input, rank, sizes, input->dtype, order), 0) : NULL;
    tl_tensor *planes =
        tl_scatter_(tl_flatten(y, -rank, -1), -1, tl_flatten(tl_cast(indices, TL_I64), -rank, -1),
                    tl_flatten(input, -rank, -1));
    return planes ? y : NULL;
}

tl_tensor *tl_max_pool1d(tl_tensor *input, tl_ints kernel_size, const tl_pool_options *options)
{
    TL_OPERATOR("max_pool1d");
    return TL_RESULT(max_pool(input, 1, kernel_size, options, false).values);
}

tl_tensor *tl_max_pool2d(tl_tensor *input, tl_ints kernel_size, const tl_pool_options *options)
{
    TL_OPERATOR("max_pool2d");
    return TL_RESULT(max_pool(input, 2, kernel_size, options, false).values);
}

tl_tensor *tl_max_pool3d(tl_tensor *input, tl_ints kernel_size, const tl_pool_options *options)
{
    TL_OPERATOR("max_pool3d");
    return TL_RESULT(max_pool(input, 3, kernel_size, options, false).values);
}

tl_selection tl_max_pool1d_with_indices(tl_tensor *input, tl_ints kernel_size,
                                        const tl_pool_options *options)
{
    TL_OPERATOR("max_pool1d");
    tl_selection maxima = max_pool(input, 1, kernel_size, options, true);
    return TL_SELECTION_RESULT(maxima.values, maxima.indices);
}

tl_selection tl_max_pool2d_with_indices(tl_tensor *input, tl_ints kernel_size,
                                        const tl_pool_options *options)
{
    TL_OPERATOR("max_pool2d");
    tl_selection maxima = max_pool(input, 2, kernel_size, options, true);
    return TL_SELECTION_RESULT(maxima.values, maxima.indices);
}

tl_selection tl_max_pool3d_with_indices(tl_tensor *input, tl_ints kernel_size,
                                        const tl_pool_options *options)
{
    TL_OPERATOR("max_pool3d");
    tl_selection maxima = max_pool(input, 3, kernel_size, options, true);
    return TL_SELECTION_RESULT(maxima.values, maxima.indices);
}

tl_selection tl_adaptive_max_pool1d(tl_tensor *input, tl_ints output_size)
{
    TL_OPERATOR("adaptive_max_pool1d");
    tl_selection maxima = adaptive_max_pool(input, 1, output_size);
    return TL_SELECTION_RESULT(maxima.values, maxima.indices);
}

tl_selection tl_adaptive_max_pool2d(tl_tensor *input, tl_ints output_size)
{
    TL_OPERATOR("adaptive_max_pool2d");
    tl_selection maxima = adaptive_max_pool(input, 2, output_size);
    return TL_SELECTION_RESULT(maxima.values, maxima.indices);
}

tl_selection tl_adaptive_max_pool3d(tl_tensor *input, tl_ints output_size)
{
    TL_OPERATOR("adaptive_max_pool3d");
    tl_selection maxima = adaptive_max_pool(input, 3, output_size);
    return TL_SELECTION_RESULT(maxima.values, maxima.indices);
}

tl_tensor *tl_avg_pool1d(tl_tensor *input, tl_ints kernel_size, const tl_pool_options *options)
{
    TL_OPERATOR("avg_pool1d");
    return TL_RESULT(avg_pool(input, 1, kernel_size, options));
}

tl_tensor *tl_avg_pool2d(tl_tensor *input, tl_ints kernel_size, const tl_pool_options *options)
{
    TL_OPERATOR("avg_pool2d");
    return TL_RESULT(avg_pool(input, 2, kernel_size, options));
}

tl_tensor *tl_avg_pool3d(tl_tensor *input, tl_ints kernel_size, const tl_pool_options *options)
{
    TL_OPERATOR("avg_pool3d");
    return TL_RESULT(avg_pool(input, 3, kernel_size, options));
}

tl_tensor *tl_adaptive_avg_pool1d(tl_tensor *input, tl_ints output_size)
{
    TL_OPERATOR("adaptive_avg_pool1d");
    return TL_RESULT(adaptive_avg_pool(input, 1, output_size));
}

tl_tensor *tl_adaptive_avg_pool2d(tl_tensor *input, tl_ints output_size)
{
    TL_OPERATOR("adaptive_avg_pool2d");
    return TL_RESULT(adaptive_avg_pool(input, 2, output_size));
}

tl_tensor *tl_adaptive_avg_pool3d(tl_tensor *input, tl_ints output_size)
{
    TL_OPERATOR("adaptive_avg_pool3d");
    return TL_RESULT(adaptive_avg_pool(input, 3, output_size));
}

tl_tensor *tl_max_unpool1d(tl_tensor *input, tl_tensor *indices, tl_ints kernel_size,
                           tl_ints output_size, const tl_pool_options *options)
{
    TL_OPERATOR("max_unpool1d");
    return TL_RESULT(max_unpool(input, indices, 1, kernel_size, output_size, options));
}

tl_tensor *tl_max_unpool2d(tl_tensor *input, tl_tensor *indices, tl_ints kernel_size,
                           tl_ints output_size, const tl_pool_options *options)
{
    TL_OPERATOR("max_unpool2d");
    return TL_RESULT(max_unpool(input, indices, 2, kernel_size, output_size, options));
}

tl_tensor *tl_max_unpool3d(tl_tensor *input, tl_tensor *indices, tl_ints kernel_size,
                           tl_ints output_size, const tl_pool_options *options)
{
    TL_OPERATOR("max_unpool3d");
    return TL_RESULT(max_unpool(input, indices, 3, kernel_size, output_size, options));
}
