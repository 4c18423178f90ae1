/* The operators of conv.h from C. The Python operator table checks their values. */
#include "support/gradients.h"

static tl_status run_input_gradient_and_shuffle(void)
{
    tl_tensor *x = varied_leaf(TL_INTS(1, 4, 3, 3));
    tl_tensor *y =
        tl_conv_input_grad(TL_INTS(1, 4, 3, 3), x, varied_leaf(TL_INTS(1, 1, 1, 1)), NULL);
    return differentiate(tl_channel_shuffle(y, 2), x);
}

TEST(the_input_gradient_survives_a_failure_of_any_allocation)
{
    sweep_allocation_faults(run_input_gradient_and_shuffle);
}
