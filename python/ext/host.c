#include "host.h"

#include "errors.h"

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

static void describe_site(const void *code, int64_t offset, char *text, size_t capacity)
{
    if (Py_IsFinalizing())
        return;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    /* Reading the source runs Python code, which may call tallow and so clear its error. */
    tl_error *pending = tl_retain(tl_last_error());

    int line = PyCode_Addr2Line((PyCodeObject *)code, (int)offset);
    PyObject *description = call_package("tallow._errors", "describe_line", "(Oi)", code, line);
    if (description)
        snprintf(text, capacity, "%s", PyBytes_AS_STRING(description));
    Py_XDECREF(description);

    tl_restore_error(pending);
    tl_release(pending);
    PyErr_Restore(type, value, traceback);
    PyGILState_Release(gil);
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

/* The site keeps the code object, which holds neither a frame nor the module's globals. */
static tl_site site_in(PyFrameObject *frame, PyCodeObject *code)
{
    bool is_new;
    tl_site site = tl_site_intern(code, PyFrame_GetLasti(frame), describe_site, &is_new);
    if (is_new)
        Py_INCREF(code);
    return site;
}

static tl_site current_site(void)
{
    if (!keeps_call_sites)
        return UINT32_MAX; /* no site, and unlike zero it spares the core from finding one */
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
            site = site_in(frame, code);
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

void install_host(PyObject *package_folder)
{
    package_prefix = Py_NewRef(package_folder);
    tl_set_host(&(tl_host){current_site, suspend, resume, poll_interpreter});
    tl_set_warning_handler(warn, NULL);
}
