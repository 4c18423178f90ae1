/* One buffer, divided into aligned parts whose sizes may come from the user's shapes.
 *
 *     tl_workspace space = {0};
 *     int64_t sums = tl_workspace_reserve(&space, channels, sizeof(double));
 *     TL_TRY(tl_workspace_acquire(&space));
 *     ... tl_workspace_at(&space, sums) ...
 *     tl_buffer_release(&space.buffer);
 */
#ifndef TALLOW_CPU_SUPPORT_WORKSPACE_H
#define TALLOW_CPU_SUPPORT_WORKSPACE_H

#include "base/arena.h"
#include "base/error.h"
#include "base/integers.h"

typedef struct {
    tl_buffer buffer;
    int64_t bytes;
    bool overflow;
} tl_workspace;

/* Returns the part's offset. */
static inline int64_t tl_workspace_reserve(tl_workspace *space, int64_t count, int64_t size)
{
    int64_t offset = space->bytes, bytes = tl_checked_mul(count, size, &space->overflow);
    bytes = tl_checked_add(bytes, TL_BUFFER_ALIGNMENT - 1, &space->overflow);
    space->bytes = tl_checked_add(offset, bytes & -TL_BUFFER_ALIGNMENT, &space->overflow);
    return offset;
}

static inline tl_status tl_workspace_acquire(tl_workspace *space)
{
    return space->overflow ? tl_fail_memory(SIZE_MAX)
                           : tl_buffer_acquire(&space->buffer, (size_t)space->bytes);
}

static inline void *tl_workspace_at(const tl_workspace *space, int64_t offset)
{
    return (char *)space->buffer.data + offset;
}

#endif
