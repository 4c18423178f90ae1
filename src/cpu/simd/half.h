/* Vector loads and stores of float16 and bfloat16, through the CPU's conversion instructions where
 * it has them. They give the bits of the conversions in tensor/element.h, but for the quiet bit of
 * a NaN that is loaded from float16.
 *
 * The functions named `_as` take the dtype in memory: REAL_DTYPE or, in float32, a half. Their
 * branch costs little beside a load from memory, and folds away for a constant or in float64. */
#ifndef TALLOW_CPU_SIMD_HALF_H
#define TALLOW_CPU_SIMD_HALF_H

#include "cpu/simd/simd.h"
#include "tensor/element.h"

/* LANES lanes of each type, whatever the width of `real`. */
typedef uint16_t half_vec __attribute__((vector_size(LANES * 2)));
typedef float f32_vec __attribute__((vector_size(LANES * 4)));
typedef int32_t i32_vec __attribute__((vector_size(LANES * 4)));
typedef uint32_t u32_vec __attribute__((vector_size(LANES * 4)));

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
#define f32_to_f16(floats) ((half_vec)_mm512_cvtps_ph(floats, _MM_FROUND_TO_NEAREST_INT))
#elif LANES == 8
#define f16_to_f32(halves) _mm256_cvtph_ps((__m128i)(halves))
#define f32_to_f16(floats) ((half_vec)_mm256_cvtps_ph(floats, _MM_FROUND_TO_NEAREST_INT))
#else
#define f16_to_f32(halves) _mm_cvtph_ps(_mm_cvtsi64_si128((int64_t)(halves)))
#define f32_to_f16(floats) \
    ((half_vec)_mm_cvtsi128_si64(_mm_cvtps_ph(floats, _MM_FROUND_TO_NEAREST_INT)))
#endif

#elif defined(__aarch64__) && defined(INTRINSIC) && LANES == 4

enum { F16_QUIETS_NAN = true };

#define f16_to_f32(halves) ((f32_vec)vcvt_f32_f16((float16x4_t)(halves)))
#define f32_to_f16(floats) ((half_vec)vcvt_f16_f32((float32x4_t)(floats)))

#else

enum { F16_QUIETS_NAN = false, F16_REBIAS = (127 - 15) << 23 };

TL_INLINE f32_vec f16_to_f32(half_vec halves)
{
    i32_vec bits = __builtin_convertvector(halves, i32_vec), exponent = bits & 0x7C00;
    i32_vec normal = ((bits & 0x7FFF) << 13) + F16_REBIAS + ((exponent == 0x7C00) & F16_REBIAS);
    f32_vec subnormal = __builtin_convertvector(bits & 0x3FF, f32_vec) * 0x1p-24f;
    return (f32_vec)(select_i32(exponent == 0, (i32_vec)subnormal, normal) |
                     ((bits > 0x7FFF) & INT32_MIN));
}

/* Adding 0.5 rounds a subnormal result into the low bits of the sum. */
TL_INLINE half_vec f32_to_f16(f32_vec floats)
{
    i32_vec bits = (i32_vec)floats & INT32_MAX;
    f32_vec magnitude = (f32_vec)bits;
    i32_vec normal = (bits - F16_REBIAS + 0xFFF + (bits >> 13 & 1)) >> 13;
    i32_vec subnormal = (i32_vec)(magnitude + 0.5f) - (126 << 23);
    i32_vec infinite_or_nan = 0x7C00 | ((bits == F32_QUIET_NAN) & 0x200);
    i32_vec half = select_i32(magnitude < 0x1p-14f, subnormal,
                              select_i32(magnitude < 65520, normal, infinite_or_nan));
    return __builtin_convertvector(half | ((i32_vec)floats >> 16 & 0x8000), half_vec);
}

#endif

/* widen_bits(halves)   zero-extends
 * narrow_bits(bits)    of lanes below 2^16
 */
#if defined(__AVX512F__) && defined(INTRINSIC) && LANES == 16
#define widen_bits(halves) ((u32_vec)_mm512_cvtepu16_epi32((__m256i)(halves)))
#define narrow_bits(bits) ((half_vec)_mm512_cvtepi32_epi16((__m512i)(bits)))
#elif defined(__AVX2__) && defined(INTRINSIC) && LANES == 8
#define widen_bits(halves) ((u32_vec)_mm256_cvtepu16_epi32((__m128i)(halves)))
#define narrow_bits(bits)                                                \
    ((half_vec)_mm_packus_epi32(_mm256_castsi256_si128((__m256i)(bits)), \
                                _mm256_extracti128_si256((__m256i)(bits), 1)))
#elif defined(__aarch64__) && defined(INTRINSIC) && LANES == 4
#define widen_bits(halves) ((u32_vec)vmovl_u16((uint16x4_t)(halves)))
#define narrow_bits(bits) ((half_vec)vmovn_u32((uint32x4_t)(bits)))
#else
#define widen_bits(halves) __builtin_convertvector(halves, u32_vec)
#define narrow_bits(bits) __builtin_convertvector(bits, half_vec)
#endif

