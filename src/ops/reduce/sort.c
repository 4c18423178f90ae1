/* Sorting and top-k. */
#include "kernel/reduce.h"
#include "ops/reduce/reduction.h"

static const tl_derivative sort_derivative = {"SortBackward0", tl_selection_grad};

static const tl_selection no_selection;

/* Sorts, and fills `values` and `indices` with as many leading results as they hold. */
static tl_selection sort_into(tl_tensor *values, tl_tensor *indices, tl_tensor *input,
                              const tl_reduction *plan, bool descending)
{
    if (tl_launch_named(TL_KERNEL_SORT, tl_compute_dtype(input->dtype),
                        TL_TENSORS([TL_SELECT_VALUES] = values, [TL_SELECT_INDICES] = indices,
                                   [TL_SELECT_IN] = input),
                        &(tl_along_params){__builtin_ctz(plan->dims), descending}))
        return no_selection;
    tl_node_spec spec = {&sort_derivative, TL_TENSORS(input), TL_TENSORS(indices), TL_ARGS(*plan)};
    return (tl_selection){tl_record(values, &spec), indices};
}

tl_selection tl_sort(tl_tensor *input, int64_t dim, bool descending, bool stable)
{
    TL_OPERATOR("sort");
    tl_reduction plan;
    if (tl_plan_reduction(input, TL_INTS(dim), true, &plan))
        return no_selection;
    tl_selection sorted = input->layout.ndim == 0
                              ? tl_select_only_element(input)
                              : sort_into(tl_new_like(input, input->dtype),
                                          tl_new_like(input, TL_I64), input, &plan, descending);
    return TL_SELECTION_RESULT(sorted.values, sorted.indices);
}

tl_tensor *tl_argsort(tl_tensor *input, int64_t dim, bool descending, bool stable)
{
    TL_OPERATOR("argsort");
    tl_reduction plan;
    if (tl_plan_reduction(input, TL_INTS(dim), true, &plan))
        return NULL;
    if (input->layout.ndim > 0) {
        tl_tensor *indices = tl_new_like(input, TL_I64);
        tl_status status =
            tl_launch_named(TL_KERNEL_FIND_RANK, tl_compute_dtype(input->dtype),
                            TL_TENSORS([TL_FIND_RANK_INDICES] = indices,
                                       [TL_FIND_RANK_RANKS] = TL_NONE, [TL_FIND_RANK_IN] = input),
                            &(tl_along_params){__builtin_ctz(plan.dims), descending});
        if (status != TL_ERR_UNSUPPORTED)
            return TL_RESULT(tl_result_if_ok(status, indices));
    }
    return TL_RESULT(tl_sort(tl_detach(input), dim, descending, stable).indices);
}

tl_tensor *tl_msort(tl_tensor *input)
{
    TL_OPERATOR("msort");
    return TL_RESULT(tl_sort(input, 0, false, true).values);
}

tl_selection tl_topk(tl_tensor *input, int64_t k, int64_t dim, bool largest, bool sorted)
{
    TL_OPERATOR("topk");
    tl_reduction plan;
    if (tl_plan_reduction(input, TL_INTS(dim), true, &plan))
        return no_selection;
    if (k < 0 || k > plan.count) {
        tl_fail(TL_ERR_ARGUMENT,
                "k is %" PRId64 ", but dimension %" PRId64 " of %s allows 0 to %" PRId64, k, dim,
                tl_shape_string(input).text, plan.count);
        return no_selection;
    }
    tl_dims shape = tl_dims_of(tl_shape_of(input));
    shape.values[__builtin_ctz(plan.dims)] = k;
    tl_selection best =
        input->layout.ndim == 0
            ? tl_select_only_element(input)
            : sort_into(tl_new_on_device_of(input, input->dtype, tl_dims_ints(&shape)),
                        tl_new_on_device_of(input, TL_I64, tl_dims_ints(&shape)), input, &plan,
                        largest);
    return TL_SELECTION_RESULT(best.values, best.indices);
}
