/* RoI align and RoI pool, where a thread takes four channels of one bin, and NMS. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_REGION_H
#define TALLOW_CUDA_KERNELS_BODIES_REGION_H

#include "kernel/region_formulas.h"
#include "kernels/bodies/memory.h"

GPU_INLINE double box_entry(const void *boxes, const int64_t strides[2], int64_t box, int column)
{
    return ((const tl_real *)boxes)[box * strides[0] + column * strides[1]];
}

/* False for a bad box, which its first thread reports. */
GPU_INLINE bool find_region(const gpu_roi_args *a, const gpu_voxel *bin, tl_region *r)
{
    double entries[5];
    GPU_UNROLLED
    for (int column = 0; column < 5; column++)
        entries[column] = box_entry(a->boxes, a->box_strides, bin->sample, column);
    *r = tl_region_of(entries, a->params.scale, GPU_VARIANT_DTYPE);
    bool has_sample = r->sample >= 0 && r->sample < a->samples;
    if (has_sample && tl_is_bounded(r))
        return true;
    if ((bin->channel | bin->at[1] | bin->at[2]) == 0)
        tl_cuda_report(has_sample ? &a->bad_box : &a->bad_sample, bin->sample, r->sample,
                       a->samples);
    return false;
}

/* Adds a bilinear sample to `values`, or for a gradient spreads them over its pixels. */
GPU_INLINE void visit_sample(const gpu_roi_args *a, gpu_index plane, int count, tl_bin_sample row,
                             tl_bin_sample column, gpu_pack *values, bool is_forward)
{
    tl_real down = (tl_real)row.fraction, across = (tl_real)column.fraction;
    GPU_UNROLLED
    for (int corner = 0; corner < 4; corner++) {
        int below = corner / 2, right = corner % 2;
        if ((below && !(down > 0)) || (right && !(across > 0)))
            continue;
        gpu_number weight = (gpu_number)((below ? down : 1 - down) * (right ? across : 1 - across));
        gpu_index at = plane + gpu_spatial_offset(&a->x, 0, (gpu_index)row.pixel + below,
                                                  (gpu_index)column.pixel + right);
        if (is_forward)
            gpu_add_weighted(values, weight, gpu_load_channels(&a->x, at, count));
        else
            gpu_add_to_channels(&a->x, at, count, weight, *values);
    }
}

GPU_INLINE gpu_pack scaled(gpu_pack pack, tl_real factor)
{
    GPU_UNROLLED
    for (int i = 0; i < GPU_PACK; i++)
        pack.lanes[i] = (gpu_number)((tl_real)pack.lanes[i] * factor);
    return pack;
}

/* Returns the bin's average, if it is forward. */
GPU_INLINE gpu_pack align_bin(const gpu_roi_args *a, const gpu_voxel *bin, bool is_forward)
{
    tl_region r;
    if (!find_region(a, bin, &r))
        return gpu_splat(0);
    const gpu_divisor *bins = a->voxels.extents.sizes;
    tl_bin_samples rows =
        tl_samples_of_bin(&a->params, &r, 0, bin->at[1], bins[1].value, a->input[0]);
    tl_bin_samples columns =
        tl_samples_of_bin(&a->params, &r, 1, bin->at[2], bins[2].value, a->input[1]);
    tl_real share = 1 / fmax((tl_real)rows.count * (tl_real)columns.count, (tl_real)1);
    gpu_pack values =
        is_forward
            ? gpu_splat(0)
            : scaled(gpu_load_channels(&a->y, gpu_voxel_offset(&a->y, bin), bin->count), share);
    gpu_index plane = gpu_plane_offset(&a->x, (gpu_index)r.sample, bin->channel);
    GPU_ROLLED
    for (int64_t i = rows.begin; i < rows.end; i++) {
        tl_bin_sample row = tl_sample_numbered(&rows, i, a->input[0]);
        GPU_ROLLED
        for (int64_t j = columns.begin; j < columns.end && row.pixel >= 0; j++) {
            tl_bin_sample column = tl_sample_numbered(&columns, j, a->input[1]);
            if (column.pixel >= 0)
                visit_sample(a, plane, bin->count, row, column, &values, is_forward);
        }
    }
    return scaled(values, share);
}

GPU_INLINE void roi_align(const gpu_roi_args *a, gpu_index number, bool is_forward)
{
    if (number >= (gpu_index)a->voxels.total)
        return;
    gpu_voxel bin = gpu_voxel_numbered(&a->voxels, number);
    gpu_pack average = align_bin(a, &bin, is_forward);
    if (is_forward)
        gpu_store_channels(&a->y, gpu_voxel_offset(&a->y, &bin), bin.count, average);
}

/* A thread takes every bin for its channels, so that no other adds there. The voxels are numbered
 * channels last. */
GPU_INLINE void roi_align_grad_in_order(const gpu_roi_args *a, gpu_index run)
{
    gpu_index runs = (gpu_index)a->voxels.runs.value;
    GPU_ROLLED
    for (gpu_index number = run; run < runs && number < (gpu_index)a->voxels.total; number += runs)
        roi_align(a, number, false);
}

