/* NVIDIA's GPUs as the devices "cuda:0", "cuda:1" and so on. Loading this needs no driver. */
#include <stdio.h>
#include <string.h>

#include "convolution.h"
#include "copies.h"
#include "events.h"
#include "matmul.h"
#include "planner.h"
#include "tensor/dtype.h"

static tl_status acquire(const tl_device *device, tl_buffer *buffer, size_t bytes)
{
    gpu *self = gpu_at(device->index);
    *buffer = (tl_buffer){0};
    TL_TRY(gpu_enter(self));
    gpu_block *block = gpu_acquire(self, bytes);
    if (!block)
        return TL_ERR_MEMORY;
    *buffer = (tl_buffer){block->data, block};
    return TL_OK;
}

static void release(const tl_device *device, tl_buffer *buffer)
{
    gpu_release(gpu_at(device->index), buffer->block);
    *buffer = (tl_buffer){0};
}

static struct {
    const atomic_bool *cudnn, *cudnn_deterministic, *cudnn_tf32, *matmul_tf32;
} switches;

static tl_status find_switches(void)
{
    bool found = (switches.cudnn = library->find_switch("cudnn")) &&
                 (switches.cudnn_deterministic = library->find_switch("cudnn_deterministic")) &&
                 (switches.cudnn_tf32 = library->find_switch("cudnn_tf32")) &&
                 (switches.matmul_tf32 = library->find_switch("matmul_tf32"));
    return found ? TL_OK : TL_ERR_VALUE;
}

static tl_cuda_settings current_settings(void)
{
    bool is_deterministic = library->is_deterministic();
    return (tl_cuda_settings){
        .uses_cudnn = *switches.cudnn,
        .is_benchmarking = library->is_benchmarking() && !is_deterministic,
        .is_deterministic = *switches.cudnn_deterministic || is_deterministic,
        .allows_conv_tf32 = *switches.cudnn_tf32,
        .allows_matmul_tf32 = *switches.matmul_tf32,
    };
}

static bool is_convolution(tl_kernel_id id)
{
    return library->kernel_traits(id)->is_convolution;
}

static bool has_library(tl_kernel_id id)
{
    return is_convolution(id) || id == TL_KERNEL_MATMUL;
}

static bool takes_half(const tl_device *device, const tl_kernel_call *call)
{
    return has_library(call->id) || tl_cuda_kernel_takes_half(call);
}

static bool has_half(const tl_kernel_call *call)
{
    bool has = false;
    for (int i = 0; i < call->array_count; i++)
        has |= tl_is_half(call->arrays[i].dtype);
    return has;
}

tl_status gpu_run_own(gpu_work *work, const tl_kernel_call *call)
{
    if (has_library(call->id) && has_half(call) && !tl_cuda_kernel_takes_half(call))
        return TL_ERR_UNSUPPORTED;
    tl_cuda_kernel *kernel = tl_cuda_kernel_for(call->id);
    tl_status status = kernel ? kernel(&work->launch, call) : TL_ERR_UNSUPPORTED;
    cudaError_t error = cudaGetLastError();
    if (!error || status)
        return status;
    char doing[sizeof(tl_conv_description) + 64];
    snprintf(doing, sizeof doing, "starting a kernel on %s, for %s", work->gpu->name,
             is_convolution(call->id) ? library->describe_conv(call).text
                                      : library->kernel_traits(call->id)->name);
    return tl_cuda_check(error, doing);
}

static tl_status run(const tl_device *device, const tl_kernel_call *call, unsigned host_values)
{
    gpu *self = gpu_at(device->index);
    TL_TRY(gpu_enter(self));
    tl_cuda_settings settings = current_settings();
    bool is_deterministic =
        is_convolution(call->id) ? settings.is_deterministic : library->is_deterministic();
    gpu_work work = {
        {self->stream, self->multiprocessors, host_values, is_deterministic}, self, settings};
    tl_status status = is_convolution(call->id)       ? gpu_convolve(device, &work, call)
                       : call->id == TL_KERNEL_MATMUL ? gpu_multiply(&work, call)
                                                      : gpu_run_own(&work, call);
    for (gpu_block *block = work.scratch, *next; block; block = next) {
        next = block->next;
        gpu_release(self, block);
    }
    return status;
}

static bool prefers_channels_last(const tl_device *device, tl_kernel_id id, tl_dtype dtype,
                                  const void *params)
{
    if (id != TL_KERNEL_CONV_FORWARD && id != TL_KERNEL_CONV_INPUT_GRAD)
        return false;
    tl_cuda_settings settings = current_settings();
    return gpu_conv_prefers_channels_last(&settings, dtype, params);
}

static tl_status synchronize(const tl_device *device)
{
    gpu *self = gpu_at(device->index);
    TL_TRY(gpu_enter(self));
    return gpu_wait(self);
}

static tl_status stream(const tl_device *device, uint64_t *handle)
{
    gpu *self = gpu_at(device->index);
    TL_TRY(gpu_enter(self));
    *handle = (uintptr_t)self->stream;
    return TL_OK;
}

/* Does not start a GPU, which would take hundreds of megabytes of it. */
static tl_status empty_cache(const tl_device *device)
{
    gpu *self = gpu_at(device->index);
    if (!self->is_started || gpu_is_lost_to_fork())
        return TL_OK;
    TL_TRY(gpu_enter(self));
    gpu_empty_cache(self);
    gpu_empty_pinned_cache();
    return TL_OK;
}

