#include "device/conv/run.h"

#include "base/error.h"
#include "cpu/support/blocking.h"
#include "device/conv/split.h"
#include "device/diagnostics/guard.h"
#include "device/launch/adapter.h"
#include "device/modules/registry.h"

tl_conv_job tl_conv_job_of(const tl_kernel_call *call)
{
    int threads = tl_num_threads();
    return (tl_conv_job){call, tl_conv_operands_of(call), threads, tl_parts_for(threads)};
}

static tl_layout_set layouts_of(const tl_conv_algorithm *algorithm)
{
    const tl_backend *module;
    for (int i = 0; (module = tl_backend_at(i)); i++)
        for (int k = 0; k < module->conv_count; k++)
            if (algorithm == &module->convs[k].algorithm)
                return module->convs[k].layouts;
    return TL_TAKES_ANY_STRIDES;
}

bool tl_takes_any_strides(const tl_conv_algorithm *algorithm)
{
    return layouts_of(algorithm) == TL_TAKES_ANY_STRIDES;
}

static tl_status run_in_its_layouts(const tl_conv_plan *plan, const tl_conv_job *job, void *buffer)
{
    tl_layout_set layouts = layouts_of(plan->algorithm);
    if (layouts == TL_TAKES_ANY_STRIDES)
        return tl_pack_and_run_conv(plan, job, buffer);
    tl_adapter adapter;
    tl_adapter_begin(&adapter, plan->algorithm->name, job->call, layouts);
    if (adapter.status == TL_OK) {
        tl_conv_job adapted = tl_conv_job_like(job, &adapter.call);
        adapter.status = tl_pack_and_run_conv(plan, &adapted, buffer);
    }
    return tl_adapter_end(&adapter);
}

tl_status tl_run_conv_whole(const tl_conv_plan *plan, const tl_conv_job *job)
{
    tl_buffer buffer = {0};
    size_t bytes = plan->packed_bytes + plan->workspace_bytes;
    if (bytes)
        TL_TRY(tl_buffer_acquire(&buffer, bytes));
    tl_status status = run_in_its_layouts(plan, job, buffer.data);
    tl_buffer_release(&buffer);
    return status;
}

tl_status tl_run_conv_algorithm(const tl_conv_algorithm *algorithm, const tl_conv_job *job)
{
    tl_conv_plan plan;
    return tl_plan_conv(&plan, algorithm, job) ? tl_run_conv_in_parts(&plan, job)
                                               : TL_ERR_UNSUPPORTED;
}

tl_status tl_run_conv_guarded(const tl_conv_algorithm *algorithm, const tl_conv_job *job)
{
    tl_guard guard;
    tl_guard_begin(&guard, job->call, NULL);
    if (guard.status == TL_OK) {
        tl_conv_job guarded = tl_conv_job_like(job, &guard.call);
        guarded.epilogue = job->epilogue;
        guard.status = tl_run_conv_algorithm(algorithm, &guarded);
    }
    return tl_guard_end(&guard, algorithm->name);
}
