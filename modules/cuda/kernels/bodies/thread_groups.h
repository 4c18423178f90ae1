/* Combining what the threads of a team have left on the board, always in the same order. Afterwards
 * a team's totals are in the column of its leader. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_THREAD_GROUPS_H
#define TALLOW_CUDA_KERNELS_BODIES_THREAD_GROUPS_H

#include "kernels/bodies/memory.h"
#include "kernels/bodies/shared_memory.h"

/* A thread's place among the teams. It takes terms first, first + step, ... */
typedef struct {
    gpu_index output, split, first, step;
    int team, rank, leader, rank_stride; /* the last two are in threads */
    bool is_idle;                        /* its output is past the end, and it has no terms */
} gpu_seat;

GPU_BODY gpu_seat gpu_seat_of(const gpu_teams *teams, gpu_index block, int thread)
{
    int size_bits = teams->size_bits, team_bits = GPU_THREAD_BITS - size_bits;
    gpu_seat seat;
    seat.team = teams->is_across ? thread & ((1 << team_bits) - 1) : thread >> size_bits;
    seat.rank = teams->is_across ? thread >> team_bits : thread & ((1 << size_bits) - 1);
    seat.rank_stride = teams->is_across ? 1 << team_bits : 1;
    seat.leader = thread - seat.rank * seat.rank_stride;
    seat.split = gpu_peel(&block, &teams->splits);
    seat.output = (block << team_bits) + seat.team;
    seat.is_idle = seat.output >= (gpu_index)teams->outputs;
    seat.output = seat.is_idle ? 0 : seat.output;
    seat.first = seat.is_idle ? (gpu_index)teams->terms : (seat.split << size_bits) + seat.rank;
    seat.step = (gpu_index)teams->splits.value << size_bits;
    return seat;
}

GPU_BODY bool gpu_leads(const gpu_seat *seat)
{
    return seat->rank == 0 && !seat->is_idle;
}

/* Over the first `ranks` threads of each team of this block: within warps, and then among the heads
 * of a team's warps. */
GPU_BODY void gpu_combine_ranks(const gpu_teams *teams, gpu_board_row *board, gpu_merger how,
                                int ranks)
{
    int last = (int)gpu_lesser(ranks, 1 << teams->size_bits) - 1;
    GPU_ROLLED
    for (int gap_bits = 0; last >> gap_bits > 0; gap_bits += GPU_WARP_BITS) {
        gpu_runs runs = {teams, gap_bits, (last >> gap_bits) + 1};
        gpu_reduce_runs(runs, board, how);
    }
}

GPU_BODY void gpu_combine_in_block(const gpu_teams *teams, gpu_board_row *board, gpu_merger how)
{
    gpu_combine_ranks(teams, board, how, GPU_THREADS);
}

/* Also over the splits. True in the one block of each group that ends with the totals. */
GPU_BODY bool gpu_combine(const gpu_teams *teams, gpu_index block, gpu_board_row *board,
                          gpu_merger how)
{
    gpu_combine_in_block(teams, board, how);
    int splits = (int)teams->splits.value, size = 1 << teams->size_bits,
        count = GPU_THREADS >> teams->size_bits;
    if (splits == 1)
        return true;
    gpu_index group = gpu_divide(block, &teams->splits);
    gpu_cell *partials = teams->partials + group * splits * how.rows * count;
    GPU_EACH_THREAD (thread) {
        gpu_seat seat = gpu_seat_of(teams, block, thread);
        for (int row = 0; row < how.rows && seat.rank == 0; row++)
            partials[(seat.split * how.rows + row) * count + seat.team] = board[row][thread];
    }
    if (!gpu_arrives_last(group, splits))
        return false;
    GPU_EACH_THREAD (thread) {
        gpu_seat seat = gpu_seat_of(teams, block, thread);
        for (int row = 0; row < how.rows && seat.rank < splits; row++)
            board[row][thread] = partials[(seat.rank * how.rows + row) * count + seat.team];
        GPU_ROLLED
        for (int split = seat.rank + size; split < splits; split += size)
            gpu_merge(board, thread, &partials[split * how.rows * count + seat.team], count, how);
    }
    gpu_combine_ranks(teams, board, how, splits);
    return true;
}

/* The outputs that a thread's lanes stand for, and how far apart they are in operand `k`. */
GPU_BODY int gpu_output_lanes(const gpu_sweep *sweep, int width)
{
    return width > 1 && sweep->packing == GPU_PACKED_OUTPUTS ? GPU_PACK : 1;
}

GPU_BODY gpu_index gpu_lane_stride(const gpu_sweep *sweep, int k)
{
    bool is_packed = sweep->packing == GPU_PACKED_OUTPUTS;
    return is_packed ? (gpu_index)sweep->outputs.axes[0].strides[k] / GPU_PACK : 0;
}

/* Where the lanes hold terms of one output, gathers them in the first. */
GPU_BODY void gpu_fold_lanes(const gpu_sweep *sweep, gpu_cell *lanes, int width,
                             tl_reduce_function function)
{
    if (sweep->packing != GPU_PACKED_TERMS)
        return;
    GPU_UNROLLED
    for (int lane = 1; lane < width; lane++)
        lanes[0] = gpu_merged(function, lanes[0], lanes[lane]);
}

#endif
