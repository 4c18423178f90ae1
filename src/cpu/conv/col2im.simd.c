/* Convolution to a few channels, as a GEMM followed by col2im.
 *
 * A few target channels would not fill the lanes of a vector, but all their taps do. So each source
 * pixel is multiplied by every tap, and the products are added to the window of targets it reaches.
 *
 *     pack:  the filters, as [group][vector of columns][source channel][LANES]
 *     run:   for each group and spatial tile of targets:    a task
 *                for each chunk of the source pixels that reach it:
 *                    GEMM: [pixels] x [source channels] x [taps x target channels]
 *                    col2im: add each pixel's row of products to the sums
 *                epilogue: add the bias, and store the sums
 *
 * The sums are NHWC, so that a row of taps is contiguous in them. This is the input gradient as it
 * stands, and with reversed taps a forward pass of stride 1. Tasks own disjoint targets, so they
 * repeat the GEMM for the sources on their borders. */
#include "cpu/conv/algorithms.h"
#include "cpu/conv/tiling.h"
#include "cpu/gemm/microkernel.h"

enum {
    MAX_CHANNELS = 15,
    MAX_COLUMNS = 2048,
    MAX_SPACING = 1 << 16, /* of strides, dilations and padding, so that no product overflows */
    /* A chunk of pixels is multiplied at once. */
    MIN_CHUNK_PIXELS = 8 * TILE_ROWS,
    MAX_CHUNK_PIXELS = 64 * TILE_ROWS,
    LAST = TL_TILE_AXES - 1,
};

/* Source i reaches the targets first + i * stride + k * dilation, for each tap k. */
typedef struct {
    int64_t first, stride, dilation, taps;
    tl_partition targets; /* into spatial tiles */
    int64_t margin; /* of sums on both sides of a spatial tile, where its outer windows stick out */
    int64_t pitch;  /* of the sums */
} scatter_axis;

/* Up to a vector of columns that are contiguous among the sums too. */
typedef struct {
    ivec is_live;
    int64_t column, offset;
} segment;

typedef struct {
    const tl_conv_operands *operands;
    tl_image source, target;
    scatter_axis axes[TL_TILE_AXES];
    int64_t source_channels, target_channels, columns; /* of a group; the first is the GEMM's K */
    int64_t tile_count;
    double tile_elements, cost;
    bool packs_sources; /* as [channel][pixel], or for NHWC halves as [pixel][channel] */
    bool packs_pixels;  /* the latter */

    int64_t chunk_pixels, packed_step, row_step, filter_step;
    int thread_count;
    size_t segments_at, offsets_at, threads_at;
    size_t thread_bytes, sums_at, packed_input_at, products_at, pixels_at, runs_at;

    /* Set by bind_plan(). */
    real *filters;
    int64_t *depth_offsets, *filter_offsets, *rows;
    segment *segments;
    int64_t segment_count;
    char *threads;
} col2im;

_Static_assert(sizeof(col2im) <= TL_CONV_STATE_BYTES, "the state must fit in a plan");

static int64_t reach_of(const scatter_axis *axis)
{
    return (axis->taps - 1) * axis->dilation;
}

static int64_t floor_of(int64_t dividend, int64_t divisor)
{
    return dividend / divisor - (dividend % divisor < 0);
}

/* The sources that reach some of these targets. */
static tl_range sources_of(const scatter_axis *axis, tl_range targets, int64_t size)
{
    int64_t from = targets.first - axis->first, to = from + targets.count - 1;
    int64_t first = tl_imax(floor_of(from - reach_of(axis) - 1, axis->stride) + 1, 0);
    int64_t end = tl_imin(floor_of(to, axis->stride) + 1, size);
    return (tl_range){first, tl_imax(end - first, 0)};
}

static void measure_tiles(col2im *c)
{
    c->tile_count = 1;
    c->tile_elements = (double)c->target_channels;
    for (int i = 0; i < TL_TILE_AXES; i++) {
        scatter_axis *axis = &c->axes[i];
        int64_t last = axis->first + (c->source.size[i] - 1) * axis->stride + reach_of(axis);
        int64_t beyond = tl_imax(tl_imax(-axis->first, last + 1 - axis->targets.total), 0);
        axis->margin = axis->targets.count > 1 ? reach_of(axis) : tl_imin(beyond, reach_of(axis));
        c->tile_count *= axis->targets.count;
        c->tile_elements *= (double)(axis->targets.size + 2 * axis->margin);
    }
}

/* Halves the batch, and then the axis that repeats the fewest sources, until spatial tiles fit the
 * cache and there are `wanted` of them. Rows stay long. */
