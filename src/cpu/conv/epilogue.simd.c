#include "cpu/conv/epilogue.h"

#include "cpu/map/activations.h"
#include "kernel/conv_inference.h"

/* Lanes past the end, or of an absent array, are `absent`. */
TL_INLINE void load_channels(real to[LANES], const tl_array *vector, int64_t first, real absent)
{
    const real *values = vector->data;
    int64_t count = values ? vector->numel - first : 0;
    if (count >= LANES && vector->strides[0] == 1) {
        vec_store(to, vec_load(values + first));
        return;
    }
    vec_store(to, vec_splat(absent));
    for (int64_t i = 0; i < tl_imin(count, LANES); i++)
        to[i] = values[(first + i) * vector->strides[0]];
}

/* The arithmetic is that of the CPU's batch norm, for a mean that needs no rounding. */
void tl_find_coefficients(const tl_kernel_call *call, void *values, int64_t step)
{
    double eps = ((const tl_inference_conv *)call->params)->eps;
    for (int64_t first = 0; first < step; first += LANES) {
        real mean[LANES], variance[LANES], slope[LANES], offset[LANES];
        load_channels(mean, &call->arrays[TL_CONV_NORM_MEAN], first, 0);
        load_channels(variance, &call->arrays[TL_CONV_NORM_VARIANCE], first, 1);
        load_channels(slope, &call->arrays[TL_CONV_NORM_WEIGHT], first, 1);
        load_channels(offset, &call->arrays[TL_CONV_NORM_BIAS], first, 0);
        for (int i = 0; i < LANES; i++) {
            double exact = 1 / sqrt(variance[i] + eps) * slope[i], centre = mean[i];
            slope[i] = (real)exact;
            offset[i] = (real)(offset[i] - (centre - mean[i]) * exact); /* NaN unless finite */
        }
        real *to = (real *)values + first;
        vec_store(to, vec_load(mean));
        vec_store(to + step, vec_load(slope));
        vec_store(to + 2 * step, vec_load(offset));
    }
}

/* Results as rows of contiguous elements: pixels of one channel, or channels of one pixel. */
typedef struct {
    real *y;
    const real *residual, *centre, *slope, *offset;
    int64_t rows, row_step, columns;
    bool is_planar;
    real a, b;
} block;

typedef struct {
    vec centre, slope, offset;
} coefficients;

TL_INLINE void finish_vector(block b, tl_map_function function, coefficients c, int64_t at,
                             int64_t lanes)
{
    vec y = lanes == LANES ? vec_load(b.y + at) : vec_load_first(b.y + at, lanes);
    if (b.centre)
        y = vec_fma(y - c.centre, c.slope, c.offset);
    if (b.residual)
        y += lanes == LANES ? vec_load(b.residual + at) : vec_load_first(b.residual + at, lanes);
    y = vec_activation(function, y, b.a, b.b);
    if (lanes == LANES)
        vec_store(b.y + at, y);
    else
        vec_store_first(b.y + at, y, lanes);
}

TL_INLINE void finish_planes(block b, tl_map_function function)
{
    for (int64_t row = 0; row < b.rows; row++) {
        coefficients c = {0};
        if (b.centre)
            c = (coefficients){vec_splat(b.centre[row]), vec_splat(b.slope[row]),
                               vec_splat(b.offset[row])};
        int64_t i = 0, start = row * b.row_step;
        for (; i + LANES <= b.columns; i += LANES)
            finish_vector(b, function, c, start + i, LANES);
        if (i < b.columns)
            finish_vector(b, function, c, start + i, (b.columns - i) % LANES);
    }
}

/* Some channels of every pixel, so that their coefficients stay in registers. */
TL_INLINE void finish_channels(block b, tl_map_function function, int64_t first, int64_t lanes)
{
    coefficients c = {0};
    if (b.centre)
        c = (coefficients){vec_load(b.centre + first), vec_load(b.slope + first),
                           vec_load(b.offset + first)};
    for (int64_t row = 0; row < b.rows; row++)
        finish_vector(b, function, c, row * b.row_step + first, lanes);
}

TL_INLINE void finish_block(block b, tl_map_function function)
{
    if (b.is_planar) {
        finish_planes(b, function);
        return;
    }
    int64_t i = 0;
    for (; i + LANES <= b.columns; i += LANES)
        finish_channels(b, function, i, LANES);
    if (i < b.columns)
        finish_channels(b, function, i, (b.columns - i) % LANES);
}

void tl_finish_pixels(const tl_conv_job *job, real *first, tl_range channels, int64_t pixels,
                      int64_t pixel_step)
{
    const tl_conv_epilogue *e = job->epilogue;
    const tl_array *y = job->operands.y;
    block b = {first, .a = (real)e->activation.a, .b = (real)e->activation.b};
    b.is_planar = y->strides[1] != 1 || (channels.count == 1 && pixel_step == 1);
    if (b.is_planar && pixel_step != 1 && pixels > 1) {
        for (int64_t i = 0; i < pixels; i++)
            tl_finish_pixels(job, first + i * pixel_step, channels, 1, 1);
        return;
    }
    b.rows = b.is_planar ? channels.count : pixels;
    b.row_step = b.is_planar ? y->strides[1] : pixel_step;
    b.columns = b.is_planar ? pixels : channels.count;
    if (e->residual)
        b.residual = (const real *)e->residual + (first - (real *)y->data);
    if (e->centre) {
        b.centre = (const real *)e->centre + channels.first;
        b.slope = (const real *)e->slope + channels.first;
        b.offset = (const real *)e->offset + channels.first;
    }
    // clang-format off
    switch (e->activates ? e->activation.function : TL_MAP_COUNT) {
    case TL_MAP_RELU:       finish_block(b, TL_MAP_RELU); break;
    case TL_MAP_HARDTANH:   finish_block(b, TL_MAP_HARDTANH); break;
    case TL_MAP_LEAKY_RELU: finish_block(b, TL_MAP_LEAKY_RELU); break;
    case TL_MAP_HARDSWISH:  finish_block(b, TL_MAP_HARDSWISH); break;
    case TL_MAP_SILU:       finish_block(b, TL_MAP_SILU); break;
    case TL_MAP_GELU:       finish_block(b, TL_MAP_GELU); break;
    default:                finish_block(b, TL_MAP_COUNT); break;
    }
    // clang-format on
}
