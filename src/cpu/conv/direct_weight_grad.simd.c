/* The weight gradient of direct convolution: the forward product with pixels and taps exchanged.
 *
 * A task sums one block of the filters over a slice of the boxes, in packed form. When there are
 * several slices, a second step adds them in order. */
#include "cpu/conv/direct.h"

typedef struct {
    direct_conv d;
    tl_cut units, bands, slices;  /* a block is a piece of each of the first two, of one staging */
    int64_t sum_step, block_size; /* between planes of sums, and between blocks of them */
    real *sums;
    char *threads;
    size_t thread_bytes, staged_at, tile_at, offsets_at, pixels_at;
    size_t source_runs_at, target_runs_at, filter_runs_at;
} filter_pass;

typedef struct {
    tl_piece units, bands;
    int64_t staging;
} block;

static block block_at(const filter_pass *pass, int64_t index)
{
    block b;
    b.bands = tl_take_piece(pass->bands, &index);
    b.units = tl_take_piece(pass->units, &index);
    b.staging = index;
    return b;
}

/* Stores every `stride`th plane of a block from `first`, after adding the other slices to it. */
static void store_planes(const filter_pass *pass, block b, real *sums, int64_t first,
                         int64_t stride, char *own)
{
    const direct_conv *d = &pass->d;
    tl_runs runs = {(tl_run *)(own + pass->filter_runs_at)};
    tl_map_filters(d, b.units.count, &runs);
    for (int64_t i = first; i < b.bands.count * d->vectors.size; i += stride) {
        band of = band_at(d, b.staging, b.bands.first + i / d->vectors.size);
        int64_t vector = i % d->vectors.size;
        if (vector >= of.vectors.count)
            continue;
        real *plane = sums + i * pass->sum_step;
        tl_add_slices(plane, d->boxes.taps * b.units.count * LANES, pass->slices.count - 1,
                      pass->block_size);
        tl_scatter_planes(&runs,
                          tl_filter_planes(d, of.sheet, of.vectors.first + vector, b.units, plane));
    }
}

static bool have_same_shape(const tl_conv_box *a, const tl_conv_box *b)
{
    for (int i = 0; i < TL_BOX_AXES; i++)
        if (a->steps[i].count != b->steps[i].count)
            return false;
    return true;
}

/* Stages the box's targets with no gaps between pixels, as the product's right factor. */
static void map_dense_targets(tl_runs *runs, const direct_conv *d, const tl_conv_box *box)
{
    tl_map_targets(runs, &d->boxes, box, &d->target, LANES);
    int64_t next = 0;
    for (int64_t i = 0; i < runs->count; i++) {
        runs->items[i].buffer = next;
        next += runs->items[i].count * LANES;
    }
}

static void add_box(const filter_pass *pass, block b, const tl_conv_box *box, char *own, real *sums,
                    product *p)
{
    const direct_conv *d = &pass->d;
    real *staged = (real *)(own + pass->staged_at), *tile = (real *)(own + pass->tile_at);
    tl_runs sources = {(tl_run *)(own + pass->source_runs_at)};
    tl_runs targets = {(tl_run *)(own + pass->target_runs_at)};
    tl_open_sources(d, box, b.units.count, &sources, staged);
    tl_stage_sources(d, &sources, b.staging, b.units, staged);
    map_dense_targets(&targets, d, box);
    for (int64_t i = 0; i < b.bands.count; i++) {
        band of = band_at(d, b.staging, b.bands.first + i);
        if (i % d->tile_bands == 0)
            (d->lanes == SOURCES_IN_LANES ? tl_gather_splats : tl_gather_planes)(
                &targets,
                tl_target_planes(d, of, tl_lesser(d->tile_bands, b.bands.count - i), tile));
        p->b = tile + i % d->tile_bands * tile_band_step(d);
        p->columns = of.vectors.count * LANES;
        p->c = sums + i * d->vectors.size * pass->sum_step;
        tl_multiply_tiles(p);
    }
}

