/* The vector forms of the activations that a norm can absorb. The map and the fused kernels both
 * use them, and so give the same bits. `function` is a constant wherever speed matters. */
#ifndef TALLOW_CPU_MAP_ACTIVATIONS_H
#define TALLOW_CPU_MAP_ACTIVATIONS_H

#include "cpu/simd/elementary.h"
#include "kernel/map_formulas.h"

TL_INLINE vec hardsigmoid(vec x)
{
    return vec_clamp(x + 3, 0, 6) * (real)(1.0 / 6);
}

/* x * gate, for a gate that decays faster than x grows: the limit at -Inf is 0, not NaN. */
TL_INLINE vec gated(vec x, vec gate)
{
    return vec_max(vec_splat(-REAL_GREATEST), x) * gate;
}

TL_INLINE vec finite_of(vec x)
{
    return vec_clamp(x, -REAL_GREATEST, REAL_GREATEST);
}

TL_INLINE vec gelu_slope(vec x)
{
    vec density = vec_bell(x) * (real)(M_2_SQRTPI * M_SQRT1_2 / 2);
    return vec_fma(finite_of(x), density, vec_normal_cdf(x));
}

TL_INLINE vec silu_slope(vec x)
{
    vec small = vec_decay(x), high = 1 / (1 + small), low = small * high;
    vec sigmoid = vec_select(x < 0, low, high);
    return vec_fma(finite_of(x), low * high, sigmoid);
}

/* Any other function gives x. */
TL_INLINE vec vec_activation(tl_map_function function, vec x, real a, real b)
{
    switch (function) {
    case TL_MAP_RELU: return vec_max((vec){0}, x);
    case TL_MAP_HARDTANH: return vec_clamp(x, a, b);
    case TL_MAP_LEAKY_RELU: return vec_select(x > 0, x, a * x);
    case TL_MAP_HARDSWISH: return gated(x, hardsigmoid(x));
    case TL_MAP_SILU: return gated(x, vec_sigmoid(x));
    case TL_MAP_GELU: return gated(x, vec_normal_cdf(x));
    default: return x;
    }
}

TL_INLINE vec vec_activation_grad(tl_map_function function, vec dy, vec saved, real a, real b)
{
    switch (function) {
    case TL_MAP_RELU_GRAD: return vec_only(~(saved <= 0), dy);
    case TL_MAP_HARDTANH_GRAD: return vec_only(~((saved <= a) | (saved >= b)), dy);
    case TL_MAP_LEAKY_RELU_GRAD: return vec_select(saved > 0, dy, a * dy);
    case TL_MAP_HARDSWISH_GRAD:
        return vec_only(~(saved <= -3),
                        vec_select(saved < 3, dy * ((saved + (real)1.5) * (real)(1.0 / 3)), dy));
    case TL_MAP_SILU_GRAD: return dy * silu_slope(saved);
    case TL_MAP_GELU_GRAD: return dy * gelu_slope(saved);
    default: return dy;
    }
}

#endif
