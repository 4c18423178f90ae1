#define TL_IMPLEMENTS_STORAGE
#include "tensor/storage.h"

#include <string.h>

#include "base/memory.h"
#include "tensor/dependants.h"
#include "tensor/eviction.h"
#include "tensor/meta.h"
#include "tensor/resting.h"

/* Up to this size the bytes share the storage's own allocation. */
enum { MAX_INLINE_BYTES = 768 };

/* Where they start, which keeps the alignment that malloc gives. */
enum { INLINE_OFFSET = (sizeof(tl_storage) + 15) / 16 * 16 };

const tl_device tl_cpu_device = {.name = "cpu", .index = -1, .recomputes = true};

static void finalize_storage(void *self)
{
    tl_storage *storage = self;
    tl_buffer *buffer = &storage->private_buffer;
    if (storage->pending)
        tl_free_pending(storage->pending);
    if (storage->derived)
        tl_release(storage->derived);
    if (storage->device == &tl_cpu_device && buffer->block)
        tl_buffer_release(buffer);
    else if (storage->device != &tl_cpu_device && buffer->data && !storage->is_borrowed)
        storage->device->release(storage->device, buffer);
}

static void storage_references(void *self, tl_reference_visitor *visit, void *context)
{
    tl_storage *storage = self;
    if (storage->lender)
        visit(storage->lender, context);
    if (storage->resting)
        visit(storage->resting, context);
}

static const tl_object_type storage_type = {finalize_storage, storage_references};

static inline tl_storage *blank_storage(const tl_device *device, size_t bytes, size_t inline_bytes)
{
    tl_storage *storage = tl_object_allocate(&storage_type, INLINE_OFFSET + inline_bytes);
    if (!storage)
        return NULL;
    /* In two parts: GCC clears over 80 bytes by `rep stos`, which is slow to start. */
    size_t first = offsetof(tl_storage, private_buffer), second = offsetof(tl_storage, version);
    memset((char *)storage + first, 0, second - first);
    memset((char *)storage + second, 0, sizeof *storage - second);
    storage->device = device;
    storage->bytes = bytes;
    bool may_rest = device != &tl_cpu_device || bytes > MAX_INLINE_BYTES;
    atomic_init(&storage->state, may_rest ? TL_STORAGE_UNTOUCHED : 0);
    storage->is_inference = tl_this_thread()->is_inference;
    return storage;
}

static tl_status acquire_buffer(tl_storage *storage)
{
    const tl_device *device = storage->device;
    return device == &tl_cpu_device
               ? tl_buffer_acquire(&storage->private_buffer, storage->bytes)
               : device->acquire(device, &storage->private_buffer, storage->bytes);
}

tl_storage *tl_storage_new(const tl_device *device, size_t bytes)
{
    bool is_inline =
        device == &tl_cpu_device && bytes <= MAX_INLINE_BYTES && !tl_buffers_are_fenced();
    tl_storage *storage = blank_storage(device, bytes, is_inline ? bytes : 0);
    if (!storage)
        return NULL;
    if (is_inline) {
        storage->private_buffer.data = (char *)storage + INLINE_OFFSET;
        return storage;
    }
    if (acquire_buffer(storage) == TL_OK)
        return storage;
    tl_release(storage);
    return NULL;
}

tl_storage *tl_storage_new_unallocated(const tl_device *device, size_t bytes)
{
    tl_storage *storage = blank_storage(device, bytes, 0);
    if (storage)
        storage->state |= TL_STORAGE_UNALLOCATED;
    return storage;
}

tl_storage *tl_storage_borrow(void *start, size_t bytes, tl_payload owner)
{
    tl_boxed_payload *lender = tl_boxed_payload_new(owner);
    tl_storage *storage = lender ? blank_storage(&tl_cpu_device, bytes, 0) : NULL;
    if (!storage) {
        tl_release(lender);
        return NULL;
    }
    storage->private_buffer.data = start ? start : (char *)storage + INLINE_OFFSET;
    atomic_init(&storage->state, TL_STORAGE_EXPOSED);
    storage->lender = lender;
    storage->is_borrowed = true;
    return storage;
}

