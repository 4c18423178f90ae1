#include "cpu/norm/tiles.h"

#include "cpu/simd/streaming.h"
#include "cpu/simd/strided.h"

/* Rows of an interleaved tile that are summed in registers between updates of the sums. */
enum { ROWS_AT_ONCE = 4 };

typedef struct {
    vec first, second;
} sums;

typedef struct {
    vec centre, gain, slope, offset;
} coefficient_vectors;

/* What each copy of a loop is compiled for. */
typedef struct {
    bool is_backward;
    tl_dtype dtype;
} variant;

/* Lanes past `count` add nothing, provided that `centre` is zero there. */
TL_INLINE void add_to_sums(sums *s, const tl_norm_tile *tile, int64_t row, int64_t i, vec centre,
                           int64_t count, variant v)
{
    vec d = load(tile->x.data + row * tile->x.pitch, i, count, v.dtype) - centre;
    vec factor = v.is_backward ? load(tile->dy.data + row * tile->dy.pitch, i, count, v.dtype) : d;
    s->first += factor;
    s->second = vec_fma(factor, d, s->second);
}

TL_INLINE void sum_planar(const tl_norm_tile *tile, real *first, real *second, variant v)
{
    int64_t length = tile->columns, rest = length % LANES;
    ivec in_rest = vec_lane_numbers() < (real_bits)rest;

    for (int64_t row = 0; row < tile->rows; row++) {
        vec centre = vec_splat(tile->coefficients.centre[tile->channel + row]);
        sums even = {0}, odd = {0};
        int64_t i = 0;
        for (; i + 2 * LANES <= length; i += 2 * LANES) {
            prefetch_next(tile, row, i, v.is_backward, v.dtype);
            add_to_sums(&even, tile, row, i, centre, LANES, v);
            add_to_sums(&odd, tile, row, i + LANES, centre, LANES, v);
        }
        if (i + LANES <= length)
            add_to_sums(&even, tile, row, i, centre, LANES, v);
        if (rest)
            add_to_sums(&odd, tile, row, length - rest, vec_only(in_rest, centre), rest, v);

        int64_t at = (tile->channel + row) * LANES;
        vec_store(first + at, vec_load(first + at) + (even.first + odd.first));
        vec_store(second + at, vec_load(second + at) + (even.second + odd.second));
    }
}

/* The sums and coefficients have room for a whole last vector. */
TL_INLINE void sum_columns(const tl_norm_tile *tile, real *first, real *second, int64_t row,
                           int rows, int64_t column, int64_t count, variant v)
{
    int64_t at = tile->channel + column;
    vec centre = load((const char *)tile->coefficients.centre, at, count, REAL_DTYPE);
    sums s = {0};
#pragma GCC unroll 4
    for (int i = 0; i < rows; i++) {
        prefetch_next(tile, row + i, column, v.is_backward, v.dtype);
        add_to_sums(&s, tile, row + i, column, centre, count, v);
    }
    vec_store(first + at, vec_load(first + at) + s.first);
    vec_store(second + at, vec_load(second + at) + s.second);
}

TL_INLINE void sum_rows(const tl_norm_tile *tile, real *first, real *second, int64_t row, int rows,
                        variant v)
{
    int64_t column = 0;
    for (; column + LANES <= tile->columns; column += LANES)
        sum_columns(tile, first, second, row, rows, column, LANES, v);
    if (column < tile->columns)
        sum_columns(tile, first, second, row, rows, column, tile->columns - column, v);
}

TL_INLINE void sum_tile(tl_norm_tile tile, real *first, real *second, variant v)
{
    if (tile.is_planar) {
        sum_planar(&tile, first, second, v);
        return;
    }
    int64_t row = 0;
    for (; row + ROWS_AT_ONCE <= tile.rows; row += ROWS_AT_ONCE)
        sum_rows(&tile, first, second, row, ROWS_AT_ONCE, v);
    for (; row < tile.rows; row++)
        sum_rows(&tile, first, second, row, 1, v);
}

