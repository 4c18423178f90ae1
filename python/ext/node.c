/* Nodes of the graph. Each name has a subclass of its own, as in PyTorch, so that
 * type(y.grad_fn).__name__ is "MulBackward0". */
#include "autograd.h"
#include "complex_tensors.h"
#include "errors.h"
#include "tensor_object.h"

typedef struct {
    PyObject ob_base;
    tl_node *node;
    PyObject *weak_references;
} node_object;

static tl_node *node_in(PyObject *self)
{
    return ((node_object *)self)->node;
}

static int node_traverse(PyObject *self, visitproc visit, void *context)
{
    return traverse_handle(node_in(self), visit, context);
}

static void node_dealloc(node_object *self)
{
    PyObject_GC_UnTrack(self);
    if (tl_node_binding(self->node) == self)
        tl_node_set_binding(self->node, NULL);
    if (self->weak_references)
        PyObject_ClearWeakRefs((PyObject *)self);
    tl_release(self->node);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *node_name(PyObject *self, PyObject *unused)
{
    return wrap_text(tl_node_name(node_in(self)));
}

static PyObject *get_next_functions(PyObject *self, void *unused)
{
    int count = tl_node_input_count(node_in(self));
    PyObject *edges = PyTuple_New(count);
    for (int i = 0; edges && i < count; i++) {
        tl_edge edge = tl_node_next(node_in(self), i);
        PyObject *pair = Py_BuildValue("(Ni)", wrap_node(edge.node), edge.output);
        if (pair)
            PyTuple_SET_ITEM(edges, i, pair);
        else
            Py_CLEAR(edges);
    }
    return edges;
}

static PyObject *get_origin(PyObject *self, void *unused)
{
    IN_SCOPE();
    return wrap_text(tl_node_origin(node_in(self)));
}

static PyObject *get_context(PyObject *self, void *unused)
{
    PyObject *context = object_in(tl_function_payload(node_in(self)));
    return Py_NewRef(context ? context : Py_None);
}

static PyObject *get_metadata(PyObject *self, void *unused)
{
    if (!object_in(tl_node_payload(node_in(self)))) {
        PyObject *fresh = PyDict_New();
        if (!fresh)
            return NULL;
        if (tl_node_set_payload(node_in(self), payload_of(fresh)))
            return raise_error();
    }
    return Py_NewRef(object_in(tl_node_payload(node_in(self))));
}

static PyObject *node_stand_in(PyObject *self, PyObject *args)
{
    tl_edge edge = {node_in(self)};
    int is_pairs = false;
    if (!PyArg_ParseTuple(args, "i|p", &edge.output, &is_pairs))
        return NULL;
    IN_SCOPE();
    PyObject *stand_in = wrap_tensor(tl_edge_stand_in(edge));
    if (stand_in && is_pairs)
        ((tensor_object *)stand_in)->is_complex = tl_ndim(tensor_in(stand_in)) > 0;
    return stand_in;
}

static PyObject *node_leaf(PyObject *self, PyObject *unused)
{
    IN_SCOPE();
    return wrap_tensor(tl_node_leaf(node_in(self)));
}

static PyObject *node_saved(PyObject *self, PyObject *unused)
{
    IN_SCOPE();
    return wrap_tensors(tl_function_saved(node_in(self)));
}

static PyMethodDef node_methods[] = {
    {"name", node_name, METH_NOARGS, "Such as 'MulBackward0'."},
    {"_leaf", node_leaf, METH_NOARGS},
    {"_stand_in", node_stand_in, METH_VARARGS},
    {"_saved", node_saved, METH_NOARGS},
    {NULL},
};

static PyGetSetDef node_attributes[] = {
    {"next_functions", get_next_functions, NULL,
     "For each input: the node that gets its gradient, or None, and which output of that it is."},
    {"origin", get_origin, NULL, "The line and module of the call that made the node."},
    {"metadata", get_metadata, NULL, "A dict for any use, which lasts as long as the node."},
    {"_context", get_context},
    {NULL},
};

static PyTypeObject node_class = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "tallow._C._Node",
    .tp_basicsize = sizeof(node_object),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_weaklistoffset = offsetof(node_object, weak_references),
    .tp_dealloc = (destructor)node_dealloc,
    .tp_traverse = node_traverse,
    .tp_methods = node_methods,
    .tp_getset = node_attributes,
};

static PyObject *bound_object(const tl_node *node)
{
    PyObject *bound = tl_node_binding(node);
    return bound && Py_REFCNT(bound) > 0 ? Py_NewRef(bound) : NULL;
}

PyObject *wrap_node(tl_node *node)
{
    PyObject *object = node ? bound_object(node) : Py_NewRef(Py_None);
    if (object)
        return object;
    /* Finding the class runs Python code, during which another thread may bind or drop the node. */
    tl_retain(node);
    PyObject *class =
        call_package("tallow.autograd.graph", "_node_class", "(N)", wrap_text(tl_node_name(node)));
    if (class && !(object = bound_object(node)) &&
        (object = PyType_GenericAlloc((PyTypeObject *)class, 0))) {
        ((node_object *)object)->node = tl_retain(node);
        tl_node_set_binding(node, object);
    }
    Py_XDECREF(class);
    tl_release(node);
    return object;
}

int parse_node(PyObject *object, void *node)
{
    if (!PyObject_TypeCheck(object, &node_class)) {
        PyErr_Format(PyExc_TypeError, "expected a Node, but got %s", Py_TYPE(object)->tp_name);
        return false;
    }
    *(tl_node **)node = node_in(object);
    return true;
}

static PyObject *gradient_edge(PyObject *module, PyObject *object)
{
    tl_tensor *tensor;
    tl_edge edge;
    if (!parse_tensor_or_pairs(object, &tensor))
        return NULL;
    if (tl_gradient_edge(tensor, &edge))
        return raise_error();
    return Py_BuildValue("(Ni)", wrap_node(edge.node), edge.output);
}

int add_node_class(PyObject *module)
{
    static PyMethodDef functions[] = {{"_gradient_edge", gradient_edge, METH_O}, {NULL}};
    return PyModule_AddType(module, &node_class) ? -1 : PyModule_AddFunctions(module, functions);
}
