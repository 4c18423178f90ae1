/* What the passes of Winograd convolution share: geometry, the cost model, and the input transform.
 */
#include "cpu/conv/winograd.h"

#include "cpu/conv/algorithms.h"
#include "cpu/conv/winograd_screen.h"

/* Limits the product of the two dilations, which is the fewest patches in a spatial tile. */
enum { MAX_DILATION = 2048 / MAX_N };

/* The taps of each phase along an axis, or 0 if it does not suit. */
static int64_t taps_per_phase(const tl_conv *conv, int axis)
{
    int64_t taps = conv->kernel[axis], stride = conv->stride[axis], dilation = conv->dilation[axis];
    if (stride > MAX_STRIDE || taps <= stride || dilation > conv->output[axis] ||
        dilation > MAX_DILATION || (stride > 1 && dilation > 1))
        return 0;
    return tl_divide_up(taps, stride);
}

/* A result's rounding depends on its whole patch, not only on its own window. Tests of causal
 * models check that later inputs leave earlier outputs exactly unchanged, so one-dimensional
 * filters and deterministic mode are left to direct algorithms. */
static bool accepts(const tl_conv_job *job)
{
    const tl_conv *conv = job->operands.conv;
    if (tl_is_deterministic() || conv->stride[0] > 1 || conv->kernel[0] > MAX_DEPTH_TAPS ||
        (conv->kernel[0] > 1 && (conv->dilation[0] > 1 || conv->output[0] == 1)))
        return false;
    int64_t taps = taps_per_phase(conv, 1);
    return taps >= MIN_TAPS && taps <= MAX_TAPS && taps == taps_per_phase(conv, 2) &&
           conv->dilation[1] * conv->dilation[2] <= MAX_DILATION;
}

/* Makes each step of the axis one patch of every phase and of every offset within the dilation. */
static patch_axis describe_patches(winograd *w, const tl_conv *conv, int axis)
{
    int i = axis - 1;
    int64_t taps = taps_per_phase(conv, i);
    int64_t stride = conv->stride[i], dilation = conv->dilation[i], padding = conv->padding[i];
    patch_axis p = {conv->kernel[i],           taps,     stride,  dilation,
                    w->line_points + 1 - taps, dilation, dilation};
    int64_t first_source = -padding, first_target = 0;
    if (w->is_transposed) {
        p.target_step *= stride;
        first_source = padding / stride - (taps - 1) * dilation;
        first_target = -(padding % stride);
    } else {
        p.source_step *= stride;
    }
    tl_step_in_patches(&w->tiling, axis,
                       (tl_patching){first_source, p.outputs * p.source_step,
                                     w->line_points * p.source_step, first_target,
                                     p.outputs * p.target_step});
    return p;
}

/* Cycles, fitted to measurements: the GEMMs, the filter transform, packing with the input
 * transform, the output transform with unpacking, and the screen. */
static double estimate_cost(const winograd *w, tl_conv_pass pass)
{
    double patches = (double)w->patches, points = (double)w->patch_points;
    double sources = (double)(w->source_phases * vectors_for(w->source_channels));
    double targets = (double)(w->target_phases * vectors_for(w->target_channels));
    double rows = (double)count_filter_rows(w, w->source_channels);
    double outputs = (double)(w->rows.outputs * w->columns.outputs);
    /* With few rows, the weight gradient waits for its transformed targets. */
    double cost = pass == TL_CONV_WEIGHT_GRAD
                      ? microkernel_cost(fmax(rows, 4 * TILE_ROWS), targets * LANES, patches)
                      : microkernel_cost(patches, targets * LANES, rows + 2);
    double pack_cost = move_cost(w->source.channel_step, tl_pixel_step(&w->source));
    double store_cost = move_cost(w->target.channel_step, tl_pixel_step(&w->target));
    double overlap = w->depth_taps > 1 ? 1.4 : 1;
    /* A thread transforms a vector of filters, so with few of them the other threads wait. */
    double filter_cost = w->groups * vectors_for(w->target_channels) < 4 ? 20 : 4;
    double sharing = sharing_cost(w->groups, w->source_channels, w->source.channel_step) +
                     sharing_cost(w->groups, w->target_channels, w->target.channel_step);
    cost = 1.1 * points * cost + targets * rows * points * filter_cost +
           2 * patches * outputs * sharing +
           patches * sources * overlap * (3 * points + 1.4 * outputs * pack_cost) +
           patches * targets * (3 * points + outputs * store_cost);
    if (pass != TL_CONV_WEIGHT_GRAD) {
        cost += patches * (sources * overlap * 1.5 * outputs + 40 * (double)w->target_phases);
        /* Filters too large to share are transformed for each spatial tile, and pass through L3. */
        if (targets * rows * points >
            (double)tl_block_items(TL_BLOCK_WINOGRAD_FILTERS, sizeof(vec)))
            cost *= 1.5;
        /* Where a phase has one tap, its windows are single pixels, and many fail the screen. */
        if (w->is_transposed && tl_imin(w->rows.kernel - 2 * w->rows.phases,
                                        w->columns.kernel - 2 * w->columns.phases) < 0)
            cost *= 1.3;
    }
    return 5000 + (double)w->groups * cost;
}

