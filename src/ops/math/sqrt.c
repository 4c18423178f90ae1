/* Square roots. */
#include "ops/common/elementwise.h"

static tl_tensor *sqrt_grad(const tl_backward_context *ctx, int input)
{
    return tl_div(ctx->grad, tl_add(ctx->saved[TL_SAVED_OUTPUT], ctx->saved[TL_SAVED_OUTPUT]));
}

static const tl_elementwise_op sqrt_op = {
    .derivative = {"SqrtBackward0", sqrt_grad},
    .function = TL_MAP_SQRT,
    .gives = TL_GIVES_REAL,
    .uses = {TL_USES_OUTPUT},
};

tl_tensor *tl_sqrt(tl_tensor *input)
{
    TL_OPERATOR("sqrt");
    return TL_RESULT(tl_unary(&sqrt_op, input));
}

tl_tensor *tl_sqrt_(tl_tensor *input)
{
    TL_OPERATOR("sqrt_");
    return TL_RESULT(tl_unary_in_place(&sqrt_op, input));
}

static tl_tensor *rsqrt_grad(const tl_backward_context *ctx, int input)
{
    return tl_mul(tl_mul(ctx->grad, tl_number(-0.5)),
                  tl_mul(tl_square(ctx->saved[TL_SAVED_OUTPUT]), ctx->saved[TL_SAVED_OUTPUT]));
}

static const tl_elementwise_op rsqrt_op = {
    .derivative = {"RsqrtBackward0", rsqrt_grad},
    .function = TL_MAP_RSQRT,
    .gives = TL_GIVES_REAL,
    .uses = {TL_USES_OUTPUT},
};

tl_tensor *tl_rsqrt(tl_tensor *input)
{
    TL_OPERATOR("rsqrt");
    TL_AUTOCAST(&input);
    return TL_RESULT(tl_unary(&rsqrt_op, input));
}

tl_tensor *tl_rsqrt_(tl_tensor *input)
{
    TL_OPERATOR("rsqrt_");
    return TL_RESULT(tl_unary_in_place(&rsqrt_op, input));
}
