/* Prefix sums, and from them the indices of nonzero elements. Only block scans are used, since the
 * order of additions in CUB's device scan varies from run to run. The operands are the input, then
 * the output. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_SCAN_H
#define TALLOW_CUDA_KERNELS_BODIES_SCAN_H

#include "kernels/bodies/reduce.h"

GPU_INLINE gpu_accumulator accumulator_sum(gpu_accumulator a, gpu_accumulator b)
{
    return gpu_merged(TL_REDUCE_SUM, a, b);
}

GPU_INLINE void write_indices(const gpu_nonzero_args *a, int64_t row, gpu_index number)
{
    GPU_ROLLED
    for (int d = a->ndim - 1; d >= 0 && row < a->count; d--)
        ((int64_t *)a->scan.out.data)[row * a->strides[0] + d * a->strides[1]] =
            gpu_divmod(&number, &a->shape[d]);
}

typedef struct {
    gpu_accumulator carry, terms[GPU_ITEMS];
    gpu_offsets at[GPU_ITEMS];
    int valid;
} scan_share;

/* Returns the sum of a thread's terms, which start at `first`. */
GPU_INLINE gpu_accumulator load_scan_share(const gpu_scan_args *a, bool counts,
                                           const gpu_thread_coords *coords, gpu_index first,
                                           scan_share *share)
{
    gpu_offsets line = gpu_locate(&a->nest.outputs, coords->output);
    int valid = gpu_locate_items(share->at, GPU_ITEMS, line, &a->nest.terms, first, 1);
    share->valid = coords->is_idle ? 0 : valid;
    gpu_accumulator sum = accumulator_of(0);
    GPU_UNROLLED
    for (int i = 0; i < GPU_ITEMS; i++) {
        gpu_index at = share->at[i].of[0];
        gpu_number term = counts ? gpu_load_real(a->in.data, a->in.dtype, at) != 0
                                 : gpu_load(a->in.data, a->in.dtype, at);
        share->terms[i] = accumulator_of(i < share->valid ? term : 0);
        sum = accumulator_sum(sum, share->terms[i]);
    }
    return sum;
}

GPU_INLINE void store_scan_share(const gpu_scan_args *a, const gpu_nonzero_args *nonzero,
                                 gpu_index first, const scan_share *share, gpu_accumulator sum)
{
    GPU_UNROLLED
    for (int i = 0; i < GPU_ITEMS; i++) {
        sum = accumulator_sum(sum, share->terms[i]);
        if (i >= share->valid)
            continue;
        if (nonzero) {
            if (share->terms[i].integer)
                write_indices(nonzero, sum.integer - 1, first + i);
        } else if (GPU_IS_INTEGRAL) {
            gpu_store_integer(a->out.data, a->out.dtype, share->at[i].of[1], sum.integer);
        } else {
            gpu_store_real(a->out.data, a->out.dtype, share->at[i].of[1], sum.real);
        }
    }
}

/* `nonzero` is NULL for running sums. A chunk is a whole number of the thread groups' tiles. */
GPU_INLINE void scan(const gpu_scan_args *a, const gpu_nonzero_args *nonzero, gpu_index block)
{
    GPU_SHARED gpu_shared_row sums;
    scan_share shares[GPU_PRIVATE];
    const gpu_thread_groups *thread_groups = &a->nest.thread_groups;
    int size = 1 << thread_groups->size_bits, count = GPU_THREADS >> thread_groups->size_bits;
    gpu_index split = gpu_thread_coords_of(thread_groups, block, 0).split,
              begin = split * (gpu_index)a->chunk;
    gpu_index end = gpu_min(begin + (gpu_index)a->chunk, (gpu_index)thread_groups->terms);
    GPU_EACH_THREAD (thread) {
        gpu_accumulator carry = accumulator_of(0);
        int thread_group = gpu_thread_coords_of(thread_groups, block, thread).thread_group;
        for (gpu_index earlier = block - split; earlier < block && !a->only_totals; earlier++)
            carry = accumulator_sum(carry, thread_groups->partials[earlier * count + thread_group]);
        shares[gpu_own(thread)].carry = carry;
    }
    GPU_ROLLED
    for (gpu_index tile = begin; tile < end; tile += size * GPU_ITEMS) {
        GPU_EACH_THREAD (thread) {
            gpu_thread_coords coords = gpu_thread_coords_of(thread_groups, block, thread);
            sums[thread] = load_scan_share(a, nonzero, &coords, tile + coords.rank * GPU_ITEMS,
                                           &shares[gpu_own(thread)]);
        }
        gpu_segments whole_thread_groups = {thread_groups, 0, size};
        gpu_scan_segments(whole_thread_groups, sums);
        GPU_EACH_THREAD (thread) {
            gpu_thread_coords coords = gpu_thread_coords_of(thread_groups, block, thread);
            scan_share *share = &shares[gpu_own(thread)];
            gpu_accumulator before =
                coords.rank ? sums[thread - coords.rank_stride] : accumulator_of(0);
            if (!a->only_totals)
                store_scan_share(a, nonzero, tile + coords.rank * GPU_ITEMS, share,
                                 accumulator_sum(share->carry, before));
            share->carry = accumulator_sum(share->carry,
                                           sums[coords.leader + (size - 1) * coords.rank_stride]);
        }
    }
    GPU_EACH_THREAD (thread) {
        gpu_thread_coords coords = gpu_thread_coords_of(thread_groups, block, thread);
        if (a->only_totals && coords.rank == 0)
            thread_groups->partials[block * count + coords.thread_group] =
                shares[gpu_own(thread)].carry;
    }
}

#endif
