/* The matrix product, for operators that record a node of their own. */
#ifndef TALLOW_OPS_LINALG_MATMUL_H
#define TALLOW_OPS_LINALG_MATMUL_H

#include "tensor/tensor.h"

/* Two matrices that fit, if `ndim` is 2, or two batches of them of one size, if it is 3. */
tl_status tl_check_factors_of_rank(tl_tensor *a, tl_tensor *b, int ndim);

/* a b + addend, rounded once to `dtype` and with no history. The caller has checked all three, and
 * the addend may be TL_NONE. */
tl_tensor *tl_multiply_matrices(tl_dtype dtype, tl_tensor *a, tl_tensor *b, tl_tensor *addend);

#endif
