/* Concatenating and stacking. */
#include "ops/common/recompute.h"
#include "ops/views/view.h"

static tl_tensor *join_raised(tl_tensors tensors, tl_tensor *(*raise)(tl_tensor *), int dim)
{
    tl_tensor **raised = tl_check_nonempty_list(tensors) ? NULL : tl_list_new(tensors.count);
    for (int i = 0; raised && i < tensors.count; i++)
        raised[i] = tl_retain(raise(tensors.items[i]));
    return raised ? tl_cat((tl_tensors){raised, tensors.count}, dim) : NULL;
}

tl_tensor *tl_hstack(tl_tensors tensors)
{
    TL_OPERATOR("hstack");
    if (tl_check_nonempty_list(tensors))
        return NULL;
    return TL_RESULT(join_raised(tensors, tl_atleast_1d, tl_ndim(tensors.items[0]) > 1));
}

tl_tensor *tl_vstack(tl_tensors tensors)
{
    TL_OPERATOR("vstack");
    return TL_RESULT(join_raised(tensors, tl_atleast_2d, 0));
}

tl_tensor *tl_dstack(tl_tensors tensors)
{
    TL_OPERATOR("dstack");
    return TL_RESULT(join_raised(tensors, tl_atleast_3d, 2));
}

static tl_tensor *as_columns(tl_tensor *input)
{
    return input->layout.ndim >= 2 ? input : tl_unsqueeze(tl_atleast_1d(input), 1);
}

tl_tensor *tl_column_stack(tl_tensors tensors)
{
    TL_OPERATOR("column_stack");
    return TL_RESULT(join_raised(tensors, as_columns, 1));
}

/* A tensor of shape [0] may be joined to any other, and adds nothing. */
static bool is_placeholder(tl_ints shape)
{
    return shape.count == 1 && shape.values[0] == 0;
}

/* The arguments are the dimension, then where each input starts along it. */
static tl_tensor *cat_grad(const tl_backward_context *ctx, int input)
{
    const int64_t *args = ctx->args;
    tl_ints shape = tl_input_shape(ctx, input);
    if (is_placeholder(shape))
        return tl_input_zeros(ctx, input);
    return tl_narrow(ctx->grad, args[0], args[1 + input], shape.values[args[0]]);
}

static const tl_derivative cat_derivative = {"CatBackward0", cat_grad};

static tl_status check_list(tl_tensors tensors)
{
    if (!tl_list_present(tensors))
        return tl_failure();
    return tensors.count ? TL_OK : tl_fail(TL_ERR_VALUE, "needs at least one tensor");
}

/* The result, uninitialised. Fills `args` as cat_grad() reads them. */
static tl_tensor *plan_cat(tl_tensors tensors, int64_t dim, int64_t *args)
{
    int first = 0, axis;
    while (first + 1 < tensors.count && is_placeholder(tl_shape_of(tensors.items[first])))
        first++;
    const tl_tensor *model = tensors.items[first];
    if (model->layout.ndim == 0)
        return tl_fail_null(TL_ERR_SHAPE, "tensor %d has no dimensions to join along; use stack",
                            first);
    const tl_device *device;
    if (tl_wrap_dim(is_placeholder(tl_shape_of(model)) ? 0 : dim, model->layout.ndim, &axis) ||
        tl_common_device(tensors, &device))
        return NULL;

    tl_dims shape = tl_dims_of(tl_shape_of(model));
    tl_dtype dtype = TL_DTYPE_AUTO;
    int64_t length = 0;
    bool overflow = false, is_channels_last = true;
    args[0] = axis;
    for (int i = 0; i < tensors.count; i++) {
        const tl_tensor *part = tensors.items[i];
        dtype = tl_promote_types(dtype, part->dtype);
        args[1 + i] = length;
        is_channels_last &= tl_resembles_channels_last(&part->layout);
        if (is_placeholder(tl_shape_of(part)))
            continue;
        shape.values[axis] = axis < part->layout.ndim ? part->layout.shape[axis] : 0;
        if (!tl_ints_equal(tl_shape_of(part), tl_dims_ints(&shape)))
            return tl_fail_null(
                TL_ERR_SHAPE,
                "tensor %d is %s and tensor %d is %s, but sizes must match except in dimension %d",
                first, tl_shape_string(model).text, i, tl_shape_string(part).text, axis);
        length = tl_checked_add(length, shape.values[axis], &overflow);
    }
    shape.values[axis] = overflow ? INT64_MAX : length;
    tl_order order = is_channels_last ? tl_channels_last_order(shape.count) : tl_row_major_order();
    return tl_new_tensor(device, dtype, tl_dims_ints(&shape), &order);
}

