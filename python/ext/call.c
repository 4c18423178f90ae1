#include "call.h"

#include "complex_tensors.h"
#include "overrides.h"
#include "profiler.h"
#include "results.h"
#include "tensor_object.h"
#include "trace.h"

/* Why an overload does not fit. */
typedef struct {
    enum { TOO_MANY, MISSING, REPEATED, UNKNOWN_KEYWORD, WRONG_TYPE } reason;
    const parameter *parameter;
    PyObject *object;
} misfit;

static bool spells(PyObject *keyword, const char *name)
{
    return PyUnicode_CompareWithASCIIString(keyword, name) == 0;
}

/* The place of the parameter that a keyword names, or -1. NumPy's names do too, as in PyTorch. */
static int parameter_for(const parameter *parameters, int first, PyObject *keyword)
{
    static const struct {
        const char *alias, *name;
    } aliases[] = {{"axis", "dim"}, {"keepdims", "keepdim"}, {"x", "input"}, {"a", "input"},
                   {"x1", "input"}, {"x2", "other"},         {"input", "x"}};
    for (int i = first; parameters[i].name; i++)
        if (spells(keyword, parameters[i].name))
            return i;
    for (size_t k = 0; k < Py_ARRAY_LENGTH(aliases); k++)
        for (int i = first; spells(keyword, aliases[k].alias) && parameters[i].name; i++)
            if (strcmp(parameters[i].name, aliases[k].name) == 0)
                return i;
    return -1;
}

static fit refuse(misfit *why, misfit found)
{
    *why = found;
    return MISFITS;
}

/* Sets `objects`, which has a place for each parameter, to the arguments given by keyword. */
static fit place_keywords(const parameter *parameters, const given *in, PyObject **objects,
                          misfit *why)
{
    memset(objects, 0, MAX_PARAMETERS * sizeof(PyObject *));
    for (Py_ssize_t k = 0; k < keyword_count(in); k++) {
        PyObject *keyword = PyTuple_GET_ITEM(in->keywords, k);
        if (in->args + in->count + k == in->out)
            continue;
        int i = parameter_for(parameters, in->self ? 1 : 0, keyword);
        if (i < 0)
            return refuse(why, (misfit){UNKNOWN_KEYWORD, NULL, keyword});
        if (objects[i])
            return refuse(why, (misfit){REPEATED, &parameters[i]});
        objects[i] = in->args[in->count + k];
    }
    return FITS;
}

static fit match(call_state *call, const parameter *parameters, const given *in, argument *values,
                 misfit *why)
{
    PyObject *by_keyword[MAX_PARAMETERS];
    if (in->keywords && place_keywords(parameters, in, by_keyword, why))
        return MISFITS;

    Py_ssize_t next = in->self ? -1 : 0;
    for (int i = 0; parameters[i].name; i++) {
        const parameter *p = &parameters[i];
        PyObject *object = in->keywords ? by_keyword[i] : NULL;
        Py_ssize_t taken = 0;
        if (next < in->count && !(p->flags & IS_KEYWORD_ONLY)) {
            if (object)
                return refuse(why, (misfit){REPEATED, p});
            object = next < 0 ? in->self : in->args[next];
            taken = p->flags & IS_VARIADIC ? in->count - next : 1;
        }

        fit outcome = FITS;
        if (!object && !(p->flags & IS_OPTIONAL))
            return refuse(why, (misfit){MISSING, p});
        if (taken > 1)
            outcome = convert_ints(call, in->args + next, taken, &values[i].ints);
        else if (!object || (object == Py_None && p->flags & TAKES_NONE))
            values[i] = p->default_value;
        else
            outcome = convert(call, p->kind, object, &values[i]);
        if (outcome != FITS) {
            *why = (misfit){WRONG_TYPE, p, taken > 1 ? NULL : object};
            return outcome;
        }
        next += taken;
    }
    return next < in->count ? refuse(why, (misfit){TOO_MANY}) : FITS;
}

