/* Optimisers, with PyTorch's formulas. A step writes a parameter of any layout in place, and
 * records no history. SGD, Adam and RAdam make one pass over it; the others make several. */
#ifndef TALLOW_OPTIM_H
#define TALLOW_OPTIM_H

#include <tallow/named.h>

/** Options of SGD. */
typedef struct {
    double momentum, dampening, weight_decay;
    bool nesterov; /**< Needs momentum, and no dampening. */
    bool maximize;
    int64_t reserved[4];
} tl_sgd_options;

/** Options of Adam, AdamW, Adamax, NAdam and RAdam. */
typedef struct {
    tl_optional_real beta1, beta2, eps; /**< Else 0.9, 0.999 and 1e-8. */
    tl_optional_real weight_decay;      /**< Else 0, or 0.01 if it is decoupled. */
    /** AdamW: shrinks the parameter, and leaves the gradient alone. */
    bool decoupled_weight_decay;
    bool amsgrad; /**< Adam alone: divides by the greatest mean square so far. */
    bool maximize;
    tl_optional_real momentum_decay; /**< NAdam alone. Else 0.004. */
    int64_t reserved[4];
} tl_adam_options;

/** Options of Adadelta. */
typedef struct {
    tl_optional_real rho, eps; /**< Else 0.9 and 1e-6. */
    double weight_decay;
    bool maximize;
    int64_t reserved[4];
} tl_adadelta_options;

/** Options of RMSprop. */
typedef struct {
    tl_optional_real alpha, eps; /**< Else 0.99 and 1e-8. */
    double weight_decay, momentum;
    bool centered; /**< Divides by the gradient's standard deviation, not its RMS. */
    bool maximize;
    int64_t reserved[4];
} tl_rmsprop_options;

/** Options of Adagrad. */
typedef struct {
    tl_optional_real eps; /**< Else 1e-10. */
    double lr_decay, weight_decay;
    double initial_accumulator_value; /**< What the sum of squares starts from. */
    bool maximize;
    int64_t reserved[4];
} tl_adagrad_options;

/** Options of Rprop. */
typedef struct {
    tl_optional_real eta_minus, eta_plus;       /**< Else 0.5 and 1.2. */
    tl_optional_real least_step, greatest_step; /**< Else 1e-6 and 50. */
    bool maximize;
    int64_t reserved[4];
} tl_rprop_options;

/** A handle that holds parameters and their state. One thread at a time may use it. */
typedef struct tl_optimizer tl_optimizer;

/** `parameters` are distinct floating-point leaves. */
TL_API tl_optimizer *tl_sgd(tl_tensors parameters, double lr, const tl_sgd_options *options);
TL_API tl_optimizer *tl_adam(tl_tensors parameters, double lr, const tl_adam_options *options);

/** tl_adam() with `decoupled_weight_decay`. */
TL_API tl_optimizer *tl_adamw(tl_tensors parameters, double lr, const tl_adam_options *options);

/** Each is described at its step, such as tl_adamax_step(). */
TL_API tl_optimizer *tl_adamax(tl_tensors parameters, double lr, const tl_adam_options *options);
TL_API tl_optimizer *tl_nadam(tl_tensors parameters, double lr, const tl_adam_options *options);
TL_API tl_optimizer *tl_radam(tl_tensors parameters, double lr, const tl_adam_options *options);
TL_API tl_optimizer *tl_adadelta(tl_tensors parameters, double lr,
                                 const tl_adadelta_options *options);
TL_API tl_optimizer *tl_rmsprop(tl_tensors parameters, double lr,
                                const tl_rmsprop_options *options);
TL_API tl_optimizer *tl_adagrad(tl_tensors parameters, double lr,
                                const tl_adagrad_options *options);

/** `lr` is the size of each element's first step. */
TL_API tl_optimizer *tl_rprop(tl_tensors parameters, double lr, const tl_rprop_options *options);

/** Updates each parameter that has a gradient. With an optimiser that makes one pass, running out
 * of memory changes none of them. */
TL_API tl_status tl_optimizer_step(tl_optimizer *optimizer);

/** Drops the parameters' gradients. */
TL_API tl_status tl_optimizer_zero_grad(tl_optimizer *optimizer);

/** Sets the learning rate of the steps that follow. */
TL_API tl_status tl_optimizer_set_lr(tl_optimizer *optimizer, double lr);

/** The learning rate; NaN for NULL. */
TL_API double tl_optimizer_lr(const tl_optimizer *optimizer);

/** What a run needs to resume: "lr", and for the parameter at each position its count of steps and
 * its state, as in "0.step" and "0.exp_avg". The list belongs to the innermost scope. The state is
 * the optimiser's own, not a copy, so the next step changes it. */
TL_API tl_named_tensors tl_optimizer_state_dict(tl_optimizer *optimizer);

/** Copies in the state of an optimiser with the same options and shapes of parameters. A failure,
 * as when a name or a shape does not match, changes nothing. */
TL_API tl_status tl_optimizer_load_state_dict(tl_optimizer *optimizer, tl_named_tensors state);

/** One step on each of `params`, for callers who keep the state themselves. Each other list has a
 * tensor of the same shape for each parameter, but `momentum_buffers` is empty without momentum.
 * The step that `is_first` only writes them. If any argument is refused, nothing is written.
 *
 * @python _sgd_step(params, grads, momentum_buffers=None, is_first=False, *, lr, momentum=0.0, dampening=0.0, weight_decay=0.0, nesterov=False, maximize=False)
 */
