/* Devices from C, on the sealed one that lies beside this program. */
#include <tallow/host.h>

#include "support/harness.h"

/* The loss after a few steps, and how many transfers they made. */
static double train_on(const tl_device *device, int64_t *transfers)
{
    tl_tensor_options there = {.device = device};
    tl_manual_seed(0);
    tl_module *model = tl_module_to(
        tl_nn_sequential(TL_MODULES(tl_nn_conv2d(1, 3, TL_INTS(3), true, NULL),
                                    tl_nn_batch_norm(3, NULL), tl_nn_relu(), tl_nn_flatten())),
        &there);
    tl_optimizer *optimizer = tl_adam(tl_parameters(model), 0.01, NULL);
    tl_tensor *images = tl_randn(TL_INTS(2, 1, 4, 4), NULL, &there), *loss = NULL;
    tl_tensor *labels = tl_to(tl_cast(VALUES(3, 7), TL_I64), &there);
    int64_t before = tl_transfer_count();
    for (int step = 0; step < 3; step++) {
        assert_ok(tl_optimizer_zero_grad(optimizer));
        loss = tl_cross_entropy(tl_forward(model, images), labels, TL_NONE, NULL);
        assert_ok(tl_backward(loss));
        assert_ok(tl_optimizer_step(optimizer));
    }
    *transfers = tl_transfer_count() - before;
    assert_ptr_equal(tl_device_of(loss), device);
    return tl_item(loss);
}

TEST(a_module_trains_on_a_device_with_no_transfer)
{
    int64_t transfers;
    double expected = train_on(tl_device_named("cpu"), &transfers);
    assert_true(train_on(tl_device_named("sealed"), &transfers) == expected);
    assert_int_equal(transfers, 0);
}

TEST(counting_devices_never_fails)
{
    tl_clear_error();
    assert_int_equal(tl_device_count("cpu"), 1);
    assert_int_equal(tl_device_count("sealed"), 1);
    assert_int_equal(tl_device_count("unwilling"), 0);
    assert_int_equal(tl_device_count(NULL), 0);
    assert_int_equal(tl_last_status(), TL_OK);
    assert_fails(!tl_device_named("sealed:1"), TL_ERR_DEVICE, "numbered 0 to 0");
    assert_fails(!tl_device_named("sealed:"), TL_ERR_DEVICE, "numbered 0 to 0");
}

TEST(what_needs_a_gpu_refuses_other_devices_and_passes_failures_on)
{
    const tl_device *sealed = tl_device_named("sealed");
    assert_ok(tl_synchronize(sealed));
    assert_fails(tl_record_event(sealed) < 0, TL_ERR_DEVICE, "needs a GPU, but got the device");
    assert_fails(tl_device_figure(tl_device_named("nowhere"), "free") < 0, TL_ERR_DEVICE,
                 "tallow_nowhere.so");
    assert_fails(tl_synchronize(tl_device_named("nowhere")), TL_ERR_DEVICE, "tallow_nowhere.so");
    assert_fails(tl_set_cuda_switch("tf32", true), TL_ERR_VALUE, "there is no switch \"tf32\"");
}

static void count_release(void *count)
{
    ++*(int *)count;
}

TEST(borrowed_memory_on_a_device_goes_back_to_its_owner)
{
    int releases = 0;
    tl_tensor_options there = {.device = tl_device_named("sealed")};
    tl_tensor *lender = tl_to(tl_cast(VALUES(1, 2), TL_F32), &there);
    tl_scope scope = tl_scope_open();
    tl_tensor *borrowed =
        tl_from_device_memory(there.device, tl_data(lender), TL_F32, TL_INTS(2),
                              &(tl_memory_options){.owner = {&releases, count_release}});
    assert_true(tl_item(tl_sum(borrowed)) == 3);
    tl_scope_close(scope);
    assert_int_equal(releases, 1);
    assert_true(tl_item(tl_sum(lender)) == 3);
}

TEST(a_meta_tensor_has_no_address)
{
    tl_tensor *x = tl_ones(TL_INTS(1000), &(tl_tensor_options){.device = tl_device_named("meta")});
    assert_fails(!tl_data(x), TL_ERR_UNSUPPORTED, "meta device");
    assert_fails(!tl_data_to_read(x), TL_ERR_UNSUPPORTED, "meta device");
    assert_fails(!tl_data_to_fill(x), TL_ERR_UNSUPPORTED, "meta device");
}
