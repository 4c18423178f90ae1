/* One thread's casts of weights, kept so that a weight that is used again is not cast again. */
#ifndef TALLOW_OPS_AUTOCAST_CACHE_H
#define TALLOW_OPS_AUTOCAST_CACHE_H

#include "tensor/tensor.h"

typedef struct {
    struct tl_cached_cast *entries;
    int count, capacity;
} tl_cast_cache;

/* tl_cast(), through the cache if `tensor` is a weight: a leaf that requires a gradient. */
tl_tensor *tl_cached_cast(tl_cast_cache *cache, tl_tensor *tensor, tl_dtype dtype);

void tl_clear_cast_cache(tl_cast_cache *cache);

#endif
