/* Walks several arrays together, whatever their strides.
 *
 * The arrays broadcast against each other. Axes of length 1 are dropped, the rest are sorted so
 * that the walk follows memory, and neighbours are merged, so dense arrays become one long row.
 *
 *     for (tl_cursor row = tl_cursor_over(&it, begin, end); tl_cursor_next(&row);)
 *         ... row.length elements from row.data[k], it.strides[0][k] bytes apart ...
 */
#ifndef TALLOW_TENSOR_ITERATOR_H
#define TALLOW_TENSOR_ITERATOR_H

#include "tensor/array.h"

enum { TL_MAX_OPERANDS = 8 };

typedef struct {
    int ndim, count; /* ndim is at least 1, and axis 0 is the innermost */
    int64_t total;
    int64_t shape[TL_MAX_DIMS];
    int64_t strides[TL_MAX_DIMS][TL_MAX_OPERANDS]; /* in bytes; 0 where an array is broadcast */
    char *data[TL_MAX_OPERANDS];
} tl_iterator;

typedef enum {
    TL_IN_MEMORY_ORDER, /* of the first array that tells two axes apart */
    TL_IN_ROW_MAJOR_ORDER,
} tl_walk;

/* The shapes must broadcast, and none may be empty. An absent array has NULL data throughout. */
void tl_iterator_init(tl_iterator *it, const tl_array *arrays, int count, tl_walk walk);

typedef struct {
    char *data[TL_MAX_OPERANDS];
    int64_t length;
    int64_t position; /* of the row's first element in the whole walk */
    const tl_iterator *it;
    int64_t end, index[TL_MAX_DIMS];
} tl_cursor;

/* A cursor before the elements [begin, end) of the walk. */
tl_cursor tl_cursor_over(const tl_iterator *it, int64_t begin, int64_t end);

/* Moves to the next row, which runs along axis 0. False at the end. */
bool tl_cursor_next(tl_cursor *row);

#endif
