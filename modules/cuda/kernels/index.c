/* Planning of indexing by tensors. */
#include "kernels/plan.h"

tl_status gpu_add_offsets(const tl_cuda_launch *launch, const tl_kernel_call *call)
{
    const tl_offset_params *params = call->params;
    /* An empty dimension has no element to read in place of a bad one, so this error is
     * immediate. */
    if (params->size == 0)
        return tl_cuda_fail(TL_ERR_INDEX,
                            "every index is out of range for dimension %d, which is empty",
                            params->dim);
    tl_cuda_reporter reporter =
        params->complaint
            ? tl_cuda_reporter_for(launch, TL_ERR_ARGUMENT, params->complaint)
            : tl_cuda_reporter_for(launch, TL_ERR_INDEX,
                                   "index %lld is out of range for dimension %lld of size %lld");
    gpu_offset_args a = {call->arrays[TL_ADD_OFFSETS_OUT].data,
                         gpu_operand_of(&call->arrays[TL_ADD_OFFSETS_INDICES]), *params, reporter};
    gpu_walk_arrays(&a.walk, call->arrays, 2, GPU_IN_MEMORY_ORDER);
    return gpu_launch_threads(launch, GPU_I64, GPU_ADD_OFFSETS, a.walk.total, &a);
}

static gpu_indexed_args indexed_args_of(const tl_array arrays[TL_PUT_ARRAYS])
{
    return (gpu_indexed_args){gpu_operand_of(&arrays[TL_PUT_BASE]),
                              gpu_operand_of(&arrays[TL_PUT_VALUES]), arrays[TL_PUT_OFFSETS].data,
                              (int)tl_element_bytes(arrays[TL_PUT_BASE].dtype)};
}

tl_status gpu_take(const tl_cuda_launch *launch, const tl_kernel_call *call)
{
    tl_array arrays[] = {[TL_PUT_BASE] = call->arrays[TL_TAKE_BASE],
                         [TL_PUT_VALUES] = call->arrays[TL_TAKE_OUT],
                         [TL_PUT_OFFSETS] = call->arrays[TL_TAKE_OFFSETS]};
    gpu_indexed_args a = indexed_args_of(arrays);
    gpu_walk_arrays(&a.walk, arrays, TL_PUT_ARRAYS, GPU_IN_ROW_MAJOR_ORDER);
    return gpu_launch_threads(launch, gpu_moving_variant(call), GPU_TAKE,
                              tl_divide_up(a.walk.total, GPU_ITEMS), &a);
}

/* A slice is the positions that share an offset, and so need only one key between them. */
static void split_axes(const gpu_walk *walk, gpu_ordered_put_args *a)
{
    for (int i = 0; i < walk->ndim; i++) {
        const gpu_axis *axis = &walk->axes[i];
        bool is_slice = axis->strides[TL_PUT_BASE] != 0 && axis->strides[TL_PUT_OFFSETS] == 0;
        gpu_add_axis(is_slice ? &a->slice : &a->indexed.walk, axis->size.value, axis->strides);
    }
    gpu_finish_walk(&a->indexed.walk, GPU_IN_ROW_MAJOR_ORDER);
    gpu_finish_walk(&a->slice, GPU_IN_MEMORY_ORDER);
    a->slice_size = gpu_divisor_of(a->slice.total);
}

/* Whether colliding positions write equal values. Offsets vary along other dimensions than the base
 * does, so positions can collide only along axes where the base has stride 0. */
static bool duplicates_are_equal(const gpu_walk *walk)
{
    for (int i = 0; i < walk->ndim; i++)
        if (walk->axes[i].strides[TL_PUT_BASE] == 0 && walk->axes[i].strides[TL_PUT_VALUES] != 0)
            return false;
    return true;
}

static tl_status put_in_order(const tl_cuda_launch *launch, const tl_kernel_call *call,
                              const gpu_walk *walk)
{
    gpu_ordered_put_args a = {indexed_args_of(call->arrays),
                              ((const tl_put_params *)call->params)->accumulates};
    split_axes(walk, &a);
    gpu_pairs pairs;
    TL_TRY(gpu_reserve_pairs(launch, a.indexed.walk.total, &pairs));
    a.keys = pairs.keys[0];
    a.numbers = pairs.numbers[0];
    TL_TRY(gpu_launch_threads(launch, GPU_I64, GPU_KEY_BY_DESTINATION, pairs.count, &a));
    TL_TRY(gpu_sort_pairs(launch, &pairs, 0, GPU_ELEMENT_INDEX_BITS + 1));
    a.keys = pairs.keys[0];
    a.numbers = pairs.numbers[0];
    return gpu_launch_threads(launch, GPU_I64, GPU_PUT_IN_ORDER, walk->total, &a);
}

tl_status gpu_put(const tl_cuda_launch *launch, const tl_kernel_call *call)
{
    bool accumulates = ((const tl_put_params *)call->params)->accumulates;
    bool has_atomics = call->dtype == TL_F32 || call->dtype == TL_F64;
    gpu_indexed_args a = indexed_args_of(call->arrays);
    gpu_walk_arrays(&a.walk, call->arrays, TL_PUT_ARRAYS, GPU_IN_ROW_MAJOR_ORDER);
    if (!accumulates && duplicates_are_equal(&a.walk))
        return gpu_launch_threads(launch, gpu_moving_variant(call), GPU_PUT, a.walk.total, &a);
    if (accumulates && has_atomics && (!launch->is_deterministic || duplicates_are_equal(&a.walk)))
        return gpu_launch_threads(launch, gpu_variant_of(call), GPU_PUT_ADDING, a.walk.total, &a);
    return put_in_order(launch, call, &a.walk);
}
