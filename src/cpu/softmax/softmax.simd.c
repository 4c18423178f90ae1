/* Softmax and its gradient.
 *
 * The formulas work on a block of lines, in steps of one or more vectors. When the softmax
 * dimension is innermost, a block is one line, and its lanes are reduced at the end. Otherwise each
 * lane is a line of its own, and the block is wide enough to use whole cache lines and be
 * prefetched. */
#include "kernel/softmax.h"

#include "base/parallel.h"
#include "cpu/install.h"
#include "cpu/simd/strided.h"
#include "cpu/support/rows.h"

enum {
    MAX_ARRAYS = 3,
    GRAIN = 1 << 12,
    BLOCK = 64,     /* additions into one partial sum */
    MAX_WIDTH = 32, /* vectors in a step */
};

typedef struct {
    char *data[MAX_ARRAYS];
    int64_t strides[MAX_ARRAYS], pitches[MAX_ARRAYS]; /* bytes between lanes, and between steps */
    int64_t steps, width;
    int64_t ahead; /* vectors to the next block, or 0 if no whole one follows */
    int64_t lanes; /* in the one line, or in each step */
    bool is_one_line, is_log;
    bool is_dense; /* with whole vectors, so that the loads need no tests */
} line_block;

typedef struct {
    tl_lines lines;
    const tl_kernel_call *call;
} job;

TL_INLINE char *address(const line_block *b, int k, int64_t step, int64_t v)
{
    return b->data[k] + step * b->pitches[k] + v * LANES * b->strides[k];
}

TL_INLINE int64_t lanes_left(const line_block *b, int64_t step, int64_t v)
{
    return b->lanes - (b->is_one_line ? step : v) * LANES;
}

TL_INLINE vec get(const line_block *b, int k, int64_t step, int64_t v, real filler)
{
    if (b->is_dense)
        return vec_load((const real *)address(b, k, step, v));
    return vec_load_strided(address(b, k, step, v), b->strides[k], lanes_left(b, step, v), filler);
}

TL_INLINE void set(const line_block *b, int64_t step, int64_t v, vec value)
{
    if (b->is_dense)
        vec_store((real *)address(b, 0, step, v), value);
    else
        vec_store_strided(address(b, 0, step, v), b->strides[0], lanes_left(b, step, v), value);
}

/* The hardware prefetcher starts again at each step, so a pass that computes fetches for one that
 * only reads or writes. */
TL_INLINE void prefetch(const line_block *b, int k, int64_t step, int64_t v)
{
    if (b->is_dense)
        __builtin_prefetch(address(b, k, step, v), 0, 2);
}

/* A sum in two levels, so that a very long line stays accurate. */
typedef struct {
    vec recent, earlier;
} running_sum;

TL_INLINE void add(running_sum *sum, int64_t step, vec term)
{
    sum->recent += term;
    if (step % BLOCK == BLOCK - 1)
        *sum = (running_sum){.earlier = sum->earlier + sum->recent};
}

TL_INLINE vec total_of(const line_block *b, running_sum sum)
{
    vec lanes = sum.earlier + sum.recent;
    return b->is_one_line ? vec_splat(vec_sum(lanes)) : lanes;
}

/* As TL_MINUS_MAX(). */
TL_INLINE vec minus_max(vec x, vec maximum)
{
    return vec_select((x == maximum) & (maximum > 0), vec_splat(0), x - maximum);
}

TL_INLINE void softmax(const line_block *b)
{
    const real masked = -(real)INFINITY;
    vec maxima[MAX_WIDTH], totals[MAX_WIDTH];
    running_sum sums[MAX_WIDTH];
    for (int64_t v = 0; v < b->width; v++) {
        maxima[v] = vec_splat(masked);
        sums[v] = (running_sum){0};
    }
    for (int64_t step = 0; step < b->steps; step++)
        for (int64_t v = 0; v < b->width; v++)
            maxima[v] = vec_max(get(b, TL_SOFTMAX_X, step, v, masked), maxima[v]);
    if (b->is_one_line)
        maxima[0] = vec_reduce_maximum(maxima[0]);

    for (int64_t step = 0; step < b->steps; step++) {
        for (int64_t v = 0; v < b->width; v++) {
            vec share = vec_exp(minus_max(get(b, TL_SOFTMAX_X, step, v, masked), maxima[v]));
            prefetch(b, TL_SOFTMAX_X, step, v + b->ahead);
            prefetch(b, TL_SOFTMAX_Y, step, b->is_log ? v : v + b->ahead);
            add(&sums[v], step, share);
            if (!b->is_log)
                set(b, step, v, share);
        }
    }
    for (int64_t v = 0; v < b->width; v++)
        totals[v] = b->is_log ? vec_log(total_of(b, sums[v])) : total_of(b, sums[v]);

    /* The maximum is subtracted first: a huge one would absorb the logarithm if they were added. */
    for (int64_t step = 0; step < b->steps; step++)
        for (int64_t v = 0; v < b->width; v++)
            set(b, step, v,
                b->is_log ? minus_max(get(b, TL_SOFTMAX_X, step, v, 0), maxima[v]) - totals[v]
                          : get(b, TL_SOFTMAX_Y, step, v, 0) / totals[v]);
}

