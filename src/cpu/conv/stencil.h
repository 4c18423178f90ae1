/* Convolution as a stencil, for results that read few channels: depthwise layers, narrow groups and
 * stems. Such layers do little arithmetic for each element, so these kernels load a source once for
 * all the taps that slide over it, skip padding, and can work on arrays where they are.
 *
 * The kernel slides along one axis of an image. The other axis and the source channels give it a
 * list of lines, each of which has its own sources and taps:
 *
 *     target[t] = bias + sum over lines and k of weights[line, k] * source[line, position(t, k)]
 *     position(t, k) = (t * stride + k * dilation - padding) / spacing, where that is whole
 *
 * The input gradient has this form too: its filter is flipped, and the layer's stride is the
 * spacing of its sources. tiling.h defines source and target. There are two algorithms:
 *
 *     algorithm   lanes                         slides along   file
 *     stencil     groups, or target channels    rows           stencil_channels.simd.c
 *     planar      the pixels of a row           columns        stencil_planar.simd.c */
#ifndef TALLOW_CPU_CONV_STENCIL_H
#define TALLOW_CPU_CONV_STENCIL_H

#include "cpu/conv/tiling.h"
#include "cpu/gemm/prefetch.h"
#include "cpu/support/block_sizes.h"
#include "kernel/conv_algorithm.h"

#define tl_describe_stencil TL_TUNED(tl_describe_stencil)
#define tl_apply_stencil TL_TUNED(tl_apply_stencil)
#define tl_sum_stencil_weights TL_TUNED(tl_sum_stencil_weights)

enum {
    STENCIL_TILE = VECTOR_REGISTERS / 2, /* targets in a register tile */
    MAX_STENCIL_TERMS = 1024,            /* that are added one by one */
    MAX_STENCIL_HALO = 64,
};

/* The stride and the spacing are 1 or 2. At most one of them and the dilation is over 1. */
typedef struct {
    int64_t sources, targets, taps, stride, spacing, dilation, padding;
} stencil_axis;

typedef struct {
    tl_image source, target;
    stencil_axis rows, columns;
    bool is_flipped;
    int64_t groups, source_channels, target_channels; /* the latter two of one group */
    int64_t filter_group_step, filter_source_step, filter_target_step;
} stencil_conv;

/* False if the job is not two-dimensional, or has no such axes. */
bool tl_describe_stencil(stencil_conv *s, const tl_conv_operands *operands);

/* Points a copy of a plan's description at the job's arrays. */
static inline void bind_stencil(stencil_conv *s, const tl_conv_job *job)
{
    s->source.data = tl_conv_source(&job->operands)->data;
    s->target.data = tl_conv_target(&job->operands)->data;
}

static inline bool can_slide_along(const stencil_axis *axis)
{
    return axis->taps == 3 || axis->taps == 5 || axis->taps == 7;
}

/* Rounds down. */
static inline int64_t in_spacings(const stencil_axis *axis, int64_t position)
{
    return position >> (axis->spacing - 1);
}

/* The most sources, with padding, that `targets` neighbours read. */
static inline int64_t max_reach(const stencil_axis *axis, int64_t targets)
{
    return in_spacings(axis, (targets - 1) * axis->stride + (axis->taps - 1) * axis->dilation) + 1;
}

/* The sources that `targets` read, with padding. */
static inline tl_range reach_of(const stencil_axis *axis, tl_range targets)
{
    int64_t start = targets.first * axis->stride - axis->padding;
    int64_t end = start + (targets.count - 1) * axis->stride + (axis->taps - 1) * axis->dilation;
    int64_t first = in_spacings(axis, start + axis->spacing - 1);
    return (tl_range){first, in_spacings(axis, end) + 1 - first};
}

/* The same without padding. */
static inline tl_range sources_of(const stencil_axis *axis, tl_range targets)
{
    tl_range reach = reach_of(axis, targets);
    int64_t first = tl_imin(tl_imax(reach.first, 0), axis->sources - 1);
    int64_t end = tl_imin(reach.first + reach.count, axis->sources);
    return (tl_range){first, reach.first < axis->sources ? tl_imax(end - first, 0) : 0};
}

