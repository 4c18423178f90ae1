/* The update of a norm's running statistics. The arrays have one dimension and one length. The
 * running ones have any floating dtypes; the others, and the call, have TL_F64.
 *
 * TL_KERNEL_RUNNING_STATS  running mean, running variance, both read as well as written;
 *                          batch mean, batch variance. tl_running_stats_params. */
#ifndef TALLOW_KERNEL_RUNNING_H
#define TALLOW_KERNEL_RUNNING_H

#include "kernel/kernel.h"

enum { TL_RUNNING_MEAN, TL_RUNNING_VARIANCE, TL_RUNNING_BATCH_MEAN, TL_RUNNING_BATCH_VARIANCE };

/* running += momentum * (scale * measured - running), with a scale for the mean and one for the
 * variance. */
typedef struct {
    double momentum, scales[2];
} tl_running_stats_params;

#endif
