/* The table of kernel traits. */
#include "kernel/kernel.h"

#include "kernel/conv.h"
#include "kernel/elementwise.h"
#include "kernel/matmul.h"
#include "kernel/reduce.h"

static bool map_depends_on_sign(const tl_kernel_call *call)
{
    const tl_map_params *params = call->params;
    switch (params->function) {
    case TL_MAP_ABS:
    case TL_MAP_SIGN:
    case TL_MAP_RELU:
    case TL_MAP_HARDTANH:
    case TL_MAP_FLOOR_DIV:
    case TL_MAP_TRUNC_DIV:
    case TL_MAP_REMAINDER:
    case TL_MAP_FMOD:
    case TL_MAP_POW:
    case TL_MAP_MAXIMUM:
    case TL_MAP_MINIMUM:
    case TL_MAP_LT:
    case TL_MAP_LE:
    case TL_MAP_GT:
    case TL_MAP_GE:
    case TL_MAP_BITWISE_RIGHT_SHIFT: return true;
    default: return false;
    }
}

static bool reduce_depends_on_sign(const tl_kernel_call *call)
{
    const tl_reduce_params *params = call->params;
    return params->function == TL_REDUCE_MAX || params->function == TL_REDUCE_MIN;
}

static bool always(const tl_kernel_call *call)
{
    return true;
}

static double matmul_flops(const tl_kernel_call *call)
{
    const tl_array *a = &call->arrays[TL_MATMUL_A];
    return 2 * (double)call->arrays[TL_MATMUL_OUT].numel * (double)a->shape[a->ndim - 1];
}

static double conv_flops(const tl_kernel_call *call)
{
    const tl_conv *conv = call->params;
    double flops =
        2 * (double)(conv->batch * conv->groups) * (double)(conv->in_channels * conv->out_channels);
    for (int axis = 0; axis < TL_CONV_AXES; axis++)
        flops *= (double)conv->kernel[axis] * (double)conv->output[axis];
    return flops;
}

const tl_kernel_traits tl_kernel_traits_table[TL_KERNEL_COUNT] = {
    [TL_KERNEL_COPY] = {"copy", .takes_any_dtype = true, .takes_host_scalars = true},
    [TL_KERNEL_MAP] = {"map", .takes_any_dtype = true, .takes_host_scalars = true,
                       .depends_on_sign = map_depends_on_sign},
    [TL_KERNEL_SEQUENCE] = {"sequence", .takes_any_dtype = true, .takes_host_scalars = true},
    [TL_KERNEL_REDUCE] = {"reduce", .takes_any_dtype = true,
                          .depends_on_sign = reduce_depends_on_sign},
    [TL_KERNEL_ARG_EXTREME] = {"arg_extreme", .takes_any_dtype = true, .depends_on_sign = always},
    [TL_KERNEL_CUMSUM] = {"cumsum", .takes_any_dtype = true},
    [TL_KERNEL_SORT] = {"sort", .takes_any_dtype = true},
    [TL_KERNEL_ADD_OFFSETS] = {"add_offsets", .reads_outputs = true, .may_fault_later = true},
    [TL_KERNEL_TAKE] = {"take", .takes_any_dtype = true},
    [TL_KERNEL_PUT] = {"put", .takes_any_dtype = true, .reads_outputs = true, .scatters = true},
    [TL_KERNEL_NONZERO] = {"nonzero", .takes_any_dtype = true},
    [TL_KERNEL_RANDOM] = {"random", .takes_any_dtype = true},
    [TL_KERNEL_SOFTMAX] = {"softmax", .takes_any_dtype = true},
    [TL_KERNEL_SOFTMAX_GRAD] = {"softmax_grad", .takes_any_dtype = true},
    [TL_KERNEL_NLL] = {"nll", .may_fault_later = true},
    [TL_KERNEL_NLL_GRAD] = {"nll_grad", .reads_outputs = true},
    [TL_KERNEL_MATMUL] = {"matmul", .count_flops = matmul_flops},
    [TL_KERNEL_QR] = {"qr"},
    [TL_KERNEL_SVD] = {"svd"},
    [TL_KERNEL_SOLVE] = {"solve"},
    [TL_KERNEL_DETERMINANT] = {"determinant"},
    [TL_KERNEL_CONV_FORWARD] = {"conv_forward", .is_convolution = true, .count_flops = conv_flops},
    [TL_KERNEL_CONV_INPUT_GRAD] = {"conv_input_grad", .is_convolution = true,
                                   .count_flops = conv_flops},
    [TL_KERNEL_CONV_WEIGHT_GRAD] = {"conv_weight_grad", .is_convolution = true,
                                    .count_flops = conv_flops},
    [TL_KERNEL_BN_STATS] = {"batch_norm_stats"},
    [TL_KERNEL_BN_APPLY] = {"batch_norm_apply"},
    [TL_KERNEL_BN_GRAD_REDUCE] = {"batch_norm_grad_reduce"},
    [TL_KERNEL_BN_GRAD_APPLY] = {"batch_norm_grad_apply"},
    [TL_KERNEL_NORM] = {"norm"},
    [TL_KERNEL_NORM_GRAD] = {"norm_grad"},
    [TL_KERNEL_TRACK] = {"track", .takes_any_dtype = true, .reads_outputs = true},
    [TL_KERNEL_MAX_POOL] = {"max_pool"},
    [TL_KERNEL_MAX_POOL_GRAD] = {"max_pool_grad"},
    [TL_KERNEL_AVG_POOL] = {"avg_pool"},
    [TL_KERNEL_AVG_POOL_GRAD] = {"avg_pool_grad"},
    [TL_KERNEL_RESAMPLE] = {"resample"},
    [TL_KERNEL_RESAMPLE_GRAD] = {"resample_grad"},
    [TL_KERNEL_GRID_SAMPLE] = {"grid_sample"},
    [TL_KERNEL_GRID_SAMPLE_GRAD] = {"grid_sample_grad", .reads_outputs = true},
    [TL_KERNEL_ROI_ALIGN] = {"roi_align", .may_fault_later = true},
    [TL_KERNEL_ROI_ALIGN_GRAD] = {"roi_align_grad", .reads_outputs = true, .may_fault_later = true},
    [TL_KERNEL_ROI_POOL] = {"roi_pool", .may_fault_later = true},
    [TL_KERNEL_NMS] = {"nms"},
    [TL_KERNEL_SGD_STEP] = {"sgd_step", .takes_any_dtype = true, .reads_outputs = true},
    [TL_KERNEL_ADAM_STEP] = {"adam_step", .takes_any_dtype = true, .reads_outputs = true},
};
