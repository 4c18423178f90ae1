#include "profiler.h"

#include "tensor_object.h"

bool calls_are_watched;

/* A dict from the id of a call to the shapes of its arguments, or NULL if those are not wanted. */
static PyObject *shapes_by_call;

static PyObject *shape_list(const tl_tensor *tensor)
{
    tl_ints shape = tensor == TL_NONE ? TL_NO_INTS : tl_shape(tensor);
    PyObject *list = PyList_New(shape.count);
    for (int i = 0; list && i < shape.count; i++) {
        PyObject *size = PyLong_FromLongLong(shape.values[i]);
        if (!size || PyList_SetItem(list, i, size))
            Py_CLEAR(list);
    }
    return list;
}

/* Takes the reference to `item`, and on failure that to `list`. */
static PyObject *with_item(PyObject *list, PyObject *item)
{
    if (!item || PyList_Append(list, item))
        Py_CLEAR(list);
    Py_XDECREF(item);
    return list;
}

/* Empty for anything but tensors. */
static PyObject *argument_shape(argument_kind kind, const argument *value)
{
    if (kind == KIND_TENSOR || kind == KIND_OPERAND)
        return shape_list(value->tensor);
    PyObject *list = PyList_New(0);
    for (int i = 0; list && kind == KIND_TENSORS && i < value->tensors.count; i++)
        list = with_item(list, shape_list(value->tensors.items[i]));
    return list;
}

int begin_profiled_call(tl_profile_span *span, const parameter *parameters, const argument *values)
{
    PyObject *table = Py_XNewRef(shapes_by_call), *shapes = table ? PyList_New(0) : NULL;
    for (int i = 0; shapes && parameters[i].name; i++)
        shapes = with_item(shapes, argument_shape(parameters[i].kind, &values[i]));
    *span = tl_span_begin();
    if (!table)
        return 0;
    PyObject *id = shapes ? PyLong_FromLongLong(span->id) : NULL;
    int failed = !id || (span->id && PyDict_SetItem(table, id, shapes));
    Py_XDECREF(id);
    Py_XDECREF(shapes);
    Py_DECREF(table);
    return failed;
}

PyObject *end_profiled_call(const tl_profile_span *span, const char *name, PyObject *result)
{
    PyObject *first = result && PyTuple_Check(result) && PyTuple_GET_SIZE(result) > 0
                          ? PyTuple_GET_ITEM(result, 0)
                          : result;
    /* Questions such as size() are left out. */
    tl_span_end(span, name, first && is_tensor(first));
    return result;
}

static PyObject *profile_calls(PyObject *module, PyObject *args)
{
    int is_on;
    PyObject *table;
    if (!PyArg_ParseTuple(args, "pO", &is_on, &table))
        return NULL;
    calls_are_watched = is_on;
    Py_XSETREF(shapes_by_call, PyDict_Check(table) ? Py_NewRef(table) : NULL);
    Py_RETURN_NONE;
}

int add_profiler_functions(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"_profile_calls", profile_calls, METH_VARARGS,
         "Takes whether to record calls, and a dict for their arguments' shapes or None."},
        {NULL},
    };
    return PyModule_AddFunctions(module, functions);
}
