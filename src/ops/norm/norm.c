#include "ops/norm/fusion.h"
#include "tensor/pending.h"

enum { INPUT, WEIGHT, BIAS };
enum { SAVED_INPUT, SAVED_WEIGHT, SAVED_MEAN, SAVED_VARIANCE, SAVED_BIAS };

/* [C] as [C, 1, ...], which broadcasts against [N, C, ...]. */
static tl_tensor *per_channel(tl_tensor *vector, int ndim)
{
    tl_dims shape = {ndim - 1};
    for (int dim = 0; dim < shape.count; dim++)
        shape.values[dim] = dim == 0 ? tl_numel(vector) : 1;
    return tl_reshape(vector, tl_dims_ints(&shape));
}

/* Every dimension from `first` on, but `skipped`. */
static tl_dims dims_from(int first, int skipped, int ndim)
{
    tl_dims dims = {0};
    for (int dim = first; dim < ndim; dim++)
        if (dim != skipped)
            dims.values[dims.count++] = dim;
    return dims;
}

/* The mean of each element's set, in a shape that broadcasts against `values`. */
static tl_tensor *set_mean(tl_tensor *values, int64_t groups)
{
    if (!values)
        return NULL;
    int ndim = values->layout.ndim;
    if (groups == 0) {
        tl_dims dims = dims_from(0, 1, ndim);
        return tl_mean_over(values, tl_dims_ints(&dims), true, TL_DTYPE_AUTO);
    }
    tl_dims dims = dims_from(2, 1, ndim);
    tl_tensor *planes =
        ndim > 2 ? tl_mean_over(values, tl_dims_ints(&dims), true, TL_DTYPE_AUTO) : values;
    tl_ints grouped = TL_INTS(tl_size(values, 0), groups, tl_size(values, 1) / groups);
    tl_tensor *means = tl_mean_over(tl_reshape(planes, grouped), TL_INTS(2), true, TL_DTYPE_AUTO);
    return tl_reshape_as(tl_expand(means, grouped), planes);
}

typedef struct {
    tl_norm_params params;
    int flattened_dims; /* for layer norm: the last so many become the channels of a matrix */
    tl_dtype bias_dtype;
    tl_norm_id id;
} norm_args;

/* The input, or its gradient, as the kernels take it. */
static tl_tensor *computable(const norm_args *args, tl_tensor *values)
{
    if (!values || !args->flattened_dims)
        return values;
    int64_t length = 1;
    for (int dim = 1; dim <= args->flattened_dims; dim++)
        length *= values->layout.shape[values->layout.ndim - dim];
    return tl_reshape(values, TL_INTS(values->numel / tl_imax(length, 1), length));
}

static tl_tensor *as_vector(tl_tensor *parameter)
{
    return parameter == TL_NONE ? TL_NONE : tl_flatten(parameter, 0, -1);
}

/* With z standardised and g = grad weight: dx = (g - mean(g) - z mean(g z)) / deviation. Unless
 * they are frozen, the statistics are found again from x, so that higher orders see them vary. */
