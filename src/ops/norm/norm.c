/* Batch, instance, group and layer norm. */
#include "ops/conv/deferred.h"
#include "ops/norm/node.h"
#include "ops/norm/tracking.h"

static const tl_derivative batch_norm_derivative = {"BatchNormBackward", .grads = tl_norm_backward};
static const tl_derivative instance_norm_derivative = {"InstanceNormBackward",
                                                       .grads = tl_norm_backward};
static const tl_derivative group_norm_derivative = {"GroupNormBackward", .grads = tl_norm_backward};
static const tl_derivative layer_norm_derivative = {"LayerNormBackward", .grads = tl_norm_backward};
static const tl_derivative rms_norm_derivative = {"RmsNormBackward", .grads = tl_norm_backward};

static const tl_statistics no_statistics = {TL_NONE, TL_NONE};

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

static tl_status launch_forward(const tl_norm_args *args, tl_tensor *y, tl_norm_inputs in,
                                tl_tracking *t, bool defers)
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
        TL_TRY(tl_measure_batch(*params, in, t));
    if (defers && params->is_frozen && !tl_would_record(TL_TENSORS(in.x, in.weight, in.bias))) {
        tl_status status = tl_fuse_norm_with_conv(
            y, in.x, TL_TENSORS(in.weight, in.bias, in.mean, in.variance), params->eps);
        if (status != TL_ERR_UNSUPPORTED)
            return status;
    }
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

static tl_tensor *normalise(const tl_derivative *derivative, tl_norm_args args, tl_tensor *input,
                            tl_tensor *weight, tl_tensor *bias, tl_tracking t)
{
    const tl_norm_params *params = &args.params;
    bool was_enabled = tl_set_grad_enabled(false);
    tl_tensor *x = tl_as_norm_input(&args, input), *scales = tl_as_norm_parameter(weight),
              *shifts = tl_as_norm_parameter(bias);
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
    tl_statistics frozen = params->is_frozen ? t.running : no_statistics;
    tl_statistics used = {statistic_for(x, sets, frozen.mean, records),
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
            &(tl_node_spec){
                derivative, .inputs = TL_TENSORS(input, weight, bias),
                .saved = TL_TENSORS([TL_NORM_SAVED_INPUT] = input, [TL_NORM_SAVED_WEIGHT] = weight,
                                    [TL_NORM_SAVED_MEAN] = used.mean,
                                    [TL_NORM_SAVED_VARIANCE] = used.variance,
                                    [TL_NORM_SAVED_BIAS] = kept_bias),
                TL_ARGS(args)}))
        return NULL;
    return params->is_frozen ? y : tl_result_if_ok(tl_finish_tracking(&t, used), y);
}

static tl_tensor *untracked_norm(const tl_derivative *derivative, tl_norm_args args,
                                 tl_tensor *input, tl_tensor *weight, tl_tensor *bias)
{
    return normalise(derivative, args, input, weight, bias, (tl_tracking){no_statistics, TL_NONE});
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

static tl_status check_running(const tl_tensor *input, tl_statistics running, bool updates)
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

/* They are seldom in cache, and the checks would wait for them one by one. */
static void prefetch_storages(tl_tensors tensors)
{
    for (int i = 0; i < tensors.count; i++)
        for (size_t at = 0; tl_exists(tensors.items[i]) && at < sizeof(tl_storage) + 64; at += 64)
            __builtin_prefetch((const char *)tensors.items[i]->storage + at);
}

static tl_tensor *tracked_norm(tl_tensor *input, tl_statistics running, tl_tensor *batches,
                               tl_tensor *weight, tl_tensor *bias, bool is_per_sample,
                               bool measures, double momentum, double eps)
{
    prefetch_storages(TL_TENSORS(running.mean, running.variance, weight, bias));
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

    tl_norm_args args = {{is_per_sample && measures ? channels : 0, eps, !measures}};
    double unbiasing = set_size > 1 ? (double)set_size / (double)(set_size - 1) : 1;
    return normalise(is_per_sample ? &instance_norm_derivative : &batch_norm_derivative, args,
                     input, weight, bias,
                     (tl_tracking){running, batches, {momentum, {1, unbiasing}}});
}

tl_tensor *tl_batch_norm(tl_tensor *input, tl_tensor *running_mean, tl_tensor *running_var,
                         tl_tensor *weight, tl_tensor *bias, bool training, double momentum,
                         double eps)
{
    TL_OPERATOR("batch_norm");
    tl_statistics running = {running_mean, running_var};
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
    tl_statistics running = {running_mean, running_var};
    return TL_RESULT(tracked_norm(input, running, num_batches_tracked, weight, bias, false, true,
                                  momentum, eps));
}

tl_tensor *tl_instance_norm(tl_tensor *input, tl_tensor *running_mean, tl_tensor *running_var,
                            tl_tensor *weight, tl_tensor *bias, bool use_input_stats,
                            double momentum, double eps)
{
    TL_OPERATOR("instance_norm");
    tl_statistics running = {running_mean, running_var};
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
    tl_norm_args args = {{num_groups, eps}};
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

    tl_norm_args args = {{1, eps}, normalized_shape.count};
    return TL_RESULT(untracked_norm(&layer_norm_derivative, args, input, weight, bias));
}

tl_tensor *tl_rms_norm_by_kernel(tl_tensor *input, int dims, tl_tensor *weight, double eps)
{
    tl_norm_args args = {{1, eps, .is_rms = true}, dims};
    return untracked_norm(&rms_norm_derivative, args, input, weight, TL_NONE);
}
