#include "tensor/storage.h"

#include <string.h>

#include "base/thread.h"

/* Up to this size the bytes share the storage's own allocation. */
enum { MAX_INLINE_BYTES = 768 };

const tl_device tl_cpu_device = {.name = "cpu", .index = -1};

static void finalize_storage(void *self)
{
    tl_storage *storage = self;
    if (storage->device == &tl_cpu_device && storage->buffer.block)
        tl_buffer_release(&storage->buffer);
    else if (storage->device != &tl_cpu_device && storage->buffer.data && !storage->is_borrowed)
        storage->device->release(storage->device, &storage->buffer);
}

static void storage_references(void *self, tl_reference_visitor *visit, void *context)
{
    tl_storage *storage = self;
    if (storage->lender)
        visit(storage->lender, context);
}

static const tl_object_type storage_type = {finalize_storage, storage_references};

static tl_storage *blank_storage(const tl_device *device, size_t bytes, size_t inline_bytes)
{
    tl_storage *storage = tl_object_allocate(&storage_type, sizeof *storage + inline_bytes);
    if (!storage)
        return NULL;
    /* Copied from a constant, since GCC would clear it with `rep stos`, which is slow to start. */
    static const tl_storage blank = {.object = {.count = 1, .type = &storage_type}};
    memcpy(storage, &blank, sizeof blank);
    storage->device = device;
    storage->bytes = bytes;
    storage->is_inference = tl_this_thread()->is_inference;
    return storage;
}

tl_storage *tl_storage_new(const tl_device *device, size_t bytes)
{
    bool is_inline =
        device == &tl_cpu_device && bytes <= MAX_INLINE_BYTES && !tl_buffers_are_fenced();
    tl_storage *storage = blank_storage(device, bytes, is_inline ? bytes : 0);
    if (!storage)
        return NULL;
    if (is_inline) {
        storage->buffer.data = storage + 1;
        return storage;
    }
    tl_status status = device == &tl_cpu_device ? tl_buffer_acquire(&storage->buffer, bytes)
                                                : device->acquire(device, &storage->buffer, bytes);
    if (status == TL_OK)
        return storage;
    tl_release(storage);
    return NULL;
}

tl_storage *tl_storage_borrow(void *start, size_t bytes, tl_payload owner)
{
    tl_boxed_payload *lender = tl_boxed_payload_new(owner);
    tl_storage *storage = lender ? blank_storage(&tl_cpu_device, bytes, 0) : NULL;
    if (!storage) {
        tl_release(lender);
        return NULL;
    }
    storage->buffer.data = start ? start : storage + 1;
    storage->lender = lender;
    storage->is_borrowed = true;
    return storage;
}
