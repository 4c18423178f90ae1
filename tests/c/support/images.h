/* Seeded images in many layouts, and a way to run one check under every instruction set. */
#ifndef TALLOW_TESTS_IMAGES_H
#define TALLOW_TESTS_IMAGES_H

#include "device/launch.h"
#include "support/harness.h"

/* Restarts the sequence that the functions here draw from. */
void seed_draws(uint64_t seed);

/* From `low` to `high`, both included. */
int64_t draw_between(int64_t low, int64_t high);

typedef enum {
    ROW_MAJOR,
    CHANNELS_INNERMOST,
    SCRAMBLED, /* any order, with gaps and negative strides */
    REPEATING, /* the same, with zero strides too, so not for outputs */
} image_layout;

/* Mostly the two dense ones. */
image_layout draw_layout(bool is_output);

/* All its memory, gaps included, holds values from `centre` - 1 to `centre` + 1. */
tl_tensor *draw_image(tl_dtype dtype, tl_ints shape, image_layout layout, double centre);

/* Overwrites some elements. */
void sprinkle(tl_tensor *image, double value, int64_t count);

/* Calls `check` in a scope of its own for seeds below `count`, with each instruction set but the
 * reference, both precisions in turn, and 1 to 3 threads. */
void for_each_tuned_case(int count, void (*check)(tl_dtype dtype));

/* tl_launch() with the plain loops. */
tl_status launch_reference(tl_kernel_id id, tl_dtype dtype, tl_tensors outputs, tl_tensors inputs,
                           const void *params);

#endif
