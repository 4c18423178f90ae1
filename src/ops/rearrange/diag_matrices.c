/* Matrices built from their diagonals. */
#include "ops/views/diagonal.h"
#include "ops/views/view.h"

tl_tensor *tl_block_diag(tl_tensors tensors)
{
    TL_OPERATOR("block_diag");
    if (!tl_list_present(tensors))
        return NULL;
    if (tensors.count == 0)
        return TL_RESULT(tl_empty(TL_INTS(1, 0), NULL));
    tl_tensor **block_rows = tl_scope_allocate((size_t)tensors.count, sizeof(void *));
    int64_t width = 0, left = 0;
    bool overflow = false;
    for (int i = 0; block_rows && i < tensors.count; i++) {
        if (tl_ndim(tensors.items[i]) > 2)
            return tl_fail_null(TL_ERR_SHAPE, "tensor %d is %s, but must have at most 2 dimensions",
                                i, tl_shape_string(tensors.items[i]).text);
        if (!(block_rows[i] = tl_atleast_2d(tensors.items[i])))
            return NULL;
        width = tl_checked_add(width, tl_size(block_rows[i], 1), &overflow);
    }
    if (overflow)
        return tl_fail_null(TL_ERR_SHAPE,
                            "the blocks' widths add up to more than 64 bits can count");
    for (int i = 0; block_rows && i < tensors.count; i++) {
        int64_t columns = tl_size(block_rows[i], 1);
        block_rows[i] = tl_pad(block_rows[i], TL_INTS(left, width - left - columns), NULL, 0);
        left += columns;
    }
    return block_rows ? TL_RESULT(tl_cat((tl_tensors){block_rows, tensors.count}, 0)) : NULL;
}

tl_tensor *tl_diag_embed(tl_tensor *input, int64_t offset, int64_t dim1, int64_t dim2)
{
    TL_OPERATOR("diag_embed");
    tl_diagonal_args args;
    int last;
    if (tl_wrap_existing_dim(input, -1, &last) || tl_check_room_for_dims(input, 1) ||
        tl_plan_diagonal(last + 2, offset, dim1, dim2, &args))
        return NULL;
    bool overflow = false;
    int64_t side = tl_checked_add(input->layout.shape[last], tl_iabs(args.offset), &overflow);
    tl_dims shape = {.count = last + 2};
    for (int dim = 0, batch_dim = 0; dim < shape.count; dim++)
        shape.values[dim] = dim != args.rows && dim != args.columns
                                ? input->layout.shape[batch_dim++]
                            : overflow ? INT64_MAX
                                       : side;
    tl_tensor *matrices = tl_new_zeros(input, tl_dims_ints(&shape), NULL);
    return matrices && tl_copy_(tl_take_diagonal(matrices, &args), input, false)
               ? TL_RESULT(matrices)
               : NULL;
}

tl_tensor *tl_diagflat(tl_tensor *input, int64_t offset)
{
    TL_OPERATOR("diagflat");
    return TL_RESULT(tl_diag_embed(tl_flatten(input, 0, -1), offset, 0, 1));
}

tl_tensor *tl_diag(tl_tensor *input, int64_t diagonal)
{
    TL_OPERATOR("diag");
    if (!TL_PRESENT(input))
        return NULL;
    if (input->layout.ndim == 1)
        return TL_RESULT(tl_diag_embed(input, diagonal, 0, 1));
    if (input->layout.ndim != 2)
        return tl_fail_null(TL_ERR_SHAPE, "input is %s, but must be a vector or a matrix",
                            tl_shape_string(input).text);
    return TL_RESULT(tl_clone(tl_diagonal(input, diagonal, 0, 1), TL_CONTIGUOUS_FORMAT));
}

tl_tensor *tl_fill_diagonal_(tl_tensor *input, tl_operand *fill_value, bool wrap)
{
    TL_OPERATOR("fill_diagonal_");
    if (!TL_PRESENT(input))
        return NULL;
    const tl_layout *layout = &input->layout;
    bool fits = layout->ndim >= 2;
    for (int dim = 1; layout->ndim > 2 && dim < layout->ndim; dim++)
        fits &= layout->shape[dim] == layout->shape[0];
    if (!fits)
        return tl_fail_null(
            TL_ERR_SHAPE, "input is %s, but must be a matrix, or have more dimensions of one size",
            tl_shape_string(input).text);
    tl_tensor *diagonal = input;
    while (tl_ndim(diagonal) > 1)
        diagonal = tl_diagonal(diagonal, 0, 0, 1);
    bool is_filled = tl_fill_(diagonal, fill_value);
    /* With `wrap`, the diagonal of a tall matrix restarts after skipping one row. */
    int64_t period = layout->shape[1] + 1, rows = wrap && input->numel ? layout->shape[0] : 0;
    for (int64_t row = period; is_filled && row < rows; row += period)
        is_filled = tl_fill_(tl_diagonal(input, -row, 0, 1), fill_value);
    return is_filled ? TL_RESULT(input) : NULL;
}