static void reset_peaks(const tl_device *device)
{
    gpu_reset_peaks(gpu_at(device->index));
}

/* Asked of the driver once, and without starting the GPU. */
static tl_status properties_of(const tl_device *device, const struct cudaDeviceProp **properties)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct cudaDeviceProp known[MAX_GPUS];
    static bool is_known[MAX_GPUS];
    int index = device->index;
    *properties = &known[index];
    if (gpu_is_lost_to_fork())
        return gpu_enter(gpu_at(index));
    pthread_mutex_lock(&lock);
    cudaError_t error =
        is_known[index] ? cudaSuccess : cudaGetDeviceProperties(&known[index], index);
    is_known[index] = !error;
    pthread_mutex_unlock(&lock);
    return tl_cuda_check(error, "reading a GPU's properties");
}

static tl_status model(const tl_device *device, const char **name)
{
    const struct cudaDeviceProp *properties;
    TL_TRY(properties_of(device, &properties));
    *name = properties->name;
    return TL_OK;
}

typedef struct {
    const char *name;
    int64_t value;
} named_figure;

/* The list ends with a figure that has no name. */
static bool pick(const named_figure *figures, const char *name, int64_t *value)
{
    while (figures->name && strcmp(figures->name, name) != 0)
        figures++;
    *value = figures->value;
    return figures->name != NULL;
}

static tl_status figure(const tl_device *device, const char *name, int64_t *value)
{
    gpu *self = gpu_at(device->index);
    gpu_usage usage = gpu_usage_of(self);
    planner_counts cudnn = planner_counts_of(self);
    const named_figure counted[] = {
        {"allocated", usage.allocated},     {"peak_allocated", usage.peak_allocated},
        {"reserved", usage.reserved},       {"peak_reserved", usage.peak_reserved},
        {"cudnn_plans", cudnn.plans},       {"cudnn_runs", cudnn.runs},
        {"cudnn_refusals", cudnn.refusals}, {0},
    };
    if (pick(counted, name, value))
        return TL_OK;
    if (strcmp(name, "free") == 0) {
        size_t unused = 0, total = 0;
        TL_TRY(gpu_enter(self));
        TL_TRY(tl_cuda_check(cudaMemGetInfo(&unused, &total), "asking how much memory is free"));
        *value = (int64_t)unused;
        return TL_OK;
    }
    const struct cudaDeviceProp *properties;
    TL_TRY(properties_of(device, &properties));
    const named_figure fixed[] = {
        {"total", (int64_t)properties->totalGlobalMem},
        {"major", properties->major},
        {"minor", properties->minor},
        {"multiprocessors", properties->multiProcessorCount},
        {0},
    };
    return pick(fixed, name, value)
               ? TL_OK
               : library->fail(TL_ERR_VALUE, "%s has no figure \"%s\"", device->name, name);
}

static const tl_accelerator accelerator = {
    .synchronize = synchronize,
    .stream = stream,
    .make_stream_wait = gpu_make_stream_wait,
    .record_event = gpu_record_event,
    .query_event = gpu_query_event,
    .time_events = gpu_time_events,
    .release_event = gpu_release_event,
    .pin = gpu_pin,
    .is_pinned = gpu_is_pinned,
    .empty_cache = empty_cache,
    .reset_peaks = reset_peaks,
    .figure = figure,
    .model = model,
};

static tl_device devices[MAX_GPUS];
static char cuda_version[16], cudnn_version[24], summary[128];

static tl_status start(const tl_library *given)
{
    static const struct tl_driver driver = {
        .upload = gpu_upload,
        .download = gpu_download,
        .run = run,
        .accelerator = &accelerator,
        .takes_batches = true,
        .takes_half = takes_half,
        .prefers_channels_last = prefers_channels_last,
        .transport_module = "nccl",
    };
    library = given;
    TL_TRY(find_switches());
    for (int i = 0; i < MAX_GPUS; i++)
        devices[i] = (tl_device){gpu_at(i)->name, i, acquire, release, &driver};
    snprintf(cuda_version, sizeof cuda_version, "%d.%d", CUDART_VERSION / 1000,
             CUDART_VERSION % 1000 / 10);
    snprintf(cudnn_version, sizeof cudnn_version, "%zu", cudnnGetVersion());
    snprintf(summary, sizeof summary, "CUDA %s, cuDNN %s, kernels for %s", cuda_version,
             cudnn_version, TL_CUDA_ARCHITECTURES);
    return TL_OK;
}

static const char *fact(const char *key)
{
    bool has_started = false;
    for (int i = 0; i < MAX_GPUS; i++)
        has_started |= gpu_at(i)->is_started;
    const char *const facts[][2] = {
        {"cuda", cuda_version},
        {"cudnn", cudnn_version},
        {"architectures", TL_CUDA_ARCHITECTURES},
        {"started", has_started && !gpu_is_lost_to_fork() ? "yes" : "no"},
    };
    for (size_t i = 0; i < sizeof facts / sizeof *facts; i++)
        if (strcmp(key, facts[i][0]) == 0)
            return facts[i][1];
    return NULL;
}

static tl_status find_devices(const tl_device **found, int *count)
{
    *found = devices;
    return gpu_count(count);
}

const tl_backend tallow_module = {
    TL_MODULE_HEADER,   .name = "cuda", .start = start,
    .summary = summary, .fact = fact,   .find_devices = find_devices,
};
