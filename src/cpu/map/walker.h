/* What the loops of elementwise functions share: a walk along spans, a vector at a time. */
#ifndef TALLOW_CPU_MAP_WALKER_H
#define TALLOW_CPU_MAP_WALKER_H

#include "cpu/map/spans.h"
#include "kernel/elementwise.h"

enum { CHEAP_GRAIN = 1 << 15, COSTLY_GRAIN = 1 << 12 };

typedef struct {
    tl_map_params params;
    int input_count;
} formula;

/* A position in the spans, and the inputs there. Compilers drop the loads that a loop ignores. */
typedef struct {
    real *out;
    tl_vec_span inputs[3];
    int64_t i, length;
    vec x, y, z;
} walker;

TL_INLINE walker start(const tl_vec_span *spans, int64_t length, const formula *f)
{
    tl_vec_span y = spans[f->input_count < 2 ? TL_MAP_X : TL_MAP_Y], z = spans[f->input_count];
    return (walker){
        .out = spans[TL_MAP_OUT].data, .inputs = {spans[TL_MAP_X], y, z}, .length = length};
}

TL_INLINE bool next(walker *at)
{
    if (at->i >= at->length)
        return false;
    at->x = tl_vec_span_load(at->inputs[0], at->i);
    at->y = tl_vec_span_load(at->inputs[1], at->i);
    at->z = tl_vec_span_load(at->inputs[2], at->i);
    return true;
}

TL_INLINE void put(walker *at, vec result)
{
    vec_store(at->out + at->i, result);
    at->i += LANES;
}

static inline int count_inputs(const tl_kernel_call *call)
{
    int count = 1;
    while (count + 1 < call->array_count && call->arrays[count + 1].data)
        count++;
    return count;
}

/* `body` is given a formula. */
static inline tl_status run_formula(const tl_kernel_call *call, tl_dtype lanes, int64_t grain,
                                    tl_span_body *body)
{
    formula f = {*(const tl_map_params *)call->params, count_inputs(call)};
    TL_TUNED(tl_for_spans)
    (&(tl_span_job){call->arrays, f.input_count + 1, .output_count = 1, .dtype = lanes,
                    .grain = grain, .body = body, .params = &f});
    return TL_OK;
}

#endif
