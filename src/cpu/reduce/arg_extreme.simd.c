/* argmax and argmin along lines. The minimum is the maximum of the negated values. */
#include "cpu/reduce/arg_extreme.h"

#include "base/parallel.h"
#include "cpu/kernels.h"
#include "cpu/simd/strided.h"
#include "cpu/support/rows.h"
#include "kernel/reduce.h"

enum { GRAIN = 1 << 14 };

typedef struct {
    tl_lines lines;
    real sign;
} search;

/* Each lane's best value so far, and the step at which it was first seen. */
typedef struct {
    vec best;
    ivec step;
} lane_maxima;

TL_INLINE void update_maxima(lane_maxima *lanes, vec x, int64_t step)
{
    ivec is_better = ~(x <= lanes->best) & ~vec_is_nan(lanes->best);
    lanes->best = vec_select(is_better, x, lanes->best);
    lanes->step = (is_better & (real_bits)step) | (~is_better & lanes->step);
}

TL_INLINE int64_t search_along(const char *line, int64_t stride, int64_t length, real sign)
{
    const real worst = -sign * (real)INFINITY;
    vec peaks = vec_splat(-(real)INFINITY);
    for (int64_t i = 0; i < length; i += LANES)
        peaks = vec_maximum(sign * vec_load_strided(line + i * stride, stride, length - i, worst),
                            peaks);
    vec peak = sign * vec_reduce_maximum(peaks);
    for (int64_t i = 0;; i += LANES) {
        vec x = vec_load_strided(line + i * stride, stride, length - i, worst);
        ivec is_peak = (x == peak) | vec_is_nan(x);
        if (!vec_any(is_peak) && i + LANES < length)
            continue;
        int lane = 0;
        while (!is_peak[lane] && i + lane + 1 < length)
            lane++;
        return i + lane;
    }
}

static void record(const tl_lines *lines, const tl_cursor *row, int64_t i, int64_t index)
{
    tl_row extreme = tl_row_from(tl_line_at(lines, row, i, TL_SELECT_IN), index);
    *(real *)tl_line_at(lines, row, i, TL_SELECT_VALUES).data = *(const real *)extreme.data;
    *(int64_t *)tl_line_at(lines, row, i, TL_SELECT_INDICES).data = index;
}

static void search_each(const search *s, const tl_cursor *row)
{
    for (int64_t i = 0; i < row->length; i++) {
        tl_row line = tl_line_at(&s->lines, row, i, TL_SELECT_IN);
        record(&s->lines, row, i, search_along(line.data, line.stride, s->lines.length, s->sign));
    }
}

static void search_across(const search *s, const tl_cursor *row)
{
    int64_t between_lines = s->lines.starts.strides[0][TL_SELECT_IN];
    for (int64_t i = 0; i < row->length; i += LANES) {
        tl_row line = tl_line_at(&s->lines, row, i, TL_SELECT_IN);
        int64_t count = tl_imin(LANES, row->length - i);
        lane_maxima lanes = {vec_splat(-(real)INFINITY)};
        for (int64_t step = 0; step < s->lines.length; step++)
            update_maxima(
                &lanes,
                s->sign * vec_load_strided(line.data + step * line.stride, between_lines, count, 0),
                step);
        for (int lane = 0; lane < count; lane++)
            record(&s->lines, row, i + lane, lanes.step[lane]);
    }
}

static void search_lines(void *context, int64_t begin, int64_t end, int thread)
{
    const search *s = context;
    bool is_across = tl_vectorise_across_lines(&s->lines, TL_SELECT_IN, LANES);
    for (tl_cursor row = tl_cursor_over(&s->lines.starts, begin, end); tl_cursor_next(&row);)
        (is_across ? search_across : search_each)(s, &row);
}

tl_status TL_TUNED(tl_arg_extreme)(const tl_kernel_call *call)
{
    const tl_along_params *params = call->params;
    const tl_array *in = &call->arrays[TL_SELECT_IN];
    if (in->dtype != REAL_DTYPE || call->arrays[TL_SELECT_VALUES].dtype != REAL_DTYPE ||
        in->shape[params->dim] > INT32_MAX)
        return tl_cpu_run_reference(call);
    search s = {.sign = params->largest ? 1 : -1};
    tl_lines_init(&s.lines, call->arrays, TL_SELECT_ARRAYS, params->dim);
    tl_parallel_for(tl_threads_for(in->numel, GRAIN), s.lines.starts.total, search_lines, &s);
    return TL_OK;
}
