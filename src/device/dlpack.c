#include "device/dlpack.h"

#include <stdio.h>
#include <string.h>

#include <tallow/device.h>

#include "base/memory.h"
#include "tensor/tensor.h"

static const char cuda_prefix[] = "cuda:";

static const uint8_t type_codes[TL_DTYPE_COUNT] = {
    [TL_BOOL] = TL_DL_BOOL, [TL_U8] = TL_DL_UINT,     [TL_I8] = TL_DL_INT,
    [TL_I16] = TL_DL_INT,   [TL_I32] = TL_DL_INT,     [TL_I64] = TL_DL_INT,
    [TL_F16] = TL_DL_FLOAT, [TL_BF16] = TL_DL_BFLOAT, [TL_F32] = TL_DL_FLOAT,
    [TL_F64] = TL_DL_FLOAT, [TL_U16] = TL_DL_UINT,    [TL_U32] = TL_DL_UINT,
    [TL_U64] = TL_DL_UINT,
};

/* Holds the storage and not the tensor, whose contents may be swapped meanwhile. */
typedef struct {
    union {
        struct DLManagedTensorVersioned versioned;
        struct DLManagedTensor legacy;
    };
    tl_storage *storage;
    tl_layout layout;
} loan;

static void end_loan(loan *lent)
{
    tl_release(lent->storage);
    tl_free(lent);
}

static void delete_versioned(struct DLManagedTensorVersioned *self)
{
    end_loan(self->context);
}

static void delete_legacy(struct DLManagedTensor *self)
{
    end_loan(self->context);
}

static loan *begin_loan(const tl_tensor *input, tl_dl_tensor *description)
{
    if (!TL_PRESENT((tl_tensor *)input))
        return NULL;
    const tl_device *device = input->storage->device;
    bool is_cuda = strncmp(device->name, cuda_prefix, strlen(cuda_prefix)) == 0;
    if (device != &tl_cpu_device && !is_cuda)
        return tl_fail_null(TL_ERR_DEVICE, "DLPack has no code for the device %s", device->name);
    void *first;
    loan *lent =
        tl_access_elements(input, TL_ACCESS_EXPOSE, &first) ? NULL : tl_allocate(sizeof *lent);
    if (!lent)
        return NULL;
    lent->storage = tl_retain(input->storage);
    lent->layout = input->layout;
    *description = (tl_dl_tensor){
        .data = input->numel ? first : NULL,
        .device_type = is_cuda ? TL_DL_CUDA : TL_DL_CPU,
        .device_id = is_cuda ? tl_device_index(device) : 0,
        .ndim = input->layout.ndim,
        .code = type_codes[input->dtype],
        .bits = (uint8_t)(8 * tl_dtype_size(input->dtype)),
        .lanes = 1,
        .shape = lent->layout.shape,
        .strides = lent->layout.strides,
    };
    return lent;
}

struct DLManagedTensorVersioned *tl_to_dlpack(const tl_tensor *input, bool is_copy)
{
    TL_OPERATOR("to_dlpack");
    tl_dl_tensor description;
    loan *lent = begin_loan(input, &description);
    if (!lent)
        return NULL;
    lent->versioned = (struct DLManagedTensorVersioned){
        .major = 1,
        .context = lent,
        .deleter = delete_versioned,
        .flags = (tl_is_read_only(input) ? TL_DL_READ_ONLY : 0U) | (is_copy ? TL_DL_IS_COPY : 0U),
        .tensor = description,
    };
    return &lent->versioned;
}

struct DLManagedTensor *tl_to_legacy_dlpack(const tl_tensor *input)
{
    TL_OPERATOR("to_dlpack");
    if (tl_is_read_only(input))
        return tl_fail_null(TL_ERR_VALUE, "the tensor is read-only, which only DLPack 1.0 and "
                                          "later can say");
    tl_dl_tensor description;
    loan *lent = begin_loan(input, &description);
    if (!lent)
        return NULL;
    lent->legacy = (struct DLManagedTensor){description, lent, delete_legacy};
    return &lent->legacy;
}

