/* Results whose memory is freed while only autograd holds them, and that backward computes again.
 *
 * An evictable storage is computed, but keeps a recipe. Snapshots and other such recipes hold it
 * through dormant aliases, which are woken before any use. When its last other tensor goes, it
 * frees its buffer and is pending. It loses the recipe when it is computed again, when it or an
 * input is written or exposed, or when nothing but recipes holds an input. */
#ifndef TALLOW_TENSOR_EVICTION_H
#define TALLOW_TENSOR_EVICTION_H

#include <tallow/runtime.h>

#include "tensor/dtype.h"
#include "tensor/pending.h"

/* Computing a result twice costs a few percent of a step, so nothing is evicted while tensors take
 * fewer bytes than this. TALLOW_RECOMPUTE_ABOVE_MB sets it. Half precision starts at 3/5
 * of it, where a step under autocast is about as far on, given the parameters' own bytes. */
extern int64_t tl_eviction_threshold;

static inline bool tl_is_worth_evicting(const tl_tensor *output)
{
    int64_t threshold =
        tl_is_half(output->dtype) ? tl_eviction_threshold / 5 * 3 : tl_eviction_threshold;
    return (int64_t)output->storage->bytes >= threshold / 1024 &&
           output->storage->device->recomputes && tl_memory_allocated() >= threshold;
}

/* `spec` gives the very bits that have just been written to `output`. Does nothing unless those are
 * all of its storage, and neither it nor an input is exposed. */
tl_status tl_make_evictable(tl_tensor *output, const tl_pending_spec *spec);

/* Makes an alias dormant if its storage is evictable. Nothing else holds the alias. */
void tl_put_to_sleep(tl_tensor *alias);

/* One thread at a time may call this for any one alias. */
void tl_wake(tl_tensor *alias);

/* Keeps the contents for good, unless they have been evicted. */
void tl_cancel_eviction(tl_storage *storage);

/* For the finalizer of a tensor. */
void tl_leave_storage(const tl_tensor *tensor);

static inline bool tl_must_leave_storage(const tl_tensor *tensor)
{
    return tensor->is_dormant || atomic_load_explicit(&tensor->storage->state,
                                                      memory_order_relaxed) >= TL_STORAGE_EVICTABLE;
}

#endif
