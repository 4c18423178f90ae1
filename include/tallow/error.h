/* Errors. Each thread keeps its latest failure; a success does not clear it. */
#ifndef TALLOW_ERROR_H
#define TALLOW_ERROR_H

#include <tallow/types.h>

typedef struct tl_error tl_error;

/** This thread's latest failure, or NULL. Borrowed until the next; tl_retain() keeps it. */
TL_API tl_error *tl_last_error(void);

/** The kind of this thread's latest failure; TL_OK if there is none. */
TL_API tl_status tl_last_status(void);

/** Forgets this thread's failure. */
TL_API void tl_clear_error(void);

/** Makes `error`, which may come from another thread, this thread's failure. Returns its kind. */
TL_API tl_status tl_restore_error(tl_error *error);

/** Fails from a callback. `cause` is an earlier error or NULL, and `payload` reaches whoever
 * handles the failure. Returns `kind`. */
TL_API tl_status tl_raise(tl_status kind, tl_error *cause, tl_payload payload, const char *format,
                          ...) __attribute__((format(printf, 4, 5)));

TL_API tl_status tl_error_kind(const tl_error *error);

/** One line: the operator, the values it received and the rule they break. */
TL_API const char *tl_error_message(const tl_error *error);

/** The operator that failed, or "". */
TL_API const char *tl_error_operator(const tl_error *error);

/** The error that led to this one, or NULL. Borrowed from `error`. */
TL_API tl_error *tl_error_cause(const tl_error *error);

/** The payload given to tl_raise(). Borrowed from `error`. */
TL_API tl_payload tl_error_payload(const tl_error *error);

/** The `errno` behind a TL_ERR_IO failure, else 0. */
TL_API int tl_error_errno(const tl_error *error);

/** Notes say where a failure happened, as in which node of a backward pass. Oldest first. */
TL_API int tl_error_note_count(const tl_error *error);
TL_API const char *tl_error_note(const tl_error *error, int index);

/** Everything known, ready to print: message, calling line, notes and causes. The text belongs
 * to the innermost scope. Never NULL. */
TL_API const char *tl_error_report(const tl_error *error);

#endif
