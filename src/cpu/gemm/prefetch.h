/* Software prefetch of the next block's operands, while this block is computed.
 *
 * Packing is bound by memory and a register tile by arithmetic, and prefetching overlaps the two. A
 * CPU drops or stalls on prefetches that come in a burst, so the memory is queued, and the kernel
 * issues a few cache lines at a time, in proportion to the work that it has done. */
#ifndef TALLOW_CPU_GEMM_PREFETCH_H
#define TALLOW_CPU_GEMM_PREFETCH_H

#include "cpu/gemm/pack.h"

#define tl_queue_prefetches TL_TUNED(tl_queue_prefetches)

enum {
    MAX_QUEUED_SPANS = 80,
    PACE_BITS = 16,
};

/* `count` ranges of `length` bytes, `step` apart. */
typedef struct {
    uintptr_t first;
    int64_t length, step, count;
} prefetch_span;

typedef struct {
    uintptr_t next, end; /* what is left of the range in progress */
    prefetch_span *span, *last;
    int64_t lines;
    int64_t pace; /* lines for each unit of work, in fixed point with PACE_BITS */
    prefetch_span spans[MAX_QUEUED_SPANS];
} prefetch_queue;

static inline void clear_prefetches(prefetch_queue *queue)
{
    queue->span = queue->last = queue->spans;
    queue->next = queue->end = 0;
    queue->lines = 0;
}

/* Queues the lines that tl_pack_planes() would read, as far as there is room. */
void tl_queue_prefetches(prefetch_queue *queue, const tl_runs *runs, planes p);

/* Queues `count` ranges of `length` elements, `step` apart. */
static inline void queue_ranges(prefetch_queue *queue, tl_address first, int64_t length,
                                int64_t count, int64_t step)
{
    tl_queue_prefetches(queue, &(tl_runs){&(tl_run){0, 0, length}, 1, 1},
                        (planes){first, count, step});
}

/* Spreads the lines over this much work. NULL if none are queued. */
static inline prefetch_queue *pace_prefetches(prefetch_queue *queue, int64_t work)
{
    queue->pace = (queue->lines << PACE_BITS) / tl_imax(work, 1);
    return queue->lines ? queue : NULL;
}

/* Calls nothing, so a register tile keeps its sums. */
TL_INLINE void issue_prefetches(prefetch_queue *queue, int64_t work)
{
    uintptr_t next = queue->next;
    for (int64_t lines = (queue->pace * work >> PACE_BITS) + 1; lines > 0; lines--) {
        if (__builtin_expect(next >= queue->end, false)) {
            prefetch_span *span = queue->span;
            if (span == queue->last)
                break;
            next = span->first & -(uintptr_t)TL_CACHE_LINE;
            queue->end = span->first + (uintptr_t)span->length;
            span->first += (uintptr_t)span->step;
            queue->span += --span->count == 0;
        }
        __builtin_prefetch((const void *)next, 0, 2); // NOLINT(performance-no-int-to-ptr)
        next += TL_CACHE_LINE;
    }
    queue->next = next;
}

#endif
