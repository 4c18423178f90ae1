/* Finding GPUs, starting them, and reporting CUDA's errors. */
#include "gpu.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const tl_library *library;

static gpu gpus[MAX_GPUS];
static int found_count;
static cudaError_t search_error;
static bool is_lost_to_fork;

tl_status tl_cuda_fail(tl_status kind, const char *format, ...)
{
    char message[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    return library->fail(kind, "%s", message);
}

/* Sticky errors: after one of these, every later call fails too. */
static bool kills_the_context(cudaError_t error)
{
    return error == cudaErrorIllegalAddress || error == cudaErrorLaunchTimeout ||
           error == cudaErrorAssert ||
           (error >= cudaErrorHardwareStackError && error <= cudaErrorLaunchFailure);
}

tl_status tl_cuda_check(int error, const char *doing)
{
    if (error == cudaSuccess)
        return TL_OK;
    cudaGetLastError(); /* clears it, or the next launch would report it */
    const char *advice = kills_the_context(error)
                             ? ". Earlier work may be the cause: run again with "
                               "CUDA_LAUNCH_BLOCKING=1 to see which. This process has lost the GPU"
                         : error == cudaErrorNoKernelImageForDevice
                             ? ". The kernels were compiled for " TL_CUDA_ARCHITECTURES
                               ": build again with this GPU in TALLOW_CUDA_ARCHITECTURES"
                             : "";
    return library->fail(error == cudaErrorMemoryAllocation ? TL_ERR_MEMORY : TL_ERR_BACKEND,
                         "CUDA failed while %s: %s (%s)%s", doing, cudaGetErrorString(error),
                         cudaGetErrorName(error), advice);
}

static void note_fork(void)
{
    is_lost_to_fork = true;
}

bool gpu_is_lost_to_fork(void)
{
    return is_lost_to_fork;
}

static void search(void)
{
    int count = 0; /* a failure leaves it unwritten */
    search_error = cudaGetDeviceCount(&count);
    if (search_error != cudaSuccess) {
        cudaGetLastError();
        return;
    }
    found_count = count < MAX_GPUS ? count : MAX_GPUS;
    for (int i = 0; i < found_count; i++) {
        gpus[i].index = i;
        snprintf(gpus[i].name, sizeof gpus[i].name, "cuda:%d", i);
        pthread_mutex_init(&gpus[i].lock, NULL);
        pthread_mutex_init(&gpus[i].pool.lock, NULL);
    }
    pthread_atfork(NULL, NULL, note_fork);
}

static tl_status explain_absence(void)
{
    int driver = 0;
    cudaDriverGetVersion(&driver);
    if (search_error == cudaErrorStubLibrary ||
        (search_error == cudaErrorInsufficientDriver && driver == 0))
        return library->fail(TL_ERR_DEVICE, "cannot use a GPU: no NVIDIA driver is installed");
    if (search_error == cudaErrorInsufficientDriver)
        return library->fail(TL_ERR_DEVICE,
                             "cannot use a GPU: the NVIDIA driver supports CUDA %d.%d, but tallow "
                             "was built with CUDA %d.%d",
                             driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000,
                             CUDART_VERSION % 1000 / 10);
    if (search_error == cudaSuccess || search_error == cudaErrorNoDevice)
        return library->fail(TL_ERR_DEVICE,
                             "cannot use a GPU: the NVIDIA driver finds none. Is there one, and "
                             "does CUDA_VISIBLE_DEVICES let it be seen?");
    return library->fail(TL_ERR_DEVICE, "cannot use a GPU: CUDA did not start: %s (%s)",
                         cudaGetErrorString(search_error), cudaGetErrorName(search_error));
}

tl_status gpu_count(int *count)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, search);
    *count = found_count;
    return found_count ? TL_OK : explain_absence();
}

gpu *gpu_at(int index)
{
    return &gpus[index];
}

/* Resumes where an earlier attempt failed. */
static cudaError_t start(gpu *self)
{
    cudaError_t error =
        cudaDeviceGetAttribute(&self->multiprocessors, cudaDevAttrMultiProcessorCount, self->index);
    if (!error && !self->fault) {
        void *record;
        error = cudaHostAlloc(&record, sizeof *self->fault,
                              cudaHostAllocMapped | cudaHostAllocPortable);
        self->fault = error ? NULL : memset(record, 0, sizeof *self->fault);
    }
    /* A blocking stream keeps order with the legacy default one, where other libraries work. */
    if (!error)
        error = cudaStreamCreateWithFlags(&self->stream, cudaStreamDefault);
    self->is_started = !error;
    return error;
}

tl_status gpu_enter(gpu *self)
{
    if (is_lost_to_fork)
        return library->fail(TL_ERR_DEVICE,
                             "%s cannot be used in a process that was forked after its parent had "
                             "asked for a GPU. Start processes with the \"spawn\" method",
                             self->name);
    TL_TRY(tl_cuda_check(cudaSetDevice(self->index), "selecting a GPU"));
    if (self->is_started)
        return TL_OK;
    pthread_mutex_lock(&self->lock);
    cudaError_t error = self->is_started ? cudaSuccess : start(self);
    pthread_mutex_unlock(&self->lock);
    return tl_cuda_check(error, "starting a GPU");
}

tl_status gpu_wait(gpu *self)
{
    TL_TRY(tl_cuda_check(cudaStreamSynchronize(self->stream), "waiting for the GPU"));
    return gpu_raise_fault(self);
}

static bool holds_fault(const gpu *self)
{
    return __atomic_load_n(&self->fault->is_claimed, __ATOMIC_ACQUIRE);
}

tl_status gpu_raise_fault(gpu *self)
{
    if (!holds_fault(self))
        return TL_OK;
    pthread_mutex_lock(&self->lock);
    /* The kernel that claimed the record may be one that is still writing it. */
    bool is_ours = holds_fault(self);
    cudaError_t error = cudaStreamSynchronize(self->stream);
    tl_cuda_fault fault = *self->fault;
    if (is_ours)
        __atomic_store_n(&self->fault->is_claimed, 0, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&self->lock);
    if (error || !is_ours)
        return tl_cuda_check(error, "waiting for the GPU");

    const tl_cuda_reporter *by = &fault.reporter;
    char message[512];
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral" /* it is a kernel's own literal */
    snprintf(message, sizeof message, by->format, fault.values[0], fault.values[1],
             fault.values[2]);
#pragma GCC diagnostic pop
    tl_caller caller = {by->operator_name, by->node_name, {by->site, by->path}};
    return library->fail_late(&caller, by->kind, message);
}

tl_cuda_reporter tl_cuda_reporter_for(const tl_cuda_launch *launch, tl_status kind,
                                      const char *format)
{
    tl_caller caller = library->current_caller();
    return (tl_cuda_reporter){
        .record = ((const gpu_work *)launch)->gpu->fault,
        .kind = kind,
        .format = format,
        .operator_name = caller.operator_name,
        .node_name = caller.node_name,
        .site = caller.origin.site,
        .path = caller.origin.path,
    };
}
