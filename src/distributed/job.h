/* What the files of this layer share: the job, its groups, and the work in flight.
 *
 * One mutex guards all three, and the host's transport. It is held only with the GIL released, and
 * no finalizer runs under it, so only references to plain data may be dropped there. */
#ifndef TALLOW_DISTRIBUTED_JOB_H
#define TALLOW_DISTRIBUTED_JOB_H

#include <pthread.h>

#include <tallow/distributed.h>
#include <tallow/graph.h>

#include "base/host.h"
#include "device/modules/transport.h"
#include "tensor/tensor.h"

/* Counts of one rank's collectives, and of its messages to and from one peer. */
typedef struct {
    int64_t collectives, sent, received;
} tl_call_counts;

typedef struct {
    int64_t sent, received; /* messages from this process to the peer, and from it */
    int64_t reached;        /* collectives that it is known to have called */
    bool has_left, was_broken;
    tl_call_counts last; /* its own counts when it left */
} tl_peer;

typedef enum {
    TL_LINK_OPEN,
    TL_LINK_DROPPED,  /* the receiver has let go of the tensor and its history */
    TL_LINK_IN_PLACE, /* it took the values into a tensor of its own, which records nothing */
} tl_link_state;

/* The receiver's side of a recorded message, as reported to the sender. */
typedef struct {
    int64_t serial;     /* of the message */
    int64_t grads_sent; /* gradients that it has sent back */
    tl_link_state state;
} tl_link_report;

/* One end of a recorded message. Its node holds it. */
typedef struct tl_link {
    tl_object object;
    tl_group *group;
    bool is_listed, is_outgoing;
    int peer;
    tl_link_report report;
    int64_t grads_received;

    tl_node *node;                /* weak, unless `keeps_node` */
    const struct tl_link *parent; /* of the message whose gradient this one is, if any */
    bool keeps_node;
    atomic_bool is_parent;
    struct tl_link *next;
} tl_link;

/* A group's channel for a device's memory. It outlives the group until every member has left. */
typedef struct tl_device_channel {
    tl_object object;
    const tl_device_transport *transport;
    const tl_device *device;
    uint64_t group_id;
    double timeout;
    tl_invitation invitation;
    tl_channel *opened; /* by the first launch */
    bool has_launched;
    bool is_in_call; /* a thread is using it, without the mutex */
    int unfinished;  /* collectives */

    int remaining; /* members that have not left the group */
    bool has_left, is_closing;
    double deadline;
    pthread_t closer;
    atomic_bool is_abandoned, is_closed;
    struct tl_device_channel *next;
} tl_device_channel;

struct tl_group {
    tl_object object;
    uint64_t id; /* the same on every member */
    int rank, size;
    int *job_ranks;
    tl_peer *peers;
    double timeout;
    bool avoids_device_transport, has_left;
    int64_t posted, completed; /* collectives */
    int64_t turns;             /* collectives that have finished with `data` */
    tl_channel *headers, *data;
    tl_link *links;                    /* weak; the newest first */
    tl_device_channel *device_channel; /* made by the first collective that needs it */
    tl_group *next;
};

/* Describes a call. Ranks exchange these before any data, and compare the bytes up to `sender`. */
typedef struct {
    char label[96];
    int32_t kind, dtype, combiner, root, ndim;
    char device_transport[12]; /* its name, or "" if the data goes through the host */
    int64_t shape[TL_MAX_DIMS];
    uint64_t checksum;

    int32_t sender, is_recorded;
    int64_t serial; /* of a collective in its group, or of a message between two members */
} tl_header;

struct tl_work {
    tl_object object;
    const char *name; /* static */
    tl_group *group;
    tl_header header;
    tl_transfer transfer;

    /* The transport reads `source` and writes `destination`, which is then copied to `target` if
     * that is another tensor. A receive with no destination makes one. */
    tl_tensor *source, *destination, *target;
    tl_lock copying;

    /* This end of the message, if it may be recorded; and of the message whose gradient it carries.
     */
    tl_link *link, *original;
    bool awaits_grad; /* a receive that is yet to start, or never will */

    tl_request *header_request, *data_request;
    bool is_agreed, is_moving, has_had_turn, is_announced;

    /* For a collective on the device. Its `data_request` settles its place in the launch order. */
    tl_request *device_request; /* NULL once it is done */
    int64_t proposed_place, place;
    bool is_launched;
    tl_work *next_on_device;

    atomic_bool is_finished;
    double posted_at;
    tl_work *next;
    tl_header peer_headers[]; /* from each member; for a receive, from the sender */
};

typedef struct {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    const tl_transport *host;
    int rank, size;
    pid_t process;      /* that joined; zero before then */
    tl_group *everyone; /* internal: a process leaves it last, at exit */
    tl_group *groups;   /* weak */
    const tl_job_failure *_Atomic failure;
    int exit_status;      /* the highest of the ranks that have exited */
    bool is_disconnected; /* control messages can no longer be sent */
    bool has_lost_rank;   /* one had fallen silent when the job failed, for whatever reason */
} tl_job_state;

extern tl_job_state tl_job;

/* job.c */

typedef struct {
    void *host_token;
} tl_job_hold;

tl_job_hold tl_job_lock(void);
void tl_job_unlock(const tl_job_hold *hold);

