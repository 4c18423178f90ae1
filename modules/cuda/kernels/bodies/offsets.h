/* Index arithmetic: from the linear index of a thread or a term to offsets and coordinates. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_OFFSETS_H
#define TALLOW_CUDA_KERNELS_BODIES_OFFSETS_H

#include "kernels/bodies/variant.h"

GPU_INLINE gpu_index gpu_min(gpu_index a, gpu_index b)
{
    return a < b ? a : b;
}

GPU_INLINE bool gpu_is_within(gpu_index at, int64_t size)
{
    return (gpu_unsigned)at < (gpu_unsigned)size;
}

GPU_NOINLINE int64_t gpu_divide64(int64_t n, int64_t by)
{
    return n / by;
}

/* For n >= 0. */
GPU_INLINE gpu_index gpu_divide(gpu_index n, const gpu_divisor *by)
{
    if (sizeof n > sizeof(int32_t) && (n | by->value) > INT32_MAX)
        return (gpu_index)gpu_divide64(n, by->value);
    uint32_t high = (uint32_t)((uint64_t)(uint32_t)n * by->multiplier >> 32);
    return (gpu_index)((high + (uint32_t)n) >> by->shift);
}

/* Returns the remainder, and replaces `*n` by the quotient. */
GPU_INLINE gpu_index gpu_divmod(gpu_index *n, const gpu_divisor *by)
{
    gpu_index whole = *n;
    *n = gpu_divide(whole, by);
    return whole - *n * (gpu_index)by->value;
}

typedef struct {
    gpu_index of[GPU_MAX_OPERANDS];
} gpu_offsets;

/* The compiler drops the arithmetic of operands whose offsets go unused. */
GPU_INLINE void gpu_advance(gpu_offsets *at, const gpu_axis *axis, gpu_index steps)
{
    GPU_UNROLLED
    for (int k = 0; k < GPU_MAX_OPERANDS; k++)
        at->of[k] += steps * (gpu_index)axis->strides[k];
}

GPU_INLINE gpu_offsets gpu_locate_from(gpu_offsets at, const gpu_walk *walk, gpu_index number)
{
    GPU_ROLLED
    for (int d = walk->ndim - 1, axis = 0; axis < d; axis++)
        gpu_advance(&at, &walk->axes[axis], gpu_divmod(&number, &walk->axes[axis].size));
    gpu_advance(&at, &walk->axes[walk->ndim - 1], number);
    return at;
}

GPU_INLINE gpu_offsets gpu_locate(const gpu_walk *walk, gpu_index number)
{
    gpu_offsets origin = {{0}};
    return gpu_locate_from(origin, walk, number);
}

/* Locates `count` positions, `step` apart, and returns how many are in range. The others are
 * clamped to the walk's last, so that all loads can be issued unconditionally before any is
 * used. */
GPU_INLINE int gpu_locate_items(gpu_offsets *at, int count, gpu_offsets origin,
                                const gpu_walk *walk, gpu_index first, gpu_index step)
{
    gpu_index numbers[GPU_MAX_ITEMS], total = (gpu_index)walk->total;
    int valid = 0, outermost = walk->ndim - 1;
    GPU_UNROLLED
    for (int i = 0; i < count; i++) {
        valid += first + i * step < total;
        numbers[i] = gpu_min(first + i * step, total - 1);
        at[i] = origin;
    }
    GPU_ROLLED
    for (int axis = 0; axis < outermost; axis++) {
        GPU_UNROLLED
        for (int i = 0; i < count; i++)
            gpu_advance(&at[i], &walk->axes[axis], gpu_divmod(&numbers[i], &walk->axes[axis].size));
    }
    GPU_UNROLLED
    for (int i = 0; i < count; i++)
        gpu_advance(&at[i], &walk->axes[outermost], numbers[i]);
    return valid;
}

/* The same for a thread's share of a block that takes count * GPU_THREADS positions in a row. */
GPU_INLINE int gpu_locate_share(gpu_offsets *at, int count, const gpu_walk *walk, gpu_index block,
                                int thread)
{
    gpu_offsets origin = {{0}};
    return gpu_locate_items(at, count, origin, walk, block * count * GPU_THREADS + thread,
                            GPU_THREADS);
}

typedef struct {
    gpu_index lead, at[3];
} gpu_coords;

GPU_INLINE gpu_coords gpu_coords_of(const gpu_extents *extents, gpu_index number)
{
    gpu_coords where;
    GPU_UNROLLED
    for (int axis = 2; axis >= 0; axis--)
        where.at[axis] = gpu_divmod(&number, &extents->sizes[axis]);
    where.lead = number;
    return where;
}

/* `count` channels at one position. */
typedef struct {
    gpu_index sample, channel, at[3];
    int count;
} gpu_voxel;

GPU_INLINE gpu_voxel gpu_voxel_numbered(const gpu_voxels *voxels, gpu_index number)
{
    gpu_index run = voxels->is_channels_last ? gpu_divmod(&number, &voxels->runs) : 0;
    gpu_coords where = gpu_coords_of(&voxels->extents, number);
    if (!voxels->is_channels_last)
        run = gpu_divmod(&where.lead, &voxels->runs);
    gpu_voxel voxel = {
        where.lead, run * voxels->run_length, {where.at[0], where.at[1], where.at[2]}};
    voxel.count = (int)gpu_min(voxels->run_length, (gpu_index)voxels->channels - voxel.channel);
    return voxel;
}

GPU_INLINE gpu_index gpu_plane_offset(const gpu_volume *volume, gpu_index sample, gpu_index channel)
{
    return sample * (gpu_index)volume->strides[0] + channel * (gpu_index)volume->strides[1];
}

GPU_INLINE gpu_index gpu_spatial_offset(const gpu_volume *volume, gpu_index d, gpu_index h,
                                        gpu_index w)
{
    const int64_t *strides = volume->strides;
    return d * (gpu_index)strides[2] + h * (gpu_index)strides[3] + w * (gpu_index)strides[4];
}

GPU_INLINE gpu_index gpu_offset_in(const gpu_volume *volume, gpu_index sample, gpu_index channel,
                                   const gpu_index at[3])
{
    return gpu_plane_offset(volume, sample, channel) +
           gpu_spatial_offset(volume, at[0], at[1], at[2]);
}

GPU_INLINE gpu_index gpu_voxel_offset(const gpu_volume *volume, const gpu_voxel *voxel)
{
    return gpu_offset_in(volume, voxel->sample, voxel->channel, voxel->at);
}

#endif
