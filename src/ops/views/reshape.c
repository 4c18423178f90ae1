/* Views of all the elements: reshaping, permuting and expanding. */
#include "autograd/view.h"
#include "ops/common/elementwise.h"
#include "ops/views/view.h"

static tl_tensor *reshape_grad(const tl_backward_context *ctx, int input)
{
    return tl_reshape(ctx->grad, tl_input_shape(ctx, input));
}

static tl_tensor *replay_reshape(tl_tensor *input, const void *shape)
{
    return tl_reshape(input, tl_dims_ints(shape));
}

static const tl_view_step reshape_step = {{"ViewBackward0", reshape_grad}, replay_reshape};

static tl_tensor *reshaped_view(tl_tensor *input, const tl_layout *layout)
{
    tl_dims shape = tl_dims_of((tl_ints){layout->shape, layout->ndim});
    return tl_make_view(input, layout, &reshape_step, &shape, sizeof shape);
}

/* Sets the shape of `layout` to hold `numel` elements, working out a size given as -1. */
static tl_status resolve_shape(tl_ints shape, int64_t numel, tl_layout *layout)
{
    TL_TRY(tl_check_ints(shape, "the shape"));
    int unknown = -1;
    layout->ndim = shape.count;
    for (int i = 0; i < shape.count; i++) {
        if (shape.values[i] == -1 && unknown >= 0)
            return tl_fail(TL_ERR_SHAPE, "shape %s has more than one -1",
                           tl_ints_string(shape).text);
        unknown = shape.values[i] == -1 ? i : unknown;
        layout->shape[i] = shape.values[i] == -1 ? 1 : shape.values[i];
    }
    int64_t known = 0;
    TL_TRY(tl_check_shape((tl_ints){layout->shape, layout->ndim}, &known));
    if (unknown >= 0 && known == 0 && numel == 0)
        return tl_fail(TL_ERR_SHAPE, "the -1 in shape %s is ambiguous for a tensor of 0 elements",
                       tl_ints_string(shape).text);
    if (unknown >= 0 ? known == 0 || numel % known != 0 : known != numel)
        return tl_fail(TL_ERR_SHAPE, "shape %s is invalid for input of size %" PRId64,
                       tl_ints_string(shape).text, numel);
    if (unknown >= 0)
        layout->shape[unknown] = numel / known;
    return TL_OK;
}

static bool find_strides(const tl_tensor *input, tl_layout *layout)
{
    if (input->numel || !tl_ints_equal(tl_shape_of(input), (tl_ints){layout->shape, layout->ndim}))
        return tl_reshape_strides(&input->layout, layout);
    *layout = input->layout;
    return true;
}

tl_tensor *tl_view(tl_tensor *input, tl_ints size)
{
    TL_OPERATOR("view");
    tl_layout layout;
    if (!TL_PRESENT(input) || resolve_shape(size, input->numel, &layout))
        return NULL;
    if (!find_strides(input, &layout))
        return tl_fail_null(
            TL_ERR_SHAPE,
            "input %s with strides %s has no view of shape %s; use reshape, which copies",
            tl_shape_string(input).text, tl_ints_string(tl_strides(input)).text,
            tl_ints_string(size).text);
    return TL_RESULT(reshaped_view(input, &layout));
}

tl_tensor *tl_reshape(tl_tensor *input, tl_ints shape)
{
    TL_OPERATOR("reshape");
    tl_layout layout;
    if (!TL_PRESENT(input) || resolve_shape(shape, input->numel, &layout))
        return NULL;
    if (find_strides(input, &layout))
        return TL_RESULT(reshaped_view(input, &layout));
    return TL_RESULT(tl_unlink_view(tl_view(tl_clone(input, TL_CONTIGUOUS_FORMAT), shape)));
}

tl_tensor *tl_whole_view(tl_tensor *input)
{
    return input ? reshaped_view(input, &input->layout) : NULL;
}

tl_tensor *tl_view_as(tl_tensor *input, tl_tensor *other)
{
    TL_OPERATOR("view_as");
    return TL_PRESENT(other) ? TL_RESULT(tl_view(input, tl_shape_of(other))) : NULL;
}

tl_tensor *tl_reshape_as(tl_tensor *input, tl_tensor *other)
{
    TL_OPERATOR("reshape_as");
    return TL_PRESENT(other) ? TL_RESULT(tl_reshape(input, tl_shape_of(other))) : NULL;
}

/* Reshapes, replacing the dimensions from `first` to `last` with `sizes`. */
static tl_tensor *replace_dims(tl_tensor *input, int first, int last, tl_ints sizes)
{
    if (tl_check_room_for_dims(input, sizes.count - (last - first + 1)))
        return NULL;
    tl_dims shape = tl_dims_of((tl_ints){input->layout.shape, first});
    for (int i = 0; i < sizes.count; i++)
        shape.values[shape.count++] = sizes.values[i];
    for (int i = last + 1; i < input->layout.ndim; i++)
        shape.values[shape.count++] = input->layout.shape[i];
    return tl_reshape(input, tl_dims_ints(&shape));
}

