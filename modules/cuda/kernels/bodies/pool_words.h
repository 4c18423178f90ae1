/* Pooling over two axes with channels last and no dilation. A thread takes one word of the result,
 * and loads several of its terms at once. Gradients gather. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_POOL_WORDS_H
#define TALLOW_CUDA_KERNELS_BODIES_POOL_WORDS_H

#include "kernels/bodies/pool.h"
#include "kernels/bodies/words.h"

enum { COLUMNS_AT_ONCE = 3, WINDOWS_AT_ONCE = 2 };

typedef struct {
    gpu_index of[GPU_MAX_LANES];
} lane_indices;

/* Indices of int16 or int32 take half a word, a word, or two. */
typedef struct {
    gpu_word low, high;
} index_words;

GPU_INLINE index_words fetch_max_indices(const gpu_volume *indices, gpu_index at, int width)
{
    index_words words = {{{0}}, {{0}}};
    if (indices->dtype == TL_I16) {
        words.low = gpu_load_word((const int16_t *)indices->data + at, 2 * width, 0);
        return words;
    }
    words.low = gpu_load_word((const int32_t *)indices->data + at, GPU_WORD_BYTES, 0);
    if (width > 4)
        words.high = gpu_load_word((const int32_t *)indices->data + at, GPU_WORD_BYTES, 1);
    return words;
}

GPU_INLINE gpu_index index_in_lane(index_words words, tl_dtype dtype, int lane)
{
    if (dtype == TL_I16)
        return (int16_t)(words.low.parts[lane / 2] >> 16 * (lane % 2));
    return (int32_t)(lane < 4 ? words.low : words.high).parts[lane % 4];
}

GPU_INLINE void write_max_indices(const gpu_volume *indices, gpu_index at, lane_indices lanes,
                                  int width)
{
    gpu_word word = {{0}};
    if (indices->dtype == TL_I16) {
        GPU_UNROLLED
        for (int lane = 0; lane < width; lane++)
            word.parts[lane / 2] |= (uint32_t)(uint16_t)lanes.of[lane] << 16 * (lane % 2);
        gpu_store_word((int16_t *)indices->data + at, 2 * width, 0, word);
        return;
    }
    GPU_UNROLLED
    for (int lane = 0; lane < width; lane++) {
        word.parts[lane % 4] = (uint32_t)lanes.of[lane];
        if (lane % 4 == 3)
            gpu_store_word((int32_t *)indices->data + at, GPU_WORD_BYTES, lane / 4, word);
    }
}

/* The part of a window that lies in the input. */
GPU_INLINE pool_range window_along(const tl_pool *pool, int axis, gpu_index position)
{
    gpu_index start = position * (gpu_index)pool->stride[axis] - (gpu_index)pool->padding[axis];
    pool_range range = {
        start < 0 ? 0 : start,
        gpu_min(start + (gpu_index)pool->kernel[axis], (gpu_index)pool->input[axis]), 1};
    return range;
}

/* Those past the window's end repeat the first. */
GPU_INLINE void fetch_columns(const gpu_pool_args *a, const gpu_voxel *v, gpu_index h, gpu_index w,
                              pool_range columns, gpu_word *words, tl_dtype stored)
{
    GPU_UNROLLED
    for (int i = 0; i < COLUMNS_AT_ONCE; i++) {
        gpu_index column = w + i, at[3] = {0, h, column < columns.end ? column : w};
        words[i] = gpu_fetch(a->x.data, stored, gpu_offset_in(&a->x, v->sample, v->channel, at),
                             gpu_width_for(stored));
    }
}

GPU_INLINE void write_voxel(const gpu_volume *volume, const gpu_voxel *v, gpu_lanes lanes,
                            tl_dtype stored)
{
    int width = gpu_width_for(stored);
    gpu_write(volume->data, stored, gpu_voxel_offset(volume, v), gpu_word_of(lanes, stored, width),
              width);
}

