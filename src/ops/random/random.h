/* What the random operators share. */
#ifndef TALLOW_OPS_RANDOM_RANDOM_H
#define TALLOW_OPS_RANDOM_RANDOM_H

#include "kernel/random.h"
#include "ops/common/operator.h"

/* Fills `tensor` from the generator's next draw, which sets the seed and the draw in `params`. No
 * checks, no history and no version bump. Returns `tensor`. */
tl_tensor *tl_draw(tl_tensor *tensor, tl_random_params params, tl_generator *generator);

/* Fails unless every value lies between 0 and 1. `role` is the argument's name. */
tl_status tl_check_probabilities(tl_tensor *values, const char *role);

#endif
