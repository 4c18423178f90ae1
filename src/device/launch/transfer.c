/* Copies within a device, between devices, and out to the caller. */
#include "device/launch/transfer.h"

#include <tallow/device.h>

#include "base/host.h"
#include "device/launch/launch.h"
#include "device/modules/driver.h"
#include "tensor/meta.h"

static atomic_llong transfer_count;

int64_t tl_transfer_count(void)
{
    return transfer_count;
}

tl_status tl_transfer(const tl_device *destination, void *to, const tl_device *source,
                      const void *from, size_t bytes, bool may_lag)
{
    transfer_count++;
    void *token = tl_host_suspend();
    tl_status status = source == &tl_cpu_device
                           ? destination->driver->upload(destination, to, from, bytes, may_lag)
                           : source->driver->download(source, to, from, bytes, may_lag);
    tl_host_resume(token);
    return status;
}

static tl_status copy_by_kernel(tl_tensor *to, tl_tensor *from)
{
    return tl_launch(TL_KERNEL_COPY, tl_dtype_of(to), TL_TENSORS(to), TL_TENSORS(from), NULL);
}

static bool is_dense(const tl_tensor *tensor)
{
    tl_order order = tl_order_like(&tensor->layout);
    return tl_is_dense_in_order(&tensor->layout, &order);
}

/* Whether copying the bytes copies the values. */
static bool have_same_layout(const tl_tensor *to, const tl_tensor *from)
{
    return to->dtype == from->dtype && tl_ints_equal(tl_shape_of(to), tl_shape_of(from)) &&
           tl_same_strides(&to->layout, &from->layout) && is_dense(from);
}

static tl_status copy_bytes(tl_tensor *to, const tl_tensor *from, bool may_lag)
{
    void *destination, *source;
    TL_TRY(tl_access_elements(to, TL_ACCESS_WRITE, &destination));
    TL_TRY(tl_access_elements(from, TL_ACCESS_READ, &source));
    return tl_transfer(to->storage->device, destination, from->storage->device, source,
                       (size_t)from->numel * tl_dtype_size(from->dtype), may_lag);
}

/* The values of `from` on another device. One of the two devices is the CPU. */
static tl_tensor *copy_to_device(tl_tensor *from, const tl_device *destination, bool may_lag)
{
    if (!is_dense(from)) {
        tl_tensor *packed = tl_new_like(from, from->dtype);
        if (copy_by_kernel(packed, from))
            return NULL;
        from = packed;
    }
    tl_order order = tl_order_like(&from->layout);
    tl_tensor *copied = tl_new_tensor(destination, from->dtype, tl_shape_of(from), &order);
    return !copied || copy_bytes(copied, from, may_lag) ? NULL : copied;
}

static tl_status copy(tl_tensor *to, tl_tensor *from, bool may_lag)
{
    if (!TL_PRESENT(to, from))
        return tl_failure();
    if (to->numel == 0)
        return TL_OK;
    const tl_device *destination = to->storage->device, *source = from->storage->device;
    if (source == destination || (source == &tl_cpu_device && from->layout.ndim == 0))
        return copy_by_kernel(to, from);
    if (tl_is_meta(to) || tl_is_meta(from))
        return tl_is_meta(to) ? TL_OK : tl_refuse_meta();
    if (source != &tl_cpu_device && destination != &tl_cpu_device)
        from = copy_to_device(from, &tl_cpu_device, false);
    if (!from)
        return tl_failure();
    return have_same_layout(to, from)
               ? copy_bytes(to, from, may_lag)
               : copy_by_kernel(to, copy_to_device(from, destination, may_lag));
}

tl_status tl_copy_values(tl_tensor *to, tl_tensor *from)
{
    TL_OPERATOR(NULL);
    return copy(to, from, false);
}

tl_status tl_queue_copy(tl_tensor *to, tl_tensor *from)
{
    TL_OPERATOR(NULL);
    return copy(to, from, true);
}

tl_status tl_read(tl_tensor *input, tl_dtype dtype, void *values, int64_t capacity)
{
    TL_OPERATOR("read");
    if (!TL_PRESENT(input))
        return tl_failure();
    if (capacity < input->numel)
        return tl_fail(TL_ERR_SHAPE,
                       "input %s has %" PRId64 " elements, but there is room for %" PRId64,
                       tl_shape_string(input).text, input->numel, capacity);
    return tl_copy_values(tl_from_memory(values, dtype, tl_shape_of(input), NULL), input);
}

double tl_item(tl_tensor *input)
{
    TL_OPERATOR("item");
    if (!TL_PRESENT(input))
        return NAN;
    if (input->numel != 1) {
        tl_fail(TL_ERR_SHAPE, "input %s has %" PRId64 " elements, but only one makes a number",
                tl_shape_string(input).text, input->numel);
        return NAN;
    }
    void *element;
    if (input->storage->device == &tl_cpu_device)
        return tl_access_elements(input, TL_ACCESS_READ, &element)
                   ? NAN
                   : tl_load_real(element, input->dtype);
    double value = NAN;
    return tl_read(input, TL_F64, &value, 1) ? NAN : value;
}
