/* Winograd convolution, F(m x m, r x r).
 *
 * A filter g makes m x m outputs Y from a block of n x n inputs d, where n = m + r - 1:
 *
 *     Y = A^T M A,    M = sum over channels of (G g G^T) * (B^T d B), element by element
 *
 * Such a block is a Winograd tile, here called a patch, since "tile" means a spatial tile
 * (tiling.h), which holds many patches. Each of the n x n positions of a transformed patch is a
 * point. The sum over channels is then one GEMM for each point: [patches] x [source channels] x
 * [target channels]. With n = 6 and r = 3 that is 36 multiplications for 16 outputs, where direct
 * convolution takes 144.
 *
 * The transforms and the GEMMs are fused, a spatial tile at a time, so that transformed data stays
 * in cache. Other geometries reduce to this one:
 * - Only the last two axes are transformed. Taps in depth are summed directly, as more source
 *   channels: that is as fast as a third transform, and rounds less.
 * - A stride of s splits the filter into s phases along an axis, each with a stride of 1 and
 *   r = ceil(taps / s), padded with zeros. Phases count as more source channels, or in the input
 *   gradient as more target channels.
 * - A dilation of d interleaves d patches along an axis, each reading every d-th pixel.
 *
 * A transform spreads rounding error through its patch. Checks on the data, called screens, keep
 * that error in bounds. A transform spreads NaN and Inf too, so a pass whose result is not finite
 * declines: it returns TL_ERR_UNSUPPORTED, and a direct algorithm repeats it.
 *
 * The source is x and the target is y or dy, or in the input gradient dy and dx (tiling.h). A plane
 * is the pixels of one vector of channels (gemm/pack.h). "Depth" is the first spatial axis, except
 * in microkernel_args, where it is K.
 *
 *     winograd.simd.c               geometry, cost, and the input transform of a spatial tile
 *     winograd_transforms.h         B^T, G and A^T
 *     winograd_forward.simd.c       the forward pass and the input gradient
 *     winograd_weight_grad.simd.c   the weight gradient
 *     winograd_screen.h             the screens, and the files that implement them */
#ifndef TALLOW_CPU_CONV_WINOGRAD_H
#define TALLOW_CPU_CONV_WINOGRAD_H

#include "cpu/conv/tiling.h"
#include "cpu/conv/winograd_transforms.h"
#include "cpu/gemm/microkernel.h"
#include "kernel/conv_algorithm.h"

#define tl_size_winograd_tiles TL_TUNED(tl_size_winograd_tiles)
#define tl_reserve_tile_space TL_TUNED(tl_reserve_tile_space)
#define tl_open_winograd_tile TL_TUNED(tl_open_winograd_tile)
#define tl_transform_tile TL_TUNED(tl_transform_tile)
#define tl_target_patches TL_TUNED(tl_target_patches)
#define tl_map_padded_filters TL_TUNED(tl_map_padded_filters)
#define tl_filter_patches TL_TUNED(tl_filter_patches)
#define tl_winograd_filter_planes TL_TUNED(tl_winograd_filter_planes)
#define tl_plan_winograd_forward TL_TUNED(tl_plan_winograd_forward)
#define tl_pack_winograd_forward TL_TUNED(tl_pack_winograd_forward)
#define tl_run_winograd_forward TL_TUNED(tl_run_winograd_forward)
#define tl_plan_winograd_weight_grad TL_TUNED(tl_plan_winograd_weight_grad)
#define tl_run_winograd_weight_grad TL_TUNED(tl_run_winograd_weight_grad)

enum { BATCH, DEPTH, ROWS, COLUMNS }; /* axes of a spatial tile */

enum { MAX_DEPTH_TAPS = 7, MAX_STRIDE = 4, SPATIAL_TILE_MAPS = 7 };

