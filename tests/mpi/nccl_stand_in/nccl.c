/* Communicators, and the collectives between them. */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "stand_in.h"

enum { MAX_RANKS = 3, MAX_COMMUNICATORS = 24, MAX_LAUNCHES = 1 << 14, MAX_BYTES = 4 << 20 };

/* The first three end when every member has reached them. */
typedef enum { SET_UP, CONNECTION, FINALIZE, TRANSFER, ABORT, DRIVER, STAGE_COUNT } stage;

/* What the members of one communicator share. */
typedef struct {
    atomic_int processes[MAX_RANKS];
    atomic_bool has_reached[STAGE_COUNT][MAX_RANKS];
    atomic_int offered[MAX_RANKS], taken[MAX_RANKS]; /* counts of collectives */
    _Alignas(double) char inputs[MAX_RANKS][MAX_BYTES];
} meeting;

static struct {
    atomic_int process_count, meeting_count;
    /* For each pair of processes, the launches that they have in common, in order. */
    _Atomic uint64_t launches[MAX_RANKS][MAX_RANKS][MAX_LAUNCHES];
    meeting meetings[MAX_COMMUNICATORS];
} * job;

/* None is freed, so that a call after its end can be caught. */
struct ncclComm {
    meeting *shared;
    int number, rank, size, gpu;
    bool is_blocking, is_finalized, is_gone;
    ncclResult_t state;
    stage doing; /* while the state is ncclInProgress */
    int polls, launched, finished;
    collective *unqueued;
    cudaStream_t stream; /* of that */
};

static int process, launches_with[MAX_RANKS];
static ncclComm_t launching; /* whose collective is in progress, and not yet on its stream */
static _Atomic ncclResult_t injected[STAGE_COUNT];
static char log_text[1 << 20];
static size_t log_length;

void nccl_stand_in_inject(const char *stage_name, int result)
{
    static const char *const names[STAGE_COUNT] = {"set-up",   "connection", "finalize",
                                                   "transfer", "abort",      "driver"};
    int index = 0;
    while (strcmp(names[index], stage_name) != 0)
        REQUIRE(++index < STAGE_COUNT, "the name of a stage");
    injected[index] = (ncclResult_t)result;
}

const char *nccl_stand_in_log(void)
{
    static char copy[sizeof log_text];
    LOCKED();
    return memcpy(copy, log_text, log_length + 1);
}

#define LOG(...)                                                  \
    (REQUIRE(log_length + 64 < sizeof log_text, "a shorter job"), \
     log_length += (size_t)snprintf(log_text + log_length, 64, __VA_ARGS__))

/* NCCL reports the same under NCCL_DEBUG=INFO. */
static void report_end(const char *how)
{
    if (getenv("NCCL_DEBUG"))
        dprintf(STDOUT_FILENO, "NCCL INFO - %s COMPLETE\n", how);
}

