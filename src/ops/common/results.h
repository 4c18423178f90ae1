/* Handing back an operator's results. */
#ifndef TALLOW_OPS_COMMON_RESULTS_H
#define TALLOW_OPS_COMMON_RESULTS_H

#include <tallow/tallow.h>

#include "tensor/tensor.h"

/* Reshapes an operator's own `temporary` into a result that is not tracked as a view. */
tl_tensor *tl_reshape_result(tl_tensor *temporary, tl_ints shape);

/* PyTorch pools lines as images, so their last node, which the older backward hook sees, is a
 * squeeze of `dim`. Gives a recorded `result` that node. */
tl_tensor *tl_ending_in_squeeze(tl_tensor *result, int64_t dim);

/* tl_as_if_copied() for an argument that PyTorch first makes dense in `order`. */
tl_tensor *tl_as_if_dense(tl_tensor *argument, tl_order order);

/* tl_masked_fill() for formulas: its result is not made row-major. */
tl_tensor *tl_masked_fill_any_layout(tl_tensor *input, tl_tensor *mask, tl_operand *value);

/* The same for tl_logsigmoid(). */
tl_tensor *tl_logsigmoid_any_layout(tl_tensor *input);

/* A list for TL_LIST_RESULT with these items. */
tl_tensor **tl_list_of(tl_tensors items);

/* NULL if `failure` is an error, else `result`. */
static inline tl_tensor *tl_result_if_ok(tl_status failure, tl_tensor *result)
{
    return failure ? NULL : result;
}

#endif
