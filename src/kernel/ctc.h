/* The forward and backward recursions of connectionist temporal classification. A fused kernel.
 *
 * TL_KERNEL_CTC  likelihoods [N], slopes [T, N, C] or absent; x [T, N, C], classes [N, S],
 *                steps [N, 1], labels [N, 1]. The last three are TL_I64, and have been checked.
 *
 * Sample n has steps[n] steps and 2 labels[n] + 1 states, each of which emits its class with the
 * log-probability in x. Its likelihood is the logarithm of the total over all paths. The derivative
 * of that by x is added to the slopes, unless there is no path. There are no parameters.
 */
#ifndef TALLOW_KERNEL_CTC_H
#define TALLOW_KERNEL_CTC_H

#include "kernel/kernel.h"

enum { TL_CTC_LIKELIHOODS, TL_CTC_SLOPES, TL_CTC_X, TL_CTC_CLASSES, TL_CTC_STEPS, TL_CTC_LABELS };

/* Stands for log(0), whose gradient through a logsumexp would be NaN. */
#define TL_CTC_UNREACHABLE (-1e30)

#endif
