/* Operators that choose, for each element, among their operands. */
#include <float.h>

#include "ops/common/elementwise.h"
#include "ops/common/result_layout.h"
#include "ops/index/overlapping.h"

static tl_tensor *where_grad(const tl_backward_context *ctx, int input)
{
    return input == 0 ? tl_where(ctx->saved[TL_SAVED_X], ctx->grad, tl_number(0))
                      : tl_where(ctx->saved[TL_SAVED_X], tl_number(0), ctx->grad);
}

static const tl_elementwise_op where_op = {
    .derivative = {"WhereBackward0", where_grad},
    .function = TL_MAP_WHERE,
    .gives = TL_GIVES_CHOICE,
    .uses = {0, TL_USES_X, TL_USES_X},
    .edges = {2, {1, 2}},
};

static tl_tensor *masked_fill_grad(const tl_backward_context *ctx, int input)
{
    return where_grad(ctx, 1 - input);
}

/* The operands are those of `where`: the mask, the value and the input. */
static const tl_elementwise_op fill_with_number_op = {
    .derivative = {"MaskedFillBackward0", masked_fill_grad},
    .function = TL_MAP_WHERE,
    .gives = TL_GIVES_CHOICE,
    .uses = {0, TL_USES_X, TL_USES_X},
    .edges = {1, {2}},
};

static const tl_elementwise_op fill_with_tensor_op = {
    .derivative = {"MaskedFillBackward1", masked_fill_grad},
    .function = TL_MAP_WHERE,
    .gives = TL_GIVES_CHOICE,
    .uses = {0, TL_USES_X, TL_USES_X},
    .edges = {2, {2, 1}},
};

static const tl_elementwise_op *fill_op(const tl_operand *value)
{
    return value->is_number ? &fill_with_number_op : &fill_with_tensor_op;
}

/* An integer that is chosen must fit the result, or it would wrap. */
static tl_status check_candidate(tl_tensor *candidate, tl_tensor *rival)
{
    if (!TL_PRESENT(candidate, rival))
        return tl_failure();
    return candidate->is_number
               ? tl_check_fill_value(candidate, tl_result_dtype(TL_TENSORS(candidate, rival)))
               : TL_OK;
}

tl_tensor *tl_where(tl_tensor *condition, tl_operand *input, tl_operand *other)
{
    TL_OPERATOR("where");
    /* Older programs keep masks in uint8. */
    if (tl_dtype_of(condition) != TL_U8 && tl_check_kind(condition, "the condition", TL_BOOLEAN))
        return NULL;
    if (check_candidate(input, other) || check_candidate(other, input))
        return NULL;
    return TL_RESULT(tl_elementwise(&where_op, TL_TENSORS(condition, input, other), 0, 0));
}

static tl_tensor *mask_filling(tl_tensor *input, tl_tensor *mask, tl_tensor *value)
{
    if (!TL_PRESENT(input, mask, value) || tl_check_kind(mask, "the mask", TL_BOOLEAN) ||
        tl_check_fill_value(value, input->dtype))
        return NULL;
    return tl_cast(value, input->dtype);
}

tl_tensor *tl_masked_fill_any_layout(tl_tensor *input, tl_tensor *mask, tl_operand *value)
{
    tl_tensor *filling = mask_filling(input, mask, value);
    return filling ? tl_elementwise(fill_op(value), TL_TENSORS(mask, filling, input), 0, 0) : NULL;
}

tl_tensor *tl_masked_fill(tl_tensor *input, tl_tensor *mask, tl_operand *value)
{
    TL_OPERATOR("masked_fill");
    return TL_RESULT(tl_in_row_major(tl_masked_fill_any_layout(input, mask, value)));
}

tl_tensor *tl_masked_fill_(tl_tensor *input, tl_tensor *mask, tl_operand *value)
{
    TL_OPERATOR("masked_fill_");
    tl_tensor *filling = mask_filling(input, mask, value);
    if (filling && tl_overlaps_itself(&input->layout))
        return TL_RESULT(tl_fill_overlapping(input, mask, filling));
    return filling ? TL_RESULT(tl_elementwise_into(input, fill_op(value),
                                                   TL_TENSORS(mask, filling, input), 0, 0))
                   : NULL;
}

/* The gradient where the operand is the one chosen, half of it in a tie, and zero elsewhere. */
static tl_tensor *share_unless_less(tl_tensor *grad, tl_tensor *x, tl_tensor *y)
{
    if (!tl_is_recording() && x->dtype == grad->dtype && y->dtype == grad->dtype)
        return tl_map((tl_map_params){TL_MAP_MAXIMUM_GRAD}, TL_TENSORS(grad, x, y));
    tl_tensor *shared = tl_where(tl_eq(x, y), tl_mul(grad, tl_number(0.5)), grad);
    return tl_where(tl_lt(x, y), tl_number(0), shared);
}

