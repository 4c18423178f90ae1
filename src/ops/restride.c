/* Operators that address a tensor's storage, whatever part of it the tensor shows. */
#include "autograd/view.h"
#include "ops/view_support.h"

/* Layouts over one storage. */
typedef struct {
    tl_layout input, base, view;
} restride_args;

static int64_t storage_length(const tl_tensor *input)
{
    return (int64_t)(input->storage->bytes / tl_element_bytes(input->dtype));
}

/* The whole storage as a vector, with no history. */
static tl_tensor *whole_storage(const tl_tensor *input)
{
    return tl_alias(input, &(tl_layout){1, .shape = {storage_length(input)}, .strides = {1}});
}

static tl_tensor *places_of(tl_layout layout, tl_tensor *numbers, int64_t lowest)
{
    layout.offset -= lowest;
    return tl_reshape(tl_alias(numbers, &layout), TL_INTS(-1));
}

/* Adds `values` into zeros at `from`, and reads them at `to`. Where the elements of `sharers`, one
 * of the two, lie on one place, they take equal shares of it. This is linear, and its transpose is
 * the same with `from` and `to` exchanged. */
static tl_tensor *relocated(tl_tensor *values, const tl_layout *from, const tl_layout *to,
                            const tl_layout *sharers)
{
    tl_ints shape = {to->shape, to->ndim};
    int64_t numel = 0, lows[2], highs[2];
    if (!values || tl_check_shape(shape, &numel))
        return NULL;
    if (numel == 0 || values->numel == 0)
        return tl_new_zeros(values, shape, NULL);
    tl_reach(from, &lows[0], &highs[0]);
    tl_reach(to, &lows[1], &highs[1]);
    int64_t lowest = tl_lesser(lows[0], lows[1]),
            span = tl_greater(highs[0], highs[1]) - lowest + 1;
    tl_tensor *numbers = tl_arange(TL_NONE, tl_integer(span), TL_NONE,
                                   &(tl_tensor_options){.device = values->storage->device});
    tl_tensor *wide = tl_widen(values);
    tl_tensor *memory = tl_index_put_(tl_new_zeros(wide, TL_INTS(span), NULL),
                                      TL_TENSORS(places_of(*from, numbers, lowest)),
                                      tl_reshape(wide, TL_INTS(-1)), true);
    if (tl_overlaps_itself(sharers)) {
        tl_tensor *counts = tl_index_put_(tl_zeros_like(memory, NULL),
                                          TL_TENSORS(places_of(*sharers, numbers, lowest)),
                                          tl_new_ones(memory, TL_NO_INTS, NULL), true);
        memory = tl_div(memory, tl_clamp(counts, tl_integer(1), TL_NONE));
    }
    tl_tensor *picked = tl_index_select(memory, 0, places_of(*to, numbers, lowest));
    return tl_cast(tl_reshape_result(picked, shape), values->dtype);
}

enum { INPUT, BASE };

/* The base gets the gradient of those elements that the input does not show. */
static tl_tensor *restride_grad(const tl_derivation *d, int input)
{
    const restride_args *at = d->args;
    if (input == INPUT)
        return relocated(d->grad, &at->view, &at->input, &at->input);
    tl_tensor *ones = tl_new_ones(d->grad, (tl_ints){at->input.shape, at->input.ndim}, NULL);
    tl_tensor *is_shown = tl_gt(relocated(ones, &at->input, &at->base, &at->input), tl_integer(0));
    return tl_where(is_shown, tl_number(0), relocated(d->grad, &at->view, &at->base, &at->base));
}

/* A copy, since the tensor that the step is replayed on may lie in memory in any way. */
static tl_tensor *replay_restride(tl_tensor *base, const void *args)
{
    const restride_args *at = args;
    return relocated(base, &at->base, &at->view, &at->base);
}

static const tl_view_step restride_step = {{"AsStridedBackward0", restride_grad}, replay_restride};

