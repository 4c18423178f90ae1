/* Packed weights that are kept between calls.
 *
 * They hang from the weights' storage, and last until it is freed or is next used with other
 * contents. Nothing is kept from the first use of one content epoch, so ordinary training keeps
 * nothing. All threads share them, and all of them together stay within a budget. */
#ifndef TALLOW_DEVICE_CONV_KEPT_H
#define TALLOW_DEVICE_CONV_KEPT_H

#include "kernel/conv_algorithm.h"
#include "tensor/storage.h"

/* One call's use of its weights. */
typedef struct {
    tl_storage *storage;
    int64_t epoch, bias_epoch;
    int64_t offset, bias_offset; /* in bytes */
} tl_weight_use;

/* Notes the use, and sets job->keeps_packed. `storages` are those of the job's arrays. */
tl_status tl_note_weight_use(tl_weight_use *use, tl_conv_job *job, tl_storage *const *storages);

/* tl_run_conv_whole() with kept weights, for an algorithm that takes any strides. A refusal to pack
 * them is kept too. */
tl_status tl_run_conv_with_kept(const tl_weight_use *use, const tl_conv_plan *plan,
                                const tl_conv_job *job);

/* Overrides TALLOW_PACKED_WEIGHTS_MB, and returns the budget that it replaces. */
int64_t tl_swap_kept_budget(int64_t bytes);

int64_t tl_kept_bytes(void);

#endif
