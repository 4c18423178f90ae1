/* A thread takes whole rows, each of which stays in cache between its passes. When rows are few and
 * long, it takes a strip of their columns instead, and all strips are summed before any is written.
 *
 * A row or strip ends with a whole vector that overlaps the one before it, and whose repeated lanes
 * are left out of sums. Half-precision rows are converted to and from a buffer. */
#include "cpu/norm/rows.h"

#include <stdatomic.h>

#include "base/parallel.h"
#include "cpu/copy/copy.h"
#include "cpu/kernels.h"
#include "cpu/simd/half.h"
#include "cpu/simd/strided.h"
#include "cpu/support/elements.h"
#include "cpu/support/workspace.h"

enum {
    GRAIN = 1 << 14,
    FLUSH_INTERVAL = 128 * LANES, /* elements summed in `real` between flushes to double */
    FLUSH_ROWS = 128,             /* likewise, for the gradients of the weight and the bias */
    MAX_CHUNKS = 64,
    MIN_CHUNK_ROWS = 16,
    MIN_STRIP = 2048,
    MIN_STRIPS = 16,
    MAX_STRIPS = 256,
};

typedef struct {
    double first, second;
} sum_pair;

typedef struct {
    int64_t first, length;
} strip;

typedef struct {
    tl_norm_operands a;
    double eps;
    int64_t rows, length, chunk_rows, strips;
    const real *weight, *bias; /* dense, and never absent */
    double *affine_grads;      /* [chunks][dbias, dweight][length], or NULL */
    sum_pair *strip_sums;      /* [strips][rows], or NULL if rows are taken whole */
    real *scratch;             /* for each thread, [PARTS][room] */
    int64_t room;
    bool is_rms;
    atomic_bool squares_overflowed;
} rows_job;

enum { PACKED_X, PACKED_DY, PACKED_OUT, DBIAS, DWEIGHT, PARTS };

static tl_plane strip_of(const tl_array *array, int64_t row, strip s)
{
    int64_t offset = row * array->strides[0] + s.first * array->strides[1];
    return (tl_plane){element_as(array->data, offset, array->dtype),
                      array->strides[1] * size_as(array->dtype), 0, array->dtype};
}

static tl_plane plane_of(real *buffer)
{
    return (tl_plane){(char *)buffer, sizeof(real), 0, REAL_DTYPE};
}

static double *statistic(const tl_array *array, int64_t row)
{
    return (double *)array->data + row * array->strides[0];
}

TL_INLINE const real *dense(tl_plane from, int64_t length, real *buffer)
{
    if (from.dtype == REAL_DTYPE && from.stride == sizeof(real))
        return (const real *)from.data;
    TL_TUNED(tl_copy_plane)(plane_of(buffer), from, length, 1);
    return buffer;
}

TL_INLINE const real *dense_strip(const tl_array *array, int64_t row, strip s, real *buffer)
{
    return dense(strip_of(array, row, s), s.length, buffer);
}

/* Where to compute a strip of `out`, which may be absent. finish_strip() must follow. */
TL_INLINE real *start_strip(const tl_array *out, int64_t row, strip s, real *buffer)
{
    return out && !is_half(out->dtype) ? (real *)strip_of(out, row, s).data : buffer;
}

TL_INLINE void finish_strip(const tl_array *out, int64_t row, strip s, real *results)
{
    if (out && is_half(out->dtype))
        TL_TUNED(tl_copy_plane)(strip_of(out, row, s), plane_of(results), s.length, 1);
}

/* The lanes of a row's last vector that no earlier one holds. */
TL_INLINE ivec tail_mask(int64_t length)
{
    return vec_lane_numbers() >= (real_bits)(-length & (LANES - 1));
}

/* With d = x - centre: the sums of f and f d, where f is dy weight, or d if there is no dy. */
TL_INLINE sum_pair sum_row(const real *x, real centre, const real *dy, const real *weight,
                           int64_t length)
{
    int64_t last = length - LANES;
    vec d = vec_only(tail_mask(length), vec_load(x + last) - centre);
    vec first = dy ? vec_only(tail_mask(length), vec_load(dy + last) * vec_load(weight + last)) : d;
    vec second = first * d;
    sum_pair sums = {0};
    for (int64_t i = 0;; first = second = (vec){0}) {
        for (int64_t stop = tl_imin(i + FLUSH_INTERVAL, last); i < stop; i += LANES) {
            d = vec_load(x + i) - centre;
            vec factor = dy ? vec_load(dy + i) * vec_load(weight + i) : d;
            first += factor;
            second = vec_fma(factor, d, second);
        }
        sums.first += vec_sum(first);
        sums.second += vec_sum(second);
        if (i >= last)
            return sums;
    }
}