/* Between halves and the high half of each lane, where bfloat16 belongs. */
#if defined(__AVX2__) && defined(INTRINSIC) && LANES == 8 && TL_PRECISION == 32

TL_INLINE u32_vec raise_halves(half_vec halves)
{
    const u32_vec bytes = (u32_vec){0, 1, 2, 3, 4, 5, 6, 7} * 0x02020000 + 0x0100FFFF;
    return (u32_vec)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256((__m128i)halves),
                                        (__m256i)bytes);
}

TL_INLINE half_vec lower_halves(u32_vec bits)
{
    __m256i gathered = _mm256_shuffle_epi8((__m256i)bits, _mm256_set1_epi64x(0x0F0E0B0A07060302));
    return (half_vec)_mm256_castsi256_si128(_mm256_permute4x64_epi64(gathered, 8));
}

#else

TL_INLINE u32_vec raise_halves(half_vec halves)
{
    return widen_bits(halves) << 16;
}

TL_INLINE half_vec lower_halves(u32_vec bits)
{
    bits >>= 16;
    return narrow_bits(bits);
}

#endif

TL_INLINE half_vec halves_load(const void *from)
{
    half_vec halves;
    memcpy(&halves, from, sizeof halves);
    return halves;
}

TL_INLINE void halves_store(void *to, half_vec halves)
{
    memcpy(to, &halves, sizeof halves);
}

/* The first `count` lanes, as vec_load_first() and vec_store_first(). */
#if defined(__AVX512BW__) && defined(INTRINSIC) && LANES == 16

TL_INLINE half_vec halves_load_first(const void *from, int64_t count)
{
    return (half_vec)_mm256_maskz_loadu_epi16((lane_mask)((1u << count) - 1), from);
}

TL_INLINE void halves_store_first(void *to, half_vec halves, int64_t count)
{
    _mm256_mask_storeu_epi16(to, (lane_mask)((1u << count) - 1), (__m256i)halves);
}

#elif defined(__AVX2__) && defined(INTRINSIC) && LANES == 8

/* Whole pairs come through a mask, and the last half by a broadcast. */
TL_INLINE half_vec halves_load_first(const void *from, int64_t count)
{
    const __m128i lanes = _mm_setr_epi16(1, 2, 3, 4, 5, 6, 7, 8),
                  end = _mm_set1_epi16((short)count);
    __m128i pairs = _mm_maskload_epi32(from, _mm_cmpgt_epi16(end, lanes - _mm_set1_epi16(1)));
    __m128i last = _mm_set1_epi16(count > 0 ? ((const short *)from)[count - 1] : 0);
    return (half_vec)(pairs | (last & _mm_cmpeq_epi16(lanes, end)));
}

TL_INLINE void halves_store_first(void *to, half_vec halves, int64_t count)
{
    char *next = to;
    uint64_t bits = (uint64_t)_mm_cvtsi128_si64((__m128i)halves);
    if (count >= 4) {
        memcpy(next, &bits, 8);
        next += 8;
        count -= 4;
        bits = (uint64_t)_mm_extract_epi64((__m128i)halves, 1);
    }
    for (; count > 0; count--, next += 2, bits >>= 16)
        memcpy(next, &bits, 2);
}

#else

/* Lane by lane, so kept out of the callers' unrolled loops. */
__attribute__((noinline, unused)) static half_vec halves_load_first(const void *from, int64_t count)
{
    half_vec halves = {0};
#pragma GCC unroll 16
    for (int lane = 0; lane < LANES; lane++)
        if (lane < count)
            halves[lane] = ((const uint16_t *)from)[lane];
    return halves;
}

__attribute__((noinline, unused)) static void halves_store_first(void *to, half_vec halves,
                                                                 int64_t count)
{
#pragma GCC unroll 16
    for (int lane = 0; lane < LANES; lane++)
        if (lane < count)
            ((uint16_t *)to)[lane] = halves[lane];
}

#endif

/* `dtype` is TL_F16 or TL_BF16. */
TL_INLINE vec vec_from_halves(half_vec halves, tl_dtype dtype)
{
    f32_vec floats = dtype == TL_BF16 ? (f32_vec)raise_halves(halves) : (f32_vec)f16_to_f32(halves);
    return __builtin_convertvector(floats, vec);
}

TL_INLINE f32_vec with_one_nan(vec value)
{
    f32_vec floats = __builtin_convertvector(value, f32_vec);
#if defined(__AVX512F__) && defined(INTRINSIC) && LANES == 16
    return _mm512_mask_mov_ps(floats, _mm512_cmp_ps_mask(floats, floats, _CMP_UNORD_Q),
                              (__m512)_mm512_set1_epi32(F32_QUIET_NAN));
#else
    i32_vec is_nan = floats != floats; // NOLINT(misc-redundant-expression)
    return (f32_vec)select_i32(is_nan, (i32_vec){0} + F32_QUIET_NAN, (i32_vec)floats);
#endif
}

