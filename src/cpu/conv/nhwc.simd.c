/* The forward pass on channels-last images, for weights that are packed once: an indirect GEMM,
 * which reads x and writes y in place, and applies the epilogue in registers.
 *
 *     pack:  for each group, panels of up to TILE_VECTORS of output channels:
 *            [bias, then taps x input channels][the panel's vectors][LANES]
 *     run:   for each block of pixels, and share of the panels:    a task
 *                list each tap's source pixel for each pixel; padding points at zeros
 *                for each panel, and each K step of it:            a strip
 *                    for each few pixels: a register tile
 *
 * A single image reuses its weights only a few times, and they come from L3 or memory. So the
 * panels are the outer loop, and each strip prefetches the next, which follows it in the buffer.
 * A panel that is not kept, and that only one task reads, is packed by that task. */
#include "cpu/conv/algorithms.h"
#include "cpu/conv/epilogue.h"
#include "cpu/conv/tiling.h"
#include "cpu/gemm/microkernel.h"
#include "cpu/map/activations.h"

#if TL_PRECISION == 32

enum {
    MAX_TAPS = 64,
    MAX_ROWS = 8, /* of a register tile, if it is narrower than TILE_VECTORS */
    MIN_BLOCK_ROWS = 52,
    MAX_BLOCK_ROWS = 256,
    STREAMING_LEAD = 4096, /* in bytes */
};

typedef struct {
    tl_partition panels;         /* of one group's vectors */
    tl_partition taps, channels; /* a K step is a range of each */
    tl_partition rows, shares;   /* of the pixels and of all panels, into tasks */
    bool is_by_rows;             /* neighbouring tasks share pixels, and otherwise weights */
    int64_t panel_step, y_step;
    int threads;
    size_t zeros_at, threads_at;
    size_t thread_bytes, runs_at, panel_at; /* a thread's space begins with its table */
} nhwc_plan;

typedef struct {
    const nhwc_plan *plan;
    const tl_conv_job *job;
    real *packed;
    char *workspace;
} nhwc_pass;

/* One K step of one panel, for a block of pixels. */
typedef struct {
    const real *const *sources; /* [tap][table_step] */
    int64_t table_step, taps, first_channel, channels;
    const real *weights;
    const real *bias; /* NULL after the first step, when y holds the sums so far */
    real *y;
    int64_t y_step, last_lanes;
    uintptr_t coming, pace; /* the address to prefetch, and its advance at each k */

    /* Set in the last step. */
    const real *centre, *slope, *offset, *residual;
    tl_map_function activation; /* TL_MAP_COUNT for none */
    real low, high;
} strip;

typedef vec tile_sums[MAX_ROWS][TILE_VECTORS];

/* Over each row i and vector v of a register tile. */
#define FOR_EACH_SUM                                       \
    _Pragma("GCC unroll 8") for (int i = 0; i < rows; i++) \
        _Pragma("GCC unroll 4") for (int v = 0; v < vectors; v++)

TL_INLINE void prefetch_at(uintptr_t address)
{
    __builtin_prefetch((const void *)address, 0, 2); // NOLINT(performance-no-int-to-ptr)
}

TL_INLINE void prefetch_vectors(uintptr_t address, int vectors)
{
#pragma GCC unroll 4
    for (size_t at = 0; at < vectors * sizeof(vec); at += TL_CACHE_LINE)
        prefetch_at(address + at);
}

/* Rows past the `valid` ones repeat the last of those, and so store the same values again. */
TL_INLINE void add_rows(tile_sums sums, int rows, int vectors, const real *first, const strip *s,
                        int64_t valid)
{
    FOR_EACH_SUM
    {
        const real *from = first + tl_imin(i, valid - 1) * s->y_step + v * LANES;
        sums[i][v] += v < vectors - 1 || s->last_lanes == LANES
                          ? vec_load(from)
                          : vec_load_first(from, s->last_lanes);
    }
}

