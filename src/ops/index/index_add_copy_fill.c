#include "ops/index/along_dim.h"
#include "ops/index/overlapping.h"

/* `mismatch_kind` is the error to raise if `source` has the wrong shape. */
static tl_tensor *put_slices(tl_tensor *input, int64_t dim, tl_tensor *index, tl_tensor *source,
                             bool accumulates, tl_status mismatch_kind)
{
    tl_picking picking;
    tl_tensor *target = tl_atleast_1d(input), *values = tl_atleast_1d(source);
    if (!TL_PRESENT(values) || tl_pick_slices(target, dim, index, &picking))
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
    TL_AUTOCAST(&input, &source);
    return TL_RESULT(tl_index_copy_(tl_clone(input, TL_CONTIGUOUS_FORMAT), dim, index, source));
}

tl_tensor *tl_index_fill_(tl_tensor *input, int64_t dim, tl_tensor *index, tl_operand *value)
{
    TL_OPERATOR("index_fill_");
    tl_picking picking;
    tl_tensor *target = tl_atleast_1d(input);
    if (tl_pick_slices(target, dim, index, &picking) || tl_check_fill_value(value, target->dtype))
        return NULL;
    picking.rule.wraps = true;
    return tl_assign_picked(target, &picking, tl_cast(value, target->dtype)) ? TL_RESULT(input)
                                                                             : NULL;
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
