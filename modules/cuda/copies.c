/* Pinning takes long, so freed buffers are kept. One is reused only when no GPU still has a copy of
 * it queued. A program holds few, about one for each batch in flight, so they form a plain list. */
#include "copies.h"

#include <stdlib.h>

#include "uploads.h"

enum { MIN_PINNED_BYTES = 4096 };

typedef struct pinned {
    struct pinned *next;
    char *data;
    size_t bytes; /* a power of two */
    bool is_held;
    cudaEvent_t last_copies[MAX_GPUS]; /* NULL for a GPU that has made none */
} pinned;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pinned *buffers;

/* The caller holds the lock, here and in the next three. */
static pinned *holder_of(const void *memory)
{
    pinned *buffer = buffers;
    while (buffer && (uintptr_t)memory - (uintptr_t)buffer->data >= buffer->bytes)
        buffer = buffer->next;
    return buffer;
}

static bool is_idle(const pinned *buffer)
{
    for (int i = 0; i < MAX_GPUS && !buffer->is_held; i++) {
        if (buffer->last_copies[i] && cudaEventQuery(buffer->last_copies[i]) != cudaSuccess) {
            cudaGetLastError();
            return false;
        }
    }
    return !buffer->is_held;
}

static void free_idle_buffers(void)
{
    for (pinned **link = &buffers; *link;) {
        pinned *buffer = *link;
        if (!is_idle(buffer)) {
            link = &buffer->next;
            continue;
        }
        *link = buffer->next;
        for (int i = 0; i < MAX_GPUS; i++)
            if (buffer->last_copies[i])
                cudaEventDestroy(buffer->last_copies[i]);
        cudaFreeHost(buffer->data);
        free(buffer);
    }
}

static pinned *take_buffer(size_t bytes, cudaError_t *error)
{
    for (pinned *buffer = buffers; buffer; buffer = buffer->next)
        if (buffer->bytes == bytes && is_idle(buffer))
            return buffer;
    void *data;
    if (cudaHostAlloc(&data, bytes, cudaHostAllocPortable) != cudaSuccess) {
        cudaGetLastError();
        free_idle_buffers();
        if ((*error = cudaHostAlloc(&data, bytes, cudaHostAllocPortable)))
            return NULL;
    }
    pinned *buffer = malloc(sizeof *buffer);
    if (!buffer) {
        cudaFreeHost(data);
        return NULL;
    }
    *buffer = (pinned){buffers, data, bytes};
    return buffers = buffer;
}

static void let_go(void *buffer)
{
    if (gpu_is_lost_to_fork())
        return;
    pthread_mutex_lock(&lock);
    ((pinned *)buffer)->is_held = false;
    pthread_mutex_unlock(&lock);
}

tl_status gpu_pin(const tl_device *device, size_t bytes, void **memory, tl_payload *owner)
{
    TL_TRY(gpu_enter(gpu_at(device->index)));
    size_t rounded = MIN_PINNED_BYTES;
    while (rounded && rounded < bytes)
        rounded *= 2;
    cudaError_t error = cudaSuccess;
    pthread_mutex_lock(&lock);
    pinned *buffer = rounded ? take_buffer(rounded, &error) : NULL;
    if (buffer)
        buffer->is_held = true;
    pthread_mutex_unlock(&lock);
    if (!buffer)
        return tl_cuda_check(error ? error : cudaErrorMemoryAllocation, "pinning host memory");
    *memory = buffer->data;
    *owner = (tl_payload){buffer, let_go};
    return TL_OK;
}

bool gpu_is_pinned(const void *memory)
{
    if (gpu_is_lost_to_fork())
        return false;
    pthread_mutex_lock(&lock);
    bool is_pinned = holder_of(memory) != NULL;
    pthread_mutex_unlock(&lock);
    return is_pinned;
}

void gpu_empty_pinned_cache(void)
{
    pthread_mutex_lock(&lock);
    free_idle_buffers();
    pthread_mutex_unlock(&lock);
}

/* Keeps `memory` from reuse until the stream's work so far is done. False if it cannot. */
static bool reserve_until_copied(gpu *self, const void *memory)
{
    pthread_mutex_lock(&lock);
    pinned *buffer = holder_of(memory);
    cudaEvent_t *event = buffer ? &buffer->last_copies[self->index] : NULL;
    bool is_reserved =
        event &&
        (*event || cudaEventCreateWithFlags(event, cudaEventDisableTiming) == cudaSuccess) &&
        cudaEventRecord(*event, self->stream) == cudaSuccess;
    pthread_mutex_unlock(&lock);
    if (buffer && !is_reserved)
        cudaGetLastError();
    return is_reserved;
}

/* The runtime has staged pageable memory by the time that an upload returns, though the GPU may not
 * have the values yet. Memory that another library has pinned is read later. */
static bool is_pageable(const void *memory)
{
    struct cudaPointerAttributes attributes;
    if (cudaPointerGetAttributes(&attributes, memory) == cudaSuccess)
        return attributes.type == cudaMemoryTypeUnregistered;
    cudaGetLastError();
    return false;
}

/* What a queued download to `memory` would end before; NULL if there can be none. */
static cudaEvent_t last_copy_of(const gpu *self, const void *memory)
{
    pthread_mutex_lock(&lock);
    const pinned *buffer = holder_of(memory);
    cudaEvent_t event = buffer ? buffer->last_copies[self->index] : NULL;
    pthread_mutex_unlock(&lock);
    return event;
}

static tl_status copy(gpu *self, void *to, const void *from, size_t bytes,
                      enum cudaMemcpyKind direction, bool may_lag)
{
    bool is_upload = direction == cudaMemcpyHostToDevice;
    TL_TRY(gpu_enter(self));
    bool is_queued = false;
    if (is_upload && may_lag)
        TL_TRY(gpu_stage_upload(self, to, from, bytes, last_copy_of(self, from), &is_queued));
    if (!is_queued)
        TL_TRY(tl_cuda_check(cudaMemcpyAsync(to, from, bytes, direction, self->stream),
                             is_upload ? "copying to the GPU" : "copying from the GPU"));
    bool lags = may_lag && (reserve_until_copied(self, is_upload ? from : to) ||
                            (is_upload && is_pageable(from)));
    return lags ? TL_OK : gpu_wait(self);
}

tl_status gpu_upload(const tl_device *device, void *to, const void *from_host, size_t bytes,
                     bool may_lag)
{
    return copy(gpu_at(device->index), to, from_host, bytes, cudaMemcpyHostToDevice, may_lag);
}

tl_status gpu_download(const tl_device *device, void *to_host, const void *from, size_t bytes,
                       bool may_lag)
{
    return copy(gpu_at(device->index), to_host, from, bytes, cudaMemcpyDeviceToHost, may_lag);
}
