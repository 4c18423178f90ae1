/* Activations that multiply their input by a gate: SiLU, GELU, hardswish, Mish and GLU. */
#include "ops/activation/activation.h"
#include "ops/common/elementwise.h"
#include "ops/common/formula.h"

/* The saved input, clamped. The slope has saturated well before the bound, and its formula would
 * compute Inf * 0 beyond it. */
static tl_tensor *bounded_input(const tl_backward_context *ctx)
{
    return tl_hardtanh(ctx->saved[TL_SAVED_X], -800, 800);
}

/* s (1 + x (1 - s)), where s = sigmoid(x). */
static tl_tensor *silu_grad(const tl_backward_context *ctx, int input)
{
    if (!tl_is_recording())
        return tl_fused_grad(ctx, TL_MAP_SILU_GRAD, ctx->saved[TL_SAVED_X]);
    tl_tensor *x = bounded_input(ctx), *s = tl_sigmoid(x);
    return tl_mul(ctx->grad, tl_mul(s, tl_add(tl_mul(x, tl_one_minus(s)), tl_number(1))));
}

static const tl_elementwise_op silu_op = {
    .derivative = {"SiluBackward0", silu_grad},
    .function = TL_MAP_SILU,
    .is_cheap = true,
    .refuses = TL_INTEGRAL,
    .uses = {TL_USES_X},
};

tl_tensor *tl_silu(tl_tensor *input)
{
    TL_OPERATOR("silu");
    return TL_RESULT(tl_activate(&silu_op, input, 0, 0, false));
}

tl_tensor *tl_silu_(tl_tensor *input)
{
    TL_OPERATOR("silu_");
    return TL_RESULT(tl_activate(&silu_op, input, 0, 0, true));
}

static tl_tensor *hardswish_grad(const tl_backward_context *ctx, int input)
{
    if (!tl_is_recording())
        return tl_fused_grad(ctx, TL_MAP_HARDSWISH_GRAD, ctx->saved[TL_SAVED_X]);
    tl_tensor *curved =
        tl_mul(ctx->grad, tl_add(tl_div(ctx->saved[TL_SAVED_X], tl_number(3)), tl_number(0.5)));
    return tl_where(tl_le(ctx->saved[TL_SAVED_X], tl_number(-3)), tl_number(0),
                    tl_where(tl_lt(ctx->saved[TL_SAVED_X], tl_number(3)), curved, ctx->grad));
}

static const tl_elementwise_op hardswish_op = {
    .derivative = {"HardswishBackward0", hardswish_grad},
    .function = TL_MAP_HARDSWISH,
    .is_cheap = true,
    .refuses = TL_INTEGRAL,
    .uses = {TL_USES_X},
};

tl_tensor *tl_hardswish(tl_tensor *input)
{
    TL_OPERATOR("hardswish");
    return TL_RESULT(tl_activate(&hardswish_op, input, 0, 0, false));
}

tl_tensor *tl_hardswish_(tl_tensor *input)
{
    TL_OPERATOR("hardswish_");
    return TL_RESULT(tl_activate(&hardswish_op, input, 0, 0, true));
}

/* The normal CDF, plus x times the normal density. */
static tl_tensor *gelu_grad(const tl_backward_context *ctx, int input)
{
    if (!tl_is_recording())
        return tl_fused_grad(ctx, TL_MAP_GELU_GRAD, ctx->saved[TL_SAVED_X]);
    tl_tensor *x = bounded_input(ctx);
    tl_tensor *below =
        tl_mul(tl_add(tl_erf(tl_mul(x, tl_number(M_SQRT1_2))), tl_number(1)), tl_number(0.5));
    tl_tensor *density = tl_mul(tl_exp(tl_mul(tl_square(x), tl_number(-0.5))),
                                tl_number(M_2_SQRTPI * M_SQRT1_2 / 2));
    return tl_mul(ctx->grad, tl_add(below, tl_mul(x, density)));
}

static const tl_elementwise_op gelu_op = {
    .derivative = {"GeluBackward0", gelu_grad},
    .function = TL_MAP_GELU,
    .is_cheap = true,
    .refuses = TL_INTEGRAL,
    .uses = {TL_USES_X},
};

/* The function is x s, where s = sigmoid(u) and u = k (x + c x^3). */
static tl_tensor *gelu_tanh_grad(const tl_backward_context *ctx, int input)
{
    const double k = 2 * M_2_SQRTPI * M_SQRT1_2, c = 0.044715;
    tl_tensor *x = tl_widen(bounded_input(ctx)), *squared = tl_square(x);
    tl_tensor *s = tl_sigmoid(tl_mul(x, tl_add(tl_mul(squared, tl_number(k * c)), tl_number(k))));
    tl_tensor *u_slope = tl_add(tl_mul(squared, tl_number(3 * k * c)), tl_number(k));
    return tl_mul(ctx->grad, tl_add(s, tl_mul(tl_mul(s, tl_one_minus(s)), tl_mul(x, u_slope))));
}

