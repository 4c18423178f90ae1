/* The running statistics of a norm. The arrays have one dimension and one length. The running ones
 * have any floating dtypes; the others, and the call, have TL_F64.
 *
 * TL_KERNEL_TRACK  running mean, running variance, both read as well as written; mean, variance.
 *                  tl_track_params.
 */
#ifndef TALLOW_KERNEL_RUNNING_H
#define TALLOW_KERNEL_RUNNING_H

#include "kernel/kernel.h"

/* Running statistic i moves the fraction `momentum` of the way to scales[i] * measured one. */
typedef struct {
    double momentum, scales[2];
} tl_track_params;

#endif
