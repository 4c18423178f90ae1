/* The loops of tiles.h that include an activation, compiled for each function and dtype.
 *
 * As in the plain ones, a row ends with a whole vector that overlaps the one before it, and that is
 * computed first. */
#include "base/integers.h"
#include "cpu/map/activations.h"
#include "cpu/norm/tiles.h"
#include "cpu/simd/streaming.h"

enum { PREFETCH_BYTES = 2048, STAGE_VECTORS = 32 };

typedef struct {
    tl_map_function function; /* TL_MAP_COUNT for none */
    tl_dtype dtype;
    real a, b;
} variant;

/* A row of x and its coefficients. In a planar tile those are one vector each, which `index_mask`
 * makes every column read, so that one loop serves both layouts. */
typedef struct {
    const char *x;
    const real *centre, *slope, *offset;
    int64_t index_mask;
} norm_row;

TL_INLINE norm_row start_row(const tl_norm_tile *tile, int64_t row, vec room[3])
{
    const tl_norm_coefficients *c = &tile->coefficients;
    int64_t channel = tile->channel;
    if (!tile->is_planar)
        return (norm_row){row_of(tile->x, row), c->centre + channel, c->slope + channel,
                          c->offset + channel, -1};
    room[0] = vec_splat(c->centre[channel + row]);
    room[1] = vec_splat(c->slope[channel + row]);
    room[2] = vec_splat(c->offset[channel + row]);
    return (norm_row){row_of(tile->x, row), (real *)&room[0], (real *)&room[1], (real *)&room[2]};
}

TL_INLINE vec normalised(norm_row r, int64_t i, int64_t count, tl_dtype dtype)
{
    int64_t at = i & r.index_mask;
    vec d = load(r.x, i, count, dtype) - vec_load(r.centre + at);
    return rounded(vec_fma(d, vec_load(r.slope + at), vec_load(r.offset + at)), dtype);
}

TL_INLINE vec plus(vec value, const char *addend, int64_t i, int64_t count, tl_dtype dtype)
{
    return addend ? rounded(value + load(addend, i, count, dtype), dtype) : value;
}

TL_INLINE vec activated(norm_row r, const char *residual, int64_t i, int64_t count, variant v)
{
    vec sum = plus(normalised(r, i, count, v.dtype), residual, i, count, v.dtype);
    return vec_activation(v.function, sum, v.a, v.b);
}

/* Rounding before and after an exponential makes a chain too long for the CPU to overlap with the
 * next vector's. So each of the three steps has a loop of its own, over a range in L1. */
TL_INLINE bool runs_in_stages(variant v)
{
    return is_half(v.dtype) && (v.function == TL_MAP_SILU || v.function == TL_MAP_SILU_GRAD ||
                                v.function == TL_MAP_GELU || v.function == TL_MAP_GELU_GRAD);
}

TL_INLINE void activate_in_stages(char *out, norm_row r, const char *residual, int64_t end,
                                  variant v)
{
    for (int64_t first = 0; first < end; first += STAGE_VECTORS * LANES) {
        vec range[STAGE_VECTORS];
        int64_t count = tl_imin(tl_divide_up(end - first, LANES), STAGE_VECTORS);
        for (int64_t k = 0, i = first; k < count; k++, i += LANES)
            range[k] = plus(normalised(r, i, LANES, v.dtype), residual, i, LANES, v.dtype);
        for (int64_t k = 0; k < count; k++)
            range[k] = vec_activation(v.function, range[k], v.a, v.b);
        for (int64_t k = 0; k < count; k++)
            store(out, first + k * LANES, range[k], LANES, v.dtype);
    }
}

