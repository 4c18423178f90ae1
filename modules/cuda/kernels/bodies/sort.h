/* Short lines are sorted within a block. Long ones become pairs for the radix sort. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_SORT_H
#define TALLOW_CUDA_KERNELS_BODIES_SORT_H

#include "kernel/reduce_formulas.h"
#include "kernels/bodies/memory.h"

GPU_BODY uint64_t sort_key(const gpu_sort_args *a, gpu_index line, gpu_index i)
{
    int64_t at = gpu_locate(&a->lines, line).of[2] + i * a->steps[2];
    uint64_t key = a->in.dtype >= TL_F16
                       ? tl_order_key_of_real(gpu_load_real(a->in.data, a->in.dtype, at))
                       : tl_order_key_of_integer(gpu_load_integer(a->in.data, a->in.dtype, at));
    return a->descends ? ~key : key;
}

/* Writes the line's element `from`, and that index, at position `to` of the outputs. */
GPU_BODY void choose(const gpu_sort_args *a, gpu_index line, gpu_index to, gpu_index from)
{
    gpu_offsets at = gpu_locate(&a->lines, line);
    gpu_convert(a->values, at.of[0] + to * a->steps[0], a->in, at.of[2] + from * a->steps[2]);
    ((int64_t *)a->indices.data)[at.of[1] + to * a->steps[1]] = from;
}

GPU_BODY void order_slots(uint64_t *keys, uint16_t *indices, int low, int high)
{
    uint64_t key = keys[low];
    uint16_t index = indices[low];
    if (key < keys[high] || (key == keys[high] && index < indices[high]))
        return;
    keys[low] = keys[high];
    keys[high] = key;
    indices[low] = indices[high];
    indices[high] = index;
}

/* A bitonic network, which is stable because indices break ties. Each merge starts by comparing
 * mirrored slots, so that all comparisons point the same way. */
GPU_BODY void sort_in_block(const gpu_sort_args *a, gpu_index block)
{
    GPU_SHARED uint64_t keys[GPU_LONGEST_BLOCK_SORT];
    GPU_SHARED uint16_t indices[GPU_LONGEST_BLOCK_SORT];
    int padded = 1 << a->padded_bits, slots = padded << a->line_bits;
    gpu_index first_line = block << a->line_bits;
    GPU_EACH_THREAD (thread) {
        for (int slot = thread; slot < slots; slot += GPU_THREADS) {
            gpu_index line = first_line + (slot >> a->padded_bits), i = slot & (padded - 1);
            keys[slot] =
                line < a->lines.total && i < a->length.value ? sort_key(a, line, i) : UINT64_MAX;
            indices[slot] = (uint16_t)i;
        }
    }
    for (int run = 2; run <= padded; run *= 2) {
        for (int distance = run / 2; distance > 0; distance /= 2) {
            GPU_EACH_THREAD (thread) {
                for (int pair = thread; pair < slots / 2; pair += GPU_THREADS) {
                    int low = 2 * pair - (pair & (distance - 1));
                    order_slots(keys, indices, low,
                                low ^ (distance == run / 2 ? run - 1 : distance));
                }
            }
        }
    }
    GPU_EACH_THREAD (thread) {
        for (int slot = thread; slot < slots; slot += GPU_THREADS) {
            gpu_index line = first_line + (slot >> a->padded_bits), i = slot & (padded - 1);
            if (line < a->lines.total && i < a->wanted.value)
                choose(a, line, i, indices[slot]);
        }
    }
}

GPU_BODY void key_by_value(const gpu_sort_args *a, gpu_index number)
{
    gpu_index line = number, i = gpu_peel(&line, &a->length);
    if (line >= a->lines.total)
        return;
    a->keys[number] = sort_key(a, line, i);
    a->numbers[number] = (uint64_t)number;
}

GPU_BODY void key_by_line(const gpu_sort_args *a, gpu_index number)
{
    if (number < a->lines.total * a->length.value)
        a->keys[number] = (uint64_t)gpu_divide((gpu_index)a->numbers[number], &a->length);
}

GPU_BODY void gather_sorted(const gpu_sort_args *a, gpu_index number)
{
    gpu_index line = number, i = gpu_peel(&line, &a->wanted),
              start = line * (gpu_index)a->length.value;
    if (line < a->lines.total)
        choose(a, line, i, (gpu_index)a->numbers[start + i] - start);
}

#endif
