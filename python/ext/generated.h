/* What tools/generate_binding defines, and all that its output needs. Each table ends in zeros. */
#ifndef TALLOW_EXT_GENERATED_H
#define TALLOW_EXT_GENERATED_H

#include "call.h"
#include "errors.h"
#include "results.h"
#include "tensor_object.h"
#include "values.h"

#include <tallow/host_profiler.h>

typedef struct {
    function *function;
    const char *namespace;     /* a submodule of tallow._C, or "" */
    const char *public_module; /* where users find it, and so does pickle */
    PyMethodDef definition;
} exported_function;

extern exported_function generated_functions[];

/* One overload for each description. */
extern const overload generated_operators[];

extern result_type *const generated_result_types[];

extern PyMethodDef generated_tensor_methods[];
extern PyGetSetDef generated_tensor_attributes[];
extern const PyType_Slot generated_tensor_slots[];

/* Indexed by Py_LT and the rest. */
extern function *const generated_comparisons[];

#endif
