/* Integer helpers. */
#ifndef TALLOW_BASE_INTEGERS_H
#define TALLOW_BASE_INTEGERS_H

#include <tallow/types.h>

#include "base/formula.h"

#define TL_COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

TL_FORMULA int64_t tl_imin(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

TL_FORMULA int64_t tl_imax(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

TL_FORMULA int64_t tl_iabs(int64_t a)
{
    return a < 0 ? -a : a;
}

/* For a >= 0 and b > 0. */
TL_FORMULA int64_t tl_divide_up(int64_t a, int64_t b)
{
    return a / b + (a % b != 0);
}

TL_FORMULA int64_t tl_round_up(int64_t a, int64_t multiple)
{
    return tl_divide_up(a, multiple) * multiple;
}

/* These two set `*overflow` and never clear it, so that a formula needs one check at its end. */
static inline int64_t tl_checked_add(int64_t a, int64_t b, bool *overflow)
{
    int64_t sum;
    *overflow |= __builtin_add_overflow(a, b, &sum);
    return sum;
}

static inline int64_t tl_checked_mul(int64_t a, int64_t b, bool *overflow)
{
    int64_t product;
    *overflow |= __builtin_mul_overflow(a, b, &product);
    return product;
}

static inline int64_t tl_int_or(tl_optional_int option, int64_t fallback)
{
    return option.given ? option.value : fallback;
}

static inline double tl_real_or(tl_optional_real option, double fallback)
{
    return option.given ? option.value : fallback;
}

#endif
