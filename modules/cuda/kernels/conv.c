/* Planning of tallow's own convolutions: depthwise, direct for thin groups, and else tiled. */
#include "kernels/plan.h"

enum { PACKS_IN_SECTOR = 4 }; /* of half precision, in the least that memory delivers */
enum { MIN_TILED_ROWS = 5, MIN_DEPTH_IN_SPLIT = 8 * GPU_CONV_DEPTH };

typedef struct {
    const tl_cuda_launch *launch;
    gpu_variant variant;
    tl_conv_operands o;
    const tl_array *out;
    gpu_conv_args a;
} conv_plan;

static int64_t product_of(const int64_t sizes[TL_CONV_AXES])
{
    return sizes[0] * sizes[1] * sizes[2];
}

static void describe_matrices(gpu_conv_args *a, tl_conv_pass pass)
{
    const tl_conv *conv = &a->conv;
    bool is_backward = pass == TL_CONV_INPUT_GRAD, is_swapped = pass == TL_CONV_WEIGHT_GRAD;
    const int64_t *image = is_backward ? conv->input : conv->output;
    int64_t pixels = conv->batch * product_of(image);
    int64_t taps =
        (is_backward ? conv->out_channels : conv->in_channels) * product_of(conv->kernel);
    a->rows = gpu_divisor_of(is_backward ? conv->in_channels : conv->out_channels);
    a->columns = is_swapped ? taps : pixels;
    a->depth = is_swapped ? pixels : taps;
    a->column_extents = gpu_extents_of(is_swapped ? conv->kernel : image);
    a->depth_extents = gpu_extents_of(is_swapped ? image : conv->kernel);
    for (int axis = 0; axis < TL_CONV_AXES; axis++)
        a->strides[axis] = gpu_divisor_of(conv->stride[axis]);
}

/* Several splits of a weight gradient each write a dense copy of it, and those are then summed. */
static tl_status launch_split(conv_plan *p, gpu_kernel kernel, int64_t blocks, int64_t splits)
{
    if (splits == 1)
        return gpu_launch_blocks(p->launch, p->variant, kernel, blocks, &p->a);
    const tl_array *w = p->out;
    int64_t shape[6] = {splits}, strides[6] = {[5] = 1}, kept[6] = {1}, steps[6] = {0};
    for (int dim = 4; dim >= 0; dim--) {
        kept[dim + 1] = shape[dim + 1] = w->shape[dim];
        steps[dim + 1] = w->strides[dim];
        strides[dim] = strides[dim + 1] * w->shape[dim];
    }
    tl_dtype dtype = tl_compute_dtype(w->dtype);
    void *copies = gpu_scratch(p->launch, splits * w->numel, tl_element_bytes(dtype));
    if (!copies)
        return TL_ERR_MEMORY;
    p->a.w = gpu_volume_of(&(tl_array){copies, dtype, 5, w->numel, shape + 1, strides + 1});
    p->a.split_stride = w->numel;
    TL_TRY(gpu_launch_blocks(p->launch, p->variant, kernel, blocks, &p->a));
    return gpu_reduce_array(p->launch, TL_REDUCE_SUM,
                            (tl_array){w->data, w->dtype, 6, w->numel, kept, steps},
                            (tl_array){copies, dtype, 6, splits * w->numel, shape, strides});
}

static tl_status start_tiled(conv_plan *p)
{
    static const gpu_kernel kernels[] = {GPU_CONV_TILED_FORWARD, GPU_CONV_TILED_INPUT_GRAD,
                                         GPU_CONV_TILED_WEIGHT_GRAD};
    gpu_conv_args *a = &p->a;
    a->row_tiles = gpu_divisor_of(tl_divide_up(a->rows.value, GPU_CONV_SIDE));
    a->column_tiles = gpu_divisor_of(tl_divide_up(a->columns, GPU_CONV_SIDE));
    int64_t tiles = a->conv.groups * a->row_tiles.value * a->column_tiles.value, splits = 1;
    if (p->o.pass == TL_CONV_WEIGHT_GRAD)
        splits = tl_imin(2 * gpu_enough_blocks(p->launch) / tiles, a->depth / MIN_DEPTH_IN_SPLIT);
    a->chunk = tl_round_up(tl_divide_up(a->depth, tl_imax(splits, 1)), GPU_CONV_DEPTH);
    a->splits = gpu_divisor_of(tl_divide_up(a->depth, a->chunk));
    return launch_split(p, kernels[p->o.pass], tiles * a->splits.value, a->splits.value);
}

