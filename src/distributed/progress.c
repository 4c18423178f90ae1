/* The progress engine: polling the work in flight, and waiting for it.
 *
 * Work has two steps. Headers are exchanged first, so that no data moves unless the ranks agree.
 * Then the data is, for one collective of a group at a time. A collective on a device spends that
 * turn on its place in launch_order.c, so several can be queued there. Whichever thread polls takes
 * these steps, but only the program's own threads copy results and drop references. */
#include <time.h>

#include "autograd/record.h"
#include "device/diagnostics/watch.h"
#include "device/launch/launch.h"
#include "distributed/job.h"

/* A rank that has waited this long tells the others, so a timeout can name the absent ranks. */
static const double seconds_before_announcing = 0.1;
static const double seconds_between_host_polls = 0.05;

/* The back-off is a fraction of the time since the last progress, between two bounds. A waiter
 * yields instead of the shortest sleeps. A slow poll has been copying data, which counts as
 * progress. */
static const double pause_share = 0.125, min_pause = 50e-6, max_pause = 2e-3;
static const double idle_poll_seconds = 20e-6;

static tl_work *pending, *finished; /* each list owns its work; `pending` has the oldest first */
static int waiters;
static double last_progress;

static tl_status send_or_receive_header(tl_work *work)
{
    tl_transfer transfer = {TL_TRANSFER_ALL_GATHER,
                            &work->header,
                            work->peer_headers,
                            sizeof(tl_header),
                            TL_U8,
                            1,
                            .peer = work->transfer.peer,
                            .tag = work->transfer.tag};
    if (tl_is_message(work))
        transfer.kind = work->transfer.kind;
    return tl_job.host->start(work->group->headers, &transfer, &work->header_request);
}

/* A message's data is told from others by its serial number, whatever tags the user chose. */
static tl_status start_data(tl_work *work)
{
    tl_transfer transfer = work->transfer;
    const tl_header *sent = transfer.kind == TL_TRANSFER_RECV ? work->peer_headers : &work->header;
    if (transfer.kind == TL_TRANSFER_RECV)
        transfer.peer = sent->sender;
    transfer.tag = (int)(sent->serial % TL_TAG_COUNT);
    return tl_job.host->start(work->group->data, &transfer, &work->data_request);
}

static tl_status allocate_for_message(tl_work *work)
{
    TL_OPERATOR(NULL);
    const tl_header *sent = work->peer_headers;
    tl_dtype dtype = (tl_dtype)sent->dtype;
    tl_tensor *room =
        tl_new_tensor(&tl_cpu_device, dtype, (tl_ints){sent->shape, sent->ndim}, NULL);
    TL_TRY(room ? tl_access_elements(room, TL_ACCESS_WRITE, &work->transfer.destination)
                : tl_failure());
    work->destination = tl_retain(room);
    work->transfer.count = room->numel;
    work->transfer.dtype = dtype;
    work->transfer.element_bytes = tl_element_bytes(dtype);
    return TL_OK;
}

static tl_status accept_headers(tl_work *work)
{
    if (work->transfer.kind != TL_TRANSFER_RECV) {
        work->is_agreed = tl_is_message(work) || tl_check_agreement(work);
        return TL_OK;
    }
    const tl_header *sent = work->peer_headers;
    work->group->peers[sent->sender].received++;
    if (sent->is_recorded && work->link)
        tl_link_register(work->link, false, sent->sender, sent->serial);
    else if (sent->is_recorded)
        tl_notify_sender(work->group, sent->sender,
                         (tl_link_report){sent->serial, .state = TL_LINK_IN_PLACE});
    work->is_agreed = tl_check_message(work);
    return work->header.dtype ? TL_OK : allocate_for_message(work);
}

/* Clears `*request` when it is done. */
static tl_status poll_request(tl_request **request)
{
    bool is_done = false;
    TL_TRY(tl_job.host->test(*request, &is_done));
    if (is_done) {
        *request = NULL;
        last_progress = tl_now();
    }
    return TL_OK;
}

