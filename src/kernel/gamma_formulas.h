/* The logarithm of the gamma function, and its derivatives, on one element. */
#ifndef TALLOW_KERNEL_GAMMA_FORMULAS_H
#define TALLOW_KERNEL_GAMMA_FORMULAS_H

#include "kernel/real.h"

/* Inlined on a GPU, such a formula would take registers from every other function of a map. */
#ifdef __CUDACC__
#define TL_BULKY_FORMULA static __host__ __device__ __noinline__
#else
#define TL_BULKY_FORMULA TL_FORMULA
#endif

TL_FORMULA tl_real tl_real_lgamma(tl_real x)
{
#ifdef __CUDACC__
    return lgamma(x);
#else
    int sign; /* lgamma() would write it to a global, from every thread */
    return (tl_real)lgamma_r(x, &sign);
#endif
}

/* Reflects a negative x, steps it up to 10, and sums the asymptotic series there. */
TL_FORMULA tl_real tl_real_digamma(tl_real x)
{
    tl_real sum = 0;
    if (x == 0)
        return -1 / x;
    if (x < 0) {
        tl_real offset = x - nearbyint(x);
        if (offset == 0)
            return NAN;
        sum = -(tl_real)M_PI / tan((tl_real)M_PI * offset);
        x = 1 - x;
    }
    while (x < 10) {
        sum -= 1 / x;
        x += 1;
    }
    tl_real r = 1 / (x * x);
    tl_real series = (tl_real)(1.0 / 132) - r * ((tl_real)(691.0 / 32760) - r / 12);
    series = (tl_real)(1.0 / 252) - r * ((tl_real)(1.0 / 240) - r * series);
    series = (tl_real)(1.0 / 12) - r * ((tl_real)(1.0 / 120) - r * series);
    return sum + (log(x) - 1 / (2 * x) - r * series);
}

/* For q > 0: the first terms one by one, and the rest by the Euler-Maclaurin formula. */
TL_BULKY_FORMULA tl_real tl_zeta_of_positive(tl_real s, tl_real q)
{
    tl_real sum = 0;
    for (int k = 0; k < 400 && q < 10 + 2 * s; k++) {
        tl_real term = s == 2 ? 1 / (q * q) : pow(q, -s);
        if (sum + term == sum)
            return sum;
        sum += term;
        q += 1;
    }
    const double bernoulli[] = {/* B(2j) / (2j)! */
                                1.0 / 12,          -1.0 / 720,
                                1.0 / 30240,       -1.0 / 1209600,
                                1.0 / 47900160,    -691.0 / 1307674368000,
                                1.0 / 74724249600, -3617.0 / 10670622842880000.0};
    tl_real series = (tl_real)0.5, r = 1 / q, rising = s * r;
    for (int j = 0; j < 8; j++) {
        series += (tl_real)bernoulli[j] * rising;
        rising *= (s + (tl_real)(2 * j + 1)) * r * ((s + (tl_real)(2 * j + 2)) * r);
    }
    return sum + (s == 2 ? r : pow(q, 1 - s)) * (1 / (s - 1) + series * r);
}

/* Hurwitz's: the sum of (q + k)^-s over k = 0, 1, ... */
TL_FORMULA tl_real tl_real_zeta(tl_real s, tl_real q)
{
    if (!(s > 1))
        return s == 1 ? INFINITY : NAN;
    if (q <= 0 && q == floor(q))
        return INFINITY;
    if (q < 0 && s != floor(s))
        return NAN;
    /* For q < 0: the positive terms, then the negative ones as the difference of two sums. */
    tl_real sum = 0, sign = fmod(s, (tl_real)2) == 0 ? 1 : -1;
    for (int part = 0; part < (q < 0 ? 3 : 1); part++) {
        tl_real start = !(q < 0) ? q : part == 0 ? q - floor(q) : part == 1 ? ceil(q) - q : 1 - q;
        sum += (part == 0 ? 1 : part == 1 ? sign : -sign) * tl_zeta_of_positive(s, start);
    }
    return sum;
}

#endif
