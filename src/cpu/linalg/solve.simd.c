/* The elimination of factor.c, blocked. It works on [A | B] in row-major order, cut into strips of
 * columns. One strip is factored at a time, and threads then update the others with register tiles.
 * Every row undergoes the same operations in the same order, so equal rows cancel exactly. */
#include "base/parallel.h"
#include "cpu/copy/copy.h"
#include "cpu/install.h"
#include "cpu/linalg/determinant.h"
#include "cpu/simd/strided.h"
#include "cpu/support/workspace.h"

enum {
    STRIP = 32,
    VECTORS = STRIP / LANES < 4 ? STRIP / LANES : 4, /* of a register tile, with its ROWS */
    ROWS = VECTOR_REGISTERS / 8,
    MIN_SIZE = 12, /* of a matrix that repays the padding */
    GRAIN = 1 << 17,
};

/* Each strip is [size][STRIP]. B starts on a strip of its own. */
typedef struct {
    real *values;
    int64_t size, a_strips, strips;
    int64_t panel, pivots[STRIP]; /* the strip that was factored last */
} system_of_equations;

TL_INLINE real *row_of(const system_of_equations *s, int64_t strip, int64_t row)
{
    return s->values + (strip * s->size + row) * STRIP;
}

/* In `strip`, subtracts A[row][k] times row k from each of `count` rows, for k in [first, end). */
TL_INLINE void subtract_rows(const system_of_equations *s, int64_t strip, int64_t row, int count,
                             int64_t first, int64_t end)
{
    for (int column = 0; column < STRIP; column += VECTORS * LANES) {
        real *target = row_of(s, strip, row) + column;
        const real *source = row_of(s, strip, first) + column;
        vec sums[ROWS * VECTORS];
#pragma GCC unroll 16
        for (int i = 0; i < count * VECTORS; i++)
            sums[i] = vec_load(target + i / VECTORS * STRIP + i % VECTORS * LANES);
        for (int64_t k = first; k < end;) {
            const real *factors = row_of(s, k / STRIP, row) + k % STRIP;
            for (int64_t stop = tl_imin(end, (k / STRIP + 1) * STRIP); k < stop;
                 k++, factors++, source += STRIP) {
#pragma GCC unroll 16
                for (int i = 0; i < count * VECTORS; i++)
                    sums[i] = vec_fma(-vec_splat(factors[i / VECTORS * STRIP]),
                                      vec_load(source + i % VECTORS * LANES), sums[i]);
            }
        }
#pragma GCC unroll 16
        for (int i = 0; i < count * VECTORS; i++)
            vec_store(target + i / VECTORS * STRIP + i % VECTORS * LANES, sums[i]);
    }
}

static void subtract_range(const system_of_equations *s, int64_t strip, int64_t row,
                           int64_t row_end, int64_t first, int64_t end)
{
    for (; row + ROWS <= row_end; row += ROWS)
        subtract_rows(s, strip, row, ROWS, first, end);
    for (; row < row_end; row++)
        subtract_rows(s, strip, row, 1, first, end);
}

static void swap_rows(const system_of_equations *s, int64_t strip, int64_t one, int64_t other)
{
    real *x = row_of(s, strip, one), *y = row_of(s, strip, other);
    for (int i = 0; i < STRIP; i += LANES) {
        vec held = vec_load(x + i);
        vec_store(x + i, vec_load(y + i));
        vec_store(y + i, held);
    }
}

/* Leaves the multipliers below the diagonal. Returns as triangulate() does. */
static double factor_panel(system_of_equations *s)
{
    const int64_t first = s->panel * STRIP, size = s->size;
    real *panel = row_of(s, s->panel, 0);
    double sign = 1;
    for (int64_t k = first; k < tl_imin(first + STRIP, size); k++) {
        const int64_t column = k - first;
        int64_t pivot = k;
        real largest = REAL_FUNCTION(fabs)(panel[k * STRIP + column]);
        for (int64_t row = k + 1; row < size; row++) {
            real magnitude = REAL_FUNCTION(fabs)(panel[row * STRIP + column]);
            if (__builtin_expect(magnitude > largest, 0)) {
                largest = magnitude;
                pivot = row;
            }
        }
        if (largest == 0)
            return 0;
        sign = pivot == k ? sign : -sign;
        s->pivots[column] = pivot;
        swap_rows(s, s->panel, k, pivot);
        const real *top = panel + k * STRIP;
        const int64_t start = column & -LANES;
        const ivec places = vec_lane_numbers() - (real_bits)(column - start);
        for (real *row = panel + (k + 1) * STRIP; row < panel + size * STRIP; row += STRIP) {
            vec factor = vec_splat(row[column] / top[column]), old = vec_load(row + start);
            vec_store(row + start,
                      vec_select(places > 0, vec_fma(-factor, vec_load(top + start), old),
                                 vec_select(places == 0, factor, old)));
            for (int64_t i = start + LANES; i < STRIP; i += LANES)
                vec_store(row + i, vec_fma(-factor, vec_load(top + i), vec_load(row + i)));
        }
    }
    return sign;
}

