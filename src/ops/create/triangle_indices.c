/* The indices of a matrix's lower and upper triangles. */
#include "ops/rearrange/triangle.h"
#include "ops/views/view.h"

static tl_tensor *triangle_indices(tl_triangle side, int64_t rows, int64_t columns,
                                   int64_t diagonal, const tl_tensor_options *options)
{
    tl_tensor *mask =
        tl_triangle_mask(side, rows, columns, diagonal, options ? options->device : NULL);
    tl_tensor_options result = {options ? options->dtype : TL_I64,
                                .memory_format = TL_CONTIGUOUS_FORMAT, .copy = true};
    tl_tensor *indices = tl_to(tl_t(tl_nonzero(mask)), &result);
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
