/* The indices of a matrix's lower and upper triangles. */
#include "ops/rearrange/triangle.h"
#include "ops/views/view.h"
#include "tensor/meta.h"

/* The elements in rows of lengths 1, 2, ... `count`, when no row is longer than `columns`. */
static __int128 staircase(__int128 count, int64_t columns)
{
    __int128 rising = count < 0 ? 0 : count < columns ? count : columns;
    return rising * (rising + 1) / 2 + (count > columns ? (count - columns) * columns : 0);
}

/* For sizes whose product fits. */
static int64_t triangle_size(tl_triangle side, int64_t rows, int64_t columns, int64_t diagonal)
{
    __int128 last = (__int128)tl_imin(tl_imax(diagonal, -rows), columns) - (side == TL_UPPER);
    int64_t lower = (int64_t)(staircase(last + rows, columns) - staircase(last, columns));
    return side == TL_LOWER ? lower : rows * columns - lower;
}

static tl_tensor *triangle_indices(tl_triangle side, int64_t rows, int64_t columns,
                                   int64_t diagonal, const tl_tensor_options *options)
{
    tl_tensor *mask =
        tl_triangle_mask(side, rows, columns, diagonal, options ? options->device : NULL);
    tl_tensor_options result = {options ? options->dtype : TL_I64,
                                .memory_format = TL_CONTIGUOUS_FORMAT, .copy = true};
    tl_tensor *places =
        tl_is_meta(mask)
            ? tl_new_on_device_of(mask, TL_I64,
                                  TL_INTS(triangle_size(side, rows, columns, diagonal), 2))
            : tl_nonzero(mask);
    tl_tensor *indices = tl_to(tl_t(places), &result);
    return tl_result_if_ok(tl_check_kind(indices, "the result", TL_INTEGER), indices);
}

tl_tensor *tl_tril_indices(int64_t row, int64_t col, int64_t offset,
                           const tl_tensor_options *options)
{
    TL_OPERATOR("tril_indices");
    return TL_RESULT(triangle_indices(TL_LOWER, row, col, offset, options));
}

tl_tensor *tl_triu_indices(int64_t row, int64_t col, int64_t offset,
                           const tl_tensor_options *options)
{
    TL_OPERATOR("triu_indices");
    return TL_RESULT(triangle_indices(TL_UPPER, row, col, offset, options));
}
