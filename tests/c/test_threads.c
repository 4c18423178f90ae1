/* Threads that share weights, graphs and futures. `make test-races` runs this under
 * ThreadSanitizer. */
#include "support/harness.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include <tallow/storage.h>

#include "base/memory.h"
#include "support/training.h"

enum { THREADS = 4, ROUNDS = 25, RUNS = THREADS * ROUNDS };

typedef bool action(void *shared);

typedef struct {
    action *act;
    void *shared;
    pthread_barrier_t start;
    tl_error *_Atomic error;
    atomic_int failures;
} crowd;

static void *act_in_rounds(void *argument)
{
    crowd *all = argument;
    pthread_barrier_wait(&all->start);
    for (int round = 0; round < ROUNDS; round++) {
        tl_scope scope = tl_scope_open();
        if (!all->act(all->shared) && all->failures++ == 0)
            all->error = tl_retain(tl_last_error());
        tl_scope_close(scope);
        sched_yield();
    }
    return NULL;
}

static void run_in_crowd(action *act, void *shared)
{
    assert_ok(tl_set_num_threads(2));
    crowd all = {act, shared};
    pthread_t threads[THREADS];
    pthread_barrier_init(&all.start, NULL, THREADS);
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, act_in_rounds, &all), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&all.start);
    if (all.failures)
        fail_msg("%d runs failed; the first: %s", all.failures, tl_error_report(all.error));
}

static bool train_alone(void *unused)
{
    training t = new_training(2);
    tl_optimizer *adam = tl_adam(tl_parameters(t.model), 0.01, NULL);
    return !add_loss_gradients(&t) && !add_penalty_gradients(&t) && !tl_optimizer_step(adam);
}

/* This comes first, so that the threads also race to set the library up. */
TEST(threads_train_networks_of_their_own)
{
    run_in_crowd(train_alone, NULL);
}

static bool add_both_orders(void *t)
{
    return !add_loss_gradients(t) && !add_penalty_gradients(t);
}

TEST(threads_run_forward_and_backward_through_one_network)
{
    training t = new_training(4);
    assert_ok(tl_set_training(t.model, false)); /* running statistics are written in place */
    assert_true(add_both_orders(&t));
    tl_tensor *once = all_gradients(&t);
    assert_ok(clear_gradients(&t));
    run_in_crowd(add_both_orders, &t);
    assert_close(all_gradients(&t), tl_mul(once, tl_integer(RUNS)), 1e-12);
}

static tl_tensor *pass_on(tl_tensor *grad, void *unused)
{
    return grad;
}

static bool hook_and_run(void *y)
{
    tl_hook *hook = tl_register_hook(y, pass_on, TL_NO_PAYLOAD);
    bool has_run = hook && !tl_backward_from(TL_TENSORS(tl_sum(tl_select(y, 0, 1))),
                                             &(tl_backward_options){.retain_graph = true});
    tl_hook_remove(hook);
    return has_run;
}

TEST(threads_run_one_graph_while_its_hooks_come_and_go)
{
    tl_tensor *x = tl_requires_grad_(VALUES(1, 2), true);
    run_in_crowd(hook_and_run, tl_relu6_(tl_square(x)));
    assert_close(tl_grad(x), VALUES(0, 4 * RUNS), 0);
}

static bool differentiate_views(void *views)
{
    return !tl_backward_from(TL_TENSORS(tl_sum(tl_stack(*(tl_tensors *)views, 0))),
                             &(tl_backward_options){.retain_graph = true});
}

TEST(threads_read_views_whose_base_was_written_before)
{
    enum { VIEWS = 100 };
    tl_tensor *x = tl_requires_grad_(VALUES(1, 2), true), *base = tl_neg(x), *views[VIEWS];
    for (int i = 0; i < VIEWS; i++)
        views[i] = tl_select(base, 0, 1);
    assert_made(tl_mul_(base, tl_number(3)));
    run_in_crowd(differentiate_views, &(tl_tensors){views, VIEWS});
    assert_close(tl_grad(x), VALUES(0, -3 * VIEWS * RUNS), 0);
}

