/* Comparisons and logic. They have no gradient, but written in place they zero that of the old
 * value. */
#include "ops/common/elementwise.h"
#include "ops/common/result_layout.h"

static const tl_elementwise_op eq_op = {
    .derivative = {"EqBackward0", tl_flat_grad},
    .function = TL_MAP_EQ,
    .gives = TL_GIVES_BOOL,
};

tl_tensor *tl_eq(tl_tensor *input, tl_operand *other)
{
    TL_OPERATOR("eq");
    return TL_RESULT(tl_binary(&eq_op, input, other));
}

tl_tensor *tl_eq_(tl_tensor *input, tl_operand *other)
{
    TL_OPERATOR("eq_");
    return TL_RESULT(tl_binary_in_place(&eq_op, input, other));
}

static const tl_elementwise_op ne_op = {
    .derivative = {"NeBackward0", tl_flat_grad},
    .function = TL_MAP_NE,
    .gives = TL_GIVES_BOOL,
};

tl_tensor *tl_ne(tl_tensor *input, tl_operand *other)
{
    TL_OPERATOR("ne");
    return TL_RESULT(tl_binary(&ne_op, input, other));
}

tl_tensor *tl_ne_(tl_tensor *input, tl_operand *other)
{
    TL_OPERATOR("ne_");
    return TL_RESULT(tl_binary_in_place(&ne_op, input, other));
}

static const tl_elementwise_op lt_op = {
    .derivative = {"LtBackward0", tl_flat_grad},
    .function = TL_MAP_LT,
    .gives = TL_GIVES_BOOL,
};

tl_tensor *tl_lt(tl_tensor *input, tl_operand *other)
{
    TL_OPERATOR("lt");
    return TL_RESULT(tl_binary(&lt_op, input, other));
}

tl_tensor *tl_lt_(tl_tensor *input, tl_operand *other)
{
    TL_OPERATOR("lt_");
    return TL_RESULT(tl_binary_in_place(&lt_op, input, other));
}

static const tl_elementwise_op le_op = {
    .derivative = {"LeBackward0", tl_flat_grad},
    .function = TL_MAP_LE,
    .gives = TL_GIVES_BOOL,
};

tl_tensor *tl_le(tl_tensor *input, tl_operand *other)
{
    TL_OPERATOR("le");
    return TL_RESULT(tl_binary(&le_op, input, other));
}

tl_tensor *tl_le_(tl_tensor *input, tl_operand *other)
{
    TL_OPERATOR("le_");
    return TL_RESULT(tl_binary_in_place(&le_op, input, other));
}

static const tl_elementwise_op gt_op = {
    .derivative = {"GtBackward0", tl_flat_grad},
    .function = TL_MAP_GT,
    .gives = TL_GIVES_BOOL,
};

tl_tensor *tl_gt(tl_tensor *input, tl_operand *other)
{
    TL_OPERATOR("gt");
    return TL_RESULT(tl_binary(&gt_op, input, other));
}

tl_tensor *tl_gt_(tl_tensor *input, tl_operand *other)
{
    TL_OPERATOR("gt_");
    return TL_RESULT(tl_binary_in_place(&gt_op, input, other));
}

static const tl_elementwise_op ge_op = {
    .derivative = {"GeBackward0", tl_flat_grad},
    .function = TL_MAP_GE,
    .gives = TL_GIVES_BOOL,
};

tl_tensor *tl_ge(tl_tensor *input, tl_operand *other)
{
    TL_OPERATOR("ge");
    return TL_RESULT(tl_binary(&ge_op, input, other));
}

tl_tensor *tl_ge_(tl_tensor *input, tl_operand *other)
{
    TL_OPERATOR("ge_");
    return TL_RESULT(tl_binary_in_place(&ge_op, input, other));
}

static const tl_elementwise_op logical_and_op = {
    .derivative = {"LogicalAndBackward0", tl_flat_grad},
    .function = TL_MAP_LOGICAL_AND,
    .gives = TL_GIVES_BOOL,
};

tl_tensor *tl_logical_and(tl_tensor *input, tl_tensor *other)
{
    TL_OPERATOR("logical_and");
    return TL_RESULT(tl_binary(&logical_and_op, input, other));
}

tl_tensor *tl_logical_and_(tl_tensor *input, tl_tensor *other)
{
    TL_OPERATOR("logical_and_");
    return TL_RESULT(tl_binary_in_place(&logical_and_op, input, other));
}

