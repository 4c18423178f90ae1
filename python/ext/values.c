#include "values.h"

#include "errors.h"
#include "tensor_object.h"

static PyObject *dtypes[TL_U64 + 1], *formats[TL_CHANNELS_LAST_3D + 1];
static PyObject *device_class, *the_cpu, *strided, *type_slot;

int load_value_types(void)
{
    static const char *const format_names[] = {
        [TL_PRESERVE_FORMAT] = "preserve_format",
        [TL_CONTIGUOUS_FORMAT] = "contiguous_format",
        [TL_CHANNELS_LAST] = "channels_last",
        [TL_CHANNELS_LAST_3D] = "channels_last_3d",
    };
    PyObject *types = PyImport_ImportModule("tallow._types");
    bool ok = types && (device_class = PyObject_GetAttrString(types, "device")) &&
              (the_cpu = PyObject_CallFunction(device_class, "s", "cpu")) &&
              (type_slot = PyUnicode_InternFromString("_type")) &&
              (strided = PyObject_GetAttrString(types, "strided"));
    for (tl_dtype dtype = TL_BOOL; ok && dtype <= TL_U64; dtype++)
        ok = (dtypes[dtype] = PyObject_CallMethod(types, "dtype_named", "s", tl_dtype_name(dtype)));
    for (size_t i = 0; ok && i < Py_ARRAY_LENGTH(formats); i++)
        ok = (formats[i] = PyObject_GetAttrString(types, format_names[i]));
    Py_XDECREF(types);
    return ok ? 0 : -1;
}

tl_dtype dtype_in(PyObject *object)
{
    for (tl_dtype dtype = TL_U64; dtype >= TL_BOOL; dtype--)
        if (object == dtypes[dtype])
            return dtype;
    if (object == (PyObject *)&PyFloat_Type)
        return TL_F64;
    if (object == (PyObject *)&PyLong_Type)
        return TL_I64;
    return object == (PyObject *)&PyBool_Type ? TL_BOOL : TL_DTYPE_AUTO;
}

bool format_in(PyObject *object, tl_memory_format *format)
{
    for (*format = 0; *format < Py_ARRAY_LENGTH(formats); ++*format)
        if (object == formats[*format])
            return true;
    return false;
}

bool is_strided(PyObject *object)
{
    return object == strided;
}

bool is_device(PyObject *object)
{
    return Py_IS_TYPE(object, (PyTypeObject *)device_class);
}

/* Spares the commonest device a call into Python. */
static bool names_the_cpu(PyObject *object)
{
    PyObject *name = is_device(object) ? PyObject_GetAttr(object, type_slot) : Py_NewRef(object);
    bool is_cpu =
        name && PyUnicode_Check(name) && PyUnicode_CompareWithASCIIString(name, "cpu") == 0;
    if (!name)
        PyErr_Clear();
    Py_XDECREF(name);
    return is_cpu;
}

const tl_device *device_for(PyObject *object)
{
    if (object == the_cpu || names_the_cpu(object))
        return tl_device_named("cpu");
    PyObject *name = call_package("tallow._types", "device_name", "(O)", object);
    const char *text = name ? PyUnicode_AsUTF8(name) : NULL;
    const tl_device *device = text ? tl_device_named(text) : NULL;
    if (text && !device)
        raise_error();
    Py_XDECREF(name);
    return device;
}

/* A name, since "cuda" is whichever GPU is current when a tensor is made. Empty for the CPU. */
static _Thread_local char default_name[48];

const tl_device *or_default_device(const tl_device *given)
{
    return given || !default_name[0] ? given : tl_device_named(default_name);
}

PyObject *set_default_device(PyObject *module, PyObject *name)
{
    const char *text = name == Py_None ? "" : PyUnicode_AsUTF8(name);
    if (!text)
        return NULL;
    if (*text && !tl_device_named(text))
        return raise_error();
    PyOS_snprintf(default_name, sizeof default_name, "%s", text);
    Py_RETURN_NONE;
}

PyObject *default_device(PyObject *module, PyObject *unused)
{
    return default_name[0] ? PyUnicode_FromString(default_name) : Py_NewRef(Py_None);
}

PyObject *wrap_dtype(tl_dtype dtype)
{
    return Py_NewRef(dtype ? dtypes[dtype] : Py_None);
}

PyObject *wrap_device(const tl_device *device)
{
    if (!device)
        return raise_error();
    const char *name = tl_device_name(device);
    return strcmp(name, "cpu") ? PyObject_CallFunction(device_class, "s", name)
                               : Py_NewRef(the_cpu);
}

static void release_handle(PyObject *capsule)
{
    tl_release(PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule)));
}

PyObject *wrap_handle(void *handle, const char *kind)
{
    PyObject *capsule = handle ? PyCapsule_New(handle, kind, release_handle) : raise_error();
    if (capsule)
        tl_retain(handle);
    return capsule;
}

static const char generator_kind[] = "tallow generator";

PyObject *wrap_generator(tl_generator *generator)
{
    return wrap_handle(generator, generator_kind);
}

tl_generator *generator_in(PyObject *object)
{
    PyObject *handle = PyObject_GetAttrString(object, "_handle");
    tl_generator *generator = handle ? PyCapsule_GetPointer(handle, generator_kind) : NULL;
    Py_XDECREF(handle);
    PyErr_Clear();
    return generator;
}