static const tl_elementwise_op gelu_tanh_op = {
    .derivative = {"GeluBackward0", gelu_tanh_grad},
    .function = TL_MAP_GELU_TANH,
    .refuses = TL_INTEGRAL,
    .uses = {TL_USES_X},
};

tl_tensor *tl_gelu(tl_tensor *input, const char *approximate)
{
    TL_OPERATOR("gelu");
    bool is_exact = !approximate || strcmp(approximate, "none") == 0;
    if (!is_exact && strcmp(approximate, "tanh") != 0)
        return tl_fail_null(TL_ERR_ARGUMENT,
                            "approximate is \"%s\", but must be \"none\" or \"tanh\"", approximate);
    return TL_RESULT(tl_unary(is_exact ? &gelu_op : &gelu_tanh_op, input));
}

/* Beyond this, exp(-x) is zero in every dtype. Stopping there keeps Inf * 0 from making NaN. */
static const double mish_bound = 800;

static tl_tensor *mish_gate(tl_tensor *x)
{
    return tl_tanh(tl_softplus(x, 1, 20));
}

static tl_tensor *mish(tl_tensor *x, double unused)
{
    return tl_mul_(mish_gate(x), tl_hardtanh(x, -mish_bound, INFINITY));
}

/* t + x sigmoid(x) (1 - t^2), where t is the gate. */
static tl_tensor *mish_grad(const tl_backward_context *ctx, int input)
{
    tl_tensor *x = tl_clamp_symmetric(tl_saved_input(ctx), mish_bound), *t = mish_gate(x);
    return tl_mul(ctx->grad, tl_addcmul(t, tl_silu(x), tl_sub(tl_number(1), tl_square(t)), 1));
}

static tl_tensor *apply_mish(tl_tensor *input, bool inplace)
{
    static const tl_activation_formula op = {{"MishBackward0", mish_grad}, mish};
    return tl_check_activation_input(input) ? NULL : tl_apply_activation(&op, input, 0, inplace);
}

tl_tensor *tl_mish(tl_tensor *input)
{
    TL_OPERATOR("mish");
    return TL_RESULT(apply_mish(input, false));
}

tl_tensor *tl_mish_(tl_tensor *input)
{
    TL_OPERATOR("mish_");
    return TL_RESULT(apply_mish(input, true));
}

static tl_tensor *fused_glu_grad(const tl_backward_context *ctx, int axis, int64_t half)
{
    tl_tensor *x = ctx->saved[0], *dx = tl_input_empty(ctx, 0),
              *gate = tl_narrow(x, axis, half, half);
    tl_dtype dtype = tl_compute_dtype(x->dtype);
    if (tl_launch(TL_KERNEL_MAP, dtype, TL_TENSORS(tl_narrow(dx, axis, 0, half)),
                  TL_TENSORS(ctx->grad, gate), &(tl_map_params){TL_MAP_GLU}))
        return NULL;
    return tl_result_if_ok(tl_launch(TL_KERNEL_MAP, dtype,
                                     TL_TENSORS(tl_narrow(dx, axis, half, half)),
                                     TL_TENSORS(ctx->grad, tl_narrow(x, axis, 0, half), gate),
                                     &(tl_map_params){TL_MAP_GLU_GRAD}),
                           dx);
}

/* For a sigmoid(b): s for the first half, and a s (1 - s) for the second. */
static tl_tensor *glu_grad(const tl_backward_context *ctx, int input)
{
    int axis = *(const int *)ctx->args;
    int64_t half = tl_size(ctx->grad, axis);
    if (!tl_is_recording())
        return fused_glu_grad(ctx, axis, half);
    tl_tensor *x = tl_saved_input(ctx), *gate = tl_sigmoid(tl_narrow(x, axis, half, half));
    tl_tensor *first = tl_mul(ctx->grad, gate);
    tl_tensor *second =
        tl_mul(tl_mul(first, tl_narrow(x, axis, 0, half)), tl_sub(tl_number(1), gate));
    return tl_cat(TL_TENSORS(first, second), axis);
}

tl_tensor *tl_glu(tl_tensor *input, int64_t dim)
{
    TL_OPERATOR("glu");
    int axis;
    if (tl_check_activation_input(input) || tl_wrap_dim(dim, tl_ndim(input), &axis))
        return NULL;
    if (tl_ndim(input) == 0 || tl_size(input, axis) % 2)
        return tl_fail_null(TL_ERR_SHAPE, "dim %d of input %s is halved, so its size must be even",
                            axis, tl_shape_string(input).text);
    int64_t half = tl_size(input, axis) / 2;
    tl_tensor *x = tl_detach(input);
    tl_tensor *y = tl_map((tl_map_params){TL_MAP_GLU},
                          TL_TENSORS(tl_narrow(x, axis, 0, half), tl_narrow(x, axis, half, half)));
    static const tl_derivative derivative = {"GluBackward0", glu_grad};
    return TL_RESULT(tl_record(
        y, &(tl_node_spec){&derivative, TL_TENSORS(input), TL_TENSORS(input), TL_ARGS(axis)}));
}
