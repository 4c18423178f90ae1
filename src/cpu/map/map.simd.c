/* The elementwise functions of kernel/map_formulas.h, the common ones each as a loop over vectors.
 */
#include "cpu/install.h"
#include "cpu/map/activations.h"
#include "cpu/map/halves.h"
#include "cpu/map/integers.h"
#include "cpu/map/walker.h"
#include "cpu/simd/powers.h"
#include "kernel/map_formulas.h"

TL_INLINE vec truth(ivec mask)
{
    return vec_only(mask, vec_splat(1));
}

TL_INLINE vec log_sigmoid(vec x)
{
    return vec_min(x, vec_splat(0)) - vec_softplus_excess(x);
}

TL_INLINE vec sigmoid_slope(vec x)
{
    vec small = vec_decay(x);
    return small / ((1 + small) * (1 + small));
}

TL_INLINE vec huber(vec difference, real bound)
{
    vec size = vec_abs(difference);
    return vec_select(size <= bound, size / 2 * size, bound * (size - bound / 2));
}

TL_INLINE vec logit_entropy(vec x, vec positive, vec negative)
{
    vec excess = vec_softplus_excess(x);
    vec loss = positive * (excess - vec_only(x < 0, x)) + negative * (excess + vec_only(x > 0, x));
    return vec_only(~((vec_abs(x) == (real)INFINITY) & vec_is_nan(loss)), loss);
}

TL_INLINE vec logit_entropy_slope(vec x, vec positive, vec negative)
{
    vec small = vec_decay(x);
    return vec_select(x < 0, negative * small - positive, negative - positive * small) /
           (1 + small);
}

/* (1 + tanh(u)) / 2 is sigmoid(2 u), which does not cancel for negative u. */
TL_INLINE vec gelu_tanh(vec x)
{
    return gated(x,
                 vec_sigmoid((real)(M_2_SQRTPI * M_SQRT2) * vec_fma((real)0.044715 * x * x, x, x)));
}

TL_INLINE vec power(vec x, vec y)
{
    if (!vec_any(y != 2))
        return x * x;
    if (!vec_any(y != 1))
        return x;
    if (!vec_any(y != 3))
        return x * x * x;
    if (!vec_any(y != -1))
        return 1 / x;
    /* pow(x, 0.5) differs from sqrt(x) at -0 and -Inf, where it ignores the sign. */
    if (!vec_any(vec_abs(y) != (real)0.5)) {
        vec root = vec_sqrt(vec_select(x == -(real)INFINITY, -x, x + 0));
        return vec_any(y < 0) ? vec_select(y > 0, root, 1 / root) : root;
    }
    return vec_pow(x, y);
}

/* For a function that has no loop of its own. */
static vec by_formula(const formula *f, vec x, vec y, vec z)
{
    vec result = {0};
    for (int lane = 0; lane < LANES; lane++)
        result[lane] = (real)tl_map_reals(&f->params, REAL_DTYPE, x[lane], y[lane], z[lane]);
    return result;
}

TL_INLINE vec lerp(const formula *f, vec x, vec y, vec weight)
{
    ivec is_near_x = weight < (real)0.5, is_in_reach = vec_abs(y - x) < (real)INFINITY;
    vec result =
        vec_fma(vec_select(is_near_x, weight, weight - 1), y - x, vec_select(is_near_x, x, y));
    return vec_any(~is_in_reach) ? vec_select(is_in_reach, result, by_formula(f, x, y, weight))
                                 : result;
}

