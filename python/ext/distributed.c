/* Groups, work and reducers cross as capsules. tallow.distributed gives them classes. */
#include "distributed.h"

#include <tallow/distributed.h>

#include "arguments.h"
#include "autograd.h"
#include "complex_tensors.h"
#include "errors.h"
#include "tensor_object.h"
#include "trace.h"
#include "values.h"

static const char group_kind[] = "tallow group", work_kind[] = "tallow work",
                  reducer_kind[] = "tallow reducer";

static int parse_handle(PyObject *object, void *handle, const char *kind)
{
    return (*(void **)handle = PyCapsule_GetPointer(object, kind)) != NULL;
}

static int parse_group(PyObject *object, void *group)
{
    return parse_handle(object, group, group_kind);
}

static int parse_work(PyObject *object, void *work)
{
    return parse_handle(object, work, work_kind);
}

static int parse_reducer(PyObject *object, void *reducer)
{
    return parse_handle(object, reducer, reducer_kind);
}

static int parse_optional_tensor(PyObject *object, void *tensor)
{
    *(tl_tensor **)tensor = TL_NONE;
    return object == Py_None || parse_tensor(object, tensor);
}

/* Gives (handle, rank, size). */
static PyObject *wrap_group(tl_group *group)
{
    return Py_BuildValue("(Nii)", wrap_handle(group, group_kind), tl_dist_rank(group),
                         tl_dist_size(group));
}

static void report_in_python(const tl_error *error)
{
    HOLD_GIL();
    tl_error *kept = tl_retain((tl_error *)error);
    PyObject *result =
        call_package("tallow.distributed._failures", "report", "(N)", exception_for(error));
    if (!result) {
        PyErr_Clear();
        tl_dist_report_error(kept);
    }
    Py_XDECREF(result);
    tl_release(kept);
}

static PyObject *join(PyObject *module, PyObject *args)
{
    double timeout;
    int without_nccl;
    if (!PyArg_ParseTuple(args, "dp", &timeout, &without_nccl))
        return NULL;
    IN_CALL();
    tl_dist_set_reporter(report_in_python);
    return wrap_group(tl_dist_join(&(tl_group_options){TL_REAL(timeout), without_nccl}));
}

static PyObject *subgroup(PyObject *module, PyObject *args)
{
    tl_group *parent;
    PyObject *list;
    double timeout;
    int without_nccl;
    argument ranks;
    IN_CALL();
    if (!PyArg_ParseTuple(args, "O&Odp", parse_group, &parent, &list, &timeout, &without_nccl) ||
        !require(&call, KIND_INTS, list, "the ranks", &ranks))
        return NULL;
    tl_group_options options = {TL_REAL(timeout), without_nccl};
    return wrap_group(tl_dist_subgroup(parent, ranks.ints, &options));
}

static PyObject *leave(PyObject *module, PyObject *handle)
{
    tl_group *group;
    if (!parse_group(handle, &group))
        return NULL;
    tl_dist_leave(group);
    Py_RETURN_NONE;
}

static PyObject *report(PyObject *module, PyObject *args)
{
    tl_job_failure failure = {.kind = TL_ERR_CALLBACK};
    if (!PyArg_ParseTuple(args, "yiyy", &failure.type, &failure.error_number, &failure.message,
                          &failure.details))
        return NULL;
    tl_dist_report(&failure);
    Py_RETURN_NONE;
}

/* Every call between ranks takes its name, a group, and those of these that it needs. */
typedef struct {
    const char *name;
    tl_group *group;
    tl_tensor *tensor, *output;
    int peer, tag, combiner;
    PyObject *device;
} exchange;

static bool parse_exchange(PyObject *args, PyObject *keywords, exchange *e)
{
    static char *names[] = {"", "", "tensor", "output", "peer", "tag", "combiner", "device", NULL};
    *e = (exchange){.tensor = TL_NONE, .output = TL_NONE, .device = Py_None};
    return trace_refuse("an exchange between ranks") &&
           PyArg_ParseTupleAndKeywords(args, keywords, "sO&|O&O&iiiO", names, &e->name, parse_group,
                                       &e->group, parse_tensor_or_pairs, &e->tensor,
                                       parse_tensor_or_pairs, &e->output, &e->peer, &e->tag,
                                       &e->combiner, &e->device);
}

