/* tallow.Size: a tuple of integers that slicing, adding and repeating keep a Size. */
#include "trace.h"
#include "values.h"

static PyTypeObject size_class;

static PyObject *size_new(PyTypeObject *class, PyObject *args, PyObject *keywords)
{
    PyObject *size = PyTuple_Type.tp_new(class, args, keywords);
    for (Py_ssize_t i = 0; size && i < Py_SIZE(size); i++) {
        PyObject **item = &PySequence_Fast_ITEMS(size)[i];
        /* A traced size, which only claims to be an int, stays as it is. */
        if (tracer && !PyLong_Check(*item) &&
            PyObject_IsInstance(*item, (PyObject *)&PyLong_Type) == 1)
            continue;
        Py_SETREF(*item, PyErr_Occurred() ? NULL : PyNumber_Index(*item));
        if (!*item)
            Py_CLEAR(size);
    }
    return size;
}

/* Takes the reference to `tuple`, which may be NULL. */
static PyObject *as_size(PyObject *tuple)
{
    return PyObject_CallFunction((PyObject *)&size_class, "(N)", tuple);
}

static PyObject *size_subscript(PyObject *self, PyObject *key)
{
    PyObject *found = PyTuple_Type.tp_as_mapping->mp_subscript(self, key);
    return PySlice_Check(key) ? as_size(found) : found;
}

static PyObject *size_concat(PyObject *self, PyObject *other)
{
    return as_size(PyTuple_Type.tp_as_sequence->sq_concat(self, other));
}

/* Makes tuple + Size a Size too. */
static PyObject *size_add(PyObject *left, PyObject *right)
{
    return PyTuple_Check(left) && PyTuple_Check(right) ? size_concat(left, right)
                                                       : Py_NewRef(Py_NotImplemented);
}

static PyObject *size_repeat(PyObject *self, Py_ssize_t count)
{
    return as_size(PyTuple_Type.tp_as_sequence->sq_repeat(self, count));
}

static PyObject *size_repr(PyObject *self)
{
    return call_package("tallow._printing", "describe_size", "(O)", self);
}

static PyObject *size_numel(PyObject *self, PyObject *unused)
{
    PyObject *product = PyLong_FromLong(1);
    for (Py_ssize_t i = 0; product && i < Py_SIZE(self); i++)
        Py_SETREF(product, PyNumber_Multiply(product, PyTuple_GET_ITEM(self, i)));
    return product;
}

static PyTypeObject size_class = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "tallow.Size",
    .tp_doc = "A shape: a tuple of integers.",
    .tp_base = &PyTuple_Type,
    .tp_new = size_new,
    .tp_repr = size_repr,
    .tp_as_number = &(PyNumberMethods){.nb_add = size_add},
    .tp_as_mapping = &(PyMappingMethods){.mp_subscript = size_subscript},
    .tp_as_sequence = &(PySequenceMethods){.sq_concat = size_concat, .sq_repeat = size_repeat},
    .tp_methods = (PyMethodDef[]){{"numel", size_numel, METH_NOARGS, "The product."}, {NULL}},
};

int add_size_class(PyObject *module)
{
    return PyModule_AddType(module, &size_class);
}

/* Takes the reference to `tuple`, which may be NULL. */
static PyObject *filled(PyObject *tuple, tl_ints ints)
{
    for (int i = 0; tuple && i < ints.count; i++) {
        PyObject *item = PyLong_FromLongLong(ints.values[i]);
        if (item)
            PyTuple_SET_ITEM(tuple, i, item);
        else
            Py_CLEAR(tuple);
    }
    return tuple;
}

PyObject *wrap_ints(tl_ints ints)
{
    return filled(PyTuple_New(ints.count), ints);
}

PyObject *wrap_size(tl_ints ints)
{
    PyObject *size = size_class.tp_alloc(&size_class, ints.count);
#if PY_VERSION_HEX >= 0x030E0000
    if (size) /* a tuple caches its hash, and tp_alloc's zero would pass for one */
        ((PyTupleObject *)size)->ob_hash = -1;
#endif
    return filled(size, ints);
}
