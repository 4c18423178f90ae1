/* A stencil with the pixels of a row in the lanes (stencil.h), for NCHW images whose rows fill a
 * vector. It reads and writes each plane in order, and transposes nothing.
 *
 *     for each image, group and band of rows:
 *         begin to prefetch the next
 *         copy its sources, with zeros either side; a stride puts odd columns after even ones
 *         for each strip of LANES columns, and each target channel: slide down it
 *
 * The last strip overlaps the one before. With a spacing, a strip is twice as wide: its even and
 * odd columns are made in turn, and then interleaved.
 *
 * The weight gradient sums each lane apart, and the last strip apart from the others, so that the
 * lanes which overlap can be dropped. Its tasks each take one group.
 *
 * Packed filters and sums are [group][target][column's slot][source][row], flipped if need be, and
 * each target's are followed by its bias. */
#include "cpu/conv/algorithms.h"
#include "cpu/conv/stencil.h"
#include "cpu/simd/strided.h"

enum { MIN_BAND_ROWS = 16, MAX_GROUP_WEIGHTS = 16384 };

typedef struct {
    stencil_conv s;
    bool is_weight_grad, prefetches;
    tl_partition rows;   /* into bands */
    tl_partition splits; /* the bands among tasks: of one group for the weight gradient, else all */
    int64_t tasks;
    int threads;
    tl_range reach;          /* the columns of the copy */
    int64_t odd_step, pitch; /* there: from even columns to odd ones, and between rows */
    int64_t plane_step, strips, filter_items;
    size_t lines_at, sums_at, threads_at;
    size_t thread_bytes, sources_at, targets_at, recent_at, runs_at;

    /* Set for each run. */
    const tl_conv_job *job;
    real *filters;
    char *workspace;
} planar_pass;

_Static_assert(sizeof(planar_pass) <= TL_CONV_STATE_BYTES, "the state must fit in a plan");

static int64_t strip_width(const stencil_conv *s)
{
    return s->columns.spacing * LANES;
}

static int64_t group_size(const planar_pass *pass)
{
    return pass->s.target_channels * (pass->filter_items + 1);
}

static double estimate_cost(const planar_pass *pass)
{
    const stencil_conv *s = &pass->s;
    double lines = (double)(s->columns.taps * s->source_channels);
    double strip =
        lines * line_cost(&s->rows, pass->is_weight_grad ? 1.2 : 0.6, pass->is_weight_grad) +
        (double)(s->rows.targets * (3 * s->columns.spacing - 1));
    double targets = (double)pass->strips * strip;
    double sources = (double)(s->rows.sources * (3 * vectors_for(s->columns.sources) + 3));
    double plane = targets * (double)s->target_channels + sources * (double)s->source_channels;
    return 1500 + (double)s->groups *
                      ((double)s->target.size[0] * (plane + 150) + 4 * (double)group_size(pass));
}

static bool estimate(tl_conv_plan *plan, const tl_conv_job *job)
{
    planar_pass *pass = (planar_pass *)plan->state;
    stencil_conv *s = &pass->s;
    if (!tl_describe_stencil(s, &job->operands) || !can_slide_along(&s->rows) ||
        s->columns.targets < strip_width(s) || s->target.step[3] != 1 || s->source.step[3] != 1)
        return false;
    pass->is_weight_grad = job->operands.pass == TL_CONV_WEIGHT_GRAD;
    pass->filter_items = s->source_channels * s->rows.taps * s->columns.taps;
    pass->strips = tl_divide_up(s->columns.targets, strip_width(s));
    pass->reach = reach_of(&s->columns, (tl_range){0, s->columns.targets});
    /* The copy begins early enough to align the first column that is not padding. */
    int64_t lead = pass->reach.first & (s->columns.stride * LANES - 1);
    pass->reach = (tl_range){pass->reach.first - lead, pass->reach.count + lead};
    pass->odd_step = tl_round_up(tl_divide_up(pass->reach.count, s->columns.stride), LANES);
    pass->pitch = staggered(pass->odd_step * s->columns.stride);
    int64_t rows = max_reach(&s->rows, MIN_BAND_ROWS) * s->source_channels;
    if (pass->pitch > tl_block_items(TL_BLOCK_PLANAR_MAX_BAND, sizeof(real)) / rows ||
        s->target_channels > MAX_GROUP_WEIGHTS / pass->filter_items)
        return false;
    plan->cost = estimate_cost(pass);
    return true;
}

