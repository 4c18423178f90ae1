/* The transport of a GPU's memory, on NCCL.
 *
 * A channel has a stream of its own, so that its collectives overlap the device's kernels. Each
 * begins after all that the device has queued so far, and the library uses its result only once a
 * test has seen it end. Messages are left to MPI, since NCCL's have no tags. */
#include <cuda_runtime_api.h>
#include <nccl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device/modules/module.h"
#include "device/modules/transport.h"

_Static_assert(sizeof(ncclUniqueId) == sizeof(tl_invitation), "an invitation is NCCL's id");

/* With one collective at a time, the channel is all that a request needs. */
struct tl_request {
    ncclComm_t communicator;
    cudaStream_t stream;
    cudaEvent_t inputs_ready;
    const tl_device *device;
};

struct tl_channel {
    tl_request current;
};

static const tl_library *library;

static tl_status check_nccl(ncclResult_t result)
{
    return result == ncclSuccess
               ? TL_OK
               : library->fail(TL_ERR_BACKEND, "NCCL failed: %s. %s", ncclGetErrorString(result),
                               ncclGetLastError(NULL));
}

static tl_status check_cuda(cudaError_t error)
{
    return error == cudaSuccess ? TL_OK
                                : library->fail(TL_ERR_BACKEND, "CUDA failed in a collective: %s",
                                                cudaGetErrorString(error));
}

/* Gives the thread back the GPU that it had, on which the CUDA module may rely. */
static void restore_device(const int *index)
{
    if (*index >= 0)
        cudaSetDevice(*index);
}

static int switch_device(const tl_device *device)
{
    int before = -1;
    if (cudaGetDevice(&before) == cudaSuccess && before == device->index)
        return -1;
    cudaSetDevice(device->index); /* a failure shows in the calls that follow */
    return before;
}

#define ON_DEVICE(device) \
    int device_before __attribute__((cleanup(restore_device), unused)) = switch_device(device)

static tl_status invite(tl_invitation *invitation)
{
    ncclUniqueId id = {0};
    tl_status status = check_nccl(ncclGetUniqueId(&id));
    memcpy(invitation, &id, sizeof id);
    return status;
}

static void close_channel(tl_channel *channel)
{
    tl_request *state = &channel->current;
    ON_DEVICE(state->device);
    if (state->communicator)
        ncclCommAbort(state->communicator); /* it is idle, and this waits for no other rank */
    if (state->inputs_ready)
        cudaEventDestroy(state->inputs_ready);
    if (state->stream)
        cudaStreamDestroy(state->stream);
    free(channel);
}

static tl_status open_channel(const tl_roster *roster, tl_channel **opened)
{
    tl_channel *channel = calloc(1, sizeof *channel);
    if (!channel)
        return library->fail(TL_ERR_MEMORY, "out of memory for a communicator");
    tl_request *state = &channel->current;
    state->device = roster->device;
    ON_DEVICE(state->device);
    ncclUniqueId id;
    memcpy(&id, &roster->invitation, sizeof id);
    if (check_cuda(cudaStreamCreateWithFlags(&state->stream, cudaStreamNonBlocking)) ||
        check_cuda(cudaEventCreateWithFlags(&state->inputs_ready, cudaEventDisableTiming)) ||
        check_nccl(ncclCommInitRank(&state->communicator, roster->size, id, roster->rank))) {
        close_channel(channel);
        return TL_ERR_BACKEND;
    }
    *opened = channel;
    return TL_OK;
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
static ncclResult_t enqueue(const tl_request *state, const tl_transfer *transfer)
{
    const void *source = transfer->source ? transfer->source : transfer->destination;
    void *destination = transfer->destination ? transfer->destination : (void *)source;
    size_t count = (size_t)transfer->count, bytes = count * transfer->element_bytes;
    switch (transfer->kind) {
    case TL_TRANSFER_BROADCAST:
        return ncclBroadcast(source, destination, bytes, ncclUint8, transfer->peer,
                             state->communicator, state->stream);
    case TL_TRANSFER_ALL_GATHER:
        return ncclAllGather(source, destination, bytes, ncclUint8, state->communicator,
                             state->stream);
    case TL_TRANSFER_REDUCE:
        return ncclReduce(source, destination, count, datatype_for(transfer->dtype),
                          operations[transfer->combiner], transfer->peer, state->communicator,
                          state->stream);
    default:
        return ncclAllReduce(source, destination, count, datatype_for(transfer->dtype),
                             operations[transfer->combiner], state->communicator, state->stream);
    }
}

static tl_status start_transfer(tl_channel *channel, const tl_transfer *transfer,
                                tl_request **request)
{
    tl_request *state = *request = &channel->current;
    const tl_device *device = state->device;
    uint64_t kernels = 0;
    tl_status status = device->driver->accelerator->stream(device, &kernels);
    if (status != TL_OK)
        return status;
    ON_DEVICE(device);
    if (check_cuda(cudaEventRecord(state->inputs_ready, (cudaStream_t)(uintptr_t)kernels)) ||
        check_cuda(cudaStreamWaitEvent(state->stream, state->inputs_ready, 0)))
        return TL_ERR_BACKEND;
    return check_nccl(enqueue(state, transfer));
}

static tl_status test_request(tl_request *state, bool *is_done)
{
    ON_DEVICE(state->device);
    cudaError_t progress = cudaStreamQuery(state->stream);
    ncclResult_t fault = ncclSuccess;
    *is_done = progress == cudaSuccess;
    if ((progress != cudaErrorNotReady && check_cuda(progress)) ||
        check_nccl(ncclCommGetAsyncError(state->communicator, &fault)))
        return TL_ERR_BACKEND;
    return check_nccl(fault);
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

static const tl_transport transport = {
    .name = "NCCL",
    .invite = invite,
    .accepts = accepts,
    .open = open_channel,
    .close = close_channel,
    .start = start_transfer,
    .test = test_request,
};

const tl_backend tallow_module = {
    TL_MODULE_HEADER, .name = "nccl", .start = start, .summary = summary, .services = &transport,
};
