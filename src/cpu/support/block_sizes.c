#include "cpu/support/block_sizes.h"

#include <tallow/runtime.h>

#include "base/integers.h"

typedef enum { L1, L2, L3, LEVELS } cache_level;

/* The nominal size serves deterministic mode, and a cache whose size is unknown. A detected size is
 * kept within the range for which the shares below make sense. */
static const struct {
    int64_t min, nominal, max;
} limits[LEVELS] = {
    [L1] = {32 << 10, 32 << 10, 64 << 10},
    [L2] = {256 << 10, 512 << 10, 1 << 20},
    [L3] = {8 << 20, 32 << 20, 32 << 20},
};

static const struct {
    cache_level level;
    int sixteenths;
    bool never_grows; /* past its nominal size: some layers then measured slower, or it limits what
                         an algorithm accepts */
} shares[TL_BLOCK_COUNT] = {
    [TL_BLOCK_NON_TEMPORAL] = {L3, 8},

    [TL_BLOCK_GEMM_B] = {L2, 5}, /* leaves room for a panel of A and the results */
    [TL_BLOCK_GEMM_UNPACKED] = {L1, 8},
    [TL_BLOCK_GEMM_UNCACHED] = {L2, 16},
    [TL_BLOCK_GEMM_SHARED] = {L3, 2},
    [TL_BLOCK_GEMM_PREFETCHED] = {L2, 3},

    [TL_BLOCK_DIRECT_TILE] = {L2, 4},
    [TL_BLOCK_DIRECT_WEIGHT_GRAD_TILE] = {L2, 4, .never_grows = true},
    [TL_BLOCK_LANEWISE_TILE] = {L1, 32},
    [TL_BLOCK_DEPTHWISE_NHWC_TILE] = {L2, 8, .never_grows = true},

    [TL_BLOCK_COL2IM_TILE] = {L2, 16},
    [TL_BLOCK_COL2IM_CHUNK] = {L2, 6},
    [TL_BLOCK_COL2IM_WINDOW] = {L1, 16, .never_grows = true},

    [TL_BLOCK_WINOGRAD_TILE] = {L2, 12},
    [TL_BLOCK_WINOGRAD_FILTERS] = {L3, 8},
    [TL_BLOCK_WINOGRAD_RECOMPUTED] = {L2, 32},

    [TL_BLOCK_NORM_PLANES] = {L2, 3},
    [TL_BLOCK_NORM_REREAD] = {L2, 8},

    [TL_BLOCK_POOL_SCATTER] = {L1, 16},
    [TL_BLOCK_POOL_TILE] = {L2, 4},
    [TL_BLOCK_POOL_SMALL_TILE] = {L1, 8},

    [TL_BLOCK_STENCIL_TILE] = {L2, 4},
    [TL_BLOCK_STENCIL_PLANES] = {L1, 12},
    [TL_BLOCK_STENCIL_UNCACHED] = {L3, 2},
    [TL_BLOCK_PLANAR_MAX_BAND] = {L2, 8, .never_grows = true},
};

static int64_t fitted[LEVELS]; /* zero where unknown */

int64_t tl_block_bytes(tl_block block)
{
    cache_level level = shares[block].level;
    int64_t cache = fitted[level] && !tl_is_deterministic() ? fitted[level] : limits[level].nominal;
    if (shares[block].never_grows)
        cache = tl_imin(cache, limits[level].nominal);
    return cache / 16 * shares[block].sixteenths;
}

void tl_fit_block_sizes(tl_cache_sizes caches)
{
    const int64_t sizes[LEVELS] = {caches.l1, caches.l2, caches.l3};
    for (int level = L1; level < LEVELS; level++)
        fitted[level] =
            sizes[level] ? tl_imin(tl_imax(sizes[level], limits[level].min), limits[level].max) : 0;
}
