/* The transforms of Winograd's minimal filtering, F(m, r), with n = m + r - 1 = 6 points: 0, +-5/8,
 * +-3/2 and infinity. These round several times less than the usual 0, +-1, +-2, for the same
 * arithmetic. Leaving out infinity gives n = 5 and one output fewer, which tiles some images
 * better.
 *
 *     function                       computes     from     to
 *     tl_transform_sources           B^T d B      n x n    n x n
 *     tl_transform_filters           G g G^T      r x r    n x n
 *     tl_inverse_transform_targets   A^T M A      n x n    m x m
 *     tl_transform_targets           A dY A^T     m x m    n x n    for the weight gradient
 *     tl_inverse_transform_filters   G^T M G      n x n    r x r    likewise
 *
 * These are the Toom-Cook matrices. A evaluates a polynomial at the points. G does too, and divides
 * each value by the product of that point's differences from the others. Row i of B^T holds the
 * coefficients of the polynomial whose roots are the finite points other than i.
 *
 * Each is applied along one axis and then the other. Every value is a vector of channels. */
#ifndef TALLOW_CPU_CONV_WINOGRAD_TRANSFORMS_H
#define TALLOW_CPU_CONV_WINOGRAD_TRANSFORMS_H

#include "cpu/simd/elementary.h"

#define tl_transform_sources TL_TUNED(tl_transform_sources)
#define tl_transform_filters TL_TUNED(tl_transform_filters)
#define tl_transform_targets TL_TUNED(tl_transform_targets)
#define tl_inverse_transform_targets TL_TUNED(tl_inverse_transform_targets)
#define tl_inverse_transform_filters TL_TUNED(tl_inverse_transform_filters)

/* MAX_N is the largest n, so a patch has up to MAX_N * MAX_N points. */
enum { MAX_N = 6, MIN_TAPS = 2, MAX_TAPS = 5, MAX_TAPS_WITHOUT_INFINITY = 3 };

typedef struct {
    int taps;        /* r */
    int line_points; /* n: MAX_N, or one fewer */
    int64_t count;

    /* Patch i starts at patches[at[i]]. */
    real *patches;
    const int64_t *at;
    int64_t row_step, column_step;

    /* Its values at the points start at points[i * LANES]; for sources, points[points_at[i]]. */
    real *points;
    const int64_t *points_at;
    int64_t point_step;
} patch_list;

TL_INLINE bool vec_is_finite(vec a)
{
    return !vec_any(a - a != 0);
}

/* Noise is the scale of a sum's rounding error. Independent errors add as sqrt(a^2 + b^2). This is
 * a little above that, and squares nothing that could overflow or underflow. */
TL_INLINE vec add_noise(vec a, vec b)
{
    vec low = vec_min(a, b), high = vec_max(a, b);
    return vec_fma(low * (real)0.5, low / vec_max(high, vec_splat(REAL_MIN_NORMAL)), high);
}

/* From patches to points. */
void tl_transform_sources(const patch_list *list);
void tl_transform_filters(const patch_list *list);
void tl_transform_targets(const patch_list *list);

/* From points to patches, adding `bias`. False if a result is not finite. */
bool tl_inverse_transform_targets(const patch_list *list, const real *bias);

/* From points to patches, adding to what they hold. `noise` has a vector for each patch, to which
 * the scale of its rounding error is added by add_noise(). */
void tl_inverse_transform_filters(const patch_list *list, real *noise);

#endif
