/* The reference of grid_sample, a point at a time in double. It has threads, since it also serves
 * float64. Tests compare it with the formula in src/ops/resample/grid_sample.c. */
#include "base/inline.h"
#include "base/integers.h"
#include "base/parallel.h"
#include "cpu/reference.h"
#include "kernel/grid_formulas.h"

enum { GRAIN = 1 << 12, MAX_TAPS = 16 };

typedef struct {
    const tl_array *x, *grid, *y; /* y is dy in the backward pass */
    const tl_array *dx, *dgrid;   /* NULL if not wanted */
    tl_grid_params params;
    bool is_backward;
} grid_job;

typedef struct {
    bool is_float;
    int rank, taps; /* taps along each axis */
} variant;

TL_INLINE double get(const tl_array *array, int64_t offset, variant v)
{
    return v.is_float ? ((const float *)array->data)[offset]
                      : ((const double *)array->data)[offset];
}

TL_INLINE void put(const tl_array *array, int64_t offset, double value, variant v)
{
    if (v.is_float)
        ((float *)array->data)[offset] = (float)value;
    else
        ((double *)array->data)[offset] = value;
}

TL_INLINE void add(const tl_array *array, int64_t offset, double term, variant v)
{
    if (v.is_float)
        ((float *)array->data)[offset] += (float)term;
    else
        ((double *)array->data)[offset] += term;
}

TL_INLINE int count_taps(variant v)
{
    return v.taps * v.taps * (v.rank == 3 ? v.taps : 1);
}

/* The taps of one point. */
typedef struct {
    unsigned inside; /* a bit for each tap that lies in the input */
    int64_t x_offsets[MAX_TAPS], dx_offsets[MAX_TAPS];
    double weights[MAX_TAPS], slopes[MAX_TAPS][3];
    double start; /* of every sum: 0, or NaN if a coordinate is NaN */
} stencil;

TL_INLINE tl_grid_taps taps_of(const grid_job *job, int64_t point, int k, variant v)
{
    if (k == v.rank)
        return (tl_grid_taps){.weights = {1}};
    double coordinate = get(job->grid, point + k * job->grid->strides[4], v);
    return tl_grid_taps_along(&job->params, coordinate, job->x->shape[4 - k], v.taps, v.is_float);
}

TL_INLINE void find_stencil(const grid_job *job, int64_t point, variant v, stencil *s)
{
    const int64_t *x = job->x->strides, *dx = job->dx ? job->dx->strides : x;
    tl_grid_taps w = taps_of(job, point, 0, v), h = taps_of(job, point, 1, v),
                 d = taps_of(job, point, 2, v);
    s->inside = 0;
    s->start = 0 * (d.weights[0] + h.weights[0] + w.weights[0]);
    int count = count_taps(v);
    for (int tap = 0; tap < count; tap++) {
        int i = tap / v.taps / v.taps, j = tap / v.taps % v.taps, k = tap % v.taps;
        s->inside |= (unsigned)((d.pixels[i] | h.pixels[j] | w.pixels[k]) >= 0) << tap;
        s->x_offsets[tap] = d.pixels[i] * x[2] + h.pixels[j] * x[3] + w.pixels[k] * x[4];
        s->dx_offsets[tap] = d.pixels[i] * dx[2] + h.pixels[j] * dx[3] + w.pixels[k] * dx[4];
        s->weights[tap] = d.weights[i] * h.weights[j] * w.weights[k];
        s->slopes[tap][0] = d.weights[i] * h.weights[j] * w.slopes[k];
        s->slopes[tap][1] = d.weights[i] * h.slopes[j] * w.weights[k];
        s->slopes[tap][2] = d.slopes[i] * h.weights[j] * w.weights[k];
    }
}

/* `at` is a sample and three positions; `first` is where the positions start among the strides. */
TL_INLINE int64_t offset_at(const tl_array *array, int first, const int64_t at[4])
{
    const int64_t *strides = array->strides;
    return at[0] * strides[0] + at[1] * strides[first] + at[2] * strides[first + 1] +
           at[3] * strides[first + 2];
}

