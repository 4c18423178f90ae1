/* What the losses share. */
#ifndef TALLOW_OPS_LOSS_LOSS_H
#define TALLOW_OPS_LOSS_LOSS_H

#include "ops/common/formula.h"

typedef enum { TL_MEAN_OF_LOSSES, TL_SUM_OF_LOSSES, TL_EACH_LOSS } tl_reduction;

tl_status tl_parse_reduction(const char *name, tl_reduction *reduction);

tl_tensor *tl_reduce_losses(tl_tensor *losses, tl_reduction reduction);

/* Reduces as the named reduction says, and rounds to `dtype`. */
tl_tensor *tl_finish_loss(tl_tensor *losses, const char *reduction, tl_dtype dtype);

/* share * logarithm, where no share of an impossible class, 0 * -Inf, is 0. */
static inline tl_tensor *tl_share_of(tl_tensor *share, tl_tensor *logarithm)
{
    tl_tensor *is_void = tl_logical_and(tl_eq(share, tl_number(0)), tl_isinf(logarithm));
    return tl_mul(share, tl_where(is_void, tl_number(0), logarithm));
}

/* tensor * weight, where `weight` may be TL_NONE. */
static inline tl_tensor *tl_weighted(tl_tensor *tensor, tl_tensor *weight)
{
    return weight == TL_NONE ? tensor : tl_mul(tensor, weight);
}

#endif
