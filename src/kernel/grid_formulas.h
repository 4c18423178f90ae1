/* Which pixels a point of a grid reads along one axis, and with what weights. */
#ifndef TALLOW_KERNEL_GRID_FORMULAS_H
#define TALLOW_KERNEL_GRID_FORMULAS_H

#include <float.h>

#include "kernel/grid.h"
#include "kernel/real.h"

/* Rounds to the call's dtype, so that a point near a pixel's edge picks the same pixel as the
 * unfused formula does. */
TL_INLINED_FORMULA double tl_grid_rounded(double value, bool is_float)
{
    return is_float ? (float)value : value;
}

/* Applies border or reflection padding to a coordinate, and multiplies `slope` by the derivative of
 * that mapping. */
TL_INLINED_FORMULA double tl_grid_padded(const tl_grid_params *params, double source, double size,
                                         double *slope)
{
    double low = params->aligns_corners ? 0 : -0.5, period = 2 * (size - 1 - 2 * low);
    if (params->padding == TL_GRID_REFLECTION && period > 0 &&
        !(source >= 0 && source <= size - 1)) {
        double phase = fmod(fabs(source - low), period);
        *slope *= (source < low) == (phase < period / 2) ? -1 : 1;
        source = (phase < period / 2 ? phase : period - phase) + low;
    }
    if (params->padding == TL_GRID_ZEROS || !(source <= 0 || source >= size - 1))
        return source;
    *slope = 0;
    return source <= 0 ? 0 : size - 1;
}

/* A pixel is -1 if it is outside. A slope is its weight's derivative by the coordinate. */
typedef struct {
    int64_t pixels[4];
    double weights[4], slopes[4];
} tl_grid_taps;

/* Keys's cubic with slope -0.75. */
TL_INLINED_FORMULA void tl_set_cubic_weights(tl_grid_taps *taps, double fraction, double slope)
{
    for (int side = 0; side < 2; side++) {
        double t = side ? 1 - fraction : fraction, sign = side ? -slope : slope;
        taps->weights[1 + side] = (1.25 * t - 2.25) * t * t + 1;
        taps->slopes[1 + side] = (3.75 * t - 4.5) * t * sign;
        taps->weights[3 * side] = -0.75 * t * (t - 1) * (t - 1);
        taps->slopes[3 * side] = -0.75 * (t - 1) * (3 * t - 1) * sign;
    }
}

TL_INLINED_FORMULA int tl_grid_tap_count(tl_grid_mode mode)
{
    return mode == TL_GRID_NEAREST ? 1 : mode == TL_GRID_LINEAR ? 2 : 4;
}

/* The `count` taps of a coordinate, along an axis of `length` pixels. */
TL_INLINED_FORMULA tl_grid_taps tl_grid_taps_along(const tl_grid_params *params, double coordinate,
                                                   int64_t length, int count, bool is_float)
{
    double size = (double)length, slope = (params->aligns_corners ? size - 1 : size) / 2,
           unused = 0;
    /* An infinite coordinate cannot be reflected, and is left to give NaN. */
    if (fabs(coordinate) > TL_GRID_MAX_COORDINATE &&
        (params->padding != TL_GRID_REFLECTION || fabs(coordinate) <= DBL_MAX))
        coordinate = coordinate > 0 ? TL_GRID_MAX_COORDINATE : -TL_GRID_MAX_COORDINATE;
    double source = tl_grid_rounded(tl_grid_rounded(coordinate + 1, is_float) * slope, is_float);
    source = params->aligns_corners ? source : tl_grid_rounded(source - 0.5, is_float);
    if (count < 4)
        source = tl_grid_padded(params, source, size, &slope);

    double whole = fabs(source) < 0x1p52 ? (double)(int64_t)source : source;
    double base = count == 1 ? nearbyint(source) : whole - (whole > source),
           fraction = source - base;
    tl_grid_taps taps = {
        {0}, {count == 1 ? 1 : 1 - fraction, fraction}, {count == 1 ? 0 : -slope, slope}};
    if (count == 4)
        tl_set_cubic_weights(&taps, fraction, slope);
    for (int i = 0; i < count; i++) {
        double pixel = count == 4 ? tl_grid_padded(params, base + i - 1, size, &unused) : base + i;
        taps.pixels[i] = pixel >= 0 && pixel < size ? (int64_t)pixel : -1;
    }
    return taps;
}

#endif
