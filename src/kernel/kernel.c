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
    [TL_KERNEL_COPY] = {"copy", 1, .takes_any_dtype = true, .takes_host_scalars = true},
    [TL_KERNEL_MAP] = {"map", 1, .takes_any_dtype = true, .takes_host_scalars = true,
                       .depends_on_sign = map_depends_on_sign},
    [TL_KERNEL_SEQUENCE] = {"sequence", 1, .takes_any_dtype = true, .takes_host_scalars = true},
    [TL_KERNEL_SPECIAL] = {"special", 1},
    [TL_KERNEL_GATE_GRAD] = {"gate_grad", 2, .is_fused = true},
    [TL_KERNEL_REDUCE] = {"reduce", 1, .takes_any_dtype = true,
                          .depends_on_sign = reduce_depends_on_sign},
    [TL_KERNEL_ARG_EXTREME] = {"arg_extreme", 2, .takes_any_dtype = true,
                               .depends_on_sign = always},
    [TL_KERNEL_CUMSUM] = {"cumsum", 1, .takes_any_dtype = true},
    [TL_KERNEL_SORT] = {"sort", 2, .takes_any_dtype = true},
    [TL_KERNEL_FIND_RANK] = {"find_rank", 1, .takes_any_dtype = true, .is_fused = true},
    [TL_KERNEL_HISTOGRAM] = {"histogram", 1, .takes_any_dtype = true, .is_fused = true},
    [TL_KERNEL_ADD_OFFSETS] = {"add_offsets", 1, .reads_outputs = true, .may_fault_later = true},
    [TL_KERNEL_TAKE] = {"take", 1, .takes_any_dtype = true, .uses_offsets = true},
    [TL_KERNEL_PUT] = {"put", 1, .takes_any_dtype = true, .reads_outputs = true, .scatters = true,
                       .uses_offsets = true},
    [TL_KERNEL_NONZERO] = {"nonzero", 1, .takes_any_dtype = true},
    [TL_KERNEL_RANDOM] = {"random", 1, .takes_any_dtype = true},
    [TL_KERNEL_SOFTMAX] = {"softmax", 1, .takes_any_dtype = true},
    [TL_KERNEL_SOFTMAX_GRAD] = {"softmax_grad", 1, .takes_any_dtype = true},
    [TL_KERNEL_NLL] = {"nll", 2, .may_fault_later = true},
    [TL_KERNEL_NLL_GRAD] = {"nll_grad", 1, .reads_outputs = true},
    [TL_KERNEL_CTC] = {"ctc", 2, .reads_outputs = true, .is_fused = true},
    [TL_KERNEL_MATMUL] = {"matmul", 1, .count_flops = matmul_flops},
    [TL_KERNEL_QR] = {"qr", 2},
    [TL_KERNEL_SVD] = {"svd", 3},
    [TL_KERNEL_SOLVE] = {"solve", 1},
    [TL_KERNEL_DETERMINANT] = {"determinant", 3},
    [TL_KERNEL_CONV_FORWARD] = {"conv_forward", 1, .is_convolution = true,
                                .count_flops = conv_flops},
    [TL_KERNEL_CONV_INPUT_GRAD] = {"conv_input_grad", 1, .is_convolution = true,
                                   .count_flops = conv_flops},
    [TL_KERNEL_CONV_WEIGHT_GRAD] = {"conv_weight_grad", 1, .is_convolution = true,
                                    .count_flops = conv_flops},
    [TL_KERNEL_BN_STATS] = {"batch_norm_stats", 2},
    [TL_KERNEL_BN_APPLY] = {"batch_norm_apply", 1},
    [TL_KERNEL_BN_GRAD_REDUCE] = {"batch_norm_grad_reduce", 2},
    [TL_KERNEL_BN_GRAD_APPLY] = {"batch_norm_grad_apply", 1},
    [TL_KERNEL_NORM] = {"norm", 3},
    [TL_KERNEL_NORM_GRAD] = {"norm_grad", 3},
    [TL_KERNEL_BN_FUSED_STATS] = {"batch_norm_fused_stats", 5, .reads_outputs = true,
                                  .is_fused = true},
    [TL_KERNEL_BN_FUSED_APPLY] = {"batch_norm_fused_apply", 1, .is_fused = true},
    [TL_KERNEL_BN_FUSED_GRAD] = {"batch_norm_fused_grad", 4, .is_fused = true},
    [TL_KERNEL_RUNNING_STATS] = {"running_stats", 2, .takes_any_dtype = true,
                                 .reads_outputs = true},
    [TL_KERNEL_MAX_POOL] = {"max_pool", 2},
    [TL_KERNEL_MAX_POOL_GRAD] = {"max_pool_grad", 1},
    [TL_KERNEL_AVG_POOL] = {"avg_pool", 1},
    [TL_KERNEL_AVG_POOL_GRAD] = {"avg_pool_grad", 1},
    [TL_KERNEL_RESAMPLE] = {"resample", 1},
    [TL_KERNEL_RESAMPLE_GRAD] = {"resample_grad", 1},
    [TL_KERNEL_RESAMPLE_BYTES] = {"resample_bytes", 1, .is_fused = true},
    [TL_KERNEL_GRID_SAMPLE] = {"grid_sample", 1},
    [TL_KERNEL_GRID_SAMPLE_GRAD] = {"grid_sample_grad", 2, .reads_outputs = true},
    [TL_KERNEL_ROI_ALIGN] = {"roi_align", 1, .may_fault_later = true},
    [TL_KERNEL_ROI_ALIGN_GRAD] = {"roi_align_grad", 1, .reads_outputs = true,
                                  .may_fault_later = true},
    [TL_KERNEL_ROI_POOL] = {"roi_pool", 2, .may_fault_later = true},
    [TL_KERNEL_NMS] = {"nms", 1},
    [TL_KERNEL_SGD_STEP] = {"sgd_step", 2, .takes_any_dtype = true, .reads_outputs = true},
    [TL_KERNEL_ADAM_STEP] = {"adam_step", 4, .takes_any_dtype = true, .reads_outputs = true},
    [TL_KERNEL_UNSCALE] = {"unscale", 2, .takes_any_dtype = true, .reads_outputs = true,
                           .batched_scalars = 2},
    [TL_KERNEL_RNN_STEP] = {"rnn_step", 3, .reads_outputs = true, .is_fused = true},
    [TL_KERNEL_RNN_STEP_GRAD] = {"rnn_step_grad", 3, .reads_outputs = true, .is_fused = true},
};
