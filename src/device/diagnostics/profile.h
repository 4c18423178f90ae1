/* The profiler's recording. */
#ifndef TALLOW_DEVICE_DIAGNOSTICS_PROFILE_H
#define TALLOW_DEVICE_DIAGNOSTICS_PROFILE_H

#include "base/origin.h"
#include "kernel/kernel.h"
#include "tensor/storage.h"

typedef struct {
    const char *name; /* of the operator, or of the node in a backward pass; never freed */
    tl_origin origin;
    tl_kernel_id kernel;
    int thread;
    double start, seconds;
    double flops; /* of products and convolutions, counted as if done directly */
    double bytes; /* of the arrays, each counted once */
    int64_t memory;
} tl_profile_event;

typedef struct {
    tl_profile_event *events;
    int64_t count, capacity, dropped;
    double start, end;
} tl_recording;

/* Adds a kernel call that began at `start` and ended at `end`. */
void tl_profile_call(const tl_kernel_call *call, double start, double end);

/* A copy of the stopped recording, whose events belong to the innermost scope. */
tl_status tl_copy_recording(tl_recording *copy);

/* Names the latest pending result, or NULL. A recording computes it as it stops, so that it has a
 * model's last layer. */
void tl_profile_pending(tl_storage *result);

#endif
