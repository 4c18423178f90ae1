/* Where the time goes. A recording holds every kernel that any thread runs, credited to its
 * operator, module and source line. Work in a backward pass goes to the forward call behind it.
 * Texts belong to the innermost scope. */
#ifndef TALLOW_PROFILER_H
#define TALLOW_PROFILER_H

#include <tallow/types.h>

/** Starts a recording in place of the last one. Fails if one is running.
 *
 * @python _profiler_start()
 */
TL_API tl_status tl_profiler_start(void);

/** Ends the recording, if one is running.
 *
 * @python _profiler_stop()
 */
TL_API void tl_profiler_stop(void);

/** Frees the last recording, stopping it if need be.
 *
 * @python _profiler_clear()
 */
TL_API void tl_profiler_clear(void);

/** The stopped recording as a table, the costliest row first: time, calls, GFLOP/s, GB/s and the
 * most memory in use. `by` is "operator", "module" or "line". All rows if `row_limit` is negative.
 *
 * @python _profiler_table(by, row_limit)
 */
TL_API const char *tl_profiler_table(const char *by, int64_t row_limit);

/** The stopped recording in the Trace Event format, a JSON text that Perfetto opens.
 *
 * @python _profiler_trace()
 */
TL_API const char *tl_profiler_trace(void);

#endif
