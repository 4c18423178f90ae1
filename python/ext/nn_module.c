/* In Python, these took as long as the kernels of a small network on one image. */
#include "nn_module.h"

#include "footprint.h"

static struct {
    PyObject *call, *call_impl, *forward, *getattr, *getattribute;
    PyObject *hooks[4], *registries[3];
} names;

enum { MODULES = 1 }; /* in `registries` */

enum { RECENT_PATHS = 4096, MAX_PATH_DEPTH = 100 };

/* How many modules ahead to prefetch. A kernel between two calls would undo a longer lead. */
enum { LISTING_LEAD = 8, CALLING_LEAD = 1 };

/* Given by the class. */
static PyTypeObject *module_class;
static PyObject *module_getattr, *module_call, *module_call_impl, *any_global, *forward_with_hooks;

/* Attributes. */

/* What Module.__getattr__ would find; NULL otherwise, perhaps with an exception. */
static PyObject *find_member(PyObject *self, PyObject *name)
{
    PyObject *attributes = PyObject_GenericGetDict(self, NULL), *found = NULL;
    for (size_t i = 0; attributes && !found && i < Py_ARRAY_LENGTH(names.registries); i++) {
        PyObject *registry = PyDict_GetItemWithError(attributes, names.registries[i]);
        if (!registry || !PyDict_CheckExact(registry))
            break;
        found = Py_XNewRef(PyDict_GetItemWithError(registry, name));
    }
    Py_XDECREF(attributes);
    return found;
}

/* Python would raise and catch an AttributeError on its way to each parameter and child. */
static PyObject *get_attribute(PyObject *self, PyObject *name)
{
    PyObject *found = _PyObject_GenericGetAttrWithDict(self, name, NULL, 1);
    if (!found && !PyErr_Occurred())
        found = find_member(self, name);
    return found || PyErr_Occurred()
               ? found
               : PyObject_CallFunctionObjArgs(module_getattr, self, name, NULL);
}

/* Paths. */

/* The dotted path of each module, by identity, beneath the one that this thread called first. Error
 * notes name these paths. They are found afresh for each outermost call, so they are right however
 * the model was rearranged, and nothing outlasts the call to keep a module alive. */
typedef struct {
    struct path_entry {
        const void *module;
        tl_path path;
        uint32_t index; /* in the order of listing */
    } * entries;        /* open addressing, at most half full */
    size_t count, capacity;
    const void *root;
    bool records_footprint;
} path_table;

static _Thread_local path_table *current_paths;

static size_t mixed(uintptr_t key)
{
    return key * UINT64_C(0x9E3779B97F4A7C15) >> 32;
}

static struct path_entry *entry_for(const path_table *table, const void *module)
{
    for (size_t at = mixed((uintptr_t)module);; at++) {
        struct path_entry *entry = &table->entries[at & (table->capacity - 1)];
        if (!entry->module || entry->module == module)
            return entry;
    }
}

static int make_room(path_table *table)
{
    if (2 * table->count < table->capacity)
        return 0;
    path_table larger = *table;
    larger.capacity = table->capacity ? 8 * table->capacity : 128;
    if (!(larger.entries = PyMem_Calloc(larger.capacity, sizeof *larger.entries))) {
        PyErr_NoMemory();
        return -1;
    }
    for (size_t i = 0; i < table->capacity; i++)
        if (table->entries[i].module)
            *entry_for(&larger, table->entries[i].module) = table->entries[i];
    PyMem_Free(table->entries);
    *table = larger;
    return 0;
}

/* A module's name, and those of its ancestors below the root. */
typedef struct lineage {
    const struct lineage *parent;
    PyObject *name;
    int depth;
    tl_path path;
} lineage;

static PyObject *dotted_path(const lineage *l)
{
    if (!l->parent)
        return PyObject_Str(l->name);
    PyObject *prefix = dotted_path(l->parent);
    PyObject *text = prefix ? PyUnicode_FromFormat("%U.%S", prefix, l->name) : NULL;
    Py_XDECREF(prefix);
    return text;
}

