/* What the nodes of batch, instance, group and layer norm hold, and their derivative. */
#ifndef TALLOW_OPS_NORM_NODE_H
#define TALLOW_OPS_NORM_NODE_H

#include "ops/norm/fusion.h"

/* A node's inputs are the input, the weight and the bias. The bias is saved only with an id. */
enum {
    TL_NORM_SAVED_INPUT,
    TL_NORM_SAVED_WEIGHT,
    TL_NORM_SAVED_MEAN,
    TL_NORM_SAVED_VARIANCE,
    TL_NORM_SAVED_BIAS
};

typedef struct {
    tl_norm_params params;
    int flattened_dims; /* for layer norm: the last so many become the channels of a matrix */
    tl_dtype bias_dtype;
    tl_norm_id id;
} tl_norm_args;

/* The input, or its gradient, and the weight or the bias, as the kernels take them. */
tl_tensor *tl_as_norm_input(const tl_norm_args *args, tl_tensor *values);
tl_tensor *tl_as_norm_parameter(tl_tensor *parameter);

tl_status tl_norm_backward(const tl_backward_context *ctx);

/* Over the last `dims` dimensions, as one node with a row-major result. The caller checks. */
tl_tensor *tl_rms_norm_by_kernel(tl_tensor *input, int dims, tl_tensor *weight, double eps);

#endif