static tl_status grads_by_formula(const tl_backward_context *ctx, tl_tensor *grad, tl_tensor *x,
                                  tl_tensor *weight)
{
    const tl_norm_params *params = ctx->args;
    if (!(grad = tl_widen(grad)) || !(x = tl_widen(x)) || !(weight = tl_widen(weight)))
        return tl_failure();
    int ndim = x->layout.ndim;
    tl_tensor *centred, *variance;
    if (params->is_frozen) {
        centred = tl_sub(x, per_channel(tl_cast(ctx->saved[SAVED_MEAN], x->dtype), ndim));
        variance = per_channel(tl_cast(ctx->saved[SAVED_VARIANCE], x->dtype), ndim);
    } else {
        centred = tl_sub(x, set_mean(x, params->groups));
        variance = set_mean(tl_square(centred), params->groups);
    }
    tl_tensor *scale = tl_rsqrt(tl_add(variance, tl_number(params->eps))),
              *z = tl_mul(centred, scale);

    if (ctx->needs[INPUT]) {
        tl_tensor *g = weight == TL_NONE ? grad : tl_mul(grad, per_channel(weight, ndim));
        if (!params->is_frozen)
            g = tl_sub(g, tl_add(set_mean(g, params->groups),
                                 tl_mul(z, set_mean(tl_mul(g, z), params->groups))));
        ctx->results[INPUT] = tl_copy_(tl_new_like(x, x->dtype), tl_mul(g, scale), false);
    }
    tl_dims others = dims_from(0, 1, ndim);
    if (ctx->needs[WEIGHT])
        ctx->results[WEIGHT] =
            tl_sum_over(tl_mul(grad, z), tl_dims_ints(&others), false, TL_DTYPE_AUTO);
    if (ctx->needs[BIAS])
        ctx->results[BIAS] = tl_sum_over(grad, tl_dims_ints(&others), false, TL_DTYPE_AUTO);
    return TL_OK;
}

static tl_status launch_grads(const tl_norm_params *params, tl_norm_grads grads, tl_tensor *grad,
                              tl_norm_inputs in)
{
    return tl_launch_named(
        TL_KERNEL_NORM_GRAD, tl_compute_dtype(in.x->dtype),
        TL_TENSORS([TL_NORM_GRAD_DX] = grads.dx, [TL_NORM_GRAD_DWEIGHT] = grads.dweight,
                   [TL_NORM_GRAD_DBIAS] = grads.dbias, [TL_NORM_GRAD_DY] = grad,
                   [TL_NORM_GRAD_X] = in.x, [TL_NORM_GRAD_WEIGHT] = in.weight,
                   [TL_NORM_GRAD_MEAN] = in.mean, [TL_NORM_GRAD_VARIANCE] = in.variance),
        params);
}

static tl_status grads_by_kernel(const tl_backward_context *ctx, tl_tensor *grad, tl_tensor *x,
                                 tl_tensor *weight)
{
    const norm_args *args = ctx->args;
    tl_norm_inputs in = {x, weight, ctx->saved[SAVED_BIAS], ctx->saved[SAVED_MEAN],
                         ctx->saved[SAVED_VARIANCE]};
    tl_ints channels = TL_INTS(tl_size(x, 1));
    tl_norm_grads grads = {
        TL_NONE, ctx->needs[WEIGHT] ? tl_new_on_device_of(x, weight->dtype, channels) : TL_NONE,
        ctx->needs[BIAS] ? tl_new_on_device_of(x, args->bias_dtype, channels) : TL_NONE};
    bool reuses_grad = ctx->owns_grad && tl_same_strides(&grad->layout, &x->layout);

    tl_status status = TL_ERR_UNSUPPORTED;
    if (args->params.groups == 0 && !tl_is_allocated(grad->storage)) {
        if (ctx->needs[INPUT])
            grads.dx = reuses_grad ? tl_unallocated_as(grad) : tl_unallocated_like(x);
        status = tl_fuse_norm_grad(ctx, &grads, in, args->params, args->id);
    }
    if (status == TL_ERR_UNSUPPORTED) {
        if (ctx->needs[INPUT])
            grads.dx = reuses_grad ? grad : tl_new_like(x, x->dtype);
        status = launch_grads(&args->params, grads, grad, in);
    }
    ctx->results[INPUT] = grads.dx;
    ctx->results[WEIGHT] = grads.dweight;
    ctx->results[BIAS] = grads.dbias;
    return status;
}

