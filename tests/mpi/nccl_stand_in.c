/* A stand-in for NCCL with one rank, and for the runtime's calls that the NCCL module makes.
 *
 * It serves the stand-in GPUs of tests/gpu, whose memory is the host's. A collective must follow a
 * wait for the kernels' stream, and takes effect only at the second query of its own. */
#include <cuda_runtime_api.h>
#include <nccl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

struct CUstream_st {
    bool has_waited;
    int queries_left;
    const void *source;
    void *destination;
    size_t bytes;
};

struct CUevent_st {
    bool is_recorded;
};

struct ncclComm {
    int device;
};

static _Thread_local int current_device;

cudaError_t cudaGetDevice(int *device)
{
    *device = current_device;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device)
{
    current_device = device;
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned flags)
{
    return (*pStream = calloc(1, sizeof **pStream)) ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags)
{
    return (*event = calloc(1, sizeof **event)) ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    free(stream);
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    free(event);
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    event->is_recorded = true;
    return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags)
{
    stream->has_waited = event->is_recorded;
    event->is_recorded = false;
    return cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t stream)
{
    if (stream->queries_left > 0 && --stream->queries_left == 0)
        memmove(stream->destination, stream->source, stream->bytes);
    return stream->queries_left > 0 ? cudaErrorNotReady : cudaSuccess;
}

const char *cudaGetErrorString(cudaError_t error)
{
    return "an error of the stand-in";
}

const char *ncclGetErrorString(ncclResult_t result)
{
    return "a rule of the stand-in was broken";
}

const char *ncclGetLastError(ncclComm_t comm)
{
    return "";
}

ncclResult_t ncclGetVersion(int *version)
{
    *version = NCCL_VERSION_CODE;
    return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId)
{
    memset(uniqueId, 'x', sizeof *uniqueId);
    return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank)
{
    if (nranks != 1 || rank != 0 || commId.internal[sizeof commId - 1] != 'x' ||
        !(*comm = malloc(sizeof **comm)))
        return ncclInvalidArgument;
    (*comm)->device = current_device;
    return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    free(comm);
    return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError)
{
    *asyncError = ncclSuccess;
    return ncclSuccess;
}

/* With one rank, every collective is a copy. */
ncclResult_t ncclAllGather(const void *sendbuff, void *recvbuff, size_t sendcount,
                           ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream)
{
    static const size_t bytes[ncclNumTypes] = {
        [ncclInt8] = 1,  [ncclUint8] = 1,   [ncclFloat16] = 2, [ncclBfloat16] = 2,
        [ncclInt32] = 4, [ncclFloat32] = 4, [ncclInt64] = 8,   [ncclFloat64] = 8,
    };
    if (datatype >= ncclNumTypes || comm->device != current_device || !stream->has_waited ||
        stream->queries_left > 0)
        return ncclInvalidUsage;
    *stream = (struct CUstream_st){false, 2, sendbuff, recvbuff, sendcount * bytes[datatype]};
    return ncclSuccess;
}

ncclResult_t ncclBroadcast(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, int root, ncclComm_t comm, cudaStream_t stream)
{
    return root ? ncclInvalidArgument
                : ncclAllGather(sendbuff, recvbuff, count, datatype, comm, stream);
}

ncclResult_t ncclReduce(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream)
{
    return ncclBroadcast(sendbuff, recvbuff, count, datatype, root, comm, stream);
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream)
{
    return ncclAllGather(sendbuff, recvbuff, count, datatype, comm, stream);
}
