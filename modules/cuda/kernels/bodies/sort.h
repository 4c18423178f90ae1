/* Short lines are sorted within a block. Long ones become pairs for the radix sort. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_SORT_H
#define TALLOW_CUDA_KERNELS_BODIES_SORT_H

#include "kernels/bodies/memory.h"
#include "kernels/bodies/shared_memory.h"

GPU_INLINE uint64_t sort_key(const gpu_sort_args *a, gpu_index line, gpu_index i)
{
    int64_t at = gpu_locate(&a->lines, line).of[TL_SELECT_IN] + i * a->steps[TL_SELECT_IN];
    uint64_t key = tl_is_floating(a->in.dtype)
                       ? tl_order_key_of_real(gpu_load_real(a->in.data, a->in.dtype, at))
                       : tl_order_key_of_integer(gpu_load_integer(a->in.data, a->in.dtype, at));
    if (a->in.dtype == TL_U64) /* its bits were in order as they were */
        key ^= UINT64_C(1) << 63;
    return a->descends ? ~key : key;
}

/* Writes the line's element `from`, and that index, at position `to` of the outputs. */
GPU_INLINE void write_selected(const gpu_sort_args *a, gpu_index line, gpu_index to, gpu_index from)
{
    gpu_offsets at = gpu_locate(&a->lines, line);
    gpu_convert(a->values, at.of[TL_SELECT_VALUES] + to * a->steps[TL_SELECT_VALUES], a->in,
                at.of[TL_SELECT_IN] + from * a->steps[TL_SELECT_IN]);
    ((int64_t *)a->indices.data)[at.of[TL_SELECT_INDICES] + to * a->steps[TL_SELECT_INDICES]] =
        from;
}

/* A block takes as many whole lines as fit. Unused items get later line numbers, to sort last. */
GPU_INLINE void sort_in_block(const gpu_sort_args *a, gpu_index block)
{
    gpu_sort_item sort_items[GPU_PRIVATE][GPU_SORT_ITEMS];
    gpu_index first_line = block * a->lines_in_block;
    gpu_index lines = gpu_min(a->lines_in_block, (gpu_index)a->lines.total - first_line);
    GPU_EACH_THREAD (thread) {
        GPU_UNROLLED
        for (int n = 0; n < GPU_SORT_ITEMS; n++) {
            gpu_index line = n * GPU_THREADS + thread, i = gpu_divmod(&line, &a->length);
            gpu_sort_item sort_item = {line < lines ? sort_key(a, first_line + line, i) : 0,
                                       (int)line, (int)i};
            sort_items[gpu_own(thread)][n] = sort_item;
        }
    }
    gpu_sort_items(sort_items);
    GPU_EACH_THREAD (thread) {
        GPU_UNROLLED
        for (int n = 0; n < GPU_SORT_ITEMS; n++) {
            gpu_index line = thread * GPU_SORT_ITEMS + n, i = gpu_divmod(&line, &a->length);
            if (line < lines && i < a->wanted.value)
                write_selected(a, first_line + line, i, sort_items[gpu_own(thread)][n].index);
        }
    }
}

GPU_INLINE void key_by_value(const gpu_sort_args *a, gpu_index number)
{
    gpu_index line = number, i = gpu_divmod(&line, &a->length);
    if (line >= a->lines.total)
        return;
    a->keys[number] = sort_key(a, line, i);
    a->numbers[number] = (uint64_t)number;
}

GPU_INLINE void key_by_line(const gpu_sort_args *a, gpu_index number)
{
    if (number < a->lines.total * a->length.value)
        a->keys[number] = (uint64_t)gpu_divide((gpu_index)a->numbers[number], &a->length);
}

GPU_INLINE void gather_sorted(const gpu_sort_args *a, gpu_index number)
{
    gpu_index line = number, i = gpu_divmod(&line, &a->wanted),
              start = line * (gpu_index)a->length.value;
    if (line < a->lines.total)
        write_selected(a, line, i, (gpu_index)a->numbers[start + i] - start);
}

#endif
