#include "trace.h"

#include "generated.h"

PyObject *tracer;

static _Thread_local bool is_thread_paused;

bool is_tracer_paused(void)
{
    return is_thread_paused;
}

bool pause_tracer(bool is_paused)
{
    bool was_paused = is_thread_paused;
    is_thread_paused = is_paused;
    return was_paused;
}

PyObject *call_tracer(const char *method, const char *format, ...)
{
    PyObject *callee = PyObject_GetAttrString(tracer, method);
    va_list values;
    va_start(values, format);
    PyObject *arguments = callee ? Py_VaBuildValue(format, values) : NULL;
    va_end(values);
    bool was_paused = pause_tracer(true);
    PyObject *result = arguments ? PyObject_Call(callee, arguments, NULL) : NULL;
    pause_tracer(was_paused);
    Py_XDECREF(arguments);
    Py_XDECREF(callee);
    return result;
}

static bool succeeded(PyObject *result)
{
    Py_XDECREF(result);
    return result != NULL;
}

bool trace_read(PyObject *tensor)
{
    return !is_traced() || succeeded(call_tracer("on_read", "(O)", tensor));
}

bool trace_dtype(PyObject *tensor)
{
    return !is_traced() || succeeded(call_tracer("on_dtype", "(O)", tensor));
}

bool trace_refuse(const char *what)
{
    return !is_traced() || succeeded(call_tracer("on_untraceable", "(s)", what));
}

PyObject *trace_alias(PyObject *alias, PyObject *source, bool is_detached)
{
    if (alias && is_traced() &&
        !succeeded(call_tracer("on_alias", "(OOi)", alias, source, is_detached)))
        Py_CLEAR(alias);
    return alias;
}

static PyObject *set_tracer(PyObject *module, PyObject *object)
{
    Py_XSETREF(tracer, object == Py_None ? NULL : Py_NewRef(object));
    Py_RETURN_NONE;
}

static PyObject *pause_from_python(PyObject *module, PyObject *flag)
{
    return PyBool_FromLong(pause_tracer(flag == Py_True));
}

static PyObject *active_tracer(PyObject *module, PyObject *unused)
{
    return Py_NewRef(is_traced() ? tracer : Py_None);
}

/* Takes every parameter of one overload by position, with None for a default. */
static PyObject *run_operator(PyObject *index, PyObject *const *args, Py_ssize_t count)
{
    const overload *o = &generated_operators[PyLong_AsLong(index)];
    if (is_traced())
        return call_tracer("on_operator", "(sNO)", o->description,
                           positional_tuple(&(given){NULL, args, count}), Py_None);
    IN_CALL();
    argument values[MAX_PARAMETERS];
    for (int i = 0; o->parameters[i].name; i++) {
        const parameter *p = &o->parameters[i];
        PyObject *object = i < count ? args[i] : Py_None;
        if (object == Py_None && p->flags & IS_OPTIONAL)
            values[i] = p->default_value;
        else if (!require(&call, p->kind, object, p->name, &values[i]))
            return NULL;
    }
    return o->run(values);
}

static PyObject *list_operators(PyObject *module, PyObject *unused)
{
    static PyMethodDef definition = {"operator", AS_METHOD(run_operator), METH_FASTCALL};
    PyObject *operators = PyDict_New();
    for (long i = 0; operators && generated_operators[i].run; i++) {
        PyObject *index = PyLong_FromLong(i);
        PyObject *runner = index ? PyCFunction_New(&definition, index) : NULL;
        if (!runner || PyDict_SetItemString(operators, generated_operators[i].description, runner))
            Py_CLEAR(operators);
        Py_XDECREF(runner);
        Py_XDECREF(index);
    }
    return operators;
}

int add_trace_functions(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"_set_tracer", set_tracer, METH_O},
        {"_pause_tracer", pause_from_python, METH_O, "For this thread. Gives the previous state."},
        {"_active_tracer", active_tracer, METH_NOARGS, "None if there is none, or it is paused."},
        {"_operators", list_operators, METH_NOARGS,
         "A function for each overload that takes or gives tensors, by its description."},
        {NULL},
    };
    return PyModule_AddFunctions(module, functions);
}
