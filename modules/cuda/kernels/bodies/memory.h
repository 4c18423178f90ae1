/* Loads and stores. A constant dtype leaves one instruction; any other costs a uniform branch. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_MEMORY_H
#define TALLOW_CUDA_KERNELS_BODIES_MEMORY_H

#include "kernels/bodies/offsets.h"

GPU_INLINE int gpu_element_bytes(tl_dtype dtype)
{
    if (dtype == TL_I64 || dtype == TL_U64 || dtype == TL_F64)
        return 8;
    return dtype == TL_I32 || dtype == TL_U32 || dtype == TL_F32 ? 4 : dtype <= TL_I8 ? 1 : 2;
}

GPU_INLINE void *gpu_address(const void *data, tl_dtype dtype, int64_t at)
{
    return (char *)data + at * gpu_element_bytes(dtype);
}

GPU_NOINLINE double gpu_load_real(const void *data, tl_dtype dtype, int64_t at)
{
    return tl_load_real(gpu_address(data, dtype, at), dtype);
}

GPU_NOINLINE int64_t gpu_load_integer(const void *data, tl_dtype dtype, int64_t at)
{
    return tl_load_integer(gpu_address(data, dtype, at), dtype);
}

GPU_NOINLINE void gpu_store_real(void *data, tl_dtype dtype, int64_t at, double value)
{
    tl_store_real(gpu_address(data, dtype, at), dtype, value);
}

GPU_NOINLINE void gpu_store_integer(void *data, tl_dtype dtype, int64_t at, int64_t value)
{
    tl_store_integer(gpu_address(data, dtype, at), dtype, value);
}

GPU_INLINE bool gpu_is_half(tl_dtype dtype)
{
    return GPU_VARIANT_DTYPE == TL_F32 && (dtype == TL_F16 || dtype == TL_BF16);
}

GPU_INLINE gpu_number gpu_from_half(uint16_t bits, tl_dtype dtype)
{
    return (gpu_number)(dtype == TL_F16 ? gpu_f16_to_float(bits) : tl_bf16_to_float(bits));
}

GPU_INLINE uint16_t gpu_to_half(float value, tl_dtype dtype)
{
    return (uint16_t)(dtype == TL_F16 ? gpu_two_to_f16(value, 0) : gpu_two_to_bf16(value, 0));
}

GPU_INLINE gpu_number gpu_load(const void *data, tl_dtype dtype, gpu_index at)
{
    if (dtype == GPU_VARIANT_DTYPE)
        return ((const gpu_number *)data)[at];
    if (gpu_is_half(dtype))
        return gpu_from_half(((const uint16_t *)data)[at], dtype);
    if (GPU_IS_INTEGRAL)
        return (gpu_number)gpu_load_integer(data, dtype, at);
    return (gpu_number)gpu_load_real(data, dtype, at);
}

GPU_INLINE void gpu_store(void *data, tl_dtype dtype, gpu_index at, gpu_number value)
{
    if (dtype == GPU_VARIANT_DTYPE)
        ((gpu_number *)data)[at] = value;
    else if (gpu_is_half(dtype))
        ((uint16_t *)data)[at] = gpu_to_half((float)value, dtype);
    else if (GPU_IS_INTEGRAL)
        gpu_store_integer(data, dtype, at, (int64_t)value);
    else
        gpu_store_real(data, dtype, at, (double)value);
}

typedef struct __attribute__((aligned(16))) {
    gpu_number lanes[GPU_PACK];
} gpu_pack;

typedef struct __attribute__((aligned(8))) {
    uint16_t lanes[GPU_PACK];
} gpu_half_pack;

typedef struct __attribute__((aligned(4))) {
    uint8_t lanes[GPU_PACK];
} gpu_byte_pack;

GPU_INLINE gpu_pack gpu_splat(gpu_number value)
{
    gpu_pack pack = {{value, value, value, value}};
    return pack;
}

/* `width` is 1 or GPU_PACK. A whole pack is of the variant's dtype, a half one, bool or uint8. */
GPU_INLINE gpu_pack gpu_load_pack(const void *data, tl_dtype dtype, gpu_index at, int width)
{
    if (width == 1)
        return gpu_splat(gpu_load(data, dtype, at));
    if (dtype == GPU_VARIANT_DTYPE)
        return *(const gpu_pack *)((const gpu_number *)data + at);
    gpu_pack pack;
    if (gpu_is_half(dtype)) {
        gpu_half_pack halves = *(const gpu_half_pack *)((const uint16_t *)data + at);
        GPU_UNROLLED
        for (int i = 0; i < GPU_PACK; i++)
            pack.lanes[i] = gpu_from_half(halves.lanes[i], dtype);
    } else {
        gpu_byte_pack bytes = *(const gpu_byte_pack *)((const uint8_t *)data + at);
        GPU_UNROLLED
        for (int i = 0; i < GPU_PACK; i++)
            pack.lanes[i] = (gpu_number)(dtype == TL_BOOL ? bytes.lanes[i] != 0 : bytes.lanes[i]);
    }
    return pack;
}

