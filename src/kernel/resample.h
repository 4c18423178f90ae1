/* Resizing of x [N, C, D, H, W] to y [N, C, oD, oH, oW]. Each output is a weighted sum of a box of
 * inputs, and a weight is a product of one factor for each axis. Both arrays have the call's dtype,
 * TL_F32 or TL_F64, and the parameters are a tl_resample.
 *
 * TL_KERNEL_RESAMPLE       y; x
 * TL_KERNEL_RESAMPLE_GRAD  dx; dy
 *
 * TL_KERNEL_RESAMPLE_BYTES  y [outer, oW, inner]; x [outer, W, inner], both TL_U8 like the call. A
 *                           fused kernel, which resizes as the last axis of the parameters does.
 * Its weights have tl_fraction_bits(), and each exact sum is rounded, halves up, and clamped.
 */
#ifndef TALLOW_KERNEL_RESAMPLE_H
#define TALLOW_KERNEL_RESAMPLE_H

#include <math.h>

#include "base/integers.h"
#include "kernel/kernel.h"

typedef enum {
    TL_NEAREST,       /* the pixel under the output's near edge */
    TL_NEAREST_EXACT, /* the pixel under its centre */
    TL_LINEAR,
    TL_CUBIC,
} tl_interpolation;

typedef struct {
    tl_interpolation interpolation;
    int rank; /* 1 to 3: how many of the trailing axes are resized */
    int64_t input[3], output[3];
    double step[3]; /* between outputs, in input pixels */
    bool aligns_corners, antialiases;
    double weight_unit; /* unless 0, each factor is rounded to a multiple of this */
} tl_resample;

/* A run of positions along one axis. */
typedef struct {
    int64_t first, count;
} tl_span;

TL_FORMULA double tl_filter_at(const tl_resample *resample, double distance)
{
    /* Keys's cubic has a = -0.5 with antialiasing, as in Pillow, and else -0.75, as in OpenCV. */
    double t = fabs(distance), a = resample->antialiases ? -0.5 : -0.75;
    if (resample->interpolation == TL_LINEAR)
        return t < 1 ? 1 - t : 0;
    if (t < 1)
        return ((a + 2) * t - (a + 3)) * t * t + 1;
    return t < 2 ? a * (((t - 5) * t + 8) * t - 4) : 0;
}

TL_FORMULA int64_t tl_filter_radius(const tl_resample *resample)
{
    return resample->interpolation == TL_CUBIC ? 2 : 1;
}

TL_FORMULA double tl_filter_widening(const tl_resample *resample, int axis)
{
    return resample->antialiases ? fmax(resample->step[axis], 1.0) : 1;
}

/* Rounds down into [0, last]. */
TL_FORMULA int64_t tl_floor_and_clamp(double source, int64_t last)
{
    return source >= (double)last ? last : source > 0 ? (int64_t)source : 0;
}

/* The source pixel is computed in float32, as PyTorch does, which matters near a boundary. An
 * integer scale factor is exact instead, so that every pixel is repeated equally often. */
TL_FORMULA int64_t tl_nearest_pixel(const tl_resample *resample, int axis, int64_t position)
{
    int64_t input = resample->input[axis], output = resample->output[axis];
    if (output % input == 0 && resample->step[axis] == (double)input / (double)output)
        return position / (output / input);
    double offset = resample->interpolation == TL_NEAREST_EXACT ? 0.5 : 0;
    double step = resample->step[axis], source = (double)position + offset;
    bool float_suffices = tl_imax(input, output) < 1 << 23;
    source = float_suffices ? (float)(source * (float)step) : source * step;
    return tl_floor_and_clamp(source, input - 1);
}

TL_FORMULA bool tl_keeps_axis(const tl_resample *resample, int axis)
{
    bool keeps_size = resample->input[axis] == resample->output[axis];
    bool is_plain_linear = resample->interpolation == TL_LINEAR && !resample->antialiases;
    return axis < 3 - resample->rank ||
           (keeps_size && (is_plain_linear || resample->step[axis] == 1));
}

