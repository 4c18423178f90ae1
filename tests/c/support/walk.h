/* Visits an array's elements in row-major order, with no division and none of the code under test.
 */
#ifndef TALLOW_TESTS_WALK_H
#define TALLOW_TESTS_WALK_H

#include <tallow/tallow.h>

typedef struct {
    tl_ints shape;
    const int64_t *strides;
    int64_t position, offset, index[TL_MAX_DIMS];
} walk;

static inline walk walk_over(tl_ints shape, const int64_t *strides)
{
    return (walk){.shape = shape, .strides = strides};
}

static inline void step(walk *w)
{
    w->position++;
    for (int dim = w->shape.count - 1; dim >= 0; dim--) {
        if (++w->index[dim] < w->shape.values[dim]) {
            w->offset += w->strides[dim];
            return;
        }
        w->offset -= (w->index[dim] - 1) * w->strides[dim];
        w->index[dim] = 0;
    }
}

#endif
