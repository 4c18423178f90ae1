/* Random tensors in random layouts, and holding a tuned kernel to the plain one.
 * The choices are pseudo-random, and the same in every run. */
#ifndef TALLOW_TESTS_SCATTERED_H
#define TALLOW_TESTS_SCATTERED_H

#include "device/launch/launch.h"
#include "support/harness.h"

/* Makes the choices that follow depend only on `number`. */
void restart_choices(uint64_t number);

/* From `low` to `high`, inclusive. */
int64_t any_between(int64_t low, int64_t high);
bool one_time_in(int count);
/* Any but uint64, which some kernels refuse. */
tl_dtype any_dtype(void);

/* One to four sizes around the widths of vectors and tiles. Now and then, enough for threads. */
tl_dims any_shape(void);

typedef enum {
    ROW_MAJOR,
    CHANNELS_INNERMOST,
    SCRAMBLED, /* any order, with gaps and negative strides */
    REPEATING, /* the same, with zero strides too, so not for outputs */
} layout_kind;

/* Mostly the two dense ones. */
layout_kind any_layout_kind(bool is_output);

/* `*extent` is the length of the memory that the layout fits exactly. */
tl_layout any_layout(tl_ints shape, layout_kind kind, int64_t *extent);

/* Sets every element to a whole number from `low` to `high`, divided by `divisor`. */
tl_tensor *refilled(tl_tensor *tensor, int64_t low, int64_t high, double divisor);

/* Values of a few units, with dimensions in any order and direction, and NaN in the gaps. */
tl_tensor *scattered(tl_dtype dtype, tl_ints shape);

/* The same, in a shape that broadcasts to `shape`. */
tl_tensor *scattered_within(tl_dtype dtype, tl_ints shape);

/* Overwrite `count` elements, or a few. */
void sprinkle(tl_tensor *tensor, double value, int64_t count);
void plant(tl_tensor *tensor, double value);

/* Switches to the `index`th instruction set. Past the last, goes back to the best, and is false. */
bool use_isa(int index);

/* The same, without the reference kernels. */
bool use_tuned_isa(int index);

/* tl_launch() with the reference kernels. */
tl_status launch_reference(tl_kernel_id id, tl_dtype dtype, tl_tensors outputs, tl_tensors inputs,
                           const void *params);

/* For each instruction set, the kernel gives the reference kernel's values as assert_close() judges
 * them, writes nothing between them, and gives the same bits on one thread and on three. */
#define assert_matches_reference(...) check_matches_reference(__FILE__, __LINE__, __VA_ARGS__)

void check_matches_reference(const char *file, int line, tl_kernel_id id, tl_dtype dtype,
                             tl_tensors outputs, tl_tensors inputs, const void *params,
                             double tolerance);

#endif
