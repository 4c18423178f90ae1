#include "kernel/softmax.h"
#include "ops/common/operator.h"

static tl_tensor *sum_along(tl_tensor *tensor, int dim)
{
    return tl_sum_over(tensor, TL_INTS(dim), true, TL_DTYPE_AUTO);
}

/* y (g - sum(g y)), or g - exp(y) sum(g) for the logarithm. */
static tl_tensor *softmax_grad(const tl_backward_context *ctx, int input)
{
    const tl_softmax_params *params = ctx->args;
    tl_tensor *g = ctx->grad, *y = ctx->saved[0];
    if (tl_is_recording())
        return params->is_log ? tl_sub(g, tl_mul(tl_exp(y), sum_along(g, params->dim)))
                              : tl_mul(y, tl_sub(g, sum_along(tl_mul(g, y), params->dim)));
    tl_tensor *result = tl_new_like(y, y->dtype);
    return tl_result_if_ok(
        tl_launch_named(TL_KERNEL_SOFTMAX_GRAD, tl_compute_dtype(y->dtype),
                        TL_TENSORS([TL_SOFTMAX_GRAD_DX] = result, [TL_SOFTMAX_GRAD_DY] = g,
                                   [TL_SOFTMAX_GRAD_Y] = y),
                        params),
        result);
}

static const tl_derivative softmax_derivative = {"SoftmaxBackward", .grad = softmax_grad};
static const tl_derivative log_softmax_derivative = {"LogSoftmaxBackward", .grad = softmax_grad};

static tl_tensor *softmax(tl_tensor *input, int64_t dim, tl_dtype dtype, bool is_log)
{
    tl_softmax_params params = {.is_log = is_log};
    if (!TL_PRESENT(input) || tl_wrap_dim(dim, tl_ndim(input), &params.dim))
        return NULL;
    if (tl_ndim(input) == 0)
        return tl_reshape_result(softmax(tl_unsqueeze(input, 0), 0, dtype, is_log), TL_NO_INTS);
    tl_tensor *x = dtype == TL_DTYPE_AUTO ? input : tl_cast(input, dtype);
    if (!x || tl_check_kind(x, "input", TL_FLOATING))
        return NULL;
    if (tl_is_half(x->dtype))
        return tl_cast(softmax(x, dim, TL_F32, is_log), x->dtype);
    tl_tensor *y = tl_new_on_device_of(x, x->dtype, tl_shape_of(x));
    if (tl_launch(TL_KERNEL_SOFTMAX, tl_compute_dtype(x->dtype), TL_TENSORS(y), TL_TENSORS(x),
                  &params))
        return NULL;
    return tl_record(y, &(tl_node_spec){is_log ? &log_softmax_derivative : &softmax_derivative,
                                        .inputs = TL_TENSORS(x), .saved = TL_TENSORS(y),
                                        TL_ARGS(params)});
}

tl_tensor *tl_softmax(tl_tensor *input, int64_t dim, tl_dtype dtype)
{
    TL_OPERATOR("softmax");
    TL_AUTOCAST_RESULT(input, &dtype);
    return TL_RESULT(softmax(input, dim, dtype, false));
}

tl_tensor *tl_log_softmax(tl_tensor *input, int64_t dim, tl_dtype dtype)
{
    TL_OPERATOR("log_softmax");
    TL_AUTOCAST_RESULT(input, &dtype);
    return TL_RESULT(softmax(input, dim, dtype, true));
}