static void move_buffer(tl_storage *to, tl_storage *from)
{
    to->private_buffer = from->private_buffer;
    from->private_buffer = (tl_buffer){0};
}

bool tl_can_give_contents(const tl_storage *storage)
{
    return tl_is_allocated(storage) && !tl_is_exposed(storage) && !storage->is_borrowed &&
           (storage->device != &tl_cpu_device || storage->private_buffer.block);
}

void tl_move_contents(tl_storage *to, tl_storage *from)
{
    move_buffer(to, from);
    to->resting = from->resting;
    from->resting = NULL;
    if (to->resting)
        to->state |= TL_STORAGE_RESTING;
    to->state &= ~(unsigned)(TL_STORAGE_UNALLOCATED | TL_STORAGE_UNTOUCHED);
}

void tl_drop_buffer(tl_storage *storage)
{
    storage->state |= TL_STORAGE_UNALLOCATED;
    tl_buffer buffer = storage->private_buffer;
    storage->private_buffer = (tl_buffer){0};
    if (storage->device == &tl_cpu_device)
        tl_buffer_release(&buffer);
    else
        storage->device->release(storage->device, &buffer);
}

/* Values are computed in a second storage, whose contents this one then takes. So a failure, or a
 * fork on another thread, leaves it as it was. */
static tl_status take_contents(tl_storage *storage, tl_tensor *values)
{
    tl_resting *resting = NULL;
    void *start;
    TL_TRY(values ? tl_find_resting(values->storage, &resting) : tl_failure());
    if (!resting) {
        TL_TRY(tl_access_storage(values->storage, TL_ACCESS_READ, &start));
        move_buffer(storage, values->storage);
    }
    tl_release(storage->resting);
    storage->resting = resting;
    if (resting)
        storage->state |= TL_STORAGE_RESTING;
    return TL_OK;
}

static tl_status materialise(tl_storage *storage)
{
    TL_OPERATOR(NULL);
    return take_contents(storage, tl_compute_pending(storage->pending));
}

static tl_status restore(tl_storage *storage)
{
    TL_OPERATOR(NULL);
    TL_TRY(take_contents(storage, tl_restored_values(storage->resting)));
    storage->state &= ~(unsigned)TL_STORAGE_RESTING;
    return TL_OK;
}

/* Gives the storage its buffer. With `resting`, it only finds where the contents are. */
static tl_status make_ready(tl_storage *storage, tl_resting **resting)
{
    tl_status status = TL_OK;
    tl_pending *computed = NULL;
    tl_lock_acquire(&storage->allocation_lock);
    if (!tl_is_allocated(storage))
        status = storage->pending ? materialise(storage) : acquire_buffer(storage);
    if (status == TL_OK) {
        storage->state &=
            ~(unsigned)(TL_STORAGE_UNALLOCATED | TL_STORAGE_UNTOUCHED | TL_STORAGE_EVICTABLE);
        computed = storage->pending;
        storage->pending = NULL;
        if (resting)
            *resting = tl_retain(storage->resting);
        else if (storage->resting)
            status = restore(storage);
    }
    tl_lock_release(&storage->allocation_lock);
    if (computed)
        tl_free_pending(computed); /* releasing its inputs may run the user's finalizers */
    return status;
}

tl_status tl_prepare_write(tl_storage *storage)
{
    if (storage->state >= TL_STORAGE_DEFERRED_READ)
        TL_TRY(tl_settle_deferred_reads(storage));
    tl_cancel_eviction(storage);
    tl_advance_epoch(storage);
    return TL_OK;
}

