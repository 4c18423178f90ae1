/* The forward pass and the input gradient of Winograd convolution. The latter is the same
 * computation, with the filters flipped and their two channel axes exchanged.
 *
 *     pack:  screen the filters, and decline if they fail
 *            U = G g G^T, if the tasks share it
 *     run:   for each group and spatial tile:               a task, or a few that share it
 *                pack the sources, and V = B^T d B
 *                screen the patches, and mark those that fail
 *                for each block of target channels:
 *                    for each K step of source channels:
 *                        U = G g G^T for the step, unless it is shared
 *                        for each point: M += V U           [patches] x [sources] x [targets]
 *                    meanwhile prefetch the block's targets and the next tile's sources, or
 *                    if the operands outgrow L2, those of the next point
 *                    epilogue: A^T M A plus the bias, unpacked into the target
 *            recompute the marked patches by direct convolution
 *
 * U is four times the size of 3x3 filters, and every spatial tile reads all of it. It is packed
 * once, and shared, if one group's fits its share of L3 and there are enough patches to reuse it.
 * Otherwise each task transforms a step at a time, which costs less than fetching U from memory,
 * and the packed buffer holds only the screen's scale for each source channel, from
 * tl_find_channel_scales().
 *
 * winograd.h has the layout of V, and forward_pass those of U and M. When U is shared, a spatial
 * tile is sized so that V and one block's M stay in L2, but aims for at least MIN_PATCHES.
 * Otherwise it aims for UNSHARED_PATCHES. */
#include <stdatomic.h>

#include "cpu/conv/epilogue.h"
#include "cpu/conv/winograd_screen.h"

enum {
    /* Patches in a spatial tile that repay reading U, and that repay computing it. */
    MIN_PATCHES = 32,
    UNSHARED_PATCHES = 64,
    CHANNEL_BLOCK_VECTORS = 4,
    MIN_PANEL_CHANNELS = 96, /* from here V outgrows L2, so it is stored in panels */
    FILTER_CHANNELS = 16,    /* packed at once */
    STEP_ROWS = 128,         /* of U in a K step */
};

typedef struct {
    winograd w;
    tl_partition vectors;        /* of target channels, into channel blocks */
    tl_partition channel_blocks; /* into tasks */
    tl_partition steps;          /* of source channels, into K steps */
    bool shares_filters, is_non_temporal;
    bool is_streamed; /* the operands outgrow L2, so each point's GEMM prefetches for the next */
    int64_t filter_point_step,
        filter_step; /* U: [group][vector][target phase][point][row][LANES] */
    int64_t result_step, result_point_step; /* M: [point][vector][target phase][patch][LANES] */
    int64_t tasks;
    int thread_count;
    size_t shared_filters_at, channel_scales_at;            /* in the packed weights */
    size_t rows_at, filter_norms_at, failed_at, threads_at; /* in the workspace */
    tile_space tile; /* and the rest in a thread's part of it */
    size_t thread_bytes, results_at, filters_at, padded_at, filter_runs_at, scratch_at;

    /* Set by bind_plan(). */
    const tl_conv_job *job;
    const tl_array *bias;
    real *filters, *channel_scales;
    int64_t *result_rows; /* the microkernel's table of each patch's offset in M */
    real *filter_norms;
    bool *has_failed; /* for each patch of each group */
    char *threads;
    _Atomic int64_t failed_patches;
    atomic_bool declines;
} forward_pass;

_Static_assert(sizeof(forward_pass) <= TL_CONV_STATE_BYTES, "the state must fit in a plan");

