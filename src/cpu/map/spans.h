/* Runs an elementwise loop on spans: contiguous runs of whole vectors of `real`.
 *
 * A contiguous array of the right dtype is used in place. Any other is packed into a tile in the L1
 * cache, and unpacked if it is an output. So each formula is written once, as one loop. */
#ifndef TALLOW_CPU_MAP_SPANS_H
#define TALLOW_CPU_MAP_SPANS_H

#include "cpu/simd/simd.h"
#include "tensor/array.h"

enum { TL_MAX_SPANS = 5 };

typedef struct {
    real *data;
    int64_t index_mask; /* all ones, or zero to broadcast one vector to every position */
} tl_vec_span;

TL_INLINE vec tl_vec_span_load(tl_vec_span span, int64_t i)
{
    return vec_load(span.data + (i & span.index_mask));
}

/* `length` is a positive multiple of LANES. Lanes past the end of an array hold zero. */
typedef void tl_span_body(const tl_vec_span *spans, int64_t length, const void *params);

typedef struct {
    const tl_array *arrays; /* outputs first; none is absent */
    int count, output_count;
    bool reads_outputs;
    tl_dtype dtype; /* of the lanes: REAL_DTYPE, or INTEGER_DTYPE for the bits of integers */
    int64_t grain;  /* the fewest elements that are worth a thread */
    tl_span_body *body;
    const void *params;
} tl_span_job;

void TL_TUNED(tl_for_spans)(const tl_span_job *job);

#endif
