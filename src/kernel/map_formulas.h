/* The functions of TL_KERNEL_MAP: their names, and their formulas on one element.
 *
 * A name with a formula runs on the CPU and the GPU. Nothing depends on the order of the names. */
#ifndef TALLOW_KERNEL_MAP_FORMULAS_H
#define TALLOW_KERNEL_MAP_FORMULAS_H

#include "base/integers.h"
#include "kernel/gamma_formulas.h"

/* Integer arithmetic wraps, and a truth value is 0 or 1. NaN propagates unless said otherwise. */
typedef enum {
    /* Of x, in any of the three dtypes. */
    TL_MAP_NEG,
    TL_MAP_ABS,
    TL_MAP_SIGN, /* 0 for NaN */
    TL_MAP_FLOOR,
    TL_MAP_CEIL,
    TL_MAP_ROUND, /* halves go to even */
    TL_MAP_TRUNC,
    TL_MAP_RELU,
    TL_MAP_HARDTANH,
    TL_MAP_IS_NAN,
    TL_MAP_IS_INF,
    TL_MAP_IS_FINITE,
    TL_MAP_LOGICAL_NOT,

    /* Of x, in floating point. */
    TL_MAP_RECIPROCAL,
    TL_MAP_SQRT,
    TL_MAP_RSQRT,
    TL_MAP_EXP,
    TL_MAP_EXP2,
    TL_MAP_EXPM1,
    TL_MAP_LOG,
    TL_MAP_LOG1P,
    TL_MAP_LOG2,
    TL_MAP_LOG10,
    TL_MAP_SIN,
    TL_MAP_SINC,
    TL_MAP_COS,
    TL_MAP_TAN,
    TL_MAP_ASIN,
    TL_MAP_ACOS,
    TL_MAP_ATAN,
    TL_MAP_SINH,
    TL_MAP_COSH,
    TL_MAP_TANH,
    TL_MAP_ASINH,
    TL_MAP_ACOSH,
    TL_MAP_ATANH,
    TL_MAP_ERF,
    TL_MAP_ERFC,
    TL_MAP_ERFINV,
    TL_MAP_LGAMMA,
    TL_MAP_DIGAMMA,
    TL_MAP_SIGMOID,
    TL_MAP_LEAKY_RELU,
    TL_MAP_ELU,
    TL_MAP_GELU,
    TL_MAP_GELU_TANH,
    TL_MAP_SILU,
    TL_MAP_SOFTPLUS,
    TL_MAP_LOG_SIGMOID,
    TL_MAP_HARDSIGMOID,
    TL_MAP_HARDSWISH,

    /* Of x and y, in any of the three dtypes. Operators never divide integers by zero. */
    TL_MAP_ADD,
    TL_MAP_SUB,
    TL_MAP_MUL,
    TL_MAP_FLOOR_DIV, /* as Python's // */
    TL_MAP_TRUNC_DIV,
    TL_MAP_REMAINDER, /* as Python's %, with the sign of y */
    TL_MAP_FMOD,      /* with the sign of x */
    TL_MAP_POW,
    TL_MAP_MAXIMUM,
    TL_MAP_MINIMUM,
    TL_MAP_EQ,
    TL_MAP_NE,
    TL_MAP_LT,
    TL_MAP_LE,
    TL_MAP_GT,
    TL_MAP_GE,
    TL_MAP_LOGICAL_AND,
    TL_MAP_LOGICAL_OR,
    TL_MAP_LOGICAL_XOR,

    /* Of x and y, in integers. A count y outside [0, 64) shifts out every bit. */
    TL_MAP_BITWISE_AND,
    TL_MAP_BITWISE_OR,
    TL_MAP_BITWISE_XOR,
    TL_MAP_BITWISE_LEFT_SHIFT,
    TL_MAP_BITWISE_RIGHT_SHIFT,

    /* Of x and y, in floating point. In a _GRAD function, x is the incoming gradient. */
    TL_MAP_DIV,
    TL_MAP_ADD_SCALED,
    TL_MAP_ATAN2,
    TL_MAP_HYPOT,
    TL_MAP_COPYSIGN,
    TL_MAP_LOGADDEXP,
    TL_MAP_ZETA,
    TL_MAP_MUL_LOGARITHM, /* x y, but 0 for 0 * Inf */
    TL_MAP_GLU,
    TL_MAP_HUBER, /* of x - y, with the bound a, over b */
    TL_MAP_ABS_GRAD,
    TL_MAP_CLAMP_GRAD,
    TL_MAP_ELU_GRAD,
    TL_MAP_SOFTPLUS_GRAD,
    TL_MAP_RELU_GRAD,
    TL_MAP_LEAKY_RELU_GRAD,
    TL_MAP_HARDTANH_GRAD,
    TL_MAP_TANH_GRAD,
    TL_MAP_SIGMOID_GRAD,
    TL_MAP_GELU_GRAD,
    TL_MAP_SILU_GRAD,
    TL_MAP_HARDSIGMOID_GRAD,
    TL_MAP_HARDSWISH_GRAD,

    /* Of x, y and z. WHERE is in any of the three dtypes, the others in floating point. */
    TL_MAP_WHERE,
    TL_MAP_LERP, /* exact at z = 0 and z = 1 */
    TL_MAP_ADDCMUL,
    TL_MAP_ADDCDIV,
    TL_MAP_GLU_GRAD,      /* for the gate z, which multiplied y */
    TL_MAP_MAXIMUM_GRAD,  /* for y */
    TL_MAP_HUBER_GRAD,    /* for y, times b */
    TL_MAP_LOGIT_ENTROPY, /* of the logit x and the target y, with z the positive class's weight */
    TL_MAP_LOGIT_ENTROPY_SLOPE,

    TL_MAP_COUNT,
} tl_map_function;

