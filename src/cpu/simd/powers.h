/* Powers and logarithms in any base. Float32 computes them in double, so that a result that it can
 * represent, such as 10^3 or log2(8), is exact. Float64 uses the C library. */
#ifndef TALLOW_CPU_SIMD_POWERS_H
#define TALLOW_CPU_SIMD_POWERS_H

#include "cpu/simd/elementary.h"

#if TL_PRECISION == 32
typedef double dvec __attribute__((vector_size(TL_VECTOR_BYTES)));
typedef double widened_vec __attribute__((vector_size(2 * TL_VECTOR_BYTES)));

typedef union {
    widened_vec whole;
    dvec halves[2];
} split_vec;

TL_INLINE dvec dvec_of_half(vec x, int half)
{
    return (split_vec){__builtin_convertvector(x, widened_vec)}.halves[half];
}

TL_INLINE vec vec_of_halves(dvec low, dvec high)
{
    return __builtin_convertvector(((split_vec){.halves = {low, high}}).whole, vec);
}

#if defined(__AVX2__) && defined(INTRINSIC) && TL_VECTOR_BYTES == 64
#define dvec_fma _mm512_fmadd_pd
#elif defined(__AVX2__) && defined(INTRINSIC)
#define dvec_fma _mm256_fmadd_pd
#else
#define dvec_fma(a, b, c) ((a) * (b) + (c))
#endif

/* As vec_polynomial(). */
TL_INLINE dvec dvec_polynomial(dvec x, const double *terms, int count)
{
    dvec sum = (dvec){0} + terms[count - 1];
#pragma GCC unroll 16
    for (int i = count - 2; i >= 0; i--)
        sum = dvec_fma(sum, x, (dvec){0} + terms[i]);
    return sum;
}

/* Of a positive normal number, to 12 digits, by the series of vec_log(). */
TL_INLINE dvec dvec_log2(dvec x)
{
    static const double series[] = {1, 1 / 3., 1 / 5., 1 / 7., 1 / 9., 1 / 11., 1 / 13.};
    const qvec root_of_half = (qvec)((dvec){0} + M_SQRT1_2), one = (qvec)((dvec){0} + 1);
    qvec bits = (qvec)x + (one - root_of_half);
    dvec n = (dvec)(bits >> 52 | (qvec)((dvec){0} + 0x1p52)) - (0x1p52 + 1023);
    dvec f = (dvec)((bits & ((UINT64_C(1) << 52) - 1)) + root_of_half) - 1;
    dvec s = f / (2 + f);
    return dvec_fma(s * (2 * M_LOG2E), dvec_polynomial(s * s, series, TL_COUNT_OF(series)), n);
}

/* For |x| < 1000, to 11 digits. */
TL_INLINE dvec dvec_exp2(dvec x)
{
    static const double odd[] = {1, 1 / 6., 1 / 120., 1 / 5040., 1 / 362880.};
    static const double even[] = {1, 1 / 2., 1 / 24., 1 / 720., 1 / 40320.};
    dvec rounded = x + 0x1.8p52, r = (x - (rounded - 0x1.8p52)) * M_LN2;
    return dvec_fma(r, dvec_polynomial(r * r, odd, TL_COUNT_OF(odd)),
                    dvec_polynomial(r * r, even, TL_COUNT_OF(even))) *
           (dvec)(((qvec)rounded + 1023) << 52);
}

/* log2(x) times `scale`. */
TL_INLINE vec vec_scaled_log2(vec x, double scale)
{
    vec result =
        vec_of_halves(dvec_log2(dvec_of_half(x, 0)) * scale, dvec_log2(dvec_of_half(x, 1)) * scale);
    result = vec_select(x < INFINITY, result, x);
    return vec_select(x == 0, vec_splat(-INFINITY), (vec)((ivec)result | (x < 0)));
}

TL_INLINE vec vec_log2(vec x)
{
    return vec_scaled_log2(x, 1);
}

TL_INLINE vec vec_log10(vec x)
{
    return vec_scaled_log2(x, M_LN2 / M_LN10);
}

/* Returns the powers of the lanes in `is_regular`, which has all the usual cases. */
TL_INLINE vec vec_regular_pow(vec x, vec y, ivec *is_regular)
{
    vec size = vec_abs(x);
    dvec low = dvec_log2(dvec_of_half(size, 0)) * dvec_of_half(y, 0);
    dvec high = dvec_log2(dvec_of_half(size, 1)) * dvec_of_half(y, 1);
    vec exponent = vec_of_halves(low, high),
        result = vec_of_halves(dvec_exp2(low), dvec_exp2(high));
    exponent = vec_select(x == 0, y * -INFINITY, exponent);
    result = vec_select(exponent > 500, vec_splat(INFINITY), vec_only(exponent > -500, result));
    ivec is_whole = vec_round(y) == y, is_odd = is_whole & (vec_round(y / 2) != y / 2);
    *is_regular = (size < INFINITY) & (vec_abs(y) < INFINITY) & (y != 0) & ((x >= 0) | is_whole);
    return vec_with_sign_of(result, vec_only(is_odd, x));
}
#else
TL_INLINE vec vec_log2(vec x)
{
    return vec_each_lane(log2, x);
}

TL_INLINE vec vec_log10(vec x)
{
    return vec_each_lane(log10, x);
}

TL_INLINE vec vec_regular_pow(vec x, vec y, ivec *is_regular)
{
    *is_regular = (ivec){0};
    return x;
}
#endif

TL_INLINE vec vec_pow(vec x, vec y)
{
    ivec is_regular;
    vec result = vec_regular_pow(x, y, &is_regular);
    if (vec_any(~is_regular))
        for (int lane = 0; lane < LANES; lane++)
            result[lane] = is_regular[lane] ? result[lane] : REAL_FUNCTION(pow)(x[lane], y[lane]);
    return result;
}

/* log(1 + exp(-|x|)). The argument of the logarithm is so near 1 that the series of vec_log() needs
 * no reduction. */
TL_INLINE vec vec_softplus_excess(vec x)
{
    static const double series[] = {2 / 3.,  2 / 5.,  2 / 7.,  2 / 9.,  2 / 11., 2 / 13.,
                                    2 / 15., 2 / 17., 2 / 19., 2 / 21., 2 / 23., 2 / 25.,
                                    2 / 27., 2 / 29., 2 / 31., 2 / 33.};
    vec f = vec_decay(x), s = f / (2 + f);
    return f - s * (f - s * s * vec_polynomial(s * s, series, TL_PRECISION == 32 ? 7 : 16));
}

TL_INLINE vec vec_logaddexp(vec x, vec y)
{
    return vec_max(x, y) + vec_softplus_excess(vec_only(x != y, x - y));
}

#endif