/* The nearest bfloat16 is in the high half of each lane. A NaN must have no bits in its low half,
 * which could carry it round to zero. */
TL_INLINE u32_vec round_bits_to_bf16(f32_vec floats)
{
    return (u32_vec)floats + 0x7FFF + ((u32_vec)floats >> 16 & 1);
}

TL_INLINE u32_vec round_to_bf16(vec value)
{
    return round_bits_to_bf16(with_one_nan(value));
}

/* Rounds to nearest even. */
TL_INLINE half_vec vec_to_halves(vec value, tl_dtype dtype)
{
    if (dtype == TL_F16)
        return f32_to_f16(with_one_nan(value));
    return lower_halves(round_to_bf16(value));
}

/* For a lane that holds two neighbouring halves, which shuffles move as one: the first of each
 * pair, or the second. */
TL_INLINE vec vec_from_pairs(vec pairs, int which, tl_dtype dtype)
{
    u32_vec bits = __builtin_convertvector((ivec)pairs, u32_vec);
    if (dtype == TL_BF16)
        return __builtin_convertvector((f32_vec)(which ? bits & 0xFFFF0000 : bits << 16), vec);
    bits = which ? bits >> 16 : bits & 0xFFFF;
    return vec_from_halves(narrow_bits(bits), dtype);
}

TL_INLINE vec vec_to_pairs(vec first, vec second, tl_dtype dtype)
{
    u32_vec bits = dtype == TL_BF16
                       ? round_to_bf16(first) >> 16 | (round_to_bf16(second) & 0xFFFF0000)
                       : widen_bits(vec_to_halves(first, dtype)) |
                             widen_bits(vec_to_halves(second, dtype)) << 16;
    return (vec) __builtin_convertvector(bits, ivec);
}

/* As vec_from_halves(), but a signalling NaN stays one. */
TL_INLINE vec vec_from_halves_exactly(half_vec halves, tl_dtype dtype)
{
    vec loaded = vec_from_halves(halves, dtype);
    if (dtype == TL_BF16 || !F16_QUIETS_NAN ||
        !vec_any(loaded != loaded)) // NOLINT(misc-redundant-expression)
        return loaded;
    f32_vec floats = f16_to_f32(halves);
    i32_vec is_nan = floats != floats; // NOLINT(misc-redundant-expression)
    i32_vec added = is_nan & ~(i32_vec)(widen_bits(halves) << 13) & F32_QUIET_BIT;
    return __builtin_convertvector((f32_vec)((i32_vec)floats & ~added), vec);
}

TL_INLINE bool is_half(tl_dtype dtype)
{
    return TL_PRECISION == 32 && dtype != TL_F32;
}

TL_INLINE int64_t size_as(tl_dtype dtype)
{
    return is_half(dtype) ? sizeof(uint16_t) : sizeof(real);
}

/* The address `offset` elements after `first`. */
TL_INLINE void *element_as(const void *first, int64_t offset, tl_dtype dtype)
{
    return (char *)first + offset * size_as(dtype);
}

TL_INLINE vec vec_load_as(const void *from, tl_dtype dtype)
{
    return is_half(dtype) ? vec_from_halves(halves_load(from), dtype) : vec_load(from);
}

TL_INLINE void vec_store_as(void *to, vec value, tl_dtype dtype)
{
    if (is_half(dtype))
        halves_store(to, vec_to_halves(value, dtype));
    else
        vec_store(to, value);
}

TL_INLINE vec vec_load_first_as(const void *from, int64_t count, tl_dtype dtype)
{
    return is_half(dtype) ? vec_from_halves(halves_load_first(from, count), dtype)
                          : vec_load_first(from, count);
}

TL_INLINE void vec_store_first_as(void *to, vec value, int64_t count, tl_dtype dtype)
{
    if (is_half(dtype))
        halves_store_first(to, vec_to_halves(value, dtype), count);
    else
        vec_store_first(to, value, count);
}

/* What vec_load_as() would give after vec_store_as(). */
TL_INLINE vec vec_rounded_as(vec value, tl_dtype dtype)
{
    return is_half(dtype) ? vec_from_halves(vec_to_halves(value, dtype), dtype) : value;
}

TL_INLINE real real_load_as(const void *from, tl_dtype dtype)
{
    if (!is_half(dtype))
        return *(const real *)from;
    uint16_t half = *(const uint16_t *)from;
    return dtype == TL_BF16 ? tl_bf16_to_float(half) : f16_to_f32(((half_vec){half}))[0];
}

TL_INLINE void real_store_as(void *to, real value, tl_dtype dtype)
{
    if (!is_half(dtype))
        *(real *)to = value;
    else
        *(uint16_t *)to = dtype == TL_BF16 ? tl_float_to_bf16((float)value)
                                           : vec_to_halves(vec_splat(value), TL_F16)[0];
}

#endif