/* G g G^T, for every phase of one vector of target channels. */
static void transform_filters(const forward_pass *pass, int64_t group, int64_t vector,
                              tl_range channels, real *to, char *local)
{
    const winograd *w = &pass->w;
    real *padded = (real *)(local + pass->padded_at);
    planes all_channels = tl_winograd_filter_planes(w, group, vector, 0, NULL);
    if (w->source_phases * w->target_phases > 1)
        memset(padded, 0, pass->filter_runs_at - pass->padded_at);
    int64_t at[FILTER_CHANNELS * MAX_DEPTH_TAPS];
    fill_offsets(at, FILTER_CHANNELS * w->depth_taps, 0, w->padded_taps * LANES);
    int64_t phase_step =
        w->is_transposed ? pass->filter_step : channels.count * w->depth_taps * LANES;
    tl_runs runs = {(tl_run *)(local + pass->filter_runs_at)};
    for (int64_t c = 0; c < channels.count; c += FILTER_CHANNELS) {
        int64_t count = tl_imin(FILTER_CHANNELS, channels.count - c), first = channels.first + c;
        if (c == 0 || count < FILTER_CHANNELS)
            tl_map_padded_filters(w, count, &runs);
        tl_pack_planes(&runs, tl_winograd_filter_planes(w, group, vector, first, padded));
        for (int64_t i = 0; i < FILTER_CHANNELS; i++)
            prefetch_filters(w, all_channels, first + FILTER_CHANNELS + i);
        for (int64_t phase = 0; phase < w->source_phases * w->target_phases; phase++) {
            real *points = to + phase * phase_step + c * w->depth_taps * LANES;
            patch_list list =
                tl_filter_patches(w, padded, at, count, phase, points, pass->filter_point_step);
            tl_transform_filters(&list);
        }
    }
}

static real *shared_filters(const forward_pass *pass, int64_t group, int64_t vector)
{
    return pass->filters +
           (group * pass->vectors.total + vector) * pass->w.target_phases * pass->filter_step;
}

static real *filter_norms_of(const forward_pass *pass, int64_t group, int64_t vector)
{
    return pass->filter_norms +
           (group * pass->vectors.total + vector) * filter_norms_size(&pass->w);
}

static real *channel_scales(const forward_pass *pass, int64_t group)
{
    return pass->channel_scales + group * vectors_for(pass->w.source_channels) * LANES;
}

/* Screens one vector of filters, and transforms it if the tasks share U. */
static void prepare_filters(void *context, int64_t task, int64_t next, int thread)
{
    forward_pass *pass = context;
    if (pass->declines)
        return;
    char *local = pass->threads + (size_t)thread * pass->thread_bytes;
    int64_t group = task / pass->vectors.total, vector = task % pass->vectors.total;
    if (!tl_screen_filters(&pass->w, group, vector, filter_norms_of(pass, group, vector),
                           local + pass->scratch_at))
        pass->declines = true;
    else if (pass->shares_filters)
        transform_filters(pass, group, vector, (tl_range){0, pass->w.source_channels},
                          shared_filters(pass, group, vector), local);
}

/* The filters of a channel block and a K step. */
typedef struct {
    int64_t group;
    tl_range vectors, channels;
} filter_block;

static const real *transformed_filters(const forward_pass *pass, filter_block b, char *local)
{
    const winograd *w = &pass->w;
    if (pass->shares_filters)
        return shared_filters(pass, b.group, b.vectors.first) +
               b.channels.first * w->depth_taps * LANES;
    real *filters = (real *)(local + pass->filters_at);
    for (int64_t i = 0; i < b.vectors.count; i++)
        transform_filters(pass, b.group, b.vectors.first + i, b.channels,
                          filters + i * w->target_phases * pass->filter_step, local);
    return filters;
}

/* The part of V that a K step reads at one point. */
static void queue_point(const winograd *w, const winograd_tile *tile, tl_range channels,
                        int64_t point, prefetch_queue *queue)
{
    real *first = tile->sources + point * w->source_point_step +
                  channels.first / LANES * w->source_plane_step;
    queue_ranges(queue, (tl_address){first, REAL_DTYPE},
                 w->source_phases * vectors_for(channels.count) * w->source_plane_step,
                 tl_divide_up(tile->source_patches, w->panel_patches), w->source_panel_step);
}

