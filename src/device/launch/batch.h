/* Optimiser steps on many parameters, in few launches and with the results of one after another.
 *
 *     tl_batcher_begin(&batcher, id, params);
 *     ... tl_batcher_add(&batcher, ...) for each ...
 *     tl_batcher_flush(&batcher);
 */
#ifndef TALLOW_DEVICE_LAUNCH_BATCH_H
#define TALLOW_DEVICE_LAUNCH_BATCH_H

#include "kernel/optim.h"
#include "tensor/tensor.h"

typedef struct {
    tl_step_batch batch;
    const tl_device *device;
    int64_t elements;
    /* The memory that the waiting steps use. */
    int range_count;
    uintptr_t begins[TL_MAX_BATCHED * TL_MAX_STEP_ARRAYS],
        ends[TL_MAX_BATCHED * TL_MAX_STEP_ARRAYS];
} tl_batcher;

/* `id` is a kernel of kernel/optim.h. */
void tl_batcher_begin(tl_batcher *batcher, tl_kernel_id id, const void *params);

/* As tl_launch(), but the step may wait for a later call. Its tensors must last until then. */
tl_status tl_batcher_add(tl_batcher *batcher, tl_tensors outputs, tl_tensor *grad);

/* Runs the steps that wait. */
tl_status tl_batcher_flush(tl_batcher *batcher);

#endif