/* The view may show elements that `input` does not, so its one step starts from the base. */
static tl_tensor *restrided(tl_tensor *input, const void *layout)
{
    tl_tensor *base = tl_base(input), *root = base == TL_NONE ? input : base;
    if (!root)
        return NULL;
    restride_args at = {input->layout, root->layout, *(const tl_layout *)layout};
    tl_tensor *view = tl_link_view(tl_alias(input, layout), root, &restride_step, &at, sizeof at);
    tl_tensors inputs = TL_TENSORS(input, tl_requires_grad(input) ? base : TL_NONE);
    return tl_record(view, &(tl_recipe){&restride_step.derivative, inputs, TL_ARGS(at)});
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
                       tl_ints_phrase(size).text, tl_ints_phrase(stride).text);

    /* Strides that reach no element are bounded too, so that later views can multiply them. */
    const int64_t limit = INT64_MAX / 64;
    *layout = (tl_layout){size.count, tl_int_or(storage_offset, input->layout.offset)};
    bool fits = layout->offset >= 0 && layout->offset < limit;
    for (int i = 0; i < size.count; i++) {
        layout->shape[i] = size.values[i];
        layout->strides[i] = stride.values[i];
        int64_t most = limit / tl_greater(size.values[i], 1);
        fits &= stride.values[i] >= -most && stride.values[i] <= most;
    }
    int64_t lowest, highest, length = storage_length(input);
    if (fits &&
        (!numel || (tl_reach(layout, &lowest, &highest) && lowest >= 0 && highest < length)))
        return TL_OK;
    return tl_fail(TL_ERR_SHAPE,
                   "size %s with strides %s from offset %" PRId64
                   " is out of bounds for a storage of %" PRId64 " %s elements",
                   tl_ints_phrase(size).text, tl_ints_phrase(stride).text, layout->offset, length,
                   tl_dtype_name(input->dtype));
}

tl_tensor *tl_as_strided(tl_tensor *input, tl_ints size, tl_ints stride,
                         tl_optional_int storage_offset)
{
    TL_OPERATOR("as_strided");
    tl_layout layout;
    if (layout_in_storage(input, size, stride, storage_offset, &layout))
        return NULL;
    return TL_RESULT(restrided(input, &layout));
}

tl_tensor *tl_as_strided_(tl_tensor *input, tl_ints size, tl_ints stride,
                          tl_optional_int storage_offset)
{
    TL_OPERATOR("as_strided_");
    tl_layout layout;
    if (layout_in_storage(input, size, stride, storage_offset, &layout))
        return NULL;
    return TL_RESULT(tl_view_in_place(input, restrided, &layout));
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
    tl_tensor *larger = tl_new_beside(input, input->dtype, TL_INTS(length));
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
                            tl_shape_phrase(input).text, tl_ints_phrase(size).text);
    tl_layout layout = {size.count, input->layout.offset};
    for (int i = 0; i < size.count; i++)
        layout.shape[i] = size.values[i];
    tl_set_dense_strides(&layout, order);
    if (numel > 0 && layout.offset + numel > storage_length(input) &&
        grow_storage(input, layout.offset + numel))
        return NULL;
    return tl_view_in_place(input, restrided, &layout);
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
    /* Row-major is how a tensor is resized, and no reason to restride one of the right shape. */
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
                            tl_shape_phrase(input).text, tl_shape_phrase(source).text);
    return tl_set_data(input, source) ? NULL : TL_RESULT(input);
}

/* Counts `layout` in elements of `to` bytes. False if it does not fall on whole ones. */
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
            tl_dtype_name(input->dtype), tl_shape_phrase(input).text,
            tl_ints_phrase(tl_strides(input)).text, input->layout.offset, tl_dtype_name(dtype));
    if (tl_check_shape((tl_ints){layout.shape, layout.ndim}, &numel))
        return NULL;
    if ((uintptr_t)input->storage->buffer.data % (uintptr_t)to != 0)
        return TL_RESULT(tl_view_dtype(tl_clone(tl_detach(input), TL_CONTIGUOUS_FORMAT), dtype));
    tl_tensor *view = tl_alias(input, &layout);
    if (view)
        view->dtype = dtype;
    return TL_RESULT(view);
}
