/* The diagonal of matrices, as a view. */
#include "ops/views/diagonal.h"
#include "ops/views/view.h"

static tl_tensor *diagonal_grad(const tl_backward_context *ctx, int input)
{
    tl_tensor *whole = tl_input_zeros(ctx, input);
    return whole && tl_copy_(tl_take_diagonal(whole, ctx->args), ctx->grad, false) ? whole : NULL;
}

static const tl_view_step diagonal_step = {{"DiagonalBackward0", diagonal_grad}, tl_take_diagonal};

tl_tensor *tl_take_diagonal(tl_tensor *input, const void *raw)
{
    const tl_diagonal_args *args = raw;
    tl_layout layout = input->layout;
    int64_t row = tl_imax(-args->offset, 0), column = tl_imax(args->offset, 0);
    int64_t row_step = layout.strides[args->rows], column_step = layout.strides[args->columns];
    int64_t length = tl_imin(layout.shape[args->rows] - row, layout.shape[args->columns] - column);
    layout.offset += length > 0 ? row * row_step + column * column_step : 0;
    tl_remove_dim(&layout, (int)tl_imax(args->rows, args->columns));
    tl_remove_dim(&layout, (int)tl_imin(args->rows, args->columns));
    layout.shape[layout.ndim] = tl_imax(length, 0);
    layout.strides[layout.ndim++] = row_step + column_step;
    return tl_make_view(input, &layout, &diagonal_step, args, sizeof *args);
}

tl_status tl_plan_diagonal(int ndim, int64_t offset, int64_t dim1, int64_t dim2,
                           tl_diagonal_args *args)
{
    args->offset = tl_imax(offset, -INT64_MAX);
    TL_TRY(tl_wrap_dim(dim1, ndim, &args->rows));
    TL_TRY(tl_wrap_dim(dim2, ndim, &args->columns));
    if (args->rows != args->columns)
        return TL_OK;
    return tl_fail(TL_ERR_ARGUMENT, "dim1 and dim2 both name dimension %d, but must differ",
                   args->rows);
}

tl_tensor *tl_diagonal(tl_tensor *input, int64_t offset, int64_t dim1, int64_t dim2)
{
    TL_OPERATOR("diagonal");
    tl_diagonal_args args;
    if (!TL_PRESENT(input) || tl_plan_diagonal(input->layout.ndim, offset, dim1, dim2, &args))
        return NULL;
    return TL_RESULT(tl_take_diagonal(input, &args));
}