static void choose_tiles(col2im *c, int64_t wanted)
{
    double max_elements = (double)tl_block_items(TL_BLOCK_COL2IM_TILE, sizeof(real));
    for (measure_tiles(c); c->tile_elements > max_elements || c->tile_count < wanted;
         measure_tiles(c)) {
        tl_partition *best = NULL;
        double max_windows = c->tile_elements > max_elements ? 1 : 8;
        for (int i = 0; i < TL_TILE_AXES; i++) {
            scatter_axis *axis = &c->axes[i];
            double windows = (double)axis->targets.size / (double)(reach_of(axis) + 1);
            windows = i == 0 ? INFINITY : i == LAST ? windows / 8 : windows;
            if (axis->targets.size > 1 && windows > max_windows) {
                best = &axis->targets;
                max_windows = windows;
            }
        }
        if (!best)
            return;
        *best = tl_partition_evenly(best->total, tl_divide_up(best->size, 2), 1);
    }
}

static double estimate_cost(const col2im *c)
{
    double pixels = 1;
    for (int i = 0; i < TL_TILE_AXES; i++) {
        const scatter_axis *axis = &c->axes[i];
        pixels *= (double)c->source.size[i] +
                  (double)((axis->targets.count - 1) * (reach_of(axis) / axis->stride));
    }
    const scatter_axis *row = &c->axes[LAST];
    int64_t run = c->target_channels * (row->dilation == 1 ? row->taps : 1);
    double segments = (double)(c->columns / run * vectors_for(run)),
           depth = (double)c->source_channels;
    double cost = microkernel_cost(pixels, (double)c->columns, depth) +
                  pixels * (8 + 2.5 * segments + 3 * depth / LANES) +
                  (double)c->target_channels * (double)tl_count_pixels(&c->target) +
                  3 * depth * (double)c->columns + (double)c->tile_count * c->tile_elements / LANES;
    return 4000 + (double)c->operands->conv->groups * cost;
}

static void describe(col2im *c, const tl_conv_job *job)
{
    const tl_conv_operands *o = c->operands = &job->operands;
    const tl_conv *conv = o->conv;
    bool is_forward = o->pass == TL_CONV_FORWARD;
    c->source = tl_image_of(is_forward ? o->x : o->y);
    c->target = tl_image_of(is_forward ? o->y : o->x);
    c->source_channels = is_forward ? conv->in_channels : conv->out_channels;
    c->columns = c->target_channels = is_forward ? conv->out_channels : conv->in_channels;
    c->axes[0] = (scatter_axis){0, 1, 1, 1, {conv->batch, conv->batch, 1}};
    for (int i = 1; i < TL_TILE_AXES; i++) {
        int64_t size = c->target.size[i], padding = conv->padding[i - 1];
        scatter_axis *axis = &c->axes[i];
        *axis = (scatter_axis){0, conv->stride[i - 1], conv->dilation[i - 1], conv->kernel[i - 1],
                               (tl_partition){size, size, 1}};
        axis->first = is_forward ? padding - reach_of(axis) : -padding;
        c->columns *= axis->taps;
    }
    /* Channels far apart would each be a prefetch stream, and might map to one set of the cache. */
    c->packs_sources =
        tl_iabs(c->source.channel_step) * sizeof(real) >= 512 || is_half(c->source.dtype);
    c->packs_pixels = c->packs_sources && c->source.channel_step == 1;
    int parts = tl_threads_for_cycles(tl_conv_products(conv) / LANES, job->parts);
    choose_tiles(c, tl_divide_up(tl_tasks_wanted(parts), conv->groups));
    c->cost = estimate_cost(c);
}

static bool accepts(const tl_conv_job *job)
{
    const tl_conv_operands *o = &job->operands;
    const tl_conv *conv = o->conv;
    bool is_forward = o->pass == TL_CONV_FORWARD;
    int64_t channels = is_forward ? conv->out_channels : conv->in_channels;
    if (o->pass == TL_CONV_WEIGHT_GRAD || channels > MAX_CHANNELS)
        return false;
    double columns = (double)channels, window = (double)channels;
    for (int axis = 0; axis < TL_CONV_AXES; axis++) {
        if (conv->stride[axis] > (is_forward ? 1 : MAX_SPACING) ||
            tl_imax(conv->dilation[axis], tl_iabs(conv->padding[axis])) > MAX_SPACING)
            return false;
        columns *= (double)conv->kernel[axis];
        window *= ((double)conv->kernel[axis] - 1) * (double)conv->dilation[axis] + 1;
    }
    return columns <= MAX_COLUMNS &&
           window <= (double)tl_block_items(TL_BLOCK_COL2IM_WINDOW, sizeof(real));
}

