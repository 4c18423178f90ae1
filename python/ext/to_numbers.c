/* tolist(). It reads a dense copy, which no finalizer that runs meanwhile can change. */
#include "errors.h"
#include "tensor_object.h"
#include "trace.h"

typedef struct {
    tl_ints shape;
    tl_dtype dtype;
    const int64_t *next; /* every dtype here has that size, and bools are held as int64 */
} number_walk;

static PyObject *next_number(number_walk *walk)
{
    const void *element = walk->next++;
    switch (walk->dtype) {
    case TL_F64: return PyFloat_FromDouble(*(const double *)element);
    case TL_U64: return PyLong_FromUnsignedLongLong(*(const uint64_t *)element);
    case TL_BOOL: return PyBool_FromLong(*(const int64_t *)element != 0);
    default: return PyLong_FromLongLong(*(const int64_t *)element);
    }
}

static PyObject *next_list(number_walk *walk, int dim)
{
    PyObject *list = PyList_New(walk->shape.values[dim]);
    for (int64_t i = 0; list && i < walk->shape.values[dim]; i++) {
        PyObject *item = dim + 1 < walk->shape.count ? next_list(walk, dim + 1) : next_number(walk);
        if (item)
            PyList_SET_ITEM(list, i, item);
        else
            Py_CLEAR(list);
    }
    return list;
}

PyObject *tensor_to_numbers(PyObject *unused, PyObject *object)
{
    if (!is_tensor(object))
        return PyErr_Format(PyExc_TypeError, "_to_numbers: takes a tensor");
    if (!trace_read(object))
        return NULL;
    IN_SCOPE();
    tl_tensor *tensor = tensor_in(object);
    tl_dtype dtype = tl_is_floating_point(tensor) ? TL_F64 : tl_dtype_of(tensor);
    tl_tensor_options options = {.dtype = dtype == TL_F64 || dtype == TL_U64 ? dtype : TL_I64,
                                 .device = tl_device_named("cpu")};
    tl_tensor *copy = tl_copy_(tl_empty(tl_shape(tensor), &options), tl_detach(tensor), false);
    number_walk walk = {tl_shape(copy), dtype, tl_data_to_read(copy)};
    if (!copy || (!walk.next && tl_numel(copy) > 0))
        return raise_error();
    return walk.shape.count ? next_list(&walk, 0) : next_number(&walk);
}
