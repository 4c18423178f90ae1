/* The geometry of boxes: their bins, samples and overlaps. Axis 0 is rows, and axis 1 columns.
 *
 * `dtype` is that of the boxes. Rounding before a floor or a comparison follows arithmetic in
 * that dtype. */
#ifndef TALLOW_KERNEL_REGION_FORMULAS_H
#define TALLOW_KERNEL_REGION_FORMULAS_H

#include "kernel/real.h"
#include "kernel/region.h"
#include "kernel/resample.h"

TL_FORMULA double tl_rounded_like(tl_dtype dtype, double value)
{
    return dtype == TL_F32 ? (float)value : value;
}

typedef struct {
    int64_t sample;
    double start[2], end[2];
    tl_dtype dtype;
} tl_region;

TL_FORMULA tl_region tl_region_of(const double box[5], double scale, tl_dtype dtype)
{
    tl_region r = {tl_real_to_integer(box[0]), {0}, {0}, dtype};
    for (int axis = 0; axis < 2; axis++) {
        r.start[axis] = tl_rounded_like(dtype, box[2 - axis] * tl_rounded_like(dtype, scale));
        r.end[axis] = tl_rounded_like(dtype, box[4 - axis] * tl_rounded_like(dtype, scale));
    }
    return r;
}

/* The limit is far beyond any image, yet products of two coordinates are exact enough and finite.
 */
TL_FORMULA bool tl_is_bounded(const tl_region *r)
{
    return fabs(r->start[0]) + fabs(r->start[1]) + fabs(r->end[0]) + fabs(r->end[1]) < 0x1p40;
}

/* A bin's average of bilinear samples is a product of one weighted sum along each axis. There,
 * sample i of `count` lies at first + i spacing. Only those from `begin` to `end` can meet the
 * image. */
typedef struct {
    double first, spacing;
    int64_t count, begin, end;
} tl_bin_samples;

/* For bin number `bin` of `bins`, along an axis of `size` pixels. */
TL_FORMULA tl_bin_samples tl_samples_of_bin(const tl_roi_params *params, const tl_region *r,
                                            int axis, int64_t bin, int64_t bins, int64_t size)
{
    double shift = params->is_aligned ? 0.5 : 0, start = r->start[axis] - shift;
    double length = tl_rounded_like(r->dtype, r->end[axis] - r->start[axis]);
    double width = (params->is_aligned ? length : fmax(length, 1.0)) / (double)bins;
    int64_t count = params->sampling_ratio ? params->sampling_ratio
                                           : (int64_t)ceil(tl_rounded_like(r->dtype, width));
    if (count <= 0)
        return (tl_bin_samples){0};

    double spacing = width / (double)count, first = start + (double)bin * width + spacing / 2;
    tl_bin_samples samples = {first, spacing, count, 0, count};
    /* A huge box has very many samples, so skip those that cannot fall on the image. */
    if (spacing > 0 && count > 8) {
        samples.begin = tl_floor_and_clamp((-1 - first) / spacing - 1, count);
        samples.end = tl_floor_and_clamp(((double)size - first) / spacing + 2, count);
    }
    return samples;
}

/* A sample gives `fraction` of its weight to the next pixel. */
typedef struct {
    int64_t pixel; /* -1 if it is more than a pixel outside, and so counts as zero */
    double fraction;
} tl_bin_sample;

TL_FORMULA tl_bin_sample tl_sample_numbered(const tl_bin_samples *samples, int64_t i, int64_t size)
{
    double at = samples->first + (double)i * samples->spacing;
    if (at < -1 || at > (double)size)
        return (tl_bin_sample){-1, 0};
    int64_t pixel = tl_floor_and_clamp(at, size - 1);
    return (tl_bin_sample){pixel, pixel + 1 < size ? fmax(at, 0.0) - (double)pixel : 0};
}

/* For a maximum, the box covers whole pixels, its last one included, and at least one. */
TL_FORMULA tl_span tl_pixels_of_bin(const tl_region *r, int axis, int64_t bin, int64_t bins,
                                    int64_t size)
{
    double start = round(r->start[axis]), length = fmax(round(r->end[axis]) - start + 1, 1.0);
    double width = tl_rounded_like(r->dtype, length / (double)bins);
    double before = floor(tl_rounded_like(r->dtype, (double)bin * width));
    double after = ceil(tl_rounded_like(r->dtype, (double)(bin + 1) * width));
    int64_t first = tl_floor_and_clamp(start + before, size);
    return (tl_span){first, tl_floor_and_clamp(start + after, size) - first};
}

typedef struct {
    double left, top, right, bottom;
} tl_corners;

TL_FORMULA double tl_area_of(tl_corners box)
{
    return (box.right - box.left) * (box.bottom - box.top);
}

/* Whether the intersection over the union exceeds `threshold`. */
TL_FORMULA bool tl_overlap_exceeds(tl_corners a, tl_corners b, double threshold, tl_dtype dtype)
{
    double width = (a.right < b.right ? a.right : b.right) - (a.left > b.left ? a.left : b.left);
    double height = (a.bottom < b.bottom ? a.bottom : b.bottom) - (a.top > b.top ? a.top : b.top);
    double shared = width > 0 && height > 0 ? width * height : 0;
    if (shared == 0 && threshold >= 0)
        return false;
    return tl_rounded_like(dtype, shared / (tl_area_of(a) + tl_area_of(b) - shared)) > threshold;
}

#endif