static tl_status norm_grads(const tl_backward_context *ctx)
{
    const norm_args *args = ctx->args;
    tl_tensor *grad = computable(args, ctx->grad), *x = computable(args, ctx->saved[SAVED_INPUT]),
              *weight = as_vector(ctx->saved[SAVED_WEIGHT]);
    if (!grad || !x || !weight)
        return tl_failure();
    if (x->numel > 0)
        TL_TRY((tl_is_recording() ? grads_by_formula : grads_by_kernel)(ctx, grad, x, weight));
    for (int input = INPUT; input <= BIAS; input++) {
        if (ctx->needs[input] && x->numel == 0)
            ctx->results[input] = tl_input_zeros(ctx, input);
        else if (ctx->needs[input] && args->flattened_dims)
            ctx->results[input] = tl_reshape(ctx->results[input], tl_input_shape(ctx, input));
    }
    return TL_OK;
}

static const tl_derivative batch_norm_derivative = {"BatchNormBackward", .grads = norm_grads};
static const tl_derivative instance_norm_derivative = {"InstanceNormBackward", .grads = norm_grads};
static const tl_derivative group_norm_derivative = {"GroupNormBackward", .grads = norm_grads};
static const tl_derivative layer_norm_derivative = {"LayerNormBackward", .grads = norm_grads};

typedef struct {
    tl_tensor *mean, *variance;
} statistics;

static const statistics no_statistics = {TL_NONE, TL_NONE};

/* Batch norm goes by where a dense input's elements lie, whatever its dimensions of size 1 suggest.
 */
static tl_order normalised_order(const tl_derivative *derivative, const tl_layout *x)
{
    tl_order row_major = tl_row_major_order(), channels_last = tl_channels_last_order(x->ndim);
    if (derivative == &group_norm_derivative)
        return tl_image_order(x);
    if (derivative != &batch_norm_derivative || tl_is_dense_in_order(x, &row_major))
        return row_major;
    return (x->ndim == 4 || x->ndim == 5) && tl_is_dense_in_order(x, &channels_last)
               ? channels_last
               : tl_image_order(x);
}

/* The statistics that a call uses if they are frozen, and otherwise updates, if there are any. */
typedef struct {
    statistics running;
    tl_tensor *batches; /* counts the updates; may be TL_NONE */
    tl_running_stats_params update;
    bool is_updated;
} tracking;

static bool overlaps_any(const tl_tensor *tensor, tl_tensors others)
{
    for (int i = 0; i < others.count; i++)
        if (others.items[i] != TL_NONE && tl_overlap(tensor, others.items[i]))
            return true;
    return false;
}

/* The update then comes before the output is computed, so it must not change the operands. */
static bool can_update_while_measuring(const tracking *t, tl_norm_inputs in)
{
    tl_tensor *all[] = {t->running.mean, t->running.variance, t->batches, in.x, in.weight, in.bias};
    if (t->running.mean == TL_NONE || !tl_is_fusion_enabled())
        return false;
    for (int i = 0; i < 3; i++)
        if (all[i] != TL_NONE &&
            overlaps_any(all[i], (tl_tensors){all + i + 1, TL_COUNT_OF(all) - i - 1}))
            return false;
    return t->batches == TL_NONE || (t->batches->dtype == TL_I64 && t->batches->numel == 1 &&
                                     t->batches->storage->device == in.x->storage->device);
}

static tl_status note_update(tracking *t)
{
    t->is_updated = true;
    TL_TRY(tl_status_of(tl_record_write(t->running.mean, NULL)));
    return tl_status_of(tl_record_write(t->running.variance, NULL));
}

static tl_status measure_batch(tl_norm_params params, tl_norm_inputs in, tracking *t)
{
    tl_dtype dtype = tl_compute_dtype(in.x->dtype);
    params.running = t->update;
    tl_status status = TL_ERR_UNSUPPORTED;
    if (can_update_while_measuring(t, in))
        status = tl_launch_named(
            TL_KERNEL_BN_FUSED_STATS, dtype,
            TL_TENSORS([TL_BN_FUSED_STATS_MEAN] = in.mean,
                       [TL_BN_FUSED_STATS_VARIANCE] = in.variance,
                       [TL_BN_FUSED_STATS_RUNNING_MEAN] = t->running.mean,
                       [TL_BN_FUSED_STATS_RUNNING_VARIANCE] = t->running.variance,
                       [TL_BN_FUSED_STATS_BATCHES] = t->batches, [TL_BN_FUSED_STATS_X] = in.x),
            &params);
    if (status == TL_ERR_UNSUPPORTED)
        return tl_launch_named(
            TL_KERNEL_BN_STATS, dtype,
            TL_TENSORS([TL_BN_STATS_MEAN] = in.mean, [TL_BN_STATS_VARIANCE] = in.variance,
                       [TL_BN_STATS_X] = in.x),
            &params);
    TL_TRY(status);
    if (t->batches != TL_NONE)
        TL_TRY(tl_status_of(tl_record_write(t->batches, NULL)));
    return note_update(t);
}

