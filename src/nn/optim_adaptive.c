/* The steps that have no kernel of their own, as formulas over in-place operators. */
#include "nn/optim_step.h"
#include "ops/common/operator.h"

static void restore_grad_mode(const bool *was_enabled)
{
    tl_set_grad_enabled(*was_enabled);
}

/* TL_OPERATOR, with nothing recorded until the function returns. */
#define UNRECORDED_OPERATOR(name)                                                \
    TL_OPERATOR(name);                                                           \
    const bool was_enabled __attribute__((cleanup(restore_grad_mode), unused)) = \
        tl_set_grad_enabled(false)

/* Checks the tensors, and gives the gradient to descend: at least float32, with its decay, and
 * apart from everything that will be written. */
static tl_tensor *begin_step(tl_tensors outputs, const char *const roles[], tl_tensor *grad,
                             bool maximize, double weight_decay)
{
    if (tl_check_step_tensors(outputs, roles, grad))
        return NULL;
    bool is_at_risk = false;
    for (int i = 0; i < outputs.count; i++)
        is_at_risk |= outputs.items[i] != TL_NONE && tl_overlap(grad, outputs.items[i]);
    grad = tl_widen(maximize     ? tl_neg(grad)
                    : is_at_risk ? tl_clone(grad, TL_PRESERVE_FORMAT)
                                 : grad);
    return weight_decay == 0 ? grad
                             : tl_add_scaled(grad, outputs.items[0], tl_number(weight_decay));
}

/* sum = rate * sum + weight * x x. Returns that in at least float32, since a small square that
 * vanished in float16 would make its step enormous. */
static tl_tensor *add_square(tl_tensor *sum, tl_tensor *x, double rate, double weight)
{
    tl_tensor *wide = x ? tl_widen(sum) : NULL;
    wide = tl_addcmul_(rate == 1 ? wide : tl_mul_(wide, tl_number(rate)), x, x, weight);
    return wide == sum || tl_copy_(sum, wide, false) ? wide : NULL;
}

static tl_tensor *track_square(tl_tensor *mean, tl_tensor *x, double rate)
{
    return add_square(mean, x, rate, 1 - rate);
}

/* mean = rate * mean + (1 - rate) * x */
static tl_tensor *track(tl_tensor *mean, tl_tensor *x, double rate)
{
    return x ? tl_lerp_(mean, tl_cast(x, mean->dtype), tl_number(1 - rate)) : NULL;
}

static tl_tensor *root_plus(tl_tensor *x, double eps)
{
    return tl_add_(tl_sqrt(x), tl_number(eps));
}

tl_status tl_adadelta_step(tl_tensor *param, tl_tensor *grad, tl_tensor *square_avg,
                           tl_tensor *acc_delta, double lr, const tl_adadelta_options *options)
{
    UNRECORDED_OPERATOR("Adadelta");
    static const char *const roles[] = {"param", "square_avg", "acc_delta"};
    tl_adadelta_options given = options ? *options : (tl_adadelta_options){0};
    if (!TL_PRESENT(param, grad, square_avg, acc_delta) || tl_check_rate(lr))
        return tl_failure();
    double rho = tl_real_or(given.rho, 0.9);
    tl_tensor *eps = tl_number(tl_real_or(given.eps, 1e-6));
    tl_tensor *g = begin_step(TL_TENSORS(param, square_avg, acc_delta), roles, grad, given.maximize,
                              given.weight_decay);
    tl_tensor *squares = tl_add(track_square(square_avg, g, rho), eps);
    tl_tensor *delta = tl_mul_(tl_sqrt_(tl_div_(tl_add(tl_widen(acc_delta), eps), squares)), g);
    TL_TRY(tl_status_of(track_square(acc_delta, delta, rho)));
    return tl_status_of(tl_sub_scaled_(param, delta, tl_number(lr)));
}

