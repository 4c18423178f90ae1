/* tolist(). It reads a dense copy, which no finalizer that runs meanwhile can change. */
#include "errors.h"
#include "tensor_object.h"
#include "trace.h"

typedef struct {
    tl_ints shape;
    tl_dtype dtype;
    const void *elements; /* bools are held as int64 */
    int64_t next;
} number_walk;

static inline PyObject *number_at(const void *elements, tl_dtype dtype, int64_t i)
{
    switch (dtype) {
    case TL_F32: return PyFloat_FromDouble(((const float *)elements)[i]);
    case TL_F64: return PyFloat_FromDouble(((const double *)elements)[i]);
    case TL_U64: return PyLong_FromUnsignedLongLong(((const uint64_t *)elements)[i]);
    case TL_BOOL: return PyBool_FromLong(((const int64_t *)elements)[i] != 0);
    default: return PyLong_FromLongLong(((const int64_t *)elements)[i]);
    }
}

static PyObject *next_list(number_walk *walk, int dim)
{
    const number_walk start = *walk;
    int64_t length = start.shape.values[dim];
    bool is_innermost = dim + 1 == start.shape.count;
    PyObject *list = PyList_New(length);
    for (int64_t i = 0; list && i < length; i++) {
        PyObject *item = is_innermost ? number_at(start.elements, start.dtype, start.next + i)
                                      : next_list(walk, dim + 1);
        if (item)
            PyList_SET_ITEM(list, i, item);
        else
            Py_CLEAR(list);
    }
    walk->next += is_innermost ? length : 0;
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
    tl_dtype dtype = tl_dtype_of(tensor);
    bool is_real = tl_is_floating_point(tensor);
    if (is_real && dtype != TL_F64)
        dtype = TL_F32;
    tl_tensor_options options = {.dtype = is_real || dtype == TL_U64 ? dtype : TL_I64,
                                 .device = tl_device_named("cpu")};
    tl_tensor *copy = tl_copy_(tl_empty(tl_shape(tensor), &options), tl_detach(tensor), false);
    number_walk walk = {tl_shape(copy), dtype, tl_data_to_read(copy)};
    if (!copy || (!walk.elements && tl_numel(copy) > 0))
        return raise_error();
    return walk.shape.count ? next_list(&walk, 0) : number_at(walk.elements, dtype, 0);
}
