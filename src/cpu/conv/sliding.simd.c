#include "cpu/conv/sliding.h"

enum { MAX_TAPS = 7 };

/* The constants that a tile is compiled for. */
typedef struct {
    int pixels, stride, taps;
} tile_shape;

TL_INLINE void add_tap_row(vec *sums, tile_shape shape, const real *a, const real *b,
                           int64_t b_step)
{
    vec weights[MAX_TAPS];
#pragma GCC unroll 7
    for (int tap = 0; tap < shape.taps; tap++)
        weights[tap] = vec_load(b + tap * b_step);
#pragma GCC unroll 21
    for (int i = 0; i < (shape.pixels - 1) * shape.stride + shape.taps; i++) {
        vec source = vec_load(a + i * LANES);
#pragma GCC unroll 7
        for (int tap = 0; tap < shape.taps; tap++) {
            int pixel = (i - tap) / shape.stride;
            if (i >= tap && (i - tap) % shape.stride == 0 && pixel < shape.pixels)
                sums[pixel] = vec_fma(source, weights[tap], sums[pixel]);
        }
    }
}

TL_INLINE void slide(microkernel_args p, sliding_rows rows, tile_shape shape)
{
    int64_t first_tap = rows.is_reversed ? (shape.taps - 1) * rows.units : 0;
    int64_t b_step = (rows.is_reversed ? -LANES : LANES) * rows.units;
    int64_t c_step = p.c_rows[1] - p.c_rows[0];
    for (int64_t row = 0; row < p.rows; row += rows.pixels) {
        for (int64_t next = 0; next < rows.pixels; next += shape.pixels) {
            /* The last tile of a row overlaps the one before. */
            int64_t first = row + tl_imin(next, rows.pixels - shape.pixels);
            for (int64_t v = 0; v < p.columns / LANES; v++) {
                const real *a = p.a + p.a_rows[first] + v * p.a_vector_step;
                const real *b = p.b + v * p.b_vector_step;
                vec start = p.addend ? vec_load(p.addend + v * p.addend_vector_step) : (vec){0};
                vec sums[LONG_TILE];
#pragma GCC unroll 8
                for (int i = 0; i < shape.pixels; i++)
                    sums[i] = start;
                for (int64_t run = first_tap; run < p.depth; run += shape.taps * rows.units)
                    for (int64_t k = run; k < run + rows.units; k++)
                        add_tap_row(sums, shape, a + p.a_depth[k], b + k * LANES, b_step);
                real *c = p.c + p.c_rows[first] + v * p.c_vector_step;
#pragma GCC unroll 8
                for (int i = 0; i < shape.pixels; i++)
                    vec_store(c + i * c_step, sums[i]);
            }
        }
    }
}

TL_INLINE bool slide_with_taps(const microkernel_args *p, sliding_rows rows, int stride, int taps)
{
    if (tl_round_up(rows.pixels, SHORT_TILE) < tl_round_up(rows.pixels, LONG_TILE))
        slide(*p, rows, (tile_shape){SHORT_TILE, stride, taps});
    else
        slide(*p, rows, (tile_shape){LONG_TILE, stride, taps});
    return true;
}

bool tl_multiply_sliding(const microkernel_args *p, sliding_rows rows)
{
    if (p->rows == 0 || rows.pixels < SHORT_TILE || p->columns % LANES != 0)
        return false;
    if (rows.stride == 2)
        return rows.taps == 3   ? slide_with_taps(p, rows, 2, 3)
               : rows.taps == 5 ? slide_with_taps(p, rows, 2, 5)
                                : false;
    switch (rows.stride == 1 ? rows.taps : 0) {
    case 1: return slide_with_taps(p, rows, 1, 1);
    case 2: return slide_with_taps(p, rows, 1, 2);
    case 3: return slide_with_taps(p, rows, 1, 3);
    case 5: return slide_with_taps(p, rows, 1, 5);
    case 7: return slide_with_taps(p, rows, 1, 7);
    default: return false;
    }
}
