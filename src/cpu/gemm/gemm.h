/* Batched GEMM with any strides: C[M, N] = addend + A[M, K] B[K, N].
 *
 * The microkernel broadcasts elements of its `left` operand, and loads vectors of its `right` one.
 * A plan may compute C^T = B^T A^T instead, if the strides make that cheaper. So in the plan "rows"
 * (M) are the lines of `left`, "columns" (N) are those of `right`, and "depth" is K. gemm.simd.c
 * has the loop nest, and its comments call `left` A and `right` B. */
#ifndef TALLOW_CPU_GEMM_GEMM_H
#define TALLOW_CPU_GEMM_GEMM_H

#include "cpu/gemm/microkernel.h"
#include "kernel/matmul.h"

#define tl_plan_gemm TL_TUNED(tl_plan_gemm)
#define tl_run_gemm TL_TUNED(tl_run_gemm)

/* An operand, as lines of K elements: the rows of A, or the columns of B. Steps are in elements. */
typedef struct {
    const tl_array *array;
    int64_t lines;
    int64_t line_step, depth_step, term_step, row_step; /* for the last two, see gemm_terms */
    int64_t out_step, addend_step; /* from one line to the next in those arrays */
    int64_t last_offset;           /* of the array's element that is last in memory */
    bool is_half;                  /* so it is always packed */
    bool is_out_half;              /* C or the addend is, so C is never written in place */
    bool is_small;                 /* each line spans so little memory that it stays in L1 */
    bool is_uncached;              /* too large to be in cache, so it is prefetched */
    bool can_be_shared;            /* every matrix has the same, and it is not large */
    bool is_packed;
    bool is_shared; /* packed once for all tasks, at `shared_at` in the workspace */
    size_t shared_at;
} gemm_operand;

typedef struct {
    const tl_array *out, *addend;
    gemm_operand left, right;   /* the lines of `right` go in the vector lanes */
    tl_partition rows, columns; /* into blocks of MC and of NC */
    tl_partition depth, terms;  /* a K step is a range of each, and is packed at once */
    tl_partition splits;        /* split-K: of the K steps, among tasks */
    int64_t term_rows;
    int64_t blocks; /* of C, over the whole batch */
    bool swaps;     /* left is b, and right is a */
    bool writes_directly, is_non_temporal;
    int threads;
    double cost; /* in cycles */

    /* In elements: between packed planes, between accumulator planes, and of one accumulator. */
    int64_t packed_step, accum_step, accum_size;
    int64_t left_row_step; /* if `left` is packed as rows and not as planes; else 0 */
    /* Sizes and offsets: of the workspace, and within one thread's part of it. */
    size_t bytes, thread_bytes;
    size_t threads_at, accums_at, offsets_at, runs_at, left_at, right_at, addend_at;
    char *workspace;
} gemm_plan;

/* A sum of `count` products whose operands are evenly spaced in memory, as in a batch-reduce GEMM.
 * The terms extend K. The weight gradient of a 1x1 convolution has one for each image. With a
 * stride it has one for each of an image's `rows`, which are evenly spaced only within the image.
 */
typedef struct {
    int64_t count, steps[2]; /* of A and of B */
    int64_t rows, row_steps[2];
} gemm_terms;

/* `arrays` are those of TL_KERNEL_MATMUL, with the addend given apart, or NULL. `threads` and
 * `parts` are as in a tl_conv_job. */
void tl_plan_gemm(gemm_plan *plan, const tl_array *arrays, const tl_array *addend, gemm_terms terms,
                  int threads, int parts);

/* Points the plan at arrays with the shapes and strides that it was made for, and at plan->bytes of
 * workspace, and runs it. */
void tl_run_gemm(gemm_plan *plan, const tl_array *arrays, const tl_array *addend, void *workspace);

#endif