/* The offset of a column, [tap][channel], given the steps along channels and along each axis. */
static int64_t column_offset(const col2im *c, int64_t column, int64_t channel_step,
                             const int64_t tap_steps[TL_TILE_AXES])
{
    int64_t offset = column % c->target_channels * channel_step,
            digits = column / c->target_channels;
    for (int i = LAST; i > 0; i--) {
        offset += digits % c->axes[i].taps * tap_steps[i];
        digits /= c->axes[i].taps;
    }
    return offset;
}

/* Finds each column in the filters. The forward pass reverses the taps. */
static void list_filter_offsets(col2im *c)
{
    const int64_t *strides = c->operands->w->strides;
    bool is_forward = c->operands->pass == TL_CONV_FORWARD;
    int64_t first = 0, steps[TL_TILE_AXES];
    for (int i = LAST; i > 0; i--) {
        steps[i] = is_forward ? -strides[1 + i] : strides[1 + i];
        first += is_forward ? (c->axes[i].taps - 1) * strides[1 + i] : 0;
    }
    for (int64_t column = 0; column < c->columns; column++)
        c->filter_offsets[column] = first + column_offset(c, column, strides[!is_forward], steps);
}

/* Finds each column among the sums. */
static void list_segments(col2im *c)
{
    int64_t steps[TL_TILE_AXES];
    for (int i = LAST; i > 0; i--)
        steps[i] = c->axes[i].dilation * c->axes[i].pitch;
    segment *last = NULL;
    c->segment_count = 0;
    for (int64_t column = 0; column < c->columns; column++) {
        int64_t offset = column_offset(c, column, 1, steps);
        if (!last || column - last->column == LANES ||
            offset - last->offset != column - last->column) {
            last = &c->segments[c->segment_count++];
            *last = (segment){.column = column, .offset = offset};
        }
        last->is_live[column - last->column] = -1;
    }
}

/* A plane for each vector of columns of each group. */
static void pack_filters(void *context, int64_t begin, int64_t end, int thread)
{
    const col2im *c = context;
    const tl_array *w = c->operands->w;
    int64_t vectors = vectors_for(c->columns);
    int64_t step = w->strides[c->operands->pass == TL_CONV_FORWARD ? 1 : 0];
    for (int64_t plane = begin; plane < end; plane++) {
        int64_t group = plane / vectors, first = plane % vectors * LANES;
        tl_address from = tl_address_in(w, group * c->operands->conv->out_channels * w->strides[0]);
        real *to = c->filters + plane * c->filter_step;
        for (int64_t k = 0; k < c->source_channels; k++)
            for (int64_t column = first; column < first + LANES; column++)
                *to++ =
                    column < c->columns ? load_at(from, k * step + c->filter_offsets[column]) : 0;
    }
}

/* What a task holds. Its chunk lists each pixel's offset in the sources and among the sums. */
typedef struct {
    int64_t group;
    tl_range targets[TL_TILE_AXES];
    real *sums, *packed_input, *products;
    int64_t *sources_at, *sums_at, pixels;
    tl_run *runs;
} tile;

static void pack_chunk(const col2im *c, tile *b, tl_address sources)
{
    int64_t step = c->packs_pixels ? vectors_for(c->source_channels) * LANES : 1;
    tl_runs runs = {b->runs, 0, tl_pixel_step(&c->source), step};
    for (int64_t i = 0, expected = 0; i < b->pixels; i++) {
        if (i == 0 || b->sources_at[i] != expected)
            runs.items[runs.count++] = (tl_run){b->sources_at[i], i * step, 0};
        runs.items[runs.count - 1].count++;
        expected = b->sources_at[i] + runs.array_step;
        b->sources_at[i] = i * step;
    }
    planes p = {sources, c->source_channels, c->source.channel_step, b->packed_input,
                c->packs_pixels ? LANES : c->packed_step};
    (c->packs_pixels ? tl_pack_planes : tl_pack_elements)(&runs, p);
}

/* Visits pixels LANES apart, since a load that partly overlaps a recent store stalls. */
static void add_segment(const tile *b, const segment *s, int64_t row_step)
{
    real *sums = b->sums + s->offset;
    const real *products = b->products + s->column;
    const int64_t *sums_at = b->sums_at, pixels = b->pixels;
    ivec is_live = s->is_live;
    for (int64_t first = 0; first < LANES; first++)
        for (int64_t i = first; i < pixels; i += LANES) {
            vec term = (vec)((ivec)vec_load(products + i * row_step) & is_live);
            real *sum = sums + sums_at[i];
            vec_store(sum, vec_load(sum) + term);
        }
}