static void map_job(void)
{
    if (job)
        return;
    const char *path = getenv("NCCL_STAND_IN_FILE");
    int file = path ? open(path, O_RDWR | O_CREAT, 0600) : memfd_create("nccl", 0);
    REQUIRE(file >= 0 && ftruncate(file, sizeof *job) == 0, "a file to share");
    job = mmap(NULL, sizeof *job, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    REQUIRE(job != MAP_FAILED && close(file) == 0, "memory to share");
    process = job->process_count++;
    REQUIRE(process < MAX_RANKS, "fewer processes");
}

const char *ncclGetErrorString(ncclResult_t result)
{
    return result == ncclRemoteError ? "a remote error" : "an error";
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
    LOCKED();
    map_job();
    int number = job->meeting_count++;
    REQUIRE(number < MAX_COMMUNICATORS, "fewer communicators");
    memset(uniqueId, 'A' + number, sizeof *uniqueId);
    return ncclSuccess;
}

static void queue_collective(ncclComm_t comm)
{
    collective **end = &comm->stream->queue;
    while (*end)
        end = &(*end)->next;
    *end = comm->unqueued;
    comm->stream->queued++;
    comm->stream->is_reserved = false;
    comm->unqueued = NULL;
    launching = NULL;
}

static void advance_call(ncclComm_t comm)
{
    if (comm->state != ncclInProgress || comm->polls++ == 0)
        return;
    if (comm->doing != TRANSFER) {
        if ((comm->state = injected[comm->doing]) != ncclSuccess)
            return;
        atomic_bool *has_reached = comm->shared->has_reached[comm->doing];
        has_reached[comm->rank] = true;
        for (int rank = 0; rank < comm->size; rank++)
            comm->state = has_reached[rank] ? comm->state : ncclInProgress;
        if (comm->state != ncclSuccess)
            return;
    }
    comm->state = ncclSuccess;
    if (comm->unqueued)
        queue_collective(comm);
}

static ncclResult_t begin(ncclComm_t comm, stage doing)
{
    comm->state = ncclInProgress;
    comm->doing = doing;
    comm->polls = 0;
    while (comm->is_blocking && (advance_call(comm), comm->state == ncclInProgress))
        usleep(100);
    return comm->state;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t *config)
{
    static struct ncclComm communicators[MAX_COMMUNICATORS];
    while (injected[DRIVER] == ncclInProgress)
        usleep(1000);
    LOCKED();
    map_job();
    int number = commId.internal[0] - 'A';
    REQUIRE(number >= 0 && number < job->meeting_count &&
                commId.internal[sizeof commId - 1] == commId.internal[0] &&
                !communicators[number].shared,
            "an unused id from ncclGetUniqueId");
    REQUIRE(rank >= 0 && rank < nranks && nranks <= MAX_RANKS, "a rank of the communicator");
    REQUIRE(!config || config->magic == 0xcafebeef, "NCCL_CONFIG_INITIALIZER");
    *comm = &communicators[number];
    **comm = (struct ncclComm){&job->meetings[number],
                               number,
                               rank,
                               nranks,
                               current_gpu(),
                               .is_blocking = !config || config->blocking != 0};
    (*comm)->shared->processes[rank] = process;
    LOG("init %d\n", number);
    return begin(*comm, SET_UP);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError)
{
    LOCKED();
    REQUIRE(!comm->is_gone, "a communicator that exists");
    advance_call(comm);
    *asyncError = comm->state;
    return ncclSuccess;
}

static void require_ready(ncclComm_t comm)
{
    REQUIRE(!comm->is_gone, "a communicator that exists");
    REQUIRE(comm->state != ncclInProgress, "that the last call is no longer in progress");
    REQUIRE(comm->state == ncclSuccess, "ncclCommAbort after an error");
    REQUIRE(comm->gpu == current_gpu(), "the communicator's GPU");
}

ncclResult_t ncclCommFinalize(ncclComm_t comm)
{
    LOCKED();
    require_ready(comm);
    REQUIRE(!comm->is_finalized && comm->finished == comm->launched, "an idle communicator");
    comm->is_finalized = true;
    return begin(comm, FINALIZE);
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    LOCKED();
    require_ready(comm);
    REQUIRE(comm->is_finalized, "ncclCommFinalize first");
    comm->is_gone = true;
    LOG("destroy %d\n", comm->number);
    report_end("Destroy");
    return ncclSuccess;
}

/* It blocks, whatever the configuration. */
ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    {
        LOCKED();
        REQUIRE(!comm->is_gone, "a communicator that exists");
        current_gpu();
        comm->is_gone = true;
        LOG("abort %d\n", comm->number);
    }
    while (injected[ABORT] == ncclInProgress)
        usleep(1000);
    report_end("Abort");
    return ncclSuccess;
}

/* The first of two processes to get this far says what the other must launch. */
static void check_order(const collective *call)
{
    ncclComm_t comm = call->communicator;
    const uint64_t parts[] = {
        (uint64_t)comm->number, (uint64_t)call->serial, call->kind,          call->count,
        call->datatype,         call->operation,        (uint64_t)call->root};
    uint64_t key = 1;
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        key = key * 1000003 + parts[i];
    for (int rank = 0; rank < comm->size; rank++) {
        int peer = comm->shared->processes[rank];
        REQUIRE(launches_with[peer] < MAX_LAUNCHES, "a shorter job");
        _Atomic uint64_t *common =
            peer < process ? job->launches[peer][process] : job->launches[process][peer];
        uint64_t theirs = 0;
        REQUIRE(atomic_compare_exchange_strong(&common[launches_with[peer]++], &theirs, key) ||
                    theirs == key,
                "the same launches in the same order on every rank, across communicators");
    }
}

