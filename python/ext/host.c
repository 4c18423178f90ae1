#include "host.h"

#include "errors.h"
#include "sites.h"

/* A backward pass over small tensors would otherwise never let another thread run. */
enum { NODES_BETWEEN_YIELDS = 4096 };

bool keeps_call_sites = true;

static PyObject *package_prefix;

PyObject *call_package(const char *module, const char *name, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    PyObject *arguments = Py_VaBuildValue(format, values);
    va_end(values);
    PyObject *imported = arguments ? PyImport_ImportModule(module) : NULL;
    PyObject *function = imported ? PyObject_GetAttrString(imported, name) : NULL;
    PyObject *result = function ? PyObject_Call(function, arguments, NULL) : NULL;
    Py_XDECREF(function);
    Py_XDECREF(imported);
    Py_XDECREF(arguments);
    return result;
}

static bool is_in_package(const PyCodeObject *code)
{
    PyObject *file = code->co_filename;
    Py_ssize_t length = PyUnicode_GET_LENGTH(package_prefix);
    if (PyUnicode_KIND(file) != PyUnicode_KIND(package_prefix))
        return PyUnicode_Tailmatch(file, package_prefix, 0, length, -1) == 1;
    return PyUnicode_GET_LENGTH(file) > length &&
           memcmp(PyUnicode_DATA(file), PyUnicode_DATA(package_prefix),
                  (size_t)length * PyUnicode_KIND(file)) == 0;
}

static tl_site current_site(void)
{
    if (!keeps_call_sites)
        return UNKNOWN_SITE;
    if (!holds_gil())
        return 0;
    /* Asking for a frame may allocate it, and the core is in no state to run finalizers. */
    bool was_collecting = PyGC_Disable();
    tl_site site = 0;
    PyFrameObject *frame = (PyFrameObject *)Py_XNewRef(PyEval_GetFrame());
    while (frame) {
        PyCodeObject *code = PyFrame_GetCode(frame);
        PyFrameObject *caller = NULL;
        if (is_in_package(code))
            caller = PyFrame_GetBack(frame);
        else
            site = site_at(code, PyFrame_GetLasti(frame));
        Py_DECREF(code);
        Py_DECREF(frame);
        frame = caller;
    }
    if (was_collecting)
        PyGC_Enable();
    return site;
}

static void *suspend(void)
{
    return holds_gil() ? PyEval_SaveThread() : NULL;
}

static void resume(void *token)
{
    if (token)
        PyEval_RestoreThread(token);
}

static tl_status poll_interpreter(void)
{
    static unsigned polls;
    if (!holds_gil())
        return TL_OK;
    if (++polls % NODES_BETWEEN_YIELDS == 0)
        resume(suspend());
    return PyErr_CheckSignals() ? fail_with_exception() : TL_OK;
}

static tl_status warn(const char *message, void *data)
{
    if (!holds_gil())
        return TL_OK;
    /* The warning points at the user's line, past the package's own frames. */
    Py_ssize_t level = 1;
    for (PyFrameObject *frame = (PyFrameObject *)Py_XNewRef(PyEval_GetFrame()); frame;) {
        PyCodeObject *code = PyFrame_GetCode(frame);
        PyFrameObject *caller = is_in_package(code) ? PyFrame_GetBack(frame) : NULL;
        level += caller != NULL;
        Py_DECREF(code);
        Py_SETREF(frame, caller);
    }
    return PyErr_WarnEx(PyExc_UserWarning, message, level) ? fail_with_exception() : TL_OK;
}

int install_host(PyObject *package_folder)
{
    if (prepare_sites())
        return -1;
    package_prefix = Py_NewRef(package_folder);
    tl_set_host(&(tl_host){current_site, suspend, resume, poll_interpreter, describe_site});
    tl_set_warning_handler(warn, NULL);
    return 0;
}
