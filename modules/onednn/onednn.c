/* The three passes of convolution through oneDNN.
 *
 * oneDNN chooses its own layouts for each pass, and its reorders carry the dense arrays there and
 * back. It caches its compiled kernels itself, so nothing is kept here between calls.
 *
 * It runs on tallow's threads, a slice of the call on each. Its own OpenMP threads would spin
 * against those and against other programs, and hang a forked child, so it never gets to start any.
 */
#include <errno.h>
#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <oneapi/dnnl/dnnl_debug.h>

#include "base/integers.h"
#include "bfloat16.h"
#include "device/modules/module.h"
#include "kernel/elementwise.h"
#include "slices.h"
#include "versions.h"

/* Left for the loader to bind, so that they reach whichever OpenMP runtime oneDNN does. */
__attribute__((weak, visibility("default"))) int omp_get_max_threads(void);
__attribute__((weak, visibility("default"))) void omp_set_num_threads(int count);

static const char name[] = "onednn";
static char summary[64];
static const tl_library *library;
static dnnl_engine_t engine;
static dnnl_primitive_attr_t attributes;
static bool uses_bfloat16_unit; /* the one that the cost model counts on */

static atomic_int running_calls;
static _Atomic pid_t calling_process;

/* A call that was under way at a fork never ends in the child, nor lets go of oneDNN's cache. */
static bool was_forked_during_a_call(void)
{
    return running_calls > 0 && calling_process != getpid();
}

static bool has_plain_geometry(const tl_conv *conv, int axis)
{
    /* oneDNN's kernels do their index arithmetic in int. */
    if (tl_imax(conv->stride[axis], tl_imax(conv->dilation[axis], conv->padding[axis])) > INT16_MAX)
        return false;
    /* Padding that dwarfs the input, or fills a window, has crashed its forward kernels. */
    int64_t max_padding = tl_imin(tl_conv_window(conv, axis) - 1, conv->input[axis]);
    return conv->padding[axis] >= 0 && conv->padding[axis] <= max_padding &&
           tl_conv_padding_after(conv, axis) > -conv->stride[axis] &&
           tl_conv_padding_after(conv, axis) <= max_padding;
}

/* oneDNN 2.6 to 3.13 overrun a buffer here, and report success with wrong numbers, whenever the
 * channels are innermost and fill less than a vector (its issue 6035). */
static bool is_strided_pointwise_with_few_channels(const tl_conv *conv)
{
    bool is_pointwise = true, is_strided = false;
    for (int axis = 0; axis < TL_CONV_AXES; axis++) {
        is_pointwise &= conv->kernel[axis] == 1;
        is_strided |= conv->stride[axis] > 1;
    }
    return is_pointwise && is_strided && conv->in_channels < 16;
}

/* The result may be float32, as for a part of a long sum. add_bias() would round a second time. */
static bool is_bfloat16_job(const tl_conv_job *job)
{
    const tl_array *arrays = job->call->arrays, *bias = job->operands.bias;
    tl_dtype result = arrays[TL_CONV_RESULT].dtype;
    if (bias &&
        (bias->dtype == TL_F16 || (job->operands.pass != TL_CONV_FORWARD && result != TL_F32)))
        return false;
    if (job->operands.pass == TL_CONV_WEIGHT_GRAD && !trusts_weight_grad(job->operands.conv))
        return false;
    return arrays[TL_CONV_SOURCE].dtype == TL_BF16 && arrays[TL_CONV_FILTER].dtype == TL_BF16 &&
           result != TL_F16;
}

