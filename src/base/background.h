/* The library's own threads, and how they sleep. */
#ifndef TALLOW_BASE_BACKGROUND_H
#define TALLOW_BASE_BACKGROUND_H

#include <stdatomic.h>

#include <tallow/types.h>

/* Starts a detached thread that takes none of the program's signals. It sets no error. After a
 * failure it declines for a second, so callers may simply try again whenever they need one.
 * With `stack_bytes` of zero it gets the usual stack. */
bool tl_start_background_thread(const char *name, size_t stack_bytes, void *(*run)(void *),
                                void *argument);

int64_t tl_monotonic_ns(void);

/* Sleeps while `*word` is `value`, for at most `seconds` if that is not zero. False if the time ran
 * out. It may return early. */
bool tl_futex_wait(atomic_uint *word, unsigned value, int seconds);

/* Does not touch `word`, which may have gone already. */
void tl_futex_wake(atomic_uint *word);

#endif
