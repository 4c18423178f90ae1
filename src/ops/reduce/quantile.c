/* Order statistics: the kth value, medians and quantiles. */
#include "ops/reduce/reduction.h"
#include "tensor/meta.h"

static const tl_selection no_selection;

static tl_status plan_choice(tl_tensor *input, int64_t dim, tl_reduction *plan)
{
    TL_TRY(tl_plan_reduction(input, TL_INTS(dim), true, plan));
    return tl_check_has_elements(input, TL_INTS(dim), plan);
}

/* The elements at `indices`, which have size 1 along `dim`. */
static tl_selection select_at(tl_tensor *input, int64_t dim, tl_tensor *indices, bool keepdim)
{
    tl_selection found = {tl_gather(input, dim, indices), indices};
    if (keepdim || tl_ndim(input) == 0)
        return found;
    return (tl_selection){tl_unlink_view(tl_squeeze(found.values, TL_INTS(dim))),
                          tl_unlink_view(tl_squeeze(indices, TL_INTS(dim)))};
}

/* The index that a stable sort would put at `ranks`, which have size 1 along `dim` and are less
 * than `limit`. */
static tl_tensor *index_at_rank(tl_tensor *input, int64_t dim, const tl_reduction *plan,
                                tl_tensor *ranks, int64_t limit)
{
    if (!ranks || input->layout.ndim == 0)
        return ranks;
    tl_tensor *indices = tl_new_on_device_of(input, TL_I64, tl_shape_of(ranks));
    tl_status status =
        tl_launch_named(TL_KERNEL_FIND_RANK, tl_compute_dtype(input->dtype),
                        TL_TENSORS([TL_FIND_RANK_INDICES] = indices, [TL_FIND_RANK_RANKS] = ranks,
                                   [TL_FIND_RANK_IN] = input),
                        &(tl_along_params){__builtin_ctz(plan->dims)});
    if (status != TL_ERR_UNSUPPORTED)
        return tl_result_if_ok(status, indices);
    return tl_gather(tl_topk(tl_detach(input), limit, dim, false, true).indices, dim, ranks);
}

tl_selection tl_kthvalue(tl_tensor *input, int64_t k, int64_t dim, bool keepdim)
{
    TL_OPERATOR("kthvalue");
    tl_reduction plan;
    if (plan_choice(input, dim, &plan))
        return no_selection;
    if (k < 1 || k > plan.count) {
        tl_fail(TL_ERR_ARGUMENT,
                "k is %" PRId64 ", but dimension %" PRId64 " of %s allows 1 to %" PRId64, k, dim,
                tl_shape_string(input).text, plan.count);
        return no_selection;
    }
    tl_tensor *ranks, *blank = tl_new_reduced(input, &plan, TL_I64, &ranks);
    ranks = tl_fill_new(blank, (double)(k - 1));
    tl_selection found = select_at(input, dim, index_at_rank(input, dim, &plan, ranks, k), keepdim);
    return TL_SELECTION_RESULT(found.values, found.indices);
}

/* How many along `dim` are not NaN, which is also where sorting puts the first that is. */
static tl_tensor *count_numbers(tl_tensor *input, int64_t dim)
{
    return tl_sum_over(tl_eq(input, input), TL_INTS(dim), true, TL_I64);
}

static tl_selection median_along(tl_tensor *input, int64_t dim, bool keepdim, bool skips_nan)
{
    tl_reduction plan;
    if (plan_choice(input, dim, &plan))
        return no_selection;
    tl_tensor *numbers = count_numbers(input, dim);
    tl_tensor *rank = tl_div_rounded(tl_sub(numbers, tl_integer(1)), tl_integer(2), "trunc");
    if (!skips_nan)
        rank = tl_where(tl_eq(numbers, tl_integer(plan.count)), rank, numbers);
    return select_at(input, dim, index_at_rank(input, dim, &plan, rank, plan.count), keepdim);
}

tl_selection tl_median_along(tl_tensor *input, int64_t dim, bool keepdim)
{
    TL_OPERATOR("median");
    tl_selection found = median_along(input, dim, keepdim, false);
    return TL_SELECTION_RESULT(found.values, found.indices);
}

tl_selection tl_nanmedian_along(tl_tensor *input, int64_t dim, bool keepdim)
{
    TL_OPERATOR("nanmedian");
    tl_selection found = median_along(input, dim, keepdim, true);
    return TL_SELECTION_RESULT(found.values, found.indices);
}

static const tl_derivative median_derivative = {"MedianBackward0", tl_shared_grad};

static tl_tensor *median_of_all(tl_tensor *input, bool skips_nan)
{
    tl_reduction plan;
    if (tl_plan_reduction(input, TL_NO_INTS, false, &plan))
        return NULL;
    if (input->numel == 0 && tl_is_floating(input->dtype))
        return tl_mean(input);
    tl_tensor *median =
        median_along(tl_flatten(tl_detach(input), 0, -1), 0, false, skips_nan).values;
    return tl_record(median, &(tl_node_spec){&median_derivative, TL_TENSORS(input),
                                             TL_TENSORS(input, median), TL_ARGS(plan)});
}

tl_tensor *tl_median(tl_tensor *input)
{
    TL_OPERATOR("median");
    return TL_RESULT(median_of_all(input, false));
}

tl_tensor *tl_nanmedian(tl_tensor *input)
{
    TL_OPERATOR("nanmedian");
    return TL_RESULT(median_of_all(input, true));
}

