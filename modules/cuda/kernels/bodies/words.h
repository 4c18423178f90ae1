/* Floating-point elements that move as 16-byte words, and are converted only when they are used.
 *
 * `width` is a constant: all the elements of a word, or 1 for a word that holds a single element.
 * Only then may `dtype` vary at run time. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_WORDS_H
#define TALLOW_CUDA_KERNELS_BODIES_WORDS_H

#include "kernels/bodies/memory.h"

typedef struct {
    tl_real of[GPU_MAX_LANES];
} gpu_lanes;

/* Of a kernel that is compiled for arrays of dtype `stored`, or for any if it is TL_DTYPE_AUTO. */
GPU_INLINE int gpu_width_for(tl_dtype stored)
{
    return stored == TL_DTYPE_AUTO ? 1 : GPU_WORD_BYTES / gpu_element_bytes(stored);
}

GPU_INLINE gpu_word gpu_fetch(const void *data, tl_dtype dtype, gpu_index at, int width)
{
    if (gpu_is_half(dtype))
        return gpu_load_word((const uint16_t *)data + at, 2 * width, 0);
    return gpu_load_word((const tl_real *)data + at, (int)sizeof(tl_real) * width, 0);
}

GPU_INLINE void gpu_write(void *data, tl_dtype dtype, gpu_index at, gpu_word word, int width)
{
    if (gpu_is_half(dtype))
        gpu_store_word((uint16_t *)data + at, 2 * width, 0, word);
    else
        gpu_store_word((tl_real *)data + at, (int)sizeof(tl_real) * width, 0, word);
}

/* A float32 has only the low bits. */
GPU_INLINE tl_real gpu_real_from_bits(uint32_t low, uint32_t high)
{
    uint32_t parts[2] = {low, high};
    tl_real value;
    memcpy(&value, parts, sizeof value);
    return value;
}

GPU_INLINE tl_real gpu_lane_of(gpu_word word, tl_dtype dtype, int lane)
{
    uint32_t pair = word.parts[lane / 2];
    if (!gpu_is_half(dtype))
        return gpu_real_from_bits(word.parts[lane % 4], word.parts[1]);
    if (dtype == TL_F16)
        return gpu_f16_to_float((uint16_t)(lane % 2 ? pair >> 16 : pair));
    return gpu_real_from_bits(lane % 2 ? pair & 0xFFFF0000u : pair << 16, 0);
}

GPU_INLINE gpu_lanes gpu_lanes_of(gpu_word word, tl_dtype dtype, int width)
{
    gpu_lanes lanes = {{0}};
    GPU_UNROLLED
    for (int lane = 0; lane < width; lane++)
        lanes.of[lane] = gpu_lane_of(word, dtype, lane);
    return lanes;
}

GPU_INLINE gpu_lanes gpu_lanes_all(tl_real value)
{
    gpu_lanes lanes;
    GPU_UNROLLED
    for (int lane = 0; lane < GPU_MAX_LANES; lane++)
        lanes.of[lane] = value;
    return lanes;
}

GPU_INLINE gpu_word gpu_word_of(gpu_lanes lanes, tl_dtype dtype, int width)
{
    gpu_word word = {{0}};
    if (gpu_is_half(dtype)) {
        GPU_UNROLLED
        for (int lane = 0; lane < width; lane += 2) {
            float low = (float)lanes.of[lane], high = width > 1 ? (float)lanes.of[lane + 1] : 0;
            word.parts[lane / 2] =
                dtype == TL_F16 ? gpu_two_to_f16(low, high) : gpu_two_to_bf16(low, high);
        }
    } else {
        GPU_UNROLLED
        for (int lane = 0; lane < width; lane++)
            memcpy(&word.parts[lane % 4], &lanes.of[lane], sizeof(tl_real));
    }
    return word;
}

/* What a store and a load would leave. */
GPU_INLINE gpu_lanes gpu_rounded(gpu_lanes lanes, tl_dtype dtype, int width)
{
    return gpu_lanes_of(gpu_word_of(lanes, dtype, width), dtype, width);
}

/* The loads of one operand that are in flight together. */
typedef struct {
    gpu_word words[GPU_MAX_ITEMS];
} gpu_items;

GPU_INLINE gpu_items gpu_fetch_items(const void *data, tl_dtype dtype, const gpu_offsets *at, int k,
                                     int count, int width)
{
    gpu_items items = {{{{0}}}};
    GPU_UNROLLED
    for (int i = 0; i < count; i++)
        items.words[i] = gpu_fetch(data, dtype, at[i].of[k], width);
    return items;
}

/* Of any floating dtype. */
GPU_INLINE double gpu_vector_at(const gpu_vector *vector, gpu_index i)
{
    gpu_index at = i * (gpu_index)vector->stride;
    if (vector->dtype == TL_F64)
        return ((const double *)vector->data)[at];
    if (vector->dtype == TL_F32)
        return ((const float *)vector->data)[at];
    uint16_t bits = ((const uint16_t *)vector->data)[at];
    return vector->dtype == TL_F16 ? gpu_f16_to_float(bits) : tl_bf16_to_float(bits);
}

GPU_INLINE void gpu_set_vector_at(const gpu_vector *vector, gpu_index i, double value)
{
    gpu_index at = i * (gpu_index)vector->stride;
    if (vector->dtype == TL_F64)
        ((double *)vector->data)[at] = value;
    else if (vector->dtype == TL_F32)
        ((float *)vector->data)[at] = (float)value;
    else
        ((uint16_t *)vector->data)[at] = gpu_to_half((float)value, vector->dtype);
}

#endif
