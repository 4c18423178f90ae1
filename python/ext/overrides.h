/* __torch_function__, by which a mode or the class of an argument overrides a call. */
#ifndef TALLOW_EXT_OVERRIDES_H
#define TALLOW_EXT_OVERRIDES_H

#include "arguments.h"

/* Usually zero, which spares a call the look at its own thread. The GIL guards it. */
extern int threads_in_function_mode;

/* Whether this thread is in a mode, or an argument or an item in a list or tuple has an override
 * that is enabled now. */
bool is_overridden(const given *in);

/* These dispatch a call of the Tensor method `name`, or of `callable`, to the overrides. */
PyObject *dispatch_method(const char *name, const given *in);
PyObject *dispatch_function(PyObject *callable, const given *in);

int add_overrides(PyObject *module);

/* Whether the object's class has an override. */
bool has_torch_function(PyObject *object);

#endif