static void make_plan(tl_conv_plan *plan, const tl_conv_job *job)
{
    planar_pass *pass = (planar_pass *)plan->state;
    const stencil_conv *s = &pass->s;
    int64_t wanted = tl_tasks_wanted(tl_threads_for_cycles(plan->cost, job->parts));
    int64_t images = s->target.size[0];
    int64_t row = pass->pitch * s->source_channels * s->rows.stride / s->rows.spacing +
                  s->columns.targets * s->target_channels;
    int64_t rows =
        tl_imax(tl_block_items(TL_BLOCK_STENCIL_PLANES, sizeof(real)) / row, MIN_BAND_ROWS);
    rows = tl_imin(rows, s->rows.targets / tl_divide_up(wanted, images * s->groups));
    pass->rows = tl_partition_evenly(s->rows.targets, rows, STENCIL_TILE);
    int64_t bands = images * pass->rows.count;
    pass->splits = pass->is_weight_grad
                       ? tl_partition_into(bands, tl_divide_up(wanted, s->groups), 1)
                       : tl_partition_into(bands * s->groups, wanted, 1);
    pass->tasks = pass->splits.count * (pass->is_weight_grad ? s->groups : 1);
    pass->threads = (int)tl_imin(tl_threads_for_cycles(plan->cost, job->threads), pass->tasks);
    pass->prefetches = is_worth_prefetching(&job->operands);
    int64_t source_rows = tl_imin(max_reach(&s->rows, pass->rows.size), s->rows.sources);
    pass->plane_step = staggered(source_rows * pass->pitch);
    int64_t target_row = !pass->is_weight_grad      ? strip_width(s)
                         : is_half(s->target.dtype) ? s->columns.targets
                                                    : 0;

    size_t *local = &pass->thread_bytes, *bytes = &plan->workspace_bytes;
    *local = 0;
    pass->sources_at = tl_reserve(local, s->source_channels * pass->plane_step, sizeof(real));
    pass->targets_at =
        tl_reserve(local, s->target_channels * pass->rows.size * target_row, sizeof(real));
    pass->recent_at = tl_reserve(local, pass->is_weight_grad * 2 * group_size(pass), sizeof(vec));
    pass->runs_at = tl_reserve(local, tl_imax(source_rows, pass->rows.size), sizeof(tl_run));
    pass->lines_at = tl_reserve(bytes, s->columns.taps * s->source_channels, sizeof(stencil_line));
    pass->threads_at = tl_reserve(bytes, pass->threads, *local);
    if (pass->is_weight_grad)
        pass->sums_at = tl_reserve(bytes, pass->tasks, (size_t)group_size(pass) * sizeof(real));
    else
        tl_reserve(&plan->packed_bytes, s->groups, (size_t)group_size(pass) * sizeof(real));
}

static void bind_plan(planar_pass *pass, const tl_conv_plan *plan, const tl_conv_job *job,
                      const void *packed, char *workspace)
{
    *pass = *(const planar_pass *)plan->state;
    bind_stencil(&pass->s, job);
    pass->job = job;
    pass->filters = (real *)packed;
    pass->workspace = workspace;
}