static tl_status launch_forward(const norm_args *args, tl_tensor *y, tl_norm_inputs in, tracking *t,
                                bool defers)
{
    const tl_norm_params *params = &args->params;
    tl_dtype dtype = tl_compute_dtype(in.x->dtype);
    if (params->groups)
        return tl_launch_named(
            TL_KERNEL_NORM, dtype,
            TL_TENSORS([TL_NORM_Y] = y, [TL_NORM_MEAN] = in.mean, [TL_NORM_VARIANCE] = in.variance,
                       [TL_NORM_X] = in.x, [TL_NORM_WEIGHT] = in.weight, [TL_NORM_BIAS] = in.bias),
            params);
    if (!params->is_frozen)
        TL_TRY(measure_batch(*params, in, t));
    if (defers)
        return tl_defer_norm(y, in, params->eps, args->id);
    return tl_launch_named(
        TL_KERNEL_BN_APPLY, dtype,
        TL_TENSORS([TL_BN_APPLY_Y] = y, [TL_BN_APPLY_X] = in.x, [TL_BN_APPLY_WEIGHT] = in.weight,
                   [TL_BN_APPLY_BIAS] = in.bias, [TL_BN_APPLY_MEAN] = in.mean,
                   [TL_BN_APPLY_VARIANCE] = in.variance),
        params);
}

/* A node keeps a copy of a frozen statistic, so that no later write to it can reach backward. */
static tl_tensor *statistic_for(const tl_tensor *x, int64_t sets, tl_tensor *frozen, bool records)
{
    if (frozen != TL_NONE && !records)
        return frozen;
    tl_tensor *own = tl_new_on_device_of(x, TL_F64, TL_INTS(sets));
    return frozen != TL_NONE && sets > 0 && tl_copy_values(own, frozen) ? NULL : own;
}

/* Only a fused derivative reads the bias, so neither hooks nor a later write may notice that it is
 * saved. With a version counter of its own, it is copied before any write. */
static bool can_save_unseen(const tl_tensor *bias)
{
    return !tl_is_packing_saved_tensors() && !tl_is_inference(bias);
}

static tl_tensor *average_over_samples(tl_tensor *values, int64_t channels)
{
    return tl_mean_over(tl_view(values, TL_INTS(-1, channels)), TL_INTS(0), false, TL_DTYPE_AUTO);
}

/* `measured` has one value for each channel, or one for each channel of each sample. */
static tl_status update_running(tracking *t, statistics measured)
{
    int64_t channels = t->running.mean->numel;
    if (measured.mean->numel > channels)
        measured = (statistics){average_over_samples(measured.mean, channels),
                                average_over_samples(measured.variance, channels)};
    TL_TRY(tl_launch_named(
        TL_KERNEL_RUNNING_STATS, TL_F64,
        TL_TENSORS([TL_RUNNING_MEAN] = t->running.mean, [TL_RUNNING_VARIANCE] = t->running.variance,
                   [TL_RUNNING_BATCH_MEAN] = measured.mean,
                   [TL_RUNNING_BATCH_VARIANCE] = measured.variance),
        &t->update));
    return note_update(t);
}

