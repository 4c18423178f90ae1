/* Sums, norms and extremes over any set of axes.
 *
 * A task computes a strip of neighbouring results from a range of their terms. It vectorises along
 * the terms (an inner reduction) or across the strip (an outer reduction), whichever has the
 * smaller stride. At most a few dozen terms are added in `real` before they are flushed to a total
 * in double, which keeps long sums accurate. When there are few strips, their terms are split into
 * parts. The split depends on the shapes alone, so the result does not depend on the number of
 * threads.
 *
 * Integers are reduced as reals too: bytes in float32, and wider ones in float64. If one is too
 * large for that to be exact, the reference kernel starts again. */
#include "kernel/reduce.h"

#include <stdatomic.h>

#include "base/arena.h"
#include "base/error.h"
#include "base/parallel.h"
#include "cpu/copy/convert.h"
#include "cpu/copy/copy.h"
#include "cpu/install.h"
#include "cpu/reduce/arg_extreme.h"
#include "cpu/reduce/reduction.h"
#include "cpu/simd/strided.h"
#include "cpu/support/rows.h"

enum {
    SIZE = sizeof(real),
    GRAIN = 1 << 15,
    MAX_STRIP = 512,
    SHORT_ROW = 8 * LANES,
    PACK_CAPACITY = 2048,
    ENOUGH_TASKS = 64,
    CHAINS = 4,                  /* independent sums, to hide the latency of an addition */
    BLOCK = 16 * CHAINS * LANES, /* terms along a row between flushes to the total */
    FEW_ROWS = 8,
    MANY_ROWS = 32, /* the same across a wide strip, and across a narrow one */
};

/* The minimum is found as the maximum of the negated terms. */
typedef enum { SUM, SQUARES, COUNT, MAXIMUM, MINIMUM } reduction;

enum { IN = TL_REDUCED_IN, OUT = TL_REDUCED_OUT };

typedef struct {
    tl_iterator results, terms; /* over input and output; over the input alone */
    reduction kind;
    tl_reduce_function function;
    tl_dtype in_dtype, out_dtype;
    bool is_across;
    int64_t columns; /* for each result: more than 1 if short rows of terms were made columns */
    int64_t width, strips_in_row, strips, parts;
    atomic_bool *is_out_of_range; /* set if a sum may have left the range of `real` */
    real exact_limit;             /* of the terms' magnitudes, or 0 for none */
    double *partials;             /* [strips][parts][width], if there are several parts */
} plan;

TL_INLINE real identity_term(reduction kind)
{
    return kind == MAXIMUM ? -(real)INFINITY : kind == MINIMUM ? (real)INFINITY : 0;
}

TL_INLINE real empty_total(reduction kind)
{
    return kind >= MAXIMUM ? -(real)INFINITY : 0;
}

TL_INLINE vec accumulate(reduction kind, vec total, vec x)
{
    switch (kind) {
    case SQUARES: return vec_fma(x, x, total);
    case COUNT: return total + vec_only(x != 0, vec_splat(1));
    case MAXIMUM: return vec_maximum(total, x);
    case MINIMUM: return vec_maximum(total, -x);
    default: return total + x;
    }
}

TL_INLINE vec join_vectors(reduction kind, vec a, vec b)
{
    return kind >= MAXIMUM ? vec_maximum(a, b) : a + b;
}

TL_INLINE double join(reduction kind, double a, double b)
{
    return kind < MAXIMUM ? a + b : a > b || isnan(a) ? a : b;
}

TL_INLINE vec load_lanes(const char *from, int64_t lanes)
{
    return lanes == LANES ? vec_load((const real *)from)
                          : vec_load_first((const real *)from, lanes);
}

/* The hardware prefetcher does not follow rows that are read one vector at a time. */
TL_INLINE void prefetch_rows(const char *from, int64_t pitch, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        __builtin_prefetch(from + i * pitch, 0, 2);
}

