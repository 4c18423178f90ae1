/* What a device other than the CPU does besides holding memory. Its functions are safe on any
 * thread.
 *
 * A device may queue its work, and then runs it in the order given. Memory may be released while
 * work on it is queued. Any call that waits for the queue reports the faults of that work. */
#ifndef TALLOW_DEVICE_MODULES_DRIVER_H
#define TALLOW_DEVICE_MODULES_DRIVER_H

#include "kernel/optim.h"
#include "tensor/storage.h"

/* The further functions of a device with a queue. tallow/device.h gives the meaning of each. */
typedef struct {
    tl_status (*synchronize)(const tl_device *self);
    tl_status (*stream)(const tl_device *self, uint64_t *stream);
    tl_status (*make_stream_wait)(const tl_device *self, uint64_t stream);

    tl_status (*record_event)(const tl_device *self, int *event);
    tl_status (*query_event)(const tl_device *self, int event, bool waits, bool *is_done);
    tl_status (*time_events)(const tl_device *self, int start, int end, double *milliseconds);
    void (*release_event)(const tl_device *self, int event);

    /* Host memory that the device can copy without waiting, until `owner` is destroyed. */
    tl_status (*pin)(const tl_device *self, size_t bytes, void **memory, tl_payload *owner);
    bool (*is_pinned)(const void *memory);

    tl_status (*empty_cache)(const tl_device *self);
    void (*reset_peaks)(const tl_device *self);
    tl_status (*figure)(const tl_device *self, const char *name, int64_t *value);
    tl_status (*model)(const tl_device *self, const char **model);
} tl_accelerator;

struct tl_driver {
    /* These may return before the copy is made only if `may_lag`. Host memory from pin() is then
     * in use until the copy completes; any other is free on return. */
    tl_status (*upload)(const tl_device *self, void *to, const void *from_host, size_t bytes,
                        bool may_lag);
    tl_status (*download)(const tl_device *self, void *to_host, const void *from, size_t bytes,
                          bool may_lag);
    /* Runs a kernel. Bit i of `host_values` says that array i, an input of a kernel with
     * `takes_host_scalars`, is one value in the host's memory. Returning TL_ERR_UNSUPPORTED, with
     * nothing written, leaves the call to the CPU. */
    tl_status (*run)(const tl_device *self, const tl_kernel_call *call, unsigned host_values);
    const tl_accelerator *accelerator; /* NULL if all work is done when its call returns */
    /* Whether `run` takes a batch of optimiser steps. Otherwise, or if it declines one, it gets the
     * steps one by one. */
    bool takes_batches;
    /* Whether `run` wants the half-precision arrays of a kernel without `takes_any_dtype` as they
     * are. If not, or if this is NULL, or if `run` then declines, they are widened for it. */
    bool (*takes_half)(const tl_device *self, const tl_kernel_call *call);
    /* Whether a kernel would be faster with its row-major result of `dtype` in channels-last. The
     * result may then rest so (tensor/resting.h). NULL if none ever should. */
    bool (*prefers_channels_last)(const tl_device *self, tl_kernel_id id, tl_dtype dtype,
                                  const void *params);
    /* The module whose tl_device_transport moves this device's memory between processes. If NULL
     * or absent, collectives go through the host. */
    const char *transport_module;
};

#endif
