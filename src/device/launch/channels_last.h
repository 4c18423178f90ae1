/* Keeping row-major images in channels-last memory, unseen, on a device that computes faster so. */
#ifndef TALLOW_DEVICE_LAUNCH_CHANNELS_LAST_H
#define TALLOW_DEVICE_LAUNCH_CHANNELS_LAST_H

#include "kernel/kernel.h"
#include "tensor/tensor.h"

/* tl_launch(), with each resting tensor (tensor/resting.h) replaced by its elements where they
 * rest. A new result rests too, if the device prefers that or if an input like it does. */
tl_status tl_launch_channels_last(tl_kernel_id id, tl_dtype dtype, tl_tensors outputs,
                                  tl_tensors inputs, const void *params, const tl_device *device);

/* Lets a new, row-major result rest. */
tl_status tl_rest_channels_last(const tl_tensor *image);

#endif
