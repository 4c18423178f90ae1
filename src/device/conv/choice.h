/* Chooses among the CPU's convolution algorithms, and runs the choice. */
#ifndef TALLOW_DEVICE_CONV_CHOICE_H
#define TALLOW_DEVICE_CONV_CHOICE_H

#include "cpu/kernels.h"
#include "kernel/conv_algorithm.h"

static inline bool tl_is_conv_kernel(tl_kernel_id id)
{
    return id >= TL_KERNEL_CONV_FORWARD && id <= TL_KERNEL_CONV_WEIGHT_GRAD;
}

/* Runs the preferred algorithm, or a benchmark's winner, if it accepts the call; else the cheapest
 * that does. */
tl_status tl_run_conv(const tl_kernel_call *call);

/* Runs any kernel. */
static inline tl_status tl_run_on_cpu(const tl_kernel_call *call)
{
    return tl_is_conv_kernel(call->id) ? tl_run_conv(call) : tl_cpu_run(call);
}

/* The native rows of the instruction set in use, then those of the loaded modules. */
tl_status tl_list_conv_algorithms(tl_dtype dtype, tl_conv_algorithms *list);

/* Overrides TALLOW_CONV. NULL leaves the choice to cost. The name must outlive its use, and is
 * judged by the next convolution. */
void tl_prefer_conv_algorithm(const char *name);

tl_conv_job tl_conv_job_of(const tl_kernel_call *call);

/* Runs one row that accepts the job, with the workspace and the layouts that it asks for. */
tl_status tl_run_conv_whole(const tl_conv_algorithm *algorithm, tl_conv_job job);

/* The same, in parts if its sums are too long for the row. */
tl_status tl_run_conv_algorithm(const tl_conv_algorithm *algorithm, tl_conv_job job);

/* The same, under the guard. */
tl_status tl_run_conv_guarded(const tl_conv_algorithm *algorithm, tl_conv_job job);

#endif
