/* autograd.Function. Python runs the forward pass; the node's payload is the `ctx` object. */
#include "arguments.h"
#include "autograd.h"
#include "complex_tensors.h"
#include "errors.h"
#include "overrides.h"
#include "tensor_object.h"
#include "trace.h"

/* Several threads may be running backward for one `ctx`, so this cannot be kept in it. */
typedef struct running_backward {
    PyObject *ctx;
    tl_context *context;
    const struct running_backward *outer;
} running_backward;

static _Thread_local const running_backward *innermost;

/* FunctionCtx._run_backward() returns one item for each input that is a tensor. */
static tl_status run_backward(tl_context *context, tl_tensors grads, tl_tensor **input_grads,
                              void *ctx)
{
    HOLD_GIL();
    running_backward running = {ctx, context, innermost};
    innermost = &running;
    PyObject *result = PyObject_CallMethod(ctx, "_run_backward", "(N)",
                                           tuple_of_tensors(grads.items, grads.count));
    innermost = running.outer;
    int count = result && PyTuple_Check(result) ? (int)Py_SIZE(result) : 0;
    return tensors_from_callback(result, "a custom backward", input_grads, count);
}

static PyObject *saved_tensors(PyObject *module, PyObject *ctx)
{
    const running_backward *running = innermost;
    while (running && running->ctx != ctx)
        running = running->outer;
    if (!running)
        return PyErr_Format(PyExc_RuntimeError,
                            "ctx.saved_tensors can be read only while its backward is running; "
                            "at other times use the output's grad_fn.saved_tensors");
    IN_SCOPE();
    return wrap_tensors(tl_context_saved(running->context));
}

/* An output that the core has replaced by an alias keeps its class, as the result of a view would.
 */
static PyObject *wrap_output(tl_tensor *output, const tl_tensor *returned)
{
    PyObject *original = tl_tensor_binding(returned);
    bool keeps_class = original && !tl_tensor_binding(output) && has_torch_function(original);
    PyObject *object =
        keeps_class ? wrap_tensor_as(output, Py_TYPE(original)) : wrap_tensor(output);
    return original ? complex_like(object, original) : object;
}

static PyObject *attach(PyObject *module, PyObject *args)
{
    enum { LIST_COUNT = 5 };
    static const char *const names[LIST_COUNT] = {
        "the inputs", "the outputs", "the arguments of save_for_backward",
        "the arguments of mark_dirty", "the arguments of mark_non_differentiable"};
    tl_function function = {.backward = run_backward};
    PyObject *ctx, *objects[LIST_COUNT];
    int any_layout, absent_grads, once;
    if (!PyArg_ParseTuple(args, "sO(OOOOO)ppp", &function.name, &ctx, &objects[0], &objects[1],
                          &objects[2], &objects[3], &objects[4], &any_layout, &absent_grads, &once))
        return NULL;
    function.takes_any_layout = any_layout;
    function.takes_absent_grads = absent_grads;
    function.once_differentiable = once;

    IN_CALL();
    argument lists[LIST_COUNT];
    for (int i = 0; i < LIST_COUNT; i++)
        if (!require_or_pairs(&call, KIND_TENSORS, objects[i], names[i], &lists[i]))
            return NULL;
    tl_forward_result forward = {lists[0].tensors, lists[1].tensors, lists[2].tensors,
                                 lists[3].tensors, lists[4].tensors};
    tl_tensors outputs = tl_function_attach(&function, &forward, payload_of(Py_NewRef(ctx)));
    PyObject *tuple = outputs.items ? PyTuple_New(outputs.count) : raise_error();
    for (int i = 0; tuple && i < outputs.count; i++) {
        PyObject *output = wrap_output(outputs.items[i], forward.outputs.items[i]);
        if (output)
            PyTuple_SET_ITEM(tuple, i, output);
        else
            Py_CLEAR(tuple);
    }
    if (tuple && is_traced())
        Py_SETREF(tuple, call_tracer("on_function", "(OOOO)", ctx, objects[0], objects[1], tuple));
    return tuple;
}

int add_custom_functions(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"_attach_function", attach, METH_VARARGS},
        {"_saved_tensors", saved_tensors, METH_O},
        {NULL},
    };
    return PyModule_AddFunctions(module, functions);
}
