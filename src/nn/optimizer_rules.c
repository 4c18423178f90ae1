/* Each optimiser for C programs: the options to check, the state to keep and the step to call. */
#include <tallow/host.h>

#include "base/error.h"
#include "nn/optim_step.h"
#include "nn/optimizer.h"

static tl_status check(const char *name, double value)
{
    return tl_check_optimizer_option(name, value);
}

static tl_status check_if_given(const char *name, tl_optional_real value)
{
    return value.given ? check(name, value.value) : TL_OK;
}

static tl_status step_sgd(const tl_step_args *a, const tl_rule_options *options)
{
    return tl_sgd_step(a->params, a->grads, a->states[0], a->step == 1, a->lr, &options->sgd);
}

tl_optimizer *tl_sgd(tl_tensors parameters, double lr, const tl_sgd_options *options)
{
    TL_OPERATOR("SGD");
    tl_sgd_options given = options ? *options : (tl_sgd_options){0};
    if (check("momentum", given.momentum) || check("weight_decay", given.weight_decay) ||
        (given.nesterov && tl_check_nesterov(given.momentum, given.dampening)))
        return NULL;
    tl_update_rule rule = {.step_many = step_sgd,
                           .states = {{given.momentum != 0 ? "momentum_buffer" : NULL}},
                           .options.sgd = given};
    return TL_RESULT(tl_optimizer_new(parameters, lr, &rule));
}

/* Checks the options that the Adam family shares, and adds them to `rule`. */
static tl_optimizer *new_adam_variant(tl_tensors parameters, double lr,
                                      const tl_adam_options *options, tl_update_rule rule)
{
    tl_adam_options given = rule.options.adam = options ? *options : (tl_adam_options){0};
    if (check_if_given("beta1", given.beta1) || check_if_given("beta2", given.beta2) ||
        check_if_given("momentum_decay", given.momentum_decay) ||
        check_if_given("eps", given.eps) || check_if_given("weight_decay", given.weight_decay))
        return NULL;
    return tl_optimizer_new(parameters, lr, &rule);
}

static tl_status step_adam(const tl_step_args *a, const tl_rule_options *options)
{
    return tl_adam_step(a->params, a->grads, a->states[0], a->states[1], a->states[2], a->step,
                        a->lr, &options->adam);
}

tl_optimizer *tl_adam(tl_tensors parameters, double lr, const tl_adam_options *options)
{
    TL_OPERATOR("Adam");
    const char *maximum = options && options->amsgrad ? "max_exp_avg_sq" : NULL;
    tl_update_rule rule = {.step_many = step_adam,
                           .states = {{"exp_avg"}, {"exp_avg_sq"}, {maximum}}};
    return TL_RESULT(new_adam_variant(parameters, lr, options, rule));
}

tl_optimizer *tl_adamw(tl_tensors parameters, double lr, const tl_adam_options *options)
{
    TL_OPERATOR("AdamW");
    tl_adam_options decoupled = options ? *options : (tl_adam_options){0};
    decoupled.decoupled_weight_decay = true;
    return TL_RESULT(tl_adam(parameters, lr, &decoupled));
}

static tl_status step_adamax(const tl_single_step_args *a, const tl_rule_options *options)
{
    return tl_adamax_step(a->param, a->grad, a->states[0], a->states[1], a->step, a->lr,
                          &options->adam);
}

tl_optimizer *tl_adamax(tl_tensors parameters, double lr, const tl_adam_options *options)
{
    TL_OPERATOR("Adamax");
    if (tl_refuse_amsgrad(options))
        return NULL;
    tl_update_rule rule = {.step_one = step_adamax, .states = {{"exp_avg"}, {"exp_inf"}}};
    return TL_RESULT(new_adam_variant(parameters, lr, options, rule));
}

static tl_status step_nadam(const tl_single_step_args *a, const tl_rule_options *options)
{
    return tl_nadam_step(a->param, a->grad, a->states[0], a->states[1], a->states[2], a->step,
                         a->lr, &options->adam);
}

tl_optimizer *tl_nadam(tl_tensors parameters, double lr, const tl_adam_options *options)
{
    TL_OPERATOR("NAdam");
    if (tl_refuse_amsgrad(options))
        return NULL;
    tl_update_rule rule = {
        .step_one = step_nadam,
        .states = {{"exp_avg"}, {"exp_avg_sq"}, {"mu_product", 1, .is_scalar = true}}};
    return TL_RESULT(new_adam_variant(parameters, lr, options, rule));
}

