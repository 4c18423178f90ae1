/* Indexing by tensors. A pick's operands are the base, the values and the offsets.
 *
 * A bad index is reported, and leaves an offset that TAKE reads as zero and PUT passes over. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_INDEX_H
#define TALLOW_CUDA_KERNELS_BODIES_INDEX_H

#include "kernels/bodies/memory.h"

#define GPU_BAD_OFFSET INT64_MIN

GPU_BODY void add_offsets(const gpu_offset_args *a, gpu_index number)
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

GPU_BODY void take(const gpu_pick_args *a, gpu_index block, int thread)
{
    gpu_offsets at[GPU_ITEMS];
    int64_t offsets[GPU_ITEMS];
    gpu_word words[GPU_ITEMS] = {{{0}}};
    int existing = gpu_locate_share(at, GPU_ITEMS, &a->walk, block, thread);
    GPU_UNROLLED
    for (int i = 0; i < GPU_ITEMS; i++)
        offsets[i] = a->offsets[at[i].of[TL_PUT_OFFSETS]];
    GPU_UNROLLED
    for (int i = 0; i < GPU_ITEMS; i++)
        if (offsets[i] != GPU_BAD_OFFSET)
            words[i] = gpu_fetch(a->base.data, a->bytes, at[i].of[TL_PUT_BASE] + offsets[i]);
    GPU_UNROLLED
    for (int i = 0; i < GPU_ITEMS; i++)
        if (i < existing)
            gpu_deposit(a->values.data, a->bytes, at[i].of[TL_PUT_VALUES], words[i]);
}

/* False if there is no such position, or its index was bad. */
GPU_BODY bool find_put(const gpu_pick_args *a, gpu_index number, int64_t *to, gpu_index *from)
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

/* For positions that cannot meet, or that all write one value. */
GPU_BODY void put(const gpu_pick_args *a, gpu_index number)
{
    int64_t to;
    gpu_index from;
    if (find_put(a, number, &to, &from))
        gpu_deposit(a->base.data, a->bytes, to, gpu_fetch(a->values.data, a->bytes, from));
}

GPU_BODY void put_adding(const gpu_pick_args *a, gpu_index number)
{
    int64_t to;
    gpu_index from;
    if (find_put(a, number, &to, &from))
        gpu_add_atomically((tl_real *)a->base.data + to, ((const tl_real *)a->values.data)[from]);
}

/* A stable sort by these keys makes a run of the positions that meet, in row-major order. */
GPU_BODY void key_by_place(const gpu_ordered_put_args *a, gpu_index number)
{
    if (number >= a->pick.walk.total)
        return;
    int64_t to;
    gpu_index from;
    uint64_t nowhere = UINT64_C(1) << GPU_PLACE_BITS;
    a->keys[number] = find_put(&a->pick, number, &to, &from) ? (uint64_t)to % nowhere : nowhere;
    a->numbers[number] = (uint64_t)number;
}

GPU_BODY void add_element(gpu_operand to, int64_t to_at, gpu_operand from, int64_t from_at)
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

/* The first thread of a run adds all of it, or else the last writes its own value. */
GPU_BODY void put_in_order(const gpu_ordered_put_args *a, gpu_index number)
{
    const gpu_pick_args *pick = &a->pick;
    gpu_offsets slice = gpu_locate(&a->slice, gpu_peel(&number, &a->slice_size));
    gpu_index count = (gpu_index)pick->walk.total, rival = a->accumulates ? number - 1 : number + 1,
              from;
    if (number >= count || (gpu_is_within(rival, count) && a->keys[rival] == a->keys[number]))
        return;
    int64_t to;
    for (gpu_index i = number; i < count && a->keys[i] == a->keys[number]; i++) {
        if (!find_put(pick, (gpu_index)a->numbers[i], &to, &from))
            return;
        if (a->accumulates)
            add_element(pick->base, to + slice.of[TL_PUT_BASE], pick->values,
                        from + slice.of[TL_PUT_VALUES]);
        else
            gpu_convert(pick->base, to + slice.of[TL_PUT_BASE], pick->values,
                        from + slice.of[TL_PUT_VALUES]);
    }
}

#endif
