/* A last vector that would run off the end is moved back to overlap the one before it. */
#include "cpu/support/matrix_copy.h"

#include "base/integers.h"

static tl_strided_matrix transposed(tl_strided_matrix matrix)
{
    return (tl_strided_matrix){matrix.data, matrix.column_stride, matrix.row_stride};
}

TL_INLINE void transpose_square(real *to, int64_t to_stride, const real *from, int64_t from_stride)
{
    vec square[LANES];
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++)
        square[i] = vec_load(from + i * from_stride);
    vec_transpose(square);
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++)
        vec_store(to + i * to_stride, square[i]);
}

/* `to` is dense along its rows and `from` along its columns. The longer side is the inner loop, so
 * that few streams through memory are open at once. */
static void transpose(tl_strided_matrix to, tl_strided_matrix from, int64_t rows, int64_t columns)
{
    bool is_tall = rows >= columns;
    int64_t outer = is_tall ? columns : rows, inner = is_tall ? rows : columns;
    for (int64_t i = 0; i < outer; i += LANES) {
        for (int64_t j = 0; j < inner; j += LANES) {
            int64_t row = tl_imin(is_tall ? j : i, rows - LANES);
            int64_t column = tl_imin(is_tall ? i : j, columns - LANES);
            transpose_square(to.data + row * to.row_stride + column, to.row_stride,
                             from.data + column * from.column_stride + row, from.column_stride);
        }
    }
}

static void copy_row(real *to, int64_t to_stride, const real *from, int64_t from_stride,
                     int64_t length)
{
    if (to_stride == 1 && from_stride == 1 && length >= LANES) {
        for (int64_t i = 0; i < length - LANES; i += LANES)
            vec_store(to + i, vec_load(from + i));
        vec_store(to + length - LANES, vec_load(from + length - LANES));
    } else if (to_stride == 1 && from_stride == 0 && length >= LANES) {
        vec constant = vec_splat(*from);
        for (int64_t i = 0; i < length; i += LANES)
            vec_store(to + tl_imin(i, length - LANES), constant);
    } else {
        for (int64_t i = 0; i < length; i++)
            to[i * to_stride] = from[i * from_stride];
    }
}

void TL_TUNED(tl_copy_matrix)(tl_strided_matrix to, tl_strided_matrix from, int64_t rows,
                              int64_t columns)
{
    bool columns_are_better =
        columns >= LANES ? to.row_stride == 1 && rows >= LANES : rows > columns;
    if (columns_are_better) {
        to = transposed(to);
        from = transposed(from);
        int64_t count = rows;
        rows = columns;
        columns = count;
    }
    if (to.column_stride == 1 && from.row_stride == 1 && from.column_stride != 0 && rows >= LANES &&
        columns >= LANES) {
        transpose(to, from, rows, columns);
        return;
    }
    for (int64_t row = 0; row < rows; row++)
        copy_row(to.data + row * to.row_stride, to.column_stride, from.data + row * from.row_stride,
                 from.column_stride, columns);
}