/* The maximum number of inputs that one output reads along `axis`. */
TL_FORMULA int64_t tl_resample_support(const tl_resample *resample, int axis)
{
    if (tl_keeps_axis(resample, axis) || resample->interpolation < TL_LINEAR)
        return 1;
    double width = 2 * (double)tl_filter_radius(resample) * tl_filter_widening(resample, axis);
    return tl_floor_and_clamp(resample->antialiases ? width + 2 : width, resample->input[axis]);
}

/* An output's centre in input coordinates, where pixel centres are integers. */
TL_FORMULA double tl_source_coordinate(const tl_resample *resample, int axis, int64_t position)
{
    double step = resample->step[axis], at = (double)position;
    return resample->aligns_corners ? at * step : (at + 0.5) * step - 0.5;
}

/* The inputs that an output reads: at least one. Both ends are non-decreasing in `position`. */
TL_FORMULA tl_span tl_resample_span(const tl_resample *resample, int axis, int64_t position)
{
    if (tl_keeps_axis(resample, axis))
        return (tl_span){position, 1};
    if (resample->interpolation < TL_LINEAR)
        return (tl_span){tl_nearest_pixel(resample, axis, position), 1};
    int64_t size = resample->input[axis];
    double radius = (double)tl_filter_radius(resample);
    if (!resample->antialiases) {
        double below = floor(tl_source_coordinate(resample, axis, position));
        int64_t first = tl_floor_and_clamp(below - (radius - 1), size - 1);
        return (tl_span){first, tl_floor_and_clamp(below + radius, size - 1) + 1 - first};
    }
    double reach = radius * tl_filter_widening(resample, axis);
    double centre = ((double)position + 0.5) * resample->step[axis];
    int64_t first = tl_floor_and_clamp(centre - reach + 0.5, size - 1);
    return (tl_span){first, tl_imax(tl_floor_and_clamp(centre + reach + 0.5, size) - first, 1)};
}

/* Replicate padding: the weights of taps outside the input are added to its edge pixels. */
TL_FORMULA void tl_interpolation_weights(const tl_resample *resample, int axis, int64_t position,
                                         tl_span span, double *weights)
{
    int64_t radius = tl_filter_radius(resample), last = resample->input[axis] - 1;
    double centre = tl_source_coordinate(resample, axis, position);
    double start = floor(centre) - (double)(radius - 1);
    for (int64_t tap = 0; tap < span.count; tap++)
        weights[tap] = 0;
    for (int64_t tap = 0; tap < 2 * radius; tap++)
        weights[tl_floor_and_clamp(start + (double)tap, last) - span.first] +=
            tl_filter_at(resample, start + (double)tap - centre);
}

/* Antialiasing: the filter is truncated at the edges of the input, and normalised to sum to 1. */
TL_FORMULA void tl_antialiased_weights(const tl_resample *resample, int axis, int64_t position,
                                       tl_span span, double *weights)
{
    double widening = tl_filter_widening(resample, axis);
    double centre = ((double)position + 0.5) * resample->step[axis], total = 0;
    for (int64_t tap = 0; tap < span.count; tap++)
        total += weights[tap] =
            tl_filter_at(resample, ((double)(span.first + tap) + 0.5 - centre) / widening);
    for (int64_t tap = 0; tap < span.count && total != 0; tap++)
        weights[tap] /= total;
}

/* Returns an output's span, and writes the factor of each input in it. */
TL_FORMULA tl_span tl_resample_taps(const tl_resample *resample, int axis, int64_t position,
                                    double *weights)
{
    tl_span span = tl_resample_span(resample, axis, position);
    if (tl_keeps_axis(resample, axis) || resample->interpolation < TL_LINEAR)
        weights[0] = 1;
    else if (resample->antialiases)
        tl_antialiased_weights(resample, axis, position, span, weights);
    else
        tl_interpolation_weights(resample, axis, position, span, weights);
    for (int64_t tap = 0; resample->weight_unit != 0 && tap < span.count; tap++)
        weights[tap] = round(weights[tap] / resample->weight_unit) * resample->weight_unit;
    return span;
}

/* For uint8, PyTorch's weights are int16 in fixed point, with as many fraction bits as the largest
 * allows. */
static inline int tl_fraction_bits(double largest_weight)
{
    enum { MAX_BITS = 22 };
    int bits = 0;
    while (bits < MAX_BITS && round(ldexp(largest_weight, bits + 1)) <= INT16_MAX)
        bits++;
    return bits;
}

#endif
