/* Reductions, scans and sorts among the threads of a block, by CUB. host/collectives.h says what
 * each means. A thread touches only the column assigned to it. */
#ifndef TALLOW_CUDA_KERNELS_DEVICE_COLLECTIVES_CUH
#define TALLOW_CUDA_KERNELS_DEVICE_COLLECTIVES_CUH

#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/warp/warp_reduce.cuh>

#include "kernels/bodies/shared_memory.h"

/* Only a head gets a total, and the first lane of a warp is always one. */
template <typename item, typename merging>
GPU_INLINE item gpu_total_of_segment(item own, bool is_head, merging merge)
{
    using reduction = cub::WarpReduce<item, GPU_WARP>;
    __shared__ typename reduction::TempStorage storage[GPU_THREADS / GPU_WARP];
    item total =
        reduction(storage[threadIdx.x / GPU_WARP]).HeadSegmentedReduce(own, is_head, merge);
    __syncwarp(); /* before the storage is used again */
    return total;
}

GPU_INLINE void gpu_reduce_segments(gpu_segments segments, gpu_shared_row *smem, gpu_reduce_op how)
{
    gpu_segment_slot slot = gpu_segment_slot_of(segments, (int)threadIdx.x);
    bool is_head = slot.is_head || threadIdx.x % GPU_WARP == 0;
    if (how.is_arg_reduce) {
        gpu_key_index own = {smem[0][slot.column].key, smem[1][slot.column].integer};
        gpu_key_index winner = gpu_total_of_segment(
            own, is_head, [](gpu_key_index a, gpu_key_index b) { return gpu_arg_max(a, b); });
        if (is_head)
            gpu_store_key_index(smem, slot.column, winner);
    } else {
        GPU_UNROLLED
        for (int row = 0; row < how.rows; row++) {
            gpu_accumulator total = gpu_total_of_segment(
                smem[row][slot.column], is_head, [how](gpu_accumulator a, gpu_accumulator b) {
                    return gpu_merged(how.function, a, b);
                });
            if (is_head)
                smem[row][slot.column] = total;
        }
    }
    __syncthreads();
}

GPU_INLINE void gpu_scan_segments(gpu_segments segments, gpu_accumulator *row)
{
    using scan = cub::BlockScan<gpu_segment_sum, GPU_THREADS, cub::BLOCK_SCAN_WARP_SCANS>;
    __shared__ scan::TempStorage storage;
    gpu_segment_slot slot = gpu_segment_slot_of(segments, (int)threadIdx.x);
    gpu_segment_sum own = {row[slot.column], slot.is_head}, so_far;
    scan(storage).InclusiveScan(
        own, so_far, [](gpu_segment_sum a, gpu_segment_sum b) { return gpu_joined(a, b); });
    row[slot.column] = so_far.sum;
    __syncthreads(); /* which also frees the storage */
}

GPU_INLINE void gpu_sort_items(gpu_sort_item sort_items[GPU_PRIVATE][GPU_SORT_ITEMS])
{
    using sort = cub::BlockMergeSort<gpu_sort_item, GPU_THREADS, GPU_SORT_ITEMS>;
    __shared__ sort::TempStorage storage;
    sort(storage).Sort(sort_items[0],
                       [](gpu_sort_item a, gpu_sort_item b) { return gpu_precedes(a, b); });
    __syncthreads();
}

#endif