/* Reduces `count` vectors, `pitch` bytes apart, lane by lane. */
TL_INLINE vec reduce_vectors(reduction kind, const char *from, int64_t pitch, int64_t count,
                             int64_t lanes)
{
    vec a = vec_splat(empty_total(kind)), b = a, c = a, d = a;
    int64_t i = 0;
    for (; i + CHAINS <= count; i += CHAINS) {
        a = accumulate(kind, a, load_lanes(from + i * pitch, lanes));
        b = accumulate(kind, b, load_lanes(from + (i + 1) * pitch, lanes));
        c = accumulate(kind, c, load_lanes(from + (i + 2) * pitch, lanes));
        d = accumulate(kind, d, load_lanes(from + (i + 3) * pitch, lanes));
    }
    for (; i < count; i++)
        a = accumulate(kind, a, load_lanes(from + i * pitch, lanes));
    return join_vectors(kind, join_vectors(kind, a, b), join_vectors(kind, c, d));
}

TL_INLINE double reduce_along(reduction kind, double total, const char *row, int64_t length)
{
    for (int64_t done = 0; done < length; done += BLOCK) {
        int64_t count = tl_imin(BLOCK, length - done), whole = count & -LANES;
        const char *from = row + done * SIZE;
        vec lanes = reduce_vectors(kind, from, sizeof(vec), whole / LANES, LANES);
        if (whole < count)
            lanes = accumulate(
                kind, lanes,
                vec_load_strided(from + whole * SIZE, SIZE, count - whole, identity_term(kind)));
        total = join(kind, total, kind >= MAXIMUM ? vec_reduce_maximum(lanes)[0] : vec_sum(lanes));
    }
    return total;
}

/* As reduce_along() for a sum, converting as it loads. */
TL_INLINE double sum_halves(double total, const uint16_t *row, int64_t length, tl_dtype dtype)
{
    for (int64_t done = 0; done < length; done += BLOCK) {
        int64_t end = tl_imin(done + BLOCK, length), i = done;
        vec sums[CHAINS] = {0};
        for (; i + CHAINS * LANES <= end; i += CHAINS * LANES)
#pragma GCC unroll 4
            for (int chain = 0; chain < CHAINS; chain++)
                sums[chain] += vec_load_as(row + i + chain * LANES, dtype);
        for (; i + LANES <= end; i += LANES)
            sums[0] += vec_load_as(row + i, dtype);
        if (i < end)
            sums[0] += vec_load_first_as(row + i, end - i, dtype);
        total += vec_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
    }
    return total;
}

TL_INLINE void join_lanes(reduction kind, double *totals, vec lanes)
{
    real values[LANES];
    if (kind >= MAXIMUM) {
        for (int lane = 0; lane < LANES; lane++)
            values[lane] = (real)totals[lane];
        lanes = vec_maximum(lanes, vec_load(values));
    }
    vec_store(values, lanes);
    for (int lane = 0; lane < LANES; lane++)
        totals[lane] = kind >= MAXIMUM ? values[lane] : totals[lane] + values[lane];
}

TL_INLINE void reduce_across(reduction kind, double *totals, const char *first, int64_t pitch,
                             int64_t width, int64_t rows)
{
    int64_t depth = width <= 8 * LANES ? MANY_ROWS : FEW_ROWS;
    for (int64_t done = 0; done < rows; done += depth) {
        int64_t count = tl_imin(depth, rows - done), i = 0;
        const char *from = first + done * pitch;
        for (; i + LANES <= width; i += LANES) {
            if (i * SIZE % 64 == 0 && done + 2 * depth <= rows)
                prefetch_rows(from + depth * pitch + i * SIZE, pitch, depth);
            join_lanes(kind, totals + i,
                       reduce_vectors(kind, from + i * SIZE, pitch, count, LANES));
        }
        if (i < width)
            join_lanes(kind, totals + i,
                       reduce_vectors(kind, from + i * SIZE, pitch, count, width - i));
    }
}

TL_INLINE void reduce_dense_as(reduction kind, bool is_across, double *totals, tl_plane terms,
                               int64_t length, int64_t rows)
{
    if (is_across)
        reduce_across(kind, totals, terms.data, terms.pitch, length, rows);
    else
        for (int64_t row = 0; row < rows; row++)
            totals[row] = reduce_along(kind, totals[row], terms.data + row * terms.pitch, length);
}

/* Joins a plane of `real` with dense rows to the totals: one for each column if the plan works
 * across, else one for each row. */