TL_INLINE void finish_tile(tile_sums sums, int rows, int vectors, const strip *s, int64_t row,
                           int64_t valid)
{
    real *y = s->y + row * s->y_step;
    if (!s->bias)
        add_rows(sums, rows, vectors, y, s, valid);
    if (s->centre) {
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++) {
            vec centre = vec_load(s->centre + v * LANES), slope = vec_load(s->slope + v * LANES),
                offset = vec_load(s->offset + v * LANES);
#pragma GCC unroll 8
            for (int i = 0; i < rows; i++)
                sums[i][v] = vec_fma(sums[i][v] - centre, slope, offset);
        }
    }
    if (s->residual)
        add_rows(sums, rows, vectors, s->residual + row * s->y_step, s, valid);
    if (s->activation == TL_MAP_RELU) {
        FOR_EACH_SUM
        {
            sums[i][v] = vec_activation(TL_MAP_RELU, sums[i][v], 0, 0);
        }
    } else if (s->activation == TL_MAP_HARDTANH) {
        FOR_EACH_SUM
        {
            sums[i][v] = vec_activation(TL_MAP_HARDTANH, sums[i][v], s->low, s->high);
        }
    } else if (s->activation == TL_MAP_HARDSWISH) {
        FOR_EACH_SUM
        {
            sums[i][v] = vec_activation(TL_MAP_HARDSWISH, sums[i][v], 0, 0);
        }
    }
    int64_t step = s->y_step, last_lanes = s->last_lanes;
    FOR_EACH_SUM
    {
        real *to = y + tl_imin(i, valid - 1) * step + v * LANES;
        if (v < vectors - 1 || last_lanes == LANES)
            vec_store(to, sums[i][v]);
        else
            vec_store_first(to, sums[i][v], last_lanes);
    }
}

/* Those of the next tile, which may be past the end. */
TL_INLINE void prefetch_rows(int rows, int vectors, const real *first, const strip *s, int64_t row)
{
    uintptr_t step = (uintptr_t)s->y_step * sizeof(real);
    uintptr_t next = (uintptr_t)first + (uintptr_t)(row + rows) * step;
#pragma GCC unroll 8
    for (int i = 0; i < rows; i++)
        prefetch_vectors(next + i * step, vectors);
}

TL_INLINE void multiply_tile(int rows, int vectors, strip *s, int64_t row, int64_t valid)
{
    tile_sums sums;
    FOR_EACH_SUM
    {
        sums[i][v] = s->bias ? vec_load(s->bias + v * LANES) : (vec){0};
    }
    if (s->residual)
        prefetch_rows(rows, vectors, s->residual, s, row);
    const real *b = s->weights;
    uintptr_t coming = s->coming, pace = s->pace;
    for (int64_t tap = 0; tap < s->taps; tap++) {
        const real *a[MAX_ROWS];
#pragma GCC unroll 8
        for (int i = 0; i < rows; i++) {
            a[i] = s->sources[tap * s->table_step + row + i] + s->first_channel + s->channels;
            __asm__("" : "+r"(a[i])); /* or the compiler steps each pointer separately */
        }
        int64_t k = -s->channels;
        do {
            vec right[TILE_VECTORS];
#pragma GCC unroll 4
            for (int v = 0; v < vectors; v++)
                right[v] = vec_load(b + v * LANES);
            if (rows > MAX_ROWS / 2)
                prefetch_at(coming);
            else /* memory is the limit, so it fetches its own weights */
                prefetch_vectors((uintptr_t)b + STREAMING_LEAD, vectors);
            FOR_EACH_SUM
            {
                sums[i][v] = vec_fma(vec_splat(a[i][k]), right[v], sums[i][v]);
            }
            b += vectors * LANES;
            coming += pace;
        } while (++k < 0);
    }
    s->coming = coming;
    finish_tile(sums, rows, vectors, s, row, valid);
}