GPU_INLINE void max_pool_words(const gpu_pool_args *a, gpu_index number, tl_dtype stored)
{
    if (number >= (gpu_index)a->voxels.total)
        return;
    int width = gpu_width_for(stored);
    gpu_voxel v = gpu_voxel_numbered(&a->voxels, number);
    pool_range rows = window_along(&a->pool, 1, v.at[1]),
               columns = window_along(&a->pool, 2, v.at[2]);
    gpu_index row_length = (gpu_index)a->pool.input[2];
    bool is_empty = rows.first >= rows.end || columns.first >= columns.end;
    gpu_lanes best = gpu_lanes_all(-(tl_real)INFINITY);
    lane_indices indices;
    GPU_UNROLLED
    for (int lane = 0; lane < GPU_MAX_LANES; lane++)
        indices.of[lane] = is_empty ? -1 : rows.first * row_length + columns.first;
    GPU_ROLLED
    for (gpu_index h = rows.first; h < rows.end; h++) {
        GPU_ROLLED
        for (gpu_index w = columns.first; w < columns.end; w += COLUMNS_AT_ONCE) {
            gpu_word words[COLUMNS_AT_ONCE];
            fetch_columns(a, &v, h, w, columns, words, stored);
            GPU_UNROLLED
            for (int n = 0; n < COLUMNS_AT_ONCE * width; n++) {
                int i = n / width, lane = n % width;
                gpu_index column = w + i;
                tl_real x = gpu_lane_of(words[i], stored, lane);
                bool is_new = (column < columns.end) & TL_IS_NEW_MAX(x, best.of[lane]);
                best.of[lane] = is_new ? x : best.of[lane];
                indices.of[lane] = is_new ? h * row_length + column : indices.of[lane];
            }
        }
    }
    write_voxel(&a->y, &v, best, stored);
    if (a->indices.data)
        write_max_indices(&a->indices, gpu_voxel_offset(&a->indices, &v), indices, width);
}

/* As tl_pool_window() gives it. */
GPU_INLINE gpu_index divisor_of_window(const tl_pool *pool, int axis, gpu_index position)
{
    gpu_index padding = (gpu_index)pool->padding[axis], input = (gpu_index)pool->input[axis];
    gpu_index start = position * (gpu_index)pool->stride[axis] - padding;
    gpu_index end = start + (gpu_index)pool->kernel[axis];
    if (pool->counts_padding)
        return gpu_min(end, input + padding) - start;
    gpu_index count = gpu_min(end, input) - (start < 0 ? 0 : start);
    return count < 0 ? 0 : count;
}

GPU_INLINE tl_real divisor_at(const tl_pool *pool, gpu_index h, gpu_index w)
{
    if (pool->divisor)
        return (tl_real)pool->divisor;
    return (tl_real)divisor_of_window(pool, 1, h) * (tl_real)divisor_of_window(pool, 2, w);
}

GPU_INLINE void avg_pool_words(const gpu_pool_args *a, gpu_index number, tl_dtype stored)
{
    if (number >= (gpu_index)a->voxels.total)
        return;
    int width = gpu_width_for(stored);
    gpu_voxel v = gpu_voxel_numbered(&a->voxels, number);
    pool_range rows = window_along(&a->pool, 1, v.at[1]),
               columns = window_along(&a->pool, 2, v.at[2]);
    gpu_lanes sums = {{0}};
    GPU_ROLLED
    for (gpu_index h = rows.first; h < rows.end; h++) {
        GPU_ROLLED
        for (gpu_index w = columns.first; w < columns.end; w += COLUMNS_AT_ONCE) {
            gpu_word words[COLUMNS_AT_ONCE];
            fetch_columns(a, &v, h, w, columns, words, stored);
            GPU_UNROLLED
            for (int n = 0; n < COLUMNS_AT_ONCE * width; n++) {
                tl_real x = gpu_lane_of(words[n / width], stored, n % width);
                sums.of[n % width] += w + n / width < columns.end ? x : 0;
            }
        }
    }
    tl_real divisor = divisor_at(&a->pool, v.at[1], v.at[2]);
    GPU_UNROLLED
    for (int lane = 0; lane < width; lane++)
        sums.of[lane] /= divisor;
    write_voxel(&a->y, &v, sums, stored);
}

