/* Planning of optimiser steps, and of a norm's running statistics. */
#include "kernels/plan.h"

static gpu_step_rule rule_of(tl_kernel_id id, const void *params)
{
    if (id == TL_KERNEL_ADAM_STEP)
        return (gpu_step_rule){.adam = *(const tl_adam_params *)params};
    return (gpu_step_rule){.sgd = *(const tl_sgd_params *)params};
}

tl_status tl_cuda_run_steps(const tl_cuda_launch *launch, const tl_step_batch *batch)
{
    gpu_steps_args a = {rule_of(batch->id, batch->params), batch->count};
    int64_t blocks = 0, longest = 0;
    for (int i = 0; i < batch->count; i++) {
        a.steps[i] = batch->steps[i];
        a.first_blocks[i] = blocks;
        blocks += tl_divide_up(batch->steps[i].length, GPU_STEPPED_IN_BLOCK);
        longest = tl_imax(longest, batch->steps[i].length);
    }
    gpu_grid grid = batch->id == TL_KERNEL_ADAM_STEP ? GPU_ADAM_STEPS_FLAT : GPU_SGD_STEPS_FLAT;
    return gpu_start_blocks(launch, gpu_unit_for(batch->dtype, longest >= gpu_narrow_limit()), grid,
                            blocks, &a);
}

tl_status gpu_step(const tl_cuda_launch *launch, const tl_kernel_call *call)
{
    gpu_step_args a = {rule_of(call->id, call->params)};
    gpu_walk_arrays(&a.walk, call->arrays, call->array_count, GPU_IN_MEMORY_ORDER);
    tl_step_batch alone = {call->id, call->dtype, call->params, 1, {{.length = a.walk.total}}};
    bool is_flat = a.walk.ndim == 1;
    for (int k = 0; k < call->array_count; k++) {
        gpu_operand array = a.arrays[k] = gpu_operand_of(&call->arrays[k]);
        alone.steps[0].arrays[k] = array.data;
        is_flat &= !array.data || (array.dtype == call->dtype && a.walk.axes[0].strides[k] == 1);
    }
    if (is_flat)
        return tl_cuda_run_steps(launch, &alone);
    gpu_grid grid = call->id == TL_KERNEL_ADAM_STEP ? GPU_ADAM_STEP : GPU_SGD_STEP;
    return gpu_start_threads(launch, gpu_unit_of(call), grid, a.walk.total, &a);
}

tl_status gpu_track(const tl_cuda_launch *launch, const tl_kernel_call *call)
{
    gpu_track_args a = {*(const tl_track_params *)call->params, call->arrays[0].numel};
    for (int k = 0; k < call->array_count; k++)
        a.arrays[k] = gpu_vector_of(&call->arrays[k]);
    return gpu_start_threads(launch, GPU_I64, GPU_TRACK, a.count, &a);
}
