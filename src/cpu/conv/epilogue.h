/* The epilogue of a convolution, applied in place to results that are still in cache. An algorithm
 * whose plan sets `applies_epilogue` passes each result here exactly once, after its last term. */
#ifndef TALLOW_CPU_CONV_EPILOGUE_H
#define TALLOW_CPU_CONV_EPILOGUE_H

#include "cpu/gemm/pack.h"
#include "kernel/conv_algorithm.h"

#define tl_find_coefficients TL_TUNED(tl_find_coefficients)
#define tl_finish_pixels TL_TUNED(tl_finish_pixels)

/* A tl_coefficient_finder. */
void tl_find_coefficients(const tl_kernel_call *call, void *values, int64_t step);

/* `first` is an element of y, in the first of `channels`, which count from the start of y and not
 * of a group. Any strides work, and are fast if the channels or the pixels are contiguous. */
void tl_finish_pixels(const tl_conv_job *job, real *first, tl_range channels, int64_t pixels,
                      int64_t pixel_step);

/* The same for what tl_unpack_planes() has just stored in y, with `channel` the first of them. */
static inline void tl_finish_runs(const tl_conv_job *job, const tl_runs *runs, planes p,
                                  int64_t channel)
{
    for (const tl_run *run = runs->items; run < runs->items + runs->count; run++)
        tl_finish_pixels(job, (real *)p.array.data + run->array, (tl_range){channel, p.channels},
                         run->count, runs->array_step);
}

#endif
