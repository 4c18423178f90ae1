/* Keeping the replicas of a model equal. */
#ifndef TALLOW_DISTRIBUTED_REPLICAS_H
#define TALLOW_DISTRIBUTED_REPLICAS_H

#include "distributed/job.h"

/* An alias of part of `flat` as a tensor with the shape of `model`, dense in `order`. */
tl_tensor *tl_packed_view(const tl_tensor *flat, int64_t offset, const tl_tensor *model,
                          const tl_order *order);

/* Fails, naming the first that differs, unless the ranks' tensors have the same shapes and dtypes.
 * If `copies`, it gives them rank 0's values. */
tl_status tl_match_tensors(tl_group *group, tl_named_tensors tensors, const char *role,
                           bool copies);

/* Gives the buffers rank 0's values, with one broadcast for each dtype and device. A graph from an
 * earlier forward pass keeps the values that it saved from them. */
tl_status tl_copy_buffers(tl_group *group, tl_tensors buffers);

#endif
