/* Control messages between ranks: which collective one waits in, whether a gradient will come, that
 * it has left, and that it has failed. They have a channel of their own, which every wait polls,
 * and hold only numbers and text. Those from one rank arrive in order. */
#include <stdio.h>

#include "base/memory.h"
#include "device/diagnostics/watch.h"
#include "distributed/job.h"
#include "distributed/launcher.h"

typedef struct {
    int32_t sender; /* in the job */
    bool is_failure, is_about_link, has_left, is_broken, has_lost_rank;
    int32_t exit_status;
    uint64_t group;
    int32_t member; /* the sender's rank in that group */
    tl_call_counts counts;
    tl_link_report report;
} control_message;

/* A control message that reports a failure. */
typedef struct {
    control_message head;
    int32_t kind, error_number;
    char type[64], message[4096], details[28 * 1024];
} failure_message;

typedef struct outgoing {
    tl_request *request;
    struct outgoing *next;
    control_message contents;
} outgoing;

static tl_channel *channel;
static outgoing *outbox;
static failure_message inbox, the_failure;
static tl_request *listening;
static int active_peers; /* other ranks that have not left the job */

static tl_status listen_for_next(void)
{
    tl_transfer transfer = {TL_TRANSFER_RECV,   NULL, &inbox, sizeof inbox, TL_U8, 1,
                            .peer = TL_ANY_RANK};
    listening = NULL;
    return active_peers > 0 ? tl_job.host->start(channel, &transfer, &listening) : TL_OK;
}

tl_status tl_control_open(const tl_roster *everyone)
{
    TL_TRY(tl_job.host->open(everyone, &channel));
    active_peers = everyone->size - 1;
    return listen_for_next();
}

static void disconnect(void)
{
    tl_job.is_disconnected = true;
    tl_break_on_error();
}

/* NULL sends the job's failure. */
static void send_control(int to, const control_message *contents)
{
    if (to == tl_job.rank || tl_job.is_disconnected || !channel)
        return;
    outgoing *sent = tl_allocate_zeroed(1, sizeof *sent);
    tl_transfer transfer = {TL_TRANSFER_SEND, &the_failure, NULL, sizeof the_failure, TL_U8, 1,
                            .peer = to};
    if (sent && contents) {
        sent->contents = *contents;
        transfer.source = &sent->contents;
        transfer.count = sizeof sent->contents;
    }
    if (!sent || tl_job.host->start(channel, &transfer, &sent->request)) {
        tl_free(sent);
        disconnect();
        return;
    }
    sent->next = outbox;
    outbox = sent;
    pthread_cond_signal(&tl_job.changed);
}

void tl_announce(const tl_group *group)
{
    for (int i = 0; i < group->size; i++) {
        const tl_peer *peer = &group->peers[i];
        send_control(group->job_ranks[i], &(control_message){
                                              .sender = tl_job.rank,
                                              .has_left = group->has_left,
                                              .is_broken = tl_job.failure != NULL,
                                              .exit_status = tl_job.exit_status,
                                              .group = group->id,
                                              .member = group->rank,
                                              .counts = {group->posted, peer->sent, peer->received},
                                          });
    }
}

void tl_notify_sender(const tl_group *group, int sender, tl_link_report report)
{
    if (!group->has_left && !tl_job.failure)
        send_control(group->job_ranks[sender], &(control_message){.sender = tl_job.rank,
                                                                  .is_about_link = true,
                                                                  .group = group->id,
                                                                  .member = group->rank,
                                                                  .report = report});
}

static void publish_failure(void)
{
    static tl_job_failure published;
    published = (tl_job_failure){the_failure.head.sender,  (tl_status)the_failure.kind,
                                 the_failure.error_number, the_failure.type,
                                 the_failure.message,      the_failure.details};
    tl_job.failure = &published;
}

static void handle_received(void)
{
    const control_message *message = &inbox.head;
    if (message->is_failure) {
        tl_job.has_lost_rank |= message->has_lost_rank;
        if (!tl_job.failure) {
            the_failure = inbox;
            publish_failure();
        }
        return;
    }
    tl_job.exit_status = (int)tl_imax(tl_job.exit_status, message->exit_status);
    if (message->has_left)
        tl_note_leaver(message->group, false);
    for (tl_group *group = tl_job.groups; group; group = group->next) {
        if (group->id != message->group)
            continue;
        if (message->is_about_link) {
            tl_link_update(group, message->member, message->report);
            return;
        }
        tl_peer *peer = &group->peers[message->member];
        peer->reached = message->counts.collectives;
        peer->has_left = message->has_left;
        peer->was_broken = message->is_broken;
        peer->last = message->counts;
        active_peers -= message->has_left && group == tl_job.everyone;
    }
}

