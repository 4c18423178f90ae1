/* The update of a norm's running statistics. */
#ifndef TALLOW_CPU_NORM_RUNNING_STATS_H
#define TALLOW_CPU_NORM_RUNNING_STATS_H

#include "kernel/kernel.h"

/* The rest of a TL_KERNEL_BN_FUSED_STATS call whose mean and variance have been written. */
void tl_track_statistics(const tl_kernel_call *call);

#endif
