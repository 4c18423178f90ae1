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

/* `values` are the kernel's arrays in order. An absent one holds anything, and gets anything. */
TL_FORMULA void tl_sgd_element(const tl_sgd_params *sgd, bool has_velocity, tl_real values[3])
{
    tl_real momentum = (tl_real)sgd->momentum;
    tl_real g = tl_effective_gradient(values[2], sgd->sign, values[0], sgd->weight_decay);
    if (has_velocity) {
        tl_real v = sgd->is_first ? g : momentum * values[1] + (tl_real)(1 - sgd->dampening) * g;
        values[1] = v;
        g = sgd->nesterov ? g + momentum * v : v;
    }
    values[0] -= (tl_real)sgd->lr * g;
}

TL_FORMULA void tl_adam_element(const tl_adam_params *adam, bool has_greatest, tl_real values[5])
{
    tl_real g = tl_effective_gradient(values[4], adam->sign, values[0], adam->weight_decay);
    tl_real m = (tl_real)adam->beta1 * values[1] + (tl_real)(1 - adam->beta1) * g;
    tl_real v = (tl_real)adam->beta2 * values[2] + (tl_real)(1 - adam->beta2) * g * g;
    values[1] = m;
    values[2] = v;
    if (has_greatest)
        values[3] = v = values[3] > v ? values[3] : v;
    tl_real spread = (tl_real)adam->root_scale * sqrt(v) + (tl_real)adam->eps;
    values[0] = (tl_real)adam->shrink * values[0] - (tl_real)adam->step_size * m / spread;
}

#endif
