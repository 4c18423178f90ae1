/* Holding one algorithm's convolution to another's. */
#ifndef TALLOW_DEVICE_CONV_CHECK_H
#define TALLOW_DEVICE_CONV_CHECK_H

#include "kernel/conv.h"

/* Fails with TL_ERR_BACKEND, naming `who`, unless the call's output is within rounding of
 * `expected`. */
tl_status tl_compare_conv(const char *who, const tl_kernel_call *call, const tl_array *expected);

/* Whether agreeing with `result` proves anything: not if it is all zero, or holds a NaN or Inf. */
bool tl_is_telling(const tl_array *result);

/* tl_compare_conv() against the plain loops. */
tl_status tl_check_conv(const char *who, const tl_kernel_call *call);

#endif