/* Holds the mutex until the enclosing block ends. */
#define TL_JOB_LOCKED() \
    tl_job_hold job_hold __attribute__((cleanup(tl_job_unlock), unused)) = tl_job_lock()

/* False before joining, and in a forked child. */
bool tl_is_in_job(void);

/* Starts a thread that takes no signals, which are for the program's own threads. */
tl_status tl_start_job_thread(pthread_t *thread, void *(*run)(void *), void *argument);

/* Has the job end before the exit handlers that exist by now. Those of CUDA unload it. */
void tl_leave_before_exit_handlers(void);

/* group.c */

/* Opens the channels of a new group, which belongs to the innermost scope. */
tl_group *tl_group_open(const tl_roster *roster, uint64_t id, double timeout);

/* Fails unless this process may communicate in the group. */
tl_status tl_check_group(const tl_group *group);

tl_status tl_check_rank(const tl_group *group, int64_t rank);
tl_status tl_check_timeout(double seconds);

/* Needs the mutex. */
void tl_group_leave(tl_group *group);

/* control.c: control messages, on a channel of their own. All but the last need the mutex. */

tl_status tl_control_open(const tl_roster *everyone);

/* Handles those that have arrived. Returns whether any of this process's are still being sent. */
bool tl_control_poll(void);

/* Tells the other members how many collectives this one has called, and whether it has left. */
void tl_announce(const tl_group *group);

void tl_notify_sender(const tl_group *group, int sender, tl_link_report report);

/* Fails the job because the ranks are out of step, unless it has failed already, and tells every
 * rank. Frees `message`. */
void tl_break_out_of_step(tl_text *message);

/* The same because of the thread's error. */
void tl_break_on_error(void);

/* Makes the job's failure the thread's error. */
tl_status tl_raise_job_failure(void);

/* heartbeat.c: all but the first need the mutex. */

tl_status tl_read_heartbeat_setting(void);
tl_status tl_heartbeat_open(const tl_roster *everyone);
bool tl_heartbeat_is_on(void);
void tl_heartbeat_poll(void);

/* For when every rank has left. It is then on until its last messages have arrived. */
void tl_heartbeat_stop(void);

/* agreement.c: these need the mutex, and fail the job if they find a mismatch. */

bool tl_check_agreement(const tl_work *work);
bool tl_check_message(const tl_work *work);
void tl_check_for_leavers(const tl_work *work);
void tl_break_on_timeout(const tl_work *work, double seconds);

static inline bool tl_is_message(const tl_work *work)
{
    return work->transfer.kind == TL_TRANSFER_SEND || work->transfer.kind == TL_TRANSFER_RECV;
}

static inline bool tl_is_on_device(const tl_work *work)
{
    return work->header.device_transport[0] != '\0';
}

/* device_channel.c: all but the first need the mutex. */

tl_status tl_add_device_channel(tl_group *group, const tl_device_transport *transport,
                                const tl_device *device);

/* Counts a member that has left a group, which this process may have freed. */
void tl_note_leaver(uint64_t group_id, bool is_self);

/* Closes the channels that all members have left; in a broken job, every one. Returns whether it
 * should be called again soon. */
bool tl_close_device_channels(void);

/* launch_order.c: these need the mutex. */

/* Starts the `data_request` of an agreed collective. Call the second when that is done. */
tl_status tl_propose_place(tl_work *work);
void tl_accept_place(const tl_work *work);

/* Launches the collectives whose turn has come, and tests those that are running. It unlocks the
 * mutex meanwhile. Returns whether any was launched or has ended. */
bool tl_advance_launches(void);

/* links.c */

/* In the innermost scope. */
tl_link *tl_link_new(tl_group *group);

/* Makes `node` the holder of the link. `parent` is NULL unless the message is a gradient. */
void tl_link_attach(tl_link *link, tl_node *node, tl_link *parent);

/* Releases the nodes that were kept for a gradient which will no longer come. */
void tl_release_settled_links(tl_group *group);

/* These two need the mutex. */
void tl_link_register(tl_link *link, bool is_outgoing, int peer, int64_t serial);
void tl_link_update(tl_group *group, int receiver, tl_link_report report);

/* progress.c */

/* Starts the work, and keeps it until it has finished; for good, if the job breaks. */
tl_status tl_post(tl_work *work);

/* The rest need the mutex. Polls all work and control messages, and returns whether any is left. It
 * may unlock the mutex for a moment. */
bool tl_advance(void);

/* Unlocks the mutex for a moment, and backs off while nothing happens. */
void tl_pause(bool may_spin);

/* Whether a thread is in a wait, and so advances the work. */
bool tl_has_waiter(void);

/* exchange.c */

typedef struct {
    const char *name;  /* static */
    const char *label; /* what the ranks must agree on besides the tensors; else the name */
    uint64_t checksum; /* of anything else that they must agree on */
    tl_transfer_kind kind;
    tl_tensor *source, *target; /* TL_NONE where this rank gives, or takes, nothing */
    tl_combiner combiner;
    int peer, tag;
    bool is_recorded;
    tl_link *link, *original;
} tl_exchange;

/* Checks the call and starts it. The caller checks and records the write to the target. */
tl_work *tl_start_exchange(tl_group *group, const tl_exchange *exchange);

/* A barrier at which the ranks must agree on a label and a checksum. */
tl_status tl_checked_barrier(tl_group *group, const char *name, const char *label,
                             uint64_t checksum);

tl_status tl_check_tag(int tag);

#endif