static tl_tensor *maximum_grad(const tl_backward_context *ctx, int input)
{
    return share_unless_less(ctx->grad, ctx->saved[TL_SAVED_X + input],
                             ctx->saved[TL_SAVED_Y - input]);
}

static const tl_elementwise_op maximum_op = {
    .derivative = {"MaximumBackward0", maximum_grad},
    .function = TL_MAP_MAXIMUM,
    .uses = {TL_USES_X | TL_USES_Y, TL_USES_X | TL_USES_Y},
};

tl_tensor *tl_maximum(tl_tensor *input, tl_tensor *other)
{
    TL_OPERATOR("maximum");
    return TL_RESULT(tl_binary(&maximum_op, input, other));
}

static tl_tensor *minimum_grad(const tl_backward_context *ctx, int input)
{
    return maximum_grad(ctx, 1 - input);
}

static const tl_elementwise_op minimum_op = {
    .derivative = {"MinimumBackward0", minimum_grad},
    .function = TL_MAP_MINIMUM,
    .uses = {TL_USES_X | TL_USES_Y, TL_USES_X | TL_USES_Y},
};

tl_tensor *tl_minimum(tl_tensor *input, tl_tensor *other)
{
    TL_OPERATOR("minimum");
    return TL_RESULT(tl_binary(&minimum_op, input, other));
}

static tl_tensor *skipping_nan(const tl_elementwise_op *op, tl_tensor *input, tl_tensor *other)
{
    tl_tensor *y = tl_where(tl_isnan(input), other, tl_binary(op, input, other));
    return tl_laid_out_for(tl_where(tl_isnan(other), input, y), TL_TENSORS(input, other));
}

tl_tensor *tl_fmax(tl_tensor *input, tl_tensor *other)
{
    TL_OPERATOR("fmax");
    return TL_RESULT(skipping_nan(&maximum_op, input, other));
}

tl_tensor *tl_fmin(tl_tensor *input, tl_tensor *other)
{
    TL_OPERATOR("fmin");
    return TL_RESULT(skipping_nan(&minimum_op, input, other));
}

/* The gradient is zero exactly at a bound that is a number, as for relu at 0. */
static tl_tensor *number_bound_grad(const tl_backward_context *ctx, int input)
{
    bool is_min = tl_params_of(ctx)->function == TL_MAP_MAXIMUM;
    tl_tensor *is_free = (is_min ? tl_gt : tl_lt)(ctx->saved[TL_SAVED_X], ctx->saved[TL_SAVED_Y]);
    return tl_where(is_free, ctx->grad, tl_number(0));
}

static const tl_elementwise_op clamp_min_op = {
    .derivative = {"ClampBackward1", number_bound_grad},
    .function = TL_MAP_MAXIMUM,
    .uses = {TL_USES_X | TL_USES_Y},
    .skips_last_number = true,
};

static const tl_elementwise_op clamp_max_op = {
    .derivative = {"ClampBackward1", number_bound_grad},
    .function = TL_MAP_MINIMUM,
    .uses = {TL_USES_X | TL_USES_Y},
    .skips_last_number = true,
};

static tl_tensor *between_grad(const tl_backward_context *ctx, int input)
{
    const tl_map_params *bounds = tl_params_of(ctx);
    tl_tensor *x = ctx->saved[TL_SAVED_X];
    if (!tl_is_recording() && !tl_is_half(x->dtype))
        return tl_map((tl_map_params){TL_MAP_CLAMP_GRAD, bounds->a, bounds->b},
                      TL_TENSORS(ctx->grad, x));
    tl_tensor *is_free =
        tl_logical_and(tl_gt(x, tl_number(bounds->a)), tl_lt(x, tl_number(bounds->b)));
    return tl_where(is_free, ctx->grad, tl_number(0));
}

static const tl_elementwise_op between_op = {
    .derivative = {"ClampBackward1", between_grad},
    .function = TL_MAP_HARDTANH,
    .uses = {TL_USES_X},
};

/* Whether the bounds can be the parameters of one kernel, which are doubles. */
static bool clamps_in_one_pass(tl_tensor *input, tl_tensor *min, tl_tensor *max)
{
    return tl_exists(input) && tl_exists(min) && tl_exists(max) && !input->is_number &&
           min->is_number && max->is_number && -0x1p53 < tl_item(min) &&
           tl_item(min) <= tl_item(max) && tl_item(max) < 0x1p53 &&
           tl_result_dtype(TL_TENSORS(input, min, max)) == input->dtype;
}

static bool is_tensor_bound(const tl_tensor *bound)
{
    return tl_exists(bound) && !bound->is_number;
}

