/* The forward pass and the input gradient of direct convolution.
 *
 * The filters are packed once. A task stages a box and, for each phase, multiplies its pixels by
 * its taps. Results go straight to a target whose lanes are neighbours, else through a tile. */
#include "cpu/conv/direct.h"
#include "cpu/conv/sliding.h"

typedef struct {
    direct_conv d;
    const tl_array *bias;
    tl_cut stagings, bands; /* into tasks */
    bool writes_directly, streams;
    int64_t depth;       /* items in a plane of filters; the bias is one more */
    int64_t filter_step; /* between those planes */
    real *filters;
    int64_t *taps;
    tl_runs filter_runs;
    char *threads;
    size_t thread_bytes, staged_at, tile_at, pixels_at, source_runs_at, target_runs_at;
} image_pass;

static real *filter_plane(const image_pass *pass, int64_t sheet, int64_t vector)
{
    return pass->filters + (sheet * pass->d.vectors.total + vector) * pass->filter_step;
}

static void pack_filters(void *context, int64_t begin, int64_t end, int thread)
{
    const image_pass *pass = context;
    const direct_conv *d = &pass->d;
    for (int64_t i = begin; i < end; i++) {
        band b = {i / d->vectors.total, {i % d->vectors.total, 1}};
        real *plane = filter_plane(pass, b.sheet, b.vectors.first);
        planes filters =
            tl_filter_planes(d, b.sheet, b.vectors.first, (tl_piece){0, d->units}, plane);
        tl_gather_planes(&pass->filter_runs, filters);
        if (pass->bias) {
            int64_t step = pass->bias->numel > 1 ? pass->bias->strides[0] : 0;
            planes bias =
                tl_band_planes(d, b, pass->bias->data, step, plane + pass->depth * LANES, 0);
            tl_gather_planes(&(tl_runs){&(tl_run){0, 0, 1}, 1}, bias);
        }
    }
}

/* What a task knows of its box. */
typedef struct {
    real *staged, *tile;
    int64_t *source_pixels, *target_pixels;
    tl_runs target_runs;
    int phase_count;
    tl_phase phases[TL_MOST_PHASES];
} box_state;

static void multiply_band(const image_pass *pass, const box_state *box, band b, planes target)
{
    const direct_conv *d = &pass->d;
    const real *filters = filter_plane(pass, b.sheet, b.vectors.first);
    bool is_direct = pass->writes_directly;
    product p = {
        .columns = is_direct ? target.channels : b.vectors.count * LANES,
        .a = box->staged,
        .is_lanewise = d->lanes != TARGETS_IN_LANES,
        .a_vector_step = d->lanes == GROUPS_IN_LANES ? d->staged_step : 0,
        .b_depth_step = LANES,
        .b_vector_step = pass->filter_step,
        .c = is_direct ? target.array : target.buffer,
        .c_vector_step = is_direct ? LANES : d->tile_step,
        .addend = pass->bias ? filters + pass->depth * LANES : NULL,
        .addend_vector_step = pass->filter_step,
        .streams = pass->streams && is_direct,
    };
    const tl_axis *row = &d->boxes.axes[TL_BOX_AXES - 1];
    bool may_slide = p.is_lanewise && row->dilation == 1 && !row->is_unrolled;
    for (const tl_phase *phase = box->phases; phase < box->phases + box->phase_count; phase++) {
        p.rows = phase->pixels.count;
        p.a_rows = box->source_pixels + phase->pixels.first;
        p.c_rows = box->target_pixels + phase->pixels.first;
        p.depth = phase->taps.count * d->units;
        p.a_depth = pass->taps + phase->taps.first * d->units;
        p.b = filters + phase->taps.first * d->units * LANES;
        sliding_rows rows = {phase->row_pixels, row->source_stride, phase->row_taps, d->units,
                             row->is_transposed};
        if (!may_slide || !tl_multiply_sliding(&p, rows))
            tl_multiply_tiles(&p);
    }
}

/* Makes some bands that share the tile, and stores them. */
static void make_bands(const image_pass *pass, const box_state *box, int64_t staging,
                       tl_piece bands)
{
    const direct_conv *d = &pass->d;
    for (int64_t i = 0; i < bands.count; i++) {
        band b = band_at(d, staging, bands.first + i);
        multiply_band(pass, box, b, tl_target_planes(d, b, 1, box->tile + i * tile_band_step(d)));
    }
    planes target = tl_target_planes(d, band_at(d, staging, bands.first), bands.count, box->tile);
    if (d->lanes == SOURCES_IN_LANES)
        tl_scatter_sums(&box->target_runs, target);
    else if (!pass->writes_directly)
        (pass->streams ? tl_stream_planes : tl_scatter_planes)(&box->target_runs, target);
}

