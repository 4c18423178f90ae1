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