/* One point's share of the untransformed filters, as rows along their outer channel axis. */
static void queue_filters(const winograd *w, filter_block b, int64_t point, prefetch_queue *queue)
{
    int64_t targets =
        tl_imin(b.vectors.count * LANES, w->target_channels - b.vectors.first * LANES);
    int64_t rows = w->is_transposed ? b.channels.count : targets;
    int64_t step = w->is_transposed ? w->filter_source_step : w->filter_target_step;
    int64_t length = (w->is_transposed ? targets : b.channels.count) * w->filters->numel /
                     (w->filters->shape[0] * w->filters->shape[1]);
    int64_t first = rows * point / w->patch_points, end = rows * (point + 1) / w->patch_points;
    planes start = tl_winograd_filter_planes(w, b.group, b.vectors.first, b.channels.first, NULL);
    queue_ranges(queue, tl_advance(start.array, first * step), length, end - first, step);
}

/* M = V U for one K step, one GEMM for each point. `next` follows it, and may have no vectors. */
static void multiply_step(const forward_pass *pass, const winograd_tile *tile, filter_block b,
                          filter_block next, char *local, prefetch_queue *queue)
{
    const winograd *w = &pass->w;
    const real *filters = transformed_filters(pass, b, local);
    microkernel_args p = {
        .columns = b.vectors.count * w->target_phases * LANES,
        .depth = count_filter_rows(w, b.channels.count),
        .a_depth = tile->channel_offsets + b.channels.first * w->depth_taps,
        .b_depth_step = LANES,
        .b_vector_step = pass->filter_step,
        .c_vector_step = pass->result_step,
        .accumulates = b.channels.first > 0,
    };
    int64_t work = tile->patches * p.columns / LANES * p.depth;
    p.queue = pace_prefetches(queue, w->patch_points * work);
    for (int64_t point = 0; point < w->patch_points; point++) {
        p.a = tile->sources + point * w->source_point_step;
        p.b = filters + point * pass->filter_point_step;
        p.c = (real *)(local + pass->results_at) + point * pass->result_point_step;
        tl_range needed = patches_needing(w, tile, point);
        p.rows = needed.count;
        p.a_rows = tile->patch_offsets + needed.first;
        p.c_rows = pass->result_rows + needed.first;
        if (pass->is_streamed) {
            bool is_last = point == w->patch_points - 1;
            clear_prefetches(queue);
            queue_point(w, tile, is_last ? next.channels : b.channels, is_last ? 0 : point + 1,
                        queue);
            if (!pass->shares_filters && next.vectors.count)
                queue_filters(w, next, point, queue);
            if (!is_last && pass->shares_filters)
                queue_ranges(queue, (tl_address){(real *)p.b + pass->filter_point_step, REAL_DTYPE},
                             p.depth * LANES, p.columns / LANES, pass->filter_step);
            p.queue = pace_prefetches(queue, p.rows * p.columns / LANES * p.depth);
        }
        tl_microkernel(&p);
        /* Stale values would reach only discarded outputs, but those are tested for NaN too. */
        bool has_stale = !p.accumulates && needed.count < tile->patches;
        for (int64_t v = 0; has_stale && v < p.columns / LANES; v++) {
            real *plane = p.c + v * p.c_vector_step;
            int64_t end = needed.first + needed.count;
            memset(plane, 0, (size_t)needed.first * sizeof(vec));
            memset(plane + end * LANES, 0, (size_t)(tile->patches - end) * sizeof(vec));
        }
    }
}

/* `index` counts the K steps of all channel blocks. */
static filter_block filter_block_at(const forward_pass *pass, int64_t group, int64_t index)
{
    tl_range channels = tl_take_range(pass->steps, &index);
    bool exists = index < pass->vectors.count;
    return (filter_block){group, exists ? tl_take_range(pass->vectors, &index) : (tl_range){0},
                          channels};
}

