/* The weight gradient of Winograd convolution, which is the transpose of the forward pass in g:
 *
 *     dg = G^T M G,    M = sum over patches of (A dY A^T) * (B^T d B), element by element
 *
 *     for each block of the filters, and each split of the spatial tiles:    a task
 *         for each spatial tile:
 *             pack x, and V = B^T d B; in every fourth spatial tile, pick probes
 *             for each few vectors of target channels: pack dy, and Z = A dY A^T
 *                 for each phase, and each strip of a few source channels:
 *                     for each point: M = V^T Z        [sources] x [patches] x [targets]
 *                     add G^T M G to the block's sums, and its rounding error to their noise
 *     add the splits' sums in order, verify them (winograd_screen.h), and unpack them into dw
 *
 * The inverse transform follows every spatial tile, so that M stays in cache and the sums have one
 * element for each tap, not for each point. Each vector of target channels has one plane, which
 * holds the padded filters, then their noise (an estimate of their rounding error), then the
 * probes' lower bounds on their terms. There are no weights to pack.
 *
 * The pass declines if x and dy hold only integers, if a sum is not finite, or if verifying would
 * read too much. */
#include <stdatomic.h>

#include "cpu/conv/winograd_screen.h"

enum {
    /* Wide in targets, since verifying reads the sources again for each block of them. */
    BLOCK_SOURCES = 128,
    BLOCK_TARGETS = 512,
    BLOCK_FILTERS = 128 * 256,
    MIN_PATCHES = 64, /* in a spatial tile: each ends in an inverse transform of the whole block */
    L2_BYTES_FOR_EACH_PATCH = 6 << 10,
    TILES_FOR_EACH_PROBED = 4, /* one spatial tile in this many is probed */
    /* Verifying may read one term in this many: beyond that, a direct pass costs less. */
    TERMS_FOR_EACH_READ = 8 * LANES,
    MIN_BUDGET = 4096,
};

typedef struct {
    winograd w;
    tl_partition channels, vectors; /* of the sources and of the targets, into blocks */
    tl_partition splits;            /* split-K: of the spatial tiles, among tasks */
    int64_t strip_channels;         /* of a block, whose M is inverse-transformed while in cache */
    int64_t target_step, target_point_step; /* Z: [point][vector][patch][LANES] */
    int64_t result_step, result_point_step; /* M: [point][vector][row][LANES] */
    int64_t sum_step, block_size;           /* between planes of padded filters, and blocks */
    int64_t noise_at, min_magnitude_at;     /* in such a plane, after its filters */
    int64_t tasks;
    int thread_count;
    size_t sums_at, threads_at; /* in the workspace */
    tile_space tile;            /* and the rest in a thread's part of it */
    size_t thread_bytes, targets_at, results_at, offsets_at, filter_runs_at, probes_at, scratch_at;

    /* Set for each run. */
    const tl_conv *conv;
    real *sums;
    char *threads;
    _Atomic int64_t budget; /* of terms that verifying may still read */
    atomic_bool declines;
} weight_grad_pass;

_Static_assert(sizeof(weight_grad_pass) <= TL_CONV_STATE_BYTES, "the state must fit in a plan");

typedef struct {
    tl_range channels, vectors;
    int64_t group;
} block;

static block block_at(const weight_grad_pass *pass, int64_t index)
{
    block b;
    b.vectors = tl_take_range(pass->vectors, &index);
    b.channels = tl_take_range(pass->channels, &index);
    b.group = index;
    return b;
}

/* Adds the other splits' planes to `plane`, the first split's. False if a sum is not finite. */
static bool add_planes(const weight_grad_pass *pass, block b, real *plane)
{
    const winograd *w = &pass->w;
    int64_t size = b.channels.count * w->depth_taps * w->padded_taps * LANES;
    int64_t row_size = count_filter_rows(w, b.channels.count) * LANES;
    int64_t others = pass->splits.count - 1;
    tl_reduce_split_k(plane, size, others, pass->block_size);
    tl_reduce_split_k(plane + pass->min_magnitude_at, row_size, others, pass->block_size);
    real *noise = plane + pass->noise_at;
    for (int64_t split = 1; split <= others; split++)
        for (int64_t i = 0; i < row_size; i += LANES)
            vec_store(noise + i, add_noise(vec_load(noise + i),
                                           vec_load(noise + split * pass->block_size + i)));
    vec total = {0};
    for (int64_t i = 0; i < size; i += LANES)
        total += vec_load(plane + i);
    return vec_is_finite(total);
}

