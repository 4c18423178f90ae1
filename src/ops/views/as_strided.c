/* Operators that address a tensor's whole storage: as_strided, resize_, set_ and views as another
 * dtype. */
#include "autograd/view.h"
#include "ops/views/view.h"

static int64_t storage_length(const tl_tensor *input)
{
    return (int64_t)(input->storage->bytes / tl_element_bytes(input->dtype));
}

/* The whole storage as a vector, with no history. */
static tl_tensor *whole_storage(const tl_tensor *input)
{
    return tl_alias(input, &(tl_layout){1, .shape = {storage_length(input)}, .strides = {1}});
}

static tl_status layout_in_storage(tl_tensor *input, tl_ints size, tl_ints stride,
                                   tl_optional_int storage_offset, tl_layout *layout)
{
    int64_t numel = 0;
    if (!TL_PRESENT(input))
        return tl_failure();
    TL_TRY(tl_check_shape(size, &numel));
    TL_TRY(tl_check_ints(stride, "the list of strides"));
    if (stride.count != size.count)
        return tl_fail(TL_ERR_SHAPE, "size %s needs one stride for each dimension, but got %s",
                       tl_ints_string(size).text, tl_ints_string(stride).text);

    /* Unused strides are bounded too, so that later views can multiply them without overflow. */
    const int64_t limit = INT64_MAX / 64;
    *layout = (tl_layout){size.count, tl_int_or(storage_offset, input->layout.offset)};
    bool fits = layout->offset >= 0 && layout->offset < limit;
    for (int i = 0; i < size.count; i++) {
        layout->shape[i] = size.values[i];
        layout->strides[i] = stride.values[i];
        int64_t most = limit / tl_imax(size.values[i], 1);
        fits &= stride.values[i] >= -most && stride.values[i] <= most;
    }
    int64_t lowest, highest, length = storage_length(input);
    if (fits &&
        (!numel || (tl_reach(layout, &lowest, &highest) && lowest >= 0 && highest < length)))
        return TL_OK;
    return tl_fail(TL_ERR_SHAPE,
                   "size %s with strides %s from offset %" PRId64
                   " is out of bounds for a storage of %" PRId64 " %s elements",
                   tl_ints_string(size).text, tl_ints_string(stride).text, layout->offset, length,
                   tl_dtype_name(input->dtype));
}

tl_tensor *tl_as_strided(tl_tensor *input, tl_ints size, tl_ints stride,
                         tl_optional_int storage_offset)
{
    TL_OPERATOR("as_strided");
    tl_layout layout;
    if (layout_in_storage(input, size, stride, storage_offset, &layout))
        return NULL;
    return TL_RESULT(tl_strided_view(input, &layout));
}

tl_tensor *tl_as_strided_(tl_tensor *input, tl_ints size, tl_ints stride,
                          tl_optional_int storage_offset)
{
    TL_OPERATOR("as_strided_");
    tl_layout layout;
    if (layout_in_storage(input, size, stride, storage_offset, &layout))
        return NULL;
    return TL_RESULT(tl_view_in_place(input, tl_strided_view, &layout));
}

/* Moves `input` to a storage of `length` elements that begins with the values of its own. */
static tl_status grow_storage(tl_tensor *input, int64_t length)
{
    if (input->storage->is_borrowed && input->storage->bytes > 0)
        return tl_fail(TL_ERR_SHAPE,
                       "the tensor needs %" PRId64
                       " elements, but lies in borrowed memory of %" PRId64
                       ", which is not resizable; clone it first",
                       length, storage_length(input));
    tl_tensor *larger = tl_new_on_device_of(input, input->dtype, TL_INTS(length));
    TL_TRY(tl_copy_values(tl_narrow(larger, 0, 0, storage_length(input)), whole_storage(input)));
    larger->storage->is_inference = input->storage->is_inference;
    return tl_set_data(input, tl_alias(larger, &input->layout));
}

static tl_tensor *resize(tl_tensor *input, tl_ints size, const tl_order *order)
{
    int64_t numel = 0;
    if (tl_check_shape(size, &numel))
        return NULL;
    if (input->is_number)
        return tl_fail_null(TL_ERR_TYPE, "a number cannot be resized; clone it first");
    if (tl_requires_grad(input))
        return tl_fail_null(TL_ERR_AUTOGRAD,
                            "tensor %s requires grad, so it cannot be resized to %s; use reshape",
                            tl_shape_string(input).text, tl_ints_string(size).text);
    tl_layout layout = {size.count, input->layout.offset};
    for (int i = 0; i < size.count; i++)
        layout.shape[i] = size.values[i];
    tl_set_dense_strides(&layout, order);
    if (numel > 0 && layout.offset + numel > storage_length(input) &&
        grow_storage(input, layout.offset + numel))
        return NULL;
    return tl_view_in_place(input, tl_strided_view, &layout);
}

