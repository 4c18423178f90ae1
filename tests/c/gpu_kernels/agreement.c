#include "gpu_kernels/agreement.h"

#include <stdio.h>
#include <stdlib.h>

#include "support/strided.h"

enum { MAX_SCRATCH = 16 };

static enum { ALL_ROW_MAJOR, ALL_CHANNELS_LAST, EACH_ITS_OWN } style;
static tl_cuda_launch launch = {.multiprocessors = 132};
static tl_cuda_fault fault;
static void *scratch[MAX_SCRATCH];
static int scratch_count, scratch_successes = -1, seed;

/* The module's side of launch.h. */

void *tl_cuda_scratch(const tl_cuda_launch *given, size_t bytes)
{
    if (scratch_successes >= 0 && scratch_successes-- == 0) {
        tl_fail_memory(bytes);
        return NULL;
    }
    assert_true(scratch_count < MAX_SCRATCH);
    assert_int_equal(posix_memalign(&scratch[scratch_count], 256, bytes), 0);
    return memset(scratch[scratch_count++], 0xFF, bytes);
}

bool tl_cuda_make_room(const tl_cuda_launch *given, int error)
{
    return error == GPU_OUT_OF_MEMORY;
}

tl_status tl_cuda_check(int error, const char *doing)
{
    return error ? tl_fail(TL_ERR_BACKEND, "failed while %s", doing) : TL_OK;
}

tl_status tl_cuda_fail(tl_status kind, const char *format, ...)
{
    char text[256];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    return tl_fail(kind, "%s", text);
}

tl_cuda_reporter tl_cuda_reporter_for(const tl_cuda_launch *given, tl_status kind,
                                      const char *format)
{
    return (tl_cuda_reporter){.record = &fault, .kind = kind, .format = format};
}

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
tl_status take_fault(char *text, size_t size)
{
    tl_cuda_fault taken = fault;
    fault = (tl_cuda_fault){0};
    if (taken.is_claimed)
        snprintf(text, size, taken.reporter.format, taken.values[0], taken.values[1],
                 taken.values[2]);
    return taken.reporter.kind;
}
#pragma GCC diagnostic pop

void fail_scratch_after(int successes)
{
    scratch_successes = successes;
}

void for_each_seed(int count, void (*check)(void))
{
    gpu_emulator = (gpu_emulator_state){0};
    for (seed = 1; seed <= cases_to_run(count); seed++) {
        restart_choices((uint64_t)seed);
        gpu_emulator.indexes_widely = one_time_in(4);
        launch.multiprocessors = one_time_in(2) ? 132 : (int)any_between(1, 4);
        launch.is_deterministic = one_time_in(2);
        style = one_time_in(2) ? EACH_ITS_OWN : one_time_in(2) ? ALL_ROW_MAJOR : ALL_CHANNELS_LAST;
        tl_scope scope = tl_scope_open();
        check();
        tl_scope_close(scope);
    }
    gpu_emulator.indexes_widely = false;
}

tl_tensor *operand(tl_dtype dtype, tl_ints shape)
{
    if (style == EACH_ITS_OWN)
        return scattered(dtype, shape);
    bool has_channels_last = style == ALL_CHANNELS_LAST && shape.count > 2;
    tl_layout layout = {.ndim = shape.count, .offset = one_time_in(12)}; /* which misaligns it */
    int64_t extent = has_channels_last ? shape.values[1] : 1;
    for (int d = shape.count - 1; d >= 0; d--) {
        bool is_innermost = has_channels_last && d == 1;
        layout.shape[d] = shape.values[d];
        layout.strides[d] = is_innermost ? 1 : extent;
        extent *= is_innermost ? 1 : shape.values[d];
    }
    tl_tensor *memory = tl_new_tensor(&tl_cpu_device, dtype, TL_INTS(layout.offset + extent), NULL);
    assert_made(memory);
    return tl_alias(dtype == TL_BOOL ? refilled(memory, 0, 1, 1)
                                     : refilled(memory, -4000, 4000, 1000),
                    &layout);
}

