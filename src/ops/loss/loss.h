/* What the losses share. */
#ifndef TALLOW_OPS_LOSS_LOSS_H
#define TALLOW_OPS_LOSS_LOSS_H

#include "ops/common/formula.h"

typedef enum { TL_MEAN_OF_LOSSES, TL_SUM_OF_LOSSES, TL_EACH_LOSS } tl_loss_reduction;

tl_status tl_parse_reduction(const char *name, tl_loss_reduction *reduction);

tl_tensor *tl_reduce_losses(tl_tensor *losses, tl_loss_reduction reduction);

/* Reduces as the named reduction says, and rounds to `dtype`. */
tl_tensor *tl_finish_loss(tl_tensor *losses, const char *reduction, tl_dtype dtype);

/* The derivative of a node made by tl_record_slopes(). */
tl_tensor *tl_slopes_grad(const tl_backward_context *ctx, int input);

/* Gives the finished `loss` one node, as it has in PyTorch. `slopes` has the shape of `input`, and
 * holds the derivatives of the `count` losses before their reduction. It keeps its history, from
 * which higher orders follow. */
tl_tensor *tl_record_slopes(const tl_derivative *derivative, tl_tensor *loss, tl_tensor *input,
                            tl_tensor *slopes, const char *reduction, int64_t count);

/* What the reduction multiplies each of `count` losses by. The name must have been checked. */
double tl_reduction_factor(const char *reduction, int64_t count);

/* factor * logarithm, where 0 * Inf is 0. */
tl_tensor *tl_mul_logarithm(tl_tensor *factor, tl_tensor *logarithm);

/* tensor * weight, where `weight` may be TL_NONE. */
static inline tl_tensor *tl_weighted(tl_tensor *tensor, tl_tensor *weight)
{
    return weight == TL_NONE ? tensor : tl_mul(tensor, weight);
}

#endif
