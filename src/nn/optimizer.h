/* How an optimiser for C programs is described. optimizer_rules.c has the descriptions, and
 * optimizer.c all that they share. */
#ifndef TALLOW_NN_OPTIMIZER_H
#define TALLOW_NN_OPTIMIZER_H

#include <tallow/optim.h>

enum { TL_MAX_STATES = 3 };

/* A tensor that is kept for each parameter. It has the parameter's shape, unless `is_scalar`. */
typedef struct {
    const char *name; /* PyTorch's, which files hold; NULL if the options leave it unused */
    double start;
    bool starts_at_lr, is_scalar;
} tl_state_spec;

typedef union {
    tl_sgd_options sgd;
    tl_adam_options adam;
    tl_adadelta_options adadelta;
    tl_rmsprop_options rmsprop;
    tl_adagrad_options adagrad;
    tl_rprop_options rprop;
} tl_rule_options;

/* The parameters that have gradients and have taken equally many steps. */
typedef struct {
    tl_tensors params, grads;
    tl_tensors states[TL_MAX_STATES]; /* empty where unused */
    int64_t step;                     /* counts from 1 */
    double lr;
} tl_step_args;

/* The same for one parameter. */
typedef struct {
    tl_tensor *param, *grad;
    tl_tensor *const *states; /* TL_NONE where unused */
    int64_t step;
    double lr;
} tl_single_step_args;

/* Exactly one of the two functions is set. */
typedef struct {
    tl_status (*step_many)(const tl_step_args *args, const tl_rule_options *options);
    tl_status (*step_one)(const tl_single_step_args *args, const tl_rule_options *options);
    tl_state_spec states[TL_MAX_STATES];
    tl_rule_options options;
} tl_update_rule;

/* Checks the parameters and `lr`. The caller has checked the options. */
tl_optimizer *tl_optimizer_new(tl_tensors parameters, double lr, const tl_update_rule *rule);

#endif
