/* Backward passes in the background, each on a thread of its own. */
#include <errno.h>
#include <pthread.h>
#include <time.h>

#include "autograd/pass.h"
#include "base/memory.h"

typedef struct follower {
    void (*callback)(tl_future *future, void *data);
    tl_boxed_payload *data;
    struct follower *next;
} follower;

struct tl_future {
    tl_object object;
    pthread_mutex_t mutex; /* never held while other code runs */
    pthread_cond_t finished;
    tl_pass *pass; /* NULL once it has run */
    tl_error *error;
    follower *followers;
    atomic_bool is_done;
    unsigned generation; /* of the process that has its thread */
};

/* A forked child lacks the pass's thread and any waiter, so it leaves their mutex alone. */
static bool is_inherited(const tl_future *future)
{
    return future->generation != tl_generation;
}

static void finalize_future(void *self)
{
    tl_future *future = self;
    if (!is_inherited(future)) {
        pthread_cond_destroy(&future->finished);
        pthread_mutex_destroy(&future->mutex);
    }
    tl_release(future->pass);
}

static void future_references(void *self, tl_reference_visitor *visit, void *context)
{
    visit(((tl_future *)self)->error, context);
}

static const tl_object_type future_type = {finalize_future, future_references};

static void notify(tl_future *future, follower *first)
{
    for (follower *next; first; first = next) {
        TL_CALLBACK();
        next = first->next;
        first->callback(future, first->data->payload.data);
        tl_release(first->data);
        tl_free(first);
    }
}

static void *run_in_background(void *argument)
{
    tl_future *future = argument;
    tl_pass *pass = future->pass;
    tl_error *error = tl_run_pass(pass) ? tl_retain(tl_last_error()) : NULL;
    tl_clear_error();

    /* The graph is released before waiters are woken, so they see its memory already freed. */
    pthread_mutex_lock(&future->mutex);
    future->pass = NULL;
    pthread_mutex_unlock(&future->mutex);
    tl_release(pass);

    pthread_mutex_lock(&future->mutex);
    follower *followers = future->followers;
    future->error = error;
    future->is_done = true;
    pthread_cond_broadcast(&future->finished);
    pthread_mutex_unlock(&future->mutex);
    notify(future, followers);
    tl_release(future);
    return NULL;
}

tl_future *tl_backward_async(tl_tensors outputs, const tl_backward_options *options)
{
    TL_OPERATOR("backward_async");
    tl_backward_options given = options ? *options : (tl_backward_options){0};
    tl_pass *pass = tl_plan_pass(outputs, given.inputs, &given, false);
    tl_future *future = pass ? tl_object_new(&future_type, sizeof *future) : NULL;
    if (!future)
        return NULL;
    pthread_condattr_t steady;
    pthread_condattr_init(&steady);
    pthread_condattr_setclock(&steady, CLOCK_MONOTONIC);
    pthread_cond_init(&future->finished, &steady);
    pthread_condattr_destroy(&steady);
    pthread_mutex_init(&future->mutex, NULL);
    future->pass = tl_retain(pass);
    future->generation = tl_generation;
    if (!TL_RESULT(tl_scope_adopt(future)))
        return NULL;

    pthread_t thread;
    int failure = pthread_create(&thread, NULL, run_in_background, tl_retain(future));
    if (failure) {
        tl_release(future);
        return tl_fail_null(TL_ERR_MEMORY, "could not start a thread: %s", strerror(failure));
    }
    pthread_detach(thread);
    return future;
}

bool tl_future_done(tl_future *future)
{
    return !future || future->is_done || is_inherited(future);
}

bool tl_future_wait_for(tl_future *future, double seconds)
{
    if (tl_future_done(future) || !(seconds > 0))
        return tl_future_done(future);
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    double later = (double)deadline.tv_nsec * 1e-9 + fmin(seconds, 1e9);
    deadline.tv_sec += (time_t)later;
    deadline.tv_nsec = (long)((later - floor(later)) * 999999999);

    void *token = tl_host_suspend();
    pthread_mutex_lock(&future->mutex);
    while (!future->is_done &&
           pthread_cond_timedwait(&future->finished, &future->mutex, &deadline) != ETIMEDOUT)
        continue;
    pthread_mutex_unlock(&future->mutex);
    tl_host_resume(token);
    return future->is_done;
}

tl_status tl_future_wait(tl_future *future)
{
    if (!future)
        return tl_failure();
    while (!tl_future_wait_for(future, INFINITY))
        continue;
    tl_error *error = tl_future_error(future);
    return error ? tl_restore_error(error) : TL_OK;
}

/* Leaves the thread's own error as it was. */
static void fail_without_thread(tl_future *future)
{
    static tl_lock failing;
    tl_error *own = tl_retain(tl_last_error());
    tl_fail(TL_ERR_AUTOGRAD, "this backward pass was running when the process forked, and goes on "
                             "only in the parent; wait for it before forking");
    tl_lock_acquire(&failing);
    if (!future->is_done) {
        future->error = tl_retain(tl_last_error());
        future->is_done = true;
    }
    tl_lock_release(&failing);
    tl_clear_error();
    if (own)
        tl_restore_error(own);
    tl_release(own);
}

tl_error *tl_future_error(tl_future *future)
{
    if (future && !future->is_done && is_inherited(future))
        fail_without_thread(future);
    return future && future->is_done ? future->error : NULL;
}

void tl_future_cancel(tl_future *future, tl_error *reason)
{
    if (tl_future_done(future) || !reason)
        return;
    pthread_mutex_lock(&future->mutex);
    if (future->pass && !future->pass->cancellation)
        future->pass->cancellation = tl_retain(reason);
    pthread_mutex_unlock(&future->mutex);
}

/* False if it is too late. */
static bool join_followers(tl_future *future, follower *added)
{
    pthread_mutex_lock(&future->mutex);
    bool is_in_time = !future->is_done;
    if (is_in_time) {
        follower **end = &future->followers;
        while (*end)
            end = &(*end)->next;
        *end = added;
    }
    pthread_mutex_unlock(&future->mutex);
    return is_in_time;
}

tl_status tl_future_then(tl_future *future, void (*callback)(tl_future *future, void *data),
                         tl_payload payload)
{
    TL_OPERATOR("add_done_callback");
    tl_boxed_payload *data = tl_scope_adopt(tl_boxed_payload_new(payload));
    if (data && future && !callback)
        return tl_fail(TL_ERR_TYPE, "the callback is NULL");
    follower *added = data && future ? tl_allocate(sizeof *added) : NULL;
    if (!added)
        return tl_failure();
    *added = (follower){callback, tl_retain(data), NULL};

    if (tl_future_done(future) || !join_followers(future, added))
        notify(future, added);
    return TL_OK;
}