static void describe(winograd *w, const tl_conv_job *job, int line_points)
{
    w->line_points = line_points;
    const tl_conv_operands *o = &job->operands;
    bool is_transposed = w->is_transposed = o->pass == TL_CONV_INPUT_GRAD;
    tl_image filters = tl_image_of(o->w);
    w->source = tl_image_of(tl_conv_source(o));
    w->target = tl_image_of(tl_conv_target(o));
    w->filters = o->w;
    w->groups = o->conv->groups;
    w->source_channels = is_transposed ? o->conv->out_channels : o->conv->in_channels;
    w->target_channels = is_transposed ? o->conv->in_channels : o->conv->out_channels;
    w->filter_source_step = is_transposed ? filters.step[0] : filters.channel_step;
    w->filter_target_step = is_transposed ? filters.channel_step : filters.step[0];
    w->filter_group_step = filters.step[0] * o->conv->out_channels;

    tl_describe_tiling(&w->tiling, o);
    w->rows = describe_patches(w, o->conv, ROWS);
    w->columns = describe_patches(w, o->conv, COLUMNS);
    int64_t phases = w->rows.phases * w->columns.phases;
    w->patch_points = (int64_t)line_points * line_points;
    w->source_phases = is_transposed ? 1 : phases;
    w->target_phases = is_transposed ? phases : 1;
    w->depth_taps = o->conv->kernel[0];
    w->padded_taps = phases * w->rows.taps * w->columns.taps;
    w->patches = 1;
    for (int i = 0; i < TL_TILE_AXES; i++)
        w->patches *= count_patches_along(w, i);
    w->cost = estimate_cost(w, o->pass);
}

/* Chooses n = 6 or n = 5, whichever costs less. */
static bool estimate(tl_conv_plan *plan, const tl_conv_job *job)
{
    if (!accepts(job))
        return false;
    winograd *w = (winograd *)plan->state;
    describe(w, job, MAX_N);
    if (w->rows.taps <= MAX_TAPS_WITHOUT_INFINITY) {
        winograd smaller;
        describe(&smaller, job, MAX_N - 1);
        if (smaller.cost < w->cost)
            *w = smaller;
    }
    /* In inference its rival is `nhwc`, which moves no data, and is nearer to its estimate. */
    plan->cost = w->cost * (job->is_inference && w->source.channel_step == 1 ? 1.4 : 1);
    return true;
}

/* NHWC channels move a few cache lines at a time. */
static int64_t planes_at_once(const tl_image *image, int64_t channels)
{
    return tl_imin(vectors_for(channels), image->channel_step == 1 ? 256 / sizeof(vec) : 1);
}

void tl_size_winograd_tiles(winograd *w, int64_t patches, int64_t channels, bool wants_panels)
{
    const tl_axis *axes = w->tiling.axes;
    int64_t pixels = w->target_phases * w->rows.outputs * w->columns.outputs;
    tl_shrink_tiles(&w->tiling, INT64_MAX, patches * pixels);
    int64_t in_slice = axes[0].steps.size * axes[ROWS].steps.size * w->rows.dilation *
                       axes[COLUMNS].steps.size * w->columns.dilation;
    w->tile_patches = in_slice * axes[DEPTH].steps.size;
    w->source_patches = w->tile_patches + in_slice * (w->depth_taps - 1);
    w->packed_planes = planes_at_once(&w->source, channels);
    w->target_planes = planes_at_once(&w->target, w->target_channels);
    /* The screen reads whole vectors of pixels, and slides windows past the end of a row. */
    w->packed_step = staggered(tl_round_up(w->tiling.packed_pixels, LANES) * LANES);
    w->map_step =
        staggered(w->tiling.packed_pixels + w->columns.kernel * w->columns.dilation + 2 * LANES);
    w->target_plane_step = staggered(w->tiling.target_pixels * LANES);
    bool has_panels = wants_panels && w->depth_taps == 1;
    w->panel_patches = has_panels ? TILE_ROWS : w->source_patches;
    w->source_plane_step = has_panels ? TILE_ROWS * LANES : staggered(w->source_patches * LANES);
    w->source_panel_step = w->source_phases * vectors_for(channels) * w->source_plane_step;
    w->source_point_step =
        staggered(tl_divide_up(w->source_patches, w->panel_patches) * w->source_panel_step);
}

