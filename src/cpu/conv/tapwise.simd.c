/* Convolution as one GEMM for each tap, over just the pixels at which that tap is not on padding.
 * It wins where much of a window is padding, as under a dilation that rivals the image's size.
 *
 *     forward, input gradient: for each spatial tile and block of target channels:    a task
 *         for each tap, and each block of source channels:
 *             pack the sources that the tap reads
 *             GEMM: [its pixels] x [source channels] x [target channels], added to the tile's sums
 *         store the sums
 *
 *     weight gradient: for each block of source channels and of target channels:      a task
 *         for each tap:
 *             for each spatial tile: pack both images, and add their product to the tap's sums
 *             store the sums
 *
 * A tap that is on padding everywhere is dead, and is not even packed. Packed filters are
 * [group][vector][live tap][source][LANES], each plane followed by its bias. tiling.h defines
 * source and target. */
#include "cpu/conv/algorithms.h"
#include "cpu/conv/tiling.h"
#include "cpu/gemm/microkernel.h"

enum { MAX_TAPS = 128, BLOCK_CHANNELS = 256, PACKED_AT_ONCE = 64 };

typedef struct {
    tl_range axes[TL_TILE_AXES];
} box;

typedef struct {
    tl_conv conv;
    tl_conv_pass pass;
    tl_image source, target, filters;
    int64_t filter_source_step, filter_target_step;
    uint8_t live[MAX_TAPS]; /* their numbers in the filter */
    int64_t taps, live_count;
    tl_partition tiles[TL_TILE_AXES], sources, targets; /* the latter two are a group's channels */
    int64_t tile_count, tasks;
    int threads;
    int64_t filter_step, packed_step, sum_step; /* between planes */
    size_t thread_bytes, sources_at, targets_at, sums_at, offsets_at, runs_at;

    /* Set for each run. */
    const tl_array *bias;
    real *packed;
    char *workspace;
} tapwise_pass;

_Static_assert(sizeof(tapwise_pass) <= TL_CONV_STATE_BYTES, "the state must fit in a plan");

/* Evenly spaced pixels of an image. */
typedef struct {
    box pixels; /* the first, and how many */
    int64_t strides[TL_TILE_AXES];
} lattice;

/* The sources that one tap reads, and the targets that it adds them to. */
typedef struct {
    lattice source, target;
    int64_t count;
} tap_pixels;

static box whole_of(const tl_image *image)
{
    box all;
    for (int i = 0; i < TL_TILE_AXES; i++)
        all.axes[i] = (tl_range){0, image->size[i]};
    return all;
}

static tap_pixels pixels_of(const tapwise_pass *pass, int64_t tap, const box *targets)
{
    const tl_conv *c = &pass->conv;
    bool is_transposed = pass->pass == TL_CONV_INPUT_GRAD;
    lattice x = {is_transposed ? *targets : whole_of(&pass->source), {1}};
    lattice y = {is_transposed ? whole_of(&pass->source) : *targets, {1, 1, 1, 1}};
    x.pixels.axes[0] = y.pixels.axes[0] = targets->axes[0];
    int64_t count = targets->axes[0].count;
    for (int i = TL_CONV_AXES - 1; i >= 0; tap /= c->kernel[i--]) {
        tl_range *inputs = &x.pixels.axes[1 + i], *outputs = &y.pixels.axes[1 + i];
        int64_t stride = c->stride[i], offset = tap % c->kernel[i] * c->dilation[i] - c->padding[i];
        int64_t low = inputs->first - offset, high = low + inputs->count;
        int64_t first = tl_imax(outputs->first, tl_divide_up(tl_imax(low, 0), stride));
        int64_t end =
            tl_imin(outputs->first + outputs->count, tl_divide_up(tl_imax(high, 0), stride));
        if (end <= first)
            return (tap_pixels){0};
        *outputs = (tl_range){first, end - first};
        *inputs = (tl_range){first * stride + offset, end - first};
        x.strides[1 + i] = end - first > 1 ? stride : 1;
        count *= end - first;
    }
    return is_transposed ? (tap_pixels){y, x, count} : (tap_pixels){x, y, count};
}

static void shrink_tiles(tapwise_pass *pass, int64_t pixels)
{
    pass->tile_count = 1;
    for (int i = TL_TILE_AXES - 1; i >= 0; i--) {
        pass->tiles[i] = tl_partition_evenly(pass->target.size[i], pixels, 1);
        pixels = pass->tiles[i].count > 1 ? 1 : pixels / pass->tiles[i].size;
        pass->tile_count *= pass->tiles[i].count;
    }
}

