/* Fetching the next block's memory while this one is multiplied.
 *
 * Packing waits on memory and multiplying does not, and a CPU overlaps the two only if told what
 * comes next. It drops prefetches that come in a burst, so products issue a few at a time. */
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
    int64_t pace; /* lines for each multiplication of vectors, times 2^PACE_BITS */
    const void *lines[MAX_QUEUED_LINES];
} prefetch_queue;

static inline void clear_prefetches(prefetch_queue *queue)
{
    queue->next = queue->count = 0;
}

/* Adds the memory that gathering or scattering would touch, as far as there is room. */
void tl_queue_prefetches(prefetch_queue *queue, const tl_runs *runs, planes p);

/* Spreads the lines over this many multiplications of vectors. NULL if there are none. */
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