/* Sets the path, usually without reading a character. */
static int find_path(lineage *l)
{
    static struct {
        PyObject *name; /* owned */
        tl_path parent, path;
    } recent[RECENT_PATHS];
    tl_path parent = l->parent ? l->parent->path : 0;
    size_t at = mixed((uintptr_t)l->name + parent) % RECENT_PATHS;
    if (recent[at].name == l->name && recent[at].parent == parent) {
        l->path = recent[at].path;
        return 0;
    }
    PyObject *text = dotted_path(l);
    PyObject *bytes = text ? PyUnicode_AsEncodedString(text, "utf-8", "backslashreplace") : NULL;
    Py_XDECREF(text);
    if (!bytes)
        return -1;
    l->path = tl_path_intern(PyBytes_AS_STRING(bytes));
    Py_DECREF(bytes);
    if (PyUnicode_CheckExact(l->name) && l->path && (parent || !l->parent)) {
        Py_XSETREF(recent[at].name, Py_NewRef(l->name));
        recent[at].parent = parent;
        recent[at].path = l->path;
    }
    return 0;
}

static PyObject *children_of(PyObject *module)
{
    PyObject *children = PyObject_GetAttr(module, names.registries[MODULES]);
    if (children && !PyDict_CheckExact(children))
        Py_SETREF(children, PyObject_CallOneArg((PyObject *)&PyDict_Type, children));
    return children;
}

/* Not by `named_modules`, which a subclass may override, and a call does not call. */
static int list_paths(path_table *table, PyObject *module, const lineage *place)
{
    if (make_room(table))
        return -1;
    struct path_entry *entry = entry_for(table, module);
    if (entry->module)
        return 0;
    *entry = (struct path_entry){module, place ? place->path : 0, (uint32_t)table->count};
    prefetch_module(table->root, table->count++ + LISTING_LEAD, false);
    if (table->records_footprint)
        record_module(table->root, module, names.hooks);
    int depth = place ? place->depth + 1 : 1;
    if (depth > MAX_PATH_DEPTH)
        return 0;
    PyObject *children = children_of(module), *name, *child;
    if (!children)
        return -1;
    int failed = 0;
    for (Py_ssize_t position = 0; !failed && PyDict_Next(children, &position, &name, &child);) {
        if (!PyObject_TypeCheck(child, module_class))
            continue;
        Py_INCREF(name);
        Py_INCREF(child);
        lineage below = {place, name, depth};
        failed = find_path(&below) ? -1 : list_paths(table, child, &below);
        Py_DECREF(name);
        Py_DECREF(child);
    }
    Py_DECREF(children);
    return failed;
}

/* Calling. */

static int is_true(PyObject *self, PyObject *name)
{
    PyObject *value = PyObject_GetAttr(self, name);
    int truth = value ? PyObject_IsTrue(value) : -1;
    Py_XDECREF(value);
    return truth;
}

/* `forward`, with the hooks if there are any. */
static PyObject *what_to_run(PyObject *self)
{
    int has_hooks = PyObject_IsTrue(any_global);
    for (size_t i = 0; !has_hooks && i < Py_ARRAY_LENGTH(names.hooks); i++)
        has_hooks = is_true(self, names.hooks[i]);
    if (has_hooks < 0)
        return NULL;
    return has_hooks ? PyMethod_New(forward_with_hooks, self)
                     : PyObject_GetAttr(self, names.forward);
}

static PyObject *run_outermost(PyObject *self, PyObject *run, PyObject *args, PyObject *keywords)
{
    int has_children = is_true(self, names.registries[MODULES]);
    if (has_children <= 0)
        return has_children ? NULL : PyObject_Call(run, args, keywords);
    /* Not on the stack, which greenlets swap out. */
    path_table *table = PyMem_Calloc(1, sizeof *table);
    if (!table)
        return PyErr_NoMemory();
    table->root = self;
    table->records_footprint = should_record_footprint(self);
    PyObject *result = NULL;
    if (list_paths(table, self, NULL) == 0) {
        current_paths = table;
        result = PyObject_Call(run, args, keywords);
        current_paths = NULL;
    }
    PyMem_Free(table->entries);
    PyMem_Free(table);
    return result;
}