static int64_t tile_pixels(const tapwise_pass *pass)
{
    return pass->tiles[0].size * pass->tiles[1].size * pass->tiles[2].size * pass->tiles[3].size;
}

static void choose_blocks(tapwise_pass *pass, int64_t sources, int64_t targets, int parts)
{
    bool is_weight_grad = pass->pass == TL_CONV_WEIGHT_GRAD;
    int64_t room = tl_block_items(TL_BLOCK_GEMM_B, sizeof(real));
    int64_t pixels = is_weight_grad ? MAX_KC : 2 * BLOCK_CHANNELS;
    pass->sources =
        tl_partition_evenly(sources, tl_imin(room / BLOCK_CHANNELS, BLOCK_CHANNELS), LANES);
    pass->targets = tl_partition_evenly(targets, BLOCK_CHANNELS, TILE_COLUMNS);
    for (;;) {
        shrink_tiles(pass, pixels);
        int64_t others = is_weight_grad ? pass->sources.count : pass->tile_count;
        int64_t size = is_weight_grad ? pass->sources.size : tile_pixels(pass);
        pass->tasks = pass->conv.groups * pass->targets.count * others;
        if (pass->tasks >= 2 * parts || pass->tasks % parts == 0 ||
            tl_imax(size, pass->targets.size) <= 4 * LANES)
            return;
        if (pass->targets.size >= size)
            pass->targets = tl_partition_evenly(targets, pass->targets.size / 2, LANES);
        else if (is_weight_grad)
            pass->sources = tl_partition_evenly(sources, size / 2, LANES);
        else
            pixels = size / 2;
    }
}

static double cost_of_moving(const tl_image *image, int64_t stride)
{
    return move_cost(image->channel_step, tl_pixel_step(image) * stride);
}

/* `pairs` are the pixels of all the taps. */
static double estimate_cost(const tapwise_pass *pass, double pairs)
{
    double sources = (double)pass->sources.total, targets = (double)pass->targets.total;
    double vectors = (double)vectors_for(pass->targets.total), live = (double)pass->live_count;
    int64_t stride = pass->pass == TL_CONV_INPUT_GRAD ? 1 : pass->conv.stride[TL_CONV_AXES - 1];
    pairs = fmax(pairs, 1);
    double cost =
        pairs * (double)(vectors_for(pass->sources.total) * pass->targets.count) *
            (1 + cost_of_moving(&pass->source, stride)) +
        live * (1.2 * sources * targets + 400 * (double)(pass->tile_count * pass->sources.count));
    if (pass->pass == TL_CONV_WEIGHT_GRAD)
        cost += microkernel_cost(sources, targets, pairs) +
                live * (double)pass->tile_count * sources * vectors * 2 +
                pairs * vectors * (double)pass->sources.count * cost_of_moving(&pass->target, 1);
    else
        cost += microkernel_cost(pairs, targets, sources) + 2 * pairs * vectors +
                (double)tl_count_pixels(&pass->target) * vectors *
                    (1 + cost_of_moving(&pass->target, 1));
    /* A tap's sums are then added to every second target. */
    if (pass->pass == TL_CONV_INPUT_GRAD && pass->conv.stride[TL_CONV_AXES - 1] > 1)
        cost *= 1.3;
    /* Its many short GEMMs and copies run further below their peak than other algorithms' do. */
    return 3000 + 1.25 * cost * (double)pass->conv.groups;
}

static bool estimate(tl_conv_plan *plan, const tl_conv_job *job)
{
    tapwise_pass *pass = (tapwise_pass *)plan->state;
    const tl_conv_operands *o = &job->operands;
    const tl_conv *c = o->conv;
    bool is_transposed = o->pass == TL_CONV_INPUT_GRAD, has_padding = false;
    for (int i = 0; i < TL_CONV_AXES; i++)
        has_padding |= c->padding[i] > 0 || tl_conv_padding_after(c, i) > 0;
    pass->taps = c->kernel[0] * c->kernel[1] * c->kernel[2];
    if (!has_padding || pass->taps > MAX_TAPS)
        return false;
    pass->conv = *c;
    pass->pass = o->pass;
    pass->source = tl_image_of(tl_conv_source(o));
    pass->target = tl_image_of(tl_conv_target(o));
    pass->filters = tl_image_of(o->w);
    pass->filter_source_step = is_transposed ? pass->filters.step[0] : pass->filters.channel_step;
    pass->filter_target_step = is_transposed ? pass->filters.channel_step : pass->filters.step[0];
    box all = whole_of(&pass->target);
    double pairs = 0;
    pass->live_count = 0;
    for (int tap = 0; tap < pass->taps; tap++) {
        int64_t count = pixels_of(pass, tap, &all).count;
        pairs += (double)count;
        if (count)
            pass->live[pass->live_count++] = (uint8_t)tap;
    }
    int parts = tl_threads_for_cycles(tl_conv_products(c) / (2 * LANES), job->parts);
    choose_blocks(pass, is_transposed ? c->out_channels : c->in_channels,
                  is_transposed ? c->in_channels : c->out_channels, parts);
    /* Few channels make few tasks for the weight gradient, and leave threads idle. */
    plan->cost = estimate_cost(pass, pairs) * fmax((double)parts / (double)pass->tasks, 1);
    return true;
}

