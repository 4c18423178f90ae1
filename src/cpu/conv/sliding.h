/* A sliding-window microkernel for depthwise filters of the usual widths. Neighbouring pixels of a
 * row share most of their sources, so it loads each source once, and multiplies it by every tap
 * over it. */
#ifndef TALLOW_CPU_CONV_SLIDING_H
#define TALLOW_CPU_CONV_SLIDING_H

#include "cpu/gemm/microkernel.h"

#define tl_multiply_sliding TL_TUNED(tl_multiply_sliding)

/* Pixels in a register tile. Both hide the latency of a multiply-add, and one divides most rows. */
enum { SHORT_TILE = 7, LONG_TILE = 8 };

/* The pattern that the offset tables of a microkernel_args follow. */
typedef struct {
    int64_t pixels, stride; /* rows come in runs of `pixels`, `stride` vectors apart in `a` */
    int64_t taps, units;    /* the depth is [run][tap][unit], and taps are neighbouring vectors */
    bool is_reversed;       /* taps descend */
} sliding_rows;

/* Overwrites `c`, starting from an addend that is alike for all rows. False, with nothing done, if
 * there is no kernel for the shape. */
bool tl_multiply_sliding(const microkernel_args *p, sliding_rows rows);

#endif
