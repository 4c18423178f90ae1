/* Direct convolution, as an implicit GEMM over packed spatial tiles: no im2col matrix is built,
 * since the microkernel finds each window through tables of offsets.
 *
 *     pass                      M (rows)       N (vector lanes)   K (depth)
 *     forward, input gradient   pixels         see below          taps x units
 *     weight gradient           taps x units   see below          pixels
 *
 * The three algorithms differ only in what they put in the lanes. A unit is what one k consumes of
 * the source channels. A channel group is a GEMM of its own, whose N is a number of vectors, and a
 * channel block is as many of those as are computed at once.
 *
 *     algorithm   lanes             a channel group       a vector        a unit
 *     gemm        target channels   a group               LANES targets   a source channel
 *     depthwise   groups            target i of a group   LANES groups    a source channel
 *     narrow      source channels   a group               one target      LANES source channels
 *
 * `gemm` broadcasts its sources. The other two multiply lane by lane, and `narrow` sums the lanes
 * of each result as it stores it.
 *
 * Packed filters are [channel group][vector][tap][unit][LANES], each plane followed by its bias. */
#ifndef TALLOW_CPU_CONV_DIRECT_H
#define TALLOW_CPU_CONV_DIRECT_H

#include "cpu/conv/tiling.h"
#include "cpu/gemm/microkernel.h"
#include "kernel/conv_algorithm.h"

#define tl_size_direct_tiles TL_TUNED(tl_size_direct_tiles)
#define tl_open_sources TL_TUNED(tl_open_sources)
#define tl_pack_sources TL_TUNED(tl_pack_sources)
#define tl_source_planes TL_TUNED(tl_source_planes)
#define tl_list_taps TL_TUNED(tl_list_taps)
#define tl_channel_block_planes TL_TUNED(tl_channel_block_planes)
#define tl_target_planes TL_TUNED(tl_target_planes)
#define tl_map_filters TL_TUNED(tl_map_filters)
#define tl_filter_planes TL_TUNED(tl_filter_planes)
#define tl_plan_direct_forward TL_TUNED(tl_plan_direct_forward)
#define tl_pack_direct_forward TL_TUNED(tl_pack_direct_forward)
#define tl_run_direct_forward TL_TUNED(tl_run_direct_forward)
#define tl_plan_direct_weight_grad TL_TUNED(tl_plan_direct_weight_grad)
#define tl_run_direct_weight_grad TL_TUNED(tl_run_direct_weight_grad)

enum { BLOCK_ROWS = 576 }; /* taps times units, in a block of the weight gradient */

typedef enum { TARGETS_IN_LANES, GROUPS_IN_LANES, SOURCES_IN_LANES } lane_use;

/* What the three passes share. tiling.h defines source and target. */
typedef struct {
    lane_use lanes;
    tl_image source, target;
    const tl_array *filters;
    int64_t groups, source_channels, target_channels;
    int64_t filter_source_step, filter_target_step, filter_group_step;
    int64_t channel_groups, units;
    tl_partition vectors; /* into channel blocks, which are computed at once */
    tl_conv_tiling tiling;
    bool is_flat; /* too few source channels to fill lanes: each is packed as plain elements */
    int64_t packed_step, accum_step; /* between planes */
    int64_t accum_channel_blocks;    /* unpacked together, since they interleave in the target */
    double cost;
} direct_conv;

/* Some vectors of one channel group. */
typedef struct {
    int64_t channel_group;
    tl_range vectors;
} channel_block;

/* The sources are packed in several parts, called packs: one for each group, or in `depthwise` one
 * for each block of groups. A pack serves all the channel blocks that read it. */
static inline int64_t count_packs(const direct_conv *d)
{
    return d->lanes == GROUPS_IN_LANES ? d->vectors.count : d->channel_groups;
}

static inline int64_t channel_blocks_per_pack(const direct_conv *d)
{
    return d->lanes == GROUPS_IN_LANES ? d->channel_groups : d->vectors.count;
}

