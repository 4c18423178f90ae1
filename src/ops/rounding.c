/* Step functions, whose gradient is zero. */
#include "ops/elementwise.h"

static const tl_elementwise_op sign_op = {
    .derivative = {"SignBackward0", tl_flat_grad},
    .function = TL_MAP_SIGN,
};

tl_tensor *tl_sign(tl_tensor *input)
{
    TL_OPERATOR("sign");
    return TL_RESULT(tl_unary(&sign_op, input));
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