static void reduce_dense(const plan *p, double *totals, tl_plane terms, int64_t length,
                         int64_t rows)
{
    bool is_across = p->is_across;
    switch (p->kind) {
    case SUM: reduce_dense_as(SUM, is_across, totals, terms, length, rows); break;
    case SQUARES: reduce_dense_as(SQUARES, is_across, totals, terms, length, rows); break;
    case COUNT: reduce_dense_as(COUNT, is_across, totals, terms, length, rows); break;
    case MAXIMUM: reduce_dense_as(MAXIMUM, is_across, totals, terms, length, rows); break;
    case MINIMUM: reduce_dense_as(MINIMUM, is_across, totals, terms, length, rows); break;
    }
}

static void check_exactness(const plan *p, const real *terms, int64_t count)
{
    vec peak = {0};
    for (int64_t i = 0; i < count; i += LANES)
        peak = vec_max(peak,
                       vec_abs(load_lanes((const char *)(terms + i), tl_imin(LANES, count - i))));
    if (vec_any(peak >= p->exact_limit))
        *p->is_out_of_range = true;
}

/* The same for any strides and dtype, packed a block at a time into the L1 cache. */
static void reduce_packed(const plan *p, double *totals, tl_plane terms, int64_t length,
                          int64_t rows)
{
    vec packed[PACK_CAPACITY / LANES];
    int64_t max_length = tl_imin(length, PACK_CAPACITY), max_rows = PACK_CAPACITY / max_length;
    for (int64_t row = 0; row < rows; row += max_rows) {
        for (int64_t i = 0; i < length; i += max_length) {
            int64_t width = tl_imin(max_length, length - i), height = tl_imin(max_rows, rows - row);
            tl_plane dense = {(char *)packed, SIZE, width * SIZE, REAL_DTYPE}, range = terms;
            range.data += row * terms.pitch + i * terms.stride;
            TL_TUNED(tl_copy_plane)(dense, range, width, height);
            if (TL_PRECISION == 64 && p->exact_limit > 0)
                check_exactness(p, (const real *)packed, width * height);
            reduce_dense(p, totals + (p->is_across ? i : row), dense, width, height);
        }
    }
}

/* Joins one row of terms to each of the strip's totals. */
static void reduce_rows(const plan *p, double *totals, int64_t width, char *first, int64_t length)
{
    int64_t between_results =
        p->columns > 1 ? (int64_t)tl_dtype_size(p->in_dtype) : p->results.strides[0][IN];
    int64_t between_terms = p->terms.strides[0][0];
    tl_plane terms = {first, p->is_across ? between_results : between_terms,
                      p->is_across ? between_terms : between_results, p->in_dtype};
    if (TL_PRECISION == 32 && tl_is_half(terms.dtype) && terms.stride == sizeof(uint16_t) &&
        p->kind == SUM && !p->is_across) {
        for (int64_t i = 0; i < width; i++) {
            const uint16_t *row = (const uint16_t *)tl_plane_at(terms, i, 0);
            totals[i] = terms.dtype == TL_BF16 ? sum_halves(totals[i], row, length, TL_BF16)
                                               : sum_halves(totals[i], row, length, TL_F16);
        }
        return;
    }
    bool is_dense = terms.stride == SIZE && terms.dtype == REAL_DTYPE;
    (is_dense ? reduce_dense : reduce_packed)(p, totals, terms, p->is_across ? width : length,
                                              p->is_across ? length : width);
}

/* A cursor on the strip's results, and on their first terms. */
static tl_cursor find_strip(const plan *p, int64_t strip)
{
    int64_t row_length = p->results.shape[0], column = strip % p->strips_in_row * p->width;
    int64_t begin = strip / p->strips_in_row * row_length + column;
    tl_cursor cursor =
        tl_cursor_over(&p->results, begin, begin + tl_imin(p->width, row_length - column));
    tl_cursor_next(&cursor);
    return cursor;
}

/* `count` is a constant, so that the loops become vectors. Returns how many are in range. */
TL_INLINE int finish_totals(const plan *p, double *totals, int count)
{
    const double lower_bound = p->kind == SQUARES ? 0x1p-90 : 0;
    const double terms = (double)(p->terms.total * p->columns);
    int in_range = count;
    if (TL_PRECISION == 32 && p->kind <= SQUARES)
        for (int i = 0; i < count; i++)
            in_range -= !(fabs(totals[i]) >= lower_bound) | (fabs(totals[i]) == INFINITY);
    if (p->function == TL_REDUCE_MEAN)
        for (int i = 0; i < count; i++)
            totals[i] /= terms;
    if (p->function == TL_REDUCE_MIN)
        for (int i = 0; i < count; i++)
            totals[i] = -totals[i];
    if (p->function == TL_REDUCE_NORM2)
        for (int i = 0; i < count; i++)
            totals[i] = sqrt(totals[i]);
    for (int i = 0; i < count && TL_PRECISION == 64 && p->kind == SQUARES; i++)
        in_range -= tl_norm_needs_rescaling(totals[i]);
    return in_range;
}

