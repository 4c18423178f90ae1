/* A stencil with channels in the lanes (stencil.h).
 *
 *     for each spatial tile and block of channels:     a task; for the weight gradient, many tiles
 *         begin to prefetch the next
 *         for each group of the block:
 *             for each row: slide along it, one vector of channels after another
 *
 * A depthwise layer, or one with several square groups to a vector, is taken as one group whose
 * sources and targets share their lanes. In any other, the lanes are the target channels of a
 * group, and sources are broadcast.
 *
 * Whole vectors of NHWC, and sources that are broadcast, are used in place. Anything else, such as
 * half precision, goes through a buffer that holds the tile with no padding.
 *
 * Packed filters and the sums of the weight gradient are [group][vector][source][tap][LANES], each
 * plane followed by its bias. */
#include "cpu/conv/algorithms.h"
#include "cpu/conv/epilogue.h"
#include "cpu/conv/stencil.h"

enum { BLOCK_CHANNELS = 128, MAX_TILE_COLUMNS = 128, MIN_TILE_ROWS = 4, MIN_EPILOGUE_VECTORS = 48 };

typedef struct {
    stencil_conv s;
    bool has_groups_in_lanes, is_weight_grad, prefetches;
    tl_partition groups, vectors; /* into blocks */
    tl_partition rows, columns;   /* into spatial tiles */
    tl_partition splits;          /* of the weight gradient: the batch's tiles, among tasks */
    int64_t blocks, tasks;
    int threads;
    int64_t filter_items, filter_step, source_step, target_step; /* the steps are between planes */
    size_t filter_runs_at, sums_at, threads_at;
    size_t thread_bytes, sources_at, targets_at, recent_at, lines_at, runs_at;

    /* Set for each run. */
    const tl_conv_job *job;
    real *filters;
    tl_runs filter_runs;
    char *workspace;
} stencil_pass;

_Static_assert(sizeof(stencil_pass) <= TL_CONV_STATE_BYTES, "the state must fit in a plan");

static bool has_lanes_in_place(const tl_image *image)
{
    return !is_half(image->dtype) && image->channel_step == 1;
}

static bool has_sources_in_place(const stencil_pass *pass)
{
    return pass->has_groups_in_lanes ? has_lanes_in_place(&pass->s.source)
                                     : !is_half(pass->s.source.dtype);
}

static bool packs_sources_in_lanes(const stencil_pass *pass)
{
    return pass->has_groups_in_lanes || pass->s.source.channel_step == 1;
}

static double cost_of_moving(const tl_image *image)
{
    return image->channel_step == 1 ? 0.5 : 0.7 * move_cost(0, tl_pixel_step(image));
}

static double estimate_cost(const stencil_pass *pass)
{
    const stencil_conv *s = &pass->s;
    double rows = (double)(s->target.size[0] * s->rows.targets);
    double lines = (double)(s->rows.taps * s->source_channels) / (double)s->rows.spacing *
                   share_inside(&s->rows);
    if (pass->filter_items > tl_block_items(TL_BLOCK_STENCIL_PLANES, sizeof(vec)))
        lines *= 1.2; /* the filters no longer stay in L1 */
    double cost = rows * (lines * line_cost(&s->columns, 0.15, pass->is_weight_grad) + 15) +
                  (double)tl_count_pixels(&s->target) * (1 + cost_of_moving(&s->target)) +
                  (double)pass->filter_items * LANES / 2;
    if (pass->has_groups_in_lanes)
        cost += (double)tl_count_pixels(&s->source) * cost_of_moving(&s->source);
    else if (!has_lanes_in_place(&s->target))
        cost *= 1.25; /* its broadcasts and branches keep a wide core from its peak */
    return 1500 + cost * (double)(s->groups * vectors_for(s->target_channels));
}