static void add_chunk(const col2im *c, tile *b)
{
    tl_address sources =
        tl_image_address(&c->source, b->group * c->source_channels * c->source.channel_step);
    if (c->packs_sources)
        pack_chunk(c, b, sources);
    tl_microkernel(&(microkernel_args){
        .rows = b->pixels,
        .columns = vectors_for(c->columns) * LANES,
        .depth = c->source_channels,
        .a = c->packs_sources ? b->packed_input : sources.data,
        .a_rows = b->sources_at,
        .a_depth = c->depth_offsets,
        .b = c->filters + b->group * vectors_for(c->columns) * c->filter_step,
        .b_depth_step = LANES,
        .b_vector_step = c->filter_step,
        .c = b->products,
        .c_rows = c->rows,
        .c_vector_step = LANES,
    });
    for (int64_t i = 0; i < c->segment_count; i++)
        add_segment(b, &c->segments[i], c->row_step);
    b->pixels = 0;
}

static void add_sources(const col2im *c, tile *b, const tl_range sources[TL_TILE_AXES], int i,
                        int64_t source_at, int64_t sum_at)
{
    const scatter_axis *axis = &c->axes[i];
    int64_t first = axis->first + sources[i].first * axis->stride - b->targets[i].first;
    source_at += sources[i].first * c->source.step[i];
    sum_at += (first + axis->margin) * axis->pitch;
    for (int64_t left = sources[i].count; left > 0; left--) {
        if (i < LAST) {
            add_sources(c, b, sources, i + 1, source_at, sum_at);
        } else {
            b->sources_at[b->pixels] = source_at;
            b->sums_at[b->pixels] = sum_at;
            if (++b->pixels == c->chunk_pixels)
                add_chunk(c, b);
        }
        source_at += c->source.step[i];
        sum_at += axis->stride * axis->pitch;
    }
}

TL_INLINE void store_row(const col2im *c, const tile *b, const real *sums, int64_t at,
                         tl_dtype dtype)
{
    const tl_array *bias = c->operands->bias;
    int64_t count = b->targets[LAST].count, step = c->target.step[LAST],
            channels = c->target_channels;
    for (int64_t j = 0; j < channels; j++, at += c->target.channel_step) {
        tl_address to = {element_as(c->target.data, at, dtype), dtype};
        real addend =
            bias ? load_at(tl_address_in(bias, 0), (b->group * channels + j) * bias->strides[0])
                 : 0;
        int64_t i = 0;
        for (; channels == 1 && step == 1 && i + LANES <= count; i += LANES)
            vec_store_as(element_as(to.data, i, dtype), vec_load(sums + i) + addend, dtype);
        for (; i < count; i++)
            store_at(to, i * step, sums[i * channels + j] + addend);
    }
}

/* `at` is an offset in the target. */
static void store_targets(const col2im *c, const tile *b, int i, const real *sums, int64_t at)
{
    sums += c->axes[i].margin * c->axes[i].pitch;
    at += b->targets[i].first * c->target.step[i];
    if (i == LAST && is_half(c->target.dtype))
        store_row(c, b, sums, at, c->target.dtype);
    else if (i == LAST)
        store_row(c, b, sums, at, REAL_DTYPE);
    for (int64_t k = 0; i < LAST && k < b->targets[i].count; k++)
        store_targets(c, b, i + 1, sums + k * c->axes[i].pitch, at + k * c->target.step[i]);
}

static void compute_tile(void *context, int64_t task, int64_t next, int thread)
{
    const col2im *c = context;
    char *local = c->threads + (size_t)thread * c->thread_bytes;
    tile b = {
        .sums = (real *)(local + c->sums_at),
        .packed_input = (real *)(local + c->packed_input_at),
        .products = (real *)(local + c->products_at),
        .sources_at = (int64_t *)(local + c->pixels_at),
        .sums_at = (int64_t *)(local + c->pixels_at) + c->chunk_pixels,
        .runs = (tl_run *)(local + c->runs_at),
    };
    tl_range sources[TL_TILE_AXES];
    for (int i = LAST; i >= 0; i--) {
        b.targets[i] = tl_take_range(c->axes[i].targets, &task);
        sources[i] = sources_of(&c->axes[i], b.targets[i], c->source.size[i]);
    }
    b.group = task;
    memset(b.sums, 0, ((size_t)c->tile_elements + LANES) * sizeof(real));
    add_sources(c, &b, sources, 0, 0, 0);
    if (b.pixels)
        add_chunk(c, &b);
    store_targets(c, &b, 0, b.sums, b.group * c->target_channels * c->target.channel_step);
}

