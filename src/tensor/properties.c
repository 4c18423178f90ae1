/* Questions about a tensor that need no kernel. */
#include "tensor/meta.h"
#include "tensor/tensor.h"

int tl_ndim(const tl_tensor *input)
{
    return tl_exists(input) ? input->layout.ndim : 0;
}

int64_t tl_numel(const tl_tensor *input)
{
    return tl_exists(input) ? input->numel : 0;
}

tl_ints tl_shape(const tl_tensor *input)
{
    return tl_exists(input) ? tl_shape_of(input) : TL_NO_INTS;
}

tl_ints tl_strides(const tl_tensor *input)
{
    return tl_exists(input) ? (tl_ints){input->layout.strides, input->layout.ndim} : TL_NO_INTS;
}

int64_t tl_size(const tl_tensor *input, int64_t dim)
{
    TL_OPERATOR("size");
    int wrapped;
    if (!TL_PRESENT((tl_tensor *)input) || tl_wrap_dim(dim, input->layout.ndim, &wrapped))
        return -1;
    if (input->layout.ndim > 0)
        return input->layout.shape[wrapped];
    tl_fail(TL_ERR_INDEX, "asked for dimension %" PRId64 " of a tensor that has none", dim);
    return -1;
}

int64_t tl_storage_offset(const tl_tensor *input)
{
    return tl_exists(input) ? input->layout.offset : 0;
}

tl_dtype tl_dtype_of(const tl_tensor *input)
{
    return tl_exists(input) ? input->dtype : TL_DTYPE_AUTO;
}

const tl_device *tl_device_of(const tl_tensor *input)
{
    return tl_exists(input) ? input->storage->device : NULL;
}

bool tl_is_floating_point(const tl_tensor *input)
{
    return tl_is_floating(tl_dtype_of(input));
}

bool tl_is_contiguous(const tl_tensor *input, tl_memory_format memory_format)
{
    if (!tl_exists(input))
        return false;
    int ndim = input->layout.ndim;
    bool channels_last = memory_format == TL_CHANNELS_LAST || memory_format == TL_CHANNELS_LAST_3D;
    if (channels_last && ndim != (memory_format == TL_CHANNELS_LAST ? 4 : 5))
        return false;
    tl_order order = channels_last ? tl_channels_last_order(ndim) : tl_row_major_order();
    return tl_is_dense_in_order(&input->layout, &order);
}

int64_t tl_write_count(const tl_tensor *input)
{
    return tl_exists(input) ? input->storage->write_count : 0;
}

int64_t tl_tensor_version(const tl_tensor *tensor)
{
    return tl_exists(tensor) ? *tl_version_counter_of(tensor) : 0;
}

static void *first_element(const tl_tensor *tensor, tl_access access)
{
    if (tl_is_meta(tensor) && tensor->numel > 0) {
        tl_refuse_meta();
        return NULL;
    }
    void *first;
    return tl_exists(tensor) && tl_access_elements(tensor, access, &first) == TL_OK ? first : NULL;
}

void *tl_data(const tl_tensor *input)
{
    return first_element(input, TL_ACCESS_EXPOSE);
}

const void *tl_data_to_read(const tl_tensor *tensor)
{
    return first_element(tensor, TL_ACCESS_READ);
}

void *tl_data_to_fill(tl_tensor *tensor)
{
    return first_element(tensor, TL_ACCESS_WRITE);
}

bool tl_has_exposed_memory(const tl_tensor *tensor)
{
    return tl_exists(tensor) && tl_is_exposed(tensor->storage);
}

bool tl_is_read_only(const tl_tensor *input)
{
    return tl_exists(input) && input->storage->is_read_only;
}

void *tl_tensor_binding(const tl_tensor *tensor)
{
    return tl_exists(tensor) ? tensor->binding : NULL;
}

void tl_tensor_set_binding(tl_tensor *tensor, void *object)
{
    if (tl_exists(tensor))
        tensor->binding = object;
}

tl_payload tl_tensor_payload(const tl_tensor *tensor)
{
    return tl_exists(tensor) && tensor->payload ? tensor->payload->payload : TL_NO_PAYLOAD;
}

tl_status tl_tensor_set_payload(tl_tensor *tensor, tl_payload payload)
{
    if (!TL_PRESENT(tensor)) {
        tl_payload_destroy(payload);
        return tl_failure();
    }
    tl_boxed_payload *previous = tensor->payload, *box = NULL;
    if ((payload.data || payload.destroy) && !(box = tl_boxed_payload_new(payload)))
        return tl_failure();
    tensor->payload = box;
    tl_release(previous);
    return TL_OK;
}

bool tl_is_uniquely_owned(const tl_tensor *tensor)
{
    const tl_storage *storage = tensor->storage;
    return !tl_is_shared(tensor) && !tl_is_shared(storage) && !storage->is_borrowed &&
           !storage->is_inference && !tensor->requires_grad && !tensor->is_number &&
           !tensor->payload && !tensor->accumulator &&
           (size_t)tensor->numel * tl_dtype_size(tensor->dtype) == storage->bytes &&
           !tl_overlaps_itself(&tensor->layout);
}

void tl_describe_tensor(tl_text *text, const tl_tensor *tensor)
{
    tl_text_add(text, "%s %s with strides %s", tl_dtype_name(tensor->dtype),
                tl_shape_string(tensor).text, tl_ints_string(tl_strides(tensor)).text);
    if (tensor->storage->device != &tl_cpu_device)
        tl_text_add(text, " on %s", tensor->storage->device->name);
}