typedef struct {
    int64_t kernel, taps;             /* of the filter, and of one phase (r) */
    int64_t phases, dilation;         /* there are as many phases as the stride */
    int64_t outputs;                  /* of one patch (m) */
    int64_t source_step, target_step; /* between the pixels of a patch */
} patch_axis;

/* What the three passes share. tiling.h defines source and target. */
typedef struct {
    tl_image source, target;
    const tl_array *filters;
    bool is_transposed;
    int64_t groups, source_channels, target_channels;
    int64_t filter_source_step, filter_target_step, filter_group_step;
    patch_axis rows, columns;
    int line_points; /* n; `patch_points` is its square */
    int64_t patch_points, source_phases, target_phases;
    int64_t depth_taps;
    int64_t padded_taps; /* of a filter with zeros added to make its phases alike */
    int64_t patches;     /* in the whole target */
    double cost;

    tl_conv_tiling tiling;
    int64_t tile_patches, source_patches;             /* the latter includes the halo in depth */
    int64_t packed_planes, target_planes;             /* packed or unpacked at once */
    int64_t packed_step, target_plane_step, map_step; /* between those planes, and between `maps` */
    /* B^T d B is stored as [point][panel][phase][plane][patch in the panel][LANES]. A panel holds
     * the patches of one register tile, or else all of them. */
    int64_t panel_patches;
    int64_t source_plane_step, source_panel_step, source_point_step;
} winograd;

/* Where a thread keeps a spatial tile, as offsets in its workspace. */
typedef struct {
    size_t packed_input, packed_target, sources, offsets, source_runs, target_runs, lane_magnitudes,
        maps;
} tile_space;

/* The point at infinity serves only a patch's last output along an axis. A patch is short along an
 * axis if that output is outside the image, and then its products at those points are skipped. In
 * this order, the patches that need any one point are together. */
enum { SHORT_COLUMNS, FULL_PATCH, SHORT_ROWS, SHORT_BOTH, PATCH_KINDS };

/* A spatial tile that a thread is working on. */
typedef struct {
    int64_t patches, source_patches;
    int64_t slice_patches;          /* at one depth */
    int64_t kind_ends[PATCH_KINDS]; /* among those */
    tl_spatial_tile place;
    bool has_padding, is_partial; /* some sources, or some targets, are outside the image */
    tl_runs source_runs, target_runs;
    real *packed_input, *packed_target; /* planes of source pixels, and of target pixels */
    real *sources;                      /* V = B^T d B */
    int64_t *source_at,
        *target_at; /* of each patch, in a plane of `packed_input` and of `packed_target` */
    int64_t *patch_offsets,
        *channel_offsets; /* the microkernel's tables, within one point of `sources` */

    /* For screening the patches. */
    int64_t packed_pixels;         /* up to the last that this spatial tile uses */
    real *lane_magnitudes;         /* for each of them, a vector of sums and one of maxima */
    real *maps[SPATIAL_TILE_MAPS]; /* an element for each: see winograd_screen_patches.simd.c */
} winograd_tile;

/* The patches whose products at a point reach an output inside the image. */
static inline tl_range patches_needing(const winograd *w, const winograd_tile *tile, int64_t point)
{
    bool in_last_row = point / w->line_points == MAX_N - 1;
    bool in_last_column = point % w->line_points == MAX_N - 1;
    int64_t first = in_last_column ? tile->kind_ends[SHORT_COLUMNS] : 0;
    int last_kind = in_last_row ? FULL_PATCH : in_last_column ? SHORT_ROWS : SHORT_BOTH;
    int64_t skipped = tile->slice_patches - tile->kind_ends[last_kind];
    return (tl_range){first, tile->patches - skipped - first};
}

/* Rows of the transformed filters, or of their gradient, for this many source channels. They are in
 * the order [phase][channel][depth tap]. */
static inline int64_t count_filter_rows(const winograd *w, int64_t channels)
{
    return w->source_phases * channels * w->depth_taps;
}

