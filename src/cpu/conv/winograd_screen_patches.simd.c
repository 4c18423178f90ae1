/* Whether every window of a patch is large enough for the patch's rounding error.
 *
 * With dense filters, a result's terms grow as the L1 norm of its window, and the error as the L2
 * norm of the patch, which is at most sqrt(L1 * max). The window's few largest elements are left
 * out of its norm, since by chance they may all meet small weights.
 *
 * Each packed pixel is first reduced over its channels to a sum and a maximum of magnitudes.
 * Windows then slide over these maps with pixels in the lanes. The spatial tile's `maps` hold:
 *
 *     0, 1   the sum and the maximum of each pixel, over channels and depth taps
 *     2, 3   the same for the row of a window that starts at each pixel
 *     4      for one row of patches, the least discounted norm of the windows at each column
 *     5, 6   for that row of patches, the sum and the maximum of each column
 *
 * Below, `copy` is a patch's offset within the dilation, and `number` is ROWS or COLUMNS. */
#include "cpu/conv/winograd_screen.h"

/* The least ratio of a window's discounted L1 norm to that bound on its patch's L2 norm. Patches of
 * five outputs round more. With these, random searches found errors of up to 0.4 of
 * tl_conv_error_bound(). */
static real min_share(const winograd *w)
{
    return w->rows.outputs > 4 ? (real)0.25 : (real)0.125;
}

typedef struct {
    vec sum, max;
} norms;

/* Reduces neighbouring lanes in pairs: those of `a` into the low half, and of `b` into the high. */
TL_INLINE norms fold(norms a, norms b)
{
    return (norms){vec_even(a.sum, b.sum) + vec_odd(a.sum, b.sum),
                   vec_max(vec_even(a.max, b.max), vec_odd(a.max, b.max))};
}

/* Lane by lane, combined with `earlier`, the norms of the planes before this one. */
TL_INLINE norms measure_pixel(const real *pixel, const real *earlier, vec scales, bool is_first)
{
    vec size = vec_abs(vec_load(pixel)) * scales;
    if (is_first)
        return (norms){size, size};
    return (norms){size + vec_load(earlier), vec_max(size, vec_load(earlier + LANES))};
}

/* Lane i of the result has the norms of pixel i over all its lanes. Pairs are folded as soon as
 * they are made, to stay in registers. */
TL_INLINE norms reduce_pixels(const real *pixels, const real *earlier, vec scales, bool is_first)
{
    norms waiting[5];
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++) {
        norms n = measure_pixel(pixels + i * LANES, earlier + 2 * i * LANES, scales, is_first);
        int levels = __builtin_ctz(~(unsigned)i);
#pragma GCC unroll 4
        for (int level = 0; level < 4; level++)
            n = level < levels ? fold(waiting[level], n) : n;
        waiting[levels] = n;
    }
    return waiting[__builtin_ctz(LANES)];
}

TL_INLINE void measure_plane(const winograd_tile *tile, const real *plane, vec scales,
                             bool is_first, bool is_last)
{
    real *earlier = tile->lane_magnitudes, *sums = tile->maps[0], *maxima = tile->maps[1];
    int64_t end = tl_round_up(tile->packed_pixels, LANES);
    for (int64_t i = 0; i < end; i += is_last ? LANES : 1) {
        norms n = is_last
                      ? reduce_pixels(plane + i * LANES, earlier + 2 * i * LANES, scales, is_first)
                      : measure_pixel(plane + i * LANES, earlier + 2 * i * LANES, scales, is_first);
        vec_store(is_last ? sums + i : earlier + 2 * i * LANES, n.sum);
        vec_store(is_last ? maxima + i : earlier + (2 * i + 1) * LANES, n.max);
    }
}

void tl_measure_plane(const winograd *w, const winograd_tile *tile, const real *plane,
                      int64_t vector, void *context)
{
    vec scales = vec_load((const real *)context + vector * LANES);
    bool is_last = vector == vectors_for(w->source_channels) - 1;
    if (vector == 0 && is_last)
        measure_plane(tile, plane, scales, true, true);
    else if (vector == 0)
        measure_plane(tile, plane, scales, true, false);
    else if (is_last)
        measure_plane(tile, plane, scales, false, true);
    else
        measure_plane(tile, plane, scales, false, false);
}

