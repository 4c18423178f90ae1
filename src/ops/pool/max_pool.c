#include "ops/common/formula.h"
#include "ops/pool/geometry.h"

static const tl_pool_options default_options;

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
    return (tl_selection){rank == 1 ? tl_ending_in_squeeze(y, -2) : y, indices};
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
    if (tl_find_pool_geometry(input, rank, kernel_size, options, &args.pool))
        return (tl_selection){0};
    return take_maxima(input, &args, wants_indices);
}

static tl_selection adaptive_max_pool(tl_tensor *input, int rank, tl_ints output_size)
{
    max_pool_args args = {.rank = rank};
    if (tl_find_adaptive_pool_geometry(input, rank, output_size, &args.pool))
        return (tl_selection){0};
    return take_maxima(input, &args, true);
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
    TL_AUTOCAST(&input);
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
    TL_AUTOCAST(&input);
    tl_selection maxima = adaptive_max_pool(input, 3, output_size);
    return TL_SELECTION_RESULT(maxima.values, maxima.indices);
}
