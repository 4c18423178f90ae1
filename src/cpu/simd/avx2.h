/* AVX2 with FMA and F16C. Included by simd.h. */
#include <immintrin.h>

enum { VECTOR_REGISTERS = 16 };

#if TL_PRECISION == 32
#define INTRINSIC(stem) stem##_ps
#define LANE_NUMBERS 0, 1, 2, 3, 4, 5, 6, 7
#else
#define INTRINSIC(stem) stem##_pd
#define LANE_NUMBERS 0, 1, 2, 3
#endif

TL_INLINE vec vec_fma(vec a, vec b, vec c)
{
    return INTRINSIC(_mm256_fmadd)(a, b, c);
}

TL_INLINE vec vec_sqrt(vec a)
{
    return INTRINSIC(_mm256_sqrt)(a);
}

TL_INLINE vec vec_max(vec a, vec b)
{
    return INTRINSIC(_mm256_max)(a, b);
}

TL_INLINE vec vec_min(vec a, vec b)
{
    return INTRINSIC(_mm256_min)(a, b);
}

TL_INLINE qvec vec_low_product(qvec a, qvec b)
{
    return (qvec)_mm256_mul_epu32((__m256i)a, (__m256i)b);
}

TL_INLINE bool vec_any(ivec mask)
{
    return _mm256_movemask_epi8((__m256i)mask) != 0;
}

TL_INLINE unsigned vec_bits(ivec mask)
{
    return (unsigned)INTRINSIC(_mm256_movemask)((vec)mask);
}

TL_INLINE __m256i first_lanes(int64_t count)
{
    return (__m256i)((ivec){LANE_NUMBERS} < (real_bits)count);
}

TL_INLINE vec vec_load_first(const real *from, int64_t count)
{
    return INTRINSIC(_mm256_maskload)(from, first_lanes(count));
}

TL_INLINE void vec_store_first(real *to, vec value, int64_t count)
{
    INTRINSIC(_mm256_maskstore)(to, first_lanes(count), value);
}
