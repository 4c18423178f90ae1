/* __torch_function__, by which the class of an argument takes a call over. */
#ifndef TALLOW_EXT_OVERRIDES_H
#define TALLOW_EXT_OVERRIDES_H

#include "arguments.h"

/* Whether the class of an argument, or of an item in a list or tuple, does so and may do so now. */
bool is_overridden(const given *in);

/* These hand over a call of the Tensor method `name`, or of `callable`. */
PyObject *dispatch_method(const char *name, const given *in);
PyObject *dispatch_function(PyObject *callable, const given *in);

int add_overrides(PyObject *module);

/* Whether the object's class takes calls over. */
bool has_torch_function(PyObject *object);

#endif
