#include "buffer.h"

#include "complex_tensors.h"
#include "errors.h"
#include "tensor_object.h"
#include "trace.h"
#include "values.h"

/* Codes of the struct module. bfloat16 has none. */
static const char *const codes[TL_U64 + 1] = {
    [TL_BOOL] = "?", [TL_U8] = "B",  [TL_I8] = "b",
    [TL_I16] = "h",  [TL_I32] = "i", [TL_I64] = sizeof(long) == 8 ? "l" : "q",
    [TL_F16] = "e",  [TL_F32] = "f", [TL_F64] = "d",
    [TL_U16] = "H",  [TL_U32] = "I", [TL_U64] = sizeof(long) == 8 ? "L" : "Q",
};

static tl_dtype dtype_of_buffer(const Py_buffer *view)
{
    const char *code = view->format;
    if (*code == '@' || *code == '=' || *code == (PY_LITTLE_ENDIAN ? '<' : '>'))
        code++;
    if (!strcmp(code, "l") || !strcmp(code, "q"))
        return view->itemsize == 8 ? TL_I64 : TL_I32;
    if (!strcmp(code, "L") || !strcmp(code, "Q"))
        return view->itemsize == 8 ? TL_U64 : TL_U32;
    for (tl_dtype dtype = TL_BOOL; dtype <= TL_U64; dtype++)
        if (codes[dtype] && !strcmp(code, codes[dtype]))
            return dtype;
    return TL_DTYPE_AUTO;
}

static PyObject *tensor_over(PyObject *memory, tl_dtype dtype, PyObject *owner)
{
    const Py_buffer *view = PyMemoryView_GET_BUFFER(memory);
    if (!dtype || tl_dtype_size(dtype) != (size_t)view->itemsize || view->suboffsets)
        return PyErr_Format(PyExc_TypeError, "elements of format '%s' match no dtype",
                            view->format);
    int64_t shape[PyBUF_MAX_NDIM], strides[PyBUF_MAX_NDIM];
    for (int i = 0; i < view->ndim; i++) {
        if (view->strides[i] % view->itemsize)
            return PyErr_Format(PyExc_ValueError,
                                "a stride of %zd bytes is not a whole number of %s elements",
                                view->strides[i], tl_dtype_name(dtype));
        shape[i] = view->shape[i];
        strides[i] = view->strides[i] / view->itemsize;
    }
    tl_memory_options options = {.strides = {strides, view->ndim},
                                 .owner = payload_of(Py_NewRef(owner)),
                                 .read_only = view->readonly};
    IN_SCOPE();
    return wrap_tensor(tl_from_memory(view->buf, dtype, (tl_ints){shape, view->ndim}, &options));
}

/* The third argument, if any, lives as long as the tensor's storage. */
static PyObject *from_buffer(PyObject *module, PyObject *args)
{
    PyObject *exporter, *dtype = Py_None, *companion = NULL;
    if (!PyArg_ParseTuple(args, "O|OO", &exporter, &dtype, &companion))
        return NULL;
    PyObject *memory = PyMemoryView_FromObject(exporter);
    if (!memory)
        return NULL;
    tl_dtype chosen =
        dtype == Py_None ? dtype_of_buffer(PyMemoryView_GET_BUFFER(memory)) : dtype_in(dtype);
    PyObject *owner = companion ? PyTuple_Pack(2, memory, companion) : Py_NewRef(memory);
    PyObject *result = owner ? tensor_over(memory, chosen, owner) : NULL;
    Py_XDECREF(owner);
    Py_DECREF(memory);
    return result;
}

/* Lends a tensor's memory. Its tensor is a private alias, so `.data =` cannot pull it away. */
typedef struct {
    PyObject ob_base;
    tl_tensor *tensor;
    void *data;
    tl_dtype dtype;
    Py_ssize_t shape[TL_MAX_DIMS], strides[TL_MAX_DIMS];
} lender_object;

static bool asks_for(int flags, int feature)
{
    return (flags & feature) == feature;
}

/* The order of elements that a request assumes, as PyBuffer_IsContiguous() names it, or 0. */
static char order_assumed(int flags)
{
    if (!asks_for(flags, PyBUF_STRIDES) || asks_for(flags, PyBUF_C_CONTIGUOUS))
        return 'C';
    if (asks_for(flags, PyBUF_F_CONTIGUOUS))
        return 'F';
    return asks_for(flags, PyBUF_ANY_CONTIGUOUS) ? 'A' : 0;
}

static int refuse_buffer(Py_buffer *view, const char *reason)
{
    PyErr_SetString(PyExc_BufferError, reason);
    view->obj = NULL;
    return -1;
}

static int lend(lender_object *self, Py_buffer *view, int flags)
{
    Py_ssize_t size = (Py_ssize_t)tl_dtype_size(self->dtype);
    *view = (Py_buffer){
        .buf = self->data,
        .len = tl_numel(self->tensor) * size,
        .itemsize = size,
        .readonly = tl_is_read_only(self->tensor),
        .ndim = tl_ndim(self->tensor),
        .format = asks_for(flags, PyBUF_FORMAT) ? (char *)codes[self->dtype] : NULL,
        .shape = self->shape,
        .strides = self->strides,
    };
    char order = order_assumed(flags);
    if (view->readonly && asks_for(flags, PyBUF_WRITABLE))
        return refuse_buffer(view, "the tensor is read-only");
    if (order && !PyBuffer_IsContiguous(view, order))
        return refuse_buffer(view, "the tensor is not contiguous; use tensor.contiguous()");
    if (!asks_for(flags, PyBUF_STRIDES))
        view->strides = NULL;
    if (!asks_for(flags, PyBUF_ND)) {
        view->ndim = 1;
        view->shape = NULL;
    }
    view->obj = Py_NewRef(self);
    return 0;
}

