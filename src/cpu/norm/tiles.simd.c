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

/* `count` is a constant LANES wherever speed matters. */
TL_INLINE vec load(const real *from, int64_t count)
{
    return count == LANES ? vec_load(from) : vec_load_first(from, count);
}

TL_INLINE void store(real *to, vec value, int64_t count)
{
    if (count == LANES)
        vec_store(to, value);
    else
        vec_store_first(to, value, count);
}

TL_INLINE real *row_of(tl_strided_matrix matrix, int64_t row)
{
    return matrix.data + row * matrix.row_stride;
}

TL_INLINE void prefetch_next(const tl_norm_tile *tile, int64_t row, int64_t column,
                             bool is_backward)
{
    uintptr_t in_x = (uintptr_t)(row * tile->x.row_stride + column) * sizeof(real);
    uintptr_t in_dy = (uintptr_t)(row * tile->dy.row_stride + column) * sizeof(real);
    __builtin_prefetch((const void *)(tile->prefetch[0] + in_x), 0, 2);
    if (is_backward)
        __builtin_prefetch((const void *)(tile->prefetch[1] + in_dy), 0, 2);
}

/* Lanes past `count` add nothing, provided that `centre` is zero there. */
TL_INLINE void add_to_sums(sums *s, const real *x, const real *dy, vec centre, int64_t count,
                           bool is_backward)
{
    vec d = load(x, count) - centre, factor = is_backward ? load(dy, count) : d;
    s->first += factor;
    s->second = vec_fma(factor, d, s->second);
}

TL_INLINE void sum_planar(const tl_norm_tile *tile, real *first, real *second, bool is_backward)
{
    int64_t length = tile->columns, rest = length % LANES;
    ivec in_rest = vec_lane_numbers() < (real_bits)rest;

    for (int64_t row = 0; row < tile->rows; row++) {
        const real *x = row_of(tile->x, row), *dy = is_backward ? row_of(tile->dy, row) : x;
        vec centre = vec_splat(tile->coefficients.centre[tile->channel + row]);
        sums even = {0}, odd = {0};
        int64_t i = 0;
        for (; i + 2 * LANES <= length; i += 2 * LANES) {
            prefetch_next(tile, row, i, is_backward);
            add_to_sums(&even, x + i, dy + i, centre, LANES, is_backward);
            add_to_sums(&odd, x + i + LANES, dy + i + LANES, centre, LANES, is_backward);
        }
        if (i + LANES <= length)
            add_to_sums(&even, x + i, dy + i, centre, LANES, is_backward);
        if (rest)
            add_to_sums(&odd, x + length - rest, dy + length - rest, vec_only(in_rest, centre),
                        rest, is_backward);

        int64_t at = (tile->channel + row) * LANES;
        vec_store(first + at, vec_load(first + at) + (even.first + odd.first));
        vec_store(second + at, vec_load(second + at) + (even.second + odd.second));
    }
}

/* The sums and coefficients have room for a whole last vector. */
TL_INLINE void sum_columns(const tl_norm_tile *tile, real *first, real *second, int64_t row,
                           int rows, int64_t column, int64_t count, bool is_backward)
{
    int64_t at = tile->channel + column;
    vec centre = load(tile->coefficients.centre + at, count);
    sums s = {0};
#pragma GCC unroll 4
    for (int i = 0; i < rows; i++) {
        const real *x = row_of(tile->x, row + i) + column;
        prefetch_next(tile, row + i, column, is_backward);
        add_to_sums(&s, x, is_backward ? row_of(tile->dy, row + i) + column : x, centre, count,
                    is_backward);
    }
    vec_store(first + at, vec_load(first + at) + s.first);
    vec_store(second + at, vec_load(second + at) + s.second);
}

TL_INLINE void sum_rows(const tl_norm_tile *tile, real *first, real *second, int64_t row, int rows,
                        bool is_backward)
{
    int64_t column = 0;
    for (; column + LANES <= tile->columns; column += LANES)
        sum_columns(tile, first, second, row, rows, column, LANES, is_backward);
    if (column < tile->columns)
        sum_columns(tile, first, second, row, rows, column, tile->columns - column, is_backward);
}

TL_INLINE void sum_tile(tl_norm_tile tile, real *first, real *second, bool is_backward)
{
    if (tile.is_planar) {
        sum_planar(&tile, first, second, is_backward);
        return;
    }
    int64_t row = 0;
    for (; row + ROWS_AT_ONCE <= tile.rows; row += ROWS_AT_ONCE)
        sum_rows(&tile, first, second, row, ROWS_AT_ONCE, is_backward);
    for (; row < tile.rows; row++)
        sum_rows(&tile, first, second, row, 1, is_backward);
}

void TL_TUNED(tl_norm_sum_tile)(const tl_norm_tile *tile, real *first, real *second)
{
    if (tile->dy.data)
        sum_tile(*tile, first, second, true);
    else
        sum_tile(*tile, first, second, false);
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

TL_INLINE vec applied(const real *x, const real *dy, coefficient_vectors coefficients,
                      int64_t count, bool is_backward)
{
    vec out =
        vec_fma(load(x, count) - coefficients.centre, coefficients.slope, coefficients.offset);
    return is_backward ? vec_fma(load(dy, count), coefficients.gain, out) : out;
}

/* Masked stores are slow on some CPUs, so a row ends with a whole vector that overlaps the one
 * before it. It is computed first, since the output may be replacing its input. */
TL_INLINE void apply_rows(tl_norm_tile tile, bool is_planar, bool is_backward, bool streams)
{
    int64_t count = tl_imin(tile.columns, LANES), last = tile.columns - count;
    for (int64_t row = 0; row < tile.rows; row++) {
        const real *x = row_of(tile.x, row), *dy = is_backward ? row_of(tile.dy, row) : x;
        real *out = row_of(tile.out, row);
        coefficient_vectors coefficients =
            coefficients_at(&tile.coefficients, tile.channel + (is_planar ? row : last), is_planar);
        vec ending = applied(x + last, dy + last, coefficients, count, is_backward);
#pragma GCC unroll 2
        for (int64_t i = 0; i < last; i += LANES) {
            if (!is_planar)
                coefficients = coefficients_at(&tile.coefficients, tile.channel + i, false);
            if (is_planar)
                prefetch_next(&tile, row, i, is_backward);
            vec result = applied(x + i, dy + i, coefficients, LANES, is_backward);
            if (streams)
                vec_stream(out + i, result);
            else
                vec_store(out + i, result);
        }
        if (streams)
            vec_stream(out + last, ending);
        else
            store(out + last, ending, count);
    }
}

TL_INLINE void apply_tile(const tl_norm_tile *tile, bool is_planar)
{
    if (tile->dy.data)
        apply_rows(*tile, is_planar, true, false);
    else if (tile->streams)
        apply_rows(*tile, is_planar, false, true);
    else
        apply_rows(*tile, is_planar, false, false);
}

void TL_TUNED(tl_norm_apply_tile)(const tl_norm_tile *tile)
{
    if (tile->is_planar)
        apply_tile(tile, true);
    else
        apply_tile(tile, false);
}
