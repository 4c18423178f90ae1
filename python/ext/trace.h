/* Handing calls to the tracer, which is tallow._capture. */
#ifndef TALLOW_EXT_TRACE_H
#define TALLOW_EXT_TRACE_H

#include "host.h"

/* Set while a trace is being made. It sees every thread. */
extern PyObject *tracer;

bool is_tracer_paused(void);

/* Whether this call is an outermost one in a trace. */
static inline bool is_traced(void)
{
    return __builtin_expect(tracer != NULL, 0) && !is_tracer_paused();
}

/* For this thread. Returns the previous state. */
bool pause_tracer(bool is_paused);

/* Calls a method of the tracer, which is paused meanwhile. `format` is for a tuple. */
PyObject *call_tracer(const char *method, const char *format, ...) __attribute__((cold));

/* These do nothing outside a trace, and return false if the tracer raised an exception. */

/* The tensor's memory is about to be read or lent. */
bool trace_read(PyObject *tensor);

/* Python is about to get the tensor's dtype. */
bool trace_dtype(PyObject *tensor);

/* Something is about to be computed that a trace cannot hold. */
bool trace_refuse(const char *what);

/* Takes and returns `alias`, a new object that shows just what `source` does. It may be NULL. */
PyObject *trace_alias(PyObject *alias, PyObject *source, bool is_detached);

int add_trace_functions(PyObject *module);

#endif