/* Packs the filters of one group, or for the weight gradient unpacks them. */
static void move_filters(const planar_pass *pass, int64_t group, real *packed)
{
    const stencil_conv *s = &pass->s;
    tl_image w = tl_image_of(pass->job->operands.w);
    int64_t height = s->rows.taps, width = s->columns.taps, sign = s->is_flipped ? -1 : 1;
    int64_t last = (height - 1) * w.step[2] + (width - 1) * w.step[3];
    tl_address first = tl_image_address(&w, group * s->filter_group_step + s->is_flipped * last);
    for (int64_t t = 0; t < s->target_channels; t++, packed += pass->filter_items + 1) {
        for (int64_t column = 0; column < width; column++) {
            real *item = packed + slot_of_tap(&s->columns, column) * s->source_channels * height;
            int64_t start = t * s->filter_target_step + sign * column * w.step[3];
            for (int64_t c = 0; c < s->source_channels; c++) {
                for (int64_t row = 0; row < height; row++, item++) {
                    int64_t offset = start + c * s->filter_source_step + sign * row * w.step[2];
                    if (pass->is_weight_grad)
                        store_at(first, offset, *item);
                    else
                        *item = load_at(first, offset);
                }
            }
        }
    }
}

static tl_status pack(const tl_conv_plan *plan, const tl_conv_job *job, void *packed,
                      void *workspace)
{
    planar_pass pass;
    bind_plan(&pass, plan, job, packed, workspace);
    for (int64_t group = 0; group < pass.s.groups; group++)
        move_filters(&pass, group, pass.filters + group * group_size(&pass));
    const tl_array *bias = job->operands.bias;
    int64_t step = bias && bias->numel > 1 ? bias->strides[0] : 0;
    for (int64_t i = 0; i < pass.s.groups * pass.s.target_channels; i++)
        pass.filters[i * (pass.filter_items + 1) + pass.filter_items] =
            bias ? load_at(tl_address_in(bias, 0), i * step) : 0;
    return TL_OK;
}

typedef struct {
    int64_t group;
    tl_range source_rows, target_rows;
    planes source, target; /* with no buffers */
} band;

static planes planes_of(const tl_image *image, int64_t n, int64_t group, int64_t channels,
                        int64_t row)
{
    int64_t first =
        n * image->step[0] + group * channels * image->channel_step + row * image->step[2];
    return (planes){tl_image_address(image, first), channels, image->channel_step};
}

/* Bands are numbered in the order of memory, or for the weight gradient group by group. */
static band band_at(const planar_pass *pass, int64_t index)
{
    const stencil_conv *s = &pass->s;
    band b = {.target_rows = tl_take_range(pass->rows, &index)};
    int64_t inner = pass->is_weight_grad ? s->target.size[0] : s->groups;
    int64_t image = pass->is_weight_grad ? index % inner : index / inner;
    b.group = pass->is_weight_grad ? index / inner : index % inner;
    b.source_rows = sources_of(&s->rows, b.target_rows);
    b.source = planes_of(&s->source, image, b.group, s->source_channels, b.source_rows.first);
    b.target = planes_of(&s->target, image, b.group, s->target_channels, b.target_rows.first);
    return b;
}

static tl_runs map_rows(const planar_pass *pass, char *local, const tl_image *image, int64_t rows)
{
    int64_t length = image->size[3];
    if (rows > 1 && image->step[2] == length) {
        length *= rows;
        rows = 1;
    }
    tl_runs runs = {(tl_run *)(local + pass->runs_at), rows, 1, 1};
    for (int64_t i = 0; i < rows; i++)
        runs.items[i] = (tl_run){i * image->step[2], i * length, length};
    return runs;
}

static prefetch_queue *queue_band(const planar_pass *pass, char *local, const band *now,
                                  const band *next, prefetch_queue *queue)
{
    const stencil_conv *s = &pass->s;
    clear_prefetches(queue);
    tl_runs runs = map_rows(pass, local, &s->source, next->source_rows.count);
    tl_queue_prefetches(queue, &runs, next->source);
    runs = map_rows(pass, local, &s->target, next->target_rows.count);
    tl_queue_prefetches(queue, &runs, next->target);
    return pace_prefetches(queue, pass->strips * s->columns.spacing * s->target_channels *
                                      count_register_tiles(now->target_rows.count));
}

