/* Powers, exponentials and logarithms. */
#include "ops/elementwise.h"
#include "ops/result_layout.h"

/* y x^(y - 1), and 0 where y is 0, although 0^-1 is infinite. */
static tl_tensor *base_slope(tl_tensor *x, tl_tensor *y)
{
    if (y->is_number && tl_item(y) == 0)
        return tl_number(0);
    if (y->is_number)
        return tl_mul(tl_pow(x, tl_number(tl_item(y) - 1)), y);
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

static tl_tensor *pow_grad(const tl_derivation *d, int input)
{
    return tl_mul(d->grad, input == 0 ? base_slope(d->saved[TL_SAVED_X], d->saved[TL_SAVED_Y])
                                      : exponent_slope(d->saved[TL_SAVED_X], d->saved[TL_SAVED_Y],
                                                       d->saved[TL_SAVED_OUTPUT]));
}

static const tl_elementwise_op pow_op = {
    .derivative = {"PowBackward0", pow_grad},
    .function = TL_MAP_POW,
    .uses = {TL_USES_X | TL_USES_Y, TL_USES_X | TL_USES_Y | TL_USES_OUTPUT},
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
    if (check_exponent(input, exponent))
        return NULL;
    if (exponent->is_number && tl_item(exponent) == 2 && tl_is_floating(input->dtype))
        return TL_RESULT(tl_mul(input, input));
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
    return TL_RESULT(tl_pow(input, tl_integer(2)));
}

tl_tensor *tl_square_(tl_tensor *input)
{
    TL_OPERATOR("square_");
    return TL_RESULT(tl_pow_(input, tl_integer(2)));
}

static tl_tensor *sqrt_grad(const tl_derivation *d, int input)
{
    return tl_div(d->grad, tl_add(d->saved[TL_SAVED_OUTPUT], d->saved[TL_SAVED_OUTPUT]));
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

static tl_tensor *rsqrt_grad(const tl_derivation *d, int input)
{
    return tl_mul(tl_mul(d->grad, tl_number(-0.5)),
                  tl_mul(tl_square(d->saved[TL_SAVED_OUTPUT]), d->saved[TL_SAVED_OUTPUT]));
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
    return TL_RESULT(tl_unary(&rsqrt_op, input));
}

tl_tensor *tl_rsqrt_(tl_tensor *input)
{
    TL_OPERATOR("rsqrt_");
    return TL_RESULT(tl_unary_in_place(&rsqrt_op, input));
}

static tl_tensor *exp_grad(const tl_derivation *d, int input)
{
    return tl_mul(d->grad, d->saved[TL_SAVED_OUTPUT]);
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
    return TL_RESULT(tl_unary(&exp_op, input));
}

tl_tensor *tl_exp_(tl_tensor *input)
{
    TL_OPERATOR("exp_");
    return TL_RESULT(tl_unary_in_place(&exp_op, input));
}

static tl_tensor *expm1_grad(const tl_derivation *d, int input)
{
    return tl_mul(d->grad, tl_add(d->saved[TL_SAVED_OUTPUT], tl_number(1)));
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
    return TL_RESULT(tl_unary(&expm1_op, input));
}

tl_tensor *tl_expm1_(tl_tensor *input)
{
    TL_OPERATOR("expm1_");
    return TL_RESULT(tl_unary_in_place(&expm1_op, input));
}

static tl_tensor *log_grad(const tl_derivation *d, int input)
{
    return tl_div(d->grad, d->saved[TL_SAVED_X]);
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
    return TL_RESULT(tl_unary(&log_op, input));
}

tl_tensor *tl_log_(tl_tensor *input)
{
    TL_OPERATOR("log_");
    return TL_RESULT(tl_unary_in_place(&log_op, input));
}

static tl_tensor *log1p_grad(const tl_derivation *d, int input)
{
    return tl_div(d->grad, tl_add(d->saved[TL_SAVED_X], tl_number(1)));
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
    return TL_RESULT(tl_unary(&log1p_op, input));
}

tl_tensor *tl_log1p_(tl_tensor *input)
{
    TL_OPERATOR("log1p_");
    return TL_RESULT(tl_unary_in_place(&log1p_op, input));
}

static tl_tensor *log2_grad(const tl_derivation *d, int input)
{
    return tl_div(tl_mul(d->grad, tl_number(M_LOG2E)), d->saved[TL_SAVED_X]);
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
    return TL_RESULT(tl_unary(&log2_op, input));
}

tl_tensor *tl_log2_(tl_tensor *input)
{
    TL_OPERATOR("log2_");
    return TL_RESULT(tl_unary_in_place(&log2_op, input));
}

static tl_tensor *log10_grad(const tl_derivation *d, int input)
{
    return tl_div(tl_mul(d->grad, tl_number(M_LOG10E)), d->saved[TL_SAVED_X]);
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
    return TL_RESULT(tl_unary(&log10_op, input));
}

tl_tensor *tl_log10_(tl_tensor *input)
{
    TL_OPERATOR("log10_");
    return TL_RESULT(tl_unary_in_place(&log10_op, input));
}

static tl_tensor *exp2_grad(const tl_derivation *d, int input)
{
    return tl_mul(tl_mul(d->grad, tl_number(M_LN2)), d->saved[TL_SAVED_OUTPUT]);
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
