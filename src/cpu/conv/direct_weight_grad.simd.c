/* The weight gradient of direct convolution: the forward GEMM, with pixels as K.
 *
 *     for each block of the filters, and each split of the spatial tiles:    a task
 *         for each spatial tile: pack x and dy, and begin to prefetch the next
 *             GEMM: [taps x units] x [pixels] x [channels], added to the block's sums
 *     add the splits' sums in order, and unpack them into dw
 *
 * The sums have the layout of packed filters. Split-K is used when there are too few blocks to
 * occupy the threads. There are no weights to pack. */
#include "cpu/conv/direct.h"

typedef struct {
    direct_conv d;
    tl_partition units, channel_blocks,
        splits;                   /* a block is a range of each of the first two, within one pack */
    int64_t sum_step, block_size; /* between planes of sums, and between blocks of them */
    int64_t tasks;
    int thread_count;
    size_t sums_at, threads_at;
    size_t thread_bytes, packed_input_at, accum_at, offsets_at, pixels_at;
    size_t source_runs_at, target_runs_at, filter_runs_at;

    /* Set for each run. */
    real *sums;
    char *threads;
} weight_grad_pass;

_Static_assert(sizeof(weight_grad_pass) <= TL_CONV_STATE_BYTES, "the state must fit in a plan");

typedef struct {
    tl_range units, channel_blocks;
    int64_t pack;
} block;

static block block_at(const weight_grad_pass *pass, int64_t index)
{
    block b;
    b.channel_blocks = tl_take_range(pass->channel_blocks, &index);
    b.units = tl_take_range(pass->units, &index);
    b.pack = index;
    return b;
}

/* Stores every `stride`th plane of a block from `first`, after adding the other splits to it. */
static void store_planes(const weight_grad_pass *pass, block b, real *sums, int64_t first,
                         int64_t stride, char *local)
{
    const direct_conv *d = &pass->d;
    tl_runs runs = {(tl_run *)(local + pass->filter_runs_at)};
    tl_map_filters(d, b.units.count, &runs);
    for (int64_t i = first; i < b.channel_blocks.count * d->vectors.size; i += stride) {
        channel_block of =
            channel_block_at(d, b.pack, b.channel_blocks.first + i / d->vectors.size);
        int64_t vector = i % d->vectors.size;
        if (vector >= of.vectors.count)
            continue;
        real *plane = sums + i * pass->sum_step;
        tl_reduce_split_k(plane, d->tiling.taps * b.units.count * LANES, pass->splits.count - 1,
                          pass->block_size);
        tl_unpack_planes(&runs, tl_filter_planes(d, of.channel_group, of.vectors.first + vector,
                                                 b.units, plane));
    }
}

static bool have_same_shape(const tl_spatial_tile *a, const tl_spatial_tile *b)
{
    for (int i = 0; i < TL_TILE_AXES; i++)
        if (a->steps[i].count != b->steps[i].count)
            return false;
    return true;
}

/* The runs that pack a spatial tile's targets with no gaps between pixels, as the GEMM's B. */
static void map_dense_targets(tl_runs *runs, const direct_conv *d, const tl_spatial_tile *tile)
{
    tl_map_targets(runs, &d->tiling, tile, &d->target, LANES);
    int64_t next = 0;
    for (int64_t i = 0; i < runs->count; i++) {
        runs->items[i].buffer = next;
        next += runs->items[i].count * LANES;
    }
}

/* Queues what a block of `gemm`, which has one channel block, will pack for spatial tile `index`.
 * The runs are written over. */
static void queue_tile(const direct_conv *d, block b, int64_t index, tl_runs sources,
                       tl_runs targets, prefetch_queue *queue)
{
    tl_spatial_tile tile = tl_take_tile(&d->tiling, &index);
    tl_map_sources(&sources, &d->tiling, &tile, &d->source, packed_unit(d));
    tl_queue_prefetches(queue, &sources, tl_source_planes(d, b.pack, b.units, 0));
    tl_map_targets(&targets, &d->tiling, &tile, &d->target, LANES);
    channel_block of = channel_block_at(d, b.pack, b.channel_blocks.first);
    tl_queue_prefetches(queue, &targets, tl_target_planes(d, of, 1, NULL));
}

