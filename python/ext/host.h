/* The core's view of the interpreter: its lock, its signals and warnings, and the running line. */
#ifndef TALLOW_EXT_HOST_H
#define TALLOW_EXT_HOST_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <tallow/host.h>
#include <tallow/tallow.h>

#if PY_VERSION_HEX < 0x030D0000
#define Py_IsFinalizing _Py_IsFinalizing
#endif

/* PyGILState_Check() answers yes for every thread once the interpreter has shut down. */
static inline bool holds_gil(void)
{
    return !Py_IsFinalizing() && PyGILState_Check();
}

#define AS_METHOD(function) ((PyCFunction)(void (*)(void))(function))

static inline void close_scope(const tl_scope *scope)
{
    tl_scope_close(*scope);
}

/* Until the enclosing block ends, a scope is open and owns the core's results. */
#define IN_SCOPE() tl_scope scope __attribute__((cleanup(close_scope), unused)) = tl_scope_open()

/* Frames whose file name starts with `package_folder` are never a call site. */
void install_host(PyObject *package_folder);

/* For measuring what call sites cost. Without them every place is unknown. */
extern bool keeps_call_sites;

/* Calls a function of the package. `format` is Py_BuildValue's, for a tuple. */
PyObject *call_package(const char *module, const char *name, const char *format, ...);

#endif
