/* Python objects as C arguments. tools/generate_binding/c_types.py is the other half. */
#ifndef TALLOW_EXT_ARGUMENTS_H
#define TALLOW_EXT_ARGUMENTS_H

#include "payloads.h"

typedef enum {
    KIND_TENSOR,
    KIND_OPERAND,
    KIND_TENSORS,
    KIND_INTS,
    KIND_INT,
    KIND_INT64,
    KIND_UINT64,
    KIND_REAL,
    KIND_BOOL,
    KIND_OPTIONAL_INT,
    KIND_OPTIONAL_REAL,
    KIND_STRING,
    KIND_DTYPE,
    KIND_FORMAT,
    KIND_LAYOUT,
    KIND_DENSE, /* a flag that would ask for a sparse tensor */
    KIND_DEVICE,
    KIND_GENERATOR,
} argument_kind;

typedef union {
    tl_ints ints;
    tl_tensor *tensor;
    tl_tensors tensors;
    int64_t integer;
    uint64_t bits;
    double real;
    bool flag;
    tl_optional_int optional_int;
    tl_optional_real optional_real;
    const char *string;
    tl_dtype dtype;
    tl_memory_format format;
    const tl_device *device;
    tl_generator *generator;
} argument;

typedef enum {
    FITS,
    MISFITS, /* the wrong sort of object; no exception is set */
    RAISED,
} fit;

/* The arguments of a call, as for METH_FASTCALL. `self`, if there is one, is the first. */
typedef struct {
    PyObject *self;
    PyObject *const *args;
    Py_ssize_t count;
    PyObject *keywords;
    PyObject *const *out; /* its place among the arguments, if it was given and is taken */
} given;

static inline Py_ssize_t keyword_count(const given *in)
{
    return in->keywords ? PyTuple_GET_SIZE(in->keywords) : 0;
}

/* As `*args` and `**kwargs`. */
PyObject *positional_tuple(const given *in);
PyObject *keyword_dict(const given *in);

/* What the converted arguments of one call point into. */
typedef struct {
    tl_scope scope;
    PyObject *kept;    /* a list, or NULL */
    bool saw_subclass; /* or calls are watched: one test sends both off the fast path */
    int words_used;
    int64_t words[48];
} call_state;

extern bool calls_are_watched;

static inline void call_begin(call_state *call)
{
    drain_releases();
    call->scope = tl_scope_open();
    call->kept = NULL;
    call->saw_subclass = calls_are_watched;
    call->words_used = 0;
}

static inline void call_end(call_state *call)
{
    tl_scope_close(call->scope);
    Py_XDECREF(call->kept);
}

/* IN_SCOPE() for a function that converts arguments. Declares `call`. */
#define IN_CALL()                                       \
    call_state call __attribute__((cleanup(call_end))); \
    call_begin(&call)

/* Memory that lasts until call_end(). */
void *call_allocate(call_state *call, size_t bytes);

/* Takes the reference to `object`, which may be NULL, until call_end(). */
PyObject *call_keep(call_state *call, PyObject *object);

/* Whether the object is one of NumPy's arrays, which the extension does not import. */
bool is_array(PyObject *object);

fit convert(call_state *call, argument_kind kind, PyObject *object, argument *value);

/* For integers that were given one by one. */
fit convert_ints(call_state *call, PyObject *const *items, Py_ssize_t count, tl_ints *ints);

/* As in "must be a Tensor or a number". */
const char *kind_string(argument_kind kind);

/* For functions bound by hand: converts, or raises TypeError about `what` and returns false. */
bool require(call_state *call, argument_kind kind, PyObject *object, const char *what,
             argument *value);

#endif
