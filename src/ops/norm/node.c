#include "ops/norm/node.h"

#include "tensor/pending.h"

enum { INPUT, WEIGHT, BIAS };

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

tl_tensor *tl_as_norm_input(const tl_norm_args *args, tl_tensor *values)
{
    if (!values || !args->flattened_dims)
        return values;
    int64_t length = 1;
    for (int dim = 1; dim <= args->flattened_dims; dim++)
        length *= values->layout.shape[values->layout.ndim - dim];
    return tl_reshape(values, TL_INTS(values->numel / tl_imax(length, 1), length));
}

tl_tensor *tl_as_norm_parameter(tl_tensor *parameter)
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
        centred = tl_sub(x, per_channel(tl_cast(ctx->saved[TL_NORM_SAVED_MEAN], x->dtype), ndim));
        variance = per_channel(tl_cast(ctx->saved[TL_NORM_SAVED_VARIANCE], x->dtype), ndim);
    } else {
        centred = params->is_rms ? x : tl_sub(x, set_mean(x, params->groups));
        variance = set_mean(tl_square(centred), params->groups);
    }
    tl_tensor *scale = tl_rsqrt(tl_add(variance, tl_number(params->eps))),
              *z = tl_mul(centred, scale);

    if (ctx->needs[INPUT]) {
        tl_tensor *g = weight == TL_NONE ? grad : tl_mul(grad, per_channel(weight, ndim));
        if (!params->is_frozen) {
            tl_tensor *along_z = tl_mul(z, set_mean(tl_mul(g, z), params->groups));
            g = tl_sub(g, params->is_rms ? along_z : tl_add(set_mean(g, params->groups), along_z));
        }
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
    const tl_norm_args *args = ctx->args;
    tl_norm_inputs in = {x, weight, ctx->saved[TL_NORM_SAVED_BIAS], ctx->saved[TL_NORM_SAVED_MEAN],
                         ctx->saved[TL_NORM_SAVED_VARIANCE]};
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

tl_status tl_norm_backward(const tl_backward_context *ctx)
{
    const tl_norm_args *args = ctx->args;
    tl_tensor *grad = tl_as_norm_input(args, ctx->grad),
              *x = tl_as_norm_input(args, ctx->saved[TL_NORM_SAVED_INPUT]),
              *weight = tl_as_norm_parameter(ctx->saved[TL_NORM_SAVED_WEIGHT]);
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
