/* Elementary functions on vectors.
 *
 * They are right at NaN, the infinities, both zeros and subnormal numbers, and need no table.
 * Greatest error, in units in the last place, on any instruction set:
 *
 *     exp 1.5    expm1 2.5    log 1.5    log1p 2    tanh 3.5    sigmoid 3    erf 3
 *     sin 2.5    cos 2.5
 */
#ifndef TALLOW_CPU_SIMD_ELEMENTARY_H
#define TALLOW_CPU_SIMD_ELEMENTARY_H

#include <float.h>

#include "base/integers.h"
#include "cpu/simd/simd.h"

#if TL_PRECISION == 32
enum { FRACTION_BITS = 23, EXPONENT_BIAS = 127, EXP_TERMS = 6, LOG_TERMS = 4 };
#define REAL_MIN_NORMAL FLT_MIN
#define REAL_GREATEST FLT_MAX
#define REAL_FUNCTION(name) name##f
/* log 2 in two parts. The first has so few bits that any exponent multiplies it exactly. */
#define LN2_HIGH 0x1.62e4p-1f
#define LN2_LOW 0x1.7f7d1cp-20f
#else
enum { FRACTION_BITS = 52, EXPONENT_BIAS = 1023, EXP_TERMS = 12, LOG_TERMS = 10 };
#define REAL_MIN_NORMAL DBL_MIN
#define REAL_GREATEST DBL_MAX
#define REAL_FUNCTION(name) name
#define LN2_HIGH 0x1.62e42fefa38p-1
#define LN2_LOW 0x1.ef35793c7673p-45
#endif

/* From here up, every real is a whole number. */
#define REAL_ALL_WHOLE ((real)(INT64_C(1) << FRACTION_BITS))

/* Adding this to a small real rounds it to an integer, which is left in the low bits. */
#define REAL_ROUNDER ((real)1.5 * REAL_ALL_WHOLE)

/* For shifts and sums that may wrap. */
typedef __typeof__(_Generic((real)0, float : (uint32_t)0, double : (uint64_t)0)) real_pattern;
typedef real_pattern uvec __attribute__((vector_size(TL_VECTOR_BYTES)));

TL_INLINE ivec vec_is_nan(vec x)
{
    return x != x; /* NOLINT(misc-redundant-expression) */
}

TL_INLINE vec vec_abs(vec x)
{
    return (vec)((ivec)x & ~(ivec)vec_splat((real)-0.0));
}

/* `magnitude`, which is not negative, with the sign of x. */
TL_INLINE vec vec_with_sign_of(vec magnitude, vec x)
{
    return (vec)((ivec)magnitude | ((ivec)x & (ivec)vec_splat((real)-0.0)));
}

/* x where the mask is set, and zero elsewhere. */
TL_INLINE vec vec_only(ivec mask, vec x)
{
    return (vec)(mask & (ivec)x);
}

/* Keeps NaN. */
TL_INLINE vec vec_clamp(vec x, real low, real high)
{
    return vec_min(vec_splat(high), vec_max(vec_splat(low), x));
}

/* NaN if either is. */
TL_INLINE vec vec_maximum(vec a, vec b)
{
    return (vec)((ivec)vec_max(a, b) | vec_is_nan(a));
}

TL_INLINE vec vec_minimum(vec a, vec b)
{
    return (vec)((ivec)vec_min(a, b) | vec_is_nan(a));
}

/* Halves go to even. */
TL_INLINE vec vec_round(vec x)
{
    vec size = vec_abs(x), whole = size + REAL_ALL_WHOLE - REAL_ALL_WHOLE;
    return vec_select(size < REAL_ALL_WHOLE, vec_with_sign_of(whole, x), x);
}

TL_INLINE vec vec_floor(vec x)
{
    vec nearest = vec_round(x);
    return nearest - vec_only(nearest > x, vec_splat(1));
}

TL_INLINE vec vec_trunc(vec x)
{
    return vec_with_sign_of(vec_floor(vec_abs(x)), x);
}