/* Finishes, verifies and stores some of a block's planes. */
static void store_planes(weight_grad_pass *pass, block b, real *sums, tl_range share, char *local)
{
    const winograd *w = &pass->w;
    real *first = sums + share.first * pass->sum_step;
    gradient_block gradient = {
        .group = b.group,
        .channels = b.channels,
        .vectors = {b.vectors.first + share.first, share.count},
        .results = first,
        .noise = first + pass->noise_at,
        .min_magnitude = first + pass->min_magnitude_at,
        .plane_step = pass->sum_step,
    };
    for (int64_t i = 0; i < share.count && !pass->declines; i++)
        if (!add_planes(pass, b, first + i * pass->sum_step))
            pass->declines = true;
    if (pass->declines)
        return;
    int64_t read =
        tl_verify_block(w, pass->conv, &gradient, pass->budget, local + pass->scratch_at);
    if (atomic_fetch_sub(&pass->budget, read) < read)
        pass->declines = true;

    tl_runs runs = {(tl_run *)(local + pass->filter_runs_at)};
    tl_map_padded_filters(w, b.channels.count, &runs);
    for (int64_t i = 0; i < share.count; i++)
        tl_unpack_planes(&runs,
                         tl_winograd_filter_planes(w, b.group, gradient.vectors.first + i,
                                                   b.channels.first, first + i * pass->sum_step));
}

/* A dY A^T for vector `index` of a block's targets, after packing it and the next few if due. */
static void transform_targets(const weight_grad_pass *pass, const winograd_tile *tile, block b,
                              int64_t index, real *points)
{
    const winograd *w = &pass->w;
    int64_t plane = index % w->target_planes;
    if (plane == 0) {
        int64_t lane = (b.vectors.first + index) * LANES, step = w->target.channel_step;
        int64_t vectors = tl_imin(w->target_planes, b.vectors.count - index);
        int64_t count = tl_imin(vectors * LANES, w->target_channels - lane);
        tl_address first =
            tl_image_address(&w->target, (b.group * w->target_channels + lane) * step);
        tl_pack_planes(&tile->target_runs,
                       (planes){first, count, step, tile->packed_target, w->target_plane_step});
    }
    patch_list list = tl_target_patches(w, tile, plane, 0, points, pass->target_point_step);
    tl_transform_targets(&list);
}

/* The GEMMs and G^T M G, for some of a block's source channels in one phase. */
static void add_strip(const weight_grad_pass *pass, block b, const winograd_tile *tile,
                      microkernel_args p, int64_t phase, tl_range channels, real *sums, char *local)
{
    const winograd *w = &pass->w;
    real *targets = (real *)(local + pass->targets_at),
         *results = (real *)(local + pass->results_at);
    int64_t row = channels.first * w->depth_taps,
            phase_row = phase * b.channels.count * w->depth_taps;
    p.rows = channels.count * w->depth_taps;
    p.a_rows = tile->channel_offsets + phase_row + row;
    for (int64_t point = 0; point < w->patch_points; point++) {
        p.a = tile->sources + point * w->source_point_step;
        tl_range needed = patches_needing(w, tile, point);
        p.depth = needed.count;
        p.a_depth = tile->patch_offsets + needed.first;
        p.b = targets + point * pass->target_point_step + needed.first * LANES;
        p.c = results + point * pass->result_point_step;
        tl_microkernel(&p);
    }
    /* add_tile() puts the table of the filters' offsets right after `c_rows`. */
    const int64_t *filters = p.c_rows + pass->strip_channels * w->depth_taps;
    for (int64_t i = 0; i < p.columns / LANES; i++) {
        real *plane = sums + i * pass->sum_step;
        patch_list list =
            tl_filter_patches(w, plane + row * w->padded_taps * LANES, filters, channels.count,
                              phase, results + i * pass->result_step, pass->result_point_step);
        tl_inverse_transform_filters(&list, plane + pass->noise_at + (phase_row + row) * LANES);
    }
}

