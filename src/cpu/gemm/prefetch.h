/* Software prefetch of the next block's operands, while this block is multiplied.
 *
 * Packing is bound by memory and the microkernel by arithmetic, and prefetching overlaps the two. A
 * CPU drops prefetches that come in a burst, so the cache lines are queued, and the microkernel
 * issues a few at a time, in proportion to the multiply-adds that it has done. */
#ifndef TALLOW_CPU_GEMM_PREFETCH_H
#define TALLOW_CPU_GEMM_PREFETCH_H

#include "cpu/gemm/pack.h"

#define tl_queue_prefetches TL_TUNED(tl_queue_prefetches)

enum {
    MAX_QUEUED_LINES = 4096,
    PACE_BITS = 16,
};

typedef struct {
    int64_t next, count;
    int64_t pace; /* lines for each vector multiply-add, in fixed point with PACE_BITS */
    const void *lines[MAX_QUEUED_LINES];
} prefetch_queue;

static inline void clear_prefetches(prefetch_queue *queue)
{
    queue->next = queue->count = 0;
}

/* Queues the lines that tl_pack_planes() would read, as far as there is room. */
void tl_queue_prefetches(prefetch_queue *queue, const tl_runs *runs, planes p);

/* Spreads the lines over this many vector multiply-adds. NULL if none are queued. */
static inline prefetch_queue *pace_prefetches(prefetch_queue *queue, int64_t multiplications)
{
    queue->pace = (queue->count << PACE_BITS) / tl_imax(multiplications, 1);
    return queue->count ? queue : NULL;
}

TL_INLINE void issue_prefetches(prefetch_queue *queue, int64_t multiplications)
{
    int64_t next = queue->next;
    int64_t end = tl_imin(next + (queue->pace * multiplications >> PACE_BITS) + 1, queue->count);
    for (; next < end; next++)
        __builtin_prefetch(queue->lines[next], 0, 2);
    queue->next = next;
}

#endif