static void store_results(const plan *p, const tl_cursor *strip, double *totals)
{
    enum { BATCH = 32 };
    int64_t in_range = 0, i = 0;
    for (; i + BATCH <= strip->length; i += BATCH)
        in_range += finish_totals(p, totals + i, BATCH);
    for (; i < strip->length; i++)
        in_range += finish_totals(p, totals + i, 1);
    if (in_range < strip->length)
        *p->is_out_of_range = true;
    tl_row out = {strip->data[OUT], p->results.strides[0][OUT], p->out_dtype};
    TL_TUNED(tl_convert_vectors)
    (out, (tl_row){(char *)totals, sizeof(double), TL_F64}, strip->length);
}

/* Parts begin at whole blocks, which keeps vectors aligned if the array is. */
static int64_t start_of_part(const plan *p, int64_t part)
{
    int64_t share = tl_round_up(tl_divide_up(p->terms.total, p->parts), MANY_ROWS);
    return tl_imin(part * share, p->terms.total);
}

static void join_columns(const plan *p, double *totals, int64_t width)
{
    for (int64_t i = 0; i < width; i++) {
        double total = totals[i * p->columns];
        for (int64_t column = 1; column < p->columns; column++)
            total = join(p->kind, total, totals[i * p->columns + column]);
        totals[i] = total;
    }
}

static void run_tasks(void *context, int64_t begin, int64_t end, int thread)
{
    const plan *p = context;
    double totals[MAX_STRIP] = {0};
    for (int64_t task = begin; task < end; task++) {
        /* Parts are outermost, so that a thread's tasks lie together in memory. */
        int64_t part = task / p->strips, number = task % p->strips;
        tl_cursor strip = find_strip(p, number);
        const double empty = empty_total(p->kind);
        for (int64_t i = 0; i < strip.length * p->columns; i += LANES)
            for (int lane = 0; lane < LANES; lane++)
                totals[i + lane] = empty;

        int64_t first = start_of_part(p, part), last = start_of_part(p, part + 1);
        int64_t shift = strip.data[IN] - p->terms.data[0];
        if (first < last)
            for (tl_cursor row = tl_cursor_over(&p->terms, first, last); tl_cursor_next(&row);)
                reduce_rows(p, totals, strip.length * p->columns, row.data[0] + shift, row.length);
        if (p->columns > 1)
            join_columns(p, totals, strip.length);

        if (p->parts == 1)
            store_results(p, &strip, totals);
        else
            memcpy(p->partials + (number * p->parts + part) * p->width, totals,
                   (size_t)strip.length * sizeof(double));
    }
}

static void join_parts(const plan *p)
{
    for (int64_t number = 0; number < p->strips; number++) {
        tl_cursor strip = find_strip(p, number);
        double *totals = p->partials + number * p->parts * p->width;
        for (int64_t part = 1; part < p->parts; part++)
            for (int64_t i = 0; i < strip.length; i++)
                totals[i] = join(p->kind, totals[i], totals[part * p->width + i]);
        store_results(p, &strip, totals);
    }
}

/* A short row spends its time on the horizontal sum. Where such rows are adjacent in memory, as in
 * the bias gradient of small images, reduce the outer axes first, with each element of a row as a
 * column of its own. */
static int64_t make_columns(plan *p)
{
    tl_iterator *terms = &p->terms;
    int64_t length = terms->shape[0], size = (int64_t)tl_dtype_size(p->in_dtype);
    if (length >= SHORT_ROW || terms->ndim < 2 || terms->shape[1] < FEW_ROWS ||
        terms->strides[0][0] != size || p->results.strides[0][IN] != length * size)
        return 1;
    terms->total /= length;
    terms->ndim--;
    for (int axis = 0; axis < terms->ndim; axis++) {
        terms->shape[axis] = terms->shape[axis + 1];
        terms->strides[axis][0] = terms->strides[axis + 1][0];
    }
    return length;
}

