/* Errors. Each thread keeps its latest failure; a success does not clear it. */
#ifndef TALLOW_ERROR_H
#define TALLOW_ERROR_H

#include <tallow/types.h>

/** A failure and what is known about it. A reference-counted handle. */
typedef struct tl_error tl_error;

/** This thread's latest failure, or NULL. Borrowed until the next; tl_retain() keeps it. */
TL_API tl_error *tl_last_error(void);

/** The kind of this thread's latest failure; TL_OK if there is none. */
TL_API tl_status tl_last_status(void);

/** Forgets this thread's failure. */
TL_API void tl_clear_error(void);

/** Makes `error`, which may come from another thread, this thread's failure. Returns its kind. */
TL_API tl_status tl_restore_error(tl_error *error);

/** Fails from a callback or a function of your own, with a message as for printf(). Returns `kind`,
 * or TL_ERR_CALLBACK in place of TL_OK. */
TL_API tl_status tl_raise(tl_status kind, const char *format, ...)
    __attribute__((__format__(__printf__, 2, 3)));

/** The same with more: `cause` is an earlier error or NULL, and `payload` reaches whoever handles
 * the failure. */
TL_API tl_status tl_raise_from(tl_status kind, tl_error *cause, tl_payload payload,
                               const char *format, ...)
    __attribute__((__format__(__printf__, 4, 5)));

/** Fails with TL_ERR_IO, as in "cannot open 'x': Permission denied" for the action "open". */
TL_API tl_status tl_raise_errno(int error_number, const char *action, const char *path);

/** What sort of failure it is; TL_OK for NULL. */
TL_API tl_status tl_error_kind(const tl_error *error);

/** One line: the operator, the values it received and the rule they break. The words may change
 * from release to release. Borrowed from `error`, as are the other texts. */
TL_API const char *tl_error_message(const tl_error *error);

/** The operator that failed, or "". */
TL_API const char *tl_error_operator(const tl_error *error);

/** The error that led to this one, or NULL. Borrowed from `error`. */
TL_API tl_error *tl_error_cause(const tl_error *error);

/** The payload given to tl_raise_from(). Borrowed from `error`. */
TL_API tl_payload tl_error_payload(const tl_error *error);

/** The `errno` behind a TL_ERR_IO failure, else 0. */
TL_API int tl_error_errno(const tl_error *error);

/** Notes say where a failure happened, as in which node of a backward pass. Oldest first. */
TL_API int tl_error_note_count(const tl_error *error);
TL_API const char *tl_error_note(const tl_error *error, int index);

/** Everything known, ready to print: message, calling line, notes and causes. The text belongs
 * to the innermost scope. Never NULL. */
TL_API const char *tl_error_report(const tl_error *error);

/** Gets each warning, such as that an operator ran on the CPU because its device lacks a kernel, on
 * the thread that met it. A failure that it returns, from tl_raise(), fails the operator. */
typedef tl_status tl_warning_handler(const char *message, void *data);

/** Sets the handler for the whole process, while no other thread is inside tallow. With NULL, as at
 * first, warnings are dropped. */
TL_API void tl_set_warning_handler(tl_warning_handler *handler, void *data);

#endif
