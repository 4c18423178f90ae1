#include "tensor/dependants.h"

/* The tree is a treap: sorted by where the ranges begin, and a heap of hashed addresses. */
static bool precedes(const tl_dependant *a, const tl_dependant *b)
{
    return a->range.begin != b->range.begin ? a->range.begin < b->range.begin
                                            : (uintptr_t)a < (uintptr_t)b;
}

static uint64_t priority(const tl_dependant *dependant)
{
    const uint64_t odd = 0x9e3779b97f4a7c15;
    uint64_t bits = (uintptr_t)dependant * odd;
    return (bits ^ bits >> 32) * odd;
}

static tl_dependant *with_children(tl_dependant *top, tl_dependant *left, tl_dependant *right)
{
    top->left = left;
    top->right = right;
    top->furthest_end = tl_imax(
        top->range.end, tl_imax(left ? left->furthest_end : 0, right ? right->furthest_end : 0));
    return top;
}

/* All of `left` precedes all of `right`. */
static tl_dependant *joined(tl_dependant *left, tl_dependant *right)
{
    if (!left || !right)
        return left ? left : right;
    return priority(left) > priority(right)
               ? with_children(left, left->left, joined(left->right, right))
               : with_children(right, joined(left, right->left), right->right);
}

static tl_dependant *inserted(tl_dependant *top, tl_dependant *added)
{
    if (!top)
        return with_children(added, NULL, NULL);
    if (precedes(added, top)) {
        tl_dependant *left = inserted(top->left, added);
        return priority(left) > priority(top)
                   ? with_children(left, left->left, with_children(top, left->right, top->right))
                   : with_children(top, left, top->right);
    }
    tl_dependant *right = inserted(top->right, added);
    return priority(right) > priority(top)
               ? with_children(right, with_children(top, top->left, right->left), right->right)
               : with_children(top, top->left, right);
}

static tl_dependant *without(tl_dependant *top, const tl_dependant *gone)
{
    if (!top || top == gone)
        return top ? joined(top->left, top->right) : NULL;
    return precedes(gone, top) ? with_children(top, without(top->left, gone), top->right)
                               : with_children(top, top->left, without(top->right, gone));
}

void tl_start_depending(tl_dependant *dependant, const tl_tensor *elements)
{
    if (elements->numel == 0)
        return;
    tl_storage *storage = dependant->storage = elements->storage;
    dependant->range = tl_byte_range_of(elements);
    tl_lock_acquire(&storage->lock);
    atomic_store_explicit(&storage->dependants, inserted(storage->dependants, dependant),
                          memory_order_release);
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
    atomic_store_explicit(&storage->dependants, without(storage->dependants, dependant),
                          memory_order_release);
    if (dependant->kind->is_deferred_read)
        storage->state -= TL_STORAGE_DEFERRED_READ;
    dependant->storage = NULL;
    tl_lock_release(&storage->lock);
}

/* Adds to the `count` that are in `found`, and returns how many there are then. */
static int collect(tl_dependant *top, tl_byte_range range, const tl_write *write,
                   tl_dependant **found, int count)
{
    for (; top && top->furthest_end > range.begin; top = top->right) {
        count = collect(top->left, range, write, found, count);
        if (count == TL_DEPENDANT_BATCH || top->range.begin >= range.end)
            break;
        if (range.begin < top->range.end && (write || top->kind->is_deferred_read) &&
            top->kind->is_affected(top, write) && tl_try_retain(top))
            found[count++] = top;
    }
    return count;
}

int tl_find_affected(tl_storage *storage, const tl_write *write, tl_dependant **found)
{
    tl_byte_range range = !write || write->is_recorded ? (tl_byte_range){0, INT64_MAX}
                                                       : tl_byte_range_of(write->target);
    tl_lock_acquire(&storage->lock);
    int count = collect(storage->dependants, range, write, found, 0);
    tl_lock_release(&storage->lock);
    return count;
}

/* Settling runs kernels and finalizers, so it happens outside the lock. */
static tl_status settle(tl_storage *storage, tl_write *write)
{
    TL_OPERATOR(NULL);
    tl_status status = TL_OK;
    tl_dependant *found[TL_DEPENDANT_BATCH];
    for (int count; status == TL_OK && (count = tl_find_affected(storage, write, found)) > 0;) {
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
