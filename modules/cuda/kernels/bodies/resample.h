/* Resizing, from tables that a first launch fills for each axis. The gradient gathers. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_RESAMPLE_H
#define TALLOW_CUDA_KERNELS_BODIES_RESAMPLE_H

#include "kernels/bodies/memory.h"

/* The first output whose span ends after `input`, or with `by_start`, starts after it. */
GPU_NOINLINE int64_t first_output_after(const tl_resample *resample, int axis, int64_t input,
                                        bool by_start)
{
    int64_t low = 0, high = resample->output[axis];
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        tl_span span = tl_resample_span(resample, axis, middle);
        if (span.first + (by_start ? 0 : span.count - 1) >= input + by_start)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

GPU_INLINE void tabulate_taps(const gpu_resample_args *a, gpu_index number)
{
    int axis = (int)(number % 3);
    int64_t at = number / 3;
    const gpu_taps *taps = &a->taps[axis];
    if (at < a->resample.output[axis])
        taps->reads[at] =
            tl_resample_taps(&a->resample, axis, at, taps->weights + at * taps->support);
    if (at < a->resample.input[axis] && taps->readers) {
        taps->readers[at].first = first_output_after(&a->resample, axis, at, false);
        taps->readers[at].count =
            first_output_after(&a->resample, axis, at, true) - taps->readers[at].first;
    }
}

/* The factor between a result at `at` and the element `other` of the array that it reads. */
GPU_INLINE tl_real tap_weight(const gpu_taps *taps, gpu_index at, gpu_index other, bool is_forward)
{
    gpu_index output = is_forward ? at : other, input = is_forward ? other : at;
    return (tl_real)
        taps->weights[output * taps->support + (input - (gpu_index)taps->reads[output].first)];
}

GPU_INLINE void resample(const gpu_resample_args *a, gpu_index number, bool is_forward)
{
    if (number >= (gpu_index)a->voxels.total)
        return;
    const gpu_volume *from = is_forward ? &a->x : &a->y, *to = is_forward ? &a->y : &a->x;
    gpu_voxel v = gpu_voxel_numbered(&a->voxels, number);
    gpu_index first[3], end[3], plane = gpu_plane_offset(from, v.sample, v.channel);
    GPU_UNROLLED
    for (int axis = 0; axis < 3; axis++) {
        tl_span span = (is_forward ? a->taps[axis].reads : a->taps[axis].readers)[v.at[axis]];
        first[axis] = (gpu_index)span.first;
        end[axis] = (gpu_index)(span.first + span.count);
    }
    gpu_pack sums = gpu_splat(0);
    for (gpu_index d = first[0]; d < end[0]; d++) {
        tl_real deep = tap_weight(&a->taps[0], v.at[0], d, is_forward);
        for (gpu_index h = first[1]; h < end[1]; h++) {
            tl_real outer = deep * tap_weight(&a->taps[1], v.at[1], h, is_forward);
            GPU_ROLLED
            for (gpu_index w = first[2]; w < end[2]; w++)
                gpu_add_weighted(
                    &sums, (gpu_number)(outer * tap_weight(&a->taps[2], v.at[2], w, is_forward)),
                    gpu_load_channels(from, plane + gpu_spatial_offset(from, d, h, w), v.count));
        }
    }
    gpu_store_channels(to, gpu_voxel_offset(to, &v), v.count, sums);
}

#endif
