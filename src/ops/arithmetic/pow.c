/* Powers. */
#include "ops/common/elementwise.h"
#include "ops/common/result_layout.h"

/* y x^(y - 1), and 0 where y is 0, although 0^-1 is infinite. */
static tl_tensor *base_slope(tl_tensor *x, tl_tensor *y)
{
    if (y->is_number)
        return tl_number(0); /* pow_grad() has taken any other number */
    tl_tensor *is_singular = tl_logical_and(tl_eq(x, tl_integer(0)), tl_eq(y, tl_integer(0)));
    tl_tensor *lowered = tl_sub(tl_cast(y, tl_result_dtype(TL_TENSORS(x, y))), tl_number(1));
    return tl_mul(tl_pow(tl_where(is_singular, tl_integer(1), x), lowered), y);
}

/* x^y log x, and 0 where x is 0 and y is not negative. */
static tl_tensor *exponent_slope(tl_tensor *x, tl_tensor *y, tl_tensor *power)
{
    tl_tensor *is_flat = tl_logical_and(tl_eq(x, tl_integer(0)), tl_ge(y, tl_integer(0)));
    tl_tensor *base = tl_to(x, &(tl_tensor_options){.dtype = power->dtype, .copy = x->is_number});
    return tl_mul(power, tl_log(tl_where(is_flat, tl_integer(1), base)));
}

static tl_tensor *pow_grad(const tl_backward_context *ctx, int input)
{
    tl_tensor *y = ctx->saved[TL_SAVED_Y];
    if (y->is_number && tl_item(y) != 0)
        return tl_addcmul(tl_number(0), ctx->grad,
                          tl_pow(ctx->saved[TL_SAVED_X], tl_number(tl_item(y) - 1)), tl_item(y));
    return tl_mul(ctx->grad, input == 0
                                 ? base_slope(ctx->saved[TL_SAVED_X], ctx->saved[TL_SAVED_Y])
                                 : exponent_slope(ctx->saved[TL_SAVED_X], ctx->saved[TL_SAVED_Y],
                                                  ctx->saved[TL_SAVED_OUTPUT]));
}

static const tl_elementwise_op pow_op = {
    .derivative = {"PowBackward0", pow_grad},
    .function = TL_MAP_POW,
    .uses = {TL_USES_X | TL_USES_Y, TL_USES_X | TL_USES_Y | TL_USES_OUTPUT},
    .skips_last_number = true,
};

static tl_tensor *square_grad(const tl_backward_context *ctx, int input)
{
    return tl_addcmul(tl_number(0), ctx->grad, ctx->saved[TL_SAVED_X], 2);
}

static const tl_elementwise_op square_op = {
    .derivative = {"PowBackward0", square_grad},
    .function = TL_MAP_MUL,
    .uses = {TL_USES_X},
    .edges = {1, {0}},
};

static tl_status check_exponent(tl_tensor *input, tl_tensor *exponent)
{
    if (!TL_PRESENT(input, exponent))
        return tl_failure();
    if (exponent->is_number && tl_item(exponent) < 0 &&
        !tl_is_floating(tl_result_dtype(TL_TENSORS(input, exponent))))
        return tl_fail(TL_ERR_ARGUMENT,
                       "integers cannot be raised to the negative integer power %g",
                       tl_item(exponent));
    return TL_OK;
}

tl_tensor *tl_pow(tl_operand *input, tl_operand *exponent)
{
    TL_OPERATOR("pow");
    TL_AUTOCAST(&input, &exponent);
    if (check_exponent(input, exponent))
        return NULL;
    if (exponent->is_number && tl_item(exponent) == 2 && tl_is_floating(input->dtype))
        return TL_RESULT(tl_binary(&square_op, input, input));
    tl_tensor *y = tl_binary(&pow_op, input, exponent);
    return TL_RESULT(input->is_number ? tl_in_row_major(y) : y);
}

tl_tensor *tl_pow_(tl_tensor *input, tl_operand *exponent)
{
    TL_OPERATOR("pow_");
    return TL_RESULT(
        check_exponent(input, exponent) ? NULL : tl_binary_in_place(&pow_op, input, exponent));
}

tl_tensor *tl_square(tl_tensor *input)
{
    TL_OPERATOR("square");
    TL_AUTOCAST(&input);
    return TL_RESULT(tl_pow(input, tl_integer(2)));
}

tl_tensor *tl_square_(tl_tensor *input)
{
    TL_OPERATOR("square_");
    return TL_RESULT(tl_pow_(input, tl_integer(2)));
}
