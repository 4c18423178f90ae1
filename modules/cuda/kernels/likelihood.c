/* Planning of the negative log likelihood. */
#include "kernels/plan.h"

tl_status gpu_nll(const tl_cuda_launch *launch, const tl_kernel_call *call)
{
    const tl_nll_params *params = call->params;
    tl_nll_operands o;
    tl_find_nll_operands(&o, call);
    gpu_nll_args a = {.classes = gpu_operand_of(&o.walked[TL_NLL_WALK_CLASSES]),
                      .scores = o.walked[TL_NLL_WALK_SCORES].data,
                      .loss = o.walked[TL_NLL_WALK_LOSS].data,
                      .total = o.total.data,
                      .weight = gpu_vector_of(&o.weight),
                      .class_count = o.class_count,
                      .class_stride = o.class_stride,
                      .ignored = params->ignored};
    gpu_walk_arrays(&a.walk, o.walked, TL_NLL_WALKED, GPU_IN_MEMORY_ORDER);
    gpu_variant variant = gpu_variant_of(call);
    if (call->id == TL_KERNEL_NLL_GRAD)
        return gpu_launch_threads(launch, variant, GPU_NLL_GRAD, a.walk.total, &a);
    a.reporter = tl_cuda_reporter_for(launch, TL_ERR_INDEX, TL_BAD_CLASS_FORMAT);
    if (!params->sums)
        return gpu_launch_threads(launch, variant, GPU_NLL_OF_EACH, a.walk.total, &a);
    a.thread_groups = gpu_plan_thread_groups(launch, 1, a.walk.total, false, GPU_SPLIT);
    TL_TRY(gpu_reserve_partials(launch, &a.thread_groups, 2));
    return gpu_launch_blocks(launch, variant, GPU_NLL_OF_ALL, gpu_blocks_of(&a.thread_groups), &a);
}
