/* The last step of an operator that is built from others: giving its result the strides that
 * PyTorch's has, whatever those steps left.
 *
 * `result` must be the operator's own, never an argument. It is copied, differentiably, only if its
 * elements have to move. NULL passes a failure on. */
#ifndef TALLOW_OPS_COMMON_RESULT_LAYOUT_H
#define TALLOW_OPS_COMMON_RESULT_LAYOUT_H

#include "tensor/tensor.h"

tl_tensor *tl_in_order(tl_tensor *result, tl_order order);

tl_tensor *tl_in_row_major(tl_tensor *result);

/* Row-major but for the last two dimensions, as LAPACK leaves a batch of matrices. */
tl_tensor *tl_in_column_major(tl_tensor *result);

/* As a copy of `model` would be, if that has the result's shape. */
tl_tensor *tl_laid_out_like(tl_tensor *result, const tl_tensor *model);

/* As one elementwise kernel on up to three `operands` would leave it. TL_NONE is no operand. A
 * result that they do not broadcast to, such as a reduced loss, stays as it is. */
tl_tensor *tl_laid_out_for(tl_tensor *result, tl_tensors operands);

/* For an argument that is an operand if it is a tensor, and a mere parameter if it is a number. */
static inline tl_tensor *tl_unless_number(tl_operand *argument)
{
    return tl_exists(argument) && argument->is_number ? TL_NONE : argument;
}

#endif
