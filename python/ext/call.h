/* Calling a function from its table: matching arguments to its overloads. */
#ifndef TALLOW_EXT_CALL_H
#define TALLOW_EXT_CALL_H

#include "arguments.h"

enum { MAX_PARAMETERS = 20 };
enum { IS_OPTIONAL = 1, TAKES_NONE = 2, IS_KEYWORD_ONLY = 4, IS_VARIADIC = 8 };

typedef struct {
    const char *name;
    argument_kind kind;
    unsigned flags;
    argument default_value;
} parameter;

typedef struct {
    PyObject *(*run)(const argument *arguments);
    const parameter *parameters; /* ends with one that has no name */
    const char *signature;
    const char *description; /* for the tracer; NULL if no tensor goes in or out */
} overload;

typedef struct {
    const char *name;
    const overload *overloads; /* ends with one that has no `run` */
    bool takes_out;
    PyObject *object; /* once exported; NULL for a method */
} function;

/* `self` is NULL unless the function is a method. The rest is as for METH_FASTCALL. */
PyObject *call_function(function *callee, PyObject *self, PyObject *const *args, Py_ssize_t count,
                        PyObject *keywords);

/* For number slots: left.forward(right), else right.reflected(left), else NotImplemented. */
PyObject *call_operator(function *forward, function *reflected, PyObject *left, PyObject *right);

/* The getter of an attribute whose closure is a function. */
PyObject *get_generated(PyObject *self, void *callee);

#endif