static bool estimate(tl_conv_plan *plan, const tl_conv_job *job)
{
    if (!accepts(job))
        return false;
    col2im *c = (col2im *)plan->state;
    describe(c, job);
    plan->cost = c->cost;
    return true;
}

static void make_plan(tl_conv_plan *plan, const tl_conv_job *job)
{
    col2im *c = (col2im *)plan->state;
    int64_t groups = job->operands.conv->groups;
    c->thread_count =
        (int)tl_imin(tl_threads_for_cycles(c->cost, job->threads), groups * c->tile_count);
    for (int64_t i = LAST, pitch = c->target_channels; i >= 0; i--) {
        c->axes[i].pitch = pitch;
        pitch *= c->axes[i].targets.size + 2 * c->axes[i].margin;
    }
    /* The last segment of a row reads past its columns. */
    c->row_step = staggered(c->columns + LANES);
    int64_t fitting = tl_block_items(TL_BLOCK_COL2IM_CHUNK, sizeof(real)) /
                      (c->row_step + (c->packs_sources ? c->source_channels : 0));
    c->chunk_pixels = tl_imin(tl_round_up(fitting + 1, MIN_CHUNK_PIXELS), MAX_CHUNK_PIXELS);
    c->packed_step = staggered(c->chunk_pixels);
    c->filter_step = staggered(c->source_channels * LANES);
    tl_reserve(&plan->packed_bytes, groups * vectors_for(c->columns),
               (size_t)c->filter_step * sizeof(real));

    size_t *local = &c->thread_bytes, *bytes = &plan->workspace_bytes;
    *local = 0;
    int64_t packed_channels = tl_round_up(c->source_channels, c->packs_pixels ? LANES : 1);
    c->sums_at = tl_reserve(local, (int64_t)c->tile_elements + LANES, sizeof(real));
    c->packed_input_at =
        tl_reserve(local, c->packs_sources ? packed_channels * c->packed_step : 0, sizeof(real));
    c->products_at = tl_reserve(local, c->chunk_pixels * c->row_step, sizeof(real));
    c->pixels_at = tl_reserve(local, 2 * c->chunk_pixels, sizeof(int64_t));
    c->runs_at = tl_reserve(local, c->chunk_pixels, sizeof(tl_run));
    c->segments_at = tl_reserve(bytes, c->columns, sizeof(segment));
    c->offsets_at =
        tl_reserve(bytes, c->source_channels + c->columns + c->chunk_pixels, sizeof(int64_t));
    c->threads_at = tl_reserve(bytes, c->thread_count, *local);
}

/* A copy of the plan's state, pointed at the job's arrays and buffers. */
static void bind_plan(col2im *c, const tl_conv_plan *plan, const tl_conv_job *job,
                      const void *packed, char *workspace)
{
    *c = *(const col2im *)plan->state;
    c->operands = &job->operands;
    c->source.data = tl_conv_source(c->operands)->data;
    c->target.data = tl_conv_target(c->operands)->data;
    c->filters = (real *)packed;
    c->segments = (segment *)(workspace + c->segments_at);
    c->depth_offsets = (int64_t *)(workspace + c->offsets_at);
    c->filter_offsets = c->depth_offsets + c->source_channels;
    c->rows = c->filter_offsets + c->columns;
    c->threads = workspace + c->threads_at;
}

static tl_status pack(const tl_conv_plan *plan, const tl_conv_job *job, void *packed,
                      void *workspace)
{
    col2im c;
    bind_plan(&c, plan, job, packed, workspace);
    list_filter_offsets(&c);
    int64_t count = job->operands.conv->groups * vectors_for(c.columns);
    tl_parallel_for(tl_threads_for_cycles((double)(count * c.filter_step), c.thread_count), count,
                    pack_filters, &c);
    return TL_OK;
}

static tl_status run(const tl_conv_plan *plan, const tl_conv_job *job, const void *packed,
                     void *workspace)
{
    col2im c;
    bind_plan(&c, plan, job, packed, workspace);
    fill_offsets(c.depth_offsets, c.source_channels, 0,
                 c.packs_sources && !c.packs_pixels ? c.packed_step : c.source.channel_step);
    fill_offsets(c.rows, c.chunk_pixels, 0, c.row_step);
    list_segments(&c);
    tl_run_tasks(c.thread_count, job->operands.conv->groups * c.tile_count, compute_tile, &c);
    return TL_OK;
}

const tl_conv_algorithm TL_TUNED(tl_col2im_conv) = {"col2im", estimate, make_plan,
                                                    pack,     run,      .takes_half = true};