static tl_tensor *resize_following(tl_tensor *input, tl_ints size, tl_memory_format format,
                                   const tl_tensor *model)
{
    tl_order order;
    if (!TL_PRESENT(input) || tl_check_ints(size, "the shape") ||
        tl_order_for(format, size.count, model, &order))
        return NULL;
    bool is_unchanged = tl_ints_equal(tl_shape_of(input), size) &&
                        (!format || tl_is_dense_in_order(&input->layout, &order));
    return is_unchanged ? input : resize(input, size, &order);
}

tl_tensor *tl_resize_(tl_tensor *input, tl_ints size, tl_memory_format memory_format)
{
    TL_OPERATOR("resize_");
    return TL_RESULT(resize_following(input, size, memory_format, TL_NONE));
}

tl_tensor *tl_resize_as_(tl_tensor *input, tl_tensor *the_template, tl_memory_format memory_format)
{
    TL_OPERATOR("resize_as_");
    if (!TL_PRESENT(input, the_template))
        return NULL;
    /* The default format does not restride a tensor that already has the right shape. */
    if (memory_format == TL_CONTIGUOUS_FORMAT &&
        tl_ints_equal(tl_shape_of(input), tl_shape_of(the_template)))
        return TL_RESULT(input);
    return TL_RESULT(
        resize_following(input, tl_shape_of(the_template), memory_format, the_template));
}

tl_tensor *tl_set_(tl_tensor *input, tl_tensor *source)
{
    TL_OPERATOR("set_");
    const tl_device *device = tl_device_of(input);
    if (!TL_PRESENT(input, source) || tl_check_same_dtype(input, source, "source"))
        return NULL;
    if (source->storage->device != device)
        return tl_fail_null(TL_ERR_DEVICE,
                            "input is on %s and source on %s, but they must be on one",
                            device->name, source->storage->device->name);
    if (tl_would_record(TL_TENSORS(input, source)))
        return tl_fail_null(TL_ERR_AUTOGRAD,
                            "input %s or source %s requires grad, but a change of memory has no "
                            "gradient; use no_grad, or copy_",
                            tl_shape_string(input).text, tl_shape_string(source).text);
    return tl_set_data(input, source) ? NULL : TL_RESULT(input);
}

/* Converts `layout` to elements of `to` bytes. False if it does not divide evenly. */
static bool rescale(tl_layout *layout, int64_t from, int64_t to)
{
    int last = layout->ndim - 1;
    if (last < 0 || (layout->strides[last] != 1 && layout->shape[last] > 1))
        return false;
    bool is_whole = layout->offset * from % to == 0 && layout->shape[last] * from % to == 0;
    for (int i = 0; i < last; i++) {
        is_whole &= layout->strides[i] * from % to == 0;
        layout->strides[i] = layout->strides[i] * from / to;
    }
    layout->offset = layout->offset * from / to;
    layout->shape[last] = layout->shape[last] * from / to;
    layout->strides[last] = 1;
    return is_whole;
}

tl_tensor *tl_view_dtype(tl_tensor *input, tl_dtype dtype)
{
    TL_OPERATOR("view");
    if (!TL_PRESENT(input))
        return NULL;
    if (!tl_is_dtype(dtype))
        return tl_fail_null(TL_ERR_TYPE, "%d is not a dtype", (int)dtype);
    int64_t from = (int64_t)tl_element_bytes(input->dtype), to = (int64_t)tl_element_bytes(dtype);
    tl_layout layout = input->layout;
    int64_t numel;
    if (from != to && !rescale(&layout, from, to))
        return tl_fail_null(
            TL_ERR_SHAPE,
            "%s %s with strides %s and offset %" PRId64
            " has no view as %s: the last dimension must have stride 1, and it, the "
            "other strides and the offset must be whole numbers of the new elements",
            tl_dtype_name(input->dtype), tl_shape_string(input).text,
            tl_ints_string(tl_strides(input)).text, input->layout.offset, tl_dtype_name(dtype));
    if (tl_check_shape((tl_ints){layout.shape, layout.ndim}, &numel))
        return NULL;
    if ((uintptr_t)tl_exposed_address(input->storage) % (uintptr_t)to != 0)
        return TL_RESULT(tl_view_dtype(tl_clone(tl_detach(input), TL_CONTIGUOUS_FORMAT), dtype));
    tl_tensor *view = tl_alias(input, &layout);
    if (view)
        view->dtype = dtype;
    return TL_RESULT(view);
}