/* The epilogue: A^T M A, the bias, and the store. False if a result is not finite. */
static bool store_channel_block(const forward_pass *pass, const winograd_tile *tile, int64_t group,
                                tl_range vectors, real *results)
{
    const winograd *w = &pass->w;
    bool is_finite = true;
    for (int64_t i = 0; i < vectors.count; i++) {
        int64_t plane = i % w->target_planes, lane = (vectors.first + i) * LANES;
        int64_t channel = group * w->target_channels + lane;
        int64_t lanes = tl_imin(LANES, w->target_channels - lane);
        real bias[LANES] = {0};
        for (int64_t j = 0; pass->bias && j < lanes; j++)
            bias[j] = load_at(tl_address_in(pass->bias, 0), (channel + j) * pass->bias->strides[0]);
        for (int64_t phase = 0; phase < w->target_phases; phase++) {
            real *points = results + (i * w->target_phases + phase) * pass->result_step;
            patch_list list =
                tl_target_patches(w, tile, plane, phase, points, pass->result_point_step);
            is_finite &= tl_inverse_transform_targets(&list, bias);
        }
        if (plane == w->target_planes - 1 || i == vectors.count - 1) {
            int64_t step = w->target.channel_step;
            tl_address first = tl_image_address(&w->target, (channel - plane * LANES) * step);
            planes target = {first, plane * LANES + lanes, step, tile->packed_target,
                             w->target_plane_step};
            (pass->is_non_temporal ? tl_unpack_planes_non_temporal
                                   : tl_unpack_planes)(&tile->target_runs, target);
            if (pass->job->epilogue)
                tl_finish_runs(pass->job, &tile->target_runs, target, channel - plane * LANES);
        }
    }
    return is_finite;
}

static void queue_targets(const winograd *w, const winograd_tile *tile, int64_t group,
                          tl_range vectors, prefetch_queue *queue)
{
    int64_t first = vectors.first * LANES, step = w->target.channel_step;
    tl_address start = tl_image_address(&w->target, (group * w->target_channels + first) * step);
    int64_t channels = tl_imin(vectors.count * LANES, w->target_channels - first);
    tl_queue_prefetches(queue, &tile->target_runs, (planes){start, channels, step});
}

/* `index` numbers the spatial tiles of all groups. `runs` is written over. */
static void queue_sources(const winograd *w, int64_t index, tl_runs runs, prefetch_queue *queue)
{
    tl_spatial_tile place = tl_take_tile(&w->tiling, &index);
    int64_t step = w->source.channel_step;
    tl_address start = tl_image_address(&w->source, index * w->source_channels * step);
    tl_map_sources(&runs, &w->tiling, &place, &w->source, LANES);
    tl_queue_prefetches(queue, &runs, (planes){start, w->source_channels, step});
}

static void compute_tile(void *context, int64_t task, int64_t next, int thread)
{
    forward_pass *pass = context;
    const winograd *w = &pass->w;
    if (pass->declines)
        return;
    char *local = pass->threads + (size_t)thread * pass->thread_bytes;
    tl_range channel_blocks = tl_take_range(pass->channel_blocks, &task);
    int64_t group = task / w->tiling.tile_count;
    winograd_tile tile = tl_open_winograd_tile(w, task % w->tiling.tile_count, &pass->tile, local);
    /* Of the tasks that share a spatial tile, the first screens it. */
    bool screens = channel_blocks.first == 0;
    tl_transform_tile(w, &tile, group, (tl_range){0, w->source_channels},
                      screens ? tl_measure_plane : NULL, channel_scales(pass, group));
    int64_t failed =
        screens ? tl_screen_patches(w, &tile, pass->has_failed + group * w->patches) : 0;
    /* If over half of all patches fail, one direct pass costs less than recomputing them. */
    if (failed > 0 &&
        atomic_fetch_add(&pass->failed_patches, failed) + failed > w->groups * w->patches / 2)
        pass->declines = true;
    real *results = (real *)(local + pass->results_at);
    for (int64_t i = 0; i < channel_blocks.count; i++) {
        tl_range vectors = tl_take_range(pass->vectors, &(int64_t){channel_blocks.first + i});
        prefetch_queue queue;
        clear_prefetches(&queue);
        if (!pass->is_streamed) {
            queue_targets(w, &tile, group, vectors, &queue);
            if (next != TL_NO_TASK && i == channel_blocks.count - 1)
                queue_sources(w, next / pass->channel_blocks.count, tile.source_runs, &queue);
        }
        int64_t first = (channel_blocks.first + i) * pass->steps.count;
        for (int64_t step = first; step < first + pass->steps.count; step++)
            multiply_step(pass, &tile, filter_block_at(pass, group, step),
                          filter_block_at(pass, group, step + 1), local, &queue);
        if (!store_channel_block(pass, &tile, group, vectors, results))
            pass->declines = true;
    }
}

