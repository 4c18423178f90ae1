/* Running backward passes, here or in the background, and drawing graphs. */
#include "arguments.h"
#include "autograd.h"
#include "complex_tensors.h"
#include "errors.h"
#include "tensor_object.h"
#include "trace.h"
#include "values.h"

static const char future_kind[] = "tallow future";

typedef struct {
    tl_tensors outputs;
    tl_backward_options options;
} request;

/* `tuple` is a tallow.autograd._engine.Request. */
static bool parse_request(call_state *call, PyObject *tuple, request *parsed)
{
    PyObject *outputs, *gradients, *inputs;
    int retain_graph, create_graph, allow_unused;
    argument lists[3];
    if (!trace_refuse("a backward pass") ||
        !PyArg_Parse(tuple, "(OOOppp)", &outputs, &gradients, &inputs, &retain_graph, &create_graph,
                     &allow_unused) ||
        !require_or_pairs(call, KIND_TENSORS, outputs, "the outputs", &lists[0]) ||
        !require(call, KIND_TENSORS, gradients, "the gradients", &lists[1]) ||
        !require_or_pairs(call, KIND_TENSORS, inputs, "the inputs", &lists[2]))
        return false;
    parsed->outputs = lists[0].tensors;
    parsed->options = (tl_backward_options){.gradients = lists[1].tensors,
                                            .inputs = lists[2].tensors,
                                            .retain_graph = retain_graph,
                                            .create_graph = create_graph,
                                            .release_graph = create_graph && !retain_graph,
                                            .allow_unused = allow_unused};
    return true;
}

static PyObject *backward(PyObject *module, PyObject *tuple)
{
    IN_CALL();
    request pass;
    if (!parse_request(&call, tuple, &pass))
        return NULL;
    return wrap_status(tl_backward_from(pass.outputs, &pass.options));
}

static PyObject *gradients(PyObject *module, PyObject *tuple)
{
    IN_CALL();
    request pass;
    if (!parse_request(&call, tuple, &pass))
        return NULL;
    tl_tensors inputs = pass.options.inputs;
    pass.options.inputs = TL_NO_TENSORS;
    return wrap_tensors(tl_gradients(pass.outputs, inputs, &pass.options));
}

static tl_status run_queued(void *callback)
{
    HOLD_GIL();
    return status_from_callback(PyObject_CallNoArgs(callback));
}

static PyObject *queue_callback(PyObject *module, PyObject *callback)
{
    return wrap_status(tl_queue_callback(run_queued, payload_of(Py_NewRef(callback))));
}

/* Calls `on_done` with the pass's exception, or None. */
static void report_end(tl_future *future, void *on_done)
{
    HOLD_GIL();
    drain_releases();
    const tl_error *error = tl_future_error(future);
    PyObject *outcome = error ? exception_for(error) : Py_NewRef(Py_None);
    PyObject *result = PyObject_CallFunction(on_done, "(N)", outcome);
    if (!result)
        PyErr_WriteUnraisable(on_done);
    Py_XDECREF(result);
    background_passes--;
}

static PyObject *start_in_background(const request *pass, PyObject *on_done)
{
    background_passes++;
    tl_future *future = tl_backward_async(pass->outputs, &pass->options);
    if (future && tl_future_then(future, report_end, payload_of(Py_NewRef(on_done))) == TL_OK)
        return wrap_handle(future, future_kind);
    if (future) { /* no callback would report its end, so wait for it */
        tl_future_cancel(future, tl_last_error());
        tl_future_wait(future);
    }
    background_passes--;
    return raise_error();
}

static PyObject *backward_async(PyObject *module, PyObject *args)
{
    PyObject *tuple, *on_done;
    if (!PyArg_ParseTuple(args, "OO", &tuple, &on_done))
        return NULL;
    IN_CALL();
    request pass;
    return parse_request(&call, tuple, &pass) ? start_in_background(&pass, on_done) : NULL;
}

static PyObject *abort_backward(PyObject *module, PyObject *args)
{
    PyObject *handle, *exception;
    if (!PyArg_ParseTuple(args, "OO!", &handle, PyExc_BaseException, &exception))
        return NULL;
    tl_future *future = PyCapsule_GetPointer(handle, future_kind);
    if (!future)
        return NULL;
    tl_raise_from(TL_ERR_CALLBACK, NULL, payload_of(Py_NewRef(exception)), "the pass was aborted");
    tl_future_cancel(future, tl_last_error());
    tl_clear_error();
    Py_RETURN_NONE;
}

static PyObject *count_background_passes(PyObject *module, PyObject *unused)
{
    return PyLong_FromLong(background_passes);
}

static PyObject *forget_background_passes(PyObject *module, PyObject *unused)
{
    background_passes = 0;
    Py_RETURN_NONE;
}

static PyObject *graph_dot(PyObject *module, PyObject *args)
{
    PyObject *outputs, *named, *labels;
    if (!PyArg_ParseTuple(args, "OOO!", &outputs, &named, &PyTuple_Type, &labels))
        return NULL;
    IN_CALL();
    argument roots, tensors, label;
    const char **names = call_allocate(&call, (size_t)Py_SIZE(labels) * sizeof *names);
    if (!names || !require_or_pairs(&call, KIND_TENSORS, outputs, "the outputs", &roots) ||
        !require_or_pairs(&call, KIND_TENSORS, named, "the values of `names`", &tensors))
        return NULL;
    if (tensors.tensors.count != Py_SIZE(labels))
        return PyErr_Format(PyExc_ValueError, "each tensor needs one name");
    for (int i = 0; i < tensors.tensors.count; i++) {
        if (!require(&call, KIND_STRING, PyTuple_GET_ITEM(labels, i), "a key of `names`", &label))
            return NULL;
        names[i] = label.string;
    }
    return wrap_text(tl_graph_dot(roots.tensors, tensors.tensors, names));
}

int add_backward_functions(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"_backward", backward, METH_O},
        {"_gradients", gradients, METH_O},
        {"_queue_callback", queue_callback, METH_O},
        {"_backward_async", backward_async, METH_VARARGS},
        {"_abort_backward", abort_backward, METH_VARARGS},
        {"_count_background_passes", count_background_passes, METH_NOARGS},
        {"_forget_background_passes", forget_background_passes, METH_NOARGS},
        {"_graph_dot", graph_dot, METH_VARARGS},
        {NULL},
    };
    return PyModule_AddFunctions(module, functions);
}