/* `chosen` is NULL unless this spatial tile is probed. */
static void add_tile(const weight_grad_pass *pass, block b, const winograd_tile *tile,
                     const probes *chosen, real *sums, char *local)
{
    const winograd *w = &pass->w;
    int64_t rows = pass->strip_channels * w->depth_taps;
    int64_t *items = (int64_t *)(local + pass->offsets_at), *filters = items + rows;
    fill_offsets(items, rows, 0, LANES);
    fill_offsets(filters, rows, 0, w->padded_taps * LANES);
    real *targets = (real *)(local + pass->targets_at);
    if (tile->is_partial)
        tl_clear_gaps(&tile->target_runs, tile->packed_target, w->tiling.target_pixels * LANES,
                      w->target_planes, w->target_plane_step);
    microkernel_args p = {
        .b_depth_step = LANES,
        .b_vector_step = pass->target_step,
        .c_rows = items,
        .c_vector_step = pass->result_step,
    };
    for (int64_t first = 0; first < b.vectors.count; first += TILE_VECTORS) {
        int64_t vectors = tl_imin(TILE_VECTORS, b.vectors.count - first);
        for (int64_t i = first; i < first + vectors; i++) {
            transform_targets(pass, tile, b, i, targets + (i - first) * pass->target_step);
            if (chosen)
                tl_probe_plane(w, chosen,
                               tile->packed_target + i % w->target_planes * w->target_plane_step,
                               sums + i * pass->sum_step + pass->min_magnitude_at);
        }
        p.columns = vectors * LANES;
        for (int64_t phase = 0; phase < w->source_phases; phase++)
            for (int64_t c = 0; c < b.channels.count; c += pass->strip_channels) {
                tl_range strip = {c, tl_imin(pass->strip_channels, b.channels.count - c)};
                add_strip(pass, b, tile, p, phase, strip, sums + first * pass->sum_step, local);
            }
    }
}

static void sum_block(void *context, int64_t task, int64_t next, int thread)
{
    weight_grad_pass *pass = context;
    char *local = pass->threads + (size_t)thread * pass->thread_bytes;
    real *sums = pass->sums + (pass->splits.count > 1 ? task : thread) * pass->block_size;
    tl_range tiles = tl_take_range(pass->splits, &task);
    block b = block_at(pass, task);
    if (pass->declines)
        return;
    memset(sums, 0, (size_t)pass->block_size * sizeof *sums);
    probes chosen;
    chosen.channels = b.channels.count;
    chosen.rows = (probe *)(local + pass->probes_at);
    for (int64_t i = 0; i < tiles.count; i++) {
        winograd_tile tile = tl_open_winograd_tile(&pass->w, tiles.first + i, &pass->tile, local);
        bool is_probed = i % TILES_FOR_EACH_PROBED == 0;
        if (is_probed)
            tl_list_candidates(&pass->w, &tile, &chosen);
        tl_transform_tile(&pass->w, &tile, b.group, b.channels, is_probed ? tl_pick_probes : NULL,
                          &chosen);
        add_tile(pass, b, &tile, is_probed ? &chosen : NULL, sums, local);
    }
    if (pass->splits.count == 1)
        store_planes(pass, b, sums, (tl_range){0, b.vectors.count}, local);
}

/* The reduction of split-K. Each block is shared among as many tasks as it had splits, or vectors
 * if those are fewer. */
static void reduce_splits(void *context, int64_t task, int64_t next, int thread)
{
    weight_grad_pass *pass = context;
    int64_t splits = pass->splits.count, index = task / splits, share = task % splits;
    block b = block_at(pass, index);
    tl_partition shares = tl_partition_into(b.vectors.count, splits, 1);
    if (share < shares.count)
        store_planes(pass, b, pass->sums + index * splits * pass->block_size,
                     tl_take_range(shares, &share),
                     pass->threads + (size_t)thread * pass->thread_bytes);
}

static int64_t split_into_blocks(weight_grad_pass *pass, int parts)
{
    winograd *w = &pass->w;
    pass->vectors =
        tl_partition_evenly(vectors_for(w->target_channels), BLOCK_TARGETS / LANES, TILE_VECTORS);
    int64_t sources = tl_imin(BLOCK_SOURCES, BLOCK_FILTERS / (pass->vectors.size * LANES));
    pass->channels = tl_partition_evenly(w->source_channels, sources / w->source_phases, LANES);
    int64_t patches =
        tl_imax(tl_block_items(TL_BLOCK_WINOGRAD_TILE, L2_BYTES_FOR_EACH_PATCH), MIN_PATCHES);
    tl_size_winograd_tiles(w, patches * MAX_N * MAX_N / w->patch_points, pass->channels.size,
                           false);
    /* Each strip reads all of Z, which grows with the patches, and its own M must stay in L2. */
    pass->strip_channels =
        tl_partition_evenly(pass->channels.size, patches * 3 / 8 / w->depth_taps, TILE_ROWS).size;
    /* Smaller blocks repeat transforms, so only idle threads justify them. */
    while (w->groups * pass->channels.count * pass->vectors.count * w->tiling.tile_count < parts &&
           pass->vectors.size > TILE_VECTORS)
        pass->vectors =
            tl_partition_into(pass->vectors.total, 2 * pass->vectors.count, TILE_VECTORS);
    int64_t blocks = w->groups * pass->channels.count * pass->vectors.count;
    int64_t splits = blocks % parts == 0 ? 1 : tl_divide_up(tl_tasks_wanted(parts), blocks);
    pass->splits = tl_partition_into(w->tiling.tile_count, splits, 1);
    return blocks;
}

