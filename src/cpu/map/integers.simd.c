/* Elementwise functions of integers, in lanes as wide as `real`. */
#include "cpu/map/integers.h"

#include "cpu/map/bytes.h"
#include "cpu/map/masks.h"
#include "cpu/map/walker.h"
#include "cpu/simd/elementary.h"
#include "kernel/map_formulas.h"
#include "tensor/dtype.h"

TL_INLINE vec truth(ivec mask)
{
    return (vec)(mask & 1);
}

TL_INLINE vec integer_max(vec a, vec b)
{
    return vec_select((ivec)a > (ivec)b, a, b);
}

TL_INLINE vec integer_min(vec a, vec b)
{
    return vec_select((ivec)a < (ivec)b, a, b);
}

TL_INLINE vec bound(double value)
{
    return (vec)((ivec){0} + (real_bits)tl_integer_bound(value));
}

/* For a function that has no loop of its own. */
static vec by_formula(const formula *f, ivec x, ivec y, ivec z)
{
    for (int lane = 0; lane < LANES; lane++)
        x[lane] = (real_bits)tl_map_integers(&f->params, x[lane], y[lane], z[lane]);
    return (vec)x;
}

/* A quotient of reals, truncated, is exact while their sum has no more bits than a real holds. */
TL_INLINE vec divided(const formula *f, ivec x, ivec y, bool floors, bool gives_rest)
{
    const real_bits limit = (real_bits)1 << (FRACTION_BITS - 1);
    if (vec_any((x > limit) | (x < -limit) | (y > limit) | (y < -limit) | (y == 0)))
        return by_formula(f, x, y, y);
    ivec quotient = __builtin_convertvector(
        __builtin_convertvector(x, vec) / __builtin_convertvector(y, vec), ivec);
    ivec rest = x - quotient * y, rounds_down = floors ? (rest != 0) & ((x ^ y) < 0) : (ivec){0};
    return (vec)(gives_rest ? rest + (rounds_down & y) : quotient + rounds_down);
}

TL_INLINE vec shifted(uvec x, uvec count, bool is_left)
{
    uvec is_inside = (uvec)(count < TL_PRECISION), bits = (count | ~is_inside) & (TL_PRECISION - 1);
    return is_left ? (vec)(x << bits & is_inside) : (vec)((ivec)x >> (ivec)bits);
}

// clang-format off
static void map_lanes(const tl_vec_span *spans, int64_t length, const void *params)
{
    const formula *f = params;
    const vec low = bound(f->params.a), high = bound(f->params.b);
    walker at = start(spans, length, f);
    switch (f->params.function) {
    case TL_MAP_NEG:         while (next(&at)) put(&at, (vec)-(uvec)at.x); break;
    case TL_MAP_ABS:         while (next(&at)) put(&at, integer_max(at.x, (vec)-(uvec)at.x)); break;
    case TL_MAP_HARDTANH:    while (next(&at)) put(&at, integer_min(integer_max(at.x, low), high)); break;
    case TL_MAP_ADD:         while (next(&at)) put(&at, (vec)((uvec)at.x + (uvec)at.y)); break;
    case TL_MAP_SUB:         while (next(&at)) put(&at, (vec)((uvec)at.x - (uvec)at.y)); break;
    case TL_MAP_MUL:         while (next(&at)) put(&at, (vec)((uvec)at.x * (uvec)at.y)); break;
    case TL_MAP_MAXIMUM:     while (next(&at)) put(&at, integer_max(at.x, at.y)); break;
    case TL_MAP_MINIMUM:     while (next(&at)) put(&at, integer_min(at.x, at.y)); break;
    case TL_MAP_EQ:          while (next(&at)) put(&at, truth((ivec)at.x == (ivec)at.y)); break;
    case TL_MAP_NE:          while (next(&at)) put(&at, truth((ivec)at.x != (ivec)at.y)); break;
    case TL_MAP_LT:          while (next(&at)) put(&at, truth((ivec)at.x < (ivec)at.y)); break;
    case TL_MAP_LE:          while (next(&at)) put(&at, truth((ivec)at.x <= (ivec)at.y)); break;
    case TL_MAP_GT:          while (next(&at)) put(&at, truth((ivec)at.x > (ivec)at.y)); break;
    case TL_MAP_GE:          while (next(&at)) put(&at, truth((ivec)at.x >= (ivec)at.y)); break;
    case TL_MAP_BITWISE_AND: while (next(&at)) put(&at, (vec)((ivec)at.x & (ivec)at.y)); break;
    case TL_MAP_BITWISE_OR:  while (next(&at)) put(&at, (vec)((ivec)at.x | (ivec)at.y)); break;
    case TL_MAP_BITWISE_XOR: while (next(&at)) put(&at, (vec)((ivec)at.x ^ (ivec)at.y)); break;
    case TL_MAP_WHERE:       while (next(&at)) put(&at, vec_select((ivec)at.x != 0, at.y, at.z)); break;
    case TL_MAP_FLOOR_DIV:   while (next(&at)) put(&at, divided(f, (ivec)at.x, (ivec)at.y, true, false)); break;
    case TL_MAP_TRUNC_DIV:   while (next(&at)) put(&at, divided(f, (ivec)at.x, (ivec)at.y, false, false)); break;
    case TL_MAP_REMAINDER:   while (next(&at)) put(&at, divided(f, (ivec)at.x, (ivec)at.y, true, true)); break;
    case TL_MAP_FMOD:        while (next(&at)) put(&at, divided(f, (ivec)at.x, (ivec)at.y, false, true)); break;
    case TL_MAP_BITWISE_LEFT_SHIFT:  while (next(&at)) put(&at, shifted((uvec)at.x, (uvec)at.y, true)); break;
    case TL_MAP_BITWISE_RIGHT_SHIFT: while (next(&at)) put(&at, shifted((uvec)at.x, (uvec)at.y, false)); break;
    default: while (next(&at)) put(&at, by_formula(f, (ivec)at.x, (ivec)at.y, (ivec)at.z)); break;
    }
}
// clang-format on

static bool is_narrow_value(double value)
{
    return value >= INT32_MIN && value <= INT32_MAX;
}

/* Whether lanes of 32 bits hold every operand, and every bit of the result that is kept. */
static bool is_narrow(const tl_kernel_call *call, int input_count)
{
    const tl_map_params *params = call->params;
    tl_dtype out = call->arrays[TL_MAP_OUT].dtype;
    bool fits = (out == TL_BOOL ? tl_is_comparison(params->function) : out <= TL_I32) &&
                is_narrow_value(params->a) && is_narrow_value(params->b);
    for (const tl_array *in = call->arrays + TL_MAP_X; in <= call->arrays + input_count; in++)
        fits &= in->dtype <= TL_I32 ||
                (in->numel == 1 && is_narrow_value(tl_load_real(in->data, in->dtype)));
    return fits;
}

tl_status TL_TUNED(tl_map_in_integers)(const tl_kernel_call *call)
{
    int input_count = count_inputs(call);
    bool is_of_masks = true;
    for (int k = 0; k <= input_count; k++)
        is_of_masks &= call->arrays[k].dtype == TL_BOOL;
    if (is_of_masks)
        return TL_TUNED(tl_map_masks)(call, input_count);
    if (TL_PRECISION == 64 && is_narrow(call, input_count))
        return TL_TUNED_EXPANDED(tl_map_in_integers, TL_ISA, 32)(call);
    if (TL_TUNED(tl_map_bytes)(call, input_count))
        return TL_OK;
    return run_formula(call, INTEGER_DTYPE, CHEAP_GRAIN, map_lanes);
}
