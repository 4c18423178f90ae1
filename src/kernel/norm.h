/* Normalisation of x [N, C, ...], and its gradients.
 *
 *     z = (x - mean[set]) / sqrt(variance[set] + eps),    y = z * weight[c] + bias[c]
 *
 * A set is the elements that share a mean: one channel across the batch, or one group of channels
 * of one sample, numbered sample * groups + group. `mean` and `variance`, which is biased, are
 * [sets]: TL_F64 as outputs, and of any floating dtype as inputs. `weight` and `bias` are [C] or
 * absent. The call's dtype is TL_F32 or TL_F64. The arrays with the shape of x share one dtype: the
 * call's or, under TL_F32, a half-precision one. Each of weight, bias, dweight and dbias has that
 * dtype or the call's, unless said otherwise. dx may alias dy exactly. The parameters are a
 * tl_norm_params.
 *
 * Batch norm (groups = 0) is a reduction and an elementwise pass in each direction. The second may
 * run later, or on sums that were merged with those of other data.
 *
 * TL_KERNEL_BN_STATS        mean, variance; x
 * TL_KERNEL_BN_APPLY        y; x, weight, bias, mean, variance
 * TL_KERNEL_BN_GRAD_REDUCE  dweight = sum(dy z) and dbias = sum(dy), both TL_F64 [C];
 *                           dy, x, mean, variance
 * TL_KERNEL_BN_GRAD_APPLY   dx; dy, x, weight, mean, variance, sum_dy_z, sum_dy (TL_F64 [C]).
 *                           dx = weight / sqrt(variance + eps) * (dy - (sum_dy + z sum_dy_z) /
 * count)
 *
 * Two more kernels join each pair, for any `groups`, so that a backend can keep a set in cache
 * between the passes, or save a launch. The CPU's tuned kernels give the same bits either way,
 * barring overflow, provided that y or dx is laid out like x.
 *
 * TL_KERNEL_NORM            y, mean, variance; x, weight, bias
 * TL_KERNEL_NORM_GRAD       dx, dweight, dbias, any of them absent; dy, x, weight, mean, variance
 *
 * Three fused kernels do a step of batch norm together with its neighbours. Each gives the bits of
 * the sequence that it replaces, so it rounds every intermediate to the dtype of x
 * (norm_formulas.h), and sums in the same order. A backend may decline any of these calls, before
 * it has written anything, and then gets that sequence.
 *
 * TL_KERNEL_BN_FUSED_STATS  mean, variance, running mean, running variance, batches; x.
 *     BN_STATS, then RUNNING_STATS with `running`, then batches += 1. `batches` is one TL_I64, or
 *     absent. The running statistics have any floating dtypes.
 *
 * TL_KERNEL_BN_FUSED_APPLY  y; x, weight, bias, mean, variance, residual or absent.
 *     y = activation(BN_APPLY + residual). If `activates`, the function is RELU, HARDTANH,
 *     LEAKY_RELU, HARDSWISH, SILU or GELU. y may alias x exactly.
 *
 * TL_KERNEL_BN_FUSED_GRAD   dx, dweight, dbias, g, any of them absent;
 *                           dy, x, weight, mean, variance, bias, saved, addend.
 *     NORM_GRAD of g = activation(dy + addend, saved), where the function is the _GRAD of one of
 *     those six. It has two forms:
 *      - After activation(norm(x)), `g`, `saved` and `addend` are absent. `saved` is recomputed in
 *        both passes, as the very bits that BN_APPLY gives.
 *      - After activation(norm(x) + residual), `g`, the residual's gradient, and `saved` are
 *        present, and `addend` may be. The reduction writes g and the second pass reads it. g may
 *        alias dy exactly, and dx may alias `addend` but not dy.
 */
#ifndef TALLOW_KERNEL_NORM_H
#define TALLOW_KERNEL_NORM_H

#include "kernel/norm_formulas.h"
#include "kernel/running.h"