TL_INLINE double estimate_mean(const rows_job *job, const real *x)
{
    return job->is_rms ? 0 : vec_sum(vec_load(x) * (real)(1.0 / LANES));
}

/* `sums` are centred on the current estimate of the mean. Returns false if that was so far off that
 * they suffered cancellation, and should be computed again. */
TL_INLINE bool refine_statistics(rows_job *job, int64_t row, sum_pair sums)
{
    double share = 1 / (double)job->length, *mean = statistic(job->a.mean, row);
    double shift = job->is_rms ? 0 : sums.first * share,
           variance = sums.second * share - shift * shift;
    *mean = (real)*mean + shift;
    *statistic(job->a.variance, row) = variance < 0 ? 0 : variance;
    if (isinf(sums.second) && isfinite(sums.first))
        job->squares_overflowed = true;
    return !(shift * shift > 4 * variance);
}

static void normalise_row(rows_job *job, int64_t row, strip s, const real *x, real *own)
{
    int64_t length = s.length;
    double *stored_mean = statistic(job->a.mean, row);
    if (!job->strip_sums) {
        *stored_mean = estimate_mean(job, x);
        for (int attempt = 0; attempt < 2; attempt++)
            if (refine_statistics(job, row, sum_row(x, (real)*stored_mean, NULL, NULL, length)))
                break;
    }
    double mean = *stored_mean, scale = 1 / sqrt(*statistic(job->a.variance, row) + job->eps);
    real centre = (real)mean, *y = start_strip(job->a.y, row, s, own + PACKED_OUT * job->room);
    const real *weight = job->weight + s.first, *bias = job->bias + s.first;
    vec slope = vec_splat((real)scale), offset = vec_splat((real)((centre - mean) * scale));
    for (int64_t start = 0; start < length; start += LANES) {
        int64_t i = tl_imin(start, length - LANES);
        vec z = vec_fma(vec_load(x + i) - centre, slope, offset);
        vec_store(y + i, vec_fma(z, vec_load(weight + i), vec_load(bias + i)));
    }
    finish_strip(job->a.y, row, s, y);
}

/* z = (x - centre) scale + offset, and dx = dy weight scale + z slope + constant. */
typedef struct {
    const real *x, *dy, *weight;
    real *dbias, *dweight;
    real centre;
    vec scale, offset, slope, constant;
} gradient_row;

/* Returns dx, and adds the lanes in `mask` to the affine gradients if those are wanted. */
TL_INLINE vec gradient_at(const gradient_row *r, int64_t i, ivec mask)
{
    vec dy = vec_load(r->dy + i), z = vec_fma(vec_load(r->x + i) - r->centre, r->scale, r->offset);
    if (r->dbias) {
        vec_store(r->dbias + i, vec_load(r->dbias + i) + vec_only(mask, dy));
        vec_store(r->dweight + i, vec_load(r->dweight + i) + vec_only(mask, dy * z));
    }
    return vec_fma(dy * vec_load(r->weight + i), r->scale, vec_fma(z, r->slope, r->constant));
}

static void differentiate_row(const rows_job *job, int64_t row, strip s, const real *x, real *own)
{
    int64_t length = s.length, last = length - LANES;
    real *buffer = own + PACKED_DY * job->room;
    const real *dy = dense_strip(job->a.dy, row, s, buffer), *weight = job->weight + s.first;
    double mean = *statistic(job->a.mean, row),
           scale = 1 / sqrt(*statistic(job->a.variance, row) + job->eps);
    real centre = (real)mean, *dx = start_strip(job->a.dx, row, s, buffer);
    sum_pair sums = job->strip_sums ? job->strip_sums[row] : sum_row(x, centre, dy, weight, length);
    double sum_gz = (sums.second + (centre - mean) * sums.first) * scale,
           share = -scale / (double)job->length;
    gradient_row r = {x,
                      dy,
                      weight,
                      job->affine_grads ? own + DBIAS * job->room : NULL,
                      own + DWEIGHT * job->room,
                      centre,
                      vec_splat((real)scale),
                      vec_splat((real)((centre - mean) * scale)),
                      vec_splat((real)(share * sum_gz)),
                      vec_splat(job->is_rms ? 0 : (real)(share * sums.first))};

    /* The end comes first, since dx may be replacing dy. */
    vec ending = gradient_at(&r, last, tail_mask(length));
    for (int64_t i = 0; i < last; i += LANES)
        vec_store(dx + i, gradient_at(&r, i, ~(ivec){0}));
    vec_store(dx + last, ending);
    finish_strip(job->a.dx, row, s, dx);
}

