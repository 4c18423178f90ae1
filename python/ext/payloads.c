#include "payloads.h"

#include <stdatomic.h>

int background_passes;

typedef struct release {
    struct release *next;
    PyObject *object;
} release;

static _Atomic(release *) queued_releases;

void drain_releases(void)
{
    if (!atomic_load_explicit(&queued_releases, memory_order_relaxed))
        return;
    for (release *item = atomic_exchange(&queued_releases, NULL), *next; item; item = next) {
        next = item->next;
        Py_DECREF(item->object);
        free(item);
    }
}

static int drain_when_pending(void *unused)
{
    drain_releases();
    return 0;
}

/* Waiting for the GIL here could deadlock, since the core may hold a lock of its own. */
static void release_object(void *object)
{
    if (holds_gil()) {
        Py_DECREF((PyObject *)object);
        return;
    }
    release *item = Py_IsFinalizing() ? NULL : malloc(sizeof *item);
    if (!item)
        return;
    item->object = object;
    release *earlier = atomic_load(&queued_releases);
    do
        item->next = earlier;
    while (!atomic_compare_exchange_weak(&queued_releases, &earlier, item));
    if (!earlier)
        Py_AddPendingCall(drain_when_pending, NULL);
}

tl_payload payload_of(PyObject *object)
{
    return (tl_payload){object, release_object};
}

PyObject *object_in(tl_payload payload)
{
    return payload.destroy == release_object ? payload.data : NULL;
}

typedef struct {
    visitproc visit;
    void *context;
} traversal;

static int visit_payload(tl_payload payload, void *context)
{
    const traversal *walk = context;
    PyObject *object = object_in(payload);
    return object ? walk->visit(object, walk->context) : 0;
}

int traverse_handle(void *handle, visitproc visit, void *context)
{
    if (!is_sole_owner(handle))
        return 0;
    return tl_visit_payloads(handle, visit_payload, &(traversal){visit, context});
}
