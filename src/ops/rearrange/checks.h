/* Checks of the rearranging operators' inputs. */
#ifndef TALLOW_OPS_REARRANGE_CHECKS_H
#define TALLOW_OPS_REARRANGE_CHECKS_H

#include "ops/common/operator.h"

static inline tl_status tl_check_min_dims(tl_tensor *input, int ndim)
{
    if (!TL_PRESENT(input))
        return tl_failure();
    if (input->layout.ndim >= ndim)
        return TL_OK;
    return tl_fail(TL_ERR_SHAPE, "input is %s, but needs %d or more dimensions",
                   tl_shape_string(input).text, ndim);
}

/* Reads the minimum and maximum of an integer tensor. Both are 0 if it is empty. */
static inline tl_status tl_read_integer_range(tl_tensor *values, int64_t *lowest, int64_t *highest)
{
    *lowest = *highest = 0;
    if (values->numel == 0)
        return TL_OK;
    TL_TRY(tl_read(tl_amin(values, TL_NO_INTS, false), TL_I64, lowest, 1));
    return tl_read(tl_amax(values, TL_NO_INTS, false), TL_I64, highest, 1);
}

#endif