static void partition_tasks(plan *p, int64_t numel)
{
    p->columns = make_columns(p);
    int64_t neighbours = p->results.shape[0], length = p->terms.shape[0];
    int64_t between_results = tl_iabs(p->results.strides[0][IN]);
    if (p->columns > 1 ||
        (between_results != 0 && between_results < tl_iabs(p->terms.strides[0][0])))
        p->is_across = true;
    else
        p->is_across = length < LANES && neighbours > length;
    p->width =
        tl_imin(neighbours, p->is_across ? MAX_STRIP / p->columns
                                         : tl_imin(tl_divide_up(GRAIN / 4, length), MAX_STRIP));
    p->strips_in_row = tl_divide_up(neighbours, p->width);
    p->strips = p->results.total / neighbours * p->strips_in_row;
    p->parts = tl_imax(1, tl_imin(ENOUGH_TASKS, numel / GRAIN) / p->strips);
}

static tl_status run_in(const tl_kernel_call *call, tl_dtype dtype)
{
    tl_kernel_call other = *call;
    other.dtype = dtype;
    return tl_cpu_run(&other);
}

static tl_status reduce(const tl_kernel_call *call)
{
    static const reduction kinds[] = {
        [TL_REDUCE_SUM] = SUM,     [TL_REDUCE_MEAN] = SUM,    [TL_REDUCE_NORM2] = SQUARES,
        [TL_REDUCE_MAX] = MAXIMUM, [TL_REDUCE_MIN] = MINIMUM, [TL_REDUCE_COUNT_NONZERO] = COUNT,
    };
    const tl_array *out = &call->arrays[0], *in = &call->arrays[1];
    plan p;
    p.function = ((const tl_reduce_params *)call->params)->function;
    /* Reals hold bytes, and the sum of a block of them, exactly. */
    bool is_of_integers = call->dtype == TL_I64 && !tl_is_floating(in->dtype) &&
                          p.function != TL_REDUCE_MEAN && p.function != TL_REDUCE_NORM2;
    if (is_of_integers && in->dtype <= TL_I8 && p.function != TL_REDUCE_PRODUCT)
        return run_in(call, TL_F32);
    bool fits = in->dtype <= TL_I8 || is_of_integers ||
                (call->dtype == REAL_DTYPE && tl_is_floating(in->dtype) && in->dtype <= REAL_DTYPE);
    if (!fits || p.function == TL_REDUCE_PRODUCT)
        return tl_cpu_run_reference(call);
    atomic_bool is_out_of_range = false;
    p.is_out_of_range = &is_out_of_range;
    p.kind = kinds[p.function];
    p.in_dtype = in->dtype;
    p.out_dtype = out->dtype;
    tl_split_reduction(call, &p.results, &p.terms);
    p.exact_limit = !is_of_integers || p.kind == COUNT
                        ? 0
                        : REAL_ALL_WHOLE / (real)(p.kind == SUM ? p.terms.total : 1);
    partition_tasks(&p, in->numel);

    tl_buffer partials = {0};
    if (p.parts > 1)
        TL_TRY(
            tl_buffer_acquire(&partials, (size_t)(p.strips * p.parts * p.width) * sizeof(double)));
    p.partials = partials.data;
    tl_parallel_ranges(tl_threads_for(in->numel, GRAIN), p.strips * p.parts, run_tasks, &p);
    if (p.parts > 1)
        join_parts(&p);
    tl_buffer_release(&partials);
    if (is_out_of_range && is_of_integers)
        return tl_cpu_run_reference(call);
    if (is_out_of_range && TL_PRECISION == 32)
        return run_in(call, TL_F64);
    if (is_out_of_range)
        tl_recompute_norms(call);
    return TL_OK;
}

void TL_TUNED(tl_install_reduce)(tl_cpu_kernels *kernels)
{
    kernels->tuned[TL_KERNEL_REDUCE][REAL_DTYPE] = reduce;
    if (TL_PRECISION == 64)
        kernels->tuned[TL_KERNEL_REDUCE][TL_I64] = reduce;
    kernels->tuned[TL_KERNEL_ARG_EXTREME][REAL_DTYPE] = TL_TUNED(tl_arg_extreme);
}
