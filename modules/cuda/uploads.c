/* A destination comes from the cache, so queued kernels may still be using its memory. An upload
 * therefore goes, on a stream of its own, to a staging buffer, from which the GPU's stream copies
 * it at the speed of its own memory. */
#include "uploads.h"

enum { STAGING_BUFFERS = 3, MIN_STAGED_BYTES = 1 << 18, MAX_STAGED_BYTES = 1 << 30 };

typedef struct {
    void *data;
    size_t bytes;
    cudaEvent_t filled, emptied;
} staging_buffer;

typedef struct {
    pthread_mutex_t lock;
    cudaStream_t stream;
    staging_buffer buffers[STAGING_BUFFERS];
    int next;
} uploader;

static uploader uploaders[MAX_GPUS];

__attribute__((constructor)) static void make_locks(void)
{
    for (int i = 0; i < MAX_GPUS; i++)
        pthread_mutex_init(&uploaders[i].lock, NULL);
}

/* The driver waits for queued work before it frees. */
static void free_buffer(staging_buffer *buffer)
{
    if (buffer->data && cudaFree(buffer->data) != cudaSuccess)
        cudaGetLastError();
    buffer->data = NULL;
    buffer->bytes = 0;
}

/* Resumes where an earlier attempt failed. */
static cudaError_t prepare(uploader *self, staging_buffer *buffer, size_t bytes)
{
    cudaError_t error = cudaSuccess;
    if (!self->stream)
        error = cudaStreamCreateWithFlags(&self->stream, cudaStreamDefault);
    if (!error && !buffer->filled)
        error = cudaEventCreateWithFlags(&buffer->filled, cudaEventDisableTiming);
    if (!error && !buffer->emptied)
        error = cudaEventCreateWithFlags(&buffer->emptied, cudaEventDisableTiming);
    if (error)
        return error;
    if (buffer->bytes >= bytes)
        return cudaStreamWaitEvent(self->stream, buffer->emptied, 0);
    free_buffer(buffer);
    size_t ample = bytes + bytes / 8; /* or batches of varying sizes would often outgrow it */
    void *data;
    if (!(error = cudaMalloc(&data, ample))) {
        buffer->data = data;
        buffer->bytes = ample;
    }
    return error;
}

static cudaError_t queue(const gpu *owner, cudaStream_t stream, const staging_buffer *buffer,
                         void *to, const void *from_host, size_t bytes, cudaEvent_t ready)
{
    cudaError_t error = ready ? cudaStreamWaitEvent(stream, ready, 0) : cudaSuccess;
    if (!error)
        error = cudaMemcpyAsync(buffer->data, from_host, bytes, cudaMemcpyHostToDevice, stream);
    if (!error)
        error = cudaEventRecord(buffer->filled, stream);
    if (!error)
        error = cudaStreamWaitEvent(owner->stream, buffer->filled, 0);
    if (!error)
        error = cudaMemcpyAsync(to, buffer->data, bytes, cudaMemcpyDeviceToDevice, owner->stream);
    return error ? error : cudaEventRecord(buffer->emptied, owner->stream);
}

tl_status gpu_stage_upload(gpu *self, void *to, const void *from_host, size_t bytes,
                           cudaEvent_t ready, bool *is_queued)
{
    *is_queued = false;
    if (bytes < MIN_STAGED_BYTES || bytes > MAX_STAGED_BYTES)
        return TL_OK;
    uploader *mine = &uploaders[self->index];
    pthread_mutex_lock(&mine->lock);
    staging_buffer *buffer = &mine->buffers[mine->next];
    mine->next = (mine->next + 1) % STAGING_BUFFERS;
    cudaError_t error = cudaSuccess;
    *is_queued = prepare(mine, buffer, bytes) == cudaSuccess;
    if (*is_queued)
        error = queue(self, mine->stream, buffer, to, from_host, bytes, ready);
    else
        cudaGetLastError();
    pthread_mutex_unlock(&mine->lock);
    return tl_cuda_check(error, "copying to the GPU");
}

void gpu_free_staging(gpu *self)
{
    uploader *mine = &uploaders[self->index];
    pthread_mutex_lock(&mine->lock);
    for (int i = 0; i < STAGING_BUFFERS; i++)
        free_buffer(&mine->buffers[i]);
    pthread_mutex_unlock(&mine->lock);
}
