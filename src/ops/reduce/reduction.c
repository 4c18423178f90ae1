/* Planning and launching a reduction. */
#include "ops/reduce/reduction.h"

tl_status tl_plan_reduction(tl_tensor *input, tl_ints dims, bool keepdim, tl_reduction *plan)
{
    *plan = (tl_reduction){.keepdim = keepdim, .count = 1};
    if (!TL_PRESENT(input))
        return tl_failure();
    TL_TRY(tl_wrap_dims(dims, input->layout.ndim, &plan->dims));
    plan->dims = dims.count ? plan->dims : UINT32_MAX;
    for (int dim = 0; dim < input->layout.ndim; dim++)
        plan->count *= plan->dims >> dim & 1 ? input->layout.shape[dim] : 1;
    return TL_OK;
}

static tl_dims reduced_shape(tl_ints shape, uint32_t dims, bool keepdim)
{
    tl_dims reduced = {0};
    for (int dim = 0; dim < shape.count; dim++)
        if (keepdim || !(dims >> dim & 1))
            reduced.values[reduced.count++] = dims >> dim & 1 ? 1 : shape.values[dim];
    return reduced;
}

tl_tensor *tl_new_reduced(const tl_tensor *input, const tl_reduction *plan, tl_dtype dtype,
                          tl_tensor **aligned)
{
    tl_dims shape = reduced_shape(tl_shape_of(input), plan->dims, plan->keepdim);
    tl_tensor *result = *aligned = tl_new_on_device_of(input, dtype, tl_dims_ints(&shape));
    if (plan->keepdim)
        return result;
    tl_layout layout = {.ndim = input->layout.ndim};
    for (int dim = 0; dim < layout.ndim; dim++)
        layout.shape[dim] = plan->dims >> dim & 1 ? 1 : input->layout.shape[dim];
    tl_order row_major = tl_row_major_order();
    tl_set_dense_strides(&layout, &row_major);
    *aligned = tl_alias(result, &layout);
    return result;
}

tl_tensor *tl_reduce(tl_tensor *input, const tl_reduction *plan, tl_reduce_function function,
                     tl_dtype dtype)
{
    if (!input)
        return NULL;
    tl_tensor *aligned, *result = tl_new_reduced(input, plan, dtype, &aligned);
    if (input->numel == 0)
        return tl_fill_new(result,
                           function == TL_REDUCE_MEAN ? NAN : function == TL_REDUCE_PRODUCT);
    tl_dtype compute = tl_compute_dtype(function == TL_REDUCE_COUNT_NONZERO ? input->dtype : dtype);
    return tl_result_if_ok(tl_launch(TL_KERNEL_REDUCE, compute, TL_TENSORS(aligned),
                                     TL_TENSORS(input), &(tl_reduce_params){function}),
                           result);
}

tl_tensor *tl_unreduce(const tl_backward_context *ctx, tl_tensor *reduced)
{
    const tl_reduction *plan = ctx->args;
    if (plan->keepdim || tl_ndim(reduced) == 0)
        return reduced;
    tl_dims shape = reduced_shape(tl_input_shape(ctx, 0), plan->dims, true);
    return tl_reshape(reduced, tl_dims_ints(&shape));
}

tl_tensor *tl_accumulation_input(tl_tensor *input, tl_dtype *dtype)
{
    if (!*dtype)
        *dtype = tl_is_floating_point(input) ? input->dtype : TL_I64;
    bool only_widens = tl_promote_types(tl_dtype_of(input), *dtype) == *dtype;
    return only_widens ? input : tl_cast(input, *dtype);
}
