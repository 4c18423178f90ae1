#include "tensor/tensor.h"

#include <limits.h>

#include "base/inline.h"
#include "tensor/eviction.h"

static void tensor_references(void *self, tl_reference_visitor *visit, void *context)
{
    tl_tensor *tensor = self;
    visit(tensor->storage, context);
    if (tensor->counter)
        visit(tensor->counter, context);
    if (!tensor->node && !tensor->accumulator && !tensor->view && !tensor->payload)
        return;
    visit(tensor->node, context);
    visit(tensor->accumulator, context);
    visit(tensor->view, context);
    visit(tensor->payload, context);
}

static void finalize_tensor(void *self)
{
    tl_tensor *tensor = self;
    if (tensor->before_free)
        tensor->before_free(tensor);
    if (tl_must_leave_storage(tensor))
        tl_leave_storage(tensor);
}

static const tl_object_type tensor_type = {finalize_tensor, tensor_references};

/* Takes the caller's reference to `storage`. The caller owns the result. */
static tl_tensor *owned_tensor_on(tl_storage *storage, tl_dtype dtype, const tl_layout *layout)
{
    tl_tensor *tensor = storage ? tl_object_allocate(&tensor_type, sizeof *tensor) : NULL;
    if (!tensor) {
        tl_release(storage);
        return NULL;
    }
    /* No more than it must be: GCC clears over 80 bytes by `rep stos`, which is slow to start. */
    memset(&tensor->dtype, 0, offsetof(tl_tensor, layout) - offsetof(tl_tensor, dtype));
    tensor->storage = storage;
    tensor->counter = NULL;
    tensor->dtype = dtype;
    tensor->numel = 1;
    tensor->layout.ndim = layout->ndim;
    tensor->layout.offset = layout->offset;
    for (int i = 0; i < layout->ndim; i++) {
        tensor->numel *= tensor->layout.shape[i] = layout->shape[i];
        tensor->layout.strides[i] = layout->strides[i];
    }
    return tensor;
}

static tl_tensor *tensor_on(tl_storage *storage, tl_dtype dtype, const tl_layout *layout)
{
    return tl_scope_adopt(owned_tensor_on(storage, dtype, layout));
}

static const tl_layout no_dims;

static tl_status check_dtype_and_shape(tl_dtype dtype, tl_ints shape, int64_t *numel)
{
    return tl_is_dtype(dtype) ? tl_check_shape(shape, numel)
                              : tl_fail(TL_ERR_TYPE, "%d is not a dtype", (int)dtype);
}

static inline void set_row_major(tl_layout *layout, tl_ints shape)
{
    layout->ndim = shape.count;
    layout->offset = 0;
    int64_t stride = 1;
    for (int i = shape.count - 1; i >= 0; i--) {
        int64_t size = layout->shape[i] = shape.values[i];
        layout->strides[i] = stride;
        stride *= tl_imax(size, 1);
    }
}

/* Builds the layout in the tensor, since copying one is a fair part of a small operator's time. */
static inline tl_tensor *new_dense(tl_storage *(*new_storage)(const tl_device *, size_t),
                                   const tl_device *device, tl_dtype dtype, tl_ints shape,
                                   const tl_order *order)
{
    int64_t numel = 0;
    if (check_dtype_and_shape(dtype, shape, &numel))
        return NULL;
    tl_storage *storage = new_storage(device, (size_t)numel * tl_element_bytes(dtype));
    tl_tensor *tensor = tensor_on(storage, dtype, &no_dims);
    if (!tensor)
        return NULL;
    tensor->numel = numel;
    set_row_major(&tensor->layout, shape);
    if (order)
        tl_set_dense_strides(&tensor->layout, order);
    return tensor;
}

tl_tensor *tl_new_tensor(const tl_device *device, tl_dtype dtype, tl_ints shape,
                         const tl_order *order)
{
    return new_dense(tl_storage_new, device, dtype, shape, order);
}

tl_tensor *tl_new_unallocated(const tl_device *device, tl_dtype dtype, tl_ints shape,
                              const tl_order *order)
{
    return new_dense(tl_storage_new_unallocated, device, dtype, shape, order);
}

tl_tensor *tl_new_on_device_of(const tl_tensor *model, tl_dtype dtype, tl_ints shape)
{
    return model ? tl_new_tensor(model->storage->device, dtype, shape, NULL) : NULL;
}

