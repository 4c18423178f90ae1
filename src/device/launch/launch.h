/* The one door from operators to tensor data. */
#ifndef TALLOW_DEVICE_LAUNCH_LAUNCH_H
#define TALLOW_DEVICE_LAUNCH_LAUNCH_H

#include "kernel/kernel.h"
#include "tensor/tensor.h"

/* Below this many elements, a kernel is over before another thread could use the interpreter. */
enum { TL_MIN_ELEMENTS_TO_SUSPEND = 1 << 15 };

/* Runs a kernel on the device of its outputs.
 *
 * A NULL tensor passes its failure on, and TL_NONE is an absent array. Inputs must be on the same
 * device, except CPU tensors without dimensions, whose values are passed to it. Does nothing when
 * every output is empty; with some arrays empty and others not, the operator must not call. */
tl_status tl_launch(tl_kernel_id id, tl_dtype dtype, tl_tensors outputs, tl_tensors inputs,
                    const void *params);

/* Fails unless the tensors that exist share a device, by the rule above. */
tl_status tl_common_device(tl_tensors tensors, const tl_device **device);

/* Copies values between any two devices, broadcasting and converting. Keeps no history and counts
 * no write. The two do not overlap, unless they are the same elements. */
tl_status tl_copy_values(tl_tensor *to, tl_tensor *from);

/* The same, but a copy to a GPU, or from one to pinned memory, may be only queued when this
 * returns. */
tl_status tl_queue_copy(tl_tensor *to, tl_tensor *from);

#endif
