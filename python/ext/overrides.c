#include "overrides.h"

#include "complex_tensors.h"
#include "tensor_object.h"

static PyObject *override_name, *disabled_override;
static _Thread_local bool are_overrides_off, is_in_mode;

int threads_in_function_mode;

static inline bool has_mode(void)
{
    return threads_in_function_mode && is_in_mode;
}

static inline bool overrides_calls(PyObject *object)
{
    if (Py_IS_TYPE(object, tensor_class) || are_overrides_off)
        return false;
    PyObject *override = _PyType_Lookup(Py_TYPE(object), override_name);
    return override && override != disabled_override;
}

static inline bool holds_override(PyObject *object)
{
    if (PyTuple_Check(object) || PyList_Check(object))
        for (Py_ssize_t i = 0; i < Py_SIZE(object); i++)
            if (overrides_calls(PySequence_Fast_ITEMS(object)[i]))
                return true;
    return overrides_calls(object);
}

bool has_torch_function(PyObject *object)
{
    return overrides_calls(object);
}

bool is_overridden(const given *in)
{
    for (Py_ssize_t i = 0, count = in->count + keyword_count(in); i < count; i++)
        if (holds_override(in->args[i]))
            return true;
    return has_mode() || (in->self && overrides_calls(in->self));
}

PyObject *dispatch_method(const char *name, const given *in)
{
    return call_package("tallow._overrides", "dispatch_method", "(sNN)", name, positional_tuple(in),
                        keyword_dict(in));
}

PyObject *dispatch_function(PyObject *callable, const given *in)
{
    return call_package("tallow._overrides", "dispatch", "(ONN)", callable, positional_tuple(in),
                        keyword_dict(in));
}

static PyObject *swap_overrides_off(PyObject *module, PyObject *is_off)
{
    bool was_off = are_overrides_off;
    are_overrides_off = is_off == Py_True;
    return PyBool_FromLong(was_off);
}

static PyObject *set_function_mode(PyObject *module, PyObject *is_on)
{
    threads_in_function_mode += (is_on == Py_True) - is_in_mode;
    is_in_mode = is_on == Py_True;
    Py_RETURN_NONE;
}

static PyObject *has_override(PyObject *module, PyObject *object)
{
    return PyBool_FromLong(has_mode() || holds_override(object));
}

static PyObject *needs_dispatch(PyObject *module, PyObject *object)
{
    return PyBool_FromLong(has_mode() || holds_override(object) || holds_complex(object));
}

static PyObject *class_overrides(PyObject *module, PyObject *object)
{
    return PyBool_FromLong(holds_override(object));
}

static PyObject *call_without_override(PyObject *module, PyObject *args, PyObject *keywords)
{
    return call_package("tallow._overrides", "call_plainly", "(OO)", args,
                        keywords ? keywords : Py_None);
}

int add_overrides(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"_swap_overrides_off", swap_overrides_off, METH_O},
        {"_set_function_mode", set_function_mode, METH_O},
        {"_has_override", has_override, METH_O},
        {"_needs_dispatch", needs_dispatch, METH_O},
        {"_class_overrides", class_overrides, METH_O},
        {"_disabled_torch_function_impl", AS_METHOD(call_without_override),
         METH_VARARGS | METH_KEYWORDS,
         "As a subclass's __torch_function__, makes operators treat it as a plain Tensor."},
        {NULL},
    };
    bool ok = PyModule_AddFunctions(module, functions) == 0 &&
              (override_name = PyUnicode_InternFromString("__torch_function__")) &&
              (disabled_override = PyObject_GetAttrString(module, "_disabled_torch_function_impl"));
    return ok ? 0 : -1;
}