static void lay_out_filters(forward_pass *pass, int64_t channels)
{
    pass->filter_point_step = staggered(count_filter_rows(&pass->w, channels) * LANES);
    pass->filter_step = staggered(pass->w.patch_points * pass->filter_point_step);
}

static void split_into_tasks(forward_pass *pass, int parts, const tl_conv_job *job)
{
    winograd *w = &pass->w;
    int64_t vectors = vectors_for(w->target_channels);
    lay_out_filters(pass, w->source_channels);
    double filter_bytes =
        (double)(vectors * w->target_phases) * (double)pass->filter_step * sizeof(real);
    bool fits = filter_bytes <= (double)tl_block_bytes(TL_BLOCK_WINOGRAD_FILTERS);
    bool is_worth_sharing = fits && w->patches > UNSHARED_PATCHES;
    pass->shares_filters = job->keeps_packed || is_worth_sharing;
    pass->is_streamed = !is_worth_sharing && w->source_phases == 1 &&
                        filter_bytes > (double)tl_block_bytes(TL_BLOCK_GEMM_UNCACHED);
    /* K steps set the order of sums, so they must not depend on whether U is kept. */
    int64_t step = pass->is_streamed && !job->is_inference ? STEP_ROWS / w->depth_taps : INT64_MAX;
    pass->steps = tl_partition_evenly(w->source_channels, step, FILTER_CHANNELS);
    if (!pass->shares_filters)
        lay_out_filters(pass, pass->steps.size);

    int64_t channel_block =
        tl_divide_up(pass->shares_filters ? CHANNEL_BLOCK_VECTORS : TILE_VECTORS, w->target_phases);
    pass->vectors =
        tl_partition_evenly(vectors, channel_block, w->target_phases > 1 ? 1 : TILE_VECTORS);
    int64_t held =
        w->source_phases * vectors_for(w->source_channels) + pass->vectors.size * w->target_phases;
    int64_t patches = UNSHARED_PATCHES;
    if (fits && pass->shares_filters && w->patches > MIN_PATCHES) {
        patches = tl_block_items(TL_BLOCK_WINOGRAD_TILE, sizeof(vec)) / (held * w->patch_points);
        patches = tl_imax(patches, MIN_PATCHES);
        patches = tl_imin(patches, tl_imax(w->patches * w->groups / parts, 2 * TILE_ROWS));
    }
    tl_size_winograd_tiles(w, patches, w->source_channels,
                           w->source_phases * w->source_channels >= MIN_PANEL_CHANNELS);
    /* Sharing a spatial tile among tasks repeats its transform, so only idle threads justify it. */
    int64_t tiles = w->groups * w->tiling.tile_count;
    int64_t shares = tiles % parts == 0 || tiles >= 4 * parts ? 1
                     : tiles < parts                          ? tl_divide_up(parts, tiles)
                                                              : 2;
    pass->channel_blocks = tl_partition_into(pass->vectors.count, shares, 1);
}

