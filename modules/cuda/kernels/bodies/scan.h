/* Running sums, and through them the places of nonzero elements. Blocks scan by themselves, since
 * the order of the additions in CUB's scan of a whole device varies from run to run. The sweep's
 * operands are the input, then the output. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_SCAN_H
#define TALLOW_CUDA_KERNELS_BODIES_SCAN_H

#include "kernels/bodies/reduce.h"

GPU_BODY gpu_cell cell_sum(gpu_cell a, gpu_cell b)
{
    return gpu_merged(TL_REDUCE_SUM, a, b);
}

GPU_BODY void write_place(const gpu_nonzero_args *a, int64_t row, gpu_index number)
{
    GPU_ROLLED
    for (int d = a->ndim - 1; d >= 0 && row < a->count; d--)
        ((int64_t *)a->scan.out.data)[row * a->strides[0] + d * a->strides[1]] =
            gpu_peel(&number, &a->shape[d]);
}

typedef struct {
    gpu_cell carry, terms[GPU_ITEMS];
    gpu_offsets at[GPU_ITEMS];
    int existing;
} scan_share;

/* Returns the sum of a thread's terms, which start at `first`. */
GPU_BODY gpu_cell load_scan_share(const gpu_scan_args *a, bool counts,
                                  const gpu_thread_coords *coords, gpu_index first,
                                  scan_share *share)
{
    gpu_offsets line = gpu_locate(&a->sweep.outputs, coords->output);
    int existing = gpu_locate_items(share->at, GPU_ITEMS, line, &a->sweep.terms, first, 1);
    share->existing = coords->is_idle ? 0 : existing;
    gpu_cell sum = cell_of(0);
    GPU_UNROLLED
    for (int i = 0; i < GPU_ITEMS; i++) {
        gpu_index at = share->at[i].of[0];
        gpu_number term = counts ? gpu_load_real(a->in.data, a->in.dtype, at) != 0
                                 : gpu_load(a->in.data, a->in.dtype, at);
        share->terms[i] = cell_of(i < share->existing ? term : 0);
        sum = cell_sum(sum, share->terms[i]);
    }
    return sum;
}

GPU_BODY void store_scan_share(const gpu_scan_args *a, const gpu_nonzero_args *places,
                               gpu_index first, const scan_share *share, gpu_cell sum)
{
    GPU_UNROLLED
    for (int i = 0; i < GPU_ITEMS; i++) {
        sum = cell_sum(sum, share->terms[i]);
        if (i >= share->existing)
            continue;
        if (places) {
            if (share->terms[i].integer)
                write_place(places, sum.integer - 1, first + i);
        } else if (GPU_IS_INTEGRAL) {
            gpu_store_integer(a->out.data, a->out.dtype, share->at[i].of[1], sum.integer);
        } else {
            gpu_store_real(a->out.data, a->out.dtype, share->at[i].of[1], sum.real);
        }
    }
}

/* `places` is NULL for running sums. A chunk is a whole number of the thread groups' tiles. */
GPU_BODY void scan(const gpu_scan_args *a, const gpu_nonzero_args *places, gpu_index block)
{
    GPU_SHARED gpu_shared_row sums;
    scan_share shares[GPU_PRIVATE];
    const gpu_thread_groups *thread_groups = &a->sweep.thread_groups;
    int size = 1 << thread_groups->size_bits, count = GPU_THREADS >> thread_groups->size_bits;
    gpu_index split = gpu_thread_coords_of(thread_groups, block, 0).split,
              begin = split * (gpu_index)a->chunk;
    gpu_index end = gpu_min(begin + (gpu_index)a->chunk, (gpu_index)thread_groups->terms);
    GPU_EACH_THREAD (thread) {
        gpu_cell carry = cell_of(0);
        int thread_group = gpu_thread_coords_of(thread_groups, block, thread).thread_group;
        for (gpu_index earlier = block - split; earlier < block && !a->only_totals; earlier++)
            carry = cell_sum(carry, thread_groups->partials[earlier * count + thread_group]);
        shares[gpu_own(thread)].carry = carry;
    }
    GPU_ROLLED
    for (gpu_index tile = begin; tile < end; tile += size * GPU_ITEMS) {
        GPU_EACH_THREAD (thread) {
            gpu_thread_coords coords = gpu_thread_coords_of(thread_groups, block, thread);
            sums[thread] = load_scan_share(a, places, &coords, tile + coords.rank * GPU_ITEMS,
                                           &shares[gpu_own(thread)]);
        }
        gpu_runs whole_thread_groups = {thread_groups, 0, size};
        gpu_scan_runs(whole_thread_groups, sums);
        GPU_EACH_THREAD (thread) {
            gpu_thread_coords coords = gpu_thread_coords_of(thread_groups, block, thread);
            scan_share *share = &shares[gpu_own(thread)];
            gpu_cell before = coords.rank ? sums[thread - coords.rank_stride] : cell_of(0);
            if (!a->only_totals)
                store_scan_share(a, places, tile + coords.rank * GPU_ITEMS, share,
                                 cell_sum(share->carry, before));
            share->carry =
                cell_sum(share->carry, sums[coords.leader + (size - 1) * coords.rank_stride]);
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
