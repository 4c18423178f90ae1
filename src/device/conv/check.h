/* Checks a convolution's result against a trusted kernel's. */
#ifndef TALLOW_DEVICE_CONV_CHECK_H
#define TALLOW_DEVICE_CONV_CHECK_H

#include "device/launch/adapter.h"
#include "kernel/conv.h"

/* What a call should give, in its dtype of accumulation. It points into itself: do not move. */
typedef struct {
    tl_dense_array values;
    tl_dense_array magnitudes; /* the summed magnitudes of each result's terms */
} tl_conv_baseline;

/* Runs `trusted` on the call's inputs, and on their magnitudes. Release the baseline even after a
 * failure. */
tl_status tl_compute_conv_baseline(tl_conv_baseline *baseline, const tl_kernel_call *call,
                                   tl_kernel *trusted);
void tl_release_conv_baseline(tl_conv_baseline *baseline);

/* Fails with TL_ERR_BACKEND, naming `who`, unless each of the call's results is within
 * tl_conv_error_bound() of the baseline, and in half precision one rounding. */
tl_status tl_compare_conv(const char *who, const tl_kernel_call *call,
                          const tl_conv_baseline *baseline);

/* Whether agreeing with `result` proves anything: not if it is all zero, or holds a NaN or Inf. */
bool tl_is_conclusive(const tl_array *result);

/* tl_compare_conv() against the reference kernels. */
tl_status tl_check_conv(const char *who, const tl_kernel_call *call);

#endif
