/* Seeded images in many layouts, and a way to run one check under every instruction set. */
#ifndef TALLOW_TESTS_IMAGES_H
#define TALLOW_TESTS_IMAGES_H

#include "support/scattered.h"

/* All its memory, gaps included, holds values from `centre` - 1 to `centre` + 1. */
tl_tensor *any_image(tl_dtype dtype, tl_ints shape, layout_kind layout, double centre);

/* Calls `check` in a scope of its own for seeds below `count`, with each instruction set but the
 * reference, both precisions in turn, and 1 to 3 threads. */
void for_each_tuned_case(int count, void (*check)(tl_dtype dtype));

#endif
