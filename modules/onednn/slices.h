/* A convolution as smaller ones that write separate parts of its result, one for each thread. */
#ifndef TALLOW_ONEDNN_SLICES_H
#define TALLOW_ONEDNN_SLICES_H

#include "base/integers.h"
#include "kernel/conv.h"

enum { X, W, Y, BIAS, ROLES };

/* oneDNN adds terms one by one, so longer sums reach it in parts. */
enum { MAX_SUM_LENGTH = 4096 };

/* It points into itself, so it cannot be copied. */
typedef struct {
    tl_conv_pass pass;
    tl_conv conv;
    int roles; /* without BIAS, unless it is a forward pass with one */
    tl_array arrays[ROLES];
    int64_t shapes[ROLES][2 + TL_CONV_AXES];
} conv_slice;

/* The choice of axis is inline, since the cost model follows it before the module is loaded. */
typedef enum { IMAGES, PIXELS, GROUPS, IN_CHANNELS, OUT_CHANNELS, AXES } slice_axis;

static inline int64_t *length_of(tl_conv *conv, slice_axis axis)
{
    int64_t *lengths[AXES] = {&conv->batch, &conv->output[2], &conv->groups, &conv->in_channels,
                              &conv->out_channels};
    return lengths[axis];
}

static inline int64_t block_of(slice_axis axis)
{
    return axis == IMAGES ? 1 : 16;
}

static inline int64_t count_blocks(tl_conv conv, slice_axis axis)
{
    return tl_divide_up(*length_of(&conv, axis), block_of(axis));
}

/* Whether it is a matrix product whose rows are the pixels, and outnumber its columns. */
static inline bool is_tall_product(const tl_conv *conv)
{
    return conv->rank == 1 && conv->batch == 1 && conv->kernel[2] == 1 && conv->stride[2] == 1 &&
           conv->padding[2] == 0 && conv->input[2] == conv->output[2] &&
           conv->output[2] >= tl_imin(conv->in_channels, conv->out_channels);
}

/* Images keep the arrays dense, so channels are cut only where there are too few of those. */
static inline slice_axis choose_axis(const tl_conv_operands *o, int threads)
{
    const tl_conv *conv = o->conv;
    slice_axis channels = conv->groups > 1                ? GROUPS
                          : o->pass == TL_CONV_INPUT_GRAD ? IN_CHANNELS
                                                          : OUT_CHANNELS;
    if (o->pass == TL_CONV_WEIGHT_GRAD)
        return channels;
    if (conv->batch >= tl_imin(threads, count_blocks(*conv, channels)))
        return IMAGES;
    return is_tall_product(conv) ? PIXELS : channels;
}

/* From 1 to `threads`. */
static inline int count_slices(const tl_conv_operands *o, int threads)
{
    return (int)tl_imin(threads, count_blocks(*o->conv, choose_axis(o, threads)));
}

void cut_slice(conv_slice *slice, const tl_conv_operands *o, int threads, int index);

#endif
