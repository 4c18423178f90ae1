/* Loading modules, the sealed device, and the guard. The modules lie beside this program. */
#include "support/harness.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "device/diagnostics/guard.h"
#include "device/launch/launch.h"
#include "kernel/conv.h"

static tl_tensor *on_sealed_device(tl_tensor *values)
{
    const tl_device *device = tl_device_named("sealed");
    tl_tensor *sent = device ? tl_new_tensor(device, TL_F32, tl_shape(values), NULL) : NULL;
    return tl_copy_values(sent, values) ? NULL : sent;
}

TEST(values_travel_to_a_device_and_back)
{
    double values[3];
    assert_ok(tl_read(on_sealed_device(VALUES(1, -2, 0.5)), TL_F64, values, 3));
    assert_memory_equal(values, ((double[]){1, -2, 0.5}), sizeof values);
}

TEST(the_host_cannot_read_the_sealed_device)
{
    tl_tensor *sent = on_sealed_device(VALUES(1));
    assert_made(sent);
    pid_t child = fork();
    if (child == 0) {
        signal(SIGSEGV, SIG_DFL);
        signal(SIGBUS, SIG_DFL);
        _exit(*(volatile char *)tl_data(sent));
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status));
}

static tl_status round_trip(void)
{
    double values[2];
    tl_tensor *start = VALUES(1, 2);
    return start ? tl_read(on_sealed_device(start), TL_F64, values, 2) : tl_last_status();
}

TEST(a_transfer_survives_any_failed_allocation)
{
    sweep_allocation_faults(round_trip);
    tl_set_guard(true);
    sweep_allocation_faults(round_trip);
    tl_set_guard(false);
}

/* The second factor is broadcast along the batch. */
static tl_status multiply_halves(void)
{
    tl_tensor_options half = {TL_F16};
    tl_tensor *product =
        tl_matmul(tl_ones(TL_INTS(2, 1, 3), &half), tl_ones(TL_INTS(1, 3, 1), &half));
    double values[2];
    TL_TRY(tl_read(product, TL_F64, values, 2));
    assert_true(values[0] == 3 && values[1] == 3);
    return TL_OK;
}

TEST(a_widened_launch_survives_any_failed_allocation)
{
    sweep_allocation_faults(multiply_halves);
}

static tl_status step_two_parameters(void)
{
    tl_tensor *a = VALUES(1, 2), *b = VALUES(3), *a_grad = VALUES(1, 1), *b_grad = VALUES(2);
    TL_TRY(
        tl_sgd_step(TL_TENSORS(a, b), TL_TENSORS(a_grad, b_grad), TL_NO_TENSORS, false, 0.5, NULL));
    assert_true(tl_item(b) == 2);
    return TL_OK;
}

TEST(a_guarded_batch_survives_any_failed_allocation)
{
    tl_set_guard(true);
    sweep_allocation_faults(step_two_parameters);
    tl_set_guard(false);
}

TEST(an_absent_module_has_a_reason)
{
    for (int attempt = 0; attempt < 2; attempt++) {
        assert_fails(!tl_device_named("nowhere"), TL_ERR_DEVICE, "tallow_nowhere.so");
        assert_fails(!tl_device_named("outdated"), TL_ERR_DEVICE, "was built for interface");
        assert_fails(!tl_device_named("unwilling"), TL_ERR_DEVICE, "found no hardware");
    }
    assert_fails(!tl_device_named("../sealed"), TL_ERR_DEVICE, "no module can have that name");
    assert_fails(!tl_device_named(NULL), TL_ERR_DEVICE, "there is no device");
    assert_fails(tl_load_backend("nowhere.so"), TL_ERR_BACKEND, "there is no file ./nowhere.so");
    assert_fails(tl_load_backend("/dev/null"), TL_ERR_BACKEND, "cannot use /dev/null");
    assert_fails(tl_load_backend(NULL), TL_ERR_VALUE, "the path must have");
    assert_false(tl_has_backend("unwilling"));
    assert_true(tl_has_backend("sealed"));
}

/* Writes one float at the offset that the parameters give. */
static tl_status write_at(const tl_kernel_call *call)
{
    ((float *)call->arrays[0].data)[*(const int *)call->params] = 7;
    return TL_OK;
}