/* Tiles of two neighbouring heights add up to most counts of rows. */
TL_INLINE void multiply_strip_of(int vectors, strip *s, int64_t rows)
{
    int height = vectors == TILE_VECTORS ? TILE_ROWS : MAX_ROWS;
    int64_t tiles = tl_divide_up(rows, height), tall = rows - tiles * (height - 1), row = 0;
    s->pace =
        (uintptr_t)tl_imin(tl_divide_up(vectors * (int64_t)sizeof(vec), tiles), TL_CACHE_LINE);
    for (; tall > 0; tall--, row += height)
        multiply_tile(height, vectors, s, row, height);
    for (; rows - row > height / 2; row += height - 1)
        multiply_tile(height - 1, vectors, s, row, tl_imin(rows - row, height - 1));
    if (row < rows)
        multiply_tile(height / 2, vectors, s, row, rows - row);
}

static __attribute__((noinline)) void multiply_strip(strip *s, int64_t vectors, int64_t rows)
{
    if (vectors == 1)
        multiply_strip_of(1, s, rows);
    else if (TILE_VECTORS > 2 && vectors == 2)
        multiply_strip_of(2, s, rows);
    else if (TILE_VECTORS > 3 && vectors == 3)
        multiply_strip_of(3, s, rows);
    else
        multiply_strip_of(TILE_VECTORS, s, rows);
}

/* Fills one tap's row of the table. */
static void list_sources(const real **table, const nhwc_pass *pass, tl_range rows, int64_t tap)
{
    const tl_conv *conv = pass->job->operands.conv;
    const tl_array *x = pass->job->operands.x;
    const real *zeros = (const real *)(pass->workspace + pass->plan->zeros_at);
    int64_t shift[TL_CONV_AXES], at[TL_CONV_AXES], image = rows.first;
    for (int axis = TL_CONV_AXES - 1; axis >= 0; axis--) {
        shift[axis] = tap % conv->kernel[axis] * conv->dilation[axis] - conv->padding[axis];
        tap /= conv->kernel[axis];
        at[axis] = image % conv->output[axis];
        image /= conv->output[axis];
    }
    for (const real **end = table + rows.count; table < end; at[2] = 0) {
        int64_t slice = at[0] * conv->stride[0] + shift[0],
                line = at[1] * conv->stride[1] + shift[1];
        bool is_inside = slice >= 0 && slice < conv->input[0] && line >= 0 && line < conv->input[1];
        uint64_t width = is_inside ? (uint64_t)conv->input[2] : 0;
        const real *first = x->data;
        if (is_inside)
            first += image * x->strides[0] + slice * x->strides[2] + line * x->strides[3];
        int64_t stride = conv->stride[2], column = at[2] * stride + shift[2], step = x->strides[4];
        for (int64_t n = tl_imin(conv->output[2] - at[2], end - table); n > 0;
             n--, column += stride)
            *table++ = (uint64_t)column < width ? first + column * step : zeros;
        if (++at[1] < conv->output[1])
            continue;
        at[1] = 0;
        if (++at[0] == conv->output[0]) {
            at[0] = 0;
            image++;
        }
    }
    for (int i = 0; i < MAX_ROWS; i++)
        table[i] = table[-1];
}

/* The output channels of a panel, counted over all groups. */
static tl_range panel_channels(const nhwc_pass *pass, int64_t panel)
{
    int64_t channels = pass->job->operands.conv->out_channels;
    tl_range vectors = tl_take_range(pass->plan->panels, &panel);
    return (tl_range){panel * channels + vectors.first * LANES,
                      tl_imin(vectors.count * LANES, channels - vectors.first * LANES)};
}

/* Others need too many registers, and follow in a pass over the strip. */
static bool is_done_in_registers(tl_map_function function)
{
    return function == TL_MAP_RELU || function == TL_MAP_HARDTANH || function == TL_MAP_HARDSWISH;
}

