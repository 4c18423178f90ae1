/* What the hooks, custom functions and backward passes share. */
#include "autograd.h"
#include "complex_tensors.h"
#include "errors.h"
#include "tensor_object.h"

int parse_tensor(PyObject *object, void *tensor)
{
    if (!is_tensor(object)) {
        PyErr_Format(PyExc_TypeError, "expected a Tensor, but got %s", Py_TYPE(object)->tp_name);
        return false;
    }
    if (is_marked_complex(object))
        return refuse_complex("this argument") != NULL;
    *(tl_tensor **)tensor = tensor_in(object);
    return true;
}

tl_status status_from_callback(PyObject *result)
{
    Py_XDECREF(result);
    return result ? TL_OK : fail_with_exception();
}

static tl_tensor *borrow_result(PyObject *object, const char *source)
{
    if (object == Py_None)
        return TL_NONE;
    if (is_tensor(object) && !is_marked_complex(object))
        return tl_scope_return(tl_scope_open(), tensor_in(object));
    if (is_tensor(object))
        PyErr_Format(PyExc_RuntimeError, "%s gave a complex gradient for a real tensor", source);
    else
        PyErr_Format(PyExc_TypeError, "%s must give a Tensor or None, but gave %s", source,
                     Py_TYPE(object)->tp_name);
    fail_with_exception();
    return NULL;
}

tl_tensor *tensor_from_callback(PyObject *result, const char *source)
{
    if (!result) {
        fail_with_exception();
        return NULL;
    }
    tl_tensor *tensor = borrow_result(result, source);
    Py_DECREF(result);
    return tensor;
}

tl_status tensors_from_callback(PyObject *result, const char *source, tl_tensor **items, int count)
{
    if (!result)
        return fail_with_exception();
    PyObject *tuple = PyTuple_Check(result) || PyList_Check(result)
                          ? PySequence_Tuple(result)
                          : PyErr_Format(PyExc_TypeError, "%s must give a tuple, but gave %s",
                                         source, Py_TYPE(result)->tp_name);
    Py_DECREF(result);
    if (tuple && Py_SIZE(tuple) != count) {
        PyErr_Format(PyExc_RuntimeError, "%s gave %zd gradients, but must give %d", source,
                     Py_SIZE(tuple), count);
        Py_CLEAR(tuple);
    }
    tl_status status = tuple ? TL_OK : fail_with_exception();
    for (int i = 0; !status && i < count; i++)
        if (!(items[i] = borrow_result(PyTuple_GET_ITEM(tuple, i), source)))
            status = tl_last_status();
    Py_XDECREF(tuple);
    return status;
}
