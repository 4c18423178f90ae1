/* What the passes of direct convolution share: the cost model, tile sizes, and packing. */
#include "cpu/conv/direct.h"

#include "cpu/conv/algorithms.h"
#include "cpu/conv/sliding.h"
#include "cpu/gemm/quads.h"

enum {
    /* Each spatial tile reads all the filters, which this many pixels repay. */
    MIN_PIXELS = 96,
    MIN_SHARED_PIXELS = 24, /* when threads would otherwise be idle */
    CHANNEL_BLOCK_CHANNELS = 128,
};

static bool is_nhwc(const tl_image *image)
{
    return tl_iabs(image->channel_step) < tl_iabs(tl_pixel_step(image));
}

/* Whether the channels of each NHWC group are packed together, as members (pack.h). */
static bool has_members(const direct_conv *d, const tl_image *image, int64_t channels)
{
    return d->lanes == GROUPS_IN_LANES && image->channel_step == 1 && channels >= QUAD;
}

static int64_t channel_block_vectors(const direct_conv *d)
{
    if (d->lanes != GROUPS_IN_LANES)
        return d->lanes == SOURCES_IN_LANES ? 4
                                            : tl_imax(CHANNEL_BLOCK_CHANNELS / LANES, TILE_VECTORS);
    /* Enough groups that a spatial tile is read in long contiguous pieces. */
    if (is_nhwc(&d->source))
        return tl_imax(2 * CHANNEL_BLOCK_CHANNELS / LANES / d->units, 1);
    return tl_imax(tl_block_items(TL_BLOCK_LANEWISE_TILE, sizeof(vec)) / 4 /
                       (tl_count_pixels(&d->source) / d->source.size[0]) / d->units,
                   1);
}

/* Cycles for a lanewise multiply-add, which is bound by loads: more if the filters outgrow L1, or
 * if the sliding-window kernel does not apply. */
static double lanewise_cost(const direct_conv *d, tl_conv_pass pass, double depth)
{
    const tl_axis *row = &d->tiling.axes[TL_TILE_AXES - 1];
    bool slides = pass != TL_CONV_WEIGHT_GRAD && row->dilation == 1 &&
                  row->steps.total >= SHORT_TILE && row->source_stride * row->target_stride <= 2;
    return 0.65 + (depth > 256 ? 0.2 : 0) + (slides ? 0 : 0.2);
}

static double estimate_cost(const direct_conv *d, tl_conv_pass pass)
{
    double steps = 1, targets = 1, sources = 1;
    for (int i = 0; i < TL_TILE_AXES; i++) {
        const tl_axis *axis = &d->tiling.axes[i];
        steps *= (double)axis->steps.total;
        targets *= (double)axis->targets;
        sources *=
            fmin((double)d->source.size[i], (double)axis->steps.total * (double)axis->taps * 2);
    }
    double channel_groups = (double)d->channel_groups, vectors = (double)d->vectors.total;
    double depth = (double)d->tiling.taps * (double)d->units;
    bool is_by_groups = d->lanes == GROUPS_IN_LANES;
    double cost = d->lanes != TARGETS_IN_LANES
                      ? lanewise_cost(d, pass, depth) * vectors * (steps * depth + 2 * targets)
                  : pass == TL_CONV_WEIGHT_GRAD ? microkernel_cost(depth, vectors * LANES, steps)
                                                : microkernel_cost(steps, vectors * LANES, depth);

    int64_t source_step = d->source.channel_step * (is_by_groups ? d->source_channels : 1);
    int64_t target_step = d->target.channel_step * (is_by_groups ? d->target_channels : 1);
    int64_t source_item =
        has_members(d, &d->source, d->source_channels) ? 1 : tl_pixel_step(&d->source);
    int64_t target_item = d->accum_channel_blocks > 1 ? 1 : tl_pixel_step(&d->target);
    double packed_input = (double)count_packed_planes(d, d->units) * (double)count_packs(d);
    double pack_cost = d->is_flat ? 0.5 : move_cost(source_step, source_item);
    double store_cost = d->lanes == SOURCES_IN_LANES ? 3
                        : target_step == 1           ? 1
                                                     : move_cost(target_step, target_item);
    if (pass == TL_CONV_WEIGHT_GRAD && d->lanes == TARGETS_IN_LANES) {
        /* Each block of the filters packs its sources and its targets again. */
        pack_cost *= (double)d->vectors.count;
        store_cost = move_cost(target_step, target_item) * ceil(depth / BLOCK_ROWS);
    }
    cost += vectors * (targets * store_cost + depth * LANES);
    if (!is_by_groups)
        cost += sources * sharing_cost(d->groups, d->source_channels, source_step) +
                targets * sharing_cost(d->groups, d->target_channels, target_step);
    if (d->lanes != TARGETS_IN_LANES)
        pack_cost *= 1.5; /* smaller spatial tiles have more halo */
    return 3000 + channel_groups * cost + packed_input * sources * pack_cost;
}

