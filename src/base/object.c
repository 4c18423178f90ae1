#include "base/object.h"

#include <string.h>

#include "base/memory.h"
#include "base/thread.h"

void *tl_object_new(const tl_object_type *type, size_t bytes)
{
    tl_object *object = tl_object_allocate(type, bytes);
    if (object)
        memset(object + 1, 0, bytes - sizeof *object);
    return object;
}

void *tl_retain(void *handle)
{
    if (tl_exists(handle))
        atomic_fetch_add_explicit(&((tl_object *)handle)->count, 1, memory_order_relaxed);
    return handle;
}

void *tl_try_retain(void *handle)
{
    tl_object *object = handle;
    long long count = object ? atomic_load(&object->count) : 0;
    while (count > 0)
        if (atomic_compare_exchange_weak(&object->count, &count, count + 1))
            return handle;
    return NULL;
}

bool tl_is_shared(const void *handle)
{
    return tl_exists(handle) && atomic_load(&((const tl_object *)handle)->count) > 1;
}

static void drop(void *handle, void *dying_list)
{
    tl_object *object = handle, **dying = dying_list;
    if (tl_exists(object) &&
        atomic_fetch_sub_explicit(&object->count, 1, memory_order_acq_rel) == 1) {
        object->next = *dying;
        *dying = object;
    }
}

void tl_release(void *handle)
{
    tl_object *last = NULL;
    drop(handle, &last);
    if (!last)
        return;

    /* A payload's destructor may release more; that joins the list instead of nesting. */
    tl_thread *thread = tl_this_thread();
    last->next = thread->dying;
    thread->dying = last;
    if (thread->is_freeing)
        return;
    thread->is_freeing = true;
    while (thread->dying) {
        tl_object *object = thread->dying;
        thread->dying = object->next;
        if (object->type->finalize)
            object->type->finalize(object);
        if (object->type->references)
            object->type->references(object, drop, &thread->dying);
        tl_free(object);
    }
    thread->is_freeing = false;
}

static void finalize_box(void *self)
{
    /* The destructor is the user's code: it may call tallow in the middle of one of our calls. */
    tl_error *pending = tl_retain(tl_last_error());
    TL_CALLBACK();
    tl_payload_destroy(((tl_boxed_payload *)self)->payload);
    if (pending)
        tl_restore_error(pending);
    tl_release(pending);
}

static const tl_object_type box_type = {.finalize = finalize_box};

tl_boxed_payload *tl_boxed_payload_new(tl_payload payload)
{
    tl_boxed_payload *box = tl_object_allocate(&box_type, sizeof *box);
    if (box)
        box->payload = payload;
    else
        tl_payload_destroy(payload);
    return box;
}

static void follow_if_sole_owner(void *handle, void *pending_list)
{
    tl_object *object = handle, **pending = pending_list;
    if (tl_exists(object) && !tl_is_shared(object)) {
        object->next = *pending;
        *pending = object;
    }
}

int tl_visit_payloads(void *handle, int (*visit)(tl_payload payload, void *context), void *context)
{
    tl_object *pending = NULL;
    follow_if_sole_owner(handle, &pending);
    while (pending) {
        tl_object *object = pending;
        pending = object->next;
        if (object->type == &box_type) {
            int result = visit(((tl_boxed_payload *)object)->payload, context);
            if (result)
                return result;
        } else if (object->type->references) {
            object->type->references(object, follow_if_sole_owner, &pending);
        }
    }
    return 0;
}
