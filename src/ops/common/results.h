/* Handing back an operator's results. */
#ifndef TALLOW_OPS_COMMON_RESULTS_H
#define TALLOW_OPS_COMMON_RESULTS_H

#include <tallow/tallow.h>

#include "tensor/tensor.h"

/* A reshaped result that is nobody's view, when `temporary` is the operator's own. */
tl_tensor *tl_reshape_result(tl_tensor *temporary, tl_ints shape);

/* tl_masked_fill() for formulas: its result is not made row-major. */
tl_tensor *tl_fill_where(tl_tensor *input, tl_tensor *mask, tl_operand *value);

/* The same for tl_logsigmoid(). */
tl_tensor *tl_log_of_sigmoid(tl_tensor *input);

/* A list for TL_LIST_RESULT with these items. */
tl_tensor **tl_list_of(tl_tensors items);

/* The result of a failure, for functions that return a tensor: `return tl_unless(status, t)`. */
static inline tl_tensor *tl_unless(tl_status failure, tl_tensor *result)
{
    return failure ? NULL : result;
}

#endif
