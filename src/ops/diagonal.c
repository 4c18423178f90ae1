/* Diagonals and triangles of matrices. */
#include "ops/view_support.h"

typedef struct {
    int64_t offset;
    int rows, columns;
} diagonal_args;

static tl_tensor *take_diagonal(tl_tensor *input, const void *raw);

static tl_tensor *diagonal_grad(const tl_derivation *d, int input)
{
    tl_tensor *whole = tl_input_zeros(d, input);
    return whole && tl_copy_(take_diagonal(whole, d->args), d->grad, false) ? whole : NULL;
}

static const tl_view_step diagonal_step = {{"DiagonalBackward0", diagonal_grad}, take_diagonal};

static tl_tensor *take_diagonal(tl_tensor *input, const void *raw)
{
    const diagonal_args *args = raw;
    tl_layout layout = input->layout;
    int64_t row = tl_greater(-args->offset, 0), column = tl_greater(args->offset, 0);
    int64_t row_step = layout.strides[args->rows], column_step = layout.strides[args->columns];
    int64_t length =
        tl_lesser(layout.shape[args->rows] - row, layout.shape[args->columns] - column);
    layout.offset += length > 0 ? row * row_step + column * column_step : 0;
    tl_remove_dim(&layout, (int)tl_greater(args->rows, args->columns));
    tl_remove_dim(&layout, (int)tl_lesser(args->rows, args->columns));
    layout.shape[layout.ndim] = tl_greater(length, 0);
    layout.strides[layout.ndim++] = row_step + column_step;
    return tl_make_view(input, &layout, &diagonal_step, args, sizeof *args);
}

static tl_status name_diagonal(int ndim, int64_t offset, int64_t dim1, int64_t dim2,
                               diagonal_args *args)
{
    args->offset = tl_greater(offset, -INT64_MAX);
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
    diagonal_args args;
    if (!TL_PRESENT(input) || name_diagonal(input->layout.ndim, offset, dim1, dim2, &args))
        return NULL;
    return TL_RESULT(take_diagonal(input, &args));
}

tl_tensor *tl_diag_embed(tl_tensor *input, int64_t offset, int64_t dim1, int64_t dim2)
{
    TL_OPERATOR("diag_embed");
    diagonal_args args;
    int last;
    if (tl_wrap_existing_dim(input, -1, &last) || tl_check_room_for_dims(input, 1) ||
        name_diagonal(last + 2, offset, dim1, dim2, &args))
        return NULL;
    bool overflow = false;
    int64_t side = tl_checked_add(input->layout.shape[last], tl_magnitude(args.offset), &overflow);
    tl_dims shape = {.count = last + 2};
    for (int dim = 0, batch_dim = 0; dim < shape.count; dim++)
        shape.values[dim] = dim != args.rows && dim != args.columns
                                ? input->layout.shape[batch_dim++]
                            : overflow ? INT64_MAX
                                       : side;
    tl_tensor *matrices = tl_new_zeros(input, tl_dims_ints(&shape), NULL);
    return matrices && tl_copy_(take_diagonal(matrices, &args), input, false) ? TL_RESULT(matrices)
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
                            tl_shape_phrase(input).text);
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
            tl_shape_phrase(input).text);
    tl_tensor *diagonal = input;
    while (tl_ndim(diagonal) > 1)
        diagonal = tl_diagonal(diagonal, 0, 0, 1);
    bool is_filled = tl_fill_(diagonal, fill_value);
    /* A tall matrix starts again after one spare row. */
    int64_t period = layout->shape[1] + 1, rows = wrap && input->numel ? layout->shape[0] : 0;
    for (int64_t row = period; is_filled && row < rows; row += period)
        is_filled = tl_fill_(tl_diagonal(input, -row, 0, 1), fill_value);
    return is_filled ? TL_RESULT(input) : NULL;
}

typedef enum { LOWER, UPPER } triangle;

