/* Reductions, scans and sorts among the threads of a block, on the host. Sums are in CUB's order.
 *
 * Each is called by the whole block, after a barrier and outside GPU_EACH_THREAD, and ends in a
 * barrier. */
#ifndef TALLOW_CUDA_KERNELS_HOST_COLLECTIVES_H
#define TALLOW_CUDA_KERNELS_HOST_COLLECTIVES_H

#include <stdlib.h>

#include "kernels/bodies/shared_memory.h"

/* Leaves the totals of each segment in the column of its head. A segment also ends at a warp
 * boundary. Other columns are left undefined. */
GPU_INLINE void gpu_reduce_segments(gpu_segments segments, gpu_shared_row *smem, gpu_reduce_op how)
{
    int columns[GPU_WARP], length;
    for (int head = 0; head < GPU_THREADS; head += length) {
        length = 0;
        do {
            columns[length] = gpu_segment_slot_of(segments, head + length).column;
            length++;
        } while ((head + length) % GPU_WARP &&
                 !gpu_segment_slot_of(segments, head + length).is_head);
        for (int distance = 1; distance < length; distance *= 2)
            for (int i = 0; i + distance < length; i += 2 * distance)
                gpu_merge(smem, columns[i], (gpu_accumulator *)smem + columns[i + distance],
                          GPU_THREADS, how);
    }
}

/* A segmented inclusive prefix sum. Segments may cross warps. */
GPU_INLINE void gpu_scan_segments(gpu_segments segments, gpu_accumulator *row)
{
    gpu_segment_sum before = {0};
    for (int first = 0; first < GPU_THREADS; first += GPU_WARP) {
        gpu_segment_sum lanes[GPU_WARP];
        for (int lane = 0; lane < GPU_WARP; lane++) {
            gpu_segment_slot slot = gpu_segment_slot_of(segments, first + lane);
            lanes[lane] = (gpu_segment_sum){row[slot.column], slot.is_head};
        }
        for (int distance = 1; distance < GPU_WARP; distance *= 2)
            for (int lane = GPU_WARP - 1; lane >= distance; lane--)
                lanes[lane] = gpu_joined(lanes[lane - distance], lanes[lane]);
        for (int lane = 0; lane < GPU_WARP; lane++)
            row[gpu_segment_slot_of(segments, first + lane).column] =
                gpu_joined(before, lanes[lane]).sum;
        before = gpu_joined(before, lanes[GPU_WARP - 1]);
    }
}

GPU_INLINE int gpu_compare_sort_items(const void *first, const void *second)
{
    const gpu_sort_item *a = first, *b = second;
    return gpu_precedes(*b, *a) - gpu_precedes(*a, *b);
}

/* Leaves the first GPU_SORT_ITEMS of the block's sort items with thread 0, the next with 1, and so
 * on. */
GPU_INLINE void gpu_sort_items(gpu_sort_item sort_items[GPU_PRIVATE][GPU_SORT_ITEMS])
{
    qsort(sort_items, GPU_MAX_BLOCK_SORT, sizeof(gpu_sort_item), gpu_compare_sort_items);
}

#endif
