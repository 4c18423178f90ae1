/* The fallback for a backend that declines half-precision arrays. */
#ifndef TALLOW_DEVICE_LAUNCH_WIDEN_H
#define TALLOW_DEVICE_LAUNCH_WIDEN_H

#include "kernel/kernel.h"
#include "tensor/tensor.h"

/* As tl_launch(), on temporary copies in `dtype` of the half-precision tensors, on their own
 * device. Each result is rounded once, as it is copied back. Autograd sees none of the copies. */
tl_status tl_launch_widened(tl_kernel_id id, tl_dtype dtype, tl_tensors outputs, tl_tensors inputs,
                            const void *params);

#endif