static inline int64_t count_patches_along(const winograd *w, int axis)
{
    int64_t dilation = axis == ROWS ? w->rows.dilation : axis == COLUMNS ? w->columns.dilation : 1;
    return w->tiling.axes[axis].steps.total * dilation;
}

/* A plan may be reused for other arrays, so each run points its own copy of `w` at the job's. */
static inline void bind_winograd(winograd *w, const tl_conv_job *job)
{
    w->source.data = tl_conv_source(&job->operands)->data;
    w->target.data = tl_conv_target(&job->operands)->data;
    w->filters = job->operands.w;
}

/* Spatial tiles of about this many patches, for `channels` of the sources at once. With
 * `wants_panels`, transformed sources are stored in the order that the forward GEMM reads them. */
void tl_size_winograd_tiles(winograd *w, int64_t patches, int64_t channels, bool wants_panels);

tile_space tl_reserve_tile_space(const winograd *w, int64_t channels, size_t *bytes);

/* Maps spatial tile `index` and lists its patches. */
winograd_tile tl_open_winograd_tile(const winograd *w, int64_t index, const tile_space *space,
                                    char *local);

/* Called with the packed plane of each vector of source channels, in order, while it is in cache.
 */
typedef void plane_visitor(const winograd *w, const winograd_tile *tile, const real *plane,
                           int64_t vector, void *context);

/* The input transform, B^T d B: packs some channels of a group, and fills `sources` and
 * `channel_offsets`. `visit` may be NULL. */
void tl_transform_tile(const winograd *w, const winograd_tile *tile, int64_t group,
                       tl_range channels, plane_visitor *visit, void *context);

/* The patches of one phase in a plane of `packed_target`. */
patch_list tl_target_patches(const winograd *w, const winograd_tile *tile, int64_t plane,
                             int64_t phase, real *points, int64_t point_step);

/* The runs between filters and a plane of padded ones, [channel][depth tap][row][column]. */
void tl_map_padded_filters(const winograd *w, int64_t channels, tl_runs *runs);

static inline int64_t max_padded_filter_runs(const winograd *w, int64_t channels)
{
    return channels * w->depth_taps * w->padded_taps;
}

/* One vector of a group's target channels in the filters, from a source channel on. */
planes tl_winograd_filter_planes(const winograd *w, int64_t group, int64_t vector, int64_t channel,
                                 real *padded);

/* Prefetches the filters of one source channel, which are far apart and seldom in cache. */
TL_INLINE void prefetch_filters(const winograd *w, planes vector, int64_t channel)
{
    if (channel >= w->source_channels)
        return;
    const char *first = tl_advance(vector.array, channel * w->filter_source_step).data;
    int64_t step = vector.channel_step * size_as(vector.array.dtype);
    for (int64_t lane = 0; lane < vector.channels; lane++)
        __builtin_prefetch(first + lane * step, 0, 2);
}

/* The patches of one phase in a plane of padded filters. `at` steps by a padded filter. */
patch_list tl_filter_patches(const winograd *w, real *padded, const int64_t *at, int64_t channels,
                             int64_t phase, real *points, int64_t point_step);

/* The steps of a tl_conv_algorithm. The estimate leaves a `winograd` at the start of the state. */
void tl_plan_winograd_forward(tl_conv_plan *plan, const tl_conv_job *job);
tl_status tl_pack_winograd_forward(const tl_conv_plan *plan, const tl_conv_job *job, void *packed,
                                   void *workspace);
tl_status tl_run_winograd_forward(const tl_conv_plan *plan, const tl_conv_job *job,
                                  const void *packed, void *workspace);
void tl_plan_winograd_weight_grad(tl_conv_plan *plan, const tl_conv_job *job);
tl_status tl_run_winograd_weight_grad(const tl_conv_plan *plan, const tl_conv_job *job,
                                      const void *packed, void *workspace);

#endif
