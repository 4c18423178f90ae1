/* The register tiles of a stencil. Each is compiled for its count of taps and its stride.
 * A branch for each source skips those that are padding, so borders
 * need neither a padded copy nor code of their own. */
#include "cpu/conv/stencil.h"

#include "cpu/simd/strided.h"

enum { MAX_TAPS = 7, MAX_SETS = 3, MAX_SPAN = 2 * (STENCIL_TILE - 1) + MAX_TAPS };

static bool describe_axis(stencil_axis *axis, const tl_conv *conv, int i, bool is_transposed)
{
    int64_t taps = conv->kernel[i], stride = conv->stride[i], padding = conv->padding[i];
    int64_t dilation = taps > 1 ? conv->dilation[i] : 1;
    if (stride > 2 || (stride > 1 && dilation > 1) || dilation > MAX_STENCIL_HALO ||
        taps - 1 > MAX_STENCIL_HALO / dilation || tl_iabs(padding) > MAX_STENCIL_HALO)
        return false;
    *axis = is_transposed ? (stencil_axis){conv->output[i],
                                           conv->input[i],
                                           taps,
                                           1,
                                           stride,
                                           dilation,
                                           (taps - 1) * dilation - padding}
                          : (stencil_axis){conv->input[i], conv->output[i], taps, stride, 1,
                                           dilation,       padding};
    return true;
}

bool tl_describe_stencil(stencil_conv *s, const tl_conv_operands *o)
{
    const tl_conv *conv = o->conv;
    bool is_transposed = s->is_flipped = o->pass == TL_CONV_INPUT_GRAD;
    /* float64 is left to the general algorithms, to keep the library small. */
    if (REAL_DTYPE != TL_F32 || conv->input[0] > 1 || conv->output[0] > 1 || conv->kernel[0] > 1 ||
        conv->padding[0] != 0 || !describe_axis(&s->rows, conv, 1, is_transposed) ||
        !describe_axis(&s->columns, conv, 2, is_transposed))
        return false;
    tl_image w = tl_image_of(o->w);
    s->source = tl_image_of(tl_conv_source(o));
    s->target = tl_image_of(tl_conv_target(o));
    s->groups = conv->groups;
    s->source_channels = is_transposed ? conv->out_channels : conv->in_channels;
    s->target_channels = is_transposed ? conv->in_channels : conv->out_channels;
    s->filter_group_step = w.step[0] * conv->out_channels;
    s->filter_source_step = is_transposed ? w.step[0] : w.channel_step;
    s->filter_target_step = is_transposed ? w.channel_step : w.step[0];
    return s->source_channels <= MAX_STENCIL_TERMS / (s->rows.taps * s->columns.taps);
}

static __attribute__((noinline)) void prefetch_for_a_tile(prefetch_queue *queue)
{
    issue_prefetches(queue, 1);
}

/* The constants that a register tile is compiled for. */
typedef struct {
    bool sums_weights;
    stencil_broadcast broadcast;
    int taps, stride, spacing;
} tile_shape;

/* With a spacing, how far a tile's first source lies after its first tap. This suits the usual
 * padding; with the other parity, tiles begin one target early. */
TL_INLINE int lead_of(tile_shape shape)
{
    return shape.spacing == 2 ? shape.taps / 2 % 2 : 0;
}

TL_INLINE int span_of(tile_shape shape, int targets)
{
    return ((targets - 1) * shape.stride + shape.taps - 1 - lead_of(shape)) / shape.spacing + 1;
}

/* Bits [first, end), of the first `count`. */
TL_INLINE uint64_t bits_between(int64_t first, int64_t end, int count)
{
    uint64_t below_end = (UINT64_C(1) << tl_imin(tl_imax(end, 0), count)) - 1;
    return below_end & UINT64_MAX << tl_imin(tl_imax(first, 0), count);
}

