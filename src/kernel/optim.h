/* One optimiser step on one parameter. The arrays have one shape and any floating dtypes; the
 * call's is TL_F32 or TL_F64. The outputs are read as well as written, and do not overlap each
 * other. The gradient may alias one of them exactly.
 *
 * TL_KERNEL_SGD_STEP   parameter, velocity (optional); gradient. tl_sgd_params.
 * TL_KERNEL_ADAM_STEP  parameter, mean, mean square, max mean square (optional); gradient.
 *                      tl_adam_params.
 * TL_KERNEL_UNSCALE    gradient, flag; factor. No parameters. The last two are float32 scalars.
 *                      gradient *= factor, and flag = 1 if any product is not finite.
 *
 * All may come as a batch of up to TL_MAX_BATCHED steps. None of those uses memory that another
 * writes, so they may run in any order or at once. Scalars apart, the arrays of each have the
 * call's dtype and the same strides, and are flat: `numel` adjacent elements that start at `data`.
 */
#ifndef TALLOW_KERNEL_OPTIM_H
#define TALLOW_KERNEL_OPTIM_H

#include "kernel/kernel.h"

enum { TL_SGD_PARAMETER, TL_SGD_VELOCITY, TL_SGD_GRADIENT, TL_SGD_ARRAYS };
enum {
    TL_ADAM_PARAMETER,
    TL_ADAM_MEAN,
    TL_ADAM_SQUARE,
    TL_ADAM_MAX_SQUARE,
    TL_ADAM_GRADIENT,
    TL_ADAM_ARRAYS,
};
enum { TL_UNSCALE_GRADIENT, TL_UNSCALE_FLAG, TL_UNSCALE_FACTOR };

/* g = sign * gradient + weight_decay * parameter
 * velocity = is_first ? g : momentum * velocity + (1 - dampening) * g
 * parameter -= lr * (no velocity ? g : nesterov ? g + momentum * velocity : velocity) */
typedef struct {
    double sign, weight_decay, momentum, dampening, lr;
    bool is_first, nesterov;
} tl_sgd_params;

/* g = sign * gradient + weight_decay * parameter
 * mean = beta1 * mean + (1 - beta1) * g, and the mean square likewise from beta2 and g g
 * parameter = shrink * parameter - step_size * mean / (root_scale * sqrt(mean square) + eps)
 *
 * The max mean square (AMSGrad), if present, is kept up to date and used in the last line. */
typedef struct {
    double sign, weight_decay, beta1, beta2, shrink, step_size, root_scale, eps;
} tl_adam_params;

enum { TL_MAX_STEP_ARRAYS = 5, TL_MAX_BATCHED = 64 };

#endif
