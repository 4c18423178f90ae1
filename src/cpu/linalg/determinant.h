/* The results of TL_KERNEL_DETERMINANT, from an LU factorisation. */
#ifndef TALLOW_CPU_LINALG_DETERMINANT_H
#define TALLOW_CPU_LINALG_DETERMINANT_H

#include <math.h>

#include "kernel/factor.h"

/* `sign` is that of the permutation, or 0 for a singular matrix. The product's exponent is kept
 * apart, so that the logarithm is right where the determinant overflows. */
static inline void tl_find_determinant(double results[TL_DET_A], double sign,
                                       const double *diagonal, int64_t stride, int64_t count)
{
    double fraction = sign;
    int exponent = 0;
    for (int64_t k = 0; k < count && fraction != 0; k++) {
        int shift;
        fraction = frexp(fraction * diagonal[k * stride], &shift);
        exponent += isfinite(fraction) ? shift : 0;
    }
    results[TL_DET_VALUE] = ldexp(fraction, exponent);
    results[TL_DET_SIGN] = isnan(fraction) ? NAN : (fraction > 0) - (fraction < 0);
    results[TL_DET_LOG_ABS] = log(fabs(fraction)) + exponent * M_LN2;
}

#endif
