/* The caching allocator for tensors and workspaces.
 *
 * Touching a fresh page costs far more than the arithmetic done on it, so freed memory is kept.
 * Large regions, on huge pages where the system allows, are split into blocks by best fit, and
 * free neighbours are joined. The bookkeeping lives outside the regions, where no overrun in a
 * kernel can reach it. */
#ifndef TALLOW_BASE_ARENA_H
#define TALLOW_BASE_ARENA_H

#include <tallow/types.h>

enum { TL_BUFFER_ALIGNMENT = 64 };

typedef struct {
    void *data;
    void *block; /* the allocator's own */
} tl_buffer;

/* Uninitialised memory. On failure `*buffer` is zero. Safe on any thread. */
tl_status tl_buffer_acquire(tl_buffer *buffer, size_t bytes);

/* Ignores a zero buffer, and leaves one. */
void tl_buffer_release(tl_buffer *buffer);

#endif
