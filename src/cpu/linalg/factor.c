/* Householder QR, LU with partial pivoting, and one-sided Jacobi SVD. Each works on a column-major
 * copy. */
#include "kernel/factor.h"

#include <float.h>
#include <math.h>

#include "base/arena.h"
#include "base/error.h"
#include "base/integers.h"
#include "base/parallel.h"
#include "cpu/linalg/determinant.h"
#include "cpu/reference.h"

typedef struct {
    double *values;
    int64_t rows, columns;
} matrix;

static double *column_of(matrix m, int64_t column)
{
    return m.values + column * m.rows;
}

static double *cell(const tl_array *batch, int64_t item, int64_t row, int64_t column)
{
    const int64_t *strides = batch->strides;
    return (double *)batch->data + item * strides[0] + row * strides[1] + column * strides[2];
}

static void load(matrix m, const tl_array *batch, int64_t item)
{
    for (int64_t column = 0; column < m.columns; column++)
        for (int64_t row = 0; row < m.rows; row++)
            column_of(m, column)[row] = *cell(batch, item, row, column);
}

static void store(const tl_array *batch, int64_t item, matrix m)
{
    for (int64_t column = 0; column < m.columns; column++)
        for (int64_t row = 0; row < m.rows; row++)
            *cell(batch, item, row, column) = column_of(m, column)[row];
}

static void set_identity(matrix m)
{
    for (int64_t column = 0; column < m.columns; column++)
        for (int64_t row = 0; row < m.rows; row++)
            column_of(m, column)[row] = row == column;
}

/* Several sums at once hide the latency of each addition. */
static double dot(const double *x, const double *y, int64_t count)
{
    enum { LANES = 8 };
    double sums[LANES] = {0}, total = 0;
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            sums[lane] += x[i + lane] * y[i + lane];
    for (; i < count; i++)
        total += x[i] * y[i];
    for (int lane = 0; lane < LANES; lane++)
        total += sums[lane];
    return total;
}

static void subtract_multiple(double *restrict y, double factor, const double *restrict x,
                              int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        y[i] -= factor * x[i];
}

/* Scales by a power of two so that no square overflows, and returns what undoes that. */
static double normalise(matrix m)
{
    double largest = 0;
    for (int64_t i = 0; i < m.rows * m.columns; i++)
        largest = fmax(largest, fabs(m.values[i]));
    double unit = isnormal(largest) ? ldexp(1, ilogb(largest)) : 1;
    for (int64_t i = 0; i < m.rows * m.columns; i++)
        m.values[i] /= unit;
    return unit;
}

/* Factors one item of the batch. `work` has a matrix of the shape of each of the call's arrays. */
typedef tl_status factoriser(const tl_kernel_call *call, int64_t item, const matrix *work);

static tl_status for_each_matrix(const tl_kernel_call *call, factoriser *factor)
{
    matrix work[TL_MAX_KERNEL_ARRAYS];
    size_t count = 0;
    for (int i = 0; i < call->array_count; i++)
        count += (size_t)(call->arrays[i].shape[1] * call->arrays[i].shape[2]);
    tl_buffer memory;
    TL_TRY(tl_buffer_acquire(&memory, count * sizeof(double)));
    double *next = memory.data;
    for (int i = 0; i < call->array_count; i++) {
        work[i] = (matrix){next, call->arrays[i].shape[1], call->arrays[i].shape[2]};
        next += work[i].rows * work[i].columns;
    }
    tl_status status = TL_OK;
    for (int64_t item = 0; !status && item < call->arrays->shape[0]; item++) {
        for (int i = call->output_count; i < call->array_count; i++)
            load(work[i], &call->arrays[i], item);
        status = factor(call, item, work);
        for (int i = 0; !status && i < call->output_count; i++)
            store(&call->arrays[i], item, work[i]);
    }
    tl_buffer_release(&memory);
    return status;
}

/* Reflections are kept in the columns of `vectors` from the diagonal down, as v with H = I - v v^T.
 */
typedef struct {
    matrix vectors, target;
    int64_t first, end; /* the reflections to apply */
    int64_t first_column;
    bool is_reversed;
} reflection_job;