static bool accepts(const tl_conv_job *job)
{
    const tl_conv_operands *o = &job->operands;
    /* Its sums depend on the number of threads. */
    if (job->call->dtype != TL_F32 || library->is_deterministic())
        return false;
    if (tl_has_half(job->call) && !is_bfloat16_job(job))
        return false;
    if (was_forked_during_a_call())
        return false;
    if (tl_imax(o->x->numel, tl_imax(o->w->numel, o->y->numel)) > INT32_MAX / 4)
        return false;
    for (int axis = 0; axis < TL_CONV_AXES; axis++)
        if (!has_plain_geometry(o->conv, axis))
            return false;
    return o->pass != TL_CONV_WEIGHT_GRAD || !is_strided_pointwise_with_few_channels(o->conv);
}

static bool estimate(tl_conv_plan *plan, const tl_conv_job *job)
{
    if (!accepts(job))
        return false;
    bool is_modelled = uses_bfloat16_unit || !tl_has_half(job->call);
    plan->cost = is_modelled ? library->manifest_named(name)->conv_cost(job) : INFINITY;
    return true;
}

enum { MAX_MEMORIES = 2 * ROLES + 1 };

static const int results[TL_CONV_PASSES] = {Y, X, W};

/* The work on one slice. After a failure each step does nothing, so only the end needs a check. */
typedef struct {
    conv_slice slice;
    dnnl_status_t status;
    tl_status library_status;
    dnnl_stream_t stream;
    dnnl_primitive_desc_t forward_plan, gradient_plan;
    const_dnnl_primitive_desc_t plan; /* one of those */
    owned_format given[ROLES], open[ROLES];
    owned_format hinted; /* the result, in the dtype of the operands */
    format chosen[ROLES];
    dnnl_memory_t ours[ROLES]; /* the arrays that are not in the chosen layout */
    dnnl_exec_arg_t arguments[ROLES + 1];
    int argument_count;
    dnnl_memory_t memories[MAX_MEMORIES];
    tl_buffer buffers[MAX_MEMORIES];
    int memory_count;
} attempt;

/* The kernels for bfloat16 are as fast on dense channels-last images as on any, without reorders.
 */
static bool keeps_images(const conv_slice *slice)
{
    bool keeps = slice->arrays[slice->pass == TL_CONV_INPUT_GRAD ? Y : X].dtype == TL_BF16;
    for (int role = X; role <= Y; role += Y - X) {
        const tl_array *image = &slice->arrays[role];
        keeps &=
            image->strides[1] == 1 && image->strides[4] == image->shape[1] && image->shape[1] >= 16;
    }
    return keeps;
}

static dnnl_data_type_t type_of(const tl_array *array)
{
    return array->dtype == TL_BF16 ? dnnl_bf16 : dnnl_f32;
}

static void add_formats(attempt *a, int role, const tl_conv *conv)
{
    const tl_array *array = &a->slice.arrays[role];
    dnnl_dims_t shape, strides;
    int ndim = 0;
    for (int dim = 0; dim < array->ndim; dim++) {
        if (dim >= 2 && dim < array->ndim - conv->rank)
            continue;
        shape[ndim] = array->shape[dim];
        strides[ndim++] = array->strides[dim];
        if (role == W && dim == 0 && conv->groups > 1) { /* the groups get a dimension */
            shape[0] = conv->groups;
            strides[0] *= conv->out_channels;
            shape[ndim] = conv->out_channels;
            strides[ndim++] = array->strides[0];
        }
    }
    bool is_kept = (role == X || role == Y) && keeps_images(&a->slice);
    if (is_kept) /* a slice of the pixels has the whole's stride */
        strides[0] = array->numel / array->shape[0];
    const dnnl_dim_t *asked = is_kept ? strides : NULL;
    dnnl_data_type_t type = type_of(array);
    if (!a->status)
        a->status = new_format(&a->given[role], type, ndim, shape, strides);
    if (!a->status)
        a->status = new_format(&a->open[role], type, ndim, shape, asked);
    if (!a->status && role == results[a->slice.pass] && role != Y)
        a->status = new_format(&a->hinted, type_of(&a->slice.arrays[Y]), ndim, shape, asked);
}

