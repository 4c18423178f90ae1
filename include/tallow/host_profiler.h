/* Not stable: what tallow's own Python binding needs of the profiler, beyond profiler.h. */
#ifndef TALLOW_HOST_PROFILER_H
#define TALLOW_HOST_PROFILER_H

#include <tallow/types.h>

/** A call or a node of a backward pass, while the profiler times it. Spans on a thread nest. */
typedef struct {
    int64_t id; /**< Zero if nothing is being recorded. */
    int64_t outer, memory, events;
    double start, flops;
} tl_profile_span;

/** Until tl_span_end(), the kernels that this thread asks for carry the span's id, whenever they
 * run. `name` is never freed. A span with nothing recorded inside it is kept only on request. */
TL_API tl_profile_span tl_span_begin(void);
TL_API void tl_span_end(const tl_profile_span *span, const char *name, bool is_kept_if_empty);

/** The stopped recording as JSON, with its spans. tallow/profiler/_recording.py reads it.
 *
 * @python _profiler_events()
 */
TL_API const char *tl_profiler_events(void);

/** Takes this thread's log of products and convolutions, and sets whether it goes on. Each line
 * has a kind, a count of operations, and the number of the running node or -1.
 *
 * @python _swap_flop_log(goes_on)
 */
TL_API const char *tl_swap_flop_log(bool goes_on);

/** Nodes are numbered as they are made, and this is the number of the next.
 *
 * @python _next_node_number()
 */
TL_API int64_t tl_next_node_number(void);

#endif
