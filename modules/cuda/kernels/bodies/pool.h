/* Pooling. A thread takes four channels of one result. Gradients gather, so they need no atomics.
 */
#ifndef TALLOW_CUDA_KERNELS_BODIES_POOL_H
#define TALLOW_CUDA_KERNELS_BODIES_POOL_H

#include "kernels/bodies/memory.h"

typedef struct {
    gpu_index first, end, step;
} pool_range;

GPU_INLINE void pool(const gpu_pool_args *a, gpu_index number, bool is_max)
{
    if (number >= (gpu_index)a->voxels.total)
        return;
    gpu_voxel v = gpu_voxel_numbered(&a->voxels, number);
    pool_range r[3];
    tl_real divisor = 1;
    GPU_UNROLLED
    for (int axis = 0; axis < 3; axis++) {
        tl_window window = tl_pool_window(&a->pool, axis, v.at[axis]);
        r[axis].first = (gpu_index)window.first;
        r[axis].step = (gpu_index)window.step;
        r[axis].end = r[axis].first + (gpu_index)window.count * r[axis].step;
        divisor *= (tl_real)window.divisor;
    }
    gpu_index plane = gpu_plane_offset(&a->x, v.sample, v.channel),
              max_indices[GPU_PACK] = {-1, -1, -1, -1};
    gpu_index height = (gpu_index)a->pool.input[1], width = (gpu_index)a->pool.input[2];
    gpu_pack result = gpu_splat((gpu_number)(is_max ? -(tl_real)INFINITY : 0));
    for (gpu_index d = r[0].first; d < r[0].end; d += r[0].step) {
        for (gpu_index h = r[1].first; h < r[1].end; h += r[1].step) {
            GPU_ROLLED
            for (gpu_index w = r[2].first; w < r[2].end; w += r[2].step) {
                gpu_pack x =
                    gpu_load_channels(&a->x, plane + gpu_spatial_offset(&a->x, d, h, w), v.count);
                GPU_UNROLLED
                for (int i = 0; i < GPU_PACK; i++) {
                    if (!is_max) {
                        result.lanes[i] += x.lanes[i];
                    } else if (max_indices[i] < 0 ||
                               TL_IS_NEW_MAX((tl_real)x.lanes[i], (tl_real)result.lanes[i])) {
                        result.lanes[i] = x.lanes[i];
                        max_indices[i] = (d * height + h) * width + w;
                    }
                }
            }
        }
    }
    GPU_UNROLLED
    for (int i = 0; i < GPU_PACK; i++) {
        if (!is_max)
            result.lanes[i] = (gpu_number)((tl_real)result.lanes[i] / divisor);
        else if (a->indices.data && i < v.count)
            gpu_store_max_index(&a->indices,
                                gpu_offset_in(&a->indices, v.sample, v.channel + i, v.at),
                                max_indices[i]);
    }
    gpu_store_channels(&a->y, gpu_voxel_offset(&a->y, &v), v.count, result);
}

/* The outputs whose windows reach over an input. With dilation, some may step over it. */
GPU_INLINE pool_range fixed_windows_over(const gpu_pool_args *a, int axis, gpu_index at)
{
    const tl_pool *p = &a->pool;
    pool_range range = {0, 0, 1};
    gpu_index padded = at + (gpu_index)p->padding[axis];
    gpu_index reach = (gpu_index)((p->kernel[axis] - 1) * p->dilation[axis]);
    range.first = padded > reach ? gpu_divide(padded - reach - 1, &a->strides[axis]) + 1 : 0;
    range.end = gpu_min(gpu_divide(padded, &a->strides[axis]) + 1, (gpu_index)p->output[axis]);
    return range;
}

GPU_INLINE pool_range windows_over(const gpu_pool_args *a, int axis, gpu_index at)
{
    const tl_pool *p = &a->pool;
    if (!p->is_adaptive)
        return fixed_windows_over(a, axis, at);
    pool_range range = {(gpu_index)gpu_divide64(at * p->output[axis], p->input[axis]),
                        (gpu_index)gpu_divide64((at + 1) * p->output[axis] - 1, p->input[axis]) + 1,
                        1};
    return range;
}

GPU_INLINE void add_max_share(const gpu_pool_args *a, const gpu_voxel *output,
                              gpu_index input_index, gpu_pack *sums)
{
    gpu_pack dy = gpu_load_channels(&a->y, gpu_voxel_offset(&a->y, output), output->count);
    gpu_index first = gpu_voxel_offset(&a->indices, output), max_indices[GPU_PACK];
    GPU_UNROLLED
    for (int i = 0; i < GPU_PACK; i++)
        max_indices[i] = gpu_load_max_index(
            &a->indices, first + gpu_min(i, output->count - 1) * (gpu_index)a->indices.strides[1]);
    GPU_UNROLLED
    for (int i = 0; i < GPU_PACK; i++)
        sums->lanes[i] += max_indices[i] == input_index ? dy.lanes[i] : 0;
}

GPU_INLINE void max_pool_grad(const gpu_pool_args *a, gpu_index number)
{
    if (number >= (gpu_index)a->voxels.total)
        return;
    gpu_voxel v = gpu_voxel_numbered(&a->voxels, number), o = v;
    pool_range d = windows_over(a, 0, v.at[0]), h = windows_over(a, 1, v.at[1]),
               w = windows_over(a, 2, v.at[2]);
    gpu_index input_index =
        (v.at[0] * (gpu_index)a->pool.input[1] + v.at[1]) * (gpu_index)a->pool.input[2] + v.at[2];
    gpu_pack sums = gpu_splat(0);
    for (o.at[0] = d.first; o.at[0] < d.end; o.at[0]++) {
        for (o.at[1] = h.first; o.at[1] < h.end; o.at[1]++) {
            GPU_ROLLED
            for (o.at[2] = w.first; o.at[2] < w.end; o.at[2]++)
                add_max_share(a, &o, input_index, &sums);
        }
    }
    gpu_store_channels(&a->x, gpu_voxel_offset(&a->x, &v), v.count, sums);
}

GPU_INLINE tl_real divisor_along(const gpu_pool_args *a, const gpu_voxel *output, int axis)
{
    return (tl_real)tl_pool_window(&a->pool, axis, output->at[axis]).divisor;
}

/* Averages have no dilation. */
GPU_INLINE void avg_pool_grad(const gpu_pool_args *a, gpu_index number)
{
    if (number >= (gpu_index)a->voxels.total)
        return;
    gpu_voxel v = gpu_voxel_numbered(&a->voxels, number), o = v;
    pool_range d = windows_over(a, 0, v.at[0]), h = windows_over(a, 1, v.at[1]),
               w = windows_over(a, 2, v.at[2]);
    gpu_pack sums = gpu_splat(0);
    for (o.at[0] = d.first; o.at[0] < d.end; o.at[0]++) {
        for (o.at[1] = h.first; o.at[1] < h.end; o.at[1]++) {
            tl_real outer = divisor_along(a, &o, 0) * divisor_along(a, &o, 1);
            GPU_ROLLED
            for (o.at[2] = w.first; o.at[2] < w.end; o.at[2]++)
                gpu_add_weighted(&sums, (gpu_number)(1 / (outer * divisor_along(a, &o, 2))),
                                 gpu_load_channels(&a->y, gpu_voxel_offset(&a->y, &o), o.count));
        }
    }
    gpu_store_channels(&a->x, gpu_voxel_offset(&a->x, &v), v.count, sums);
}

#endif
