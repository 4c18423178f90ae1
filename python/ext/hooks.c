/* Python callables as hooks. Each payload is the callable, or for saved tensors a pair of them. */
#include "autograd.h"
#include "errors.h"
#include "tensor_object.h"
#include "values.h"

static const char hook_kind[] = "tallow hook";

static PyObject *call_with_tensor(PyObject *callable, tl_tensor *tensor)
{
    return PyObject_CallFunction(callable, "(N)", wrap_tensor(tensor));
}

static tl_tensor *run_tensor_hook(tl_tensor *grad, void *hook)
{
    HOLD_GIL();
    return tensor_from_callback(call_with_tensor(hook, grad), "a tensor's hook");
}

static tl_status run_post_accumulate_hook(tl_tensor *leaf, void *hook)
{
    HOLD_GIL();
    PyObject *result = call_with_tensor(hook, leaf);
    if (result && result != Py_None) {
        PyErr_Format(PyExc_RuntimeError, "a post-accumulate hook must return None, but returned %s",
                     Py_TYPE(result)->tp_name);
        Py_CLEAR(result);
    }
    return status_from_callback(result);
}

static tl_status replace_gradients(PyObject *result, tl_tensor **grads, int count)
{
    return result == Py_None ? status_from_callback(result)
                             : tensors_from_callback(result, "a node's hook", grads, count);
}

static tl_status run_node_prehook(tl_tensor **grads, int count, tl_tensors unused, void *hook)
{
    HOLD_GIL();
    PyObject *result = PyObject_CallFunction(hook, "(N)", tuple_of_tensors(grads, count));
    return replace_gradients(result, grads, count);
}

static tl_status run_node_hook(tl_tensor **grads, int count, tl_tensors output_grads, void *hook)
{
    HOLD_GIL();
    PyObject *result =
        PyObject_CallFunction(hook, "(NN)", tuple_of_tensors(grads, count),
                              tuple_of_tensors(output_grads.items, output_grads.count));
    return replace_gradients(result, grads, count);
}

static PyObject *register_tensor_hook(PyObject *module, PyObject *args)
{
    tl_tensor *tensor;
    PyObject *hook;
    int is_after_accumulation;
    if (!PyArg_ParseTuple(args, "O&Op", parse_tensor, &tensor, &hook, &is_after_accumulation))
        return NULL;
    IN_SCOPE();
    tl_payload payload = payload_of(Py_NewRef(hook));
    return wrap_handle(is_after_accumulation ? tl_register_post_accumulate_hook(
                                                   tensor, run_post_accumulate_hook, payload)
                                             : tl_register_hook(tensor, run_tensor_hook, payload),
                       hook_kind);
}

static PyObject *register_node_hook(PyObject *module, PyObject *args)
{
    tl_node *node;
    PyObject *hook;
    int is_before;
    if (!PyArg_ParseTuple(args, "O&Op", parse_node, &node, &hook, &is_before))
        return NULL;
    IN_SCOPE();
    tl_payload payload = payload_of(Py_NewRef(hook));
    return wrap_handle(is_before ? tl_node_register_prehook(node, run_node_prehook, payload)
                                 : tl_node_register_hook(node, run_node_hook, payload),
                       hook_kind);
}

static PyObject *remove_hook(PyObject *module, PyObject *handle)
{
    tl_hook *hook = PyCapsule_GetPointer(handle, hook_kind);
    if (!hook)
        return NULL;
    tl_hook_remove(hook);
    Py_RETURN_NONE;
}

static tl_status pack(tl_tensor *tensor, tl_payload *packed, void *pair)
{
    HOLD_GIL();
    PyObject *result = call_with_tensor(PyTuple_GET_ITEM((PyObject *)pair, 0), tensor);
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

int add_hook_functions(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"_register_tensor_hook", register_tensor_hook, METH_VARARGS},
        {"_register_node_hook", register_node_hook, METH_VARARGS},
        {"_remove_hook", remove_hook, METH_O},
        {"_push_saved_tensor_hooks", push_saved_tensor_hooks, METH_VARARGS},
        {"_pop_saved_tensor_hooks", pop_saved_tensor_hooks, METH_NOARGS},
        {NULL},
    };
    return PyModule_AddFunctions(module, functions);
}
