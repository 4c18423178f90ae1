/* The object owns a reference to its tensor, and the tensor's binding points back weakly.
 *
 * When Python lets go of the object while the core still holds the tensor, a class other than
 * Tensor, being complex and any attributes are parked in the tensor's payload, and the next object
 * takes them. A weak reference needs the object itself, so an object that has one lingers instead.
 */
#include "tensor_object.h"

#include <structmember.h>

#include "buffer.h"
#include "complex_tensors.h"
#include "errors.h"
#include "generated.h"

PyTypeObject *tensor_class;

/* A free list of plain Tensor objects, all fields NULL. It saves a tenth of a small call. */
static PyObject *free_list[16];
static size_t free_count;

static PyObject *allocate(PyTypeObject *class)
{
    if (class == tensor_class && free_count > 0) {
        PyObject *reused = PyObject_Init(free_list[--free_count], class);
        PyObject_GC_Track(reused);
        return reused;
    }
    /* A collection here could run code that binds the same tensor. */
    bool was_collecting = PyGC_Disable();
    PyObject *object = PyType_GenericAlloc(class, 0);
    if (was_collecting)
        PyGC_Enable();
    return object;
}

static PyObject *bind(tl_tensor *tensor, PyTypeObject *class, PyObject *attributes)
{
    tensor_object *object = (tensor_object *)allocate(class);
    if (!object)
        return NULL;
    object->tensor = tl_retain(tensor);
    object->attributes = Py_XNewRef(attributes);
    tl_tensor_set_binding(tensor, object);
    return (PyObject *)object;
}

static PyObject *unpark(tl_tensor *tensor, PyObject *parked)
{
    PyObject *attributes = PyTuple_GET_SIZE(parked) > 2 ? PyTuple_GET_ITEM(parked, 2) : NULL;
    PyObject *object = bind(tensor, (PyTypeObject *)PyTuple_GET_ITEM(parked, 0), attributes);
    if (!object)
        return NULL;
    ((tensor_object *)object)->is_complex = PyTuple_GET_ITEM(parked, 1) == Py_True;
    tl_tensor_set_payload(tensor, TL_NO_PAYLOAD);
    return object;
}

PyObject *wrap_tensor(tl_tensor *tensor)
{
    if (!tensor)
        return raise_error();
    if (tensor == TL_NONE)
        Py_RETURN_NONE;
    tensor_object *bound = tl_tensor_binding(tensor);
    if (bound && Py_REFCNT(bound) > 0)
        return Py_NewRef(bound);
    if (bound) /* an instance of a subclass, part of the way through its destruction */
        return complex_like(bind(tensor, Py_TYPE(bound), bound->attributes), (PyObject *)bound);
    PyObject *parked = object_in(tl_tensor_payload(tensor));
    return parked ? unpark(tensor, parked) : bind(tensor, tensor_class, NULL);
}

PyObject *wrap_tensor_as(tl_tensor *tensor, PyTypeObject *class)
{
    return tensor ? bind(tensor, class, NULL) : raise_error();
}

PyObject *filled_with_tensors(PyObject *tuple, tl_tensor *const *items, int count)
{
    for (int i = 0; tuple && i < count; i++) {
        PyObject *item = wrap_tensor(items[i]);
        if (item)
            PyTuple_SET_ITEM(tuple, i, item);
        else
            Py_CLEAR(tuple);
    }
    return tuple;
}

PyObject *tuple_of_tensors(tl_tensor *const *items, int count)
{
    return filled_with_tensors(PyTuple_New(count), items, count);
}

PyObject *wrap_tensors(tl_tensors tensors)
{
    return tensors.items ? tuple_of_tensors(tensors.items, tensors.count) : raise_error();
}

/* Without memory the class and attributes are lost, since a destructor cannot fail. */
static void park(tensor_object *self)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    bool was_collecting = PyGC_Disable();
    PyObject *parked = PyTuple_Pack(self->attributes ? 3 : 2, Py_TYPE(self),
                                    self->is_complex ? Py_True : Py_False, self->attributes);
    if (was_collecting)
        PyGC_Enable();
    if (parked)
        tl_tensor_set_payload(self->tensor, payload_of(parked));
    PyErr_Restore(type, value, traceback);
}

static void unbind(tensor_object *self)
{
    if (tl_tensor_binding(self->tensor) != self)
        return;
    if ((self->attributes || self->is_complex || !Py_IS_TYPE(self, tensor_class)) &&
        tl_is_shared(self->tensor))
        park(self);
    tl_tensor_set_binding(self->tensor, NULL);
}

static void let_go(tensor_object *self)
{
    tl_tensor *tensor = self->tensor;
    self->tensor = NULL;
    self->is_complex = false;
    Py_CLEAR(self->attributes);
    tl_release(tensor);
}

/* Objects that Python let go of while they had weak references and the core held their tensors. */
static PyObject *lingering;

/* Runs at most once for an object, which then lingers until nobody else wants it or its tensor. */
static void tensor_finalize(tensor_object *self)
{
    if (!self->weak_references || !self->tensor || !tl_is_shared(self->tensor))
        return;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyList_Append(lingering, (PyObject *)self); /* without memory, the weak references die */
    PyErr_Restore(type, value, traceback);
}