static void make_plan(attempt *a, int unused)
{
    const tl_conv *conv = &a->slice.conv;
    tl_conv_pass pass = a->slice.pass;
    for (int role = 0; role < a->slice.roles; role++)
        add_formats(a, role, conv);
    geometry g = {a->open[X], a->open[W], a->open[Y], a->given[BIAS]};
    for (int i = 0, axis = TL_CONV_AXES - conv->rank; axis < TL_CONV_AXES; i++, axis++) {
        g.stride[i] = conv->stride[axis];
        g.dilation[i] = conv->dilation[axis] - 1;
        g.before[i] = conv->padding[axis];
        g.after[i] = tl_imax(tl_conv_padding_after(conv, axis), 0);
    }
    geometry forward = g;
    forward.x = pass == TL_CONV_INPUT_GRAD ? a->hinted : g.x;
    forward.w = pass == TL_CONV_WEIGHT_GRAD ? a->hinted : g.w;
    if (!a->status)
        a->status = new_plan(&a->forward_plan, TL_CONV_FORWARD, &forward, engine, NULL, attributes);
    if (!a->status && pass != TL_CONV_FORWARD)
        a->status = new_plan(&a->gradient_plan, pass, &g, engine, a->forward_plan, attributes);

    a->plan = a->gradient_plan ? a->gradient_plan : a->forward_plan;
    const char *kernel = "";
    if (!a->status)
        a->status = dnnl_primitive_desc_query(a->plan, dnnl_query_impl_info_str, 0, &kernel);
    if (!a->status && strncmp(kernel, "ref", 3) == 0) /* its reference kernels */
        a->status = dnnl_unimplemented;
    if (!a->status)
        a->status = dnnl_stream_create(&a->stream, engine, dnnl_stream_in_order);
}

/* Over `data`, or with NULL over a buffer of its own. */
static dnnl_memory_t add_memory(attempt *a, format layout, void *data)
{
    if (a->status)
        return NULL;
    int slot = a->memory_count++;
    if (!data) {
        a->library_status = library->acquire(&a->buffers[slot], dnnl_memory_desc_get_size(layout));
        data = a->buffers[slot].data;
    }
    a->status =
        data ? dnnl_memory_create(&a->memories[slot], layout, engine, data) : dnnl_out_of_memory;
    return a->memories[slot];
}

static void add_arguments(attempt *a)
{
    static const int ids[TL_CONV_PASSES][ROLES] = {
        {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST, DNNL_ARG_BIAS},
        {DNNL_ARG_DIFF_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_DST},
        {DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_DST},
    };
    for (int role = 0; role < a->slice.roles; role++) {
        int id = ids[a->slice.pass][role];
        void *data = a->slice.arrays[role].data;
        a->chosen[role] = dnnl_primitive_desc_query_md(a->plan, dnnl_query_exec_arg_md, id);
        bool differs = !dnnl_memory_desc_equal(a->chosen[role], a->given[role]);
        a->ours[role] = differs ? add_memory(a, a->given[role], data) : NULL;
        a->arguments[a->argument_count++] =
            (dnnl_exec_arg_t){id, add_memory(a, a->chosen[role], differs ? NULL : data)};
    }
    format scratch = dnnl_primitive_desc_query_md(a->plan, dnnl_query_scratchpad_md, 0);
    if (dnnl_memory_desc_get_size(scratch))
        a->arguments[a->argument_count++] =
            (dnnl_exec_arg_t){DNNL_ARG_SCRATCHPAD, add_memory(a, scratch, NULL)};
}

static void execute(attempt *a, const_dnnl_primitive_desc_t plan, const dnnl_exec_arg_t *arguments,
                    int count)
{
    dnnl_primitive_t primitive = NULL;
    if (!a->status)
        a->status = dnnl_primitive_create(&primitive, plan);
    if (!a->status)
        a->status = dnnl_primitive_execute(primitive, a->stream, count, arguments);
    if (!a->status)
        a->status = dnnl_stream_wait(a->stream);
    dnnl_primitive_destroy(primitive);
}

