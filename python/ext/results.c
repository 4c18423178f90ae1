#include "results.h"

#include "complex_tensors.h"
#include "generated.h"
#include "trace.h"

static PyTypeObject *class_of(result_type *type)
{
    if (!type->class)
        type->class = PyStructSequence_NewType(&type->description);
    return type->class;
}

PyObject *wrap_named(result_type *type, tl_tensors tensors)
{
    if (tensors.count < 0)
        return raise_error();
    PyObject *tuple = class_of(type) ? PyStructSequence_New(type->class) : NULL;
    return filled_with_tensors(tuple, tensors.items, tensors.count);
}

PyObject *wrap_selection(result_type *type, tl_selection selection)
{
    return wrap_named(type, TL_TENSORS(selection.values, selection.indices));
}

PyObject *pinned_if(bool is_asked, PyObject *tensor)
{
    if (!is_asked || !tensor)
        return tensor;
    PyObject *pinned = call_package("tallow._tensor.basics", "pinned_leaf", "(O)", tensor);
    Py_DECREF(tensor);
    return pinned;
}

/* `out` as a tuple with a tensor for each result. */
static PyObject *targets_in(const char *name, PyObject *result, PyObject *out)
{
    if (!PyTuple_Check(result))
        return is_tensor(out)
                   ? PyTuple_Pack(1, out)
                   : PyErr_Format(PyExc_TypeError, "%s: out must be a Tensor, but got %s", name,
                                  Py_TYPE(out)->tp_name);
    bool fits = (PyTuple_Check(out) || PyList_Check(out)) && Py_SIZE(out) == Py_SIZE(result);
    for (Py_ssize_t i = 0; fits && i < Py_SIZE(out); i++)
        fits = is_tensor(PySequence_Fast_ITEMS(out)[i]);
    return fits ? PySequence_Tuple(out)
                : PyErr_Format(PyExc_TypeError, "%s: out must be a tuple of %zd Tensors", name,
                               Py_SIZE(result));
}

static tl_tensors tensors_in(call_state *call, PyObject *const *items, Py_ssize_t count)
{
    tl_tensor **tensors = call_allocate(call, (size_t)count * sizeof(tl_tensor *));
    for (Py_ssize_t i = 0; tensors && i < count; i++)
        tensors[i] = is_tensor(items[i]) ? tensor_in(items[i]) : TL_NONE;
    return (tl_tensors){tensors, (int)count};
}

static PyObject *write_to_targets(const char *name, PyObject *result, PyObject *targets)
{
    IN_CALL();
    bool is_tuple = PyTuple_Check(result);
    Py_ssize_t count = Py_SIZE(targets);
    tl_tensors from = tensors_in(&call, is_tuple ? PySequence_Fast_ITEMS(result) : &result, count);
    tl_tensors to = tensors_in(&call, PySequence_Fast_ITEMS(targets), count);
    if (!from.items || !to.items)
        return NULL;
    if (tl_write_results(name, to, from))
        return raise_error();
    return is_tuple ? PyObject_CallOneArg((PyObject *)Py_TYPE(result), targets)
                    : Py_NewRef(PyTuple_GET_ITEM(targets, 0));
}

PyObject *write_out(const char *name, PyObject *result, PyObject *out)
{
    if (!result || out == Py_None)
        return result;
    if ((holds_complex(result) || holds_complex(out)) && !takes_pairs)
        return call_package("tallow._complex.conversion", "write_out", "(sNO)", name, result, out);
    PyObject *targets = targets_in(name, result, out);
    PyObject *written = targets ? write_to_targets(name, result, targets) : NULL;
    Py_XDECREF(targets);
    Py_DECREF(result);
    return written;
}

static PyObject *write_out_from_python(PyObject *module, PyObject *args)
{
    const char *name;
    PyObject *result, *out;
    if (!PyArg_ParseTuple(args, "sOO", &name, &result, &out))
        return NULL;
    return out != Py_None && is_traced() ? call_tracer("on_out", "(sOO)", name, result, out)
                                         : write_out(name, Py_NewRef(result), out);
}

#define RESULT_TYPE(name, ...)                                                                   \
    {                                                                                            \
        {                                                                                        \
            "tallow.return_types." name, "A result with named fields.",                          \
                (PyStructSequence_Field[]){__VA_ARGS__, {NULL}},                                 \
                sizeof((PyStructSequence_Field[]){__VA_ARGS__}) / sizeof(PyStructSequence_Field) \
        }                                                                                        \
    }

/* Those of the functions that are written in Python. */
static result_type python_result_types[] = {
    RESULT_TYPE("linalg_cholesky_ex", {"L"}, {"info"}),
    RESULT_TYPE("linalg_eig", {"eigenvalues"}, {"eigenvectors"}),
    RESULT_TYPE("linalg_eigh", {"eigenvalues"}, {"eigenvectors"}),
    RESULT_TYPE("linalg_inv_ex", {"inverse"}, {"info"}),
    RESULT_TYPE("linalg_lu", {"P"}, {"L"}, {"U"}),
    RESULT_TYPE("linalg_lu_factor", {"LU"}, {"pivots"}),
    RESULT_TYPE("linalg_lu_factor_ex", {"LU"}, {"pivots"}, {"info"}),
    RESULT_TYPE("mode", {"values"}, {"indices"}),
    RESULT_TYPE("linalg_solve_ex", {"result"}, {"info"}),
    RESULT_TYPE("linalg_svd", {"U"}, {"S"}, {"Vh"}),
    RESULT_TYPE("lu_unpack", {"P"}, {"L"}, {"U"}),
    RESULT_TYPE("svd", {"U"}, {"S"}, {"V"}),
    RESULT_TYPE("triangular_solve", {"solution"}, {"cloned_coefficient"}),
};

static void append_class(PyObject **classes, result_type *type)
{
    if (*classes && (!class_of(type) || PyList_Append(*classes, (PyObject *)type->class)))
        Py_CLEAR(*classes);
}

static PyObject *result_classes(PyObject *module, PyObject *unused)
{
    PyObject *classes = PyList_New(0);
    for (result_type *const *type = generated_result_types; *type; type++)
        append_class(&classes, *type);
    for (size_t i = 0; i < Py_ARRAY_LENGTH(python_result_types); i++)
        append_class(&classes, &python_result_types[i]);
    return classes;
}

int add_result_functions(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"_write_out", write_out_from_python, METH_VARARGS,
         "Given an operator's name, its result and its `out`, gives what it should return."},
        {"_result_classes", result_classes, METH_NOARGS},
        {NULL},
    };
    return PyModule_AddFunctions(module, functions);
}
