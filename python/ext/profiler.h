/* Recording the calls that Python makes, for tallow.profiler. */
#ifndef TALLOW_EXT_PROFILER_H
#define TALLOW_EXT_PROFILER_H

#include "call.h"

#include <tallow/host_profiler.h>

/* Call this before the operator runs. Returns nonzero with an exception on failure. */
int begin_profiled_call(tl_profile_span *span, const parameter *parameters, const argument *values);

/* Returns `result`, which may be NULL. */
PyObject *end_profiled_call(const tl_profile_span *span, const char *name, PyObject *result);

int add_profiler_functions(PyObject *module);

#endif
