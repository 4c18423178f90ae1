/* tensor() for what it is mostly given: plain numbers, in plain lists and tuples. Whatever else
 * there is, mistakes included, is left to tallow/_creation.py. No Python code runs in here, so the
 * lists cannot change between the two walks. */
#include "tensor_object.h"
#include "values.h"

enum { HAS_BOOL = 1, HAS_INT = 2, HAS_FLOAT = 4 };

typedef struct {
    int ndim;
    int64_t shape[TL_MAX_DIMS];
    unsigned kinds;
    tl_dtype dtype;
    void *values; /* NULL while only looking */
    int64_t count;
} number_walk;

static bool is_plain_sequence(PyObject *object)
{
    return PyList_CheckExact(object) || PyTuple_CheckExact(object);
}

static void store(number_walk *walk, double real, int64_t integer)
{
    int64_t at = walk->count++;
    switch (walk->dtype) {
    case TL_F32: ((float *)walk->values)[at] = (float)real; break;
    case TL_F64: ((double *)walk->values)[at] = real; break;
    case TL_I64: ((int64_t *)walk->values)[at] = integer; break;
    default: ((uint8_t *)walk->values)[at] = real != 0; break;
    }
}

static bool visit_number(number_walk *walk, PyObject *object)
{
    bool is_float = PyFloat_CheckExact(object);
    if (!is_float && !PyLong_CheckExact(object) && !PyBool_Check(object))
        return false;
    int overflow = 0;
    int64_t integer = is_float ? 0 : PyLong_AsLongLongAndOverflow(object, &overflow);
    walk->kinds |= is_float ? HAS_FLOAT : PyBool_Check(object) ? HAS_BOOL : HAS_INT;
    if (walk->values)
        store(walk, is_float ? PyFloat_AS_DOUBLE(object) : (double)integer, integer);
    return !overflow;
}

static bool visit(number_walk *walk, PyObject *object, int dim)
{
    if (dim == walk->ndim)
        return visit_number(walk, object);
    bool fits = is_plain_sequence(object) && Py_SIZE(object) == walk->shape[dim];
    for (Py_ssize_t i = 0; fits && i < Py_SIZE(object); i++)
        fits = visit(walk, PySequence_Fast_ITEMS(object)[i], dim + 1);
    return fits;
}

/* Finds the shape and the dtype. False if the data is not plain, or needs checks of its range. */
static bool infer_shape_and_dtype(number_walk *walk, PyObject *data, PyObject *dtype)
{
    PyObject *first = data;
    for (; first && is_plain_sequence(first) && walk->ndim < TL_MAX_DIMS; walk->ndim++) {
        walk->shape[walk->ndim] = Py_SIZE(first);
        first = Py_SIZE(first) ? PySequence_Fast_ITEMS(first)[0] : NULL;
    }
    if (!visit(walk, data, 0))
        return false;
    bool is_real = !walk->kinds || walk->kinds & HAS_FLOAT;
    walk->dtype = dtype != Py_None        ? dtype_in(dtype)
                  : is_real               ? tl_default_dtype()
                  : walk->kinds & HAS_INT ? TL_I64
                                          : TL_BOOL;
    return walk->dtype == TL_F32 || walk->dtype == TL_F64 || walk->dtype == TL_BOOL ||
           (walk->dtype == TL_I64 && !is_real);
}

PyObject *tensor_from_numbers(PyObject *unused, PyObject *const *args, Py_ssize_t count)
{
    if (count != 2)
        return PyErr_Format(PyExc_TypeError, "_from_numbers: takes the data and a dtype");
    number_walk walk = {0};
    if (!infer_shape_and_dtype(&walk, args[0], args[1]))
        Py_RETURN_NONE;
    IN_SCOPE();
    tl_tensor *tensor =
        tl_empty((tl_ints){walk.shape, walk.ndim}, &(tl_tensor_options){.dtype = walk.dtype});
    walk.values = tl_data_to_fill(tensor);
    if (tensor)
        visit(&walk, args[0], 0);
    return wrap_tensor(tensor);
}