static real *scratch_of(const rows_job *job, int thread)
{
    return job->scratch + thread * PARTS * job->room;
}

/* Writes a strip of a chunk of rows, and its share of the affine gradients. */
static void run_chunk(rows_job *job, int64_t chunk, strip s, real *own)
{
    double *dbias =
        job->affine_grads ? job->affine_grads + chunk * 2 * job->length + s.first : NULL;
    int64_t begin = chunk * job->chunk_rows, end = tl_imin(begin + job->chunk_rows, job->rows);
    for (int64_t first = begin; first < end; first += FLUSH_ROWS) {
        if (dbias)
            memset(own + DBIAS * job->room, 0, (size_t)job->room * 2 * sizeof *own);
        for (int64_t row = first; row < tl_imin(first + FLUSH_ROWS, end); row++) {
            const real *x = dense_strip(job->a.x, row, s, own + PACKED_X * job->room);
            if (job->a.dy)
                differentiate_row(job, row, s, x, own);
            else
                normalise_row(job, row, s, x, own);
        }
        for (int k = 0; dbias && k < 2; k++) {
            double *sums = dbias + k * job->length;
            for (int64_t i = 0; i < s.length; i++)
                sums[i] = (first > begin ? sums[i] : 0) + own[(DBIAS + k) * job->room + i];
        }
    }
}

static void run_chunks(void *context, int64_t begin, int64_t end, int thread)
{
    rows_job *job = context;
    for (int64_t chunk = begin; chunk < end; chunk++)
        run_chunk(job, chunk, (strip){0, job->length}, scratch_of(job, thread));
}

/* The last strip also takes the remaining columns. */
static strip strip_at(const rows_job *job, int64_t index)
{
    int64_t length = job->length / job->strips / LANES * LANES, first = index * length;
    return (strip){first, index + 1 < job->strips ? length : job->length - first};
}

static void run_strips(void *context, int64_t begin, int64_t end, int thread)
{
    rows_job *job = context;
    for (int64_t i = begin; i < end; i++)
        run_chunk(job, 0, strip_at(job, i), scratch_of(job, thread));
}

static void sum_strips(void *context, int64_t begin, int64_t end, int thread)
{
    const rows_job *job = context;
    real *own = scratch_of(job, thread);
    for (int64_t row = 0; row < job->rows; row++)
        for (int64_t i = begin; i < end; i++) {
            strip s = strip_at(job, i);
            const real *x = dense_strip(job->a.x, row, s, own + PACKED_X * job->room);
            const real *dy =
                job->a.dy ? dense_strip(job->a.dy, row, s, own + PACKED_DY * job->room) : NULL;
            job->strip_sums[i * job->rows + row] =
                sum_row(x, (real)*statistic(job->a.mean, row), dy, job->weight + s.first, s.length);
        }
}

/* Each row's total replaces the sums of its first strip. */
static void sum_by_strips(rows_job *job, int threads)
{
    tl_parallel_for(threads, job->strips, sum_strips, job);
    for (int64_t i = 1; i < job->strips; i++)
        for (int64_t row = 0; row < job->rows; row++) {
            job->strip_sums[row].first += job->strip_sums[i * job->rows + row].first;
            job->strip_sums[row].second += job->strip_sums[i * job->rows + row].second;
        }
}

static void measure_by_strips(rows_job *job, int threads)
{
    for (int64_t row = 0; row < job->rows; row++)
        *statistic(job->a.mean, row) =
            estimate_mean(job, dense_strip(job->a.x, row, (strip){0, LANES}, job->scratch));
    bool is_precise = false;
    for (int attempt = 0; attempt < 2 && !is_precise; attempt++) {
        sum_by_strips(job, threads);
        is_precise = true;
        for (int64_t row = 0; row < job->rows; row++)
            is_precise &= refine_statistics(job, row, job->strip_sums[row]);
    }
}