static bool is_called(const exchange *e, const char *name)
{
    return strcmp(e->name, name) == 0;
}

static tl_work *start_in_place(const exchange *e)
{
    if (is_called(e, "all_reduce"))
        return tl_dist_start_all_reduce(e->group, e->tensor, e->combiner);
    if (is_called(e, "reduce"))
        return tl_dist_start_reduce(e->group, e->tensor, e->peer, e->combiner);
    if (is_called(e, "broadcast"))
        return tl_dist_start_broadcast(e->group, e->tensor, e->peer);
    if (is_called(e, "all_gather"))
        return tl_dist_start_all_gather(e->group, e->output, e->tensor);
    if (is_called(e, "send"))
        return tl_dist_start_send(e->group, e->tensor, e->peer, e->tag);
    if (is_called(e, "recv"))
        return tl_dist_start_recv(e->group, e->tensor, e->peer, e->tag);
    return tl_dist_start_barrier(e->group);
}

static PyObject *start(PyObject *module, PyObject *args, PyObject *keywords)
{
    exchange e;
    IN_CALL();
    if (!parse_exchange(args, keywords, &e))
        return NULL;
    if (e.combiner > TL_COMBINE_AVERAGE && holds_complex(args))
        return refuse_complex("a reduction other than a sum or an average");
    return wrap_handle(start_in_place(&e), work_kind);
}

static tl_tensor *run_differentiable(const exchange *e, const tl_device *device)
{
    if (is_called(e, "all_reduce"))
        return tl_dist_all_reduce(e->group, e->tensor, e->combiner);
    if (is_called(e, "reduce"))
        return tl_dist_reduce(e->group, e->tensor, e->peer, e->combiner);
    if (is_called(e, "broadcast"))
        return tl_dist_broadcast(e->group, e->tensor, e->peer);
    if (is_called(e, "all_gather"))
        return tl_dist_all_gather(e->group, e->tensor);
    if (is_called(e, "send"))
        return tl_dist_send(e->group, e->tensor, e->peer, e->tag);
    return tl_dist_recv(e->group, e->peer, e->tag, device);
}

static PyObject *run(PyObject *module, PyObject *args, PyObject *keywords)
{
    exchange e;
    argument place = {.device = NULL};
    IN_CALL();
    if (!parse_exchange(args, keywords, &e) ||
        (e.device != Py_None && !require(&call, KIND_DEVICE, e.device, "the device", &place)))
        return NULL;
    if (holds_complex(args))
        return refuse_complex("differentiable communication");
    return wrap_tensor(run_differentiable(&e, place.device));
}

/* Gives the sender, if there is one. */
static PyObject *wait_for_work(PyObject *module, PyObject *args)
{
    tl_work *work;
    double seconds;
    if (!PyArg_ParseTuple(args, "O&d", parse_work, &work, &seconds))
        return NULL;
    IN_CALL();
    return tl_work_wait_within(work, seconds) ? raise_error()
                                              : PyLong_FromLong(tl_work_sender(work));
}

static PyObject *is_done(PyObject *module, PyObject *handle)
{
    tl_work *work;
    IN_CALL();
    return parse_work(handle, &work) ? PyBool_FromLong(tl_work_done(work)) : NULL;
}

static PyObject *batch_norm(PyObject *module, PyObject *args)
{
    tl_group *group;
    tl_tensor *input, *mean, *variance, *weight, *bias;
    double momentum, eps;
    if (!trace_refuse("a batch norm across ranks") ||
        !PyArg_ParseTuple(args, "O&O&O&O&O&O&dd", parse_group, &group, parse_tensor, &input,
                          parse_optional_tensor, &mean, parse_optional_tensor, &variance,
                          parse_optional_tensor, &weight, parse_optional_tensor, &bias, &momentum,
                          &eps))
        return NULL;
    IN_CALL();
    return wrap_tensor(
        tl_dist_batch_norm(group, input, mean, variance, weight, bias, momentum, eps));
}