void release_lingering(void)
{
    /* A few at a time, in turn, so that a long list does not slow every release. */
    enum { MAX_LOOKS = 64 };
    static Py_ssize_t next;
    static bool is_running; /* each release calls this again, which must not nest */
    if (is_running || PyList_GET_SIZE(lingering) == 0)
        return;
    is_running = true;
    for (Py_ssize_t looks = Py_MIN(PyList_GET_SIZE(lingering), MAX_LOOKS);
         looks > 0 && PyList_GET_SIZE(lingering) > 0; looks--) {
        Py_ssize_t last = PyList_GET_SIZE(lingering) - 1;
        next = next > 0 && next <= last ? next - 1 : last;
        tensor_object *object = (tensor_object *)PyList_GET_ITEM(lingering, next);
        if (Py_REFCNT(object) > 1 || (object->weak_references && tl_is_shared(object->tensor)))
            continue;
        PyList_SET_ITEM(lingering, next, PyList_GET_ITEM(lingering, last));
        Py_SET_SIZE(lingering, last);
        Py_DECREF(object);
    }
    is_running = false;
}

static void tensor_dealloc(tensor_object *self)
{
    PyTypeObject *class = Py_TYPE(self);
    if (class == tensor_class && self->weak_references &&
        PyObject_CallFinalizerFromDealloc((PyObject *)self))
        return;
    PyObject_GC_UnTrack(self);
    unbind(self);
    if (self->weak_references)
        PyObject_ClearWeakRefs((PyObject *)self);
    let_go(self);
    if (class == tensor_class && free_count < Py_ARRAY_LENGTH(free_list) &&
        !PyObject_GC_IsFinalized((PyObject *)self))
        free_list[free_count++] = (PyObject *)self;
    else
        class->tp_free(self);
    Py_DECREF(class);
    release_lingering();
}

/* While the core also holds the tensor, the class and attributes must outlive this object, so
 * they are hidden from the collector, which then takes them to be held from outside. */
static int tensor_traverse(tensor_object *self, visitproc visit, void *arg)
{
    if (!is_sole_owner(self->tensor))
        return 0;
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->attributes);
    return traverse_handle(self->tensor, visit, arg);
}

static int tensor_clear(tensor_object *self)
{
    unbind(self);
    let_go(self);
    return 0;
}

static PyObject *tensor_compare(PyObject *self, PyObject *other, int comparison)
{
    return call_operator(generated_comparisons[comparison], NULL, self, other);
}

/* The class keeps pointers into the result, so it is never freed. */
static void *joined_tables(const void *first, const void *second, size_t row_bytes)
{
    const char *tables[] = {first, second};
    size_t bytes[2] = {0};
    for (int i = 0; i < 2; i++)
        while (*(const char *const *)(tables[i] + bytes[i])) /* a row starts with its name */
            bytes[i] += row_bytes;
    char *joined = PyMem_RawCalloc(1, bytes[0] + bytes[1] + row_bytes);
    if (!joined)
        return PyErr_NoMemory();
    memcpy(joined, first, bytes[0]);
    memcpy(joined + bytes[0], second, bytes[1]);
    return joined;
}

int add_tensor_class(PyObject *module)
{
    static PyMemberDef offsets[] = {
        {"__dictoffset__", T_PYSSIZET, offsetof(tensor_object, attributes), READONLY},
        {"__weaklistoffset__", T_PYSSIZET, offsetof(tensor_object, weak_references), READONLY},
        {NULL},
    };
    void *methods = joined_tables(tensor_methods, generated_tensor_methods, sizeof(PyMethodDef));
    void *attributes =
        joined_tables(tensor_attributes, generated_tensor_attributes, sizeof(PyGetSetDef));
    if (!methods || !attributes || !(lingering = PyList_New(0)))
        return -1;

    enum { MAX_SLOTS = 64 };
    PyType_Slot slots[MAX_SLOTS] = {
        {Py_tp_doc, "A strided array of numbers, which can record how it was computed."},
        {Py_tp_new, tensor_new},
        {Py_tp_finalize, tensor_finalize},
        {Py_tp_dealloc, tensor_dealloc},
        {Py_tp_traverse, tensor_traverse},
        {Py_tp_clear, tensor_clear},
        {Py_tp_hash, PyBaseObject_Type.tp_hash},
        {Py_tp_richcompare, tensor_compare},
        {Py_tp_members, offsets},
        {Py_tp_methods, methods},
        {Py_tp_getset, attributes},
        {Py_bf_getbuffer, tensor_get_buffer},
        {Py_mp_length, tensor_length},
        {Py_mp_subscript, tensor_get_item},
        {Py_mp_ass_subscript, tensor_set_item},
    };
    PyType_Slot *end = slots;
    while (end->slot)
        end++;
    for (const PyType_Slot *slot = generated_tensor_slots; slot->slot; slot++)
        *end++ = *slot;

    unsigned flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC;
    PyType_Spec spec = {"tallow.Tensor", sizeof(tensor_object), 0, flags, slots};
    tensor_class = (PyTypeObject *)PyType_FromSpec(&spec);
    static PyMethodDef functions[] = {
        {"_to_numbers", tensor_to_numbers, METH_O},
        {"_from_numbers", AS_METHOD(tensor_from_numbers), METH_FASTCALL,
         "A tensor from plain numbers in plain lists and tuples; None for anything else."},
        {NULL},
    };
    if (!tensor_class || PyModule_AddFunctions(module, functions))
        return -1;
    return PyModule_AddType(module, tensor_class);
}