static void make_plan(tl_conv_plan *plan, const tl_conv_job *job)
{
    tapwise_pass *pass = (tapwise_pass *)plan->state;
    bool is_weight_grad = pass->pass == TL_CONV_WEIGHT_GRAD;
    int64_t pixels = tile_pixels(pass), sources = pass->sources.size;
    int64_t vectors = vectors_for(pass->targets.size);
    pass->threads = (int)tl_imin(tl_threads_for_cycles(plan->cost, job->threads), pass->tasks);
    pass->filter_step = staggered((pass->live_count * pass->sources.total + 1) * LANES);
    pass->packed_step = staggered(pixels * LANES);
    pass->sum_step = is_weight_grad ? staggered(sources * LANES) : pass->packed_step;

    size_t *local = &pass->thread_bytes;
    *local = 0;
    pass->sources_at = tl_reserve(local, vectors_for(sources) * pass->packed_step, sizeof(real));
    pass->targets_at =
        tl_reserve(local, is_weight_grad * vectors * pass->packed_step, sizeof(real));
    pass->sums_at = tl_reserve(local, vectors * pass->sum_step, sizeof(real));
    pass->offsets_at =
        tl_reserve(local, pixels + sources + tl_imax(pixels, sources), sizeof(int64_t));
    pass->runs_at =
        tl_reserve(local, tl_imax(pixels, is_weight_grad * sources * pass->taps), sizeof(tl_run));
    tl_reserve(&plan->workspace_bytes, pass->threads, *local);
    if (!is_weight_grad)
        tl_reserve(&plan->packed_bytes, pass->conv.groups * vectors_for(pass->targets.total),
                   (size_t)pass->filter_step * sizeof(real));
}

static void bind_plan(tapwise_pass *pass, const tl_conv_plan *plan, const tl_conv_job *job,
                      const void *packed, char *workspace)
{
    *pass = *(const tapwise_pass *)plan->state;
    pass->source.data = tl_conv_source(&job->operands)->data;
    pass->target.data = tl_conv_target(&job->operands)->data;
    pass->filters.data = job->operands.w->data;
    pass->bias = job->operands.bias;
    pass->packed = (real *)packed;
    pass->workspace = workspace;
}

/* The filters of some targets, from one tap of one source on. */
static planes filter_planes(const tapwise_pass *pass, int64_t group, tl_range targets,
                            int64_t source, int64_t tap)
{
    const tl_image *w = &pass->filters;
    int64_t first = group * pass->conv.out_channels * w->step[0] +
                    targets.first * pass->filter_target_step + source * pass->filter_source_step;
    for (int i = TL_TILE_AXES - 1; i > 0; tap /= w->size[i--])
        first += tap % w->size[i] * w->step[i];
    return (planes){tl_image_address(w, first), targets.count, pass->filter_target_step};
}

/* Sources go a few at a time, so that all their taps are read while they are cached. */
static void pack_filters(void *context, int64_t begin, int64_t end, int thread)
{
    const tapwise_pass *pass = context;
    int64_t sources = pass->sources.total, all = pass->targets.total, vectors = vectors_for(all);
    for (int64_t i = begin; i < end; i++) {
        int64_t group = i / vectors, first = i % vectors * LANES;
        tl_range targets = {first, tl_imin(LANES, all - first)};
        real *plane = pass->packed + i * pass->filter_step;
        for (int64_t source = 0; source < sources; source += PACKED_AT_ONCE) {
            tl_run run = {0, source * LANES, tl_imin(PACKED_AT_ONCE, sources - source)};
            for (int64_t k = 0; k < pass->live_count; k++) {
                planes p = filter_planes(pass, group, targets, source, pass->live[k]);
                p.buffer = plane + k * sources * LANES;
                tl_pack_planes(&(tl_runs){&run, 1, pass->filter_source_step, LANES}, p);
            }
        }
        real *bias = plane + pass->live_count * sources * LANES;
        vec_store(bias, (vec){0});
        if (pass->bias) {
            int64_t step = pass->bias->numel > 1 ? pass->bias->strides[0] : 0;
            tl_pack_planes(&(tl_runs){&(tl_run){0, 0, 1}, 1},
                           (planes){tl_address_in(pass->bias, (group * all + first) * step),
                                    targets.count, step, bias});
        }
    }
}

