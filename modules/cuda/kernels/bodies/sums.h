/* Merges the pairs of sums that threads have made of a loop nest's terms, in double and in a fixed
 * order.
 *
 * An output tile has up to GPU_THREADS slots: one for each thread group, or for each of its lanes
 * if a word holds several outputs. Shared memory is [ranks][slots], so that adding one half of it
 * to the other merges every slot at once. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_SUMS_H
#define TALLOW_CUDA_KERNELS_BODIES_SUMS_H

#include "kernels/bodies/thread_groups.h"
#include "kernels/bodies/words.h"

enum { GPU_SHARED_SUMS = GPU_THREADS * GPU_VARIANT_LANES };

GPU_INLINE gpu_sums gpu_sums_added(gpu_sums a, gpu_sums b)
{
    gpu_sums total = {a.first + b.first, a.second + b.second};
    return total;
}

GPU_INLINE bool gpu_has_outputs_in_lanes(const gpu_loop_nest *nest, int width)
{
    return width > 1 && nest->packing == GPU_PACKED_OUTPUTS;
}

GPU_INLINE int gpu_thread_group_bits(const gpu_loop_nest *nest)
{
    return GPU_THREAD_BITS - nest->thread_groups.size_bits;
}

GPU_INLINE int gpu_slot_count(const gpu_loop_nest *nest, int width)
{
    return (gpu_has_outputs_in_lanes(nest, width) ? width : 1) << gpu_thread_group_bits(nest);
}

GPU_INLINE int gpu_slot_of(const gpu_loop_nest *nest, const gpu_thread_coords *coords, int lane,
                           int width)
{
    return (gpu_has_outputs_in_lanes(nest, width) ? lane << gpu_thread_group_bits(nest) : 0) +
           coords->thread_group;
}

/* The offsets of a slot's output. False if it has none. */
GPU_INLINE bool gpu_locate_slot(const gpu_loop_nest *nest, gpu_index block, int slot, int width,
                                gpu_offsets *at)
{
    int bits = gpu_thread_group_bits(nest);
    gpu_index output =
        (gpu_divide(block, &nest->thread_groups.splits) << bits) + (slot & ((1 << bits) - 1));
    if (slot >= gpu_slot_count(nest, width) || output >= (gpu_index)nest->outputs.total)
        return false;
    *at = gpu_locate(&nest->outputs, output);
    GPU_UNROLLED
    for (int k = 0; k < GPU_MAX_OPERANDS; k++)
        at->of[k] += (slot >> bits) * ((gpu_index)nest->outputs.axes[0].strides[k] / width);
    return true;
}

/* Every thread leaves the sums of its lanes. */
GPU_INLINE void gpu_share_sums(const gpu_loop_nest *nest, const gpu_thread_coords *coords,
                               const gpu_sums *lanes, gpu_sums *smem, int width)
{
    gpu_sums *row = smem + coords->rank * gpu_slot_count(nest, width);
    if (gpu_has_outputs_in_lanes(nest, width)) {
        GPU_UNROLLED
        for (int lane = 0; lane < width; lane++)
            row[gpu_slot_of(nest, coords, lane, width)] = lanes[lane];
        return;
    }
    gpu_sums total = lanes[0];
    GPU_UNROLLED
    for (int lane = 1; lane < width; lane++)
        total = gpu_sums_added(total, lanes[lane]);
    row[coords->thread_group] = total;
}

GPU_INLINE void gpu_fold_sums(gpu_sums *smem, int slots)
{
    GPU_ROLLED
    for (int half = GPU_THREADS / 2; half >= slots; half /= 2) {
        GPU_EACH_THREAD (thread) {
            if (thread < half)
                smem[thread] = gpu_sums_added(smem[thread], smem[thread + half]);
        }
    }
}

/* Of every GPU_THREADS-th of `count` partial sums. The loads are batched, since the GPU idles while
 * one block does this. */
GPU_INLINE gpu_sums gpu_sum_partials(const gpu_sums *partials, int first, int count)
{
    enum { BATCH = 16 };
    gpu_sums total = {0, 0};
    GPU_ROLLED
    for (; first < count; first += BATCH * GPU_THREADS) {
        gpu_sums batch[BATCH];
        GPU_UNROLLED
        for (int i = 0; i < BATCH; i++)
            batch[i] = partials[gpu_min(first + i * GPU_THREADS, count - 1)];
        GPU_UNROLLED
        for (int i = 0; i < BATCH; i++)
            if (first + i * GPU_THREADS < count)
                total = gpu_sums_added(total, batch[i]);
    }
    return total;
}

/* True in the last block of each output tile to finish, where `smem[slot]` is then a total. */
GPU_INLINE bool gpu_merge_sums(const gpu_loop_nest *nest, gpu_index block, gpu_sums *smem,
                               int width)
{
    int slots = gpu_slot_count(nest, width), splits = (int)nest->thread_groups.splits.value;
    if (gpu_has_outputs_in_lanes(nest, width)) {
        GPU_EACH_THREAD (thread) {
            gpu_sums total = smem[thread];
            GPU_UNROLLED
            for (int i = 1; i < width; i++)
                total = gpu_sums_added(total, smem[thread + i * GPU_THREADS]);
            smem[thread] = total;
        }
    }
    gpu_fold_sums(smem, slots);
    if (splits == 1)
        return true;
    gpu_sums *partials = (gpu_sums *)nest->thread_groups.partials;
    gpu_index tile = gpu_divide(block, &nest->thread_groups.splits);
    GPU_EACH_THREAD (thread) {
        if (thread < slots)
            partials[block * slots + thread] = smem[thread];
    }
    if (!gpu_arrives_last(tile, splits))
        return false;
    GPU_EACH_THREAD (thread) {
        smem[thread] = gpu_sum_partials(partials + tile * splits * slots, thread, splits * slots);
    }
    gpu_fold_sums(smem, slots);
    return true;
}

#endif
