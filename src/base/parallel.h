/* Threads for kernels.
 *
 * A body must not fail, call the interpreter, touch handles or wait for another body. Acquire
 * workspace beforehand, one part for each of the `threads`, and index it with `thread`. Bodies run
 * in the caller's floating-point mode. */
#ifndef TALLOW_BASE_PARALLEL_H
#define TALLOW_BASE_PARALLEL_H

#include <tallow/runtime.h>

enum { TL_MAX_THREADS = 1024, TL_CACHE_LINE = 64 };

/* Fails if TALLOW_NUM_THREADS makes no sense. */
tl_status tl_check_thread_settings(void);

/* How many threads `work` deserves, if each should get at least `grain` of it. At least 1. */
int tl_threads_for(int64_t work, int64_t grain);

typedef void tl_range_body(void *context, int64_t begin, int64_t end, int thread);

/* Splits [0, count) into `threads` even, ordered ranges and runs `body` on each that is not empty.
 * The partition depends on nothing else, so per-thread sums repeat bit for bit. */
void tl_parallel_for(int threads, int64_t count, tl_range_body *body, void *context);

/* The same in more ranges than threads, which go to whichever thread is free, since cores differ in
 * speed. Results must depend neither on the ranges nor on which thread ran one. */
void tl_parallel_ranges(int threads, int64_t count, tl_range_body *body, void *context);

enum { TL_NO_TASK = -1 };

/* `next` is the task that this thread will probably run afterwards. */
typedef void tl_task_body(void *context, int64_t task, int64_t next, int thread);

/* Hands tasks to whichever thread is free, which suits uneven tasks and busy machines. Results must
 * not depend on which thread ran a task. */
void tl_parallel_tasks(int threads, int64_t count, tl_task_body *body, void *context);

#endif
