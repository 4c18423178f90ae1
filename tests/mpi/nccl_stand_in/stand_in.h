/* A stand-in for NCCL, and for the runtime's calls that the NCCL module makes.
 *
 * It serves the stand-in GPUs of tests/gpu, whose memory is the host's. The ranks share the file
 * that NCCL_STAND_IN_FILE names; a job of one needs none. It holds each call to the rules that
 * NVIDIA documents, and a breach stops the process. Nothing advances unless it is polled, and
 * nothing is over at the first poll. */
#ifndef TALLOW_TESTS_NCCL_STAND_IN_H
#define TALLOW_TESTS_NCCL_STAND_IN_H

#include <cuda_runtime_api.h>
#include <nccl.h>

#include <tallow/types.h>

/* For tests. */

/* From now on, a context on any other GPU is a breach. */
TL_API void nccl_stand_in_own_gpu(int index);

/* Gives a number to the point that the kernels' stream has reached. Events record it. */
TL_API void nccl_stand_in_mark(int mark);

/* Makes a stage of this rank's communicators hang, given ncclInProgress, or fail with an error.
 * ncclSuccess undoes that. The stages are "set-up", "connection", "transfer", "finalize" and
 * "abort". */
TL_API void nccl_stand_in_inject(const char *stage, int result);

/* This rank's lines so far: "init C", "launch C BYTES MARK", "destroy C" and "abort C". C numbers
 * a communicator, and MARK is that of the event for which the launch waited. */
TL_API const char *nccl_stand_in_log(void);

/* Between the files. */

#define REQUIRE(condition, rule) ((condition) ? (void)0 : stop(__func__, rule))
_Noreturn void stop(const char *function, const char *rule);

/* Holds the process's one lock until the enclosing block ends. */
#define LOCKED() int held __attribute__((cleanup(unlock), unused)) = lock()
int lock(void);
void unlock(const int *held);

/* The thread's GPU. Like the runtime, this opens a context on it. */
int current_gpu(void);

typedef struct collective {
    ncclComm_t communicator;
    enum { ALL_REDUCE, REDUCE, BROADCAST, ALL_GATHER } kind;
    const void *source;
    void *destination;
    size_t count;
    ncclDataType_t datatype;
    ncclRedOp_t operation;
    int root;
    int serial, polls;
    struct collective *next;
} collective;

struct CUstream_st {
    int gpu;
    bool has_waited;       /* for the kernels' stream, since the last collective */
    int awaited_mark;      /* of that wait */
    bool is_reserved;      /* by a call that is in progress, and has yet to queue its collective */
    collective *queue;     /* the oldest first */
    long queued, finished; /* collectives */
};

/* Returns whether it has ended, or was aborted. */
bool advance_collective(collective *call);

size_t element_bytes(ncclDataType_t datatype);

/* Combines the ranks' inputs into the call's destination. */
void reduce(const collective *call, const void *const *inputs, int ranks);

#endif