/* Leaves the image as one spatial tile. */
static void describe(direct_conv *d, const tl_conv_job *job, lane_use lanes)
{
    const tl_conv_operands *o = &job->operands;
    bool is_transposed = o->pass == TL_CONV_INPUT_GRAD;
    int64_t out_step = o->w->shape[0] > 1 ? o->w->strides[0] : 0;
    int64_t in_step = o->w->shape[1] > 1 ? o->w->strides[1] : 0;
    d->lanes = lanes;
    d->source = tl_image_of(tl_conv_source(o));
    d->target = tl_image_of(tl_conv_target(o));
    d->filters = o->w;
    d->groups = o->conv->groups;
    d->source_channels = is_transposed ? o->conv->out_channels : o->conv->in_channels;
    d->target_channels = is_transposed ? o->conv->in_channels : o->conv->out_channels;
    d->filter_source_step = is_transposed ? out_step : in_step;
    d->filter_target_step = is_transposed ? in_step : out_step;
    d->filter_group_step = out_step * o->conv->out_channels;
    d->channel_groups = lanes == GROUPS_IN_LANES ? d->target_channels : d->groups;
    d->units = lanes == SOURCES_IN_LANES ? vectors_for(d->source_channels) : d->source_channels;
    int64_t vectors = lanes == SOURCES_IN_LANES
                          ? d->target_channels
                          : vectors_for(lanes == GROUPS_IN_LANES ? d->groups : d->target_channels);
    d->vectors = tl_partition_evenly(vectors, channel_block_vectors(d),
                                     lanes == TARGETS_IN_LANES ? TILE_VECTORS : 1);
    d->is_flat = lanes == TARGETS_IN_LANES && d->source_channels <= LANES / 2;
    d->accum_channel_blocks =
        has_members(d, &d->target, d->target_channels) ? d->target_channels : 1;
    tl_describe_tiling(&d->tiling, o);
    d->cost = estimate_cost(d, o->pass);
}

static tl_block tile_budget(const direct_conv *d, bool is_weight_grad)
{
    if (d->lanes == TARGETS_IN_LANES)
        return is_weight_grad ? TL_BLOCK_DIRECT_WEIGHT_GRAD_TILE : TL_BLOCK_DIRECT_TILE;
    return d->lanes == GROUPS_IN_LANES && is_nhwc(&d->source) ? TL_BLOCK_DEPTHWISE_NHWC_TILE
                                                              : TL_BLOCK_LANEWISE_TILE;
}

void tl_size_direct_tiles(direct_conv *d, bool is_weight_grad, int64_t units, int64_t wanted)
{
    tl_conv_tiling *tiling = &d->tiling;
    int64_t room = tl_block_items(tile_budget(d, is_weight_grad), sizeof(vec));
    int64_t packed_input = room * LANES / packed_unit(d) / count_packed_planes(d, units);
    int64_t targets = tl_imin(room / (d->accum_channel_blocks * d->vectors.size), 2048);
    int64_t phases =
        tiling->axes[1].phases.size * tiling->axes[2].phases.size * tiling->axes[3].phases.size;
    int64_t shared = tl_imax(tiling->target_pixels / wanted, MIN_SHARED_PIXELS * phases);
    int64_t min_pixels = d->lanes == TARGETS_IN_LANES ? MIN_PIXELS : MIN_SHARED_PIXELS;

    /* The minimum count of pixels overrides both cache limits. */
    tl_conv_tiling smallest = *tiling;
    tl_shrink_tiles(&smallest, INT64_MAX, tl_imin(min_pixels * phases, shared));
    tl_shrink_tiles(tiling, packed_input, tl_imin(targets, shared));
    if (tiling->target_pixels < smallest.target_pixels)
        *tiling = smallest;
    d->packed_step = staggered(tiling->packed_pixels * packed_unit(d));
    d->accum_step = staggered(tiling->target_pixels * LANES);
}