static tl_status check_quantile(tl_tensor *input, tl_tensor *q)
{
    if (!TL_PRESENT(input, q))
        return tl_failure();
    if (input->numel == 0 || (input->dtype != TL_F32 && input->dtype != TL_F64))
        return tl_fail(TL_ERR_DTYPE,
                       "input is %s %s, but must be float32 or float64, and not empty",
                       tl_dtype_name(input->dtype), tl_shape_string(input).text);
    TL_TRY(tl_check_same_dtype(input, q->is_number ? TL_NONE : q, "q"));
    bool is_in_range = true;
    tl_tensor *are_shares = tl_logical_and(tl_ge(q, tl_integer(0)), tl_le(q, tl_integer(1)));
    if (!tl_is_meta(q))
        TL_TRY(tl_read_bool(tl_all(are_shares, TL_NO_INTS, false), &is_in_range));
    if (q->layout.ndim > 1 || !is_in_range)
        return tl_fail(TL_ERR_ARGUMENT, "q, of shape %s, must be a number or a vector, in [0, 1]",
                       tl_shape_string(q).text);
    return TL_OK;
}

static tl_tensor *at_ranks(tl_tensor *sorted, tl_tensor *ranks)
{
    return tl_gather(sorted, -1, tl_cast(ranks, TL_I64));
}

/* Interpolates between the values at neighbouring ranks. Unlike lerp(), it is right where one is
 * infinite. */
static tl_tensor *interpolate_ranks(tl_tensor *sorted, tl_tensor *ranks, tl_tensor *weight)
{
    tl_tensor *below = at_ranks(sorted, ranks), *above = at_ranks(sorted, tl_ceil(ranks));
    tl_tensor *is_infinite = tl_logical_or(tl_isinf(below), tl_isinf(above));
    return tl_where(is_infinite, tl_add(below, above), tl_lerp(below, above, weight));
}

static tl_tensor *interpolated(tl_tensor *sorted, tl_tensor *ranks, const char *how)
{
    if (!how || strcmp(how, "linear") == 0)
        return interpolate_ranks(sorted, ranks, tl_cast(tl_frac(ranks), tl_dtype_of(sorted)));
    if (strcmp(how, "midpoint") == 0)
        return interpolate_ranks(sorted, ranks, tl_number(0.5));
    if (strcmp(how, "lower") == 0)
        return at_ranks(sorted, ranks);
    if (strcmp(how, "higher") == 0)
        return at_ranks(sorted, tl_ceil(ranks));
    if (strcmp(how, "nearest") == 0)
        return at_ranks(sorted, tl_round(ranks));
    return tl_fail_null(
        TL_ERR_ARGUMENT,
        "interpolation is \"%s\", but must be linear, lower, higher, midpoint or nearest", how);
}

static tl_tensor *quantile(tl_tensor *input, tl_tensor *q, tl_optional_int dim, bool keepdim,
                           const char *interpolation, bool skips_nan)
{
    tl_reduction plan;
    if (check_quantile(input, q) ||
        tl_plan_reduction(input, (tl_ints){&dim.value, dim.given}, keepdim, &plan))
        return NULL;
    tl_tensor *lines = dim.given && input->layout.ndim
                           ? tl_movedim(input, TL_INTS(dim.value), TL_INTS(-1))
                           : tl_flatten(input, 0, -1);
    /* As in PyTorch, ranks are computed in the input's dtype, unless float32 could not represent
     * them exactly. */
    tl_dtype real = plan.count > 1 << 24 ? TL_F64 : input->dtype;
    tl_tensor *numbers = count_numbers(lines, -1);
    tl_tensor *last =
        tl_cast(tl_clamp(tl_sub(numbers, tl_integer(1)), tl_integer(0), TL_NONE), real);
    tl_tensor *ranks = tl_mul(last, tl_cast(q, real));
    if (!skips_nan)
        ranks = tl_masked_fill_any_layout(ranks, tl_lt(numbers, tl_integer(plan.count)),
                                          tl_integer(plan.count - 1));
    tl_tensor *values = interpolated(tl_sort(lines, -1, false, true).values, ranks, interpolation);

    int64_t shape[TL_MAX_DIMS + 1];
    int ndim = 0;
    for (int axis = 0; axis < input->layout.ndim; axis++)
        if (keepdim || !(plan.dims >> axis & 1))
            shape[ndim++] = plan.dims >> axis & 1 ? 1 : input->layout.shape[axis];
    if (q->layout.ndim == 0)
        return tl_reshape_result(values, (tl_ints){shape, ndim});
    shape[ndim++] = q->numel;
    return tl_unlink_view(
        tl_movedim(tl_reshape(values, (tl_ints){shape, ndim}), TL_INTS(-1), TL_INTS(0)));
}

tl_tensor *tl_quantile(tl_tensor *input, tl_operand *q, tl_optional_int dim, bool keepdim,
                       const char *interpolation)
{
    TL_OPERATOR("quantile");
    TL_AUTOCAST(&input, &q);
    return TL_RESULT(quantile(input, q, dim, keepdim, interpolation, false));
}

tl_tensor *tl_nanquantile(tl_tensor *input, tl_operand *q, tl_optional_int dim, bool keepdim,
                          const char *interpolation)
{
    TL_OPERATOR("nanquantile");
    TL_AUTOCAST(&input, &q);
    return TL_RESULT(quantile(input, q, dim, keepdim, interpolation, true));
}