static ncclResult_t launch(collective call, cudaStream_t stream)
{
    static cudaStream_t last_streams[MAX_RANKS];
    LOCKED();
    ncclComm_t comm = call.communicator;
    size_t bytes = call.count * element_bytes(call.datatype);
    require_ready(comm);
    REQUIRE(!comm->is_finalized, "a communicator that is not finalized");
    REQUIRE(call.root >= 0 && call.root < comm->size && bytes <= MAX_BYTES, "valid arguments");
    REQUIRE(stream->gpu == comm->gpu, "a stream of the communicator's GPU");
    REQUIRE(stream->has_waited, "a wait for the kernels that made the input");
    call.serial = comm->launched++;
    check_order(&call);
    REQUIRE(!launching, "that the launch before it, on any communicator, is not in progress");
    cudaStream_t last = last_streams[comm->gpu];
    REQUIRE(!last || last == stream || !last->queue, "that a GPU's collectives run one at a time");
    last_streams[comm->gpu] = comm->stream = stream;
    LOG("launch %d %zu %d\n", comm->number, bytes, stream->awaited_mark);
    REQUIRE((comm->unqueued = malloc(sizeof call)), "memory");
    *comm->unqueued = call;
    stream->has_waited = false;
    stream->is_reserved = true;
    launching = comm;
    return begin(comm, call.serial == 0 ? CONNECTION : TRANSFER);
}

static bool have_all_counted(const atomic_int *counts, int size, int least)
{
    for (int rank = 0; rank < size; rank++)
        if (counts[rank] < least)
            return false;
    return true;
}

static void write_result(const collective *call, size_t bytes)
{
    ncclComm_t comm = call->communicator;
    const void *inputs[MAX_RANKS];
    for (int rank = 0; rank < MAX_RANKS; rank++)
        inputs[rank] = comm->shared->inputs[rank];
    if (call->kind == BROADCAST)
        memcpy(call->destination, inputs[call->root], bytes);
    else if (call->kind == ALL_GATHER)
        for (int rank = 0; rank < comm->size; rank++)
            memcpy((char *)call->destination + (size_t)rank * bytes, inputs[rank], bytes);
    else if (call->kind == ALL_REDUCE || call->root == comm->rank)
        reduce(call, inputs, comm->size);
}

bool advance_collective(collective *call)
{
    ncclComm_t comm = call->communicator;
    meeting *shared = comm->shared;
    ncclResult_t fault = injected[TRANSFER];
    if (fault != ncclSuccess && fault != ncclInProgress)
        comm->state = fault;
    if (comm->is_gone || fault != ncclSuccess || call->polls++ == 0)
        return comm->is_gone;
    size_t bytes = call->count * element_bytes(call->datatype);
    if (shared->offered[comm->rank] == call->serial &&
        have_all_counted(shared->taken, comm->size, call->serial)) {
        if (bytes > 0)
            memcpy(shared->inputs[comm->rank], call->source, bytes);
        shared->offered[comm->rank]++;
    }
    if (!have_all_counted(shared->offered, comm->size, call->serial + 1))
        return false;
    if (bytes > 0)
        write_result(call, bytes);
    shared->taken[comm->rank]++;
    comm->finished++;
    return true;
}

ncclResult_t ncclAllGather(const void *sendbuff, void *recvbuff, size_t sendcount,
                           ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream)
{
    return launch((collective){comm, ALL_GATHER, sendbuff, recvbuff, sendcount, datatype}, stream);
}

ncclResult_t ncclBroadcast(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, int root, ncclComm_t comm, cudaStream_t stream)
{
    return launch((collective){comm, BROADCAST, sendbuff, recvbuff, count, datatype, .root = root},
                  stream);
}

ncclResult_t ncclReduce(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream)
{
    return launch((collective){comm, REDUCE, sendbuff, recvbuff, count, datatype, op, root},
                  stream);
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream)
{
    return launch((collective){comm, ALL_REDUCE, sendbuff, recvbuff, count, datatype, op}, stream);
}