/* `next` is the number of the following spatial tile, or TL_NO_TASK. */
static void add_tile(const weight_grad_pass *pass, block b, const tl_spatial_tile *tile,
                     int64_t next, char *local, real *sums, microkernel_args *p)
{
    const direct_conv *d = &pass->d;
    real *packed_input = (real *)(local + pass->packed_input_at),
         *accum = (real *)(local + pass->accum_at);
    tl_runs sources = {(tl_run *)(local + pass->source_runs_at)};
    tl_runs targets = {(tl_run *)(local + pass->target_runs_at)};
    tl_open_sources(d, tile, b.units.count, &sources, packed_input);
    tl_pack_sources(d, &sources, b.pack, b.units, packed_input);
    map_dense_targets(&targets, d, tile);
    for (int64_t i = 0; i < b.channel_blocks.count; i++) {
        channel_block of = channel_block_at(d, b.pack, b.channel_blocks.first + i);
        if (i % d->accum_channel_blocks == 0)
            (d->lanes == SOURCES_IN_LANES ? tl_pack_broadcast : tl_pack_planes)(
                &targets,
                tl_target_planes(
                    d, of, tl_imin(d->accum_channel_blocks, b.channel_blocks.count - i), accum));
        p->b = accum + i % d->accum_channel_blocks * accum_channel_block_step(d);
        p->columns = of.vectors.count * LANES;
        p->c = sums + i * d->vectors.size * pass->sum_step;
        prefetch_queue queue;
        clear_prefetches(&queue);
        if (next != TL_NO_TASK && !p->is_lanewise)
            queue_tile(d, b, next, sources, targets, &queue);
        p->queue = pace_prefetches(&queue, p->rows * of.vectors.count * p->depth);
        tl_microkernel(p);
        p->queue = NULL;
    }
}

static void sum_block(void *context, int64_t task, int64_t next, int thread)
{
    const weight_grad_pass *pass = context;
    const direct_conv *d = &pass->d;
    char *local = pass->threads + (size_t)thread * pass->thread_bytes;
    real *sums = pass->sums + (pass->splits.count > 1 ? task : thread) * pass->block_size;
    tl_range tiles = tl_take_range(pass->splits, &task);
    block b = block_at(pass, task);

    int64_t rows = d->tiling.taps * b.units.count;
    int64_t *taps = (int64_t *)(local + pass->offsets_at), *items = taps + rows;
    int64_t *pixels = (int64_t *)(local + pass->pixels_at);
    tl_list_taps(d, b.units.count, taps);
    fill_offsets(items, rows, 0, LANES);
    microkernel_args p = {
        .rows = rows,
        .a = (real *)(local + pass->packed_input_at),
        .a_rows = taps,
        .a_depth = pixels,
        .is_lanewise = d->lanes != TARGETS_IN_LANES,
        .a_vector_step = d->lanes == GROUPS_IN_LANES ? d->packed_step : 0,
        .b_depth_step = LANES,
        .b_vector_step = d->accum_step,
        .c_rows = items,
        .c_vector_step = pass->sum_step,
    };
    tl_spatial_tile listed = {0};
    for (int64_t i = 0; i < tiles.count; i++) {
        tl_spatial_tile tile = tl_take_tile(&d->tiling, &(int64_t){tiles.first + i});
        if (!have_same_shape(&tile, &listed)) {
            tl_phase phases[TL_MAX_PHASES];
            tl_list_pixels(&d->tiling, &tile, packed_unit(d), NULL, 0, phases, pixels,
                           pixels + d->tiling.target_pixels);
            p.depth = phases[0].pixels.count;
            listed = tile;
        }
        add_tile(pass, b, &tile, i + 1 < tiles.count ? tiles.first + i + 1 : TL_NO_TASK, local,
                 sums, &p);
        p.accumulates = true;
    }
    if (pass->splits.count == 1)
        store_planes(pass, b, sums, 0, 1, local);
}