TL_INLINE void sample_point(const grid_job *job, const int64_t at[4], variant v)
{
    stencil s;
    find_stencil(job, offset_at(job->grid, 1, at), v, &s);
    const tl_array *x = job->x, *y = job->y;
    int64_t from = at[0] * x->strides[0], to = offset_at(y, 2, at);
    int count = count_taps(v);
    for (int64_t c = x->shape[1]; c > 0; c--, from += x->strides[1], to += y->strides[1]) {
        double sum = s.start;
        for (int i = 0; i < count; i++)
            if (s.inside >> i & 1)
                sum += s.weights[i] * get(x, from + s.x_offsets[i], v);
        put(y, to, sum, v);
    }
}

TL_INLINE void differentiate_point(const grid_job *job, const int64_t at[4], variant v)
{
    stencil s;
    find_stencil(job, offset_at(job->grid, 1, at), v, &s);
    const tl_array *x = job->x, *dx = job->dx, *dy = job->y, *dgrid = job->dgrid;
    int64_t grads = offset_at(dy, 2, at);
    int count = count_taps(v);
    double dweights[MAX_TAPS] = {0};
    for (int64_t c = 0; c < x->shape[1]; c++) {
        double grad = get(dy, grads + c * dy->strides[1], v);
        int64_t from = at[0] * x->strides[0] + c * x->strides[1];
        int64_t to = dx ? at[0] * dx->strides[0] + c * dx->strides[1] : 0;
        for (int i = 0; i < count; i++) {
            if (!(s.inside >> i & 1))
                continue;
            dweights[i] += grad * get(x, from + s.x_offsets[i], v);
            if (dx)
                add(dx, to + s.dx_offsets[i], grad * s.weights[i], v);
        }
    }
    if (!dgrid)
        return;
    for (int k = 0; k < v.rank; k++) {
        double sum = s.start;
        for (int i = 0; i < count; i++)
            sum += dweights[i] * s.slopes[i][k];
        put(dgrid, offset_at(dgrid, 1, at) + k * dgrid->strides[4], v.taps == 1 ? 0 : sum, v);
    }
}

TL_INLINE void run_row(const grid_job *job, int64_t row, variant v)
{
    const int64_t *shape = job->grid->shape;
    int64_t at[4] = {row / shape[2] / shape[1], row / shape[2] % shape[1], row % shape[2]};
    for (; at[3] < shape[3]; at[3]++) {
        if (job->is_backward)
            differentiate_point(job, at, v);
        else
            sample_point(job, at, v);
    }
}

/* Where points add into dx, a thread takes whole samples. */
static int64_t rows_in_task(const grid_job *job)
{
    return job->dx ? job->grid->shape[1] * job->grid->shape[2] : 1;
}

static void run_tasks(void *context, int64_t begin, int64_t end, int thread)
{
    const grid_job *job = context;
    variant v = {job->x->dtype == TL_F32, (int)job->grid->shape[4],
                 tl_grid_tap_count(job->params.mode)};
    for (int64_t row = begin * rows_in_task(job); row < end * rows_in_task(job); row++)
        run_row(job, row, v);
}

static tl_status grid_sample_either_way(const tl_kernel_call *call)
{
    const tl_array *a = call->arrays;
    const tl_grid_params *params = call->params;
    grid_job job;
    if (call->id == TL_KERNEL_GRID_SAMPLE)
        job = (grid_job){.x = &a[TL_GRID_SAMPLE_X],
                         .grid = &a[TL_GRID_SAMPLE_GRID],
                         .y = &a[TL_GRID_SAMPLE_Y],
                         .params = *params};
    else
        job = (grid_job){.x = &a[TL_GRID_GRAD_X],
                         .grid = &a[TL_GRID_GRAD_GRID],
                         .y = &a[TL_GRID_GRAD_DY],
                         .dx = tl_optional_array(call, TL_GRID_GRAD_DX),
                         .dgrid = tl_optional_array(call, TL_GRID_GRAD_DGRID),
                         .params = *params,
                         .is_backward = true};
    const int64_t *shape = job.grid->shape;
    tl_parallel_for(tl_threads_for(job.y->numel, GRAIN),
                    shape[0] * shape[1] * shape[2] / rows_in_task(&job), run_tasks, &job);
    return TL_OK;
}

void tl_install_reference_grid(tl_kernel_table *table)
{
    table->kernels[TL_KERNEL_GRID_SAMPLE] = grid_sample_either_way;
    table->kernels[TL_KERNEL_GRID_SAMPLE_GRAD] = grid_sample_either_way;
}