static void update_strips(void *context, int64_t begin, int64_t end, int thread)
{
    const system_of_equations *s = context;
    const int64_t first = s->panel * STRIP, last = tl_imin(first + STRIP, s->size);
    for (int64_t strip = s->panel + 1 + begin; strip < s->panel + 1 + end; strip++) {
        for (int64_t row = first; row < last; row++) {
            swap_rows(s, strip, row, s->pivots[row - first]);
            subtract_range(s, strip, row, row + 1, first, row);
        }
        subtract_range(s, strip, last, s->size, first, last);
    }
}

/* Returns the sign of the permutation, or 0 if A is singular. */
static double triangulate(system_of_equations *s)
{
    double sign = 1;
    for (s->panel = 0; s->panel < s->a_strips && (sign *= factor_panel(s)) != 0; s->panel++) {
        int64_t count = s->strips - s->panel - 1, rows = s->size - s->panel * STRIP;
        tl_parallel_for(tl_threads_for(count * rows * STRIP * STRIP, GRAIN), count, update_strips,
                        s);
    }
    return sign;
}

static void substitute_back(void *context, int64_t begin, int64_t end, int thread)
{
    const system_of_equations *s = context;
    for (int64_t strip = s->a_strips + begin; strip < s->a_strips + end; strip++) {
        for (int64_t solved = s->size; solved > 0; solved -= ROWS) {
            int64_t first = tl_imax(solved - ROWS, 0);
            subtract_range(s, strip, first, solved, solved, s->size);
            for (int64_t row = solved - 1; row >= first; row--) {
                subtract_range(s, strip, row, row + 1, row + 1, solved);
                real *x = row_of(s, strip, row), pivot = row_of(s, row / STRIP, row)[row % STRIP];
                for (int i = 0; i < STRIP; i += LANES)
                    vec_store(x + i, vec_load(x + i) / pivot);
            }
        }
    }
}

/* Between one matrix of a batch, and the strips from `strip` on. */
static void move_matrix(const system_of_equations *s, int64_t strip, const tl_array *batch,
                        int64_t item, bool loads)
{
    const int64_t *strides = batch->strides, size = sizeof(real);
    for (int64_t column = 0; column < batch->shape[2]; column += STRIP, strip++) {
        int64_t width = tl_imin(STRIP, batch->shape[2] - column);
        tl_plane packed = {(char *)row_of(s, strip, 0), size, STRIP * size, REAL_DTYPE};
        tl_plane given = {(char *)batch->data + (item * strides[0] + column * strides[2]) * size,
                          strides[2] * size, strides[1] * size, REAL_DTYPE};
        if (loads && width < STRIP)
            memset(packed.data, 0, (size_t)(s->size * packed.pitch));
        TL_TUNED(tl_copy_plane)(loads ? packed : given, loads ? given : packed, width, s->size);
    }
}

static tl_status solve_item(system_of_equations *s, const tl_array *arrays, int64_t item)
{
    int64_t count = s->strips - s->a_strips;
    move_matrix(s, s->a_strips, &arrays[TL_SOLVE_B], item, true);
    if (triangulate(s) == 0)
        return tl_fail(TL_ERR_ARGUMENT, "matrix %" PRId64 " of %" PRId64 " is singular", item,
                       arrays->shape[0]);
    tl_parallel_for(tl_threads_for(count * s->size * s->size * STRIP, 2 * GRAIN), count,
                    substitute_back, s);
    move_matrix(s, s->a_strips, &arrays[TL_SOLVE_X], item, false);
    return TL_OK;
}

static tl_status determinant_item(system_of_equations *s, const tl_array *arrays, int64_t item)
{
    double sign = triangulate(s), results[TL_DET_A], *diagonal = (double *)row_of(s, s->strips, 0);
    for (int64_t k = 0; k < s->size; k++)
        diagonal[k] = row_of(s, k / STRIP, k)[k % STRIP];
    tl_find_determinant(results, sign, diagonal, 1, s->size);
    for (int k = 0; k < TL_DET_A; k++)
        ((double *)arrays[k].data)[item * arrays[k].strides[0]] = results[k];
    return TL_OK;
}

static tl_status run(const tl_kernel_call *call)
{
    bool solves = call->id == TL_KERNEL_SOLVE;
    const tl_array *a = &call->arrays[solves ? (int)TL_SOLVE_A : (int)TL_DET_A];
    system_of_equations s = {.size = a->shape[1], .a_strips = tl_divide_up(a->shape[1], STRIP)};
    if (s.size < MIN_SIZE)
        return tl_cpu_run_reference(call);
    s.strips = s.a_strips + (solves ? tl_divide_up(call->arrays[TL_SOLVE_B].shape[2], STRIP) : 0);
    tl_workspace space = {0};
    tl_workspace_reserve(&space, s.strips + 1, s.size * STRIP * (int64_t)sizeof(real));
    TL_TRY(tl_workspace_acquire(&space));
    s.values = space.buffer.data;
    tl_status status = TL_OK;
    for (int64_t item = 0; !status && item < a->shape[0]; item++) {
        move_matrix(&s, 0, a, item, true);
        status = (solves ? solve_item : determinant_item)(&s, call->arrays, item);
    }
    tl_buffer_release(&space.buffer);
    return status;
}

void TL_TUNED(tl_install_solve)(tl_cpu_kernels *kernels)
{
    if (TL_PRECISION == 64)
        kernels->tuned[TL_KERNEL_SOLVE][TL_F64] = kernels->tuned[TL_KERNEL_DETERMINANT][TL_F64] =
            run;
}
