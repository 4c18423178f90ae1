/* Combining what the threads of a team have found, always in the same order.
 *
 * Threads leave their cells on a board in shared memory, a row for each kind of cell. Afterwards a
 * team's totals are in the column of its leader. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_TEAMS_H
#define TALLOW_CUDA_KERNELS_BODIES_TEAMS_H

#include "kernel/reduce_formulas.h"
#include "kernels/bodies/memory.h"

typedef gpu_cell gpu_board_row[GPU_THREADS];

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

/* Rows of the unit's kind of number merge by `function`. Or else two rows are a key and an index,
 * and the greater key wins, then the lesser index. */
typedef struct {
    int rows;
    tl_reduce_function function;
    bool is_contest;
} gpu_merger;

GPU_BODY gpu_merger gpu_merging(int rows, tl_reduce_function function)
{
    gpu_merger merger = {rows, function, false};
    return merger;
}

GPU_BODY gpu_cell gpu_merged(tl_reduce_function function, gpu_cell total, gpu_cell more)
{
    if (GPU_IS_INTEGRAL)
        total.integer = tl_reduce_integer(function, total.integer, more.integer);
    else
        total.real = tl_reduce_real(function, total.real, more.real);
    return total;
}

/* `from` is a column whose cells are `stride` apart. */
GPU_BODY void gpu_merge(gpu_board_row *board, int thread, const gpu_cell *from, int stride,
                        gpu_merger how)
{
    if (!how.is_contest) {
        GPU_UNROLLED
        for (int row = 0; row < how.rows; row++)
            board[row][thread] = gpu_merged(how.function, board[row][thread], from[row * stride]);
        return;
    }
    uint64_t key = board[0][thread].key;
    if (from[0].key > key ||
        (from[0].key == key && from[stride].integer < board[1][thread].integer)) {
        board[0][thread] = from[0];
        board[1][thread] = from[stride];
    }
}

/* Over the first `ranks` threads of each team of this block. */
GPU_BODY void gpu_combine_ranks(const gpu_teams *teams, gpu_board_row *board, gpu_merger how,
                                int ranks)
{
    GPU_ROLLED
    for (int distance = 1 << teams->size_bits >> 1; distance > 0; distance /= 2) {
        GPU_EACH_THREAD (thread) {
            gpu_seat seat = gpu_seat_of(teams, 0, thread);
            if (seat.rank < distance && seat.rank + distance < ranks)
                gpu_merge(board, thread, &board[0][thread + distance * seat.rank_stride],
                          GPU_THREADS, how);
        }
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
