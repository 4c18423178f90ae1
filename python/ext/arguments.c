#include "arguments.h"

#include "complex_tensors.h"
#include "errors.h"
#include "tensor_object.h"
#include "values.h"

PyObject *positional_tuple(const given *in)
{
    Py_ssize_t first = in->self ? 1 : 0;
    PyObject *tuple = PyTuple_New(first + in->count);
    for (Py_ssize_t i = -first; tuple && i < in->count; i++)
        PyTuple_SET_ITEM(tuple, first + i, Py_NewRef(i < 0 ? in->self : in->args[i]));
    return tuple;
}

PyObject *keyword_dict(const given *in)
{
    PyObject *dict = PyDict_New();
    for (Py_ssize_t k = 0; dict && k < keyword_count(in); k++)
        if (PyDict_SetItem(dict, PyTuple_GET_ITEM(in->keywords, k), in->args[in->count + k]))
            Py_CLEAR(dict);
    return dict;
}

PyObject *call_keep(call_state *call, PyObject *object)
{
    if (object && !call->kept)
        call->kept = PyList_New(0);
    bool is_kept = object && call->kept && PyList_Append(call->kept, object) == 0;
    Py_XDECREF(object);
    return is_kept ? object : NULL;
}

void *call_allocate(call_state *call, size_t bytes)
{
    size_t words = (bytes + sizeof(int64_t) - 1) / sizeof(int64_t);
    if (words <= Py_ARRAY_LENGTH(call->words) - (size_t)call->words_used) {
        call->words_used += (int)words;
        return call->words + call->words_used - words;
    }
    PyObject *block = call_keep(call, PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)bytes));
    return block ? PyByteArray_AS_STRING(block) : NULL;
}

typedef enum { NOT_A_NUMBER, BOOLEAN, INTEGER, REAL } number_kind;

/* Python's numbers, NumPy's scalars, and whatever else converts to one without being an array. */
static number_kind classify_number(PyObject *object)
{
    if (PyLong_Check(object))
        return PyBool_Check(object) ? BOOLEAN : INTEGER;
    if (PyFloat_Check(object))
        return REAL;
    const PyNumberMethods *methods = Py_TYPE(object)->tp_as_number;
    if (!methods || is_tensor(object) || PySequence_Check(object))
        return NOT_A_NUMBER;
    const char *name = Py_TYPE(object)->tp_name;
    if (strncmp(name, "numpy.bool", strlen("numpy.bool")) == 0)
        return BOOLEAN;
    if (strncmp(name, "numpy.c", strlen("numpy.c")) == 0) /* complex: float() drops a part */
        return NOT_A_NUMBER;
    return methods->nb_index ? INTEGER : methods->nb_float ? REAL : NOT_A_NUMBER;
}

bool is_array(PyObject *object)
{
    if (!PyObject_CheckBuffer(object))
        return false;
    for (const PyTypeObject *class = Py_TYPE(object); class; class = class->tp_base)
        if (strcmp(class->tp_name, "numpy.ndarray") == 0)
            return true;
    return false;
}

/* A tensor of one integer, or an array of one that has no dimensions. */
static bool is_lone_integer(PyObject *object)
{
    if (is_array(object)) {
        PyObject *integer = PyNumber_Index(object);
        PyErr_Clear();
        Py_XDECREF(integer);
        return integer != NULL;
    }
    if (!is_tensor(object))
        return false;
    const tl_tensor *tensor = tensor_in(object);
    return tl_numel(tensor) == 1 && !tl_is_floating_point(tensor) && tl_dtype_of(tensor) != TL_BOOL;
}

static fit convert_integer(PyObject *object, int64_t *value)
{
    if (classify_number(object) != INTEGER && !is_lone_integer(object))
        return MISFITS;
    int overflow;
    *value = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (overflow)
        PyErr_Format(PyExc_ValueError, "the integer %S does not fit in 64 bits", object);
    return *value == -1 && PyErr_Occurred() ? RAISED : FITS;
}

static fit convert_int(PyObject *object, int64_t *value)
{
    fit outcome = convert_integer(object, value);
    if (outcome != FITS || *value == (int)*value)
        return outcome;
    PyErr_Format(PyExc_ValueError, "the integer %S does not fit in 32 bits", object);
    return RAISED;
}

