/* Sums, differences and products. */
#include "kernel/gate.h"
#include "ops/common/elementwise.h"
#include "ops/common/result_layout.h"

static const tl_elementwise_op add_op = {
    .derivative = {"AddBackward0", tl_pass_grad},
    .function = TL_MAP_ADD,
};

tl_tensor *tl_add(tl_operand *input, tl_operand *other)
{
    TL_OPERATOR("add");
    return TL_RESULT(tl_binary(&add_op, input, other));
}

tl_tensor *tl_add_(tl_tensor *input, tl_operand *other)
{
    TL_OPERATOR("add_");
    return TL_RESULT(tl_binary_in_place(&add_op, input, other));
}

static tl_tensor *sub_grad(const tl_backward_context *ctx, int input)
{
    return input == 0 ? ctx->grad : tl_neg(ctx->grad);
}

static const tl_elementwise_op sub_op = {
    .derivative = {"SubBackward0", sub_grad},
    .function = TL_MAP_SUB,
};

/* Bools are refused: `1 - mask` is usually meant as "not", but its integer result would index
 * rows. */
static tl_status check_subtraction(const tl_tensor *input, const tl_tensor *other)
{
    if (tl_exists(input) && tl_exists(other) &&
        (input->dtype == TL_BOOL || other->dtype == TL_BOOL))
        return tl_fail(TL_ERR_DTYPE,
                       "got %s and %s, but is not defined for bool: invert a mask with ~ or "
                       "logical_not(), or convert it first",
                       tl_dtype_name(input->dtype), tl_dtype_name(other->dtype));
    return TL_OK;
}

tl_tensor *tl_sub(tl_operand *input, tl_operand *other)
{
    TL_OPERATOR("sub");
    return check_subtraction(input, other) ? NULL : TL_RESULT(tl_binary(&sub_op, input, other));
}

tl_tensor *tl_sub_(tl_tensor *input, tl_operand *other)
{
    TL_OPERATOR("sub_");
    return check_subtraction(input, other) ? NULL
                                           : TL_RESULT(tl_binary_in_place(&sub_op, input, other));
}

static tl_tensor *add_scaled_grad(const tl_backward_context *ctx, int input)
{
    return input == 0 ? ctx->grad : tl_mul(ctx->grad, tl_number(tl_params_of(ctx)->a));
}

static const tl_elementwise_op add_scaled_op = {
    .derivative = {"AddBackward0", add_scaled_grad},
    .function = TL_MAP_ADD_SCALED,
};

/* input + alpha * other, or its difference, written to `target` unless that is TL_NONE. */
static tl_tensor *add_multiple(tl_tensor *target, tl_tensor *input, tl_tensor *other,
                               tl_tensor *alpha, bool subtracts)
{
    if (!TL_PRESENT(input, other, alpha) || (subtracts && check_subtraction(input, other)))
        return NULL;
    if (alpha->layout.ndim > 0)
        return tl_fail_null(TL_ERR_TYPE, "alpha has shape %s, but must be a number",
                            tl_shape_string(alpha).text);
    tl_dtype common = tl_result_dtype(TL_TENSORS(input, other));
    bool is_real = tl_is_floating(common);
    if (!is_real && tl_check_kind(alpha, "for integer operands, alpha", TL_INTEGRAL))
        return NULL;
    const tl_elementwise_op *op = subtracts ? &sub_op : &add_op;
    double factor = 0;
    if (is_real && alpha->is_number) {
        op = &add_scaled_op;
        factor = subtracts ? -tl_item(alpha) : tl_item(alpha);
    } else {
        other = tl_cast(tl_mul(tl_cast(other, common), alpha), common);
    }
    return target == TL_NONE ? tl_elementwise(op, TL_TENSORS(input, other), factor, 0)
                             : tl_elementwise_into(target, op, TL_TENSORS(input, other), factor, 0);
}

tl_tensor *tl_add_scaled(tl_operand *input, tl_operand *other, tl_operand *alpha)
{
    TL_OPERATOR("add");
    return TL_RESULT(add_multiple(TL_NONE, input, other, alpha, false));
}

