/* Pooling of x [N, C, D, H, W] to y [N, C, oD, oH, oW]. Pooling over fewer axes has leading spatial
 * sizes of 1. Values have the call's dtype, TL_F32 or TL_F64, and the parameters are a tl_pool.
 *
 * `indices` has the shape of y, and is TL_I16, TL_I32 or TL_I64, wide enough for (d H + h) W + w,
 * the index of each maximum. That is the last NaN of a window, else the first of its largest
 * values. A window that meets only padding has the value -inf and the index -1.
 *
 * TL_KERNEL_MAX_POOL       y, indices or absent; x
 * TL_KERNEL_MAX_POOL_GRAD  dx; dy, indices
 * TL_KERNEL_AVG_POOL       y; x
 * TL_KERNEL_AVG_POOL_GRAD  dx; dy
 */
#ifndef TALLOW_KERNEL_POOL_H
#define TALLOW_KERNEL_POOL_H

#include <math.h>

#include "base/integers.h"
#include "kernel/kernel.h"

enum { TL_MAX_POOL_Y, TL_MAX_POOL_INDICES, TL_MAX_POOL_X };
enum { TL_MAX_POOL_GRAD_DX, TL_MAX_POOL_GRAD_DY, TL_MAX_POOL_GRAD_INDICES };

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

TL_FORMULA tl_window tl_adaptive_window(int64_t input, int64_t output, int64_t position)
{
    int64_t first = position * input / output;
    int64_t count = tl_divide_up((position + 1) * input, output) - first;
    return (tl_window){first, count, 1, count};
}

TL_FORMULA tl_window tl_pool_window(const tl_pool *pool, int axis, int64_t position)
{
    int64_t input = pool->input[axis], kernel = pool->kernel[axis], step = pool->dilation[axis];
    if (pool->is_adaptive)
        return tl_adaptive_window(input, pool->output[axis], position);

    int64_t start = position * pool->stride[axis] - pool->padding[axis];
    int64_t skipped = start < 0 ? tl_divide_up(-start, step) : 0;
    int64_t reached =
        start + (kernel - 1) * step < input ? kernel : tl_divide_up(input - start, step);
    /* A step as long as the input is never taken, and a longer one could overflow an address. */
    tl_window window = {start + skipped * step, reached - skipped, tl_imin(step, input)};
    if (window.count <= 0)
        window.first = window.count = 0;

    if (pool->divisor)
        window.divisor = axis == 0 ? pool->divisor : 1;
    else if (pool->counts_padding)
        window.divisor = tl_imin(kernel, input + pool->padding[axis] - start);
    else
        window.divisor = window.count;
    return window;
}

/* Whether a window's next value replaces its maximum so far. */
#define TL_IS_NEW_MAX(value, best) ((value) > (best) || isnan(value))

#endif
