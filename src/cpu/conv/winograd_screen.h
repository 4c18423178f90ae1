/* The screens that keep Winograd convolution within tl_conv_error_bound().
 *
 * The bound is relative to a result's terms: the sum of |x| |w| over its own window. But a
 * transform mixes a whole patch with a whole filter, so rounding error scales with both, and lands
 * on every result of the patch. That is harmless while a result's terms are of the same order. They
 * are not when its window is small beside the rest of the patch, or when the few large sources in
 * its window meet small weights.
 *
 * The forward pass and the input gradient rule both out beforehand:
 * 1. Filters must be dense, or the pass declines (winograd_screen_filters.simd.c).
 * 2. Each window must hold a fair share of its patch's norm, spread over several elements
 *    (winograd_screen_patches.simd.c). A patch that fails is then computed by direct convolution
 *    (winograd_recompute.simd.c).
 *
 * The weight gradient has few results and long sums, so it checks afterwards. The inverse transform
 * estimates each filter's rounding error, its noise, and so how large a result's terms must be.
 * Three lower bounds on the terms are tried, the cheapest first:
 * 1. The result's own magnitude.
 * 2. A sample of large terms, the probes, taken while the data is in cache (winograd_probe.simd.c).
 * 3. A result that both leave in doubt is a suspect. Its terms are read until they are enough. If
 *    they run out first, their sum replaces the result (winograd_verify.simd.c). */
#ifndef TALLOW_CPU_CONV_WINOGRAD_SCREEN_H
#define TALLOW_CPU_CONV_WINOGRAD_SCREEN_H

#include "cpu/conv/winograd.h"

#define tl_filter_screen_bytes TL_TUNED(tl_filter_screen_bytes)
#define tl_screen_filters TL_TUNED(tl_screen_filters)
#define tl_find_channel_scales TL_TUNED(tl_find_channel_scales)
#define tl_measure_plane TL_TUNED(tl_measure_plane)
#define tl_screen_patches TL_TUNED(tl_screen_patches)
#define tl_recompute_patches TL_TUNED(tl_recompute_patches)
#define tl_list_candidates TL_TUNED(tl_list_candidates)
#define tl_pick_probes TL_TUNED(tl_pick_probes)
#define tl_probe_plane TL_TUNED(tl_probe_plane)
#define tl_holds_only_integers TL_TUNED(tl_holds_only_integers)
#define tl_verify_scratch_bytes TL_TUNED(tl_verify_scratch_bytes)
#define tl_verify_block TL_TUNED(tl_verify_block)

/* A window's norm is reduced by this many times its largest element, in case its largest elements
 * meet zero weights. A filter may therefore have this many zeros. */
enum { DISCOUNTED_ELEMENTS = 2 };

/* Filters. */

/* Elements in the norms of one vector of target channels: the L1 norm of the weights from each
 * source channel, and then of them all. */
static inline int64_t filter_norms_size(const winograd *w)
{
    return (w->source_channels + 1) * LANES;
}

size_t tl_filter_screen_bytes(const winograd *w);

/* Fills `vector_norms`. False if a filter of this vector is sparse, masked or made by hand. */
bool tl_screen_filters(const winograd *w, int64_t group, int64_t vector, real *vector_norms,
                       char *scratch);

/* From a group's norms, finds how strongly the filters read each source channel, relative to the
 * mean. False if some filter all but ignores a channel that the others read. */
bool tl_find_channel_scales(const winograd *w, const real *filter_norms, real *scales);

/* Patches. */

/* Adds a plane to the per-pixel norms of the spatial tile. The context is the channels' scales. */
plane_visitor tl_measure_plane;

/* After that, says for each of the spatial tile's patches whether it failed, in a row-major array
 * of count_patches_along() each axis. Returns how many did. */
int64_t tl_screen_patches(const winograd *w, const winograd_tile *tile, bool *has_failed);

/* Overwrites the results of the `count` patches that failed, by direct convolution. */
tl_status tl_recompute_patches(const winograd *w, const tl_conv_job *job, const bool *has_failed,
                               int64_t count);

/* The weight gradient. */

enum { PROBES = 8, MAX_CANDIDATES = 512 };

/* A large source, and the target that it meets at the first tap. */
typedef struct {
    real size;
    int64_t target_at;
} probe;

typedef struct {
    int64_t channels;
    probe *rows; /* PROBES for each of count_filter_rows() */
    int64_t candidates;
    int64_t source_at[MAX_CANDIDATES], target_at[MAX_CANDIDATES];
} probes;

/* Lists the pixels of a spatial tile that may serve as probes. */
void tl_list_candidates(const winograd *w, const winograd_tile *tile, probes *p);

/* Chooses among them. The context is the `probes`. */
plane_visitor tl_pick_probes;

/* For each row, adds to `min_magnitude` the probes' summed terms at whichever tap has the least.
 * `targets` is a plane of `packed_target`. */
void tl_probe_plane(const winograd *w, const probes *p, const real *targets, real *min_magnitude);

bool tl_holds_only_integers(const tl_array *array);

/* The gradient for some source channels and some vectors of target channels. Each vector has a
 * plane of padded filters, and planes of noise and of `min_magnitude` in the order of
 * count_filter_rows(). */
typedef struct {
    int64_t group;
    tl_range channels, vectors;
    real *results;
    const real *noise, *min_magnitude;
    int64_t plane_step;
} gradient_block;

size_t tl_verify_scratch_bytes(const winograd *w, int64_t vectors);

/* Corrects the results whose terms are too small for their rounding error. Returns how many
 * elements it read, and gives up once those exceed `budget`. */
int64_t tl_verify_block(const winograd *w, const tl_conv *conv, const gradient_block *block,
                        int64_t budget, void *scratch);

#endif
