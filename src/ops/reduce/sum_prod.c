/* Sums, products and counts. */
#include "ops/common/result_layout.h"
#include "ops/reduce/reduction.h"

static tl_tensor *sum_grad(const tl_backward_context *ctx, int input)
{
    return tl_expand(tl_unreduce(ctx, ctx->grad), tl_input_shape(ctx, input));
}

static tl_tensor *mean_grad(const tl_backward_context *ctx, int input)
{
    const tl_reduction *plan = ctx->args;
    tl_tensor *share = tl_div(ctx->grad, tl_number((double)plan->count));
    return tl_expand(tl_unreduce(ctx, share), tl_input_shape(ctx, input));
}

static const tl_derivative sum_derivative = {"SumBackward0", sum_grad};
static const tl_derivative mean_derivative = {"MeanBackward0", mean_grad};

tl_tensor *tl_sum_over(tl_tensor *input, tl_ints dim, bool keepdim, tl_dtype dtype)
{
    TL_OPERATOR("sum");
    TL_AUTOCAST_RESULT(input, &dtype);
    tl_reduction plan;
    if (tl_plan_reduction(input, dim, keepdim, &plan))
        return NULL;
    input = tl_accumulation_input(input, &dtype);
    return TL_RESULT(tl_record(tl_reduce(input, &plan, TL_REDUCE_SUM, dtype),
                               &(tl_node_spec){&sum_derivative, TL_TENSORS(input), TL_ARGS(plan)}));
}

tl_tensor *tl_mean_over(tl_tensor *input, tl_ints dim, bool keepdim, tl_dtype dtype)
{
    TL_OPERATOR("mean");
    tl_reduction plan;
    if (tl_plan_reduction(input, dim, keepdim, &plan))
        return NULL;
    dtype = dtype ? dtype : input->dtype;
    if (!tl_is_floating(dtype))
        return tl_fail_null(TL_ERR_DTYPE, "got %s, but needs a floating point input or dtype",
                            tl_dtype_name(dtype));
    input = tl_accumulation_input(input, &dtype);
    return TL_RESULT(
        tl_record(tl_reduce(input, &plan, TL_REDUCE_MEAN, dtype),
                  &(tl_node_spec){&mean_derivative, TL_TENSORS(input), TL_ARGS(plan)}));
}

tl_tensor *tl_sum(tl_tensor *input)
{
    TL_OPERATOR("sum");
    tl_dtype dtype = TL_DTYPE_AUTO;
    TL_AUTOCAST_RESULT(input, &dtype);
    return TL_RESULT(tl_sum_over(input, TL_NO_INTS, false, dtype));
}

tl_tensor *tl_mean(tl_tensor *input)
{
    TL_OPERATOR("mean");
    return TL_RESULT(tl_mean_over(input, TL_NO_INTS, false, TL_DTYPE_AUTO));
}

tl_tensor *tl_nansum(tl_tensor *input, tl_ints dim, bool keepdim, tl_dtype dtype)
{
    TL_OPERATOR("nansum");
    return TL_RESULT(tl_sum_over(tl_masked_fill_any_layout(input, tl_isnan(input), tl_integer(0)),
                                 dim, keepdim, dtype));
}

tl_tensor *tl_nanmean(tl_tensor *input, tl_ints dim, bool keepdim, tl_dtype dtype)
{
    TL_OPERATOR("nanmean");
    tl_tensor *x = dtype ? tl_cast(input, dtype) : input;
    if (tl_check_kind(input, "input", TL_FLOATING) || tl_check_kind(x, "dtype", TL_FLOATING))
        return NULL;
    tl_tensor *count = tl_sum_over(tl_eq(x, x), dim, keepdim, TL_I64);
    return TL_RESULT(tl_cast(tl_div(tl_nansum(tl_widen(x), dim, keepdim, TL_DTYPE_AUTO), count),
                             tl_dtype_of(x)));
}

tl_tensor *tl_sum_to_size(tl_tensor *input, tl_ints size)
{
    TL_OPERATOR("sum_to_size");
    if (!TL_PRESENT(input) || tl_check_ints(size, "the shape"))
        return NULL;
    if (!tl_broadcasts_to(size, tl_shape_of(input)))
        return tl_fail_null(TL_ERR_SHAPE, "size %s does not broadcast to input %s",
                            tl_ints_string(size).text, tl_shape_string(input).text);
    int added = input->layout.ndim - size.count;
    tl_dims dims = {0};
    for (int dim = 0; dim < input->layout.ndim; dim++)
        if (dim < added || size.values[dim - added] != input->layout.shape[dim])
            dims.values[dims.count++] = dim;
    if (dims.count == 0 && size.count > 0)
        return TL_RESULT(input);
    bool only_leading = dims.count == added;
    tl_dtype dtype = TL_DTYPE_AUTO;
    TL_AUTOCAST_RESULT(input, &dtype);
    tl_tensor *sum = tl_sum_over(input, tl_dims_ints(&dims), !only_leading, dtype);
    return TL_RESULT(only_leading || added == 0 ? sum : tl_reshape_result(sum, size));
}

