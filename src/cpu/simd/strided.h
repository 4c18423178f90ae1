/* Strided loads and stores, and a horizontal maximum. */
#ifndef TALLOW_CPU_SIMD_STRIDED_H
#define TALLOW_CPU_SIMD_STRIDED_H

#include "cpu/simd/elementary.h"
#include "cpu/simd/half.h"

TL_INLINE ivec vec_lane_numbers(void)
{
    static const real_bits numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    ivec lanes;
    memcpy(&lanes, numbers, sizeof lanes);
    return lanes;
}

/* The first `count` lanes, at least one, from elements `stride` bytes apart; `filler` in the rest.
 */
TL_INLINE vec vec_load_strided(const char *from, int64_t stride, int64_t count, real filler)
{
    if (stride == sizeof(real) && count >= LANES)
        return vec_load((const real *)from);
    vec loaded;
    if (stride == sizeof(real)) {
        loaded = vec_load_first((const real *)from, count);
    } else {
        loaded = vec_splat(*(const real *)from);
#pragma GCC unroll 16
        for (int lane = 1; lane < LANES; lane++)
            loaded[lane] = *(const real *)(from + (lane < count ? lane : 0) * stride);
    }
    return count >= LANES
               ? loaded
               : vec_select(vec_lane_numbers() < (real_bits)count, loaded, vec_splat(filler));
}

/* The same with zero in the rest, for halves. */
TL_INLINE half_vec halves_load_strided(const char *from, int64_t stride, int64_t count)
{
    if (stride == sizeof(uint16_t))
        return count >= LANES ? halves_load(from) : halves_load_first(from, count);
    half_vec halves = {0};
#pragma GCC unroll 16
    for (int lane = 0; lane < LANES; lane++)
        halves[lane] = *(const uint16_t *)(from + (lane < count ? lane : 0) * stride);
    return halves & __builtin_convertvector(vec_lane_numbers() < (real_bits)count, half_vec);
}

TL_INLINE vec vec_load_strided_as(const char *from, int64_t stride, int64_t count, tl_dtype dtype)
{
    return is_half(dtype) ? vec_from_halves(halves_load_strided(from, stride, count), dtype)
                          : vec_load_strided(from, stride, count, 0);
}

TL_INLINE void vec_store_strided(char *to, int64_t stride, int64_t count, vec value)
{
    if (stride == sizeof(real) && count >= LANES)
        vec_store((real *)to, value);
    else if (stride == sizeof(real))
        vec_store_first((real *)to, value, count);
    else
        for (int lane = 0; lane < tl_imin(count, LANES); lane++)
            *(real *)(to + lane * stride) = value[lane];
}

/* The maximum over the lanes, broadcast. NaN if any lane is. */
TL_INLINE vec vec_reduce_maximum(vec a)
{
#pragma GCC unroll 4
    for (int live = LANES; live > 1; live /= 2)
        a = vec_maximum(vec_even(a, a), vec_odd(a, a));
    return a;
}

#endif
