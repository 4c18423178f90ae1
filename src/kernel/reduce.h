/* Kernels that combine elements along dimensions. The arrays may be of any dtypes; the call's
 * (TL_I64, TL_F32 or TL_F64) is the minimum precision to work in. Sums of millions of float32
 * values stay accurate to about one part in a million, along any dimension.
 *
 * TL_KERNEL_REDUCE       out; in. The output has the input's dimensions, with size 1 where they
 *                        are reduced. tl_reduce_params.
 * TL_KERNEL_ARG_EXTREME  values, indices (TL_I64); in. The outputs have size 1 along `dim`. Picks
 *                        the first NaN, else the first of equal extremes. tl_along_params.
 * TL_KERNEL_CUMSUM       out; in, of the same shape. tl_along_params.
 * TL_KERNEL_SORT         values, indices (TL_I64); in. Stable, and NaN is the largest. The outputs
 *                        may be shorter along `dim`, which gives top-k. tl_along_params.
 *
 * These two are fused kernels:
 *
 * TL_KERNEL_FIND_RANK    indices; ranks or absent, in. The first two are TL_I64, with size 1 along
 *                        `dim`. The index that TL_KERNEL_SORT would put at each rank, which is less
 *                        than the length. Without ranks, all its indices. tl_along_params.
 * TL_KERNEL_HISTOGRAM    counts, a vector of TL_I64; in. In a call of TL_I64 a value is the number
 * of its bin. Otherwise the bins divide the range of a tl_histogram_params evenly. A value outside
 * every bin is not counted.
 */
#ifndef TALLOW_KERNEL_REDUCE_H
#define TALLOW_KERNEL_REDUCE_H

#include "kernel/kernel.h"

/* Of TL_KERNEL_ARG_EXTREME and TL_KERNEL_SORT. */
enum { TL_SELECT_VALUES, TL_SELECT_INDICES, TL_SELECT_IN, TL_SELECT_ARRAYS };
enum { TL_FIND_RANK_INDICES, TL_FIND_RANK_RANKS, TL_FIND_RANK_IN };

typedef enum {
    TL_REDUCE_SUM,
    TL_REDUCE_MEAN,
    TL_REDUCE_NORM2, /* the square root of the sum of squares */
    TL_REDUCE_PRODUCT,
    TL_REDUCE_MAX, /* propagates NaN */
    TL_REDUCE_MIN,
    TL_REDUCE_COUNT_NONZERO,
} tl_reduce_function;

typedef struct {
    tl_reduce_function function;
} tl_reduce_params;

typedef struct {
    int dim;      /* the input has at least one dimension */
    bool largest; /* the maximum, or descending order */
} tl_along_params;

typedef struct {
    double low, high;
} tl_histogram_params;

#endif