static inline channel_block channel_block_at(const direct_conv *d, int64_t pack, int64_t index)
{
    bool is_by_groups = d->lanes == GROUPS_IN_LANES;
    return (channel_block){is_by_groups ? index : pack,
                           tl_take_range(d->vectors, is_by_groups ? &pack : &index)};
}

/* Elements for each pixel of a packed plane. */
static inline int64_t packed_unit(const direct_conv *d)
{
    return d->is_flat ? 1 : LANES;
}

static inline int64_t count_packed_planes(const direct_conv *d, int64_t units)
{
    if (d->lanes == GROUPS_IN_LANES)
        return units * d->vectors.size;
    return d->lanes == TARGETS_IN_LANES && !d->is_flat ? vectors_for(units) : units;
}

static inline int64_t accum_channel_block_step(const direct_conv *d)
{
    return d->vectors.size * d->accum_step;
}

/* Points a copy of a plan's description at the job's arrays. */
static inline void bind_direct(direct_conv *d, const tl_conv_job *job)
{
    d->source.data = tl_conv_source(&job->operands)->data;
    d->target.data = tl_conv_target(&job->operands)->data;
    d->filters = job->operands.w;
}

/* Sizes the spatial tiles for the cache, with `units` packed at once. Makes at least `wanted` of
 * them, unless they would be too small. */
void tl_size_direct_tiles(direct_conv *d, bool is_weight_grad, int64_t units, int64_t wanted);

/* Maps a spatial tile's sources, and clears their padding in `buffer`. */
void tl_open_sources(const direct_conv *d, const tl_spatial_tile *tile, int64_t units,
                     tl_runs *runs, real *buffer);

/* The sources that one call packs: all of them, or in `depthwise` channel `index` of each group. */
planes tl_source_planes(const direct_conv *d, int64_t pack, tl_range units, int64_t index);

/* Packs those sources that are not padding. */
void tl_pack_sources(const direct_conv *d, const tl_runs *runs, int64_t pack, tl_range units,
                     real *buffer);

/* The offset among the packed sources of each tap and unit. */
void tl_list_taps(const direct_conv *d, int64_t units, int64_t *offsets);

/* A channel block's channels in an array, such as the target or the bias, whose channels are `step`
 * apart.
 */
planes tl_channel_block_planes(const direct_conv *d, channel_block b, tl_address array,
                               int64_t step, real *buffer, int64_t plane_step);

/* The target's channels in `count` channel blocks from `b` on, and their planes in an accumulator.
 */
planes tl_target_planes(const direct_conv *d, channel_block b, int64_t count, real *accum);

/* The runs between filters and their packed planes, for a range of this many units. */
void tl_map_filters(const direct_conv *d, int64_t units, tl_runs *runs);

static inline int64_t max_filter_runs(const direct_conv *d, int64_t units)
{
    return tl_imax(units, d->tiling.taps * tl_divide_up(units, LANES));
}

/* One vector of a channel group in the filters, and its packed plane. */
planes tl_filter_planes(const direct_conv *d, int64_t channel_group, int64_t vector, tl_range units,
                        real *plane);

/* The steps of a tl_conv_algorithm. The estimate leaves a direct_conv at the start of the state. */
void tl_plan_direct_forward(tl_conv_plan *plan, const tl_conv_job *job);
tl_status tl_pack_direct_forward(const tl_conv_plan *plan, const tl_conv_job *job, void *packed,
                                 void *workspace);
tl_status tl_run_direct_forward(const tl_conv_plan *plan, const tl_conv_job *job,
                                const void *packed, void *workspace);
void tl_plan_direct_weight_grad(tl_conv_plan *plan, const tl_conv_job *job);
tl_status tl_run_direct_weight_grad(const tl_conv_plan *plan, const tl_conv_job *job,
                                    const void *packed, void *workspace);

#endif