static tl_status finish_tracking(tracking *t, statistics measured)
{
    if (t->is_updated)
        return TL_OK;
    if (t->running.mean != TL_NONE && measured.mean->numel > 0)
        TL_TRY(update_running(t, measured));
    return t->batches == TL_NONE ? TL_OK : tl_status_of(tl_add_(t->batches, tl_integer(1)));
}

static tl_tensor *normalise(const tl_derivative *derivative, norm_args args, tl_tensor *input,
                            tl_tensor *weight, tl_tensor *bias, tracking t)
{
    const tl_norm_params *params = &args.params;
    bool was_enabled = tl_set_grad_enabled(false);
    tl_tensor *x = computable(&args, input), *scales = as_vector(weight), *shifts = as_vector(bias);
    tl_set_grad_enabled(was_enabled);
    if (!x || !scales || !shifts)
        return NULL;
    int64_t sets = x->numel == 0    ? 0
                   : params->groups ? tl_size(x, 0) * params->groups
                                    : tl_size(x, 1);
    bool records = tl_would_record(TL_TENSORS(input, weight, bias));
    bool defers = derivative == &batch_norm_derivative && sets > 0 && tl_is_fusion_enabled();
    args.bias_dtype = bias == TL_NONE ? TL_DTYPE_AUTO : bias->dtype;
    args.id = defers && records && can_save_unseen(bias) ? tl_new_norm_id() : 0;

    tl_order order = normalised_order(derivative, &x->layout);
    tl_tensor *y = (defers ? tl_new_unallocated : tl_new_tensor)(x->storage->device, x->dtype,
                                                                 tl_shape_of(x), &order);
    statistics frozen = params->is_frozen ? t.running : no_statistics;
    statistics used = {statistic_for(x, sets, frozen.mean, records),
                       statistic_for(x, sets, frozen.variance, records)};
    tl_norm_inputs in = {x, scales, shifts, used.mean, used.variance};
    if (!TL_PRESENT(y, used.mean, used.variance) ||
        (sets > 0 && launch_forward(&args, y, in, &t, defers)))
        return NULL;
    if (args.flattened_dims)
        y = tl_reshape_result(y, tl_shape_of(input));

    tl_tensor *kept_bias = args.id && bias != TL_NONE ? tl_independent_alias(bias) : TL_NONE;
    /* PyTorch's node for group norm has two more outputs, which its hooks see as None. */
    tl_tensor *outputs[] = {y, TL_NONE, TL_NONE};
    if (tl_record_outputs(
            (tl_tensors){outputs, derivative == &group_norm_derivative ? 3 : 1},
            &(tl_node_spec){derivative, .inputs = TL_TENSORS(input, weight, bias),
                            .saved = TL_TENSORS(input, weight, used.mean, used.variance, kept_bias),
                            TL_ARGS(args)}))
        return NULL;
    return params->is_frozen ? y : tl_result_if_ok(finish_tracking(&t, used), y);
}

static tl_tensor *untracked_norm(const tl_derivative *derivative, norm_args args, tl_tensor *input,
                                 tl_tensor *weight, tl_tensor *bias)
{
    return normalise(derivative, args, input, weight, bias, (tracking){no_statistics, TL_NONE});
}

/* Half-precision input may come with float32 parameters. */
static tl_status check_companion(const tl_tensor *input, const tl_tensor *tensor, const char *role,
                                 tl_ints shape)
{
    if (!tl_exists(tensor))
        return tl_status_of(tensor);
    if (!tl_ints_equal(tl_shape_of(tensor), shape))
        return tl_fail(TL_ERR_SHAPE, "%s has shape %s, but input %s needs %s", role,
                       tl_shape_string(tensor).text, tl_shape_string(input).text,
                       tl_ints_string(shape).text);
    const tl_device *device;
    TL_TRY(tl_common_device(TL_TENSORS((tl_tensor *)input, (tl_tensor *)tensor), &device));
    return tl_is_half(input->dtype) && tensor->dtype == TL_F32
               ? TL_OK
               : tl_check_same_dtype(input, tensor, role);
}

