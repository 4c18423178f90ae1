/* Fetching the next block's memory while this one is multiplied.
 *
 * Packing waits on memory and multiplying does not, and a CPU overlaps the two only if told what
 * comes next. It drops prefetches that come in a burst, so products issue a few at a time. */
#ifndef TALLOW_CPU_GEMM_LOOKAHEAD_H
#define TALLOW_CPU_GEMM_LOOKAHEAD_H

#include "cpu/gemm/pack.h"

#define tl_expect TL_TUNED(tl_expect)

enum {
    LOOKAHEAD_LINES = 4096,
    PACE_BITS = 16,
};

typedef struct {
    int64_t next, count;
    int64_t pace; /* lines for each multiplication of vectors, times 2^PACE_BITS */
    const void *lines[LOOKAHEAD_LINES];
} lookahead;

static inline void clear_lookahead(lookahead *ahead)
{
    ahead->next = ahead->count = 0;
}

/* Adds the memory that gathering or scattering would touch, as far as there is room. */
void tl_expect(lookahead *ahead, const tl_runs *runs, planes p);

/* Spreads the lines over this many multiplications of vectors. NULL if there are none. */
static inline lookahead *pace_lookahead(lookahead *ahead, int64_t multiplications)
{
    ahead->pace = (ahead->count << PACE_BITS) / tl_imax(multiplications, 1);
    return ahead->count ? ahead : NULL;
}

TL_INLINE void look_ahead(lookahead *ahead, int64_t multiplications)
{
    int64_t next = ahead->next;
    int64_t end = tl_imin(next + (ahead->pace * multiplications >> PACE_BITS) + 1, ahead->count);
    for (; next < end; next++)
        __builtin_prefetch(ahead->lines[next], 0, 2);
    ahead->next = next;
}

#endif