tl_tensor *tl_new_like(const tl_tensor *model, tl_dtype dtype)
{
    tl_tensor *tensor = model ? tl_new_on_device_of(model, dtype, tl_shape_of(model)) : NULL;
    if (tensor)
        tl_set_strides_like(&tensor->layout, &model->layout);
    return tensor;
}

tl_tensor *tl_new_image(const tl_tensor *model, tl_dtype dtype, tl_ints shape)
{
    if (!model)
        return NULL;
    tl_order order =
        shape.count == model->layout.ndim ? tl_image_order(&model->layout) : tl_row_major_order();
    return tl_new_tensor(model->storage->device, dtype, shape, &order);
}

tl_status tl_order_for(tl_memory_format format, int ndim, const tl_tensor *model, tl_order *order)
{
    *order = tl_row_major_order();
    if (format == TL_CHANNELS_LAST || format == TL_CHANNELS_LAST_3D) {
        int needed = format == TL_CHANNELS_LAST ? 4 : 5;
        if (ndim != needed)
            return tl_fail(TL_ERR_SHAPE,
                           "the tensor has %d dimensions, but channels_last%s needs %d", ndim,
                           needed == 5 ? "_3d" : "", needed);
        *order = tl_channels_last_order(ndim);
    } else if (format == TL_PRESERVE_FORMAT) {
        if (tl_exists(model) && model->layout.ndim == ndim)
            *order = tl_order_like(&model->layout);
    } else if (format != TL_CONTIGUOUS_FORMAT) {
        return tl_fail(TL_ERR_TYPE, "%d is not a memory format", (int)format);
    }
    return TL_OK;
}

tl_tensor *tl_owned_alias(const tl_tensor *source, const tl_layout *layout)
{
    tl_tensor *alias =
        source ? owned_tensor_on(tl_retain(source->storage), source->dtype, layout) : NULL;
    if (alias && source->counter)
        alias->counter = tl_retain(source->counter);
    return alias;
}

tl_tensor *tl_alias(const tl_tensor *source, const tl_layout *layout)
{
    return tl_scope_adopt(tl_owned_alias(source, layout));
}

tl_tensor *tl_with_own_version(tl_tensor *tensor, int64_t count)
{
    static const tl_object_type counter_type = {0};
    tl_version_counter *counter =
        tensor ? tl_object_allocate(&counter_type, sizeof *counter) : NULL;
    if (!counter)
        return NULL;
    atomic_init(&counter->count, count);
    tl_release(tensor->counter);
    tensor->counter = counter;
    return tensor;
}

TL_INLINE tl_tensor *new_number(tl_dtype dtype, const void *value)
{
    size_t bytes = tl_element_bytes(dtype);
    tl_tensor *number = tensor_on(tl_storage_new(&tl_cpu_device, bytes), dtype, &no_dims);
    void *element;
    if (!number || tl_access_storage(number->storage, TL_ACCESS_WRITE, &element))
        return NULL;
    number->is_number = true;
    number->storage->is_inference = false;
    memcpy(element, value, bytes);
    return number;
}

tl_operand *tl_number(double value)
{
    return new_number(TL_F64, &value);
}

tl_operand *tl_integer(int64_t value)
{
    return new_number(TL_I64, &value);
}

tl_operand *tl_boolean(bool value)
{
    return new_number(TL_BOOL, &(uint8_t){value});
}

tl_tensor *tl_from_values(const void *values, tl_dtype dtype, tl_ints shape)
{
    TL_OPERATOR("from_values");
    tl_tensor *tensor = tl_new_tensor(&tl_cpu_device, dtype, shape, NULL);
    if (!tensor || tensor->numel == 0)
        return TL_RESULT(tensor);
    if (!values)
        return tl_fail_null(TL_ERR_TYPE, "shape %s needs values, but got NULL",
                            tl_ints_string(shape).text);
    void *elements;
    if (tl_access_storage(tensor->storage, TL_ACCESS_WRITE, &elements))
        return NULL;
    memcpy(elements, values, tensor->storage->bytes);
    return TL_RESULT(tensor);
}