void tl_plan_winograd_forward(tl_conv_plan *plan, const tl_conv_job *job)
{
    forward_pass *pass = (forward_pass *)plan->state;
    winograd *w = &pass->w;
    split_into_tasks(pass, tl_threads_for_cycles(w->cost, job->parts), job);
    pass->tasks = w->groups * w->tiling.tile_count * pass->channel_blocks.count;
    pass->thread_count = (int)tl_imin(tl_threads_for_cycles(w->cost, job->threads), pass->tasks);
    const tl_array *out = &job->call->arrays[TL_CONV_RESULT];
    pass->is_non_temporal = w->target.channel_step == 1 && w->groups == 1 && !is_half(out->dtype) &&
                            !job->epilogue && is_worth_streaming(out->numel);
    plan->applies_epilogue = true;
    plan->packed_format = job->keeps_packed ? w->line_points : 0;
    int64_t channel_block_planes = pass->vectors.size * w->target_phases;
    pass->result_step = staggered(w->tile_patches * LANES);
    pass->result_point_step = staggered(channel_block_planes * pass->result_step);

    size_t *local = &pass->thread_bytes, *bytes = &plan->workspace_bytes;
    *local = 0;
    size_t filter_bytes = (size_t)pass->filter_step * sizeof(real);
    pass->tile = tl_reserve_tile_space(w, w->source_channels, local);
    pass->results_at = tl_reserve(local, w->patch_points * pass->result_point_step, sizeof(real));
    pass->filters_at =
        tl_reserve(local, pass->shares_filters ? 0 : channel_block_planes, filter_bytes);
    pass->padded_at =
        tl_reserve(local, FILTER_CHANNELS * w->depth_taps * w->padded_taps, sizeof(vec));
    pass->filter_runs_at =
        tl_reserve(local, max_padded_filter_runs(w, FILTER_CHANNELS), sizeof(tl_run));
    pass->scratch_at = tl_reserve(local, 1, tl_filter_screen_bytes(w));
    int64_t shared_vectors = pass->shares_filters ? w->groups * pass->vectors.total : 0;
    pass->shared_filters_at =
        tl_reserve(&plan->packed_bytes, shared_vectors * w->target_phases, filter_bytes);
    pass->rows_at = tl_reserve(bytes, w->tile_patches, sizeof(int64_t));
    pass->filter_norms_at =
        tl_reserve(bytes, w->groups * pass->vectors.total * filter_norms_size(w), sizeof(real));
    pass->channel_scales_at =
        tl_reserve(&plan->packed_bytes, w->groups * vectors_for(w->source_channels), sizeof(vec));
    pass->failed_at = tl_reserve(bytes, w->groups * w->patches, sizeof(bool));
    pass->threads_at = tl_reserve(bytes, pass->thread_count, *local);
}

static void bind_plan(forward_pass *pass, const tl_conv_plan *plan, const tl_conv_job *job,
                      const void *packed, char *workspace)
{
    memcpy(pass, plan->state, sizeof *pass);
    bind_winograd(&pass->w, job);
    pass->job = job;
    pass->bias = job->operands.bias;
    pass->filters = (real *)((const char *)packed + pass->shared_filters_at);
    pass->channel_scales = (real *)((const char *)packed + pass->channel_scales_at);
    pass->result_rows = (int64_t *)(workspace + pass->rows_at);
    pass->filter_norms = (real *)(workspace + pass->filter_norms_at);
    pass->has_failed = (bool *)(workspace + pass->failed_at);
    pass->threads = workspace + pass->threads_at;
    atomic_init(&pass->failed_patches, 0);
    atomic_init(&pass->declines, false);
}

tl_status tl_pack_winograd_forward(const tl_conv_plan *plan, const tl_conv_job *job, void *packed,
                                   void *workspace)
{
    forward_pass pass;
    bind_plan(&pass, plan, job, packed, workspace);
    int64_t vectors = pass.w.groups * pass.vectors.total;
    double cycles = (double)(vectors * pass.filter_step) / (pass.shares_filters ? 2 : 8);
    tl_run_tasks(tl_threads_for_cycles(cycles, pass.thread_count), vectors, prepare_filters, &pass);
    for (int64_t group = 0; group < pass.w.groups; group++)
        if (pass.declines || !tl_find_channel_scales(&pass.w, filter_norms_of(&pass, group, 0),
                                                     channel_scales(&pass, group)))
            return TL_ERR_UNSUPPORTED;
    return TL_OK;
}

tl_status tl_run_winograd_forward(const tl_conv_plan *plan, const tl_conv_job *job,
                                  const void *packed, void *workspace)
{
    forward_pass pass;
    bind_plan(&pass, plan, job, packed, workspace);
    pass.is_non_temporal =
        pass.is_non_temporal &&
        has_aligned_vectors(&job->call->arrays[TL_CONV_RESULT], pass.w.target_channels);
    fill_offsets(pass.result_rows, pass.w.tile_patches, 0, LANES);
    tl_run_tasks(pass.thread_count, pass.tasks, compute_tile, &pass);
    if (pass.declines)
        return TL_ERR_UNSUPPORTED;
    int64_t failed = pass.failed_patches;
    return failed ? tl_recompute_patches(&pass.w, job, pass.has_failed, failed) : TL_OK;
}
