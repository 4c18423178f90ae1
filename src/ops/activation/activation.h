/* What the activation functions share. */
#ifndef TALLOW_OPS_ACTIVATION_ACTIVATION_H
#define TALLOW_OPS_ACTIVATION_ACTIVATION_H

#include "ops/common/formula.h"

static inline tl_tensor *tl_activate(const tl_elementwise_op *op, tl_tensor *input, double a,
                                     double b, bool inplace)
{
    return inplace ? tl_elementwise_into(input, op, TL_TENSORS(input), a, b)
                   : tl_elementwise(op, TL_TENSORS(input), a, b);
}

static inline tl_tensor *tl_one_minus(tl_tensor *x)
{
    return tl_sub(tl_number(1), x);
}

tl_status tl_check_activation_input(tl_tensor *input);

/* The input as a node should save it: in place, a copy if backward may need the old values. */
tl_tensor *tl_input_to_save(tl_tensor *input, bool inplace);

/* An elementwise function with at most one parameter, and its derivative. */
typedef struct {
    tl_derivative derivative;
    tl_tensor *(*formula)(tl_tensor *x, double parameter);
} tl_activation_formula;

tl_tensor *tl_saved_input(const tl_backward_context *ctx);

/* Records one node that saves only the input, instead of a node for each step of the formula. */
tl_tensor *tl_apply_activation(const tl_activation_formula *op, tl_tensor *input, double parameter,
                               bool inplace);

tl_tensor *tl_clamp_symmetric(tl_tensor *x, double bound);

/* Input 0 gets the gradient where the saved mask is false, and input 1 where it is true. */
tl_tensor *tl_masked_grad(const tl_backward_context *ctx, int input);

/* The same for an activation that also takes integers. */
tl_tensor *tl_apply_numeric_activation(const tl_activation_formula *op, tl_tensor *input);

#endif
