/* Joining a job, and leaving it at exit.
 *
 * MPI moves data only while it is being called, so a progress thread polls it whenever work is in
 * flight and nobody waits for it. That thread also initialises MPI, which has no timeout of its
 * own, and finalises it. */
#include "distributed/job.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <tallow/backends.h>

#include "autograd/pass.h"
#include "device/diagnostics/watch.h"
#include "device/modules/services.h"
#include "distributed/alone.h"
#include "distributed/launcher.h"

static const double default_timeout = 1800;

/* How long a broken job waits for the other ranks to show their errors and exit. */
static const double grace_seconds = 10;

/* How long MPI_Abort may wait for a launcher, which may be out of reach. */
static const unsigned abort_seconds = 5;

tl_job_state tl_job = {.mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

static pthread_t progress_thread;
static bool has_progress_thread, is_ending;
static atomic_bool has_tried_joining;
static tl_error *joining_error;
static void (*_Atomic reporter)(const tl_error *error) = tl_dist_report_error;

tl_job_hold tl_job_lock(void)
{
    tl_job_hold hold = {tl_host_suspend()};
    pthread_mutex_lock(&tl_job.mutex);
    return hold;
}

void tl_job_unlock(const tl_job_hold *hold)
{
    pthread_mutex_unlock(&tl_job.mutex);
    tl_host_resume(hold->host_token);
}

bool tl_is_in_job(void)
{
    return tl_job.process == getpid();
}

static tl_status join_world(void)
{
    TL_OPERATOR("join");
    TL_TRY(tl_job.host->join(&tl_job.rank, &tl_job.size));
    if (tl_job.size == 1 && tl_check_job_of_one()) {
        tl_job.host->finish();
        return tl_failure();
    }
    int *ranks = tl_scope_allocate((size_t)tl_job.size, sizeof *ranks);
    if (!ranks)
        return tl_failure();
    for (int i = 0; i < tl_job.size; i++)
        ranks[i] = i;
    tl_roster roster = {tl_job.rank, tl_job.size, ranks};
    if (!(tl_job.everyone = tl_retain(tl_group_open(&roster, 0, default_timeout))))
        return tl_failure();
    TL_JOB_LOCKED();
    TL_TRY(tl_control_open(&roster));
    return tl_heartbeat_open(&roster);
}

static void poll_until_exit(void)
{
    TL_JOB_LOCKED();
    while (!is_ending) {
        if (!tl_has_waiter() && tl_advance())
            tl_pause(false);
        else
            pthread_cond_wait(&tl_job.changed, &tl_job.mutex);
    }
}

static void *run_progress_thread(void *unused)
{
    joining_error = join_world() ? tl_retain(tl_last_error()) : NULL;
    has_tried_joining = true;
    if (!joining_error) {
        poll_until_exit();
        tl_job.host->finish();
    }
    return NULL;
}

static bool have_all_left(void)
{
    for (int i = 0; i < tl_job.size; i++)
        if (i != tl_job.rank && !tl_job.everyone->peers[i].has_left)
            return false;
    return true;
}

static bool may_exit(void)
{
    bool is_busy = tl_advance();
    if (have_all_left())
        tl_heartbeat_stop();
    return !is_busy && (have_all_left() || tl_job.is_disconnected) && !tl_heartbeat_is_on();
}

/* A healthy job has no deadline here: one rank may go on alone for hours. */
static void wait_for_all_to_leave(void)
{
    double deadline = INFINITY;
    while (!may_exit() && tl_now() < deadline) {
        if (tl_job.failure)
            deadline = fmin(deadline, tl_now() + grace_seconds);
        tl_pause(false);
    }
}

/* MPI_Finalize has no timeout, and no heartbeat watches over it. By now every rank has left, so
 * nothing is lost by exiting without it. */
static void wait_for_finish(void)
{
    struct timespec until = {.tv_sec = time(NULL) + (time_t)grace_seconds};
    if (tl_job.host->needs_heartbeat())
        pthread_timedjoin_np(progress_thread, NULL, &until);
    else
        pthread_join(progress_thread, NULL);
}

static void *exit_after_a_while(void *status)
{
    sleep(abort_seconds);
    _exit(*(const int *)status);
}

static void abort_job(void)
{
    static int status;
    status = tl_job.exit_status ? tl_job.exit_status : EXIT_FAILURE;
    pthread_t watchdog;
    if (tl_job.size > 1 && tl_start_job_thread(&watchdog, exit_after_a_while, &status) == TL_OK)
        pthread_detach(watchdog);
    tl_job.host->abort(status, tl_job.has_lost_rank);
}

/* MPI_Finalize would wait for ever on the collectives that a broken job leaves pending. */
static void leave_at_exit(int status, void *unused)
{
    static bool has_run;
    if (!tl_is_in_job() || has_run)
        return;
    has_run = true;
    fflush(NULL);
    if (status != 0) {
        char message[48];
        snprintf(message, sizeof message, "it exited with status %d", status);
        tl_dist_report(
            &(tl_job_failure){.kind = TL_ERR_BACKEND, .type = "DistError", .message = message});
    }
    {
        TL_JOB_LOCKED();
        tl_job.exit_status = (int)tl_imax(tl_job.exit_status, status & 0xFF);
        for (tl_group *group = tl_job.groups; group; group = group->next)
            tl_group_leave(group); /* the newest first, so `everyone` last */
        wait_for_all_to_leave();
        if (tl_job.failure) {
            abort_job();
            return;
        }
        is_ending = true;
        pthread_cond_signal(&tl_job.changed);
    }
    wait_for_finish();
    tl_job.process = 0;
}

/* Handlers run newest first. If there is no memory for this one, the first still ends the job. */
void tl_leave_before_exit_handlers(void)
{
    on_exit(leave_at_exit, NULL);
}

static void report_failed_pass(const tl_error *error)
{
    if (tl_is_in_job() && tl_job.size > 1 && !tl_job.failure)
        reporter(error);
}

void tl_dist_set_reporter(void (*given)(const tl_error *error))
{
    reporter = given ? given : tl_dist_report_error;
}

tl_status tl_start_job_thread(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure ? tl_fail(TL_ERR_MEMORY, "could not start a thread: %s", strerror(failure))
                   : TL_OK;
}

static tl_status start_progress_thread(void)
{
    const tl_transport *lone = tl_has_backend("mpi") ? NULL : tl_single_process_transport();
    if (!(tl_job.host = lone ? lone : tl_backend_services("mpi")))
        return tl_failure();
    TL_TRY(tl_read_heartbeat_setting());
    TL_TRY(tl_start_job_thread(&progress_thread, run_progress_thread, NULL));
    has_progress_thread = true;
    return TL_OK;
}

static tl_status fail_to_join(double timeout)
{
    char names[128] = "";
    int count = 0;
    for (int rank = -1; (rank = tl_job.host->next_absent(rank + 1)) >= 0; count++) {
        size_t used = strlen(names);
        if (used + 20 < sizeof names)
            snprintf(names + used, sizeof names - used, count ? ", %d" : "%d", rank);
        else if (names[used - 1] != '.')
            snprintf(names + used, sizeof names - used, ", ...");
    }
    if (count == 0)
        return tl_fail(TL_ERR_BACKEND,
                       "waited %g s, but some process of the job has not joined it; until all "
                       "have, MPI cannot say which",
                       timeout);
    return tl_fail(TL_ERR_BACKEND, "waited %g s, but %s %s never joined the job", timeout,
                   count > 1 ? "ranks" : "rank", names);
}

static tl_status wait_for_courier(double timeout)
{
    for (double deadline = tl_now() + timeout; !has_tried_joining;) {
        if (tl_now() > deadline)
            return fail_to_join(timeout);
        int ended = tl_first_rank_to_end();
        if (ended >= 0 && !has_tried_joining)
            return tl_fail(TL_ERR_BACKEND, "rank %d ended before the job began", ended);
        if (tl_launcher_has_ended() && !has_tried_joining)
            return tl_fail(TL_ERR_BACKEND, "the launcher ended before the job began");
        void *token = tl_host_suspend();
        usleep(1000);
        tl_host_resume(token);
        if (tl_the_host.poll && tl_the_host.poll())
            return tl_failure();
    }
    return joining_error ? tl_restore_error(joining_error) : TL_OK;
}

static tl_status enter_job(double timeout)
{
    if (tl_job.process)
        return TL_OK;
    if (!has_progress_thread)
        TL_TRY(start_progress_thread());
    TL_TRY(wait_for_courier(timeout));
    if (on_exit(leave_at_exit, NULL) != 0)
        return tl_fail(TL_ERR_MEMORY, "out of memory for an exit handler");
    tl_job.process = getpid();
    tl_on_failed_pass = report_failed_pass;
    return TL_OK;
}

tl_group *tl_dist_join(const tl_group_options *options)
{
    static tl_lock entering;
    TL_OPERATOR("join");
    tl_group_options given = options ? *options : (tl_group_options){0};
    if (!given.timeout.given)
        given.timeout = TL_REAL(default_timeout);
    if (tl_check_timeout(given.timeout.value))
        return NULL;
    tl_lock_acquire(&entering);
    tl_status status = enter_job(given.timeout.value);
    if (status == TL_OK)
        tl_job.everyone->timeout = given.timeout.value;
    tl_lock_release(&entering);
    return status ? NULL : TL_RESULT(tl_dist_subgroup(tl_job.everyone, TL_NO_INTS, &given));
}
