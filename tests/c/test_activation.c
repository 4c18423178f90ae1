/* The operators of activation.h from C. The Python operator table checks their values. */
#include "support/gradients.h"

static tl_status run_activations(void)
{
    tl_manual_seed(0);
    tl_tensor *x = varied_leaf(TL_INTS(1, 4, 1, 2));
    tl_tensor *y = tl_mish_(tl_celu_(tl_selu(x), 2));
    y = tl_rrelu(tl_prelu(y, tl_ones(TL_INTS(4), NULL)), 0.1, 0.2, true);
    y = tl_threshold_(tl_softshrink(tl_hardshrink(y, 0.1), 0.1), tl_number(0), tl_number(1));
    y = tl_softsign(tl_tanhshrink(tl_glu(y, 1)));
    y = tl_gumbel_softmax(tl_alpha_dropout(y, 0.5, true), 1, true, 1);
    return differentiate(tl_softmin(y, 1, TL_DTYPE_AUTO), x);
}

TEST(activations_survive_a_failure_of_any_allocation)
{
    sweep_allocation_faults(run_activations);
}
