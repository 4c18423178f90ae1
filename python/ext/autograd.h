/* The parts of tallow._C behind tallow.autograd. */
#ifndef TALLOW_EXT_AUTOGRAD_H
#define TALLOW_EXT_AUTOGRAD_H

#include "host.h"

int add_node_class(PyObject *module);
int add_hook_functions(PyObject *module);
int add_saved_tensor_functions(PyObject *module);
int add_custom_functions(PyObject *module);
int add_backward_functions(PyObject *module);

/* NULL gives None. */
PyObject *wrap_node(tl_node *node);

/* Converters for PyArg_ParseTuple's "O&". */
int parse_node(PyObject *object, void *node);
int parse_tensor(PyObject *object, void *tensor);

/* For callbacks, on any thread: takes the GIL until the enclosing block ends. */
#define HOLD_GIL() \
    PyGILState_STATE gil __attribute__((cleanup(release_gil), unused)) = PyGILState_Ensure()

static inline void release_gil(const PyGILState_STATE *gil)
{
    PyGILState_Release(*gil);
}

/* These take the reference to what a Python callback returned, or NULL if it raised. The tensors
 * that they give belong to the innermost scope, and None gives TL_NONE. */
tl_status status_from_callback(PyObject *result);
tl_tensor *tensor_from_callback(PyObject *result, const char *source);
tl_status tensors_from_callback(PyObject *result, const char *source, tl_tensor **items, int count);

#endif