static void add_epilogue(strip *s, const tl_conv_job *job, int64_t channel)
{
    const tl_conv_epilogue *e = job->epilogue;
    if (e->centre) {
        s->centre = (const real *)e->centre + channel;
        s->slope = (const real *)e->slope + channel;
        s->offset = (const real *)e->offset + channel;
    }
    if (e->residual)
        s->residual = (const real *)e->residual + (s->y - (real *)job->operands.y->data);
    if (e->activates && is_done_in_registers(e->activation.function)) {
        s->activation = e->activation.function;
        s->low = (real)e->activation.a;
        s->high = (real)e->activation.b;
    }
}

static void multiply_panel(const nhwc_pass *pass, const real *const *table, tl_range rows,
                           int64_t panel, const real *packed)
{
    const nhwc_plan *plan = pass->plan;
    const tl_conv_job *job = pass->job;
    tl_range outputs = panel_channels(pass, panel);
    int64_t vectors = vectors_for(outputs.count), steps = plan->taps.count * plan->channels.count;
    strip s = {.table_step = plan->rows.size + MAX_ROWS,
               .bias = packed,
               .y = (real *)job->operands.y->data + rows.first * plan->y_step + outputs.first,
               .y_step = plan->y_step,
               .last_lanes = outputs.count - (vectors - 1) * LANES,
               .activation = TL_MAP_COUNT};
    s.weights = s.bias + vectors * LANES;
    for (int64_t step = 0; step < steps; step++) {
        int64_t index = step;
        tl_range channels = tl_take_range(plan->channels, &index);
        tl_range taps = tl_take_range(plan->taps, &index);
        s.sources = table + taps.first * s.table_step;
        s.taps = taps.count;
        s.first_channel = panel / plan->panels.count * plan->channels.total + channels.first;
        s.channels = channels.count;
        const real *next = s.weights + taps.count * channels.count * vectors * LANES;
        s.coming = (uintptr_t)next;
        if (step == steps - 1 && job->epilogue)
            add_epilogue(&s, job, outputs.first);
        multiply_strip(&s, vectors, rows.count);
        s.weights = next;
        s.bias = NULL;
    }
    if (job->epilogue && job->epilogue->activates && s.activation == TL_MAP_COUNT) {
        tl_conv_job rest = *job;
        rest.epilogue =
            &(tl_conv_epilogue){.activates = true, .activation = job->epilogue->activation};
        tl_finish_pixels(&rest, s.y, outputs, rows.count, s.y_step);
    }
}

static char *thread_space(const nhwc_pass *pass, int thread)
{
    return pass->workspace + pass->plan->threads_at + (size_t)thread * pass->plan->thread_bytes;
}

/* The runs between the filters and a panel of this width, along whichever axis is contiguous. */
static void map_filters(tl_runs *runs, const nhwc_pass *pass, int64_t width)
{
    tl_image w = tl_image_of(pass->job->operands.w);
    int64_t taps = pass->plan->taps.total, channels = pass->plan->channels.total;
    if (taps > 1 && w.channel_step != 1 && tl_is_evenly_spaced(&w, 1)) {
        *runs = (tl_runs){runs->items, channels, tl_pixel_step(&w), channels * width};
        for (int64_t c = 0; c < channels; c++)
            runs->items[c] = (tl_run){c * w.channel_step, c * width, taps};
        return;
    }
    *runs = (tl_runs){runs->items, taps, w.channel_step, width};
    for (int64_t tap = 0; tap < taps; tap++) {
        int64_t line = tap / w.size[3];
        int64_t offset = line / w.size[2] * w.step[1] + line % w.size[2] * w.step[2] +
                         tap % w.size[3] * w.step[3];
        runs->items[tap] = (tl_run){offset, tap * channels * width, channels};
    }
}