TL_INLINE vec vec_each_lane(real (*function)(real), vec x)
{
    for (int lane = 0; lane < LANES; lane++)
        x[lane] = function(x[lane]);
    return x;
}

/* terms[0] + terms[1] x + ... */
TL_INLINE vec vec_polynomial(vec x, const double *terms, int count)
{
    vec sum = vec_splat((real)terms[count - 1]);
#pragma GCC unroll 16
    for (int i = count - 2; i >= 0; i--)
        sum = vec_fma(sum, x, vec_splat((real)terms[i]));
    return sum;
}

/* 2^n, for the exponent of a normal number with REAL_ROUNDER added. */
TL_INLINE vec vec_power_of_two(vec rounded)
{
    return (vec)(((uvec)rounded + EXPONENT_BIAS) << FRACTION_BITS);
}

/* x = n log 2 + r, and exp(r) = 1 + r + r r curve. `rounded` is n + REAL_ROUNDER. */
typedef struct {
    vec rounded, n, r, curve;
} vec_exp_parts;

TL_INLINE vec_exp_parts vec_split_exp(vec x)
{
    static const double inverse_factorials[] = {
        1 / 2.,     1 / 6.,      1 / 24.,      1 / 120.,      1 / 720.,       1 / 5040.,
        1 / 40320., 1 / 362880., 1 / 3628800., 1 / 39916800., 1 / 479001600., 1 / 6227020800.};
    vec rounded = vec_fma(x, vec_splat((real)M_LOG2E), vec_splat(REAL_ROUNDER));
    vec n = rounded - REAL_ROUNDER;
    vec r = vec_fma(n, vec_splat(-LN2_LOW), vec_fma(n, vec_splat(-LN2_HIGH), x));
    return (vec_exp_parts){rounded, n, r, vec_polynomial(r, inverse_factorials, EXP_TERMS)};
}

/* exp(r) - 1. */
TL_INLINE vec vec_excess(vec_exp_parts parts)
{
    return vec_fma(parts.r * parts.r, parts.curve, parts.r);
}

/* Beyond these, exp is zero or infinite, and expm1 is -1. */
#define EXP_LOWEST ((real)(-(EXPONENT_BIAS + FRACTION_BITS + 2) * M_LN2))
#define EXP_HIGHEST ((real)((EXPONENT_BIAS + 2) * M_LN2))
#define EXPM1_LOWEST ((real)(-(FRACTION_BITS + 4) * M_LN2))

/* For an x of at most EXP_HIGHEST. Lanes below EXP_LOWEST are masked, since masked logits are
 * common and a product that underflows is slow on some CPUs. */
#if defined(__AVX512F__) && defined(INTRINSIC) && TL_VECTOR_BYTES == 64 && TL_PRECISION == 32
TL_INLINE vec vec_bounded_exp(vec x)
{
    lane_mask counts = _mm512_cmp_ps_mask(x, vec_splat(EXP_LOWEST), _CMP_NLT_UQ);
    vec_exp_parts parts = vec_split_exp(x);
    vec one = vec_splat(1), slope = vec_fma(parts.curve, parts.r, one);
    return _mm512_maskz_scalef_ps(counts, vec_fma(slope, parts.r, one), parts.n);
}

#define vec_falling_exp vec_bounded_exp
#else
/* 2^n comes as two factors, since it may be out of range. */
TL_INLINE vec vec_bounded_exp(vec x)
{
    ivec counts = ~(x < EXP_LOWEST);
    vec_exp_parts parts = vec_split_exp(vec_only(counts, x));
    vec half = vec_fma(parts.n, vec_splat((real)0.5), vec_splat(REAL_ROUNDER));
    vec lower = vec_power_of_two(half);
    vec upper = (vec)(((uvec)parts.rounded - (uvec)half + EXPONENT_BIAS) << FRACTION_BITS);
    return vec_fma(vec_excess(parts), lower, lower) * vec_only(counts, upper);
}

