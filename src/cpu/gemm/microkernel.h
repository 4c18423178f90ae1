/* The microkernel, which does the multiplying for GEMM and for every convolution algorithm.
 *
 *     c[c_rows[i] + j] = addend[i, j] + sum over k of a[a_rows[i] + a_depth[k]] * b[k, j]
 *
 * Two tables of offsets locate A, so it needs no packing: it may be a matrix with any strides, or
 * the windows of an image, which makes this an implicit GEMM. The columns j lie in the lanes of
 * vectors, and one vector of B or C is a `vector_step` from the next. All steps are in elements.
 *
 * A register tile holds TILE_ROWS x TILE_VECTORS vectors of sums, which is 6 x 4 on a CPU with 32
 * vector registers, and otherwise 6 x 2. Narrow products use other shapes. Each k loads a row of B,
 * and for each row broadcasts an element of A and does one multiply-add for each vector. */
#ifndef TALLOW_CPU_GEMM_MICROKERNEL_H
#define TALLOW_CPU_GEMM_MICROKERNEL_H

#include "cpu/gemm/prefetch.h"
#include "cpu/simd/streaming.h"

#define tl_microkernel TL_TUNED(tl_microkernel)

enum {
    TILE_ROWS = 6,
    TILE_VECTORS = VECTOR_REGISTERS / 8,
    TILE_COLUMNS = TILE_VECTORS * LANES,
    /* The depth at which a register tile's rows of A stay in L1, and the most that GEMM takes where
     * L2 is large. They limit how many terms are added one by one, and so the rounding error. */
    MAX_KC = 288,
    MAX_DEEP_KC = 512,
};

typedef struct {
    int64_t rows, columns, depth;

    const real *a;
    const int64_t *a_rows, *a_depth;
    /* If set, A holds vectors, which multiply B lane by lane and are not broadcast, as in depthwise
     * convolution. Each vector of columns has its own A, `a_vector_step` after the last. */
    bool is_lanewise;
    int64_t a_vector_step;
    bool prefetches_a; /* a register tile ahead, for rows that are contiguous and not in L1 */

    const real *b;                       /* readable in whole vectors */
    int64_t b_depth_step, b_vector_step; /* if `is_lanewise`, the first must be LANES */

    real *c;
    const int64_t *c_rows;
    int64_t c_vector_step;
    bool accumulates; /* adds to what `c` holds */
    /* Allows non-temporal stores, which save reading each line first. Needs aligned vectors. They
     * are not used when accumulating, or when the product has to be split into blocks. */
    bool is_non_temporal;

    const real *addend; /* or NULL */
    int64_t addend_row_step;
    int64_t addend_vector_step; /* zero for one element that serves a whole row */

    prefetch_queue *queue; /* or NULL */
    bool is_one_block;     /* the caller has fitted the depth and the columns to the caches */
} microkernel_args;

void tl_microkernel(const microkernel_args *p);

static inline void fill_offsets(int64_t *offsets, int64_t count, int64_t first, int64_t step)
{
    for (int64_t i = 0; i < count; i++)
        offsets[i] = first + i * step;
}

/* The offsets of `count` channels that lie in the lanes of planes. */
static inline void fill_lane_offsets(int64_t *offsets, int64_t count, int64_t first,
                                     int64_t plane_step)
{
    for (int64_t i = 0; i < count; i++)
        offsets[i] = first + i / LANES * plane_step + i % LANES;
}

/* Estimated cycles. With fewer than six vectors of sums the latency of a multiply-add is the limit,
 * and with one vector of columns the loads are. */
static inline double microkernel_cost(double rows, double columns, double depth)
{
    double vectors = ceil(columns / LANES), sums = rows * (vectors < 4 ? vectors : 4);
    return rows * vectors * (depth + 2) * (sums < 6 ? 4.2 / sums : vectors == 1 ? 0.7 : 0.53);
}

#endif
