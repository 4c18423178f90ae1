/* Choosing a plan for a convolution, remembering it, and running it. */
#ifndef TALLOW_CUDA_PLANNER_H
#define TALLOW_CUDA_PLANNER_H

#include "gpu.h"
#include "plan.h"

enum { MAX_PLANS = 1024 }; /* kept for each GPU; the one unused for longest makes room */

typedef struct {
    cudnnStatus_t status; /* if no plan ran, the first failure that was no mere refusal */
    bool has_run;         /* else cuDNN has no plan, or none whose workspace there is room for */
    char reason[512];     /* cuDNN's own words for a failure */
} planner_outcome;

/* Queues the convolution on the GPU, which has been entered. Does not set the thread's error. */
void planner_run(gpu *self, const plan_problem *problem, void *const data[PLAN_TENSORS],
                 planner_outcome *outcome);

typedef struct {
    int64_t plans, runs, refusals;
} planner_counts;

planner_counts planner_counts_of(const gpu *self);

#endif
