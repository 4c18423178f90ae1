/* Softmax along one dimension, and its logarithm. The arrays have one shape, with at least one
 * dimension, and any floating dtypes; the call's is TL_F32 or TL_F64. tl_softmax_params.
 *
 * TL_KERNEL_SOFTMAX       out; in. A line that holds NaN, or only -Inf, becomes all NaN. Elements
 *                         that are +Inf share their line equally.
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

/* x - peak, for the greatest element of its line, except that +Inf is level with itself. */
#define TL_BELOW_PEAK(x, peak) ((x) == (peak) && (peak) > 0 ? 0 : (x) - (peak))

#endif
