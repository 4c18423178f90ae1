/* Normalisation of x [N, C, ...], and its gradients.
 *
 *     y = (x - mean[set]) / sqrt(variance[set] + eps) * weight[c] + bias[c]
 *
 * A set is the elements that share a mean: one channel across the batch, or one group of channels
 * of one sample, numbered sample * groups + group. `mean` and `variance`, which is biased, are
 * TL_F64 [sets]. Every other array has the call's dtype, TL_F32 or TL_F64. `weight` and `bias` are
 * [C] or absent. The parameters are a tl_norm_params.
 *
 * TL_KERNEL_NORM       y, mean, variance; x, weight, bias
 * TL_KERNEL_NORM_GRAD  dx, dweight, dbias, any of them absent; dy, x, weight, mean, variance.
 *                      dx may be the very elements of dy.
 */
#ifndef TALLOW_KERNEL_NORM_H
#define TALLOW_KERNEL_NORM_H

#include "kernel/kernel.h"

typedef struct {
    int64_t groups; /* in each sample; 0 for sets that run across the batch */
    double eps;
    bool is_frozen; /* mean and variance are constants, which TL_KERNEL_NORM reads and keeps */
} tl_norm_params;

/* A call's arrays by their part in the formula. NULL if absent, or not of this kernel. */
typedef struct {
    const tl_array *x, *y, *weight, *bias, *mean, *variance;
    const tl_array *dx, *dy, *dweight, *dbias;
} tl_norm_operands;

static inline tl_norm_operands tl_norm_operands_of(const tl_kernel_call *call)
{
    const tl_array *a[TL_MAX_KERNEL_ARRAYS] = {0};
    for (int i = 0; i < call->array_count; i++)
        a[i] = call->arrays[i].data ? &call->arrays[i] : NULL;
    const tl_array *all = call->arrays;
    if (call->id == TL_KERNEL_NORM)
        return (tl_norm_operands){&all[3], &all[0], a[4], a[5], &all[1], &all[2]};
    return (tl_norm_operands){&all[4], NULL, a[5],    NULL, &all[6],
                              &all[7], a[0], &all[3], a[1], a[2]};
}

#endif
