#include <tallow/storage.h>

#include "tensor/tensor.h"

static tl_status layout_within(const tl_storage *storage, tl_dtype dtype, tl_ints shape,
                               tl_ints strides, int64_t offset, tl_layout *layout)
{
    if (!tl_is_dtype(dtype))
        return tl_fail(TL_ERR_TYPE, "%d is not a dtype", (int)dtype);
    int64_t numel = 0;
    TL_TRY(tl_check_shape(shape, &numel));
    TL_TRY(tl_check_ints(strides, "the list of strides"));
    if (strides.count != shape.count)
        return tl_fail(TL_ERR_SHAPE, "shape %s needs one stride for each dimension, but got %s",
                       tl_ints_string(shape).text, tl_ints_string(strides).text);
    size_t size = tl_dtype_size(dtype);
    if (numel && (uintptr_t)tl_exposed_address(storage) % size)
        return tl_fail(TL_ERR_VALUE, "the storage at %p is not aligned for %s",
                       tl_exposed_address(storage), tl_dtype_name(dtype));

    /* Strides and offsets that reach no element are multiplied by sizes all the same. */
    const int64_t limit = INT64_MAX / 64;
    bool fits = offset >= 0 && offset < limit;
    *layout = (tl_layout){.ndim = shape.count, .offset = offset};
    for (int i = 0; i < shape.count; i++) {
        layout->shape[i] = shape.values[i];
        layout->strides[i] = strides.values[i];
        int64_t span;
        fits &= !__builtin_mul_overflow(strides.values[i], tl_imax(shape.values[i], 1), &span) &&
                span > -limit && span < limit;
    }
    int64_t lowest, highest, count = (int64_t)(storage->bytes / size);
    if (fits && (!numel || (tl_reach(layout, &lowest, &highest) && lowest >= 0 && highest < count)))
        return TL_OK;
    return tl_fail(TL_ERR_SHAPE,
                   "shape %s with strides %s from offset %" PRId64
                   " reaches outside a storage of %" PRId64 " %s elements",
                   tl_ints_string(shape).text, tl_ints_string(strides).text, offset, count,
                   tl_dtype_name(dtype));
}

static tl_tensor *alias_as(const tl_tensor *source, tl_dtype dtype, const tl_layout *layout)
{
    tl_tensor *alias = tl_with_own_version(tl_alias(source, layout), 0);
    if (alias)
        alias->dtype = dtype;
    return alias;
}

tl_tensor *tl_from_storage(const tl_tensor *source, tl_dtype dtype, tl_ints shape, tl_ints strides,
                           int64_t offset)
{
    TL_OPERATOR("from_storage");
    tl_layout layout;
    if (!TL_PRESENT((tl_tensor *)source) ||
        layout_within(source->storage, dtype, shape, strides, offset, &layout))
        return NULL;
    return TL_RESULT(alias_as(source, dtype, &layout));
}

tl_tensor *tl_storage_bytes(const tl_tensor *input)
{
    TL_OPERATOR("storage_bytes");
    if (!TL_PRESENT((tl_tensor *)input))
        return NULL;
    tl_layout layout = {.ndim = 1, .shape = {(int64_t)input->storage->bytes}, .strides = {1}};
    return TL_RESULT(alias_as(input, TL_U8, &layout));
}

static tl_status check_move(tl_tensor *input, const void *memory)
{
    if (!TL_PRESENT(input))
        return tl_failure();
    if (input->storage->device != &tl_cpu_device)
        return tl_fail(TL_ERR_DEVICE, "the storage is on %s, but must be on the CPU",
                       input->storage->device->name);
    if (!memory || (uintptr_t)memory % sizeof(int64_t))
        return tl_fail(TL_ERR_VALUE, "address %p is null or not aligned to 8 bytes", memory);
    return TL_OK;
}

tl_status tl_move_storage(tl_tensor *input, void *memory, tl_payload owner)
{
    TL_OPERATOR("move_storage");
    if (check_move(input, memory) == TL_OK)
        return tl_relocate_storage(input->storage, memory, owner);
    tl_payload_destroy(owner);
    return tl_failure();
}