static tl_status check_input(tl_tensor *input, int min_dims, double eps)
{
    if (!TL_PRESENT(input))
        return tl_failure();
    if (input->layout.ndim < min_dims)
        return tl_fail(TL_ERR_SHAPE, "input %s has %d dimensions, but needs at least %d",
                       tl_shape_string(input).text, input->layout.ndim, min_dims);
    if (isnan(eps))
        return tl_fail(TL_ERR_VALUE, "eps is NaN, but must be a number");
    return tl_check_kind(input, "input", TL_FLOATING);
}

static tl_status check_affine(const tl_tensor *input, const tl_tensor *weight,
                              const tl_tensor *bias, tl_ints shape)
{
    TL_TRY(check_companion(input, weight, "weight", shape));
    return check_companion(input, bias, "bias", shape);
}

static tl_status check_running(const tl_tensor *input, statistics running, bool updates)
{
    tl_ints channels = TL_INTS(tl_size(input, 1));
    TL_TRY(check_companion(input, running.mean, "running_mean", channels));
    TL_TRY(check_companion(input, running.variance, "running_var", channels));
    if ((running.mean == TL_NONE) != (running.variance == TL_NONE))
        return tl_fail(TL_ERR_VALUE,
                       "got only %s, but needs both running_mean and running_var, or neither",
                       running.mean == TL_NONE ? "running_var" : "running_mean");
    if (running.mean == TL_NONE)
        return updates
                   ? TL_OK
                   : tl_fail(TL_ERR_ARGUMENT,
                             "running_mean and running_var are absent, but evaluation needs them");
    if (tl_would_record(TL_TENSORS(running.mean, running.variance)))
        return tl_fail(TL_ERR_AUTOGRAD, "running_mean or running_var requires a gradient, but the "
                                        "result is not differentiable with respect to them");
    if (updates) {
        TL_TRY(tl_rescue_saved(running.mean));
        TL_TRY(tl_rescue_saved(running.variance));
        TL_TRY(tl_check_write(running.mean, TL_NO_TENSORS));
        TL_TRY(tl_check_write(running.variance, TL_NO_TENSORS));
    }
    return TL_OK;
}

static tl_tensor *tracked_norm(tl_tensor *input, statistics running, tl_tensor *batches,
                               tl_tensor *weight, tl_tensor *bias, bool is_per_sample,
                               bool measures, double momentum, double eps)
{
    if (check_input(input, 2, eps) || check_running(input, running, measures) ||
        check_affine(input, weight, bias, TL_INTS(tl_size(input, 1))))
        return NULL;
    if (eps < 0)
        return tl_fail_null(TL_ERR_VALUE, "eps is %g, but must be at least 0", eps);
    int64_t samples = tl_size(input, 0), channels = tl_size(input, 1);
    int64_t set_size = input->numel ? input->numel / channels / (is_per_sample ? samples : 1) : 0;
    if (measures && set_size == 1)
        return tl_fail_null(TL_ERR_VALUE,
                            "input %s has one value per channel%s, but training needs more than 1 "
                            "to find a variance",
                            tl_shape_string(input).text, is_per_sample ? " of a sample" : "");

    norm_args args = {{is_per_sample && measures ? channels : 0, eps, !measures}};
    double unbiasing = set_size > 1 ? (double)set_size / (double)(set_size - 1) : 1;
    return normalise(is_per_sample ? &instance_norm_derivative : &batch_norm_derivative, args,
                     input, weight, bias, (tracking){running, batches, {momentum, {1, unbiasing}}});
}

tl_tensor *tl_batch_norm(tl_tensor *input, tl_tensor *running_mean, tl_tensor *running_var,
                         tl_tensor *weight, tl_tensor *bias, bool training, double momentum,
                         double eps)
{
    TL_OPERATOR("batch_norm");
    statistics running = {running_mean, running_var};
    return TL_RESULT(
        tracked_norm(input, running, TL_NONE, weight, bias, false, training, momentum, eps));
}

