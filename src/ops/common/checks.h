/* Checks of an operator's arguments. */
#ifndef TALLOW_OPS_COMMON_CHECKS_H
#define TALLOW_OPS_COMMON_CHECKS_H

#include <tallow/tallow.h>

#include "tensor/tensor.h"

/* In these checks `role` is the argument's name, NULL passes a failure on and TL_NONE passes. */
tl_status tl_check_kind(const tl_tensor *tensor, const char *role, tl_kind kinds);

/* Fails unless `tensor` has the dtype of `input`. */
tl_status tl_check_same_dtype(const tl_tensor *input, const tl_tensor *tensor, const char *role);

/* Fails unless `value` has no dimensions and, if it is a number, lies in the range of `dtype`. */
tl_status tl_check_fill_value(tl_tensor *value, tl_dtype dtype);

/* Spreads a list that holds one value, one for each of `rank` axes, or none (then `fallback`)
 * over the last `rank` of three axes; the others get `fallback`. Fails below `lowest`. */
tl_status tl_spatial_option(tl_ints given, const char *role, int rank, int64_t fallback,
                            int64_t lowest, int64_t axes[3]);

/* Reads a tensor of one element as a bool. */
tl_status tl_read_bool(tl_tensor *flag, bool *truth);

static inline tl_status tl_check_floating(tl_tensor *tensor, const char *role)
{
    return TL_PRESENT(tensor) ? tl_check_kind(tensor, role, TL_FLOATING) : tl_failure();
}

#endif
