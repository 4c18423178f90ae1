/* Notices a host that has failed or been cut off, which MPI would wait for without end.
 *
 * The ranks form a ring. Each sends the next a message every second, whatever its program is doing,
 * and breaks the job if the one before it falls silent. However the ring is split, each part has a
 * rank that notices, and that one tells the rest of its part.
 *
 * It has a thread of its own, since the progress thread may stall in a device's driver. */
#include <unistd.h>

#include "base/settings.h"
#include "device/diagnostics/watch.h"
#include "distributed/job.h"

typedef struct {
    bool is_last;
    char host[72];
} beat;

static const double seconds_between_beats = 1;

/* A beat that is overdue may be queued behind other messages, of which a poll takes only a few. */
static const double usual_pause = 0.1, overdue_pause = 1e-3;

static int64_t limit = 60; /* seconds of silence; zero for none */
static tl_channel *channel;
static beat outgoing, incoming, last_heard;
static tl_request *sending, *listening;
static double silence, last_poll, next_beat;
static bool is_stopping;

tl_status tl_read_heartbeat_setting(void)
{
    const char *text = tl_setting("TALLOW_HEARTBEAT_TIMEOUT");
    if (text && (!tl_parse_count(text, 0, INT32_MAX, &limit) || (limit > 0 && limit < 5)))
        return tl_fail(TL_ERR_VALUE,
                       "TALLOW_HEARTBEAT_TIMEOUT is \"%s\", but must be a whole number of seconds, "
                       "at least 5, or 0 for no limit",
                       text);
    return TL_OK;
}

static int neighbour(int step)
{
    return (tl_job.rank + step + tl_job.size) % tl_job.size;
}

static tl_status listen_for_beat(void)
{
    tl_transfer transfer = {TL_TRANSFER_RECV,     NULL, &incoming, sizeof incoming, TL_U8, 1,
                            .peer = neighbour(-1)};
    listening = NULL;
    return last_heard.is_last ? TL_OK : tl_job.host->start(channel, &transfer, &listening);
}

static tl_status hear_beats(void)
{
    for (bool is_done = true; listening && is_done;) {
        TL_TRY(tl_job.host->test(listening, &is_done));
        if (is_done) {
            last_heard = incoming;
            silence = 0;
            TL_TRY(listen_for_beat());
        }
    }
    return TL_OK;
}

static tl_status send_beat(double now)
{
    bool is_done = true;
    if (sending)
        TL_TRY(tl_job.host->test(sending, &is_done));
    if (!is_done)
        return TL_OK;
    sending = NULL;
    if (outgoing.is_last || (now < next_beat && !is_stopping))
        return TL_OK;
    next_beat = now + seconds_between_beats;
    outgoing.is_last = is_stopping;
    tl_transfer transfer = {TL_TRANSFER_SEND,    &outgoing, NULL, sizeof outgoing, TL_U8, 1,
                            .peer = neighbour(1)};
    return tl_job.host->start(channel, &transfer, &sending);
}

static void break_on_silence(void)
{
    tl_text text = {0};
    tl_text_add(&text, "rank %d%s%s has been silent for %" PRId64 " s: ", neighbour(-1),
                last_heard.host[0] ? " on " : "", last_heard.host, limit);
    tl_text_add(&text, "it has stopped, or its host is down, or rank %d on %s cannot reach it",
                tl_job.rank, outgoing.host);
    tl_break_out_of_step(&text);
}

bool tl_heartbeat_is_on(void)
{
    return channel && !tl_job.failure && (listening || sending || !outgoing.is_last);
}

static bool is_overdue(void)
{
    return listening && silence > 3 * seconds_between_beats;
}

static double pause_seconds(void)
{
    return is_overdue() ? overdue_pause : usual_pause;
}

void tl_heartbeat_poll(void)
{
    if (!tl_heartbeat_is_on())
        return;
    double now = tl_now();
    if (now - last_poll < pause_seconds() && !is_stopping)
        return;
    /* A long gap means that this process was suspended, and probably the others with it. */
    silence += fmin(now - last_poll, seconds_between_beats);
    last_poll = now;
    bool has_failed = hear_beats() || send_beat(now);
    tl_job.has_lost_rank = is_overdue();
    if (has_failed)
        tl_break_on_error();
    else if (listening && limit > 0 && silence > (double)limit)
        break_on_silence();
}

/* It reads the control messages too: a rank that has failed says why, and then stops beating. */
static void *keep_beating(void *unused)
{
    TL_JOB_LOCKED();
    while (tl_heartbeat_is_on()) {
        if (tl_control_poll() || tl_job.failure)
            pthread_cond_signal(&tl_job.changed);
        useconds_t pause = (useconds_t)(pause_seconds() * 1e6);
        pthread_mutex_unlock(&tl_job.mutex);
        usleep(pause);
        pthread_mutex_lock(&tl_job.mutex);
    }
    return NULL;
}

tl_status tl_heartbeat_open(const tl_roster *everyone)
{
    if (everyone->size == 1 || !tl_job.host->needs_heartbeat())
        return TL_OK;
    TL_TRY(tl_job.host->open(everyone, &channel));
    gethostname(outgoing.host, sizeof outgoing.host - 1);
    last_poll = tl_now();
    TL_TRY(listen_for_beat());
    pthread_t thread;
    TL_TRY(tl_start_job_thread(&thread, keep_beating, NULL));
    pthread_detach(thread);
    return TL_OK;
}

void tl_heartbeat_stop(void)
{
    is_stopping = true;
}
