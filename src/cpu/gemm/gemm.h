/* Batched matrix products with any strides, blocked for the caches and split among threads. */
#ifndef TALLOW_CPU_GEMM_GEMM_H
#define TALLOW_CPU_GEMM_GEMM_H

#include "cpu/gemm/microkernel.h"
#include "kernel/matmul.h"

#define tl_plan_gemm TL_TUNED(tl_plan_gemm)
#define tl_run_gemm TL_TUNED(tl_run_gemm)

/* One side of the product, as lines along the depth: the rows of a, or the columns of b. */
typedef struct {
    const tl_array *array;
    int64_t lines;
    int64_t line_step, depth_step, term_step;
    int64_t out_step, addend_step; /* from one line to the next in those arrays */
    bool is_uncached;              /* too large to be in a near cache */
} gemm_operand;

typedef struct {
    const tl_array *out, *addend;
    gemm_operand left, right;   /* the lines of `right` go in the lanes; it may be a or b */
    tl_partition rows, columns; /* into blocks */
    tl_partition depth, terms;  /* into steps, each of which is packed at once */
    tl_partition splits;        /* of the steps, summed apart and added at the end */
    int64_t blocks;
    bool swaps; /* left is b, and right is a */
    bool packs_left, packs_right, writes_directly, is_non_temporal;
    int threads;
    double cost;

    int64_t packed_step, accum_step, accum_size;
    size_t bytes, thread_bytes;
    size_t threads_at, accums_at, offsets_at, runs_at, left_at, right_at, queue_at;
    char *workspace;
} gemm_plan;

/* A sum of several products, whose factors lie evenly spaced in memory. */
typedef struct {
    int64_t count, a_step, b_step;
} gemm_terms;

/* `arrays` are those of TL_KERNEL_MATMUL, with the addend given apart, or NULL. `threads` and
 * `parts` are as in a tl_conv_job. */
void tl_plan_gemm(gemm_plan *plan, const tl_array *arrays, const tl_array *addend, gemm_terms terms,
                  int threads, int parts);

/* Points the plan at arrays with the shapes and strides that it was made for, and at plan->bytes of
 * workspace, and runs it. */
void tl_run_gemm(gemm_plan *plan, const tl_array *arrays, const tl_array *addend, void *workspace);

#endif
