/* Sigmoid, tanh and the other saturating activations, and softplus. */
#include <float.h>

#include "ops/activation/activation.h"
#include "ops/common/elementwise.h"
#include "ops/common/formula.h"
#include "ops/common/result_layout.h"

static tl_tensor *sigmoid_grad(const tl_backward_context *ctx, int input)
{
    if (!tl_is_recording())
        return tl_fused_grad(ctx, TL_MAP_SIGMOID_GRAD, ctx->saved[TL_SAVED_OUTPUT]);
    return tl_mul(ctx->grad,
                  tl_mul(ctx->saved[TL_SAVED_OUTPUT], tl_one_minus(ctx->saved[TL_SAVED_OUTPUT])));
}

static const tl_elementwise_op sigmoid_op = {
    .derivative = {"SigmoidBackward0", sigmoid_grad},
    .function = TL_MAP_SIGMOID,
    .gives = TL_GIVES_REAL,
    .uses = {TL_USES_OUTPUT},
};

tl_tensor *tl_sigmoid(tl_tensor *input)
{
    TL_OPERATOR("sigmoid");
    return TL_RESULT(tl_unary(&sigmoid_op, input));
}

tl_tensor *tl_sigmoid_(tl_tensor *input)
{
    TL_OPERATOR("sigmoid_");
    return TL_RESULT(tl_unary_in_place(&sigmoid_op, input));
}

static tl_tensor *tanh_grad(const tl_backward_context *ctx, int input)
{
    if (!tl_is_recording())
        return tl_fused_grad(ctx, TL_MAP_TANH_GRAD, ctx->saved[TL_SAVED_OUTPUT]);
    return tl_mul(ctx->grad, tl_one_minus(tl_square(ctx->saved[TL_SAVED_OUTPUT])));
}

static const tl_elementwise_op tanh_op = {
    .derivative = {"TanhBackward0", tanh_grad},
    .function = TL_MAP_TANH,
    .gives = TL_GIVES_REAL,
    .uses = {TL_USES_OUTPUT},
};

tl_tensor *tl_tanh(tl_tensor *input)
{
    TL_OPERATOR("tanh");
    return TL_RESULT(tl_unary(&tanh_op, input));
}

tl_tensor *tl_tanh_(tl_tensor *input)
{
    TL_OPERATOR("tanh_");
    return TL_RESULT(tl_unary_in_place(&tanh_op, input));
}

static tl_tensor *hardsigmoid_grad(const tl_backward_context *ctx, int input)
{
    if (!tl_is_recording())
        return tl_fused_grad(ctx, TL_MAP_HARDSIGMOID_GRAD, ctx->saved[TL_SAVED_X]);
    return tl_where(tl_lt(tl_abs(ctx->saved[TL_SAVED_X]), tl_number(3)),
                    tl_div(ctx->grad, tl_number(6)), tl_number(0));
}

static const tl_elementwise_op hardsigmoid_op = {
    .derivative = {"HardsigmoidBackward0", hardsigmoid_grad},
    .function = TL_MAP_HARDSIGMOID,
    .refuses = TL_INTEGRAL,
    .uses = {TL_USES_X},
};

tl_tensor *tl_hardsigmoid(tl_tensor *input)
{
    TL_OPERATOR("hardsigmoid");
    return TL_RESULT(tl_activate(&hardsigmoid_op, input, 0, 0, false));
}

tl_tensor *tl_hardsigmoid_(tl_tensor *input)
{
    TL_OPERATOR("hardsigmoid_");
    return TL_RESULT(tl_activate(&hardsigmoid_op, input, 0, 0, true));
}

/* sigmoid(beta x), and exactly 1 where the forward pass is linear. */
static tl_tensor *softplus_grad(const tl_backward_context *ctx, int input)
{
    if (!tl_is_recording())
        return tl_fused_grad(ctx, TL_MAP_SOFTPLUS_GRAD, ctx->saved[TL_SAVED_X]);
    tl_tensor *z = tl_mul(ctx->saved[TL_SAVED_X], tl_number(tl_params_of(ctx)->a));
    return tl_where(tl_gt(z, tl_number(tl_params_of(ctx)->b)), ctx->grad,
                    tl_mul(ctx->grad, tl_sigmoid(z)));
}

static const tl_elementwise_op softplus_op = {
    .derivative = {"SoftplusBackward0", softplus_grad},
    .function = TL_MAP_SOFTPLUS,
    .refuses = TL_INTEGRAL,
    .uses = {TL_USES_X},
};

tl_tensor *tl_softplus(tl_tensor *input, double beta, double threshold)
{
    TL_OPERATOR("softplus");
    TL_AUTOCAST(&input);
    return TL_RESULT(tl_activate(&softplus_op, input, beta, threshold, false));
}

static tl_tensor *logsigmoid_grad(const tl_backward_context *ctx, int input)
{
    return tl_mul(ctx->grad, tl_sigmoid(tl_neg(ctx->saved[TL_SAVED_X])));
}

static const tl_elementwise_op logsigmoid_op = {
    .derivative = {"LogSigmoidBackward0", logsigmoid_grad},
    .function = TL_MAP_LOG_SIGMOID,
    .refuses = TL_INTEGRAL,
    .uses = {TL_USES_X},
};

tl_tensor *tl_logsigmoid_any_layout(tl_tensor *input)
{
    return tl_unary(&logsigmoid_op, input);
}

tl_tensor *tl_logsigmoid(tl_tensor *input)
{
    TL_OPERATOR("logsigmoid");
    return TL_RESULT(tl_in_row_major(tl_logsigmoid_any_layout(input)));
}

static tl_tensor *softsign(tl_tensor *x, double unused)
{
    tl_tensor *finite = tl_clamp_symmetric(x, FLT_MAX);
    return tl_div(finite, tl_add(tl_abs(finite), tl_number(1)));
}

static tl_tensor *softsign_grad(const tl_backward_context *ctx, int input)
{
    return tl_div(ctx->grad, tl_square(tl_add(tl_abs(tl_saved_input(ctx)), tl_number(1))));
}

tl_tensor *tl_softsign(tl_tensor *input)
{
    TL_OPERATOR("softsign");
    static const tl_activation_formula op = {{"SoftsignBackward0", softsign_grad}, softsign};
    return TL_RESULT(tl_apply_numeric_activation(&op, input));
}