/* Without this, the compiler loads an operand again in each multiply-add that uses it. */
#if defined(__AVX2__) && defined(INTRINSIC)
#define HOLD_IN_REGISTER(value) __asm__("" : "+v"(value))
#else
#define HOLD_IN_REGISTER(value) (void)(value)
#endif

TL_INLINE vec load_operand(const real *from, bool is_broadcast)
{
    vec loaded = is_broadcast ? vec_splat(*from) : vec_load(from);
    HOLD_IN_REGISTER(loaded);
    return loaded;
}

#if defined(__AVX512F__) && defined(INTRINSIC) && LANES == 16
#define vec_permute(value, lanes) _mm512_permutexvar_ps((__m512i)(lanes), value)
#elif defined(__AVX2__) && defined(INTRINSIC) && LANES == 8 && TL_PRECISION == 32
#define vec_permute(value, lanes) _mm256_permutevar8x32_ps(value, (__m256i)(lanes))
#else
static inline vec vec_permute(vec value, ivec lanes)
{
    vec permuted = {0};
    for (int lane = 0; lane < LANES; lane++)
        permuted[lane] = value[lanes[lane]];
    return permuted;
}
#endif

TL_INLINE ivec lanes_of(const stencil_args *p, const stencil_line *line)
{
    return (vec_lane_numbers() & (real_bits)-p->members) + (real_bits)line->member;
}

TL_INLINE vec load_source(const real *from, ivec lanes, tile_shape shape)
{
    if (shape.broadcast == BROADCASTS_MEMBERS)
        return vec_permute(vec_load(from), lanes);
    return load_operand(from, shape.broadcast == BROADCASTS_SOURCES);
}

/* Keeps the compiler from holding every multiple of the step, which it would spill. */
TL_INLINE real *after(const real *pointer, int64_t step)
{
    pointer += step;
    __asm__ volatile("" : "+r"(pointer));
    return (real *)pointer;
}

/* A register tile. The bits say which of its sources and targets exist. */
typedef struct {
    const real *source;
    real *target, *weights;
    uint64_t sources, targets;
} tile;

TL_INLINE void apply_tile(const stencil_args *p, tile t, tile_shape shape)
{
    bool has_elements = shape.broadcast == BROADCASTS_WEIGHTS;
    int64_t source_step = p->source_step, tap_step = p->tap_step, target_step = p->target_step;
    vec sums[STENCIL_TILE], weights[MAX_TAPS];
#pragma GCC unroll 16
    for (int j = 0; j < STENCIL_TILE; j++)
        sums[j] = load_operand(t.weights + p->bias, has_elements);
    for (const stencil_line *line = p->lines, *end = line + p->line_count; line < end; line++) {
        ivec lanes = lanes_of(p, line);
        const real *from = t.weights + line->weights;
#pragma GCC unroll 7
        for (int k = 0; k < shape.taps; k++)
            weights[k] = load_operand(from + k * tap_step, has_elements);
        from = t.source + line->source;
        __asm__("" : "+r"(t.sources)); /* or each bit is hoisted, and spilled */
#pragma GCC unroll 37
        for (int i = 0; i < span_of(shape, STENCIL_TILE); i++, from = after(from, source_step)) {
            if (__builtin_expect(!(t.sources >> i & 1), false)) {
                if (t.sources >> i == 0)
                    break;
                continue;
            }
            vec source = load_source(from, lanes, shape);
#pragma GCC unroll 7
            for (int k = 0; k < shape.taps; k++) {
                int start = i * shape.spacing + lead_of(shape) - k, j = start / shape.stride;
                if (start >= 0 && start % shape.stride == 0 && j < STENCIL_TILE)
                    sums[j] = vec_fma(source, weights[k], sums[j]);
            }
        }
    }
#pragma GCC unroll 16
    for (int j = 0; j < STENCIL_TILE; j++, t.target = after(t.target, target_step)) {
        if (__builtin_expect(t.targets >> j & 1, true))
            vec_store(t.target, sums[j]);
        else if (j > 0)
            break;
    }
}

