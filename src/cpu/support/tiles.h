/* Partitions an elementwise iteration into 2-D tiles, and shares them among threads.
 *
 * A tile's rows run along the iterator's innermost axis. When some array is transposed relative to
 * that axis, tiles are near square and their second axis is that array's innermost, so that every
 * cache line that a tile touches is used whole. Otherwise a tile is part of one long row, or
 * several short ones. */
#ifndef TALLOW_CPU_SUPPORT_TILES_H
#define TALLOW_CPU_SUPPORT_TILES_H

#include "tensor/iterator.h"

typedef struct {
    char *const *data;
    const int64_t *strides, *pitches; /* bytes between elements and between rows, for each array */
    int64_t length, rows;
} tl_strided_tile;

typedef void tl_tile_body(const void *context, const tl_strided_tile *tile);

/* The number of elements, where a short row counts as the cache line that it costs. */
static inline int64_t tl_tiled_work(const tl_iterator *it)
{
    enum { LINE = 16 };
    return it->shape[0] < LINE && it->total < INT32_MAX ? it->total / it->shape[0] * LINE
                                                        : it->total;
}

/* Tiles hold at most `capacity` elements, a power of two that is at least 256. Reorders `it`. */
void tl_for_tiles(tl_iterator *it, int64_t capacity, int threads, tl_tile_body *body,
                  const void *context);

#endif