static bool run_or_find_it_freed(void *y)
{
    return tl_backward(y) == TL_OK || tl_last_status() == TL_ERR_AUTOGRAD;
}

TEST(threads_that_race_to_free_one_graph_succeed_or_get_an_error)
{
    tl_tensor *x = tl_requires_grad_(VALUES(3), true);
    run_in_crowd(run_or_find_it_freed, tl_square(x));
    assert_in_set(tl_item(tl_grad(x)), ((const LargestIntegralType[]){6, 12, 18, 24}), THREADS);
}

typedef struct {
    tl_tensor *weights, *loss;
    atomic_int next;
} shared_graph;

static bool run_and_overwrite_a_weight(void *shared)
{
    shared_graph *graph = shared;
    tl_tensor *own = tl_from_storage(graph->weights, TL_F64, TL_INTS(1), TL_INTS(1), graph->next++);
    return tl_zero_(own) &&
           !tl_backward_from(TL_TENSORS(graph->loss), &(tl_backward_options){.retain_graph = true});
}

TEST(threads_overwrite_saved_values_while_others_read_them)
{
    tl_tensor *x = tl_requires_grad_(VALUES(1), true), *loss = tl_sum(x);
    tl_tensor *weights = tl_ones(TL_INTS(RUNS), &(tl_tensor_options){TL_F64});
    for (int i = 0; i < RUNS; i += 2)
        loss = tl_add(loss, tl_sum(tl_mul(x, tl_narrow(weights, 0, i, 2))));
    run_in_crowd(run_and_overwrite_a_weight, &(shared_graph){weights, loss});
    assert_close(tl_grad(x), VALUES((RUNS + 1) * RUNS), 0);
}

static atomic_int callbacks_run;

static void count_callback(tl_future *future, void *unused)
{
    callbacks_run += tl_future_done(future);
}

/* A future's thread is detached, and lets go of the last of its memory after its waiters wake. */
static void wait_for_background(int64_t live)
{
    while (tl_audit_live_allocations() > live)
        sched_yield();
}

static bool run_in_background(void *weight)
{
    tl_future *future = tl_backward_async(TL_TENSORS(tl_sum(tl_square(weight))), NULL);
    return !tl_future_then(future, count_callback, TL_NO_PAYLOAD) && !tl_future_wait(future);
}

static tl_tensor *refuse(tl_tensor *grad, void *unused)
{
    tl_raise(TL_ERR_VALUE, "refused");
    return NULL;
}

static bool cancel_and_wait(void *future)
{
    tl_raise(TL_ERR_VALUE, "cancelled");
    tl_future_cancel(future, tl_last_error());
    return !tl_future_then(future, count_callback, TL_NO_PAYLOAD) &&
           tl_future_wait(future) == TL_ERR_VALUE && tl_last_error() == tl_future_error(future) &&
           *tl_error_report(tl_last_error());
}

TEST(futures_are_started_followed_cancelled_and_awaited_from_many_threads)
{
    int64_t live = tl_audit_live_allocations();
    tl_scope scope = tl_scope_open();
    tl_tensor *weight = tl_requires_grad_(VALUES(3), true), *y = weight;
    run_in_crowd(run_in_background, weight);
    assert_close(tl_grad(weight), VALUES(6 * RUNS), 0);

    assert_made(tl_register_hook(weight, refuse, TL_NO_PAYLOAD));
    for (int i = 0; i < 5000; i++)
        y = tl_sin(y);
    run_in_crowd(cancel_and_wait, tl_backward_async(TL_TENSORS(y), NULL));
    tl_scope_close(scope);
    wait_for_background(live);
    assert_int_equal(callbacks_run, 2 * RUNS);
}