static PyObject *describe_misfit(misfit why)
{
    const parameter *p = why.parameter;
    switch (why.reason) {
    case TOO_MANY: return PyUnicode_FromString("too many positional arguments");
    case MISSING: return PyUnicode_FromFormat("argument '%s' is missing", p->name);
    case REPEATED: return PyUnicode_FromFormat("argument '%s' is given twice", p->name);
    case UNKNOWN_KEYWORD: return PyUnicode_FromFormat("there is no argument %R", why.object);
    default: return PyUnicode_FromFormat("argument '%s' must be %s", p->name, kind_string(p->kind));
    }
}

static PyObject *raise_misfit(call_state *call, const function *callee, const given *in)
{
    PyObject *reasons = PyList_New(0);
    for (const overload *o = callee->overloads; reasons && o->run; o++) {
        argument values[MAX_PARAMETERS];
        misfit why = {0};
        PyObject *reason = match(call, o->parameters, in, values, &why) == RAISED
                               ? NULL
                               : Py_BuildValue("(sN)", o->signature, describe_misfit(why));
        if (!reason || PyList_Append(reasons, reason))
            Py_CLEAR(reasons);
        Py_XDECREF(reason);
    }
    given shown = {NULL, in->args, in->count, in->keywords};
    return reasons ? call_package("tallow._errors", "refuse_call", "(sNNN)", callee->name,
                                  positional_tuple(&shown), keyword_dict(in), reasons)
                   : NULL;
}

/* As in PyTorch, a `dtype` or `device` that is left open is that of `out`. */
static PyObject *run_into(const function *callee, const overload *o, argument *values,
                          PyObject *out)
{
    for (int i = 0; is_tensor(out) && o->parameters[i].name; i++) {
        argument *value = &values[i];
        tl_dtype dtype = tl_dtype_of(tensor_in(out));
        if (o->parameters[i].kind == KIND_DEVICE && !value->device)
            value->device = tl_device_of(tensor_in(out));
        if (o->parameters[i].kind != KIND_DTYPE)
            continue;
        if (value->dtype && value->dtype != dtype && o->parameters[i].flags & TAKES_NONE)
            return PyErr_Format(PyExc_RuntimeError, "%s: dtype is %s, but out is %s", callee->name,
                                tl_dtype_name(value->dtype), tl_dtype_name(dtype));
        value->dtype = dtype;
    }
    /* Within a credited call the operator is not outermost, so autocast leaves it alone. */
    tl_credit outer = tl_credit_begin(callee->name, NULL);
    PyObject *result = o->run(values);
    tl_credit_end(&outer);
    return write_out(callee->name, result, out);
}

static inline PyObject *run(const function *callee, const overload *o, argument *values,
                            const given *in)
{
    return in->out && *in->out != Py_None ? run_into(callee, o, values, *in->out) : o->run(values);
}

__attribute__((noinline)) static PyObject *run_profiled(const function *callee, const overload *o,
                                                        argument *values, const given *in)
{
    tl_profile_span span;
    bool failed = begin_profiled_call(&span, o->parameters, values);
    return end_profiled_call(&span, callee->name, failed ? NULL : run(callee, o, values, in));
}