/* Where a column is in a row of the copy. */
TL_INLINE int64_t place_of(int64_t column, int64_t odd_step, int stride)
{
    return stride == 1 ? column : (column >> 1) + (column & 1) * odd_step;
}

/* Copies columns [first, end) of a plane. The last vectors overlap those before. */
TL_INLINE void copy_plane(const planar_pass *pass, real *to, const void *from, int64_t rows,
                          int stride, tl_dtype dtype)
{
    int64_t origin = pass->reach.first, odd_step = pass->odd_step, chunk = stride * LANES;
    int64_t first = tl_imax(origin, 0), pitch = pass->pitch, row_step = pass->s.source.step[2];
    int64_t end = tl_imin(origin + pass->reach.count, pass->s.columns.sources);
    for (; rows > 0; rows--, to += pitch, from = element_as(from, row_step, dtype)) {
        if (end - first < chunk) {
            for (int64_t i = first; i < end; i++)
                to[place_of(i - origin, odd_step, stride)] =
                    real_load_as(element_as(from, i, dtype), dtype);
            continue;
        }
        for (int64_t next = first; next < end; next += chunk) {
            int64_t i = tl_imin(next, end - chunk);
            vec low = vec_load_as(element_as(from, i, dtype), dtype);
            if (stride == 1) {
                vec_store(to + i - origin, low);
                continue;
            }
            vec high = vec_load_as(element_as(from, i + LANES, dtype), dtype);
            vec_store(to + place_of(i - origin, odd_step, 2), vec_even(low, high));
            vec_store(to + place_of(i - origin + 1, odd_step, 2), vec_odd(low, high));
        }
    }
}

TL_INLINE void copy_sources_as(const planar_pass *pass, const band *b, real *to, tl_dtype dtype)
{
    for (int64_t c = 0; c < b->source.channels; c++, to += pass->plane_step) {
        const void *from = element_as(b->source.array.data, c * b->source.channel_step, dtype);
        if (pass->s.columns.stride == 1)
            copy_plane(pass, to, from, b->source_rows.count, 1, dtype);
        else
            copy_plane(pass, to, from, b->source_rows.count, 2, dtype);
    }
}

static void copy_sources(const planar_pass *pass, const band *b, real *to)
{
    if (!is_half(b->source.array.dtype))
        copy_sources_as(pass, b, to, REAL_DTYPE);
    else if (b->source.array.dtype == TL_BF16)
        copy_sources_as(pass, b, to, TL_BF16);
    else
        copy_sources_as(pass, b, to, TL_F16);
}

static void list_lines(const planar_pass *pass)
{
    const stencil_conv *s = &pass->s;
    int64_t unit = pass->is_weight_grad ? LANES : 1;
    for (int64_t tap = 0; tap < s->columns.taps; tap++) {
        int64_t line = slot_of_tap(&s->columns, tap) * s->source_channels;
        int64_t start = s->columns.stride == 2 ? s->columns.padding & 1 : 0;
        int64_t column = place_of(start + in_spacings(&s->columns, tap) * s->columns.dilation,
                                  pass->odd_step, (int)s->columns.stride);
        for (int64_t c = 0; c < s->source_channels; c++, line++)
            ((stencil_line *)(pass->workspace + pass->lines_at))[line] =
                (stencil_line){column + c * pass->plane_step, line * s->rows.taps * unit};
    }
}

/* Points `p` at the sources and the lines of LANES targets, from `column` on. */
static void aim_at(const planar_pass *pass, const real *copy, int64_t column, stencil_args *p)
{
    const stencil_conv *s = &pass->s;
    stencil_taps taps = taps_of(&s->columns, column);
    p->source = copy + ((taps.source - pass->reach.first) >> (s->columns.stride - 1));
    p->lines = (const stencil_line *)(pass->workspace + pass->lines_at) +
               taps.slots.first * s->source_channels;
    p->line_count = taps.slots.count * s->source_channels;
}

