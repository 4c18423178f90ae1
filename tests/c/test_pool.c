/* The operators of pool.h from C. The Python operator table checks their values. */
#include "support/gradients.h"

static tl_status run_pooling(void)
{
    tl_tensor *x = varied_leaf(TL_INTS(1, 2, 6, 6));
    tl_selection maxima = tl_max_pool2d_with_indices(x, TL_INTS(2), NULL);
    tl_tensor *y = tl_max_unpool2d(maxima.values, maxima.indices, TL_INTS(2), TL_NO_INTS, NULL);
    y = tl_avg_pool2d(y, TL_INTS(3),
                      &(tl_pool_options){.stride = TL_INTS(1), .excludes_padding = true});
    y = tl_adaptive_avg_pool2d(tl_max_pool1d(tl_select(y, 0, 0), TL_INTS(2), NULL), TL_INTS(3));
    return differentiate_twice(tl_adaptive_max_pool1d(y, TL_INTS(2)).values, x);
}

static tl_status run_fractional_and_power_pooling(void)
{
    tl_manual_seed(0);
    tl_tensor *x = varied_leaf(TL_INTS(1, 2, 3, 3));
    tl_tensor *y = tl_fractional_max_pool(x, TL_INTS(2), TL_INTS(2, 2), TL_NONE).values;
    return differentiate(tl_lp_pool2d(y, 2, TL_INTS(2), NULL), x);
}

TEST(pooling_survives_a_failure_of_any_allocation)
{
    sweep_allocation_faults(run_pooling);
    sweep_allocation_faults(run_fractional_and_power_pooling);
}

TEST(bad_windows_are_refused_with_their_numbers)
{
    tl_tensor *x = varied_leaf(TL_INTS(2, 3, 4, 5));
    assert_fails(!tl_max_pool2d(x, TL_INTS(5, 2), NULL), TL_ERR_SHAPE,
                 "max_pool2d: for input [2, 3, 4, 5] with kernel_size=[5, 2]");
    assert_fails(
        !tl_max_pool2d(x, TL_INTS(5), &(tl_pool_options){.dilation = TL_INTS(INT64_C(1) << 62)}),
        TL_ERR_SHAPE, "overflow");
    assert_fails(!tl_avg_pool2d(x, TL_INTS(2), &(tl_pool_options){.dilation = TL_INTS(2)}),
                 TL_ERR_SHAPE, "only max pooling");
    assert_fails(!tl_max_pool2d(x, TL_INTS(2), &(tl_pool_options){.divisor_override = TL_INT(2)}),
                 TL_ERR_ARGUMENT, "no divisor");
}

TEST(a_window_too_large_to_stage_is_still_pooled)
{
    tl_tensor *x = tl_view(tl_arange(TL_NONE, tl_number(600000), TL_NONE, NULL), TL_INTS(1, -1));
    assert_close(tl_max_pool1d(x, TL_INTS(599999), NULL), tl_view(VALUES(599998), TL_INTS(1, 1)),
                 0);
}