static void reflect_columns(void *context, int64_t begin, int64_t end, int thread)
{
    const reflection_job *job = context;
    for (int64_t column = job->first_column + begin; column < job->first_column + end; column++) {
        for (int64_t i = job->first; i < job->end; i++) {
            int64_t k = job->is_reversed ? job->first + job->end - 1 - i : i;
            int64_t count = job->target.rows - k;
            double *v = column_of(job->vectors, k) + k, *x = column_of(job->target, column) + k;
            subtract_multiple(x, dot(v, x, count), v, count);
        }
    }
}

static void reflect(reflection_job job, int64_t end_column)
{
    enum { GRAIN = 1 << 16 };
    int64_t count = end_column - job.first_column;
    int threads = tl_threads_for(count * (job.end - job.first) * job.target.rows, GRAIN);
    tl_parallel_for(threads, count, reflect_columns, &job);
}

/* Replaces x by the Householder vector that maps it to a multiple of the first axis, and returns
 * that multiple. */
static double make_reflection(double *x, int64_t count)
{
    double head = x[0], tail = dot(x + 1, x + 1, count - 1);
    if (tail == 0) {
        x[0] = 0;
        return head;
    }
    double image = -copysign(sqrt(head * head + tail), head), scale = sqrt(image * (image - head));
    x[0] -= image;
    for (int64_t i = 0; i < count; i++)
        x[i] /= scale;
    return image;
}

/* Blocked: a panel of reflections is applied to each column while it is in cache. */
static tl_status qr_of(const tl_kernel_call *call, int64_t item, const matrix *work)
{
    enum { PANEL = 16 };
    matrix q = work[TL_QR_Q], r = work[TL_QR_R], a = work[TL_QR_A];
    double unit = normalise(a);
    for (int64_t first = 0; first < a.columns; first += PANEL) {
        int64_t end = tl_imin(first + PANEL, a.columns);
        for (int64_t k = first; k < end; k++) {
            reflect((reflection_job){a, a, first, k, k}, k + 1);
            double *x = column_of(a, k), diagonal = make_reflection(x + k, a.rows - k);
            for (int64_t row = 0; row < r.rows; row++)
                column_of(r, k)[row] = row > k ? 0 : unit * (row == k ? diagonal : x[row]);
        }
        reflect((reflection_job){a, a, first, end, end}, a.columns);
    }
    set_identity(q);
    for (int64_t end = a.columns; end > 0; end -= PANEL) {
        int64_t first = tl_imax(end - PANEL, 0);
        reflect((reflection_job){a, q, first, end, first, true}, q.columns);
    }
    return TL_OK;
}

static void rotate(matrix m, int64_t p, int64_t q, double cosine, double sine)
{
    double *x = column_of(m, p), *y = column_of(m, q);
    for (int64_t i = 0; i < m.rows; i++) {
        double first = x[i];
        x[i] = cosine * first - sine * y[i];
        y[i] = sine * first + cosine * y[i];
    }
}

/* Makes columns p and q of `a` orthogonal, unless they are already. `v` gets the same rotation. */
static bool orthogonalise(matrix a, matrix v, int64_t p, int64_t q)
{
    double *x = column_of(a, p), *y = column_of(a, q);
    double xx = dot(x, x, a.rows), yy = dot(y, y, a.rows), xy = dot(x, y, a.rows);
    if (!(fabs(xy) > 4 * DBL_EPSILON * sqrt(xx) * sqrt(yy)) || xx == 0 || yy == 0)
        return false;
    double cotangent = (yy - xx) / (2 * xy);
    double tangent = copysign(1, cotangent) / (fabs(cotangent) + hypot(1, cotangent));
    double cosine = 1 / hypot(1, tangent);
    rotate(a, p, q, cosine, cosine * tangent);
    rotate(v, p, q, cosine, cosine * tangent);
    return true;
}

static void swap(double *x, double *y)
{
    double held = *x;
    *x = *y;
    *y = held;
}

static void swap_columns(matrix m, int64_t p, int64_t q)
{
    for (int64_t row = 0; row < m.rows; row++)
        swap(column_of(m, p) + row, column_of(m, q) + row);
}