/* A target that does not exist is skipped and not taken as zero, since its sources may be NaN.
 * Targets take turns among a few sets of sums, to hide the latency of a multiply-add. */
TL_INLINE void sum_tile(const stencil_args *p, tile t, tile_shape shape)
{
    const int sets = shape.taps == 3 ? MAX_SETS : 3 * shape.taps < VECTOR_REGISTERS ? 2 : 1;
    int64_t source_step = p->source_step, tap_step = p->tap_step, target_step = p->target_step;
    const bool holds_targets = STENCIL_TILE + (sets + 1) * shape.taps < VECTOR_REGISTERS;
    vec held[STENCIL_TILE];
#pragma GCC unroll 16
    for (int j = 0; holds_targets && j < STENCIL_TILE; j++, t.target = after(t.target, target_step))
        held[j] = t.targets >> j & 1 ? vec_load(t.target) : (vec){0};
    for (const stencil_line *line = p->lines, *end = line + p->line_count; line < end; line++) {
        ivec lanes = lanes_of(p, line);
        const real *from = t.source + line->source, *target = t.target;
        vec sums[MAX_SETS][MAX_TAPS], sources[MAX_SPAN];
#pragma GCC unroll 14
        for (int i = 0; i < sets * shape.taps; i++)
            sums[i % sets][i / sets] = (vec){0};
        __asm__("" : "+r"(t.sources), "+r"(t.targets));
#pragma GCC unroll 16
        for (int j = 0; j < STENCIL_TILE; j++) {
            if (__builtin_expect(j > 0 && !(t.targets >> j & 1), false))
                break;
            vec gradient = holds_targets ? held[j] : load_operand(target, false);
            target = holds_targets ? target : after(target, target_step);
#pragma GCC unroll 7
            for (int k = 0; k < shape.taps; k++) {
                int i = j * shape.stride + k;
                if (j == 0 || k >= shape.taps - shape.stride) {
                    sources[i] = __builtin_expect(t.sources >> i & 1, true)
                                     ? load_source(from, lanes, shape)
                                     : (vec){0};
                    from = after(from, source_step);
                }
                sums[j % sets][k] = vec_fma(sources[i], gradient, sums[j % sets][k]);
            }
        }
        real *to = t.weights + line->weights;
#pragma GCC unroll 7
        for (int k = 0; k < shape.taps; k++) {
#pragma GCC unroll 2
            for (int set = 1; set < sets; set++)
                sums[0][k] += sums[set][k];
            vec_store(to + k * tap_step, vec_load(to + k * tap_step) + sums[0][k]);
        }
    }
}

/* The last two tiles share what is left, since a short one waits on its few sums. */
TL_INLINE int64_t next_length(int64_t left)
{
    return left <= STENCIL_TILE          ? left
           : left < 3 * STENCIL_TILE / 2 ? (left + 2) / 4 * 2
                                         : STENCIL_TILE;
}

TL_INLINE void slide(const stencil_args *p, tile_shape shape)
{
    int64_t padding = p->axis.padding - lead_of(shape), targets = p->axis.targets;
    int64_t start = -(padding & (shape.spacing - 1));
    for (int64_t run = 0; run < p->count; run++) {
        for (int64_t target = start, count; target < targets; target += count) {
            int64_t source = (target * shape.stride - padding) >> (shape.spacing - 1);
            count = next_length(targets - target);
            tile t = {p->source + run * p->next_source + source * p->source_step,
                      p->target + run * p->next_target + target * p->target_step,
                      p->weights + run * p->next_weights,
                      bits_between(-source, p->axis.sources - source, span_of(shape, (int)count)),
                      bits_between(-target, count, STENCIL_TILE)};
            if (p->queue)
                prefetch_for_a_tile(p->queue);
            if (shape.sums_weights)
                sum_tile(p, t, shape);
            else
                apply_tile(p, t, shape);
        }
    }
}

