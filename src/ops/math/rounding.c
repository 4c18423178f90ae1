/* Sign and rounding, whose gradients are zero, and the fractional part. */
#include "ops/common/elementwise.h"

static const tl_elementwise_op sign_op = {
    .derivative = {"SignBackward0", tl_flat_grad},
    .function = TL_MAP_SIGN,
};

tl_tensor *tl_sign(tl_tensor *input)
{
    TL_OPERATOR("sign");
    return TL_RESULT(tl_unary(&sign_op, input));
}

tl_tensor *tl_sign_(tl_tensor *input)
{
    TL_OPERATOR("sign_");
    return TL_RESULT(tl_unary_in_place(&sign_op, input));
}

static const tl_elementwise_op floor_op = {
    .derivative = {"FloorBackward0", tl_flat_grad},
    .function = TL_MAP_FLOOR,
    .refuses = TL_BOOLEAN,
};

tl_tensor *tl_floor(tl_tensor *input)
{
    TL_OPERATOR("floor");
    return TL_RESULT(tl_unary(&floor_op, input));
}

tl_tensor *tl_floor_(tl_tensor *input)
{
    TL_OPERATOR("floor_");
    return TL_RESULT(tl_unary_in_place(&floor_op, input));
}

static const tl_elementwise_op ceil_op = {
    .derivative = {"CeilBackward0", tl_flat_grad},
    .function = TL_MAP_CEIL,
    .refuses = TL_BOOLEAN,
};

tl_tensor *tl_ceil(tl_tensor *input)
{
    TL_OPERATOR("ceil");
    return TL_RESULT(tl_unary(&ceil_op, input));
}

tl_tensor *tl_ceil_(tl_tensor *input)
{
    TL_OPERATOR("ceil_");
    return TL_RESULT(tl_unary_in_place(&ceil_op, input));
}

static const tl_elementwise_op round_op = {
    .derivative = {"RoundBackward0", tl_flat_grad},
    .function = TL_MAP_ROUND,
    .refuses = TL_BOOLEAN,
};

tl_tensor *tl_round(tl_tensor *input)
{
    TL_OPERATOR("round");
    return TL_RESULT(tl_unary(&round_op, input));
}

tl_tensor *tl_round_(tl_tensor *input)
{
    TL_OPERATOR("round_");
    return TL_RESULT(tl_unary_in_place(&round_op, input));
}

static const tl_elementwise_op trunc_op = {
    .derivative = {"TruncBackward0", tl_flat_grad},
    .function = TL_MAP_TRUNC,
    .refuses = TL_BOOLEAN,
};

tl_tensor *tl_trunc(tl_tensor *input)
{
    TL_OPERATOR("trunc");
    return TL_RESULT(tl_unary(&trunc_op, input));
}

tl_tensor *tl_trunc_(tl_tensor *input)
{
    TL_OPERATOR("trunc_");
    return TL_RESULT(tl_unary_in_place(&trunc_op, input));
}

tl_tensor *tl_round_decimals(tl_tensor *input, int64_t decimals)
{
    TL_OPERATOR("round");
    if (decimals == 0)
        return TL_RESULT(tl_round(input));
    if (!TL_PRESENT(input) || tl_check_kind(input, "with decimals, input", TL_FLOATING))
        return NULL;
    tl_tensor *x = tl_detach(tl_widen(input)), *power = tl_number(pow(10, fabs((double)decimals)));
    tl_tensor *whole = tl_round(decimals > 0 ? tl_mul(x, power) : tl_div(x, power));
    tl_tensor *rounded = decimals > 0 ? tl_div(whole, power) : tl_mul(whole, power);
    /* If the scaled value overflows, x needs no rounding. If it rounds to zero, the result is zero
     * even for an infinite power. */
    rounded = tl_where(tl_isfinite(whole), tl_where(tl_eq(whole, tl_number(0)), whole, rounded), x);
    return TL_RESULT(tl_record(tl_cast(rounded, input->dtype),
                               &(tl_node_spec){&round_op.derivative, TL_TENSORS(input)}));
}

tl_tensor *tl_round_decimals_(tl_tensor *input, int64_t decimals)
{
    TL_OPERATOR("round_");
    return TL_RESULT(
        tl_overwrite(input, tl_round_decimals(tl_old_value(input, TL_NO_TENSORS), decimals)));
}

tl_tensor *tl_frac(tl_tensor *input)
{
    TL_OPERATOR("frac");
    return TL_RESULT(tl_check_kind(input, "input", TL_FLOATING)
                         ? NULL
                         : tl_sub(input, tl_trunc(tl_detach(input))));
}

tl_tensor *tl_frac_(tl_tensor *input)
{
    TL_OPERATOR("frac_");
    return TL_RESULT(tl_overwrite(input, tl_frac(tl_old_value(input, TL_NO_TENSORS))));
}
