/* One description of pooling and resampling: for each output position along each axis, the input
 * positions that it reads and their weights. A gradient uses the transposed table, so it is a
 * gather too. */
#ifndef TALLOW_CPU_POOL_WINDOWS_H
#define TALLOW_CPU_POOL_WINDOWS_H

#include "base/arena.h"
#include "kernel/kernel.h"

typedef struct {
    int64_t first, count, step; /* count may be 0; step is 1 wherever there are weights */
    const double *weights;      /* NULL for a maximum */
    double divisor;
} tl_taps;

/* An output is the sum of its inputs, each times the product of its three weights, over the product
 * of the three divisors. */
typedef struct {
    tl_taps *axes[3];
    bool divides; /* else every divisor is 1 */
    tl_buffer buffer;
} tl_window_table;

/* For a call of TL_KERNEL_MAX_POOL, or of average pooling or resampling in either direction. The
 * caller releases `buffer`. */
tl_status tl_window_table_of(const tl_kernel_call *call, tl_window_table *windows);

#endif