tl_tensor *input(tl_dtype dtype, tl_ints shape)
{
    tl_tensor *tensor = operand(dtype, shape);
    if (style != EACH_ITS_OWN || !one_time_in(3))
        return tensor;
    tl_layout layout = tensor->layout;
    for (int d = 0; d < layout.ndim; d++)
        layout.strides[d] *= one_time_in(2);
    return tl_alias(tensor, &layout);
}

tl_tensor *sometimes(tl_tensor *tensor)
{
    return one_time_in(3) ? TL_NONE : tensor;
}

tl_dtype any_real_dtype(void)
{
    return one_time_in(4) ? TL_F64 : TL_F32;
}

tl_dtype any_floating_dtype(void)
{
    return one_time_in(2) ? any_real_dtype() : one_time_in(2) ? TL_F16 : TL_BF16;
}

static double coarsened(double tolerance, tl_dtype stored)
{
    return stored == TL_BF16 ? 0x1p-7 : stored == TL_F16 ? 0x1p-10 : tolerance;
}

static tl_array array_of(const tl_tensor *tensor)
{
    if (tensor == TL_NONE)
        return (tl_array){0};
    const tl_layout *layout = &tensor->layout;
    return (tl_array){tl_data(tensor), tensor->dtype, layout->ndim,
                      tensor->numel,   layout->shape, layout->strides};
}

tl_status run_emulated(const gpu_case *c)
{
    tl_array arrays[TL_MAX_KERNEL_ARRAYS];
    int outputs = c->outputs.count, count = outputs + c->inputs.count;
    bool takes_host_values = tl_kernel_traits_of(c->id)->takes_host_scalars;
    launch.host_values = 0;
    for (int i = 0; i < count; i++) {
        arrays[i] = array_of(i < outputs ? c->outputs.items[i] : c->inputs.items[i - outputs]);
        if (takes_host_values && i >= outputs && arrays[i].data && arrays[i].ndim == 0 && seed % 3)
            launch.host_values |= 1u << i;
    }
    tl_status status = tl_cuda_kernel_for(c->id)(
        &launch, &(tl_kernel_call){c->id, c->dtype, outputs, count, arrays, c->params});
    while (scratch_count > 0)
        free(scratch[--scratch_count]);
    return status;
}

/* A copy of all the memory that a tensor lies in. */
static tl_tensor *memory_of(const tl_tensor *tensor)
{
    int64_t extent = (int64_t)(tensor->storage->bytes / tl_dtype_size(tensor->dtype));
    tl_tensor *memory =
        tl_from_values(tl_data(tl_storage_bytes(tensor)), tensor->dtype, TL_INTS(extent));
    assert_made(memory);
    return memory;
}

typedef enum { BY_REFERENCE, FORWARDS, BACKWARDS, WAY_COUNT } way;

/* Runs into copies of the outputs' memory. An input that is an output is that copy too. */
static void run_into(tl_tensor **memories, gpu_case c, way how)
{
    tl_tensor *outputs[TL_MAX_KERNEL_ARRAYS], *inputs[TL_MAX_KERNEL_ARRAYS];
    for (int i = 0; i < c.inputs.count; i++)
        inputs[i] = c.inputs.items[i];
    for (int k = 0; k < c.outputs.count; k++) {
        tl_tensor *given = c.outputs.items[k];
        memories[k] = given == TL_NONE ? NULL : memory_of(given);
        outputs[k] = given == TL_NONE ? TL_NONE : tl_alias(memories[k], &given->layout);
        for (int i = 0; i < c.inputs.count; i++)
            inputs[i] = inputs[i] == given ? outputs[k] : inputs[i];
    }
    c.outputs.items = outputs;
    c.inputs.items = inputs;
    gpu_emulator.runs_backwards = how == BACKWARDS;
    assert_ok(how == BY_REFERENCE ? launch_reference(c.id, c.dtype, c.outputs, c.inputs, c.params)
                                  : run_emulated(&c));
}