static PyObject *call_impl(PyObject *self, PyObject *args, PyObject *keywords)
{
    PyObject *run = what_to_run(self), *result;
    if (!run)
        return NULL;
    const struct path_entry *entry = current_paths ? entry_for(current_paths, self) : NULL;
    tl_path path = entry ? entry->path : 0;
    if (path)
        prefetch_module(current_paths->root, entry->index + CALLING_LEAD, true);
    tl_path outer = path ? tl_swap_path(path) : 0;
    result = current_paths ? PyObject_Call(run, args, keywords)
                           : run_outermost(self, run, args, keywords);
    if (path)
        tl_swap_path(outer);
    Py_DECREF(run);
    return result;
}

/* What Module.__call__ does. */
static PyObject *call(PyObject *self, PyObject *args, PyObject *keywords)
{
    PyObject *method = PyObject_GetAttr(self, names.call_impl);
    if (!method)
        return NULL;
    PyObject *result = PyMethod_Check(method) && PyMethod_GET_FUNCTION(method) == module_call_impl
                           ? call_impl(PyMethod_GET_SELF(method), args, keywords)
                           : PyObject_Call(method, args, keywords);
    Py_DECREF(method);
    return result;
}

/* The methods stay Python functions, since copy, inspect, weakref and mock treat others
 * differently. Python takes a slot back if its method is later set on the class or on a base. */
static void fill_slots(PyTypeObject *type)
{
    if (_PyType_Lookup(type, names.call) == module_call)
        type->tp_call = call;
    if (_PyType_Lookup(type, names.getattr) == module_getattr &&
        _PyType_Lookup(type, names.getattribute) ==
            _PyType_Lookup(&PyBaseObject_Type, names.getattribute))
        type->tp_getattro = get_attribute;
}

static PyObject *call_module(PyObject *module, PyObject *arguments)
{
    PyObject *self, *args, *keywords;
    if (!PyArg_ParseTuple(arguments, "OO!O!", &self, &PyTuple_Type, &args, &PyDict_Type, &keywords))
        return NULL;
    if (!module_class)
        return PyErr_Format(PyExc_RuntimeError, "tallow.nn has not been imported");
    fill_slots(Py_TYPE(self));
    return call_impl(self, args, keywords);
}

static int keep_attribute(PyObject **kept, PyObject *class, PyObject *name)
{
    PyObject *value = PyObject_GetAttr(class, name);
    if (value)
        Py_XSETREF(*kept, value);
    return value ? 0 : -1;
}

static PyObject *set_module_class(PyObject *module, PyObject *args)
{
    PyObject *class, *marks, *hooked;
    if (!PyArg_ParseTuple(args, "O!OO", &PyType_Type, &class, &marks, &hooked) ||
        keep_attribute(&module_getattr, class, names.getattr) ||
        keep_attribute(&module_call, class, names.call) ||
        keep_attribute(&module_call_impl, class, names.call_impl))
        return NULL;
    Py_XSETREF(any_global, Py_NewRef(marks));
    Py_XSETREF(forward_with_hooks, Py_NewRef(hooked));
    Py_XSETREF(module_class, (PyTypeObject *)Py_NewRef(class));
    Py_RETURN_NONE;
}

int add_nn_module_functions(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"_set_module_class", set_module_class, METH_VARARGS,
         "Takes nn.Module, the marks of global hooks, and the function that runs hooks."},
        {"_call_module", call_module, METH_VARARGS,
         "Calls a module's `forward` with a tuple and a dict of arguments, and runs its hooks."},
        {NULL},
    };
    const struct {
        PyObject **name;
        const char *text;
    } texts[] = {
        {&names.call_impl, "_call_impl"},      {&names.forward, "forward"},
        {&names.getattr, "__getattr__"},       {&names.getattribute, "__getattribute__"},
        {&names.hooks[0], "_forward_hooks"},   {&names.hooks[1], "_forward_pre_hooks"},
        {&names.hooks[2], "_backward_hooks"},  {&names.hooks[3], "_backward_pre_hooks"},
        {&names.registries[0], "_parameters"}, {&names.registries[MODULES], "_modules"},
        {&names.registries[2], "_buffers"},    {&names.call, "__call__"},
    };
    for (size_t i = 0; i < Py_ARRAY_LENGTH(texts); i++)
        if (!(*texts[i].name = PyUnicode_InternFromString(texts[i].text)))
            return -1;
    return PyModule_AddFunctions(module, functions);
}