enum { TL_BN_STATS_MEAN, TL_BN_STATS_VARIANCE, TL_BN_STATS_X };
enum {
    TL_BN_FUSED_STATS_MEAN,
    TL_BN_FUSED_STATS_VARIANCE,
    TL_BN_FUSED_STATS_RUNNING_MEAN,
    TL_BN_FUSED_STATS_RUNNING_VARIANCE,
    TL_BN_FUSED_STATS_BATCHES,
    TL_BN_FUSED_STATS_X,
};
enum {
    TL_BN_APPLY_Y,
    TL_BN_APPLY_X,
    TL_BN_APPLY_WEIGHT,
    TL_BN_APPLY_BIAS,
    TL_BN_APPLY_MEAN,
    TL_BN_APPLY_VARIANCE,
    TL_BN_APPLY_RESIDUAL, /* TL_KERNEL_BN_FUSED_APPLY only */
};
enum {
    TL_BN_REDUCE_DWEIGHT,
    TL_BN_REDUCE_DBIAS,
    TL_BN_REDUCE_DY,
    TL_BN_REDUCE_X,
    TL_BN_REDUCE_MEAN,
    TL_BN_REDUCE_VARIANCE,
};
enum {
    TL_BN_GRAD_DX,
    TL_BN_GRAD_DY,
    TL_BN_GRAD_X,
    TL_BN_GRAD_WEIGHT,
    TL_BN_GRAD_MEAN,
    TL_BN_GRAD_VARIANCE,
    TL_BN_GRAD_SUM_DY_Z,
    TL_BN_GRAD_SUM_DY,
};
enum { TL_NORM_Y, TL_NORM_MEAN, TL_NORM_VARIANCE, TL_NORM_X, TL_NORM_WEIGHT, TL_NORM_BIAS };
enum {
    TL_NORM_GRAD_DX,
    TL_NORM_GRAD_DWEIGHT,
    TL_NORM_GRAD_DBIAS,
    TL_NORM_GRAD_DY,
    TL_NORM_GRAD_X,
    TL_NORM_GRAD_WEIGHT,
    TL_NORM_GRAD_MEAN,
    TL_NORM_GRAD_VARIANCE,
};
enum {
    TL_BN_FUSED_GRAD_DX,
    TL_BN_FUSED_GRAD_DWEIGHT,
    TL_BN_FUSED_GRAD_DBIAS,
    TL_BN_FUSED_GRAD_G,
    TL_BN_FUSED_GRAD_DY,
    TL_BN_FUSED_GRAD_X,
    TL_BN_FUSED_GRAD_WEIGHT,
    TL_BN_FUSED_GRAD_MEAN,
    TL_BN_FUSED_GRAD_VARIANCE,
    TL_BN_FUSED_GRAD_BIAS,
    TL_BN_FUSED_GRAD_SAVED,
    TL_BN_FUSED_GRAD_ADDEND,
};

typedef struct {
    int64_t groups; /* in each sample; 0 for sets that run across the batch */
    double eps;
    bool is_frozen; /* NORM_GRAD and BN_FUSED_GRAD: mean and variance do not depend on x */
    double count;   /* BN_GRAD_APPLY: how many elements each sum covers */
    bool activates; /* BN_FUSED_APPLY, and always in BN_FUSED_GRAD */
    tl_map_params activation;
    tl_running_stats_params running; /* BN_FUSED_STATS */
    /* NORM and NORM_GRAD of a matrix with groups = 1: the mean is taken as 0, so `variance` is the
     * mean square. */
    bool is_rms;
} tl_norm_params;

/* The arrays of any of these kernels. NULL if absent, or not of this kernel. */
typedef struct {
    const tl_array *x, *y, *weight, *bias, *mean, *variance;
    const tl_array *dx, *dy, *dweight, *dbias, *sum_dy_z, *sum_dy;
    const tl_array *running_mean, *running_variance, *batches, *residual, *g, *saved, *addend;
} tl_norm_operands;

