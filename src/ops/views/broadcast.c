/* Bringing tensors to a common shape or number of dimensions. */
#include "ops/views/view.h"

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
                tl_shape_string(tensors.items[i]).text, tl_ints_string(tl_dims_ints(&so_far)).text);
        return TL_FAILED_LIST;
    }
    tl_tensor **wide = tl_list_new(tensors.count);
    for (int i = 0; wide && i < tensors.count; i++) {
        tl_tensor *item = tensors.items[i];
        bool fits = tl_ints_equal(tl_shape_of(item), tl_dims_ints(&shape));
        wide[i] = tl_retain(fits ? item : tl_expand(item, tl_dims_ints(&shape)));
    }
    return TL_LIST_RESULT(wide);
}

static tl_status check_axes(tl_tensors tensors, const char *indexing)
{
    const tl_device *device;
    TL_TRY(tl_check_nonempty_list(tensors));
    if (indexing && strcmp(indexing, "ij") != 0 && strcmp(indexing, "xy") != 0)
        return tl_fail(TL_ERR_ARGUMENT, "indexing is '%s', but must be 'ij' or 'xy'", indexing);
    if (tensors.count > TL_MAX_DIMS)
        return tl_fail(TL_ERR_SHAPE, "got %d tensors, but a grid has at most %d dimensions",
                       tensors.count, TL_MAX_DIMS);
    for (int i = 0; i < tensors.count; i++) {
        TL_TRY(tl_check_same_dtype(tensors.items[0], tensors.items[i], "a later tensor"));
        if (tensors.items[i]->layout.ndim > 1)
            return tl_fail(TL_ERR_SHAPE, "tensor %d is %s, but must have at most one dimension", i,
                           tl_shape_string(tensors.items[i]).text);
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
