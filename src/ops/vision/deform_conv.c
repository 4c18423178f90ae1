/* Deformable convolution, built from other operators: it samples what each tap of each window sees,
 * and then a 1x1 convolution weighs the samples.
 *
 * Positions and samples are [N, offset groups, channels of a group or 1, kH, kW, oH, oW]. */
#include "ops/common/result_layout.h"
#include "ops/conv/geometry.h"

/* A position is clamped to this far outside the image, where the samples around it are all zero. */
static const int64_t margin = 2;

static tl_status check_field(const tl_tensor *field, const char *role, int64_t channels,
                             const tl_conv *conv)
{
    tl_ints needed = TL_INTS(conv->batch, channels, conv->output[1], conv->output[2]);
    if (field == TL_NONE || tl_ints_equal(tl_shape_of(field), needed))
        return TL_OK;
    return tl_fail(TL_ERR_SHAPE, "%s has shape %s, but needs %s", role, tl_shape_string(field).text,
                   tl_ints_string(needed).text);
}

static tl_status count_offset_groups(const tl_tensor *offset, const tl_conv *conv, int64_t *groups)
{
    int64_t each = 2 * conv->kernel[1] * conv->kernel[2];
    int64_t channels = conv->groups * conv->in_channels;
    *groups = offset->layout.ndim == 4 ? tl_size(offset, 1) / each : 0;
    if (*groups > 0 && channels % *groups == 0)
        return check_field(offset, "offset", *groups * each, conv);
    return tl_fail(TL_ERR_SHAPE,
                   "offset has shape %s, but needs [batch, %" PRId64 " * groups, height, width], "
                   "for a number of groups that divides the input's %" PRId64 " channels",
                   tl_shape_string(offset).text, each, channels);
}

/* Along one axis: the floor of each position, as a pixel of the padded image, and the fractional
 * part. */
typedef struct {
    tl_tensor *pixel, *fraction;
} position;

static position position_along(int axis, tl_tensor *offsets, const tl_conv *conv)
{
    tl_tensor_options same_device = {.dtype = TL_I64, .device = tl_device_of(offsets)};
    tl_tensor *taps = tl_arange(TL_NONE, tl_integer(conv->kernel[axis]), TL_NONE, &same_device);
    tl_tensor *windows = tl_arange(TL_NONE, tl_integer(conv->output[axis]), TL_NONE, &same_device);
    taps = tl_view(taps, axis == 1 ? TL_INTS(-1, 1, 1, 1) : TL_INTS(-1, 1, 1));
    windows = axis == 1 ? tl_unsqueeze(windows, 1) : windows;
    tl_tensor *regular = tl_add(tl_mul(taps, tl_integer(conv->dilation[axis])),
                                tl_mul(windows, tl_integer(conv->stride[axis])));
    regular = tl_add(regular, tl_integer(margin - conv->padding[axis]));

    tl_operand *first = tl_integer(0), *last = tl_integer(conv->input[axis] + 2 * margin - 1);
    tl_tensor *moved = tl_clamp(tl_add(regular, tl_select(offsets, 5, axis - 1)), first, last);
    tl_tensor *whole = tl_floor(tl_detach(moved));
    /* The second clamp is for NaN, which then reaches the result through the fraction. */
    return (position){tl_clamp(tl_cast(whole, TL_I64), first, last), tl_sub(moved, whole)};
}

/* `pixels` is [N, offset groups, channels of a group, H W], and `places` counts along its end. */
static tl_tensor *pixels_at(tl_tensor *pixels, tl_tensor *places, int64_t shift)
{
    if (!TL_PRESENT(pixels, places))
        return NULL;
    tl_tensor *index = tl_add(tl_flatten(places, 3, 6), tl_integer(shift));
    index = tl_expand(index, TL_INTS(-1, -1, tl_size(pixels, 2), -1));
    return tl_unflatten(tl_gather(pixels, 3, index), 3, (tl_ints){places->layout.shape + 3, 4});
}

static tl_tensor *sample(tl_tensor *input, tl_tensor *offsets, int64_t groups, const tl_conv *conv)
{
    int64_t width = conv->input[2] + 2 * margin + 1;
    tl_tensor *padded =
        tl_pad(input, TL_INTS(margin, margin + 1, margin, margin + 1), "constant", 0);
    tl_tensor *pixels =
        tl_unflatten(tl_flatten(padded, 2, 3), 1, TL_INTS(groups, tl_size(input, 1) / groups));
    position y = position_along(1, offsets, conv), x = position_along(2, offsets, conv);
    tl_tensor *places = tl_add(tl_mul(y.pixel, tl_integer(width)), x.pixel), *rows[2];
    for (int row = 0; row < 2; row++)
        rows[row] = tl_lerp(pixels_at(pixels, places, row * width),
                            pixels_at(pixels, places, row * width + 1), x.fraction);
    return tl_lerp(rows[0], rows[1], y.fraction);
}

tl_tensor *tl_deform_conv2d(tl_tensor *input, tl_tensor *offset, tl_tensor *weight, tl_tensor *bias,
                            tl_tensor *mask, const tl_conv_options *options)
{
    TL_OPERATOR("deform_conv2d");
    tl_dtype dtype = tl_dtype_of(input); /* the result's, under autocast too */
    TL_AUTOCAST(&input, &offset, &weight, &bias, &mask);
    if (!TL_PRESENT(input, offset, weight) || !bias || !mask)
        return NULL;
    if (input->layout.ndim != 4)
        return tl_fail_null(TL_ERR_SHAPE, "input %s has %d dimensions, but needs 4",
                            tl_shape_string(input).text, input->layout.ndim);
    tl_conv_request request = {input, weight, bias, .rank = 2};
    if (options)
        request.options = *options;
    tl_conv conv;
    int64_t groups;
    if (tl_plan_conv(&request, &conv) || tl_check_same_dtype(input, offset, "offset") ||
        tl_check_same_dtype(input, mask, "mask") || count_offset_groups(offset, &conv, &groups) ||
        check_field(mask, "mask", tl_size(offset, 1) / 2, &conv))
        return NULL;

    int64_t height = conv.kernel[1], width = conv.kernel[2];
    tl_tensor *x = tl_widen(input);
    tl_tensor *offsets = tl_unflatten(tl_widen(offset), 1, TL_INTS(groups, 1, height, width, 2));
    if (!TL_PRESENT(x, offsets))
        return NULL;
    tl_tensor *samples = sample(x, offsets, groups, &conv);
    if (mask != TL_NONE)
        samples = tl_mul(samples, tl_unflatten(mask, 1, TL_INTS(groups, 1, height, width)));

    tl_tensor *flat = tl_unsqueeze(tl_unsqueeze(tl_flatten(tl_widen(weight), 1, 3), 2), 3);
    tl_tensor *y = tl_conv2d(tl_flatten(samples, 1, 4), flat, tl_widen(bias),
                             &(tl_conv_options){.groups = TL_INT(conv.groups)});
    return TL_RESULT(tl_in_row_major(tl_cast(y, dtype)));
}