static tl_status copy_parts(tl_tensor *joined, tl_tensors parts, const void *params)
{
    const int64_t *args = params, axis = args[0];
    for (int i = 0; i < parts.count; i++) {
        tl_tensor *part = parts.items[i];
        if (part->numel == 0)
            continue;
        tl_layout place = joined->layout;
        place.offset = args[1 + i] * place.strides[axis];
        place.shape[axis] = part->layout.shape[axis];
        TL_TRY(tl_copy_values(tl_alias(joined, &place), part));
    }
    return TL_OK;
}

/* The concatenation, with no history. `*args` is for cat_grad(). */
static tl_tensor *join(tl_tensors tensors, int64_t dim, int64_t **args)
{
    *args = tl_scope_allocate((size_t)tensors.count + 1, sizeof **args);
    tl_tensor *joined = *args ? plan_cat(tensors, dim, *args) : NULL;
    return joined && !copy_parts(joined, tensors, *args) ? joined : NULL;
}

/* Holding the parts instead must cost no more. In a DenseNet, many results share them. */
static bool can_rejoin(const tl_tensor *joined, tl_tensors parts)
{
    size_t bytes = 0;
    for (int i = 0; i < parts.count && bytes <= joined->storage->bytes; i++)
        bytes += parts.items[i]->storage->bytes;
    return joined->layout.ndim > 1 && bytes <= joined->storage->bytes;
}

tl_tensor *tl_cat(tl_tensors tensors, int64_t dim)
{
    TL_OPERATOR("cat");
    int64_t *args;
    tl_tensor *joined = check_list(tensors) ? NULL : join(tensors, dim, &args);
    if (!joined)
        return NULL;
    size_t args_size = ((size_t)tensors.count + 1) * sizeof *args;
    if (tl_should_recompute(joined) && tl_would_record(tensors) && can_rejoin(joined, tensors) &&
        tl_make_evictable(joined, &(tl_pending_spec){copy_parts, tensors, args, args_size}))
        return NULL;
    return TL_RESULT(tl_record(
        joined, &(tl_node_spec){&cat_derivative, tensors, .args = args, .args_size = args_size}));
}

static tl_tensor *stack_grad(const tl_backward_context *ctx, int input)
{
    return tl_select(ctx->grad, *(const int *)ctx->args, input);
}

static const tl_derivative stack_derivative = {"StackBackward0", stack_grad};

/* Joining along an old dimension and then splitting it keeps channels last, as in PyTorch. */
static tl_tensor *stacked(tl_tensors tensors, int axis)
{
    int64_t *args;
    const tl_tensor *first = tensors.items[0];
    if (axis < first->layout.ndim)
        return tl_unlink_view(tl_unflatten(join(tensors, axis, &args), axis,
                                           TL_INTS(tensors.count, first->layout.shape[axis])));
    tl_tensor **slabs = tl_scope_allocate((size_t)tensors.count, sizeof(void *));
    for (int i = 0; slabs && i < tensors.count; i++)
        if (!(slabs[i] = tl_unsqueeze(tl_detach(tensors.items[i]), axis)))
            return NULL;
    return slabs ? join((tl_tensors){slabs, tensors.count}, axis, &args) : NULL;
}

tl_tensor *tl_stack(tl_tensors tensors, int64_t dim)
{
    TL_OPERATOR("stack");
    int axis;
    if (check_list(tensors) || tl_wrap_dim(dim, tensors.items[0]->layout.ndim + 1, &axis))
        return NULL;
    for (int i = 0; i < tensors.count; i++)
        if (!tl_ints_equal(tl_shape_of(tensors.items[i]), tl_shape_of(tensors.items[0])))
            return tl_fail_null(
                TL_ERR_SHAPE, "tensor 0 is %s and tensor %d is %s, but all must have one shape",
                tl_shape_string(tensors.items[0]).text, i, tl_shape_string(tensors.items[i]).text);
    return TL_RESULT(tl_record(stacked(tensors, axis),
                               &(tl_node_spec){&stack_derivative, tensors, TL_ARGS(axis)}));
}
