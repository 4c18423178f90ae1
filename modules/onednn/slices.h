/* A convolution as smaller ones that write separate parts of its result, one for each thread. */
#ifndef TALLOW_ONEDNN_SLICES_H
#define TALLOW_ONEDNN_SLICES_H

#include "kernel/conv.h"

enum { X, W, Y, BIAS, ROLES };

/* It points into itself, so it cannot be copied. */
typedef struct {
    tl_conv_pass pass;
    tl_conv conv;
    int roles; /* without BIAS, unless it is a forward pass with one */
    tl_array arrays[ROLES];
    int64_t shapes[ROLES][2 + TL_CONV_AXES];
} conv_slice;

/* From 1 to `threads`. */
int count_slices(const tl_conv_operands *o, int threads);

void cut_slice(conv_slice *slice, const tl_conv_operands *o, int threads, int index);

#endif