static tl_status pack(const tl_conv_plan *plan, const tl_conv_job *job, void *packed,
                      void *workspace)
{
    tapwise_pass pass;
    bind_plan(&pass, plan, job, packed, workspace);
    int64_t count = pass.conv.groups * vectors_for(pass.targets.total);
    tl_parallel_for(tl_threads_for_cycles((double)(count * pass.filter_step), pass.threads), count,
                    pack_filters, &pass);
    return TL_OK;
}

static box take_tile(const tapwise_pass *pass, int64_t *index)
{
    box tile;
    for (int i = TL_TILE_AXES - 1; i >= 0; i--)
        tile.axes[i] = tl_take_range(pass->tiles[i], index);
    return tile;
}

/* Pairs some channels of a lattice with dense planes at `buffer`, and lists the runs. */
static planes map_lattice(const tapwise_pass *pass, tl_runs *runs, tl_image image, const lattice *l,
                          tl_range channels, char *buffer)
{
    int64_t first = channels.first * image.channel_step, pitches[TL_TILE_AXES], pitch = LANES;
    for (int i = TL_TILE_AXES - 1; i >= 0; pitch *= image.size[i--]) {
        first += l->pixels.axes[i].first * image.step[i];
        image.size[i] = l->pixels.axes[i].count;
        image.step[i] *= l->strides[i];
        pitches[i] = pitch;
    }
    tl_map_image(runs, &image, pitches);
    return (planes){tl_image_address(&image, first), channels.count, image.channel_step,
                    (real *)buffer, pass->packed_step};
}

/* Where the pixels of a lattice are in a plane of the tile's sums. */
static void list_targets(const box *tile, const lattice *l, int64_t *offsets)
{
    int64_t made = 1, pitch = LANES;
    offsets[0] = 0;
    for (int i = TL_TILE_AXES - 1; i >= 0; pitch *= tile->axes[i--].count) {
        tl_range along = l->pixels.axes[i];
        for (int64_t j = 0; j < made; j++)
            offsets[j] += (along.first - tile->axes[i].first) * pitch;
        for (int64_t j = made; j < made * along.count; j++)
            offsets[j] = offsets[j - made] + l->strides[i] * pitch;
        made *= along.count;
    }
}

static tl_range in_group(tl_range channels, tl_partition of, int64_t group)
{
    return (tl_range){group * of.total + channels.first, channels.count};
}

/* The offsets of a packed image's pixels and of its channels, and then room for those of C. */
typedef struct {
    int64_t *pixels, *channels, *sums;
} offset_tables;

static offset_tables list_offsets(const tapwise_pass *pass, char *local)
{
    int64_t *pixels = (int64_t *)(local + pass->offsets_at), *channels = pixels + tile_pixels(pass);
    fill_offsets(pixels, tile_pixels(pass), 0, LANES);
    fill_lane_offsets(channels, pass->sources.size, 0, pass->packed_step);
    return (offset_tables){pixels, channels, channels + pass->sources.size};
}

static void make_targets(void *context, int64_t task, int64_t next, int thread)
{
    const tapwise_pass *pass = context;
    char *local = pass->workspace + (size_t)thread * pass->thread_bytes;
    lattice tile = {take_tile(pass, &task), {1, 1, 1, 1}};
    tl_range targets = tl_take_range(pass->targets, &task);
    int64_t group = task, sources = pass->sources.total, vectors = vectors_for(targets.count);
    const real *filters =
        pass->packed +
        (group * vectors_for(pass->targets.total) + targets.first / LANES) * pass->filter_step;
    real *sums = (real *)(local + pass->sums_at);
    for (int64_t v = 0; v < vectors; v++) {
        vec bias = vec_load(filters + v * pass->filter_step + pass->live_count * sources * LANES);
        for (int64_t i = 0; i < pass->sum_step; i += LANES)
            vec_store(sums + v * pass->sum_step + i, bias);
    }
    offset_tables offsets = list_offsets(pass, local);
    tl_runs runs = {(tl_run *)(local + pass->runs_at)};
    microkernel_args p = {
        .columns = vectors * LANES,
        .a = (real *)(local + pass->sources_at),
        .a_rows = offsets.pixels,
        .a_depth = offsets.channels,
        .b_depth_step = LANES,
        .b_vector_step = pass->filter_step,
        .c = sums,
        .c_rows = offsets.sums,
        .c_vector_step = pass->sum_step,
        .accumulates = true,
    };
    for (int64_t k = 0; k < pass->live_count; k++) {
        tap_pixels pixels = pixels_of(pass, pass->live[k], &tile.pixels);
        if (!(p.rows = pixels.count))
            continue;
        list_targets(&tile.pixels, &pixels.target, offsets.sums);
        for (int64_t i = 0; i < pass->sources.count; i++) {
            tl_range channels = tl_take_range(pass->sources, &(int64_t){i});
            tl_pack_planes(&runs, map_lattice(pass, &runs, pass->source, &pixels.source,
                                              in_group(channels, pass->sources, group),
                                              local + pass->sources_at));
            p.depth = channels.count;
            p.b = filters + (k * sources + channels.first) * LANES;
            tl_microkernel(&p);
        }
    }
    tl_unpack_planes(&runs, map_lattice(pass, &runs, pass->target, &tile,
                                        in_group(targets, pass->targets, group), (char *)sums));
}