/* bool [rows, columns]: true in the triangle that ends at `diagonal`. */
static tl_tensor *triangle_mask(triangle side, int64_t rows, int64_t columns, int64_t diagonal,
                                const tl_device *device)
{
    int64_t numel;
    if (tl_check_shape(TL_INTS(rows, columns), &numel))
        return NULL;
    if (numel == 0)
        return tl_empty(TL_INTS(rows, columns), &(tl_tensor_options){TL_BOOL, device});
    tl_tensor_options beside = {.device = device};
    int64_t first = tl_lesser(tl_greater(diagonal, -rows), columns);
    tl_tensor *edge = tl_arange(tl_integer(first), tl_integer(first + rows), TL_NONE, &beside);
    tl_tensor *column = tl_arange(TL_NONE, tl_integer(columns), TL_NONE, &beside);
    return (side == LOWER ? tl_le : tl_ge)(column, tl_unsqueeze(edge, 1));
}

typedef struct {
    triangle side;
    int64_t diagonal;
} triangle_args;

static tl_tensor *triangle_grad(const tl_derivation *d, int input)
{
    const triangle_args *args = d->args;
    return (args->side == LOWER ? tl_tril : tl_triu)(d->grad, args->diagonal);
}

static const tl_derivative triangle_derivatives[] = {
    [LOWER] = {"TrilBackward0", triangle_grad},
    [UPPER] = {"TriuBackward0", triangle_grad},
};

static tl_tensor *keep_triangle(tl_tensor *input, triangle side, int64_t diagonal, bool inplace)
{
    if (!TL_PRESENT(input))
        return NULL;
    if (input->layout.ndim < 2)
        return tl_fail_null(TL_ERR_SHAPE, "input is %s, but must be a matrix or a batch of them",
                            tl_shape_phrase(input).text);
    tl_tensor *kept = triangle_mask(side, tl_size(input, -2), tl_size(input, -1), diagonal,
                                    input->storage->device);
    if (inplace && !tl_would_record(TL_TENSORS(input)))
        return tl_masked_fill_(input, tl_logical_not(kept), tl_integer(0));
    triangle_args args = {side, diagonal};
    tl_recipe recipe = {&triangle_derivatives[side], TL_TENSORS(input), TL_ARGS(args)};
    tl_tensor *values = tl_clone(tl_detach(input), TL_CONTIGUOUS_FORMAT);
    values = tl_masked_fill_(values, tl_logical_not(kept), tl_integer(0));
    return tl_deliver(values, inplace ? input : TL_NONE, &recipe);
}

tl_tensor *tl_tril(tl_tensor *input, int64_t diagonal)
{
    TL_OPERATOR("tril");
    return TL_RESULT(keep_triangle(input, LOWER, diagonal, false));
}

tl_tensor *tl_tril_(tl_tensor *input, int64_t diagonal)
{
    TL_OPERATOR("tril_");
    return TL_RESULT(keep_triangle(input, LOWER, diagonal, true));
}

tl_tensor *tl_triu(tl_tensor *input, int64_t diagonal)
{
    TL_OPERATOR("triu");
    return TL_RESULT(keep_triangle(input, UPPER, diagonal, false));
}

tl_tensor *tl_triu_(tl_tensor *input, int64_t diagonal)
{
    TL_OPERATOR("triu_");
    return TL_RESULT(keep_triangle(input, UPPER, diagonal, true));
}

static tl_tensor *triangle_indices(triangle side, int64_t rows, int64_t columns, int64_t diagonal,
                                   const tl_tensor_options *options)
{
    tl_tensor *mask =
        triangle_mask(side, rows, columns, diagonal, options ? options->device : NULL);
    tl_tensor_options result = {options ? options->dtype : TL_I64,
                                .memory_format = TL_CONTIGUOUS_FORMAT, .copy = true};
    tl_tensor *indices = tl_to(tl_t(tl_nonzero(mask)), &result);
    return tl_unless(tl_check_kind(indices, "the result", TL_INTEGER), indices);
}

tl_tensor *tl_tril_indices(int64_t row, int64_t col, int64_t offset,
                           const tl_tensor_options *options)
{
    TL_OPERATOR("tril_indices");
    return TL_RESULT(triangle_indices(LOWER, row, col, offset, options));
}

tl_tensor *tl_triu_indices(int64_t row, int64_t col, int64_t offset,
                           const tl_tensor_options *options)
{
    TL_OPERATOR("triu_indices");
    return TL_RESULT(triangle_indices(UPPER, row, col, offset, options));
}
