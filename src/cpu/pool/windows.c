#include "cpu/pool/windows.h"

#include "cpu/support/workspace.h"
#include "kernel/pool.h"
#include "kernel/resample.h"

/* One axis, with room for both directions. */
typedef struct {
    int64_t inputs, outputs;
    tl_taps *forward, *backward;
    double *weights;
} axis_tables;

static void find_windows(const tl_pool *pool, int axis, const axis_tables *t)
{
    for (int64_t i = 0; i < t->inputs && t->weights; i++)
        t->weights[i] = 1;
    for (int64_t o = 0; o < t->outputs; o++) {
        tl_window w = tl_pool_window(pool, axis, o);
        t->forward[o] = (tl_taps){w.first, w.count, w.step, t->weights, (double)w.divisor};
    }
}

/* Returns the first weight left unused. */
static double *find_taps(const tl_resample *resample, int axis, const axis_tables *t)
{
    double *weights = t->weights;
    for (int64_t o = 0; o < t->outputs; o++) {
        tl_span span = tl_resample_taps(resample, axis, o, weights);
        t->forward[o] = (tl_taps){span.first, span.count, 1, weights, 1};
        weights += span.count;
    }
    return weights;
}

/* Spans are monotonic in the output position, so the outputs that read an input are consecutive. */
static void find_readers(const axis_tables *t)
{
    int64_t first = 0, end = 0;
    for (int64_t i = 0; i < t->inputs; i++) {
        while (end < t->outputs && t->forward[end].first <= i)
            end++;
        while (first < end && t->forward[first].first + t->forward[first].count <= i)
            first++;
        t->backward[i] = (tl_taps){first, end - first, 1, NULL, 1};
    }
}

static void share_averages(const axis_tables *t, double *shares)
{
    for (int64_t o = 0; o < t->outputs; o++)
        shares[o] = 1 / t->forward[o].divisor;
    for (int64_t i = 0; i < t->inputs; i++)
        t->backward[i].weights = shares + t->backward[i].first;
}

static void transpose_weights(const axis_tables *t, double *weights)
{
    for (int64_t i = 0; i < t->inputs; i++) {
        tl_taps *readers = &t->backward[i];
        readers->weights = weights;
        for (int64_t o = readers->first; o < readers->first + readers->count; o++)
            *weights++ = t->forward[o].weights[i - t->forward[o].first];
    }
}

static void fill_axis(const tl_kernel_call *call, int axis, const axis_tables *t)
{
    if (call->id == TL_KERNEL_RESAMPLE) {
        find_taps(call->params, axis, t);
    } else if (call->id == TL_KERNEL_RESAMPLE_GRAD) {
        double *unused = find_taps(call->params, axis, t);
        find_readers(t);
        transpose_weights(t, unused);
    } else if (call->id == TL_KERNEL_AVG_POOL_GRAD) {
        find_windows(call->params, axis, t);
        find_readers(t);
        share_averages(t, t->weights + t->inputs);
    } else {
        find_windows(call->params, axis, t);
    }
}

static int64_t count_weights(const tl_kernel_call *call, int axis, const axis_tables *t,
                             bool *overflow)
{
    if (call->id == TL_KERNEL_MAX_POOL)
        return 0;
    if (call->id == TL_KERNEL_AVG_POOL || call->id == TL_KERNEL_AVG_POOL_GRAD)
        return t->inputs + t->outputs;
    return tl_checked_mul(2 * t->outputs, tl_resample_support(call->params, axis), overflow);
}

tl_status tl_window_table_of(const tl_kernel_call *call, tl_window_table *windows)
{
    bool is_backward = call->id == TL_KERNEL_AVG_POOL_GRAD || call->id == TL_KERNEL_RESAMPLE_GRAD;
    const tl_array *written = &call->arrays[0], *read = &call->arrays[call->output_count];
    tl_workspace space = {0};
    axis_tables tables[3];
    int64_t taps[3], weights[3];
    for (int axis = 0; axis < 3; axis++) {
        axis_tables *t = &tables[axis];
        t->inputs = (is_backward ? written : read)->shape[2 + axis];
        t->outputs = (is_backward ? read : written)->shape[2 + axis];
        taps[axis] = tl_workspace_reserve(&space, t->outputs + (is_backward ? t->inputs : 0),
                                          sizeof(tl_taps));
        weights[axis] = tl_workspace_reserve(&space, count_weights(call, axis, t, &space.overflow),
                                             sizeof(double));
    }
    TL_TRY(tl_workspace_acquire(&space));

    *windows = (tl_window_table){.divides = call->id == TL_KERNEL_AVG_POOL, .buffer = space.buffer};
    for (int axis = 0; axis < 3; axis++) {
        axis_tables *t = &tables[axis];
        t->forward = tl_workspace_at(&space, taps[axis]);
        t->backward = t->forward + t->outputs;
        t->weights = call->id == TL_KERNEL_MAX_POOL ? NULL : tl_workspace_at(&space, weights[axis]);
        fill_axis(call, axis, t);
        windows->axes[axis] = is_backward ? t->backward : t->forward;
    }
    return TL_OK;
}