/* Across the slide, a spacing of 2 gives each target the even taps or the odd ones. Lines are
 * listed with the even ones first, so that a target's are consecutive. */
static inline int64_t slot_of_tap(const stencil_axis *axis, int64_t tap)
{
    return axis->spacing == 1 ? tap : tap % 2 * ((axis->taps + 1) / 2) + tap / 2;
}

/* The taps of one target. The first reads `source`, and each next one a dilation further. */
typedef struct {
    tl_range slots;
    int64_t source;
} stencil_taps;

static inline stencil_taps taps_of(const stencil_axis *axis, int64_t target)
{
    int64_t start = target * axis->stride - axis->padding, tap = start & (axis->spacing - 1);
    int64_t count = in_spacings(axis, axis->taps - tap + axis->spacing - 1);
    return (stencil_taps){{slot_of_tap(axis, tap), count}, in_spacings(axis, start + tap)};
}

typedef struct {
    int64_t source, weights;
    int64_t member; /* for BROADCASTS_MEMBERS */
} stencil_line;

/* Which operand is an element that serves every lane. In the last, which needs 3 taps, a vector
 * holds several groups of channels, and one member of each serves the lanes of its group. */
typedef enum {
    BROADCASTS_NOTHING,
    BROADCASTS_WEIGHTS,
    BROADCASTS_SOURCES,
    BROADCASTS_MEMBERS
} stencil_broadcast;

/* Small arrays are still cached when one image is passed from layer to layer, but not in training.
 */
static inline bool is_worth_prefetching(const tl_conv_operands *o)
{
    int64_t limit = tl_block_items(TL_BLOCK_STENCIL_UNCACHED, sizeof(real));
    return o->x->numel + o->y->numel >
           (o->conv->batch > 1 || o->pass != TL_CONV_FORWARD ? limit / 4 : limit);
}

/* One call makes `count` runs of targets along `axis`. Steps are in elements. */
typedef struct {
    stencil_axis axis;
    stencil_broadcast broadcast;
    int64_t members; /* of a group: a power of two */
    const stencil_line *lines;
    int64_t line_count, count;

    const real *source;
    real *target, *weights;
    int64_t source_step, target_step, tap_step;     /* along the axis */
    int64_t next_source, next_target, next_weights; /* from one run to the next */
    int64_t bias;                                   /* its offset in `weights` */

    prefetch_queue *queue; /* or NULL. Its unit of work is a register tile. */
} stencil_args;

static inline int64_t count_register_tiles(int64_t targets)
{
    return (targets + STENCIL_TILE - 1) / STENCIL_TILE;
}

/* The share of an axis's products that are not with padding, if that is even on both sides. */
static inline double share_inside(const stencil_axis *axis)
{
    double border = (double)(axis->taps / 2 * axis->dilation);
    return fmax(1 - border / 2 / (double)(axis->targets * axis->stride), 0.5);
}

/* Estimated cycles for one line of one run, given those for loading a source. */
static inline double line_cost(const stencil_axis *axis, double load, bool is_weight_grad)
{
    int64_t tiles =
        axis->dilation * count_register_tiles(tl_divide_up(axis->targets, axis->dilation));
    double taps = (double)axis->taps / (double)axis->spacing, targets = (double)axis->targets;
    double sources = targets * (double)axis->stride / (double)axis->spacing + (double)tiles * taps;
    double products = fmax(0.52 * targets * taps, 4 * (double)tiles * taps);
    return products + load * sources + (is_weight_grad ? 2.5 * (double)tiles * taps : 0);
}

/* Narrows `axis` to some of its targets, and some sources that hold all those that they read. */
static inline stencil_axis part_of_axis(stencil_axis axis, tl_range targets, tl_range sources)
{
    axis.padding += sources.first * axis.spacing - targets.first * axis.stride;
    axis.sources = sources.count;
    axis.targets = targets.count;
    return axis;
}

/* Writes the targets. */
void tl_apply_stencil(const stencil_args *p);

/* The weight gradient: reads the targets, and adds to weights that are vectors. */
void tl_sum_stencil_weights(const stencil_args *p);

#endif
