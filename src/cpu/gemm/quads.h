/* Transposes built on quads, the 128-bit parts of a vector: four floats or two doubles. Shuffles
 * within a quad are the cheapest that a CPU has, and loading or storing any one quad of a vector
 * needs no shuffle. */
#ifndef TALLOW_CPU_GEMM_QUADS_H
#define TALLOW_CPU_GEMM_QUADS_H

#include "cpu/simd/half.h"
#include "cpu/simd/streaming.h"

enum { QUAD = 16 / sizeof(real), QUADS = LANES / QUAD };

/* vec_load_quads(from, at)          quad q comes from at[q * QUAD] bytes after `from`
 * vec_store_quad(to, value, q)
 * vec_zip_quads(a, b, is_high)      like vec_zip_low or vec_zip_high, in each quad
 */
#if defined(__AVX512F__) && TL_VECTOR_BYTES == 64

TL_INLINE vec vec_load_quads(const char *from, const int64_t *at)
{
    __m512 all = _mm512_castps128_ps512(_mm_loadu_ps((const float *)(from + at[0])));
    all = _mm512_insertf32x4(all, _mm_loadu_ps((const float *)(from + at[QUAD])), 1);
    all = _mm512_insertf32x4(all, _mm_loadu_ps((const float *)(from + at[2 * QUAD])), 2);
    return (vec)_mm512_insertf32x4(all, _mm_loadu_ps((const float *)(from + at[3 * QUAD])), 3);
}

TL_INLINE void vec_store_quad(void *to, vec value, int quad)
{
    __m512 all = (__m512)value;
    _mm_storeu_ps((float *)to, quad == 0   ? _mm512_castps512_ps128(all)
                               : quad == 1 ? _mm512_extractf32x4_ps(all, 1)
                               : quad == 2 ? _mm512_extractf32x4_ps(all, 2)
                                           : _mm512_extractf32x4_ps(all, 3));
}

TL_INLINE vec vec_zip_quads(vec a, vec b, bool is_high)
{
    return is_high ? INTRINSIC(_mm512_unpackhi)(a, b) : INTRINSIC(_mm512_unpacklo)(a, b);
}

#elif defined(__AVX2__) && TL_VECTOR_BYTES == 32 && defined(INTRINSIC)

TL_INLINE vec vec_load_quads(const char *from, const int64_t *at)
{
    __m256 low = _mm256_castps128_ps256(_mm_loadu_ps((const float *)(from + at[0])));
    return (vec)_mm256_insertf128_ps(low, _mm_loadu_ps((const float *)(from + at[QUAD])), 1);
}

TL_INLINE void vec_store_quad(void *to, vec value, int quad)
{
    __m256 all = (__m256)value;
    _mm_storeu_ps((float *)to, quad ? _mm256_extractf128_ps(all, 1) : _mm256_castps256_ps128(all));
}

TL_INLINE vec vec_zip_quads(vec a, vec b, bool is_high)
{
    return is_high ? INTRINSIC(_mm256_unpackhi)(a, b) : INTRINSIC(_mm256_unpacklo)(a, b);
}

#else

TL_INLINE vec vec_load_quads(const char *from, const int64_t *at)
{
    vec loaded;
    for (int quad = 0; quad < QUADS; quad++)
        memcpy((char *)&loaded + 16 * quad, from + at[quad * QUAD], 16);
    return loaded;
}

TL_INLINE void vec_store_quad(void *to, vec value, int quad)
{
    memcpy(to, (char *)&value + 16 * quad, 16);
}

TL_INLINE vec vec_zip_quads(vec a, vec b, bool is_high)
{
    if (QUADS == 1)
        return is_high ? vec_zip_high(a, b) : vec_zip_low(a, b);
    vec zipped = {0};
    for (int lane = 0; lane < LANES; lane++)
        zipped[lane] = (lane % 2 ? b : a)[lane / QUAD * QUAD + (lane % QUAD + is_high * QUAD) / 2];
    return zipped;
}

#endif

/* The same for halves, of which a quad's worth is 64 bits. */
typedef uint64_t half_quads __attribute__((vector_size(QUADS * 8)));

TL_INLINE vec vec_load_quads_as(const char *from, const int64_t *at, tl_dtype dtype)
{
    if (!is_half(dtype))
        return vec_load_quads(from, at);
    union {
        half_quads quads;
        half_vec halves;
    } loaded = {0};
#pragma GCC unroll 4
    for (int quad = 0; quad < QUADS; quad++) {
        uint64_t bits;
        memcpy(&bits, from + at[quad * QUAD], sizeof bits);
        loaded.quads[quad] = bits;
    }
    return vec_from_halves(loaded.halves, dtype);
}

TL_INLINE void vec_store_quad_as(void *to, vec value, int quad, tl_dtype dtype)
{
    if (!is_half(dtype)) {
        vec_store_quad(to, value, quad);
        return;
    }
    union {
        half_vec halves;
        half_quads quads;
    } rounded = {vec_to_halves(value, dtype)};
    uint64_t bits = rounded.quads[quad];
    memcpy(to, &bits, sizeof bits);
}

/* Quad q of the QUAD rows is a QUAD x QUAD matrix. Transposes each such matrix. */
TL_INLINE void vec_transpose_quads(vec rows[QUAD])
{
#pragma GCC unroll 2
    for (int round = 1; round < QUAD; round *= 2) {
        vec zipped[QUAD];
#pragma GCC unroll 4
        for (int i = 0; i < QUAD; i++)
            zipped[i] = vec_zip_quads(rows[i / 2], rows[i / 2 + QUAD / 2], i % 2);
#pragma GCC unroll 4
        for (int i = 0; i < QUAD; i++)
            rows[i] = zipped[i];
    }
}

/* vec_store_first() for count < LANES, without AVX2's masked store, which is slow on AMD. */
TL_INLINE void vec_store_part(real *to, vec value, int64_t count)
{
    if (TL_VECTOR_BYTES == 64) {
        vec_store_first(to, value, count);
        return;
    }
    real lanes[LANES];
    vec_store(lanes, value);
    int64_t done = 0;
#pragma GCC unroll 4
    for (int size = LANES / 2; size > 0; size /= 2) {
        if (count & size) {
            memcpy(to + done, lanes + done, size * sizeof(real));
            done += size;
        }
    }
}

#endif
