/* What a pass would cost in oneDNN. The library knows this without the module, so that a process
 * loads oneDNN only for a job that it would win. */
#ifndef TALLOW_DEVICE_CONV_ONEDNN_COST_H
#define TALLOW_DEVICE_CONV_ONEDNN_COST_H

#include "kernel/conv_algorithm.h"

/* In the unit of a row's cost. INFINITY for the kinds of job that it has not been seen to win. */
double tl_onednn_cost(const tl_conv_job *job);

#endif