/* Adds the gradients of up to WINDOWS_AT_ONCE windows in a row, the first of which is `output`. */
GPU_INLINE void add_max_shares(const gpu_pool_args *a, gpu_voxel output, gpu_index end,
                               gpu_index input_index, gpu_lanes *sums, tl_dtype stored,
                               tl_dtype index_dtype)
{
    int width = gpu_width_for(stored);
    gpu_index first = output.at[2];
    gpu_volume indices = a->indices;
    indices.dtype = index_dtype;
    gpu_word dy[WINDOWS_AT_ONCE];
    index_words maxima[WINDOWS_AT_ONCE];
    GPU_UNROLLED
    for (int i = 0; i < WINDOWS_AT_ONCE; i++) {
        output.at[2] = gpu_min(first + i, end - 1);
        dy[i] = gpu_fetch(a->y.data, stored, gpu_voxel_offset(&a->y, &output), width);
        maxima[i] = fetch_max_indices(&indices, gpu_voxel_offset(&a->indices, &output), width);
    }
    GPU_UNROLLED
    for (int n = 0; n < WINDOWS_AT_ONCE * width; n++) {
        int i = n / width, lane = n % width;
        gpu_index wanted = first + i < end ? input_index : -2; /* which no index is */
        tl_real share = gpu_lane_of(dy[i], stored, lane);
        sums->of[lane] += index_in_lane(maxima[i], index_dtype, lane) == wanted ? share : 0;
    }
}

GPU_INLINE void max_pool_grad_words(const gpu_pool_args *a, gpu_index number, tl_dtype stored)
{
    if (number >= (gpu_index)a->voxels.total)
        return;
    gpu_voxel v = gpu_voxel_numbered(&a->voxels, number), o = v;
    pool_range h = fixed_windows_over(a, 1, v.at[1]), w = fixed_windows_over(a, 2, v.at[2]);
    gpu_index input_index = v.at[1] * (gpu_index)a->pool.input[2] + v.at[2];
    gpu_lanes sums = {{0}};
    GPU_ROLLED
    for (o.at[1] = h.first; o.at[1] < h.end; o.at[1]++) {
        GPU_ROLLED
        for (o.at[2] = w.first; o.at[2] < w.end; o.at[2] += WINDOWS_AT_ONCE) {
            if (a->indices.dtype == TL_I16)
                add_max_shares(a, o, w.end, input_index, &sums, stored, TL_I16);
            else
                add_max_shares(a, o, w.end, input_index, &sums, stored, TL_I32);
        }
    }
    write_voxel(&a->x, &v, sums, stored);
}

GPU_INLINE void avg_pool_grad_words(const gpu_pool_args *a, gpu_index number, tl_dtype stored)
{
    if (number >= (gpu_index)a->voxels.total)
        return;
    int width = gpu_width_for(stored);
    gpu_voxel v = gpu_voxel_numbered(&a->voxels, number), o = v;
    pool_range h = fixed_windows_over(a, 1, v.at[1]), w = fixed_windows_over(a, 2, v.at[2]);
    gpu_lanes sums = {{0}};
    GPU_ROLLED
    for (o.at[1] = h.first; o.at[1] < h.end; o.at[1]++) {
        GPU_ROLLED
        for (o.at[2] = w.first; o.at[2] < w.end; o.at[2]++) {
            gpu_word dy = gpu_fetch(a->y.data, stored, gpu_voxel_offset(&a->y, &o), width);
            tl_real share = 1 / divisor_at(&a->pool, o.at[1], o.at[2]);
            GPU_UNROLLED
            for (int lane = 0; lane < width; lane++)
                sums.of[lane] = fma(share, gpu_lane_of(dy, stored, lane), sums.of[lane]);
        }
    }
    write_voxel(&a->x, &v, sums, stored);
}

#endif
