/* A way to convolve on the CPU: one row of the table that a cost model chooses from. */
#ifndef TALLOW_KERNEL_CONV_ALGORITHM_H
#define TALLOW_KERNEL_CONV_ALGORITHM_H

#include "kernel/conv.h"

/* One call, with the settings as they were when it began. */
typedef struct {
    const tl_kernel_call *call;
    tl_conv_operands operands;
    int threads; /* the most that may run */
    /* How many threads to divide the work for. Results may depend on this and not on `threads`:
     * it is a constant when tl_is_deterministic(). */
    int parts;
    void *workspace; /* aligned to 64 bytes and uninitialised; set only while a pass runs */
} tl_conv_job;

/* A pass may still decline, by returning TL_ERR_UNSUPPORTED with no error set. The next best row
 * then writes the whole output afresh. */
typedef tl_status tl_conv_pass_function(const tl_conv_job *job);

typedef struct {
    const char *name;
    bool (*accepts)(const tl_conv_job *job);
    /* Estimated cycles, summed over the cores. INFINITY for a row that runs only when preferred. */
    double (*cost)(const tl_conv_job *job);
    size_t (*workspace)(const tl_conv_job *job); /* in bytes; NULL if it needs none */
    tl_conv_pass_function *passes[TL_CONV_PASSES];
    /* For a row that adds terms one by one: the most that it is given for one result. Longer sums
     * reach it in parts. Zero suits one that adds them in blocks. */
    int64_t longest_sum;
} tl_conv_algorithm;

enum { TL_MAX_CONV_ALGORITHMS = 16 };

typedef struct {
    const tl_conv_algorithm *rows[TL_MAX_CONV_ALGORITHMS];
    int count;
} tl_conv_algorithms;

#endif
