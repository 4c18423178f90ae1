/* Kernels that work element by element. Inputs broadcast to the output, and may be its very
 * elements.
 *
 * TL_KERNEL_COPY      out; in. Converts between any two dtypes. The call's dtype is the output's.
 * TL_KERNEL_MAP       out; x, y, z, as many as the function takes. The arrays may be of any
 *                     dtypes: inputs are converted to the call's (TL_I64, TL_F32 or TL_F64), and
 *                     the result to the output's. tl_map_params.
 * TL_KERNEL_SEQUENCE  out, with one dimension; start, step, with none. out[i] = start + i * step,
 *                     computed in the call's dtype (TL_I64 or TL_F64).
 */
#ifndef TALLOW_KERNEL_ELEMENTWISE_H
#define TALLOW_KERNEL_ELEMENTWISE_H

#include "kernel/kernel.h"

/* Integer arithmetic wraps, and a truth value is 0 or 1. NaN spreads unless said otherwise. */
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
    TL_MAP_HARDTANH, /* x clamped to [a, b] */
    TL_MAP_IS_NAN,
    TL_MAP_IS_INF,
    TL_MAP_IS_FINITE,
    TL_MAP_LOGICAL_NOT,

    /* Of x, in floating point. */
    TL_MAP_RECIPROCAL,
    TL_MAP_SQRT,
    TL_MAP_RSQRT,
    TL_MAP_EXP,
    TL_MAP_EXPM1,
    TL_MAP_LOG,
    TL_MAP_LOG1P,
    TL_MAP_LOG2,
    TL_MAP_LOG10,
    TL_MAP_SIN,
    TL_MAP_COS,
    TL_MAP_TANH,
    TL_MAP_SIGMOID,
    TL_MAP_ERF,
    TL_MAP_LEAKY_RELU,  /* x > 0 ? x : a x */
    TL_MAP_ELU,         /* x > 0 ? x : a expm1(x) */
    TL_MAP_GELU,        /* x (1 + erf(x / sqrt 2)) / 2 */
    TL_MAP_GELU_TANH,   /* x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2 */
    TL_MAP_SILU,        /* x sigmoid(x) */
    TL_MAP_SOFTPLUS,    /* a x > b ? x : log1p(exp(a x)) / a */
    TL_MAP_LOG_SIGMOID, /* min(x, 0) - log1p(exp(-|x|)) */
    TL_MAP_HARDSIGMOID, /* clamp(x + 3, 0, 6) / 6 */
    TL_MAP_HARDSWISH,   /* x hardsigmoid(x) */

    /* Of x and y, in any of the three dtypes. Operators never divide integers by zero. */
    TL_MAP_ADD,
    TL_MAP_SUB,
    TL_MAP_MUL,
    TL_MAP_FLOOR_DIV, /* as Python's // */
    TL_MAP_TRUNC_DIV,
    TL_MAP_REMAINDER, /* as Python's %, with the sign of y */
    TL_MAP_POW,       /* for integers and y < 0: 0, unless x is 1 or -1 */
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

    /* Of x and y, in integers. */
    TL_MAP_BITWISE_AND,
    TL_MAP_BITWISE_OR,
    TL_MAP_BITWISE_XOR,

    /* Of x and y, in floating point. In a _GRAD function, x is the incoming gradient. */
    TL_MAP_DIV,
    TL_MAP_ADD_SCALED,      /* x + a y */
    TL_MAP_RELU_GRAD,       /* y <= 0 ? 0 : x */
    TL_MAP_LEAKY_RELU_GRAD, /* y > 0 ? x : a x */
    TL_MAP_HARDTANH_GRAD,   /* y <= a || y >= b ? 0 : x */
    TL_MAP_TANH_GRAD,       /* x (1 - y y) */
    TL_MAP_SIGMOID_GRAD,    /* x y (1 - y) */
    TL_MAP_GELU_GRAD,       /* x gelu'(y) */
    TL_MAP_SILU_GRAD,       /* x silu'(y) */

    /* Of x, y and z. WHERE is in any of the three dtypes, the others in floating point. */
    TL_MAP_WHERE,   /* x != 0 ? y : z */
    TL_MAP_LERP,    /* x + z (y - x), exact at z = 0 and z = 1 */
    TL_MAP_ADDCMUL, /* x + a y z */
    TL_MAP_ADDCDIV, /* x + a y / z */

    /* Rarer ones. Of x, in floating point: */
    TL_MAP_TAN,
    TL_MAP_ASIN,
    TL_MAP_ACOS,
    TL_MAP_ATAN,
    TL_MAP_SINH,
    TL_MAP_COSH,
    TL_MAP_ASINH,
    TL_MAP_ACOSH,
    TL_MAP_ATANH,
    TL_MAP_EXP2,
    TL_MAP_ERFC,
    TL_MAP_ERFINV,

    /* Of x and y, in floating point. FMOD is in integers too. */
    TL_MAP_ATAN2,
    TL_MAP_HYPOT,
    TL_MAP_COPYSIGN,
    TL_MAP_LOGADDEXP,
    TL_MAP_FMOD, /* with the sign of x */

    /* Of x and y, in integers. A count y outside [0, 64) shifts out every bit. */
    TL_MAP_BITWISE_LEFT_SHIFT,
    TL_MAP_BITWISE_RIGHT_SHIFT,

    TL_MAP_COUNT,
} tl_map_function;

typedef struct {
    tl_map_function function;
    double a, b; /* rounded to the call's dtype before use */
} tl_map_params;

#endif
