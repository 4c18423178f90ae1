/* Results that are computed only when they are needed.
 *
 * A pending tensor has a shape and strides, and can be viewed and saved, but its storage has no
 * buffer. It is materialised, once, at the first access to that storage, or just before the storage
 * of an input is written or exposed. If it is released before then, it is never computed. */
#ifndef TALLOW_TENSOR_PENDING_H
#define TALLOW_TENSOR_PENDING_H

#include "tensor/tensor.h"

/* Writes every element of `output` from `inputs`, which have no history, and keeps no reference to
 * `output`. It may run on any thread, under other settings than those of the original call, and
 * again after a failure. Pending inputs are materialised by recursion, so keep chains short. */
typedef tl_status tl_compute_function(tl_tensor *output, tl_tensors inputs, const void *params);

typedef struct {
    tl_compute_function *compute;
    tl_tensors inputs;  /* may include TL_NONE */
    const void *params; /* copied */
    size_t params_bytes;
} tl_pending_spec;

/* Makes pending a tensor that has just come from tl_new_unallocated(), and returns it. If an input
 * is exposed, and so could change unseen, it is computed at once. */
tl_tensor *tl_defer(tl_tensor *output, const tl_pending_spec *spec);

/* The rest is for the storage, which owns its pending computation. */
typedef struct tl_pending tl_pending;

/* The values, in a new tensor that has its storage to itself. */
tl_tensor *tl_compute_pending(const tl_pending *pending);

void tl_free_pending(tl_pending *pending);

#endif
