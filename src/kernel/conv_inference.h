/* A forward convolution that no gradient will pass through, fused with the calls that follow it:
 *
 *     y = activation(batch_norm(conv(x, w, bias)) + residual)
 *
 * On the CPU, TL_KERNEL_CONV_FORWARD takes these further arrays, and then a tl_inference_conv. All
 * have the call's dtype. The norm is frozen, and absent if its mean is. The residual has the shape
 * of y, and does not overlap it. */
#ifndef TALLOW_KERNEL_CONV_INFERENCE_H
#define TALLOW_KERNEL_CONV_INFERENCE_H

#include "kernel/conv.h"
#include "kernel/map_formulas.h"

enum {
    TL_CONV_NORM_WEIGHT = TL_CONV_ARRAYS,
    TL_CONV_NORM_BIAS,
    TL_CONV_NORM_MEAN,
    TL_CONV_NORM_VARIANCE,
    TL_CONV_RESIDUAL,
    TL_INFERENCE_CONV_ARRAYS,
};

typedef struct {
    tl_conv conv;
    double eps;
    bool activates;
    tl_map_params activation; /* RELU, HARDTANH, LEAKY_RELU, HARDSWISH, SILU or GELU */
} tl_inference_conv;

#endif
