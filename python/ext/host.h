/* The core's view of the interpreter: its lock, the running line, and objects kept as payloads. */
#ifndef TALLOW_EXT_HOST_H
#define TALLOW_EXT_HOST_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdatomic.h>

#include <tallow/host.h>
#include <tallow/tallow.h>

#define AS_METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* Frames whose file name starts with `package_folder` are never a call site. */
void install_host(PyObject *package_folder);

/* For measuring what call sites cost. Without them every place is unknown. */
extern bool keeps_call_sites;

/* Takes the caller's reference to `object`. The payload may be destroyed on any thread. */
tl_payload payload_of(PyObject *object);

/* Borrowed; NULL if the payload is not a Python object. */
PyObject *object_in(tl_payload payload);

/* Drops the references that threads without the GIL have given up. */
void drain_releases(void);

/* Backward passes that run without the GIL. Changed only with it held. */
extern int background_passes;

/* Whether the collector may treat what lies behind `handle` as owned by the caller alone. The
 * answer must not change during a collection, which a background pass could not promise. */
static inline bool is_sole_owner(const void *handle)
{
    return background_passes == 0 && !tl_is_shared(handle);
}

/* For tp_traverse: visits the Python objects that only `handle` keeps alive. */
int traverse_handle(void *handle, visitproc visit, void *context);

/* Calls a function of the package. `format` is Py_BuildValue's, for a tuple. */
PyObject *call_package(const char *module, const char *name, const char *format, ...);

#endif
