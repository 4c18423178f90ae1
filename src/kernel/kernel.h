/* What a device can be asked to compute.
 *
 * Every kernel has one signature: arrays, outputs first, and a struct of parameters. The header of
 * each family in this folder gives the arrays and their meaning. These hold for all of them:
 *
 *  - Arrays have any strides. Shapes and dtypes have been checked, and no array is empty.
 *  - Each array has its own dtype, and the call names the dtype of accumulation. Where a family
 *    says that an array has the call's dtype, an operator may pass half precision instead. Only a
 *    backend that asks for such arrays sees them; the launcher converts them for any other.
 *  - Outputs are uninitialised unless said otherwise, and do not overlap themselves. An input
 *    overlaps an output only by being exactly the same elements, and only where the family allows.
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
    /* special.h */
    TL_KERNEL_SPECIAL,
    /* gate.h */
    TL_KERNEL_GATE_GRAD,
    /* reduce.h */
    TL_KERNEL_REDUCE,
    TL_KERNEL_ARG_EXTREME,
    TL_KERNEL_CUMSUM,
    TL_KERNEL_SORT,
    TL_KERNEL_FIND_RANK,
    TL_KERNEL_HISTOGRAM,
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
    /* ctc.h */
    TL_KERNEL_CTC,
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
    TL_KERNEL_BN_STATS,
    TL_KERNEL_BN_APPLY,
    TL_KERNEL_BN_GRAD_REDUCE,
    TL_KERNEL_BN_GRAD_APPLY,
    TL_KERNEL_NORM,
    TL_KERNEL_NORM_GRAD,
    TL_KERNEL_BN_FUSED_STATS,
    TL_KERNEL_BN_FUSED_APPLY,
    TL_KERNEL_BN_FUSED_GRAD,
    /* running.h */
    TL_KERNEL_RUNNING_STATS,
    /* pool.h */
    TL_KERNEL_MAX_POOL,
    TL_KERNEL_MAX_POOL_GRAD,
    TL_KERNEL_AVG_POOL,
    TL_KERNEL_AVG_POOL_GRAD,
    /* resample.h */
    TL_KERNEL_RESAMPLE,
    TL_KERNEL_RESAMPLE_GRAD,
    TL_KERNEL_RESAMPLE_BYTES,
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
    TL_KERNEL_UNSCALE,
    /* recurrent.h */
    TL_KERNEL_RNN_STEP,
    TL_KERNEL_RNN_STEP_GRAD,
    TL_KERNEL_COUNT,
} tl_kernel_id;

enum { TL_MAX_KERNEL_ARRAYS = 12 };

typedef struct {
    tl_kernel_id id;
    tl_dtype dtype; /* of accumulation */
    int output_count, array_count;
    const tl_array *arrays;
    const void *params;
    /* Unless 0, this is a batch of that many calls with the same parameters, and `arrays` holds
     * `array_count` for each in turn. Only the kernels of optim.h are batched. */
    int batch_size;
} tl_kernel_call;

/* The length of `arrays`. */
static inline int tl_total_arrays(const tl_kernel_call *call)
{
    return call->array_count * (call->batch_size ? call->batch_size : 1);
}

/* Call `index` of a batch, on its own. */
static inline tl_kernel_call tl_batch_item(const tl_kernel_call *batch, int index)
{
    tl_kernel_call item = *batch;
    item.arrays += (int64_t)index * batch->array_count;
    item.batch_size = 0;
    return item;
}

/* The array at a position that its family's header names, or NULL if it is absent. */
static inline const tl_array *tl_optional_array(const tl_kernel_call *call, int position)
{
    return position < call->array_count && call->arrays[position].data ? &call->arrays[position]
                                                                       : NULL;
}

static inline bool tl_has_half(const tl_kernel_call *call)
{
    for (int i = 0; i < call->array_count; i++)
        if (call->arrays[i].dtype == TL_F16 || call->arrays[i].dtype == TL_BF16)
            return true;
    return false;
}

typedef tl_status tl_kernel(const tl_kernel_call *call);

/* A NULL entry is a kernel that the device does not offer. */
typedef struct tl_kernel_table {
    tl_kernel *kernels[TL_KERNEL_COUNT];
} tl_kernel_table;

/* What the launcher and the diagnostics need to know about a kernel, on every backend. */
typedef struct {
    const char *name;
    int output_count;        /* how many of its arrays, absent ones included, are outputs */
    bool takes_any_dtype;    /* converts as it loads and stores, so it is never widened */
    bool takes_host_scalars; /* on a device, an input without dimensions may stay on the host */
    bool reads_outputs;      /* updates its outputs, or adds to them */
    bool scatters;           /* writes anywhere in the storage of its first output */
    bool uses_offsets;       /* reaches elements by offsets made from their tensor's strides */
    bool may_fault_later;    /* checks its data, so a queued call can fail after it has returned */
    bool is_convolution;     /* on the CPU, a choice among the algorithms of conv_algorithm.h */
    bool is_fused;           /* if it is declined, the operator runs the kernels that it replaces */
    int batched_scalars;     /* how many arrays at the end of a batch's item are single numbers */
    /* Integers are computed in int64. Whether that would be wrong for a uint64 of 2^63 or more;
     * NULL if never. */
    bool (*depends_on_sign)(const tl_kernel_call *call);
    /* Floating-point operations of the direct algorithm; NULL where the profiler counts none. */
    double (*count_flops)(const tl_kernel_call *call);
} tl_kernel_traits;

extern const tl_kernel_traits tl_kernel_traits_table[TL_KERNEL_COUNT];

static inline const tl_kernel_traits *tl_kernel_traits_of(tl_kernel_id id)
{
    return &tl_kernel_traits_table[id];
}

static inline const char *tl_kernel_name(tl_kernel_id id)
{
    return tl_kernel_traits_of(id)->name;
}

#endif
