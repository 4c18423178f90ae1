/* RoI align, RoI pool and NMS have no vector form. The forward passes are threaded over boxes, and
 * the gradient over channels, since boxes overlap in it. */
#include "base/parallel.h"
#include "cpu/reference.h"
#include "cpu/support/elements.h"
#include "cpu/support/workspace.h"
#include "kernel/pool.h"
#include "kernel/region_formulas.h"

enum { GRAIN = 1 << 12, CHANNELS_AT_ONCE = 64 };

typedef struct {
    const tl_array *x, *y, *indices, *boxes;
    const tl_roi_params *params;
    char *scratch;
    int64_t scratch_bytes;
} roi_job;

static double box_entry(const tl_array *boxes, int64_t box, int column)
{
    return tl_get(boxes, box * boxes->strides[0] + column * boxes->strides[1]);
}

static tl_region region_of(const roi_job *job, int64_t box)
{
    double entries[5];
    for (int column = 0; column < 5; column++)
        entries[column] = box_entry(job->boxes, box, column);
    return tl_region_of(entries, job->params->scale, job->boxes->dtype);
}

static tl_status check_boxes(const roi_job *job)
{
    for (int64_t box = 0; box < job->boxes->shape[0]; box++) {
        tl_region r = region_of(job, box);
        if (r.sample < 0 || r.sample >= job->x->shape[0])
            return tl_fail(TL_ERR_INDEX,
                           "box %" PRId64 " names sample %g, but the batch has %" PRId64, box,
                           box_entry(job->boxes, box, 0), job->x->shape[0]);
        if (!tl_is_bounded(&r))
            return tl_fail(TL_ERR_VALUE,
                           "box %" PRId64 " scales to (%g, %g, %g, %g), but coordinates must be "
                           "finite and total less than 2^40",
                           box, r.start[1], r.start[0], r.end[1], r.end[0]);
    }
    return TL_OK;
}

/* The pixels that a bin reads along one axis, and their weights. */
static tl_span bin_taps(const roi_job *job, const tl_region *r, int axis, int64_t bin,
                        double *weights)
{
    int64_t size = job->x->shape[3 + axis];
    tl_bin_samples samples =
        tl_samples_of_bin(job->params, r, axis, bin, job->y->shape[3 + axis], size);
    double first = samples.first, last = first + (double)(samples.count - 1) * samples.spacing;
    int64_t low = tl_floor_and_clamp(fmin(first, last), size - 1);
    tl_span span = {low, tl_floor_and_clamp(fmax(first, last) + 1, size - 1) + 1 - low};
    memset(weights, 0, (size_t)span.count * sizeof *weights);

    bool touches_image = false;
    for (int64_t i = samples.begin; i < samples.end; i++) {
        tl_bin_sample sample = tl_sample_numbered(&samples, i, size);
        if (sample.pixel < 0)
            continue;
        touches_image = true;
        weights[sample.pixel - low] += (1 - sample.fraction) / (double)samples.count;
        if (sample.fraction > 0)
            weights[sample.pixel - low + 1] += sample.fraction / (double)samples.count;
    }
    return touches_image ? span : (tl_span){0};
}

static void gather_channels(double *sums, const tl_array *x, int64_t offset, int64_t count,
                            double weight)
{
    int64_t stride = x->strides[1];
    if (x->dtype == TL_F32)
        for (int64_t c = 0; c < count; c++)
            sums[c] += weight * ((const float *)x->data)[offset + c * stride];
    else
        for (int64_t c = 0; c < count; c++)
            sums[c] += weight * ((const double *)x->data)[offset + c * stride];
}

static void scatter_channels(const double *grads, const tl_array *dx, int64_t offset, int64_t count,
                             double weight)
{
    int64_t stride = dx->strides[1];
    if (dx->dtype == TL_F32)
        for (int64_t c = 0; c < count; c++)
            ((float *)dx->data)[offset + c * stride] += (float)(weight * grads[c]);
    else
        for (int64_t c = 0; c < count; c++)
            ((double *)dx->data)[offset + c * stride] += weight * grads[c];
}

/* Either direction, for a run of channels of one box. */
static void align_box(const roi_job *job, int64_t box, tl_span channels, bool is_forward,
                      int thread)
{
    const tl_array *x = job->x, *y = job->y;
    double *down = (double *)(job->scratch + thread * job->scratch_bytes),
           *across = down + x->shape[3];
    tl_region r = region_of(job, box);
    for (int64_t i = 0; i < y->shape[3]; i++) {
        tl_span rows = bin_taps(job, &r, 0, i, down);
        for (int64_t j = 0; j < y->shape[4]; j++) {
            tl_span columns = bin_taps(job, &r, 1, j, across);
            int64_t bin = tl_voxel_offset(y, (tl_voxel){box, channels.first, {0, i, j}});
            int64_t corner = tl_voxel_offset(
                x, (tl_voxel){r.sample, channels.first, {0, rows.first, columns.first}});
            double values[CHANNELS_AT_ONCE];
            for (int64_t c = 0; c < channels.count; c++)
                values[c] = is_forward ? 0 : tl_get(y, bin + c * y->strides[1]);
            for (int64_t h = 0; h < rows.count; h++)
                for (int64_t w = 0; w < columns.count; w++) {
                    int64_t pixel = corner + h * x->strides[3] + w * x->strides[4];
                    if (is_forward)
                        gather_channels(values, x, pixel, channels.count, down[h] * across[w]);
                    else
                        scatter_channels(values, x, pixel, channels.count, down[h] * across[w]);
                }
            for (int64_t c = 0; c < channels.count && is_forward; c++)
                tl_set(y, bin + c * y->strides[1], values[c]);
        }
    }
}