/* From [target][row][spacing][LANES]. */
TL_INLINE void store_strip_as(const planar_pass *pass, const band *b, int64_t column,
                              const real *from, tl_dtype dtype)
{
    int64_t width = strip_width(&pass->s), row_step = pass->s.target.step[2];
    for (int64_t t = 0; t < b->target.channels; t++) {
        void *to = element_as(b->target.array.data, t * b->target.channel_step + column, dtype);
        for (int64_t rows = b->target_rows.count; rows > 0; rows--, from += width) {
            vec even = vec_load(from);
            if (width == LANES) {
                vec_store_as(to, even, dtype);
            } else {
                vec odd = vec_load(from + LANES);
                vec_store_as(to, vec_zip_low(even, odd), dtype);
                vec_store_as(element_as(to, LANES, dtype), vec_zip_high(even, odd), dtype);
            }
            to = element_as(to, row_step, dtype);
        }
    }
}

static void make_strips(const planar_pass *pass, char *local, const band *b, stencil_args *p)
{
    const stencil_conv *s = &pass->s;
    const real *copy = p->source;
    int64_t width = strip_width(s);
    tl_dtype dtype = s->target.dtype;
    bool is_in_place = width == LANES && !is_half(dtype);
    real *buffer = (real *)(local + pass->targets_at);
    p->broadcast = BROADCASTS_WEIGHTS;
    p->weights = pass->filters + b->group * group_size(pass);
    p->tap_step = 1;
    p->next_weights = pass->filter_items + 1;
    p->bias = pass->filter_items;
    if (!is_in_place) {
        p->target_step = width;
        p->next_target = b->target_rows.count * width;
    }
    for (int64_t strip = 0; strip < pass->strips; strip++) {
        int64_t column = tl_imin(strip * width, s->columns.targets - width);
        for (int64_t phase = 0; phase < s->columns.spacing; phase++) {
            aim_at(pass, copy, column + phase, p);
            p->target =
                is_in_place ? (real *)b->target.array.data + column : buffer + phase * LANES;
            tl_apply_stencil(p);
        }
        if (is_half(dtype))
            store_strip_as(pass, b, column, buffer, dtype);
        else if (!is_in_place)
            store_strip_as(pass, b, column, buffer, REAL_DTYPE);
    }
}

static void sum_strips(const planar_pass *pass, char *local, const band *b, stencil_args *p)
{
    const stencil_conv *s = &pass->s;
    const real *copy = p->source;
    real *target = b->target.array.data, *recent = (real *)(local + pass->recent_at);
    if (is_half(s->target.dtype)) {
        planes widened = b->target;
        target = widened.buffer = (real *)(local + pass->targets_at);
        p->target_step = s->columns.targets;
        p->next_target = widened.plane_step = b->target_rows.count * p->target_step;
        tl_runs runs = map_rows(pass, local, &s->target, b->target_rows.count);
        tl_pack_elements(&runs, widened);
    }
    p->tap_step = LANES;
    p->next_weights = (pass->filter_items + 1) * LANES;
    for (int64_t strip = 0; strip < pass->strips; strip++) {
        int64_t column = tl_imin(strip * LANES, s->columns.targets - LANES);
        aim_at(pass, copy, column, p);
        p->target = target + column;
        p->weights = recent + (strip == pass->strips - 1) * group_size(pass) * LANES;
        tl_sum_stencil_weights(p);
    }
}

static real *sums_of(const planar_pass *pass, int64_t task)
{
    return (real *)(pass->workspace + pass->sums_at) + task * group_size(pass);
}