/* Halves the dimension with each multiplication. Unlike result / x, its derivatives of every
 * order hold where an element is zero. The dimension goes first, so that each half is dense. */
static tl_tensor *product_by_halves(tl_tensor *factors, int dim)
{
    factors = tl_contiguous(tl_movedim(factors, TL_INTS(dim), TL_INTS(0)), TL_CONTIGUOUS_FORMAT);
    for (int64_t count; factors && (count = factors->layout.shape[0]) > 1;) {
        tl_tensors parts = tl_split(factors, count / 2, 0);
        tl_tensor *pairs = parts.items ? tl_mul(parts.items[0], parts.items[1]) : NULL;
        factors = pairs && count % 2 ? tl_cat(TL_TENSORS(pairs, parts.items[2]), 0) : pairs;
    }
    return tl_movedim(factors, TL_INTS(0), TL_INTS(dim));
}

tl_tensor *tl_prod_over(tl_tensor *input, tl_ints dim, bool keepdim, tl_dtype dtype)
{
    TL_OPERATOR("prod");
    TL_AUTOCAST_RESULT(input, &dtype);
    tl_reduction plan;
    if (tl_plan_reduction(input, dim, keepdim, &plan))
        return NULL;
    tl_tensor *factors = tl_accumulation_input(input, &dtype);
    if (!tl_would_record(TL_TENSORS(factors)))
        return TL_RESULT(tl_reduce(factors, &plan, TL_REDUCE_PRODUCT, dtype));
    if (plan.count == 0)
        return TL_RESULT(tl_add(tl_sum_over(factors, dim, keepdim, dtype), tl_integer(1)));
    factors = tl_cast(factors, tl_compute_dtype(dtype));
    for (int axis = 0; axis < input->layout.ndim; axis++)
        factors = plan.dims >> axis & 1 ? product_by_halves(factors, axis) : factors;
    return TL_RESULT(tl_sum_over(factors, dim, keepdim, dtype));
}

static tl_tensor *count_nonzero(tl_tensor *input, tl_ints dim, bool keepdim, tl_reduction *plan)
{
    return tl_plan_reduction(input, dim, keepdim, plan)
               ? NULL
               : tl_reduce(input, plan, TL_REDUCE_COUNT_NONZERO, TL_I64);
}

tl_tensor *tl_count_nonzero(tl_tensor *input, tl_ints dim)
{
    TL_OPERATOR("count_nonzero");
    return TL_RESULT(count_nonzero(input, dim, false, &(tl_reduction){0}));
}

/* Masks of uint8 stay uint8. */
static tl_tensor *as_mask_like(tl_tensor *truth, const tl_tensor *input)
{
    return tl_dtype_of(input) == TL_U8 ? tl_cast(truth, TL_U8) : truth;
}

static bool reduces_nothing(tl_ints dim)
{
    return dim.values && dim.count == 0;
}

static tl_tensor *nonzero_mask(tl_tensor *input)
{
    return tl_in_row_major(as_mask_like(tl_ne(input, tl_integer(0)), input));
}

tl_tensor *tl_any(tl_tensor *input, tl_ints dim, bool keepdim)
{
    TL_OPERATOR("any");
    if (reduces_nothing(dim))
        return TL_RESULT(nonzero_mask(input));
    tl_tensor *count = count_nonzero(input, dim, keepdim, &(tl_reduction){0});
    return TL_RESULT(as_mask_like(tl_gt(count, tl_integer(0)), input));
}

tl_tensor *tl_all(tl_tensor *input, tl_ints dim, bool keepdim)
{
    TL_OPERATOR("all");
    if (reduces_nothing(dim))
        return TL_RESULT(nonzero_mask(input));
    tl_reduction plan;
    tl_tensor *count = count_nonzero(input, dim, keepdim, &plan);
    return TL_RESULT(as_mask_like(tl_eq(count, tl_integer(plan.count)), input));
}
