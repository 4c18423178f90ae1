/* A last vector that would run off the end is moved back to overlap the one before it. */
#include "cpu/copy/halves.h"

#include "base/integers.h"
#include "cpu/simd/half.h"
#include "cpu/simd/strided.h"
#include "tensor/dtype.h"

/* A kernel converts a tile of halves at a time, and the next tile is usually just ahead. Most of a
 * long row is left to the hardware prefetcher. */
enum { PREFETCH_BYTES = 4096, MAX_PREFETCHED = 2048, RUN = 4 };

/* Halves that are only moved travel as this dtype: as their bits, each in a lane of its own. */
#define BITS TL_U16

TL_INLINE int64_t size_of(tl_dtype dtype)
{
    return dtype == REAL_DTYPE ? sizeof(real) : sizeof(uint16_t);
}

TL_INLINE vec widened(half_vec halves, tl_dtype dtype)
{
    return dtype == BITS ? (vec) __builtin_convertvector(widen_bits(halves), ivec)
                         : vec_from_halves_exactly(halves, dtype);
}

TL_INLINE half_vec narrowed(vec value, tl_dtype dtype)
{
    return dtype == BITS ? narrow_bits(__builtin_convertvector((ivec)value, u32_vec))
                         : vec_to_halves(value, dtype);
}

TL_INLINE vec load(const char *from, tl_dtype dtype)
{
    return dtype == REAL_DTYPE ? vec_load((const real *)from) : widened(halves_load(from), dtype);
}

TL_INLINE void store(char *to, vec value, tl_dtype dtype)
{
    if (dtype == REAL_DTYPE)
        vec_store((real *)to, value);
    else
        halves_store(to, narrowed(value, dtype));
}

TL_INLINE vec gather(const char *from, int64_t stride, int64_t count, tl_dtype dtype)
{
    if (dtype == REAL_DTYPE)
        return vec_load_strided(from, stride, count, 0);
    if (stride == 0)
        return widened((half_vec){0} + *(const uint16_t *)from, dtype);
    return widened(halves_load_strided(from, stride, count), dtype);
}

TL_INLINE void scatter(char *to, int64_t stride, int64_t count, vec value, tl_dtype dtype)
{
    if (dtype == REAL_DTYPE) {
        vec_store_strided(to, stride, count, value);
        return;
    }
    half_vec halves = narrowed(value, dtype);
    if (stride == sizeof(uint16_t) && count == LANES)
        halves_store(to, halves);
    else if (stride == sizeof(uint16_t))
        halves_store_first(to, halves, count);
    else
        for (int lane = 0; lane < count; lane++)
            *(uint16_t *)(to + lane * stride) = halves[lane];
}

/* RUN vectors, which share one test for a NaN that widening has made quiet. */
TL_INLINE void convert_run(char *out, const char *in, tl_dtype to, tl_dtype from)
{
    vec total = {0};
#pragma GCC unroll 4
    for (int i = 0; from == TL_F16 && i < RUN * LANES; i += LANES) {
        vec value = vec_from_halves(halves_load(in + i * size_of(from)), from);
        store(out + i * size_of(to), value, to);
        total += value;
    }
    if (from == TL_F16 && !vec_any(vec_is_nan(total)))
        return;
#pragma GCC unroll 4
    for (int i = 0; i < RUN * LANES; i += LANES)
        store(out + i * size_of(to), load(in + i * size_of(from), from), to);
}

TL_INLINE void convert_rows(tl_plane to, tl_plane from, int64_t length, int64_t rows)
{
    const int64_t to_size = size_of(to.dtype), from_size = size_of(from.dtype);
    for (int64_t row = 0; row < rows; row++) {
        char *out = tl_plane_at(to, row, 0);
        const char *in = tl_plane_at(from, row, 0);
        if (to.dtype == BITS && length >= 32 * LANES) {
            memmove(out, in, (size_t)(length * to_size));
            continue;
        }
        int64_t i = 0;
        for (; i < length - MAX_PREFETCHED; i += RUN * LANES)
            convert_run(out + i * to_size, in + i * from_size, to.dtype, from.dtype);
#pragma GCC unroll 2
        for (; i < length - LANES; i += LANES) {
            __builtin_prefetch((to.dtype == REAL_DTYPE ? in : out) + 2 * i + PREFETCH_BYTES, 0, 2);
            store(out + i * to_size, load(in + i * from_size, from.dtype), to.dtype);
        }
        store(out + (length - LANES) * to_size, load(in + (length - LANES) * from_size, from.dtype),
              to.dtype);
    }
}

TL_INLINE void transpose_rows(tl_plane to, tl_plane from, int64_t length, int64_t rows)
{
    for (int64_t next_row = 0; next_row < rows; next_row += LANES) {
        for (int64_t next = 0; next < length; next += LANES) {
            int64_t row = tl_imin(next_row, rows - LANES), i = tl_imin(next, length - LANES);
            const char *in = tl_plane_at(from, row, i);
            char *out = tl_plane_at(to, row, i);
            vec square[LANES];
#pragma GCC unroll 16
            for (int lane = 0; lane < LANES; lane++)
                square[lane] = load(in + lane * from.stride, from.dtype);
            vec_transpose(square);
#pragma GCC unroll 16
            for (int lane = 0; lane < LANES; lane++)
                store(out + lane * to.pitch, square[lane], to.dtype);
        }
    }
}

TL_INLINE void convert_strided(tl_plane to, tl_plane from, int64_t length, int64_t rows)
{
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t i = 0; i < length; i += LANES) {
            int64_t count = tl_imin(LANES, length - i);
            scatter(tl_plane_at(to, row, i), to.stride, count,
                    gather(tl_plane_at(from, row, i), from.stride, count, from.dtype), to.dtype);
        }
    }
}

TL_INLINE void convert_as(tl_plane to, tl_plane from, int64_t length, int64_t rows,
                          tl_dtype to_dtype, tl_dtype from_dtype)
{
    to.dtype = to_dtype;
    from.dtype = from_dtype;
    bool is_wide = length >= LANES && to.stride == size_of(to_dtype);
    if (is_wide && from.stride == size_of(from_dtype))
        convert_rows(to, from, length, rows);
    else if (TL_PRECISION == 32 && is_wide && from.pitch == size_of(from_dtype) && rows >= LANES)
        transpose_rows(to, from, length, rows);
    else
        convert_strided(to, from, length, rows);
}

bool TL_TUNED(tl_copy_half_plane)(tl_plane to, tl_plane from, int64_t length, int64_t rows)
{
    if (!tl_is_half(to.dtype) && !tl_is_half(from.dtype))
        return false;
    if (to.stride != size_of(to.dtype) && to.pitch == size_of(to.dtype) && rows >= LANES)
        return TL_TUNED(tl_copy_half_plane)(tl_transposed_plane(to), tl_transposed_plane(from),
                                            rows, length);
    if (to.dtype == REAL_DTYPE && from.dtype == TL_BF16)
        convert_as(to, from, length, rows, REAL_DTYPE, TL_BF16);
    else if (to.dtype == REAL_DTYPE)
        convert_as(to, from, length, rows, REAL_DTYPE, TL_F16);
    else if (from.dtype == REAL_DTYPE && to.dtype == TL_BF16)
        convert_as(to, from, length, rows, TL_BF16, REAL_DTYPE);
    else if (from.dtype == REAL_DTYPE)
        convert_as(to, from, length, rows, TL_F16, REAL_DTYPE);
    else if (TL_PRECISION == 32 && to.dtype == from.dtype)
        convert_as(to, from, length, rows, BITS, BITS);
    else
        return false;
    return true;
}