/* `pairs` is a tuple of (name, tensor). */
static bool parse_named(call_state *call, PyObject *pairs, tl_named_tensors *named)
{
    int count = (int)PyTuple_GET_SIZE(pairs);
    tl_named_tensor *items = call_allocate(call, (size_t)count * sizeof *items);
    for (int i = 0; items && i < count; i++)
        if (!PyArg_Parse(PyTuple_GET_ITEM(pairs, i), "(sO&)", &items[i].name, parse_tensor_or_pairs,
                         &items[i].tensor))
            return false;
    *named = (tl_named_tensors){items, count};
    return items != NULL;
}

static PyObject *new_reducer(PyObject *module, PyObject *args)
{
    tl_group *group;
    PyObject *parameter_pairs, *buffer_pairs, *bucket_bytes;
    int keeps_own_start, keeps_own_buffers;
    tl_named_tensors parameters, buffers;
    argument bytes = {.optional_int = TL_NO_INT};
    IN_CALL();
    if (!PyArg_ParseTuple(args, "O&O!O!Opp", parse_group, &group, &PyTuple_Type, &parameter_pairs,
                          &PyTuple_Type, &buffer_pairs, &bucket_bytes, &keeps_own_start,
                          &keeps_own_buffers) ||
        !parse_named(&call, parameter_pairs, &parameters) ||
        !parse_named(&call, buffer_pairs, &buffers) ||
        (bucket_bytes != Py_None &&
         !require(&call, KIND_OPTIONAL_INT, bucket_bytes, "the size of a bucket", &bytes)))
        return NULL;
    tl_reducer_options options = {bytes.optional_int, keeps_own_start, keeps_own_buffers};
    return wrap_handle(tl_reducer_new(group, parameters, buffers, &options), reducer_kind);
}

static PyObject *tell_reducer(PyObject *args, tl_status (*tell)(tl_reducer *, tl_tensors))
{
    tl_reducer *reducer;
    PyObject *list;
    argument tensors;
    IN_CALL();
    if (!PyArg_ParseTuple(args, "O&O", parse_reducer, &reducer, &list) ||
        !require_or_pairs(&call, KIND_TENSORS, list, "the tensors", &tensors))
        return NULL;
    return wrap_status(tell(reducer, tensors.tensors));
}

static PyObject *before_forward(PyObject *module, PyObject *args)
{
    return tell_reducer(args, tl_reducer_before_forward);
}

static PyObject *after_forward(PyObject *module, PyObject *args)
{
    return tell_reducer(args, tl_reducer_after_forward);
}

static PyObject *set_enabled(PyObject *module, PyObject *args)
{
    tl_reducer *reducer;
    int mode;
    if (!PyArg_ParseTuple(args, "O&p", parse_reducer, &reducer, &mode))
        return NULL;
    return PyBool_FromLong(tl_reducer_set_enabled(reducer, mode));
}

int add_distributed_functions(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"_dist_join", join, METH_VARARGS},
        {"_dist_subgroup", subgroup, METH_VARARGS},
        {"_dist_leave", leave, METH_O},
        {"_dist_report", report, METH_VARARGS},
        {"_dist_start", AS_METHOD(start), METH_VARARGS | METH_KEYWORDS},
        {"_dist_run", AS_METHOD(run), METH_VARARGS | METH_KEYWORDS},
        {"_dist_wait", wait_for_work, METH_VARARGS},
        {"_dist_is_done", is_done, METH_O},
        {"_dist_batch_norm", batch_norm, METH_VARARGS},
        {"_reducer_new", new_reducer, METH_VARARGS},
        {"_reducer_before_forward", before_forward, METH_VARARGS},
        {"_reducer_after_forward", after_forward, METH_VARARGS},
        {"_reducer_set_enabled", set_enabled, METH_VARARGS},
        {NULL},
    };
    return PyModule_AddFunctions(module, functions);
}