GPU_INLINE void roi_pool(const gpu_roi_args *a, gpu_index number)
{
    if (number >= (gpu_index)a->voxels.total)
        return;
    gpu_voxel bin = gpu_voxel_numbered(&a->voxels, number);
    tl_region r;
    tl_span rows = {0, 0}, columns = {0, 0};
    if (find_region(a, &bin, &r)) {
        rows = tl_pixels_of_bin(&r, 0, bin.at[1], a->voxels.extents.sizes[1].value, a->input[0]);
        columns = tl_pixels_of_bin(&r, 1, bin.at[2], a->voxels.extents.sizes[2].value, a->input[1]);
    }
    gpu_pack best = gpu_splat(0);
    gpu_index max_indices[GPU_PACK] = {-1, -1, -1, -1};
    for (gpu_index h = (gpu_index)rows.first; h < (gpu_index)(rows.first + rows.count); h++) {
        GPU_ROLLED
        for (gpu_index w = (gpu_index)columns.first; w < (gpu_index)(columns.first + columns.count);
             w++) {
            gpu_index sample = (gpu_index)r.sample, at[3] = {0, h, w};
            gpu_pack x =
                gpu_load_channels(&a->x, gpu_offset_in(&a->x, sample, bin.channel, at), bin.count);
            GPU_UNROLLED
            for (int i = 0; i < GPU_PACK; i++) {
                if (max_indices[i] < 0 ||
                    TL_IS_NEW_MAX((tl_real)x.lanes[i], (tl_real)best.lanes[i])) {
                    best.lanes[i] = x.lanes[i];
                    max_indices[i] =
                        (sample * (gpu_index)a->input[0] + h) * (gpu_index)a->input[1] + w;
                }
            }
        }
    }
    gpu_store_channels(&a->y, gpu_voxel_offset(&a->y, &bin), bin.count, best);
    GPU_UNROLLED
    for (int i = 0; i < GPU_PACK; i++)
        if (i < bin.count)
            gpu_store_max_index(&a->indices,
                                gpu_offset_in(&a->indices, bin.sample, bin.channel + i, bin.at),
                                max_indices[i]);
}

GPU_INLINE tl_corners corners_of(const gpu_nms_args *a, int64_t box)
{
    tl_corners corners = {
        box_entry(a->boxes, a->box_strides, box, 0), box_entry(a->boxes, a->box_strides, box, 1),
        box_entry(a->boxes, a->box_strides, box, 2), box_entry(a->boxes, a->box_strides, box, 3)};
    return corners;
}

/* Words before a box's own are never read, and so not written. */
GPU_INLINE void nms_masks(const gpu_nms_args *a, gpu_index number)
{
    gpu_index word = number, box = gpu_divmod(&word, &a->count), first = word * GPU_MASK_BITS;
    if (word >= (gpu_index)a->words || word < box / GPU_MASK_BITS)
        return;
    tl_corners winner = corners_of(a, box);
    gpu_index end = gpu_min(first + GPU_MASK_BITS, (gpu_index)a->count.value);
    uint64_t mask = 0;
    GPU_ROLLED
    for (gpu_index later = first; later < end; later++)
        if (later > box &&
            tl_overlap_exceeds(corners_of(a, later), winner, a->threshold, GPU_VARIANT_DTYPE))
            mask |= UINT64_C(1) << (later - first);
    a->masks[number] = mask;
}

/* Adds the boxes that are suppressed by others in their own word. */
GPU_INLINE uint64_t suppress_in_word(const uint64_t *masks, int boxes, uint64_t removed)
{
    for (int i = 0; i < boxes; i++)
        removed |= removed >> i & 1 ? 0 : masks[i];
    return removed;
}

/* One block resolves the boxes a word at a time, then marks the later ones that those suppress. */
GPU_INLINE void nms_suppress(const gpu_nms_args *a)
{
    GPU_SHARED uint64_t own_masks[GPU_MASK_BITS];
    int64_t count = a->count.value;
    GPU_EACH_THREAD (thread) {
        for (int64_t word = thread; word < a->words; word += GPU_THREADS)
            a->removed[word] = 0;
    }
    for (int64_t word = 0, first = 0; word < a->words; word++, first += GPU_MASK_BITS) {
        int boxes = (int)tl_imin(GPU_MASK_BITS, count - first);
        GPU_EACH_THREAD (thread) {
            if (thread < boxes)
                own_masks[thread] = a->masks[word * count + first + thread];
        }
        GPU_EACH_THREAD (thread) {
            if (thread == 0)
                a->removed[word] = suppress_in_word(own_masks, boxes, a->removed[word]);
        }
        GPU_EACH_THREAD (thread) {
            uint64_t kept = ~a->removed[word];
            if (thread < boxes)
                a->kept[(first + thread) * a->kept_stride] = kept >> thread & 1;
            for (int64_t later = word + 1 + thread; later < a->words; later += GPU_THREADS) {
                uint64_t removed = a->removed[later];
                for (int i = 0; i < boxes; i++)
                    removed |= a->masks[later * count + first + i] & (0 - (kept >> i & 1));
                a->removed[later] = removed;
            }
        }
    }
}

#endif
