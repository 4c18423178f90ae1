/* A faster lanewise product for depthwise filters of the usual widths. Neighbouring pixels of a row
 * share most of their sources, so each is loaded once and meets every tap that it lies under. */
#ifndef TALLOW_CPU_CONV_SLIDING_H
#define TALLOW_CPU_CONV_SLIDING_H

#include "cpu/gemm/microkernel.h"

#define tl_multiply_sliding TL_TUNED(tl_multiply_sliding)

/* Both hide the latency of a multiplication, and between them they tile most rows. */
enum { SHORT_TILE = 7, LONG_TILE = 8 };

/* The regularity of a product's tables. */
typedef struct {
    int64_t pixels, stride; /* rows come in runs of `pixels`, `stride` vectors apart in `a` */
    int64_t taps, units;    /* the depth is [run][tap][unit], and taps are neighbouring vectors */
    bool is_reversed;       /* taps descend */
} sliding_rows;

/* Overwrites `c`, starting from an addend that is alike for all rows. False, with nothing done, if
 * there is no kernel for the shape. */
bool tl_multiply_sliding(const microkernel_args *p, sliding_rows rows);

#endif