static bool estimate(tl_conv_plan *plan, const tl_conv_job *job)
{
    stencil_pass *pass = (stencil_pass *)plan->state;
    stencil_conv *s = &pass->s;
    if (!tl_describe_stencil(s, &job->operands) || !can_slide_along(&s->columns))
        return false;
    pass->is_weight_grad = job->operands.pass == TL_CONV_WEIGHT_GRAD;
    /* Four lanes have no cheap permutation, and too few for narrow groups to leave many unused. */
    int64_t members = s->source_channels;
    pass->has_groups_in_lanes = members == s->target_channels &&
                                (members == 1 || (LANES > 4 && members < LANES &&
                                                  LANES % members == 0 && s->columns.taps == 3));
    if (pass->has_groups_in_lanes) {
        s->target_channels *= s->groups;
        s->filter_target_step = members > 1 ? s->filter_target_step : s->filter_group_step;
        s->groups = 1;
    }
    pass->filter_items = s->source_channels * s->rows.taps * s->columns.taps;
    plan->cost = estimate_cost(pass);
    plan->applies_epilogue = true;
    plan->packed_format = 1;
    return true;
}

static int64_t max_sources(const stencil_axis *axis, int64_t targets)
{
    return tl_imin(max_reach(axis, targets), axis->sources);
}

/* Elements of sources and targets in a spatial tile of one vector of channels. */
static int64_t tile_elements(const stencil_pass *pass, int64_t rows)
{
    const stencil_conv *s = &pass->s;
    int64_t sources = max_sources(&s->rows, rows) * max_sources(&s->columns, pass->columns.size);
    return sources * (pass->has_groups_in_lanes ? LANES : s->source_channels) +
           rows * pass->columns.size * LANES;
}

static int64_t count_tiles(const stencil_pass *pass)
{
    return pass->s.target.size[0] * pass->rows.count * pass->columns.count;
}

static void split_channels(stencil_pass *pass, int64_t block_vectors)
{
    int64_t vectors = vectors_for(pass->s.target_channels);
    pass->vectors = tl_partition_evenly(vectors, block_vectors, 1);
    pass->groups = tl_partition_evenly(pass->s.groups, block_vectors / vectors, 1);
    pass->blocks = pass->groups.count * pass->vectors.count;
}

/* NHWC wants many channels at once, and other layouts want whole planes, to be read in order. */
static void choose_blocks(stencil_pass *pass, int64_t wanted)
{
    const stencil_conv *s = &pass->s;
    bool is_nhwc = s->source.channel_step == 1;
    int64_t room = tl_block_items(TL_BLOCK_STENCIL_TILE, sizeof(real));
    pass->columns = tl_partition_evenly(s->columns.targets, MAX_TILE_COLUMNS, STENCIL_TILE);
    int64_t rows = tl_imin(s->rows.targets, MAX_STENCIL_TERMS), vectors = BLOCK_CHANNELS / LANES;
    if (!is_nhwc)
        vectors = tl_imax(
            tl_block_items(TL_BLOCK_STENCIL_PLANES, sizeof(real)) / tile_elements(pass, rows), 1);
    split_channels(pass, vectors);
    vectors = pass->groups.size * pass->vectors.size;
    while (rows > MIN_TILE_ROWS && vectors * tile_elements(pass, rows) > room)
        rows -= rows / 8 + 1;
    pass->rows = tl_partition_evenly(s->rows.targets, rows, 1);

    while (count_tiles(pass) * pass->blocks < wanted) {
        vectors = pass->groups.size * pass->vectors.size;
        if (pass->rows.size >= 2 * MIN_TILE_ROWS && (is_nhwc || vectors == 1))
            pass->rows = tl_partition_into(s->rows.targets, 2 * pass->rows.count, 1);
        else if (vectors > 1)
            split_channels(pass, vectors / 2);
        else
            break;
    }
}

static int64_t block_size(const stencil_pass *pass)
{
    return pass->groups.size * pass->vectors.size * pass->filter_step;
}