void tl_delete_dlpack(struct DLManagedTensorVersioned *managed)
{
    if (managed && managed->deleter)
        managed->deleter(managed);
}

void tl_delete_legacy_dlpack(struct DLManagedTensor *managed)
{
    if (managed && managed->deleter)
        managed->deleter(managed);
}

static void destroy_versioned(void *managed)
{
    tl_delete_dlpack(managed);
}

static void destroy_legacy(void *managed)
{
    tl_delete_legacy_dlpack(managed);
}

static tl_dtype dtype_described(const tl_dl_tensor *lent)
{
    for (tl_dtype dtype = TL_BOOL; tl_is_dtype(dtype); dtype++)
        if (lent->code == type_codes[dtype] && lent->bits == 8 * tl_dtype_size(dtype) &&
            lent->lanes == 1)
            return dtype;
    tl_fail(TL_ERR_UNSUPPORTED,
            "tallow has no dtype for DLPack's code %d with %d bits and %d lanes", lent->code,
            lent->bits, lent->lanes);
    return TL_DTYPE_AUTO;
}

static const tl_device *device_described(const tl_dl_tensor *lent)
{
    if (lent->device_type == TL_DL_CPU || lent->device_type == TL_DL_PINNED)
        return &tl_cpu_device;
    if (lent->device_type != TL_DL_CUDA)
        return tl_fail_null(TL_ERR_UNSUPPORTED, "tallow has no device for DLPack's type %d",
                            lent->device_type);
    char name[32];
    snprintf(name, sizeof name, "%s%d", cuda_prefix, lent->device_id);
    return tl_device_named(name);
}

static tl_tensor *give_up(tl_payload owner)
{
    tl_payload_destroy(owner);
    return NULL;
}

static tl_tensor *borrow(const tl_dl_tensor *lent, bool is_read_only, tl_payload owner)
{
    tl_dtype dtype = dtype_described(lent);
    const tl_device *device = dtype ? device_described(lent) : NULL;
    if (!device)
        return give_up(owner);
    if (lent->byte_offset > UINTPTR_MAX - (uintptr_t)lent->data) {
        tl_fail(TL_ERR_VALUE, "a byte offset of %" PRIu64 " from %p passes the last address",
                lent->byte_offset, lent->data);
        return give_up(owner);
    }
    tl_memory_options options = {.strides = {lent->strides, lent->strides ? lent->ndim : 0},
                                 .owner = owner,
                                 .read_only = is_read_only};
    char *first = lent->data ? (char *)lent->data + lent->byte_offset : NULL;
    return tl_from_device_memory(device, first, dtype, (tl_ints){lent->shape, lent->ndim},
                                 &options);
}

tl_tensor *tl_from_dlpack(struct DLManagedTensorVersioned *managed, const tl_payload *owner)
{
    TL_OPERATOR("from_dlpack");
    tl_payload keeper = owner ? *owner : (tl_payload){managed, destroy_versioned};
    if (managed && managed->major == 1)
        return TL_RESULT(borrow(&managed->tensor, managed->flags & TL_DL_READ_ONLY, keeper));
    if (managed)
        tl_fail(TL_ERR_UNSUPPORTED, "got DLPack %u.%u, but tallow reads 1.x", managed->major,
                managed->minor);
    else
        tl_failure();
    return give_up(keeper);
}

tl_tensor *tl_from_legacy_dlpack(struct DLManagedTensor *managed, const tl_payload *owner)
{
    TL_OPERATOR("from_dlpack");
    tl_payload keeper = owner ? *owner : (tl_payload){managed, destroy_legacy};
    if (managed)
        return TL_RESULT(borrow(&managed->tensor, false, keeper));
    tl_failure();
    return give_up(keeper);
}
