/* Pooling of x [N, C, D, H, W] to y [N, C, oD, oH, oW]. Pooling over fewer axes has leading spatial
 * sizes of 1. Values have the call's dtype, TL_F32 or TL_F64, and the parameters are a tl_pool.
 *
 * `indices` has the shape of y, and is TL_I16, TL_I32 or TL_I64, wide enough for (d H + h) W + w,
 * the place of each maximum. That is the last NaN of a window, else the first of its largest
 * values. A window that meets only padding has the value -inf and the index -1.
 *
 * TL_KERNEL_MAX_POOL       y, indices or absent; x
 * TL_KERNEL_MAX_POOL_GRAD  dx; dy, indices
 * TL_KERNEL_AVG_POOL       y; x
 * TL_KERNEL_AVG_POOL_GRAD  dx; dy
 */
#ifndef TALLOW_KERNEL_POOL_H
#define TALLOW_KERNEL_POOL_H

#include "base/integers.h"
#include "kernel/kernel.h"

/* The operator has checked that no position in the padded input, or a window past it, overflows. */
typedef struct {
    int64_t input[3], output[3];
    int64_t kernel[3], stride[3], padding[3], dilation[3]; /* unless adaptive */
    bool is_adaptive;
    bool counts_padding; /* in the divisor of an average */
    int64_t divisor;     /* of every average, unless 0 */
} tl_pool;

/* The part of a window, along one axis, that lies in the input. */
typedef struct {
    int64_t first, count, step;
    int64_t divisor; /* an average is divided by the product of these over the axes */
} tl_window;

tl_window tl_pool_window(const tl_pool *pool, int axis, int64_t position);

#endif