TL_INLINE void sum_tile_as(const tl_norm_tile *tile, real *first, real *second, tl_dtype dtype)
{
    if (tile->dy.data)
        sum_tile(*tile, first, second, (variant){true, dtype});
    else
        sum_tile(*tile, first, second, (variant){false, dtype});
}

void TL_TUNED(tl_norm_sum_tile)(const tl_norm_tile *tile, real *first, real *second)
{
    if (!is_half(tile->dtype))
        sum_tile_as(tile, first, second, REAL_DTYPE);
    else if (tile->dtype == TL_F16)
        sum_tile_as(tile, first, second, TL_F16);
    else
        sum_tile_as(tile, first, second, TL_BF16);
}

TL_INLINE coefficient_vectors coefficients_at(const tl_norm_coefficients *coefficients,
                                              int64_t channel, bool is_planar)
{
    if (is_planar)
        return (coefficient_vectors){
            vec_splat(coefficients->centre[channel]), vec_splat(coefficients->gain[channel]),
            vec_splat(coefficients->slope[channel]), vec_splat(coefficients->offset[channel])};
    return (coefficient_vectors){
        vec_load(coefficients->centre + channel), vec_load(coefficients->gain + channel),
        vec_load(coefficients->slope + channel), vec_load(coefficients->offset + channel)};
}

TL_INLINE vec applied(const char *x, const char *dy, int64_t i, coefficient_vectors coefficients,
                      int64_t count, variant v)
{
    vec out = vec_fma(load(x, i, count, v.dtype) - coefficients.centre, coefficients.slope,
                      coefficients.offset);
    return v.is_backward ? vec_fma(load(dy, i, count, v.dtype), coefficients.gain, out) : out;
}

/* Masked stores are slow on some CPUs, so a row ends with a whole vector that overlaps the one
 * before it. It is computed first, since the output may be replacing its input. */
TL_INLINE void apply_rows(tl_norm_tile tile, bool is_planar, variant v, bool streams)
{
    int64_t count = tl_imin(tile.columns, LANES), last = tile.columns - count;
    for (int64_t row = 0; row < tile.rows; row++) {
        const char *x = row_of(tile.x, row), *dy = row_of(tile.dy, row);
        char *out = row_of(tile.out, row);
        coefficient_vectors coefficients =
            coefficients_at(&tile.coefficients, tile.channel + (is_planar ? row : last), is_planar);
        vec ending = applied(x, dy, last, coefficients, count, v);
#pragma GCC unroll 2
        for (int64_t i = 0; i < last; i += LANES) {
            if (!is_planar)
                coefficients = coefficients_at(&tile.coefficients, tile.channel + i, false);
            if (is_planar)
                prefetch_next(&tile, row, i, v.is_backward, v.dtype);
            vec result = applied(x, dy, i, coefficients, LANES, v);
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

TL_INLINE void apply_tile_as(const tl_norm_tile *tile, bool is_planar, tl_dtype dtype)
{
    if (tile->dy.data)
        apply_rows(*tile, is_planar, (variant){true, dtype}, false);
    else if (!is_half(dtype) && tile->streams)
        apply_rows(*tile, is_planar, (variant){false, dtype}, true);
    else
        apply_rows(*tile, is_planar, (variant){false, dtype}, false);
}

TL_INLINE void apply_tile(const tl_norm_tile *tile, bool is_planar)
{
    if (!is_half(tile->dtype))
        apply_tile_as(tile, is_planar, REAL_DTYPE);
    else if (tile->dtype == TL_F16)
        apply_tile_as(tile, is_planar, TL_F16);
    else
        apply_tile_as(tile, is_planar, TL_BF16);
}

void TL_TUNED(tl_norm_apply_tile)(const tl_norm_tile *tile)
{
    if (tile->is_planar)
        apply_tile(tile, true);
    else
        apply_tile(tile, false);
}
