/* Gives a composite operator's result the strides that it has in PyTorch. `result` must be a tensor
 * that the operator made, never an argument. It is copied, differentiably, only if its elements
 * have to move. NULL passes a failure on. */
#ifndef TALLOW_OPS_COMMON_RESULT_LAYOUT_H
#define TALLOW_OPS_COMMON_RESULT_LAYOUT_H

#include "tensor/tensor.h"

tl_tensor *tl_in_order(tl_tensor *result, tl_order order);

tl_tensor *tl_in_row_major(tl_tensor *result);

/* Row-major but for the last two dimensions, as LAPACK leaves a batch of matrices. */
tl_tensor *tl_in_column_major(tl_tensor *result);

/* The layout of a clone of `model`, if that has the result's shape. */
tl_tensor *tl_laid_out_like(tl_tensor *result, const tl_tensor *model);

/* The layout that one elementwise kernel would give for up to three `operands`; TL_NONE is skipped.
 * A result that they do not broadcast to, such as a reduced loss, is unchanged. */
tl_tensor *tl_laid_out_for(tl_tensor *result, tl_tensors operands);

/* TL_NONE in place of a number, for arguments that affect the layout only if they are tensors. */
static inline tl_tensor *tl_none_if_number(tl_operand *argument)
{
    return tl_exists(argument) && argument->is_number ? TL_NONE : argument;
}

#endif