/* A negative value stands for the same bits, as for PyTorch's seeds. */
static fit convert_bits(PyObject *object, uint64_t *value)
{
    if (PyLong_Check(object)) {
        *value = PyLong_AsUnsignedLongLong(object);
        if (!PyErr_Occurred())
            return FITS;
        PyErr_Clear();
    }
    return convert_integer(object, (int64_t *)value);
}

/* An array with no dimensions, such as numpy.where() makes of numbers. */
static bool is_lone_real(PyObject *object)
{
    if (!is_array(object))
        return false;
    PyObject *nothing = PyTuple_New(0);
    PyObject *scalar = nothing ? PyObject_GetItem(object, nothing) : NULL;
    bool is_number = scalar && classify_number(scalar);
    PyErr_Clear();
    Py_XDECREF(scalar);
    Py_XDECREF(nothing);
    return is_number;
}

/* A tensor that needs a gradient would lose it here without a word. */
static fit convert_real(PyObject *object, double *value)
{
    bool is_lone_constant = is_tensor(object) && tl_numel(tensor_in(object)) == 1 &&
                            !tl_requires_grad(tensor_in(object));
    if (!is_lone_constant && !classify_number(object) && !is_lone_real(object))
        return MISFITS;
    *value = PyFloat_AsDouble(object);
    return *value == -1 && PyErr_Occurred() ? RAISED : FITS;
}

static fit convert_bool(PyObject *object, bool *value)
{
    number_kind kind = classify_number(object);
    if (kind != BOOLEAN && kind != INTEGER)
        return MISFITS;
    int truth = PyObject_IsTrue(object);
    *value = truth;
    return truth < 0 ? RAISED : FITS;
}

static fit convert_tensor(call_state *call, PyObject *object, tl_tensor **tensor)
{
    if (!Py_IS_TYPE(object, tensor_class)) {
        if (!is_tensor(object))
            return MISFITS;
        call->saw_subclass = true;
    }
    if (is_marked_complex(object) && !takes_pairs)
        return MISFITS;
    *tensor = tensor_in(object);
    return FITS;
}

static bool needs_uint64(PyObject *object, uint64_t *value)
{
    int overflow = 0;
    if (PyLong_Check(object))
        PyLong_AsLongLongAndOverflow(object, &overflow);
    if (overflow <= 0)
        return false;
    *value = PyLong_AsUnsignedLongLong(object);
    bool fits = !PyErr_Occurred();
    PyErr_Clear();
    return fits;
}

static fit convert_operand(call_state *call, PyObject *object, tl_operand **operand)
{
    if (convert_tensor(call, object, operand) == FITS)
        return FITS;
    argument number;
    switch (classify_number(object)) {
    case NOT_A_NUMBER: return MISFITS;
    case BOOLEAN:
        if (convert_bool(object, &number.flag))
            return RAISED;
        *operand = tl_boolean(number.flag);
        break;
    case INTEGER:
        if (needs_uint64(object, &number.bits)) {
            *operand = tl_from_values(&number.bits, TL_U64, TL_NO_INTS);
            break;
        }
        if (convert_integer(object, &number.integer))
            return RAISED;
        *operand = tl_integer(number.integer);
        break;
    case REAL:
        if (convert_real(object, &number.real))
            return RAISED;
        *operand = tl_number(number.real);
        break;
    }
    if (*operand)
        return FITS;
    raise_error();
    return RAISED;
}

/* A list is copied, since another thread may change it while a kernel runs. */
static fit as_tuple(call_state *call, PyObject **object)
{
    if (!PyTuple_Check(*object) && !PyList_Check(*object))
        return MISFITS;
    if (Py_SIZE(*object) > INT_MAX) {
        PyErr_Format(PyExc_ValueError, "a list of %zd items is too long", Py_SIZE(*object));
        return RAISED;
    }
    if (PyList_Check(*object))
        *object = call_keep(call, PyList_AsTuple(*object));
    return *object ? FITS : RAISED;
}

static fit convert_tensors(call_state *call, PyObject *object, tl_tensors *tensors)
{
    fit outcome = as_tuple(call, &object);
    if (outcome != FITS)
        return outcome;
    int count = (int)PyTuple_GET_SIZE(object);
    tl_tensor **items = call_allocate(call, (size_t)count * sizeof(tl_tensor *));
    if (!items)
        return RAISED;
    for (int i = 0; i < count; i++) {
        PyObject *item = PyTuple_GET_ITEM(object, i);
        items[i] = TL_NONE;
        if (item != Py_None && convert_tensor(call, item, &items[i]) != FITS)
            return MISFITS;
    }
    *tensors = (tl_tensors){items, count};
    return FITS;
}

