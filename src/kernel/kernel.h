/* What a device can be asked to compute.
 *
 * Every kernel has one signature: arrays, outputs first, and a struct of parameters. The header of
 * each family in this folder gives the arrays and their meaning. These hold for all of them:
 *
 *  - Arrays have any strides. Shapes and dtypes have been checked, and no array is empty.
 *  - Outputs are uninitialised unless said otherwise, and do not overlap themselves. An input
 *    overlaps an output only by being the very same elements, and only where the family allows.
 *  - A kernel that fails has set the thread's error, and has written nothing that the user holds.
 *  - The same call gives the same bits every time.
 */
#ifndef TALLOW_KERNEL_KERNEL_H
#define TALLOW_KERNEL_KERNEL_H

#include "tensor/array.h"

typedef enum {
    /* elementwise.h */
    TL_KERNEL_COPY,
    TL_KERNEL_MAP,
    TL_KERNEL_SEQUENCE,
    /* reduce.h */
    TL_KERNEL_REDUCE,
    TL_KERNEL_ARG_EXTREME,
    TL_KERNEL_CUMSUM,
    TL_KERNEL_SORT,
    /* index.h */
    TL_KERNEL_ADD_OFFSETS,
    TL_KERNEL_TAKE,
    TL_KERNEL_PUT,
    TL_KERNEL_NONZERO,
    /* random.h */
    TL_KERNEL_RANDOM,
    /* softmax.h */
    TL_KERNEL_SOFTMAX,
    TL_KERNEL_SOFTMAX_GRAD,
    /* likelihood.h */
    TL_KERNEL_NLL,
    TL_KERNEL_NLL_GRAD,
    /* matmul.h */
    TL_KERNEL_MATMUL,
    /* factor.h */
    TL_KERNEL_QR,
    TL_KERNEL_SVD,
    TL_KERNEL_SOLVE,
    TL_KERNEL_DETERMINANT,
    /* conv.h */
    TL_KERNEL_CONV_FORWARD,
    TL_KERNEL_CONV_INPUT_GRAD,
    TL_KERNEL_CONV_WEIGHT_GRAD,
    /* norm.h */
    TL_KERNEL_NORM,
    TL_KERNEL_NORM_GRAD,
    /* running.h */
    TL_KERNEL_TRACK,
    /* pool.h */
    TL_KERNEL_MAX_POOL,
    TL_KERNEL_MAX_POOL_GRAD,
    TL_KERNEL_AVG_POOL,
    TL_KERNEL_AVG_POOL_GRAD,
    /* resample.h */
    TL_KERNEL_RESAMPLE,
    TL_KERNEL_RESAMPLE_GRAD,
    /* grid.h */
    TL_KERNEL_GRID_SAMPLE,
    TL_KERNEL_GRID_SAMPLE_GRAD,
    /* region.h */
    TL_KERNEL_ROI_ALIGN,
    TL_KERNEL_ROI_ALIGN_GRAD,
    TL_KERNEL_ROI_POOL,
    TL_KERNEL_NMS,
    /* optim.h */
    TL_KERNEL_SGD_STEP,
    TL_KERNEL_ADAM_STEP,
    TL_KERNEL_COUNT,
} tl_kernel_id;

enum { TL_MAX_KERNEL_ARRAYS = 12 };

typedef struct {
    tl_kernel_id id;
    tl_dtype dtype; /* what the kernel computes in */
    int output_count, array_count;
    const tl_array *arrays;
    const void *params;
} tl_kernel_call;

typedef tl_status tl_kernel(const tl_kernel_call *call);

/* A NULL entry is a kernel that the device does not offer. */
typedef struct tl_kernel_table {
    tl_kernel *kernels[TL_KERNEL_COUNT];
} tl_kernel_table;

const char *tl_kernel_name(tl_kernel_id id);

/* Whether the call would take a uint64 of 2^63 or more for a negative number, since integers are
 * computed in int64. */
bool tl_misreads_uint64(const tl_kernel_call *call);

#endif
