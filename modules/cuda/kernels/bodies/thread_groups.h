/* Reduces the partial results that each thread group has written to shared memory, in a fixed
 * order. Its totals end in the column of its leader. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_THREAD_GROUPS_H
#define TALLOW_CUDA_KERNELS_BODIES_THREAD_GROUPS_H

#include "kernels/bodies/memory.h"
#include "kernels/bodies/shared_memory.h"

/* A thread's coordinates. It takes terms first, first + step, ... */
typedef struct {
    gpu_index output, split, first, step;
    int thread_group, rank, leader, rank_stride; /* the last two are in threads */
    bool is_idle; /* its output is past the end, and it has no terms */
} gpu_thread_coords;

GPU_INLINE gpu_thread_coords gpu_thread_coords_of(const gpu_thread_groups *thread_groups,
                                                  gpu_index block, int thread)
{
    int size_bits = thread_groups->size_bits, thread_group_bits = GPU_THREAD_BITS - size_bits;
    gpu_thread_coords coords;
    coords.thread_group =
        thread_groups->is_across ? thread & ((1 << thread_group_bits) - 1) : thread >> size_bits;
    coords.rank =
        thread_groups->is_across ? thread >> thread_group_bits : thread & ((1 << size_bits) - 1);
    coords.rank_stride = thread_groups->is_across ? 1 << thread_group_bits : 1;
    coords.leader = thread - coords.rank * coords.rank_stride;
    coords.split = gpu_divmod(&block, &thread_groups->splits);
    coords.output = (block << thread_group_bits) + coords.thread_group;
    coords.is_idle = coords.output >= (gpu_index)thread_groups->outputs;
    coords.output = coords.is_idle ? 0 : coords.output;
    coords.first = coords.is_idle ? (gpu_index)thread_groups->terms
                                  : (coords.split << size_bits) + coords.rank;
    coords.step = (gpu_index)thread_groups->splits.value << size_bits;
    return coords;
}

GPU_INLINE bool gpu_is_leader(const gpu_thread_coords *coords)
{
    return coords->rank == 0 && !coords->is_idle;
}

/* Over the first `ranks` threads of each thread group of this block: within warps, and then among
 * the heads of a thread group's warps. */
GPU_INLINE void gpu_combine_ranks(const gpu_thread_groups *thread_groups, gpu_shared_row *smem,
                                  gpu_reduce_op how, int ranks)
{
    int last = (int)gpu_min(ranks, 1 << thread_groups->size_bits) - 1;
    GPU_ROLLED
    for (int gap_bits = 0; last >> gap_bits > 0; gap_bits += GPU_WARP_BITS) {
        gpu_segments segments = {thread_groups, gap_bits, (last >> gap_bits) + 1};
        gpu_reduce_segments(segments, smem, how);
    }
}

GPU_INLINE void gpu_combine_in_block(const gpu_thread_groups *thread_groups, gpu_shared_row *smem,
                                     gpu_reduce_op how)
{
    gpu_combine_ranks(thread_groups, smem, how, GPU_THREADS);
}

/* Also reduces over the splits. True in the last block of each output tile to finish, which holds
 * the totals. */
GPU_INLINE bool gpu_combine(const gpu_thread_groups *thread_groups, gpu_index block,
                            gpu_shared_row *smem, gpu_reduce_op how)
{
    gpu_combine_in_block(thread_groups, smem, how);
    int splits = (int)thread_groups->splits.value, size = 1 << thread_groups->size_bits,
        count = GPU_THREADS >> thread_groups->size_bits;
    if (splits == 1)
        return true;
    gpu_index group = gpu_divide(block, &thread_groups->splits);
    gpu_accumulator *partials = thread_groups->partials + group * splits * how.rows * count;
    GPU_EACH_THREAD (thread) {
        gpu_thread_coords coords = gpu_thread_coords_of(thread_groups, block, thread);
        for (int row = 0; row < how.rows && coords.rank == 0; row++)
            partials[(coords.split * how.rows + row) * count + coords.thread_group] =
                smem[row][thread];
    }
    if (!gpu_arrives_last(group, splits))
        return false;
    GPU_EACH_THREAD (thread) {
        gpu_thread_coords coords = gpu_thread_coords_of(thread_groups, block, thread);
        for (int row = 0; row < how.rows && coords.rank < splits; row++)
            smem[row][thread] =
                partials[(coords.rank * how.rows + row) * count + coords.thread_group];
        GPU_ROLLED
        for (int split = coords.rank + size; split < splits; split += size)
            gpu_merge(smem, thread, &partials[split * how.rows * count + coords.thread_group],
                      count, how);
    }
    gpu_combine_ranks(thread_groups, smem, how, splits);
    return true;
}

/* How many outputs a thread's lanes hold, and their stride in operand `k`. */
GPU_INLINE int gpu_output_lanes(const gpu_loop_nest *nest, int width)
{
    return width > 1 && nest->packing == GPU_PACKED_OUTPUTS ? GPU_PACK : 1;
}

GPU_INLINE gpu_index gpu_lane_stride(const gpu_loop_nest *nest, int k)
{
    bool is_packed = nest->packing == GPU_PACKED_OUTPUTS;
    return is_packed ? (gpu_index)nest->outputs.axes[0].strides[k] / GPU_PACK : 0;
}

/* If the lanes hold terms of one output, reduces them into lane 0. */
GPU_INLINE void gpu_fold_lanes(const gpu_loop_nest *nest, gpu_accumulator *lanes, int width,
                               tl_reduce_function function)
{
    if (nest->packing != GPU_PACKED_TERMS)
        return;
    GPU_UNROLLED
    for (int lane = 1; lane < width; lane++)
        lanes[0] = gpu_merged(function, lanes[0], lanes[lane]);
}

#endif