tl_tensor *tl_flatten(tl_tensor *input, int64_t start_dim, int64_t end_dim)
{
    TL_OPERATOR("flatten");
    int first, last;
    if (!TL_PRESENT(input) || tl_wrap_dim(start_dim, input->layout.ndim, &first) ||
        tl_wrap_dim(end_dim, input->layout.ndim, &last))
        return NULL;
    if (first > last)
        return tl_fail_null(TL_ERR_ARGUMENT, "start_dim is %d, which comes after end_dim, %d",
                            first, last);
    if (first == last && input->layout.ndim > 0)
        return TL_RESULT(input);
    int64_t size = 1;
    for (int i = first; i <= last && i < input->layout.ndim; i++)
        size *= input->layout.shape[i];
    return TL_RESULT(replace_dims(input, first, last, TL_INTS(size)));
}

tl_tensor *tl_ravel(tl_tensor *input)
{
    TL_OPERATOR("ravel");
    return TL_RESULT(tl_view(tl_contiguous(input, TL_CONTIGUOUS_FORMAT), TL_INTS(-1)));
}

tl_tensor *tl_unflatten(tl_tensor *input, int64_t dim, tl_ints sizes)
{
    TL_OPERATOR("unflatten");
    int axis;
    tl_layout parts;
    if (tl_wrap_existing_dim(input, dim, &axis) ||
        resolve_shape(sizes, input->layout.shape[axis], &parts))
        return NULL;
    return TL_RESULT(replace_dims(input, axis, axis, (tl_ints){parts.shape, parts.ndim}));
}

tl_tensor *tl_squeeze(tl_tensor *input, tl_ints dim)
{
    TL_OPERATOR("squeeze");
    uint32_t named;
    if (!TL_PRESENT(input) || tl_wrap_dims(dim, input->layout.ndim, &named))
        return NULL;
    tl_layout layout = input->layout;
    for (int i = layout.ndim - 1; i >= 0; i--)
        if (layout.shape[i] == 1 && (!dim.values || named >> i & 1))
            tl_remove_dim(&layout, i);
    return TL_RESULT(reshaped_view(input, &layout));
}

tl_tensor *tl_unsqueeze(tl_tensor *input, int64_t dim)
{
    TL_OPERATOR("unsqueeze");
    int axis;
    if (!TL_PRESENT(input) || tl_wrap_dim(dim, input->layout.ndim + 1, &axis) ||
        tl_check_room_for_dims(input, 1))
        return NULL;
    tl_layout layout = input->layout;
    for (int i = layout.ndim; i > axis; i--) {
        layout.shape[i] = layout.shape[i - 1];
        layout.strides[i] = layout.strides[i - 1];
    }
    layout.strides[axis] = axis < layout.ndim ? layout.shape[axis] * layout.strides[axis] : 1;
    layout.shape[axis] = 1;
    layout.ndim++;
    return TL_RESULT(reshaped_view(input, &layout));
}

static tl_tensor *permuted(tl_tensor *input, const tl_order *order);

static tl_tensor *permute_grad(const tl_backward_context *ctx, int input)
{
    const tl_order *order = ctx->args;
    tl_order inverse = tl_row_major_order();
    for (int i = 0; i < ctx->grad->layout.ndim; i++)
        inverse.dims[order->dims[i]] = (int8_t)i;
    return permuted(ctx->grad, &inverse);
}

static tl_tensor *replay_permute(tl_tensor *input, const void *order)
{
    return permuted(input, order);
}

static const tl_view_step permute_step = {{"PermuteBackward0", permute_grad}, replay_permute};

static tl_tensor *permuted(tl_tensor *input, const tl_order *order)
{
    tl_layout layout = input->layout;
    for (int i = 0; i < layout.ndim; i++) {
        layout.shape[i] = input->layout.shape[order->dims[i]];
        layout.strides[i] = input->layout.strides[order->dims[i]];
    }
    return tl_make_view(input, &layout, &permute_step, order, sizeof *order);
}

/* For a dimension that is known to be in range. */
static int8_t from_start(int64_t dim, int ndim)
{
    return (int8_t)(dim < 0 ? dim + tl_imax(ndim, 1) : dim);
}

tl_tensor *tl_permute(tl_tensor *input, tl_ints dims)
{
    TL_OPERATOR("permute");
    uint32_t named;
    if (!TL_PRESENT(input) || tl_check_ints(dims, "the list of dimensions"))
        return NULL;
    if (dims.count != input->layout.ndim)
        return tl_fail_null(TL_ERR_SHAPE, "input %s has %d dimensions, but %s names %d",
                            tl_shape_string(input).text, input->layout.ndim,
                            tl_ints_string(dims).text, dims.count);
    if (tl_wrap_dims(dims, input->layout.ndim, &named))
        return NULL;
    tl_order order = tl_row_major_order();
    for (int i = 0; i < dims.count; i++)
        order.dims[i] = from_start(dims.values[i], dims.count);
    return TL_RESULT(permuted(input, &order));
}

