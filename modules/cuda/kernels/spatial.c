/* Planning of pooling, resizing, grid sampling and the kernels over boxes. */
#include "kernels/plan.h"

static gpu_voxels voxels_of(const tl_array *array)
{
    return gpu_voxels_of(array->shape, GPU_PACK, gpu_has_channels_last(array));
}

static bool is_global_average(const tl_pool *pool)
{
    for (int axis = 0; axis < 3; axis++) {
        tl_window window = tl_pool_window(pool, axis, 0);
        if (pool->output[axis] > 1 || window.count != pool->input[axis] ||
            window.divisor != window.count)
            return false;
    }
    return true;
}

/* Global average pooling is a reduction: a thread for each window would leave most of the GPU
 * idle. */
static tl_status global_average(const tl_cuda_launch *launch, const tl_kernel_call *call)
{
    const tl_array *out = &call->arrays[0], *in = &call->arrays[1];
    if (call->id == TL_KERNEL_AVG_POOL)
        return gpu_reduce_array(launch, TL_REDUCE_MEAN, *out, *in);
    double count = (double)(out->numel / in->numel);
    tl_array arrays[] = {*out, *in, {&count, TL_F64, .numel = 1}};
    tl_kernel_call division = {
        TL_KERNEL_MAP, call->dtype, 1, 3, arrays, &(tl_map_params){TL_MAP_DIV}};
    return gpu_map_with(launch, &division, 1u << TL_MAP_Y);
}

static bool windows_need_index64(const tl_pool *pool)
{
    for (int axis = 0; axis < 3 && !pool->is_adaptive; axis++)
        if (gpu_windows_need_index64(pool->output[axis], pool->stride[axis], pool->kernel[axis],
                                     pool->dilation[axis], pool->padding[axis]))
            return true;
    return false;
}

/* The kernels over words are for two axes, with no dilation. Their indices are words too. */
static bool pools_words(const tl_kernel_call *call, const gpu_pool_args *a)
{
    const tl_pool *pool = &a->pool;
    bool is_dilated = pool->dilation[1] > 1 || pool->dilation[2] > 1;
    bool can = !is_dilated && !pool->is_adaptive && pool->input[0] == 1 && pool->output[0] == 1 &&
               pool->kernel[0] == 1 && pool->padding[0] == 0 && a->x.dtype == a->y.dtype &&
               (!a->indices.data || a->indices.dtype != TL_I64);
    for (int k = 0; can && k < call->array_count; k++)
        can = !call->arrays[k].data ||
              gpu_has_channels_in_words(&call->arrays[k], gpu_lanes_in_word(a->x.dtype));
    return can;
}

tl_status gpu_pool(const tl_cuda_launch *launch, const tl_kernel_call *call)
{
    const tl_array *arrays = call->arrays;
    gpu_pool_args a = {.voxels = voxels_of(arrays), .pool = *(const tl_pool *)call->params};
    bool is_max = call->id == TL_KERNEL_MAX_POOL || call->id == TL_KERNEL_MAX_POOL_GRAD;
    bool is_forward = call->id == TL_KERNEL_MAX_POOL || call->id == TL_KERNEL_AVG_POOL;
    if (!is_max && is_global_average(&a.pool))
        return global_average(launch, call);
    const tl_array *out = &arrays[0], *in = &arrays[call->output_count];
    a.x = gpu_volume_of(is_forward ? in : out);
    a.y = gpu_volume_of(is_forward ? out : in);
    if (is_max)
        a.indices = gpu_volume_of(is_forward ? &arrays[TL_MAX_POOL_INDICES]
                                             : &arrays[TL_MAX_POOL_GRAD_INDICES]);
    for (int axis = 0; axis < 3 && !a.pool.is_adaptive; axis++)
        a.strides[axis] = gpu_divisor_of(a.pool.stride[axis]);
    static const gpu_kernel kernels[2][2] = {{GPU_AVG_POOL_GRAD, GPU_AVG_POOL},
                                             {GPU_MAX_POOL_GRAD, GPU_MAX_POOL}};
    gpu_variant variant =
        gpu_variant_for(call->dtype, gpu_needs_index64(call) || windows_need_index64(&a.pool));
    if (variant != GPU_F32 || !pools_words(call, &a))
        return gpu_launch_threads(launch, variant, kernels[is_max][is_forward], a.voxels.total, &a);
    static const gpu_kernel word_kernels[2][2] = {
        {GPU_AVG_POOL_GRAD_WORDS_F16, GPU_AVG_POOL_WORDS_F16},
        {GPU_MAX_POOL_GRAD_WORDS_F16, GPU_MAX_POOL_WORDS_F16}};
    a.voxels = gpu_voxels_of(out->shape, gpu_lanes_in_word(out->dtype), true);
    return gpu_launch_threads(launch, GPU_F32_WORDS,
                              gpu_word_kernel(word_kernels[is_max][is_forward], out->dtype),
                              a.voxels.total, &a);
}