typedef struct {
    tl_map_function function;
    double a, b; /* rounded to the call's dtype before use */
} tl_map_params;

static inline bool tl_is_comparison(tl_map_function f)
{
    return f == TL_MAP_EQ || f == TL_MAP_NE || f == TL_MAP_LT || f == TL_MAP_LE || f == TL_MAP_GT ||
           f == TL_MAP_GE;
}

TL_FORMULA int64_t tl_negated(int64_t x)
{
    return (int64_t)(0 - (uint64_t)x);
}

/* INT64_MIN / -1 traps, as does a zero divisor. */
TL_FORMULA int64_t tl_quotient(int64_t x, int64_t y)
{
    return y == -1 ? tl_negated(x) : y == 0 ? 0 : x / y;
}

TL_FORMULA int64_t tl_leftover(int64_t x, int64_t y)
{
    return y == -1 || y == 0 ? 0 : x % y;
}

TL_FORMULA bool tl_rounds_down(int64_t x, int64_t y)
{
    return tl_leftover(x, y) != 0 && (x < 0) != (y < 0);
}

TL_FORMULA int64_t tl_integer_power(int64_t base, int64_t exponent)
{
    if (exponent < 0)
        return base == 1 ? 1 : base != -1 ? 0 : exponent & 1 ? -1 : 1;
    uint64_t result = 1;
    for (uint64_t square = (uint64_t)base; exponent > 0; exponent >>= 1, square *= square)
        result *= exponent & 1 ? square : 1;
    return (int64_t)result;
}

/* An infinite bound is no bound. */
TL_FORMULA int64_t tl_integer_bound(double bound)
{
    return bound >= 0x1p63 ? INT64_MAX : tl_real_to_integer(bound);
}

