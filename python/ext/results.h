/* What becomes of an operator's results: named tuples, and writing them to `out=`. */
#ifndef TALLOW_EXT_RESULTS_H
#define TALLOW_EXT_RESULTS_H

#include "host.h"

/* A class of tallow.return_types, made when it is first needed. */
typedef struct {
    PyStructSequence_Desc description;
    PyTypeObject *class;
} result_type;

PyObject *wrap_named(result_type *type, tl_tensors tensors);
PyObject *wrap_selection(result_type *type, tl_selection selection);

/* For `pin_memory=`. Takes the reference to `tensor`, a new leaf or NULL. */
PyObject *pinned_if(bool is_asked, PyObject *tensor);

/* Writes `result`, a tensor or a tuple of them, to the same number in `out`, and returns those in
 * the same form. Takes the reference to `result`, which may be NULL. */
PyObject *write_out(const char *name, PyObject *result, PyObject *out);

int add_result_functions(PyObject *module);

#endif
