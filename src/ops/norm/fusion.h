/* Batch norm, fused with the residual add and the activation that follow it as separate calls.
 *
 * The norm's output is pending. An add makes a pending result of the same kind with a residual, and
 * an activation runs the whole chain as one kernel. In backward, that activation's derivative
 * returns a pending gradient, which the norm's derivative reads through. Each call records its node
 * as usual, and whatever else reads a pending tensor materialises it. Without a residual, the
 * activation's output may be evicted and computed again (tensor/eviction.h). */
#ifndef TALLOW_OPS_NORM_FUSION_H
#define TALLOW_OPS_NORM_FUSION_H

#include "kernel/norm.h"
#include "ops/common/operator.h"

/* What a norm's output is computed from. `weight` and `bias` may be TL_NONE. */
typedef struct {
    tl_tensor *x, *weight, *bias, *mean, *variance;
} tl_norm_inputs;

/* Names one call of batch norm, so that its node can tell the activation of its own output. 0 names
 * none. */
typedef uint64_t tl_norm_id;

/* What an activation's node remembers. Zero if it was not fused. */
typedef struct {
    bool is_fused, has_residual;
    tl_norm_id norm; /* set if its derivative can do with that norm's output, recomputed */
} tl_fusion_mark;

/* fusion.c */

tl_norm_id tl_new_norm_id(void);

/* Makes `y`, from tl_new_unallocated(), the pending output of a batch norm. */
tl_status tl_defer_norm(tl_tensor *y, tl_norm_inputs inputs, double eps, tl_norm_id id);

/* Stands in for the map of `operands` into `output`, which is either unallocated or the first
 * operand. TL_ERR_UNSUPPORTED, which is no error, leaves the map to the caller. */
tl_status tl_fuse_with_norm(tl_tensor *output, tl_tensors operands, const tl_map_params *map,
                            tl_fusion_mark *mark);

/* As tl_clone(), but the copy of a pending norm is pending too. */
tl_tensor *tl_clone_lazily(tl_tensor *input);

/* fused_grad.c */

/* Makes `grad`, from tl_new_unallocated(), the pending derivative(dy, saved) of a marked node. */
tl_tensor *tl_defer_activation_grad(tl_tensor *grad, const tl_map_params *derivative, tl_tensor *dy,
                                    tl_tensor *saved, tl_fusion_mark mark);

/* Writes the results of a batch norm's derivative, if its incoming gradient is such a one. `id` is
 * 0 unless `inputs` are the forward call's, bias included. The caller has made the gradients of the
 * weight and the bias, and left that of x unallocated. TL_ERR_UNSUPPORTED as above. */
typedef struct {
    tl_tensor *dx, *dweight, *dbias;
} tl_norm_grads;

tl_status tl_fuse_norm_grad(const tl_backward_context *ctx, tl_norm_grads *grads,
                            tl_norm_inputs inputs, tl_norm_params params, tl_norm_id id);

/* The activations that can be fused, and their kernels' names for the profiler. */
typedef struct {
    tl_map_function function, derivative;
    const char *after_norm, *after_add, *in_backward;
} tl_fusible_activation;

/* By either of its functions. NULL for any other. */
const tl_fusible_activation *tl_fusible_activation_of(tl_map_function function);

#endif