tl_status tl_prepare_access(tl_storage *storage, tl_access access)
{
    if (access == TL_ACCESS_EXPOSE && tl_is_meta_device(storage->device))
        return tl_refuse_meta();
    if (storage->state & TL_STORAGE_NOT_READY)
        TL_TRY(make_ready(storage, NULL));
    if (access == TL_ACCESS_READ)
        return TL_OK;
    /* Marked first, so that a read which is deferred meanwhile sees the mark and runs at once. */
    if (access == TL_ACCESS_EXPOSE)
        storage->state |= TL_STORAGE_EXPOSED;
    return tl_prepare_write(storage);
}

void tl_start_resting(tl_storage *storage, tl_resting *resting)
{
    tl_storage *home = resting->values->storage;
    tl_lock_acquire(&storage->allocation_lock);
    if (storage->state & TL_STORAGE_UNTOUCHED && !storage->pending) {
        home->state = storage->state & TL_STORAGE_UNALLOCATED;
        move_buffer(home, storage);
        storage->resting = tl_retain(resting);
        storage->state |= TL_STORAGE_RESTING;
        storage->state &= ~(unsigned)(TL_STORAGE_UNALLOCATED | TL_STORAGE_UNTOUCHED);
    }
    tl_lock_release(&storage->allocation_lock);
}

tl_status tl_find_resting(tl_storage *storage, tl_resting **resting)
{
    *resting = NULL;
    return storage->state & TL_STORAGE_NOT_READY ? make_ready(storage, resting) : TL_OK;
}

bool tl_is_still_resting(tl_storage *storage)
{
    tl_lock_acquire(&storage->allocation_lock);
    bool is_resting = storage->resting != NULL;
    tl_lock_release(&storage->allocation_lock);
    return is_resting;
}

/* Writers only clear a flag, and only if it is set, which spares them an atomic increment. */
int64_t tl_content_epoch(tl_storage *storage)
{
    static atomic_llong latest;
    tl_lock_acquire(&storage->lock);
    unsigned state = atomic_fetch_or(&storage->state, TL_STORAGE_EPOCH_IS_CURRENT);
    if (!(state & TL_STORAGE_EPOCH_IS_CURRENT) || state & TL_STORAGE_EXPOSED)
        storage->epoch = atomic_fetch_add(&latest, 1) + 1;
    int64_t epoch = storage->epoch;
    tl_lock_release(&storage->lock);
    return epoch;
}

/* What a relocated storage owns: its new memory, and perhaps still its old. */
typedef struct {
    tl_payload owner;
    tl_buffer old_buffer;
    tl_boxed_payload *old_lender;
} relocation;

static void release_old_memory(relocation *moved)
{
    if (moved->old_buffer.block)
        tl_buffer_release(&moved->old_buffer);
    tl_release(moved->old_lender);
    moved->old_lender = NULL;
}

static void destroy_relocation(void *data)
{
    relocation *moved = data;
    release_old_memory(moved);
    tl_payload_destroy(moved->owner);
    tl_free(moved);
}

tl_status tl_relocate_storage(tl_storage *storage, void *memory, tl_payload owner)
{
    void *start;
    relocation *moved =
        tl_access_storage(storage, TL_ACCESS_EXPOSE, &start) ? NULL : tl_allocate(sizeof *moved);
    if (!moved) {
        tl_payload_destroy(owner);
        return tl_failure();
    }
    *moved = (relocation){.owner = owner};
    tl_boxed_payload *lender = tl_boxed_payload_new((tl_payload){moved, destroy_relocation});
    if (!lender)
        return tl_failure();

    memmove(memory, start, storage->bytes);
    moved->old_buffer = storage->private_buffer;
    moved->old_lender = storage->lender;
    storage->private_buffer = (tl_buffer){.data = memory};
    storage->lender = lender;
    storage->is_borrowed = true;
    if (!tl_is_shared(storage))
        release_old_memory(moved);
    return TL_OK;
}
