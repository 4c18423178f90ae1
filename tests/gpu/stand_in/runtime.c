/* The CUDA runtime. */
#include <cuda_runtime_api.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "kernels/host/emulator.h"
#include "stand_in.h"

enum { GPU_COUNT = 2, HOST = -1, FENCE_BYTES = 256, FENCE = 0xA5, MAX_FUNCTIONS = 32 };

static size_t capacity(void)
{
    return stand_in_is_dry() ? (size_t)80 << 30 : (size_t)256 << 20;
}

static int multiprocessors(void)
{
    return stand_in_is_dry() ? 132 : 4;
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int current = HOST;
static _Thread_local cudaError_t last_error;

void stand_in_stop(const char *rule, const char *function)
{
    fprintf(stderr, "stand-in: %s requires %s\n", function, rule);
    abort();
}

typedef struct {
    char name[48];
    int calls, status, failures_left;
} tally;

/* The caller holds the lock. */
static tally *tally_of(const char *function)
{
    static tally tallies[MAX_FUNCTIONS];
    tally *found = tallies;
    while (found->name[0] && strcmp(found->name, function) != 0)
        REQUIRE(++found < tallies + MAX_FUNCTIONS);
    snprintf(found->name, sizeof found->name, "%s", function);
    return found;
}

void stand_in_inject(const char *function, int status, int times)
{
    pthread_mutex_lock(&lock);
    tally_of(function)->status = status;
    tally_of(function)->failures_left = times;
    pthread_mutex_unlock(&lock);
}

int stand_in_calls(const char *function)
{
    pthread_mutex_lock(&lock);
    int calls = tally_of(function)->calls;
    pthread_mutex_unlock(&lock);
    return calls;
}

int stand_in_called(const char *function)
{
    pthread_mutex_lock(&lock);
    tally *found = tally_of(function);
    found->calls++;
    int status = found->failures_left > 0 ? found->status : 0;
    found->failures_left -= status != 0;
    pthread_mutex_unlock(&lock);
    return status;
}

static cudaError_t noted(int error)
{
    last_error = error ? (cudaError_t)error : last_error;
    return (cudaError_t)error;
}

int stand_in_launches(void)
{
    int64_t count = 0;
    for (int variant = 0; variant < GPU_VARIANT_COUNT; variant++)
        for (int kernel = 0; kernel < GPU_KERNEL_COUNT; kernel++)
            count += gpu_emulator.launches[variant][kernel];
    return (int)count;
}

cudaError_t cudaGetLastError(void)
{
    noted(stand_in_called(__func__));
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

const char *cudaGetErrorName(cudaError_t error)
{
    static _Thread_local char name[32];
    snprintf(name, sizeof name, "cudaError%d", (int)error);
    return name;
}

const char *cudaGetErrorString(cudaError_t error)
{
    return "the runtime's reason";
}

cudaError_t cudaGetDeviceCount(int *count)
{
    cudaError_t error = noted(stand_in_called(__func__));
    if (!error)
        *count = GPU_COUNT;
    return error;
}

cudaError_t cudaDriverGetVersion(int *driverVersion)
{
    *driverVersion = 12040;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device)
{
    REQUIRE(device >= 0 && device < GPU_COUNT);
    current = device;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *prop, int device)
{
    *prop = (struct cudaDeviceProp){"Stand-in", .totalGlobalMem = capacity(), .major = 9,
                                    .multiProcessorCount = multiprocessors()};
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attr, int device)
{
    REQUIRE(attr == cudaDevAttrMultiProcessorCount);
    *value = multiprocessors();
    return cudaSuccess;
}

typedef struct allocation {
    struct allocation *next;
    char *data;
    size_t bytes;
    int place;
} allocation;

static allocation *allocations;
static atomic_size_t used[GPU_COUNT];

static bool lies_in(int place, const void *memory, size_t bytes)
{
    pthread_mutex_lock(&lock);
    const allocation *a = allocations;
    while (a && (uintptr_t)memory - (uintptr_t)a->data >= a->bytes)
        a = a->next;
    bool lies = a && a->place == place && bytes <= (size_t)(a->data + a->bytes - (char *)memory);
    pthread_mutex_unlock(&lock);
    return lies;
}

bool stand_in_is_on_gpu(const void *memory, size_t bytes)
{
    return current != HOST && lies_in(current, memory, bytes);
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *ptr)
{
    REQUIRE(!stand_in_is_on_gpu(ptr, 1));
    *attributes = (struct cudaPointerAttributes){
        lies_in(HOST, ptr, 1) ? cudaMemoryTypeHost : cudaMemoryTypeUnregistered};
    return noted(stand_in_called(__func__));
}

/* New memory holds NaN, and has a fence on each side. */
static cudaError_t allocate(int place, void **memory, size_t bytes)
{
    REQUIRE(current != HOST && bytes > 0);
    if (bytes > capacity() - (place == HOST ? 0 : used[place]))
        return noted(cudaErrorMemoryAllocation);
    allocation *a = malloc(sizeof *a);
    void *start;
    REQUIRE(a && posix_memalign(&start, FENCE_BYTES, bytes + (size_t)2 * FENCE_BYTES) == 0);
    char *data = (char *)memset(start, FENCE, FENCE_BYTES) + FENCE_BYTES;
    memset(data + bytes, FENCE, FENCE_BYTES);
    *memory = stand_in_is_dry() ? data : memset(data, 0xFF, bytes);
    if (place != HOST)
        used[place] += bytes;
    pthread_mutex_lock(&lock);
    *a = (allocation){allocations, data, bytes, place};
    allocations = a;
    pthread_mutex_unlock(&lock);
    return cudaSuccess;
}

static cudaError_t deallocate(void *memory, bool is_pinned)
{
    pthread_mutex_lock(&lock);
    allocation **link = &allocations;
    while (*link && (*link)->data != memory)
        link = &(*link)->next;
    allocation *a = *link;
    REQUIRE(a && (a->place == HOST) == is_pinned);
    *link = a->next;
    pthread_mutex_unlock(&lock);
    for (size_t i = 0; i < FENCE_BYTES; i++)
        REQUIRE(*(a->data - 1 - i) == (char)FENCE && a->data[a->bytes + i] == (char)FENCE);
    if (!is_pinned)
        used[a->place] -= a->bytes;
    free(a->data - FENCE_BYTES);
    free(a);
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **devPtr, size_t size)
{
    cudaError_t error = noted(stand_in_called(__func__));
    return error ? error : allocate(current, devPtr, size);
}

cudaError_t cudaHostAlloc(void **pHost, size_t size, unsigned flags)
{
    cudaError_t error = noted(stand_in_called(__func__));
    return error ? error : allocate(HOST, pHost, size);
}

cudaError_t cudaFree(void *devPtr)
{
    return deallocate(devPtr, false);
}

cudaError_t cudaFreeHost(void *ptr)
{
    return deallocate(ptr, true);
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total)
{
    REQUIRE(current != HOST);
    *total = capacity();
    *free = capacity() - used[current];
    return cudaSuccess;
}

/* It counts the events recorded on it, and how many of them have been waited for. */
struct CUstream_st {
    atomic_llong recorded, finished;
    atomic_int follows; /* how many launches of the kernels' stream its work comes after */
    atomic_llong awaited_upload, last_upload; /* places in the stream of uploads */
};

/* The first stream made for a GPU is that of its kernels, and the second that of its uploads. */
static struct CUstream_st streams[GPU_COUNT], upload_streams[GPU_COUNT];
static atomic_int launches_before_upload;

bool stand_in_is_current(const void *stream)
{
    return current != HOST && stream == &streams[current];
}

static bool is_for_uploads(cudaStream_t stream)
{
    return current != HOST && stream == &upload_streams[current];
}

static int launches_before(cudaStream_t stream)
{
    return is_for_uploads(stream) ? stream->follows : stand_in_launches();
}

int stand_in_launches_before_upload(void)
{
    return launches_before_upload;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned flags)
{
    static atomic_int made[GPU_COUNT];
    REQUIRE(current != HOST && made[current] < 2);
    cudaError_t error = noted(stand_in_called(__func__));
    if (!error)
        *pStream = made[current]++ ? &upload_streams[current] : &streams[current];
    return error;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    REQUIRE(stand_in_is_current(stream));
    stream->finished = stream->recorded;
    return noted(stand_in_called(__func__));
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    bool is_upload = kind == cudaMemcpyHostToDevice;
    REQUIRE(stand_in_is_current(stream) || (is_for_uploads(stream) && is_upload));
    REQUIRE(stand_in_is_on_gpu(dst, count) == (kind != cudaMemcpyDeviceToHost));
    REQUIRE(stand_in_is_on_gpu(src, count) == !is_upload);
    if (is_upload)
        launches_before_upload = launches_before(stream);
    if (is_for_uploads(stream))
        streams[current].last_upload = stream->recorded + 1;
    if (kind == cudaMemcpyDeviceToDevice)
        REQUIRE(stream->awaited_upload >= stream->last_upload);
    if (kind == cudaMemcpyDeviceToDevice)
        stand_in_count_elements(2 * (int64_t)count, TL_U8);
    if (!stand_in_is_dry())
        memcpy(dst, src, count);
    return noted(stand_in_called(__func__));
}

struct CUevent_st {
    cudaStream_t stream;
    long long place;
    int gpu, follows;
    double milliseconds;
    bool is_timed;
};

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags)
{
    *event = malloc(sizeof **event);
    REQUIRE(*event && current != HOST);
    **event = (struct CUevent_st){&streams[current], .gpu = current,
                                  .is_timed = !(flags & cudaEventDisableTiming)};
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    free(event);
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    REQUIRE(event->gpu == current && (stand_in_is_current(stream) || is_for_uploads(stream)));
    event->stream = stream;
    event->follows = launches_before(stream);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    event->milliseconds = (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
    event->place = ++stream->recorded;
    return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event)
{
    return noted(event->place > event->stream->finished ? cudaErrorNotReady : cudaSuccess);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
    if (event->place > event->stream->finished)
        event->stream->finished = event->place;
    return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end)
{
    REQUIRE(start->is_timed && end->is_timed && start->place && end->place);
    *ms = (float)(end->milliseconds - start->milliseconds);
    return cudaEventQuery(start) ? cudaErrorNotReady : cudaEventQuery(end);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags)
{
    REQUIRE(event->place > 0 || is_for_uploads(stream));
    if (is_for_uploads(stream) && event->follows > stream->follows)
        stream->follows = event->follows;
    if (is_for_uploads(event->stream))
        stream->awaited_upload = event->place;
    return noted(stand_in_called(__func__));
}