tl_tensor *tl_add_scaled_(tl_tensor *input, tl_operand *other, tl_operand *alpha)
{
    TL_OPERATOR("add_");
    return TL_RESULT(add_multiple(input, input, other, alpha, false));
}

tl_tensor *tl_sub_scaled(tl_operand *input, tl_operand *other, tl_operand *alpha)
{
    TL_OPERATOR("sub");
    return TL_RESULT(add_multiple(TL_NONE, input, other, alpha, true));
}

tl_tensor *tl_sub_scaled_(tl_tensor *input, tl_operand *other, tl_operand *alpha)
{
    TL_OPERATOR("sub_");
    return TL_RESULT(add_multiple(input, input, other, alpha, true));
}

/* Whether `gate`, which broadcasts against `x`, scales each channel: of each sample, or of all. */
static bool is_gate_of(const tl_tensor *gate, const tl_tensor *x)
{
    const tl_layout *a = &gate->layout, *b = &x->layout;
    int missing = b->ndim - a->ndim;
    if (b->ndim < 3 || missing < 0 || missing > 1 || gate->dtype != x->dtype)
        return false;
    int64_t samples = missing ? 1 : a->shape[0], channels = a->shape[1 - missing];
    return channels == b->shape[1] && (samples == 1 || samples == b->shape[0]) &&
           gate->numel == samples * channels && b->shape[0] * channels < x->numel;
}

/* The engine sums `dgate` over the samples that share a gate. */
static tl_status gate_grads(const tl_backward_context *ctx, int gate_input)
{
    tl_tensor *gate = ctx->saved[TL_SAVED_X + gate_input], *x = ctx->saved[TL_SAVED_Y - gate_input];
    if (!is_gate_of(gate, x))
        return TL_ERR_UNSUPPORTED;
    tl_dims planes = tl_dims_of(tl_shape_of(x));
    for (int dim = 2; dim < planes.count; dim++)
        planes.values[dim] = 1;
    gate = tl_expand(gate, tl_dims_ints(&planes));
    tl_tensor *dx = ctx->owns_grad ? ctx->grad : tl_new_like(ctx->grad, x->dtype);
    tl_tensor *dgate = tl_new_on_device_of(x, x->dtype, tl_dims_ints(&planes));
    ctx->results[gate_input] = dgate;
    ctx->results[1 - gate_input] = dx;
    return tl_launch_named(
        TL_KERNEL_GATE_GRAD, tl_compute_dtype(x->dtype),
        TL_TENSORS([TL_GATE_DX] = dx, [TL_GATE_DGATE] = dgate, [TL_GATE_DY] = ctx->grad,
                   [TL_GATE_X] = x, [TL_GATE_GATE] = gate),
        NULL);
}

static tl_status mul_grads(const tl_backward_context *ctx)
{
    if (ctx->needs[0] && ctx->needs[1] && !tl_is_recording()) {
        tl_status status =
            gate_grads(ctx, ctx->saved[TL_SAVED_Y]->numel < ctx->saved[TL_SAVED_X]->numel);
        if (status != TL_ERR_UNSUPPORTED)
            return status;
    }
    for (int input = 0; input < 2; input++)
        if (ctx->needs[input])
            TL_TRY(tl_status_of(ctx->results[input] =
                                    tl_mul(ctx->grad, ctx->saved[TL_SAVED_Y - input])));
    return TL_OK;
}

static const tl_elementwise_op mul_op = {
    .derivative = {"MulBackward0", .grads = mul_grads},
    .function = TL_MAP_MUL,
    .is_cheap = true,
    .uses = {TL_USES_Y, TL_USES_X},
};

tl_tensor *tl_mul(tl_operand *input, tl_operand *other)
{
    TL_OPERATOR("mul");
    return TL_RESULT(tl_binary(&mul_op, input, other));
}

tl_tensor *tl_mul_(tl_tensor *input, tl_operand *other)
{
    TL_OPERATOR("mul_");
    return TL_RESULT(tl_binary_in_place(&mul_op, input, other));
}