tile_space tl_reserve_tile_space(const winograd *w, int64_t channels, size_t *bytes)
{
    tile_space space;
    space.packed_input = tl_reserve(bytes, w->packed_planes * w->packed_step, sizeof(real));
    space.packed_target = tl_reserve(bytes, w->target_planes * w->target_plane_step, sizeof(real));
    space.sources = tl_reserve(bytes, w->patch_points * w->source_point_step, sizeof(real));
    space.offsets =
        tl_reserve(bytes, 3 * w->source_patches + count_filter_rows(w, channels), sizeof(int64_t));
    space.source_runs = tl_reserve(bytes, tl_max_source_runs(&w->tiling), sizeof(tl_run));
    space.target_runs = tl_reserve(bytes, tl_max_target_runs(&w->tiling), sizeof(tl_run));
    space.lane_magnitudes = tl_reserve(bytes, 2 * w->packed_step, sizeof(real));
    space.maps = tl_reserve(bytes, SPATIAL_TILE_MAPS * w->map_step, sizeof(real));
    return space;
}

/* Whether the patches at a step of the spatial tile have their last outputs outside the image. In
 * 3-D none count as such, since each slice must repeat the order of the first. */
static bool is_short(const winograd *w, const tl_spatial_tile *tile, int number, int64_t step)
{
    const tl_axis *axis = &w->tiling.axes[number];
    const patch_axis *p = number == ROWS ? &w->rows : &w->columns;
    int64_t first = axis->first_target + (tile->steps[number].first + step) * axis->target_stride;
    return w->line_points == MAX_N && w->depth_taps == 1 && tile->steps[DEPTH].count == 1 &&
           first + (p->outputs - 1) * p->target_step >= axis->targets;
}

/* The steps of the spatial tile whose patches are short, or those whose patches are not. */
static tl_range steps_of_kind(const winograd *w, const tl_spatial_tile *tile, int number,
                              bool are_short)
{
    int64_t count = tile->steps[number].count, full = count - is_short(w, tile, number, count - 1);
    return are_short ? (tl_range){full, count - full} : (tl_range){0, full};
}

/* The first pixel of each patch, in the order [slice][kind][image][row][column]. Fills `kind_ends`,
 * and returns the count of patches. */
static int64_t list_patches(const winograd *w, const tl_spatial_tile *tile, bool of_sources,
                            int64_t *at, int64_t kind_ends[PATCH_KINDS])
{
    int64_t pitch[TL_TILE_AXES], stride[TL_TILE_AXES], count = 0;
    for (int i = 0; i < TL_TILE_AXES; i++) {
        const tl_axis *axis = &w->tiling.axes[i];
        pitch[i] = (of_sources ? axis->packed_pitch : axis->target_pitch) * LANES;
        stride[i] = pitch[i] * (of_sources ? axis->source_stride : axis->target_stride);
    }
    for (int kind = 0; kind < PATCH_KINDS; kind++) {
        tl_range rows = steps_of_kind(w, tile, ROWS, kind == SHORT_ROWS || kind == SHORT_BOTH);
        tl_range columns =
            steps_of_kind(w, tile, COLUMNS, kind == SHORT_COLUMNS || kind == SHORT_BOTH);
        for (int64_t n = 0; n < tile->steps[0].count; n++)
            for (int64_t h = rows.first; h < rows.first + rows.count; h++)
                for (int64_t h_offset = 0; h_offset < w->rows.dilation; h_offset++)
                    for (int64_t x = columns.first; x < columns.first + columns.count; x++) {
                        int64_t first = n * stride[0] + h * stride[ROWS] + h_offset * pitch[ROWS] +
                                        x * stride[COLUMNS];
                        fill_offsets(at + count, w->columns.dilation, first, pitch[COLUMNS]);
                        count += w->columns.dilation;
                    }
        kind_ends[kind] = count;
    }
    int64_t slices = tile->steps[DEPTH].count + (of_sources ? w->depth_taps - 1 : 0);
    for (int64_t i = count; i < slices * count; i++)
        at[i] = at[i - count] + pitch[DEPTH];
    return slices * count;
}

