/* Minima and maxima, and their indices. */
#include "kernel/reduce.h"
#include "ops/reduce/reduction.h"

tl_status tl_check_has_elements(const tl_tensor *input, tl_ints dims, const tl_reduction *plan)
{
    if (plan->count > 0)
        return TL_OK;
    return tl_fail(dims.count ? TL_ERR_INDEX : TL_ERR_SHAPE,
                   "input %s has no elements to choose from", tl_shape_string(input).text);
}

tl_tensor *tl_shared_grad(const tl_backward_context *ctx, int input)
{
    tl_tensor *x = ctx->saved[0], *extreme = tl_unreduce(ctx, ctx->saved[1]);
    tl_tensor *wins =
        tl_logical_or(tl_eq(x, extreme), tl_logical_and(tl_isnan(x), tl_isnan(extreme)));
    tl_tensor *winners = tl_sum_to_size(wins, tl_shape(extreme));
    return tl_where(wins, tl_div(tl_unreduce(ctx, ctx->grad), winners), tl_number(0));
}

static const tl_derivative amax_derivative = {"AmaxBackward0", tl_shared_grad};
static const tl_derivative amin_derivative = {"AminBackward0", tl_shared_grad};

static tl_tensor *extreme(tl_tensor *input, tl_ints dim, bool keepdim, bool largest)
{
    tl_reduction plan;
    if (tl_plan_reduction(input, dim, keepdim, &plan) || tl_check_has_elements(input, dim, &plan))
        return NULL;
    tl_tensor *result =
        tl_reduce(input, &plan, largest ? TL_REDUCE_MAX : TL_REDUCE_MIN, input->dtype);
    return tl_record(result,
                     &(tl_node_spec){largest ? &amax_derivative : &amin_derivative,
                                     TL_TENSORS(input), TL_TENSORS(input, result), TL_ARGS(plan)});
}

tl_tensor *tl_amax(tl_tensor *input, tl_ints dim, bool keepdim)
{
    TL_OPERATOR("amax");
    return TL_RESULT(extreme(input, dim, keepdim, true));
}

tl_tensor *tl_amin(tl_tensor *input, tl_ints dim, bool keepdim)
{
    TL_OPERATOR("amin");
    return TL_RESULT(extreme(input, dim, keepdim, false));
}

tl_tensors tl_aminmax(tl_tensor *input, tl_optional_int dim, bool keepdim)
{
    TL_OPERATOR("aminmax");
    tl_ints dims = {&dim.value, dim.given};
    return TL_LIST_RESULT(tl_list_of(
        TL_TENSORS(extreme(input, dims, keepdim, false), extreme(input, dims, keepdim, true))));
}

tl_tensor *tl_selection_grad(const tl_backward_context *ctx, int input)
{
    int dim = __builtin_ctz(((const tl_reduction *)ctx->args)->dims);
    tl_tensor *indices = tl_unreduce(ctx, ctx->saved[0]), *grad = tl_unreduce(ctx, ctx->grad);
    return tl_scatter_add_(tl_input_zeros(ctx, input), dim, indices, grad);
}

static const tl_derivative max_derivative = {"MaxBackward0", tl_selection_grad};
static const tl_derivative min_derivative = {"MinBackward0", tl_selection_grad};

static const tl_selection no_selection;

tl_selection tl_select_only_element(tl_tensor *input)
{
    return (tl_selection){tl_clone(input, TL_PRESERVE_FORMAT),
                          tl_zeros_like(input, &(tl_tensor_options){.dtype = TL_I64})};
}

static tl_selection find_extreme(tl_tensor *input, int64_t dim, bool keepdim, bool largest)
{
    tl_reduction plan;
    if (tl_plan_reduction(input, TL_INTS(dim), keepdim, &plan) ||
        tl_check_has_elements(input, TL_INTS(dim), &plan))
        return no_selection;
    if (input->layout.ndim == 0)
        return tl_select_only_element(input);
    tl_tensor *aligned[2];
    tl_tensor *values = tl_new_reduced(input, &plan, input->dtype, &aligned[0]);
    tl_tensor *indices = tl_new_reduced(input, &plan, TL_I64, &aligned[1]);
    if (tl_launch_named(TL_KERNEL_ARG_EXTREME, tl_compute_dtype(input->dtype),
                        TL_TENSORS([TL_SELECT_VALUES] = aligned[0],
                                   [TL_SELECT_INDICES] = aligned[1], [TL_SELECT_IN] = input),
                        &(tl_along_params){__builtin_ctz(plan.dims), largest}))
        return no_selection;
    tl_node_spec spec = {largest ? &max_derivative : &min_derivative, TL_TENSORS(input),
                         TL_TENSORS(indices), TL_ARGS(plan)};
    return (tl_selection){tl_record(values, &spec), indices};
}

tl_selection tl_max(tl_tensor *input, int64_t dim, bool keepdim)
{
    TL_OPERATOR("max");
    tl_selection found = find_extreme(input, dim, keepdim, true);
    return TL_SELECTION_RESULT(found.values, found.indices);
}

tl_selection tl_min(tl_tensor *input, int64_t dim, bool keepdim)
{
    TL_OPERATOR("min");
    tl_selection found = find_extreme(input, dim, keepdim, false);
    return TL_SELECTION_RESULT(found.values, found.indices);
}

static tl_tensor *place_of_extreme(tl_tensor *input, tl_optional_int dim, bool keepdim,
                                   bool largest)
{
    if (dim.given)
        return find_extreme(tl_detach(input), dim.value, keepdim, largest).indices;
    tl_tensor *index = find_extreme(tl_flatten(tl_detach(input), 0, -1), 0, false, largest).indices;
    while (index && keepdim && index->layout.ndim < input->layout.ndim)
        index = tl_unlink_view(tl_unsqueeze(index, 0));
    return index;
}

tl_tensor *tl_argmax(tl_tensor *input, tl_optional_int dim, bool keepdim)
{
    TL_OPERATOR("argmax");
    return TL_RESULT(place_of_extreme(input, dim, keepdim, true));
}

tl_tensor *tl_argmin(tl_tensor *input, tl_optional_int dim, bool keepdim)
{
    TL_OPERATOR("argmin");
    return TL_RESULT(place_of_extreme(input, dim, keepdim, false));
}
