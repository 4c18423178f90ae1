/* TL_KERNEL_MATMUL  out [..., M, N]; a [..., M, K], b [..., K, N], addend or absent.
 *
 * out = a b + addend. All three main arrays have the same leading dimensions, often with stride 0
 * in an input. The addend has the output's shape, also often with stride 0. Every array has the
 * call's dtype, which is any but bool and the two half-precision ones.
 */
#ifndef TALLOW_KERNEL_MATMUL_H
#define TALLOW_KERNEL_MATMUL_H

#include "kernel/kernel.h"

enum { TL_MATMUL_OUT, TL_MATMUL_A, TL_MATMUL_B, TL_MATMUL_ADDEND };

/* Where matrix number `index` starts, counting the leading dimensions in row-major order. */
static inline int64_t tl_matrix_offset(const tl_array *array, int64_t index)
{
    int64_t offset = 0;
    for (int dim = array->ndim - 3; index > 0; dim--) {
        offset += index % array->shape[dim] * array->strides[dim];
        index /= array->shape[dim];
    }
    return offset;
}

#endif