static void pack_panel(const nhwc_pass *pass, int64_t panel, real *to, int thread)
{
    const tl_array *w = pass->job->operands.w, *bias = pass->job->operands.bias;
    tl_range outputs = panel_channels(pass, panel);
    int64_t width = vectors_for(outputs.count) * LANES;
    memset(to, 0, (size_t)width * sizeof *to);
    for (int64_t i = 0; bias && i < outputs.count; i++)
        to[i] = load_at(tl_address_in(bias, 0), (outputs.first + i) * bias->strides[0]);
    tl_runs runs = {(tl_run *)(thread_space(pass, thread) + pass->plan->runs_at)};
    map_filters(&runs, pass, width);
    tl_pack_planes(&runs, (planes){tl_address_in(w, outputs.first * w->strides[0]), outputs.count,
                                   w->strides[0], to + width, LANES});
}

static void pack_shared_panel(void *context, int64_t panel, int64_t next, int thread)
{
    const nhwc_pass *pass = context;
    pack_panel(pass, panel, pass->packed + panel * pass->plan->panel_step, thread);
}

static void compute_block(void *context, int64_t task, int64_t next, int thread)
{
    const nhwc_pass *pass = context;
    const nhwc_plan *plan = pass->plan;
    tl_range inner = tl_take_range(plan->is_by_rows ? plan->shares : plan->rows, &task);
    tl_range outer = tl_take_range(plan->is_by_rows ? plan->rows : plan->shares, &task);
    tl_range rows = plan->is_by_rows ? outer : inner, panels = plan->is_by_rows ? inner : outer;
    const real **table = (const real **)thread_space(pass, thread);
    for (int64_t tap = 0; tap < plan->taps.total; tap++)
        list_sources(table + tap * (plan->rows.size + MAX_ROWS), pass, rows, tap);
    real *own = (real *)(thread_space(pass, thread) + plan->panel_at);
    for (int64_t panel = panels.first; panel < panels.first + panels.count; panel++) {
        if (!pass->packed)
            pack_panel(pass, panel, own, thread);
        multiply_panel(pass, table, rows, panel,
                       pass->packed ? pass->packed + panel * plan->panel_step : own);
    }
}

static int64_t count_taps(const tl_conv *conv)
{
    return conv->kernel[0] * conv->kernel[1] * conv->kernel[2];
}

static bool estimate(tl_conv_plan *plan, const tl_conv_job *job)
{
    const tl_conv_operands *o = &job->operands;
    const tl_conv *conv = o->conv;
    if (o->pass != TL_CONV_FORWARD || count_taps(conv) > MAX_TAPS ||
        (o->x->strides[1] != 1 && o->x->shape[1] > 1) ||
        (o->y->strides[1] != 1 && o->y->shape[1] > 1))
        return false;
    tl_image y = tl_image_of(o->y);
    if (!tl_is_evenly_spaced(&y, 0))
        return false;
    double rows = (double)tl_count_pixels(&y), taps = (double)count_taps(conv);
    double vectors = (double)(conv->groups * vectors_for(conv->out_channels));
    double depth = taps * (double)conv->in_channels;
    double rate = conv->out_channels > LANES ? 0.5 : 0.6;
    plan->cost = 800 + 2 * rows * taps + rate * fmax(rows, 3) * vectors * (depth + 2 * taps);
    /* A plain GEMM would pack its weights at each call, and leave the epilogue to a second pass. */
    if (job->is_inference && taps == 1)
        plan->cost *= 0.6;
    /* In training the others, which pack a block at a time while it is in cache, are as fast. */
    if (!job->is_inference)
        plan->cost = 1.25 * plan->cost + vectors * depth * LANES;
    return true;
}

