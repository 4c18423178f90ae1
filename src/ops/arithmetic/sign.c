/* Negation, magnitude and the copying of signs. */
#include "ops/common/elementwise.h"

static tl_tensor *neg_grad(const tl_backward_context *ctx, int input)
{
    return tl_neg(ctx->grad);
}

static const tl_elementwise_op neg_op = {
    .derivative = {"NegBackward0", neg_grad},
    .function = TL_MAP_NEG,
    .refuses = TL_BOOLEAN,
};

tl_tensor *tl_neg(tl_tensor *input)
{
    TL_OPERATOR("neg");
    return TL_RESULT(tl_unary(&neg_op, input));
}

tl_tensor *tl_neg_(tl_tensor *input)
{
    TL_OPERATOR("neg_");
    return TL_RESULT(tl_unary_in_place(&neg_op, input));
}

static tl_tensor *abs_grad(const tl_backward_context *ctx, int input)
{
    if (!tl_is_recording())
        return tl_map((tl_map_params){TL_MAP_ABS_GRAD},
                      TL_TENSORS(ctx->grad, ctx->saved[TL_SAVED_X]));
    return tl_mul(ctx->grad, tl_sign(ctx->saved[TL_SAVED_X]));
}

static const tl_elementwise_op abs_op = {
    .derivative = {"AbsBackward0", abs_grad},
    .function = TL_MAP_ABS,
    .refuses = TL_BOOLEAN,
    .uses = {TL_USES_X},
};

tl_tensor *tl_abs(tl_tensor *input)
{
    TL_OPERATOR("abs");
    return TL_RESULT(tl_unary(&abs_op, input));
}

tl_tensor *tl_abs_(tl_tensor *input)
{
    TL_OPERATOR("abs_");
    return TL_RESULT(tl_unary_in_place(&abs_op, input));
}

tl_tensor *tl_resolve_conj(tl_tensor *input)
{
    TL_OPERATOR("resolve_conj");
    return TL_PRESENT(input) ? TL_RESULT(input) : NULL;
}

static tl_tensor *copysign_grad(const tl_backward_context *ctx, int input)
{
    if (input == 1)
        return tl_input_zeros(ctx, input);
    tl_tensor *x = ctx->saved[TL_SAVED_X];
    return tl_mul(ctx->grad, tl_mul(tl_sign(x), tl_sign(tl_copysign(x, ctx->saved[TL_SAVED_Y]))));
}

static const tl_elementwise_op copysign_op = {
    .derivative = {"CopysignBackward0", copysign_grad},
    .function = TL_MAP_COPYSIGN,
    .gives = TL_GIVES_REAL,
    .uses = {TL_USES_X | TL_USES_Y, TL_USES_X | TL_USES_Y},
};

tl_tensor *tl_copysign(tl_tensor *input, tl_operand *other)
{
    TL_OPERATOR("copysign");
    return TL_RESULT(tl_binary(&copysign_op, input, tl_as_if_copied(other)));
}

tl_tensor *tl_copysign_(tl_tensor *input, tl_operand *other)
{
    TL_OPERATOR("copysign_");
    return TL_RESULT(tl_binary_in_place(&copysign_op, input, tl_as_if_copied(other)));
}
