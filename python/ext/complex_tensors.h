/* Complex tensors. To the core one is a real tensor with a last dimension of 2, its pairs. Only its
 * Python object knows better. No signature takes one, so a call goes to tallow._complex, which
 * composes it from real operators or refuses it. */
#ifndef TALLOW_EXT_COMPLEX_TENSORS_H
#define TALLOW_EXT_COMPLEX_TENSORS_H

#include "arguments.h"
#include "tensor_object.h"

/* While set, a complex tensor fits as its pairs. */
extern _Thread_local bool takes_pairs;

static inline bool is_complex(PyObject *object)
{
    return is_tensor(object) && is_marked_complex(object);
}

bool is_complex_dtype(PyObject *object);

/* Whether the object, or an item of a list or tuple, is a complex tensor. */
bool holds_complex(PyObject *object);

/* Whether an argument is a complex tensor, number or dtype. */
bool involves_complex(const given *in);

/* Calls the complex form of `callable` or, if that is NULL, of the Tensor method `name`. */
PyObject *call_complex(PyObject *callable, const char *name, const given *in);

/* Makes `result`, which may be NULL or None, complex if `model` is. Returns it. */
PyObject *complex_like(PyObject *result, PyObject *model);

/* Another tensor for the same elements, which is real. */
PyObject *pairs_of(PyObject *tensor);

/* require() and parse_tensor(), for what does not look at values. */
bool require_or_pairs(call_state *call, argument_kind kind, PyObject *object, const char *what,
                      argument *value);
int parse_tensor_or_pairs(PyObject *object, void *tensor);

/* Raises NotImplementedError, and returns NULL. */
PyObject *refuse_complex(const char *what);

PyObject *complex_dtype_of(PyObject *tensor);

int add_complex_functions(PyObject *module);

#endif
