/* Gather (TAKE) and scatter (PUT). Both order their operands as PUT does.
 *
 * A bad index is reported, and leaves an offset that TAKE reads as zero and PUT skips. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_INDEX_H
#define TALLOW_CUDA_KERNELS_BODIES_INDEX_H

#include "kernels/bodies/memory.h"

#define GPU_BAD_OFFSET INT64_MIN

GPU_INLINE void add_offsets(const gpu_offset_args *a, gpu_index number)
{
    if (number >= a->walk.total)
        return;
    gpu_offsets at = gpu_locate(&a->walk, number);
    int64_t index =
        (int64_t)gpu_load(a->indices.data, a->indices.dtype, at.of[TL_ADD_OFFSETS_INDICES]);
    int64_t size = a->params.size, *offset = &a->offsets[at.of[TL_ADD_OFFSETS_OUT]];
    if (index < (a->params.wraps ? -size : 0) || index >= size) {
        tl_cuda_report(&a->reporter, index, a->params.dim, size);
        *offset = GPU_BAD_OFFSET;
    } else if (*offset != GPU_BAD_OFFSET) {
        *offset += (index < 0 ? index + size : index) * a->params.stride;
    }
}

GPU_INLINE void take(const gpu_indexed_args *a, gpu_index block, int thread)
{
    gpu_offsets at[GPU_ITEMS];
    int64_t offsets[GPU_ITEMS];
    gpu_word words[GPU_ITEMS] = {{{0}}};
    int valid = gpu_locate_share(at, GPU_ITEMS, &a->walk, block, thread);
    GPU_UNROLLED
    for (int i = 0; i < GPU_ITEMS; i++)
        offsets[i] = a->offsets[at[i].of[TL_PUT_OFFSETS]];
    GPU_UNROLLED
    for (int i = 0; i < GPU_ITEMS; i++)
        if (offsets[i] != GPU_BAD_OFFSET)
            words[i] = gpu_load_word(a->base.data, a->bytes, at[i].of[TL_PUT_BASE] + offsets[i]);
    GPU_UNROLLED
    for (int i = 0; i < GPU_ITEMS; i++)
        if (i < valid)
            gpu_store_word(a->values.data, a->bytes, at[i].of[TL_PUT_VALUES], words[i]);
}

/* False if there is no such position, or its index was bad. */
GPU_INLINE bool find_put(const gpu_indexed_args *a, gpu_index number, int64_t *to, gpu_index *from)
{
    if (number >= (gpu_index)a->walk.total)
        return false;
    gpu_offsets at = gpu_locate(&a->walk, number);
    int64_t offset = a->offsets[at.of[TL_PUT_OFFSETS]];
    if (offset == GPU_BAD_OFFSET)
        return false;
    *to = at.of[TL_PUT_BASE] + offset;
    *from = at.of[TL_PUT_VALUES];
    return true;
}

/* For positions that cannot collide, or that all write one value. */
GPU_INLINE void put(const gpu_indexed_args *a, gpu_index number)
{
    int64_t to;
    gpu_index from;
    if (find_put(a, number, &to, &from))
        gpu_store_word(a->base.data, a->bytes, to, gpu_load_word(a->values.data, a->bytes, from));
}

GPU_INLINE void put_adding(const gpu_indexed_args *a, gpu_index number)
{
    int64_t to;
    gpu_index from;
    if (find_put(a, number, &to, &from))
        gpu_add_atomically((tl_real *)a->base.data + to, ((const tl_real *)a->values.data)[from]);
}

/* A stable sort by these keys groups the colliding positions, in row-major order. */
GPU_INLINE void key_by_destination(const gpu_ordered_put_args *a, gpu_index number)
{
    if (number >= a->indexed.walk.total)
        return;
    int64_t to;
    gpu_index from;
    uint64_t nowhere = UINT64_C(1) << GPU_ELEMENT_INDEX_BITS;
    a->keys[number] = find_put(&a->indexed, number, &to, &from) ? (uint64_t)to % nowhere : nowhere;
    a->numbers[number] = (uint64_t)number;
}

GPU_INLINE void add_element(gpu_operand to, int64_t to_at, gpu_operand from, int64_t from_at)
{
    if (tl_is_floating(to.dtype)) {
        double old = gpu_load_real(to.data, to.dtype, to_at);
        gpu_store_real(to.data, to.dtype, to_at, old + gpu_load_real(from.data, to.dtype, from_at));
    } else {
        uint64_t old = (uint64_t)gpu_load_integer(to.data, to.dtype, to_at);
        uint64_t term = (uint64_t)gpu_load_integer(from.data, to.dtype, from_at);
        gpu_store_integer(to.data, to.dtype, to_at, (int64_t)(old + term));
    }
}

/* Of a group of colliding positions, the first's thread adds them all, or else the last's writes
 * its value. */
GPU_INLINE void put_in_order(const gpu_ordered_put_args *a, gpu_index number)
{
    const gpu_indexed_args *indexed = &a->indexed;
    gpu_offsets slice = gpu_locate(&a->slice, gpu_divmod(&number, &a->slice_size));
    gpu_index count = (gpu_index)indexed->walk.total,
              neighbour = a->accumulates ? number - 1 : number + 1, from;
    if (number >= count ||
        (gpu_is_within(neighbour, count) && a->keys[neighbour] == a->keys[number]))
        return;
    int64_t to;
    for (gpu_index i = number; i < count && a->keys[i] == a->keys[number]; i++) {
        if (!find_put(indexed, (gpu_index)a->numbers[i], &to, &from))
            return;
        if (a->accumulates)
            add_element(indexed->base, to + slice.of[TL_PUT_BASE], indexed->values,
                        from + slice.of[TL_PUT_VALUES]);
        else
            gpu_convert(indexed->base, to + slice.of[TL_PUT_BASE], indexed->values,
                        from + slice.of[TL_PUT_VALUES]);
    }
}

#endif
