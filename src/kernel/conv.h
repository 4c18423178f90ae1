/* The three primitives of convolution. Each is the derivative of the other two, and transposed
 * convolution is the second.
 *
 *     y[n, o, p] = bias[o] + sum over c, k of
 *                  w[o, c, k] * x[n, group(o) * C + c, p * stride + k * dilation - padding]
 *
 * Arrays always have five dimensions: x [N, groups * C, D, H, W], w [O, C, kD, kH, kW] and
 * y [N, O, oD, oH, oW]. One- and two-dimensional convolutions have leading spatial sizes of 1.
 * Positions outside x count as zero, and x may be longer or shorter than the windows reach. Every
 * array has the call's dtype, TL_F32 or TL_F64, and the parameters are a tl_conv.
 *
 * TL_KERNEL_CONV_FORWARD      y; x, w, bias [O] or absent
 * TL_KERNEL_CONV_INPUT_GRAD   x; y, w, bias [groups * C] or absent
 * TL_KERNEL_CONV_WEIGHT_GRAD  w; x, y
 */
#ifndef TALLOW_KERNEL_CONV_H
#define TALLOW_KERNEL_CONV_H

#include "kernel/kernel.h"

enum { TL_CONV_AXES = 3 };

/* Each pass convolves a source with a filter. In the weight gradient, y takes the filter's place.
 */
enum { TL_CONV_RESULT, TL_CONV_SOURCE, TL_CONV_FILTER, TL_CONV_BIAS, TL_CONV_ARRAYS };
enum { TL_CONV_WEIGHT_GRAD_X = TL_CONV_SOURCE, TL_CONV_WEIGHT_GRAD_Y = TL_CONV_FILTER };

typedef struct {
    int rank; /* 1 to 3: how many of the trailing axes the user sees */
    int64_t batch, groups;
    int64_t in_channels, out_channels; /* of one group */
    int64_t input[TL_CONV_AXES], kernel[TL_CONV_AXES], output[TL_CONV_AXES];
    int64_t stride[TL_CONV_AXES], dilation[TL_CONV_AXES];
    int64_t padding[TL_CONV_AXES]; /* before the input; see also tl_conv_padding_after() */
} tl_conv;

/* The extent of a dilated filter along an axis. */
static inline int64_t tl_conv_window(const tl_conv *conv, int axis)
{
    return (conv->kernel[axis] - 1) * conv->dilation[axis] + 1;
}

/* How far the last window reaches past the input's end. Negative if it stops short of it. */
static inline int64_t tl_conv_padding_after(const tl_conv *conv, int axis)
{
    return (conv->output[axis] - 1) * conv->stride[axis] + tl_conv_window(conv, axis) -
           conv->padding[axis] - conv->input[axis];
}

typedef enum {
    TL_CONV_FORWARD,
    TL_CONV_INPUT_GRAD,
    TL_CONV_WEIGHT_GRAD,
    TL_CONV_PASSES,
} tl_conv_pass;

/* A call's arrays by their part in the formula, whichever of them it writes. */
typedef struct {
    tl_conv_pass pass;
    const tl_conv *conv;
    const tl_array *x, *w, *y;
    const tl_array *bias; /* NULL if absent */
} tl_conv_operands;

static inline tl_conv_operands tl_conv_operands_of(const tl_kernel_call *call)
{
    const tl_conv *conv = (const tl_conv *)call->params;
    const tl_array *a = call->arrays;
    const tl_array *result = &a[TL_CONV_RESULT], *source = &a[TL_CONV_SOURCE];
    const tl_array *filter = &a[TL_CONV_FILTER];
    const tl_array *bias =
        call->array_count > TL_CONV_BIAS && a[TL_CONV_BIAS].data ? &a[TL_CONV_BIAS] : NULL;
    switch (call->id) {
    case TL_KERNEL_CONV_FORWARD:
        return (tl_conv_operands){TL_CONV_FORWARD, conv, source, filter, result, bias};
    case TL_KERNEL_CONV_INPUT_GRAD:
        return (tl_conv_operands){TL_CONV_INPUT_GRAD, conv, result, filter, source, bias};
    default: return (tl_conv_operands){TL_CONV_WEIGHT_GRAD, conv, source, result, filter};
    }
}

/* Every algorithm keeps each result within this share of the summed magnitudes of its own terms. */
static inline double tl_conv_error_bound(tl_dtype dtype)
{
    return dtype == TL_F32 ? 1e-4 : 1e-12;
}

/* Beyond that, a half-precision result is rounded once, which moves it by at most this. */
static inline double tl_rounding_error(tl_dtype dtype, double magnitude)
{
    return dtype == TL_BF16  ? magnitude * 0x1p-8 + 0x1p-134
           : dtype == TL_F16 ? magnitude * 0x1p-11 + 0x1p-25
                             : 0;
}

/* Multiplications in one pass, counting those by padding. */
double tl_conv_products(const tl_conv *conv);

typedef struct {
    char text[1536];
} tl_conv_description;

/* One line for logs and errors, with the pass, dtype, shapes, layouts and options:
 *     conv2d forward float32 x [8, 3, 32, 32] channels_last, w [16, 3, 3, 3] contiguous, ... */
tl_conv_description tl_describe_conv(const tl_kernel_call *call);

#endif
