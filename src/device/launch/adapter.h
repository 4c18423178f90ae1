/* Copies arrays to the dense layouts that a backend requires, and the results back. */
#ifndef TALLOW_DEVICE_LAUNCH_ADAPTER_H
#define TALLOW_DEVICE_LAUNCH_ADAPTER_H

#include "device/modules/module.h"

/* A dense array, which owns its memory if `buffer` is set. It points into itself: do not move it.
 */
typedef struct {
    tl_array array;
    tl_buffer buffer;
    int64_t strides[TL_MAX_DIMS];
} tl_dense_array;

/* Uninitialised and row-major, with the shape of `model`. Release its buffer. */
tl_status tl_dense_like(tl_dense_array *dense, const tl_array *model, tl_dtype dtype);

/* Between CPU arrays of one shape. */
tl_status tl_copy_array(const tl_array *to, const tl_array *from);

typedef struct {
    tl_kernel_call call; /* the one to run */
    tl_status status;
    const tl_device *device;
    const char *who;
    const tl_kernel_call *original;
    tl_array arrays[TL_MAX_KERNEL_ARRAYS];
    tl_dense_array dense[TL_MAX_KERNEL_ARRAYS];
} tl_adapter;

/* Rewrites a CPU call that overwrites its outputs, so that every array is in one of `layouts`, with
 * the canonical stride even along a dimension of size 1. Only an array that is in none of them is
 * copied. Used in the same way as a tl_guard. */
void tl_adapter_begin(tl_adapter *adapter, const char *who, const tl_kernel_call *call,
                      tl_layout_set layouts);

/* Copies the results back, and returns the adapter's status. */
tl_status tl_adapter_end(tl_adapter *adapter);

/* Both steps around `kernel`, for a call on any device. */
tl_status tl_run_adapted(const tl_device *device, const char *who, const tl_kernel_call *call,
                         tl_layout_set layouts, tl_adapted_kernel *kernel, void *context);

#endif
