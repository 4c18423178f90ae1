/* Runs a convolution with a given algorithm. */
#ifndef TALLOW_DEVICE_CONV_RUN_H
#define TALLOW_DEVICE_CONV_RUN_H

#include "kernel/conv_algorithm.h"

tl_conv_job tl_conv_job_of(const tl_kernel_call *call);

/* Packs and runs, with the buffers and the layouts that the algorithm asks for. It does not split
 * long sums, as tl_run_conv_in_parts() does. */
tl_status tl_run_conv_whole(const tl_conv_plan *plan, const tl_conv_job *job);

/* Plans, packs and runs, in parts if need be. TL_ERR_UNSUPPORTED, with no error set, if the
 * algorithm does not accept the job or declines it. */
tl_status tl_run_conv_algorithm(const tl_conv_algorithm *algorithm, const tl_conv_job *job);

/* The same, under the guard. */
tl_status tl_run_conv_guarded(const tl_conv_algorithm *algorithm, const tl_conv_job *job);

/* If not, its arrays are copied to layouts that it does take. */
bool tl_takes_any_strides(const tl_conv_algorithm *algorithm);

/* The job's settings, for another call, which has no epilogue and keeps nothing. */
static inline tl_conv_job tl_conv_job_like(const tl_conv_job *job, const tl_kernel_call *call)
{
    return (tl_conv_job){call, tl_conv_operands_of(call), job->threads, job->parts,
                         .is_inference = job->is_inference};
}

#endif
