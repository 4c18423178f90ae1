/* A cheap lower bound on the terms of a weight gradient. For each source channel, the probes are a
 * few of the largest sources in a spatial tile, and the bound is the sum of |x| |dy| over them. It
 * clears most results that are small only because their terms cancel. */
#include "cpu/conv/winograd_screen.h"

/* The positions along an axis whose source is multiplied, at every tap, by a target in this tile.
 */
static tl_range inner_targets(const winograd *w, const winograd_tile *tile, int number)
{
    const tl_axis *axis = &w->tiling.axes[number];
    const patch_axis *p = number == ROWS ? &w->rows : &w->columns;
    tl_range steps = tile->place.steps[number];
    int64_t first = (p->taps - 1) * p->dilation;
    int64_t end = tl_imin(steps.count * axis->target_stride,
                          axis->targets - steps.first * axis->target_stride);
    return (tl_range){first, end - first};
}

void tl_list_candidates(const winograd *w, const winograd_tile *tile, probes *p)
{
    const tl_axis *axes = w->tiling.axes;
    tl_range rows = inner_targets(w, tile, ROWS), columns = inner_targets(w, tile, COLUMNS);
    p->candidates = 0;
    for (int64_t n = 0; n < tile->place.steps[BATCH].count; n++)
        for (int64_t z = 0; z < tile->place.steps[DEPTH].count; z++) {
            int64_t source = n * axes[BATCH].packed_pitch + z * axes[DEPTH].packed_pitch;
            int64_t target = n * axes[BATCH].target_pitch + z * axes[DEPTH].target_pitch;
            for (int64_t y = rows.first; y < rows.first + rows.count; y++)
                for (int64_t x = columns.first;
                     x < columns.first + columns.count && p->candidates < MAX_CANDIDATES; x++) {
                    p->source_at[p->candidates] =
                        (source + y * w->rows.phases * axes[ROWS].packed_pitch +
                         x * w->columns.phases) *
                        LANES;
                    p->target_at[p->candidates++] =
                        (target + y * axes[ROWS].target_pitch + x) * LANES;
                }
        }
    p->candidates -= p->candidates % PROBES;
}

/* Each probe is the largest of every PROBES-th candidate, for each channel in the lanes. */
static void pick_for_row(const probes *p, const real *sources, probe *rows, int64_t row_step,
                         int64_t channels)
{
    vec sizes[PROBES] = {0};
    ivec chosen[PROBES] = {0};
    for (int64_t i = 0; i < p->candidates; i += PROBES) {
#pragma GCC unroll 8
        for (int k = 0; k < PROBES; k++) {
            vec size = vec_abs(vec_load(sources + p->source_at[i + k]));
            ivec at = (ivec){0} + (real_bits)(i + k);
            chosen[k] = (ivec)vec_select(size > sizes[k], (vec)at, (vec)chosen[k]);
            sizes[k] = vec_max(size, sizes[k]);
        }
    }
    for (int64_t c = 0; c < channels; c++)
        for (int k = 0; k < PROBES; k++)
            rows[c * row_step + k] = (probe){sizes[k][c], p->target_at[chosen[k][c]]};
}

void tl_pick_probes(const winograd *w, const winograd_tile *tile, const real *plane, int64_t vector,
                    void *context)
{
    probes *p = context;
    const tl_axis *axes = w->tiling.axes;
    int64_t first = vector * LANES, taps = w->depth_taps;
    for (int64_t phase = 0; phase < w->source_phases && p->candidates > 0; phase++)
        for (int64_t z = 0; z < taps; z++) {
            int64_t pixel = z * axes[DEPTH].packed_pitch + phase % w->columns.phases +
                            phase / w->columns.phases * axes[ROWS].packed_pitch;
            pick_for_row(p, plane + pixel * LANES,
                         p->rows + ((phase * p->channels + first) * taps + z) * PROBES,
                         taps * PROBES, tl_imin(LANES, p->channels - first));
        }
}

/* The sum of |x| |dy| over one row's probes, at whichever tap has the least. */
TL_INLINE vec probe_row(const probe *chosen, const real *targets, int64_t taps, int64_t row_step,
                        int64_t column_step)
{
    vec min_norms = vec_splat(INFINITY);
    for (int64_t y = 0; y < taps; y++)
        for (int64_t x = 0; x < taps; x++) {
            int64_t shift = y * row_step + x * column_step;
            vec terms[2] = {0};
#pragma GCC unroll 8
            for (int k = 0; k < PROBES; k++) {
                vec target = vec_abs(vec_load(targets + (chosen[k].target_at - shift)));
                terms[k % 2] = vec_fma(vec_splat(chosen[k].size), target, terms[k % 2]);
            }
            min_norms = vec_min(min_norms, terms[0] + terms[1]);
        }
    return min_norms;
}

void tl_probe_plane(const winograd *w, const probes *p, const real *targets, real *min_magnitude)
{
    int64_t column_step = w->columns.dilation * LANES;
    int64_t row_step = w->rows.dilation * w->tiling.axes[ROWS].target_pitch * LANES;
    for (int64_t row = 0; row < count_filter_rows(w, p->channels) && p->candidates > 0; row++) {
        vec min_norms =
            probe_row(p->rows + row * PROBES, targets, w->rows.taps, row_step, column_step);
        vec_store(min_magnitude + row * LANES, vec_load(min_magnitude + row * LANES) + min_norms);
    }
}
