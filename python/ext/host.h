/* The core's view of the interpreter: the GIL, signals, warnings and the current line. */
#ifndef TALLOW_EXT_HOST_H
#define TALLOW_EXT_HOST_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <tallow/host.h>
#include <tallow/tallow.h>

#if PY_VERSION_HEX < 0x030D0000
#define Py_IsFinalizing _Py_IsFinalizing
#define PyThreadState_GetUnchecked _PyThreadState_UncheckedGet
#endif

/* PyGILState_Check() will not do: it answers yes for every thread once a subinterpreter has
 * existed, or the interpreter has shut down. */
static inline bool holds_gil(void)
{
    if (Py_IsFinalizing())
        return false;
    PyThreadState *current = PyThreadState_GetUnchecked();
#if PY_VERSION_HEX < 0x030C0000
    /* Before 3.12 that is the state of whichever thread has the GIL. */
    return current && current == PyGILState_GetThisThreadState();
#else
    return current != NULL;
#endif
}

#define AS_METHOD(function) ((PyCFunction)(void (*)(void))(function))

static inline void close_scope(const tl_scope *scope)
{
    tl_scope_close(*scope);
}

/* Until the enclosing block ends, a scope is open and owns the core's results. */
#define IN_SCOPE() tl_scope scope __attribute__((cleanup(close_scope), unused)) = tl_scope_open()

/* Frames whose file name starts with `package_folder` are never a call site. */
int install_host(PyObject *package_folder);

/* For measuring what call sites cost. Without them every place is unknown. */
extern bool keeps_call_sites;

/* Calls a function of the package. `format` is Py_BuildValue's, for a tuple. */
PyObject *call_package(const char *module, const char *name, const char *format, ...);

#endif
