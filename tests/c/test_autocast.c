/* Autocast and unscaling from C. The parity tests check each operator's policy. */
#include <pthread.h>

#include "support/gradients.h"
#include "tensor/tensor.h"

static const tl_autocast_options caching = {.caches_weights = true};

static tl_tensor *single_leaf(tl_ints shape)
{
    return tl_requires_grad_(tl_cast(tl_detach(varied_leaf(shape)), TL_F32), true);
}

TEST(layers_run_in_half_precision_until_it_is_turned_off)
{
    tl_tensor *x = single_leaf(TL_INTS(2, 3)), *w = single_leaf(TL_INTS(4, 3));
    tl_tensor *by_hand = tl_linear(tl_cast(x, TL_BF16), tl_cast(w, TL_BF16), TL_NONE);
    assert_ok(tl_set_autocast("cpu", TL_BF16, NULL));
    assert_true(tl_autocast_dtype("cpu") == TL_BF16 && tl_autocast_dtype("cuda") == TL_DTYPE_AUTO);
    tl_tensor *y = tl_linear(x, w, TL_NONE), *loss = tl_mse_loss(y, tl_detach(by_hand), NULL);
    tl_tensor *from_module = tl_forward(tl_nn_linear(3, 4, true), x);
    assert_ok(tl_set_autocast("cpu", TL_DTYPE_AUTO, NULL));

    assert_true(tl_dtype_of(y) == TL_BF16 && tl_dtype_of(from_module) == TL_BF16);
    assert_true(tl_dtype_of(loss) == TL_F32 && tl_item(loss) == 0);
    assert_ok(tl_backward(loss));
    assert_true(tl_dtype_of(tl_grad(w)) == TL_F32);
    assert_true(tl_dtype_of(tl_linear(x, w, TL_NONE)) == TL_F32);
}

TEST(bad_settings_are_refused_and_change_nothing)
{
    assert_fails(tl_set_autocast("gpu", TL_BF16, NULL), TL_ERR_DEVICE, "device_type is \"gpu\"");
    assert_fails(tl_set_autocast(NULL, TL_BF16, NULL), TL_ERR_DEVICE, "device_type");
    assert_fails(tl_set_autocast("cpu", TL_I32, NULL), TL_ERR_DTYPE, "must be floating point");
    assert_fails(tl_set_autocast("cpu", TL_F16, &(tl_autocast_options){.rules = "cuda:0"}),
                 TL_ERR_DEVICE, "rules is");
    assert_true(!tl_autocast_dtype("cpu") && !tl_autocast_dtype(NULL));
}

static tl_status run_mixed(void)
{
    tl_tensor *x = single_leaf(TL_INTS(1, 2, 4, 4)), *w = single_leaf(TL_INTS(2, 2, 1, 1));
    TL_TRY(tl_set_autocast("cpu", TL_BF16, &caching));
    tl_tensor *y = tl_conv2d(tl_conv2d(x, w, TL_NONE, NULL), w, TL_NONE, NULL);
    y = tl_pad(y, TL_INTS(1, 0, 0, 0), "replicate", 0);
    y = tl_einsum("nchw,ocij->nohw", TL_TENSORS(y, w));
    tl_tensor *loss = tl_mse_loss(y, tl_zeros_like(y, NULL), NULL);
    TL_TRY(tl_set_autocast("cpu", TL_DTYPE_AUTO, NULL));
    TL_TRY(differentiate_twice(loss, w));
    return tl_status_of(tl_unscale_(TL_TENSORS(tl_detach(x), tl_detach(w)), tl_number(0.5)));
}

TEST(autocast_survives_a_failure_of_any_allocation)
{
    sweep_allocation_faults(run_mixed);
}

static void *end_with_a_cached_weight(void *weight)
{
    tl_set_autocast("cpu", TL_F16, &caching);
    return tl_dtype_of(tl_matmul(weight, weight)) == TL_F16 ? weight : NULL;
}

TEST(a_thread_keeps_its_mode_to_itself_and_frees_its_cache)
{
    tl_tensor *weight = single_leaf(TL_INTS(2, 2));
    int64_t references = weight->object.count;
    pthread_t thread;
    void *result;
    assert_int_equal(pthread_create(&thread, NULL, end_with_a_cached_weight, weight), 0);
    assert_int_equal(pthread_join(thread, &result), 0);
    assert_true(result == weight && weight->object.count == references);
    assert_true(tl_dtype_of(tl_matmul(weight, weight)) == TL_F32);
}

TEST(unscaling_multiplies_every_gradient_and_flags_a_bad_one)
{
    tl_tensor *a = VALUES(2, -4), *b = tl_cast(VALUES(8), TL_BF16), *empty = tl_narrow(a, 0, 0, 0);
    assert_true(tl_item(tl_unscale_(TL_TENSORS(a, empty, b), tl_number(0.5))) == 0);
    assert_close(a, VALUES(1, -2), 0);
    assert_true(tl_item(b) == 4);
    assert_true(tl_item(tl_unscale_(TL_TENSORS(a, VALUES(1, INFINITY)), tl_number(1))) == 1);
    assert_true(tl_item(tl_unscale_(TL_NO_TENSORS, tl_number(1))) == 0);

    assert_fails(!tl_unscale_(TL_TENSORS(a), VALUES(1, 2)), TL_ERR_SHAPE, "must be one number");
    assert_fails(!tl_unscale_(TL_TENSORS(a, tl_cast(a, TL_I32)), tl_number(3)), TL_ERR_DTYPE,
                 "a gradient");
    assert_close(a, VALUES(1, -2), 0);
}
