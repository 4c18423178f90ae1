/* The table of planners, and the helpers through which they launch kernels and get scratch
 * memory. */
#include <stdio.h>

#include "kernels/plan.h"

tl_cuda_kernel *tl_cuda_kernel_for(tl_kernel_id id)
{
    static tl_cuda_kernel *const planners[TL_KERNEL_COUNT] = {
        [TL_KERNEL_COPY] = gpu_copy,
        [TL_KERNEL_MAP] = gpu_map,
        [TL_KERNEL_SEQUENCE] = gpu_sequence,
        [TL_KERNEL_REDUCE] = gpu_reduce,
        [TL_KERNEL_ARG_EXTREME] = gpu_arg_extreme,
        [TL_KERNEL_CUMSUM] = gpu_cumsum,
        [TL_KERNEL_SORT] = gpu_sort,
        [TL_KERNEL_ADD_OFFSETS] = gpu_add_offsets,
        [TL_KERNEL_TAKE] = gpu_take,
        [TL_KERNEL_PUT] = gpu_put,
        [TL_KERNEL_NONZERO] = gpu_nonzero,
        [TL_KERNEL_RANDOM] = gpu_random,
        [TL_KERNEL_SOFTMAX] = gpu_softmax,
        [TL_KERNEL_SOFTMAX_GRAD] = gpu_softmax,
        [TL_KERNEL_NLL] = gpu_nll,
        [TL_KERNEL_NLL_GRAD] = gpu_nll,
        [TL_KERNEL_MATMUL] = gpu_matmul,
        [TL_KERNEL_CONV_FORWARD] = gpu_conv,
        [TL_KERNEL_CONV_INPUT_GRAD] = gpu_conv,
        [TL_KERNEL_CONV_WEIGHT_GRAD] = gpu_conv,
        [TL_KERNEL_BN_STATS] = gpu_norm,
        [TL_KERNEL_BN_APPLY] = gpu_norm,
        [TL_KERNEL_BN_GRAD_REDUCE] = gpu_norm_grad,
        [TL_KERNEL_BN_GRAD_APPLY] = gpu_norm_grad,
        [TL_KERNEL_NORM] = gpu_norm,
        [TL_KERNEL_NORM_GRAD] = gpu_norm_grad,
        [TL_KERNEL_BN_FUSED_STATS] = gpu_norm,
        [TL_KERNEL_BN_FUSED_APPLY] = gpu_norm,
        [TL_KERNEL_BN_FUSED_GRAD] = gpu_norm_grad,
        [TL_KERNEL_RUNNING_STATS] = gpu_running_stats,
        [TL_KERNEL_MAX_POOL] = gpu_pool,
        [TL_KERNEL_MAX_POOL_GRAD] = gpu_pool,
        [TL_KERNEL_AVG_POOL] = gpu_pool,
        [TL_KERNEL_AVG_POOL_GRAD] = gpu_pool,
        [TL_KERNEL_RESAMPLE] = gpu_resample,
        [TL_KERNEL_RESAMPLE_GRAD] = gpu_resample,
        [TL_KERNEL_GRID_SAMPLE] = gpu_grid_sample,
        [TL_KERNEL_GRID_SAMPLE_GRAD] = gpu_grid_sample,
        [TL_KERNEL_ROI_ALIGN] = gpu_roi,
        [TL_KERNEL_ROI_ALIGN_GRAD] = gpu_roi,
        [TL_KERNEL_ROI_POOL] = gpu_roi,
        [TL_KERNEL_NMS] = gpu_nms,
        [TL_KERNEL_SGD_STEP] = gpu_step,
        [TL_KERNEL_ADAM_STEP] = gpu_step,
        [TL_KERNEL_UNSCALE] = gpu_step,
    };
    return planners[id];
}

bool tl_cuda_kernel_takes_half(const tl_kernel_call *call)
{
    tl_cuda_kernel *planner = tl_cuda_kernel_for(call->id);
    return call->dtype == TL_F32 &&
           (planner == gpu_norm || planner == gpu_norm_grad || planner == gpu_pool ||
            planner == gpu_resample || planner == gpu_conv);
}

