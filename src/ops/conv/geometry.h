/* The one place where a convolution's shapes and options are checked. */
#ifndef TALLOW_OPS_CONV_GEOMETRY_H
#define TALLOW_OPS_CONV_GEOMETRY_H

#include "kernel/conv.h"
#include "ops/common/operator.h"

typedef struct {
    tl_tensor *input, *weight, *bias; /* as the caller gave them */
    tl_conv_options options;
    int rank;
    bool is_transposed;
} tl_conv_request;

/* Describes the request. A transposed convolution is described as the ordinary one whose input
 * gradient it is. */
tl_status tl_plan_conv(const tl_conv_request *request, tl_conv *conv);

/* The order of the result that PyTorch gives on a CPU, for the request's `input` with a batch. */
tl_order tl_conv_result_order(const tl_conv_request *request, const tl_conv *conv,
                              const tl_tensor *input);

#endif
