#include "kernel/kernel.h"

const char *tl_kernel_name(tl_kernel_id id)
{
    static const char *const names[TL_KERNEL_COUNT] = {
        [TL_KERNEL_COPY] = "copy",
        [TL_KERNEL_MAP] = "map",
        [TL_KERNEL_SEQUENCE] = "sequence",
        [TL_KERNEL_REDUCE] = "reduce",
        [TL_KERNEL_ARG_EXTREME] = "arg_extreme",
        [TL_KERNEL_CUMSUM] = "cumsum",
        [TL_KERNEL_SORT] = "sort",
        [TL_KERNEL_ADD_OFFSETS] = "add_offsets",
        [TL_KERNEL_TAKE] = "take",
        [TL_KERNEL_PUT] = "put",
        [TL_KERNEL_NONZERO] = "nonzero",
        [TL_KERNEL_RANDOM] = "random",
        [TL_KERNEL_SOFTMAX] = "softmax",
        [TL_KERNEL_SOFTMAX_GRAD] = "softmax_grad",
        [TL_KERNEL_MATMUL] = "matmul",
        [TL_KERNEL_CONV_FORWARD] = "conv_forward",
        [TL_KERNEL_CONV_INPUT_GRAD] = "conv_input_grad",
        [TL_KERNEL_CONV_WEIGHT_GRAD] = "conv_weight_grad",
        [TL_KERNEL_NORM] = "norm",
        [TL_KERNEL_NORM_GRAD] = "norm_grad",
        [TL_KERNEL_MAX_POOL] = "max_pool",
        [TL_KERNEL_MAX_POOL_GRAD] = "max_pool_grad",
        [TL_KERNEL_AVG_POOL] = "avg_pool",
        [TL_KERNEL_AVG_POOL_GRAD] = "avg_pool_grad",
        [TL_KERNEL_RESAMPLE] = "resample",
        [TL_KERNEL_RESAMPLE_GRAD] = "resample_grad",
        [TL_KERNEL_GRID_SAMPLE] = "grid_sample",
        [TL_KERNEL_GRID_SAMPLE_GRAD] = "grid_sample_grad",
        [TL_KERNEL_ROI_ALIGN] = "roi_align",
        [TL_KERNEL_ROI_ALIGN_GRAD] = "roi_align_grad",
        [TL_KERNEL_ROI_POOL] = "roi_pool",
        [TL_KERNEL_NMS] = "nms",
        [TL_KERNEL_SGD_STEP] = "sgd_step",
        [TL_KERNEL_ADAM_STEP] = "adam_step",
    };
    return names[id];
}
