/* The functions of TL_KERNEL_REDUCE, one term at a time, and the order of sorted values. */
#ifndef TALLOW_KERNEL_REDUCE_FORMULAS_H
#define TALLOW_KERNEL_REDUCE_FORMULAS_H

#include "base/integers.h"
#include "kernel/real.h"
#include "kernel/reduce.h"

TL_FORMULA int64_t tl_empty_integer_total(tl_reduce_function function)
{
    return function == TL_REDUCE_MAX   ? INT64_MIN
           : function == TL_REDUCE_MIN ? INT64_MAX
                                       : function == TL_REDUCE_PRODUCT;
}

TL_FORMULA double tl_empty_real_total(tl_reduce_function function)
{
    return function == TL_REDUCE_MAX   ? -(double)INFINITY
           : function == TL_REDUCE_MIN ? (double)INFINITY
                                       : function == TL_REDUCE_PRODUCT;
}

TL_FORMULA int64_t tl_reduce_integer(tl_reduce_function function, int64_t total, int64_t x)
{
    switch (function) {
    case TL_REDUCE_PRODUCT: return (int64_t)((uint64_t)total * (uint64_t)x);
    case TL_REDUCE_MAX: return tl_imax(total, x);
    case TL_REDUCE_MIN: return tl_imin(total, x);
    case TL_REDUCE_COUNT_NONZERO: return total + (x != 0);
    default: return (int64_t)((uint64_t)total + (uint64_t)x);
    }
}

TL_FORMULA double tl_reduce_real(tl_reduce_function function, double total, double x)
{
    switch (function) {
    case TL_REDUCE_NORM2: return total + x * x;
    case TL_REDUCE_PRODUCT: return total * x;
    case TL_REDUCE_MAX: return x > total || isnan(x) ? x : total;
    case TL_REDUCE_MIN: return x < total || isnan(x) ? x : total;
    case TL_REDUCE_COUNT_NONZERO: return total + (x != 0);
    default: return total + x;
    }
}

TL_FORMULA double tl_reduced_result(tl_reduce_function function, double total, int64_t count)
{
    return function == TL_REDUCE_MEAN    ? total / (double)count
           : function == TL_REDUCE_NORM2 ? sqrt(total)
                                         : total;
}

/* Unsigned keys that order as their values do, with NaN the largest. */
TL_FORMULA uint64_t tl_order_key_of_integer(int64_t value)
{
    return (uint64_t)value ^ UINT64_C(1) << 63;
}

TL_FORMULA uint64_t tl_order_key_of_real(double value)
{
    uint64_t bits, sign = UINT64_C(1) << 63;
    memcpy(&bits, &value, sizeof bits);
    /* A subtraction makes -0 tie with 0, and leaves the unused bits of a float32 zero. */
    uint64_t negative = 0 - (bits >> 63), magnitude = bits & ~sign;
    return isnan(value) ? UINT64_MAX : sign + ((magnitude ^ negative) - negative);
}

#endif
