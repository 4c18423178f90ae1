/* Launching kernels, which is how operators reach tensor data. */
#ifndef TALLOW_DEVICE_LAUNCH_LAUNCH_H
#define TALLOW_DEVICE_LAUNCH_LAUNCH_H

#include "kernel/kernel.h"
#include "tensor/tensor.h"

/* Runs a kernel on the device of its outputs, accumulating in `dtype`.
 *
 * A NULL tensor passes its failure on, and TL_NONE is an absent array. Inputs must be on the same
 * device, except CPU tensors without dimensions, whose values are passed to it. Does nothing when
 * every output is empty; with some arrays empty and others not, the operator must not call.
 *
 * Half-precision tensors that the backend declines are widened to `dtype`, and the results rounded
 * once. A call that a device declines runs on the CPU. A fused kernel has neither fallback: the
 * result is then TL_ERR_UNSUPPORTED, which is no error. */
tl_status tl_launch(tl_kernel_id id, tl_dtype dtype, tl_tensors outputs, tl_tensors inputs,
                    const void *params);

/* The same, with the operands in one list under the names of the kernel's header:
 *
 *     tl_launch_named(TL_KERNEL_NMS, dtype,
 *                     TL_TENSORS([TL_NMS_KEPT] = kept, [TL_NMS_BOXES] = boxes), &threshold);
 *
 * Every operand must be given, as TL_NONE if it is absent. */
static inline tl_status tl_launch_named(tl_kernel_id id, tl_dtype dtype, tl_tensors operands,
                                        const void *params)
{
    int outputs = tl_kernel_traits_of(id)->output_count;
    return tl_launch(id, dtype, (tl_tensors){operands.items, outputs},
                     (tl_tensors){operands.items + outputs, operands.count - outputs}, params);
}

/* The second half of tl_launch(), for channels_last.c: it restores any tensor that rests. */
tl_status tl_launch_on(tl_kernel_id id, tl_dtype dtype, tl_tensors outputs, tl_tensors inputs,
                       const void *params, const tl_device *device);

/* Launches `batch`, whose arrays are taken from `tensors`. Those are on one device, are not empty,
 * and meet the conditions of kernel/optim.h. See batch.h. */
tl_status tl_launch_batch(const tl_kernel_call *batch, tl_tensor *const tensors[]);

/* Fails unless the tensors that exist share a device, by the rule above. */
tl_status tl_common_device(tl_tensors tensors, const tl_device **device);

/* Copies values between any two devices, broadcasting and converting. Records no history and
 * advances no version. The two do not overlap, unless they are the same elements. */
tl_status tl_copy_values(tl_tensor *to, tl_tensor *from);

/* The same, but a copy to a GPU, or from one to pinned memory, may be only queued when this
 * returns. */
tl_status tl_queue_copy(tl_tensor *to, tl_tensor *from);

#endif
