/* What the reference and the tuned form of TL_KERNEL_REDUCE share. */
#ifndef TALLOW_CPU_REDUCE_REDUCTION_H
#define TALLOW_CPU_REDUCE_REDUCTION_H

#include <math.h>

#include "kernel/reduce.h"
#include "tensor/iterator.h"

enum { TL_REDUCED_IN, TL_REDUCED_OUT }; /* the input comes first, so that it orders the walk */

/* `results` walks each result beside its first term, and `terms` the terms of the first result. */
void tl_split_reduction(const tl_kernel_call *call, tl_iterator *results, tl_iterator *terms);

/* Whether squares may have left the range of float64 on the way to this norm. */
static inline bool tl_norm_needs_rescaling(double norm)
{
    return norm < 0x1p-450 || norm == INFINITY;
}

/* After a call of TL_REDUCE_NORM2, recomputes with scaled terms the results that need it. */
void tl_recompute_norms(const tl_kernel_call *call);

#endif