/* The source channels of a range of units. */
static tl_range channels_of(const direct_conv *d, tl_range units)
{
    if (d->lanes != SOURCES_IN_LANES)
        return units;
    int64_t first = units.first * LANES;
    return (tl_range){first, tl_imin(units.count * LANES, d->source_channels - first)};
}

planes tl_source_planes(const direct_conv *d, int64_t pack, tl_range units, int64_t index)
{
    tl_range channels = channels_of(d, units);
    int64_t step = d->source.channel_step, group_step = step * d->source_channels;
    tl_address first = tl_image_address(&d->source, (channels.first + index) * step);
    if (d->lanes != GROUPS_IN_LANES)
        return (planes){tl_advance(first, pack * group_step), channels.count, step, NULL,
                        d->packed_step};
    int64_t group = pack * d->vectors.size * LANES;
    int64_t groups = tl_imin(d->vectors.size * LANES, d->groups - group);
    return (planes){tl_advance(first, group * group_step), groups, group_step, NULL,
                    d->packed_step};
}

void tl_open_sources(const direct_conv *d, const tl_spatial_tile *tile, int64_t units,
                     tl_runs *runs, real *buffer)
{
    if (!tl_map_sources(runs, &d->tiling, tile, &d->source, packed_unit(d)))
        return;
    int64_t count = count_packed_planes(d, units);
    if (d->is_flat)
        memset(buffer, 0, (size_t)(count * d->packed_step) * sizeof *buffer);
    else
        tl_clear_gaps(runs, buffer, d->tiling.packed_pixels * LANES, count, d->packed_step);
}

void tl_pack_sources(const direct_conv *d, const tl_runs *runs, int64_t pack, tl_range units,
                     real *buffer)
{
    int64_t members = has_members(d, &d->source, units.count) ? units.count : 1;
    for (int64_t i = 0; i < (d->lanes == GROUPS_IN_LANES ? units.count : 1); i += members) {
        planes p = tl_source_planes(d, pack, units, i);
        p.members = members;
        p.member_step = d->vectors.size * d->packed_step;
        p.buffer = buffer + i * p.member_step;
        (d->is_flat ? tl_pack_elements : tl_pack_planes)(runs, p);
    }
}

void tl_list_taps(const direct_conv *d, int64_t units, int64_t *offsets)
{
    for (int64_t i = 0; i < d->tiling.taps; i++) {
        tl_tap tap = tl_tap_at(&d->tiling, i);
        int64_t *list = offsets + tap.number * units, first = tap.packed_input * packed_unit(d);
        if (d->lanes == TARGETS_IN_LANES && !d->is_flat)
            fill_lane_offsets(list, units, first, d->packed_step);
        else
            fill_offsets(list, units, first, count_packed_planes(d, 1) * d->packed_step);
    }
}

planes tl_channel_block_planes(const direct_conv *d, channel_block b, tl_address array,
                               int64_t step, real *buffer, int64_t plane_step)
{
    bool is_by_groups = d->lanes == GROUPS_IN_LANES;
    int64_t group_step = step * d->target_channels, lane_step = is_by_groups ? group_step : step;
    int64_t width = d->lanes == SOURCES_IN_LANES ? 1 : LANES, first = b.vectors.first * width;
    int64_t left = (is_by_groups ? d->groups : d->target_channels) - first;
    tl_address start =
        tl_advance(array, b.channel_group * (is_by_groups ? step : group_step) + first * lane_step);
    return (planes){start, tl_imin(b.vectors.count * width, left), lane_step, buffer, plane_step};
}

planes tl_target_planes(const direct_conv *d, channel_block b, int64_t count, real *accum)
{
    planes p = tl_channel_block_planes(d, b, tl_image_address(&d->target, 0),
                                       d->target.channel_step, accum, d->accum_step);
    p.members = count;
    p.member_step = accum_channel_block_step(d);
    return p;
}

static bool taps_are_one_run(const direct_conv *d)
{
    int64_t expected = 1;
    for (int i = TL_TILE_AXES - 1; i > 0; i--) {
        const tl_axis *axis = &d->tiling.axes[i];
        if (axis->taps > 1 && (axis->period > 1 || d->filters->strides[1 + i] != expected))
            return false;
        expected *= axis->taps;
    }
    return expected > 1;
}