bool gpu_needs_index64(const tl_kernel_call *call)
{
    int64_t limit = gpu_index32_limit();
    for (int i = 0; i < call->array_count; i++) {
        const tl_array *array = &call->arrays[i];
        int64_t reach = 0;
        for (int dim = 0; dim < array->ndim; dim++)
            reach += (array->shape[dim] - 1) * tl_iabs(array->strides[dim]);
        if (array->numel >= limit || reach >= limit)
            return true;
    }
    return false;
}

bool gpu_windows_need_index64(int64_t windows, int64_t stride, int64_t size, int64_t dilation,
                              int64_t padding)
{
    double reach = (double)windows * (double)stride + (double)size * (double)dilation;
    return reach + fabs((double)padding) >= (double)gpu_index32_limit();
}

gpu_variant gpu_variant_for(tl_dtype dtype, bool is_wide)
{
    if (dtype == TL_F32)
        return is_wide ? GPU_F32_WIDE : GPU_F32;
    return dtype == TL_F64 ? GPU_F64 : GPU_I64;
}

/* Larger arguments need a recent driver, and take longer to launch. */
#define ARGUMENT_FITS(name, type, call) _Static_assert(sizeof(type) <= 4096, #type " is too large");
GPU_ALL_KERNELS(ARGUMENT_FITS)

#define KERNEL_NAME(name, type, call) #name,

tl_status gpu_launch_blocks(const tl_cuda_launch *launch, gpu_variant variant, gpu_kernel kernel,
                            int64_t blocks, const void *arguments)
{
    static gpu_launcher *const launchers[] = {gpu_launch_f32, gpu_launch_f32_words,
                                              gpu_launch_f32_wide, gpu_launch_f64, gpu_launch_i64};
    static const char *const names[] = {GPU_ALL_KERNELS(KERNEL_NAME)};
    if (blocks > INT32_MAX)
        return tl_cuda_fail(TL_ERR_SHAPE,
                            "needs %lld blocks of threads, but a GPU takes at most %d",
                            (long long)blocks, INT32_MAX);
    int error = launchers[variant](launch->stream, kernel, (unsigned)blocks, arguments);
    if (error && tl_cuda_make_room(launch, error))
        error = launchers[variant](launch->stream, kernel, (unsigned)blocks, arguments);
    if (error == GPU_NOT_IN_VARIANT)
        return tl_cuda_fail(TL_ERR_INTERNAL, "%s is not compiled in variant %d", names[kernel],
                            variant);
    if (!error)
        return TL_OK;
    char doing[64];
    snprintf(doing, sizeof doing, "starting %s", names[kernel]);
    return tl_cuda_check(error, doing);
}

void *gpu_scratch(const tl_cuda_launch *launch, int64_t count, size_t item_bytes)
{
    size_t bytes;
    if (!__builtin_mul_overflow(count, item_bytes, &bytes))
        return tl_cuda_scratch(launch, bytes);
    tl_cuda_fail(TL_ERR_MEMORY, "out of memory: needs room for %lld items of %zu bytes",
                 (long long)count, item_bytes);
    return NULL;
}

tl_status gpu_reserve_pairs(const tl_cuda_launch *launch, int64_t count, gpu_pairs *pairs)
{
    uint64_t *words = gpu_scratch(launch, count, 4 * sizeof *words);
    if (!words)
        return TL_ERR_MEMORY;
    *pairs = (gpu_pairs){{words, words + count}, {words + 2 * count, words + 3 * count}, count};
    return TL_OK;
}

tl_status gpu_sort_pairs(const tl_cuda_launch *launch, gpu_pairs *pairs, int low, int high)
{
    size_t bytes = 0;
    TL_TRY(tl_cuda_check(gpu_radix_sort(launch->stream, NULL, &bytes, pairs, low, high),
                         "planning a sort"));
    void *space = tl_cuda_scratch(launch, bytes);
    if (!space)
        return TL_ERR_MEMORY;
    return tl_cuda_check(gpu_radix_sort(launch->stream, space, &bytes, pairs, low, high),
                         "starting a sort");
}