tl_status tl_rmsprop_step(tl_tensor *param, tl_tensor *grad, tl_tensor *square_avg,
                          tl_tensor *momentum_buffer, tl_tensor *grad_avg, double lr,
                          const tl_rmsprop_options *options)
{
    UNRECORDED_OPERATOR("RMSprop");
    static const char *const roles[] = {"param", "square_avg", "momentum_buffer", "grad_avg"};
    tl_rmsprop_options given = options ? *options : (tl_rmsprop_options){0};
    if (!TL_PRESENT(param, grad, square_avg) || tl_check_rate(lr) ||
        tl_check_optional_state(momentum_buffer, roles[2], given.momentum != 0, "momentum") ||
        tl_check_optional_state(grad_avg, roles[3], given.centered, "centered"))
        return tl_failure();
    double alpha = tl_real_or(given.alpha, 0.99);
    tl_tensor *g = begin_step(TL_TENSORS(param, square_avg, momentum_buffer, grad_avg), roles, grad,
                              given.maximize, given.weight_decay);
    tl_tensor *spread = track_square(square_avg, g, alpha);
    if (given.centered) {
        /* Rounding can take the variance of a steady gradient below zero. */
        tl_tensor *mean = tl_widen(track(grad_avg, g, alpha));
        spread = tl_clamp_(tl_addcmul(spread, mean, mean, -1), tl_number(0), TL_NONE);
    }
    tl_tensor *divisor = root_plus(spread, tl_real_or(given.eps, 1e-8));
    if (!divisor || given.momentum == 0)
        return tl_status_of(tl_addcdiv_(param, g, divisor, -lr));
    tl_tensor *velocity =
        tl_addcdiv_(tl_mul_(momentum_buffer, tl_number(given.momentum)), g, divisor, 1);
    return tl_status_of(tl_sub_scaled_(param, velocity, tl_number(lr)));
}

tl_status tl_adagrad_step(tl_tensor *param, tl_tensor *grad, tl_tensor *sum, int64_t step,
                          double lr, const tl_adagrad_options *options)
{
    UNRECORDED_OPERATOR("Adagrad");
    static const char *const roles[] = {"param", "sum"};
    tl_adagrad_options given = options ? *options : (tl_adagrad_options){0};
    if (!TL_PRESENT(param, grad, sum) || tl_check_rate(lr) || tl_check_step_count(step))
        return tl_failure();
    tl_tensor *g =
        begin_step(TL_TENSORS(param, sum), roles, grad, given.maximize, given.weight_decay);
    tl_tensor *divisor = root_plus(add_square(sum, g, 1, 1), tl_real_or(given.eps, 1e-10));
    double rate = lr / (1 + (double)(step - 1) * given.lr_decay);
    return tl_status_of(tl_addcdiv_(param, g, divisor, -rate));
}

/* begin_step() for the variants of Adam, which also shrinks the parameter if the decay is
 * decoupled. */
static tl_tensor *begin_adam_step(tl_tensors outputs, const char *const roles[], tl_tensor *grad,
                                  const tl_adam_params *params)
{
    tl_tensor *g = begin_step(outputs, roles, grad, params->sign < 0, params->weight_decay);
    return g && (params->shrink == 1 || tl_mul_(outputs.items[0], tl_number(params->shrink)))
               ? g
               : NULL;
}

tl_status tl_adamax_step(tl_tensor *param, tl_tensor *grad, tl_tensor *exp_avg, tl_tensor *exp_inf,
                         int64_t step, double lr, const tl_adam_options *options)
{
    UNRECORDED_OPERATOR("Adamax");
    static const char *const roles[] = {"param", "exp_avg", "exp_inf"};
    tl_adam_options given = options ? *options : (tl_adam_options){0};
    if (!TL_PRESENT(param, grad, exp_avg, exp_inf) || tl_check_adam_variant_step(lr, step, &given))
        return tl_failure();
    tl_adam_params adam = tl_adam_params_for(lr, step, &given);
    TL_TRY(tl_check_correction(adam.beta1, "beta1"));
    tl_tensor *g = begin_adam_step(TL_TENSORS(param, exp_avg, exp_inf), roles, grad, &adam);
    tl_tensor *peak = tl_maximum(tl_mul(tl_widen(exp_inf), tl_number(adam.beta2)),
                                 tl_add_(tl_abs(g), tl_number(adam.eps)));
    TL_TRY(tl_status_of(tl_copy_(exp_inf, peak, false)));
    return tl_status_of(tl_addcdiv_(param, track(exp_avg, g, adam.beta1), peak, -adam.step_size));
}

static double nadam_momentum(double beta1, double decay, double step)
{
    return beta1 * (1 - 0.5 * pow(0.96, step * decay));
}