static void lender_dealloc(lender_object *self)
{
    tl_release(self->tensor);
    PyObject_Free(self);
}

static PyTypeObject lender_class = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "tallow._C._Lender",
    .tp_basicsize = sizeof(lender_object),
    .tp_dealloc = (destructor)lender_dealloc,
    .tp_as_buffer = &(PyBufferProcs){(getbufferproc)lend},
};

typedef enum { TO_EXPOSE, TO_READ, TO_FILL } purpose;

/* bfloat16 goes out as its bits, in int16. */
static lender_object *new_lender(tl_tensor *tensor, purpose use)
{
    IN_SCOPE();
    tl_tensor *alias = tl_detach(tensor);
    void *data = use == TO_EXPOSE ? tl_data(alias)
                 : use == TO_FILL ? tl_data_to_fill(alias)
                                  : (void *)tl_data_to_read(alias);
    lender_object *self = data ? PyObject_New(lender_object, &lender_class) : (void *)raise_error();
    if (!self)
        return NULL;
    self->tensor = tl_retain(alias);
    self->data = data;
    self->dtype = tl_dtype_of(alias) == TL_BF16 ? TL_I16 : tl_dtype_of(alias);
    for (int i = 0; i < tl_ndim(alias); i++) {
        self->shape[i] = tl_shape(alias).values[i];
        self->strides[i] = tl_strides(alias).values[i] * (Py_ssize_t)tl_dtype_size(self->dtype);
    }
    return self;
}

static bool is_on_cpu(const tl_tensor *tensor)
{
    return tl_device_of(tensor) == tl_device_named("cpu");
}

static const char not_on_cpu[] = "only a tensor on the CPU can share its memory; call .cpu() first";

int tensor_get_buffer(PyObject *self, Py_buffer *view, int flags)
{
    tl_tensor *tensor = tensor_in(self);
    if (!is_on_cpu(tensor))
        return refuse_buffer(view, not_on_cpu);
    if (is_marked_complex(self))
        return refuse_buffer(view, "the tensor is complex; use tensor.numpy()");
    if (tl_requires_grad(tensor))
        return refuse_buffer(view, "the tensor requires grad; use tensor.detach()");
    if (tl_dtype_of(tensor) == TL_BF16)
        return refuse_buffer(view, "buffers have no format for bfloat16; use tensor.float()");
    view->obj = NULL;
    lender_object *lender = trace_read(self) ? new_lender(tensor, TO_EXPOSE) : NULL;
    int status = lender ? lend(lender, view, flags) : -1;
    Py_XDECREF(lender);
    return status;
}

static PyObject *memory_for(purpose use, PyObject *object)
{
    if (!is_tensor(object) || !is_on_cpu(tensor_in(object)))
        return PyErr_Format(PyExc_TypeError, not_on_cpu);
    lender_object *lender = trace_read(object) ? new_lender(tensor_in(object), use) : NULL;
    PyObject *memory = lender ? PyMemoryView_FromObject((PyObject *)lender) : NULL;
    Py_XDECREF(lender);
    return memory;
}

static PyObject *memory_of(PyObject *module, PyObject *object)
{
    return memory_for(TO_EXPOSE, object);
}

/* These three do not expose the memory, so the caller keeps neither the view nor the address. */
static PyObject *memory_to_read(PyObject *module, PyObject *object)
{
    return memory_for(TO_READ, object);
}

static PyObject *memory_to_fill(PyObject *module, PyObject *object)
{
    return memory_for(TO_FILL, object);
}

/* Addresses also serve as identities, and on the meta device only an empty view gives one. */
static PyObject *meta_identity(const tl_tensor *tensor)
{
    IN_SCOPE();
    const void *start = tl_data_to_read(tl_from_storage(tensor, TL_U8, TL_INTS(0), TL_INTS(1), 0));
    size_t offset = (size_t)tl_storage_offset(tensor) * (size_t)tl_dtype_size(tl_dtype_of(tensor));
    return start ? PyLong_FromSize_t((uintptr_t)start + offset) : raise_error();
}

static PyObject *address_to_read(PyObject *module, PyObject *args)
{
    PyObject *tensor;
    if (!PyArg_ParseTuple(args, "O!", tensor_class, &tensor))
        return NULL;
    if (tl_device_of(tensor_in(tensor)) == tl_device_named("meta"))
        return meta_identity(tensor_in(tensor));
    const void *address = tl_data_to_read(tensor_in(tensor));
    return address || !tl_numel(tensor_in(tensor)) ? PyLong_FromVoidPtr((void *)address)
                                                   : raise_error();
}

int add_buffer_functions(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"_from_buffer", from_buffer, METH_VARARGS},
        {"_memory_of", memory_of, METH_O},
        {"_memory_to_read", memory_to_read, METH_O},
        {"_memory_to_fill", memory_to_fill, METH_O},
        {"_address_to_read", address_to_read, METH_VARARGS},
        {NULL},
    };
    if (PyType_Ready(&lender_class) || PyModule_AddFunctions(module, functions) ||
        PyModule_AddFunctions(module, storage_functions))
        return -1;
    return PyModule_AddFunctions(module, dlpack_functions);
}