/* One line for each formula reads better than three. */
// clang-format off
/* The memory-bound functions. Returns false for any other. */
TL_INLINE bool map_cheap(const tl_vec_span *spans, int64_t length, const formula *f)
{
    const real a = (real)f->params.a, b = (real)f->params.b, infinity = INFINITY;
    walker at = start(spans, length, f);
    switch (f->params.function) {
    case TL_MAP_NEG:         while (next(&at)) put(&at, -at.x); break;
    case TL_MAP_ABS:         while (next(&at)) put(&at, vec_abs(at.x)); break;
    case TL_MAP_SIGN:        while (next(&at)) put(&at, truth(at.x > 0) - truth(at.x < 0)); break;
    case TL_MAP_FLOOR:       while (next(&at)) put(&at, vec_floor(at.x)); break;
    case TL_MAP_CEIL:        while (next(&at)) put(&at, -vec_floor(-at.x)); break;
    case TL_MAP_ROUND:       while (next(&at)) put(&at, vec_round(at.x)); break;
    case TL_MAP_TRUNC:       while (next(&at)) put(&at, vec_trunc(at.x)); break;
    case TL_MAP_RELU:        while (next(&at)) put(&at, vec_activation(TL_MAP_RELU, at.x, a, b)); break;
    case TL_MAP_HARDTANH:    while (next(&at)) put(&at, vec_activation(TL_MAP_HARDTANH, at.x, a, b)); break;
    case TL_MAP_IS_NAN:      while (next(&at)) put(&at, truth(vec_is_nan(at.x))); break;
    case TL_MAP_IS_INF:      while (next(&at)) put(&at, truth(vec_abs(at.x) == infinity)); break;
    case TL_MAP_IS_FINITE:   while (next(&at)) put(&at, truth(vec_abs(at.x) < infinity)); break;
    case TL_MAP_LOGICAL_NOT: while (next(&at)) put(&at, truth(at.x == 0)); break;
    case TL_MAP_RECIPROCAL:  while (next(&at)) put(&at, 1 / at.x); break;
    case TL_MAP_SQRT:        while (next(&at)) put(&at, vec_sqrt(at.x)); break;
    case TL_MAP_RSQRT:       while (next(&at)) put(&at, 1 / vec_sqrt(at.x)); break;
    case TL_MAP_LEAKY_RELU:  while (next(&at)) put(&at, vec_activation(TL_MAP_LEAKY_RELU, at.x, a, b)); break;
    case TL_MAP_HARDSIGMOID: while (next(&at)) put(&at, hardsigmoid(at.x)); break;
    case TL_MAP_HARDSWISH:   while (next(&at)) put(&at, vec_activation(TL_MAP_HARDSWISH, at.x, a, b)); break;

    case TL_MAP_ADD:         while (next(&at)) put(&at, at.x + at.y); break;
    case TL_MAP_SUB:         while (next(&at)) put(&at, at.x - at.y); break;
    case TL_MAP_MUL:         while (next(&at)) put(&at, at.x * at.y); break;
    case TL_MAP_DIV:         while (next(&at)) put(&at, at.x / at.y); break;
    case TL_MAP_TRUNC_DIV:   while (next(&at)) put(&at, vec_trunc(at.x / at.y)); break;
    case TL_MAP_ADD_SCALED:  while (next(&at)) put(&at, vec_fma(vec_splat(a), at.y, at.x)); break;
    case TL_MAP_MAXIMUM:     while (next(&at)) put(&at, vec_maximum(at.x, at.y)); break;
    case TL_MAP_MINIMUM:     while (next(&at)) put(&at, vec_minimum(at.x, at.y)); break;
    case TL_MAP_EQ:          while (next(&at)) put(&at, truth(at.x == at.y)); break;
    case TL_MAP_NE:          while (next(&at)) put(&at, truth(at.x != at.y)); break;
    case TL_MAP_LT:          while (next(&at)) put(&at, truth(at.x < at.y)); break;
    case TL_MAP_LE:          while (next(&at)) put(&at, truth(at.x <= at.y)); break;
    case TL_MAP_GT:          while (next(&at)) put(&at, truth(at.x > at.y)); break;
    case TL_MAP_GE:          while (next(&at)) put(&at, truth(at.x >= at.y)); break;
    case TL_MAP_LOGICAL_AND: while (next(&at)) put(&at, truth((at.x != 0) & (at.y != 0))); break;
    case TL_MAP_LOGICAL_OR:  while (next(&at)) put(&at, truth((at.x != 0) | (at.y != 0))); break;
    case TL_MAP_LOGICAL_XOR: while (next(&at)) put(&at, truth((at.x != 0) ^ (at.y != 0))); break;

    case TL_MAP_RELU_GRAD:    while (next(&at)) put(&at, vec_activation_grad(TL_MAP_RELU_GRAD, at.x, at.y, a, b)); break;
    case TL_MAP_TANH_GRAD:    while (next(&at)) put(&at, at.x * vec_fma(-at.y, at.y, vec_splat(1))); break;
    case TL_MAP_SIGMOID_GRAD: while (next(&at)) put(&at, at.x * at.y * (1 - at.y)); break;
    case TL_MAP_LEAKY_RELU_GRAD:
        while (next(&at)) put(&at, vec_activation_grad(TL_MAP_LEAKY_RELU_GRAD, at.x, at.y, a, b));
        break;
    case TL_MAP_HARDTANH_GRAD:
        while (next(&at)) put(&at, vec_activation_grad(TL_MAP_HARDTANH_GRAD, at.x, at.y, a, b));
        break;
    case TL_MAP_HARDSWISH_GRAD:
        while (next(&at)) put(&at, vec_activation_grad(TL_MAP_HARDSWISH_GRAD, at.x, at.y, a, b));
        break;
    case TL_MAP_HARDSIGMOID_GRAD:
        while (next(&at)) put(&at, vec_only(vec_abs(at.y) < 3, at.x / 6));
        break;

    case TL_MAP_HUBER:      while (next(&at)) put(&at, huber(at.x - at.y, a) / b); break;
    case TL_MAP_HUBER_GRAD: while (next(&at)) put(&at, b * vec_clamp(at.y - at.z, -a, a) * at.x); break;
    case TL_MAP_ABS_GRAD:   while (next(&at)) put(&at, at.x * (truth(at.y > 0) - truth(at.y < 0))); break;
    case TL_MAP_CLAMP_GRAD: while (next(&at)) put(&at, vec_only((at.y > a) & (at.y < b), at.x)); break;
    case TL_MAP_MAXIMUM_GRAD:
        while (next(&at)) put(&at, vec_only(~(at.y < at.z), vec_select(at.y == at.z, at.x / 2, at.x)));
        break;
    case TL_MAP_MUL_LOGARITHM:
        while (next(&at)) put(&at, at.x * vec_only((at.x != 0) | (vec_abs(at.y) != infinity), at.y));
        break;

    case TL_MAP_WHERE:   while (next(&at)) put(&at, vec_select(at.x != 0, at.y, at.z)); break;
    case TL_MAP_LERP:    while (next(&at)) put(&at, lerp(f, at.x, at.y, at.z)); break;
    case TL_MAP_ADDCMUL: while (next(&at)) put(&at, vec_fma(a * at.y, at.z, at.x)); break;
    case TL_MAP_ADDCDIV: while (next(&at)) put(&at, at.x + a * at.y / at.z); break;
    default:             return false;
    }
    return true;
}

