/* Groups optimiser steps into batched launches. The results are those of running them in order.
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
    uintptr_t begin, end;
} tl_address_range;

typedef struct {
    tl_kernel_call batch; /* without its arrays, which tl_launch_batch() makes from `tensors` */
    tl_tensor *tensors[TL_MAX_BATCHED * TL_MAX_STEP_ARRAYS];
    /* The memory that the pending steps use. */
    int range_count;
    tl_address_range ranges[TL_MAX_BATCHED * TL_MAX_STEP_ARRAYS];
} tl_batcher;

/* `id` is a kernel of kernel/optim.h. */
void tl_batcher_begin(tl_batcher *batcher, tl_kernel_id id, const void *params);

/* As tl_launch(), but the step may be deferred to a later call. Keep its tensors alive.
 * Scalars are not checked for overlap: no other step may write them. */
tl_status tl_batcher_add(tl_batcher *batcher, tl_tensors outputs, tl_tensor *grad);

/* Launches the pending steps. */
tl_status tl_batcher_flush(tl_batcher *batcher);

#endif
