/* Deferred checks of values on an asynchronous device, where reading the outcome would force a
 * synchronisation. */
#ifndef TALLOW_OPS_COMMON_LATE_CHECK_H
#define TALLOW_OPS_COMMON_LATE_CHECK_H

#include "tensor/tensor.h"

/* Whether `tensor` is on such a device, or on the meta device, where no check fails. False for
 * NULL. */
bool tl_is_queued(const tl_tensor *tensor);

/* If any element of `is_bad`, a bool tensor on such a device, is true, the next wait for the device
 * fails with TL_ERR_ARGUMENT and `complaint`, a literal with no % in it. The operator goes on, so
 * its kernels must be safe with the bad values. */
tl_status tl_refuse_later(tl_tensor *is_bad, const char *complaint);

#endif
