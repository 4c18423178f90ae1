/* What tallow.storage needs: a tensor's whole memory, views of it, and mapped files. */
#include "buffer.h"

#include <sys/mman.h>

#include <tallow/storage.h>

#include "arguments.h"
#include "complex_tensors.h"
#include "errors.h"
#include "tensor_object.h"
#include "trace.h"
#include "values.h"

static PyObject *storage_bytes(PyObject *module, PyObject *args)
{
    PyObject *tensor;
    if (!PyArg_ParseTuple(args, "O!", tensor_class, &tensor) || !trace_read(tensor))
        return NULL;
    IN_SCOPE();
    return wrap_tensor(tl_storage_bytes(tensor_in(tensor)));
}

static PyObject *from_storage(PyObject *module, PyObject *args)
{
    PyObject *source, *dtype, *sizes, *steps;
    long long offset;
    argument shape, strides;
    IN_CALL();
    if (!PyArg_ParseTuple(args, "O!OOOL", tensor_class, &source, &dtype, &sizes, &steps, &offset) ||
        !require(&call, KIND_INTS, sizes, "the shape", &shape) ||
        !require(&call, KIND_INTS, steps, "the strides", &strides))
        return NULL;
    if (is_complex_dtype(dtype))
        return call_package("tallow._complex.creation", "from_storage", "O", args);
    return wrap_tensor(
        tl_from_storage(tensor_in(source), dtype_in(dtype), shape.ints, strides.ints, offset));
}

static PyObject *move_storage(PyObject *module, PyObject *args)
{
    PyObject *tensor, *owner;
    unsigned long long address;
    if (!PyArg_ParseTuple(args, "O!KO", tensor_class, &tensor, &address, &owner))
        return NULL;
    return wrap_status(tl_move_storage(tensor_in(tensor), (void *)(uintptr_t)address,
                                       payload_of(Py_NewRef(owner))));
}

typedef struct {
    void *start;
    size_t bytes;
} mapping;

static void unmap(void *data)
{
    mapping *mapped = data;
    munmap(mapped->start, mapped->bytes);
    free(mapped);
}

/* Python's own mmap would hold a file descriptor for each mapping, and those run out. */
static PyObject *map_file(PyObject *module, PyObject *args)
{
    int descriptor, is_shared;
    Py_ssize_t bytes;
    if (!PyArg_ParseTuple(args, "inp", &descriptor, &bytes, &is_shared))
        return NULL;
    mapping *mapped = malloc(sizeof *mapped);
    if (!mapped)
        return PyErr_NoMemory();
    mapped->bytes = bytes ? (size_t)bytes : 1;
    mapped->start = mmap(NULL, mapped->bytes, PROT_READ | PROT_WRITE,
                         is_shared ? MAP_SHARED : MAP_PRIVATE | MAP_NORESERVE, descriptor, 0);
    if (mapped->start == MAP_FAILED) {
        PyErr_SetFromErrno(PyExc_OSError);
        free(mapped);
        return NULL;
    }
    IN_SCOPE();
    return wrap_tensor(tl_from_memory(mapped->start, TL_U8, TL_INTS(bytes),
                                      &(tl_memory_options){.owner = {mapped, unmap}}));
}

/* Swaps the pages of a whole private mapping for a copy at the same address. Touching them would
 * not do: truncating a file takes even the copied pages from its mappings. */
static PyObject *detach_mapping(PyObject *module, PyObject *args)
{
    PyObject *tensor;
    Py_ssize_t file_bytes; /* which may be fewer by now, and reading beyond them would fault */
    if (!PyArg_ParseTuple(args, "O!n", tensor_class, &tensor, &file_bytes))
        return NULL;
    void *start = tl_data(tensor_in(tensor));
    size_t bytes = (size_t)tl_numel(tensor_in(tensor));
    if (!bytes)
        Py_RETURN_NONE;
    void *copy = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED)
        return PyErr_SetFromErrno(PyExc_OSError);
    memcpy(copy, start, Py_MIN(bytes, (size_t)file_bytes));
    if (mremap(copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, start) != MAP_FAILED)
        Py_RETURN_NONE;
    PyErr_SetFromErrno(PyExc_OSError);
    munmap(copy, bytes);
    return NULL;
}

PyMethodDef storage_functions[] = {
    {"_storage_bytes", storage_bytes, METH_VARARGS},
    {"_from_storage", from_storage, METH_VARARGS},
    {"_move_storage", move_storage, METH_VARARGS},
    {"_map_file", map_file, METH_VARARGS},
    {"_detach_mapping", detach_mapping, METH_VARARGS},
    {NULL},
};
