/* The CUDA runtime: contexts, and streams that run their collectives one after the other. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "stand_in.h"

enum { ANY_GPU = -1, MAX_STREAMS = 64 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int current; /* as in CUDA, GPU 0 until the thread chooses */
static int own_gpu = ANY_GPU, kernels_mark;
static bool is_loaded, is_unloaded;
static struct CUstream_st streams[MAX_STREAMS];
static int stream_count;

struct CUevent_st {
    int gpu;
    bool follows_kernels;
    int mark;
    cudaStream_t stream; /* if it follows collectives instead */
    long place;
};

void stop(const char *function, const char *rule)
{
    fprintf(stderr, "NCCL stand-in: %s requires %s\n", function, rule);
    abort();
}

int lock(void)
{
    return pthread_mutex_lock(&mutex);
}

void unlock(const int *held)
{
    pthread_mutex_unlock(&mutex);
}

void nccl_stand_in_own_gpu(int index)
{
    LOCKED();
    own_gpu = index;
}

void nccl_stand_in_mark(int mark)
{
    LOCKED();
    kernels_mark = mark;
}

static void unload(void)
{
    LOCKED();
    is_unloaded = true;
}

int current_gpu(void)
{
    if (!is_loaded)
        is_loaded = atexit(unload) == 0;
    REQUIRE(!is_unloaded, "that CUDA's exit handler has not run");
    REQUIRE(own_gpu == ANY_GPU || current == own_gpu, "no context on another rank's GPU");
    return current;
}

cudaError_t cudaSetDevice(int device)
{
    LOCKED();
    current = device;
    current_gpu();
    return cudaSuccess;
}

cudaError_t cudaGetLastError(void)
{
    return cudaSuccess;
}

const char *cudaGetErrorString(cudaError_t error)
{
    return "the runtime's reason";
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned flags)
{
    LOCKED();
    REQUIRE(flags == cudaStreamNonBlocking, "a stream that the default one does not hold up");
    REQUIRE(stream_count < MAX_STREAMS, "fewer streams");
    *pStream = &streams[stream_count++];
    (*pStream)->gpu = current_gpu();
    return cudaSuccess;
}

/* Any other is the kernels' stream, of the stand-in for the CUDA module. */
static bool is_ours(cudaStream_t stream)
{
    return (uintptr_t)stream - (uintptr_t)streams < sizeof streams;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags)
{
    LOCKED();
    if (!(*event = calloc(1, sizeof **event)))
        return cudaErrorMemoryAllocation;
    (*event)->gpu = current_gpu();
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    LOCKED();
    current_gpu();
    free(event);
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    LOCKED();
    REQUIRE(event->gpu == current_gpu(), "the event's GPU");
    if (!is_ours(stream)) {
        *event = (struct CUevent_st){event->gpu, true, kernels_mark};
        return cudaSuccess;
    }
    REQUIRE(stream->gpu == event->gpu, "the stream's GPU");
    REQUIRE(!stream->is_reserved, "that NCCL's last call on the stream is not in progress");
    *event = (struct CUevent_st){event->gpu, .stream = stream, .place = stream->queued};
    return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags)
{
    LOCKED();
    REQUIRE(is_ours(stream) && stream->gpu == current_gpu(), "a stream of the thread's GPU");
    REQUIRE(!stream->is_reserved, "that NCCL's last call on the stream is not in progress");
    stream->has_waited = event->follows_kernels;
    stream->awaited_mark = event->mark;
    return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event)
{
    LOCKED();
    current_gpu();
    cudaStream_t stream = event->stream;
    if (stream && stream->queue && advance_collective(stream->queue)) {
        collective *ended = stream->queue;
        stream->queue = ended->next;
        stream->finished++;
        free(ended);
    }
    return stream && stream->finished < event->place ? cudaErrorNotReady : cudaSuccess;
}