static void make_plan(tl_conv_plan *plan, const tl_conv_job *job)
{
    stencil_pass *pass = (stencil_pass *)plan->state;
    const stencil_conv *s = &pass->s;
    double cycles = plan->cost + (job->is_inference ? tl_cycles_to_fetch(&job->operands) : 0);
    int64_t wanted = tl_tasks_wanted(tl_threads_for_cycles(cycles, job->parts));
    choose_blocks(pass, wanted);
    int64_t tiles = count_tiles(pass);
    pass->splits = tl_partition_into(
        tiles, pass->is_weight_grad ? tl_divide_up(wanted, pass->blocks) : tiles, 1);
    pass->tasks = pass->blocks * pass->splits.count;
    pass->threads = (int)tl_imin(tl_threads_for_cycles(cycles, job->threads), pass->tasks);
    /* A layer whose few sources are broadcast usually reads the network's input, from memory. */
    pass->prefetches = is_worth_prefetching(&job->operands) || !pass->has_groups_in_lanes;

    int64_t source_rows = max_sources(&s->rows, pass->rows.size);
    int64_t sources = source_rows * max_sources(&s->columns, pass->columns.size);
    pass->source_step = staggered(sources * (packs_sources_in_lanes(pass) ? LANES : 1));
    pass->target_step = staggered(pass->rows.size * pass->columns.size * LANES);
    pass->filter_step = (pass->filter_items + 1) * LANES;
    int64_t source_planes = pass->has_groups_in_lanes      ? pass->vectors.size
                            : packs_sources_in_lanes(pass) ? vectors_for(s->source_channels)
                                                           : s->source_channels;

    size_t *local = &pass->thread_bytes, *bytes = &plan->workspace_bytes;
    *local = 0;
    pass->sources_at = tl_reserve(local, source_planes * pass->source_step, sizeof(real));
    pass->targets_at = tl_reserve(local, pass->vectors.size * pass->target_step, sizeof(real));
    pass->recent_at = tl_reserve(local, pass->is_weight_grad * block_size(pass), sizeof(real));
    pass->lines_at = tl_reserve(local, s->rows.taps * s->source_channels, sizeof(stencil_line));
    pass->runs_at = tl_reserve(local, tl_imax(source_rows, pass->rows.size), sizeof(tl_run));
    pass->filter_runs_at = tl_reserve(bytes, pass->filter_items, sizeof(tl_run));
    pass->threads_at = tl_reserve(bytes, pass->threads, *local);
    if (pass->is_weight_grad)
        pass->sums_at = tl_reserve(bytes, pass->tasks, (size_t)block_size(pass) * sizeof(real));
    else
        tl_reserve(&plan->packed_bytes, s->groups * pass->vectors.total,
                   (size_t)pass->filter_step * sizeof(real));
}

static void bind_plan(stencil_pass *pass, const tl_conv_plan *plan, const tl_conv_job *job,
                      const void *packed, char *workspace)
{
    *pass = *(const stencil_pass *)plan->state;
    bind_stencil(&pass->s, job);
    pass->job = job;
    pass->filters = (real *)packed;
    pass->workspace = workspace;
}

/* Lists the runs between the filter of one target and a plane. */
static void map_filters(stencil_pass *pass)
{
    const stencil_conv *s = &pass->s;
    tl_image filter = tl_image_of(pass->job->operands.w);
    filter.size[0] = s->source_channels;
    filter.step[0] = s->filter_source_step;
    int64_t row = s->columns.taps * LANES, source = s->rows.taps * row;
    pass->filter_runs.items = (tl_run *)(pass->workspace + pass->filter_runs_at);
    tl_map_image(&pass->filter_runs, &filter, (int64_t[]){source, source, row, LANES});
}

static planes filter_planes(const stencil_pass *pass, int64_t group, tl_range vectors, real *buffer)
{
    const stencil_conv *s = &pass->s;
    int64_t first = vectors.first * LANES, step = s->filter_target_step;
    return (planes){
        tl_address_in(pass->job->operands.w, group * s->filter_group_step + first * step),
        tl_imin(vectors.count * LANES, s->target_channels - first), step, buffer,
        pass->filter_step};
}