/* MPI would wait for ever on a receive that nothing matches, so that of a gradient starts only once
 * the gradient is known to be on its way. */
static tl_status poll_for_grad(tl_work *work)
{
    tl_link *link = work->original;
    if (link->grads_received == link->report.grads_sent) {
        work->is_finished = link->report.state != TL_LINK_OPEN;
        return TL_OK;
    }
    link->grads_received++;
    work->awaits_grad = false;
    last_progress = tl_now();
    return send_or_receive_header(work);
}

/* A group's collectives end in order, so a barrier also waits for those on the device. */
static bool has_turn(const tl_work *work)
{
    const tl_group *group = work->group;
    return tl_is_message(work) ||
           work->header.serial == (tl_is_on_device(work) ? group->turns : group->completed);
}

static void end_turn(tl_work *work)
{
    work->has_had_turn = true;
    work->group->turns += !tl_is_message(work);
    if (tl_is_on_device(work))
        tl_accept_place(work);
}

static tl_status advance_work(tl_work *work)
{
    tl_group *group = work->group;
    if (work->awaits_grad)
        TL_TRY(poll_for_grad(work));
    if (work->is_finished)
        return TL_OK;
    if (work->header_request) {
        TL_TRY(poll_request(&work->header_request));
        if (!work->header_request)
            TL_TRY(accept_headers(work));
    }
    if (work->is_agreed && !work->is_moving && has_turn(work)) {
        work->is_moving = true;
        TL_TRY(tl_is_on_device(work) ? tl_propose_place(work) : start_data(work));
    }
    if (work->data_request)
        TL_TRY(poll_request(&work->data_request));
    if (work->is_moving && !work->data_request && !work->has_had_turn)
        end_turn(work);
    if (work->has_had_turn && !work->device_request) {
        if (work->destination)
            tl_advance_epoch(work->destination->storage);
        group->completed += !tl_is_message(work);
        work->is_finished = true;
        return TL_OK;
    }
    if (!work->is_agreed && !work->is_announced && !tl_is_message(work) && !group->has_left &&
        tl_now() - work->posted_at > seconds_before_announcing) {
        work->is_announced = true;
        tl_announce(group);
    }
    tl_check_for_leavers(work);
    return TL_OK;
}

bool tl_advance(void)
{
    if (tl_advance_launches())
        last_progress = tl_now();
    double start = tl_now();
    int polls = 1;
    bool is_sending = tl_control_poll();
    for (tl_work **link = &pending, *work; (work = *link) && !tl_job.failure; polls++) {
        if (advance_work(work))
            tl_break_on_error();
        if (work->is_finished) {
            *link = work->next;
            work->next = finished;
            finished = work;
        } else {
            link = &work->next;
        }
    }
    double end = tl_now();
    if (end - start > idle_poll_seconds + polls * 1e-6)
        last_progress = end;
    bool is_closing = tl_close_device_channels();
    return is_sending || is_closing || (pending && !tl_job.failure);
}

void tl_pause(bool may_spin)
{
    double seconds = fmin((tl_now() - last_progress) * pause_share, max_pause);
    pthread_mutex_unlock(&tl_job.mutex);
    if (may_spin && seconds < min_pause)
        sched_yield();
    else
        nanosleep(&(struct timespec){.tv_nsec = (long)(fmax(seconds, min_pause) * 1e9)}, NULL);
    pthread_mutex_lock(&tl_job.mutex);
}

bool tl_has_waiter(void)
{
    return waiters > 0;
}

static tl_status deliver(tl_work *work)
{
    tl_lock_acquire(&work->copying);
    tl_tensor *target = work->target;
    tl_status status = target ? tl_rescue_saved(target) : TL_OK;
    if (target && status == TL_OK)
        status = tl_copy_values(target, work->destination);
    if (target && status == TL_OK) {
        tl_advance_epoch(target->storage);
        work->target = NULL;
    }
    tl_lock_release(&work->copying);
    if (status == TL_OK)
        tl_release(target);
    return status;
}

