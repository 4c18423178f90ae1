/* The fused optimiser steps against the plain ones. */
#include "kernel/elementwise.h"
#include "kernel/optim.h"
#include "support/scattered.h"

static double tolerance_for(tl_dtype dtype)
{
    return dtype == TL_F64 ? 1e-14 : dtype == TL_F32 ? 2e-6 : 0x1p-7;
}

static tl_tensor *positive(tl_dtype dtype, tl_ints shape)
{
    tl_tensor *values = scattered(dtype, shape);
    tl_map_params params = {TL_MAP_HARDTANH, 0.5, 3};
    assert_ok(tl_launch(TL_KERNEL_MAP, TL_F64, TL_TENSORS(values), TL_TENSORS(values), &params));
    return values;
}

TEST(sgd_matches_the_reference_in_any_layouts)
{
    for (int round = 0; round < fewer_if_small(300); round++) {
        tl_scope scope = tl_scope_open();
        tl_dims dims = any_shape();
        tl_ints shape = tl_dims_ints(&dims);
        tl_dtype dtype = (tl_dtype)any_between(TL_BF16, TL_F64);
        tl_sgd_params params = {
            one_time_in(2) ? 1 : -1, one_time_in(2) ? 0.1 : 0, 0.9, 0.2, 0.05, one_time_in(3),
            one_time_in(2)};
        tl_tensor *velocity = one_time_in(3) ? TL_NONE : scattered(dtype, shape);
        assert_matches_reference(TL_KERNEL_SGD_STEP, tl_compute_dtype(dtype),
                                 TL_TENSORS(scattered(dtype, shape), velocity),
                                 TL_TENSORS(scattered(dtype, shape)), &params,
                                 tolerance_for(dtype));
        tl_scope_close(scope);
    }
}

TEST(adam_matches_the_reference_in_any_layouts)
{
    for (int round = 0; round < fewer_if_small(300); round++) {
        tl_scope scope = tl_scope_open();
        tl_dims dims = any_shape();
        tl_ints shape = tl_dims_ints(&dims);
        tl_dtype dtype = (tl_dtype)any_between(TL_BF16, TL_F64);
        tl_adam_params params = {
            one_time_in(2) ? 1 : -1, one_time_in(2) ? 0.1 : 0, 0.8, 0.9, 0.99, 0.1, 1.3, 1e-3};
        tl_tensors outputs =
            TL_TENSORS(scattered(dtype, shape), scattered(dtype, shape), positive(dtype, shape),
                       one_time_in(2) ? TL_NONE : positive(dtype, shape));
        assert_matches_reference(TL_KERNEL_ADAM_STEP, tl_compute_dtype(dtype), outputs,
                                 TL_TENSORS(scattered(dtype, shape)), &params,
                                 tolerance_for(dtype));
        tl_scope_close(scope);
    }
}

TEST(unscaling_matches_the_reference_in_any_layouts)
{
    for (int round = 0; round < fewer_if_small(300); round++) {
        tl_scope scope = tl_scope_open();
        tl_dims dims = any_shape();
        tl_dtype dtype = (tl_dtype)any_between(TL_BF16, TL_F64);
        tl_tensor_options single = {TL_F32};
        tl_tensor *factor = tl_full(TL_NO_INTS, tl_number(one_time_in(3) ? NAN : 0.25), &single);
        assert_matches_reference(
            TL_KERNEL_UNSCALE, tl_compute_dtype(dtype),
            TL_TENSORS(scattered(dtype, tl_dims_ints(&dims)), tl_zeros(TL_NO_INTS, &single)),
            TL_TENSORS(factor), NULL, 0);
        tl_scope_close(scope);
    }
}
