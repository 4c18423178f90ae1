/* grid_sample in float32, with a point in each lane. Pixels are read and added one by one, and all
 * else is done in vectors. */
#include "base/parallel.h"
#include "cpu/install.h"
#include "cpu/simd/strided.h"
#include "kernel/grid_formulas.h"

enum { SIZE = sizeof(real), GRAIN = 1 << 12, MAX_TAPS = 16 };

typedef struct {
    const tl_array *x, *grid, *y; /* y is dy in the backward pass */
    const tl_array *dx, *dgrid;   /* NULL if not wanted */
    tl_grid_params params;
    bool is_backward;
    int rank, taps; /* taps along each axis */
} job;

/* As tl_grid_taps. */
typedef struct {
    ivec pixels[4];
    vec weights[4], slopes[4];
} axis_taps;

static void find_taps_by_lane(axis_taps *t, const job *j, vec coordinates, int64_t length)
{
    for (int lane = 0; lane < LANES; lane++) {
        tl_grid_taps taps =
            tl_grid_taps_along(&j->params, coordinates[lane], length, j->taps, true);
        for (int i = 0; i < j->taps; i++) {
            t->pixels[i][lane] = (real_bits)taps.pixels[i];
            t->weights[i][lane] = (real)taps.weights[i];
            t->slopes[i][lane] = (real)taps.slopes[i];
        }
    }
}

/* Returns false if a point is cubic, must be reflected, or is not a moderate number. */
TL_INLINE bool find_taps(axis_taps *t, const job *j, vec coordinates, int64_t length)
{
    const real last = (real)(length - 1), scale = (j->params.aligns_corners ? last : last + 1) / 2;
    vec source = (coordinates + 1) * scale - (j->params.aligns_corners ? 0 : (real)0.5);
    vec slope = vec_splat(scale);
    ivec is_usual = j->params.padding == TL_GRID_REFLECTION ? (source >= 0) & (source <= last)
                                                            : vec_abs(source) < (real)0x1p30;
    if (j->taps == 4 || vec_any(~is_usual))
        return false;
    if (j->params.padding != TL_GRID_ZEROS) {
        slope = vec_only((source > 0) & (source < last), slope);
        source = vec_clamp(source, 0, last);
    }
    vec base = j->taps == 1 ? vec_round(source) : vec_floor(source);
    for (int i = 0; i < 2; i++) {
        ivec pixel = __builtin_convertvector(base, ivec) + i;
        t->pixels[i] = pixel | (pixel < 0) | (pixel >= (real_bits)length);
    }
    t->weights[0] = j->taps == 1 ? vec_splat(1) : 1 - (source - base);
    t->weights[1] = source - base;
    t->slopes[0] = -slope;
    t->slopes[1] = slope;
    return true;
}

/* The taps of a vector of points. One that is outside has the offset 0. */
typedef struct {
    ivec is_inside[MAX_TAPS], x_offsets[MAX_TAPS], dx_offsets[MAX_TAPS];
    vec weights[MAX_TAPS];
    vec start; /* of every sum: 0, or NaN if a coordinate is NaN */
    axis_taps axes[3];
    int count;
} stencil;

static void find_stencil(stencil *s, const job *j, const char *points, int64_t lanes)
{
    const int64_t *x = j->x->strides, *dx = j->dx ? j->dx->strides : x, *grid = j->grid->strides;
    s->is_inside[0] = vec_lane_numbers() < (real_bits)lanes;
    s->x_offsets[0] = s->dx_offsets[0] = (ivec){0};
    s->weights[0] = vec_splat(1);
    s->start = (vec){0};
    s->count = 1;
    for (int k = 0; k < j->rank; k++, s->count *= j->taps) {
        axis_taps *t = &s->axes[k];
        vec coordinates = vec_load_strided(points + k * grid[4] * SIZE, grid[3] * SIZE, lanes, 0);
        if (!find_taps(t, j, coordinates, j->x->shape[4 - k]))
            find_taps_by_lane(t, j, coordinates, j->x->shape[4 - k]);
        s->start *= t->weights[0];
        for (int i = j->taps - 1; i >= 0; i--) {
            for (int from = 0, to = i * s->count; from < s->count; from++, to++) {
                ivec is_inside = s->is_inside[to] = s->is_inside[from] & (t->pixels[i] >= 0);
                ivec pixels = t->pixels[i] & is_inside;
                s->x_offsets[to] = (s->x_offsets[from] & is_inside) + pixels * (real_bits)x[4 - k];
                s->dx_offsets[to] =
                    (s->dx_offsets[from] & is_inside) + pixels * (real_bits)dx[4 - k];
                s->weights[to] = s->weights[from] * t->weights[i];
            }
        }
    }
}

/* Zero for a tap that is outside. */
TL_INLINE vec gather(const stencil *s, const real *plane, int tap)
{
    vec values = {0};
#pragma GCC unroll 16
    for (int lane = 0; lane < LANES; lane++)
        values[lane] = plane[s->x_offsets[tap][lane]];
    return vec_only(s->is_inside[tap], values);
}

/* `at` is a sample and three positions; `first` is where the positions start among the strides. */
TL_INLINE char *address(const tl_array *array, int first, const int64_t at[4])
{
    const int64_t *strides = array->strides;
    return (char *)array->data + SIZE * (at[0] * strides[0] + at[1] * strides[first] +
                                         at[2] * strides[first + 1] + at[3] * strides[first + 2]);
}

TL_INLINE real *plane_of(const tl_array *array, int64_t sample, int64_t channel)
{
    return (real *)array->data + sample * array->strides[0] + channel * array->strides[1];
}