static tl_status start_direct(conv_plan *p)
{
    gpu_conv_args *a = &p->a;
    a->voxels = gpu_voxels_of(p->out->shape, 1, gpu_has_channels_last(p->out));
    if (p->o.pass != TL_CONV_WEIGHT_GRAD)
        return gpu_launch_threads(p->launch, p->variant,
                                  p->o.pass == TL_CONV_FORWARD ? GPU_CONV_DIRECT_FORWARD
                                                               : GPU_CONV_DIRECT_INPUT_GRAD,
                                  a->voxels.total, a);
    a->thread_groups = gpu_plan_thread_groups(p->launch, a->voxels.total, a->depth,
                                              gpu_has_channels_last(p->o.x), GPU_SPLIT);
    TL_TRY(gpu_reserve_partials(p->launch, &a->thread_groups, 1));
    return gpu_launch_blocks(p->launch, p->variant, GPU_CONV_DIRECT_WEIGHT_GRAD,
                             gpu_blocks_of(&a->thread_groups), a);
}

typedef struct {
    int64_t size, stride;
    gpu_kernel kernels[TL_CONV_PASSES];
} depthwise_form;

/* NULL if the convolution has none of the specialised forms. */
static const depthwise_form *depthwise_form_of(const tl_conv *conv)
{
    static const depthwise_form forms[] = {
        {3, 1, {GPU_DEPTHWISE_3, GPU_DEPTHWISE_3, GPU_DEPTHWISE_3_WEIGHTS}},
        {5, 1, {GPU_DEPTHWISE_5, GPU_DEPTHWISE_5, GPU_DEPTHWISE_5_WEIGHTS}},
        {7, 1, {GPU_DEPTHWISE_7, GPU_DEPTHWISE_7, GPU_DEPTHWISE_7_WEIGHTS}},
        {3,
         2,
         {GPU_DEPTHWISE_3_STRIDE_2, GPU_DEPTHWISE_3_TRANSPOSED, GPU_DEPTHWISE_3_STRIDE_2_WEIGHTS}},
        {5,
         2,
         {GPU_DEPTHWISE_5_STRIDE_2, GPU_DEPTHWISE_5_TRANSPOSED, GPU_DEPTHWISE_5_STRIDE_2_WEIGHTS}},
    };
    bool is_flat = conv->input[0] == 1 && conv->output[0] == 1 && conv->kernel[0] == 1 &&
                   conv->padding[0] == 0;
    bool is_square = conv->kernel[1] == conv->kernel[2] && conv->stride[1] == conv->stride[2];
    if (conv->in_channels != 1 || conv->out_channels != 1 || !is_flat || !is_square ||
        conv->dilation[1] != 1 || conv->dilation[2] != 1)
        return NULL;
    for (int i = 0; i < TL_COUNT_OF(forms); i++)
        if (forms[i].size == conv->kernel[1] && forms[i].stride == conv->stride[1])
            return &forms[i];
    return NULL;
}

/* With a stride of 1, the input gradient is the convolution of dy with the flipped filter. */
static void flip_filter(gpu_conv_args *a, int64_t size)
{
    gpu_volume x = a->x;
    a->x = a->y;
    a->y = x;
    for (int axis = 1; axis < TL_CONV_AXES; axis++) {
        int64_t input = a->conv.input[axis], *stride = &a->w.strides[2 + axis];
        a->conv.input[axis] = a->conv.output[axis];
        a->conv.output[axis] = input;
        a->conv.padding[axis] = size - 1 - a->conv.padding[axis];
        a->w.data =
            (char *)a->w.data + (size - 1) * *stride * (int64_t)tl_element_bytes(a->w.dtype);
        *stride = -*stride;
    }
}

static bool has_depthwise_packs(const tl_conv_operands *o, const depthwise_form *form)
{
    return form->size == 3 && gpu_volume_of(o->x).is_packed && gpu_volume_of(o->y).is_packed;
}

