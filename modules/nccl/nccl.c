/* The transport of a GPU's memory, on NCCL.
 *
 * NCCL needs the collectives of all communicators on a GPU to run in one order, so they share a
 * stream. It is not the kernels' stream, so they overlap the kernels, and the library uses a result
 * only once a test has seen it end. Messages are left to MPI, since NCCL's have no tags.
 *
 * Communicators are non-blocking: set-up, connection and launch go on in NCCL's own threads, and a
 * communicator takes its next call once ncclCommGetAsyncError() says that the last is over.
 *
 * A thread keeps the GPU that it is given here. CUDA reports GPU 0 for a thread that has chosen
 * none, so going back to the earlier one would open a context there. */
#include <cuda_runtime_api.h>
#include <nccl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/error.h"
#include "device/modules/module.h"
#include "device/modules/transport.h"

_Static_assert(sizeof(ncclUniqueId) == sizeof(tl_invitation), "an invitation is NCCL's id");

typedef struct gpu_stream {
    const tl_device *device;
    cudaStream_t handle;
    struct gpu_stream *next;
} gpu_stream;

struct tl_channel {
    ncclComm_t communicator;
    const gpu_stream *stream;
};

struct tl_request {
    cudaEvent_t event;         /* follows the inputs' kernels; after the launch, the collective */
    const tl_channel *channel; /* NULL until NCCL has been given the collective */
};

static const tl_library *library;

static tl_status check_nccl(ncclResult_t result)
{
    return result == ncclSuccess || result == ncclInProgress
               ? TL_OK
               : library->fail(TL_ERR_BACKEND, "NCCL failed: %s. %s", ncclGetErrorString(result),
                               ncclGetLastError(NULL));
}

/* Clears the thread's error, which the CUDA module would blame on its next kernel. */
static tl_status check_cuda(cudaError_t error)
{
    if (error != cudaSuccess)
        cudaGetLastError();
    return error == cudaSuccess || error == cudaErrorNotReady
               ? TL_OK
               : library->fail(TL_ERR_BACKEND, "CUDA failed in a collective: %s",
                               cudaGetErrorString(error));
}

/* Comes before any other call about a GPU. */
static tl_status enter(const tl_device *device)
{
    return check_cuda(cudaSetDevice(device->index));
}

static tl_status poll_communicator(const tl_channel *channel, bool *is_ready)
{
    ncclResult_t state = ncclInProgress;
    tl_status status = check_nccl(ncclCommGetAsyncError(channel->communicator, &state));
    *is_ready = status == TL_OK && state == ncclSuccess;
    return status ? status : check_nccl(state);
}

static tl_status invite(tl_invitation *invitation)
{
    ncclUniqueId id = {0};
    tl_status status = check_nccl(ncclGetUniqueId(&id));
    memcpy(invitation, &id, sizeof id);
    return status;
}

/* A GPU's stream lasts as long as the process. */
static tl_status stream_of(const tl_device *device, const gpu_stream **found)
{
    static gpu_stream *streams;
    for (*found = streams; *found; *found = (*found)->next)
        if ((*found)->device == device)
            return TL_OK;
    gpu_stream *stream = malloc(sizeof *stream);
    if (!stream)
        return library->fail(TL_ERR_MEMORY, "out of memory for a communicator");
    *stream = (gpu_stream){device, .next = streams};
    if (check_cuda(cudaStreamCreateWithFlags(&stream->handle, cudaStreamNonBlocking))) {
        free(stream);
        return TL_ERR_BACKEND;
    }
    *found = streams = stream;
    return TL_OK;
}

/* A communicator that fails here still needs its abort, so the channel is given out regardless. */
static tl_status open_channel(const tl_roster *roster, tl_channel **opened)
{
    const gpu_stream *stream;
    TL_TRY(enter(roster->device));
    TL_TRY(stream_of(roster->device, &stream));
    tl_channel *channel = *opened = malloc(sizeof *channel);
    if (!channel)
        return library->fail(TL_ERR_MEMORY, "out of memory for a communicator");
    *channel = (tl_channel){.stream = stream};
    ncclUniqueId id;
    memcpy(&id, &roster->invitation, sizeof id);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    return check_nccl(
        ncclCommInitRankConfig(&channel->communicator, roster->size, id, roster->rank, &config));
}

static bool finalize(const tl_channel *channel, const atomic_bool *is_abandoned)
{
    bool is_ready = false;
    if (*is_abandoned || poll_communicator(channel, &is_ready) ||
        check_nccl(ncclCommFinalize(channel->communicator)))
        return false;
    while (poll_communicator(channel, &is_ready) == TL_OK && !is_ready && !*is_abandoned)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    return is_ready;
}

/* Every result has been delivered or given up by now, so a failure here only leads to the abort. */
static void close_channel(tl_channel *channel, const atomic_bool *is_abandoned)
{
    bool has_gpu = enter(channel->stream->device) == TL_OK;
    if (channel->communicator && has_gpu && finalize(channel, is_abandoned))
        ncclCommDestroy(channel->communicator);
    else if (channel->communicator)
        ncclCommAbort(channel->communicator);
    free(channel);
}