static void align_whole_box(void *context, int64_t box, int64_t next, int thread)
{
    const roi_job *job = context;
    int64_t channels = job->x->shape[1];
    for (int64_t c = 0; c < channels; c += CHANNELS_AT_ONCE)
        align_box(job, box, (tl_span){c, tl_imin(CHANNELS_AT_ONCE, channels - c)}, true, thread);
}

static void align_channel_grads(void *context, int64_t begin, int64_t end, int thread)
{
    const roi_job *job = context;
    for (int64_t c = begin; c < end; c += CHANNELS_AT_ONCE)
        for (int64_t box = 0; box < job->boxes->shape[0]; box++)
            align_box(job, box, (tl_span){c, tl_imin(CHANNELS_AT_ONCE, end - c)}, false, thread);
}

static tl_status roi_align_either_way(const tl_kernel_call *call)
{
    bool is_forward = call->id == TL_KERNEL_ROI_ALIGN;
    const tl_array *out = &call->arrays[TL_ROI_ALIGN_OUT], *in = &call->arrays[TL_ROI_ALIGN_IN];
    roi_job job = {.x = is_forward ? in : out,
                   .y = is_forward ? out : in,
                   .boxes = &call->arrays[TL_ROI_ALIGN_BOXES],
                   .params = call->params};
    TL_TRY(check_boxes(&job));
    int threads = tl_threads_for(job.y->numel, GRAIN);
    tl_workspace part = {0}, space = {0};
    tl_workspace_reserve(&part, job.x->shape[3] + job.x->shape[4], sizeof(double));
    space.overflow = part.overflow;
    tl_workspace_reserve(&space, threads, job.scratch_bytes = part.bytes);
    TL_TRY(tl_workspace_acquire(&space));
    job.scratch = space.buffer.data;
    if (is_forward)
        tl_parallel_tasks(threads, job.boxes->shape[0], align_whole_box, &job);
    else
        tl_parallel_for(threads, job.x->shape[1], align_channel_grads, &job);
    tl_buffer_release(&space.buffer);
    return TL_OK;
}

static void pool_bin(const roi_job *job, int64_t sample, tl_voxel bin, tl_span rows,
                     tl_span columns)
{
    const tl_array *x = job->x;
    double best = 0;
    int64_t index = -1;
    for (int64_t h = rows.first; h < rows.first + rows.count; h++) {
        for (int64_t w = columns.first; w < columns.first + columns.count; w++) {
            double value =
                tl_get(x, tl_voxel_offset(x, (tl_voxel){sample, bin.channel, {0, h, w}}));
            if (index < 0 || TL_IS_NEW_MAX(value, best)) {
                best = value;
                index = (sample * x->shape[3] + h) * x->shape[4] + w;
            }
        }
    }
    tl_set(job->y, tl_voxel_offset(job->y, bin), best);
    ((int64_t *)job->indices->data)[tl_voxel_offset(job->indices, bin)] = index;
}

static void pool_box(void *context, int64_t box, int64_t next, int thread)
{
    const roi_job *job = context;
    tl_region r = region_of(job, box);
    for (int64_t i = 0; i < job->y->shape[3]; i++) {
        for (int64_t j = 0; j < job->y->shape[4]; j++) {
            tl_span rows = tl_pixels_of_bin(&r, 0, i, job->y->shape[3], job->x->shape[3]);
            tl_span columns = tl_pixels_of_bin(&r, 1, j, job->y->shape[4], job->x->shape[4]);
            for (int64_t c = 0; c < job->y->shape[1]; c++)
                pool_bin(job, r.sample, (tl_voxel){box, c, {0, i, j}}, rows, columns);
        }
    }
}

static tl_status roi_pool(const tl_kernel_call *call)
{
    const tl_array *arrays = call->arrays;
    roi_job job = {.x = &arrays[TL_ROI_POOL_X],
                   .y = &arrays[TL_ROI_POOL_Y],
                   .indices = &arrays[TL_ROI_POOL_INDICES],
                   .boxes = &arrays[TL_ROI_POOL_BOXES],
                   .params = call->params};
    TL_TRY(check_boxes(&job));
    tl_parallel_tasks(tl_threads_for(job.y->numel, GRAIN), job.boxes->shape[0], pool_box, &job);
    return TL_OK;
}

static tl_status nms(const tl_kernel_call *call)
{
    const tl_array *kept = &call->arrays[TL_NMS_KEPT], *boxes = &call->arrays[TL_NMS_BOXES];
    double threshold = *(const double *)call->params;
    tl_workspace space = {0};
    tl_workspace_reserve(&space, kept->numel, sizeof(tl_corners));
    TL_TRY(tl_workspace_acquire(&space));
    tl_corners *survivors = space.buffer.data;
    int64_t count = 0;
    for (int64_t k = 0; k < kept->numel; k++) {
        tl_corners box = {box_entry(boxes, k, 0), box_entry(boxes, k, 1), box_entry(boxes, k, 2),
                          box_entry(boxes, k, 3)};
        bool survives = true;
        for (int64_t i = 0; i < count && survives; i++)
            survives = !tl_overlap_exceeds(box, survivors[i], threshold, boxes->dtype);
        tl_set(kept, k * kept->strides[0], survives);
        if (survives)
            survivors[count++] = box;
    }
    tl_buffer_release(&space.buffer);
    return TL_OK;
}

void tl_install_reference_region(tl_kernel_table *table)
{
    table->kernels[TL_KERNEL_ROI_ALIGN] = roi_align_either_way;
    table->kernels[TL_KERNEL_ROI_ALIGN_GRAD] = roi_align_either_way;
    table->kernels[TL_KERNEL_ROI_POOL] = roi_pool;
    table->kernels[TL_KERNEL_NMS] = nms;
}
