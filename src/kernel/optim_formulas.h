/* The steps of optim.h, on one element of each array. */
#ifndef TALLOW_KERNEL_OPTIM_FORMULAS_H
#define TALLOW_KERNEL_OPTIM_FORMULAS_H

#include "kernel/optim.h"
#include "kernel/real.h"

/* Without weight decay, an infinite parameter must not spoil the gradient. */
TL_FORMULA tl_real tl_effective_gradient(tl_real gradient, double sign, tl_real parameter,
                                         double decay)
{
    return (tl_real)sign * gradient + (decay != 0 ? (tl_real)decay * parameter : 0);
}

/* `values` has an element of each of the kernel's arrays. That of an absent array is ignored. */
TL_FORMULA void tl_sgd_element(const tl_sgd_params *sgd, bool has_velocity,
                               tl_real values[TL_SGD_ARRAYS])
{
    tl_real momentum = (tl_real)sgd->momentum;
    tl_real g = tl_effective_gradient(values[TL_SGD_GRADIENT], sgd->sign, values[TL_SGD_PARAMETER],
                                      sgd->weight_decay);
    if (has_velocity) {
        tl_real v = sgd->is_first
                        ? g
                        : momentum * values[TL_SGD_VELOCITY] + (tl_real)(1 - sgd->dampening) * g;
        values[TL_SGD_VELOCITY] = v;
        g = sgd->nesterov ? g + momentum * v : v;
    }
    values[TL_SGD_PARAMETER] -= (tl_real)sgd->lr * g;
}

TL_FORMULA void tl_adam_element(const tl_adam_params *adam, bool is_amsgrad,
                                tl_real values[TL_ADAM_ARRAYS])
{
    tl_real parameter = values[TL_ADAM_PARAMETER], max_square = values[TL_ADAM_MAX_SQUARE];
    tl_real g =
        tl_effective_gradient(values[TL_ADAM_GRADIENT], adam->sign, parameter, adam->weight_decay);
    tl_real m = (tl_real)adam->beta1 * values[TL_ADAM_MEAN] + (tl_real)(1 - adam->beta1) * g;
    tl_real v = (tl_real)adam->beta2 * values[TL_ADAM_SQUARE] + (tl_real)(1 - adam->beta2) * g * g;
    values[TL_ADAM_MEAN] = m;
    values[TL_ADAM_SQUARE] = v;
    if (is_amsgrad)
        values[TL_ADAM_MAX_SQUARE] = v = max_square > v ? max_square : v;
    tl_real denominator = (tl_real)adam->root_scale * sqrt(v) + (tl_real)adam->eps;
    values[TL_ADAM_PARAMETER] =
        (tl_real)adam->shrink * parameter - (tl_real)adam->step_size * m / denominator;
}

#endif