/* One wave of blocks, so that each thread loads or sums a filter only once. */
static tl_status start_depthwise_packs(conv_plan *p, int64_t stride)
{
    static const gpu_kernel kernels[2][TL_CONV_PASSES] = {
        {GPU_DEPTHWISE_PACKS_F16, GPU_DEPTHWISE_PACKS_F16, GPU_DEPTHWISE_PACKS_WEIGHTS_F16},
        {GPU_DEPTHWISE_PACKS_STRIDE_2_F16, GPU_DEPTHWISE_PACKS_TRANSPOSED_F16,
         GPU_DEPTHWISE_PACKS_STRIDE_2_WEIGHTS_F16}};
    gpu_conv_args *a = &p->a;
    int64_t packs = a->voxels.channels / GPU_PACK, tiles = tl_divide_up(packs, GPU_WARP);
    int64_t in_tile = tl_imin(tl_round_up(tl_divide_up(packs, tiles), PACKS_IN_SECTOR), packs);
    int ranks = GPU_THREADS / (int)in_tile;
    a->channel_tiles = (gpu_channel_tiles){gpu_divisor_of(tiles), gpu_divisor_of(in_tile), ranks};
    a->depth = a->voxels.total / a->voxels.channels;
    int64_t wave = GPU_WORD_BLOCKS * (int64_t)p->launch->multiprocessors;
    int64_t splits = tl_imax(tl_imin(wave / tiles, tl_divide_up(a->depth, ranks)), 1);
    a->splits = gpu_divisor_of(splits);
    p->variant = GPU_F32_WORDS;
    return launch_split(p, gpu_word_kernel(kernels[stride - 1][p->o.pass], a->x.dtype),
                        tiles * splits, p->o.pass == TL_CONV_WEIGHT_GRAD ? splits : 1);
}

static tl_status start_depthwise(conv_plan *p, const depthwise_form *form)
{
    gpu_conv_args *a = &p->a;
    tl_conv_pass pass = p->o.pass;
    const int64_t *image = pass == TL_CONV_INPUT_GRAD ? p->o.x->shape : p->o.y->shape;
    bool starts_early = pass == TL_CONV_INPUT_GRAD && form->stride == 2 && a->conv.padding[1] & 1;
    int64_t strips[5] = {image[0], image[1], 1, tl_divide_up(image[3] + starts_early, GPU_STRIP),
                         image[4]};
    a->voxels = gpu_voxels_of(strips, 1, gpu_has_channels_last(p->o.x));
    if (pass == TL_CONV_INPUT_GRAD && form->stride == 1)
        flip_filter(a, form->size);
    if (has_depthwise_packs(&p->o, form))
        return start_depthwise_packs(p, form->stride);
    gpu_kernel kernel = (gpu_kernel)(form->kernels[pass] + tl_is_half(a->x.dtype));
    if (pass != TL_CONV_WEIGHT_GRAD)
        return gpu_launch_threads(p->launch, p->variant, kernel, a->voxels.total, a);
    a->thread_groups = gpu_plan_thread_groups(p->launch, image[1], a->voxels.total / image[1],
                                              a->voxels.is_channels_last, GPU_SPLIT);
    return launch_split(p, kernel, gpu_blocks_of(&a->thread_groups), a->thread_groups.splits.value);
}

static gpu_variant variant_of(const tl_kernel_call *call, const tl_conv *conv)
{
    bool is_wide = gpu_needs_index64(call);
    for (int axis = 0; axis < TL_CONV_AXES; axis++)
        is_wide |=
            gpu_windows_need_index64(conv->output[axis], conv->stride[axis], conv->kernel[axis],
                                     conv->dilation[axis], conv->padding[axis]);
    return gpu_variant_for(call->dtype, is_wide);
}

/* NULL if the specialised kernels cannot do the call. */
static const depthwise_form *usable_form(const tl_conv_operands *o, gpu_variant variant)
{
    bool has_one_dtype = o->x->dtype == o->y->dtype && o->x->dtype == o->w->dtype;
    return variant == GPU_F32 && has_one_dtype ? depthwise_form_of(o->conv) : NULL;
}

bool tl_cuda_has_depthwise_packs(const tl_kernel_call *call)
{
    tl_conv_operands o = tl_conv_operands_of(call);
    const depthwise_form *form = depthwise_form_of(o.conv);
    return form && has_depthwise_packs(&o, form) && usable_form(&o, variant_of(call, o.conv));
}

tl_status gpu_conv(const tl_cuda_launch *launch, const tl_kernel_call *call)
{
    tl_conv_operands o = tl_conv_operands_of(call);
    const tl_conv *conv = o.conv;
    conv_plan p = {
        launch,
        variant_of(call, conv),
        o,
        call->arrays,
        {gpu_volume_of(o.x), gpu_volume_of(o.w), gpu_volume_of(o.y), gpu_vector_of(o.bias), *conv}};
    const depthwise_form *form = usable_form(&o, p.variant);
    if (form)
        return start_depthwise(&p, form);
    describe_matrices(&p.a, o.pass);
    return p.a.rows.value < MIN_TILED_ROWS ? start_direct(&p) : start_tiled(&p);
}
