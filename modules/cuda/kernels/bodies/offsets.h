/* From the number of a thread or a term to offsets and coordinates. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_OFFSETS_H
#define TALLOW_CUDA_KERNELS_BODIES_OFFSETS_H

#include "kernels/bodies/unit.h"

GPU_BODY gpu_index gpu_min(gpu_index a, gpu_index b)
{
    return a < b ? a : b;
}

GPU_BODY bool gpu_is_within(gpu_index at, int64_t size)
{
    return (gpu_unsigned)at < (gpu_unsigned)size;
}

GPU_RARE int64_t gpu_divide_widely(int64_t n, int64_t by)
{
    return n / by;
}

/* For n >= 0. */
GPU_BODY gpu_index gpu_divide(gpu_index n, const gpu_divisor *by)
{
    if (sizeof n > sizeof(int32_t) && (n | by->value) > INT32_MAX)
        return (gpu_index)gpu_divide_widely(n, by->value);
    uint32_t high = (uint32_t)((uint64_t)(uint32_t)n * by->multiplier >> 32);
    return (gpu_index)((high + (uint32_t)n) >> by->shift);
}

/* Returns the remainder, and leaves the quotient. */
GPU_BODY gpu_index gpu_peel(gpu_index *n, const gpu_divisor *by)
{
    gpu_index whole = *n;
    *n = gpu_divide(whole, by);
    return whole - *n * (gpu_index)by->value;
}

typedef struct {
    gpu_index of[GPU_MAX_OPERANDS];
} gpu_offsets;

/* The compiler drops the arithmetic of operands whose offsets go unused. */
GPU_BODY gpu_offsets gpu_locate_from(gpu_offsets at, const gpu_walk *walk, gpu_index number)
{
    GPU_ROLLED
    for (int d = walk->ndim - 1, axis = 0; axis < d; axis++) {
        gpu_index index = gpu_peel(&number, &walk->axes[axis].size);
        GPU_UNROLLED
        for (int k = 0; k < GPU_MAX_OPERANDS; k++)
            at.of[k] += index * (gpu_index)walk->axes[axis].strides[k];
    }
    GPU_UNROLLED
    for (int k = 0; k < GPU_MAX_OPERANDS; k++)
        at.of[k] += number * (gpu_index)walk->axes[walk->ndim - 1].strides[k];
    return at;
}

GPU_BODY gpu_offsets gpu_locate(const gpu_walk *walk, gpu_index number)
{
    gpu_offsets origin = {{0}};
    return gpu_locate_from(origin, walk, number);
}

/* Locates `count` positions, `step` apart, and returns how many of them exist. The others repeat
 * the walk's last, so that all can be loaded with no test and before any is used. */
GPU_BODY int gpu_locate_items(gpu_offsets *at, int count, gpu_offsets origin, const gpu_walk *walk,
                              gpu_index first, gpu_index step)
{
    gpu_index numbers[GPU_ITEMS], total = (gpu_index)walk->total;
    int existing = 0, outermost = walk->ndim - 1;
    GPU_UNROLLED
    for (int i = 0; i < count; i++) {
        existing += first + i * step < total;
        numbers[i] = gpu_min(first + i * step, total - 1);
        at[i] = origin;
    }
    GPU_ROLLED
    for (int axis = 0; axis <= outermost; axis++) {
        GPU_UNROLLED
        for (int i = 0; i < count; i++) {
            gpu_index index =
                axis < outermost ? gpu_peel(&numbers[i], &walk->axes[axis].size) : numbers[i];
            GPU_UNROLLED
            for (int k = 0; k < GPU_MAX_OPERANDS; k++)
                at[i].of[k] += index * (gpu_index)walk->axes[axis].strides[k];
        }
    }
    return existing;
}

/* The same for a thread's share of a block that takes count * GPU_THREADS positions in a row. */
GPU_BODY int gpu_locate_share(gpu_offsets *at, int count, const gpu_walk *walk, gpu_index block,
                              int thread)
{
    gpu_offsets origin = {{0}};
    return gpu_locate_items(at, count, origin, walk, block * count * GPU_THREADS + thread,
                            GPU_THREADS);
}

typedef struct {
    gpu_index lead, at[3];
} gpu_site;

GPU_BODY gpu_site gpu_site_numbered(const gpu_box *box, gpu_index number)
{
    gpu_site site;
    GPU_UNROLLED
    for (int axis = 2; axis >= 0; axis--)
        site.at[axis] = gpu_peel(&number, &box->sizes[axis]);
    site.lead = number;
    return site;
}

/* `count` channels at one position. */
typedef struct {
    gpu_index sample, channel, at[3];
    int count;
} gpu_voxel;

GPU_BODY gpu_voxel gpu_voxel_numbered(const gpu_voxels *voxels, gpu_index number)
{
    gpu_index run = voxels->is_channels_last ? gpu_peel(&number, &voxels->runs) : 0;
    gpu_site site = gpu_site_numbered(&voxels->box, number);
    if (!voxels->is_channels_last)
        run = gpu_peel(&site.lead, &voxels->runs);
    gpu_voxel voxel = {site.lead, run * voxels->run_length, {site.at[0], site.at[1], site.at[2]}};
    voxel.count = (int)gpu_min(voxels->run_length, (gpu_index)voxels->channels - voxel.channel);
    return voxel;
}

GPU_BODY gpu_index gpu_plane_offset(const gpu_volume *volume, gpu_index sample, gpu_index channel)
{
    return sample * (gpu_index)volume->strides[0] + channel * (gpu_index)volume->strides[1];
}

GPU_BODY gpu_index gpu_spot_offset(const gpu_volume *volume, gpu_index d, gpu_index h, gpu_index w)
{
    const int64_t *strides = volume->strides;
    return d * (gpu_index)strides[2] + h * (gpu_index)strides[3] + w * (gpu_index)strides[4];
}

GPU_BODY gpu_index gpu_offset_in(const gpu_volume *volume, gpu_index sample, gpu_index channel,
                                 const gpu_index at[3])
{
    return gpu_plane_offset(volume, sample, channel) + gpu_spot_offset(volume, at[0], at[1], at[2]);
}

GPU_BODY gpu_index gpu_voxel_offset(const gpu_volume *volume, const gpu_voxel *voxel)
{
    return gpu_offset_in(volume, voxel->sample, voxel->channel, voxel->at);
}

#endif
