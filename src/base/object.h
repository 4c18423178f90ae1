/* The header of everything that is reference counted.
 *
 * A type lists the references that it owns in one function, which serves both to free an object
 * and to walk it for a cycle collector. Neither walk recurses, so a chain of a million objects is
 * freed on a small stack. */
#ifndef TALLOW_BASE_OBJECT_H
#define TALLOW_BASE_OBJECT_H

#include <stdatomic.h>

#include <tallow/host.h>
#include <tallow/scope.h>

#include "base/memory.h"

/* Takes any handle, NULL and TL_NONE included. */
typedef void tl_reference_visitor(void *handle, void *context);

typedef struct {
    /* Runs first when the last reference goes. May be NULL. */
    void (*finalize)(void *self);
    /* Shows `visit` each reference that `self` owns. May be NULL. */
    void (*references)(void *self, tl_reference_visitor *visit, void *context);
} tl_object_type;

typedef struct tl_object {
    atomic_llong count;
    const tl_object_type *type;
    struct tl_object *next; /* links the objects that a walk has yet to handle */
} tl_object;

/* False for NULL and TL_NONE. */
static inline bool tl_exists(const void *handle)
{
    return (uintptr_t)handle > 1;
}

/* An object of `bytes` with one reference, which the caller owns. Only the header is set. */
static inline void *tl_object_allocate(const tl_object_type *type, size_t bytes)
{
    tl_object *object = tl_allocate(bytes);
    if (!object)
        return NULL;
    atomic_init(&object->count, 1);
    object->type = type;
    return object;
}

/* The same, with the rest zeroed. */
void *tl_object_new(const tl_object_type *type, size_t bytes);

/* Turns a weak pointer into a reference; NULL if the object is already on its way out. The
 * caller holds whichever lock the object's finalizer takes to clear that pointer. */
void *tl_try_retain(void *handle);

/* A payload as an object, which the cycle collector's walk reports. */
typedef struct {
    tl_object object;
    tl_payload payload;
} tl_boxed_payload;

/* The caller owns the result. On failure the payload is destroyed. */
tl_boxed_payload *tl_boxed_payload_new(tl_payload payload);

static inline void tl_payload_destroy(tl_payload payload)
{
    if (payload.destroy)
        payload.destroy(payload.data);
}

#endif