/* Sets the layout of borrowed memory, and the number of elements from its lowest to its highest. */
static tl_status borrowed_layout(const void *first, tl_dtype dtype, tl_ints shape, tl_ints strides,
                                 tl_layout *layout, int64_t *extent)
{
    TL_TRY(check_dtype_and_shape(dtype, shape, extent));
    set_row_major(layout, shape);
    TL_TRY(tl_check_ints(strides, "the list of strides"));
    if (strides.count != 0 && strides.count != shape.count)
        return tl_fail(TL_ERR_SHAPE, "shape %s needs one stride for each dimension, but got %s",
                       tl_ints_string(shape).text, tl_ints_string(strides).text);
    if (*extent == 0)
        return TL_OK;
    if (!first || (uintptr_t)first % tl_dtype_size(dtype) != 0)
        return tl_fail(TL_ERR_VALUE, "address %p is null or not aligned for %s", first,
                       tl_dtype_name(dtype));

    const int64_t limit = INT64_MAX / 64; /* leaves room to count in bytes and step past an end */
    bool fits = true;
    for (int i = 0; i < strides.count; i++) {
        layout->strides[i] = strides.values[i];
        fits &= strides.values[i] > -limit && strides.values[i] < limit;
    }
    int64_t lowest, highest;
    if (!fits || !tl_reach(layout, &lowest, &highest) || lowest < -limit || highest > limit)
        return tl_fail(TL_ERR_SHAPE, "shape %s with strides %s spans more than 64 bits can count",
                       tl_ints_string(shape).text, tl_ints_string(strides).text);
    uintptr_t address = (uintptr_t)first, size = tl_dtype_size(dtype);
    if ((uintptr_t)-lowest * size >= address || (uintptr_t)(highest + 1) * size > ~address)
        return tl_fail(TL_ERR_VALUE, "shape %s with strides %s at %p leaves the range of addresses",
                       tl_ints_string(shape).text, tl_ints_string(strides).text, first);
    layout->offset = -lowest;
    *extent = highest - lowest + 1;
    return TL_OK;
}

tl_tensor *tl_from_memory(void *first, tl_dtype dtype, tl_ints shape,
                          const tl_memory_options *options)
{
    TL_OPERATOR("from_memory");
    tl_memory_options given = options ? *options : (tl_memory_options){0};
    tl_layout layout;
    int64_t extent = 0;
    if (borrowed_layout(first, dtype, shape, given.strides, &layout, &extent)) {
        tl_payload_destroy(given.owner);
        return NULL;
    }
    size_t size = tl_dtype_size(dtype);
    char *start = extent ? (char *)first - (size_t)layout.offset * size : NULL;
    tl_storage *storage = tl_storage_borrow(start, (size_t)extent * size, given.owner);
    if (storage)
        storage->is_read_only = given.read_only;
    return TL_RESULT(tensor_on(storage, dtype, &layout));
}

bool tl_report_missing(const tl_tensor *tensor)
{
    if (tensor == TL_NONE)
        tl_fail(TL_ERR_TYPE, "a required tensor is absent");
    else
        tl_failure();
    return false;
}

bool tl_list_present(tl_tensors tensors)
{
    if (tensors.count < 0 || (tensors.count > 0 && !tensors.items))
        return tl_report_missing(NULL);
    return tl_all_present(tensors);
}

typedef struct {
    tl_object object;
    int count;
    tl_tensor *items[];
} tensor_list;

static void list_references(void *self, tl_reference_visitor *visit, void *context)
{
    tensor_list *list = self;
    for (int i = 0; i < list->count; i++)
        visit(list->items[i], context);
}

tl_tensor **tl_list_new(int64_t count)
{
    static const tl_object_type list_type = {.references = list_references};
    if (count > INT_MAX)
        return tl_fail_null(TL_ERR_SHAPE, "%" PRId64 " results are too many for one list", count);
    tensor_list *list = tl_object_new(&list_type, sizeof *list + (size_t)count * sizeof(void *));
    if (list)
        list->count = (int)count;
    return tl_scope_adopt(list) ? list->items : NULL;
}

void *tl_list_handle(tl_tensor **list)
{
    return list ? (char *)list - offsetof(tensor_list, items) : NULL;
}

tl_tensors tl_call_keep_list(tl_call *call, tl_tensor **list)
{
    if (!list)
        return TL_FAILED_LIST;
    tensor_list *owner = tl_list_handle(list);
    for (int i = 0; i < owner->count; i++)
        if (!list[i])
            return TL_FAILED_LIST;
    return tl_call_keep(call, owner) ? (tl_tensors){list, owner->count} : TL_FAILED_LIST;
}

tl_selection tl_call_keep_selection(tl_call *call, tl_tensor *values, tl_tensor *indices)
{
    bool kept = values && indices && tl_call_keep(call, values) && tl_call_keep(call, indices);
    return kept ? (tl_selection){values, indices} : (tl_selection){NULL, NULL};
}
