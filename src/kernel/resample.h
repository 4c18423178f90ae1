/* Resizing of x [N, C, D, H, W] to y [N, C, oD, oH, oW]. Each output is a weighted sum of a box of
 * inputs, and a weight is a product of one factor for each axis. Both arrays have the call's dtype,
 * TL_F32 or TL_F64, and the parameters are a tl_resample.
 *
 * TL_KERNEL_RESAMPLE       y; x
 * TL_KERNEL_RESAMPLE_GRAD  dx; dy
 */
#ifndef TALLOW_KERNEL_RESAMPLE_H
#define TALLOW_KERNEL_RESAMPLE_H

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
} tl_resample;

/* A run of positions along one axis. */
typedef struct {
    int64_t first, count;
} tl_span;

/* The most inputs that one output reads along `axis`. */
int64_t tl_resample_support(const tl_resample *resample, int axis);

/* The inputs that an output reads, never none. Writes their factors, and may use as much of
 * `weights` as the support. Neither end of the span falls as `position` rises. */
tl_span tl_resample_taps(const tl_resample *resample, int axis, int64_t position, double *weights);

#endif