winograd_tile tl_open_winograd_tile(const winograd *w, int64_t index, const tile_space *space,
                                    char *local)
{
    tl_spatial_tile place = tl_take_tile(&w->tiling, &index);
    int64_t *offsets = (int64_t *)(local + space->offsets);
    winograd_tile tile = {
        .place = place,
        .lane_magnitudes = (real *)(local + space->lane_magnitudes),
        .source_runs = {(tl_run *)(local + space->source_runs)},
        .target_runs = {(tl_run *)(local + space->target_runs)},
        .packed_input = (real *)(local + space->packed_input),
        .packed_target = (real *)(local + space->packed_target),
        .sources = (real *)(local + space->sources),
        .source_at = offsets,
        .target_at = offsets + w->source_patches,
        .patch_offsets = offsets + 2 * w->source_patches,
        .channel_offsets = offsets + 3 * w->source_patches,
    };
    for (int i = 0; i < SPATIAL_TILE_MAPS; i++)
        tile.maps[i] = (real *)(local + space->maps) + i * w->map_step;
    tile.packed_pixels = 1;
    for (int i = 0; i < TL_TILE_AXES; i++) {
        const tl_axis *axis = &w->tiling.axes[i];
        tile.packed_pixels +=
            ((place.steps[i].count - 1) * axis->source_stride + axis->spread) * axis->packed_pitch;
    }
    tile.has_padding = tl_map_sources(&tile.source_runs, &w->tiling, &place, &w->source, LANES);
    tile.is_partial = tl_map_targets(&tile.target_runs, &w->tiling, &place, &w->target, LANES);
    tile.source_patches = list_patches(w, &place, true, tile.source_at, tile.kind_ends);
    tile.patches = list_patches(w, &place, false, tile.target_at, tile.kind_ends);
    tile.slice_patches = tile.patches / place.steps[DEPTH].count;
    for (int64_t i = 0, panel = 0; i < tile.source_patches; i += w->panel_patches, panel++)
        fill_offsets(tile.patch_offsets + i, tl_imin(w->panel_patches, tile.source_patches - i),
                     panel * w->source_panel_step, LANES);
    return tile;
}

/* Patches whose pixels are these steps apart along the rows and the columns. */
static patch_list patches_of(const winograd *w, real *first, int64_t row_step, int64_t column_step)
{
    return (patch_list){
        .taps = (int)w->rows.taps,
        .line_points = w->line_points,
        .patches = first,
        .row_step = row_step,
        .column_step = column_step,
    };
}

static int64_t phase_offset(const winograd *w, int64_t phase, int64_t row_pitch)
{
    return (phase / w->columns.phases * row_pitch + phase % w->columns.phases) * LANES;
}

/* Fills `channel_offsets`: for each row of the transformed filters, where its sources start within
 * one point of V. */
static void list_channels(const winograd *w, const winograd_tile *tile, int64_t channels)
{
    int64_t *offset = tile->channel_offsets, taps = w->depth_taps;
    for (int64_t phase = 0; phase < w->source_phases; phase++)
        for (int64_t c = 0; c < channels; c++) {
            int64_t plane = phase * vectors_for(channels) + c / LANES;
            for (int64_t tap = 0; tap < taps; tap++) {
                int64_t slice = w->is_transposed ? taps - 1 - tap : tap;
                *offset++ =
                    plane * w->source_plane_step + slice * tile->slice_patches * LANES + c % LANES;
            }
        }
}

