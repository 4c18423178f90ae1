#include "errors.h"

#include <tallow/distributed.h>

PyObject *wrap_text(const char *text)
{
    return text ? PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace") : raise_error();
}

static PyObject *new_exception(const tl_error *error)
{
    PyObject *message = wrap_text(tl_error_message(error));
    const tl_job_failure *failure = tl_dist_failure_of(error);
    if (failure && *failure->type)
        return call_package("tallow.distributed._failures", "rebuild", "(NiNi)",
                            wrap_text(failure->type), failure->error_number, message,
                            failure->rank);
    switch (tl_error_kind(error)) {
    case TL_ERR_INDEX: return PyObject_CallFunction(PyExc_IndexError, "N", message);
    case TL_ERR_VALUE: return PyObject_CallFunction(PyExc_ValueError, "N", message);
    case TL_ERR_TYPE: return PyObject_CallFunction(PyExc_TypeError, "N", message);
    case TL_ERR_UNSUPPORTED: return PyObject_CallFunction(PyExc_NotImplementedError, "N", message);
    case TL_ERR_IO:
        return PyObject_CallFunction(PyExc_OSError, "iN", tl_error_errno(error), message);
    case TL_ERR_MEMORY: return call_package("tallow._errors", "out_of_memory", "(N)", message);
    default: return PyObject_CallFunction(PyExc_RuntimeError, "N", message);
    }
}

/* A note that cannot be added must not take the place of the exception. */
static void add_notes(PyObject *exception, const tl_error *error)
{
    for (int i = 0; i < tl_error_note_count(error); i++) {
        PyObject *note = wrap_text(tl_error_note(error, i));
        Py_XDECREF(call_package("tallow._errors", "add_note", "(ON)", exception, note));
        PyErr_Clear();
    }
}

PyObject *exception_for(const tl_error *error)
{
    PyObject *exception = Py_XNewRef(object_in(tl_error_payload(error)));
    if (!exception) {
        PyObject *cause = tl_error_cause(error) ? exception_for(tl_error_cause(error)) : NULL;
        exception = PyErr_Occurred() ? NULL : new_exception(error);
        if (!exception) {
            Py_XDECREF(cause);
            return NULL;
        }
        if (cause)
            PyException_SetCause(exception, cause);
    }
    add_notes(exception, error);
    return exception;
}

PyObject *raise_error(void)
{
    /* The thread's error would keep an exception alive, and with it every frame it passed. */
    tl_error *error = tl_retain(tl_last_error());
    tl_clear_error();
    bool is_original = object_in(tl_error_payload(error));
    PyObject *exception = exception_for(error);
    tl_release(error);
    if (!exception)
        return NULL;
    PyObject *type = (PyObject *)Py_TYPE(exception);
    if (is_original) /* keeps the context that it was raised in */
        PyErr_Restore(Py_NewRef(type), Py_NewRef(exception), PyException_GetTraceback(exception));
    else
        PyErr_SetObject(type, exception);
    Py_DECREF(exception);
    return NULL;
}

tl_status fail_with_exception(void)
{
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    PyErr_NormalizeException(&type, &exception, &traceback);
    if (traceback)
        PyException_SetTraceback(exception, traceback);
    Py_XDECREF(traceback);
    Py_XDECREF(type);
    return tl_raise_from(TL_ERR_CALLBACK, NULL, payload_of(exception), "Python raised %s",
                         Py_TYPE(exception)->tp_name);
}
