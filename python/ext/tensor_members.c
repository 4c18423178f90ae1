/* The members of Tensor that no header entry can describe. python/tallow/_tensor adds more. */
#include "autograd.h"
#include "call.h"
#include "complex_tensors.h"
#include "errors.h"
#include "tensor_object.h"
#include "trace.h"
#include "values.h"

static tl_ints shape_of(PyObject *self)
{
    tl_ints shape = tl_shape(tensor_in(self));
    shape.count -= is_marked_complex(self);
    return shape;
}

static PyObject *get_shape(PyObject *self, void *unused)
{
    if (is_traced() && !is_marked_complex(self))
        return call_tracer("on_shape", "(O)", self);
    return wrap_size(shape_of(self));
}

static PyObject *get_ndim(PyObject *self, void *unused)
{
    if (is_traced() && !is_marked_complex(self))
        return call_tracer("on_ndim", "(O)", self);
    return PyLong_FromLong(shape_of(self).count);
}

static PyObject *get_dtype(PyObject *self, void *unused)
{
    if (is_traced() && !trace_dtype(self))
        return NULL;
    return is_marked_complex(self) ? complex_dtype_of(self)
                                   : wrap_dtype(tl_dtype_of(tensor_in(self)));
}

static PyObject *get_device(PyObject *self, void *unused)
{
    return wrap_device(tl_device_of(tensor_in(self)));
}

static PyObject *get_version(PyObject *self, void *unused)
{
    return PyLong_FromLongLong(tl_tensor_version(tensor_in(self)));
}

static PyObject *get_requires_grad(PyObject *self, void *unused)
{
    return PyBool_FromLong(tl_requires_grad(tensor_in(self)));
}

static PyObject *get_grad(PyObject *self, void *unused)
{
    IN_SCOPE();
    tl_tensor *tensor = tensor_in(self), *grad = tl_grad(tensor);
    if (grad == TL_NONE && !tl_is_leaf(tensor) && !tl_retains_grad(tensor) &&
        PyErr_WarnEx(PyExc_UserWarning,
                     "The .grad attribute of a Tensor that is not a leaf stays None: backward "
                     "passes fill in only those of leaves. Call retain_grad() on it first, or read "
                     "the leaf that it was computed from",
                     1))
        return NULL;
    return complex_like(wrap_tensor(grad), self);
}

static PyObject *get_data(PyObject *self, void *unused)
{
    IN_SCOPE();
    return trace_alias(complex_like(wrap_tensor(tl_independent_alias(tensor_in(self))), self), self,
                       true);
}

static PyObject *get_grad_fn(PyObject *self, void *unused)
{
    tl_edge edge = {0};
    if (!tl_is_leaf(tensor_in(self)) && tl_gradient_edge(tensor_in(self), &edge))
        return raise_error();
    return wrap_node(edge.node);
}

static PyObject *get_output_nr(PyObject *self, void *unused)
{
    tl_edge edge;
    return tl_gradient_edge(tensor_in(self), &edge) ? raise_error() : PyLong_FromLong(edge.output);
}

/* What a setter returns. */
static int assigned(tl_status status)
{
    if (status)
        raise_error();
    return status ? -1 : 0;
}

static int set_requires_grad(PyObject *self, PyObject *object, void *unused)
{
    IN_CALL();
    argument value;
    if (!require(&call, KIND_BOOL, object ? object : Py_None, "requires_grad", &value))
        return -1;
    return assigned(tl_requires_grad_(tensor_in(self), value.flag) ? TL_OK : tl_last_status());
}

static int set_grad(PyObject *self, PyObject *object, void *unused)
{
    IN_CALL();
    argument value = {.tensor = TL_NONE};
    if (object && object != Py_None &&
        !require_or_pairs(&call, KIND_TENSOR, object, "grad", &value))
        return -1;
    if (value.tensor != TL_NONE && is_marked_complex(object) != is_marked_complex(self)) {
        PyErr_SetString(
            PyExc_RuntimeError,
            "grad: a tensor and its gradient need one dtype, but only one of them is complex");
        return -1;
    }
    int outcome = assigned(tl_set_grad(tensor_in(self), value.tensor));
    release_lingering();
    return outcome;
}

/* A hook was registered either for pairs or for reals, and would misread the other kind. */
static bool can_change_kind(PyObject *self)
{
    PyObject *hooks = PyObject_GetAttrString(self, "_backward_hooks");
    int has_hooks = hooks ? PyObject_IsTrue(hooks) : -1;
    Py_XDECREF(hooks);
    if (has_hooks > 0)
        PyErr_SetString(PyExc_RuntimeError, "data: a tensor with hooks cannot change between real "
                                            "and complex; register them afterwards");
    return has_hooks == 0;
}

