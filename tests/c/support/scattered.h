/* Random tensors in random layouts, and holding a tuned kernel to the plain one.
 * The choices are pseudo-random, and the same in every run. */
#ifndef TALLOW_TESTS_SCATTERED_H
#define TALLOW_TESTS_SCATTERED_H

#include "device/launch.h"
#include "support/harness.h"

/* Makes the choices that follow depend only on `number`, which is not zero. */
void restart_choices(uint64_t number);

/* From `low` to `high`, inclusive. */
int64_t any_between(int64_t low, int64_t high);
bool one_time_in(int count);
tl_dtype any_dtype(void);

/* One to four sizes around the widths of vectors and tiles. Now and then, enough for threads. */
tl_dims any_shape(void);

/* Values of a few units, with dimensions in any order and direction, and NaN in the gaps. */
tl_tensor *scattered(tl_dtype dtype, tl_ints shape);

/* The same, in a shape that broadcasts to `shape`. */
tl_tensor *scattered_within(tl_dtype dtype, tl_ints shape);

/* Overwrites a few elements. */
void plant(tl_tensor *tensor, double value);

/* Switches to the `index`th instruction set. Past the last, goes back to the best, and is false. */
bool use_isa(int index);

/* For each instruction set, the kernel gives the plain loop's values as assert_close() judges them,
 * writes nothing between them, and gives the same bits on one thread and on three. */
#define assert_matches_reference(...) check_matches_reference(__FILE__, __LINE__, __VA_ARGS__)

void check_matches_reference(const char *file, int line, tl_kernel_id id, tl_dtype dtype,
                             tl_tensors outputs, tl_tensors inputs, const void *params,
                             double tolerance);

#endif
