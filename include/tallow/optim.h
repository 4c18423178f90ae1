/* Optimisers, with PyTorch's formulas. A step makes one pass over a parameter of any layout, writes
 * it in place, and records no history. */
#ifndef TALLOW_OPTIM_H
#define TALLOW_OPTIM_H

#include <tallow/types.h>

typedef struct {
    double momentum, dampening, weight_decay;
    bool nesterov; /**< Needs momentum, and no dampening. */
    bool maximize;
    int64_t reserved[4];
} tl_sgd_options;

typedef struct {
    tl_optional_real beta1, beta2, eps; /**< Else 0.9, 0.999 and 1e-8. */
    tl_optional_real weight_decay;      /**< Else 0, or 0.01 if it is decoupled. */
    bool
        decoupled_weight_decay; /**< AdamW: shrinks the parameter, and leaves the gradient alone. */
    bool amsgrad;               /**< Divides by the greatest mean square so far. */
    bool maximize;
    int64_t reserved[4];
} tl_adam_options;

/** A handle that holds parameters and their state. One thread at a time may use it. */
typedef struct tl_optimizer tl_optimizer;

/** `parameters` are distinct floating-point leaves. */
TL_API tl_optimizer *tl_sgd(tl_tensors parameters, double lr, const tl_sgd_options *options);
TL_API tl_optimizer *tl_adam(tl_tensors parameters, double lr, const tl_adam_options *options);

/** tl_adam() with `decoupled_weight_decay`. */
TL_API tl_optimizer *tl_adamw(tl_tensors parameters, double lr, const tl_adam_options *options);

/** Updates each parameter that has a gradient. Running out of memory changes none of them. */
TL_API tl_status tl_optimizer_step(tl_optimizer *optimizer);

/** Drops the parameters' gradients. */
TL_API tl_status tl_optimizer_zero_grad(tl_optimizer *optimizer);

TL_API tl_status tl_optimizer_set_lr(tl_optimizer *optimizer, double lr);

/** NaN for NULL. */
TL_API double tl_optimizer_lr(const tl_optimizer *optimizer);

/** One step on one parameter, for callers who keep the state themselves. `momentum_buffer` has the
 * parameter's shape, and is TL_NONE without momentum. The step that `is_first` only writes it.
 *
 * @python _sgd_step(param, grad, momentum_buffer=None, is_first=False, *, lr, momentum=0.0, dampening=0.0, weight_decay=0.0, nesterov=False, maximize=False)
 */
TL_API tl_status tl_sgd_step(tl_tensor *param, tl_tensor *grad, tl_tensor *momentum_buffer,
                             bool is_first, double lr, const tl_sgd_options *options);

/** The same for Adam. The averages start as zeros of the parameter's shape, and `step` counts from
 * 1. `max_exp_avg_sq` is TL_NONE without `amsgrad`.
 *
 * @python _adam_step(param, grad, exp_avg, exp_avg_sq, max_exp_avg_sq=None, *, step, lr, beta1=0.9, beta2=0.999, eps=1e-08, weight_decay=0.0, decoupled_weight_decay=False, amsgrad=False, maximize=False)
 */
TL_API tl_status tl_adam_step(tl_tensor *param, tl_tensor *grad, tl_tensor *exp_avg,
                              tl_tensor *exp_avg_sq, tl_tensor *max_exp_avg_sq, int64_t step,
                              double lr, const tl_adam_options *options);

#endif
