/* AVX-512. Included by simd.h. */
#include <immintrin.h>

enum { VECTOR_REGISTERS = 32 };

#if TL_PRECISION == 32
#define INTRINSIC(stem) stem##_ps
typedef __mmask16 lane_mask;
#else
#define INTRINSIC(stem) stem##_pd
typedef __mmask8 lane_mask;
#endif

TL_INLINE vec vec_fma(vec a, vec b, vec c)
{
    return INTRINSIC(_mm512_fmadd)(a, b, c);
}

TL_INLINE vec vec_sqrt(vec a)
{
    return INTRINSIC(_mm512_sqrt)(a);
}

TL_INLINE vec vec_max(vec a, vec b)
{
    return INTRINSIC(_mm512_max)(a, b);
}

TL_INLINE vec vec_min(vec a, vec b)
{
    return INTRINSIC(_mm512_min)(a, b);
}

TL_INLINE qvec vec_low_product(qvec a, qvec b)
{
    return (qvec)_mm512_mul_epu32((__m512i)a, (__m512i)b);
}

TL_INLINE bool vec_any(ivec mask)
{
    return _mm512_movepi32_mask((__m512i)mask) != 0;
}

TL_INLINE unsigned vec_bits(ivec mask)
{
    return TL_PRECISION == 32 ? _mm512_movepi32_mask((__m512i)mask)
                              : _mm512_movepi64_mask((__m512i)mask);
}

TL_INLINE vec vec_load_first(const real *from, int64_t count)
{
    return INTRINSIC(_mm512_maskz_loadu)((lane_mask)((1u << count) - 1), from);
}

TL_INLINE void vec_store_first(real *to, vec value, int64_t count)
{
    INTRINSIC(_mm512_mask_storeu)(to, (lane_mask)((1u << count) - 1), value);
}
