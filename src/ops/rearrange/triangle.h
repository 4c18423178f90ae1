/* The lower and upper triangles of matrices. */
#ifndef TALLOW_OPS_REARRANGE_TRIANGLE_H
#define TALLOW_OPS_REARRANGE_TRIANGLE_H

#include "ops/common/operator.h"

typedef enum { TL_LOWER, TL_UPPER } tl_triangle;

/* bool [rows, columns]: true in the triangle that ends at `diagonal`. */
tl_tensor *tl_triangle_mask(tl_triangle side, int64_t rows, int64_t columns, int64_t diagonal,
                            const tl_device *device);

#endif
