/* Unfold and fold (im2col and col2im). Each is the other's derivative. */
#include "kernel/elementwise.h"
#include "ops/common/image.h"

/* Height and width are axes 1 and 2 of three, as everywhere. */
typedef struct {
    int64_t kernel[3], dilation[3], padding[3], stride[3];
    int64_t padded[3], patches[3];
} patch_grid;

/* Both an image [..., C, H, W] and its columns can be seen as [..., C, kH, kW, rows, columns]. */
static tl_layout taps_shape(tl_layout layout, int channel_dim, int64_t channels,
                            const patch_grid *g)
{
    const int64_t sizes[] = {channels, g->kernel[1], g->kernel[2], g->patches[1], g->patches[2]};
    memcpy(layout.shape + channel_dim, sizes, sizeof sizes);
    layout.ndim = channel_dim + 5;
    return layout;
}

static tl_layout taps_in_image(const tl_tensor *image, const patch_grid *g)
{
    int c = image->layout.ndim - 3;
    tl_layout taps = taps_shape(image->layout, c, image->layout.shape[c], g);
    for (int axis = 1; axis < 3; axis++) {
        int64_t pixel = image->layout.strides[c + axis];
        taps.strides[c + axis] = g->kernel[axis] > 1 ? pixel * g->dilation[axis] : 0;
        taps.strides[c + 2 + axis] = g->patches[axis] > 1 ? pixel * g->stride[axis] : 0;
    }
    return taps;
}

static tl_layout taps_in_columns(const tl_tensor *columns, const patch_grid *g)
{
    int c = columns->layout.ndim - 2;
    int64_t area = g->kernel[1] * g->kernel[2];
    int64_t row = columns->layout.strides[c], column = columns->layout.strides[c + 1];
    tl_layout taps = taps_shape(columns->layout, c, columns->layout.shape[c] / area, g);
    const int64_t strides[] = {area * row, g->kernel[2] * row, row, g->patches[2] * column, column};
    memcpy(taps.strides + c, strides, sizeof strides);
    return taps;
}

static tl_tensor *unfold_grad(const tl_backward_context *ctx, int input);
static tl_tensor *fold_grad(const tl_backward_context *ctx, int input);
static const tl_derivative unfold_derivative = {"UnfoldBackward", .grad = unfold_grad};
static const tl_derivative fold_derivative = {"FoldBackward", .grad = fold_grad};

/* A `sign` of -1 takes the padding off. */
static tl_tensor *with_padding(tl_tensor *image, const patch_grid *g, int64_t sign)
{
    int64_t rows = sign * g->padding[1], columns = sign * g->padding[2];
    return rows || columns ? tl_pad(image, TL_INTS(columns, columns, rows, rows), NULL, 0) : image;
}

static tl_tensor *unfolded(tl_tensor *input, const patch_grid *g)
{
    tl_tensor *image = with_padding(tl_detach(input), g, 1);
    if (!image)
        return NULL;
    tl_dims shape = tl_dims_of(tl_shape_of(input));
    shape.count--;
    shape.values[shape.count - 2] *= g->kernel[1] * g->kernel[2];
    shape.values[shape.count - 1] = g->patches[1] * g->patches[2];
    tl_tensor *columns = tl_new_on_device_of(input, input->dtype, tl_dims_ints(&shape));
    if (columns && columns->numel > 0) {
        tl_layout to_layout = taps_in_columns(columns, g), from_layout = taps_in_image(image, g);
        tl_tensor *to = tl_alias(columns, &to_layout), *from = tl_alias(image, &from_layout);
        if (!TL_PRESENT(to, from) || tl_copy_values(to, from))
            return NULL;
    }
    return tl_record(columns,
                     &(tl_node_spec){&unfold_derivative, .inputs = TL_TENSORS(input), TL_ARGS(*g)});
}

/* Selects one position of dimensions `dim` and `dim` + 1, counted in row-major order. */
static tl_tensor *slice_of(const tl_tensor *tensor, tl_layout taps, int dim, int64_t place)
{
    taps.offset += place / taps.shape[dim + 1] * taps.strides[dim] +
                   place % taps.shape[dim + 1] * taps.strides[dim + 1];
    taps.shape[dim] = taps.shape[dim + 1] = 1;
    return tl_alias(tensor, &taps);
}

/* Accumulates one kernel tap of every patch at a time, or one whole patch at a time, whichever
 * needs fewer steps. Neither overlaps itself. */
