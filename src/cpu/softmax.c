/* Softmax and its gradient.
 *
 * The formulas work on a bundle: a run of vectors that is either one line, or as many neighbouring
 * lines as there are lanes. The two differ only in whether the lanes are combined at the end. */
#include "kernel/softmax.h"

#include "base/parallel.h"
#include "cpu/common/rows.h"
#include "cpu/install.h"
#include "cpu/simd/strided.h"

enum { MOST_ARRAYS = 3, GRAIN = 1 << 12, BLOCK = 64 /* additions into one partial sum */ };

typedef struct {
    char *data[MOST_ARRAYS];
    int64_t strides[MOST_ARRAYS], pitches[MOST_ARRAYS]; /* bytes between lanes and vectors */
    int64_t count, lanes, last_lanes;
    bool is_one_line, is_log;
} bundle;

typedef struct {
    tl_lines lines;
    const tl_kernel_call *call;
} job;

TL_INLINE int64_t lanes_of(const bundle *b, int64_t i)
{
    return i + 1 == b->count ? b->last_lanes : b->lanes;
}

TL_INLINE vec get(const bundle *b, int k, int64_t i, real filler)
{
    return vec_load_strided(b->data[k] + i * b->pitches[k], b->strides[k], lanes_of(b, i), filler);
}

TL_INLINE void set(const bundle *b, int64_t i, vec value)
{
    vec_store_strided(b->data[0] + i * b->pitches[0], b->strides[0], lanes_of(b, i), value);
}

/* A sum in two levels, so that a very long line stays accurate. */
typedef struct {
    vec recent, earlier;
} running_sum;

TL_INLINE void add(running_sum *sum, int64_t i, vec term)
{
    sum->recent += term;
    if (i % BLOCK == BLOCK - 1)
        *sum = (running_sum){.earlier = sum->earlier + sum->recent};
}

TL_INLINE vec total_of(const bundle *b, running_sum sum)
{
    vec lanes = sum.earlier + sum.recent;
    return b->is_one_line ? vec_splat(vec_sum(lanes)) : lanes;
}

static void softmax_bundle(bundle b)
{
    const real masked = -(real)INFINITY;
    vec peak = vec_splat(masked);
    for (int64_t i = 0; i < b.count; i++)
        peak = vec_greater_of(get(&b, 1, i, masked), peak);
    peak = b.is_one_line ? vec_spread_maximum(peak) : peak;

    running_sum sum = {0};
    for (int64_t i = 0; i < b.count; i++) {
        vec share = vec_exp(get(&b, 1, i, masked) - peak);
        add(&sum, i, share);
        if (!b.is_log)
            set(&b, i, share);
    }

    /* The peak is subtracted first: added to the logarithm, a huge one would swallow it. */
    vec total = total_of(&b, sum), log_total = b.is_log ? vec_log(total) : total;
    for (int64_t i = 0; i < b.count; i++)
        set(&b, i, b.is_log ? get(&b, 1, i, 0) - peak - log_total : get(&b, 0, i, 0) / total);
}

static void softmax_grad_bundle(bundle b)
{
    running_sum sum = {0};
    for (int64_t i = 0; i < b.count; i++)
        add(&sum, i, b.is_log ? get(&b, 1, i, 0) : get(&b, 1, i, 0) * get(&b, 2, i, 0));
    vec total = total_of(&b, sum);
    for (int64_t i = 0; i < b.count; i++) {
        vec g = get(&b, 1, i, 0), y = get(&b, 2, i, 0);
        set(&b, i, b.is_log ? g - vec_exp(y) * total : y * (g - total));
    }
}

static void run_lines(void *context, int64_t begin, int64_t end, int thread)
{
    const job *j = context;
    const tl_lines *lines = &j->lines;
    const tl_softmax_params *params = j->call->params;
    bundle b = {.is_one_line = !tl_lines_lie_across(lines, 0, LANES), .is_log = params->is_log};
    b.count = b.is_one_line ? tl_divide_up(lines->length, LANES) : lines->length;
    for (int k = 0; k < j->call->array_count; k++) {
        b.strides[k] = b.is_one_line ? lines->strides[k] : lines->starts.strides[0][k];
        b.pitches[k] = lines->strides[k] * (b.is_one_line ? LANES : 1);
    }
    for (tl_cursor row = tl_cursor_over(&lines->starts, begin, end); tl_cursor_next(&row);) {
        for (int64_t i = 0; i < row.length; i += b.is_one_line ? 1 : LANES) {
            b.lanes = b.is_one_line ? LANES : tl_lesser(LANES, row.length - i);
            b.last_lanes = b.is_one_line ? lines->length - (b.count - 1) * LANES : b.lanes;
            for (int k = 0; k < j->call->array_count; k++)
                b.data[k] = tl_line_at(lines, &row, i, k).data;
            (j->call->id == TL_KERNEL_SOFTMAX ? softmax_bundle : softmax_grad_bundle)(b);
        }
    }
}

static tl_status run(const tl_kernel_call *call)
{
    for (int k = 0; k < call->array_count; k++)
        if (call->arrays[k].dtype != REAL_DTYPE)
            return tl_cpu_run_reference(call);
    job j = {.call = call};
    tl_lines_init(&j.lines, call->arrays, call->array_count,
                  ((const tl_softmax_params *)call->params)->dim);
    tl_parallel_for(tl_threads_for(call->arrays[0].numel, GRAIN), j.lines.starts.total, run_lines,
                    &j);
    return TL_OK;
}

void TL_TUNED(tl_install_softmax)(tl_cpu_kernels *kernels)
{
    kernels->tuned[TL_KERNEL_SOFTMAX][REAL_DTYPE] = run;
    kernels->tuned[TL_KERNEL_SOFTMAX_GRAD][REAL_DTYPE] = run;
}
