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

#include "cpu/support/matrix_copy.h"

/* One value for each channel. */
typedef struct {
    real *centre, *gain, *slope, *offset;
} tl_norm_coefficients;

typedef struct {
    bool is_planar;
    int64_t rows, columns;
    int64_t channel;              /* the tile's first, as an index into coefficients and sums */
    tl_strided_matrix out, x, dy; /* dy has no data in the forward pass; out may be dy */
    tl_norm_coefficients coefficients;
    /* Addresses of two tiles to prefetch, with the row strides of x and of dy. They may lie outside
     * any array, so they are not pointers. */
    uintptr_t prefetch[2];
    bool streams; /* the output, whose rows are whole aligned vectors, gets non-temporal stores */
} tl_norm_tile;

/* Adds to two running sums. A channel has LANES partial sums in each if planar, else one. */
void TL_TUNED(tl_norm_sum_tile)(const tl_norm_tile *tile, real *first, real *second);

void TL_TUNED(tl_norm_apply_tile)(const tl_norm_tile *tile);

#endif
