/* The tables through which a module moves data between processes. The library has already checked
 * that the ranks agree. */
#ifndef TALLOW_DEVICE_MODULES_TRANSPORT_H
#define TALLOW_DEVICE_MODULES_TRANSPORT_H

#include <stdatomic.h>

#include <tallow/collectives.h>

/* Both are the module's own. A channel's messages never meet those of another. */
typedef struct tl_channel tl_channel;
typedef struct tl_request tl_request;

typedef enum {
    TL_TRANSFER_ALL_REDUCE,
    TL_TRANSFER_REDUCE,
    TL_TRANSFER_BROADCAST,
    TL_TRANSFER_ALL_GATHER,
    TL_TRANSFER_SEND,
    TL_TRANSFER_RECV,
} tl_transfer_kind;

/* Tags run from 0 to one less than this. */
enum { TL_TAG_COUNT = 2 * (TL_MAX_TAG + 1) };

/* The buffers are dense. A reduction's may be the same, and a rank that only gives or only takes
 * has NULL for the other. A message may be shorter than the room that is offered for it. */
typedef struct {
    tl_transfer_kind kind;
    const void *source;
    void *destination;
    int64_t count; /* elements from each rank; may be zero */
    tl_dtype dtype;
    size_t element_bytes;
    tl_combiner combiner;
    int peer, tag; /* the peer of a collective is its root */
} tl_transfer;

/* What the first member of a device's channel makes, and the library brings to the others. */
typedef struct {
    uint8_t bytes[128];
} tl_invitation;

typedef struct {
    int rank, size;
    const int *job_ranks; /* of each member */
    const tl_device *device;
    tl_invitation invitation;
} tl_roster;

/* The `services` of the module that finds the other processes, and moves the host's memory. The
 * library calls it from any thread, but from one at a time, and runs one collective at a time on a
 * channel. Reductions are of TL_I32, TL_I64, TL_F32 or TL_F64. */
typedef struct {
    /* One thread calls `join`, and later `finish`; `abort` ends every process of the job. If a
     * rank is lost, its host may be out of the launcher's reach. */
    tl_status (*join)(int *rank, int *size);
    void (*finish)(void);
    void (*abort)(int exit_status, bool has_lost_rank);

    /* Safe while another thread is in `join`. The least rank, of `from` and above, that is known
     * not to have called that; else -1. */
    int (*next_absent)(int from);

    /* After `join`, and the same on every rank: whether a rank could be lost unnoticed, and the
     * library may call the transport even while the program has no work in flight. */
    bool (*needs_heartbeat)(void);

    /* Every member is about to call `open`, which may wait for them. `close` does not wait. */
    tl_status (*open)(const tl_roster *roster, tl_channel **channel);
    void (*close)(tl_channel *channel);

    /* Neither waits. A request advances as it is tested, and is freed once it is done. */
    tl_status (*start)(tl_channel *channel, const tl_transfer *transfer, tl_request **request);
    tl_status (*test)(tl_request *request, bool *is_done);
} tl_transport;

/* The `services` of a module that moves a device's memory. What it does not accept goes through the
 * host. The job's mutex is never held during a call. */
typedef struct {
    const char *name; /* for messages; up to 11 characters */
    tl_status (*invite)(tl_invitation *invitation);
    bool (*accepts)(const tl_transfer *transfer);

    /* Makes a request that will follow the work that the device has queued so far, and no later
     * work. Safe on any thread. */
    tl_status (*prepare)(const tl_device *device, tl_request **request);

    /* One thread at a time calls these three, and none waits for another rank. `launch` is called
     * until it sets `*is_launched`, and only then for the next request. Processes launch their
     * common collectives in the same order, whatever the channels, and the device must run them in
     * that order. A request is freed once `test` finds it done. If `open` fails but has set
     * `*channel`, that is closed too. */
    tl_status (*open)(const tl_roster *roster, tl_channel **channel);
    tl_status (*launch)(tl_channel *channel, const tl_transfer *transfer, tl_request *request,
                        bool *is_launched);
    tl_status (*test)(tl_request *request, bool *is_done);

    /* Called on a thread of its own, so it may wait. Closes an idle channel together with the other
     * members. If `*is_abandoned` is or becomes true, it stops the channel's work without them. */
    void (*close)(tl_channel *channel, const atomic_bool *is_abandoned);
} tl_device_transport;

#endif
