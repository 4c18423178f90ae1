/* The thread pool behind parallel.h.
 *
 * The caller offers its job to idle workers and starts on it. Each thread claims its own part,
 * which keeps data in one core's cache from kernel to kernel, and then any part that is left. The
 * caller takes back the offers that nobody took up, so it waits only for parts that have begun: a
 * worker that is asleep, descheduled, serving another caller or could not be started delays
 * nothing. */
#ifndef TALLOW_BASE_WORKERS_H
#define TALLOW_BASE_WORKERS_H

typedef void tl_part_body(void *context, int part);

/* Runs `body` once for each of 2 to TL_MAX_THREADS parts, in the caller's floating-point mode. One
 * thread may run several, so no part may wait for another. */
void tl_run_parts(int parts, tl_part_body *body, void *context);

#endif
