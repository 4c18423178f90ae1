/* Benchmark mode: finding the fastest right algorithm for a convolution, and remembering it. */
#ifndef TALLOW_DEVICE_CONV_BENCHMARK_H
#define TALLOW_DEVICE_CONV_BENCHMARK_H

#include "kernel/conv_algorithm.h"

/* The fastest for a job like this among the same candidates; NULL if none is cached. */
const char *tl_recall_fastest_conv(const tl_conv_job *job, const tl_conv_algorithms *candidates);

/* Times the candidates and caches the fastest, which is NULL if none passed. Each must agree with
 * `trusted`. Afterwards the job's output holds no result. */
tl_status tl_benchmark_conv(const tl_conv_job *job, const tl_conv_algorithms *candidates,
                            tl_kernel *trusted, const char **fastest);

#endif