static tl_status step_radam(const tl_step_args *a, const tl_rule_options *options)
{
    return tl_radam_step(a->params, a->grads, a->states[0], a->states[1], a->step, a->lr,
                         &options->adam);
}

tl_optimizer *tl_radam(tl_tensors parameters, double lr, const tl_adam_options *options)
{
    TL_OPERATOR("RAdam");
    if (tl_refuse_amsgrad(options))
        return NULL;
    tl_update_rule rule = {.step_many = step_radam, .states = {{"exp_avg"}, {"exp_avg_sq"}}};
    return TL_RESULT(new_adam_variant(parameters, lr, options, rule));
}

static tl_status step_adadelta(const tl_single_step_args *a, const tl_rule_options *options)
{
    return tl_adadelta_step(a->param, a->grad, a->states[0], a->states[1], a->lr,
                            &options->adadelta);
}

tl_optimizer *tl_adadelta(tl_tensors parameters, double lr, const tl_adadelta_options *options)
{
    TL_OPERATOR("Adadelta");
    tl_adadelta_options given = options ? *options : (tl_adadelta_options){0};
    if (check_if_given("rho", given.rho) || check_if_given("eps", given.eps) ||
        check("weight_decay", given.weight_decay))
        return NULL;
    tl_update_rule rule = {.step_one = step_adadelta,
                           .states = {{"square_avg"}, {"acc_delta"}},
                           .options.adadelta = given};
    return TL_RESULT(tl_optimizer_new(parameters, lr, &rule));
}

static tl_status step_rmsprop(const tl_single_step_args *a, const tl_rule_options *options)
{
    return tl_rmsprop_step(a->param, a->grad, a->states[0], a->states[1], a->states[2], a->lr,
                           &options->rmsprop);
}

tl_optimizer *tl_rmsprop(tl_tensors parameters, double lr, const tl_rmsprop_options *options)
{
    TL_OPERATOR("RMSprop");
    tl_rmsprop_options given = options ? *options : (tl_rmsprop_options){0};
    if (check_if_given("alpha", given.alpha) || check("momentum", given.momentum) ||
        check_if_given("eps", given.eps) || check("weight_decay", given.weight_decay))
        return NULL;
    tl_update_rule rule = {.step_one = step_rmsprop,
                           .states = {{"square_avg"},
                                      {given.momentum != 0 ? "momentum_buffer" : NULL},
                                      {given.centered ? "grad_avg" : NULL}},
                           .options.rmsprop = given};
    return TL_RESULT(tl_optimizer_new(parameters, lr, &rule));
}

static tl_status step_adagrad(const tl_single_step_args *a, const tl_rule_options *options)
{
    return tl_adagrad_step(a->param, a->grad, a->states[0], a->step, a->lr, &options->adagrad);
}

tl_optimizer *tl_adagrad(tl_tensors parameters, double lr, const tl_adagrad_options *options)
{
    TL_OPERATOR("Adagrad");
    tl_adagrad_options given = options ? *options : (tl_adagrad_options){0};
    if (check("lr_decay", given.lr_decay) ||
        check("initial_accumulator_value", given.initial_accumulator_value) ||
        check_if_given("eps", given.eps) || check("weight_decay", given.weight_decay))
        return NULL;
    tl_update_rule rule = {.step_one = step_adagrad,
                           .states = {{"sum", given.initial_accumulator_value}},
                           .options.adagrad = given};
    return TL_RESULT(tl_optimizer_new(parameters, lr, &rule));
}

static tl_status step_rprop(const tl_single_step_args *a, const tl_rule_options *options)
{
    return tl_rprop_step(a->param, a->grad, a->states[0], a->states[1], &options->rprop);
}

tl_optimizer *tl_rprop(tl_tensors parameters, double lr, const tl_rprop_options *options)
{
    TL_OPERATOR("Rprop");
    tl_rprop_options given = options ? *options : (tl_rprop_options){0};
    if (check_if_given("eta_minus", given.eta_minus) || check_if_given("eta_plus", given.eta_plus))
        return NULL;
    tl_update_rule rule = {.step_one = step_rprop,
                           .states = {{"prev"}, {"step_size", .starts_at_lr = true}},
                           .options.rprop = given};
    return TL_RESULT(tl_optimizer_new(parameters, lr, &rule));
}