TL_INLINE void activate_rows(tl_norm_tile tile, tl_norm_rows residuals, variant v)
{
    int64_t count = tl_imin(tile.columns, LANES), last = tile.columns - count;
    bool streams = !is_half(v.dtype) && tile.streams;
    for (int64_t row = 0; row < tile.rows; row++) {
        vec room[3];
        norm_row r = start_row(&tile, row, room);
        const char *residual = row_of(residuals, row);
        char *out = row_of(tile.out, row);
        vec ending = activated(r, residual, last, count, v);
        if (runs_in_stages(v))
            activate_in_stages(out, r, residual, last, v);
        for (int64_t i = 0; i < last && !runs_in_stages(v); i += LANES) {
            vec result = activated(r, residual, i, LANES, v);
            if (streams)
                vec_stream((real *)out + i, result);
            else
                store(out, i, result, LANES, v.dtype);
        }
        if (streams)
            vec_stream((real *)out + last, ending);
        else
            store(out, last, ending, count, v.dtype);
    }
}

TL_INLINE variant variant_of(const tl_map_params *params, tl_map_function function, tl_dtype dtype)
{
    return (variant){function, dtype, (real)params->a, (real)params->b};
}

TL_INLINE void activate_as(const tl_norm_tile *tile, const tl_map_params *f, tl_norm_rows residual,
                           tl_dtype dtype)
{
    // clang-format off
    switch (f->function) {
    case TL_MAP_RELU:       activate_rows(*tile, residual, variant_of(f, TL_MAP_RELU, dtype)); break;
    case TL_MAP_HARDTANH:   activate_rows(*tile, residual, variant_of(f, TL_MAP_HARDTANH, dtype)); break;
    case TL_MAP_LEAKY_RELU: activate_rows(*tile, residual, variant_of(f, TL_MAP_LEAKY_RELU, dtype)); break;
    case TL_MAP_HARDSWISH:  activate_rows(*tile, residual, variant_of(f, TL_MAP_HARDSWISH, dtype)); break;
    case TL_MAP_SILU:       activate_rows(*tile, residual, variant_of(f, TL_MAP_SILU, dtype)); break;
    case TL_MAP_GELU:       activate_rows(*tile, residual, variant_of(f, TL_MAP_GELU, dtype)); break;
    default:                activate_rows(*tile, residual, variant_of(f, TL_MAP_COUNT, dtype)); break;
    }
    // clang-format on
}

void TL_TUNED(tl_norm_activate_tile)(const tl_norm_tile *tile, const tl_map_params *activation,
                                     tl_norm_rows residual)
{
    tl_map_params f = activation ? *activation : (tl_map_params){TL_MAP_COUNT};
    if (!is_half(tile->dtype))
        activate_as(tile, &f, residual, REAL_DTYPE);
    else if (tile->dtype == TL_F16)
        activate_as(tile, &f, residual, TL_F16);
    else
        activate_as(tile, &f, residual, TL_BF16);
}

typedef struct {
    tl_norm_rows incoming, addend, saved;
} gate_inputs;

typedef struct {
    norm_row norm;
    const char *incoming, *addend, *saved;
} gate_row;

TL_INLINE vec incoming_at(gate_row r, int64_t i, int64_t count, tl_dtype dtype)
{
    return plus(load(r.incoming, i, count, dtype), r.addend, i, count, dtype);
}

TL_INLINE vec saved_at(gate_row r, int64_t i, int64_t count, tl_dtype dtype)
{
    return r.saved ? load(r.saved, i, count, dtype) : normalised(r.norm, i, count, dtype);
}

TL_INLINE vec gated_gradient(gate_row r, int64_t i, int64_t count, variant v)
{
    return vec_activation_grad(v.function, incoming_at(r, i, count, v.dtype),
                               saved_at(r, i, count, v.dtype), v.a, v.b);
}

TL_INLINE void prefetch_ahead(const char *row, int64_t i, tl_dtype dtype)
{
    if (row)
        __builtin_prefetch((const void *)((uintptr_t)element_as(row, i, dtype) + PREFETCH_BYTES), 0,
                           2);
}