static tl_status poll_control(void)
{
    bool is_done = true;
    while (listening && is_done) {
        TL_TRY(tl_job.host->test(listening, &is_done));
        if (is_done) {
            handle_received();
            TL_TRY(listen_for_next());
        }
    }
    for (outgoing **link = &outbox, *sent; (sent = *link);) {
        TL_TRY(tl_job.host->test(sent->request, &is_done));
        if (is_done) {
            *link = sent->next;
            tl_free(sent);
        } else {
            link = &sent->next;
        }
    }
    return TL_OK;
}

/* MPI would wait for ever on a rank that has died. One that exited cleanly has sent a message
 * first, which is given until the next check to arrive. */
static void check_for_dead_ranks(void)
{
    static const double seconds_between_checks = 0.1;
    static double next_check;
    static int ended = -1;
    if (tl_job.is_disconnected || !tl_job.everyone || tl_now() < next_check)
        return;
    next_check = tl_now() + seconds_between_checks;
    if (ended < 0 || ended >= tl_job.size) {
        ended = tl_first_rank_to_end();
    } else if (!tl_job.everyone->peers[ended].has_left) {
        tl_job.is_disconnected = true;
        tl_text text = {0};
        tl_text_add(&text, "rank %d has ended without leaving the job", ended);
        tl_break_out_of_step(&text);
    }
    if (tl_launcher_has_ended()) {
        tl_text text = {0};
        tl_text_add(&text, "the launcher of rank %d has ended, and with it the job", tl_job.rank);
        tl_break_out_of_step(&text);
    }
}

bool tl_control_poll(void)
{
    if (!tl_job.is_disconnected && poll_control())
        disconnect();
    check_for_dead_ranks();
    tl_heartbeat_poll();
    return outbox && !tl_job.is_disconnected;
}

/* Text that is too long loses its middle, since a traceback ends with what matters most. */
static void fit(char *room, size_t capacity, const char *text)
{
    text = text ? text : "";
    size_t length = strlen(text), kept = capacity / 2 - 8;
    if (length < capacity)
        memcpy(room, text, length + 1);
    else
        snprintf(room, capacity, "%.*s [...] %s", (int)kept, text, text + length - kept);
}

static void break_job(const tl_job_failure *failure, bool names_rank)
{
    if (tl_job.failure)
        return;
    the_failure.head = (control_message){
        .sender = tl_job.rank, .is_failure = true, .has_lost_rank = tl_job.has_lost_rank};
    the_failure.kind = (int32_t)(failure->kind ? failure->kind : TL_ERR_CALLBACK);
    the_failure.error_number = failure->error_number;
    int used = names_rank ? sprintf(the_failure.message, "rank %d failed: ", tl_job.rank) : 0;
    fit(the_failure.message + used, sizeof the_failure.message - (size_t)used, failure->message);
    fit(the_failure.type, sizeof the_failure.type, failure->type);
    fit(the_failure.details, sizeof the_failure.details, failure->details);
    publish_failure();
    /* Nobody receives from a rank that has left, but its exit still ends the job. */
    for (int rank = 0; rank < tl_job.size && tl_job.everyone && !tl_job.everyone->has_left; rank++)
        send_control(rank, NULL);
}

void tl_break_out_of_step(tl_text *message)
{
    const char *text = message->data ? message->data : "the ranks failed to meet";
    break_job(&(tl_job_failure){.kind = TL_ERR_BACKEND, .type = "DistError", .message = text},
              false);
    tl_free(message->data);
}

void tl_break_on_error(void)
{
    const tl_error *error = tl_last_error();
    break_job(&(tl_job_failure){.kind = tl_error_kind(error), .message = tl_error_message(error)},
              true);
}

void tl_dist_report(const tl_job_failure *failure)
{
    if (!failure || !tl_is_in_job() || tl_job.size == 1)
        return;
    TL_JOB_LOCKED();
    break_job(failure, true);
}

void tl_dist_report_error(const tl_error *error)
{
    TL_OPERATOR(NULL);
    if (error)
        tl_dist_report(&(tl_job_failure){.kind = tl_error_kind(error),
                                         .error_number = tl_error_errno(error),
                                         .message = tl_error_message(error),
                                         .details = tl_error_report(error)});
}

tl_status tl_raise_job_failure(void)
{
    const tl_job_failure *failure = tl_job.failure;
    tl_status kind =
        tl_raise_from(failure->kind, NULL, (tl_payload){(void *)failure}, "%s", failure->message);
    tl_text note = {0};
    if (*failure->details)
        tl_text_add(&note, "On rank %d:\n%s", failure->rank, failure->details);
    tl_add_note(&note);
    return kind;
}

const tl_job_failure *tl_dist_failure_of(const tl_error *error)
{
    const tl_job_failure *failure = tl_job.failure;
    return tl_error_payload(error).data == failure ? failure : NULL;
}