static int set_data(PyObject *self, PyObject *object, void *unused)
{
    IN_CALL();
    argument value;
    if (!require_or_pairs(&call, KIND_TENSOR, object ? object : Py_None, "data", &value))
        return -1;
    if (is_traced()) {
        PyObject *result = call_tracer("on_set_data", "(OO)", self, object);
        Py_XDECREF(result);
        return result ? 0 : -1;
    }
    bool changes_kind = is_marked_complex(self) != is_complex(object);
    if ((changes_kind && !can_change_kind(self)) ||
        assigned(tl_set_data(tensor_in(self), value.tensor)))
        return -1;
    ((tensor_object *)self)->is_complex = is_complex(object);
    return changes_kind ? set_grad(self, NULL, NULL) : 0;
}

PyGetSetDef tensor_attributes[] = {
    {"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict},
    {"shape", get_shape, NULL, "The length of each dimension."},
    {"ndim", get_ndim, NULL, "The number of dimensions."},
    {"dtype", get_dtype, NULL, "The type of the elements."},
    {"device", get_device, NULL, "Where the memory is."},
    {"_version", get_version, NULL,
     "How many times it, or a view of it, has been written in place."},
    {"requires_grad", get_requires_grad, set_requires_grad,
     "Whether backward passes reach this tensor."},
    {"grad", get_grad, set_grad, "The gradient that backward passes have added up, or None."},
    {"_grad", get_grad, set_grad, "The older name of `grad`."},
    {"data", get_data, set_data, "The same memory, with no history. Assigning swaps the contents."},
    {"grad_fn", get_grad_fn, NULL, "The node that recorded this tensor; None for a leaf."},
    {"_grad_fn", get_grad_fn, NULL, "The older name of `grad_fn`."},
    {"output_nr", get_output_nr, NULL, "Which of the outputs of `grad_fn` this tensor is."},
    {NULL},
};

static PyObject *run_size(const argument *a)
{
    if (!a[1].optional_int.given)
        return wrap_size(tl_shape(a[0].tensor));
    int64_t size = tl_size(a[0].tensor, a[1].optional_int.value);
    return size < 0 ? raise_error() : PyLong_FromLongLong(size);
}

static PyObject *run_stride(const argument *a)
{
    tl_ints strides = tl_strides(a[0].tensor);
    int64_t dim = a[1].optional_int.value;
    if (!a[1].optional_int.given)
        return wrap_ints(strides);
    if (dim < -strides.count || dim >= strides.count)
        return PyErr_Format(PyExc_IndexError,
                            "stride: dimension %lld is out of range for a tensor that has %d",
                            (long long)dim, strides.count);
    return PyLong_FromLongLong(strides.values[dim < 0 ? dim + strides.count : dim]);
}

/* The common dtypes on the CPU need no kernel. */
static bool read_directly(const tl_tensor *tensor, argument *value)
{
    static const tl_device *cpu;
    cpu = cpu ? cpu : tl_device_named("cpu");
    const void *element = tl_device_of(tensor) == cpu ? tl_data_to_read(tensor) : NULL;
    switch (element ? tl_dtype_of(tensor) : TL_DTYPE_AUTO) {
    case TL_F32: value->real = *(const float *)element; return true;
    case TL_F64: value->real = *(const double *)element; return true;
    case TL_I64: value->integer = *(const int64_t *)element; return true;
    case TL_BOOL: value->integer = *(const uint8_t *)element; return true;
    default: return false;
    }
}

static PyObject *run_item(const argument *a)
{
    tl_tensor *tensor = a[0].tensor;
    if (tl_numel(tensor) != 1)
        return PyErr_Format(PyExc_RuntimeError, "item: a tensor of %lld elements is not one number",
                            (long long)tl_numel(tensor));
    argument value;
    if (!read_directly(tensor, &value) &&
        tl_read(tensor, tl_is_floating_point(tensor) ? TL_F64 : TL_I64, &value, 1))
        return raise_error();
    if (tl_is_floating_point(tensor))
        return PyFloat_FromDouble(value.real);
    if (tl_dtype_of(tensor) == TL_U64)
        return PyLong_FromUnsignedLongLong(value.bits);
    return tl_dtype_of(tensor) == TL_BOOL ? PyBool_FromLong(value.integer != 0)
                                          : PyLong_FromLongLong(value.integer);
}

static const parameter self_alone[] = {{"input", KIND_TENSOR}, {NULL}};
static const parameter self_and_dim[] = {
    {"input", KIND_TENSOR}, {"dim", KIND_OPTIONAL_INT, IS_OPTIONAL | TAKES_NONE}, {NULL}};

static PyObject *tensor_size(PyObject *self, PyObject *const *args, Py_ssize_t n, PyObject *names)
{
    static const overload overloads[] = {{run_size, self_and_dim, "size(dim=None)", "other;size"},
                                         {NULL}};
    return call_function(&(function){"size", overloads}, self, args, n, names);
}

static PyObject *tensor_stride(PyObject *self, PyObject *const *args, Py_ssize_t n, PyObject *names)
{
    static const overload overloads[] = {
        {run_stride, self_and_dim, "stride(dim=None)", "other;stride"}, {NULL}};
    return call_function(&(function){"stride", overloads}, self, args, n, names);
}

static PyObject *tensor_item(PyObject *self, PyObject *unused)
{
    static const overload overloads[] = {{run_item, self_alone, "item()", "other;item"}, {NULL}};
    return call_function(&(function){"item", overloads}, self, NULL, 0, NULL);
}

static PyObject *tensor_data_ptr(PyObject *self, PyObject *unused)
{
    if (tl_device_of(tensor_in(self)) == tl_device_named("meta"))
        return PyLong_FromLong(0);
    if (!trace_read(self))
        return NULL;
    void *address = tl_data(tensor_in(self));
    return address || !tl_numel(tensor_in(self)) ? PyLong_FromVoidPtr(address) : raise_error();
}

static bool check_subclass(PyObject *class)
{
    if (PyType_Check(class) && PyType_IsSubtype((PyTypeObject *)class, tensor_class))
        return true;
    PyErr_Format(PyExc_TypeError, "%R is not Tensor or a subclass of it", class);
    return false;
}

static PyObject *detached_as(PyTypeObject *class, PyObject *data, bool requires_grad)
{
    IN_SCOPE();
    tl_tensor *leaf = tl_detach(tensor_in(data));
    PyObject *alias = wrap_tensor_as(requires_grad ? tl_requires_grad_(leaf, true) : leaf, class);
    return trace_alias(complex_like(alias, data), data, true);
}

static PyObject *make_subclass(PyObject *unused, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"cls", "data", "require_grad", NULL};
    PyObject *class, *data;
    int requires_grad = false;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "OO!|p:_make_subclass", names, &class,
                                     tensor_class, &data, &requires_grad) ||
        !check_subclass(class))
        return NULL;
    return detached_as((PyTypeObject *)class, data, requires_grad);
}