/* ncclNumTypes for a dtype that NCCL cannot reduce. */
static ncclDataType_t datatype_for(tl_dtype dtype)
{
    switch (dtype) {
    case TL_U8: return ncclUint8;
    case TL_I8: return ncclInt8;
    case TL_I32: return ncclInt32;
    case TL_I64: return ncclInt64;
    case TL_F16: return ncclFloat16;
    case TL_BF16: return ncclBfloat16;
    case TL_F32: return ncclFloat32;
    case TL_F64: return ncclFloat64;
    default: return ncclNumTypes;
    }
}

static const ncclRedOp_t operations[] = {
    [TL_COMBINE_SUM] = ncclSum, [TL_COMBINE_AVERAGE] = ncclAvg, [TL_COMBINE_PRODUCT] = ncclProd,
    [TL_COMBINE_MIN] = ncclMin, [TL_COMBINE_MAX] = ncclMax,
};

static bool accepts(const tl_transfer *transfer)
{
    switch (transfer->kind) {
    case TL_TRANSFER_BROADCAST:
    case TL_TRANSFER_ALL_GATHER: return true;
    case TL_TRANSFER_ALL_REDUCE:
    case TL_TRANSFER_REDUCE:
        return transfer->combiner <= TL_COMBINE_MAX &&
               datatype_for(transfer->dtype) != ncclNumTypes;
    default: return false;
    }
}

/* Where this rank has only one buffer, NCCL takes the call as one in place. */
static ncclResult_t enqueue(ncclComm_t communicator, cudaStream_t stream,
                            const tl_transfer *transfer)
{
    const void *source = transfer->source ? transfer->source : transfer->destination;
    void *destination = transfer->destination ? transfer->destination : (void *)source;
    size_t count = (size_t)transfer->count, bytes = count * transfer->element_bytes;
    switch (transfer->kind) {
    case TL_TRANSFER_BROADCAST:
        return ncclBroadcast(source, destination, bytes, ncclUint8, transfer->peer, communicator,
                             stream);
    case TL_TRANSFER_ALL_GATHER:
        return ncclAllGather(source, destination, bytes, ncclUint8, communicator, stream);
    case TL_TRANSFER_REDUCE:
        return ncclReduce(source, destination, count, datatype_for(transfer->dtype),
                          operations[transfer->combiner], transfer->peer, communicator, stream);
    default:
        return ncclAllReduce(source, destination, count, datatype_for(transfer->dtype),
                             operations[transfer->combiner], communicator, stream);
    }
}

static tl_status prepare_request(const tl_device *device, tl_request **request)
{
    uint64_t kernels = 0;
    cudaEvent_t event;
    TL_TRY(device->driver->accelerator->stream(device, &kernels));
    TL_TRY(enter(device));
    TL_TRY(check_cuda(cudaEventCreateWithFlags(&event, cudaEventDisableTiming)));
    tl_status status = check_cuda(cudaEventRecord(event, (cudaStream_t)(uintptr_t)kernels));
    if (status == TL_OK && (*request = malloc(sizeof **request))) {
        **request = (tl_request){event};
        return TL_OK;
    }
    cudaEventDestroy(event);
    return status ? status : library->fail(TL_ERR_MEMORY, "out of memory for a request");
}

/* The collective is on the stream only once the communicator is ready again. */
static tl_status launch_request(tl_channel *channel, const tl_transfer *transfer,
                                tl_request *request, bool *is_launched)
{
    cudaStream_t stream = channel->stream->handle;
    bool is_ready = false;
    TL_TRY(enter(channel->stream->device));
    TL_TRY(poll_communicator(channel, &is_ready));
    if (is_ready && !request->channel) {
        request->channel = channel;
        TL_TRY(check_cuda(cudaStreamWaitEvent(stream, request->event, 0)));
        TL_TRY(check_nccl(enqueue(channel->communicator, stream, transfer)));
        TL_TRY(poll_communicator(channel, &is_ready));
    }
    *is_launched = is_ready;
    return is_ready ? check_cuda(cudaEventRecord(request->event, stream)) : TL_OK;
}

static tl_status test_request(tl_request *request, bool *is_done)
{
    TL_TRY(enter(request->channel->stream->device));
    cudaError_t progress = cudaEventQuery(request->event);
    bool is_ready;
    TL_TRY(check_cuda(progress));
    TL_TRY(poll_communicator(request->channel, &is_ready));
    *is_done = progress == cudaSuccess;
    if (*is_done) {
        cudaEventDestroy(request->event);
        free(request);
    }
    return TL_OK;
}

static char summary[32];

static tl_status start(const tl_library *given)
{
    library = given;
    int version = 0;
    tl_status status = check_nccl(ncclGetVersion(&version));
    snprintf(summary, sizeof summary, "NCCL %d.%d.%d", version / 10000, version / 100 % 100,
             version % 100);
    return status;
}

static const tl_device_transport transport = {
    .name = "NCCL",
    .invite = invite,
    .accepts = accepts,
    .prepare = prepare_request,
    .open = open_channel,
    .launch = launch_request,
    .test = test_request,
    .close = close_channel,
};

const tl_backend tallow_module = {
    TL_MODULE_HEADER, .name = "nccl", .start = start, .summary = summary, .services = &transport,
};
