/* The Winograd transforms, compiled for each n and r by inlining with a constant `transform`. */
#include "cpu/conv/winograd_transforms.h"

/* The points are in the order 0, NEAR, -NEAR, FAR, -FAR, infinity. */
#define NEAR 0.625
#define FAR 1.5
#define NEAR2 (NEAR * NEAR)
#define FAR2 (FAR * FAR)

static const double near_powers[MAX_TAPS] = {1, NEAR, NEAR2, NEAR2 *NEAR, NEAR2 *NEAR2};
static const double far_powers[MAX_TAPS] = {1, FAR, FAR2, FAR2 *FAR, FAR2 *FAR2};

/* The reciprocal of the product of each finite point's differences from the others. */
static const double point_scales[MAX_N - 1] = {
    1 / (NEAR2 * FAR2), 0.5 / NEAR2 / (NEAR2 - FAR2), 0.5 / NEAR2 / (NEAR2 - FAR2),
    0.5 / FAR2 / (FAR2 - NEAR2), 0.5 / FAR2 / (FAR2 - NEAR2)};

enum { PREFETCH_DISTANCE = 2 }; /* in patches */

typedef enum { SOURCES, FILTERS, TARGETS } patch_kind;

/* The constants that a transform is compiled for. */
typedef struct {
    patch_kind kind;
    int n, size; /* along a line: its points, and the untransformed length (n, r or m) */
} transform;

TL_INLINE transform transform_of(patch_kind kind, int n, int taps)
{
    return (transform){kind, n, kind == SOURCES ? n : kind == FILTERS ? taps : n + 1 - taps};
}

TL_INLINE vec times(double factor, vec a)
{
    return vec_splat((real)factor) * a;
}

TL_INLINE vec plus_times(vec sum, double factor, vec a)
{
    return vec_fma(vec_splat((real)factor), a, sum);
}

/* v = B^T d. A pair of points +-p shares its even and its odd part. */
TL_INLINE void transform_source_line(int n, const vec d[MAX_N], vec v[MAX_N])
{
    vec near_even = plus_times(d[4], -FAR2, d[2]), near_odd = plus_times(d[3], -FAR2, d[1]);
    vec far_even = plus_times(d[4], -NEAR2, d[2]), far_odd = plus_times(d[3], -NEAR2, d[1]);
    v[0] = plus_times(plus_times(d[4], -NEAR2 - FAR2, d[2]), NEAR2 * FAR2, d[0]);
    v[1] = plus_times(near_even, NEAR, near_odd);
    v[2] = plus_times(near_even, -NEAR, near_odd);
    v[3] = plus_times(far_even, FAR, far_odd);
    v[4] = plus_times(far_even, -FAR, far_odd);
    if (n == MAX_N)
        v[5] = plus_times(plus_times(d[5], -NEAR2 - FAR2, d[3]), NEAR2 * FAR2, d[1]);
}

/* The polynomial with coefficients `g`, at p and at -p, from the powers of p. */
TL_INLINE void evaluate_pair(const vec *g, int size, const double *powers, vec v[2])
{
    vec parts[2] = {g[0], times(powers[1], g[1])};
#pragma GCC unroll 3
    for (int i = 2; i < size; i++)
        parts[i % 2] = plus_times(parts[i % 2], powers[i], g[i]);
    v[0] = parts[0] + parts[1];
    v[1] = parts[0] - parts[1];
}

TL_INLINE void scale_points(vec v[MAX_N])
{
#pragma GCC unroll 5
    for (int i = 0; i < MAX_N - 1; i++)
        v[i] = times(point_scales[i], v[i]);
}

/* B^T, G or A, times one line of a patch. */
TL_INLINE void transform_line(transform t, const vec *line, vec v[MAX_N])
{
    if (t.kind == SOURCES) {
        transform_source_line(t.n, line, v);
        return;
    }
    v[0] = line[0];
    evaluate_pair(line, t.size, near_powers, v + 1);
    evaluate_pair(line, t.size, far_powers, v + 3);
    v[5] = line[t.size - 1];
    if (t.kind == FILTERS)
        scale_points(v);
}

/* G^T or A^T, times one line of points. */
TL_INLINE void inverse_line(transform t, vec v[MAX_N], vec *line)
{
    if (t.kind == FILTERS)
        scale_points(v);
    vec near[2] = {v[1] + v[2], v[1] - v[2]}, far[2] = {v[3] + v[4], v[3] - v[4]};
    line[0] = v[0] + near[0] + far[0];
#pragma GCC unroll 4
    for (int i = 1; i < t.size; i++) {
        vec sum = i == t.size - 1 && t.n == MAX_N ? plus_times(v[5], near_powers[i], near[i % 2])
                                                  : times(near_powers[i], near[i % 2]);
        line[i] = plus_times(sum, far_powers[i], far[i % 2]);
    }
}

TL_INLINE void load_line(vec *line, int size, const real *from, int64_t step)
{
#pragma GCC unroll 6
    for (int i = 0; i < size; i++)
        line[i] = vec_load(from + i * step);
}

TL_INLINE void store_line(real *to, int64_t step, const vec *line, int size)
{
#pragma GCC unroll 6
    for (int i = 0; i < size; i++)
        vec_store(to + i * step, line[i]);
}

/* The points of a patch are far apart, and each store to them would miss the cache. */
TL_INLINE void prefetch_line(const real *to, int64_t step, int size)
{
#pragma GCC unroll 6
    for (int i = 0; i < size; i++)
        __builtin_prefetch(to + i * step, 1);
}