static tl_status write_in_workspace_at(const tl_kernel_call *call)
{
    tl_buffer workspace;
    TL_TRY(tl_buffer_acquire(&workspace, 3 * sizeof(float)));
    ((float *)workspace.data)[*(const int *)call->params] = 7;
    tl_buffer_release(&workspace);
    return TL_OK;
}

static tl_status run_on_every_other(tl_kernel *kernel, int offset, float memory[5])
{
    tl_array out = {memory, TL_F32, 1, 3, (int64_t[]){3}, (int64_t[]){2}};
    tl_kernel_call call = {TL_KERNEL_MAP, TL_F32, 1, 1, &out, &offset};
    tl_guard guard;
    tl_guard_begin(&guard, &call, NULL);
    assert_ok(guard.status);
    guard.status = kernel(&guard.call);
    return tl_guard_end(&guard, "suspect");
}

TEST(the_guard_names_a_kernel_that_strays)
{
    _Alignas(64) float memory[5] = {0, 1, 2, 3, 4};
    assert_fails(run_on_every_other(write_at, 5, memory), TL_ERR_BACKEND,
                 "suspect wrote past the end of output 0, in map float32 [3] strides [2]");
    assert_fails(run_on_every_other(write_at, -1000, memory), TL_ERR_BACKEND, "before the start");
    assert_fails(run_on_every_other(write_at, 3, memory), TL_ERR_BACKEND, "beside the elements");
    assert_fails(run_on_every_other(write_in_workspace_at, 3, memory), TL_ERR_BACKEND,
                 "past the end of a workspace of size 12");
    assert_ok(run_on_every_other(write_in_workspace_at, 2, memory));
    assert_ok(run_on_every_other(write_at, 4, memory));
    assert_memory_equal(memory, ((float[]){0, 1, 2, 3, 7}), sizeof memory);
}

/* Three ones under three ones, in each of two channels, from arrays that are not channels-last. */
static tl_status convolve_ones(void)
{
    static int64_t stride;
    stride++; /* a new problem each time, so that benchmark mode races */
    const tl_conv conv = {
        .rank = 1,
        .batch = 1,
        .groups = 1,
        .in_channels = 2,
        .out_channels = 1,
        .input = {1, 1, 3},
        .kernel = {1, 1, 3},
        .output = {1, 1, 1},
        .stride = {1, 1, stride},
        .dilation = {1, 1, 1},
    };
    tl_tensor *x = tl_from_values((float[]){1, 1, 1, 1, 1, 1}, TL_F32, TL_INTS(1, 2, 1, 1, 3));
    tl_tensor *y = x ? tl_new_on_device_of(x, TL_F32, TL_INTS(1, 1, 1, 1, 1)) : NULL;
    TL_TRY(tl_status_of(y));
    TL_TRY(
        tl_launch(TL_KERNEL_CONV_FORWARD, TL_F32, TL_TENSORS(y), TL_TENSORS(x, x, TL_NONE), &conv));
    assert_true(tl_item(y) == 6);
    return sweep_result(y);
}

TEST(a_watched_convolution_survives_any_failed_allocation)
{
    assert_true(tl_has_backend("faulty"));
    assert_ok(tl_set_conv_algorithm("insist"));
    tl_set_guard(true);
    tl_set_check(true);
    sweep_allocation_faults(convolve_ones);
    assert_ok(tl_set_conv_algorithm(NULL));
    tl_set_benchmark(true);
    sweep_allocation_faults(convolve_ones);
    tl_set_benchmark(false);
    tl_set_check(false);
    tl_set_guard(false);
}

static tl_status report(void)
{
    const char *text = tl_config();
    TL_TRY(tl_status_of(text));
    assert_non_null(strstr(text, "tallow: " TL_VERSION "\n"));
    assert_non_null(strstr(text, "module onednn: absent: there is no file"));
    return sweep_result(tl_from_values(text, TL_U8, TL_INTS((int64_t)strlen(text))));
}

TEST(the_report_says_why_a_module_is_absent)
{
    sweep_allocation_faults(report);
}
