/* The shared memory in which threads leave their cells, a row for each kind of cell and a
 * column for each thread. The machine's collectives work on it, by the rules here. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_SHARED_MEMORY_H
#define TALLOW_CUDA_KERNELS_BODIES_SHARED_MEMORY_H

#include "kernels/bodies/unit.h"

#include "kernel/reduce_formulas.h"

typedef gpu_cell gpu_shared_row[GPU_THREADS];

/* Rows of the unit's kind of number merge by `function`. Or else two rows are a gpu_key_index. */
typedef struct {
    int rows;
    tl_reduce_function function;
    bool is_arg_reduce;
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
} gpu_key_index;

GPU_BODY void gpu_store_key_index(gpu_shared_row *smem, int column, gpu_key_index candidate)
{
    smem[0][column].key = candidate.key;
    smem[1][column].integer = candidate.index;
}

GPU_BODY gpu_key_index gpu_arg_max(gpu_key_index a, gpu_key_index b)
{
    return b.key > a.key || (b.key == a.key && b.index < a.index) ? b : a;
}

/* `column` has cells `stride` apart. */
GPU_BODY void gpu_merge(gpu_shared_row *smem, int into, const gpu_cell *column, int stride,
                        gpu_merger how)
{
    if (how.is_arg_reduce) {
        gpu_key_index held = {smem[0][into].key, smem[1][into].integer};
        gpu_key_index rival = {column[0].key, column[stride].integer};
        gpu_store_key_index(smem, into, gpu_arg_max(held, rival));
        return;
    }
    GPU_UNROLLED
    for (int row = 0; row < how.rows; row++)
        smem[row][into] = gpu_merged(how.function, smem[row][into], column[row * stride]);
}

/* Collectives work on runs of neighbouring threads, but a thread group's columns need not be
 * neighbours. So they deal the columns out anew, one to each thread, thread group after thread
 * group.
 *
 * A thread group's first `count` columns, taken every 2^gap_bits ranks, make a run. Each of its
 * other columns is a run by itself. */
typedef struct {
    const gpu_thread_groups *thread_groups;
    int gap_bits, count;
} gpu_runs;

typedef struct {
    int column;
    bool is_head; /* the first of its run */
} gpu_run_slot;

GPU_BODY gpu_run_slot gpu_run_slot_of(gpu_runs runs, int thread)
{
    int size_bits = runs.thread_groups->size_bits, mask = (1 << size_bits) - 1;
    int thread_group = thread >> size_bits, turn = thread & mask;
    int rank = (turn << runs.gap_bits & mask) | turn >> (size_bits - runs.gap_bits);
    gpu_run_slot slot = {runs.thread_groups->is_across
                             ? rank << (GPU_THREAD_BITS - size_bits) | thread_group
                             : thread_group << size_bits | rank,
                         turn == 0 || turn >= runs.count};
    return slot;
}

/* The sum of some neighbours' cells, from the last head among them. */
typedef struct {
    gpu_cell sum;
    int64_t has_head;
} gpu_segment_sum;

/* Associative, but not commutative. */
GPU_BODY gpu_segment_sum gpu_joined(gpu_segment_sum earlier, gpu_segment_sum later)
{
    gpu_segment_sum both = {gpu_merged(TL_REDUCE_SUM, earlier.sum, later.sum), earlier.has_head};
    return later.has_head ? later : both;
}

/* An element on its way through a block's sort. No two of a block have the same line and index. */
typedef struct {
    uint64_t key;
    int line, index;
} gpu_sort_item;

enum { GPU_SORT_ITEMS = GPU_MAX_BLOCK_SORT / GPU_THREADS }; /* that a thread holds */

GPU_BODY bool gpu_precedes(gpu_sort_item a, gpu_sort_item b)
{
    return a.line != b.line ? a.line < b.line : a.key != b.key ? a.key < b.key : a.index < b.index;
}

#endif
