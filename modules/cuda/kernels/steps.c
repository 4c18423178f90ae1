/* Planning of optimiser steps, and of a norm's running statistics. */
#include "kernels/plan.h"

static gpu_step_rule rule_of(tl_kernel_id id, const void *params)
{
    if (id == TL_KERNEL_ADAM_STEP)
        return (gpu_step_rule){.adam = *(const tl_adam_params *)params};
    if (id == TL_KERNEL_SGD_STEP)
        return (gpu_step_rule){.sgd = *(const tl_sgd_params *)params};
    return (gpu_step_rule){0};
}

static gpu_kernel kernel_of(tl_kernel_id id, bool is_flat)
{
    switch (id) {
    case TL_KERNEL_ADAM_STEP: return is_flat ? GPU_ADAM_STEPS_FLAT : GPU_ADAM_STEP;
    case TL_KERNEL_SGD_STEP: return is_flat ? GPU_SGD_STEPS_FLAT : GPU_SGD_STEP;
    default: return is_flat ? GPU_UNSCALE_FLAT : GPU_UNSCALE;
    }
}

/* One launch for a batch, or for a single step whose arrays are as flat as a batch's. */
static tl_status step_flat(const tl_cuda_launch *launch, const tl_kernel_call *call)
{
    gpu_steps_args a = {rule_of(call->id, call->params), (int)tl_imax(call->batch_size, 1)};
    int64_t blocks = 0, longest = 0;
    for (int i = 0; i < a.count; i++) {
        const tl_array *arrays = tl_batch_item(call, i).arrays;
        for (int k = 0; k < call->array_count; k++)
            a.steps[i].arrays[k] = arrays[k].data;
        a.steps[i].length = arrays->numel;
        a.first_blocks[i] = blocks;
        blocks += tl_divide_up(arrays->numel, GPU_STEPPED_IN_BLOCK);
        longest = tl_imax(longest, arrays->numel);
    }
    gpu_kernel kernel = kernel_of(call->id, true);
    return gpu_launch_blocks(launch, gpu_variant_for(call->dtype, longest >= gpu_index32_limit()),
                             kernel, blocks, &a);
}

tl_status gpu_step(const tl_cuda_launch *launch, const tl_kernel_call *call)
{
    if (call->batch_size)
        return step_flat(launch, call);
    gpu_step_args a = {rule_of(call->id, call->params)};
    int walked = call->id == TL_KERNEL_UNSCALE ? 1 : call->array_count;
    gpu_walk_arrays(&a.walk, call->arrays, walked, GPU_IN_MEMORY_ORDER);
    bool is_flat = a.walk.ndim == 1;
    for (int k = 0; k < call->array_count; k++) {
        gpu_operand array = a.arrays[k] = gpu_operand_of(&call->arrays[k]);
        is_flat &= !array.data || k >= walked ||
                   (array.dtype == call->dtype && a.walk.axes[0].strides[k] == 1);
    }
    if (is_flat)
        return step_flat(launch, call);
    gpu_kernel kernel = kernel_of(call->id, false);
    return gpu_launch_threads(launch, gpu_variant_of(call), kernel, a.walk.total, &a);
}

tl_status gpu_running_stats(const tl_cuda_launch *launch, const tl_kernel_call *call)
{
    gpu_running_stats_args a = {*(const tl_running_stats_params *)call->params,
                                call->arrays[TL_RUNNING_BATCH_MEAN].numel};
    for (int k = 0; k < call->array_count; k++)
        a.arrays[k] = gpu_vector_of(&call->arrays[k]);
    return gpu_launch_threads(launch, GPU_I64, GPU_RUNNING_STATS, a.count, &a);
}
