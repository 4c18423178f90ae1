/* Batch normalisation over the batches of a whole group.
 *
 * Forward gathers each rank's count, mean and variance, and normalises by their combination. With
 * z standardised and the sums running over all M values of a channel on all ranks,
 *
 *     dx = weight / deviation * (dy - sum(dy) / M - z sum(dy z) / M).
 *
 * The gradients of the weight and the bias are this rank's share, which data parallelism averages.
 */
#include "autograd/node.h"
#include "distributed/job.h"
#include "kernel/norm.h"
#include "ops/common/operator.h"

enum { INPUT, WEIGHT, BIAS };
enum { SAVED_INPUT, SAVED_WEIGHT, SAVED_MEAN, SAVED_VARIANCE };

typedef struct {
    double eps, total; /* M */
} norm_args;

/* TL_F64 [channels]; the variance is biased. */
typedef struct {
    tl_tensor *mean, *variance;
} statistics;

static tl_tensor *blank_channels(const tl_tensor *x, tl_dtype dtype)
{
    return tl_new_on_device_of(x, dtype, TL_INTS(x->layout.shape[1]));
}

/* Sums over the samples, and the positions in them, in a shape that broadcasts against `values`. */
static tl_tensor *channel_sums(tl_tensor *values)
{
    tl_dims dims = {tl_ndim(values) - 1};
    for (int i = 1; i < dims.count; i++)
        dims.values[i] = i + 1;
    return values ? tl_sum_over(values, tl_dims_ints(&dims), true, TL_DTYPE_AUTO) : NULL;
}

static tl_tensor *mean_over_group(const tl_backward_context *ctx, tl_tensor *sums)
{
    const norm_args *args = ctx->args;
    return tl_div(tl_dist_all_reduce(ctx->node->held, sums, TL_COMBINE_SUM),
                  tl_number(fmax(args->total, 1)));
}

/* The statistics are found again from x, so that higher orders see them vary. */
static void grads_by_formula(const tl_backward_context *ctx)
{
    const norm_args *args = ctx->args;
    tl_tensor *x = tl_widen(ctx->saved[SAVED_INPUT]), *dy = tl_widen(ctx->grad);
    tl_tensor *weight = ctx->saved[SAVED_WEIGHT];
    tl_tensor *centred = tl_sub(x, mean_over_group(ctx, channel_sums(x)));
    tl_tensor *variance = mean_over_group(ctx, channel_sums(tl_square(centred)));
    tl_tensor *scale = tl_rsqrt(tl_add(variance, tl_number(args->eps)));
    tl_tensor *z = tl_mul(centred, scale);
    tl_tensor *dweight = channel_sums(tl_mul(dy, z));
    tl_tensor *dbias = channel_sums(dy);
    if (ctx->needs[INPUT]) {
        tl_tensor *along_z = tl_mul(z, mean_over_group(ctx, dweight));
        tl_tensor *rest = tl_sub(tl_sub(dy, mean_over_group(ctx, dbias)), along_z);
        tl_tensor *dx =
            tl_mul(rest, weight == TL_NONE ? scale : tl_mul(scale, tl_reshape_as(weight, scale)));
        ctx->results[INPUT] = tl_cast(dx, ctx->saved[SAVED_INPUT]->dtype);
    }
    ctx->results[WEIGHT] = tl_flatten(dweight, 0, -1);
    ctx->results[BIAS] = tl_flatten(dbias, 0, -1);
}

/* The sums are all-reduced between the two kernels. A rank with no samples contributes zeros. */
static tl_status grads_by_kernels(const tl_backward_context *ctx)
{
    const norm_args *args = ctx->args;
    tl_tensor *x = ctx->saved[SAVED_INPUT], *weight = ctx->saved[SAVED_WEIGHT], *dy = ctx->grad;
    tl_tensor *mean = ctx->saved[SAVED_MEAN], *variance = ctx->saved[SAVED_VARIANCE];
    tl_norm_params params = {.eps = args->eps, .count = args->total};
    tl_dtype dtype = tl_compute_dtype(x->dtype);
    tl_tensor *sums = tl_zero_(tl_new_on_device_of(x, TL_F64, TL_INTS(2, x->layout.shape[1])));
    tl_tensor *dweight = tl_select(sums, 0, 0), *dbias = tl_select(sums, 0, 1);
    if (x->numel > 0)
        TL_TRY(tl_launch_named(
            TL_KERNEL_BN_GRAD_REDUCE, dtype,
            TL_TENSORS([TL_BN_REDUCE_DWEIGHT] = dweight, [TL_BN_REDUCE_DBIAS] = dbias,
                       [TL_BN_REDUCE_DY] = dy, [TL_BN_REDUCE_X] = x, [TL_BN_REDUCE_MEAN] = mean,
                       [TL_BN_REDUCE_VARIANCE] = variance),
            &params));
    ctx->results[WEIGHT] = tl_copy_(blank_channels(x, dtype), dweight, false);
    ctx->results[BIAS] = tl_copy_(blank_channels(x, dtype), dbias, false);
    if (!ctx->needs[INPUT])
        return TL_OK;
    tl_tensor *totals = tl_dist_all_reduce(ctx->node->held, sums, TL_COMBINE_SUM);
    tl_tensor *sum_dy_z = tl_select(totals, 0, 0), *sum_dy = tl_select(totals, 0, 1);
    tl_tensor *dx = ctx->results[INPUT] = tl_new_like(x, x->dtype);
    return tl_launch_named(
        TL_KERNEL_BN_GRAD_APPLY, dtype,
        TL_TENSORS([TL_BN_GRAD_DX] = dx, [TL_BN_GRAD_DY] = dy, [TL_BN_GRAD_X] = x,
                   [TL_BN_GRAD_WEIGHT] = weight, [TL_BN_GRAD_MEAN] = mean,
                   [TL_BN_GRAD_VARIANCE] = variance, [TL_BN_GRAD_SUM_DY_Z] = sum_dy_z,
                   [TL_BN_GRAD_SUM_DY] = sum_dy),
        &params);
}