/* Gives each axis its part of one piece of scratch memory. */
static tl_status reserve_taps(const tl_cuda_launch *launch, bool needs_readers,
                              gpu_resample_args *a)
{
    const int64_t *inputs = a->resample.input, *outputs = a->resample.output;
    int64_t spans = 0, weights = 0;
    for (int axis = 0; axis < 3; axis++) {
        a->taps[axis].support = tl_resample_support(&a->resample, axis);
        spans += outputs[axis] + (needs_readers ? inputs[axis] : 0);
        weights += outputs[axis] * a->taps[axis].support;
    }
    tl_span *span = gpu_scratch(launch, spans + weights, sizeof *span);
    if (!span)
        return TL_ERR_MEMORY;
    double *weight = (double *)(span + spans);
    for (int axis = 0; axis < 3; axis++) {
        gpu_taps *taps = &a->taps[axis];
        *taps =
            (gpu_taps){span, needs_readers ? span + outputs[axis] : NULL, weight, taps->support};
        span += outputs[axis] + (needs_readers ? inputs[axis] : 0);
        weight += outputs[axis] * taps->support;
    }
    return TL_OK;
}

tl_status gpu_resample(const tl_cuda_launch *launch, const tl_kernel_call *call)
{
    bool is_forward = call->id == TL_KERNEL_RESAMPLE;
    gpu_resample_args a = {gpu_volume_of(&call->arrays[is_forward]),
                           gpu_volume_of(&call->arrays[!is_forward]), voxels_of(call->arrays),
                           *(const tl_resample *)call->params};
    TL_TRY(reserve_taps(launch, !is_forward, &a));
    int64_t longest = 1;
    for (int axis = 0; axis < 3; axis++)
        longest = tl_imax(longest, tl_imax(a.resample.input[axis], a.resample.output[axis]));
    TL_TRY(gpu_launch_threads(launch, GPU_I64, GPU_RESAMPLE_TAPS, 3 * longest, &a));
    return gpu_launch_threads(launch, gpu_variant_of(call),
                              is_forward ? GPU_RESAMPLE : GPU_RESAMPLE_GRAD, a.voxels.total, &a);
}

tl_status gpu_grid_sample(const tl_cuda_launch *launch, const tl_kernel_call *call)
{
    bool is_forward = call->id == TL_KERNEL_GRID_SAMPLE;
    const tl_array *arrays = call->arrays;
    const tl_array *x = is_forward ? &arrays[TL_GRID_SAMPLE_X] : &arrays[TL_GRID_GRAD_X];
    const tl_array *y = is_forward ? &arrays[TL_GRID_SAMPLE_Y] : &arrays[TL_GRID_GRAD_DY];
    const tl_array *grid = is_forward ? &arrays[TL_GRID_SAMPLE_GRID] : &arrays[TL_GRID_GRAD_GRID];
    const int64_t *shape = grid->shape;
    gpu_grid_args a = {gpu_volume_of(x),
                       gpu_volume_of(y),
                       .grid = gpu_volume_of(grid),
                       .points = gpu_extents_of(shape + 1),
                       .samples = shape[0],
                       .channels = x->shape[1],
                       .sample_points = shape[1] * shape[2] * shape[3],
                       .input = {x->shape[2], x->shape[3], x->shape[4]},
                       .rank = (int)shape[4],
                       .params = *(const tl_grid_params *)call->params};
    gpu_variant variant = gpu_variant_of(call);
    bool is_bilinear = variant == GPU_F32 && a.rank == 2 && a.params.mode == TL_GRID_LINEAR;
    int64_t points = a.samples * a.sample_points;
    if (is_forward)
        return gpu_launch_threads(launch, variant,
                                  is_bilinear ? GPU_BILINEAR_SAMPLE : GPU_GRID_SAMPLE, points, &a);
    a.dx = gpu_volume_of(&arrays[TL_GRID_GRAD_DX]);
    if (a.dx.data && launch->is_deterministic) {
        TL_TRY(gpu_launch_threads(launch, variant, GPU_GRID_SAMPLE_GRAD_IN_ORDER,
                                  a.samples * tl_divide_up(a.channels, GPU_PACK), &a));
        a.dx.data = NULL;
    }
    a.dgrid = gpu_volume_of(&arrays[TL_GRID_GRAD_DGRID]);
    if (!a.dx.data && !a.dgrid.data)
        return TL_OK;
    return gpu_launch_threads(
        launch, variant, is_bilinear ? GPU_BILINEAR_SAMPLE_GRAD : GPU_GRID_SAMPLE_GRAD, points, &a);
}

