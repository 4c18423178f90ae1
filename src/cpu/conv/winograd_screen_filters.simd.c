/* Whether filters are dense, as random and trained ones are: about equally large at every tap, and
 * separable into a scale for each target channel and one for each source channel. Dead channels
 * fit that. Masks, pruning, identities and most filters made by hand do not. */
#include "cpu/conv/winograd_screen.h"

enum {
    SCREENED_CHANNELS = 16, /* packed at once */
    /* How many times smaller a filter's weakest tap may be than the mean of its taps. Pretrained
     * ResNets reach 5. */
    WEAKEST_TAP = 8,
    /* How many times smaller a source channel's share of one filter may be than its share of all
     * filters. Pretrained ResNets reach 33. */
    WEAKEST_CHANNEL = 128,
    /* A weight is negligible if it is 256 times smaller than the mean over its channel's taps. At
     * most one in 16 may be. Pretrained ResNets reach one in 38. */
    NEGLIGIBLE_WEIGHT = 256,
    NEGLIGIBLE_SHARE = 16,
    VANISHING_WEIGHT = 4096, /* a weight this many times below negligible counts as zero */
};

/* Properties that all of a filter's weights so far share, with a filter in each lane. Any of them
 * marks a filter as made by hand, and users expect those to give exact sums, or equal results from
 * equal windows. */
typedef struct {
    ivec is_integer, is_positive, is_negative, has_one_magnitude;
    vec magnitude;
} pattern;

static ivec has_pattern(const pattern *p)
{
    return p->is_integer | p->is_positive | p->is_negative | p->has_one_magnitude;
}

static void extend_pattern(pattern *p, const real *weights, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        vec weight = vec_load(weights + i * LANES), size = vec_abs(weight);
        p->is_integer &= vec_floor(size) == size;
        p->is_positive &= weight >= 0;
        p->is_negative &= weight <= 0;
        p->magnitude = vec_select(p->magnitude == 0, size, p->magnitude);
        p->has_one_magnitude &= (size == p->magnitude) | (size == 0);
    }
}

static int64_t count_taps(const winograd *w)
{
    return w->depth_taps * w->rows.kernel * w->columns.kernel;
}

typedef struct {
    size_t weights, tap_sums, runs, bytes;
} scratch_space;

static scratch_space lay_out_scratch(const winograd *w)
{
    scratch_space space = {0};
    space.weights = tl_reserve(&space.bytes, SCREENED_CHANNELS * count_taps(w), sizeof(vec));
    space.tap_sums = tl_reserve(&space.bytes, count_taps(w), sizeof(vec));
    space.runs = tl_reserve(&space.bytes, SCREENED_CHANNELS * count_taps(w), sizeof(tl_run));
    return space;
}

size_t tl_filter_screen_bytes(const winograd *w)
{
    return lay_out_scratch(w).bytes;
}

/* The runs between filters and a plane of [channel][tap]. */
static void map_filters(const winograd *w, int64_t channels, tl_runs *runs)
{
    tl_image filters = tl_image_of(w->filters);
    filters.size[0] = channels;
    filters.step[0] = w->filter_source_step;
    int64_t row = w->columns.kernel * LANES;
    tl_map_image(runs, &filters,
                 (int64_t[]){count_taps(w) * LANES, w->rows.kernel * row, row, LANES});
}

/* Returns the summed magnitudes of one channel's weights. `*negligible` gains that sum once for
 * each negligible weight, and `*zeros` counts the vanishing ones. An all-zero channel adds to
 * neither. */