static void make_box(void *context, int64_t task, int64_t next, int thread)
{
    const image_pass *pass = context;
    const direct_conv *d = &pass->d;
    tl_piece bands = tl_take_piece(pass->bands, &task);
    tl_piece stagings = tl_take_piece(pass->stagings, &task);
    tl_conv_box box = tl_take_box(&d->boxes, &task);

    char *own = pass->threads + (size_t)thread * pass->thread_bytes;
    box_state state;
    state.staged = (real *)(own + pass->staged_at);
    state.tile = (real *)(own + pass->tile_at);
    state.source_pixels = (int64_t *)(own + pass->pixels_at);
    state.target_pixels = state.source_pixels + d->boxes.target_pixels;
    state.target_runs.items = (tl_run *)(own + pass->target_runs_at);
    state.phase_count =
        tl_list_pixels(&d->boxes, &box, staged_unit(d), pass->writes_directly ? &d->target : NULL,
                       LANES, state.phases, state.source_pixels, state.target_pixels);
    if (!pass->writes_directly)
        tl_map_targets(&state.target_runs, &d->boxes, &box, &d->target, LANES);
    tl_runs sources = {(tl_run *)(own + pass->source_runs_at)};
    tl_open_sources(d, &box, d->units, &sources, state.staged);

    for (int64_t staging = stagings.first; staging < stagings.first + stagings.count; staging++) {
        tl_stage_sources(d, &sources, staging, (tl_piece){0, d->units}, state.staged);
        for (int64_t i = 0; i < bands.count; i += d->tile_bands)
            make_bands(pass, &state, staging,
                       (tl_piece){bands.first + i, tl_lesser(d->tile_bands, bands.count - i)});
    }
}

/* Makes tasks of boxes, then of groups, and last of bands, which each stage the box again. */
static void split_into_tasks(image_pass *pass, int parts)
{
    direct_conv *d = &pass->d;
    int64_t wanted = tl_tasks_wanted(parts), stagings = count_stagings(d);
    tl_size_direct_boxes(d, d->units, tl_divide_up(wanted, stagings * bands_per_staging(d)));
    pass->stagings = tl_cut_into(stagings, tl_divide_up(wanted, d->boxes.boxes), 1);
    int64_t missing = tl_divide_up(wanted, d->boxes.boxes * pass->stagings.count);
    if (d->lanes == TARGETS_IN_LANES && missing > d->vectors.count)
        d->vectors = tl_cut_into(d->vectors.total, missing, TILE_VECTORS);
    pass->bands = tl_cut_into(bands_per_staging(d), missing, 1);
}

size_t tl_direct_images(const tl_conv_job *job, lane_use lanes)
{
    image_pass pass = {.bias = job->operands.bias};
    direct_conv *d = &pass.d;
    tl_describe_direct(d, job, lanes);
    split_into_tasks(&pass, tl_threads_for_cycles(d->cost, job->parts));
    int64_t tasks = d->boxes.boxes * pass.stagings.count * pass.bands.count;
    int threads = (int)tl_lesser(tl_threads_for_cycles(d->cost, job->threads), tasks);
    int64_t lane_step =
        d->target.channel_step * (lanes == GROUPS_IN_LANES ? d->target_channels : 1);
    bool has_whole_vectors = lanes != SOURCES_IN_LANES && lane_step == 1;
    const tl_array *out = &job->call->arrays[0];
    pass.streams = has_whole_vectors && out->numel >= STREAMED_ELEMENTS &&
                   has_aligned_vectors(out, out->shape[1]) &&
                   (lanes == GROUPS_IN_LANES || d->groups == 1);
    /* Streaming needs whole cache lines in order, which lanewise tiles and phases do not write. */
    bool is_in_order =
        lanes == TARGETS_IN_LANES && d->boxes.axes[TL_BOX_AXES - 1].target_stride == 1;
    pass.writes_directly = has_whole_vectors && (!pass.streams || is_in_order);
    pass.depth = d->boxes.taps * d->units;
    pass.filter_step = staggered((pass.depth + 1) * LANES);

    size_t *own = &pass.thread_bytes, bytes = 0;
    pass.staged_at =
        tl_reserve(own, count_staged_planes(d, d->units) * d->staged_step, sizeof(real));
    pass.tile_at =
        tl_reserve(own, pass.writes_directly ? 0 : d->tile_bands * tile_band_step(d), sizeof(real));
    pass.pixels_at = tl_reserve(own, 2 * d->boxes.target_pixels, sizeof(int64_t));
    pass.source_runs_at = tl_reserve(own, tl_most_source_runs(&d->boxes), sizeof(tl_run));
    pass.target_runs_at = tl_reserve(own, tl_most_target_runs(&d->boxes), sizeof(tl_run));
    int64_t filter_planes = d->sheets * d->vectors.total;
    size_t filters_at = tl_reserve(&bytes, filter_planes, (size_t)pass.filter_step * sizeof(real));
    size_t taps_at = tl_reserve(&bytes, pass.depth, sizeof(int64_t));
    size_t runs_at = tl_reserve(&bytes, most_filter_runs(d, d->units), sizeof(tl_run));
    size_t threads_at = tl_reserve(&bytes, threads, *own);
    char *workspace = job->workspace;
    if (!workspace)
        return bytes;

    pass.filters = (real *)(workspace + filters_at);
    pass.taps = (int64_t *)(workspace + taps_at);
    pass.filter_runs.items = (tl_run *)(workspace + runs_at);
    pass.threads = workspace + threads_at;
    tl_list_taps(d, d->units, pass.taps);
    tl_map_filters(d, d->units, &pass.filter_runs);
    tl_parallel_for(tl_threads_for_cycles((double)(filter_planes * pass.filter_step), threads),
                    filter_planes, pack_filters, &pass);
    tl_run_tasks(threads, tasks, make_box, &pass);
    return bytes;
}
