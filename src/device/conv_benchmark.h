/* Benchmark mode: finding the fastest right algorithm for a convolution, and remembering it. */
#ifndef TALLOW_DEVICE_CONV_BENCHMARK_H
#define TALLOW_DEVICE_CONV_BENCHMARK_H

#include "kernel/conv_algorithm.h"

/* The name that won for a job like this among the same candidates; NULL if none is remembered. */
const char *tl_recall_conv_winner(const tl_conv_job *job, const tl_conv_algorithms *candidates);

/* Times the candidates and remembers the winner, which is NULL if none passed. The job's output
 * must hold the native result, which each must agree with; afterwards it holds no result. */
tl_status tl_benchmark_conv(const tl_conv_job *job, const tl_conv_algorithms *candidates,
                            const char **winner);

#endif
