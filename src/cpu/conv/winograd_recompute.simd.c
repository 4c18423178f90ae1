/* Direct convolution of the patches that failed their screen. Their sources are copied out as a
 * batch of small images, which the `gemm` algorithm convolves. */
#include "base/arena.h"
#include "base/error.h"
#include "cpu/conv/algorithms.h"
#include "cpu/conv/epilogue.h"
#include "cpu/conv/winograd_screen.h"

enum {
    MIN_BATCH = 32, /* patches, to repay packing the filters */
    MAX_ROWS = MAX_DEPTH_TAPS * MAX_N * MAX_STRIDE,
};

/* The sources or the targets of a batch, in NHWC with whole vectors of channels. */
typedef struct {
    const tl_image *image;
    int64_t channels;
    int64_t shape[2 + TL_CONV_AXES], strides[2 + TL_CONV_AXES];
    real *data;
} patch_array;

typedef struct {
    const winograd *w;
    int64_t group;
    int64_t *patches; /* their places in `has_failed` */
    patch_array sources, targets;
    const tl_conv_job *job;
} batch;

static patch_array describe_array(const winograd *w, bool of_sources)
{
    int64_t channels = of_sources ? w->source_channels : w->target_channels;
    patch_array a = {of_sources ? &w->source : &w->target, channels};
    a.shape[1] = channels;
    a.shape[2] = of_sources ? w->depth_taps : 1;
    for (int i = 0; i < 2; i++) {
        const patch_axis *p = i ? &w->columns : &w->rows;
        a.shape[3 + i] =
            (of_sources ? w->line_points * p->source_step : p->outputs * p->target_step) /
            p->dilation;
    }
    a.strides[1] = 1;
    a.strides[4] = vectors_for(channels) * LANES;
    a.strides[3] = a.strides[4] * a.shape[4];
    a.strides[2] = a.strides[3] * a.shape[3];
    a.strides[0] = a.strides[2] * a.shape[2];
    return a;
}

/* The first source or target of a patch, which may lie outside the image. */
static void locate(const winograd *w, int64_t patch, bool of_sources, int64_t at[TL_TILE_AXES])
{
    for (int i = COLUMNS; i >= BATCH; i--) {
        const tl_axis *axis = &w->tiling.axes[i];
        int64_t along = count_patches_along(w, i), dilation = along / axis->steps.total;
        int64_t step = patch % along / dilation, copy = patch % along % dilation;
        at[i] = copy + (of_sources ? axis->lowest + step * axis->source_stride
                                   : axis->first_target + step * axis->target_stride);
        patch /= along;
    }
}

/* The runs between an image and the pixels of a patch that are inside it. */
static void map_patch(const batch *b, const patch_array *a, int64_t index, tl_runs *runs)
{
    const winograd *w = b->w;
    const int64_t *size = a->image->size, *step = a->image->step;
    int64_t at[TL_TILE_AXES], dilation = w->columns.dilation, first = 0, end = a->shape[4];
    locate(w, b->patches[index], a == &b->sources, at);
    while (first < end && at[COLUMNS] + first * dilation < 0)
        first++;
    while (first < end && at[COLUMNS] + (end - 1) * dilation >= size[COLUMNS])
        end--;
    runs->array_step = dilation * step[COLUMNS];
    runs->buffer_step = a->strides[4];
    for (int64_t z = 0; z < a->shape[2] && first < end; z++)
        for (int64_t y = 0; y < a->shape[3]; y++) {
            int64_t slice = at[DEPTH] + z, row = at[ROWS] + y * w->rows.dilation;
            if (slice < 0 || slice >= size[DEPTH] || row < 0 || row >= size[ROWS])
                continue;
            runs->items[runs->count++] = (tl_run){
                at[BATCH] * step[BATCH] + slice * step[DEPTH] + row * step[ROWS] +
                    (at[COLUMNS] + first * dilation) * step[COLUMNS],
                z * a->strides[2] + y * a->strides[3] + first * a->strides[4], end - first};
        }
}

static planes planes_of(const batch *b, const patch_array *a, int64_t index)
{
    int64_t step = a->image->channel_step;
    return (planes){tl_image_address(a->image, b->group * a->channels * step), a->channels, step,
                    a->data + index * a->strides[0], LANES};
}

static void pack_patch(void *context, int64_t index, int64_t next, int thread)
{
    const batch *b = context;
    tl_run rows[MAX_ROWS];
    tl_runs runs = {rows};
    map_patch(b, &b->sources, index, &runs);
    planes p = planes_of(b, &b->sources, index);
    memset(p.buffer, 0, (size_t)b->sources.strides[0] * sizeof(real));
    tl_pack_planes(&runs, p);
}

static void unpack_patch(void *context, int64_t index, int64_t next, int thread)
{
    const batch *b = context;
    tl_run rows[MAX_ROWS];
    tl_runs runs = {rows};
    map_patch(b, &b->targets, index, &runs);
    planes targets = planes_of(b, &b->targets, index);
    tl_unpack_planes(&runs, targets);
    if (b->job->epilogue)
        tl_finish_runs(b->job, &runs, targets, b->group * b->targets.channels);
}

