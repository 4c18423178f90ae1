/* The board in shared memory on which threads leave their cells, a row for each kind of cell and a
 * column for each thread. The machine's collectives work on it, by the rules here. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_SHARED_MEMORY_H
#define TALLOW_CUDA_KERNELS_BODIES_SHARED_MEMORY_H

#include "kernels/bodies/unit.h"

#include "kernel/reduce_formulas.h"

typedef gpu_cell gpu_board_row[GPU_THREADS];

/* Rows of the unit's kind of number merge by `function`. Or else two rows are a gpu_contender. */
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

typedef struct {
    uint64_t key;
    int64_t index;
} gpu_contender;

GPU_BODY void gpu_post_contender(gpu_board_row *board, int column, gpu_contender contender)
{
    board[0][column].key = contender.key;
    board[1][column].integer = contender.index;
}

GPU_BODY gpu_contender gpu_winner(gpu_contender a, gpu_contender b)
{
    return b.key > a.key || (b.key == a.key && b.index < a.index) ? b : a;
}

/* `column` has cells `stride` apart. */
GPU_BODY void gpu_merge(gpu_board_row *board, int into, const gpu_cell *column, int stride,
                        gpu_merger how)
{
    if (how.is_contest) {
        gpu_contender held = {board[0][into].key, board[1][into].integer};
        gpu_contender rival = {column[0].key, column[stride].integer};
        gpu_post_contender(board, into, gpu_winner(held, rival));
        return;
    }
    GPU_UNROLLED
    for (int row = 0; row < how.rows; row++)
        board[row][into] = gpu_merged(how.function, board[row][into], column[row * stride]);
}

/* Collectives work on runs of neighbouring threads, but a team's columns need not be neighbours. So
 * they deal the columns out anew, one to each thread, team after team.
 *
 * A team's first `count` columns, taken every 2^gap_bits ranks, make a run. Each of its other
 * columns is a run by itself. */
typedef struct {
    const gpu_teams *teams;
    int gap_bits, count;
} gpu_runs;

typedef struct {
    int column;
    bool is_head; /* the first of its run */
} gpu_hand;

GPU_BODY gpu_hand gpu_hand_of(gpu_runs runs, int thread)
{
    int size_bits = runs.teams->size_bits, mask = (1 << size_bits) - 1;
    int team = thread >> size_bits, turn = thread & mask;
    int rank = (turn << runs.gap_bits & mask) | turn >> (size_bits - runs.gap_bits);
    gpu_hand hand = {runs.teams->is_across ? rank << (GPU_THREAD_BITS - size_bits) | team
                                           : team << size_bits | rank,
                     turn == 0 || turn >= runs.count};
    return hand;
}

/* The sum of some neighbours' cells, from the last head among them. */
typedef struct {
    gpu_cell sum;
    int64_t has_head;
} gpu_stretch;

/* Associative, but not commutative. */
GPU_BODY gpu_stretch gpu_joined(gpu_stretch earlier, gpu_stretch later)
{
    gpu_stretch both = {gpu_merged(TL_REDUCE_SUM, earlier.sum, later.sum), earlier.has_head};
    return later.has_head ? later : both;
}

/* An element on its way through a block's sort. No two of a block have the same line and index. */
typedef struct {
    uint64_t key;
    int line, index;
} gpu_ticket;

enum { GPU_TICKETS = GPU_LONGEST_BLOCK_SORT / GPU_THREADS }; /* that a thread holds */

GPU_BODY bool gpu_precedes(gpu_ticket a, gpu_ticket b)
{
    return a.line != b.line ? a.line < b.line : a.key != b.key ? a.key < b.key : a.index < b.index;
}

#endif
