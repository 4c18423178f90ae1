#include "support/harness.h"

#include <string.h>

#include "base/memory.h"

static tl_tensor *gradient;

static tl_status record_and_report(void)
{
    tl_tensor *x = tl_ones(TL_INTS(4, 4), &(tl_tensor_options){.requires_grad = true});
    tl_status status = tl_profiler_start();
    if (status == TL_OK)
        status = tl_backward(tl_sum(tl_matmul(x, x)));
    tl_profiler_stop();
    gradient = tl_grad(x);
    if (status == TL_OK && !(tl_profiler_table("line", 5) && tl_profiler_trace()))
        status = tl_last_status();
    return status;
}

/* A call that cannot be recorded still runs, and the table then says that it is incomplete. */
static tl_status record_and_forget(void)
{
    tl_status status = record_and_report();
    tl_audit_fail_after(-1);
    if (status == TL_OK) {
        bool is_incomplete = strstr(tl_profiler_table("line", 5), "are left out");
        assert_true(is_incomplete == tl_audit_fault_fired());
        status = sweep_result(gradient);
    }
    tl_profiler_clear();
    return status;
}

TEST(a_recording_names_operators_and_nodes)
{
    assert_fails(!tl_profiler_trace(), TL_ERR_ARGUMENT, "no stopped recording");
    assert_ok(record_and_report());
    const char *table = tl_profiler_table("operator", -1);
    assert_true(strstr(table, " matmul\n") && strstr(table, " MmBackward0\n"));
    assert_non_null(strstr(tl_profiler_table("line", -1), "record_and_report"));
    assert_fails(!tl_profiler_table("colour", -1), TL_ERR_VALUE, "\"colour\"");
    tl_profiler_clear();
}

TEST(the_profiler_survives_a_failed_allocation)
{
    sweep_allocation_faults(record_and_forget);
}

TEST(the_meta_device_runs_kernels_and_gives_no_values)
{
    tl_tensor_options meta = {.device = tl_device_named("meta"), .requires_grad = true};
    tl_tensor *x = tl_ones(TL_INTS(1 << 20, 1 << 20), &meta);
    assert_ok(tl_profiler_start());
    tl_tensor *loss = tl_sum(tl_matmul(x, x));
    assert_ok(tl_backward(loss));
    tl_profiler_stop();
    assert_non_null(strstr(tl_profiler_table("operator", -1), " MmBackward0\n"));
    tl_profiler_clear();
    assert_true(tl_numel(tl_grad(x)) == INT64_C(1) << 40);
    double value;
    assert_fails(tl_read(loss, TL_F64, &value, 1), TL_ERR_UNSUPPORTED, "meta device");
    assert_fails(!tl_data(x), TL_ERR_UNSUPPORTED, "meta device");
    assert_fails(!tl_from_device_memory(meta.device, &value, TL_F64, TL_INTS(1), NULL),
                 TL_ERR_DEVICE, "no memory");
}
