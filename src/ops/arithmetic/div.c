/* Quotients and remainders. */
#include "ops/common/elementwise.h"
#include "ops/common/late_check.h"
#include "ops/common/result_layout.h"

static tl_tensor *div_grad(const tl_backward_context *ctx, int input)
{
    tl_tensor *quotient = tl_div(ctx->grad, ctx->saved[TL_SAVED_Y]);
    return input == 0
               ? quotient
               : tl_neg(tl_mul(quotient, tl_div(ctx->saved[TL_SAVED_X], ctx->saved[TL_SAVED_Y])));
}

static const tl_elementwise_op div_op = {
    .derivative = {"DivBackward0", div_grad},
    .function = TL_MAP_DIV,
    .gives = TL_GIVES_REAL,
    .uses = {TL_USES_Y, TL_USES_X | TL_USES_Y},
};

tl_tensor *tl_div(tl_operand *input, tl_operand *other)
{
    TL_OPERATOR("div");
    /* PyTorch computes number / tensor as a reciprocal and a product, which affects the result's
     * dtype under autocast, what is saved, and the strides. */
    if (tl_exists(input) && input->is_number) {
        TL_AUTOCAST_AS("reciprocal", &other);
        other = tl_requires_grad(other) ? tl_as_if_copied(other) : other;
    }
    tl_tensor *y = tl_binary(&div_op, input, other);
    if (y && input->is_number) {
        y = tl_laid_out_for(y, TL_TENSORS(other));
        y = tl_laid_out_for(y, TL_TENSORS(y, input));
    }
    return TL_RESULT(y);
}

tl_tensor *tl_div_(tl_tensor *input, tl_operand *other)
{
    TL_OPERATOR("div_");
    return TL_RESULT(tl_binary_in_place(&div_op, input, other));
}

static tl_tensor *reciprocal_grad(const tl_backward_context *ctx, int input)
{
    return tl_neg(tl_mul(ctx->grad, tl_square(ctx->saved[TL_SAVED_OUTPUT])));
}

static const tl_elementwise_op reciprocal_op = {
    .derivative = {"ReciprocalBackward0", reciprocal_grad},
    .function = TL_MAP_RECIPROCAL,
    .gives = TL_GIVES_REAL,
    .uses = {TL_USES_OUTPUT},
};

tl_tensor *tl_reciprocal(tl_tensor *input)
{
    TL_OPERATOR("reciprocal");
    TL_AUTOCAST(&input);
    return TL_RESULT(tl_unary(&reciprocal_op, input));
}

tl_tensor *tl_reciprocal_(tl_tensor *input)
{
    TL_OPERATOR("reciprocal_");
    return TL_RESULT(tl_unary_in_place(&reciprocal_op, input));
}

static tl_tensor *addcdiv_grad(const tl_backward_context *ctx, int input)
{
    if (input == 0)
        return ctx->grad;
    tl_tensor *quotient =
        tl_div(tl_mul(ctx->grad, tl_number(tl_params_of(ctx)->a)), ctx->saved[TL_SAVED_Z]);
    return input == 1
               ? quotient
               : tl_neg(tl_mul(quotient, tl_div(ctx->saved[TL_SAVED_Y], ctx->saved[TL_SAVED_Z])));
}

static const tl_elementwise_op addcdiv_op = {
    .derivative = {"AddcdivBackward0", addcdiv_grad},
    .function = TL_MAP_ADDCDIV,
    .refuses = TL_INTEGRAL,
    .uses = {0, TL_USES_Z, TL_USES_Y | TL_USES_Z},
};

tl_tensor *tl_addcdiv(tl_tensor *input, tl_tensor *tensor1, tl_tensor *tensor2, double value)
{
    TL_OPERATOR("addcdiv");
    TL_AUTOCAST(&input, &tensor1, &tensor2);
    return TL_RESULT(tl_elementwise(&addcdiv_op, TL_TENSORS(input, tensor1, tensor2), value, 0));
}

tl_tensor *tl_addcdiv_(tl_tensor *input, tl_tensor *tensor1, tl_tensor *tensor2, double value)
{
    TL_OPERATOR("addcdiv_");
    return TL_RESULT(
        tl_elementwise_into(input, &addcdiv_op, TL_TENSORS(input, tensor1, tensor2), value, 0));
}

static const tl_elementwise_op floor_div_op = {
    .derivative = {"DivBackward1", tl_flat_grad},
    .function = TL_MAP_FLOOR_DIV,
    .refuses = TL_BOOLEAN,
};

static const tl_elementwise_op trunc_div_op = {
    .derivative = {"DivBackward1", tl_flat_grad},
    .function = TL_MAP_TRUNC_DIV,
    .refuses = TL_BOOLEAN,
};

