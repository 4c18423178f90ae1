/* What the losses share. */
#ifndef TALLOW_OPS_LOSS_H
#define TALLOW_OPS_LOSS_H

#include "ops/support.h"

typedef enum { TL_MEAN_OF_LOSSES, TL_SUM_OF_LOSSES, TL_EACH_LOSS } tl_reduction;

tl_status tl_parse_reduction(const char *name, tl_reduction *reduction);

tl_tensor *tl_reduce_losses(tl_tensor *losses, tl_reduction reduction);

/* tensor * weight, where `weight` may be TL_NONE. */
static inline tl_tensor *tl_weighted(tl_tensor *tensor, tl_tensor *weight)
{
    return weight == TL_NONE ? tensor : tl_mul(tensor, weight);
}

#endif
