#include "ops/index/along_dim.h"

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
    if (!TL_PRESENT(src) || tl_pick_elements(target, dim, tl_atleast_1d(index), &picking))
        return NULL;
    picking.rule.accumulates = accumulates;
    tl_tensor *values = tl_scattered_values(src, target, tl_dims_ints(&picking.rule.shape));
    return values && tl_with_shape_errors(tl_put_picked(target, &picking, values)) ? input : NULL;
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
    TL_AUTOCAST(&input, &src);
    return TL_RESULT(scatter(tl_clone(input, TL_CONTIGUOUS_FORMAT), dim, index, src, true));
}

tl_tensor *tl_scatter_add_(tl_tensor *input, int64_t dim, tl_tensor *index, tl_tensor *src)
{
    TL_OPERATOR("scatter_add_");
    return TL_RESULT(scatter(input, dim, index, src, true));
}