static PyObject *tensor_as_subclass(PyObject *self, PyObject *class)
{
    if (!check_subclass(class))
        return NULL;
    IN_SCOPE();
    tl_tensor *view = tl_index(tensor_in(self), NULL, 0);
    return trace_alias(complex_like(wrap_tensor_as(view, (PyTypeObject *)class), self), self,
                       false);
}

static PyObject *tensor_swap_with(PyObject *self, PyObject *other)
{
    if (!is_tensor(other))
        return PyErr_Format(PyExc_TypeError, "swap_tensors: needs two tensors");
    if (!trace_refuse("swap_tensors"))
        return NULL;
    tensor_object *a = (tensor_object *)self, *b = (tensor_object *)other, old = *a;
    a->tensor = b->tensor;
    a->is_complex = b->is_complex;
    b->tensor = old.tensor;
    b->is_complex = old.is_complex;
    tl_tensor_set_binding(a->tensor, a);
    tl_tensor_set_binding(b->tensor, b);
    Py_RETURN_NONE;
}

PyMethodDef tensor_methods[] = {
    {"size", AS_METHOD(tensor_size), METH_FASTCALL | METH_KEYWORDS,
     "size($self, /, dim=None)\n--\n\nThe shape, or the length of one dimension."},
    {"stride", AS_METHOD(tensor_stride), METH_FASTCALL | METH_KEYWORDS,
     "stride($self, /, dim=None)\n--\n\nThe strides in elements, or that of one dimension."},
    {"item", tensor_item, METH_NOARGS, "The only element, as a Python number."},
    {"data_ptr", tensor_data_ptr, METH_NOARGS, "The address of the first element."},
    {"as_subclass", tensor_as_subclass, METH_O, "A view that is an instance of the given class."},
    {"_swap_with", tensor_swap_with, METH_O, "Exchanges the core's tensors of two objects."},
    {"_make_subclass", AS_METHOD(make_subclass), METH_VARARGS | METH_KEYWORDS | METH_STATIC,
     "A leaf of the given class on the memory of `data`."},
    {NULL},
};

PyObject *tensor_new(PyTypeObject *class, PyObject *args, PyObject *keywords)
{
    PyObject *data =
        call_package("tallow._creation", "construct", "(OO)", args, keywords ? keywords : Py_None);
    if (!data)
        return NULL;
    PyObject *result = tl_requires_grad(tensor_in(data))
                           ? tensor_as_subclass(data, (PyObject *)class)
                           : detached_as(class, data, false);
    Py_DECREF(data);
    return result;
}

Py_ssize_t tensor_length(PyObject *self)
{
    tl_ints shape = shape_of(self);
    if (shape.count > 0 && is_traced()) {
        PyObject *result = call_tracer("on_length", "(O)", self);
        Py_XDECREF(result);
        return result ? shape.values[0] : -1;
    }
    if (shape.count > 0)
        return shape.values[0];
    PyErr_SetString(PyExc_TypeError, "len() of a tensor with no dimensions");
    return -1;
}
