/* tensor[key], read and assigned. */
#include "complex_tensors.h"
#include "overrides.h"
#include "tensor_object.h"
#include "trace.h"

static bool convert_bound(PyObject *object, tl_optional_int *bound)
{
    if (object == Py_None)
        return true;
    *bound = TL_INT(PyNumber_AsSsize_t(object, NULL)); /* clamps, as slices do */
    return !PyErr_Occurred();
}

static bool convert_subscript(call_state *call, PyObject *item, tl_subscript *subscript)
{
    *subscript = (tl_subscript){0};
    if (PySlice_Check(item)) {
        const PySliceObject *slice = (PySliceObject *)item;
        return convert_bound(slice->start, &subscript->start) &&
               convert_bound(slice->stop, &subscript->stop) &&
               convert_bound(slice->step, &subscript->step);
    }
    if (item == Py_None || item == Py_Ellipsis) {
        subscript->kind = item == Py_None ? TL_SUBSCRIPT_NEW_AXIS : TL_SUBSCRIPT_ELLIPSIS;
        return true;
    }
    if (!PyLong_CheckExact(item) && !is_tensor(item))
        item = call_keep(call, call_package("tallow._creation", "as_subscript", "(O)", item));
    if (!item)
        return false;
    if (is_tensor(item)) {
        *subscript = (tl_subscript){TL_SUBSCRIPT_TENSOR, .tensor = tensor_in(item)};
        return true;
    }
    *subscript = (tl_subscript){TL_SUBSCRIPT_INTEGER, PyNumber_AsSsize_t(item, PyExc_IndexError)};
    return !PyErr_Occurred();
}

/* Older programs write x[[rows, columns]] for x[rows, columns]. A short list is read that way
 * unless all its items are numbers. */
static bool stands_for_tuple(PyObject *key)
{
    enum { MAX_ITEMS = 31 };
    for (Py_ssize_t i = 0; PyList_Check(key) && Py_SIZE(key) <= MAX_ITEMS && i < Py_SIZE(key);
         i++) {
        PyObject *item = PyList_GET_ITEM(key, i);
        if (is_tensor(item) || PySequence_Check(item) || PySlice_Check(item) || item == Py_None ||
            item == Py_Ellipsis)
            return true;
    }
    return false;
}

static const tl_subscript *convert_key(call_state *call, PyObject *key, int *count)
{
    enum { MAX_SUBSCRIPTS = 4 * TL_MAX_DIMS };
    if (stands_for_tuple(key) && !(key = call_keep(call, PyList_AsTuple(key))))
        return NULL;
    bool is_tuple = PyTuple_Check(key);
    if (is_tuple && Py_SIZE(key) > MAX_SUBSCRIPTS) {
        PyErr_Format(PyExc_IndexError, "%zd indices are too many for any tensor", Py_SIZE(key));
        return NULL;
    }
    *count = is_tuple ? (int)Py_SIZE(key) : 1;
    tl_subscript *subscripts = call_allocate(call, (size_t)*count * sizeof *subscripts);
    for (int i = 0; subscripts && i < *count; i++)
        if (!convert_subscript(call, is_tuple ? PyTuple_GET_ITEM(key, i) : key, &subscripts[i]))
            return NULL;
    return subscripts;
}

PyObject *tensor_get_item(PyObject *self, PyObject *key)
{
    given in = {self, &key, 1};
    if (is_overridden(&in))
        return dispatch_method("__getitem__", &in);
    if (is_marked_complex(self))
        return call_complex(NULL, "__getitem__", &in);
    if (is_traced())
        return call_tracer("on_index", "(OiO)", self, stands_for_tuple(key), key);
    IN_CALL();
    int count;
    const tl_subscript *subscripts = convert_key(&call, key, &count);
    return subscripts ? wrap_tensor(tl_index(tensor_in(self), subscripts, count)) : NULL;
}

static PyObject *assign(PyObject *self, PyObject *key, PyObject *object)
{
    if (is_traced())
        return call_tracer("on_assign", "(OiOO)", self, stands_for_tuple(key), key, object);
    IN_CALL();
    int count;
    const tl_subscript *subscripts = convert_key(&call, key, &count);
    argument value;
    if (!subscripts ||
        !require(&call, KIND_OPERAND, object, "the value assigned to a tensor", &value))
        return NULL;
    return wrap_tensor(tl_assign(tensor_in(self), subscripts, count, value.tensor));
}

int tensor_set_item(PyObject *self, PyObject *key, PyObject *value)
{
    if (!value) {
        PyErr_SetString(PyExc_TypeError, "the elements of a tensor cannot be deleted");
        return -1;
    }
    given in = {self, (PyObject *[]){key, value}, 2};
    PyObject *result = is_overridden(&in) ? dispatch_method("__setitem__", &in)
                       : is_marked_complex(self) || is_complex(value)
                           ? call_complex(NULL, "__setitem__", &in)
                           : assign(self, key, value);
    Py_XDECREF(result);
    return result ? 0 : -1;
}
