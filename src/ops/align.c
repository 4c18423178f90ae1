/* Bringing tensors to a common shape or number of dimensions, and joining them so. */
#include "ops/view_support.h"

tl_tensor *tl_atleast_1d(tl_tensor *input)
{
    TL_OPERATOR("atleast_1d");
    return TL_RESULT(tl_ndim(input) >= 1 ? input : tl_unsqueeze(input, 0));
}

tl_tensor *tl_atleast_2d(tl_tensor *input)
{
    TL_OPERATOR("atleast_2d");
    return TL_RESULT(tl_ndim(input) >= 2 ? input : tl_unsqueeze(tl_atleast_1d(input), 0));
}

tl_tensor *tl_atleast_3d(tl_tensor *input)
{
    TL_OPERATOR("atleast_3d");
    return TL_RESULT(tl_ndim(input) >= 3 ? input : tl_unsqueeze(tl_atleast_2d(input), 2));
}

static tl_status check_some(tl_tensors tensors)
{
    if (!tl_list_present(tensors))
        return tl_failure();
    return tensors.count ? TL_OK : tl_fail(TL_ERR_ARGUMENT, "needs at least one tensor");
}

static tl_tensor *join_raised(tl_tensors tensors, tl_tensor *(*raise)(tl_tensor *), int dim)
{
    tl_tensor **raised = check_some(tensors) ? NULL : tl_list_new(tensors.count);
    for (int i = 0; raised && i < tensors.count; i++)
        raised[i] = tl_retain(raise(tensors.items[i]));
    return raised ? tl_cat((tl_tensors){raised, tensors.count}, dim) : NULL;
}

tl_tensor *tl_hstack(tl_tensors tensors)
{
    TL_OPERATOR("hstack");
    if (check_some(tensors))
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

tl_tensors tl_broadcast_tensors(tl_tensors tensors)
{
    TL_OPERATOR("broadcast_tensors");
    if (!tl_list_present(tensors))
        return TL_FAILED_LIST;
    tl_dims shape = {0};
    for (int i = 0; i < tensors.count; i++) {
        tl_dims so_far = shape;
        if (tl_broadcast_with(&shape, tl_shape_of(tensors.items[i])))
            continue;
        tl_fail(TL_ERR_SHAPE, "tensor %d is %s, which does not broadcast with %s", i,
                tl_shape_phrase(tensors.items[i]).text, tl_ints_phrase(tl_dims_ints(&so_far)).text);
        return TL_FAILED_LIST;
    }
    tl_tensor **wide = tl_list_new(tensors.count);
    for (int i = 0; wide && i < tensors.count; i++)
        wide[i] = tl_retain(tl_expand(tensors.items[i], tl_dims_ints(&shape)));
    return TL_LIST_RESULT(wide);
}

static tl_status check_axes(tl_tensors tensors, const char *indexing)
{
    const tl_device *device;
    TL_TRY(check_some(tensors));
    if (indexing && strcmp(indexing, "ij") != 0 && strcmp(indexing, "xy") != 0)
        return tl_fail(TL_ERR_ARGUMENT, "indexing is '%s', but must be 'ij' or 'xy'", indexing);
    if (tensors.count > TL_MAX_DIMS)
        return tl_fail(TL_ERR_SHAPE, "got %d tensors, but a grid has at most %d dimensions",
                       tensors.count, TL_MAX_DIMS);
    for (int i = 0; i < tensors.count; i++) {
        TL_TRY(tl_check_same_dtype(tensors.items[0], tensors.items[i], "a later tensor"));
        if (tensors.items[i]->layout.ndim > 1)
            return tl_fail(TL_ERR_SHAPE, "tensor %d is %s, but must have at most one dimension", i,
                           tl_shape_phrase(tensors.items[i]).text);
    }
    return tl_common_device(tensors, &device);
}

tl_tensors tl_meshgrid(tl_tensors tensors, const char *indexing)
{
    TL_OPERATOR("meshgrid");
    if (check_axes(tensors, indexing))
        return TL_FAILED_LIST;
    bool swaps = indexing && strcmp(indexing, "xy") == 0 && tensors.count > 1;
    tl_tensor *lines[TL_MAX_DIMS];
    for (int i = 0; i < tensors.count; i++) {
        tl_dims shape = {.count = tensors.count};
        for (int dim = 0; dim < shape.count; dim++)
            shape.values[dim] = dim == (swaps && i < 2 ? 1 - i : i) ? tensors.items[i]->numel : 1;
        lines[i] = tl_view(tensors.items[i], tl_dims_ints(&shape));
    }
    tl_tensors grids = tl_broadcast_tensors((tl_tensors){lines, tensors.count});
    return TL_LIST_RESULT((tl_tensor **)grids.items);
}