static void sum_block(void *context, int64_t task, int64_t next, int thread)
{
    const filter_pass *pass = context;
    const direct_conv *d = &pass->d;
    char *own = pass->threads + (size_t)thread * pass->thread_bytes;
    real *sums = pass->sums + (pass->slices.count > 1 ? task : thread) * pass->block_size;
    tl_piece boxes = tl_take_piece(pass->slices, &task);
    block b = block_at(pass, task);

    int64_t rows = d->boxes.taps * b.units.count;
    int64_t *taps = (int64_t *)(own + pass->offsets_at), *items = taps + rows;
    int64_t *pixels = (int64_t *)(own + pass->pixels_at);
    tl_list_taps(d, b.units.count, taps);
    fill_offsets(items, rows, 0, LANES);
    product p = {
        .rows = rows,
        .a = (real *)(own + pass->staged_at),
        .a_rows = taps,
        .a_depth = pixels,
        .is_lanewise = d->lanes != TARGETS_IN_LANES,
        .a_vector_step = d->lanes == GROUPS_IN_LANES ? d->staged_step : 0,
        .b_depth_step = LANES,
        .b_vector_step = d->tile_step,
        .c_rows = items,
        .c_vector_step = pass->sum_step,
    };
    tl_conv_box listed = {0};
    for (int64_t i = 0; i < boxes.count; i++) {
        tl_conv_box box = tl_take_box(&d->boxes, &(int64_t){boxes.first + i});
        if (!have_same_shape(&box, &listed)) {
            tl_phase phases[TL_MOST_PHASES];
            tl_list_pixels(&d->boxes, &box, staged_unit(d), NULL, 0, phases, pixels,
                           pixels + d->boxes.target_pixels);
            p.depth = phases[0].pixels.count;
            listed = box;
        }
        add_box(pass, b, &box, own, sums, &p);
        p.accumulates = true;
    }
    if (pass->slices.count == 1)
        store_planes(pass, b, sums, 0, 1, own);
}

/* Each block is shared among as many tasks as it had slices. */
static void add_slices(void *context, int64_t task, int64_t next, int thread)
{
    const filter_pass *pass = context;
    int64_t slices = pass->slices.count, index = task / slices;
    store_planes(pass, block_at(pass, index), pass->sums + index * slices * pass->block_size,
                 task % slices, slices, pass->threads + (size_t)thread * pass->thread_bytes);
}

static int64_t split_into_blocks(filter_pass *pass, int parts)
{
    direct_conv *d = &pass->d;
    bool is_by_groups = d->lanes == GROUPS_IN_LANES;
    int64_t rows = d->lanes == TARGETS_IN_LANES ? BLOCK_ROWS : BLOCK_ROWS / 4;
    pass->units = tl_cut_evenly(d->units, is_by_groups ? d->units : rows / d->boxes.taps,
                                d->lanes == TARGETS_IN_LANES ? LANES : 1);
    pass->bands =
        tl_cut_evenly(bands_per_staging(d), d->lanes == TARGETS_IN_LANES ? 1 : INT64_MAX, 1);
    int64_t blocks = count_stagings(d) * pass->units.count * pass->bands.count;
    int64_t slices = tl_divide_up(tl_tasks_wanted(parts), blocks);
    tl_size_direct_boxes(d, pass->units.size, slices);
    pass->slices = tl_cut_into(d->boxes.boxes, slices, 1);
    return blocks;
}

size_t tl_direct_filters(const tl_conv_job *job, lane_use lanes)
{
    filter_pass pass = {0};
    direct_conv *d = &pass.d;
    tl_describe_direct(d, job, lanes);
    int64_t blocks = split_into_blocks(&pass, tl_threads_for_cycles(d->cost, job->parts));
    int64_t tasks = blocks * pass.slices.count, rows = d->boxes.taps * pass.units.size;
    int threads = (int)tl_lesser(tl_threads_for_cycles(d->cost, job->threads), tasks);
    pass.sum_step = staggered(rows * LANES);
    pass.block_size = pass.bands.size * d->vectors.size * pass.sum_step;

    size_t *own = &pass.thread_bytes, bytes = 0;
    pass.staged_at =
        tl_reserve(own, count_staged_planes(d, pass.units.size) * d->staged_step, sizeof(real));
    pass.tile_at = tl_reserve(own, d->tile_bands * tile_band_step(d), sizeof(real));
    pass.offsets_at = tl_reserve(own, 2 * rows, sizeof(int64_t));
    pass.pixels_at = tl_reserve(own, 2 * d->boxes.target_pixels, sizeof(int64_t));
    pass.source_runs_at = tl_reserve(own, tl_most_source_runs(&d->boxes), sizeof(tl_run));
    pass.target_runs_at = tl_reserve(own, tl_most_target_runs(&d->boxes), sizeof(tl_run));
    pass.filter_runs_at = tl_reserve(own, most_filter_runs(d, pass.units.size), sizeof(tl_run));
    size_t sums_at = tl_reserve(&bytes, pass.slices.count > 1 ? tasks : threads,
                                (size_t)pass.block_size * sizeof(real));
    size_t threads_at = tl_reserve(&bytes, threads, *own);
    char *workspace = job->workspace;
    if (!workspace)
        return bytes;

    pass.sums = (real *)(workspace + sums_at);
    pass.threads = workspace + threads_at;
    tl_run_tasks(threads, tasks, sum_block, &pass);
    if (pass.slices.count > 1)
        tl_run_tasks(tl_threads_for_cycles((double)(tasks * pass.block_size) / 2, threads), tasks,
                     add_slices, &pass);
    return bytes;
}