/* As above, but never uint8. */
GPU_INLINE void gpu_store_pack(void *data, tl_dtype dtype, gpu_index at, gpu_pack pack, int width)
{
    if (width == 1) {
        gpu_store(data, dtype, at, pack.lanes[0]);
    } else if (dtype == GPU_VARIANT_DTYPE) {
        *(gpu_pack *)((gpu_number *)data + at) = pack;
    } else if (gpu_is_half(dtype)) {
        gpu_half_pack halves;
        GPU_UNROLLED
        for (int i = 0; i < GPU_PACK; i++)
            halves.lanes[i] = gpu_to_half((float)pack.lanes[i], dtype);
        *(gpu_half_pack *)((uint16_t *)data + at) = halves;
    } else {
        gpu_byte_pack bytes;
        GPU_UNROLLED
        for (int i = 0; i < GPU_PACK; i++)
            bytes.lanes[i] = pack.lanes[i] != 0;
        *(gpu_byte_pack *)((uint8_t *)data + at) = bytes;
    }
}

/* A volume has the variant's dtype or a half one. */
GPU_INLINE gpu_number gpu_volume_at(const gpu_volume *volume, gpu_index at)
{
    if (gpu_is_half(volume->dtype))
        return gpu_from_half(((const uint16_t *)volume->data)[at], volume->dtype);
    return ((const gpu_number *)volume->data)[at];
}

GPU_INLINE void gpu_set_volume_at(const gpu_volume *volume, int64_t at, gpu_number value)
{
    if (gpu_is_half(volume->dtype))
        ((uint16_t *)volume->data)[at] = gpu_to_half((float)value, volume->dtype);
    else
        ((gpu_number *)volume->data)[at] = value;
}

/* Lanes past `count` repeat the last channel. */
GPU_INLINE gpu_pack gpu_load_channels_of(const gpu_volume *volume, tl_dtype dtype, gpu_index at,
                                         int count)
{
    if (volume->is_packed)
        return gpu_load_pack(volume->data, dtype, at, GPU_PACK);
    gpu_pack pack;
    GPU_UNROLLED
    for (int i = 0; i < GPU_PACK; i++)
        pack.lanes[i] = gpu_load(volume->data, dtype,
                                 at + gpu_min(i, count - 1) * (gpu_index)volume->strides[1]);
    return pack;
}

GPU_INLINE gpu_pack gpu_load_channels(const gpu_volume *volume, gpu_index at, int count)
{
    if (!gpu_is_half(volume->dtype))
        return gpu_load_channels_of(volume, GPU_VARIANT_DTYPE, at, count);
    return volume->dtype == TL_F16 ? gpu_load_channels_of(volume, TL_F16, at, count)
                                   : gpu_load_channels_of(volume, TL_BF16, at, count);
}

GPU_INLINE void gpu_store_channels(const gpu_volume *volume, gpu_index at, int count, gpu_pack pack)
{
    tl_dtype dtype = gpu_is_half(volume->dtype) ? volume->dtype : GPU_VARIANT_DTYPE;
    if (volume->is_packed) {
        gpu_store_pack(volume->data, dtype, at, pack, GPU_PACK);
        return;
    }
    GPU_UNROLLED
    for (int i = 0; i < GPU_PACK; i++)
        if (i < count)
            gpu_set_volume_at(volume, at + i * (gpu_index)volume->strides[1], pack.lanes[i]);
}