tl_status gpu_roi(const tl_cuda_launch *launch, const tl_kernel_call *call)
{
    bool is_grad = call->id == TL_KERNEL_ROI_ALIGN_GRAD,
         is_ordered = is_grad && launch->is_deterministic;
    bool is_pool = call->id == TL_KERNEL_ROI_POOL;
    const tl_array *arrays = call->arrays;
    const tl_array *out = is_pool ? &arrays[TL_ROI_POOL_Y] : &arrays[TL_ROI_ALIGN_OUT];
    const tl_array *in = is_pool ? &arrays[TL_ROI_POOL_X] : &arrays[TL_ROI_ALIGN_IN];
    const tl_array *boxes = is_pool ? &arrays[TL_ROI_POOL_BOXES] : &arrays[TL_ROI_ALIGN_BOXES];
    const tl_array *x = is_grad ? out : in, *y = is_grad ? in : out;
    gpu_roi_args a = {
        gpu_volume_of(x),
        gpu_volume_of(y),
        .voxels = gpu_voxels_of(y->shape, GPU_PACK, is_ordered || gpu_has_channels_last(x)),
        .boxes = boxes->data,
        .box_strides = {boxes->strides[0], boxes->strides[1]},
        .samples = x->shape[0],
        .input = {x->shape[3], x->shape[4]},
        .params = *(const tl_roi_params *)call->params,
        .bad_sample = tl_cuda_reporter_for(launch, TL_ERR_INDEX,
                                           "box %lld names sample %lld, but the batch has %lld"),
        .bad_box = tl_cuda_reporter_for(
            launch, TL_ERR_VALUE,
            "the scaled coordinates of box %lld must be finite and total less than 2^40")};
    gpu_variant variant = gpu_variant_of(call);
    if (is_ordered)
        return gpu_launch_threads(launch, variant, GPU_ROI_ALIGN_GRAD_IN_ORDER, a.voxels.runs.value,
                                  &a);
    if (!is_pool)
        return gpu_launch_threads(launch, variant, is_grad ? GPU_ROI_ALIGN_GRAD : GPU_ROI_ALIGN,
                                  a.voxels.total, &a);
    a.indices = gpu_volume_of(&arrays[TL_ROI_POOL_INDICES]);
    return gpu_launch_threads(launch, variant, GPU_ROI_POOL, a.voxels.total, &a);
}

tl_status gpu_nms(const tl_cuda_launch *launch, const tl_kernel_call *call)
{
    const tl_array *kept = &call->arrays[TL_NMS_KEPT], *boxes = &call->arrays[TL_NMS_BOXES];
    int64_t count = kept->numel, words = tl_divide_up(count, GPU_MASK_BITS);
    gpu_nms_args a = {kept->data,
                      boxes->data,
                      kept->strides[0],
                      {boxes->strides[0], boxes->strides[1]},
                      words,
                      gpu_divisor_of(count),
                      *(const double *)call->params,
                      gpu_scratch(launch, count + 1, (size_t)words * sizeof(uint64_t))};
    if (!a.masks)
        return TL_ERR_MEMORY;
    a.removed = a.masks + count * words;
    gpu_variant variant = gpu_variant_for(call->dtype, gpu_needs_index64(call) ||
                                                           count * words >= gpu_index32_limit());
    TL_TRY(gpu_launch_threads(launch, variant, GPU_NMS_MASKS, count * words, &a));
    return gpu_launch_blocks(launch, GPU_I64, GPU_NMS_SUPPRESS, 1, &a);
}
