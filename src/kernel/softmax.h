/* Softmax along one dimension, and its logarithm. The arrays have one shape, with at least one
 * dimension, and any floating dtypes; the call's is TL_F32 or TL_F64. tl_softmax_params.
 *
 * TL_KERNEL_SOFTMAX       out; in. A line that holds NaN or +Inf, or only -Inf, becomes all NaN.
 * TL_KERNEL_SOFTMAX_GRAD  the input's gradient; the output's gradient g, the output y.
 *                         y (g - sum(g y)), or g - exp(y) sum(g) for the logarithm.
 */
#ifndef TALLOW_KERNEL_SOFTMAX_H
#define TALLOW_KERNEL_SOFTMAX_H

#include "kernel/kernel.h"

typedef struct {
    int dim;
    bool is_log;
} tl_softmax_params;

#endif
