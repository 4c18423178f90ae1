/* Exponentials and logarithms. */
#include "ops/common/elementwise.h"

static tl_tensor *exp_grad(const tl_backward_context *ctx, int input)
{
    return tl_mul(ctx->grad, ctx->saved[TL_SAVED_OUTPUT]);
}

static const tl_elementwise_op exp_op = {
    .derivative = {"ExpBackward0", exp_grad},
    .function = TL_MAP_EXP,
    .gives = TL_GIVES_REAL,
    .uses = {TL_USES_OUTPUT},
};

tl_tensor *tl_exp(tl_tensor *input)
{
    TL_OPERATOR("exp");
    TL_AUTOCAST(&input);
    return TL_RESULT(tl_unary(&exp_op, input));
}

tl_tensor *tl_exp_(tl_tensor *input)
{
    TL_OPERATOR("exp_");
    return TL_RESULT(tl_unary_in_place(&exp_op, input));
}

static tl_tensor *expm1_grad(const tl_backward_context *ctx, int input)
{
    return tl_mul(ctx->grad, tl_add(ctx->saved[TL_SAVED_OUTPUT], tl_number(1)));
}

static const tl_elementwise_op expm1_op = {
    .derivative = {"Expm1Backward0", expm1_grad},
    .function = TL_MAP_EXPM1,
    .gives = TL_GIVES_REAL,
    .uses = {TL_USES_OUTPUT},
};

tl_tensor *tl_expm1(tl_tensor *input)
{
    TL_OPERATOR("expm1");
    TL_AUTOCAST(&input);
    return TL_RESULT(tl_unary(&expm1_op, input));
}

tl_tensor *tl_expm1_(tl_tensor *input)
{
    TL_OPERATOR("expm1_");
    return TL_RESULT(tl_unary_in_place(&expm1_op, input));
}

static tl_tensor *log_grad(const tl_backward_context *ctx, int input)
{
    return tl_div(ctx->grad, ctx->saved[TL_SAVED_X]);
}

static const tl_elementwise_op log_op = {
    .derivative = {"LogBackward0", log_grad},
    .function = TL_MAP_LOG,
    .gives = TL_GIVES_REAL,
    .uses = {TL_USES_X},
};

tl_tensor *tl_log(tl_tensor *input)
{
    TL_OPERATOR("log");
    TL_AUTOCAST(&input);
    return TL_RESULT(tl_unary(&log_op, input));
}

tl_tensor *tl_log_(tl_tensor *input)
{
    TL_OPERATOR("log_");
    return TL_RESULT(tl_unary_in_place(&log_op, input));
}

static tl_tensor *log1p_grad(const tl_backward_context *ctx, int input)
{
    return tl_div(ctx->grad, tl_add(ctx->saved[TL_SAVED_X], tl_number(1)));
}

static const tl_elementwise_op log1p_op = {
    .derivative = {"Log1pBackward0", log1p_grad},
    .function = TL_MAP_LOG1P,
    .gives = TL_GIVES_REAL,
    .uses = {TL_USES_X},
};

tl_tensor *tl_log1p(tl_tensor *input)
{
    TL_OPERATOR("log1p");
    TL_AUTOCAST(&input);
    return TL_RESULT(tl_unary(&log1p_op, input));
}

tl_tensor *tl_log1p_(tl_tensor *input)
{
    TL_OPERATOR("log1p_");
    return TL_RESULT(tl_unary_in_place(&log1p_op, input));
}

static tl_tensor *log2_grad(const tl_backward_context *ctx, int input)
{
    return tl_div(tl_mul(ctx->grad, tl_number(M_LOG2E)), ctx->saved[TL_SAVED_X]);
}

static const tl_elementwise_op log2_op = {
    .derivative = {"Log2Backward0", log2_grad},
    .function = TL_MAP_LOG2,
    .gives = TL_GIVES_REAL,
    .uses = {TL_USES_X},
};

tl_tensor *tl_log2(tl_tensor *input)
{
    TL_OPERATOR("log2");
    TL_AUTOCAST(&input);
    return TL_RESULT(tl_unary(&log2_op, input));
}

tl_tensor *tl_log2_(tl_tensor *input)
{
    TL_OPERATOR("log2_");
    return TL_RESULT(tl_unary_in_place(&log2_op, input));
}

static tl_tensor *log10_grad(const tl_backward_context *ctx, int input)
{
    return tl_div(tl_mul(ctx->grad, tl_number(M_LOG10E)), ctx->saved[TL_SAVED_X]);
}

static const tl_elementwise_op log10_op = {
    .derivative = {"Log10Backward0", log10_grad},
    .function = TL_MAP_LOG10,
    .gives = TL_GIVES_REAL,
    .uses = {TL_USES_X},
};

tl_tensor *tl_log10(tl_tensor *input)
{
    TL_OPERATOR("log10");
    TL_AUTOCAST(&input);
    return TL_RESULT(tl_unary(&log10_op, input));
}

tl_tensor *tl_log10_(tl_tensor *input)
{
    TL_OPERATOR("log10_");
    return TL_RESULT(tl_unary_in_place(&log10_op, input));
}

static tl_tensor *exp2_grad(const tl_backward_context *ctx, int input)
{
    return tl_mul(tl_mul(ctx->grad, tl_number(M_LN2)), ctx->saved[TL_SAVED_OUTPUT]);
}

static const tl_elementwise_op exp2_op = {
    .derivative = {"Exp2Backward0", exp2_grad},
    .function = TL_MAP_EXP2,
    .gives = TL_GIVES_REAL,
    .uses = {TL_USES_OUTPUT},
};

tl_tensor *tl_exp2(tl_tensor *input)
{
    TL_OPERATOR("exp2");
    return TL_RESULT(tl_unary(&exp2_op, input));
}

tl_tensor *tl_exp2_(tl_tensor *input)
{
    TL_OPERATOR("exp2_");
    return TL_RESULT(tl_unary_in_place(&exp2_op, input));
}
