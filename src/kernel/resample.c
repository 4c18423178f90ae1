#include "kernel/resample.h"

#include <math.h>

#include "base/integers.h"

/* The slope of Keys's cubic at distance 1. The first is OpenCV's choice, the second Pillow's. */
static const double sharp_slope = -0.75, smooth_slope = -0.5;

static double filter_at(const tl_resample *resample, double distance)
{
    double t = fabs(distance), a = resample->antialiases ? smooth_slope : sharp_slope;
    if (resample->interpolation == TL_LINEAR)
        return t < 1 ? 1 - t : 0;
    if (t < 1)
        return ((a + 2) * t - (a + 3)) * t * t + 1;
    return t < 2 ? a * (((t - 5) * t + 8) * t - 4) : 0;
}

static int64_t radius_of(const tl_resample *resample)
{
    return resample->interpolation == TL_CUBIC ? 2 : 1;
}

static double widening_of(const tl_resample *resample, int axis)
{
    return resample->antialiases ? fmax(resample->step[axis], 1) : 1;
}

/* Rounds down into [0, last]. */
static int64_t clamp_place(double place, int64_t last)
{
    return place >= (double)last ? last : place > 0 ? (int64_t)place : 0;
}

/* Which pixel wins near a boundary is settled in float32, as PyTorch settles it. */
static int64_t nearest_pixel(const tl_resample *resample, int axis, int64_t position)
{
    double offset = resample->interpolation == TL_NEAREST_EXACT ? 0.5 : 0;
    double step = resample->step[axis], place = (double)position + offset;
    bool float_suffices = tl_greater(resample->input[axis], resample->output[axis]) < 1 << 23;
    place = float_suffices ? (float)(place * (float)step) : place * step;
    return clamp_place(place, resample->input[axis] - 1);
}

/* Past its ends the input repeats its outer pixels, which take the weights that fall there. */
static tl_span plain_taps(const tl_resample *resample, int axis, int64_t position, double *weights)
{
    double step = resample->step[axis], at = (double)position;
    double centre = resample->aligns_corners ? at * step : (at + 0.5) * step - 0.5;
    int64_t radius = radius_of(resample), last = resample->input[axis] - 1;
    double start = floor(centre) - (double)(radius - 1);
    tl_span span = {clamp_place(start, last)};
    for (int64_t tap = 0; tap < 2 * radius; tap++) {
        int64_t index = clamp_place(start + (double)tap, last) - span.first;
        if (index == span.count)
            weights[span.count++] = 0;
        weights[index] += filter_at(resample, start + (double)tap - centre);
    }
    return span;
}

/* The filter is cut off at the input's ends, and what is left is scaled to sum to 1. */
static tl_span widened_taps(const tl_resample *resample, int axis, int64_t position,
                            double *weights)
{
    double widening = widening_of(resample, axis), reach = (double)radius_of(resample) * widening;
    double centre = ((double)position + 0.5) * resample->step[axis], total = 0;
    int64_t first = clamp_place(centre - reach + 0.5, resample->input[axis] - 1);
    int64_t count = tl_greater(clamp_place(centre + reach + 0.5, resample->input[axis]) - first, 1);
    for (int64_t tap = 0; tap < count; tap++)
        total += weights[tap] =
            filter_at(resample, ((double)(first + tap) + 0.5 - centre) / widening);
    for (int64_t tap = 0; tap < count && total != 0; tap++)
        weights[tap] /= total;
    return (tl_span){first, count};
}

static bool is_unchanged(const tl_resample *resample, int axis)
{
    bool keeps_size = resample->input[axis] == resample->output[axis];
    bool is_plain_linear = resample->interpolation == TL_LINEAR && !resample->antialiases;
    return axis < 3 - resample->rank ||
           (keeps_size && (is_plain_linear || resample->step[axis] == 1));
}

int64_t tl_resample_support(const tl_resample *resample, int axis)
{
    if (is_unchanged(resample, axis) || resample->interpolation < TL_LINEAR)
        return 1;
    double width = 2 * (double)radius_of(resample) * widening_of(resample, axis);
    return clamp_place(resample->antialiases ? width + 2 : width, resample->input[axis]);
}

tl_span tl_resample_taps(const tl_resample *resample, int axis, int64_t position, double *weights)
{
    weights[0] = 1;
    if (is_unchanged(resample, axis))
        return (tl_span){position, 1};
    if (resample->interpolation < TL_LINEAR)
        return (tl_span){nearest_pixel(resample, axis, position), 1};
    return resample->antialiases ? widened_taps(resample, axis, position, weights)
                                 : plain_taps(resample, axis, position, weights);
}
