/* Real functions are computed in double and rounded once, so they can judge the tuned ones. */
#include "base/integers.h"
#include "cpu/common/rows.h"
#include "cpu/reference/install.h"
#include "kernel/elementwise.h"

enum { CHUNK = 128, MOST_INPUTS = 3 };

static int64_t negated(int64_t x)
{
    return (int64_t)(0 - (uint64_t)x);
}

/* INT64_MIN / -1 traps, as does a zero divisor. */
static int64_t quotient(int64_t x, int64_t y)
{
    return y == -1 ? negated(x) : y == 0 ? 0 : x / y;
}

static int64_t leftover(int64_t x, int64_t y)
{
    return y == -1 || y == 0 ? 0 : x % y;
}

static bool rounds_down(int64_t x, int64_t y)
{
    return leftover(x, y) != 0 && (x < 0) != (y < 0);
}

static int64_t integer_power(int64_t base, int64_t exponent)
{
    if (exponent < 0)
        return base == 1 ? 1 : base != -1 ? 0 : exponent & 1 ? -1 : 1;
    uint64_t result = 1;
    for (uint64_t square = (uint64_t)base; exponent > 0; exponent >>= 1, square *= square)
        result *= exponent & 1 ? square : 1;
    return (int64_t)result;
}

/* An infinite bound is no bound. */
static int64_t integer_bound(double bound)
{
    return bound >= 0x1p63 ? INT64_MAX : tl_real_to_integer(bound);
}

static int64_t of_integers(const tl_map_params *params, int64_t x, int64_t y, int64_t z)
{
    switch (params->function) {
    case TL_MAP_NEG: return negated(x);
    case TL_MAP_ABS: return x < 0 ? negated(x) : x;
    case TL_MAP_SIGN: return (x > 0) - (x < 0);
    case TL_MAP_RELU: return tl_greater(x, 0);
    case TL_MAP_HARDTANH:
        return tl_lesser(tl_greater(x, integer_bound(params->a)), integer_bound(params->b));
    case TL_MAP_IS_NAN:
    case TL_MAP_IS_INF: return 0;
    case TL_MAP_IS_FINITE: return 1;
    case TL_MAP_LOGICAL_NOT: return !x;
    case TL_MAP_ADD: return (int64_t)((uint64_t)x + (uint64_t)y);
    case TL_MAP_SUB: return (int64_t)((uint64_t)x - (uint64_t)y);
    case TL_MAP_MUL: return (int64_t)((uint64_t)x * (uint64_t)y);
    case TL_MAP_FLOOR_DIV: return quotient(x, y) - rounds_down(x, y);
    case TL_MAP_TRUNC_DIV: return quotient(x, y);
    case TL_MAP_REMAINDER: return leftover(x, y) + (rounds_down(x, y) ? y : 0);
    case TL_MAP_POW: return integer_power(x, y);
    case TL_MAP_MAXIMUM: return tl_greater(x, y);
    case TL_MAP_MINIMUM: return tl_lesser(x, y);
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
    case TL_MAP_BITWISE_OR: return x | y;
    case TL_MAP_BITWISE_XOR: return x ^ y;
    case TL_MAP_WHERE: return x ? y : z;
    default: return x; /* the four roundings */
    }
}

static double clamp(double x, double low, double high)
{
    x = x < low ? low : x;
    return x > high ? high : x;
}

static double sigmoid(double x)
{
    double small = exp(-fabs(x));
    return (x < 0 ? small : 1) / (1 + small);
}

static double log_sigmoid(double x)
{
    return (x < 0 ? x : 0) - log1p(exp(-fabs(x)));
}

static double normal_cdf(double x)
{
    return erfc(-x * M_SQRT1_2) / 2;
}

static double normal_density(double x)
{
    return exp(-x * x / 2) * (M_2_SQRTPI * M_SQRT1_2 / 2);
}

