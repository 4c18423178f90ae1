/* Copies within a device, between devices, and out to the caller. */
#include "device/launch.h"

static tl_status copy_within_device(tl_tensor *to, tl_tensor *from)
{
    return tl_launch(TL_KERNEL_COPY, tl_dtype_of(to), TL_TENSORS(to), TL_TENSORS(from), NULL);
}

/* The values of `from`, row-major, on another device. One of the two devices is the CPU. */
static tl_tensor *carry(tl_tensor *from, const tl_device *destination)
{
    if (!from)
        return NULL;
    const tl_device *source = from->storage->device;
    tl_tensor *packed = from;
    if (!tl_is_contiguous(from, TL_CONTIGUOUS_FORMAT)) {
        packed = tl_new_beside(from, from->dtype, tl_shape_of(from));
        if (copy_within_device(packed, from))
            return NULL;
    }
    tl_tensor *carried = tl_new_tensor(destination, from->dtype, tl_shape_of(from), NULL);
    if (!carried)
        return NULL;
    size_t bytes = carried->storage->bytes;
    tl_status status =
        source == &tl_cpu_device
            ? destination->upload(destination, tl_data(carried), tl_data(packed), bytes)
            : source->download(source, tl_data(carried), tl_data(packed), bytes);
    return status ? NULL : carried;
}

tl_status tl_copy_values(tl_tensor *to, tl_tensor *from)
{
    TL_OPERATOR(NULL);
    if (!TL_PRESENT(to, from))
        return tl_failure();
    if (to->numel == 0)
        return TL_OK;
    const tl_device *destination = to->storage->device;
    if (from->storage->device != destination && from->storage->device != &tl_cpu_device)
        from = carry(from, &tl_cpu_device);
    if (from && from->storage->device != destination)
        from = carry(from, destination);
    return copy_within_device(to, from);
}

tl_status tl_read(tl_tensor *input, tl_dtype dtype, void *values, int64_t capacity)
{
    TL_OPERATOR("read");
    if (!TL_PRESENT(input))
        return tl_failure();
    if (capacity < input->numel)
        return tl_fail(TL_ERR_SHAPE,
                       "input %s has %" PRId64 " elements, but there is room for %" PRId64,
                       tl_shape_phrase(input).text, input->numel, capacity);
    return tl_copy_values(tl_from_memory(values, dtype, tl_shape_of(input), NULL), input);
}

double tl_item(tl_tensor *input)
{
    TL_OPERATOR("item");
    if (!TL_PRESENT(input))
        return NAN;
    if (input->numel != 1) {
        tl_fail(TL_ERR_SHAPE, "input %s has %" PRId64 " elements, but only one makes a number",
                tl_shape_phrase(input).text, input->numel);
        return NAN;
    }
    if (input->storage->device == &tl_cpu_device)
        return tl_load_real(tl_data(input), input->dtype);
    double value = NAN;
    return tl_read(input, TL_F64, &value, 1) ? NAN : value;
}