TL_API tl_status tl_sgd_step(tl_tensors params, tl_tensors grads, tl_tensors momentum_buffers,
                             bool is_first, double lr, const tl_sgd_options *options);

/** The same for Adam. The averages start as zeros, and `step` counts from 1. `max_exp_avg_sqs` is
 * empty without `amsgrad`.
 *
 * @python _adam_step(params, grads, exp_avgs, exp_avg_sqs, max_exp_avg_sqs=None, *, step, lr, beta1=0.9, beta2=0.999, eps=1e-08, weight_decay=0.0, decoupled_weight_decay=False, amsgrad=False, maximize=False)
 */
TL_API tl_status tl_adam_step(tl_tensors params, tl_tensors grads, tl_tensors exp_avgs,
                              tl_tensors exp_avg_sqs, tl_tensors max_exp_avg_sqs, int64_t step,
                              double lr, const tl_adam_options *options);

/** Adam, whose steps are damped, or are plain momentum, while the mean square is unreliable.
 *
 * @python _radam_step(params, grads, exp_avgs, exp_avg_sqs, *, step, lr, beta1=0.9, beta2=0.999, eps=1e-08, weight_decay=0.0, decoupled_weight_decay=False, maximize=False)
 */
TL_API tl_status tl_radam_step(tl_tensors params, tl_tensors grads, tl_tensors exp_avgs,
                               tl_tensors exp_avg_sqs, int64_t step, double lr,
                               const tl_adam_options *options);

/** Adam with Nesterov's momentum. Like the steps below, it takes one parameter. `mu_product` holds
 * one number, which starts as 1.
 *
 * @python _nadam_step(param, grad, exp_avg, exp_avg_sq, mu_product, *, step, lr, beta1=0.9, beta2=0.999, eps=1e-08, weight_decay=0.0, momentum_decay=0.004, decoupled_weight_decay=False, maximize=False)
 */
TL_API tl_status tl_nadam_step(tl_tensor *param, tl_tensor *grad, tl_tensor *exp_avg,
                               tl_tensor *exp_avg_sq, tl_tensor *mu_product, int64_t step,
                               double lr, const tl_adam_options *options);

/** Adam with a decaying maximum of the gradient's magnitude in place of its root mean square.
 *
 * @python _adamax_step(param, grad, exp_avg, exp_inf, *, step, lr, beta1=0.9, beta2=0.999, eps=1e-08, weight_decay=0.0, maximize=False)
 */
TL_API tl_status tl_adamax_step(tl_tensor *param, tl_tensor *grad, tl_tensor *exp_avg,
                                tl_tensor *exp_inf, int64_t step, double lr,
                                const tl_adam_options *options);

/** Scales the gradient by the ratio of two root mean squares: of the steps, and of itself.
 *
 * @python _adadelta_step(param, grad, square_avg, acc_delta, *, lr, rho=0.9, eps=1e-06, weight_decay=0.0, maximize=False)
 */
TL_API tl_status tl_adadelta_step(tl_tensor *param, tl_tensor *grad, tl_tensor *square_avg,
                                  tl_tensor *acc_delta, double lr,
                                  const tl_adadelta_options *options);

/** `momentum_buffer` is TL_NONE without momentum, and `grad_avg` unless `centered`.
 *
 * @python _rmsprop_step(param, grad, square_avg, momentum_buffer=None, grad_avg=None, *, lr, alpha=0.99, eps=1e-08, weight_decay=0.0, momentum=0.0, centered=False, maximize=False)
 */
TL_API tl_status tl_rmsprop_step(tl_tensor *param, tl_tensor *grad, tl_tensor *square_avg,
                                 tl_tensor *momentum_buffer, tl_tensor *grad_avg, double lr,
                                 const tl_rmsprop_options *options);

/** Divides the gradient by the root of the `sum` of all its squares so far.
 *
 * @python _adagrad_step(param, grad, sum, *, step, lr, lr_decay=0.0, eps=1e-10, weight_decay=0.0, maximize=False)
 */
TL_API tl_status tl_adagrad_step(tl_tensor *param, tl_tensor *grad, tl_tensor *sum, int64_t step,
                                 double lr, const tl_adagrad_options *options);

/** Follows the gradient's sign alone. `prev` starts as zeros, and `step_size` as the learning rate.
 *
 * @python _rprop_step(param, grad, prev, step_size, *, eta_minus=0.5, eta_plus=1.2, least_step=1e-06, greatest_step=50.0, maximize=False)
 */
TL_API tl_status tl_rprop_step(tl_tensor *param, tl_tensor *grad, tl_tensor *prev,
                               tl_tensor *step_size, const tl_rprop_options *options);

/** -H grad for a vector, where H is L-BFGS's inverse Hessian: `scale` times the identity, updated
 * by each move s and the change y of the gradient over it, oldest first. `inverse_products` holds
 * each 1 / (y . s). Choosing the length of the step is the caller's part.
 *
 * @python _lbfgs_direction(grad, moves, grad_changes, inverse_products, scale)
 */
TL_API tl_tensor *tl_lbfgs_direction(tl_tensor *grad, tl_tensors moves, tl_tensors grad_changes,
                                     tl_tensors inverse_products, tl_operand *scale);

#endif