static const tl_elementwise_op logical_or_op = {
    .derivative = {"LogicalOrBackward0", tl_flat_grad},
    .function = TL_MAP_LOGICAL_OR,
    .gives = TL_GIVES_BOOL,
};

tl_tensor *tl_logical_or(tl_tensor *input, tl_tensor *other)
{
    TL_OPERATOR("logical_or");
    return TL_RESULT(tl_binary(&logical_or_op, input, other));
}

tl_tensor *tl_logical_or_(tl_tensor *input, tl_tensor *other)
{
    TL_OPERATOR("logical_or_");
    return TL_RESULT(tl_binary_in_place(&logical_or_op, input, other));
}

static const tl_elementwise_op logical_xor_op = {
    .derivative = {"LogicalXorBackward0", tl_flat_grad},
    .function = TL_MAP_LOGICAL_XOR,
    .gives = TL_GIVES_BOOL,
};

tl_tensor *tl_logical_xor(tl_tensor *input, tl_tensor *other)
{
    TL_OPERATOR("logical_xor");
    return TL_RESULT(tl_binary(&logical_xor_op, input, other));
}

tl_tensor *tl_logical_xor_(tl_tensor *input, tl_tensor *other)
{
    TL_OPERATOR("logical_xor_");
    return TL_RESULT(tl_binary_in_place(&logical_xor_op, input, other));
}

static const tl_elementwise_op isnan_op = {
    .function = TL_MAP_IS_NAN,
    .gives = TL_GIVES_BOOL,
};

tl_tensor *tl_isnan(tl_tensor *input)
{
    TL_OPERATOR("isnan");
    return TL_RESULT(tl_unary(&isnan_op, input));
}

static const tl_elementwise_op isinf_op = {
    .function = TL_MAP_IS_INF,
    .gives = TL_GIVES_BOOL,
};

tl_tensor *tl_isinf(tl_tensor *input)
{
    TL_OPERATOR("isinf");
    return TL_RESULT(tl_unary(&isinf_op, input));
}

tl_tensor *tl_isposinf(tl_tensor *input)
{
    TL_OPERATOR("isposinf");
    return TL_RESULT(tl_laid_out_for(tl_eq(input, tl_number(INFINITY)), TL_TENSORS(input)));
}

tl_tensor *tl_isneginf(tl_tensor *input)
{
    TL_OPERATOR("isneginf");
    return TL_RESULT(tl_laid_out_for(tl_eq(input, tl_number(-INFINITY)), TL_TENSORS(input)));
}

tl_tensor *tl_signbit(tl_tensor *input)
{
    TL_OPERATOR("signbit");
    tl_tensor *signs = tl_copysign(tl_number(1), tl_detach(input));
    return TL_RESULT(tl_laid_out_for(tl_lt(signs, tl_number(0)), TL_TENSORS(input)));
}

static const tl_elementwise_op isfinite_op = {
    .function = TL_MAP_IS_FINITE,
    .gives = TL_GIVES_BOOL,
};

tl_tensor *tl_isfinite(tl_tensor *input)
{
    TL_OPERATOR("isfinite");
    tl_tensor *y = tl_unary(&isfinite_op, input);
    return TL_RESULT(
        tl_laid_out_for(y, TL_TENSORS(y))); /* PyTorch's second kernel sets the strides */
}

static const tl_elementwise_op logical_not_op = {
    .derivative = {"LogicalNotBackward0", tl_flat_grad},
    .function = TL_MAP_LOGICAL_NOT,
    .gives = TL_GIVES_BOOL,
};

tl_tensor *tl_logical_not(tl_tensor *input)
{
    TL_OPERATOR("logical_not");
    return TL_RESULT(tl_unary(&logical_not_op, input));
}

tl_tensor *tl_logical_not_(tl_tensor *input)
{
    TL_OPERATOR("logical_not_");
    return TL_RESULT(tl_unary_in_place(&logical_not_op, input));
}

static const tl_elementwise_op bitwise_and_op = {
    .function = TL_MAP_BITWISE_AND,
    .refuses = TL_FLOATING,
};

tl_tensor *tl_bitwise_and(tl_operand *input, tl_operand *other)
{
    TL_OPERATOR("bitwise_and");
    return TL_RESULT(tl_binary(&bitwise_and_op, input, other));
}

tl_tensor *tl_bitwise_and_(tl_tensor *input, tl_operand *other)
{
    TL_OPERATOR("bitwise_and_");
    return TL_RESULT(tl_binary_in_place(&bitwise_and_op, input, other));
}

static const tl_elementwise_op bitwise_or_op = {
    .function = TL_MAP_BITWISE_OR,
    .refuses = TL_FLOATING,
};