/* In the input gradient, the targets of several groups are not evenly spaced in the filters. */
static void pack_transposed_groups(const stencil_pass *pass, int64_t vector, planes p)
{
    int64_t members = pass->s.source_channels;
    memset(p.buffer, 0, (size_t)pass->filter_items * sizeof(vec));
    for (int64_t lane = 0; lane < p.channels; lane += members) {
        int64_t first = (vector * LANES + lane) / members * pass->s.filter_group_step;
        tl_pack_elements(&pass->filter_runs, (planes){tl_address_in(pass->job->operands.w, first),
                                                      members, p.channel_step, p.buffer + lane, 1});
    }
}

static void pack_filters(void *context, int64_t begin, int64_t end, int thread)
{
    const stencil_pass *pass = context;
    const tl_array *bias = pass->job->operands.bias;
    for (int64_t i = begin; i < end; i++) {
        int64_t group = i / pass->vectors.total, vector = i % pass->vectors.total;
        planes p = filter_planes(pass, group, (tl_range){vector, 1},
                                 pass->filters + i * pass->filter_step);
        if (pass->has_groups_in_lanes && pass->s.source_channels > 1 && pass->s.is_flipped)
            pack_transposed_groups(pass, vector, p);
        else
            tl_pack_planes(&pass->filter_runs, p);
        p.buffer += pass->filter_items * LANES;
        vec_store(p.buffer, (vec){0});
        if (bias) {
            int64_t channel = group * pass->s.target_channels + vector * LANES;
            p.channel_step = bias->numel > 1 ? bias->strides[0] : 0;
            p.array = tl_address_in(bias, channel * p.channel_step);
            tl_pack_planes(&(tl_runs){&(tl_run){0, 0, 1}, 1}, p);
        }
    }
}

static tl_status pack(const tl_conv_plan *plan, const tl_conv_job *job, void *packed,
                      void *workspace)
{
    stencil_pass pass;
    bind_plan(&pass, plan, job, packed, workspace);
    map_filters(&pass);
    int64_t count = pass.s.groups * pass.vectors.total;
    tl_parallel_for(tl_threads_for_cycles((double)(count * pass.filter_step) / 2, pass.threads),
                    count, pack_filters, &pass);
    return TL_OK;
}

typedef struct {
    int64_t image;
    tl_range rows, columns;
} rectangle;

/* A spatial tile of a block of channels. */
typedef struct {
    tl_range groups, vectors;
    rectangle sources, targets;
} piece;

static piece piece_at(const stencil_pass *pass, int64_t block, int64_t tile)
{
    piece p;
    p.vectors = tl_take_range(pass->vectors, &block);
    p.groups = tl_take_range(pass->groups, &block);
    p.targets.columns = tl_take_range(pass->columns, &tile);
    p.targets.rows = tl_take_range(pass->rows, &tile);
    p.targets.image = tile;
    p.sources = (rectangle){tile, sources_of(&pass->s.rows, p.targets.rows),
                            sources_of(&pass->s.columns, p.targets.columns)};
    return p;
}

static tl_range target_channels_of(const stencil_pass *pass, tl_range groups, tl_range vectors)
{
    int64_t all = pass->s.target_channels, first = vectors.first * LANES;
    return (tl_range){groups.first * all + first,
                      (groups.count - 1) * all + tl_imin(vectors.count * LANES, all - first)};
}

static tl_range source_channels_of(const stencil_pass *pass, tl_range groups, tl_range vectors)
{
    int64_t all = pass->s.source_channels;
    return pass->has_groups_in_lanes ? target_channels_of(pass, groups, vectors)
                                     : (tl_range){groups.first * all, groups.count * all};
}

/* Some channels of a rectangle, with no buffer yet. */
static planes planes_of(const tl_image *image, const rectangle *r, tl_range channels)
{
    int64_t first = r->image * image->step[0] + channels.first * image->channel_step +
                    r->rows.first * image->step[2] + r->columns.first * image->step[3];
    return (planes){tl_image_address(image, first), channels.count, image->channel_step};
}