/* A planar tile is too short for the hardware prefetcher. */
TL_INLINE void prefetch_gate(gate_row r, int64_t i, tl_dtype dtype)
{
    prefetch_ahead(r.norm.x, i, dtype);
    prefetch_ahead(r.incoming, i, dtype);
    prefetch_ahead(r.addend, i, dtype);
    prefetch_ahead(r.saved, i, dtype);
}

TL_INLINE void gate_in_stages(char *out, gate_row r, int64_t end, bool is_planar, variant v)
{
    for (int64_t first = 0; first < end; first += STAGE_VECTORS * LANES) {
        vec range[STAGE_VECTORS];
        int64_t count = tl_imin(tl_divide_up(end - first, LANES), STAGE_VECTORS);
        for (int64_t k = 0; k < count; k++)
            range[k] = saved_at(r, first + k * LANES, LANES, v.dtype);
        for (int64_t k = 0, i = first; k < count; k++, i += LANES) {
            if (is_planar)
                prefetch_gate(r, i, v.dtype);
            range[k] = vec_activation_grad(v.function, incoming_at(r, i, LANES, v.dtype), range[k],
                                           v.a, v.b);
        }
        for (int64_t k = 0; k < count; k++)
            store(out, first + k * LANES, range[k], LANES, v.dtype);
    }
}

TL_INLINE void gate_rows(tl_norm_tile tile, gate_inputs in, variant v)
{
    int64_t count = tl_imin(tile.columns, LANES), last = tile.columns - count;
    for (int64_t row = 0; row < tile.rows; row++) {
        vec room[3];
        gate_row r = {start_row(&tile, row, room), row_of(in.incoming, row), row_of(in.addend, row),
                      row_of(in.saved, row)};
        char *out = row_of(tile.dy, row);
        vec ending = gated_gradient(r, last, count, v);
        if (runs_in_stages(v))
            gate_in_stages(out, r, last, tile.is_planar, v);
        for (int64_t i = 0; i < last && !runs_in_stages(v); i += LANES) {
            if (tile.is_planar)
                prefetch_gate(r, i, v.dtype);
            store(out, i, gated_gradient(r, i, LANES, v), LANES, v.dtype);
        }
        store(out, last, ending, count, v.dtype);
    }
}

TL_INLINE void gate_as(const tl_norm_tile *tile, const tl_map_params *f, gate_inputs in,
                       tl_dtype dtype)
{
    // clang-format off
    switch (f->function) {
    case TL_MAP_RELU_GRAD:       gate_rows(*tile, in, variant_of(f, TL_MAP_RELU_GRAD, dtype)); break;
    case TL_MAP_HARDTANH_GRAD:   gate_rows(*tile, in, variant_of(f, TL_MAP_HARDTANH_GRAD, dtype)); break;
    case TL_MAP_LEAKY_RELU_GRAD: gate_rows(*tile, in, variant_of(f, TL_MAP_LEAKY_RELU_GRAD, dtype)); break;
    case TL_MAP_HARDSWISH_GRAD:  gate_rows(*tile, in, variant_of(f, TL_MAP_HARDSWISH_GRAD, dtype)); break;
    case TL_MAP_SILU_GRAD:       gate_rows(*tile, in, variant_of(f, TL_MAP_SILU_GRAD, dtype)); break;
    default:                     gate_rows(*tile, in, variant_of(f, TL_MAP_GELU_GRAD, dtype)); break;
    }
    // clang-format on
}

void TL_TUNED(tl_norm_gate_tile)(const tl_norm_tile *tile, const tl_map_params *derivative,
                                 tl_norm_rows incoming, tl_norm_rows addend, tl_norm_rows saved)
{
    gate_inputs in = {incoming, addend, saved};
    if (!is_half(tile->dtype))
        gate_as(tile, derivative, in, REAL_DTYPE);
    else if (tile->dtype == TL_F16)
        gate_as(tile, derivative, in, TL_F16);
    else
        gate_as(tile, derivative, in, TL_BF16);
}
