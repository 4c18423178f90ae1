/* A row stays in cache between its passes. It ends with a whole vector that overlaps the one before
 * it, and whose repeated lanes are left out of sums. */
#include "cpu/norm_rows.h"

#include <stdatomic.h>

#include "base/parallel.h"
#include "cpu/common/workspace.h"
#include "cpu/kernels.h"
#include "cpu/matrix_copy.h"
#include "cpu/simd/strided.h"

enum {
    GRAIN = 1 << 14,
    STRETCH = 128 * LANES, /* elements that are summed before the sums move to doubles */
    ROWS_IN_STRETCH = 128, /* likewise, for the gradients of the weight and the bias */
    MOST_CHUNKS = 32,
    LEAST_CHUNK_ROWS = 16,
};

typedef struct {
    tl_norm_operands a;
    double eps;
    int64_t rows, length, chunk_rows;
    const real *weight, *bias; /* dense, and never absent */
    double *affine_grads;      /* [chunks][dbias, dweight][length], or NULL */
    real *scratch;             /* for each thread, [PARTS][length] */
    atomic_bool squares_overflowed;
} rows_job;

enum { PACKED_X, PACKED_DY, DBIAS, DWEIGHT, PARTS };

typedef struct {
    double first, second;
} moments;

static real *row_of(const tl_array *array, int64_t row)
{
    return (real *)array->data + row * array->strides[0];
}

static double *statistic(const tl_array *array, int64_t row)
{
    return (double *)array->data + row * array->strides[0];
}

static const real *dense(const real *from, int64_t stride, int64_t length, real *spare)
{
    if (stride != 1)
        TL_TUNED(tl_copy_matrix)
    ((tl_strided_matrix){spare, 0, 1}, (tl_strided_matrix){(real *)from, 0, stride}, 1, length);
    return stride == 1 ? from : spare;
}

/* The lanes of a row's last vector that no earlier one holds. */
TL_INLINE ivec fresh_lanes(int64_t length)
{
    return vec_lane_numbers() >= (real_bits)(-length & (LANES - 1));
}

