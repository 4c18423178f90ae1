/* Direct convolution, as an implicit matrix product over staged boxes.
 *
 * Its three algorithms differ only in what they put in the lanes of a vector. Each cuts the target
 * channels into sheets of vectors, and sums over taps and over units of the source channels:
 *
 *     algorithm   lanes             a sheet for each   a vector for each   a unit for each
 *     gemm        target channels   group              LANES targets       source channel
 *     depthwise   groups            target channel     LANES groups        source channel
 *     narrow      source channels   group              target channel      LANES sources
 *
 * Packed filters have a plane for each vector of each sheet, with an item for each tap and unit. */
#ifndef TALLOW_CPU_CONV_DIRECT_H
#define TALLOW_CPU_CONV_DIRECT_H

#include "cpu/conv/tiling.h"
#include "cpu/gemm/microkernel.h"
#include "kernel/conv_algorithm.h"

#define tl_describe_direct TL_TUNED(tl_describe_direct)
#define tl_size_direct_boxes TL_TUNED(tl_size_direct_boxes)
#define tl_open_sources TL_TUNED(tl_open_sources)
#define tl_stage_sources TL_TUNED(tl_stage_sources)
#define tl_list_taps TL_TUNED(tl_list_taps)
#define tl_band_planes TL_TUNED(tl_band_planes)
#define tl_target_planes TL_TUNED(tl_target_planes)
#define tl_map_filters TL_TUNED(tl_map_filters)
#define tl_filter_planes TL_TUNED(tl_filter_planes)
#define tl_direct_images TL_TUNED(tl_direct_images)
#define tl_direct_filters TL_TUNED(tl_direct_filters)

enum { BLOCK_ROWS = 576 }; /* taps times units, in a block of the weight gradient */

typedef enum { TARGETS_IN_LANES, GROUPS_IN_LANES, SOURCES_IN_LANES } lane_use;

/* What every pass knows. For the weight gradient, x is the source and y the target. */
typedef struct {
    lane_use lanes;
    tl_image source, target;
    const tl_array *filters;
    int64_t groups, source_channels, target_channels;
    int64_t filter_source_step, filter_target_step, filter_group_step;
    int64_t sheets, units;
    tl_cut vectors; /* into bands, which are computed at once */
    tl_boxes boxes;
    bool is_flat; /* too few source channels to fill lanes: each is staged as plain elements */
    int64_t staged_step, tile_step; /* between planes */
    int64_t tile_bands; /* in the tile at once, since they are neighbours in the target */
    double cost;
} direct_conv;

/* Some vectors of one sheet. */
typedef struct {
    int64_t sheet;
    tl_piece vectors;
} band;

/* A staging of sources serves several bands: those of a group, or of some vectors of groups. */
static inline int64_t count_stagings(const direct_conv *d)
{
    return d->lanes == GROUPS_IN_LANES ? d->vectors.count : d->sheets;
}

static inline int64_t bands_per_staging(const direct_conv *d)
{
    return d->lanes == GROUPS_IN_LANES ? d->sheets : d->vectors.count;
}

static inline band band_at(const direct_conv *d, int64_t staging, int64_t index)
{
    bool is_by_groups = d->lanes == GROUPS_IN_LANES;
    return (band){is_by_groups ? index : staging,
                  tl_take_piece(d->vectors, is_by_groups ? &staging : &index)};
}

/* Elements for each pixel of a staged plane. */
static inline int64_t staged_unit(const direct_conv *d)
{
    return d->is_flat ? 1 : LANES;
}

static inline int64_t count_staged_planes(const direct_conv *d, int64_t units)
{
    if (d->lanes == GROUPS_IN_LANES)
        return units * d->vectors.size;
    return d->lanes == TARGETS_IN_LANES && !d->is_flat ? vectors_for(units) : units;
}

static inline int64_t tile_band_step(const direct_conv *d)
{
    return d->vectors.size * d->tile_step;
}

/* Describes the job, leaving the boxes whole. */
void tl_describe_direct(direct_conv *d, const tl_conv_job *job, lane_use lanes);

/* Sizes the boxes for the cache, with `units` staged at once, and to make `wanted` of them if they
 * need not get too small for that. */
void tl_size_direct_boxes(direct_conv *d, int64_t units, int64_t wanted);

/* Maps a box's sources, and clears their padding in `buffer`. */
void tl_open_sources(const direct_conv *d, const tl_conv_box *box, int64_t units, tl_runs *runs,
                     real *buffer);

/* Copies the rest. */
void tl_stage_sources(const direct_conv *d, const tl_runs *runs, int64_t staging, tl_piece units,
                      real *buffer);

/* The offset among the staged sources of each tap and unit. */
void tl_list_taps(const direct_conv *d, int64_t units, int64_t *offsets);

/* A band's channels in an array, such as the target or the bias, whose channels are `step` apart.
 */
planes tl_band_planes(const direct_conv *d, band b, void *array, int64_t step, real *buffer,
                      int64_t plane_step);

/* The target's channels in `count` bands from `b` on, and their planes in a tile. */
planes tl_target_planes(const direct_conv *d, band b, int64_t count, real *tile);

/* The runs between filters and their packed planes, for a piece of this many units. */
void tl_map_filters(const direct_conv *d, int64_t units, tl_runs *runs);

static inline int64_t most_filter_runs(const direct_conv *d, int64_t units)
{
    return tl_greater(units, d->boxes.taps * tl_divide_up(units, LANES));
}

/* One vector of a sheet in the filters, and its packed plane. */
planes tl_filter_planes(const direct_conv *d, int64_t sheet, int64_t vector, tl_piece units,
                        real *plane);

/* Each returns the bytes of workspace that it needs, and runs if the job has them. */
size_t tl_direct_images(const tl_conv_job *job, lane_use lanes);
size_t tl_direct_filters(const tl_conv_job *job, lane_use lanes);

#endif