/* The runs between a rectangle and a dense plane with `unit` elements for each pixel. */
static tl_runs map_rectangle(const stencil_pass *pass, char *local, const tl_image *image,
                             const rectangle *r, int64_t unit)
{
    int64_t rows = r->columns.count ? r->rows.count : 0, length = r->columns.count;
    if (rows > 1 && image->step[2] == length * image->step[3]) {
        length *= rows;
        rows = 1;
    }
    tl_runs runs = {(tl_run *)(local + pass->runs_at), rows, image->step[3], unit};
    for (int64_t i = 0; i < rows; i++)
        runs.items[i] = (tl_run){i * image->step[2], i * length * unit, length};
    return runs;
}

/* Queues the memory of `next`, to be fetched while `now` is computed. */
static prefetch_queue *queue_piece(const stencil_pass *pass, char *local, const piece *now,
                                   const piece *next, prefetch_queue *queue)
{
    const stencil_conv *s = &pass->s;
    clear_prefetches(queue);
    tl_runs runs = map_rectangle(pass, local, &s->source, &next->sources, 1);
    tl_range channels = source_channels_of(pass, next->groups, next->vectors);
    tl_queue_prefetches(queue, &runs, planes_of(&s->source, &next->sources, channels));
    runs = map_rectangle(pass, local, &s->target, &next->targets, 1);
    channels = target_channels_of(pass, next->groups, next->vectors);
    tl_queue_prefetches(queue, &runs, planes_of(&s->target, &next->targets, channels));
    return pace_prefetches(queue, now->groups.count * now->vectors.count * now->targets.rows.count *
                                      count_register_tiles(now->targets.columns.count));
}

static int64_t offset_of_source(const stencil_pass *pass, planes source, int64_t channel)
{
    if (pass->has_groups_in_lanes)
        return 0;
    if (!source.buffer)
        return channel * source.channel_step;
    return packs_sources_in_lanes(pass) ? channel / LANES * source.plane_step + channel % LANES
                                        : channel * source.plane_step;
}

/* In stencil order, which is the filter's own unless it is flipped. */
static void list_lines(const stencil_pass *pass, int64_t row_step, planes sources,
                       stencil_line *lines)
{
    const stencil_conv *s = &pass->s;
    int64_t height = s->rows.taps, width = s->columns.taps;
    for (int64_t tap = 0; tap < height; tap++) {
        stencil_line *line = lines + slot_of_tap(&s->rows, tap) * s->source_channels;
        int64_t source = in_spacings(&s->rows, tap) * s->rows.dilation * row_step;
        int64_t weights = s->is_flipped ? (height - tap) * width - 1 : tap * width;
        for (int64_t c = 0; c < s->source_channels; c++)
            line[c] = (stencil_line){source + offset_of_source(pass, sources, c),
                                     (weights + c * height * width) * LANES, c};
    }
}

/* Each row takes only the lines that are not padding. `finished` are the channels, if any, that
 * take the epilogue row by row. */
static void slide_rows(const stencil_pass *pass, const piece *at, stencil_args *p,
                       int64_t source_row_step, int64_t target_row_step, tl_range finished)
{
    const stencil_conv *s = &pass->s;
    stencil_axis rows = part_of_axis(s->rows, at->targets.rows, at->sources.rows);
    const stencil_line *lines = p->lines;
    const real *source = p->source;
    for (int64_t row = 0; row < rows.targets; row++, p->target += target_row_step) {
        stencil_taps taps = taps_of(&rows, row);
        int64_t first = 0, end = taps.slots.count;
        while (first < end && taps.source + first * rows.dilation < 0)
            first++;
        while (first < end && taps.source + (end - 1) * rows.dilation >= rows.sources)
            end--;
        p->source = source + taps.source * source_row_step;
        p->lines = lines + (taps.slots.first + first) * s->source_channels;
        p->line_count = (end - first) * s->source_channels;
        (pass->is_weight_grad ? tl_sum_stencil_weights : tl_apply_stencil)(p);
        if (finished.count)
            tl_finish_pixels(pass->job, p->target, finished, p->axis.targets, p->target_step);
    }
}