static bool have_equal_bytes(const tl_tensor *a, const tl_tensor *b)
{
    return memcmp(tl_data(a), tl_data(b), (size_t)a->numel * tl_dtype_size(a->dtype)) == 0;
}

static double element_at(const void *data, tl_dtype dtype, int64_t i)
{
    return tl_load_real((const char *)data + i * (int64_t)tl_element_bytes(dtype), dtype);
}

/* Where the memories first differ by more than the tolerance, or -1. */
static int64_t first_difference(const tl_tensor *got, const tl_tensor *wanted, double tolerance)
{
    if (have_equal_bytes(got, wanted))
        return -1;
    const void *ours = tl_data(got), *theirs = tl_data(wanted);
    double scale = 1;
    for (int64_t i = 0; i < wanted->numel; i++) {
        double size = fabs(element_at(theirs, wanted->dtype, i));
        scale = size > scale && isfinite(size) ? size : scale;
    }
    double limit = tl_is_floating(wanted->dtype) ? tolerance * scale : 0;
    for (int64_t i = 0; i < wanted->numel; i++) {
        double a = element_at(ours, got->dtype, i), b = element_at(theirs, wanted->dtype, i);
        if (!(a == b || (isnan(a) && isnan(b)) || fabs(a - b) <= limit))
            return i;
    }
    return tl_is_floating(wanted->dtype) ? -1 : 0;
}

void check_agrees(const gpu_case *c, const char *file, int line)
{
    tl_tensor *memories[WAY_COUNT][TL_MAX_KERNEL_ARRAYS];
    for (way how = 0; how < WAY_COUNT; how++)
        run_into(memories[how], *c, how);
    for (int k = 0; k < c->outputs.count; k++) {
        const tl_tensor *got = memories[FORWARDS][k], *wanted = memories[BY_REFERENCE][k];
        if (!got)
            continue;
        double tolerance = c->rounds_to_half ? coarsened(c->tolerance, got->dtype) : c->tolerance;
        int64_t at = first_difference(got, wanted, tolerance);
        bool may_vary = c->adds_atomically && !launch.is_deterministic;
        bool repeats = may_vary ? first_difference(memories[BACKWARDS][k], wanted, c->tolerance) < 0
                                : have_equal_bytes(memories[BACKWARDS][k], got);
        if (at < 0 && repeats)
            continue;
        print_error("seed %d, %s: output %d, %s %s, ", seed, tl_kernel_name(c->id), k,
                    tl_dtype_name(got->dtype), tl_shape_string(c->outputs.items[k]).text);
        if (at < 0)
            print_error("depends on the order of threads\n");
        else
            print_error("has %.17g at offset %" PRId64 ", not %.17g\n",
                        element_at(tl_data(got), got->dtype, at), at,
                        element_at(tl_data(wanted), wanted->dtype, at));
        _fail(file, line);
    }
    assert_false(fault.is_claimed);
}

#define KERNEL_NAME(name, type, call) #name,

void assert_reached(const char *prefix)
{
    static const char *const names[] = {GPU_ALL_KERNELS(KERNEL_NAME)};
    static gpu_launcher *const launchers[] = {gpu_launch_f32, gpu_launch_f32_words,
                                              gpu_launch_f32_wide, gpu_launch_f64, gpu_launch_i64};
    int matches = 0;
    for (gpu_kernel kernel = 0; kernel < GPU_KERNEL_COUNT; kernel++) {
        if (strncmp(names[kernel], prefix, strlen(prefix)) != 0)
            continue;
        matches++;
        for (int variant = 0; variant < GPU_VARIANT_COUNT; variant++)
            if (!gpu_emulator.launches[variant][kernel] &&
                launchers[variant](NULL, kernel, 0, NULL) == 0)
                fail_msg("no case ran %s in variant %d", names[kernel], variant);
    }
    assert_true(matches > 0);
}
