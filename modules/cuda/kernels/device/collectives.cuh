/* Reductions, scans and sorts among the threads of a block, by CUB. host/collectives.h says what
 * each means. A thread touches only the column that it is dealt. */
#ifndef TALLOW_CUDA_KERNELS_DEVICE_COLLECTIVES_CUH
#define TALLOW_CUDA_KERNELS_DEVICE_COLLECTIVES_CUH

#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/warp/warp_reduce.cuh>

#include "kernels/bodies/shared_memory.h"

/* Only a head gets a total, and the first lane of a warp is always one. */
template <typename item, typename merging>
GPU_BODY item gpu_total_of_run(item own, bool is_head, merging merge)
{
    using reduction = cub::WarpReduce<item, GPU_WARP>;
    __shared__ typename reduction::TempStorage storage[GPU_THREADS / GPU_WARP];
    item total =
        reduction(storage[threadIdx.x / GPU_WARP]).HeadSegmentedReduce(own, is_head, merge);
    __syncwarp(); /* before the storage is used again */
    return total;
}

GPU_BODY void gpu_reduce_runs(gpu_runs runs, gpu_board_row *board, gpu_merger how)
{
    gpu_hand hand = gpu_hand_of(runs, (int)threadIdx.x);
    bool is_head = hand.is_head || threadIdx.x % GPU_WARP == 0;
    if (how.is_contest) {
        gpu_contender own = {board[0][hand.column].key, board[1][hand.column].integer};
        gpu_contender winner = gpu_total_of_run(
            own, is_head, [](gpu_contender a, gpu_contender b) { return gpu_winner(a, b); });
        if (is_head)
            gpu_post_contender(board, hand.column, winner);
    } else {
        GPU_UNROLLED
        for (int row = 0; row < how.rows; row++) {
            gpu_cell total =
                gpu_total_of_run(board[row][hand.column], is_head, [how](gpu_cell a, gpu_cell b) {
                    return gpu_merged(how.function, a, b);
                });
            if (is_head)
                board[row][hand.column] = total;
        }
    }
    __syncthreads();
}

GPU_BODY void gpu_scan_runs(gpu_runs runs, gpu_cell *row)
{
    using scan = cub::BlockScan<gpu_stretch, GPU_THREADS, cub::BLOCK_SCAN_WARP_SCANS>;
    __shared__ scan::TempStorage storage;
    gpu_hand hand = gpu_hand_of(runs, (int)threadIdx.x);
    gpu_stretch own = {row[hand.column], hand.is_head}, so_far;
    scan(storage).InclusiveScan(own, so_far,
                                [](gpu_stretch a, gpu_stretch b) { return gpu_joined(a, b); });
    row[hand.column] = so_far.sum;
    __syncthreads(); /* which also frees the storage */
}

GPU_BODY void gpu_sort_tickets(gpu_ticket tickets[GPU_PRIVATE][GPU_TICKETS])
{
    using sort = cub::BlockMergeSort<gpu_ticket, GPU_THREADS, GPU_TICKETS>;
    __shared__ sort::TempStorage storage;
    sort(storage).Sort(tickets[0], [](gpu_ticket a, gpu_ticket b) { return gpu_precedes(a, b); });
    __syncthreads();
}

#endif