/* Moves the recent sums of the lanes into `sums`. */
static void gather_lanes(const planar_pass *pass, real *recent, real *sums)
{
    int64_t size = group_size(pass);
    ivec is_new = vec_lane_numbers() >= (real_bits)(pass->strips * LANES - pass->s.columns.targets);
    for (int64_t i = 0; i < size; i++) {
        vec last = vec_select(is_new, vec_load(recent + (size + i) * LANES), (vec){0});
        sums[i] += vec_sum(vec_load(recent + i * LANES) + last);
    }
    memset(recent, 0, (size_t)(2 * size) * sizeof(vec));
}

/* Adds a group's splits in order, and stores it. */
static void store_sums(void *context, int64_t group, int64_t next, int thread)
{
    const planar_pass *pass = context;
    int64_t size = group_size(pass);
    real *sums = sums_of(pass, group * pass->splits.count);
    for (int64_t split = 1; split < pass->splits.count; split++)
        for (int64_t i = 0; i < size; i++)
            sums[i] += sums[split * size + i];
    move_filters(pass, group, sums);
}

static tl_range bands_of(const planar_pass *pass, int64_t task)
{
    tl_range bands = tl_take_range(pass->splits, &task);
    return (tl_range){task * pass->splits.total + bands.first, bands.count};
}

static void compute_bands(void *context, int64_t task, int64_t next, int thread)
{
    const planar_pass *pass = context;
    const stencil_conv *s = &pass->s;
    char *local = pass->workspace + pass->threads_at + (size_t)thread * pass->thread_bytes;
    real *copy = (real *)(local + pass->sources_at), *recent = (real *)(local + pass->recent_at);
    memset(copy, 0, (size_t)(s->source_channels * pass->plane_step) * sizeof *copy);
    if (pass->is_weight_grad) {
        memset(recent, 0, (size_t)(2 * group_size(pass)) * sizeof(vec));
        memset(sums_of(pass, task), 0, (size_t)group_size(pass) * sizeof(real));
    }
    tl_range bands = bands_of(pass, task);
    band now = band_at(pass, bands.first), coming = now;
    for (int64_t i = 1, terms = 0; i <= bands.count; i++, now = coming) {
        bool has_next = i < bands.count || next != TL_NO_TASK;
        if (has_next)
            coming = band_at(pass, bands.first + i);
        copy_sources(pass, &now, copy);
        prefetch_queue queue;
        stencil_args p = {
            .axis = part_of_axis(s->rows, now.target_rows, now.source_rows),
            .count = s->target_channels,
            .source = copy,
            .source_step = pass->pitch,
            .target_step = s->target.step[2],
            .next_target = s->target.channel_step,
            .queue = pass->prefetches && has_next ? queue_band(pass, local, &now, &coming, &queue)
                                                  : NULL,
        };
        (pass->is_weight_grad ? sum_strips : make_strips)(pass, local, &now, &p);
        terms += pass->strips * count_register_tiles(now.target_rows.count);
        if (pass->is_weight_grad && (terms >= MAX_STENCIL_TERMS / 2 || i == bands.count)) {
            gather_lanes(pass, recent, sums_of(pass, task));
            terms = 0;
        }
    }
    if (pass->is_weight_grad && pass->splits.count == 1)
        store_sums(context, task, TL_NO_TASK, thread);
}

static tl_status run(const tl_conv_plan *plan, const tl_conv_job *job, const void *packed,
                     void *workspace)
{
    planar_pass pass;
    bind_plan(&pass, plan, job, packed, workspace);
    list_lines(&pass);
    tl_run_tasks(pass.threads, pass.tasks, compute_bands, &pass);
    if (pass.is_weight_grad && pass.splits.count > 1)
        tl_run_tasks(1, pass.s.groups, store_sums, &pass);
    return TL_OK;
}

const tl_conv_algorithm TL_TUNED(tl_planar_conv) = {"planar", estimate, make_plan,
                                                    pack,     run,      .takes_half = true};
