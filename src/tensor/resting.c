#include "tensor/resting.h"

#include <stdlib.h>

static void resting_references(void *self, tl_reference_visitor *visit, void *context)
{
    visit(((tl_resting *)self)->values, context);
}

static const tl_object_type resting_type = {.references = resting_references};

/* The indices along the channels, or along the pixels, that a layout covers. */
typedef struct {
    int64_t lowest, highest;
} span;

static void extend(span *covered, int64_t distance)
{
    *(distance < 0 ? &covered->lowest : &covered->highest) += distance;
}

/* Turns a layout in row-major [samples, channels, pixels] into one in channels-last. False if some
 * dimension runs across two of those three. */
static bool translate(tl_layout *layout, int64_t channels, int64_t pixels)
{
    int64_t sample = channels * pixels, within = layout->offset % sample;
    span channel = {within / pixels, within / pixels}, pixel = {within % pixels, within % pixels};
    layout->offset += pixel.lowest * channels + channel.lowest - within;
    for (int dim = 0; dim < layout->ndim; dim++) {
        int64_t *stride = &layout->strides[dim], steps = layout->shape[dim] - 1;
        if (llabs(*stride) >= sample) {
            if (steps > 0 && *stride % sample != 0)
                return false;
        } else if (*stride % pixels == 0) {
            *stride /= pixels;
            extend(&channel, steps * *stride);
        } else {
            extend(&pixel, steps * *stride);
            *stride *= channels;
        }
    }
    return channel.lowest >= 0 && channel.highest < channels && pixel.lowest >= 0 &&
           pixel.highest < pixels;
}

tl_status tl_try_to_rest(const tl_tensor *image, tl_copy_function *copy)
{
    tl_storage *storage = image->storage;
    tl_layout layout = image->layout;
    if (!(storage->state & TL_STORAGE_UNTOUCHED) || layout.ndim < 3 || image->numel == 0)
        return TL_OK;
    int64_t sample = layout.strides[0], pixels = layout.strides[1];
    int64_t count = (int64_t)(storage->bytes / tl_element_bytes(image->dtype));
    if (pixels < 2 || sample <= pixels || sample % pixels != 0 || count % sample != 0 ||
        storage->bytes % tl_element_bytes(image->dtype) != 0 ||
        !translate(&layout, sample / pixels, pixels))
        return TL_OK;

    tl_order order = tl_channels_last_order(3);
    tl_tensor *values = tl_new_unallocated(
        storage->device, image->dtype, TL_INTS(count / sample, sample / pixels, pixels), &order);
    tl_resting *resting = values ? tl_object_new(&resting_type, sizeof *resting) : NULL;
    if (!resting)
        return tl_failure();
    resting->values = tl_retain(values);
    resting->copy = copy;
    tl_start_resting(storage, resting);
    tl_release(resting);
    return TL_OK;
}

tl_tensor *tl_resting_elements(tl_tensor *tensor)
{
    tl_resting *resting;
    if (tl_find_resting(tensor->storage, &resting))
        return NULL;
    if (!resting)
        return tensor;
    const tl_tensor *values = resting->values;
    tl_layout layout = tensor->layout;
    bool is_there = tensor->dtype == values->dtype && tensor->numel > 0 &&
                    translate(&layout, values->layout.shape[1], values->layout.shape[2]);
    tl_tensor *elements = is_there ? tl_alias(values, &layout) : tensor;
    tl_release(resting);
    return elements;
}

tl_tensor *tl_restored_values(const tl_resting *resting)
{
    tl_tensor *values = resting->values;
    tl_tensor *restored = tl_new_on_device_of(values, values->dtype, tl_shape_of(values));
    return !restored || resting->copy(restored, values) ? NULL : restored;
}