static tl_tensor *folded(tl_tensor *input, const patch_grid *g)
{
    int ndim = input->layout.ndim;
    const int64_t shape[] = {tl_size(input, 0), tl_size(input, -2) / (g->kernel[1] * g->kernel[2]),
                             g->padded[1], g->padded[2]};
    tl_tensor *columns = tl_widen(tl_detach(input));
    tl_tensor *image = tl_fill_new(
        tl_new_on_device_of(columns, tl_dtype_of(columns), (tl_ints){shape + 3 - ndim, ndim + 1}),
        0);
    if (!TL_PRESENT(image, columns))
        return NULL;
    int64_t taps = g->kernel[1] * g->kernel[2], patches = g->patches[1] * g->patches[2];
    int dim = image->layout.ndim - (taps <= patches ? 2 : 0);
    for (int64_t place = 0; place < tl_imin(taps, patches) && columns->numel > 0; place++) {
        tl_scope scope = tl_scope_open();
        tl_tensor *sums = slice_of(image, taps_in_image(image, g), dim, place);
        tl_tensor *terms = slice_of(columns, taps_in_columns(columns, g), dim, place);
        tl_status status =
            tl_launch(TL_KERNEL_MAP, tl_compute_dtype(image->dtype), TL_TENSORS(sums),
                      TL_TENSORS(sums, terms), &(tl_map_params){TL_MAP_ADD});
        tl_scope_close(scope);
        if (status)
            return NULL;
    }
    return tl_record(tl_cast(with_padding(image, g, -1), input->dtype),
                     &(tl_node_spec){&fold_derivative, .inputs = TL_TENSORS(input), TL_ARGS(*g)});
}

static tl_tensor *unfold_grad(const tl_backward_context *ctx, int input)
{
    return folded(ctx->grad, ctx->args);
}

static tl_tensor *fold_grad(const tl_backward_context *ctx, int input)
{
    return unfolded(ctx->grad, ctx->args);
}

static tl_status find_grid(const int64_t sizes[3], tl_ints kernel_size,
                           const tl_patch_options *options, patch_grid *g)
{
    static const tl_patch_options defaults;
    options = options ? options : &defaults;
    if (kernel_size.count == 0)
        return tl_fail(TL_ERR_ARGUMENT, "kernel_size is empty, but needs one value or 2");
    TL_TRY(tl_spatial_option(kernel_size, "kernel_size", 2, 1, 1, g->kernel));
    TL_TRY(tl_spatial_option(options->dilation, "dilation", 2, 1, 1, g->dilation));
    TL_TRY(tl_spatial_option(options->padding, "padding", 2, 0, 0, g->padding));
    TL_TRY(tl_spatial_option(options->stride, "stride", 2, 1, 1, g->stride));
    bool overflow = false, fits = true;
    for (int axis = 1; axis < 3; axis++) {
        int64_t span = tl_checked_mul(g->kernel[axis] - 1, g->dilation[axis], &overflow);
        g->padded[axis] =
            tl_checked_add(sizes[axis], tl_checked_mul(2, g->padding[axis], &overflow), &overflow);
        fits &= !overflow && span < g->padded[axis];
        g->patches[axis] = fits ? (g->padded[axis] - span - 1) / g->stride[axis] + 1 : 0;
    }
    tl_checked_mul(g->padded[1], g->padded[2], &overflow);
    if (fits && !overflow)
        return TL_OK;
    return tl_fail(
        TL_ERR_SHAPE, "for an image of size %s with kernel_size=%s, dilation=%s and padding=%s, %s",
        tl_axes_string(sizes, 2).text, tl_axes_string(g->kernel, 2).text,
        tl_axes_string(g->dilation, 2).text, tl_axes_string(g->padding, 2).text,
        overflow ? "positions overflow 64 bits" : "a patch is larger than the padded image");
}

tl_tensor *tl_unfold(tl_tensor *input, tl_ints kernel_size, const tl_patch_options *options)
{
    TL_OPERATOR("unfold");
    if (!TL_PRESENT(input) || tl_check_image(input, 2))
        return NULL;
    int64_t sizes[3];
    patch_grid g = {0};
    tl_image_sizes(input, 2, sizes);
    return find_grid(sizes, kernel_size, options, &g) ? NULL : TL_RESULT(unfolded(input, &g));
}

tl_tensor *tl_fold(tl_tensor *input, tl_ints output_size, tl_ints kernel_size,
                   const tl_patch_options *options)
{
    TL_OPERATOR("fold");
    int64_t sizes[3];
    patch_grid g = {0};
    if (!TL_PRESENT(input) || tl_spatial_option(output_size, "output_size", 2, 1, 1, sizes) ||
        find_grid(sizes, kernel_size, options, &g))
        return NULL;
    if (output_size.count == 0)
        return tl_fail_null(TL_ERR_ARGUMENT, "output_size is empty, but needs one value or 2");
    int ndim = input->layout.ndim;
    int64_t taps = g.kernel[1] * g.kernel[2], patches = g.patches[1] * g.patches[2];
    if ((ndim != 2 && ndim != 3) || tl_size(input, -2) % taps || tl_size(input, -1) != patches)
        return tl_fail_null(TL_ERR_SHAPE,
                            "input has shape %s, but output_size=%s with kernel_size=%s needs "
                            "[batch, a multiple of %" PRId64 ", %" PRId64
                            "], or that without the batch",
                            tl_shape_string(input).text, tl_axes_string(sizes, 2).text,
                            tl_axes_string(g.kernel, 2).text, taps, patches);
    return TL_RESULT(folded(input, &g));
}
