/* Inputs and backward passes for allocation sweeps of operators. */
#ifndef TALLOW_TESTS_GRADIENTS_H
#define TALLOW_TESTS_GRADIENTS_H

#include "support/harness.h"

/* A leaf with the same varied values on every call. With four dimensions it is channels-last. */
tl_tensor *varied_leaf(tl_ints shape);

/* A float64 leaf [3, 2] of full rank. */
tl_tensor *matrix_leaf(void);

/* NULL for a list that failed. */
tl_tensor *list_item(tl_tensors list, int index);

/* Runs backward from the sum of `y`, and gives the gradient of `x` to sweep_result(). */
tl_status differentiate(tl_tensor *y, tl_tensor *x);

/* The same through the fused derivatives, the recorded ones, and the derivatives of those. */
tl_status differentiate_twice(tl_tensor *y, tl_tensor *x);

#endif