/* Stores zero in every tap of a block, which is quicker than in each dead one. */
static void clear_filters(const tapwise_pass *pass, tl_runs *runs, planes block, int64_t sources)
{
    tl_image filter = pass->filters;
    filter.size[0] = sources;
    filter.step[0] = pass->filter_source_step;
    tl_map_image(runs, &filter, (int64_t[TL_TILE_AXES]){0});
    vec zeros = {0};
    block.buffer = (real *)&zeros;
    tl_unpack_planes(runs, block);
}

static void sum_weights(void *context, int64_t task, int64_t next, int thread)
{
    const tapwise_pass *pass = context;
    char *local = pass->workspace + (size_t)thread * pass->thread_bytes;
    tl_range sources = tl_take_range(pass->sources, &task);
    tl_range targets = tl_take_range(pass->targets, &task);
    int64_t group = task;
    offset_tables offsets = list_offsets(pass, local);
    fill_offsets(offsets.sums, sources.count, 0, LANES);
    tl_runs runs = {(tl_run *)(local + pass->runs_at)};
    if (pass->live_count < pass->taps)
        clear_filters(pass, &runs, filter_planes(pass, group, targets, sources.first, 0),
                      sources.count);
    microkernel_args p = {
        .rows = sources.count,
        .columns = vectors_for(targets.count) * LANES,
        .a = (real *)(local + pass->sources_at),
        .a_rows = offsets.channels,
        .a_depth = offsets.pixels,
        .b = (real *)(local + pass->targets_at),
        .b_depth_step = LANES,
        .b_vector_step = pass->packed_step,
        .c = (real *)(local + pass->sums_at),
        .c_rows = offsets.sums,
        .c_vector_step = pass->sum_step,
    };
    for (int64_t k = 0; k < pass->live_count; k++) {
        p.accumulates = false;
        for (int64_t i = 0; i < pass->tile_count; i++) {
            box tile = take_tile(pass, &(int64_t){i});
            tap_pixels pixels = pixels_of(pass, pass->live[k], &tile);
            if (!(p.depth = pixels.count))
                continue;
            tl_pack_planes(&runs, map_lattice(pass, &runs, pass->source, &pixels.source,
                                              in_group(sources, pass->sources, group),
                                              local + pass->sources_at));
            tl_pack_planes(&runs, map_lattice(pass, &runs, pass->target, &pixels.target,
                                              in_group(targets, pass->targets, group),
                                              local + pass->targets_at));
            tl_microkernel(&p);
            p.accumulates = true;
        }
        planes block = filter_planes(pass, group, targets, sources.first, pass->live[k]);
        block.buffer = p.c;
        block.plane_step = pass->sum_step;
        tl_run run = {0, 0, sources.count};
        tl_unpack_planes(&(tl_runs){&run, 1, pass->filter_source_step, LANES}, block);
    }
}

static tl_status run(const tl_conv_plan *plan, const tl_conv_job *job, const void *packed,
                     void *workspace)
{
    tapwise_pass pass;
    bind_plan(&pass, plan, job, packed, workspace);
    tl_run_tasks(pass.threads, pass.tasks,
                 pass.pass == TL_CONV_WEIGHT_GRAD ? sum_weights : make_targets, &pass);
    return TL_OK;
}

const tl_conv_algorithm TL_TUNED(tl_tapwise_conv) = {"tapwise", estimate, make_plan,
                                                     pack,      run,      .takes_half = true};
