/* Every cache budget of the CPU kernels. block_sizes.c gives each as a share of a cache. */
#ifndef TALLOW_CPU_SUPPORT_BLOCK_SIZES_H
#define TALLOW_CPU_SUPPORT_BLOCK_SIZES_H

#include "base/caches.h"

typedef enum {
    TL_BLOCK_NON_TEMPORAL, /* a result at least this large bypasses the caches */

    TL_BLOCK_GEMM_B,          /* a KC x NC block of B, which every row of register tiles reads */
    TL_BLOCK_GEMM_UNPACKED,   /* an operand small enough to read in place, whatever its strides */
    TL_BLOCK_GEMM_UNCACHED,   /* a larger operand is taken to be in memory, and is prefetched */
    TL_BLOCK_GEMM_PREFETCHED, /* a block of such an operand, cached together with the next block */
    TL_BLOCK_GEMM_SHARED,     /* the largest operand that is packed once for all tasks */

    /* A spatial tile of direct convolution: its packed input, and as much again for its output. */
    TL_BLOCK_DIRECT_TILE,
    TL_BLOCK_DIRECT_WEIGHT_GRAD_TILE,
    TL_BLOCK_LANEWISE_TILE,       /* smaller, since each multiply-add loads a whole vector */
    TL_BLOCK_DEPTHWISE_NHWC_TILE, /* larger, since with many channels it would be mostly halo */

    TL_BLOCK_COL2IM_TILE,   /* the sums of a spatial tile */
    TL_BLOCK_COL2IM_CHUNK,  /* the input and the product of one GEMM */
    TL_BLOCK_COL2IM_WINDOW, /* the most of the target that one source pixel may span */

    TL_BLOCK_WINOGRAD_TILE,       /* the transformed input and the products of a spatial tile */
    TL_BLOCK_WINOGRAD_FILTERS,    /* transformed filters, read again for every spatial tile */
    TL_BLOCK_WINOGRAD_RECOMPUTED, /* a batch of patches that failed the screen */

    TL_BLOCK_NORM_PLANES, /* the NCHW planes that one task normalises */
    TL_BLOCK_NORM_REREAD, /* a block that is read twice, and leaves room for the next */

    TL_BLOCK_POOL_SCATTER,    /* the part of a gradient that one task scatters into */
    TL_BLOCK_POOL_TILE,       /* a spatial tile of pooling or resampling */
    TL_BLOCK_POOL_SMALL_TILE, /* small planes are taken together up to this */

    TL_BLOCK_STENCIL_TILE,     /* its sources and targets, cached together with the next tile's */
    TL_BLOCK_STENCIL_PLANES,   /* the same in NCHW, where they are copied */
    TL_BLOCK_STENCIL_UNCACHED, /* larger images are taken to be in memory, and are prefetched */
    TL_BLOCK_PLANAR_MAX_BAND,  /* the most that the sources of its smallest band may take */

    TL_BLOCK_COUNT,
} tl_block;

/* Blocking sets the order of sums, so in deterministic mode this ignores the CPU's caches. Another
 * thread may switch that mode: ask once for a size that a buffer depends on. */
int64_t tl_block_bytes(tl_block block);

static inline int64_t tl_block_items(tl_block block, size_t item_size)
{
    return (int64_t)((size_t)tl_block_bytes(block) / item_size);
}

/* Called before the first kernel, and by tests while none runs. */
void tl_fit_block_sizes(tl_cache_sizes caches);

#endif