TL_INLINE vec measure_channel(const real *weights, int64_t taps, real *tap_sums, vec *negligible,
                              ivec *zeros)
{
    vec sum = {0};
    ivec count = {0};
#pragma GCC unroll 9
    for (int64_t i = 0; i < taps * LANES; i += LANES) {
        vec size = vec_abs(vec_load(weights + i));
        vec_store(tap_sums + i, vec_load(tap_sums + i) + size);
        sum += size;
    }
    vec limit = sum * (1 / (real)(NEGLIGIBLE_WEIGHT * taps));
#pragma GCC unroll 9
    for (int64_t i = 0; i < taps * LANES; i += LANES) {
        vec size = vec_abs(vec_load(weights + i));
        count -= size < limit;
        *zeros -= size < limit * (1 / (real)VANISHING_WEIGHT);
    }
    *negligible = vec_fma(sum, __builtin_convertvector(count, vec), *negligible);
    return sum;
}

bool tl_screen_filters(const winograd *w, int64_t group, int64_t vector, real *vector_norms,
                       char *scratch)
{
    scratch_space space = lay_out_scratch(w);
    real *weights = (real *)(scratch + space.weights);
    real *tap_sums = (real *)(scratch + space.tap_sums);
    tl_runs runs = {(tl_run *)(scratch + space.runs)};
    int64_t taps = count_taps(w);
    memset(tap_sums, 0, (size_t)taps * sizeof(vec));
    planes all_channels = tl_winograd_filter_planes(w, group, vector, 0, NULL);
    ivec all = ~(ivec){0};
    pattern seen = {all, all, all, all};
    vec total = {0}, negligible = {0};
    ivec zeros = {0};
    for (int64_t first = 0; first < w->source_channels; first += SCREENED_CHANNELS) {
        int64_t count = tl_imin(SCREENED_CHANNELS, w->source_channels - first);
        if (first == 0 || count < SCREENED_CHANNELS)
            map_filters(w, count, &runs);
        tl_pack_planes(&runs, tl_winograd_filter_planes(w, group, vector, first, weights));
        for (int64_t c = 0; c < count; c++) {
            prefetch_filters(w, all_channels, first + SCREENED_CHANNELS + c);
            const real *channel = weights + c * taps * LANES;
            vec sum = taps == 9 ? measure_channel(channel, 9, tap_sums, &negligible, &zeros)
                                : measure_channel(channel, taps, tap_sums, &negligible, &zeros);
            vec_store(vector_norms + (first + c) * LANES, sum);
            total += sum;
            if (vec_any(has_pattern(&seen) & (sum > 0)))
                extend_pattern(&seen, channel, taps);
        }
    }
    vec_store(vector_norms + w->source_channels * LANES, total);

    ivec is_unfit = has_pattern(&seen) & (total > 0);
    is_unfit |= zeros > DISCOUNTED_ELEMENTS;
    is_unfit |= negligible * NEGLIGIBLE_SHARE > total * (real)taps;
    for (int64_t tap = 0; tap < taps; tap++)
        is_unfit |= vec_load(tap_sums + tap * LANES) * (real)(WEAKEST_TAP * taps) < total;
    return vec_is_finite(total) && !vec_any(is_unfit);
}

bool tl_find_channel_scales(const winograd *w, const real *filter_norms, real *scales)
{
    int64_t channels = w->source_channels, size = filter_norms_size(w);
    const real *end = filter_norms + vectors_for(w->target_channels) * size;
    vec totals = {0};
    for (const real *vector_norms = filter_norms; vector_norms < end; vector_norms += size)
        totals += vec_load(vector_norms + channels * LANES);
    real total = vec_sum(totals);

    memset(scales, 0, (size_t)vectors_for(channels) * sizeof(vec));
    ivec is_ignored = {0};
    for (int64_t c = 0; c < channels && total > 0; c++) {
        vec sums = {0};
        for (const real *vector_norms = filter_norms; vector_norms < end; vector_norms += size)
            sums += vec_load(vector_norms + c * LANES);
        real share = vec_sum(sums) / total;
        scales[c] = share * (real)channels;
        for (const real *vector_norms = filter_norms; vector_norms < end; vector_norms += size)
            is_ignored |= vec_load(vector_norms + c * LANES) * WEAKEST_CHANNEL <
                          vec_load(vector_norms + channels * LANES) * share;
    }
    return isfinite(total) && !vec_any(is_ignored);
}