/* The index of a maximum, in int16, int32 or int64. */
GPU_INLINE gpu_index gpu_load_max_index(const gpu_volume *indices, gpu_index at)
{
    if (indices->dtype == TL_I16)
        return ((const int16_t *)indices->data)[at];
    if (indices->dtype == TL_I32)
        return ((const int32_t *)indices->data)[at];
    return (gpu_index)((const int64_t *)indices->data)[at];
}

GPU_INLINE void gpu_store_max_index(const gpu_volume *indices, gpu_index at, gpu_index index)
{
    if (indices->dtype == TL_I16)
        ((int16_t *)indices->data)[at] = (int16_t)index;
    else if (indices->dtype == TL_I32)
        ((int32_t *)indices->data)[at] = (int32_t)index;
    else
        ((int64_t *)indices->data)[at] = index;
}

/* a * b + c, in one rounding. Integers wrap. */
GPU_INLINE gpu_number gpu_fma(gpu_number a, gpu_number b, gpu_number c)
{
    if (GPU_IS_INTEGRAL)
        return (gpu_number)(int64_t)((uint64_t)a * (uint64_t)b + (uint64_t)c);
    return (gpu_number)fma((tl_real)a, (tl_real)b, (tl_real)c);
}

GPU_INLINE void gpu_add_weighted(gpu_pack *sums, gpu_number weight, gpu_pack terms)
{
    GPU_UNROLLED
    for (int i = 0; i < GPU_PACK; i++)
        sums->lanes[i] = gpu_fma(weight, terms.lanes[i], sums->lanes[i]);
}

/* Atomic, so the order of the additions of different threads varies. */
GPU_INLINE void gpu_add_to_channels(const gpu_volume *volume, gpu_index at, int count,
                                    gpu_number weight, gpu_pack terms)
{
    GPU_UNROLLED
    for (int i = 0; i < GPU_PACK; i++)
        if (i < count)
            gpu_add_atomically((tl_real *)volume->data + (at + i * (gpu_index)volume->strides[1]),
                               (tl_real)(weight * terms.lanes[i]));
}

/* The bits of an element of 1, 2, 4, 8 or 16 bytes. */
typedef struct __attribute__((aligned(16))) {
    uint32_t parts[4];
} gpu_word;

typedef struct __attribute__((aligned(8))) {
    uint32_t low, high;
} gpu_half_word;

GPU_INLINE gpu_word gpu_load_word(const void *data, int bytes, int64_t at)
{
    gpu_word word = {{0}};
    if (bytes == 16) {
        word = ((const gpu_word *)data)[at];
    } else if (bytes == 8) {
        gpu_half_word half = ((const gpu_half_word *)data)[at];
        word.parts[0] = half.low;
        word.parts[1] = half.high;
    } else {
        word.parts[0] = bytes == 4   ? ((const uint32_t *)data)[at]
                        : bytes == 2 ? ((const uint16_t *)data)[at]
                                     : ((const uint8_t *)data)[at];
    }
    return word;
}

GPU_INLINE void gpu_store_word(void *data, int bytes, int64_t at, gpu_word word)
{
    gpu_half_word half = {word.parts[0], word.parts[1]};
    if (bytes == 16)
        ((gpu_word *)data)[at] = word;
    else if (bytes == 8)
        ((gpu_half_word *)data)[at] = half;
    else if (bytes == 4)
        ((uint32_t *)data)[at] = half.low;
    else if (bytes == 2)
        ((uint16_t *)data)[at] = (uint16_t)half.low;
    else
        ((uint8_t *)data)[at] = (uint8_t)half.low;
}

/* Converts as TL_KERNEL_COPY does. */
GPU_NOINLINE void gpu_convert(gpu_operand to, int64_t to_at, gpu_operand from, int64_t from_at)
{
    int bytes = gpu_element_bytes(to.dtype);
    if (to.dtype == from.dtype)
        gpu_store_word(to.data, bytes, to_at, gpu_load_word(from.data, bytes, from_at));
    else if (tl_converts_as_real(to.dtype, from.dtype))
        gpu_store_real(to.data, to.dtype, to_at, gpu_load_real(from.data, from.dtype, from_at));
    else
        gpu_store_integer(to.data, to.dtype, to_at,
                          gpu_load_integer(from.data, from.dtype, from_at));
}

#endif
