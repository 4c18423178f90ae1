/* Writing a result into a tensor that the user holds. */
#include "ops/common/operator.h"

tl_tensor *tl_copy_if_overlapping(tl_tensor *source, const tl_tensor *target)
{
    bool is_at_risk = tl_exists(source) && tl_exists(target) && tl_overlap(source, target) &&
                      !tl_same_elements(source, target);
    return is_at_risk ? tl_clone(source, TL_PRESERVE_FORMAT) : source;
}

tl_tensor *tl_old_value(tl_tensor *input, tl_tensors operands)
{
    bool may_be_saved = tl_would_record(TL_TENSORS(input)) || tl_would_record(operands);
    return may_be_saved ? tl_clone(input, TL_PRESERVE_FORMAT) : input;
}

tl_status tl_check_fits_in_place(tl_ints shape, tl_dtype dtype, const tl_tensor *target)
{
    if (!tl_ints_equal(shape, tl_shape_of(target)))
        return tl_fail(TL_ERR_SHAPE,
                       "the result has shape %s, which cannot be written in place to %s",
                       tl_ints_string(shape).text, tl_shape_string(target).text);
    if (tl_kind_of(dtype) > tl_kind_of(target->dtype))
        return tl_fail(TL_ERR_DTYPE, "the result is %s, which cannot be written in place to %s",
                       tl_dtype_name(dtype), tl_dtype_name(target->dtype));
    return TL_OK;
}

tl_tensor *tl_overwrite(tl_tensor *input, tl_tensor *result)
{
    if (!TL_PRESENT(input, result) ||
        tl_check_fits_in_place(tl_shape_of(result), result->dtype, input))
        return NULL;
    return tl_copy_(input, result, false);
}

tl_tensor *tl_record_or_write(tl_tensor *values, tl_tensor *target, const tl_node_spec *spec)
{
    if (target == TL_NONE)
        return tl_record(values, spec);
    if (!values || tl_check_write(target, spec->inputs) || tl_copy_values(target, values))
        return NULL;
    return tl_record_write(target, spec);
}