static tl_array array_of(patch_array *a, int64_t count)
{
    a->shape[0] = count;
    int64_t numel = count * a->channels * a->shape[2] * a->shape[3] * a->shape[4];
    return (tl_array){a->data, REAL_DTYPE, 2 + TL_CONV_AXES, numel, a->shape, a->strides};
}

/* The job's convolution, for one group and a batch of patches. */
static tl_conv describe_conv(const batch *b, const tl_conv *whole, int64_t count)
{
    const winograd *w = b->w;
    const patch_array *x = w->is_transposed ? &b->targets : &b->sources;
    const patch_array *y = w->is_transposed ? &b->sources : &b->targets;
    tl_conv conv = *whole;
    conv.batch = count;
    conv.groups = 1;
    for (int i = 0; i < TL_CONV_AXES; i++) {
        conv.input[i] = x->shape[2 + i];
        conv.output[i] = y->shape[2 + i];
        conv.dilation[i] = 1;
        int64_t taps = tl_divide_up(conv.kernel[i], conv.stride[i]);
        conv.padding[i] = w->is_transposed ? (taps - 1) * conv.stride[i] : 0;
    }
    return conv;
}

static tl_status convolve(batch *b, const tl_conv_job *whole, int64_t count)
{
    const winograd *w = b->w;
    tl_conv conv = describe_conv(b, whole->operands.conv, count);
    tl_array arrays[] = {
        [TL_CONV_RESULT] = array_of(&b->targets, count),
        [TL_CONV_SOURCE] = array_of(&b->sources, count),
        [TL_CONV_FILTER] = *w->filters,
        [TL_CONV_BIAS] = whole->operands.bias ? *whole->operands.bias : (tl_array){0},
    };
    tl_array *filter = &arrays[TL_CONV_FILTER], *bias = &arrays[TL_CONV_BIAS];
    int64_t filter_shape[2 + TL_CONV_AXES] = {conv.out_channels, conv.in_channels, conv.kernel[0],
                                              conv.kernel[1], conv.kernel[2]};
    filter->shape = filter_shape;
    filter->numel /= w->groups;
    filter->data = tl_address_in(filter, b->group * w->filter_group_step).data;
    if (bias->data) {
        bias->shape = &w->target_channels;
        bias->numel = w->target_channels;
        bias->data = tl_address_in(bias, b->group * w->target_channels * bias->strides[0]).data;
    }
    tl_kernel_call call = {whole->call->id, REAL_DTYPE, 1, TL_COUNT_OF(arrays), arrays, &conv};
    tl_conv_job job = {&call, tl_conv_operands_of(&call), whole->threads, whole->parts};

    tl_conv_plan plan;
    tl_plan_conv(&plan, &TL_TUNED(tl_gemm_conv), &job); /* which accepts every job */
    tl_buffer buffer;
    TL_TRY(tl_buffer_acquire(&buffer, plan.packed_bytes + plan.workspace_bytes));
    int threads = tl_threads_for_cycles((double)arrays[TL_CONV_SOURCE].numel, job.threads);
    tl_run_tasks(threads, count, pack_patch, b);
    tl_status status = tl_pack_and_run_conv(&plan, &job, buffer.data);
    tl_run_tasks(threads, count, unpack_patch, b);
    tl_buffer_release(&buffer);
    return status;
}

tl_status tl_recompute_patches(const winograd *w, const tl_conv_job *job, const bool *has_failed,
                               int64_t count)
{
    batch b = {w, .sources = describe_array(w, true), .targets = describe_array(w, false), job};
    int64_t patch_bytes = (b.sources.strides[0] + b.targets.strides[0]) * (int64_t)sizeof(real);
    int64_t capacity = tl_imin(
        count, tl_imax(tl_block_bytes(TL_BLOCK_WINOGRAD_RECOMPUTED) / patch_bytes, MIN_BATCH));
    size_t bytes = 0, patches_at = tl_reserve(&bytes, capacity, sizeof(int64_t));
    size_t sources_at = tl_reserve(&bytes, capacity * b.sources.strides[0], sizeof(real));
    size_t targets_at = tl_reserve(&bytes, capacity * b.targets.strides[0], sizeof(real));
    tl_buffer buffer;
    TL_TRY(tl_buffer_acquire(&buffer, bytes));
    b.patches = (int64_t *)((char *)buffer.data + patches_at);
    b.sources.data = (real *)((char *)buffer.data + sources_at);
    b.targets.data = (real *)((char *)buffer.data + targets_at);

    tl_status status = TL_OK;
    for (; b.group < w->groups; b.group++, has_failed += w->patches)
        for (int64_t patch = 0; patch < w->patches && status == TL_OK;) {
            int64_t listed = 0;
            for (; patch < w->patches && listed < capacity; patch++)
                if (has_failed[patch])
                    b.patches[listed++] = patch;
            status = listed ? convolve(&b, job, listed) : TL_OK;
        }
    tl_buffer_release(&buffer);
    return status;
}
