/* The convolutions that bench_layers times. */
#ifndef TALLOW_BENCH_LAYER_SHAPES_H
#define TALLOW_BENCH_LAYER_SHAPES_H

#include "kernel/conv.h"

typedef struct {
    char name[48];
    int rank;
    int64_t batch, in, out, size, kernel, stride, padding, groups, dilation;
    int64_t width; /* if set, of the input and of a kernel that spans it */
} layer;

extern const layer common_layers[];
extern const int common_layer_count;

/* A layer that some network might have, of 10 to 1,000 million multiplications. */
layer random_layer(int seed);

tl_conv conv_of(const layer *l);

#endif