static tl_tensor *remainder_grad(const tl_backward_context *ctx, int input)
{
    return input == 0 ? ctx->grad
                      : tl_neg(tl_mul(ctx->grad, tl_floor_divide(ctx->saved[TL_SAVED_X],
                                                                 ctx->saved[TL_SAVED_Y])));
}

static const tl_elementwise_op remainder_op = {
    .derivative = {"RemainderBackward0", remainder_grad},
    .function = TL_MAP_REMAINDER,
    .refuses = TL_BOOLEAN,
    .uses = {0, TL_USES_X | TL_USES_Y},
};

static tl_tensor *fmod_grad(const tl_backward_context *ctx, int input)
{
    return input == 0 ? ctx->grad
                      : tl_neg(tl_mul(ctx->grad, tl_div_rounded(ctx->saved[TL_SAVED_X],
                                                                ctx->saved[TL_SAVED_Y], "trunc")));
}

static const tl_elementwise_op fmod_op = {
    .derivative = {"FmodBackward0", fmod_grad},
    .function = TL_MAP_FMOD,
    .refuses = TL_BOOLEAN,
    .uses = {0, TL_USES_X | TL_USES_Y},
};

static tl_status check_divisor(tl_tensor *input, tl_tensor *other)
{
    if (!TL_PRESENT(input, other))
        return tl_failure();
    if (tl_is_floating(tl_result_dtype(TL_TENSORS(input, other))) || input->numel == 0)
        return TL_OK;
    if (tl_is_queued(other))
        return tl_refuse_later(tl_logical_not(other),
                               "ZeroDivisionError: the integer divisor holds a zero");
    bool is_safe;
    TL_TRY(tl_read_bool(tl_all(other, TL_NO_INTS, false), &is_safe));
    return is_safe
               ? TL_OK
               : tl_fail(TL_ERR_ARGUMENT, "ZeroDivisionError: the integer divisor %s holds a zero",
                         tl_shape_string(other).text);
}

static tl_tensor *divide(const tl_elementwise_op *op, tl_tensor *input, tl_tensor *other)
{
    return !op || check_divisor(input, other) ? NULL : tl_binary(op, input, other);
}

static tl_tensor *divide_in_place(const tl_elementwise_op *op, tl_tensor *input, tl_tensor *other)
{
    return !op || check_divisor(input, other) ? NULL : tl_binary_in_place(op, input, other);
}

static const tl_elementwise_op *rounding_named(const char *mode)
{
    if (strcmp(mode, "floor") == 0)
        return &floor_div_op;
    if (strcmp(mode, "trunc") == 0)
        return &trunc_div_op;
    return tl_fail_null(TL_ERR_ARGUMENT,
                        "rounding_mode is \"%s\", but must be \"floor\" or \"trunc\"", mode);
}

tl_tensor *tl_div_rounded(tl_operand *input, tl_operand *other, const char *rounding_mode)
{
    TL_OPERATOR("div");
    return TL_RESULT(rounding_mode ? divide(rounding_named(rounding_mode), input, other)
                                   : tl_div(input, other));
}

tl_tensor *tl_div_rounded_(tl_tensor *input, tl_operand *other, const char *rounding_mode)
{
    TL_OPERATOR("div_");
    return TL_RESULT(rounding_mode ? divide_in_place(rounding_named(rounding_mode), input, other)
                                   : tl_div_(input, other));
}

tl_tensor *tl_floor_divide(tl_operand *input, tl_operand *other)
{
    TL_OPERATOR("floor_divide");
    return TL_RESULT(divide(&floor_div_op, input, other));
}

tl_tensor *tl_floor_divide_(tl_tensor *input, tl_operand *other)
{
    TL_OPERATOR("floor_divide_");
    return TL_RESULT(divide_in_place(&floor_div_op, input, other));
}

tl_tensor *tl_remainder(tl_operand *input, tl_operand *other)
{
    TL_OPERATOR("remainder");
    return TL_RESULT(divide(&remainder_op, input, other));
}

tl_tensor *tl_remainder_(tl_tensor *input, tl_operand *other)
{
    TL_OPERATOR("remainder_");
    return TL_RESULT(divide_in_place(&remainder_op, input, other));
}

tl_tensor *tl_fmod(tl_tensor *input, tl_operand *other)
{
    TL_OPERATOR("fmod");
    return TL_RESULT(divide(&fmod_op, input, other));
}

tl_tensor *tl_fmod_(tl_tensor *input, tl_operand *other)
{
    TL_OPERATOR("fmod_");
    return TL_RESULT(divide_in_place(&fmod_op, input, other));
}
