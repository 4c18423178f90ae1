/* tl_norm_gate_tile() and tl_norm_sum_tile() as one loop, for planar tiles of float32 or bfloat16.
 * It adds in the order of the second, and so gives the same bits. */
#include "cpu/map/activations.h"
#include "cpu/norm/tiles.h"
#include "cpu/simd/strided.h"

enum { PREFETCH_BYTES = 2048 };

typedef struct {
    vec first, second;
} sums;

/* What each copy of the loop is compiled for. */
typedef struct {
    tl_map_function function;
    tl_dtype dtype;
    bool recomputes; /* has no `saved` and no `addend` */
    real a, b;
} variant;

typedef struct {
    const char *x, *incoming, *addend, *saved;
    char *dy;
    vec centre, slope, offset;
} gate_row;

TL_INLINE vec load_ahead(const char *row, int64_t i, int64_t count, tl_dtype dtype)
{
    __builtin_prefetch((const void *)((uintptr_t)element_as(row, i, dtype) + PREFETCH_BYTES), 0, 2);
    return load(row, i, count, dtype);
}

/* Returns what a load would then give. */
TL_INLINE vec store_rounded(char *row, int64_t i, vec value, int64_t count, tl_dtype dtype)
{
    store(row, i, value, count, dtype);
    if (!is_half(dtype))
        return value;
    return __builtin_convertvector((f32_vec)(round_to_bf16(value) & 0xFFFF0000), vec);
}

TL_INLINE void step(sums *s, const gate_row *r, int64_t i, int64_t count, ivec lanes, variant v)
{
    vec d = load_ahead(r->x, i, count, v.dtype) - r->centre;
    vec incoming = load_ahead(r->incoming, i, count, v.dtype);
    if (!v.recomputes && r->addend)
        incoming = rounded(incoming + load_ahead(r->addend, i, count, v.dtype), v.dtype);
    vec saved = v.recomputes ? rounded(vec_fma(d, r->slope, r->offset), v.dtype)
                             : load_ahead(r->saved, i, count, v.dtype);
    vec dy = vec_only(lanes, vec_activation_grad(v.function, incoming, saved, v.a, v.b));
    dy = store_rounded(r->dy, i, dy, count, v.dtype);
    s->first += dy;
    s->second = vec_fma(dy, vec_only(lanes, d), s->second);
}

TL_INLINE void run_rows(tl_norm_tile tile, tl_norm_gate gate, real *first, real *second, variant v)
{
    int64_t length = tile.columns, rest = length % LANES;
    ivec all = ~(ivec){0}, in_rest = vec_lane_numbers() < (real_bits)rest;
    const tl_norm_coefficients *c = &tile.coefficients;
    for (int64_t row = 0, channel = tile.channel; row < tile.rows; row++, channel++) {
        gate_row r = {
            tile.x.data + row * tile.x.pitch,   gate.incoming.data + row * gate.incoming.pitch,
            row_of(gate.addend, row),           row_of(gate.saved, row),
            tile.dy.data + row * tile.dy.pitch, vec_splat(c->centre[channel]),
            vec_splat(c->slope[channel]),       vec_splat(c->offset[channel])};
        sums even = {0}, odd = {0};
        int64_t i = 0;
        for (; i + 2 * LANES <= length; i += 2 * LANES) {
            step(&even, &r, i, LANES, all, v);
            step(&odd, &r, i + LANES, LANES, all, v);
        }
        if (i + LANES <= length)
            step(&even, &r, i, LANES, all, v);
        if (rest)
            step(&odd, &r, length - rest, rest, in_rest, v);

        int64_t at = channel * LANES;
        vec_store(first + at, vec_load(first + at) + (even.first + odd.first));
        vec_store(second + at, vec_load(second + at) + (even.second + odd.second));
    }
}

TL_INLINE bool run_as(const tl_norm_tile *tile, const tl_norm_gate *gate, real *first, real *second,
                      tl_dtype dtype)
{
    const tl_map_params *f = gate->derivative;
    real a = (real)f->a, b = (real)f->b;
    if (is_half(dtype) && f->function == TL_MAP_SILU_GRAD) /* which is faster in stages */
        return false;
    if (gate->saved.data) {
        if (f->function == TL_MAP_RELU_GRAD)
            run_rows(*tile, *gate, first, second, (variant){TL_MAP_RELU_GRAD, dtype, false});
        return f->function == TL_MAP_RELU_GRAD;
    }
    // clang-format off
    switch (f->function) {
    case TL_MAP_RELU_GRAD:       run_rows(*tile, *gate, first, second, (variant){TL_MAP_RELU_GRAD, dtype, true}); break;
    case TL_MAP_HARDTANH_GRAD:   run_rows(*tile, *gate, first, second, (variant){TL_MAP_HARDTANH_GRAD, dtype, true, a, b}); break;
    case TL_MAP_LEAKY_RELU_GRAD: run_rows(*tile, *gate, first, second, (variant){TL_MAP_LEAKY_RELU_GRAD, dtype, true, a}); break;
    case TL_MAP_HARDSWISH_GRAD:  run_rows(*tile, *gate, first, second, (variant){TL_MAP_HARDSWISH_GRAD, dtype, true}); break;
    case TL_MAP_SILU_GRAD:       run_rows(*tile, *gate, first, second, (variant){TL_MAP_SILU_GRAD, dtype, true}); break;
    default:                     return false;
    }
    // clang-format on
    return true;
}

bool TL_TUNED(tl_norm_gate_and_sum_tile)(const tl_norm_tile *tile, const tl_norm_gate *gate,
                                         real *first, real *second)
{
    if (TL_PRECISION != 32 || !tile->is_planar || tile->dtype == TL_F16)
        return false;
    return is_half(tile->dtype) ? run_as(tile, gate, first, second, TL_BF16)
                                : run_as(tile, gate, first, second, REAL_DTYPE);
}