static const tl_elementwise_op *op_for_min(const tl_tensor *min)
{
    return is_tensor_bound(min) ? &maximum_op : &clamp_min_op;
}

static const tl_elementwise_op *op_for_max(const tl_tensor *max)
{
    return is_tensor_bound(max) ? &minimum_op : &clamp_max_op;
}

/* A minimum below the dtype's range, or a maximum above it, has no effect and is allowed. */
static tl_status check_bounds(tl_tensor *input, tl_tensor *min, tl_tensor *max)
{
    if (min == TL_NONE && max == TL_NONE)
        return tl_fail(TL_ERR_ARGUMENT, "needs at least one of min and max");
    if (tl_exists(min) && min->is_number && tl_item(min) > 0)
        TL_TRY(check_candidate(min, input));
    if (tl_exists(max) && max->is_number && tl_item(max) < 0)
        TL_TRY(check_candidate(max, input));
    return TL_OK;
}

static tl_tensor *clamp(tl_tensor *input, tl_tensor *min, tl_tensor *max)
{
    if (clamps_in_one_pass(input, min, max))
        return tl_elementwise(&between_op, TL_TENSORS(input), tl_item(min), tl_item(max));
    tl_tensor *raised = min == TL_NONE ? input : tl_binary(op_for_min(min), input, min);
    tl_tensor *y = max == TL_NONE ? raised : tl_binary(op_for_max(max), raised, max);
    if (!is_tensor_bound(min) || !is_tensor_bound(max) || !tl_requires_grad(y))
        return y;
    /* Bounds that are equal do not share the gradient. */
    tl_tensor *chosen = tl_where(tl_lt(input, min), min, tl_where(tl_gt(input, max), max, input));
    return tl_where(tl_eq(min, max), tl_cast(chosen, y->dtype), y);
}

tl_tensor *tl_clamp(tl_tensor *input, tl_operand *min, tl_operand *max)
{
    TL_OPERATOR("clamp");
    if (check_bounds(input, min, max))
        return NULL;
    return TL_RESULT(tl_laid_out_for(
        clamp(input, min, max), TL_TENSORS(input, tl_none_if_number(min), tl_none_if_number(max))));
}

tl_tensor *tl_clamp_(tl_tensor *input, tl_operand *min, tl_operand *max)
{
    TL_OPERATOR("clamp_");
    if (check_bounds(input, min, max))
        return NULL;
    if (min == TL_NONE || max == TL_NONE) {
        const tl_elementwise_op *op = max == TL_NONE ? op_for_min(min) : op_for_max(max);
        return TL_RESULT(tl_binary_in_place(op, input, max == TL_NONE ? min : max));
    }
    if (clamps_in_one_pass(input, min, max))
        return TL_RESULT(
            tl_elementwise_into(input, &between_op, TL_TENSORS(input), tl_item(min), tl_item(max)));
    tl_tensor *source = tl_old_value(input, TL_TENSORS(min, max));
    if (is_tensor_bound(min) && is_tensor_bound(max))
        return TL_RESULT(tl_overwrite(input, clamp(source, min, max)));
    /* The minimum is applied out of place, so that an invalid maximum leaves the input
     * unchanged. */
    return TL_RESULT(tl_elementwise_into(input, op_for_max(max),
                                         TL_TENSORS(clamp(source, min, TL_NONE), max), 0, 0));
}

static double largest_finite(tl_dtype dtype)
{
    return dtype == TL_F64    ? DBL_MAX
           : dtype == TL_F32  ? FLT_MAX
           : dtype == TL_BF16 ? 0x1.FEp127
                              : 0x1.FFCp15;
}

tl_tensor *tl_nan_to_num(tl_tensor *input, tl_optional_real nan, tl_optional_real posinf,
                         tl_optional_real neginf)
{
    TL_OPERATOR("nan_to_num");
    if (!tl_is_floating_point(input))
        return TL_RESULT(tl_clone(input, TL_PRESERVE_FORMAT));
    double largest = largest_finite(input->dtype);
    tl_tensor *x = tl_where(tl_isnan(input), tl_number(nan.given ? nan.value : 0), input);
    x = tl_where(tl_isposinf(input), tl_number(posinf.given ? posinf.value : largest), x);
    x = tl_where(tl_isneginf(input), tl_number(neginf.given ? neginf.value : -largest), x);
    return TL_RESULT(tl_laid_out_like(x, input));
}

tl_tensor *tl_nan_to_num_(tl_tensor *input, tl_optional_real nan, tl_optional_real posinf,
                          tl_optional_real neginf)
{
    TL_OPERATOR("nan_to_num_");
    return TL_RESULT(tl_overwrite(
        input, tl_nan_to_num(tl_old_value(input, TL_NO_TENSORS), nan, posinf, neginf)));
}
