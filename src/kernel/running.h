/* The running statistics of a norm. The arrays have one dimension and one length. The running ones
 * have any floating dtypes; the others, and the call, have TL_F64.
 *
 * TL_KERNEL_TRACK  running mean, running variance, both read as well as written; mean, variance.
 *                  tl_track_params.
 */
#ifndef TALLOW_KERNEL_RUNNING_H
#define TALLOW_KERNEL_RUNNING_H

#include "kernel/kernel.h"

enum { TL_TRACK_RUNNING_MEAN, TL_TRACK_RUNNING_VARIANCE, TL_TRACK_MEAN, TL_TRACK_VARIANCE };

/* running += momentum * (scale * measured - running), with a scale for the mean and one for the
 * variance. */
typedef struct {
    double momentum, scales[2];
} tl_track_params;

#endif