/* Some vectors of one group. Unless they are whole, they cannot be used in place. */
static void compute_vectors(const stencil_pass *pass, char *local, const piece *at, int64_t group,
                            tl_range vectors, real *weights, prefetch_queue *queue)
{
    const stencil_conv *s = &pass->s;
    tl_range groups = {group, 1}, channels = target_channels_of(pass, groups, vectors);
    planes source = planes_of(&s->source, &at->sources, source_channels_of(pass, groups, vectors));
    planes target = planes_of(&s->target, &at->targets, channels);
    stencil_line *lines = (stencil_line *)(local + pass->lines_at);
    stencil_args p = {
        .axis = part_of_axis(s->columns, at->targets.columns, at->sources.columns),
        .broadcast = !pass->has_groups_in_lanes ? BROADCASTS_SOURCES
                     : s->source_channels > 1   ? BROADCASTS_MEMBERS
                                                : BROADCASTS_NOTHING,
        .members = s->source_channels,
        .lines = lines,
        .count = vectors.count,
        .source = source.array.data,
        .target = target.array.data,
        .weights = weights,
        .source_step = s->source.step[3],
        .target_step = s->target.step[3],
        .tap_step = s->is_flipped ? -LANES : LANES,
        .next_source = pass->has_groups_in_lanes ? LANES : 0,
        .next_target = LANES,
        .next_weights = pass->filter_step,
        .bias = pass->filter_items * LANES,
        .queue = queue,
    };
    int64_t source_row_step = s->source.step[2], target_row_step = s->target.step[2];
    bool is_whole = channels.count % LANES == 0;
    if (!has_sources_in_place(pass) || (pass->has_groups_in_lanes && !is_whole)) {
        p.source = source.buffer = (real *)(local + pass->sources_at);
        source.plane_step = pass->source_step;
        p.source_step = packs_sources_in_lanes(pass) ? LANES : 1;
        p.next_source = pass->has_groups_in_lanes ? pass->source_step : 0;
        source_row_step = at->sources.columns.count * p.source_step;
        tl_runs runs = map_rectangle(pass, local, &s->source, &at->sources, p.source_step);
        (packs_sources_in_lanes(pass) ? tl_pack_planes : tl_pack_elements)(&runs, source);
    }
    list_lines(pass, source_row_step, source, lines);

    tl_runs runs = map_rectangle(pass, local, &s->target, &at->targets, LANES);
    if (!has_lanes_in_place(&s->target) || !is_whole) {
        p.target = target.buffer = (real *)(local + pass->targets_at);
        p.next_target = target.plane_step = pass->target_step;
        p.target_step = LANES;
        target_row_step = at->targets.columns.count * LANES;
        if (pass->is_weight_grad)
            tl_pack_planes(&runs, target);
    }
    bool finishes_rows = pass->job->epilogue && !target.buffer &&
                         vectors.count * p.axis.targets >= MIN_EPILOGUE_VECTORS;
    slide_rows(pass, at, &p, source_row_step, target_row_step,
               finishes_rows ? channels : (tl_range){0});
    if (target.buffer && !pass->is_weight_grad)
        tl_unpack_planes(&runs, target);
    if (pass->job->epilogue && !finishes_rows)
        tl_finish_runs(pass->job, &runs, target, channels.first);
}

/* `weights` are the planes of the piece's block, with `group_step` between its groups. */
static void compute_piece(const stencil_pass *pass, char *local, const piece *at, const piece *next,
                          real *weights)
{
    prefetch_queue coming, *queue = next ? queue_piece(pass, local, at, next, &coming) : NULL;
    tl_range vectors = at->vectors;
    int64_t whole = tl_imin(vectors.count, pass->s.target_channels / LANES - vectors.first);
    for (int64_t group = at->groups.first; group < at->groups.first + at->groups.count; group++) {
        if (whole > 0)
            compute_vectors(pass, local, at, group, (tl_range){vectors.first, whole}, weights,
                            queue);
        if (whole < vectors.count)
            compute_vectors(pass, local, at, group, (tl_range){vectors.first + whole, 1},
                            weights + whole * pass->filter_step, queue);
        weights += vectors.count * pass->filter_step;
    }
}

