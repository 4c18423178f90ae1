/* Vector loads and stores of float16, through the CPU's conversion instructions where it has them.
 *
 * Both give exactly the bits of tl_f16_to_float() and tl_float_to_f16(). The instructions differ
 * from those only for NaN, which is corrected here. */
#ifndef TALLOW_CPU_SIMD_HALF_H
#define TALLOW_CPU_SIMD_HALF_H

#include "cpu/simd/simd.h"

/* LANES lanes of each type, whatever the width of `real`. */
typedef uint16_t f16_vec __attribute__((vector_size(LANES * 2)));
typedef float f32_vec __attribute__((vector_size(LANES * 4)));
typedef int32_t i32_vec __attribute__((vector_size(LANES * 4)));

/* f16_to_f32(halves)   exact, but sets the quiet bit of a NaN if F16_QUIETS_NAN
 * f32_to_f16(floats)   rounds to nearest even; the only NaN that it is given is F32_QUIET_NAN
 */
enum { F32_QUIET_BIT = 1 << 22, F32_QUIET_NAN = 0x7FC00000 };

TL_INLINE i32_vec select_i32(i32_vec mask, i32_vec if_set, i32_vec if_clear)
{
    return (mask & if_set) | (~mask & if_clear);
}

#if defined(__F16C__) && defined(INTRINSIC)

enum { F16_QUIETS_NAN = true };

#if LANES == 16
#define f16_to_f32(halves) _mm512_cvtph_ps((__m256i)(halves))
#define f32_to_f16(floats) ((f16_vec)_mm512_cvtps_ph(floats, _MM_FROUND_TO_NEAREST_INT))
#elif LANES == 8
#define f16_to_f32(halves) _mm256_cvtph_ps((__m128i)(halves))
#define f32_to_f16(floats) ((f16_vec)_mm256_cvtps_ph(floats, _MM_FROUND_TO_NEAREST_INT))
#else
#define f16_to_f32(halves) _mm_cvtph_ps(_mm_cvtsi64_si128((int64_t)(halves)))
#define f32_to_f16(floats) \
    ((f16_vec)_mm_cvtsi128_si64(_mm_cvtps_ph(floats, _MM_FROUND_TO_NEAREST_INT)))
#endif

#elif defined(__aarch64__) && defined(INTRINSIC) && LANES == 4

enum { F16_QUIETS_NAN = true };

#define f16_to_f32(halves) ((f32_vec)vcvt_f32_f16((float16x4_t)(halves)))
#define f32_to_f16(floats) ((f16_vec)vcvt_f16_f32((float32x4_t)(floats)))

#else

enum { F16_QUIETS_NAN = false, F16_REBIAS = (127 - 15) << 23 };

TL_INLINE f32_vec f16_to_f32(f16_vec halves)
{
    i32_vec bits = __builtin_convertvector(halves, i32_vec), exponent = bits & 0x7C00;
    i32_vec normal = ((bits & 0x7FFF) << 13) + F16_REBIAS + ((exponent == 0x7C00) & F16_REBIAS);
    f32_vec subnormal = __builtin_convertvector(bits & 0x3FF, f32_vec) * 0x1p-24f;
    return (f32_vec)(select_i32(exponent == 0, (i32_vec)subnormal, normal) |
                     ((bits > 0x7FFF) & INT32_MIN));
}

/* Adding 0.5 rounds a subnormal result into the low bits of the sum. */
TL_INLINE f16_vec f32_to_f16(f32_vec floats)
{
    i32_vec bits = (i32_vec)floats & INT32_MAX;
    f32_vec magnitude = (f32_vec)bits;
    i32_vec normal = (bits - F16_REBIAS + 0xFFF + (bits >> 13 & 1)) >> 13;
    i32_vec subnormal = (i32_vec)(magnitude + 0.5f) - (126 << 23);
    i32_vec infinite_or_nan = 0x7C00 | ((bits == F32_QUIET_NAN) & 0x200);
    i32_vec half = select_i32(magnitude < 0x1p-14f, subnormal,
                              select_i32(magnitude < 65520, normal, infinite_or_nan));
    return __builtin_convertvector(half | ((i32_vec)floats >> 16 & 0x8000), f16_vec);
}

#endif

TL_INLINE vec vec_load_f16(const uint16_t *from)
{
    f16_vec halves;
    memcpy(&halves, from, sizeof halves);
    f32_vec floats = f16_to_f32(halves);
    vec loaded = __builtin_convertvector(floats, vec);
    if (!F16_QUIETS_NAN || !vec_any(loaded != loaded)) // NOLINT(misc-redundant-expression)
        return loaded;
    /* A signalling NaN stays one. */
    i32_vec is_nan = floats != floats; // NOLINT(misc-redundant-expression)
    i32_vec added = is_nan & ~(__builtin_convertvector(halves, i32_vec) << 13) & F32_QUIET_BIT;
    return __builtin_convertvector((f32_vec)((i32_vec)floats & ~added), vec);
}

TL_INLINE void vec_store_f16(uint16_t *to, vec value)
{
    f32_vec floats = __builtin_convertvector(value, f32_vec);
    i32_vec is_nan = floats != floats; // NOLINT(misc-redundant-expression)
    floats = (f32_vec)select_i32(is_nan, (i32_vec){0} + F32_QUIET_NAN, (i32_vec)floats);
    f16_vec halves = f32_to_f16(floats);
    memcpy(to, &halves, sizeof halves);
}

#endif
