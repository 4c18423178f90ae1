#include "ops/index/along_dim.h"

/* Picks along `dim` of a tensor that has dimensions, and keeps the rest whole. */
static tl_status start_picking(tl_tensor *input, int64_t dim, tl_tensor *index, tl_picking *picking,
                               int *axis)
{
    *axis = 0;
    *picking = (tl_picking){.rule.may_repeat = true};
    if (!TL_PRESENT(input, index))
        return tl_failure();
    TL_TRY(tl_wrap_dim(dim, input->layout.ndim, axis));
    TL_TRY(tl_check_kind(index, "the index", index->numel ? TL_INTEGER : TL_ANY_KIND));
    picking->rule.shape = tl_dims_of(tl_shape_of(input));
    picking->rule.ndim = input->layout.ndim;
    for (int i = 0; i < input->layout.ndim; i++) {
        picking->rule.axis_of[i] = (int8_t)i;
        picking->indices[i] = i == *axis ? index : TL_NONE;
    }
    return TL_OK;
}

tl_status tl_pick_slices(tl_tensor *input, int64_t dim, tl_tensor *index, tl_picking *picking)
{
    int axis;
    TL_TRY(start_picking(input, dim, index, picking, &axis));
    if (index->layout.ndim > 1)
        return tl_fail(TL_ERR_INDEX, "the index has shape %s, but must be a vector",
                       tl_shape_string(index).text);
    tl_dims column = {input->layout.ndim - axis, {index->numel}};
    for (int i = 1; i < column.count; i++)
        column.values[i] = 1;
    picking->rule.shape.values[axis] = index->numel;
    return tl_status_of(picking->indices[axis] = tl_reshape(index, tl_dims_ints(&column)));
}

tl_status tl_pick_elements(tl_tensor *input, int64_t dim, tl_tensor *index, tl_picking *picking)
{
    int axis;
    TL_TRY(start_picking(input, dim, index, picking, &axis));
    bool fits = index->layout.ndim == input->layout.ndim;
    for (int i = 0; fits && i < input->layout.ndim; i++)
        fits = i == axis || index->layout.shape[i] <= input->layout.shape[i];
    if (!fits)
        return tl_fail(TL_ERR_SHAPE,
                       "index %s must have the dimensions of input %s, and be no larger except in "
                       "dimension %d",
                       tl_shape_string(index).text, tl_shape_string(input).text, axis);
    picking->rule.shape = tl_dims_of(tl_shape_of(index));
    return TL_OK;
}

tl_tensor *tl_with_shape_errors(tl_tensor *result)
{
    if (!result && tl_last_status() == TL_ERR_INDEX)
        tl_change_error_kind(TL_ERR_SHAPE);
    return result;
}