tl_tensor *tl_transpose(tl_tensor *input, int64_t dim0, int64_t dim1)
{
    TL_OPERATOR("transpose");
    int a, b;
    if (!TL_PRESENT(input) || tl_wrap_dim(dim0, input->layout.ndim, &a) ||
        tl_wrap_dim(dim1, input->layout.ndim, &b))
        return NULL;
    tl_order order = tl_row_major_order();
    order.dims[a] = (int8_t)b;
    order.dims[b] = (int8_t)a;
    return TL_RESULT(permuted(input, &order));
}

tl_tensor *tl_t(tl_tensor *input)
{
    TL_OPERATOR("t");
    if (tl_ndim(input) > 2)
        return tl_fail_null(TL_ERR_SHAPE, "input %s has more than 2 dimensions; use transpose",
                            tl_shape_string(input).text);
    return TL_RESULT(tl_transpose(input, 0, -1));
}

tl_tensor *tl_movedim(tl_tensor *input, tl_ints source, tl_ints destination)
{
    TL_OPERATOR("movedim");
    uint32_t moved, taken;
    int ndim = tl_ndim(input);
    if (!TL_PRESENT(input) || tl_wrap_dims(source, ndim, &moved) ||
        tl_wrap_dims(destination, ndim, &taken))
        return NULL;
    if (source.count != destination.count)
        return tl_fail_null(TL_ERR_ARGUMENT, "source %s and destination %s must be equally long",
                            tl_ints_string(source).text, tl_ints_string(destination).text);
    tl_order order = tl_row_major_order();
    for (int i = 0; i < source.count; i++)
        order.dims[from_start(destination.values[i], ndim)] = from_start(source.values[i], ndim);
    for (int place = 0, dim = 0; place < ndim; place++) {
        if (taken >> place & 1)
            continue;
        while (moved >> dim & 1)
            dim++;
        order.dims[place] = (int8_t)dim++;
    }
    return TL_RESULT(permuted(input, &order));
}

static tl_tensor *replay_expand(tl_tensor *input, const void *shape)
{
    return tl_expand(input, tl_dims_ints(shape));
}

static const tl_view_step expand_step = {{"ExpandBackward0", tl_pass_grad}, replay_expand};

tl_tensor *tl_expand(tl_tensor *input, tl_ints size)
{
    TL_OPERATOR("expand");
    if (!TL_PRESENT(input) || tl_check_ints(size, "the shape"))
        return NULL;
    int added = size.count - input->layout.ndim;
    tl_dims shape = tl_dims_of(size);
    for (int i = added; added >= 0 && i < size.count; i++)
        shape.values[i] = size.values[i] == -1 ? input->layout.shape[i - added] : size.values[i];
    int64_t numel;
    if (tl_check_shape(tl_dims_ints(&shape), &numel))
        return NULL;
    if (!tl_broadcasts_to(tl_shape_of(input), tl_dims_ints(&shape)))
        return tl_fail_null(TL_ERR_SHAPE,
                            "input %s cannot become %s: only sizes of 1 can grow, and dimensions "
                            "are added in front",
                            tl_shape_string(input).text, tl_ints_string(size).text);
    tl_layout layout = tl_broadcast_layout(&input->layout, tl_dims_ints(&shape));
    /* A new dimension that stays of size 1 gets the stride that unsqueeze would give it. */
    for (int i = added - 1; i >= 0 && input->layout.ndim > 0; i--)
        if (layout.shape[i] == 1)
            layout.strides[i] = layout.shape[i + 1] * layout.strides[i + 1];
    return TL_RESULT(tl_make_view(input, &layout, &expand_step, &shape, sizeof shape));
}

tl_tensor *tl_expand_as(tl_tensor *input, tl_tensor *other)
{
    TL_OPERATOR("expand_as");
    return TL_PRESENT(other) ? TL_RESULT(tl_expand(input, tl_shape_of(other))) : NULL;
}

static tl_tensor *squeezed(tl_tensor *input, const void *dim)
{
    return tl_squeeze(input, *(const tl_ints *)dim);
}

tl_tensor *tl_squeeze_(tl_tensor *input, tl_ints dim)
{
    TL_OPERATOR("squeeze_");
    return TL_RESULT(tl_view_in_place(input, squeezed, &dim));
}

static tl_tensor *unsqueezed(tl_tensor *input, const void *dim)
{
    return tl_unsqueeze(input, *(const int64_t *)dim);
}

tl_tensor *tl_unsqueeze_(tl_tensor *input, int64_t dim)
{
    TL_OPERATOR("unsqueeze_");
    return TL_RESULT(tl_view_in_place(input, unsqueezed, &dim));
}

static tl_tensor *transposed(tl_tensor *input, const void *args)
{
    const int64_t *dims = args;
    return dims ? tl_transpose(input, dims[0], dims[1]) : tl_t(input);
}

tl_tensor *tl_transpose_(tl_tensor *input, int64_t dim0, int64_t dim1)
{
    TL_OPERATOR("transpose_");
    return TL_RESULT(tl_view_in_place(input, transposed, (int64_t[]){dim0, dim1}));
}

tl_tensor *tl_t_(tl_tensor *input)
{
    TL_OPERATOR("t_");
    return TL_RESULT(tl_view_in_place(input, transposed, NULL));
}
