/* Errors become exceptions, and exceptions cross the core inside errors. */
#ifndef TALLOW_EXT_ERRORS_H
#define TALLOW_EXT_ERRORS_H

#include "payloads.h"

/* The exception for `error`: the very object, if Python raised it. It gains the error's notes. */
PyObject *exception_for(const tl_error *error);

/* Raises this thread's error, and clears it. Returns NULL. */
PyObject *raise_error(void) __attribute__((cold));

/* The reverse: makes the pending exception this thread's error. */
tl_status fail_with_exception(void);

/* None, or the error raised. */
static inline PyObject *wrap_status(tl_status status)
{
    return status ? raise_error() : Py_NewRef(Py_None);
}

/* For a call that has no value to signal failure with, and before which the error was cleared. */
static inline PyObject *unless_failed(PyObject *result)
{
    if (!tl_last_error())
        return result;
    Py_XDECREF(result);
    return raise_error();
}

/* Text from the core, which may quote names that are not UTF-8. NULL raises the error. */
PyObject *wrap_text(const char *text);

#endif
