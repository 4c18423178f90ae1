/* Lifetimes. Every handle is reference counted, and a result belongs to the innermost open scope
 * of the thread that asked for it. With no scope open it lives until the thread ends.
 *
 * A handle is a pointer to any opaque type but tl_device and tl_context. Lists and texts belong to
 * a scope too, but are not handles: to keep one, copy it, and retain its tensors. */
#ifndef TALLOW_SCOPE_H
#define TALLOW_SCOPE_H

#include <tallow/types.h>

/** An open scope. Only the thread that opened it may close it. */
typedef struct {
    size_t mark;
} tl_scope;

/** Opens a scope. Cannot fail. */
TL_API tl_scope tl_scope_open(void);

/** Releases every result made since `scope` opened, those of scopes inside it too. */
TL_API void tl_scope_close(tl_scope scope);

/** Closes `scope` and moves `handle` to the scope around it. Returns `handle`. */
TL_API void *tl_scope_return(tl_scope scope, void *handle);

/** Keeps `handle` alive until a matching tl_release(). Returns it; ignores NULL and TL_NONE. */
TL_API void *tl_retain(void *handle);

/** Undoes one tl_retain(), on any thread. Ignores NULL and TL_NONE. */
TL_API void tl_release(void *handle);

/** Zeroed memory that belongs to the innermost scope, aligned to 8 bytes. It is not a handle. */
TL_API void *tl_scope_allocate(size_t count, size_t size);

#endif