static char *local_of(const stencil_pass *pass, int thread)
{
    return pass->workspace + pass->threads_at + (size_t)thread * pass->thread_bytes;
}

static void make_targets(void *context, int64_t task, int64_t next, int thread)
{
    const stencil_pass *pass = context;
    piece now = piece_at(pass, task % pass->blocks, task / pass->blocks), coming;
    bool prefetches = pass->prefetches && next != TL_NO_TASK;
    if (prefetches)
        coming = piece_at(pass, next % pass->blocks, next / pass->blocks);
    int64_t plane = now.groups.first * pass->vectors.total + now.vectors.first;
    compute_piece(pass, local_of(pass, thread), &now, prefetches ? &coming : NULL,
                  pass->filters + plane * pass->filter_step);
}

static real *sums_of(const stencil_pass *pass, int64_t task)
{
    return (real *)(pass->workspace + pass->sums_at) + task * block_size(pass);
}

/* Adds a block's splits in order, and stores it. */
static void store_sums(void *context, int64_t block, int64_t next, int thread)
{
    const stencil_pass *pass = context;
    piece at = piece_at(pass, block, 0);
    real *sums = sums_of(pass, block * pass->splits.count);
    tl_reduce_split_k(sums, block_size(pass), pass->splits.count - 1, block_size(pass));
    for (int64_t i = 0; i < at.groups.count; i++, sums += at.vectors.count * pass->filter_step)
        tl_unpack_planes(&pass->filter_runs,
                         filter_planes(pass, at.groups.first + i, at.vectors, sums));
}

static piece first_piece_of(const stencil_pass *pass, int64_t task)
{
    return piece_at(pass, task / pass->splits.count, task % pass->splits.count * pass->splits.size);
}

/* Recent terms are summed apart, so that a long sum does not drift. */
static void sum_weights(void *context, int64_t task, int64_t next, int thread)
{
    const stencil_pass *pass = context;
    char *local = local_of(pass, thread);
    real *sums = sums_of(pass, task), *recent = (real *)(local + pass->recent_at);
    int64_t size = block_size(pass), block = task, terms = 0;
    int64_t left = tl_take_range(pass->splits, &block).count;
    int64_t tile = task % pass->splits.count * pass->splits.size;
    memset(sums, 0, (size_t)size * sizeof *sums);
    for (piece now = first_piece_of(pass, task), coming = now; left > 0; left--, now = coming) {
        if (left > 1)
            coming = piece_at(pass, block, ++tile);
        else if (next != TL_NO_TASK)
            coming = first_piece_of(pass, next);
        if (terms == 0)
            memset(recent, 0, (size_t)size * sizeof *recent);
        bool prefetches = pass->prefetches && (left > 1 || next != TL_NO_TASK);
        compute_piece(pass, local, &now, prefetches ? &coming : NULL, recent);
        terms += now.targets.rows.count * count_register_tiles(now.targets.columns.count);
        if (terms >= MAX_STENCIL_TERMS / 4 || left == 1) {
            tl_reduce_split_k(sums, size, 1, recent - sums);
            terms = 0;
        }
    }
    if (pass->splits.count == 1)
        store_sums(context, block, TL_NO_TASK, thread);
}

static tl_status run(const tl_conv_plan *plan, const tl_conv_job *job, const void *packed,
                     void *workspace)
{
    stencil_pass pass;
    bind_plan(&pass, plan, job, packed, workspace);
    if (!pass.is_weight_grad) {
        tl_run_tasks(pass.threads, pass.tasks, make_targets, &pass);
        return TL_OK;
    }
    map_filters(&pass);
    tl_run_tasks(pass.threads, pass.tasks, sum_weights, &pass);
    if (pass.splits.count > 1)
        tl_run_tasks(tl_threads_for_cycles((double)(pass.tasks * block_size(&pass)), pass.threads),
                     pass.blocks, store_sums, &pass);
    return TL_OK;
}

const tl_conv_algorithm TL_TUNED(tl_stencil_conv) = {"stencil", estimate, make_plan,
                                                     pack,      run,      .takes_half = true};
