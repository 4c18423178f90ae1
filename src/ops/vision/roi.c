/* Pooling over regions of interest. */
#include "kernel/region.h"
#include "ops/common/image.h"
#include "ops/vision/boxes.h"

static const tl_roi_options default_options;

/* An uninitialised [boxes, channels, height, width] in the dtype of `input`. */
static tl_tensor *new_regions(tl_tensor *input, tl_tensor *boxes, tl_ints output_size)
{
    int64_t sizes[3];
    if (!TL_PRESENT(input, boxes) || tl_check_kind(input, "input", TL_FLOATING) ||
        tl_check_kind(boxes, "boxes", TL_FLOATING) || tl_check_box_rows(boxes, "boxes", 5) ||
        tl_spatial_option(output_size, "output_size", 2, 1, 1, sizes))
        return NULL;
    if (output_size.count == 0)
        return tl_fail_null(TL_ERR_ARGUMENT, "output_size is empty, but needs one value or 2");
    if (input->layout.ndim != 4)
        return tl_fail_null(TL_ERR_SHAPE, "input %s has %d dimensions, but needs 4",
                            tl_shape_string(input).text, input->layout.ndim);
    if (tl_check_image(input, 2))
        return NULL;
    if (tl_size(input, 0) == 0 && boxes->numel > 0)
        return tl_fail_null(TL_ERR_INDEX, "boxes %s name samples, but input %s has none",
                            tl_shape_string(boxes).text, tl_shape_string(input).text);
    return tl_new_on_device_of(input, input->dtype,
                               TL_INTS(tl_size(boxes, 0), tl_size(input, 1), sizes[1], sizes[2]));
}

static const tl_derivative roi_align_derivative = {"RoiAlignBackward", .grad = tl_image_map_grad};

tl_tensor *tl_roi_align(tl_tensor *input, tl_tensor *boxes, tl_ints output_size,
                        const tl_roi_options *options)
{
    TL_OPERATOR("roi_align");
    options = options ? options : &default_options;
    tl_tensor *y = new_regions(input, boxes, output_size);
    if (!y)
        return NULL;
    if (options->sampling_ratio > TL_MAX_SAMPLING_RATIO)
        return tl_fail_null(TL_ERR_ARGUMENT,
                            "sampling_ratio is %" PRId64 ", but must be at most %d",
                            options->sampling_ratio, TL_MAX_SAMPLING_RATIO);
    tl_roi_params params = {tl_real_or(options->spatial_scale, 1),
                            tl_imax(options->sampling_ratio, 0), options->aligned};
    tl_image_map map = {
        &roi_align_derivative, TL_KERNEL_ROI_ALIGN, TL_KERNEL_ROI_ALIGN_GRAD, 2, {.roi = params}};
    return TL_RESULT(tl_apply_image_map(&map, y, input, tl_widen(tl_detach(boxes))));
}

/* [N, C, H, W] as [N H W, C]. */
static tl_tensor *pixel_rows(tl_tensor *image)
{
    return tl_flatten(tl_permute(image, TL_INTS(0, 2, 3, 1)), 0, 2);
}

static tl_tensor *roi_pool_grad(const tl_backward_context *ctx, int input)
{
    const int64_t *shape = tl_input_shape(ctx, 0).values;
    tl_tensor *places = pixel_rows(ctx->saved[0]), *zero = tl_integer(0);
    tl_tensor *terms =
        tl_masked_fill_any_layout(pixel_rows(tl_widen(ctx->grad)), tl_lt(places, zero), zero);
    tl_tensor *sums = tl_new_zeros(terms, TL_INTS(shape[0] * shape[2] * shape[3], shape[1]), NULL);
    sums = tl_scatter_add_(sums, 0, tl_clamp(places, zero, TL_NONE), terms);
    sums = tl_permute(tl_view(sums, TL_INTS(shape[0], shape[2], shape[3], shape[1])),
                      TL_INTS(0, 3, 1, 2));
    return tl_copy_(tl_input_empty(ctx, 0), sums, false);
}

static const tl_derivative roi_pool_derivative = {"RoiPoolBackward", .grad = roi_pool_grad};

tl_tensor *tl_roi_pool(tl_tensor *input, tl_tensor *boxes, tl_ints output_size,
                       const tl_roi_options *options)
{
    TL_OPERATOR("roi_pool");
    options = options ? options : &default_options;
    tl_tensor *y = new_regions(input, boxes, output_size);
    if (!y)
        return NULL;
    tl_tensor *indices = tl_new_like(y, TL_I64);
    if (tl_launch_named(TL_KERNEL_ROI_POOL, tl_compute_dtype(y->dtype),
                        TL_TENSORS([TL_ROI_POOL_Y] = tl_image_volume(y, 2),
                                   [TL_ROI_POOL_INDICES] = tl_image_volume(indices, 2),
                                   [TL_ROI_POOL_X] = tl_image_volume(input, 2),
                                   [TL_ROI_POOL_BOXES] = tl_widen(boxes)),
                        &(tl_roi_params){tl_real_or(options->spatial_scale, 1)}))
        return NULL;
    y = tl_record(y, &(tl_node_spec){&roi_pool_derivative, .inputs = TL_TENSORS(input),
                                     .saved = TL_TENSORS(indices)});
    return TL_RESULT(y);
}