/* Not inlined, so that the cheap functions do not pay for its registers and constants. */
__attribute__((noinline))
static void map_costly(const tl_vec_span *spans, int64_t length, const formula *f)
{
    const real a = (real)f->params.a, b = (real)f->params.b;
    walker at = start(spans, length, f);
    switch (f->params.function) {
    case TL_MAP_EXP:         while (next(&at)) put(&at, vec_exp(at.x)); break;
    case TL_MAP_EXPM1:       while (next(&at)) put(&at, vec_expm1(at.x)); break;
    case TL_MAP_LOG:         while (next(&at)) put(&at, vec_log(at.x)); break;
    case TL_MAP_LOG1P:       while (next(&at)) put(&at, vec_log1p(at.x)); break;
    case TL_MAP_SIN:         while (next(&at)) put(&at, vec_sin(at.x)); break;
    case TL_MAP_COS:         while (next(&at)) put(&at, vec_cos(at.x)); break;
    case TL_MAP_TANH:        while (next(&at)) put(&at, vec_tanh(at.x)); break;
    case TL_MAP_SIGMOID:     while (next(&at)) put(&at, vec_sigmoid(at.x)); break;
    case TL_MAP_ERF:         while (next(&at)) put(&at, vec_erf(at.x)); break;
    case TL_MAP_GELU:        while (next(&at)) put(&at, vec_activation(TL_MAP_GELU, at.x, a, b)); break;
    case TL_MAP_GELU_TANH:   while (next(&at)) put(&at, gelu_tanh(at.x)); break;
    case TL_MAP_SILU:        while (next(&at)) put(&at, vec_activation(TL_MAP_SILU, at.x, a, b)); break;
    case TL_MAP_LOG_SIGMOID: while (next(&at)) put(&at, log_sigmoid(at.x)); break;
    case TL_MAP_POW:         while (next(&at)) put(&at, power(at.x, at.y)); break;
    case TL_MAP_GELU_GRAD:   while (next(&at)) put(&at, vec_activation_grad(TL_MAP_GELU_GRAD, at.x, at.y, a, b)); break;
    case TL_MAP_SILU_GRAD:   while (next(&at)) put(&at, vec_activation_grad(TL_MAP_SILU_GRAD, at.x, at.y, a, b)); break;
    case TL_MAP_ELU:
        while (next(&at)) put(&at, vec_select(at.x > 0, at.x, a * vec_expm1(at.x)));
        break;
    case TL_MAP_SOFTPLUS:
        while (next(&at)) put(&at, vec_select(a * at.x > b, at.x, -log_sigmoid(-a * at.x) / a));
        break;
    case TL_MAP_ELU_GRAD:
        while (next(&at)) put(&at, vec_select(at.y > 0, at.x, at.x * (vec_exp(at.y) * a)));
        break;
    case TL_MAP_SOFTPLUS_GRAD:
        while (next(&at)) put(&at, vec_select(a * at.y > b, at.x, at.x * vec_sigmoid(a * at.y)));
        break;
    case TL_MAP_LOGIT_ENTROPY:
        while (next(&at)) put(&at, logit_entropy(at.x, at.y * at.z, 1 - at.y));
        break;
    case TL_MAP_LOGIT_ENTROPY_SLOPE:
        while (next(&at)) put(&at, logit_entropy_slope(at.x, at.y * at.z, 1 - at.y));
        break;
    case TL_MAP_GLU:         while (next(&at)) put(&at, at.x * vec_sigmoid(at.y)); break;
    case TL_MAP_GLU_GRAD:    while (next(&at)) put(&at, at.x * at.y * sigmoid_slope(at.z)); break;
    case TL_MAP_LOGADDEXP:   while (next(&at)) put(&at, vec_logaddexp(at.x, at.y)); break;
    case TL_MAP_LOG2:        while (next(&at)) put(&at, vec_log2(at.x)); break;
    case TL_MAP_LOG10:       while (next(&at)) put(&at, vec_log10(at.x)); break;
    default:             while (next(&at)) put(&at, by_formula(f, at.x, at.y, at.z)); break;
    }
}

// clang-format on

static void map_spans(const tl_vec_span *spans, int64_t length, const void *params)
{
    if (!map_cheap(spans, length, params))
        map_costly(spans, length, params);
}

/* With a length of 0 the loops fold away, leaving only the switch. */
static bool is_cheap(const tl_map_params *params)
{
    const tl_vec_span nothing[2] = {0};
    return map_cheap(nothing, 0, &(formula){*params, 1});
}

static tl_status map_reals(const tl_kernel_call *call)
{
    if (tl_is_half(call->arrays[TL_MAP_OUT].dtype) && TL_TUNED(tl_map_halves)(call))
        return TL_OK;
    return run_formula(call, REAL_DTYPE, is_cheap(call->params) ? CHEAP_GRAIN : COSTLY_GRAIN,
                       map_spans);
}

void TL_TUNED(tl_install_map)(tl_cpu_kernels *kernels)
{
    kernels->tuned[TL_KERNEL_MAP][REAL_DTYPE] = map_reals;
    if (TL_PRECISION == 64)
        kernels->tuned[TL_KERNEL_MAP][TL_I64] = TL_TUNED(tl_map_in_integers);
}
