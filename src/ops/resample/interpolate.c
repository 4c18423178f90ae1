#include "ops/common/image.h"
#include "ops/common/result_layout.h"

enum { NEAREST, NEAREST_EXACT, AREA, LINEAR, BILINEAR, TRILINEAR, BICUBIC, MODES };

static const char *const mode_names[MODES] = {"nearest",  "nearest-exact", "area",   "linear",
                                              "bilinear", "trilinear",     "bicubic"};

/* A rank of 0 is any. */
static const struct {
    tl_interpolation interpolation;
    int rank;
} modes[MODES] = {
    [NEAREST] = {TL_NEAREST},    [NEAREST_EXACT] = {TL_NEAREST_EXACT}, [LINEAR] = {TL_LINEAR, 1},
    [BILINEAR] = {TL_LINEAR, 2}, [TRILINEAR] = {TL_LINEAR, 3},         [BICUBIC] = {TL_CUBIC, 2},
};

static tl_status check_mode(const tl_tensor *input, const tl_interpolate_options *options, int mode)
{
    int rank = input->layout.ndim - 2;
    const char *name = mode_names[mode];
    if (rank < 1 || rank > 3)
        return tl_fail(TL_ERR_UNSUPPORTED, "input %s has %d dimensions, but needs 3, 4 or 5",
                       tl_shape_string(input).text, rank + 2);
    if (modes[mode].rank && modes[mode].rank != rank)
        return tl_fail(TL_ERR_UNSUPPORTED, "input %s has %d dimensions, but mode \"%s\" needs %d",
                       tl_shape_string(input).text, rank + 2, name, modes[mode].rank + 2);
    if (options->align_corners && mode < LINEAR)
        return tl_fail(TL_ERR_VALUE, "align_corners is set, but mode \"%s\" does not take it",
                       name);
    if (options->antialias && modes[mode].rank != 2)
        return tl_fail(TL_ERR_VALUE,
                       "antialias is set for mode \"%s\", but needs \"bilinear\" or \"bicubic\"",
                       name);
    TL_TRY(tl_check_image(input, rank));
    return input->dtype == TL_U8 ? TL_OK : tl_check_kind(input, "input", TL_FLOATING);
}

static tl_optional_real scale_of(const tl_interpolate_options *options, int axis)
{
    tl_optional_real own[] = {options->depth_scale, options->height_scale, options->width_scale};
    return own[axis].given ? own[axis] : options->scale_factor;
}

static tl_status find_sizes(const tl_interpolate_options *options, tl_resample *r)
{
    bool has_size = options->size.count != 0;
    if (has_size && options->recompute_scale_factor)
        return tl_fail(TL_ERR_VALUE,
                       "recompute_scale_factor is set, but needs a scale_factor, not a size");
    TL_TRY(tl_spatial_option(options->size, "size", r->rank, 1, 1, r->output));
    for (int axis = 3 - r->rank; axis < 3; axis++) {
        tl_optional_real scale = scale_of(options, axis);
        if (scale.given == has_size)
            return tl_fail(TL_ERR_VALUE, "got %s, but needs exactly one of them",
                           has_size ? "both size and scale_factor"
                                    : "neither size nor scale_factor");
        double size = floor((double)r->input[axis] * scale.value);
        if (scale.given && !(size >= 1 && size < 0x1p62))
            return tl_fail(TL_ERR_SHAPE,
                           "scale_factor %g turns a size of %" PRId64
                           " into %g, but sizes must be from 1 to 2^62",
                           scale.value, r->input[axis], size);
        r->output[axis] = scale.given ? (int64_t)size : r->output[axis];
    }
    return TL_OK;
}

static double step_of(const tl_interpolate_options *options, const tl_resample *r, int axis)
{
    double input = (double)r->input[axis], output = (double)r->output[axis];
    tl_optional_real scale = scale_of(options, axis);
    if (options->align_corners)
        return output > 1 ? (input - 1) / (output - 1) : 0;
    /* As in PyTorch, a size that is kept or doubled repeats pixels evenly, whatever the scale. */
    if (r->interpolation == TL_NEAREST && (output == input || output == 2 * input))
        return input / output;
    return scale.given && !options->recompute_scale_factor ? 1 / scale.value : input / output;
}

/* PyTorch's gradient of bicubic resizing is always row-major. */
static tl_tensor *interpolate_grad(const tl_backward_context *ctx, int input)
{
    tl_image_map map = *(const tl_image_map *)ctx->args;
    const tl_resample *r = &map.params.resample;
    tl_kernel_id forward = map.kernel;
    map.kernel = map.transpose;
    map.transpose = forward;
    tl_tensor *dx = r->interpolation == TL_CUBIC
                        ? tl_new_on_device_of(ctx->grad, ctx->grad->dtype, tl_input_shape(ctx, 0))
                        : tl_input_empty_as_grad(ctx);
    return tl_apply_image_map(&map, dx, ctx->grad, TL_NONE);
}

static const tl_derivative interpolate_derivative = {"InterpolateBackward", interpolate_grad};

static tl_tensor *resized(tl_tensor *x, const tl_resample *r, int mode)
{
    tl_image_map map = {&interpolate_derivative,
                        TL_KERNEL_RESAMPLE,
                        TL_KERNEL_RESAMPLE_GRAD,
                        r->rank,
                        {.resample = *r}};
    tl_ints size = {r->output + 3 - r->rank, r->rank};
    if (mode == AREA)
        return r->rank == 1   ? tl_adaptive_avg_pool1d(x, size)
               : r->rank == 2 ? tl_adaptive_avg_pool2d(x, size)
                              : tl_adaptive_avg_pool3d(x, size);
    tl_tensor *y =
        x ? tl_new_resized(x, r->rank, r->output, x->dtype, tl_image_order(&x->layout)) : NULL;
    return tl_apply_image_map(&map, y, x, TL_NONE);
}