typedef struct {
    real *sums, *maxima;
} maps;

/* `count` pixels, `step` apart, from `first`. */
typedef struct {
    int64_t first, count, step;
} line;

TL_INLINE norms combine(maps from, line pixels)
{
    const real *sums = from.sums + pixels.first, *maxima = from.maxima + pixels.first;
    norms n = {vec_load(sums), vec_load(maxima)};
    for (int64_t i = pixels.step, end = pixels.count * pixels.step; i < end; i += pixels.step) {
        n.sum += vec_load(sums + i);
        n.max = vec_max(n.max, vec_load(maxima + i));
    }
    return n;
}

/* Each of the first `length` pixels of `to` combines a line that starts from the same pixel of
 * `from`, which may be the same maps. */
static void slide(maps to, maps from, int64_t length, line pixels)
{
    for (int64_t i = 0; i < length; i += LANES, pixels.first += LANES) {
        norms n = combine(from, pixels);
        vec_store(to.sums + i, n.sum);
        vec_store(to.maxima + i, n.max);
    }
}

/* The sources of a patch's first output in a target phase, without the taps that pad the phase. */
static line window_of(const winograd *w, const patch_axis *axis, int64_t phase, int64_t pitch)
{
    int64_t step = axis->dilation * pitch;
    if (!w->is_transposed)
        return (line){0, axis->kernel, step};
    int64_t taps = tl_divide_up(axis->kernel - phase, axis->phases);
    return (line){(axis->taps - taps) * step, taps, step};
}

/* The windows of those outputs of a patch that are inside the target. */
static line outputs_inside(const winograd *w, int number, int64_t step, int64_t copy, int64_t phase)
{
    const tl_axis *axis = &w->tiling.axes[number];
    const patch_axis *p = number == ROWS ? &w->rows : &w->columns;
    int64_t target = axis->first_target + step * axis->target_stride + copy + phase;
    int64_t first = target < 0, end = p->outputs;
    while (end > 0 && target + (end - 1) * p->target_step >= axis->targets)
        end--;
    return (line){first * p->source_step, end - first, p->source_step};
}

/* A row of patches, in one target phase. */
typedef struct {
    int64_t origin; /* its first packed pixel */
    int64_t step, copy;
    int64_t row_phase, column_phase;
    bool *has_failed;
} patch_row;

/* For each column of a row of patches: the least discounted norm of the windows that start there,
 * and the norms of that column of the patches. */
static void measure_patch_row(const winograd *w, const winograd_tile *tile, patch_row s,
                              int64_t length, real *min_norms, maps columns)
{
    int64_t pitch = w->tiling.axes[ROWS].packed_pitch;
    line outputs = outputs_inside(w, ROWS, s.step, s.copy, s.row_phase);
    line window = window_of(w, &w->rows, s.row_phase, pitch);
    maps window_rows = {tile->maps[2], tile->maps[3]};
    for (int64_t x = 0; x < length; x += LANES) {
        line pixels = window;
        pixels.first += s.origin + outputs.first * pitch + x;
        vec smallest = vec_splat(INFINITY);
        for (int64_t i = 0; i < outputs.count; i++, pixels.first += outputs.step * pitch) {
            norms n = combine(window_rows, pixels);
            smallest = vec_min(smallest, n.sum - DISCOUNTED_ELEMENTS * n.max);
        }
        vec_store(min_norms + x, smallest);
    }
    int64_t height = w->line_points * w->rows.source_step / w->rows.dilation;
    slide(columns, (maps){tile->maps[0], tile->maps[1]}, length,
          (line){s.origin, height, w->rows.dilation * pitch});
}

