/* The caching allocator for tensors and workspaces.
 *
 * Touching a fresh page costs far more than the arithmetic done on it, so freed memory is kept
 * until it has lain unused for some seconds. Large regions, on huge pages where the system allows,
 * are split into blocks by best fit, and free neighbours are joined. The bookkeeping lives outside
 * the regions, where no overrun in a kernel can reach it. */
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

/* While this is on, a new buffer is filled with NaN and has a fence on each side, which is checked
 * when the buffer is released. */
void tl_fence_buffers(bool mode);
bool tl_buffers_are_fenced(void);

/* The same for this thread alone. Returns the mode that it replaces. */
bool tl_fence_thread_buffers(bool mode);

/* Not a NaN in any dtype, so that adding to it shows. */
enum { TL_FENCE_PATTERN = 0xA5 };

bool tl_holds_fence_pattern(const void *memory, size_t bytes);

typedef struct {
    const char *where; /* "before the start of" or "past the end of"; NULL for no overrun */
    size_t bytes;      /* of the buffer */
} tl_overrun;

/* The latest broken fence among the buffers that this thread has released since it last asked. */
tl_overrun tl_take_overrun(void);

#endif