void tl_map_filters(const direct_conv *d, int64_t units, tl_runs *runs)
{
    int64_t taps = d->tiling.taps, step = d->filter_source_step;
    int64_t channels = d->lanes == SOURCES_IN_LANES ? 1 : units;
    if (taps_are_one_run(d)) {
        *runs = (tl_runs){runs->items, channels, 1, units * LANES};
        for (int64_t c = 0; c < channels; c++)
            runs->items[c] = (tl_run){c * step, c * LANES, taps};
        return;
    }
    /* Channels that lie apart go a few at a time, so that all their taps are read while cached. */
    tl_partition partition =
        tl_partition_evenly(channels, step == 1 || taps == 1 ? channels : LANES, 1);
    *runs = (tl_runs){runs->items, partition.count * taps, step, LANES};
    for (int64_t i = 0; i < taps; i++) {
        tl_tap tap = tl_tap_at(&d->tiling, i);
        int64_t offset = 0;
        for (int axis = 1; axis < TL_TILE_AXES; axis++)
            offset += tap.index[axis] * d->filters->strides[1 + axis];
        for (int64_t range = 0, c = 0; range < partition.count; range++, c += partition.size)
            runs->items[range * taps + i] =
                (tl_run){offset + c * step, (tap.number * units + c) * LANES,
                         tl_imin(partition.size, channels - c)};
    }
}

planes tl_filter_planes(const direct_conv *d, int64_t channel_group, int64_t vector, tl_range units,
                        real *plane)
{
    tl_range channels = channels_of(d, units);
    int64_t group_step = d->filter_group_step, target_step = d->filter_target_step;
    tl_address first = tl_address_in(d->filters, channels.first * d->filter_source_step);
    int64_t lane = vector * LANES;
    switch (d->lanes) {
    case TARGETS_IN_LANES:
        return (planes){tl_advance(first, channel_group * group_step + lane * target_step),
                        tl_imin(LANES, d->target_channels - lane), target_step, plane};
    case GROUPS_IN_LANES:
        return (planes){tl_advance(first, lane * group_step + channel_group * target_step),
                        tl_imin(LANES, d->groups - lane), group_step, plane};
    default:
        return (planes){tl_advance(first, channel_group * group_step + vector * target_step),
                        channels.count, d->filter_source_step, plane, LANES};
    }
}

static bool estimate_with(tl_conv_plan *plan, const tl_conv_job *job, lane_use lanes)
{
    direct_conv *d = (direct_conv *)plan->state;
    describe(d, job, lanes);
    plan->cost = d->cost;
    return true;
}

static bool estimate_gemm(tl_conv_plan *plan, const tl_conv_job *job)
{
    return estimate_with(plan, job, TARGETS_IN_LANES);
}

static bool estimate_depthwise(tl_conv_plan *plan, const tl_conv_job *job)
{
    const tl_conv *conv = job->operands.conv;
    return conv->groups > 1 && conv->in_channels <= 16 && conv->out_channels <= 16 &&
           estimate_with(plan, job, GROUPS_IN_LANES);
}

static bool estimate_narrow(tl_conv_plan *plan, const tl_conv_job *job)
{
    const tl_conv *conv = job->operands.conv;
    int64_t targets =
        job->operands.pass == TL_CONV_INPUT_GRAD ? conv->in_channels : conv->out_channels;
    return targets < 16 && estimate_with(plan, job, SOURCES_IN_LANES);
}

static void make_plan(tl_conv_plan *plan, const tl_conv_job *job)
{
    if (job->operands.pass == TL_CONV_WEIGHT_GRAD)
        tl_plan_direct_weight_grad(plan, job);
    else
        tl_plan_direct_forward(plan, job);
}

static tl_status run(const tl_conv_plan *plan, const tl_conv_job *job, const void *packed,
                     void *workspace)
{
    return job->operands.pass == TL_CONV_WEIGHT_GRAD
               ? tl_run_direct_weight_grad(plan, job, packed, workspace)
               : tl_run_direct_forward(plan, job, packed, workspace);
}

const tl_conv_algorithm TL_TUNED(tl_gemm_conv) = {
    "gemm", estimate_gemm, make_plan, tl_pack_direct_forward, run, .takes_half = true};
const tl_conv_algorithm TL_TUNED(tl_depthwise_conv) = {
    "depthwise", estimate_depthwise, make_plan, tl_pack_direct_forward, run, .takes_half = true};
const tl_conv_algorithm TL_TUNED(tl_narrow_conv) = {
    "narrow", estimate_narrow, make_plan, tl_pack_direct_forward, run, .takes_half = true};
