#include "footprint.h"

#include "tensor_object.h"

enum {
    MODELS = 8,
    MAX_MODULES = 4096,
    MAX_LINES = 64, /* of one module */
    LINE = 64,
    FIRST_RECORDED_CALL = 3,
    CALLS_BETWEEN_RECORDS = 1024,
};

typedef struct {
    int count, leading; /* the latter lead to the children */
    const char *lines[MAX_LINES];
} module_lines;

typedef struct {
    const void *root;
    size_t calls, count, capacity;
    module_lines *modules;
} footprint;

static footprint footprints[MODELS];

static footprint *footprint_of(const void *root)
{
    for (footprint *f = footprints; f < footprints + MODELS; f++)
        if (f->root == root)
            return f;
    return NULL;
}

bool should_record_footprint(const void *root)
{
    static size_t oldest;
    footprint *f = footprint_of(root);
    if (!f) {
        f = &footprints[oldest++ % MODELS];
        *f = (footprint){root, .capacity = f->capacity, .modules = f->modules};
    }
    if (++f->calls % CALLS_BETWEEN_RECORDS != FIRST_RECORDED_CALL)
        return false;
    f->count = 0;
    return true;
}

static void add(module_lines *m, const void *start, size_t bytes)
{
    const char *line = (const char *)start - (uintptr_t)start % LINE;
    for (; line < (const char *)start + bytes && m->count < MAX_LINES; line += LINE)
        m->lines[m->count++] = line;
}

/* The sizes of what is opaque are estimates. */
static void add_dict(module_lines *m, PyObject *dict)
{
    const PyDictObject *d = (const PyDictObject *)dict;
    size_t used = (size_t)PyDict_GET_SIZE(dict);
    add(m, d, sizeof *d);
    if (d->ma_values)
        add(m, d->ma_values, used * sizeof(PyObject *));
    else if (used)
        add(m, d->ma_keys, 40 + 20 * used);
}

static void add_tensors(module_lines *m, PyObject *registry)
{
    PyObject *value;
    add_dict(m, registry);
    for (Py_ssize_t position = 0; PyDict_Next(registry, &position, NULL, &value);) {
        if (is_tensor(value)) {
            add(m, value, offsetof(tensor_object, attributes));
            add(m, tensor_in(value), 3 * LINE);
        }
    }
}

static void list_lines(module_lines *m, PyObject *module, PyObject *attributes,
                       PyObject *const hooks[4])
{
    PyObject *value = PyDict_GetItemString(attributes, "_modules"), *name;
    add(m, (const char *)module - 4 * sizeof module, 6 * sizeof module); /* with its dict's slot */
    add_dict(m, attributes);
    if (value && PyDict_Check(value))
        add_dict(m, value);
    m->leading = m->count;
    for (Py_ssize_t position = 0; PyDict_Next(attributes, &position, &name, &value);) {
        if (name == hooks[0] || name == hooks[1] || name == hooks[2] || name == hooks[3] ||
            PyTuple_CheckExact(value))
            add(m, value, sizeof(PyTupleObject));
        else if (PyDict_CheckExact(value) && PyDict_GET_SIZE(value) &&
                 PyDict_GET_SIZE(value) < MAX_LINES)
            add_tensors(m, value);
    }
}

void record_module(const void *root, PyObject *module, PyObject *const hooks[4])
{
    PyObject *attributes = PyObject_GenericGetDict(module, NULL);
    module_lines listed = {0};
    if (attributes)
        list_lines(&listed, module, attributes, hooks);
    else
        PyErr_Clear();
    Py_XDECREF(attributes);
    footprint *f = footprint_of(root);
    if (!f || f->count == MAX_MODULES)
        return;
    if (f->count == f->capacity) {
        size_t capacity = 2 * f->capacity + 16;
        module_lines *moved = realloc(f->modules, capacity * sizeof *moved);
        if (!moved)
            return;
        f->modules = moved;
        f->capacity = capacity;
    }
    f->modules[f->count++] = listed;
}

void prefetch_module(const void *root, size_t index, bool is_whole)
{
    const footprint *f = footprint_of(root);
    if (!f || index >= f->count)
        return;
    const module_lines *m = &f->modules[index];
    for (int i = 0, count = is_whole ? m->count : m->leading; i < count; i++)
        __builtin_prefetch(m->lines[i]);
    for (size_t at = 0; index + 2 < f->count && at < (is_whole ? sizeof *m : 3 * LINE); at += LINE)
        __builtin_prefetch((const char *)(m + 2) + at);
}