fit convert_ints(call_state *call, PyObject *const *items, Py_ssize_t count, tl_ints *ints)
{
    int64_t *values = call_allocate(call, (size_t)count * sizeof *values);
    fit outcome = values ? FITS : RAISED;
    for (Py_ssize_t i = 0; outcome == FITS && i < count; i++)
        outcome = convert_integer(items[i], &values[i]);
    *ints = (tl_ints){values, (int)count};
    return outcome;
}

static fit convert_int_or_ints(call_state *call, PyObject *object, tl_ints *ints)
{
    if (is_array(object) &&
        !(object = call_keep(call, PyObject_CallMethod(object, "tolist", NULL))))
        return RAISED;
    switch (as_tuple(call, &object)) {
    case FITS: return convert_ints(call, PySequence_Fast_ITEMS(object), Py_SIZE(object), ints);
    case MISFITS: return convert_ints(call, &object, 1, ints);
    default: return RAISED;
    }
}

static fit convert_string(PyObject *object, const char **string)
{
    if (!PyUnicode_Check(object))
        return MISFITS;
    return PyArg_Parse(object, "s", string) ? FITS : RAISED;
}

fit convert(call_state *call, argument_kind kind, PyObject *object, argument *value)
{
    switch (kind) {
    case KIND_TENSOR: return convert_tensor(call, object, &value->tensor);
    case KIND_OPERAND: return convert_operand(call, object, &value->tensor);
    case KIND_TENSORS: return convert_tensors(call, object, &value->tensors);
    case KIND_INTS: return convert_int_or_ints(call, object, &value->ints);
    case KIND_INT: return convert_int(object, &value->integer);
    case KIND_INT64: return convert_integer(object, &value->integer);
    case KIND_UINT64: return convert_bits(object, &value->bits);
    case KIND_REAL: return convert_real(object, &value->real);
    case KIND_BOOL: return convert_bool(object, &value->flag);
    case KIND_OPTIONAL_INT:
        value->optional_int.given = true;
        return convert_integer(object, &value->optional_int.value);
    case KIND_OPTIONAL_REAL:
        value->optional_real.given = true;
        return convert_real(object, &value->optional_real.value);
    case KIND_STRING: return convert_string(object, &value->string);
    case KIND_DTYPE: return (value->dtype = dtype_in(object)) ? FITS : MISFITS;
    case KIND_FORMAT: return format_in(object, &value->format) ? FITS : MISFITS;
    case KIND_LAYOUT: return is_strided(object) ? FITS : MISFITS;
    case KIND_DENSE: return object == Py_False ? FITS : MISFITS;
    case KIND_DEVICE:
        if (!is_device(object) && !PyUnicode_Check(object) && !PyLong_CheckExact(object))
            return MISFITS;
        return (value->device = device_for(object)) ? FITS : RAISED;
    case KIND_GENERATOR: return (value->generator = generator_in(object)) ? FITS : MISFITS;
    }
    return MISFITS;
}

const char *kind_string(argument_kind kind)
{
    switch (kind) {
    case KIND_TENSOR: return "a Tensor";
    case KIND_OPERAND: return "a Tensor or a number";
    case KIND_TENSORS: return "a list or tuple of Tensors";
    case KIND_INTS: return "an int, or a list or tuple of ints";
    case KIND_INT:
    case KIND_INT64:
    case KIND_UINT64:
    case KIND_OPTIONAL_INT: return "an int";
    case KIND_REAL:
    case KIND_OPTIONAL_REAL: return "a number";
    case KIND_BOOL: return "a bool";
    case KIND_STRING: return "a str";
    case KIND_DTYPE: return "a dtype";
    case KIND_FORMAT: return "a memory format";
    case KIND_LAYOUT: return "strided, as tallow has no sparse tensors";
    case KIND_DENSE: return "False, as tallow has no sparse tensors";
    case KIND_DEVICE: return "a device, its name or its index";
    case KIND_GENERATOR: return "a Generator";
    }
    return "something else";
}

bool require(call_state *call, argument_kind kind, PyObject *object, const char *what,
             argument *value)
{
    fit outcome = convert(call, kind, object, value);
    if (outcome == MISFITS)
        Py_XDECREF(
            call_package("tallow._errors", "refuse", "(ssO)", what, kind_string(kind), object));
    return outcome == FITS;
}