tl_tensor *tl_counted_batch_norm(tl_tensor *input, tl_tensor *running_mean, tl_tensor *running_var,
                                 tl_tensor *num_batches_tracked, tl_tensor *weight, tl_tensor *bias,
                                 double momentum, double eps)
{
    TL_OPERATOR("batch_norm");
    if (tl_check_write(num_batches_tracked, TL_NO_TENSORS))
        return NULL;
    statistics running = {running_mean, running_var};
    return TL_RESULT(tracked_norm(input, running, num_batches_tracked, weight, bias, false, true,
                                  momentum, eps));
}

tl_tensor *tl_instance_norm(tl_tensor *input, tl_tensor *running_mean, tl_tensor *running_var,
                            tl_tensor *weight, tl_tensor *bias, bool use_input_stats,
                            double momentum, double eps)
{
    TL_OPERATOR("instance_norm");
    statistics running = {running_mean, running_var};
    input = tl_as_if_dense(input, tl_row_major_order());
    tl_tensor *y = tracked_norm(input, running, TL_NONE, tl_as_if_copied(weight), bias, true,
                                use_input_stats, momentum, eps);
    if (!tl_requires_grad(y))
        return TL_RESULT(y);
    /* As in PyTorch, the last node is a view of one sample that has all the planes. */
    return TL_RESULT(tl_reshape_result(tl_unsqueeze(tl_flatten(y, 0, 1), 0), tl_shape_of(input)));
}

static bool has_empty_samples(const tl_tensor *input)
{
    for (int dim = 1; dim < input->layout.ndim; dim++)
        if (input->layout.shape[dim] == 0)
            return true;
    return false;
}

tl_tensor *tl_group_norm(tl_tensor *input, int64_t num_groups, tl_tensor *weight, tl_tensor *bias,
                         double eps)
{
    TL_OPERATOR("group_norm");
    TL_AUTOCAST(&input, &weight, &bias);
    if (check_input(input, 2, eps) || check_affine(input, weight, bias, TL_INTS(tl_size(input, 1))))
        return NULL;
    if (has_empty_samples(input))
        return tl_fail_null(TL_ERR_SHAPE, "input %s is empty, but only its batch may be",
                            tl_shape_string(input).text);
    if (num_groups <= 0 || tl_size(input, 1) % num_groups)
        return tl_fail_null(TL_ERR_SHAPE,
                            "num_groups is %" PRId64
                            ", but must be positive and divide the %" PRId64
                            " channels of input %s",
                            num_groups, tl_size(input, 1), tl_shape_string(input).text);
    input = tl_as_if_dense(input, tl_image_order(&input->layout));
    norm_args args = {{num_groups, eps}};
    return TL_RESULT(untracked_norm(&group_norm_derivative, args, input, weight, bias));
}

/* Each run of normalised elements becomes a sample, whose channels form one group. */
tl_tensor *tl_layer_norm(tl_tensor *input, tl_ints normalized_shape, tl_tensor *weight,
                         tl_tensor *bias, double eps)
{
    TL_OPERATOR("layer_norm");
    TL_AUTOCAST(&input, &weight, &bias);
    if (check_input(input, 1, eps) || tl_check_ints(normalized_shape, "normalized_shape"))
        return NULL;
    int leading = input->layout.ndim - normalized_shape.count;
    if (normalized_shape.count == 0 || leading < 0 ||
        !tl_ints_equal(normalized_shape,
                       (tl_ints){input->layout.shape + leading, normalized_shape.count}))
        return tl_fail_null(
            TL_ERR_SHAPE,
            "normalized_shape is %s, but must be one or more of the last sizes of input %s",
            tl_ints_string(normalized_shape).text, tl_shape_string(input).text);
    if (check_affine(input, weight, bias, normalized_shape))
        return NULL;

    norm_args args = {{1, eps}, normalized_shape.count};
    return TL_RESULT(untracked_norm(&layer_norm_derivative, args, input, weight, bias));
}
