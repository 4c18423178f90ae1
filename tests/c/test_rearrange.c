/* The operators of rearrange.h from C. The Python operator table checks their values. */
#include "support/gradients.h"

static tl_status run_rearranging(void)
{
    tl_tensor *x = varied_leaf(TL_INTS(1, 4, 2, 2));
    tl_tensor *y = tl_pad(tl_pixel_shuffle(x, 2), TL_INTS(1, 1, -1, 1), "replicate", 0);
    const tl_patch_options padded = {.padding = TL_INTS(1)};
    y = tl_fold(tl_unfold(tl_pixel_unshuffle(y, 2), TL_INTS(2), &padded), TL_INTS(2, 3), TL_INTS(2),
                &padded);
    tl_embedding_options lookup = {.padding_idx = TL_INT(0), .scale_grad_by_freq = true};
    return differentiate_twice(tl_embedding(tl_integer(1), tl_flatten(y, 0, 2), &lookup), x);
}

TEST(rearranging_survives_a_failure_of_any_allocation)
{
    sweep_allocation_faults(run_rearranging);
}
