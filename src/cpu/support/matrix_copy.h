/* Moving a block of values between layouts, for kernels that pack their operands. */
#ifndef TALLOW_CPU_SUPPORT_MATRIX_COPY_H
#define TALLOW_CPU_SUPPORT_MATRIX_COPY_H

#include "cpu/simd/simd.h"

typedef struct {
    real *data;
    int64_t row_stride, column_stride;
} tl_strided_matrix;

/* Any strides. Vectorised when each side is dense along one axis, or the source is constant along
 * the destination's. The two do not overlap. */
void TL_TUNED(tl_copy_matrix)(tl_strided_matrix to, tl_strided_matrix from, int64_t rows,
                              int64_t columns);

#endif
