/* tallow.Tensor: the one Python object of a tensor. */
#ifndef TALLOW_EXT_TENSOR_OBJECT_H
#define TALLOW_EXT_TENSOR_OBJECT_H

#include "host.h"

typedef struct {
    PyObject ob_base;
    tl_tensor *tensor;
    PyObject *attributes, *weak_references;
    bool is_complex; /* see complex_tensors.h */
} tensor_object;

extern PyTypeObject *tensor_class;

int add_tensor_class(PyObject *module);

static inline bool is_tensor(PyObject *object)
{
    return PyObject_TypeCheck(object, tensor_class);
}

static inline tl_tensor *tensor_in(PyObject *object)
{
    return ((tensor_object *)object)->tensor;
}

static inline bool is_marked_complex(PyObject *tensor)
{
    return ((tensor_object *)tensor)->is_complex;
}

/* These take results of the core: TL_NONE gives None, and a failure is raised. */
PyObject *wrap_tensor(tl_tensor *tensor);
PyObject *wrap_tensors(tl_tensors tensors);

/* The same for a list that is known to be valid, and may be empty. */
PyObject *tuple_of_tensors(tl_tensor *const *items, int count);

/* Takes the reference to `tuple`, which is new, or NULL. */
PyObject *filled_with_tensors(PyObject *tuple, tl_tensor *const *items, int count);

/* For a tensor that Python has never seen. */
PyObject *wrap_tensor_as(tl_tensor *tensor, PyTypeObject *class);

/* Frees the objects that were kept for their weak references, and whose tensors the core has left.
 */
void release_lingering(void);

/* The members that are bound by hand. */
extern PyMethodDef tensor_methods[];
extern PyGetSetDef tensor_attributes[];
PyObject *tensor_new(PyTypeObject *class, PyObject *args, PyObject *keywords);
PyObject *tensor_from_numbers(PyObject *unused, PyObject *const *args, Py_ssize_t count);
PyObject *tensor_to_numbers(PyObject *unused, PyObject *object);
Py_ssize_t tensor_length(PyObject *self);
PyObject *tensor_get_item(PyObject *self, PyObject *key);
int tensor_set_item(PyObject *self, PyObject *key, PyObject *value);

#endif
