/* Reading and checking a pooling operator's windows. */
#ifndef TALLOW_OPS_POOL_GEOMETRY_H
#define TALLOW_OPS_POOL_GEOMETRY_H

#include "kernel/pool.h"
#include "ops/common/image.h"

tl_status tl_read_pool_windows(tl_ints kernel_size, const tl_pool_options *options, int rank,
                               tl_pool *pool);

tl_status tl_refuse_pool_windows(const tl_tensor *input, const tl_pool *pool, int rank,
                                 const char *fault);

tl_status tl_find_pool_geometry(tl_tensor *input, int rank, tl_ints kernel_size,
                                const tl_pool_options *options, tl_pool *pool);

tl_status tl_find_adaptive_pool_geometry(tl_tensor *input, int rank, tl_ints output_size,
                                         tl_pool *pool);

#endif
