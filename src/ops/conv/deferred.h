/* Convolution for inference: on the CPU, one that records no graph is deferred, so that the frozen
 * batch norm, the add and the activation that follow it as separate calls run in its epilogue.
 *
 * The norm and the add each give a new pending result, and an activation runs the chain. Whatever
 * else reads a pending tensor materialises it. A result with a norm rests channels-last.
 *
 * Each function returns TL_ERR_UNSUPPORTED, which is no error, to leave the work to its caller. */
#ifndef TALLOW_OPS_CONV_DEFERRED_H
#define TALLOW_OPS_CONV_DEFERRED_H

#include "kernel/conv_inference.h"
#include "ops/common/operator.h"

/* Whether a convolution of these operands, which exist but for the bias, is one for inference. */
bool tl_is_inference_conv(tl_tensor *x, tl_tensor *w, tl_tensor *bias);

/* If so, this makes `y`, from tl_new_unallocated(), its result, and returns it. */
tl_tensor *tl_defer_conv(tl_tensor *y, tl_tensor *x, tl_tensor *w, tl_tensor *bias,
                         const tl_conv *conv);

/* The result of tl_linear() as a 1x1 convolution, or TL_NONE if the operands do not suit. */
tl_tensor *tl_defer_linear(tl_tensor *x, tl_tensor *w, tl_tensor *bias);

/* Stands in for a frozen batch norm that records no graph, into the unallocated `y`. `norm` has its
 * weight, bias, mean and variance. */
tl_status tl_fuse_norm_with_conv(tl_tensor *y, tl_tensor *x, tl_tensors norm, double eps);

/* Stands in for the map of `operands` into `output`, which is either unallocated or the first
 * operand. */
tl_status tl_fuse_map_with_conv(tl_tensor *output, tl_tensors operands, const tl_map_params *map);

#endif