/* Reorders between a role's array and its copy in the layout that oneDNN chose. */
static void reorder(attempt *a, int role)
{
    dnnl_memory_t ours = a->ours[role], theirs = a->arguments[role].memory;
    if (!ours)
        return;
    bool is_result = role == results[a->slice.pass];
    format given = a->given[role], chosen = a->chosen[role];
    dnnl_primitive_desc_t plan = NULL;
    a->status = dnnl_reorder_primitive_desc_create(&plan, is_result ? chosen : given, engine,
                                                   is_result ? given : chosen, engine, NULL);
    dnnl_exec_arg_t arguments[] = {{DNNL_ARG_FROM, is_result ? theirs : ours},
                                   {DNNL_ARG_TO, is_result ? ours : theirs}};
    execute(a, plan, arguments, 2);
    dnnl_primitive_desc_destroy(plan);
}

static void compute(attempt *a, int unused)
{
    execute(a, a->plan, a->arguments, a->argument_count);
}

typedef void slice_step(attempt *a, int role);

typedef struct {
    attempt *attempts;
    int count;
    slice_step *step;
    int role;
} sliced_call;

static void step_on_one_thread(void *context, int64_t index, int64_t next, int thread)
{
    const sliced_call *call = context;
    /* The setting belongs to this thread, which may be one that runs the program's own loops. */
    int usual_threads = omp_get_max_threads ? omp_get_max_threads() : 1;
    if (usual_threads > 1)
        omp_set_num_threads(1);
    call->step(&call->attempts[index], call->role);
    if (usual_threads > 1)
        omp_set_num_threads(usual_threads);
}

static bool has_failed(const sliced_call *call)
{
    for (int i = 0; i < call->count; i++)
        if (call->attempts[i].status)
            return true;
    return false;
}

static void step_all(sliced_call *call, slice_step *step, int role)
{
    call->step = step;
    call->role = role;
    if (!has_failed(call))
        library->run_tasks(call->count, call->count, step_on_one_thread, call);
}

static void reorder_all(sliced_call *call, int role, const tl_array *whole, const char *direction)
{
    bool is_needed = false;
    for (int i = 0; i < call->count; i++)
        is_needed |= call->attempts[i].ours[role] != NULL;
    if (!is_needed)
        return;
    double start = library->now();
    step_all(call, reorder, role);
    if (!has_failed(call))
        library->log_copy(name, direction, whole, start);
}

/* Memory is acquired on the calling thread, where errors and the guard's fences belong. */
static void convolve(sliced_call *call, const tl_conv_operands *o)
{
    const tl_array *whole[ROLES] = {o->x, o->w, o->y, o->bias};
    int result = results[o->pass];
    step_all(call, make_plan, 0);
    for (int i = 0; i < call->count && !has_failed(call); i++)
        add_arguments(&call->attempts[i]);
    for (int role = 0; role < ROLES; role++)
        if (role != result)
            reorder_all(call, role, whole[role], "from");
    step_all(call, compute, 0);
    reorder_all(call, result, whole[result], "to");
}

static tl_status finish(attempt *a)
{
    for (int i = 0; i < a->memory_count; i++) {
        dnnl_memory_destroy(a->memories[i]);
        library->release(&a->buffers[i]);
    }
    for (int role = 0; role < ROLES; role++) {
        free_format(a->given[role]);
        free_format(a->open[role]);
    }
    free_format(a->hinted);
    dnnl_primitive_desc_destroy(a->gradient_plan);
    dnnl_primitive_desc_destroy(a->forward_plan);
    dnnl_stream_destroy(a->stream);

    if (a->library_status || !a->status)
        return a->library_status;
    if (a->status == dnnl_unimplemented || a->status == dnnl_invalid_arguments)
        return TL_ERR_UNSUPPORTED;
    return library->fail(a->status == dnnl_out_of_memory ? TL_ERR_MEMORY : TL_ERR_BACKEND,
                         "oneDNN reported %s", dnnl_status2str(a->status));
}

