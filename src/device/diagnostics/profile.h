/* The profiler's recording. */
#ifndef TALLOW_DEVICE_DIAGNOSTICS_PROFILE_H
#define TALLOW_DEVICE_DIAGNOSTICS_PROFILE_H

#include <tallow/host_profiler.h>

#include "base/origin.h"
#include "kernel/kernel.h"
#include "tensor/storage.h"

typedef enum {
    TL_EVENT_KERNEL,
    TL_EVENT_DEVICE_KERNEL,
    TL_EVENT_CALL, /* this and the next are spans */
    TL_EVENT_NODE,
} tl_event_kind;

typedef struct {
    const char *name; /* of the operator, or of the node in a backward pass; never freed */
    tl_origin origin;
    tl_kernel_id kernel;
    int thread;
    double start, seconds;
    double flops;   /* of products and convolutions, counted as if done directly */
    double bytes;   /* of the arrays, each counted once */
    int64_t memory; /* in use after a kernel; for a span, how much that grew */
    int64_t span;   /* its own id, or that of the span that asked for the kernel */
    tl_event_kind kind;
} tl_profile_event;

typedef struct {
    tl_profile_event *events;
    int64_t count, capacity, dropped;
    double start, end;
} tl_recording;

/* Adds a kernel call that began at `start` and ended at `end`. */
void tl_profile_call(const tl_kernel_call *call, const tl_device *device, double start, double end);

/* tl_span_end(), for a node of a backward pass. */
void tl_node_span_end(const tl_profile_span *span, const char *name);

/* All that this thread's operators have counted so far. */
extern _Thread_local double tl_flops_requested;

/* A copy of the stopped recording, whose events belong to the innermost scope. */
tl_status tl_copy_recording(tl_recording *copy, bool with_spans);

/* Names the latest pending result, or NULL. A recording computes it as it stops, so that it has a
 * model's last layer. */
void tl_profile_pending(tl_storage *result);

#endif