static void split_into_tasks(nhwc_plan *p, const tl_conv *conv, int64_t pixels, int64_t wanted)
{
    int64_t panels = conv->groups * p->panels.count;
    /* A few panels would share out unevenly. */
    p->is_by_rows = pixels >= conv->groups * conv->out_channels || panels < wanted;
    int64_t blocks =
        pixels >= conv->groups * conv->out_channels ? wanted : tl_divide_up(wanted, panels);
    int64_t rows = tl_imin(MAX_BLOCK_ROWS, tl_imax(tl_divide_up(pixels, blocks), MIN_BLOCK_ROWS));
    blocks = tl_divide_up(pixels, rows);
    if (blocks > 1 || (panels < wanted / 2 && pixels > MAX_ROWS * p->threads))
        blocks = tl_round_up(blocks, p->threads);
    p->rows = tl_partition_into(pixels, blocks, 1);
    p->shares = tl_partition_into(panels, tl_divide_up(wanted, p->rows.count), 1);
}

static void make_plan(tl_conv_plan *plan, const tl_conv_job *job)
{
    const tl_conv *conv = job->operands.conv;
    nhwc_plan *p = (nhwc_plan *)plan->state;
    tl_image y = tl_image_of(job->operands.y);
    int64_t taps = count_taps(conv), channels = conv->in_channels;
    *p = (nhwc_plan){
        .panels = tl_partition_evenly(vectors_for(conv->out_channels), TILE_VECTORS, 1),
        .channels = tl_partition_evenly(channels, MAX_KC, 8),
        .taps = tl_partition_evenly(taps, MAX_KC / channels, 1),
        .y_step = tl_pixel_step(&y),
        .threads =
            tl_threads_for_cycles(plan->cost + tl_cycles_to_fetch(&job->operands), job->threads),
    };
    p->panel_step = (1 + taps * channels) * p->panels.size * LANES;
    split_into_tasks(p, conv, tl_count_pixels(&y),
                     p->threads > 1 ? 2 * tl_tasks_wanted(p->threads) : 1);
    bool is_shared = job->keeps_packed || p->rows.count > 1;
    tl_reserve(&p->thread_bytes, taps * (p->rows.size + MAX_ROWS), sizeof(real *));
    p->runs_at =
        tl_reserve(&p->thread_bytes, taps > 1 ? tl_imax(taps, channels) : 1, sizeof(tl_run));
    p->panel_at = tl_reserve(&p->thread_bytes, is_shared ? 0 : p->panel_step, sizeof(real));
    p->zeros_at = tl_reserve(&plan->workspace_bytes, conv->groups * channels, sizeof(real));
    p->threads_at = tl_reserve(&plan->workspace_bytes, p->threads, p->thread_bytes);
    tl_reserve(&plan->packed_bytes, is_shared ? conv->groups * p->panels.count : 0,
               (size_t)p->panel_step * sizeof(real));
    plan->packed_format = 1;
    plan->applies_epilogue = true;
}

static tl_status pack(const tl_conv_plan *plan, const tl_conv_job *job, void *packed,
                      void *workspace)
{
    const nhwc_plan *p = (const nhwc_plan *)plan->state;
    tl_run_tasks(tl_threads_for_cycles((double)plan->packed_bytes / sizeof(real), p->threads),
                 job->operands.conv->groups * p->panels.count, pack_shared_panel,
                 &(nhwc_pass){p, job, packed, workspace});
    return TL_OK;
}

static tl_status run(const tl_conv_plan *plan, const tl_conv_job *job, const void *packed,
                     void *workspace)
{
    const nhwc_plan *p = (const nhwc_plan *)plan->state;
    memset((char *)workspace + p->zeros_at, 0, p->threads_at - p->zeros_at);
    tl_run_tasks(p->threads, p->rows.count * p->shares.count, compute_block,
                 &(nhwc_pass){p, job, plan->packed_bytes ? (real *)packed : NULL, workspace});
    return TL_OK;
}

const tl_conv_algorithm TL_TUNED(tl_nhwc_conv) = {"nhwc", estimate, make_plan, pack, run};

#endif