tl_tensor *tl_bitwise_or(tl_operand *input, tl_operand *other)
{
    TL_OPERATOR("bitwise_or");
    return TL_RESULT(tl_binary(&bitwise_or_op, input, other));
}

tl_tensor *tl_bitwise_or_(tl_tensor *input, tl_operand *other)
{
    TL_OPERATOR("bitwise_or_");
    return TL_RESULT(tl_binary_in_place(&bitwise_or_op, input, other));
}

static const tl_elementwise_op bitwise_xor_op = {
    .function = TL_MAP_BITWISE_XOR,
    .refuses = TL_FLOATING,
};

tl_tensor *tl_bitwise_xor(tl_operand *input, tl_operand *other)
{
    TL_OPERATOR("bitwise_xor");
    return TL_RESULT(tl_binary(&bitwise_xor_op, input, other));
}

tl_tensor *tl_bitwise_xor_(tl_tensor *input, tl_operand *other)
{
    TL_OPERATOR("bitwise_xor_");
    return TL_RESULT(tl_binary_in_place(&bitwise_xor_op, input, other));
}

static tl_tensor *every_bit(const tl_tensor *input)
{
    return tl_dtype_of(input) == TL_BOOL ? tl_boolean(true) : tl_integer(-1);
}

tl_tensor *tl_bitwise_not(tl_tensor *input)
{
    TL_OPERATOR("bitwise_not");
    return TL_RESULT(tl_laid_out_for(tl_bitwise_xor(input, every_bit(input)), TL_TENSORS(input)));
}

tl_tensor *tl_bitwise_not_(tl_tensor *input)
{
    TL_OPERATOR("bitwise_not_");
    return TL_RESULT(tl_bitwise_xor_(input, every_bit(input)));
}

static const tl_elementwise_op bitwise_left_shift_op = {
    .function = TL_MAP_BITWISE_LEFT_SHIFT,
    .refuses = TL_BOOLEAN | TL_FLOATING,
};

tl_tensor *tl_bitwise_left_shift(tl_operand *input, tl_operand *other)
{
    TL_OPERATOR("bitwise_left_shift");
    return TL_RESULT(tl_binary(&bitwise_left_shift_op, input, other));
}

tl_tensor *tl_bitwise_left_shift_(tl_tensor *input, tl_operand *other)
{
    TL_OPERATOR("bitwise_left_shift_");
    return TL_RESULT(tl_binary_in_place(&bitwise_left_shift_op, input, other));
}

static const tl_elementwise_op bitwise_right_shift_op = {
    .function = TL_MAP_BITWISE_RIGHT_SHIFT,
    .refuses = TL_BOOLEAN | TL_FLOATING,
};

tl_tensor *tl_bitwise_right_shift(tl_operand *input, tl_operand *other)
{
    TL_OPERATOR("bitwise_right_shift");
    return TL_RESULT(tl_binary(&bitwise_right_shift_op, input, other));
}

tl_tensor *tl_bitwise_right_shift_(tl_tensor *input, tl_operand *other)
{
    TL_OPERATOR("bitwise_right_shift_");
    return TL_RESULT(tl_binary_in_place(&bitwise_right_shift_op, input, other));
}

tl_tensor *tl_isclose(tl_tensor *input, tl_tensor *other, double rtol, double atol, bool equal_nan)
{
    TL_OPERATOR("isclose");
    if (!TL_PRESENT(input, other) || tl_check_same_dtype(input, other, "other"))
        return NULL;
    if (!(rtol >= 0 && atol >= 0))
        return tl_fail_null(TL_ERR_ARGUMENT,
                            "rtol is %g and atol is %g, but neither may be negative", rtol, atol);
    tl_dtype real = tl_is_floating(input->dtype) ? tl_compute_dtype(input->dtype) : TL_F64;
    tl_tensor *a = tl_cast(tl_detach(input), real), *b = tl_cast(tl_detach(other), real);
    tl_tensor *gap = tl_abs(tl_sub(a, b));
    tl_tensor *allowed = tl_add(tl_mul(tl_abs(b), tl_number(rtol)), tl_number(atol));
    tl_tensor *close =
        tl_logical_or(tl_eq(a, b), tl_logical_and(tl_isfinite(gap), tl_le(gap, allowed)));
    if (equal_nan)
        close = tl_logical_or(close, tl_logical_and(tl_isnan(a), tl_isnan(b)));
    return TL_RESULT(tl_laid_out_for(close, TL_TENSORS(input, other)));
}
