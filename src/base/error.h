/* Reporting failure. A message gives the values received and the rule that they break, in the
 * caller's terms; the name of the running operator is put before it. */
#ifndef TALLOW_BASE_ERROR_H
#define TALLOW_BASE_ERROR_H

#include <inttypes.h>

#include "base/text.h"
#include "base/thread.h"

#define TL_FAILS_LIKE_PRINTF __attribute__((cold, format(printf, 2, 3)))

/* Sets the thread's error and returns `kind`. */
tl_status tl_fail(tl_status kind, const char *format, ...) TL_FAILS_LIKE_PRINTF;

/* The same, returning NULL. */
void *tl_fail_null(tl_status kind, const char *format, ...) TL_FAILS_LIKE_PRINTF;

/* TL_ERR_IO, with the system's words for `error_number` after the message. */
tl_status tl_fail_errno(int error_number, const char *format, ...) TL_FAILS_LIKE_PRINTF;

tl_status tl_fail_memory(size_t bytes) __attribute__((cold));

/* For a NULL argument or result: the kind of the failure that caused it. Never TL_OK. */
tl_status tl_failure(void) __attribute__((cold));

static inline tl_status tl_status_of(const void *result)
{
    return result ? TL_OK : tl_failure();
}

/* For an operator whose users expect another exception type than its parts give. */
void tl_change_error_kind(tl_status kind);

/* Adds `text` to the thread's error as a note, and frees it. The error survives a lack of memory.
 */
void tl_add_note(tl_text *text);

/* Returns from a function with a status result if `expression` fails. */
#define TL_TRY(expression)                 \
    do {                                   \
        tl_status failure_ = (expression); \
        if (failure_ != TL_OK)             \
            return failure_;               \
    } while (0)

#endif
