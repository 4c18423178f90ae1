#include "cpu/conv/tiling.h"

enum { LAST = TL_TILE_AXES - 1, GOOD_ROW_ELEMENTS = 128 };

tl_image tl_image_of(const tl_array *array)
{
    tl_image image = {array->data, .channel_step = array->shape[1] > 1 ? array->strides[1] : 0,
                      .dtype = array->dtype};
    for (int axis = 0; axis < TL_TILE_AXES; axis++) {
        int dim = axis + (axis > 0);
        image.size[axis] = array->shape[dim];
        image.step[axis] = array->shape[dim] > 1 ? array->strides[dim] : 0;
    }
    return image;
}

int64_t tl_pixel_step(const tl_image *image)
{
    int axis = LAST;
    while (axis > 0 && image->size[axis] == 1)
        axis--;
    return image->step[axis];
}

bool tl_is_evenly_spaced(const tl_image *image, int first)
{
    int64_t expected = tl_pixel_step(image);
    for (int axis = LAST; axis >= first; axis--) {
        if (image->size[axis] > 1 && image->step[axis] != expected)
            return false;
        expected *= image->size[axis];
    }
    return true;
}

static int64_t greatest_common_divisor(int64_t a, int64_t b)
{
    return b ? greatest_common_divisor(b, a % b) : a;
}

/* The source that `tap` reads at step 0. */
static int64_t tap_offset(const tl_axis *axis, int64_t tap)
{
    int64_t offset = tap * axis->dilation - axis->padding;
    if (!axis->is_transposed)
        return offset;
    return offset > 0 ? -(offset / axis->target_stride)
                      : tl_divide_up(-offset, axis->target_stride);
}

static tl_axis describe_axis(int64_t input, int64_t output, int64_t taps, int64_t stride,
                             int64_t dilation, int64_t padding, bool is_transposed)
{
    dilation = taps > 1 ? dilation : 1;
    /* With one output the stride is arbitrary. That of the window's length gives each tap its own
     * phase. */
    if (output == 1)
        stride = is_transposed ? (taps - 1) * dilation + 1 : 1;
    tl_axis axis = {
        .taps = taps,
        .dilation = dilation,
        .padding = padding,
        .is_transposed = is_transposed,
        .target_stride = is_transposed ? stride : 1,
        .source_stride = is_transposed ? 1 : stride,
        .period = is_transposed ? stride / greatest_common_divisor(stride, dilation) : 1,
        .targets = is_transposed ? input : output,
    };
    int64_t first = tap_offset(&axis, 0), last = tap_offset(&axis, taps - 1);
    axis.lowest = tl_imin(first, last);
    axis.spread = tl_iabs(last - first);
    axis.steps = tl_partition_evenly(tl_divide_up(axis.targets, axis.target_stride), INT64_MAX, 1);
    axis.phases = tl_partition_evenly(tl_imin(axis.target_stride, axis.targets), INT64_MAX, 1);
    return axis;
}

static int64_t dense_length(const tl_axis *axis, int64_t steps)
{
    return (steps - 1) * axis->source_stride + axis->spread + 1;
}

static int64_t packed_length(const tl_axis *axis)
{
    int64_t steps = axis->steps.size;
    return axis->is_im2col ? steps * axis->taps : dense_length(axis, steps);
}