static tl_tensor *rounded_to_bytes(tl_tensor *y)
{
    return tl_floor_(tl_clamp_(tl_add_(y, tl_number(0.5)), tl_number(0), tl_number(UINT8_MAX)));
}

static tl_status find_fraction_bits(const tl_resample *r, int axis, int *bits)
{
    double largest = 0;
    double *weights = tl_scope_allocate((size_t)tl_resample_support(r, axis), sizeof *weights);
    for (int64_t position = 0; weights && position < r->output[axis]; position++)
        for (int64_t tap = tl_resample_taps(r, axis, position, weights).count; tap-- > 0;)
            largest = fmax(largest, weights[tap]);
    *bits = tl_fraction_bits(largest);
    return tl_status_of(weights);
}

/* A dense image as [outer, size, inner] around one dimension. */
static tl_tensor *as_lines(tl_tensor *image, int dim, int64_t inner)
{
    int64_t size = image->layout.shape[dim];
    return tl_alias(image, &(tl_layout){.ndim = 3,
                                        .offset = image->layout.offset,
                                        .shape = {image->numel / size / inner, size, inner},
                                        .strides = {size * inner, inner, 1}});
}

static tl_status launch_bytes(tl_tensor *y, tl_tensor *x, tl_resample r, int axis, tl_order order)
{
    int dim = 1 + axis;
    int64_t inner = 1;
    for (int i = 3; order.dims[i] != dim; i--)
        inner *= x->layout.shape[order.dims[i]];
    r.input[2] = r.input[axis];
    r.output[2] = r.output[axis];
    r.step[2] = r.step[axis];
    tl_tensor *dense = tl_in_order(tl_detach(x), order);
    return dense ? tl_launch(TL_KERNEL_RESAMPLE_BYTES, TL_U8, TL_TENSORS(as_lines(y, dim, inner)),
                             TL_TENSORS(as_lines(dense, dim, inner)), &r)
                 : tl_failure();
}

/* Resizes one axis in fixed point. Where there is no kernel for that, floating point with enough
 * precision emulates it exactly. */
static tl_tensor *resized_bytes_along(tl_tensor *x, const tl_resample *whole, int axis, int mode)
{
    enum { MAX_BITS_IN_FLOAT32 = 15 };
    if (!x || whole->input[axis] == whole->output[axis])
        return x;
    tl_resample r = *whole;
    int other = 3 - axis, bits = 0;
    r.input[other] = r.output[other] = tl_size(x, 1 + other);
    r.step[other] = 1;
    /* Allocating the result first rejects a size that is too large to iterate over. */
    tl_order order = tl_image_order(&x->layout);
    tl_tensor *bytes = tl_new_resized(x, r.rank, r.output, TL_U8, order);
    if (!bytes || bytes->numel == 0)
        return bytes;
    tl_status status = launch_bytes(bytes, x, r, axis, order);
    if (status != TL_ERR_UNSUPPORTED)
        return tl_result_if_ok(status, bytes);
    if (find_fraction_bits(&r, axis, &bits))
        return NULL;
    r.weight_unit = ldexp(1, -bits);
    tl_tensor *sums = resized(tl_cast(x, bits > MAX_BITS_IN_FLOAT32 ? TL_F64 : TL_F32), &r, mode);
    return tl_result_if_ok(tl_copy_values(bytes, rounded_to_bytes(sums)), bytes);
}

/* As in Pillow and PyTorch, an image is rounded to uint8 between the horizontal and the vertical
 * pass. Pretrained networks saw such images, and the difference is large where a cubic
 * overshoots. */
static tl_tensor *resized_bytes(tl_tensor *input, const tl_resample *r, int mode)
{
    if (mode < AREA)
        return resized(tl_cast(input, TL_F32), r, mode);
    if (modes[mode].rank != 2)
        return rounded_to_bytes(resized(tl_cast(input, TL_F32), r, mode));
    tl_tensor *y = resized_bytes_along(resized_bytes_along(input, r, 2, mode), r, 1, mode);
    return tl_in_order(y == input ? tl_clone(y, TL_PRESERVE_FORMAT) : y,
                       tl_image_order(&input->layout));
}

tl_tensor *tl_interpolate(tl_tensor *input, const tl_interpolate_options *options)
{
    TL_OPERATOR("interpolate");
    static const tl_interpolate_options defaults;
    options = options ? options : &defaults;
    int mode;
    if (!TL_PRESENT(input) ||
        tl_choose_mode(options->mode, "mode", mode_names, MODES, TL_ERR_UNSUPPORTED, &mode) ||
        check_mode(input, options, mode))
        return NULL;
    if (mode != AREA)
        TL_AUTOCAST(&input);
    else if (input->layout.ndim == 5)
        TL_AUTOCAST_AS("adaptive_avg_pool3d", &input);
    if (!input)
        return NULL;
    tl_resample r = {modes[mode].interpolation, input->layout.ndim - 2,
                     .aligns_corners = options->align_corners, .antialiases = options->antialias};
    tl_image_sizes(input, r.rank, r.input);
    if (find_sizes(options, &r))
        return NULL;
    for (int axis = 3 - r.rank; axis < 3; axis++)
        r.step[axis] = step_of(options, &r, axis);

    tl_tensor *y =
        input->dtype == TL_U8 ? resized_bytes(input, &r, mode) : resized(input, &r, mode);
    return TL_RESULT(tl_cast(y, input->dtype));
}
