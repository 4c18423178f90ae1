/* Chooses among the CPU's convolution algorithms, and runs the choice. */
#ifndef TALLOW_DEVICE_CONV_CHOICE_H
#define TALLOW_DEVICE_CONV_CHOICE_H

#include "kernel/conv_algorithm.h"

static inline bool tl_is_conv_kernel(tl_kernel_id id)
{
    return id >= TL_KERNEL_CONV_FORWARD && id <= TL_KERNEL_CONV_WEIGHT_GRAD;
}

/* Runs the preferred algorithm if it accepts the call, else the cheapest that does. */
tl_status tl_run_conv(const tl_kernel_call *call);

/* Adds a module's row, which serves every instruction set and must outlive all calls. */
tl_status tl_add_conv_algorithm(const tl_conv_algorithm *algorithm);

/* The native rows of the instruction set in use, then the added ones. */
tl_status tl_list_conv_algorithms(tl_dtype dtype, tl_conv_algorithms *list);

/* Overrides TALLOW_CONV. NULL leaves the choice to cost. The name must outlive its use, and is
 * judged by the next convolution. */
void tl_prefer_conv_algorithm(const char *name);

tl_conv_job tl_conv_job_of(const tl_kernel_call *call);

/* Runs one row that accepts the job, with the workspace that it asks for. */
tl_status tl_run_conv_algorithm(const tl_conv_algorithm *algorithm, tl_conv_job job);

#endif
