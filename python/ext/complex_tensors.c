#include "complex_tensors.h"

#include "autograd.h"
#include "errors.h"
#include "trace.h"

_Thread_local bool takes_pairs;

static PyObject *complex64, *complex128;

bool is_complex_dtype(PyObject *object)
{
    return object == complex64 || object == complex128 || object == (PyObject *)&PyComplex_Type;
}

PyObject *complex_dtype_of(PyObject *tensor)
{
    return Py_NewRef(tl_dtype_of(tensor_in(tensor)) == TL_F32 ? complex64 : complex128);
}

bool holds_complex(PyObject *object)
{
    if (PyTuple_Check(object) || PyList_Check(object))
        for (Py_ssize_t i = 0; i < Py_SIZE(object); i++)
            if (is_complex(PySequence_Fast_ITEMS(object)[i]))
                return true;
    return is_complex(object);
}

static bool is_complex_number(PyObject *object)
{
    return PyComplex_Check(object) || strcmp(Py_TYPE(object)->tp_name, "numpy.complex64") == 0;
}

bool involves_complex(const given *in)
{
    if (takes_pairs)
        return false;
    for (Py_ssize_t i = 0, count = in->count + keyword_count(in); i < count; i++)
        if (holds_complex(in->args[i]) || is_complex_number(in->args[i]) ||
            is_complex_dtype(in->args[i]))
            return true;
    return in->self && is_complex(in->self);
}

PyObject *call_complex(PyObject *callable, const char *name, const given *in)
{
    if (!trace_refuse("a complex operator"))
        return NULL;
    PyObject *function =
        callable ? Py_NewRef(callable) : PyObject_GetAttrString((PyObject *)tensor_class, name);
    return call_package("tallow._complex", "call", "(NNN)", function, positional_tuple(in),
                        keyword_dict(in));
}

PyObject *complex_like(PyObject *result, PyObject *model)
{
    if (is_marked_complex(model) && result && result != Py_None)
        ((tensor_object *)result)->is_complex = true;
    return result;
}

PyObject *pairs_of(PyObject *tensor)
{
    IN_SCOPE();
    return wrap_tensor(tl_index(tensor_in(tensor), NULL, 0));
}

bool require_or_pairs(call_state *call, argument_kind kind, PyObject *object, const char *what,
                      argument *value)
{
    bool took_pairs = takes_pairs;
    takes_pairs = true;
    bool fits = require(call, kind, object, what, value);
    takes_pairs = took_pairs;
    return fits;
}

int parse_tensor_or_pairs(PyObject *object, void *tensor)
{
    if (!is_complex(object))
        return parse_tensor(object, tensor);
    *(tl_tensor **)tensor = tensor_in(object);
    return true;
}

PyObject *refuse_complex(const char *what)
{
    return PyErr_Format(PyExc_NotImplementedError,
                        "%s cannot be complex in tallow; use view_as_real()", what);
}

static PyObject *get_pairs(PyObject *module, PyObject *object)
{
    if (!trace_refuse("a complex tensor"))
        return NULL;
    return is_complex(object) ? pairs_of(object)
                              : PyErr_Format(PyExc_TypeError,
                                             "a complex value was given where a real one belongs");
}

/* Whether each pair is adjacent and aligned, as the parts of a complex number are. */
static bool is_interleaved(const tl_tensor *pairs)
{
    tl_ints shape = tl_shape(pairs), strides = tl_strides(pairs);
    bool fits = strides.values[shape.count - 1] == 1 && tl_storage_offset(pairs) % 2 == 0;
    for (int i = 0; i < shape.count - 1; i++)
        fits &= shape.values[i] == 1 || strides.values[i] % 2 == 0;
    return fits || tl_numel(pairs) == 0;
}

static PyObject *mark_complex(PyObject *module, PyObject *object)
{
    tl_tensor *pairs;
    if (!trace_refuse("a complex tensor") || !parse_tensor(object, &pairs))
        return NULL;
    tl_dtype dtype = tl_dtype_of(pairs);
    if (tl_ndim(pairs) == 0 || tl_size(pairs, -1) != 2 || (dtype != TL_F32 && dtype != TL_F64))
        return PyErr_Format(PyExc_RuntimeError, "a complex tensor is made of pairs of floats");
    if (!is_interleaved(pairs))
        Py_RETURN_NONE;
    ((tensor_object *)object)->is_complex = true;
    return Py_NewRef(object);
}

static PyObject *call_on_pairs(PyObject *module, PyObject *const *args, Py_ssize_t count,
                               PyObject *keywords)
{
    if (count == 0)
        return PyErr_Format(PyExc_TypeError, "_call_on_pairs: needs a function");
    bool took_pairs = takes_pairs;
    takes_pairs = true;
    PyObject *result = PyObject_Vectorcall(args[0], args + 1, (size_t)count - 1, keywords);
    takes_pairs = took_pairs;
    return result;
}

static PyObject *has_complex(PyObject *module, PyObject *object)
{
    return PyBool_FromLong(holds_complex(object));
}

int add_complex_functions(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"_pairs_of", get_pairs, METH_O, "A real view of a complex tensor."},
        {"_mark_complex", mark_complex, METH_O,
         "Makes pairs that nobody else holds complex, or gives None if their strides forbid it."},
        {"_call_on_pairs", AS_METHOD(call_on_pairs), METH_FASTCALL | METH_KEYWORDS,
         "Calls a function of this extension, which takes each complex tensor as its own pairs."},
        {"_holds_complex", has_complex, METH_O},
        {NULL},
    };
    PyObject *types = PyImport_ImportModule("tallow._types");
    bool ok = types && (complex64 = PyObject_GetAttrString(types, "complex64")) &&
              (complex128 = PyObject_GetAttrString(types, "complex128"));
    Py_XDECREF(types);
    return ok ? PyModule_AddFunctions(module, functions) : -1;
}
