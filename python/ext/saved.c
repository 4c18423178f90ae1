/* How tensors are saved for backward. The payload of a level of hooks is the pair of callables. */
#include "autograd.h"
#include "complex_tensors.h"
#include "errors.h"
#include "tensor_object.h"
#include "values.h"

static const char snapshot_kind[] = "tallow snapshot";

static tl_status pack(tl_tensor *tensor, tl_payload *packed, void *pair)
{
    HOLD_GIL();
    PyObject *result =
        PyObject_CallFunction(PyTuple_GET_ITEM((PyObject *)pair, 0), "(N)", wrap_tensor(tensor));
    if (!result)
        return fail_with_exception();
    *packed = payload_of(result);
    return TL_OK;
}

static tl_tensor *unpack(void *packed, void *pair)
{
    HOLD_GIL();
    PyObject *result = PyObject_CallOneArg(PyTuple_GET_ITEM((PyObject *)pair, 1), packed);
    if (result && !is_tensor(result)) {
        PyErr_Format(PyExc_TypeError, "an unpack hook must return a Tensor, but returned %s",
                     Py_TYPE(result)->tp_name);
        Py_CLEAR(result);
    }
    if (result && is_marked_complex(result))
        Py_SETREF(result, pairs_of(result));
    return tensor_from_callback(result, "an unpack hook");
}

static PyObject *push_saved_tensor_hooks(PyObject *module, PyObject *pair)
{
    PyObject *pack_hook, *unpack_hook;
    if (!PyArg_ParseTuple(pair, "OO", &pack_hook, &unpack_hook))
        return NULL;
    tl_saved_tensor_hooks hooks = {pack, unpack};
    return wrap_status(tl_push_saved_tensor_hooks(&hooks, payload_of(Py_NewRef(pair))));
}

static PyObject *pop_saved_tensor_hooks(PyObject *module, PyObject *unused)
{
    return wrap_status(tl_pop_saved_tensor_hooks());
}

static PyObject *push_copy_on_write(PyObject *module, PyObject *unused)
{
    return wrap_status(tl_push_copy_on_write());
}

static PyObject *is_packing(PyObject *module, PyObject *unused)
{
    return PyBool_FromLong(tl_is_packing_saved_tensors());
}

static PyObject *take_snapshot(PyObject *module, PyObject *object)
{
    tl_tensor *tensor;
    IN_SCOPE();
    return parse_tensor_or_pairs(object, &tensor)
               ? wrap_handle(tl_take_snapshot(tensor), snapshot_kind)
               : NULL;
}

static PyObject *snapshot_values(PyObject *module, PyObject *handle)
{
    tl_snapshot *snapshot = PyCapsule_GetPointer(handle, snapshot_kind);
    IN_SCOPE();
    return snapshot ? wrap_tensor(tl_snapshot_values(snapshot)) : NULL;
}

static PyObject *increment_version(PyObject *module, PyObject *object)
{
    tl_tensor *tensor;
    return parse_tensor_or_pairs(object, &tensor) ? wrap_status(tl_increment_version(tensor))
                                                  : NULL;
}

static PyObject *are_interchangeable(PyObject *module, PyObject *args)
{
    tl_tensor *a, *b;
    if (!PyArg_ParseTuple(args, "O&O&", parse_tensor_or_pairs, &a, parse_tensor_or_pairs, &b))
        return NULL;
    return PyBool_FromLong(tl_are_interchangeable(a, b));
}

int add_saved_tensor_functions(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"_push_saved_tensor_hooks", push_saved_tensor_hooks, METH_VARARGS},
        {"_push_copy_on_write", push_copy_on_write, METH_NOARGS},
        {"_pop_saved_tensor_hooks", pop_saved_tensor_hooks, METH_NOARGS},
        {"_is_packing_saved_tensors", is_packing, METH_NOARGS},
        {"_take_snapshot", take_snapshot, METH_O},
        {"_snapshot_values", snapshot_values, METH_O},
        {"_increment_version", increment_version, METH_O},
        {"_are_interchangeable", are_interchangeable, METH_VARARGS},
        {NULL},
    };
    return PyModule_AddFunctions(module, functions);
}