/* oneDNN's input gradient takes no bias, which a transposed convolution has. */
static tl_status add_bias(const tl_array *x, const tl_array *bias)
{
    tl_array along_channels = *bias;
    along_channels.ndim = 1 + TL_CONV_AXES;
    along_channels.shape = (int64_t[]){bias->numel, 1, 1, 1};
    along_channels.strides = (int64_t[]){bias->strides[0], 0, 0, 0};
    return library->run_on_cpu(&(tl_kernel_call){TL_KERNEL_MAP, TL_F32, 1, 3,
                                                 (tl_array[]){*x, *x, along_channels},
                                                 &(tl_map_params){TL_MAP_ADD}});
}

static tl_status run(const tl_conv_plan *plan, const tl_conv_job *job, const void *packed,
                     void *workspace)
{
    const tl_conv_operands *o = &job->operands;
    sliced_call call = {.count = count_slices(o, job->threads)};
    if (!(call.attempts = calloc((size_t)call.count, sizeof *call.attempts)))
        return library->fail(TL_ERR_MEMORY, "out of memory for oneDNN's plans");
    for (int i = 0; i < call.count; i++)
        cut_slice(&call.attempts[i].slice, o, job->threads, i);

    calling_process = getpid();
    running_calls++;
    convolve(&call, o);
    tl_status status = TL_OK;
    for (int i = 0; i < call.count; i++) {
        tl_status own = finish(&call.attempts[i]);
        status = own && (!status || status == TL_ERR_UNSUPPORTED) ? own : status;
    }
    running_calls--;
    free(call.attempts);
    return status || o->pass == TL_CONV_FORWARD || !o->bias ? status : add_bias(o->x, o->bias);
}

/* Hardened services and SELinux may forbid it, and oneDNN compiles every kernel as it runs. */
static bool is_denied_executable_memory(void)
{
    void *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return false;
    bool is_denied = mprotect(page, 1, PROT_READ | PROT_EXEC) != 0 && errno != ENOMEM;
    munmap(page, 1);
    return is_denied;
}

static tl_status start(const tl_library *given)
{
    library = given;
    const dnnl_version_t *version = dnnl_version();
    snprintf(summary, sizeof summary, "oneDNN %d.%d.%d", version->major, version->minor,
             version->patch);
    if (is_denied_executable_memory())
        return library->fail(TL_ERR_BACKEND,
                             "%s compiles its kernels, but this process may not make memory "
                             "executable",
                             summary);
    dnnl_cpu_isa_t needed = detect_bfloat16_unit() == AMX_TILES ? dnnl_cpu_isa_avx512_core_amx
                                                                : dnnl_cpu_isa_avx512_core_bf16;
    uses_bfloat16_unit = (dnnl_get_effective_cpu_isa() & needed) == needed;
    dnnl_status_t status = dnnl_engine_create(&engine, dnnl_cpu, 0);
    if (!status)
        status = dnnl_primitive_attr_create(&attributes);
    /* Lets any thread run a kernel, and puts its workspace behind the guard's fences. */
    if (!status)
        status = dnnl_primitive_attr_set_scratchpad_mode(attributes, dnnl_scratchpad_mode_user);
    return status ? library->fail(TL_ERR_BACKEND, "%s did not start: %s", summary,
                                  dnnl_status2str(status))
                  : TL_OK;
}

static const tl_backend_conv conv = {
    {name, estimate, .run = run, .max_sum_length = MAX_SUM_LENGTH, .takes_half = true},
    TL_TAKES_ROW_MAJOR | TL_TAKES_CHANNELS_LAST,
};

const tl_backend tallow_module = {
    TL_MODULE_HEADER,   .name = name,   .start = start,
    .summary = summary, .convs = &conv, .conv_count = 1,
};
