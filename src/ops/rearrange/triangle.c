/* The lower and upper triangles of matrices. */
#include "ops/rearrange/triangle.h"
#include "ops/views/view.h"

tl_tensor *tl_triangle_mask(tl_triangle side, int64_t rows, int64_t columns, int64_t diagonal,
                            const tl_device *device)
{
    int64_t numel;
    if (tl_check_shape(TL_INTS(rows, columns), &numel))
        return NULL;
    if (numel == 0)
        return tl_empty(TL_INTS(rows, columns), &(tl_tensor_options){TL_BOOL, device});
    tl_tensor_options same_device = {.device = device};
    int64_t first = tl_imin(tl_imax(diagonal, -rows), columns);
    tl_tensor *edge = tl_arange(tl_integer(first), tl_integer(first + rows), TL_NONE, &same_device);
    tl_tensor *column = tl_arange(TL_NONE, tl_integer(columns), TL_NONE, &same_device);
    return (side == TL_LOWER ? tl_le : tl_ge)(column, tl_unsqueeze(edge, 1));
}

typedef struct {
    tl_triangle side;
    int64_t diagonal;
} triangle_args;

static tl_tensor *triangle_grad(const tl_backward_context *ctx, int input)
{
    const triangle_args *args = ctx->args;
    return (args->side == TL_LOWER ? tl_tril : tl_triu)(ctx->grad, args->diagonal);
}

static const tl_derivative triangle_derivatives[] = {
    [TL_LOWER] = {"TrilBackward0", triangle_grad},
    [TL_UPPER] = {"TriuBackward0", triangle_grad},
};

static tl_tensor *keep_triangle(tl_tensor *input, tl_triangle side, int64_t diagonal, bool inplace)
{
    if (!TL_PRESENT(input))
        return NULL;
    if (input->layout.ndim < 2)
        return tl_fail_null(TL_ERR_SHAPE, "input is %s, but must be a matrix or a batch of them",
                            tl_shape_string(input).text);
    tl_tensor *kept = tl_triangle_mask(side, tl_size(input, -2), tl_size(input, -1), diagonal,
                                       input->storage->device);
    if (inplace && !tl_would_record(TL_TENSORS(input)))
        return tl_masked_fill_(input, tl_logical_not(kept), tl_integer(0));
    triangle_args args = {side, diagonal};
    tl_node_spec spec = {&triangle_derivatives[side], TL_TENSORS(input), TL_ARGS(args)};
    tl_tensor *values = tl_clone(tl_detach(input), TL_CONTIGUOUS_FORMAT);
    values = tl_masked_fill_(values, tl_logical_not(kept), tl_integer(0));
    return tl_record_or_write(values, inplace ? input : TL_NONE, &spec);
}

tl_tensor *tl_tril(tl_tensor *input, int64_t diagonal)
{
    TL_OPERATOR("tril");
    return TL_RESULT(keep_triangle(input, TL_LOWER, diagonal, false));
}

tl_tensor *tl_tril_(tl_tensor *input, int64_t diagonal)
{
    TL_OPERATOR("tril_");
    return TL_RESULT(keep_triangle(input, TL_LOWER, diagonal, true));
}

tl_tensor *tl_triu(tl_tensor *input, int64_t diagonal)
{
    TL_OPERATOR("triu");
    return TL_RESULT(keep_triangle(input, TL_UPPER, diagonal, false));
}

tl_tensor *tl_triu_(tl_tensor *input, int64_t diagonal)
{
    TL_OPERATOR("triu_");
    return TL_RESULT(keep_triangle(input, TL_UPPER, diagonal, true));
}