TL_INLINE real *points_of(const patch_list *l, transform t, int64_t index)
{
    return l->points + (t.kind == SOURCES ? l->points_at[index] : index * LANES);
}

TL_INLINE void transform_patches(patch_list l, transform t)
{
    vec line[MAX_N], v[MAX_N];
    _Alignas(vec) real half_done[MAX_N * MAX_N * LANES];
    for (int64_t i = 0; i < l.count; i++) {
        const real *patch = l.patches + l.at[i];
        real *points = points_of(&l, t, i);
        const real *later = points_of(&l, t, tl_imin(i + PREFETCH_DISTANCE, l.count - 1));
        for (int column = 0; column < t.size; column++) {
            load_line(line, t.size, patch + column * l.column_step, l.row_step);
            transform_line(t, line, v);
            store_line(half_done + column * LANES, MAX_N * LANES, v, t.n);
        }
        for (int row = 0; row < t.n; row++) {
            load_line(line, t.size, half_done + row * MAX_N * LANES, LANES);
            transform_line(t, line, v);
            prefetch_line(later + row * t.n * l.point_step, l.point_step, t.n);
            store_line(points + row * t.n * l.point_step, l.point_step, v, t.n);
        }
    }
}

/* Returns the sum of what it stores. */
TL_INLINE vec finish_line(transform t, vec v[MAX_N], vec bias, real *to, int64_t step)
{
    vec line[MAX_N], sum = {0};
    inverse_line(t, v, line);
#pragma GCC unroll 5
    for (int i = 0; i < t.size; i++) {
        line[i] += t.kind == FILTERS ? vec_load(to + i * step) : bias;
        sum = i ? sum + line[i] : line[i];
    }
    store_line(to, step, line, t.size);
    return sum;
}

/* The most that a value at a point is multiplied by on its way to any tap. */
TL_INLINE double max_gain(transform t, int point)
{
    if (point == MAX_N - 1)
        return 1;
    return fabs(point_scales[point]) * (point >= 3 ? far_powers[t.size - 1] : 1);
}

/* Rounding at each point is in proportion to the value there. */
TL_INLINE vec line_noise(transform t, const vec v[MAX_N])
{
    vec noise = times(max_gain(t, 0), vec_abs(v[0]));
#pragma GCC unroll 5
    for (int i = 1; i < t.n; i++)
        noise = plus_times(noise, max_gain(t, i), vec_abs(v[i]));
    return noise;
}

/* Returns the sum of all results, which is not finite if any of them is not. */
TL_INLINE vec inverse_patches(patch_list l, transform t, vec bias, real *noise)
{
    vec line[MAX_N], v[MAX_N], row_noise[MAX_N], total = {0};
    _Alignas(vec) real half_done[MAX_N * MAX_N * LANES];
    for (int64_t i = 0; i < l.count; i++) {
        real *patch = l.patches + l.at[i];
        const real *points = l.points + i * LANES;
        for (int row = 0; row < t.n; row++) {
            load_line(v, t.n, points + row * t.n * l.point_step, l.point_step);
            if (t.kind == FILTERS)
                row_noise[row] = line_noise(t, v);
            inverse_line(t, v, line);
            store_line(half_done + row * MAX_N * LANES, LANES, line, t.size);
        }
        if (t.kind == FILTERS)
            vec_store(noise + i * LANES,
                      add_noise(vec_load(noise + i * LANES), line_noise(t, row_noise)));
        for (int column = 0; column < t.size; column++) {
            load_line(v, t.n, half_done + column * LANES, MAX_N * LANES);
            total += finish_line(t, v, bias, patch + column * l.column_step, l.row_step);
        }
    }
    return total;
}

TL_INLINE vec apply(const patch_list *list, transform t, bool is_inverse, vec bias, real *noise)
{
    if (is_inverse)
        return inverse_patches(*list, t, bias, noise);
    transform_patches(*list, t);
    return bias;
}

TL_INLINE vec apply_any(const patch_list *list, patch_kind kind, bool is_inverse, vec bias,
                        real *noise)
{
    if (list->line_points < MAX_N)
        return list->taps == 2
                   ? apply(list, transform_of(kind, MAX_N - 1, 2), is_inverse, bias, noise)
                   : apply(list, transform_of(kind, MAX_N - 1, 3), is_inverse, bias, noise);
    switch (list->taps) {
    case 2: return apply(list, transform_of(kind, MAX_N, 2), is_inverse, bias, noise);
    case 3: return apply(list, transform_of(kind, MAX_N, 3), is_inverse, bias, noise);
    case 4: return apply(list, transform_of(kind, MAX_N, 4), is_inverse, bias, noise);
    default: return apply(list, transform_of(kind, MAX_N, 5), is_inverse, bias, noise);
    }
}

void tl_transform_sources(const patch_list *list)
{
    if (list->line_points < MAX_N)
        transform_patches(*list, transform_of(SOURCES, MAX_N - 1, 0));
    else
        transform_patches(*list, transform_of(SOURCES, MAX_N, 0));
}

void tl_transform_filters(const patch_list *list)
{
    apply_any(list, FILTERS, false, (vec){0}, NULL);
}

void tl_transform_targets(const patch_list *list)
{
    apply_any(list, TARGETS, false, (vec){0}, NULL);
}

bool tl_inverse_transform_targets(const patch_list *list, const real *bias)
{
    return vec_is_finite(apply_any(list, TARGETS, true, vec_load(bias), NULL));
}

void tl_inverse_transform_filters(const patch_list *list, real *noise)
{
    apply_any(list, FILTERS, true, (vec){0}, noise);
}