static tl_status norm_grads(const tl_backward_context *ctx)
{
    if (!tl_is_recording())
        return grads_by_kernels(ctx);
    grads_by_formula(ctx);
    return TL_OK;
}

static const tl_derivative derivative = {"SyncBatchNormBackward", .grads = norm_grads};

/* Merges every rank's (count, mean, variance) into `stats`, and returns M; NaN after a failure. */
static double combine(tl_group *group, statistics *stats, int64_t count)
{
    tl_tensor *own_counts = tl_fill_new(tl_new_like(stats->mean, TL_F64), (double)count);
    tl_tensor *all = tl_dist_all_gather(
        group, tl_stack(TL_TENSORS(own_counts, stats->mean, stats->variance), 0));
    tl_tensor *counts = tl_select(all, 1, 0), *means = tl_select(all, 1, 1);
    double total = tl_item(tl_sum(tl_select(counts, 1, 0)));
    tl_tensor *shares = tl_div(counts, tl_number(fmax(total, 1)));
    stats->mean = tl_sum_over(tl_mul(shares, means), TL_INTS(0), false, TL_DTYPE_AUTO);
    tl_tensor *spreads = tl_add(tl_select(all, 1, 2), tl_square(tl_sub(means, stats->mean)));
    stats->variance = tl_sum_over(tl_mul(shares, spreads), TL_INTS(0), false, TL_DTYPE_AUTO);
    return stats->variance ? total : NAN;
}

static bool move_towards(tl_tensor *running, tl_tensor *goal, double momentum)
{
    tl_tensor *values = tl_detach(running);
    return tl_copy_(values, tl_lerp(tl_cast(values, TL_F64), goal, tl_number(momentum)), false);
}

tl_tensor *tl_dist_batch_norm(tl_group *group, tl_tensor *input, tl_tensor *running_mean,
                              tl_tensor *running_var, tl_tensor *weight, tl_tensor *bias,
                              double momentum, double eps)
{
    TL_OPERATOR("sync_batch_norm");
    if (!TL_PRESENT(input) || tl_check_group(group))
        return NULL;
    /* With no samples, the plain operator only checks the arguments. If they are wrong, it fails
     * again below, and names the real shape. */
    bool has_channels = input->layout.ndim >= 2 && input->layout.shape[1] > 0;
    if (!has_channels || !tl_batch_norm(tl_narrow(input, 0, 0, 0), running_mean, running_var,
                                        weight, bias, true, momentum, eps))
        return has_channels && tl_last_status() == TL_ERR_MEMORY
                   ? NULL
                   : TL_RESULT(tl_batch_norm(input, running_mean, running_var, weight, bias, true,
                                             momentum, eps));

    tl_dtype dtype = tl_compute_dtype(input->dtype);
    weight = tl_widen(weight);
    bias = tl_widen(bias);
    statistics stats = {tl_zero_(blank_channels(input, TL_F64)),
                        tl_zero_(blank_channels(input, TL_F64))};
    if (!TL_PRESENT(stats.mean, stats.variance))
        return NULL;
    tl_tensor *y = tl_new_image(input, input->dtype, tl_shape_of(input));
    tl_norm_params params = {.eps = eps};
    if (!y || (input->numel > 0 &&
               tl_launch_named(
                   TL_KERNEL_BN_STATS, dtype,
                   TL_TENSORS([TL_BN_STATS_MEAN] = stats.mean,
                              [TL_BN_STATS_VARIANCE] = stats.variance, [TL_BN_STATS_X] = input),
                   &params)))
        return NULL;
    norm_args args = {eps, combine(group, &stats, input->numel / input->layout.shape[1])};
    if (isnan(args.total))
        return NULL;
    if (args.total == 1)
        return tl_fail_null(TL_ERR_VALUE, "the ranks together have one value per channel, but "
                                          "training needs more than 1 to find a variance");
    if (tl_launch_named(
            TL_KERNEL_BN_APPLY, dtype,
            TL_TENSORS([TL_BN_APPLY_Y] = y, [TL_BN_APPLY_X] = input, [TL_BN_APPLY_WEIGHT] = weight,
                       [TL_BN_APPLY_BIAS] = bias, [TL_BN_APPLY_MEAN] = stats.mean,
                       [TL_BN_APPLY_VARIANCE] = stats.variance),
            &params))
        return NULL;
    y = tl_record(y, &(tl_node_spec){&derivative, .inputs = TL_TENSORS(input, weight, bias),
                                     .saved = TL_TENSORS(input, weight, stats.mean, stats.variance),
                                     TL_ARGS(args)});
    if (y && y->node)
        y->node->held = tl_retain(group);
    if (y && running_mean != TL_NONE && args.total > 0) {
        tl_tensor *unbiased = tl_mul(stats.variance, tl_number(args.total / (args.total - 1)));
        if (!move_towards(running_mean, stats.mean, momentum) ||
            !move_towards(running_var, unbiased, momentum))
            return NULL;
    }
    return TL_RESULT(y);
}