static void sample_points(const job *j, const stencil *s, const int64_t at[4], int64_t lanes)
{
    char *y = address(j->y, 2, at);
    for (int64_t c = 0; c < j->x->shape[1]; c++) {
        const real *plane = plane_of(j->x, at[0], c);
        vec sum = s->start;
        for (int tap = 0; tap < s->count; tap++)
            sum = vec_fma(s->weights[tap], gather(s, plane, tap), sum);
        vec_store_strided(y + c * j->y->strides[1] * SIZE, j->y->strides[4] * SIZE, lanes, sum);
    }
}

static void store_grid_grad(const job *j, const stencil *s, const vec *dweights, char *dgrid,
                            int64_t lanes)
{
    const int bits = j->taps / 2; /* of a tap's number, for each axis */
    for (int k = 0; k < j->rank; k++) {
        vec sum = s->start;
        for (int tap = 0; tap < s->count; tap++) {
            vec term = dweights[tap];
            for (int axis = 0; axis < j->rank; axis++)
                term *= (axis == k ? s->axes[axis].slopes
                                   : s->axes[axis].weights)[tap >> axis * bits & (j->taps - 1)];
            sum += term;
        }
        vec_store_strided(dgrid + k * j->dgrid->strides[4] * SIZE, j->dgrid->strides[3] * SIZE,
                          lanes, j->taps == 1 ? (vec){0} : sum);
    }
}

static void differentiate_points(const job *j, const stencil *s, const int64_t at[4], int64_t lanes)
{
    const char *dy = address(j->y, 2, at);
    vec dweights[MAX_TAPS];
    for (int tap = 0; tap < s->count; tap++)
        dweights[tap] = (vec){0};
    for (int64_t c = 0; c < j->x->shape[1]; c++) {
        vec grad =
            vec_load_strided(dy + c * j->y->strides[1] * SIZE, j->y->strides[4] * SIZE, lanes, 0);
        for (int tap = 0; j->dgrid && tap < s->count; tap++)
            dweights[tap] +=
                vec_only(s->is_inside[tap], grad) * gather(s, plane_of(j->x, at[0], c), tap);
        for (int tap = 0; j->dx && tap < s->count; tap++) {
            real *plane = plane_of(j->dx, at[0], c), terms[LANES];
            vec_store(terms, vec_only(s->is_inside[tap], grad * s->weights[tap]));
            for (int lane = 0; lane < lanes; lane++)
                plane[s->dx_offsets[tap][lane]] += terms[lane];
        }
    }
    if (j->dgrid)
        store_grid_grad(j, s, dweights, address(j->dgrid, 1, at), lanes);
}

/* Where points add into dx, a thread takes whole samples. */
static int64_t rows_in_task(const job *j)
{
    return j->dx ? j->grid->shape[1] * j->grid->shape[2] : 1;
}

static void run_tasks(void *context, int64_t begin, int64_t end, int thread)
{
    const job *j = context;
    const int64_t *shape = j->grid->shape;
    stencil s;
    for (int64_t row = begin * rows_in_task(j); row < end * rows_in_task(j); row++) {
        int64_t at[4] = {row / shape[2] / shape[1], row / shape[2] % shape[1], row % shape[2]};
        for (; at[3] < shape[3]; at[3] += LANES) {
            int64_t lanes = tl_imin(LANES, shape[3] - at[3]);
            find_stencil(&s, j, address(j->grid, 1, at), lanes);
            (j->is_backward ? differentiate_points : sample_points)(j, &s, at, lanes);
        }
    }
}

/* Whether a lane holds every pixel's position, and its offset within a plane. */
static bool fits_lanes(const tl_array *array)
{
    double reach = 0;
    for (int dim = 2; array && dim < 5; dim++)
        reach += array->shape[dim] < 1 << 22
                     ? (double)array->shape[dim] * fabs((double)array->strides[dim])
                     : INFINITY;
    return reach < 0x1p31;
}

static tl_status run(const tl_kernel_call *call)
{
    const tl_array *a = call->arrays;
    job j = call->id == TL_KERNEL_GRID_SAMPLE
                ? (job){&a[TL_GRID_SAMPLE_X], &a[TL_GRID_SAMPLE_GRID], &a[TL_GRID_SAMPLE_Y]}
                : (job){&a[TL_GRID_GRAD_X],
                        &a[TL_GRID_GRAD_GRID],
                        &a[TL_GRID_GRAD_DY],
                        tl_optional_array(call, TL_GRID_GRAD_DX),
                        tl_optional_array(call, TL_GRID_GRAD_DGRID),
                        .is_backward = true};
    const int64_t *shape = j.grid->shape;
    if (!fits_lanes(j.x) || !fits_lanes(j.dx) || 4 * shape[3] < LANES)
        return tl_cpu_run_reference(call);
    j.params = *(const tl_grid_params *)call->params;
    j.rank = (int)shape[4];
    j.taps = tl_grid_tap_count(j.params.mode);
    tl_parallel_for(tl_threads_for(j.y->numel, GRAIN),
                    shape[0] * shape[1] * shape[2] / rows_in_task(&j), run_tasks, &j);
    return TL_OK;
}

void TL_TUNED(tl_install_grid)(tl_cpu_kernels *kernels)
{
    if (TL_PRECISION == 32)
        kernels->tuned[TL_KERNEL_GRID_SAMPLE][TL_F32] =
            kernels->tuned[TL_KERNEL_GRID_SAMPLE_GRAD][TL_F32] = run;
}
