/* Training across processes and machines. collectives.h has the groups, and their rules. */
#ifndef TALLOW_DISTRIBUTED_H
#define TALLOW_DISTRIBUTED_H

#include <tallow/collectives.h>
#include <tallow/nn.h>

/** Keeps the copies of a model on the members of a group alike, by averaging their gradients. */
typedef struct tl_reducer tl_reducer;

/** Options of a new reducer. */
typedef struct {
    /** Small gradients travel together, in buckets of up to this size; else 4 MiB. */
    tl_optional_int bucket_bytes;
    bool keeps_own_start;   /**< Does not begin by copying rank 0's parameters and buffers. */
    bool keeps_own_buffers; /**< Never copies rank 0's buffers. */
    int64_t reserved[4];
} tl_reducer_options;

/** Runs `module`, its child of that name, with a reducer. After a backward pass through its output,
 * each parameter's gradient is the average over the group, where a rank that did not use the
 * parameter counts as zero. A parameter that no rank used keeps the gradient that it had. */
TL_API tl_module *tl_nn_data_parallel(tl_module *module, tl_group *group,
                                      const tl_reducer_options *options);

/** The reducer of a module from tl_nn_data_parallel(). Borrowed from it. */
TL_API tl_reducer *tl_reducer_of(tl_module *module);

/** For a model that is no tl_module: make a reducer, and bracket each forward pass with the next
 * two functions. */
TL_API tl_reducer *tl_reducer_new(tl_group *group, tl_named_tensors parameters,
                                  tl_named_tensors buffers, const tl_reducer_options *options);

/** Copies rank 0's buffers, unless the last forward pass was unrecorded or the reducer was off. */
TL_API tl_status tl_reducer_before_forward(tl_reducer *reducer, tl_tensors buffers);
TL_API tl_status tl_reducer_after_forward(tl_reducer *reducer, tl_tensors outputs);

/** Gradients from forward passes made while a reducer is off add up on each rank, and are averaged
 * with the next ones. Returns the mode that it replaces. */
TL_API bool tl_reducer_set_enabled(tl_reducer *reducer, bool mode);

/** tl_batch_norm() in training, over the batches of all members together. Their sizes may differ,
 * and be zero. */
TL_API tl_tensor *tl_dist_batch_norm(tl_group *group, tl_tensor *input, tl_tensor *running_mean,
                                     tl_tensor *running_var, tl_tensor *weight, tl_tensor *bias,
                                     double momentum, double eps);

/** tl_nn_batch_norm(), which trains by tl_dist_batch_norm(). */
TL_API tl_module *tl_nn_sync_batch_norm(int64_t channels, tl_group *group,
                                        const tl_batch_norm_options *options);

#endif
