/* tallow._C. Its state is the process's, as the core's is, so it can be loaded only once. */
#include "autograd.h"
#include "buffer.h"
#include "complex_tensors.h"
#include "distributed.h"
#include "generated.h"
#include "nn_module.h"
#include "overrides.h"
#include "profiler.h"
#include "trace.h"

static PyObject *intern_path(PyObject *module, PyObject *text)
{
    PyObject *bytes = PyUnicode_AsEncodedString(text, "utf-8", "backslashreplace");
    if (!bytes)
        return NULL;
    tl_path path = tl_path_intern(PyBytes_AS_STRING(bytes));
    Py_DECREF(bytes);
    return PyLong_FromUnsignedLong(path);
}

static PyObject *swap_path(PyObject *module, PyObject *number)
{
    unsigned long path = PyLong_AsUnsignedLong(number);
    return PyErr_Occurred() ? NULL : PyLong_FromUnsignedLong(tl_swap_path((tl_path)path));
}

static PyObject *keep_call_sites(PyObject *module, PyObject *flag)
{
    keeps_call_sites = flag == Py_True;
    Py_RETURN_NONE;
}

/* Borrowed. The submodule is made on first use, and can then be imported. */
static PyObject *namespace_in(PyObject *module, const char *name)
{
    if (!*name)
        return module;
    PyObject *dotted = PyUnicode_FromFormat("tallow._C.%s", name);
    PyObject *namespace = dotted ? PyImport_AddModuleObject(dotted) : NULL;
    Py_XDECREF(dotted);
    return namespace && PyModule_AddObjectRef(module, name, namespace) == 0 ? namespace : NULL;
}

/* PyTorch writes most of nn.functional in Python, and libraries set attributes on its functions.
 * These are built-in functions that allow it. They are never freed. */
typedef struct {
    PyCFunctionObject function;
    PyObject *attributes;
} function_with_attributes;

static PyTypeObject function_with_attributes_class = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "builtin_function_or_method",
    .tp_basicsize = sizeof(function_with_attributes),
    .tp_dictoffset = offsetof(function_with_attributes, attributes),
    .tp_flags = Py_TPFLAGS_DEFAULT,
};

static PyObject *allowing_attributes(PyObject *plain)
{
    PyTypeObject *class = &function_with_attributes_class;
    class->tp_base = &PyCFunction_Type;
    class->tp_getset = PyCFunction_Type.tp_getset; /* or the class's __doc__ would hide theirs */
    PyObject *copy = plain && PyType_Ready(class) == 0 ? PyType_GenericAlloc(class, 0) : NULL;
    if (copy) {
        PyCFunctionObject *to = (PyCFunctionObject *)copy, *from = (PyCFunctionObject *)plain;
        to->m_ml = from->m_ml;
        to->m_module = Py_NewRef(from->m_module);
        to->vectorcall = from->vectorcall;
    }
    Py_XDECREF(plain);
    return copy;
}

static int add_generated_functions(PyObject *module)
{
    for (exported_function *row = generated_functions; row->function; row++) {
        PyObject *namespace = namespace_in(module, row->namespace);
        PyObject *home = namespace ? PyUnicode_InternFromString(row->public_module) : NULL;
        row->function->object = home ? PyCFunction_NewEx(&row->definition, NULL, home) : NULL;
        Py_XDECREF(home);
        if (strcmp(row->namespace, "_nn_functional") == 0)
            row->function->object = allowing_attributes(row->function->object);
        if (!row->function->object ||
            PyModule_AddObjectRef(namespace, row->definition.ml_name, row->function->object))
            return -1;
    }
    return 0;
}

PyMODINIT_FUNC PyInit__C(void);

PyMODINIT_FUNC PyInit__C(void)
{
    static PyMethodDef functions[] = {
        {"_intern_path", intern_path, METH_O, "The number that stands for a dotted module path."},
        {"_swap_path", swap_path, METH_O, "Credits new nodes to a path, and returns the last."},
        {"_set_default_device", set_default_device, METH_O},
        {"_default_device", default_device, METH_NOARGS},
        {"_keep_call_sites", keep_call_sites, METH_O},
        {NULL},
    };
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "tallow._C", "tallow's core.", -1,
                                     functions};
    PyObject *folder = call_package("tallow._errors", "package_folder", "()");
    if (!folder)
        return NULL;
    int failed = install_host(folder);
    Py_DECREF(folder);
    if (failed)
        return NULL;

    PyObject *module = PyModule_Create(&definition);
    if (module &&
        (PyModule_AddStringConstant(module, "_version", tl_version()) || load_value_types() ||
         add_size_class(module) || add_tensor_class(module) || add_generated_functions(module) ||
         add_overrides(module) || add_complex_functions(module) || add_result_functions(module) ||
         add_buffer_functions(module) || add_node_class(module) || add_hook_functions(module) ||
         add_saved_tensor_functions(module) || add_custom_functions(module) ||
         add_backward_functions(module) || add_distributed_functions(module) ||
         add_nn_module_functions(module) || add_profiler_functions(module) ||
         add_trace_functions(module)))
        Py_CLEAR(module);
    return module;
}
