/* Seeded random arrays in random layouts, for holding a tuned kernel to its reference. */
#ifndef TALLOW_TESTS_STRIDED_H
#define TALLOW_TESTS_STRIDED_H

#include "kernel/kernel.h"
#include "support/scattered.h"

enum { STRIDED_DIMS = 5 };

/* TALLOW_TEST_CASES if that is set, and else fewer_if_small(). */
int64_t cases_to_run(int64_t usual);

/* The elements are in an allocation that they fit exactly, and its gaps hold NaN. */
typedef struct {
    tl_array array;
    int64_t shape[STRIDED_DIMS], strides[STRIDED_DIMS];
    void *memory;
    int64_t span;
} strided;

/* Of floating point, with values in [-1, 1]. It belongs to the innermost scope. */
strided *new_strided(tl_dtype dtype, tl_ints shape, layout_kind layout);

/* `index` counts in row-major order. */
double strided_get(const strided *s, int64_t index);
void strided_set(strided *s, int64_t index, double value);

/* Sets the elements and the gaps to NaN. */
void poison_strided(strided *s);

/* Whether the gaps are untouched, the same elements are finite, and those are within `tolerance`
 * times the largest expected magnitude, or 1. A half that is held to float32 may also be rounded
 * once. Prints the first difference. */
bool strided_agrees(const strided *actual, const strided *expected, double tolerance);

#endif