/* The same bits for an x of at most 0, where a constant serves as the second factor. */
TL_INLINE vec vec_falling_exp(vec x)
{
    ivec counts = ~(x < EXP_LOWEST);
    vec_exp_parts parts = vec_split_exp(vec_only(counts, x));
    vec raised = (vec)(((uvec)parts.rounded + (EXPONENT_BIAS + 64)) << FRACTION_BITS);
    return vec_fma(vec_excess(parts), raised, raised) * vec_only(counts, vec_splat((real)0x1p-64));
}
#endif

TL_INLINE vec vec_exp(vec x)
{
    return vec_bounded_exp(vec_min(vec_splat(EXP_HIGHEST), x));
}

/* exp(-|x|). */
TL_INLINE vec vec_decay(vec x)
{
    return vec_falling_exp((vec)((ivec)x | (ivec)vec_splat((real)-0.0)));
}

/* exp(-x x / 2). */
TL_INLINE vec vec_bell(vec x)
{
    return vec_falling_exp((real)-0.5 * x * x);
}

/* For an x whose exponential is a normal number. */
TL_INLINE vec vec_moderate_expm1(vec x)
{
    vec_exp_parts parts = vec_split_exp(x);
    vec power = vec_power_of_two(parts.rounded);
    return vec_fma(vec_excess(parts), power, power - 1);
}

TL_INLINE vec vec_expm1(vec x)
{
    vec result = vec_moderate_expm1(vec_clamp(x, EXPM1_LOWEST, -EXPM1_LOWEST));
    if (vec_any(x > -EXPM1_LOWEST))
        result = vec_select(x > -EXPM1_LOWEST, vec_exp(x), result);
    return vec_with_sign_of(result, x);
}

/* With x = (1 + f) 2^n and s = f / (2 + f), log(1 + f) = 2 (s + s^3 / 3 + s^5 / 5 + ...). */
TL_INLINE vec vec_log(vec x)
{
    static const double series[] = {2 / 3.,  2 / 5.,  2 / 7.,  2 / 9.,  2 / 11.,
                                    2 / 13., 2 / 15., 2 / 17., 2 / 19., 2 / 21.};
    ivec is_subnormal = x < REAL_MIN_NORMAL;
    uvec root_of_half = (uvec)vec_splat((real)M_SQRT1_2), one = (uvec)vec_splat(1);
    uvec bits = (uvec)vec_select(is_subnormal, x * REAL_ALL_WHOLE, x) + (one - root_of_half);
    vec n = (vec)(bits >> FRACTION_BITS | (uvec)vec_splat(REAL_ALL_WHOLE)) -
            (REAL_ALL_WHOLE + EXPONENT_BIAS);
    n -= vec_only(is_subnormal, vec_splat(FRACTION_BITS));
    vec f = (vec)((bits & (((real_pattern)1 << FRACTION_BITS) - 1)) + root_of_half) - 1;

    /* 2 s = f - s f, which leaves the leading term exact. */
    vec s = f / (2 + f), shortfall = f - s * s * vec_polynomial(s * s, series, LOG_TERMS);
    vec result = vec_fma(n, vec_splat(LN2_HIGH), f - vec_fma(s, shortfall, n * -LN2_LOW));
    result = vec_select(x < (real)INFINITY, result, x);
    return vec_select(x == 0, vec_splat(-(real)INFINITY), (vec)((ivec)result | (x < 0)));
}

/* The second term restores what rounding 1 + x lost. */
TL_INLINE vec vec_log1p(vec x)
{
    vec sum = 1 + x, lost = (x - (sum - 1)) / sum;
    return vec_with_sign_of(vec_log(sum) + vec_only(~vec_is_nan(lost), lost), x);
}

TL_INLINE vec vec_tanh(vec x)
{
    vec grown = vec_moderate_expm1(vec_min(vec_splat(-EXPM1_LOWEST), 2 * vec_abs(x)));
    return vec_with_sign_of(grown / (grown + 2), x);
}

TL_INLINE vec vec_sigmoid(vec x)
{
    vec small = vec_decay(x);
    return vec_select(x < 0, small, vec_splat(1)) / (1 + small);
}

