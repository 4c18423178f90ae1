/* The inner loops of normalisation, over a tile whose rows are contiguous in memory.
 *
 * In a planar (NCHW) tile a row is part of one channel. In an interleaved (NHWC) tile it is one
 * position, and its columns are channels. With d = x - centre:
 *
 *                 reduce                 apply
 *     forward     sums of d and d d      out = slope d + offset
 *     backward    sums of dy and dy d    out = gain dy + slope d + offset */
#ifndef TALLOW_CPU_NORM_TILES_H
#define TALLOW_CPU_NORM_TILES_H

#include "cpu/simd/half.h"
#include "kernel/map_formulas.h"

/* One value for each channel. Their only NaN is NAN, which rounds to a half with no test. */
typedef struct {
    real *centre, *gain, *slope, *offset;
} tl_norm_coefficients;

typedef struct {
    char *data;    /* NULL for an absent operand */
    int64_t pitch; /* in bytes */
} tl_norm_rows;

typedef struct {
    bool is_planar;
    tl_dtype dtype; /* of every operand */
    int64_t rows, columns;
    int64_t channel;         /* the tile's first, as an index into coefficients and sums */
    tl_norm_rows out, x, dy; /* dy is absent in the forward pass; out may be dy */
    tl_norm_coefficients coefficients;
    /* Addresses of two tiles to prefetch, with the pitches of x and of dy. They may lie outside any
     * array, so they are not pointers. */
    uintptr_t prefetch[2];
    bool streams; /* the output, whose rows are whole aligned vectors, gets non-temporal stores */
} tl_norm_tile;

/* Adds to two running sums. A channel has LANES partial sums in each if planar, else one. */
void TL_TUNED(tl_norm_sum_tile)(const tl_norm_tile *tile, real *first, real *second);

void TL_TUNED(tl_norm_apply_tile)(const tl_norm_tile *tile);

/* out = activation(slope d + offset + residual). `activation` may be NULL. */
void TL_TUNED(tl_norm_activate_tile)(const tl_norm_tile *tile, const tl_map_params *activation,
                                     tl_norm_rows residual);

/* Writes the tile's dy, as derivative(incoming + addend, saved). An absent `saved` is slope d +
 * offset. `incoming` may be dy. */
void TL_TUNED(tl_norm_gate_tile)(const tl_norm_tile *tile, const tl_map_params *derivative,
                                 tl_norm_rows incoming, tl_norm_rows addend, tl_norm_rows saved);

typedef struct {
    const tl_map_params *derivative;
    tl_norm_rows incoming, addend, saved;
} tl_norm_gate;

/* The same, and then tl_norm_sum_tile(). False if it has no loop for these, and did nothing. */
bool TL_TUNED(tl_norm_gate_and_sum_tile)(const tl_norm_tile *tile, const tl_norm_gate *gate,
                                         real *first, real *second);

/* The rest is shared by the loops. In these `dtype` is a constant, and so is a `count` of LANES. */

TL_INLINE char *row_of(tl_norm_rows operand, int64_t row)
{
    return operand.data ? operand.data + row * operand.pitch : NULL;
}

TL_INLINE vec load(const char *row, int64_t i, int64_t count, tl_dtype dtype)
{
    const void *from = element_as(row, i, dtype);
    return count == LANES ? vec_load_as(from, dtype) : vec_load_first_as(from, count, dtype);
}

TL_INLINE void store(char *row, int64_t i, vec value, int64_t count, tl_dtype dtype)
{
    if (count == LANES)
        vec_store_as(element_as(row, i, dtype), value, dtype);
    else
        vec_store_first_as(element_as(row, i, dtype), value, count, dtype);
}

/* bfloat16 need not leave its lanes. Any NaN comes from a half or a coefficient. */
TL_INLINE vec rounded(vec value, tl_dtype dtype)
{
    if (!is_half(dtype) || dtype != TL_BF16)
        return vec_rounded_as(value, dtype);
    u32_vec bits = round_bits_to_bf16(__builtin_convertvector(value, f32_vec));
    return __builtin_convertvector((f32_vec)(bits & 0xFFFF0000), vec);
}

TL_INLINE void prefetch_next(const tl_norm_tile *tile, int64_t row, int64_t column,
                             bool is_backward, tl_dtype dtype)
{
    uintptr_t in_x = (uintptr_t)(row * tile->x.pitch + column * size_as(dtype));
    uintptr_t in_dy = (uintptr_t)(row * tile->dy.pitch + column * size_as(dtype));
    __builtin_prefetch((const void *)(tile->prefetch[0] + in_x), 0, 2);
    if (is_backward)
        __builtin_prefetch((const void *)(tile->prefetch[1] + in_dy), 0, 2);
}

#endif
