#include "cpu/norm/running_stats.h"

#include "base/inline.h"
#include "cpu/reference.h"
#include "cpu/support/rows.h"
#include "kernel/norm.h"

static tl_row row_of(const tl_array *array, tl_dtype dtype)
{
    return (tl_row){array->data, array->strides[0] * (int64_t)tl_element_bytes(dtype), dtype};
}

/* `k` is 0 for the mean and 1 for the variance. */
TL_INLINE void update_statistic(const tl_kernel_call *call, int k, tl_dtype dtype)
{
    const tl_running_stats_params params = *(const tl_running_stats_params *)call->params;
    tl_row running = row_of(&call->arrays[TL_RUNNING_MEAN + k], dtype),
           measured = row_of(&call->arrays[TL_RUNNING_BATCH_MEAN + k], TL_F64);
    for (int64_t i = 0, count = call->arrays[TL_RUNNING_MEAN + k].numel; i < count; i++) {
        double goal = params.scales[k] * tl_row_get(measured, i);
        tl_row_set(running, i, tl_real_lerp(tl_row_get(running, i), goal, params.momentum, TL_F64));
    }
}

/* With float32 as a constant, its loop tests no dtype. */
static tl_status update_running_stats(const tl_kernel_call *call)
{
    for (int k = 0; k < 2; k++) {
        if (call->arrays[TL_RUNNING_MEAN + k].dtype == TL_F32)
            update_statistic(call, k, TL_F32);
        else
            update_statistic(call, k, call->arrays[TL_RUNNING_MEAN + k].dtype);
    }
    return TL_OK;
}

void tl_track_statistics(const tl_kernel_call *call)
{
    tl_norm_operands a = tl_norm_operands_of(call);
    const tl_array arrays[] = {[TL_RUNNING_MEAN] = *a.running_mean,
                               [TL_RUNNING_VARIANCE] = *a.running_variance,
                               [TL_RUNNING_BATCH_MEAN] = *a.mean,
                               [TL_RUNNING_BATCH_VARIANCE] = *a.variance};
    const tl_norm_params *params = call->params;
    update_running_stats(&(tl_kernel_call){.arrays = arrays, .params = &params->running});
    if (a.batches)
        ++*(uint64_t *)a.batches->data;
}

void tl_install_reference_running(tl_kernel_table *table)
{
    table->kernels[TL_KERNEL_RUNNING_STATS] = update_running_stats;
}
