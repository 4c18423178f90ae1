/* The layout of shared memory for reductions and scans: a row for each accumulator, and a column
 * for each thread. The platform's collectives work on it with the operators here. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_SHARED_MEMORY_H
#define TALLOW_CUDA_KERNELS_BODIES_SHARED_MEMORY_H

#include "kernels/bodies/variant.h"

#include "kernel/reduce_formulas.h"

typedef gpu_accumulator gpu_shared_row[GPU_THREADS];

/* Each row is reduced by `function`, or for an arg-reduction two rows are a gpu_key_index. */
typedef struct {
    int rows;
    tl_reduce_function function;
    bool is_arg_reduce;
} gpu_reduce_op;

GPU_INLINE gpu_reduce_op gpu_reduce_op_of(int rows, tl_reduce_function function)
{
    gpu_reduce_op op = {rows, function, false};
    return op;
}

GPU_INLINE gpu_accumulator gpu_merged(tl_reduce_function function, gpu_accumulator total,
                                      gpu_accumulator more)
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

GPU_INLINE void gpu_store_key_index(gpu_shared_row *smem, int column, gpu_key_index candidate)
{
    smem[0][column].key = candidate.key;
    smem[1][column].integer = candidate.index;
}

GPU_INLINE gpu_key_index gpu_arg_max(gpu_key_index a, gpu_key_index b)
{
    return b.key > a.key || (b.key == a.key && b.index < a.index) ? b : a;
}

/* `column` has accumulators `stride` apart. */
GPU_INLINE void gpu_merge(gpu_shared_row *smem, int into, const gpu_accumulator *column, int stride,
                          gpu_reduce_op how)
{
    if (how.is_arg_reduce) {
        gpu_key_index held = {smem[0][into].key, smem[1][into].integer};
        gpu_key_index other = {column[0].key, column[stride].integer};
        gpu_store_key_index(smem, into, gpu_arg_max(held, other));
        return;
    }
    GPU_UNROLLED
    for (int row = 0; row < how.rows; row++)
        smem[row][into] = gpu_merged(how.function, smem[row][into], column[row * stride]);
}

/* Segmented collectives need each segment in consecutive threads, but a thread group's columns may
 * be interleaved with those of others. So each thread is assigned a column anew, in order of thread
 * group.
 *
 * A thread group's first `count` columns, taken every 2^gap_bits ranks, form a segment. Each of its
 * other columns is a segment by itself. */
typedef struct {
    const gpu_thread_groups *thread_groups;
    int gap_bits, count;
} gpu_segments;

typedef struct {
    int column;
    bool is_head; /* the first of its segment */
} gpu_segment_slot;

GPU_INLINE gpu_segment_slot gpu_segment_slot_of(gpu_segments segments, int thread)
{
    int size_bits = segments.thread_groups->size_bits, mask = (1 << size_bits) - 1;
    int thread_group = thread >> size_bits, turn = thread & mask;
    int rank = (turn << segments.gap_bits & mask) | turn >> (size_bits - segments.gap_bits);
    gpu_segment_slot slot = {segments.thread_groups->is_across
                                 ? rank << (GPU_THREAD_BITS - size_bits) | thread_group
                                 : thread_group << size_bits | rank,
                             turn == 0 || turn >= segments.count};
    return slot;
}

/* An element of a segmented scan: the sum since the last segment head in its range. */
typedef struct {
    gpu_accumulator sum;
    int64_t has_head;
} gpu_segment_sum;

/* Associative, but not commutative. */
GPU_INLINE gpu_segment_sum gpu_joined(gpu_segment_sum earlier, gpu_segment_sum later)
{
    gpu_segment_sum both = {gpu_merged(TL_REDUCE_SUM, earlier.sum, later.sum), earlier.has_head};
    return later.has_head ? later : both;
}

/* An element of a block sort. No two in a block have the same line and index. */
typedef struct {
    uint64_t key;
    int line, index;
} gpu_sort_item;

enum { GPU_SORT_ITEMS = GPU_MAX_BLOCK_SORT / GPU_THREADS }; /* that a thread holds */

GPU_INLINE bool gpu_precedes(gpu_sort_item a, gpu_sort_item b)
{
    return a.line != b.line ? a.line < b.line : a.key != b.key ? a.key < b.key : a.index < b.index;
}

#endif