TL_INLINE void softmax_grad(const line_block *b)
{
    vec totals[MAX_WIDTH];
    running_sum sums[MAX_WIDTH];
    for (int64_t v = 0; v < b->width; v++)
        sums[v] = (running_sum){0};
    for (int64_t step = 0; step < b->steps; step++) {
        for (int64_t v = 0; v < b->width; v++) {
            vec g = get(b, TL_SOFTMAX_GRAD_DY, step, v, 0);
            prefetch(b, 0, step, v);
            prefetch(b, TL_SOFTMAX_GRAD_Y, step, v);
            add(&sums[v], step, b->is_log ? g : g * get(b, TL_SOFTMAX_GRAD_Y, step, v, 0));
        }
    }
    for (int64_t v = 0; v < b->width; v++)
        totals[v] = total_of(b, sums[v]);

    for (int64_t step = 0; step < b->steps; step++) {
        for (int64_t v = 0; v < b->width; v++) {
            vec g = get(b, TL_SOFTMAX_GRAD_DY, step, v, 0),
                y = get(b, TL_SOFTMAX_GRAD_Y, step, v, 0);
            prefetch(b, TL_SOFTMAX_GRAD_DY, step, v + b->ahead);
            set(b, step, v, b->is_log ? g - vec_exp(y) * totals[v] : y * (g - totals[v]));
        }
    }
}

TL_INLINE void run_block(const job *j, line_block b, bool is_dense)
{
    b.is_dense = is_dense;
#pragma GCC unroll 3
    for (int k = 0; k < MAX_ARRAYS && is_dense; k++)
        b.strides[k] = sizeof(real);
    if (j->call->id == TL_KERNEL_SOFTMAX)
        softmax(&b);
    else
        softmax_grad(&b);
}

TL_INLINE void run_row(const job *j, const tl_cursor *row, bool is_one_line)
{
    const tl_lines *lines = &j->lines;
    const tl_softmax_params *params = j->call->params;
    for (int64_t i = 0; i < row->length; i += is_one_line ? 1 : MAX_WIDTH * LANES) {
        line_block b = {.is_one_line = is_one_line, .is_log = params->is_log};
        b.lanes = is_one_line ? lines->length : tl_imin(MAX_WIDTH * LANES, row->length - i);
        b.steps = is_one_line ? tl_divide_up(b.lanes, LANES) : lines->length;
        b.width = is_one_line ? 1 : tl_divide_up(b.lanes, LANES);
        b.ahead = i + 2 * b.lanes <= row->length ? b.width : 0;
        bool is_dense = b.lanes % LANES == 0;
#pragma GCC unroll 3
        for (int k = 0; k < MAX_ARRAYS; k++) {
            int array = k < j->call->array_count ? k : 0;
            tl_row line = tl_line_at(lines, row, i, array);
            b.data[k] = line.data;
            b.strides[k] = is_one_line ? line.stride : lines->starts.strides[0][array];
            b.pitches[k] = is_one_line ? line.stride * LANES : line.stride;
            is_dense &= b.strides[k] == sizeof(real);
        }
        if (is_dense && !is_one_line)
            run_block(j, b, true);
        else
            run_block(j, b, false);
    }
}

static void run_lines(void *context, int64_t begin, int64_t end, int thread)
{
    const job *j = context;
    bool is_across = tl_vectorise_across_lines(&j->lines, 0, LANES);
    for (tl_cursor row = tl_cursor_over(&j->lines.starts, begin, end); tl_cursor_next(&row);) {
        if (is_across)
            run_row(j, &row, false);
        else
            run_row(j, &row, true);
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
