/* Indexing along one dimension. */
#include "ops/index/picking.h"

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

static tl_status pick_slices(tl_tensor *input, int64_t dim, tl_tensor *index, tl_picking *picking)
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

static tl_status pick_elements(tl_tensor *input, int64_t dim, tl_tensor *index, tl_picking *picking)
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

/* gather and scatter report a bad index as they do a bad shape. */
static tl_tensor *with_shape_errors(tl_tensor *result)
{
    if (!result && tl_last_status() == TL_ERR_INDEX)
        tl_change_error_kind(TL_ERR_SHAPE);
    return result;
}

tl_tensor *tl_index_select(tl_tensor *input, int64_t dim, tl_tensor *index)
{
    TL_OPERATOR("index_select");
    tl_picking picking;
    tl_tensor *source = tl_atleast_1d(input);
    if (pick_slices(source, dim, index, &picking))
        return NULL;
    tl_tensor *picked = tl_take_picked(source, &picking);
    return TL_RESULT(source == input ? picked : tl_reshape_result(picked, TL_NO_INTS));
}

/* `mismatch_kind` is the error to raise if `source` has the wrong shape. */
static tl_tensor *put_slices(tl_tensor *input, int64_t dim, tl_tensor *index, tl_tensor *source,
                             bool accumulates, tl_status mismatch_kind)
{
    tl_picking picking;
    tl_tensor *target = tl_atleast_1d(input), *values = tl_atleast_1d(source);
    if (!TL_PRESENT(values) || pick_slices(target, dim, index, &picking))
        return NULL;
    tl_ints shape = tl_dims_ints(&picking.rule.shape);
    if (!tl_ints_equal(tl_shape_of(values), shape))
        return tl_fail_null(mismatch_kind, "the source is %s, but input %s and index %s need %s",
                            tl_shape_string(source).text, tl_shape_string(input).text,
                            tl_shape_string(index).text, tl_ints_string(shape).text);
    picking.rule.accumulates = accumulates;
    return tl_put_picked(target, &picking, values) ? input : NULL;
}

tl_tensor *tl_index_add_(tl_tensor *input, int64_t dim, tl_tensor *index, tl_tensor *source)
{
    TL_OPERATOR("index_add_");
    return TL_RESULT(put_slices(input, dim, index, source, true, TL_ERR_SHAPE));
}

tl_tensor *tl_index_add_scaled_(tl_tensor *input, int64_t dim, tl_tensor *index, tl_tensor *source,
                                tl_operand *alpha)
{
    TL_OPERATOR("index_add_");
    if (!TL_PRESENT(source) || tl_check_fill_value(alpha, source->dtype))
        return NULL;
    tl_tensor *scale = tl_is_floating(source->dtype) ? alpha : tl_cast(alpha, source->dtype);
    return TL_RESULT(tl_index_add_(input, dim, index, tl_mul(source, scale)));
}

tl_tensor *tl_index_add_scaled(tl_tensor *input, int64_t dim, tl_tensor *index, tl_tensor *source,
                               tl_operand *alpha)
{
    TL_OPERATOR("index_add");
    return TL_RESULT(
        tl_index_add_scaled_(tl_clone(input, TL_CONTIGUOUS_FORMAT), dim, index, source, alpha));
}

tl_tensor *tl_index_copy_(tl_tensor *input, int64_t dim, tl_tensor *index, tl_tensor *source)
{
    TL_OPERATOR("index_copy_");
    return TL_RESULT(put_slices(input, dim, index, source, false, TL_ERR_INDEX));
}

tl_tensor *tl_index_copy(tl_tensor *input, int64_t dim, tl_tensor *index, tl_tensor *source)
{
    TL_OPERATOR("index_copy");
    return TL_RESULT(tl_index_copy_(tl_clone(input, TL_CONTIGUOUS_FORMAT), dim, index, source));
}

tl_tensor *tl_index_fill_(tl_tensor *input, int64_t dim, tl_tensor *index, tl_operand *value)
{
    TL_OPERATOR("index_fill_");
    tl_picking picking;
    tl_tensor *target = tl_atleast_1d(input);
    if (pick_slices(target, dim, index, &picking) || tl_check_fill_value(value, target->dtype))
        return NULL;
    picking.rule.wraps = true;
    return tl_put_picked(target, &picking, tl_cast(value, target->dtype)) ? TL_RESULT(input) : NULL;
}