static inline tl_norm_operands tl_norm_operands_of(const tl_kernel_call *call)
{
    const tl_array *a = call->arrays;
    switch (call->id) {
    case TL_KERNEL_BN_STATS:
        return (tl_norm_operands){
            .mean = &a[TL_BN_STATS_MEAN],
            .variance = &a[TL_BN_STATS_VARIANCE],
            .x = &a[TL_BN_STATS_X],
        };
    case TL_KERNEL_BN_FUSED_STATS:
        return (tl_norm_operands){
            .mean = &a[TL_BN_FUSED_STATS_MEAN],
            .variance = &a[TL_BN_FUSED_STATS_VARIANCE],
            .running_mean = &a[TL_BN_FUSED_STATS_RUNNING_MEAN],
            .running_variance = &a[TL_BN_FUSED_STATS_RUNNING_VARIANCE],
            .batches = tl_optional_array(call, TL_BN_FUSED_STATS_BATCHES),
            .x = &a[TL_BN_FUSED_STATS_X],
        };
    case TL_KERNEL_BN_APPLY:
    case TL_KERNEL_BN_FUSED_APPLY:
        return (tl_norm_operands){
            .y = &a[TL_BN_APPLY_Y],
            .x = &a[TL_BN_APPLY_X],
            .weight = tl_optional_array(call, TL_BN_APPLY_WEIGHT),
            .bias = tl_optional_array(call, TL_BN_APPLY_BIAS),
            .mean = &a[TL_BN_APPLY_MEAN],
            .variance = &a[TL_BN_APPLY_VARIANCE],
            .residual = tl_optional_array(call, TL_BN_APPLY_RESIDUAL),
        };
    case TL_KERNEL_BN_GRAD_REDUCE:
        return (tl_norm_operands){
            .dweight = &a[TL_BN_REDUCE_DWEIGHT],
            .dbias = &a[TL_BN_REDUCE_DBIAS],
            .dy = &a[TL_BN_REDUCE_DY],
            .x = &a[TL_BN_REDUCE_X],
            .mean = &a[TL_BN_REDUCE_MEAN],
            .variance = &a[TL_BN_REDUCE_VARIANCE],
        };
    case TL_KERNEL_BN_GRAD_APPLY:
        return (tl_norm_operands){
            .dx = &a[TL_BN_GRAD_DX],
            .dy = &a[TL_BN_GRAD_DY],
            .x = &a[TL_BN_GRAD_X],
            .weight = tl_optional_array(call, TL_BN_GRAD_WEIGHT),
            .mean = &a[TL_BN_GRAD_MEAN],
            .variance = &a[TL_BN_GRAD_VARIANCE],
            .sum_dy_z = &a[TL_BN_GRAD_SUM_DY_Z],
            .sum_dy = &a[TL_BN_GRAD_SUM_DY],
        };
    case TL_KERNEL_NORM:
        return (tl_norm_operands){
            .y = &a[TL_NORM_Y],
            .mean = &a[TL_NORM_MEAN],
            .variance = &a[TL_NORM_VARIANCE],
            .x = &a[TL_NORM_X],
            .weight = tl_optional_array(call, TL_NORM_WEIGHT),
            .bias = tl_optional_array(call, TL_NORM_BIAS),
        };
    case TL_KERNEL_BN_FUSED_GRAD:
        return (tl_norm_operands){
            .dx = tl_optional_array(call, TL_BN_FUSED_GRAD_DX),
            .dweight = tl_optional_array(call, TL_BN_FUSED_GRAD_DWEIGHT),
            .dbias = tl_optional_array(call, TL_BN_FUSED_GRAD_DBIAS),
            .g = tl_optional_array(call, TL_BN_FUSED_GRAD_G),
            .dy = &a[TL_BN_FUSED_GRAD_DY],
            .x = &a[TL_BN_FUSED_GRAD_X],
            .weight = tl_optional_array(call, TL_BN_FUSED_GRAD_WEIGHT),
            .mean = &a[TL_BN_FUSED_GRAD_MEAN],
            .variance = &a[TL_BN_FUSED_GRAD_VARIANCE],
            .bias = tl_optional_array(call, TL_BN_FUSED_GRAD_BIAS),
            .saved = tl_optional_array(call, TL_BN_FUSED_GRAD_SAVED),
            .addend = tl_optional_array(call, TL_BN_FUSED_GRAD_ADDEND),
        };
    default:
        return (tl_norm_operands){
            .dx = tl_optional_array(call, TL_NORM_GRAD_DX),
            .dweight = tl_optional_array(call, TL_NORM_GRAD_DWEIGHT),
            .dbias = tl_optional_array(call, TL_NORM_GRAD_DBIAS),
            .dy = &a[TL_NORM_GRAD_DY],
            .x = &a[TL_NORM_GRAD_X],
            .weight = tl_optional_array(call, TL_NORM_GRAD_WEIGHT),
            .mean = &a[TL_NORM_GRAD_MEAN],
            .variance = &a[TL_NORM_GRAD_VARIANCE],
        };
    }
}

#endif