TL_FORMULA int64_t tl_map_integers(const tl_map_params *params, int64_t x, int64_t y, int64_t z)
{
    switch (params->function) {
    case TL_MAP_NEG: return tl_negated(x);
    case TL_MAP_ABS: return x < 0 ? tl_negated(x) : x;
    case TL_MAP_SIGN: return (x > 0) - (x < 0);
    case TL_MAP_RELU: return tl_imax(x, 0);
    case TL_MAP_HARDTANH:
        return tl_imin(tl_imax(x, tl_integer_bound(params->a)), tl_integer_bound(params->b));
    case TL_MAP_IS_NAN:
    case TL_MAP_IS_INF: return 0;
    case TL_MAP_IS_FINITE: return 1;
    case TL_MAP_LOGICAL_NOT: return !x;
    case TL_MAP_ADD: return (int64_t)((uint64_t)x + (uint64_t)y);
    case TL_MAP_SUB: return (int64_t)((uint64_t)x - (uint64_t)y);
    case TL_MAP_MUL: return (int64_t)((uint64_t)x * (uint64_t)y);
    case TL_MAP_FLOOR_DIV: return tl_quotient(x, y) - tl_rounds_down(x, y);
    case TL_MAP_TRUNC_DIV: return tl_quotient(x, y);
    case TL_MAP_REMAINDER: return tl_leftover(x, y) + (tl_rounds_down(x, y) ? y : 0);
    case TL_MAP_FMOD: return tl_leftover(x, y);
    case TL_MAP_POW: return tl_integer_power(x, y);
    case TL_MAP_MAXIMUM: return tl_imax(x, y);
    case TL_MAP_MINIMUM: return tl_imin(x, y);
    case TL_MAP_EQ: return x == y;
    case TL_MAP_NE: return x != y;
    case TL_MAP_LT: return x < y;
    case TL_MAP_LE: return x <= y;
    case TL_MAP_GT: return x > y;
    case TL_MAP_GE: return x >= y;
    case TL_MAP_LOGICAL_AND: return x && y;
    case TL_MAP_LOGICAL_OR: return x || y;
    case TL_MAP_LOGICAL_XOR: return !x != !y;
    case TL_MAP_BITWISE_AND: return x & y;
    case TL_MAP_BITWISE_LEFT_SHIFT: return (uint64_t)y < 64 ? (int64_t)((uint64_t)x << y) : 0;
    case TL_MAP_BITWISE_OR: return x | y;
    case TL_MAP_BITWISE_RIGHT_SHIFT: return x >> ((uint64_t)y < 64 ? y : 63);
    case TL_MAP_BITWISE_XOR: return x ^ y;
    case TL_MAP_WHERE: return x ? y : z;
    default: return x; /* the four roundings */
    }
}

TL_FORMULA tl_real tl_real_clamp(tl_real x, tl_real low, tl_real high)
{
    x = x < low ? low : x;
    return x > high ? high : x;
}

/* x * gate, for a gate that decays faster than x grows: the limit at infinity is 0, not NaN. */
TL_FORMULA tl_real tl_gated(tl_real x, tl_real gate)
{
    return gate == 0 ? copysign(gate, x) : x * gate;
}

/* If y - x overflows, this computes (1 - weight) x + weight y instead. */
TL_FORMULA tl_real tl_real_lerp(tl_real x, tl_real y, tl_real weight, tl_dtype dtype)
{
    if (isfinite(tl_narrowed(y - x, dtype)) || isnan(x) || isnan(y))
        return weight < (tl_real)0.5 ? x + weight * (y - x) : y - (1 - weight) * (y - x);
    return x == y && !isnan(weight) ? x : tl_gated(x, 1 - weight) + tl_gated(y, weight);
}

TL_FORMULA tl_real tl_real_sigmoid(tl_real x)
{
    tl_real small = exp(-fabs(x));
    return (x < 0 ? small : 1) / (1 + small);
}

TL_FORMULA tl_real tl_real_log_sigmoid(tl_real x)
{
    return (x < 0 ? x : 0) - log1p(exp(-fabs(x)));
}

TL_FORMULA tl_real tl_normal_cdf(tl_real x)
{
    return erfc(-x * (tl_real)M_SQRT1_2) / 2;
}