tl_tensor *tl_index_fill(tl_tensor *input, int64_t dim, tl_tensor *index, tl_operand *value)
{
    TL_OPERATOR("index_fill");
    return TL_RESULT(tl_index_fill_(tl_clone(input, TL_PRESERVE_FORMAT), dim, index, value));
}

tl_tensor *tl_index_add(tl_tensor *input, int64_t dim, tl_tensor *index, tl_tensor *source)
{
    TL_OPERATOR("index_add");
    return TL_RESULT(tl_index_add_(tl_clone(input, TL_CONTIGUOUS_FORMAT), dim, index, source));
}

tl_tensor *tl_gather(tl_tensor *input, int64_t dim, tl_tensor *index)
{
    TL_OPERATOR("gather");
    tl_picking picking;
    tl_tensor *source = tl_atleast_1d(input);
    if (TL_PRESENT(source, index) && index->numel == 0 && index->layout.ndim != source->layout.ndim)
        return TL_RESULT(tl_reshape_result(tl_narrow(source, dim, 0, 0), tl_shape_of(index)));
    if (pick_elements(source, dim, tl_atleast_1d(index), &picking))
        return NULL;
    tl_tensor *picked = with_shape_errors(tl_take_picked(source, &picking));
    return TL_RESULT(index->layout.ndim ? picked : tl_reshape_result(picked, TL_NO_INTS));
}

tl_tensor *tl_scattered_values(tl_tensor *src, const tl_tensor *target, tl_ints shape)
{
    if (src->is_number)
        return tl_check_fill_value(src, target->dtype) ? NULL : tl_cast(src, target->dtype);
    tl_tensor *corner = tl_atleast_1d(src);
    for (int dim = 0; corner && dim < shape.count; dim++) {
        if (corner->layout.ndim != shape.count || corner->layout.shape[dim] < shape.values[dim])
            return tl_fail_null(TL_ERR_SHAPE,
                                "src %s must have the dimensions of index %s, and be no smaller",
                                tl_shape_string(src).text, tl_ints_string(shape).text);
        if (corner->layout.shape[dim] > shape.values[dim])
            corner = tl_narrow(corner, dim, 0, shape.values[dim]);
    }
    return corner;
}

static tl_tensor *scatter(tl_tensor *input, int64_t dim, tl_tensor *index, tl_tensor *src,
                          bool accumulates)
{
    tl_picking picking;
    tl_tensor *target = tl_atleast_1d(input);
    if (!TL_PRESENT(src) || pick_elements(target, dim, tl_atleast_1d(index), &picking))
        return NULL;
    picking.rule.accumulates = accumulates;
    tl_tensor *values = tl_scattered_values(src, target, tl_dims_ints(&picking.rule.shape));
    return values && with_shape_errors(tl_put_picked(target, &picking, values)) ? input : NULL;
}

tl_tensor *tl_scatter(tl_tensor *input, int64_t dim, tl_tensor *index, tl_operand *src)
{
    TL_OPERATOR("scatter");
    return TL_RESULT(scatter(tl_clone(input, TL_CONTIGUOUS_FORMAT), dim, index, src, false));
}

tl_tensor *tl_scatter_(tl_tensor *input, int64_t dim, tl_tensor *index, tl_operand *src)
{
    TL_OPERATOR("scatter_");
    return TL_RESULT(scatter(input, dim, index, src, false));
}

tl_tensor *tl_scatter_add(tl_tensor *input, int64_t dim, tl_tensor *index, tl_tensor *src)
{
    TL_OPERATOR("scatter_add");
    return TL_RESULT(scatter(tl_clone(input, TL_CONTIGUOUS_FORMAT), dim, index, src, true));
}

tl_tensor *tl_scatter_add_(tl_tensor *input, int64_t dim, tl_tensor *index, tl_tensor *src)
{
    TL_OPERATOR("scatter_add_");
    return TL_RESULT(scatter(input, dim, index, src, true));
}
