/* Copies between two layouts. A tile passes through shared memory, so that both its loads and its
 * stores coalesce. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_TRANSPOSE_H
#define TALLOW_CUDA_KERNELS_BODIES_TRANSPOSE_H

#include "kernels/bodies/words.h"

/* A thread's elements of a tile are in one column of it, as one array lays it out. */
typedef struct {
    gpu_index at, step;         /* in that array */
    int slot, slot_step, count; /* in shared memory; how many are in the array */
} tile_column;

/* Of `to` for k = 0, and of `from` for k = 1. Each is dense along its own side of the tile. */
GPU_INLINE tile_column tile_column_of(const gpu_transpose_args *a, gpu_index block, int thread,
                                      int k)
{
    gpu_index corner[2];
    GPU_UNROLLED
    for (int side = 0; side < 2; side++)
        corner[side] = gpu_divmod(&block, &a->tiles[side]) << a->side_bits[side];
    int bits = a->side_bits[k], rows_at_once = GPU_THREADS >> bits;
    int column = thread & ((1 << bits) - 1), row = thread >> bits;
    int pitch = (1 << a->side_bits[1]) + 1; /* odd, against bank conflicts */
    gpu_index stride = (gpu_index)a->sides[!k].strides[k];
    gpu_index rows = (gpu_index)a->sides[!k].size.value - corner[!k] - row;
    bool exists = rows > 0 && corner[k] + column < (gpu_index)a->sides[k].size.value;
    tile_column own = {gpu_locate(&a->batch, block).of[k] + corner[k] + column +
                           (exists ? corner[!k] + row : 0) * stride,
                       rows > rows_at_once ? rows_at_once * stride : 0,
                       k ? row * pitch + column : column * pitch + row,
                       k ? rows_at_once * pitch : rows_at_once,
                       exists ? (int)((gpu_min(rows, 1 << a->side_bits[!k]) + rows_at_once - 1) >>
                                      (GPU_THREAD_BITS - bits))
                              : 0};
    return own;
}

GPU_INLINE void load_tile_column(const gpu_transpose_args *a, tile_column own, uint32_t *tile,
                                 int items, int bytes)
{
    uint32_t bits[GPU_TILE_ITEMS];
    GPU_UNROLLED
    for (int i = 0; i < items; i++)
        bits[i] =
            i < own.count ? gpu_load_word(a->from.data, bytes, own.at + i * own.step).parts[0] : 0;
    GPU_UNROLLED
    for (int i = 0; i < items; i++)
        tile[own.slot + i * own.slot_step] = bits[i];
}

GPU_INLINE void store_tile_column(const gpu_transpose_args *a, tile_column own,
                                  const uint32_t *tile, int items, tl_dtype to, tl_dtype from)
{
    GPU_UNROLLED
    for (int i = 0; i < items; i++) {
        gpu_word word = {{tile[own.slot + i * own.slot_step]}};
        if (to != from)
            word = gpu_word_of(gpu_lanes_of(word, from, 1), to, 1);
        if (i < own.count)
            gpu_store_word(a->to.data, gpu_element_bytes(to), own.at + i * own.step, word);
    }
}

/* Of elements of two or four bytes, which it can convert between float32 and half precision. A tile
 * has `items` for each thread. */
GPU_INLINE void transpose(const gpu_transpose_args *a, gpu_index block, int items)
{
    GPU_SHARED uint32_t tile[(GPU_TILE_ITEMS + 1) * GPU_THREADS];
    tl_dtype to = a->to.dtype, from = a->from.dtype;
    bool reads_four = gpu_element_bytes(from) == 4;
    GPU_EACH_THREAD (thread) {
        tile_column own = tile_column_of(a, block, thread, 1);
        if (reads_four)
            load_tile_column(a, own, tile, items, 4);
        else
            load_tile_column(a, own, tile, items, 2);
    }
    GPU_EACH_THREAD (thread) {
        tile_column own = tile_column_of(a, block, thread, 0);
        if (to == from && reads_four)
            store_tile_column(a, own, tile, items, TL_U32, TL_U32);
        else if (to == from)
            store_tile_column(a, own, tile, items, TL_U16, TL_U16);
        else if (reads_four)
            store_tile_column(a, own, tile, items, to == TL_F16 ? TL_F16 : TL_BF16, TL_F32);
        else
            store_tile_column(a, own, tile, items, TL_F32, from == TL_F16 ? TL_F16 : TL_BF16);
    }
}

/* Of elements of up to eight bytes, with no conversion. */
GPU_INLINE void transpose_any(const gpu_transpose_args *a, gpu_index block)
{
    GPU_SHARED gpu_half_word tile[(GPU_ITEMS + 1) * GPU_THREADS];
    int bytes = gpu_element_bytes(a->to.dtype);
    GPU_EACH_THREAD (thread) {
        tile_column own = tile_column_of(a, block, thread, 1);
        gpu_word words[GPU_ITEMS] = {{{0}}};
        GPU_UNROLLED
        for (int i = 0; i < GPU_ITEMS; i++)
            if (i < own.count)
                words[i] = gpu_load_word(a->from.data, bytes, own.at + i * own.step);
        GPU_UNROLLED
        for (int i = 0; i < GPU_ITEMS; i++) {
            gpu_half_word half = {words[i].parts[0], words[i].parts[1]};
            tile[own.slot + i * own.slot_step] = half;
        }
    }
    GPU_EACH_THREAD (thread) {
        tile_column own = tile_column_of(a, block, thread, 0);
        GPU_UNROLLED
        for (int i = 0; i < GPU_ITEMS; i++) {
            gpu_half_word half = tile[own.slot + i * own.slot_step];
            gpu_word word = {{half.low, half.high}};
            if (i < own.count)
                gpu_store_word(a->to.data, bytes, own.at + i * own.step, word);
        }
    }
}

#endif