TL_FORMULA tl_real tl_normal_density(tl_real x)
{
    return exp(-x * x / 2) * (tl_real)(M_2_SQRTPI * M_SQRT1_2 / 2);
}

/* Winitzki's estimate is good to three digits, and each of Halley's steps triples them. */
TL_FORMULA tl_real tl_real_erfinv(tl_real x)
{
    tl_real size = fabs(x), fit = (tl_real)0.147;
    if (!(size < 1))
        return size == 1 ? x * INFINITY : NAN;
    tl_real tail = -log((1 - size) * (1 + size)), shift = (tl_real)M_2_PI / fit - tail / 2;
    tl_real y = sqrt(fabs(sqrt(shift * shift + tail / fit) - shift));
    for (int i = 0; i < 3; i++) {
        tl_real excess = size < (tl_real)0.5 ? erf(y) - size : (1 - size) - erfc(y);
        tl_real step = excess * exp(y * y) / (tl_real)M_2_SQRTPI;
        y -= step / (1 + y * step);
    }
    return copysign(y, x);
}

TL_FORMULA tl_real tl_real_remainder(tl_real x, tl_real y)
{
    tl_real rest = fmod(x, y);
    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

/* floor(x / y) is wrong where the division rounds up to an integer, as in 1 // 0.1. */
TL_FORMULA tl_real tl_real_floor_div(tl_real x, tl_real y)
{
    if (y == 0)
        return x / y;
    tl_real rest = fmod(x, y), whole = round((x - rest) / y);
    if (rest != 0 && (rest < 0) != (y < 0))
        whole -= 1;
    return whole == 0 ? copysign((tl_real)0, x / y) : whole;
}

TL_FORMULA tl_real tl_real_huber(tl_real difference, tl_real bound)
{
    tl_real size = fabs(difference);
    return size <= bound ? size / 2 * size : bound * (size - bound / 2);
}

/* Two terms of the same sign, which avoids cancellation when the loss is small. An infinite logit
 * of the correct sign gives 0 * Inf, where the loss is 0. */
TL_FORMULA tl_real tl_logit_entropy(tl_real x, tl_real positive, tl_real negative)
{
    tl_real excess = log1p(exp(-fabs(x)));
    tl_real loss = positive * (excess - (x < 0 ? x : 0)) + negative * (excess + (x > 0 ? x : 0));
    return isinf(x) && isnan(loss) ? 0 : loss;
}

TL_FORMULA tl_real tl_logit_entropy_slope(tl_real x, tl_real positive, tl_real negative)
{
    tl_real small = exp(-fabs(x));
    return (x < 0 ? negative * small - positive : negative - positive * small) / (1 + small);
}

/* `dtype` is the call's, to which x, y and z have been rounded. */
TL_FORMULA tl_real tl_map_reals(const tl_map_params *params, tl_dtype dtype, tl_real x, tl_real y,
                                tl_real z)
{
    tl_real a = tl_narrowed((tl_real)params->a, dtype), b = tl_narrowed((tl_real)params->b, dtype);
    switch (params->function) {
    case TL_MAP_NEG: return -x;
    case TL_MAP_ABS: return fabs(x);
    case TL_MAP_SIGN: return (x > 0) - (x < 0);
    case TL_MAP_FLOOR: return floor(x);
    case TL_MAP_CEIL: return ceil(x);
    case TL_MAP_ROUND: return nearbyint(x);
    case TL_MAP_TRUNC: return trunc(x);
    case TL_MAP_RELU: return x < 0 ? 0 : x;
    case TL_MAP_HARDTANH: return tl_real_clamp(x, a, b);
    case TL_MAP_IS_NAN: return isnan(x) != 0;
    case TL_MAP_IS_INF: return isinf(x) != 0;
    case TL_MAP_IS_FINITE: return isfinite(x) != 0;
    case TL_MAP_LOGICAL_NOT: return x == 0;

    case TL_MAP_RECIPROCAL: return 1 / x;
    case TL_MAP_SQRT: return sqrt(x);
    case TL_MAP_RSQRT: return 1 / sqrt(x);
    case TL_MAP_EXP: return exp(x);
    case TL_MAP_EXPM1: return expm1(x);
    case TL_MAP_LOG: return log(x);
    case TL_MAP_LOG1P: return log1p(x);
    case TL_MAP_LOG2: return log2(x);
    case TL_MAP_LOG10: return log10(x);
    case TL_MAP_SIN: return sin(x);
    case TL_MAP_SINC: return x == 0 ? 1 : sin((tl_real)M_PI * x) / ((tl_real)M_PI * x);
    case TL_MAP_COS: return cos(x);
    case TL_MAP_TAN: return tan(x);
    case TL_MAP_ASIN: return asin(x);
    case TL_MAP_ACOS: return acos(x);
    case TL_MAP_ATAN: return atan(x);
    case TL_MAP_SINH: return sinh(x);
    case TL_MAP_COSH: return cosh(x);
    case TL_MAP_ASINH: return asinh(x);
    case TL_MAP_ACOSH: return acosh(x);
    case TL_MAP_ATANH: return atanh(x);
    case TL_MAP_EXP2: return exp2(x);
    case TL_MAP_ERFC: return erfc(x);
    case TL_MAP_ERFINV: return tl_real_erfinv(x);
    case TL_MAP_LGAMMA: return tl_real_lgamma(x);
    case TL_MAP_DIGAMMA: return tl_real_digamma(x);
    case TL_MAP_TANH: return tanh(x);
    case TL_MAP_SIGMOID: return tl_real_sigmoid(x);
    case TL_MAP_ERF: return erf(x);
    case TL_MAP_LEAKY_RELU: return x > 0 ? x : a * x;
    case TL_MAP_ELU: return x > 0 ? x : a * expm1(x);
    case TL_MAP_GELU: return tl_gated(x, tl_normal_cdf(x));
    case TL_MAP_GELU_TANH:
        return tl_gated(x, tl_real_sigmoid((tl_real)(M_2_SQRTPI * M_SQRT2) *
                                           (x + (tl_real)0.044715 * x * x * x)));
    case TL_MAP_SILU: return tl_gated(x, tl_real_sigmoid(x));
    case TL_MAP_SOFTPLUS:
        return tl_narrowed(a * x, dtype) > b ? x : -tl_real_log_sigmoid(-a * x) / a;
    case TL_MAP_LOG_SIGMOID: return tl_real_log_sigmoid(x);
    case TL_MAP_HARDSIGMOID: return tl_real_clamp(x + 3, 0, 6) / 6;
    case TL_MAP_HARDSWISH: return tl_gated(x, tl_real_clamp(x + 3, 0, 6) / 6);

    case TL_MAP_ADD: return x + y;
    case TL_MAP_SUB: return x - y;
    case TL_MAP_MUL: return x * y;
    case TL_MAP_FLOOR_DIV: return tl_real_floor_div(x, y);
    case TL_MAP_TRUNC_DIV: return trunc(tl_narrowed(x / y, dtype));
    case TL_MAP_REMAINDER: return tl_real_remainder(x, y);
    case TL_MAP_FMOD: return fmod(x, y);
    case TL_MAP_POW: return pow(x, y);
    case TL_MAP_MAXIMUM: return x > y || isnan(x) ? x : y;
    case TL_MAP_MINIMUM: return x < y || isnan(x) ? x : y;
    case TL_MAP_EQ: return x == y;
    case TL_MAP_NE: return x != y;
    case TL_MAP_LT: return x < y;
    case TL_MAP_LE: return x <= y;
    case TL_MAP_GT: return x > y;
    case TL_MAP_GE: return x >= y;
    case TL_MAP_LOGICAL_AND: return x != 0 && y != 0;
    case TL_MAP_LOGICAL_OR: return x != 0 || y != 0;
    case TL_MAP_LOGICAL_XOR: return (x != 0) != (y != 0);

    case TL_MAP_DIV: return x / y;
    case TL_MAP_ATAN2: return atan2(x, y);
    case TL_MAP_HYPOT: return hypot(x, y);
    case TL_MAP_COPYSIGN: return copysign(x, y);
    case TL_MAP_LOGADDEXP: return fmax(x, y) + log1p(exp(x == y ? 0 : -fabs(x - y)));
    case TL_MAP_ZETA: return tl_real_zeta(x, y);
    case TL_MAP_MUL_LOGARITHM: return x * (x == 0 && isinf(y) ? 0 : y);
    case TL_MAP_GLU: return x * tl_real_sigmoid(y);
    case TL_MAP_HUBER: return tl_real_huber(tl_narrowed(x - y, dtype), a) / b;
    case TL_MAP_ABS_GRAD: return x * (tl_real)((y > 0) - (y < 0));
    case TL_MAP_CLAMP_GRAD: return y > a && y < b ? x : 0;
    case TL_MAP_ELU_GRAD: return y > 0 ? x : x * (exp(y) * a);
    case TL_MAP_SOFTPLUS_GRAD:
        return tl_narrowed(a * y, dtype) > b ? x : x * tl_real_sigmoid(tl_narrowed(a * y, dtype));
    case TL_MAP_ADD_SCALED: return x + a * y;
    case TL_MAP_RELU_GRAD: return y <= 0 ? 0 : x;
    case TL_MAP_LEAKY_RELU_GRAD: return y > 0 ? x : a * x;
    case TL_MAP_HARDTANH_GRAD: return y <= a || y >= b ? 0 : x;
    case TL_MAP_TANH_GRAD: return x * (1 - y * y);
    case TL_MAP_SIGMOID_GRAD: return x * y * (1 - y);
    case TL_MAP_GELU_GRAD:
        return x * tl_narrowed(tl_normal_cdf(y) + tl_gated(y, tl_normal_density(y)), dtype);
    case TL_MAP_SILU_GRAD:
        return x * tl_narrowed(tl_real_sigmoid(y) +
                                   tl_gated(y, tl_real_sigmoid(y) * tl_real_sigmoid(-y)),
                               dtype);
    case TL_MAP_HARDSIGMOID_GRAD: return fabs(y) < 3 ? x / 6 : 0;
    case TL_MAP_HARDSWISH_GRAD:
        return y <= -3 ? 0 : y < 3 ? x * ((y + (tl_real)1.5) * (tl_real)(1.0 / 3)) : x;

    case TL_MAP_WHERE: return x != 0 ? y : z;
    case TL_MAP_LERP: return tl_real_lerp(x, y, z, dtype);
    case TL_MAP_ADDCMUL: return x + a * y * z;
    case TL_MAP_ADDCDIV: return x + a * y / z;
    case TL_MAP_GLU_GRAD: return x * y * (tl_real_sigmoid(z) * tl_real_sigmoid(-z));
    case TL_MAP_MAXIMUM_GRAD: return y < z ? 0 : y == z ? x / 2 : x;
    case TL_MAP_HUBER_GRAD: return b * tl_real_clamp(tl_narrowed(y - z, dtype), -a, a) * x;
    case TL_MAP_LOGIT_ENTROPY: return tl_logit_entropy(x, y * z, 1 - y);
    case TL_MAP_LOGIT_ENTROPY_SLOPE: return tl_logit_entropy_slope(x, y * z, 1 - y);

    /* With no default, the compiler reports a name that has no formula. */
    case TL_MAP_BITWISE_AND:
    case TL_MAP_BITWISE_OR:
    case TL_MAP_BITWISE_XOR:
    case TL_MAP_BITWISE_LEFT_SHIFT:
    case TL_MAP_BITWISE_RIGHT_SHIFT:
    case TL_MAP_COUNT: break;
    }
    return NAN;
}

#endif
