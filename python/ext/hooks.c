/* Python callables as hooks. Each payload is the callable. */
#include "autograd.h"
#include "complex_tensors.h"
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
    if (!PyArg_ParseTuple(args, "O&Op", parse_tensor_or_pairs, &tensor, &hook,
                          &is_after_accumulation))
        return NULL;
    hook = is_marked_complex(PyTuple_GET_ITEM(args, 0)) && !is_after_accumulation
               ? call_package("tallow._complex.autograd", "hook_on_pairs", "(O)", hook)
               : Py_NewRef(hook);
    if (!hook)
        return NULL;
    IN_SCOPE();
    tl_payload payload = payload_of(hook);
    return wrap_handle(
        is_after_accumulation
            ? tl_register_post_accumulate_hook(tensor, run_post_accumulate_hook, payload)
            : tl_register_unconditional_hook(tensor, run_tensor_hook, payload),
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

static PyObject *hook_is_reached(PyObject *module, PyObject *handle)
{
    tl_hook *hook = PyCapsule_GetPointer(handle, hook_kind);
    return hook ? PyBool_FromLong(tl_hook_is_reached(hook)) : NULL;
}

int add_hook_functions(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"_register_tensor_hook", register_tensor_hook, METH_VARARGS},
        {"_register_node_hook", register_node_hook, METH_VARARGS},
        {"_remove_hook", remove_hook, METH_O},
        {"_hook_is_reached", hook_is_reached, METH_O},
        {NULL},
    };
    return PyModule_AddFunctions(module, functions);
}
