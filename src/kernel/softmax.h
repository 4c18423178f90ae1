/* Softmax along one dimension, and its logarithm. The arrays have one shape, with at least one
 * dimension, and any floating dtypes; the call's is TL_F32 or TL_F64. tl_softmax_params.
 *
 * TL_KERNEL_SOFTMAX       y; x. A line that holds NaN, or only -Inf, becomes all NaN. Elements
 *                         that are +Inf share their line equally.
 * TL_KERNEL_SOFTMAX_GRAD  dx; dy, y.
 *                         dx = y (dy - sum(dy y)), or dy - exp(y) sum(dy) for the logarithm.
 */
#ifndef TALLOW_KERNEL_SOFTMAX_H
#define TALLOW_KERNEL_SOFTMAX_H

#include "kernel/kernel.h"

enum { TL_SOFTMAX_Y, TL_SOFTMAX_X };
enum { TL_SOFTMAX_GRAD_DX, TL_SOFTMAX_GRAD_DY, TL_SOFTMAX_GRAD_Y };

typedef struct {
    int dim;
    bool is_log;
} tl_softmax_params;

/* x - max, where max is that of x's line, except that Inf - Inf is 0. */
#define TL_MINUS_MAX(x, max) ((x) == (max) && (max) > 0 ? 0 : (x) - (max))

#endif
