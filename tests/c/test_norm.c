/* The operators of norm.h from C. The Python operator table checks their values. */
#include "support/gradients.h"

static tl_status run_norms(void)
{
    tl_tensor *x = varied_leaf(TL_INTS(2, 4, 3, 3)),
              *weight = tl_ones(TL_INTS(4), &(tl_tensor_options){.requires_grad = true});
    tl_tensor *mean = tl_zeros(TL_INTS(4), NULL), *variance = tl_ones(TL_INTS(4), NULL);
    tl_tensor *y = tl_batch_norm(x, mean, variance, weight, weight, true, 0.1, 1e-5);
    y = tl_instance_norm(y, mean, variance, TL_NONE, weight, true, 0.1, 1e-5);
    y = tl_batch_norm(y, mean, variance, weight, TL_NONE, false, 0.1, 1e-5);
    y = tl_group_norm(y, 2, weight, TL_NONE, 1e-5);
    tl_tensor *row = tl_ones(TL_INTS(3), NULL);
    return differentiate_twice(tl_layer_norm(y, TL_INTS(3), row, row, 1e-5), x);
}

static tl_status run_rescaling(void)
{
    tl_tensor *x = varied_leaf(TL_INTS(1, 2, 3, 3));
    tl_tensor *y =
        tl_local_response_norm(tl_rms_norm(x, TL_INTS(3), TL_NONE, TL_NO_REAL), 2, 1, 1, 1);
    y = tl_weight_norm(tl_normalize(y, 2, TL_INTS(1), 1e-12), tl_norm_except_dim(x, 2, 1), 1);
    return differentiate(y, x);
}

TEST(norms_survive_a_failure_of_any_allocation)
{
    sweep_allocation_faults(run_norms);
    sweep_allocation_faults(run_rescaling);
}

TEST(an_earlier_failure_passes_through_every_argument)
{
    tl_tensor *x = varied_leaf(TL_INTS(2, 3, 4, 4)), *vector = tl_ones(TL_INTS(3), NULL);
    for (int failed = 0; failed < 5; failed++) {
        tl_tensor *a[] = {x, vector, vector, vector, vector};
        a[failed] = tl_select(x, 0, 7);
        assert_fails(!tl_batch_norm(a[0], a[1], a[2], a[3], a[4], true, 0.1, 1e-5), TL_ERR_INDEX,
                     "select");
    }
    assert_int_equal(tl_write_count(vector), 0);
}