static double real_remainder(double x, double y)
{
    double rest = fmod(x, y);
    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

/* floor(x / y) is wrong where the division rounds up to an integer, as in 1 // 0.1. */
static double real_floor_div(double x, double y)
{
    if (y == 0)
        return x / y;
    double rest = fmod(x, y), whole = round((x - rest) / y);
    if (rest != 0 && (rest < 0) != (y < 0))
        whole -= 1;
    return whole == 0 ? copysign(0, x / y) : whole;
}

static double narrowed(double value, tl_dtype dtype)
{
    return dtype == TL_F32 ? (float)value : value;
}

static double of_reals(const tl_map_params *params, tl_dtype dtype, double x, double y, double z)
{
    double a = narrowed(params->a, dtype), b = narrowed(params->b, dtype);
    switch (params->function) {
    case TL_MAP_NEG: return -x;
    case TL_MAP_ABS: return fabs(x);
    case TL_MAP_SIGN: return (x > 0) - (x < 0);
    case TL_MAP_FLOOR: return floor(x);
    case TL_MAP_CEIL: return ceil(x);
    case TL_MAP_ROUND: return nearbyint(x);
    case TL_MAP_TRUNC: return trunc(x);
    case TL_MAP_RELU: return x < 0 ? 0 : x;
    case TL_MAP_HARDTANH: return clamp(x, a, b);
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
    case TL_MAP_COS: return cos(x);
    case TL_MAP_TANH: return tanh(x);
    case TL_MAP_SIGMOID: return sigmoid(x);
    case TL_MAP_ERF: return erf(x);
    case TL_MAP_LEAKY_RELU: return x > 0 ? x : a * x;
    case TL_MAP_ELU: return x > 0 ? x : a * expm1(x);
    case TL_MAP_GELU: return x * normal_cdf(x);
    case TL_MAP_GELU_TANH: return x * sigmoid(M_2_SQRTPI * M_SQRT2 * (x + 0.044715 * x * x * x));
    case TL_MAP_SILU: return x * sigmoid(x);
    case TL_MAP_SOFTPLUS: return narrowed(a * x, dtype) > b ? x : -log_sigmoid(-a * x) / a;
    case TL_MAP_LOG_SIGMOID: return log_sigmoid(x);
    case TL_MAP_HARDSIGMOID: return clamp(x + 3, 0, 6) / 6;
    case TL_MAP_HARDSWISH: return x * (clamp(x + 3, 0, 6) / 6);

    case TL_MAP_ADD: return x + y;
    case TL_MAP_SUB: return x - y;
    case TL_MAP_MUL: return x * y;
    case TL_MAP_FLOOR_DIV: return real_floor_div(x, y);
    case TL_MAP_TRUNC_DIV: return trunc(narrowed(x / y, dtype));
    case TL_MAP_REMAINDER: return real_remainder(x, y);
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
    case TL_MAP_ADD_SCALED: return x + a * y;
    case TL_MAP_RELU_GRAD: return y <= 0 ? 0 : x;
    case TL_MAP_LEAKY_RELU_GRAD: return y > 0 ? x : a * x;
    case TL_MAP_HARDTANH_GRAD: return y <= a || y >= b ? 0 : x;
    case TL_MAP_TANH_GRAD: return x * (1 - y * y);
    case TL_MAP_SIGMOID_GRAD: return x * y * (1 - y);
    case TL_MAP_GELU_GRAD: return x * narrowed(normal_cdf(y) + y * normal_density(y), dtype);
    case TL_MAP_SILU_GRAD: return x * narrowed(sigmoid(y) * (1 + y * sigmoid(-y)), dtype);

    case TL_MAP_WHERE: return x != 0 ? y : z;
    case TL_MAP_LERP: return z < 0.5 ? x + z * (y - x) : y - (1 - z) * (y - x);
    case TL_MAP_ADDCMUL: return x + a * y * z;
    case TL_MAP_ADDCDIV: return x + a * y / z;
    default: return NAN; /* functions of integers only */
    }
}

static void map_integers(const tl_kernel_call *call, const tl_row *rows, int inputs, int64_t count)
{
    int64_t values[MOST_INPUTS][CHUNK];
    for (int k = 0; k < inputs; k++)
        tl_load_integers(values[k], rows[k + 1], count);
    for (int64_t i = 0; i < count; i++)
        values[0][i] = of_integers(call->params, values[0][i], inputs > 1 ? values[1][i] : 0,
                                   inputs > 2 ? values[2][i] : 0);
    tl_store_integers(rows[0], values[0], count);
}

static void map_reals(const tl_kernel_call *call, const tl_row *rows, int inputs, int64_t count)
{
    double values[MOST_INPUTS][CHUNK];
    for (int k = 0; k < inputs; k++)
        tl_load_reals(values[k], rows[k + 1], count);
    for (int64_t i = 0; i < count; i++) {
        double of[MOST_INPUTS] = {0};
        for (int k = 0; k < inputs; k++)
            of[k] = narrowed(values[k][i], call->dtype);
        double result = of_reals(call->params, call->dtype, of[0], of[1], of[2]);
        values[0][i] = narrowed(result, call->dtype);
    }
    tl_store_reals(rows[0], values[0], count);
}

static tl_status map(const tl_kernel_call *call)
{
    int inputs = 1;
    while (inputs + 1 < call->array_count && call->arrays[inputs + 1].data)
        inputs++;
    tl_iterator it;
    tl_iterator_init(&it, call->arrays, inputs + 1, TL_IN_MEMORY_ORDER);
    for (tl_cursor row = tl_cursor_over(&it, 0, it.total); tl_cursor_next(&row);) {
        for (int64_t done = 0; done < row.length; done += CHUNK) {
            tl_row rows[MOST_INPUTS + 1];
            for (int k = 0; k <= inputs; k++)
                rows[k] = tl_row_from(tl_row_at(&row, call->arrays, k), done);
            int64_t count = tl_lesser(CHUNK, row.length - done);
            if (call->dtype == TL_I64)
                map_integers(call, rows, inputs, count);
            else
                map_reals(call, rows, inputs, count);
        }
    }
    return TL_OK;
}

void tl_install_reference_map(tl_kernel_table *table)
{
    table->kernels[TL_KERNEL_MAP] = map;
}