tl_status tl_nadam_step(tl_tensor *param, tl_tensor *grad, tl_tensor *exp_avg,
                        tl_tensor *exp_avg_sq, tl_tensor *mu_product, int64_t step, double lr,
                        const tl_adam_options *options)
{
    UNRECORDED_OPERATOR("NAdam");
    static const char *const roles[] = {"param", "exp_avg", "exp_avg_sq"};
    tl_adam_options given = options ? *options : (tl_adam_options){0};
    double product = 1;
    if (!TL_PRESENT(param, grad, exp_avg, exp_avg_sq, mu_product) ||
        tl_check_adam_variant_step(lr, step, &given) ||
        tl_check_kind(mu_product, "mu_product", TL_FLOATING) ||
        tl_check_write(mu_product, TL_NO_TENSORS) || tl_read(mu_product, TL_F64, &product, 1))
        return tl_failure();
    tl_adam_params adam = tl_adam_params_for(lr, step, &given);
    TL_TRY(tl_check_correction(adam.beta2, "beta2"));
    double decay = tl_real_or(given.momentum_decay, 0.004);
    double mu = nadam_momentum(adam.beta1, decay, (double)step);
    double next_mu = nadam_momentum(adam.beta1, decay, (double)step + 1);
    product *= mu;

    tl_tensor *g = begin_adam_step(TL_TENSORS(param, exp_avg, exp_avg_sq), roles, grad, &adam);
    tl_tensor *divisor =
        root_plus(track_square(exp_avg_sq, g, adam.beta2), adam.eps / adam.root_scale);
    double rate = lr / adam.root_scale;
    tl_tensor *moved = tl_addcdiv_(param, g, divisor, -rate * (1 - mu) / (1 - product));
    TL_TRY(tl_status_of(tl_addcdiv_(moved, track(exp_avg, g, adam.beta1), divisor,
                                    -rate * next_mu / (1 - product * next_mu))));
    return tl_status_of(tl_fill_(mu_product, tl_number(product)));
}

tl_status tl_rprop_step(tl_tensor *param, tl_tensor *grad, tl_tensor *prev, tl_tensor *step_size,
                        const tl_rprop_options *options)
{
    UNRECORDED_OPERATOR("Rprop");
    static const char *const roles[] = {"param", "prev", "step_size"};
    tl_rprop_options given = options ? *options : (tl_rprop_options){0};
    if (!TL_PRESENT(param, grad, prev, step_size))
        return tl_failure();
    tl_tensor *g = begin_step(TL_TENSORS(param, prev, step_size), roles, grad, given.maximize, 0);
    tl_tensor *zero = tl_number(0), *agreement = tl_mul(g, prev),
              *has_turned = tl_lt(agreement, zero);
    tl_tensor *factors = tl_masked_fill_(tl_ones_like(g, NULL), tl_gt(agreement, zero),
                                         tl_number(tl_real_or(given.eta_plus, 1.2)));
    factors = tl_masked_fill_(factors, has_turned, tl_number(tl_real_or(given.eta_minus, 0.5)));
    tl_tensor *sizes =
        tl_clamp_(tl_mul_(step_size, factors), tl_number(tl_real_or(given.least_step, 1e-6)),
                  tl_number(tl_real_or(given.greatest_step, 50)));
    /* Where the sign has flipped, the gradient counts as zero, both now and as the next `prev`. */
    tl_tensor *kept = tl_copy_(prev, tl_masked_fill(g, has_turned, zero), false);
    return tl_status_of(tl_addcmul_(param, tl_sign(kept), sizes, -1));
}

/* The two-loop recursion (Nocedal, 1980). */
tl_tensor *tl_lbfgs_direction(tl_tensor *grad, tl_tensors moves, tl_tensors grad_changes,
                              tl_tensors inverse_products, tl_operand *scale)
{
    UNRECORDED_OPERATOR("LBFGS");
    if (!TL_PRESENT(grad, scale) || !tl_list_present(moves) || !tl_list_present(grad_changes) ||
        !tl_list_present(inverse_products))
        return NULL;
    if (grad_changes.count != moves.count || inverse_products.count != moves.count)
        return tl_fail_null(TL_ERR_ARGUMENT,
                            "got %d moves, %d changes of the gradient and %d inverse products, but "
                            "needs equally many",
                            moves.count, grad_changes.count, inverse_products.count);
    tl_tensor **weights = tl_scope_allocate((size_t)moves.count, sizeof(void *));
    tl_tensor *direction = weights ? tl_neg(grad) : NULL;
    for (int i = moves.count - 1; direction && i >= 0; i--) {
        weights[i] = tl_mul(tl_dot(moves.items[i], direction), inverse_products.items[i]);
        direction = tl_addcmul_(direction, grad_changes.items[i], weights[i], -1);
    }
    direction = tl_mul_(direction, scale);
    for (int i = 0; direction && i < moves.count; i++) {
        tl_tensor *back =
            tl_mul(tl_dot(grad_changes.items[i], direction), inverse_products.items[i]);
        direction = tl_addcmul_(direction, moves.items[i], tl_sub(weights[i], back), 1);
    }
    return TL_RESULT(direction);
}
