/* What the operators on TL_KERNEL_SPECIAL share. They compute in float64, and round once. */
#ifndef TALLOW_OPS_SPECIAL_SPECIAL_H
#define TALLOW_OPS_SPECIAL_SPECIAL_H

#include "kernel/special.h"
#include "ops/common/elementwise.h"

/* A float64 result, from up to three operands that broadcast. `derivative` is NULL for none. Its
 * `args` are the parameters, and its `saved` is indexed as in elementwise.h. */
tl_tensor *tl_special(tl_special_params params, const tl_derivative *derivative,
                      tl_tensors operands);

/* Gives `result` the dtype and the layout of an elementwise function of `operands`. */
tl_tensor *tl_rounded_for(tl_tensor *result, tl_tensors operands);

/* The rate at which x moves with the shape a, if its place in the gamma distribution is fixed. */
tl_tensor *tl_gamma_quantile_slope(tl_tensor *a, tl_tensor *x);

#endif
