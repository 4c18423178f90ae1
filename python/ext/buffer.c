#include "buffer.h"

#include "errors.h"
#include "tensor_object.h"
#include "values.h"

/* Codes of the struct module. bfloat16 has none. */
static const char *const codes[TL_F64 + 1] = {
    [TL_BOOL] = "?", [TL_U8] = "B",  [TL_I8] = "b",
    [TL_I16] = "h",  [TL_I32] = "i", [TL_I64] = sizeof(long) == 8 ? "l" : "q",
    [TL_F16] = "e",  [TL_F32] = "f", [TL_F64] = "d",
};

static tl_dtype dtype_of_buffer(const Py_buffer *view)
{
    const char *code = view->format;
    if (*code == '@' || *code == '=' || *code == (PY_LITTLE_ENDIAN ? '<' : '>'))
        code++;
    if (!strcmp(code, "l") || !strcmp(code, "q"))
        return view->itemsize == 8 ? TL_I64 : TL_I32;
    for (tl_dtype dtype = TL_BOOL; dtype <= TL_F64; dtype++)
        if (codes[dtype] && !strcmp(code, codes[dtype]))
            return dtype;
    return TL_DTYPE_AUTO;
}

static PyObject *tensor_over(PyObject *memory, tl_dtype dtype)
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
                                 .owner = payload_of(Py_NewRef(memory)),
                                 .read_only = view->readonly};
    tl_scope scope = tl_scope_open();
    return leave_with_tensor(
        scope, tl_from_memory(view->buf, dtype, (tl_ints){shape, view->ndim}, &options));
}

static PyObject *from_buffer(PyObject *module, PyObject *args)
{
    PyObject *exporter, *dtype = Py_None;
    if (!PyArg_ParseTuple(args, "O|O", &exporter, &dtype))
        return NULL;
    PyObject *memory = PyMemoryView_FromObject(exporter);
    if (!memory)
        return NULL;
    PyObject *result =
        tensor_over(memory, dtype == Py_None ? dtype_of_buffer(PyMemoryView_GET_BUFFER(memory))
                                             : dtype_in(dtype));
    Py_DECREF(memory);
    return result;
}

/* Lends a tensor's memory. Its tensor is a private alias, so `.data =` cannot pull it away. */
typedef struct {
    PyObject ob_base;
    tl_tensor *tensor;
    tl_dtype dtype;
    Py_ssize_t shape[TL_MAX_DIMS], strides[TL_MAX_DIMS];
} lender_object;

static int lend(lender_object *self, Py_buffer *view, int flags)
{
    bool is_read_only = tl_is_read_only(self->tensor);
    if ((flags & PyBUF_STRIDES) != PyBUF_STRIDES || (is_read_only && flags & PyBUF_WRITABLE)) {
        PyErr_SetString(PyExc_BufferError, "a tensor lends its memory only as it is");
        view->obj = NULL;
        return -1;
    }
    Py_ssize_t size = (Py_ssize_t)tl_dtype_size(self->dtype);
    *view = (Py_buffer){
        .buf = tl_data(self->tensor),
        .obj = Py_NewRef(self),
        .len = tl_numel(self->tensor) * size,
        .itemsize = size,
        .readonly = is_read_only,
        .ndim = tl_ndim(self->tensor),
        .format = (char *)codes[self->dtype],
        .shape = self->shape,
        .strides = self->strides,
    };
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

/* bfloat16 goes out as its bits, in int16. */
static PyObject *new_lender(tl_tensor *alias)
{
    lender_object *self =
        alias ? PyObject_New(lender_object, &lender_class) : (void *)raise_error();
    if (!self)
        return NULL;
    self->tensor = tl_retain(alias);
    self->dtype = tl_dtype_of(alias) == TL_BF16 ? TL_I16 : tl_dtype_of(alias);
    for (int i = 0; i < tl_ndim(alias); i++) {
        self->shape[i] = tl_shape(alias).values[i];
        self->strides[i] = tl_strides(alias).values[i] * (Py_ssize_t)tl_dtype_size(self->dtype);
    }
    return (PyObject *)self;
}

static PyObject *memory_of(PyObject *module, PyObject *object)
{
    if (!is_tensor(object) || tl_device_of(tensor_in(object)) != tl_device_named("cpu"))
        return PyErr_Format(PyExc_TypeError,
                            "only a tensor on the CPU can share its memory; call .cpu() first");
    tl_scope scope = tl_scope_open();
    PyObject *lender = new_lender(tl_detach(tensor_in(object)));
    tl_scope_close(scope);
    PyObject *memory = lender ? PyMemoryView_FromObject(lender) : NULL;
    Py_XDECREF(lender);
    return memory;
}

int add_buffer_functions(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"_from_buffer", from_buffer, METH_VARARGS},
        {"_memory_of", memory_of, METH_O},
        {NULL},
    };
    return PyType_Ready(&lender_class) ? -1 : PyModule_AddFunctions(module, functions);
}
