/* DLPack's capsules. A consumer renames the capsule, and must then call the deleter itself. */
#include "buffer.h"

#include <tallow/dlpack.h>

#include "complex_tensors.h"
#include "errors.h"
#include "tensor_object.h"
#include "trace.h"

static const char versioned_name[] = "dltensor_versioned", legacy_name[] = "dltensor";

/* A capsule that was never taken still owns its tensor. */
static void destroy_capsule(PyObject *capsule)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    if (PyCapsule_IsValid(capsule, versioned_name))
        tl_delete_dlpack(PyCapsule_GetPointer(capsule, versioned_name));
    else if (PyCapsule_IsValid(capsule, legacy_name))
        tl_delete_legacy_dlpack(PyCapsule_GetPointer(capsule, legacy_name));
    PyErr_Restore(type, value, traceback);
}

static PyObject *new_capsule(void *managed, bool is_versioned)
{
    return PyCapsule_New(managed, is_versioned ? versioned_name : legacy_name, destroy_capsule);
}

static PyObject *to_dlpack(PyObject *module, PyObject *args)
{
    PyObject *tensor;
    int is_versioned, is_copy;
    if (!PyArg_ParseTuple(args, "O!pp", tensor_class, &tensor, &is_versioned, &is_copy) ||
        !trace_read(tensor))
        return NULL;
    if (is_marked_complex(tensor))
        return refuse_complex("a tensor for DLPack");
    void *managed = is_versioned ? (void *)tl_to_dlpack(tensor_in(tensor), is_copy)
                                 : (void *)tl_to_legacy_dlpack(tensor_in(tensor));
    if (!managed)
        return raise_error();
    PyObject *capsule = new_capsule(managed, is_versioned);
    if (!capsule && is_versioned)
        tl_delete_dlpack(managed);
    else if (!capsule)
        tl_delete_legacy_dlpack(managed);
    return capsule;
}

static PyObject *from_dlpack(PyObject *module, PyObject *capsule)
{
    bool is_versioned = PyCapsule_IsValid(capsule, versioned_name);
    if (!is_versioned && !PyCapsule_IsValid(capsule, legacy_name))
        return PyErr_Format(PyExc_RuntimeError,
                            "from_dlpack: needs an object with __dlpack__, or a DLPack capsule "
                            "that has not been used before, but got %s",
                            Py_TYPE(capsule)->tp_name);
    void *managed = PyCapsule_GetPointer(capsule, is_versioned ? versioned_name : legacy_name);
    /* A producer's deleter may take the GIL, so it runs from a private capsule's destructor. */
    PyObject *keeper = new_capsule(managed, is_versioned);
    if (!keeper)
        return NULL;
    PyCapsule_SetName(capsule, is_versioned ? "used_dltensor_versioned" : "used_dltensor");
    tl_payload owner = payload_of(keeper);
    IN_SCOPE();
    return wrap_tensor(is_versioned ? tl_from_dlpack(managed, &owner)
                                    : tl_from_legacy_dlpack(managed, &owner));
}

PyMethodDef dlpack_functions[] = {
    {"_to_dlpack", to_dlpack, METH_VARARGS},
    {"_from_dlpack", from_dlpack, METH_O},
    {NULL},
};
