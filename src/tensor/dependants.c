#include "tensor/dependants.h"

static bool intersect(tl_byte_range a, tl_byte_range b)
{
    return a.begin < b.end && b.begin < a.end;
}

void tl_start_depending(tl_dependant *dependant, const tl_tensor *elements)
{
    if (elements->numel == 0)
        return;
    tl_storage *storage = dependant->storage = elements->storage;
    tl_byte_range range = dependant->range = tl_byte_range_of(elements);
    tl_lock_acquire(&storage->lock);
    dependant->previous = NULL;
    dependant->next = storage->dependants;
    if (dependant->next) {
        dependant->next->previous = dependant;
        range.begin = tl_imin(range.begin, storage->depended_on.begin);
        range.end = tl_imax(range.end, storage->depended_on.end);
    }
    storage->depended_on = range;
    atomic_store_explicit(&storage->dependants, dependant, memory_order_release);
    if (dependant->kind->is_deferred_read)
        storage->state += TL_STORAGE_DEFERRED_READ;
    tl_lock_release(&storage->lock);
}

void tl_stop_depending(tl_dependant *dependant)
{
    tl_storage *storage = dependant->storage;
    if (!storage)
        return;
    tl_lock_acquire(&storage->lock);
    if (dependant->next)
        dependant->next->previous = dependant->previous;
    if (dependant->previous)
        dependant->previous->next = dependant->next;
    else
        atomic_store_explicit(&storage->dependants, dependant->next, memory_order_release);
    if (dependant->kind->is_deferred_read)
        storage->state -= TL_STORAGE_DEFERRED_READ;
    dependant->storage = NULL;
    tl_lock_release(&storage->lock);
}

enum { BATCH = 64 };

/* Gives the caller references to up to BATCH dependants that the write affects. */
static int find_affected(tl_storage *storage, const tl_write *write, tl_dependant **found)
{
    tl_byte_range range = !write || write->is_recorded ? (tl_byte_range){0, INT64_MAX}
                                                       : tl_byte_range_of(write->target);
    int count = 0;
    tl_lock_acquire(&storage->lock);
    tl_dependant *each = intersect(range, storage->depended_on) ? storage->dependants : NULL;
    for (; each && count < BATCH; each = each->next)
        if (intersect(range, each->range) && (write || each->kind->is_deferred_read) &&
            each->kind->is_affected(each, write) && tl_try_retain(each))
            found[count++] = each;
    tl_lock_release(&storage->lock);
    return count;
}

/* Settling runs kernels and finalizers, so it happens outside the lock. */
static tl_status settle(tl_storage *storage, tl_write *write)
{
    TL_OPERATOR(NULL);
    tl_status status = TL_OK;
    tl_dependant *found[BATCH];
    for (int count; status == TL_OK && (count = find_affected(storage, write, found)) > 0;) {
        for (int i = 0; i < count; i++) {
            if (status == TL_OK)
                status = found[i]->kind->settle(found[i], write);
            tl_release(found[i]);
        }
    }
    return status;
}

tl_status tl_settle_dependants(tl_write *write)
{
    return settle(write->target->storage, write);
}

tl_status tl_settle_deferred_reads(tl_storage *storage)
{
    return settle(storage, NULL);
}