void tl_plan_winograd_weight_grad(tl_conv_plan *plan, const tl_conv_job *job)
{
    weight_grad_pass *pass = (weight_grad_pass *)plan->state;
    winograd *w = &pass->w;
    int64_t blocks = split_into_blocks(pass, tl_threads_for_cycles(w->cost, job->parts));
    int64_t tasks = pass->tasks = blocks * pass->splits.count, channels = pass->channels.size;
    int64_t rows = count_filter_rows(w, channels);
    pass->thread_count = (int)tl_imin(tl_threads_for_cycles(w->cost, job->threads), tasks);
    pass->target_step = staggered(w->tile_patches * LANES);
    pass->target_point_step = staggered(TILE_VECTORS * pass->target_step);
    pass->result_step = staggered(pass->strip_channels * w->depth_taps * LANES);
    pass->result_point_step = staggered(TILE_VECTORS * pass->result_step);
    pass->noise_at = channels * w->depth_taps * w->padded_taps * LANES;
    pass->min_magnitude_at = pass->noise_at + rows * LANES;
    pass->sum_step = staggered(pass->min_magnitude_at + rows * LANES);
    pass->block_size = pass->vectors.size * pass->sum_step;

    size_t *local = &pass->thread_bytes, *bytes = &plan->workspace_bytes;
    *local = 0;
    pass->tile = tl_reserve_tile_space(w, channels, local);
    pass->targets_at = tl_reserve(local, w->patch_points * pass->target_point_step, sizeof(real));
    pass->results_at = tl_reserve(local, w->patch_points * pass->result_point_step, sizeof(real));
    pass->offsets_at = tl_reserve(local, 2 * rows, sizeof(int64_t));
    pass->filter_runs_at = tl_reserve(local, max_padded_filter_runs(w, channels), sizeof(tl_run));
    pass->scratch_at = tl_reserve(local, 1, tl_verify_scratch_bytes(w, pass->vectors.size));
    pass->probes_at = tl_reserve(local, rows * PROBES, sizeof(probe));
    pass->sums_at = tl_reserve(bytes, pass->splits.count > 1 ? tasks : pass->thread_count,
                               (size_t)pass->block_size * sizeof(real));
    pass->threads_at = tl_reserve(bytes, pass->thread_count, *local);
}

tl_status tl_run_winograd_weight_grad(const tl_conv_plan *plan, const tl_conv_job *job,
                                      const void *packed, void *workspace)
{
    /* Users expect exact results from integer data, which the transforms' fractions would round. */
    if (tl_holds_only_integers(job->operands.y) && tl_holds_only_integers(job->operands.x))
        return TL_ERR_UNSUPPORTED;
    weight_grad_pass pass;
    memcpy(&pass, plan->state, sizeof pass);
    bind_winograd(&pass.w, job);
    pass.conv = job->operands.conv;
    pass.sums = (real *)((char *)workspace + pass.sums_at);
    pass.threads = (char *)workspace + pass.threads_at;
    atomic_init(&pass.budget,
                (int64_t)(tl_conv_products(pass.conv) / TERMS_FOR_EACH_READ) + MIN_BUDGET);
    atomic_init(&pass.declines, false);
    tl_run_tasks(pass.thread_count, pass.tasks, sum_block, &pass);
    double cycles = (double)(pass.tasks * pass.block_size) / 2;
    if (pass.splits.count > 1)
        tl_run_tasks(tl_threads_for_cycles(cycles, pass.thread_count), pass.tasks, reduce_splits,
                     &pass);
    return pass.declines ? TL_ERR_UNSUPPORTED : TL_OK;
}