static void write_affine_grads(void *context, int64_t begin, int64_t end, int thread)
{
    const rows_job *job = context;
    int64_t chunks = tl_divide_up(job->rows, job->chunk_rows);
    const tl_array *grads[] = {job->a.dbias, job->a.dweight};
    for (int k = 0; k < 2; k++)
        for (int64_t i = begin; grads[k] && i < end; i++) {
            double total = 0;
            for (int64_t chunk = 0; chunk < chunks; chunk++)
                total += job->affine_grads[(chunk * 2 + k) * job->length + i];
            tl_set(grads[k], i * grads[k]->strides[0], total);
        }
}

static const real *dense_or(const tl_array *vector, const real *fallback, int64_t length,
                            real *buffer)
{
    tl_plane from = {(char *)fallback, 0, 0, REAL_DTYPE};
    if (vector)
        from =
            (tl_plane){vector->data, vector->strides[0] * size_as(vector->dtype), 0, vector->dtype};
    return dense(from, length, buffer);
}

bool TL_TUNED(tl_norm_is_by_rows)(const tl_kernel_call *call)
{
    tl_norm_operands a = tl_norm_operands_of(call);
    const tl_norm_params *params = call->params;
    const tl_array *out = a.dy ? a.dx : a.y;
    return params->groups == 1 && !params->is_frozen && a.mean->dtype == TL_F64 &&
           a.variance->dtype == TL_F64 && a.x->shape[1] >= LANES &&
           a.x->numel == a.x->shape[0] * a.x->shape[1] && (!out || out->strides[1] == 1);
}

tl_status TL_TUNED(tl_norm_by_rows)(const tl_kernel_call *call)
{
    tl_norm_operands a = tl_norm_operands_of(call);
    const tl_norm_params *params = call->params;
    rows_job job = {a, params->eps, a.x->shape[0], a.x->shape[1], .is_rms = params->is_rms};
    bool has_affine_grads = a.dweight || a.dbias;
    job.strips = tl_imin(job.length / MIN_STRIP, MAX_STRIPS);
    bool is_in_strips = job.strips >= MIN_STRIPS && job.strips > job.rows / MIN_CHUNK_ROWS;
    job.chunk_rows = is_in_strips ? job.rows
                     : has_affine_grads
                         ? tl_imax(tl_divide_up(job.rows, MAX_CHUNKS), MIN_CHUNK_ROWS)
                         : tl_divide_up(FLUSH_INTERVAL, job.length);
    int64_t chunks = tl_divide_up(job.rows, job.chunk_rows);
    job.room = tl_round_up(is_in_strips ? strip_at(&job, job.strips - 1).length : job.length,
                           TL_BUFFER_ALIGNMENT);
    int threads =
        (int)tl_imin(tl_threads_for(a.x->numel, GRAIN), is_in_strips ? job.strips : chunks);

    tl_workspace space = {0};
    int64_t affine = tl_workspace_reserve(&space, job.length, 2 * sizeof(real));
    int64_t scratch =
        tl_workspace_reserve(&space, job.room, (int64_t)sizeof(real) * PARTS * threads);
    int64_t grads = tl_workspace_reserve(
        &space, job.length, has_affine_grads ? 2 * (int64_t)sizeof(double) * chunks : 0);
    int64_t sums =
        tl_workspace_reserve(&space, is_in_strips ? job.strips * job.rows : 0, sizeof(sum_pair));
    TL_TRY(tl_workspace_acquire(&space));
    real *buffer = tl_workspace_at(&space, affine);
    job.weight = dense_or(a.weight, &(real){1}, job.length, buffer);
    job.bias = dense_or(a.bias, &(real){0}, job.length, buffer + job.length);
    job.scratch = tl_workspace_at(&space, scratch);
    job.affine_grads = has_affine_grads ? tl_workspace_at(&space, grads) : NULL;
    job.strip_sums = is_in_strips ? tl_workspace_at(&space, sums) : NULL;

    if (is_in_strips) {
        (a.dy ? sum_by_strips : measure_by_strips)(&job, threads);
        tl_parallel_for(threads, job.strips, run_strips, &job);
    } else {
        tl_parallel_ranges(threads, chunks, run_chunks, &job);
    }
    if (has_affine_grads)
        tl_parallel_for(tl_threads_for(chunks * job.length, GRAIN), job.length, write_affine_grads,
                        &job);
    tl_buffer_release(&space.buffer);
    return job.squares_overflowed ? tl_cpu_run_reference(call) : TL_OK;
}
