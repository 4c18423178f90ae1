/* The diagonal of matrices, as a view. */
#ifndef TALLOW_OPS_VIEWS_DIAGONAL_H
#define TALLOW_OPS_VIEWS_DIAGONAL_H

#include "ops/common/operator.h"

typedef struct {
    int64_t offset;
    int rows, columns;
} tl_diagonal_args;

tl_tensor *tl_take_diagonal(tl_tensor *input, const void *raw);

tl_status tl_plan_diagonal(int ndim, int64_t offset, int64_t dim1, int64_t dim2,
                           tl_diagonal_args *args);

#endif