/* The reduction of split-K. Each block is shared among as many tasks as it had splits. */
static void reduce_splits(void *context, int64_t task, int64_t next, int thread)
{
    const weight_grad_pass *pass = context;
    int64_t splits = pass->splits.count, index = task / splits;
    store_planes(pass, block_at(pass, index), pass->sums + index * splits * pass->block_size,
                 task % splits, splits, pass->threads + (size_t)thread * pass->thread_bytes);
}

static int64_t split_into_blocks(weight_grad_pass *pass, int parts)
{
    direct_conv *d = &pass->d;
    bool is_by_groups = d->lanes == GROUPS_IN_LANES;
    int64_t rows = d->lanes == TARGETS_IN_LANES ? BLOCK_ROWS : BLOCK_ROWS / 4;
    pass->units = tl_partition_evenly(d->units, is_by_groups ? d->units : rows / d->tiling.taps,
                                      d->lanes == TARGETS_IN_LANES ? LANES : 1);
    pass->channel_blocks = tl_partition_evenly(channel_blocks_per_pack(d),
                                               d->lanes == TARGETS_IN_LANES ? 1 : INT64_MAX, 1);
    int64_t blocks = count_packs(d) * pass->units.count * pass->channel_blocks.count;
    int64_t splits = tl_divide_up(tl_tasks_wanted(parts), blocks);
    tl_size_direct_tiles(d, true, pass->units.size, splits);
    pass->splits = tl_partition_into(d->tiling.tile_count, splits, 1);
    return blocks;
}

void tl_plan_direct_weight_grad(tl_conv_plan *plan, const tl_conv_job *job)
{
    weight_grad_pass *pass = (weight_grad_pass *)plan->state;
    direct_conv *d = &pass->d;
    int64_t blocks = split_into_blocks(pass, tl_threads_for_cycles(d->cost, job->parts));
    int64_t tasks = pass->tasks = blocks * pass->splits.count;
    int64_t rows = d->tiling.taps * pass->units.size;
    pass->thread_count = (int)tl_imin(tl_threads_for_cycles(d->cost, job->threads), tasks);
    pass->sum_step = staggered(rows * LANES);
    pass->block_size = pass->channel_blocks.size * d->vectors.size * pass->sum_step;

    size_t *local = &pass->thread_bytes, *bytes = &plan->workspace_bytes;
    *local = 0;
    pass->packed_input_at =
        tl_reserve(local, count_packed_planes(d, pass->units.size) * d->packed_step, sizeof(real));
    pass->accum_at =
        tl_reserve(local, d->accum_channel_blocks * accum_channel_block_step(d), sizeof(real));
    pass->offsets_at = tl_reserve(local, 2 * rows, sizeof(int64_t));
    pass->pixels_at = tl_reserve(local, 2 * d->tiling.target_pixels, sizeof(int64_t));
    pass->source_runs_at = tl_reserve(local, tl_max_source_runs(&d->tiling), sizeof(tl_run));
    pass->target_runs_at = tl_reserve(local, tl_max_target_runs(&d->tiling), sizeof(tl_run));
    pass->filter_runs_at = tl_reserve(local, max_filter_runs(d, pass->units.size), sizeof(tl_run));
    pass->sums_at = tl_reserve(bytes, pass->splits.count > 1 ? tasks : pass->thread_count,
                               (size_t)pass->block_size * sizeof(real));
    pass->threads_at = tl_reserve(bytes, pass->thread_count, *local);
}

tl_status tl_run_direct_weight_grad(const tl_conv_plan *plan, const tl_conv_job *job,
                                    const void *packed, void *workspace)
{
    weight_grad_pass pass = *(const weight_grad_pass *)plan->state;
    bind_direct(&pass.d, job);
    pass.sums = (real *)((char *)workspace + pass.sums_at);
    pass.threads = (char *)workspace + pass.threads_at;
    tl_run_tasks(pass.thread_count, pass.tasks, sum_block, &pass);
    double cycles = (double)(pass.tasks * pass.block_size) / 2;
    if (pass.splits.count > 1)
        tl_run_tasks(tl_threads_for_cycles(cycles, pass.thread_count), pass.tasks, reduce_splits,
                     &pass);
    return TL_OK;
}
