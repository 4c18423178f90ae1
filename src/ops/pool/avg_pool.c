#include "autograd/deferred_grads.h"
#include "ops/common/formula.h"
#include "ops/pool/geometry.h"

static const tl_pool_options default_options;

static bool is_global(const tl_pool *pool)
{
    return pool->is_adaptive && pool->output[0] == 1 && pool->output[1] == 1 &&
           pool->output[2] == 1;
}

/* Global average pooling is a reduction in PyTorch, which keeps channels-last even in 3-D. */
static tl_order averages_order(const tl_tensor *input, int rank, const tl_pool *pool)
{
    return is_global(pool) && input->layout.ndim == 5 ? tl_image_order(&input->layout)
                                                      : tl_pooled_order(input, rank);
}

/* In squeeze-and-excitation a global pool's gradient is only added to another, so it is deferred.
 */
static tl_tensor *avg_pool_grad(const tl_backward_context *ctx, int input)
{
    const tl_image_map *map = ctx->args;
    if (map->kernel != TL_KERNEL_AVG_POOL || !is_global(&map->params.pool) ||
        ctx->grad->numel == 0 || tl_is_recording())
        return tl_image_map_grad(ctx, input);
    tl_tensor *dx = tl_input_empty(ctx, input);
    tl_tensor *share = dx ? tl_div(ctx->grad, tl_integer(dx->numel / ctx->grad->numel)) : NULL;
    if (share && tl_is_fusion_enabled())
        return tl_defer_broadcast(tl_unallocated_as(dx), share);
    return share ? tl_result_if_ok(tl_copy_values(dx, share), dx) : NULL;
}

static const tl_derivative avg_pool_derivative = {"AvgPoolBackward", .grad = avg_pool_grad};

static tl_tensor *take_averages(tl_tensor *input, int rank, const tl_pool *pool)
{
    if (tl_check_kind(input, "input", TL_FLOATING))
        return NULL;
    tl_image_map map = {
        &avg_pool_derivative, TL_KERNEL_AVG_POOL, TL_KERNEL_AVG_POOL_GRAD, rank, {.pool = *pool}};
    tl_tensor *y =
        tl_new_resized(input, rank, pool->output, input->dtype, averages_order(input, rank, pool));
    y = tl_apply_image_map(&map, y, input, TL_NONE);
    return rank == 1 ? tl_ending_in_squeeze(y, -2) : y;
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
    if (tl_find_pool_geometry(input, rank, kernel_size, options, &pool))
        return NULL;
    if (options->divisor_override.given && pool.divisor == 0)
        return tl_fail_null(TL_ERR_ARGUMENT, "divisor_override is 0, but must not be");
    if (pool.dilation[0] > 1 || pool.dilation[1] > 1 || pool.dilation[2] > 1)
        return tl_result_if_ok(
            tl_refuse_pool_windows(input, &pool, rank,
                                   "the windows are dilated, which only max pooling allows"),
            NULL);
    return tl_kind_of(input->dtype) == TL_INTEGER ? take_integer_averages(input, rank, &pool)
                                                  : take_averages(input, rank, &pool);
}

static tl_tensor *adaptive_avg_pool(tl_tensor *input, int rank, tl_ints output_size)
{
    tl_pool pool = {0};
    return tl_find_adaptive_pool_geometry(input, rank, output_size, &pool)
               ? NULL
               : take_averages(input, rank, &pool);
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
    TL_AUTOCAST(&input);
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
    TL_AUTOCAST(&input);
    return TL_RESULT(adaptive_avg_pool(input, 3, output_size));
}
