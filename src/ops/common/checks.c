/* Checks of an operator's arguments. */
#include "ops/common/operator.h"

tl_status tl_check_kind(const tl_tensor *tensor, const char *role, tl_kind kinds)
{
    static const char *const needs[] = {
        [TL_BOOLEAN] = "bool",
        [TL_INTEGER] = "an integer dtype",
        [TL_FLOATING] = "a floating point dtype",
        [TL_INTEGRAL] = "an integer dtype or bool",
        [TL_BOOLEAN | TL_FLOATING] = "a floating point dtype or bool",
        [TL_NUMERIC] = "an integer or floating point dtype",
    };
    if (!tl_exists(tensor) || tl_kind_of(tensor->dtype) & kinds)
        return tl_status_of(tensor);
    return tl_fail(TL_ERR_DTYPE, "%s is %s, but must be of %s", role, tl_dtype_name(tensor->dtype),
                   needs[kinds]);
}

tl_status tl_check_same_dtype(const tl_tensor *input, const tl_tensor *tensor, const char *role)
{
    if (!input || !tensor)
        return tl_failure();
    if (input == TL_NONE || tensor == TL_NONE || tensor->dtype == input->dtype)
        return TL_OK;
    return tl_fail(TL_ERR_DTYPE, "input is %s and %s is %s, but they must have the same dtype",
                   tl_dtype_name(input->dtype), role, tl_dtype_name(tensor->dtype));
}

tl_status tl_check_fill_value(tl_tensor *value, tl_dtype dtype)
{
    if (!TL_PRESENT(value))
        return tl_failure();
    if (value->layout.ndim != 0)
        return tl_fail(TL_ERR_SHAPE, "the value has shape %s, but must have no dimensions",
                       tl_shape_string(value).text);
    /* A number beyond int64 comes as a uint64 tensor. */
    bool is_number = value->is_number || value->dtype == TL_U64;
    if (!is_number || tl_kind_of(dtype) != TL_INTEGER || value->dtype == dtype)
        return TL_OK;
    /* An unsigned dtype also takes the negative numbers that wrap to its values. */
    double number = tl_item(value);
    double limit = ldexp(1, 8 * (int)tl_dtype_size(dtype) - !tl_is_unsigned(dtype));
    if (number >= -limit + tl_is_unsigned(dtype) && number < limit)
        return TL_OK;
    return tl_fail(TL_ERR_ARGUMENT, "the value %g cannot be converted to %s without overflow",
                   number, tl_dtype_name(dtype));
}

tl_status tl_spatial_option(tl_ints given, const char *role, int rank, int64_t fallback,
                            int64_t lowest, int64_t axes[3])
{
    axes[0] = axes[1] = axes[2] = fallback;
    TL_TRY(tl_check_ints(given, role));
    if (given.count > 1 && given.count != rank)
        return tl_fail(TL_ERR_ARGUMENT,
                       "%s is %s, but must be one number, or one for each of %d axes", role,
                       tl_ints_string(given).text, rank);
    for (int i = 0; i < rank && given.count > 0; i++) {
        axes[3 - rank + i] = given.values[given.count == 1 ? 0 : i];
        if (axes[3 - rank + i] < lowest)
            return tl_fail(TL_ERR_ARGUMENT, "%s is %s, but must be at least %" PRId64, role,
                           tl_ints_string(given).text, lowest);
    }
    return TL_OK;
}

tl_status tl_read_bool(tl_tensor *flag, bool *truth)
{
    *truth = false;
    return tl_read(flag, TL_BOOL, truth, 1);
}