static tl_work *take_finished(void)
{
    tl_work *taken = finished;
    finished = NULL;
    return taken;
}

/* Copies staged results to their targets, also for work that nobody waits for. If a copy fails, the
 * wait for that work tries again. */
static void deliver_all(tl_work *first)
{
    for (tl_work *next; first; first = next) {
        next = first->next;
        deliver(first);
        tl_release(first);
    }
}

static void number_outgoing(tl_work *work)
{
    int peer = work->transfer.peer;
    work->header.serial = work->group->peers[peer].sent++;
    if (work->header.is_recorded)
        tl_link_register(work->link, true, peer, work->header.serial);
    if (work->original) {
        work->original->report.grads_sent++;
        tl_notify_sender(work->group, peer, work->original->report);
    }
}

static tl_work *enqueue(tl_work *work)
{
    TL_JOB_LOCKED();
    if (work->transfer.kind == TL_TRANSFER_SEND)
        number_outgoing(work);
    else if (work->transfer.kind == TL_TRANSFER_RECV)
        work->awaits_grad = work->original != NULL;
    else
        work->header.serial = work->group->posted++;
    if (tl_is_on_device(work))
        work->group->device_channel->unfinished++;
    tl_work **end = &pending;
    while (*end)
        end = &(*end)->next;
    *end = tl_retain(work);
    work->posted_at = last_progress = tl_now();
    if (!tl_job.failure && !work->awaits_grad && send_or_receive_header(work))
        tl_break_on_error();
    if (waiters == 0)
        pthread_cond_signal(&tl_job.changed);
    return take_finished();
}

tl_status tl_post(tl_work *work)
{
    deliver_all(enqueue(work));
    return tl_job.failure ? tl_raise_job_failure() : TL_OK;
}

static bool is_over(const tl_work *work)
{
    return work->is_finished || tl_job.failure;
}

/* Polls at least once, and until the work is over or the time `until` has come. Returns the work
 * that has finished meanwhile. */
static tl_work *poll_until(tl_work *work, double until)
{
    TL_JOB_LOCKED();
    waiters++;
    bool is_any_left;
    while ((is_any_left = tl_advance(), !is_over(work)) && tl_now() < until)
        tl_pause(true);
    if (--waiters == 0 && is_any_left)
        pthread_cond_signal(&tl_job.changed);
    return take_finished();
}

bool tl_work_done(tl_work *work)
{
    if (!work || !tl_is_in_job())
        return true;
    deliver_all(poll_until(work, 0));
    if (work->is_finished)
        deliver(work);
    return is_over(work);
}

tl_status tl_work_wait_within(tl_work *work, double seconds)
{
    if (!work)
        return tl_failure();
    TL_OPERATOR(work->name);
    TL_TRY(tl_check_timeout(seconds));
    if (!tl_is_in_job())
        return tl_check_group(work->group);
    for (double deadline = tl_now() + seconds;;) {
        bool is_late = tl_now() >= deadline; /* if so, one more look: this process may have slept */
        deliver_all(poll_until(work, tl_now() + seconds_between_host_polls));
        if (is_over(work))
            return work->is_finished ? deliver(work) : tl_raise_job_failure();
        if (tl_the_host.poll && tl_the_host.poll())
            return tl_failure();
        TL_JOB_LOCKED();
        if (is_late && !is_over(work))
            tl_break_on_timeout(work, seconds);
    }
}

tl_status tl_work_wait(tl_work *work)
{
    TL_OPERATOR(NULL);
    return work ? tl_work_wait_within(work, work->group->timeout) : tl_failure();
}

int tl_work_sender(const tl_work *work)
{
    bool has_one = work && work->is_finished && work->transfer.kind == TL_TRANSFER_RECV;
    return has_one ? work->peer_headers->sender : TL_ANY_RANK;
}