void tl_transform_tile(const winograd *w, const winograd_tile *tile, int64_t group,
                       tl_range channels, plane_visitor *visit, void *context)
{
    int64_t step = w->source.channel_step, pitch = w->tiling.axes[ROWS].packed_pitch;
    tl_address first =
        tl_image_address(&w->source, (group * w->source_channels + channels.first) * step);
    if (tile->has_padding)
        tl_clear_gaps(&tile->source_runs, tile->packed_input, w->tiling.packed_pixels * LANES,
                      w->packed_planes, w->packed_step);
    patch_list list =
        patches_of(w, NULL, w->rows.source_step * pitch * LANES, w->columns.source_step * LANES);
    list.count = tile->source_patches;
    list.at = tile->source_at;
    list.points_at = tile->patch_offsets;
    list.point_step = w->source_point_step;
    int64_t vectors = vectors_for(channels.count);
    for (int64_t vector = 0; vector < vectors; vector++) {
        int64_t plane = vector % w->packed_planes, c = vector * LANES;
        if (plane == 0) {
            int64_t count = tl_imin(w->packed_planes * LANES, channels.count - c);
            tl_pack_planes(&tile->source_runs, (planes){tl_advance(first, c * step), count, step,
                                                        tile->packed_input, w->packed_step});
        }
        for (int64_t phase = 0; phase < w->source_phases; phase++) {
            list.patches =
                tile->packed_input + plane * w->packed_step + phase_offset(w, phase, pitch);
            list.points = tile->sources + (phase * vectors + vector) * w->source_plane_step;
            tl_transform_sources(&list);
        }
        if (visit)
            visit(w, tile, tile->packed_input + plane * w->packed_step, vector, context);
    }
    list_channels(w, tile, channels.count);
}

patch_list tl_target_patches(const winograd *w, const winograd_tile *tile, int64_t plane,
                             int64_t phase, real *points, int64_t point_step)
{
    int64_t pitch = w->tiling.axes[ROWS].target_pitch;
    patch_list list = patches_of(
        w, tile->packed_target + plane * w->target_plane_step + phase_offset(w, phase, pitch),
        w->rows.target_step * pitch * LANES, w->columns.target_step * LANES);
    list.count = tile->patches;
    list.at = tile->target_at;
    list.points = points;
    list.point_step = point_step;
    return list;
}

void tl_map_padded_filters(const winograd *w, int64_t channels, tl_runs *runs)
{
    tl_image filters = tl_image_of(w->filters);
    filters.size[0] = channels;
    filters.step[0] = w->filter_source_step;
    int64_t size = w->padded_taps * LANES;
    int64_t pitches[] = {w->depth_taps * size, size, w->columns.taps * w->columns.phases * LANES,
                         LANES};
    tl_map_image(runs, &filters, pitches);
}

planes tl_winograd_filter_planes(const winograd *w, int64_t group, int64_t vector, int64_t channel,
                                 real *padded)
{
    int64_t lane = vector * LANES, step = w->filter_target_step;
    tl_address first = tl_address_in(w->filters, group * w->filter_group_step + lane * step +
                                                     channel * w->filter_source_step);
    return (planes){first, tl_imin(LANES, w->target_channels - lane), step, padded};
}

patch_list tl_filter_patches(const winograd *w, real *padded, const int64_t *at, int64_t channels,
                             int64_t phase, real *points, int64_t point_step)
{
    int64_t pitch = w->columns.taps * w->columns.phases, direction = w->is_transposed ? -1 : 1;
    int64_t row_step = w->rows.phases * pitch * LANES, column_step = w->columns.phases * LANES;
    real *first = padded + phase_offset(w, phase, pitch);
    if (w->is_transposed)
        first += (w->rows.taps - 1) * row_step + (w->columns.taps - 1) * column_step;
    patch_list list = patches_of(w, first, direction * row_step, direction * column_step);
    list.count = channels * w->depth_taps;
    list.at = at;
    list.points = points;
    list.point_step = point_step;
    return list;
}

static void make_plan(tl_conv_plan *plan, const tl_conv_job *job)
{
    if (job->operands.pass == TL_CONV_WEIGHT_GRAD)
        tl_plan_winograd_weight_grad(plan, job);
    else
        tl_plan_winograd_forward(plan, job);
}

static tl_status run(const tl_conv_plan *plan, const tl_conv_job *job, const void *packed,
                     void *workspace)
{
    return job->operands.pass == TL_CONV_WEIGHT_GRAD
               ? tl_run_winograd_weight_grad(plan, job, packed, workspace)
               : tl_run_winograd_forward(plan, job, packed, workspace);
}

const tl_conv_algorithm TL_TUNED(tl_winograd_conv) = {
    "winograd", estimate, make_plan, tl_pack_winograd_forward, run, .takes_half = true};