static tl_tensor *lerp_grad(const tl_backward_context *ctx, int input)
{
    if (input == 2)
        return tl_mul(ctx->grad, tl_sub(ctx->saved[TL_SAVED_Y], ctx->saved[TL_SAVED_X]));
    tl_tensor *weight = tl_bool_as_integer(ctx->saved[TL_SAVED_Z]);
    return tl_mul(ctx->grad, input == 0 ? tl_sub(tl_number(1), weight) : weight);
}

static const tl_elementwise_op lerp_op = {
    .derivative = {"LerpBackward0", lerp_grad},
    .function = TL_MAP_LERP,
    .uses = {TL_USES_Z, TL_USES_Z, TL_USES_X | TL_USES_Y},
    .skips_last_number = true,
};

static tl_status check_ends(tl_tensor *input, tl_tensor *end)
{
    TL_TRY(tl_check_kind(input, "input", TL_FLOATING));
    return tl_check_kind(end, "end", TL_FLOATING);
}

tl_tensor *tl_lerp(tl_tensor *input, tl_tensor *end, tl_operand *weight)
{
    TL_OPERATOR("lerp");
    if (check_ends(input, end))
        return NULL;
    tl_tensor *y = tl_elementwise(&lerp_op, TL_TENSORS(input, end, weight), 0, 0);
    return TL_RESULT(tl_laid_out_for(y, TL_TENSORS(input, end, tl_none_if_number(weight))));
}

tl_tensor *tl_lerp_(tl_tensor *input, tl_tensor *end, tl_operand *weight)
{
    TL_OPERATOR("lerp_");
    if (check_ends(input, end))
        return NULL;
    return TL_RESULT(tl_elementwise_into(input, &lerp_op, TL_TENSORS(input, end, weight), 0, 0));
}

static tl_tensor *addcmul_grad(const tl_backward_context *ctx, int input)
{
    if (input == 0)
        return ctx->grad;
    return tl_mul(tl_mul(ctx->grad, tl_number(tl_params_of(ctx)->a)),
                  input == 1 ? ctx->saved[TL_SAVED_Z] : ctx->saved[TL_SAVED_Y]);
}

static const tl_elementwise_op addcmul_op = {
    .derivative = {"AddcmulBackward0", addcmul_grad},
    .function = TL_MAP_ADDCMUL,
    .refuses = TL_BOOLEAN,
    .uses = {0, TL_USES_Z, TL_USES_Y},
};

static bool are_integers(tl_tensors operands)
{
    return tl_all_present(operands) && tl_kind_of(tl_result_dtype(operands)) == TL_INTEGER;
}

static tl_tensor *integer_term(tl_tensor *tensor1, tl_tensor *tensor2, double value,
                               tl_tensor *input)
{
    tl_dtype dtype = tl_result_dtype(TL_TENSORS(input, tensor1, tensor2));
    tl_tensor *product = tl_mul(tl_cast(tensor1, dtype), tl_cast(tensor2, dtype));
    return tl_mul(product, tl_integer(tl_real_to_integer(value)));
}

tl_tensor *tl_addcmul(tl_tensor *input, tl_tensor *tensor1, tl_tensor *tensor2, double value)
{
    TL_OPERATOR("addcmul");
    TL_AUTOCAST(&input, &tensor1, &tensor2);
    if (are_integers(TL_TENSORS(input, tensor1, tensor2)))
        return TL_RESULT(tl_add(input, integer_term(tensor1, tensor2, value, input)));
    return TL_RESULT(tl_elementwise(&addcmul_op, TL_TENSORS(input, tensor1, tensor2), value, 0));
}

tl_tensor *tl_addcmul_(tl_tensor *input, tl_tensor *tensor1, tl_tensor *tensor2, double value)
{
    TL_OPERATOR("addcmul_");
    if (are_integers(TL_TENSORS(input, tensor1, tensor2)))
        return TL_RESULT(tl_add_(input, integer_term(tensor1, tensor2, value, input)));
    return TL_RESULT(
        tl_elementwise_into(input, &addcmul_op, TL_TENSORS(input, tensor1, tensor2), value, 0));
}
