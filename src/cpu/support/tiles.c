#include "cpu/support/tiles.h"

#include <string.h>

#include "base/integers.h"
#include "base/parallel.h"

enum {
    MAX_LANES = 16,             /* in elements; only the last tile along an axis is ragged */
    TRANSPOSED_CAPACITY = 4096, /* stays in the first-level cache */
};

typedef struct {
    const tl_iterator *it;
    tl_iterator grid; /* one element for each tile */
    int64_t length, rows;
    tl_tile_body *body;
    const void *context;
} tiling;

/* The innermost axis of the first array for which that is not axis 0; else 0. */
static int transposed_axis(const tl_iterator *it)
{
    for (int k = 0; k < it->count; k++) {
        int innermost = 0;
        for (int axis = 1; axis < it->ndim; axis++) {
            int64_t step = tl_iabs(it->strides[axis][k]);
            if (step > 0 && step < tl_iabs(it->strides[innermost][k]))
                innermost = axis;
        }
        if (innermost > 0)
            return innermost;
    }
    return 0;
}

static void make_second_axis(tl_iterator *it, int axis)
{
    int64_t length = it->shape[axis], strides[TL_MAX_OPERANDS];
    memcpy(strides, it->strides[axis], sizeof strides);
    for (; axis > 1; axis--) {
        it->shape[axis] = it->shape[axis - 1];
        memcpy(it->strides[axis], it->strides[axis - 1], sizeof strides);
    }
    it->shape[1] = length;
    memcpy(it->strides[1], strides, sizeof strides);
}

/* As much of an axis as fits in `room`, cut at a whole number of vectors where it can be. */
static int64_t fitted(int64_t length, int64_t room)
{
    return length <= room ? length : room < MAX_LANES ? room : room & -MAX_LANES;
}

/* The axis that a tile's rows should step along, or 0 if the next will do. Two short axes, as in a
 * pixel shuffle, would make tiles too small to repay visiting them. */
static int second_axis(const tl_iterator *it)
{
    int transposed = transposed_axis(it);
    if (it->shape[0] * it->shape[transposed ? transposed : 1] < 2 * MAX_LANES)
        for (int axis = 1; axis < it->ndim; axis++)
            if (it->shape[axis] >= MAX_LANES)
                return axis;
    return transposed;
}

static void choose_tile(tiling *tiles, tl_iterator *it, int64_t capacity)
{
    int transposed = second_axis(it);
    int64_t min_rows = 1;
    if (transposed) {
        make_second_axis(it, transposed);
        capacity = tl_imin(capacity, TRANSPOSED_CAPACITY);
        min_rows = tl_imin(it->shape[1], capacity == TRANSPOSED_CAPACITY ? 64 : MAX_LANES);
    }
    tiles->length = fitted(it->shape[0], capacity / min_rows);
    tiles->rows = fitted(it->shape[1], capacity / tiles->length);
}

static void run_tiles(void *context, int64_t begin, int64_t end, int thread)
{
    const tiling *tiles = context;
    const tl_iterator *it = tiles->it;
    char *data[TL_MAX_OPERANDS];
    tl_strided_tile tile = {data, it->strides[0], it->strides[1]};
    for (tl_cursor tile_row = tl_cursor_over(&tiles->grid, begin, end);
         tl_cursor_next(&tile_row);) {
        tile.rows = tl_imin(tiles->rows, it->shape[1] - tile_row.index[1] * tiles->rows);
        for (int64_t i = 0; i < tile_row.length; i++) {
            tile.length =
                tl_imin(tiles->length, it->shape[0] - (tile_row.index[0] + i) * tiles->length);
            for (int k = 0; k < it->count; k++)
                data[k] = tile_row.data[k] + i * tiles->grid.strides[0][k];
            tiles->body(tiles->context, &tile);
        }
    }
}

void tl_for_tiles(tl_iterator *it, int64_t capacity, int threads, tl_tile_body *body,
                  const void *context)
{
    if (it->ndim == 1) {
        it->shape[it->ndim++] = 1;
        memset(it->strides[1], 0, sizeof it->strides[1]);
    }
    if (it->ndim == 2 && it->total <= capacity && it->total <= TRANSPOSED_CAPACITY) {
        body(context, &(tl_strided_tile){it->data, it->strides[0], it->strides[1], it->shape[0],
                                         it->shape[1]});
        return;
    }

    tiling tiles;
    choose_tile(&tiles, it, capacity);
    tiles.it = it;
    tiles.body = body;
    tiles.context = context;
    tiles.grid = *it;
    for (int axis = 0; axis < 2; axis++) {
        int64_t extent = axis == 0 ? tiles.length : tiles.rows;
        tiles.grid.shape[axis] = tl_divide_up(it->shape[axis], extent);
        tiles.grid.total = tiles.grid.total / it->shape[axis] * tiles.grid.shape[axis];
        for (int k = 0; k < it->count; k++)
            tiles.grid.strides[axis][k] *= extent;
    }
    tl_parallel_ranges(threads, tiles.grid.total, run_tiles, &tiles);
}