/* With d = x - centre: the sums of f and f d, where f is dy weight, or d if there is no dy. */
TL_INLINE moments sum_row(const real *x, real centre, const real *dy, const real *weight,
                          int64_t length)
{
    int64_t last = length - LANES;
    vec d = vec_only(fresh_lanes(length), vec_load(x + last) - centre);
    vec first =
        dy ? vec_only(fresh_lanes(length), vec_load(dy + last) * vec_load(weight + last)) : d;
    vec second = first * d;
    moments sums = {0};
    for (int64_t i = 0;; first = second = (vec){0}) {
        for (int64_t stop = tl_lesser(i + STRETCH, last); i < stop; i += LANES) {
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

static void normalise_row(rows_job *job, int64_t row, const real *x)
{
    int64_t length = job->length;
    double share = 1 / (double)length, mean = vec_sum(vec_load(x) * (real)(1.0 / LANES)), variance;
    /* The first centre is a guess. If it was far off, the sums lost precision and are taken again.
     */
    for (int attempt = 0; attempt < 2; attempt++) {
        real centre = (real)mean;
        moments sums = sum_row(x, centre, NULL, NULL, length);
        double shift = sums.first * share;
        mean = centre + shift;
        variance = sums.second * share - shift * shift;
        if (isinf(sums.second) && isfinite(sums.first))
            job->squares_overflowed = true;
        if (!(shift * shift > 4 * variance))
            break;
    }
    *statistic(job->a.mean, row) = mean;
    *statistic(job->a.variance, row) = variance = variance < 0 ? 0 : variance;

    double scale = 1 / sqrt(variance + job->eps);
    real centre = (real)mean, *y = row_of(job->a.y, row);
    const real *weight = job->weight, *bias = job->bias;
    vec slope = vec_splat((real)scale), offset = vec_splat((real)((centre - mean) * scale));
    for (int64_t start = 0; start < length; start += LANES) {
        int64_t i = tl_lesser(start, length - LANES);
        vec z = vec_fma(vec_load(x + i) - centre, slope, offset);
        vec_store(y + i, vec_fma(z, vec_load(weight + i), vec_load(bias + i)));
    }
}

/* z = (x - centre) scale + offset, and dx = dy weight scale + z slope + constant. */
typedef struct {
    const real *x, *dy, *weight;
    real *dbias, *dweight;
    real centre;
    vec scale, offset, slope, constant;
} gradient_row;

/* Returns dx, and adds the lanes that count to the affine gradients if they are wanted. */
TL_INLINE vec gradient_at(const gradient_row *r, int64_t i, ivec counts)
{
    vec dy = vec_load(r->dy + i), z = vec_fma(vec_load(r->x + i) - r->centre, r->scale, r->offset);
    if (r->dbias) {
        vec_store(r->dbias + i, vec_load(r->dbias + i) + vec_only(counts, dy));
        vec_store(r->dweight + i, vec_load(r->dweight + i) + vec_only(counts, dy * z));
    }
    return vec_fma(dy * vec_load(r->weight + i), r->scale, vec_fma(z, r->slope, r->constant));
}

static void differentiate_row(const rows_job *job, int64_t row, const real *x, real *own)
{
    int64_t length = job->length, last = length - LANES;
    const real *dy =
        dense(row_of(job->a.dy, row), job->a.dy->strides[1], length, own + PACKED_DY * length);
    double mean = *statistic(job->a.mean, row),
           scale = 1 / sqrt(*statistic(job->a.variance, row) + job->eps);
    real centre = (real)mean, *dx = job->a.dx ? row_of(job->a.dx, row) : own + PACKED_DY * length;
    moments sums = sum_row(x, centre, dy, job->weight, length);
    double sum_gz = (sums.second + (centre - mean) * sums.first) * scale,
           share = -scale / (double)length;
    gradient_row r = {x,
                      dy,
                      job->weight,
                      job->affine_grads ? own + DBIAS * length : NULL,
                      own + DWEIGHT * length,
                      centre,
                      vec_splat((real)scale),
                      vec_splat((real)((centre - mean) * scale)),
                      vec_splat((real)(share * sum_gz)),
                      vec_splat((real)(share * sums.first))};

    /* The end comes first, since dx may be replacing dy. */
    vec ending = gradient_at(&r, last, fresh_lanes(length));
    for (int64_t i = 0; i < last; i += LANES)
        vec_store(dx + i, gradient_at(&r, i, ~(ivec){0}));
    vec_store(dx + last, ending);
}

static void run_stretch(rows_job *job, int64_t begin, int64_t end, real *own, double *affine_grads)
{
    int64_t length = job->length;
    if (affine_grads)
        memset(own + DBIAS * length, 0, (size_t)length * 2 * sizeof *own);
    for (int64_t row = begin; row < end; row++) {
        const real *x =
            dense(row_of(job->a.x, row), job->a.x->strides[1], length, own + PACKED_X * length);
        if (job->a.dy)
            differentiate_row(job, row, x, own);
        else
            normalise_row(job, row, x);
    }
    for (int64_t i = 0; affine_grads && i < 2 * length; i++)
        affine_grads[i] += own[DBIAS * length + i];
}

static void run_chunks(void *context, int64_t begin, int64_t end, int thread)
{
    rows_job *job = context;
    real *own = job->scratch + thread * PARTS * tl_round_up(job->length, TL_BUFFER_ALIGNMENT);
    for (int64_t chunk = begin; chunk < end; chunk++) {
        double *affine_grads =
            job->affine_grads ? job->affine_grads + chunk * 2 * job->length : NULL;
        if (affine_grads)
            memset(affine_grads, 0, (size_t)job->length * 2 * sizeof *affine_grads);
        int64_t stop = tl_lesser((chunk + 1) * job->chunk_rows, job->rows);
        for (int64_t row = chunk * job->chunk_rows; row < stop; row += ROWS_IN_STRETCH)
            run_stretch(job, row, tl_lesser(row + ROWS_IN_STRETCH, stop), own, affine_grads);
    }
}

static void write_affine_grad(const rows_job *job, const tl_array *grad, const double *sums,
                              int64_t chunks)
{
    for (int64_t i = 0; grad && i < job->length; i++) {
        double total = 0;
        for (int64_t chunk = 0; chunk < chunks; chunk++)
            total += sums[chunk * 2 * job->length + i];
        *row_of(grad, i) = (real)total;
    }
}

static const real *dense_or(const tl_array *vector, const real *fallback, int64_t length,
                            real *spare)
{
    return dense(vector ? vector->data : fallback, vector ? vector->strides[0] : 0, length, spare);
}

bool TL_TUNED(tl_norm_is_by_rows)(const tl_kernel_call *call)
{
    tl_norm_operands a = tl_norm_operands_of(call);
    const tl_norm_params *params = call->params;
    const tl_array *out = a.dy ? a.dx : a.y;
    return params->groups == 1 && !params->is_frozen && a.x->shape[1] >= LANES &&
           a.x->numel == a.x->shape[0] * a.x->shape[1] && (!out || out->strides[1] == 1);
}

tl_status TL_TUNED(tl_norm_by_rows)(const tl_kernel_call *call)
{
    tl_norm_operands a = tl_norm_operands_of(call);
    rows_job job = {a, ((const tl_norm_params *)call->params)->eps, a.x->shape[0], a.x->shape[1]};
    bool has_affine_grads = a.dweight || a.dbias;
    job.chunk_rows =
        has_affine_grads ? tl_greater(tl_divide_up(job.rows, MOST_CHUNKS), LEAST_CHUNK_ROWS) : 1;
    int64_t chunks = tl_divide_up(job.rows, job.chunk_rows),
            room = tl_round_up(job.length, TL_BUFFER_ALIGNMENT);
    int threads = (int)tl_lesser(tl_threads_for(a.x->numel, GRAIN), chunks);

    tl_workspace space = {0};
    int64_t affine = tl_workspace_reserve(&space, job.length, 2 * sizeof(real));
    int64_t scratch = tl_workspace_reserve(&space, room, (int64_t)sizeof(real) * PARTS * threads);
    int64_t grads = tl_workspace_reserve(
        &space, job.length, has_affine_grads ? 2 * (int64_t)sizeof(double) * chunks : 0);
    TL_TRY(tl_workspace_acquire(&space));
    real *spare = tl_workspace_at(&space, affine);
    job.weight = dense_or(a.weight, &(real){1}, job.length, spare);
    job.bias = dense_or(a.bias, &(real){0}, job.length, spare + job.length);
    job.scratch = tl_workspace_at(&space, scratch);
    job.affine_grads = has_affine_grads ? tl_workspace_at(&space, grads) : NULL;

    tl_parallel_for(threads, chunks, run_chunks, &job);
    if (has_affine_grads) {
        write_affine_grad(&job, a.dbias, job.affine_grads, chunks);
        write_affine_grad(&job, a.dweight, job.affine_grads + job.length, chunks);
    }
    tl_buffer_release(&space.buffer);
    return job.squares_overflowed ? tl_cpu_run_reference(call) : TL_OK;
}
