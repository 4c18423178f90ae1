/* For language bindings: what an interpreter must tell tallow, and needs from it. */
#ifndef TALLOW_HOST_H
#define TALLOW_HOST_H

#include <tallow/types.h>

/** A place in a program, interned. Zero is unknown. */
typedef uint32_t tl_site;

/** A dotted module path such as "layer1.0.conv2", interned. Zero is none. */
typedef uint32_t tl_path;

/** Callbacks into the interpreter. Each may be NULL, and may be called on any thread. */
typedef struct {
    /** The user's line that is running on this thread; zero to use the C caller. */
    tl_site (*current_site)(void);
    /** Bracket a long kernel or a wait, during which no other callback runs on this thread. */
    void *(*suspend)(void);
    void (*resume)(void *token);
    /** Called between the nodes of a backward pass. Returning tl_raise() stops it. */
    tl_status (*poll)(void);
    int64_t reserved[4];
} tl_host;

/** Installs the callbacks for the whole process, before any tensor is made. */
TL_API void tl_set_host(const tl_host *host);

/** Writes a site as a traceback would show it, NUL-terminated, into `text`. */
typedef void tl_describe_site(const void *code, int64_t offset, char *text, size_t capacity);

/** The site for an offset in some code. `*is_new` reports its first use, after which `code` must
 * stay valid for good. Returns zero when memory is short. */
TL_API tl_site tl_site_intern(const void *code, int64_t offset, tl_describe_site *describe,
                              bool *is_new);

/** The path with this text; zero when it is empty or memory is short. */
TL_API tl_path tl_path_intern(const char *text);

/** Sets the module that this thread's new nodes and writes are credited to. Returns the last. */
TL_API tl_path tl_swap_path(tl_path path);

/** A pointer that tallow stores and never uses: the tensor's object in the interpreter. */
TL_API void *tl_tensor_binding(const tl_tensor *tensor);
TL_API void tl_tensor_set_binding(tl_tensor *tensor, void *object);

/** Data that lives as long as the tensor. Setting it destroys what was there. */
TL_API tl_payload tl_tensor_payload(const tl_tensor *tensor);
TL_API tl_status tl_tensor_set_payload(tl_tensor *tensor, tl_payload payload);

/** Whether anyone besides the caller holds `handle`. */
TL_API bool tl_is_shared(const void *handle);

/** For cycle collectors: visits each payload that would be destroyed if the caller released
 * `handle`, following only references with a single owner. Stops at a nonzero result and returns
 * it. Neither allocates nor recurses. */
TL_API int tl_visit_payloads(void *handle, int (*visit)(tl_payload payload, void *context),
                             void *context);

#endif