/* Returns how many patches failed that had not before. */
static int64_t screen_patch_row(const winograd *w, const winograd_tile *tile, patch_row s)
{
    const tl_axis *axis = &w->tiling.axes[COLUMNS];
    tl_range steps = tile->place.steps[COLUMNS];
    int64_t dilation = w->columns.dilation, span = w->line_points * w->columns.source_step,
            failed = 0;
    real *min_norms = tile->maps[4], share = min_share(w);
    maps columns = {tile->maps[5], tile->maps[6]};
    measure_patch_row(w, tile, s, (steps.count - 1) * axis->source_stride + span, min_norms,
                      columns);

    for (int64_t x = 0; x < steps.count; x++)
        for (int64_t copy = 0; copy < dilation; copy++) {
            int64_t first = x * axis->source_stride + copy;
            real sum = 0, max = 0, window = INFINITY;
            for (int64_t i = first; i < first + span; i += dilation) {
                sum += columns.sums[i];
                max = columns.maxima[i] > max ? columns.maxima[i] : max;
            }
            line outputs = outputs_inside(w, COLUMNS, steps.first + x, copy, s.column_phase);
            for (int64_t i = 0, at = first + outputs.first; i < outputs.count;
                 i++, at += outputs.step)
                window = min_norms[at] < window ? min_norms[at] : window;
            /* window >= share * sqrt(sum * max), in ratios, since products could overflow. */
            bool passes =
                sum == 0 || (window > 0 && window / sum * (window / max) >= share * share);
            bool *has_failed = &s.has_failed[(steps.first + x) * dilation + copy];
            bool had_failed = (s.row_phase > 0 || s.column_phase > 0) && *has_failed;
            *has_failed = had_failed || !passes;
            failed += !passes && !had_failed;
        }
    return failed;
}

static int64_t screen_phase(const winograd *w, const winograd_tile *tile, int64_t row_phase,
                            int64_t column_phase, bool *has_failed)
{
    const tl_axis *axes = w->tiling.axes;
    const tl_range *steps = tile->place.steps;
    int64_t failed = 0, dilation = w->rows.dilation;
    for (int64_t n = 0; n < steps[BATCH].count; n++)
        for (int64_t z = 0; z < steps[DEPTH].count; z++) {
            int64_t origin = n * axes[BATCH].packed_pitch + z * axes[DEPTH].packed_pitch;
            int64_t slice =
                (steps[BATCH].first + n) * count_patches_along(w, DEPTH) + steps[DEPTH].first + z;
            for (int64_t y = 0; y < steps[ROWS].count; y++)
                for (int64_t copy = 0; copy < dilation; copy++) {
                    int64_t step = steps[ROWS].first + y;
                    int64_t row = slice * count_patches_along(w, ROWS) + step * dilation + copy;
                    patch_row s = {
                        .origin = origin +
                                  (y * axes[ROWS].source_stride + copy) * axes[ROWS].packed_pitch,
                        .step = step,
                        .copy = copy,
                        .row_phase = row_phase,
                        .column_phase = column_phase,
                        .has_failed = has_failed + row * count_patches_along(w, COLUMNS),
                    };
                    failed += screen_patch_row(w, tile, s);
                }
        }
    return failed;
}

int64_t tl_screen_patches(const winograd *w, const winograd_tile *tile, bool *has_failed)
{
    maps pixels = {tile->maps[0], tile->maps[1]}, window_rows = {tile->maps[2], tile->maps[3]};
    int64_t slice = w->tiling.axes[DEPTH].packed_pitch, failed = 0;
    int64_t length = tile->packed_pixels - (w->depth_taps - 1) * slice;
    if (w->depth_taps > 1)
        slide(pixels, pixels, length, (line){0, w->depth_taps, slice});
    for (int64_t x = 0; x < (w->is_transposed ? w->columns.phases : 1); x++) {
        slide(window_rows, pixels, length, window_of(w, &w->columns, x, 1));
        for (int64_t y = 0; y < (w->is_transposed ? w->rows.phases : 1); y++)
            failed += screen_phase(w, tile, y, x, has_failed);
    }
    return failed;
}
