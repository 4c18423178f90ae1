/* Python objects that the core keeps: releasing them, and showing them to the collector. */
#ifndef TALLOW_EXT_PAYLOADS_H
#define TALLOW_EXT_PAYLOADS_H

#include "host.h"

/* Takes the caller's reference to `object`. The payload may be destroyed on any thread. */
tl_payload payload_of(PyObject *object);

/* Borrowed; NULL if the payload is not a Python object. */
PyObject *object_in(tl_payload payload);

/* Drops the references that threads without the GIL have given up. */
void drain_releases(void);

/* Backward passes that run without the GIL. Changed only with it held. */
extern int background_passes;

/* Whether the collector may treat what lies behind `handle` as owned by the caller alone. The
 * answer must not change during a collection, which a background pass could not promise. */
static inline bool is_sole_owner(const void *handle)
{
    return background_passes == 0 && !tl_is_shared(handle);
}

/* For tp_traverse: visits the Python objects that only `handle` keeps alive. */
int traverse_handle(void *handle, visitproc visit, void *context);

#endif
