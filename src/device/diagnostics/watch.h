/* The diagnostic modes (log, guard, check, profiler) as bits of one word, and the log itself. */
#ifndef TALLOW_DEVICE_DIAGNOSTICS_WATCH_H
#define TALLOW_DEVICE_DIAGNOSTICS_WATCH_H

#include <stdatomic.h>

#include "base/text.h"
#include "kernel/kernel.h"

enum { TL_WATCH_VERBOSE = 1, TL_WATCH_GUARD = 2, TL_WATCH_CHECK = 4, TL_WATCH_PROFILE = 8 };

extern atomic_uint tl_watches;

/* Whether any of `watches` is on. */
static inline bool tl_is_watching(unsigned watches)
{
    return atomic_load_explicit(&tl_watches, memory_order_relaxed) & watches;
}

/* Adds what a log or an error says of a call: its kind, dtypes, shapes and layouts. */
void tl_describe_call(tl_text *text, const tl_kernel_call *call);

/* Seconds on a monotonic clock. */
double tl_now(void);

/* These write a line of the log, if it is on, for work that the backend `who` began at `start`. */
void tl_log_call(const char *who, const tl_kernel_call *call, double start);
void tl_log_copy(const char *who, const char *direction, const tl_array *array, double start);

/* The same for a candidate in benchmark mode. An infinite time means that it was rejected. */
void tl_log_trial(const char *who, double seconds);

#endif