#if TL_PRECISION == 32
/* height erfc(u) exp(u u), for u = x / width >= 0. The polynomial interpolates at the Chebyshev
 * points of t = 2 / (2 + u), up to u = 10.5, beyond which erfc is zero. `height` is a power of 2.
 */
TL_INLINE vec vec_scaled_erfc(vec x, real width, real height)
{
    static const double fit[] = {0.510791378, 0.687160831,  0.558938343,
                                 0.145750049, -0.171853317, -0.103157401,
                                 0.095362696, 0.0491142826, -0.0600128052};
    vec scaled_t = 2 * width * height / (2 * width + x);
    vec centred_t = vec_fma(scaled_t, vec_splat(1 / height), vec_splat(-0.5f));
    return scaled_t * vec_polynomial(centred_t, fit, TL_COUNT_OF(fit));
}

TL_INLINE vec vec_erf(vec x)
{
    /* erf(x) / x - 1, at the Chebyshev points of x x in [0, 1]. */
    static const double fit[] = {0.12837917,    -0.376126267,    0.112835947,   -0.026854212,
                                 0.00518908742, -0.000801686429, 7.87587508e-05};
    vec size = vec_abs(x), square = x * x;
    vec near = vec_fma(size, vec_polynomial(square, fit, TL_COUNT_OF(fit)), size);
    return vec_with_sign_of(
        vec_select(size < 1, near, 1 - vec_falling_exp(-square) * vec_scaled_erfc(size, 1, 1)), x);
}

/* sin(x + quarters pi / 2). Pi / 2 comes in four parts, of which the first three have so few bits
 * that their multiples are exact. The C library takes the angles that this cannot reduce. */
TL_INLINE vec vec_shifted_sine(vec x, unsigned quarters, real (*exact)(real))
{
    static const double sine[] = {-1 / 6., 1 / 120., -1 / 5040., 1 / 362880.};
    static const double cosine[] = {-1 / 2., 1 / 24., -1 / 720., 1 / 40320., -1 / 3628800.};
    vec rounded = x * (real)M_2_PI + REAL_ROUNDER, n = rounded - REAL_ROUNDER;
    vec r = x - n * 0x1.92p0f - n * 0x1.fb4p-12f - n * 0x1.444p-24f - n * 0x1.68c234p-39f;
    uvec quadrant = (uvec)rounded + quarters;
    vec square = r * r;
    vec odd = vec_fma(r * square, vec_polynomial(square, sine, TL_COUNT_OF(sine)), r);
    odd = vec_select(x == 0, x, odd);
    vec even = vec_fma(square, vec_polynomial(square, cosine, TL_COUNT_OF(cosine)), vec_splat(1));
    vec result = (vec)((uvec)vec_select((quadrant & 1) != 0, even, odd) ^ (quadrant & 2) << 30);
    ivec is_huge = vec_abs(x) > 4096;
    return vec_any(is_huge) ? vec_select(is_huge, vec_each_lane(exact, x), result) : result;
}

TL_INLINE vec vec_sin(vec x)
{
    return vec_shifted_sine(x, 0, sinf);
}

TL_INLINE vec vec_cos(vec x)
{
    return vec_shifted_sine(x, 1, cosf);
}

/* The standard normal CDF, with small relative error in the lower tail. */
TL_INLINE vec vec_normal_cdf(vec x)
{
    vec tail = vec_bell(x) * vec_scaled_erfc(vec_abs(x), (real)M_SQRT2, 0.5f);
    return vec_select(x < 0, tail, 1 - tail);
}
#else
TL_INLINE vec vec_sin(vec x)
{
    return vec_each_lane(sin, x);
}

TL_INLINE vec vec_cos(vec x)
{
    return vec_each_lane(cos, x);
}

TL_INLINE vec vec_erf(vec x)
{
    return vec_each_lane(erf, x);
}

TL_INLINE vec vec_normal_cdf(vec x)
{
    return 0.5 * vec_each_lane(erfc, x * -M_SQRT1_2);
}
#endif

#endif