static int64_t saturated_product(int64_t a, int64_t b)
{
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

static void measure(tl_conv_tiling *tiling)
{
    tiling->taps = tiling->tile_count = tiling->packed_pixels = tiling->target_pixels = 1;
    for (int i = LAST; i >= 0; i--) {
        tl_axis *axis = &tiling->axes[i];
        int64_t steps = axis->steps.size, dense = dense_length(axis, steps);
        int64_t im2col = saturated_product(steps, axis->taps);
        /* Along a row, reading every other element costs more than packing both. */
        axis->is_im2col = !axis->has_patches &&
                          (i == LAST && axis->source_stride > 1 ? dense / 2 : dense) > im2col;
        axis->packed_pitch = tiling->packed_pixels;
        axis->target_pitch = tiling->target_pixels;
        tiling->packed_pixels =
            saturated_product(tiling->packed_pixels, axis->is_im2col ? im2col : dense);
        tiling->target_pixels = saturated_product(tiling->target_pixels, steps * axis->phases.size);
        tiling->tile_count *= axis->steps.count * axis->phases.count;
        tiling->taps *= axis->taps;
    }
}

void tl_describe_tiling(tl_conv_tiling *tiling, const tl_conv_operands *operands)
{
    const tl_conv *conv = operands->conv;
    bool is_transposed = operands->pass == TL_CONV_INPUT_GRAD;
    int64_t x_step = tl_iabs(operands->x->strides[4]), y_step = tl_iabs(operands->y->strides[4]);
    tiling->good_row = GOOD_ROW_ELEMENTS / tl_imax(tl_imin(x_step, y_step), 1);
    tiling->axes[0] = describe_axis(conv->batch, conv->batch, 1, 1, 1, 0, is_transposed);
    int64_t together = 1;
    for (int i = TL_CONV_AXES - 1; i >= 0; i--) {
        tl_axis *axis = &tiling->axes[1 + i];
        *axis = describe_axis(conv->input[i], conv->output[i], conv->kernel[i], conv->stride[i],
                              conv->dilation[i], conv->padding[i], is_transposed);
        if (axis->phases.total <= TL_MAX_PHASES / together)
            together *= axis->phases.total;
        else
            axis->phases = tl_partition_evenly(axis->phases.total, 1, 1);
    }
    measure(tiling);
}

void tl_step_in_patches(tl_conv_tiling *tiling, int number, tl_patching patching)
{
    tl_axis *axis = &tiling->axes[number];
    axis->has_patches = true;
    axis->lowest = patching.first_source;
    axis->spread = patching.sources - 1;
    axis->source_stride = patching.source_stride;
    axis->first_target = patching.first_target;
    axis->target_stride = patching.targets;
    int64_t steps = tl_divide_up(axis->targets - patching.first_target, patching.targets);
    axis->steps = tl_partition_evenly(steps, steps, 1);
    axis->phases = tl_partition_evenly(patching.targets, patching.targets, 1);
    measure(tiling);
}

/* The fewest steps along an axis that keep the halo a small share of a spatial tile, and rows long.
 * A lower `slack` allows fewer. */
static int64_t min_steps(const tl_conv_tiling *tiling, int i, int64_t slack)
{
    const tl_axis *axis = &tiling->axes[i];
    int64_t overlap = axis->is_im2col || axis->has_patches ? 0 : axis->spread / axis->source_stride;
    int64_t min_size =
        tl_imax(overlap, i == LAST ? tiling->good_row / 4 / axis->phases.size : 0) * slack;
    return tl_imax(min_size, 1);
}

void tl_shrink_tiles(tl_conv_tiling *tiling, int64_t packed_pixels, int64_t target_pixels)
{
    for (int64_t slack = 4; slack >= 0; slack = slack > 1 ? slack / 2 : slack - 1) {
        for (int i = 0; i < TL_TILE_AXES; i++) {
            tl_partition *steps = &tiling->axes[i].steps;
            for (;;) {
                double packed_input = (double)packed_pixels / (double)tiling->packed_pixels;
                double targets = (double)target_pixels / (double)tiling->target_pixels;
                double share = packed_input < targets ? packed_input : targets;
                if (share >= 1)
                    return;
                int64_t min_size = min_steps(tiling, i, slack);
                if (steps->size <= min_size)
                    break;
                int64_t limit = tl_imin((int64_t)(share * (double)steps->size), steps->size - 1);
                *steps = tl_partition_evenly(steps->total, tl_imax(limit, min_size), 1);
                measure(tiling);
            }
        }
    }
}

tl_spatial_tile tl_take_tile(const tl_conv_tiling *tiling, int64_t *index)
{
    tl_spatial_tile tile;
    for (int i = LAST; i >= 0; i--)
        tile.phases[i] = tl_take_range(tiling->axes[i].phases, index);
    for (int i = LAST; i >= 0; i--)
        tile.steps[i] = tl_take_range(tiling->axes[i].steps, index);
    return tile;
}

/* Evenly spaced positions along one axis of an image, some of them perhaps outside it. */
typedef struct {
    int64_t first, count, stride;
    const tl_axis *im2col; /* if set, they repeat at the offset of each tap */
    int64_t size, step;    /* of the image */
    int64_t pitch;         /* of the buffer */
} span;

static void add_run(tl_runs *runs, tl_run run)
{
    tl_run *last = runs->count ? &runs->items[runs->count - 1] : NULL;
    if (last && last->array + last->count * runs->array_step == run.array &&
        last->buffer + last->count * runs->buffer_step == run.buffer)
        last->count += run.count;
    else
        runs->items[runs->count++] = run;
}

/* How many of first, first + stride, ... lie below `limit`, at most `count`. */
static int64_t count_below(int64_t first, int64_t stride, int64_t count, int64_t limit)
{
    if (first >= limit)
        return 0;
    return tl_imin(stride == 1 ? limit - first : tl_divide_up(limit - first, stride), count);
}

/* Adds the runs of the product of `spans` up to `last`. True if any position is outside. */
static bool add_runs(tl_runs *runs, const span *s, const span *last, int64_t array, int64_t buffer)
{
    bool has_padding = false;
    for (int64_t tap = 0; tap < (s->im2col ? s->im2col->taps : 1); tap++) {
        int64_t first = s->first + (s->im2col ? tap_offset(s->im2col, tap) : 0);
        int64_t origin = buffer + (s->im2col ? tap * s->im2col->steps.size * s->pitch : 0);
        int64_t begin = count_below(first, s->stride, s->count, 0);
        int64_t end = count_below(first, s->stride, s->count, s->size);
        has_padding |= end - begin < s->count;
        for (int64_t i = begin; i < end; i++) {
            tl_run run = {array + (first + i * s->stride) * s->step, origin + i * s->pitch,
                          end - i};
            if (s == last) {
                add_run(runs, run);
                break;
            }
            has_padding |= add_runs(runs, s + 1, last, run.array, run.buffer);
        }
    }
    return has_padding;
}

/* Extends `inner` over `outer` if it is whole rows that follow each other in both places. */
static bool join_spans(const span *outer, span *inner)
{
    bool is_whole =
        !inner->im2col && inner->first == 0 && inner->stride == 1 && inner->count == inner->size;
    bool is_inside = outer->first >= 0 && outer->first <= outer->size - outer->count;
    if (!is_whole || !is_inside || outer->im2col || outer->stride != 1)
        return false;
    if (outer->size > 1 &&
        (outer->step != inner->size * inner->step || outer->pitch != inner->size * inner->pitch))
        return false;
    inner->first = outer->first * inner->size;
    inner->count *= outer->count;
    inner->size *= outer->size;
    return true;
}

/* Runs go along the last axis whose buffer has more than one position. */
static bool map_spans(tl_runs *runs, span spans[TL_TILE_AXES], int inner)
{
    span along = spans[inner];
    spans[inner] = spans[LAST];
    for (int i = LAST - 1; i >= 0 && join_spans(&spans[i], &along); i--)
        spans[i] = (span){0, 1, 1, NULL, 1};
    spans[LAST] = along;
    runs->count = 0;
    runs->array_step = along.stride < along.size ? along.stride * along.step : 1;
    runs->buffer_step = along.pitch;
    return add_runs(runs, spans, spans + LAST, 0, 0);
}

static int inner_source_axis(const tl_conv_tiling *tiling)
{
    int i = LAST;
    while (i > 0 && packed_length(&tiling->axes[i]) == 1)
        i--;
    return i;
}

static int inner_target_axis(const tl_conv_tiling *tiling)
{
    int i = LAST;
    while (i > 0 && tiling->axes[i].steps.size * tiling->axes[i].phases.size == 1)
        i--;
    return i;
}

int64_t tl_max_source_runs(const tl_conv_tiling *tiling)
{
    const tl_axis *axis = &tiling->axes[inner_source_axis(tiling)];
    return tiling->packed_pixels / packed_length(axis) * (axis->is_im2col ? axis->taps : 1);
}

int64_t tl_max_target_runs(const tl_conv_tiling *tiling)
{
    const tl_axis *axis = &tiling->axes[inner_target_axis(tiling)];
    return tiling->target_pixels / (axis->steps.size * axis->phases.size);
}

bool tl_map_sources(tl_runs *runs, const tl_conv_tiling *tiling, const tl_spatial_tile *tile,
                    const tl_image *source, int64_t unit)
{
    span spans[TL_TILE_AXES];
    for (int i = 0; i < TL_TILE_AXES; i++) {
        const tl_axis *axis = &tiling->axes[i];
        int64_t first = tile->steps[i].first * axis->source_stride, steps = tile->steps[i].count;
        spans[i] = axis->is_im2col ? (span){first, steps, axis->source_stride, axis}
                                   : (span){first + axis->lowest, dense_length(axis, steps), 1};
        spans[i].size = source->size[i];
        spans[i].step = source->step[i];
        spans[i].pitch = axis->packed_pitch * unit;
    }
    return map_spans(runs, spans, inner_source_axis(tiling));
}

bool tl_map_targets(tl_runs *runs, const tl_conv_tiling *tiling, const tl_spatial_tile *tile,
                    const tl_image *target, int64_t unit)
{
    span spans[TL_TILE_AXES];
    for (int i = 0; i < TL_TILE_AXES; i++) {
        const tl_axis *axis = &tiling->axes[i];
        spans[i] = (span){
            .first = axis->first_target + tile->steps[i].first * axis->target_stride +
                     tile->phases[i].first,
            .count = tile->steps[i].count * tile->phases[i].count,
            .stride = axis->phases.size > 1 ? 1 : axis->target_stride,
            .size = target->size[i],
            .step = target->step[i],
            .pitch = axis->target_pitch * unit,
        };
    }
    return map_spans(runs, spans, inner_target_axis(tiling));
}

void tl_map_image(tl_runs *runs, const tl_image *image, const int64_t pitches[TL_TILE_AXES])
{
    span spans[TL_TILE_AXES];
    int inner = LAST;
    for (int i = LAST; i >= 0; i--) {
        spans[i] = (span){0, image->size[i], 1, NULL, image->size[i], image->step[i], pitches[i]};
        if (image->size[inner] == 1 || (image->size[i] > 1 && image->step[i] == 1))
            inner = i;
    }
    map_spans(runs, spans, inner);
}

/* Along one axis, where the taps first, first + period, ... stand when sorted by phase. */
static tl_range taps_from(const tl_axis *axis, int64_t first)
{
    if (axis->period == 1)
        return (tl_range){0, axis->taps};
    int64_t share = axis->taps / axis->period, extra = axis->taps % axis->period;
    return (tl_range){first * share + tl_imin(first, extra), share + (first < extra)};
}

/* Joins the taps of one axis to those of the axes after it, of which there are `all` in all. */
static tl_range join_taps(tl_range outer, tl_range inner, int64_t all)
{
    return (tl_range){outer.first * all + outer.count * inner.first, outer.count * inner.count};
}

tl_tap tl_tap_at(const tl_conv_tiling *tiling, int64_t index)
{
    tl_tap tap = {0};
    tl_range phase = {0, 1};
    int64_t all = 1;
    for (int i = LAST; i > 0; i--) {
        const tl_axis *axis = &tiling->axes[i];
        if (axis->taps == 1)
            continue;
        int64_t k = tap.index[i] = index % axis->taps;
        index /= axis->taps;
        tap.packed_input +=
            axis->packed_pitch *
            (axis->is_im2col ? k * axis->steps.size : tap_offset(axis, k) - axis->lowest);
        tap.number += k / axis->period * phase.count;
        phase = join_taps(taps_from(axis, k % axis->period), phase, all);
        all *= axis->taps;
    }
    tap.number += phase.first;
    return tap;
}

static tl_range taps_of_phase(const tl_axis *axis, int64_t phase)
{
    for (int64_t tap = 0; tap < tl_imin(axis->period, axis->taps); tap++)
        if ((tap * axis->dilation - axis->padding - phase) % axis->target_stride == 0)
            return taps_from(axis, tap);
    return (tl_range){0, 0};
}

/* Offsets that are evenly spaced along each axis. */
typedef struct {
    int64_t first, step[TL_TILE_AXES];
} lattice;

/* In row-major order: each axis repeats what the later ones made. */
static void list_lattice(int64_t *offsets, lattice l, const int64_t counts[TL_TILE_AXES])
{
    int64_t made = 1;
    offsets[0] = l.first;
    for (int i = LAST; i >= 0; i--) {
        int64_t all = made * counts[i], step = l.step[i];
        if (made == 1)
            for (int64_t j = 1; j < all; j++)
                offsets[j] = l.first + j * step;
        else
            for (int64_t j = made; j < all; j++)
                offsets[j] = offsets[j - made] + step;
        made = all;
    }
}

int tl_list_pixels(const tl_conv_tiling *tiling, const tl_spatial_tile *tile, int64_t packed_unit,
                   const tl_image *target, int64_t target_unit, tl_phase phases[TL_MAX_PHASES],
                   int64_t *packed_input, int64_t *targets)
{
    int count = (int)(tile->phases[1].count * tile->phases[2].count * tile->phases[3].count);
    int64_t listed = 0;
    for (int number = 0; number < count; number++) {
        lattice from = {0}, to = {0};
        int64_t counts[TL_TILE_AXES], digits = number, all = 1, pixels = 1, row_taps = 0;
        tl_range taps = {0, 1};
        for (int i = LAST; i >= 0; i--) {
            const tl_axis *axis = &tiling->axes[i];
            int64_t local = digits % tile->phases[i].count, phase = tile->phases[i].first + local;
            digits /= tile->phases[i].count;
            taps = join_taps(taps_of_phase(axis, phase), taps, all);
            row_taps = i == LAST ? taps.count : row_taps;
            all *= axis->taps;

            int64_t first = tile->steps[i].first * axis->target_stride + phase;
            counts[i] =
                count_below(first, axis->target_stride, tile->steps[i].count, axis->targets);
            pixels *= counts[i];
            to.first += target ? first * target->step[i] : local * axis->target_pitch * target_unit;
            if (counts[i] < 2)
                continue;
            from.step[i] =
                axis->packed_pitch * packed_unit * (axis->is_im2col ? 1 : axis->source_stride);
            to.step[i] = target ? axis->target_stride * target->step[i]
                                : axis->phases.size * axis->target_pitch * target_unit;
        }
        if (pixels > 0) {
            list_lattice(packed_input + listed, from, counts);
            list_lattice(targets + listed, to, counts);
        }
        phases[number] = (tl_phase){taps, {listed, pixels}, row_taps, counts[LAST]};
        listed += pixels;
    }
    return count;
}