TL_INLINE void slide_any_stride(const stencil_args *p, tile_shape shape)
{
    if (p->axis.stride == 2)
        slide(p, (tile_shape){shape.sums_weights, shape.broadcast, shape.taps, 2, 1});
    else if (shape.sums_weights || p->axis.spacing == 1)
        slide(p, (tile_shape){shape.sums_weights, shape.broadcast, shape.taps, 1, 1});
    else
        slide(p, (tile_shape){false, shape.broadcast, shape.taps, 1, 2});
}

TL_INLINE void slide_any_taps(const stencil_args *p, bool sums_weights, stencil_broadcast broadcast)
{
    if (REAL_DTYPE != TL_F32)
        return;
    if (p->axis.taps == 3 || broadcast == BROADCASTS_MEMBERS)
        slide_any_stride(p, (tile_shape){sums_weights, broadcast, 3});
    else if (p->axis.taps == 5)
        slide_any_stride(p, (tile_shape){sums_weights, broadcast, 5});
    else
        slide_any_stride(p, (tile_shape){sums_weights, broadcast, 7});
}

static void apply_lanewise(const stencil_args *p)
{
    slide_any_taps(p, false, BROADCASTS_NOTHING);
}

static void apply_broadcasting_weights(const stencil_args *p)
{
    slide_any_taps(p, false, BROADCASTS_WEIGHTS);
}

static void apply_broadcasting_sources(const stencil_args *p)
{
    slide_any_taps(p, false, BROADCASTS_SOURCES);
}

static void apply_broadcasting_members(const stencil_args *p)
{
    slide_any_taps(p, false, BROADCASTS_MEMBERS);
}

static void sum_broadcasting_members(const stencil_args *p)
{
    slide_any_taps(p, true, BROADCASTS_MEMBERS);
}

static void sum_lanewise(const stencil_args *p)
{
    slide_any_taps(p, true, BROADCASTS_NOTHING);
}

static void sum_broadcasting_sources(const stencil_args *p)
{
    slide_any_taps(p, true, BROADCASTS_SOURCES);
}

typedef void kernel(const stencil_args *p);

/* Targets that are a dilation apart read sources that are too, as an axis with no dilation. */
static void slide_dilated(const stencil_args *p, kernel *slide_densely)
{
    int64_t dilation = p->axis.dilation;
    if (dilation == 1) {
        slide_densely(p);
        return;
    }
    stencil_args part = *p;
    part.source_step *= dilation;
    part.target_step *= dilation;
    for (int64_t target = 0; target < tl_imin(dilation, p->axis.targets); target++) {
        int64_t start = target - p->axis.padding, source = (start % dilation + dilation) % dilation;
        part.source = p->source + source * p->source_step;
        part.target = p->target + target * p->target_step;
        part.axis.padding = (source - start) / dilation;
        part.axis.sources = tl_divide_up(tl_imax(p->axis.sources - source, 0), dilation);
        part.axis.targets = tl_divide_up(p->axis.targets - target, dilation);
        slide_densely(&part);
    }
}

void tl_apply_stencil(const stencil_args *p)
{
    static kernel *const kernels[] = {
        [BROADCASTS_NOTHING] = apply_lanewise,
        [BROADCASTS_WEIGHTS] = apply_broadcasting_weights,
        [BROADCASTS_SOURCES] = apply_broadcasting_sources,
        [BROADCASTS_MEMBERS] = apply_broadcasting_members,
    };
    slide_dilated(p, kernels[p->broadcast]);
}

void tl_sum_stencil_weights(const stencil_args *p)
{
    static kernel *const kernels[] = {
        [BROADCASTS_NOTHING] = sum_lanewise,
        [BROADCASTS_SOURCES] = sum_broadcasting_sources,
        [BROADCASTS_MEMBERS] = sum_broadcasting_members,
    };
    slide_dilated(p, kernels[p->broadcast]);
}
