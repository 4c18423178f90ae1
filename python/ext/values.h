/* Dtypes, devices, sizes and the like. All but Size are written in Python, in tallow._types. */
#ifndef TALLOW_EXT_VALUES_H
#define TALLOW_EXT_VALUES_H

#include "host.h"

int load_value_types(void);
int add_size_class(PyObject *module);

/* These give zero, or false, for any other object. */
tl_dtype dtype_in(PyObject *object);
bool format_in(PyObject *object, tl_memory_format *format);
bool is_strided(PyObject *object);
bool is_device(PyObject *object);
tl_generator *generator_in(PyObject *object);

/* For a device or its name. NULL with an exception if there is no such device. */
const tl_device *device_for(PyObject *object);

/* For a function that makes a tensor from no other: `given`, or if NULL this thread's default. */
const tl_device *or_default_device(const tl_device *given);

/* These take and give a name, or None for the CPU. */
PyObject *set_default_device(PyObject *module, PyObject *name);
PyObject *default_device(PyObject *module, PyObject *unused);

PyObject *wrap_dtype(tl_dtype dtype);
PyObject *wrap_device(const tl_device *device);
PyObject *wrap_ints(tl_ints ints);
PyObject *wrap_size(tl_ints ints);

/* A capsule that owns a reference to `handle`. NULL raises the error. */
PyObject *wrap_handle(void *handle, const char *kind);

/* Gives the capsule that a tallow.Generator keeps as `_handle`. */
PyObject *wrap_generator(tl_generator *generator);

#endif