/* Gives the tracer an object for each parameter of `o`, which the arguments fit. */
__attribute__((cold)) static PyObject *run_traced(const overload *o, const given *in)
{
    PyObject *by_keyword[MAX_PARAMETERS];
    misfit why;
    place_keywords(o->parameters, in, by_keyword, &why);
    PyObject *positional = positional_tuple(in);
    PyObject *objects = positional ? PyList_New(0) : NULL;
    for (Py_ssize_t i = 0; objects && o->parameters[i].name; i++) {
        unsigned flags = o->parameters[i].flags;
        Py_ssize_t left = flags & IS_KEYWORD_ONLY ? 0 : Py_SIZE(positional) - i;
        PyObject *object = left > 1 && flags & IS_VARIADIC
                               ? PyTuple_GetSlice(positional, i, i + left)
                           : left > 0 ? Py_NewRef(PyTuple_GET_ITEM(positional, i))
                                      : Py_NewRef(by_keyword[i] ? by_keyword[i] : Py_None);
        if (!object || PyList_Append(objects, object))
            Py_CLEAR(objects);
        Py_XDECREF(object);
    }
    Py_XDECREF(positional);
    return objects ? call_tracer("on_operator", "(sNO)", o->description, objects,
                                 in->out ? *in->out : Py_None)
                   : NULL;
}

/* Sets `*result`, unless no overload fits, and no argument has __torch_function__ or is complex. */
static bool try_call(call_state *call, const function *callee, const given *in, PyObject **result)
{
    argument values[MAX_PARAMETERS];
    misfit why;
    const overload *o = callee->overloads;
    fit outcome = MISFITS;
    bool is_in_trace = is_traced();
    if (is_in_trace) /* converting a traced size here does not bake it in */
        pause_tracer(true);
    while (o->run && (outcome = match(call, o->parameters, in, values, &why)) == MISFITS)
        o++;
    if (is_in_trace)
        pause_tracer(false);
    if (outcome == RAISED)
        *result = NULL;
    else if ((outcome == MISFITS || call->saw_subclass || threads_in_function_mode) &&
             is_overridden(in))
        *result =
            in->self ? dispatch_method(callee->name, in) : dispatch_function(callee->object, in);
    else if (outcome == FITS && is_in_trace && is_traced() && o->description)
        *result = run_traced(o, in);
    else if (outcome == FITS)
        *result = call->saw_subclass && calls_are_watched ? run_profiled(callee, o, values, in)
                                                          : run(callee, o, values, in);
    else if (involves_complex(in))
        *result = call_complex(in->self ? NULL : callee->object, callee->name, in);
    else
        return false;
    return true;
}

PyObject *call_function(function *callee, PyObject *self, PyObject *const *args, Py_ssize_t count,
                        PyObject *keywords)
{
    IN_CALL();
    given in = {self, args, count, keywords};
    for (Py_ssize_t k = 0; callee->takes_out && k < keyword_count(&in); k++)
        if (spells(PyTuple_GET_ITEM(keywords, k), "out"))
            in.out = args + count + k;
    if (in.out && holds_complex(*in.out) && !is_overridden(&in))
        return call_complex(self ? NULL : callee->object, callee->name, &in);
    PyObject *result;
    return try_call(&call, callee, &in, &result) ? result : raise_misfit(&call, callee, &in);
}

static PyObject *operate_with_array(const function *method, PyObject *self, PyObject *array)
{
    return call_package("tallow._tensor.numpy_operators", "operate", "(sOO)", method->name, self,
                        array);
}

PyObject *call_operator(function *forward, function *reflected, PyObject *left, PyObject *right)
{
    IN_CALL();
    PyObject *result;
    bool is_done = is_tensor(left)
                       ? try_call(&call, forward, &(given){left, &right, 1}, &result)
                       : reflected && is_tensor(right) &&
                             try_call(&call, reflected, &(given){right, &left, 1}, &result);
    if (is_done)
        return result;
    if (is_tensor(left) && is_array(right))
        return operate_with_array(forward, left, right);
    if (reflected && is_tensor(right) && is_array(left))
        return operate_with_array(reflected, right, left);
    return Py_NewRef(Py_NotImplemented);
}

PyObject *get_generated(PyObject *self, void *callee)
{
    const overload *only = ((function *)callee)->overloads;
    IN_CALL();
    argument value;
    bool fits = require_or_pairs(&call, only->parameters[0].kind, self, "self", &value);
    return fits ? only->run(&value) : NULL;
}