static tl_status svd_of(const tl_kernel_call *call, int64_t item, const matrix *work)
{
    enum { MAX_SWEEPS = 60 };
    matrix u = work[TL_SVD_U], s = work[TL_SVD_S], v = work[TL_SVD_V], a = work[TL_SVD_A];
    double unit = normalise(a);
    if (!isfinite(dot(a.values, a.values, a.rows * a.columns)))
        return tl_fail(TL_ERR_ARGUMENT,
                       "matrix %" PRId64 " holds NaN or an infinity, and has no singular values",
                       item);
    set_identity(v);
    bool has_rotated = true;
    for (int sweep = 0; has_rotated && sweep < MAX_SWEEPS; sweep++) {
        has_rotated = false;
        for (int64_t p = 0; p < a.columns; p++)
            for (int64_t q = p + 1; q < a.columns; q++)
                has_rotated |= orthogonalise(a, v, p, q);
    }
    for (int64_t k = 0; k < a.columns; k++)
        s.values[k] = sqrt(dot(column_of(a, k), column_of(a, k), a.rows));
    for (int64_t k = 0; k < a.columns; k++) {
        int64_t largest = k;
        for (int64_t later = k + 1; later < a.columns; later++)
            largest = s.values[later] > s.values[largest] ? later : largest;
        swap_columns(a, k, largest);
        swap_columns(s, k, largest);
        swap_columns(v, k, largest);
        for (int64_t row = 0; row < a.rows; row++)
            column_of(u, k)[row] = s.values[k] > 0 ? column_of(a, k)[row] / s.values[k] : 0;
        s.values[k] *= unit;
    }
    return TL_OK;
}

/* Applies step k of the elimination, a row swap and a rank-1 update, to the columns of `m` from
 * `first` on. */
static void eliminate(matrix m, int64_t first, int64_t k, int64_t pivot, const double *multipliers)
{
    for (int64_t column = first; column < m.columns; column++) {
        double *x = column_of(m, column);
        swap(x + k, x + pivot);
        subtract_multiple(x + k + 1, x[k], multipliers + k + 1, m.rows - k - 1);
    }
}

/* Makes `a` upper triangular by operations on rows, which `b` undergoes too. Returns the sign of
 * their permutation, or 0 if `a` is singular. */
static double triangulate(matrix a, matrix b)
{
    double sign = 1;
    for (int64_t k = 0; k < a.rows; k++) {
        double *x = column_of(a, k);
        int64_t pivot = k;
        for (int64_t row = k + 1; row < a.rows; row++)
            pivot = fabs(x[row]) > fabs(x[pivot]) ? row : pivot;
        if (x[pivot] == 0)
            return 0;
        sign = pivot == k ? sign : -sign;
        swap(x + k, x + pivot);
        for (int64_t row = k + 1; row < a.rows; row++)
            x[row] /= x[k];
        eliminate(a, k + 1, k, pivot, x);
        eliminate(b, 0, k, pivot, x);
    }
    return sign;
}

static tl_status solution_of(const tl_kernel_call *call, int64_t item, const matrix *work)
{
    matrix x = work[TL_SOLVE_X], a = work[TL_SOLVE_A], b = work[TL_SOLVE_B];
    if (triangulate(a, b) == 0)
        return tl_fail(TL_ERR_ARGUMENT, "matrix %" PRId64 " of %" PRId64 " is singular", item,
                       call->arrays->shape[0]);
    for (int64_t column = 0; column < b.columns; column++) {
        for (int64_t k = a.rows - 1; k >= 0; k--) {
            double unknown = column_of(x, column)[k] = column_of(b, column)[k] / column_of(a, k)[k];
            subtract_multiple(column_of(b, column), unknown, column_of(a, k), k);
        }
    }
    return TL_OK;
}

static tl_status determinant_of(const tl_kernel_call *call, int64_t item, const matrix *work)
{
    matrix a = work[TL_DET_A];
    double results[TL_DET_A];
    tl_find_determinant(results, triangulate(a, (matrix){0}), a.values, a.rows + 1, a.rows);
    for (int k = 0; k < TL_DET_A; k++)
        *work[k].values = results[k];
    return TL_OK;
}

static tl_status qr(const tl_kernel_call *call)
{
    return for_each_matrix(call, qr_of);
}

static tl_status svd(const tl_kernel_call *call)
{
    return for_each_matrix(call, svd_of);
}

static tl_status solve(const tl_kernel_call *call)
{
    return for_each_matrix(call, solution_of);
}

static tl_status determinant(const tl_kernel_call *call)
{
    return for_each_matrix(call, determinant_of);
}

void tl_install_reference_factor(tl_kernel_table *table)
{
    table->kernels[TL_KERNEL_QR] = qr;
    table->kernels[TL_KERNEL_SVD] = svd;
    table->kernels[TL_KERNEL_SOLVE] = solve;
    table->kernels[TL_KERNEL_DETERMINANT] = determinant;
}
