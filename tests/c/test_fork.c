/* A forked child can train, whatever its parent's other threads were doing. */
#include "support/harness.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "autograd/node.h"
#include "base/memory.h"
#include "support/child.h"
#include "support/training.h"

static bool gets_gradients(void *t)
{
    return !clear_gradients(t) && !add_loss_gradients(t) &&
           tl_item(tl_sum(tl_abs(all_gradients(t)))) > 0;
}

static void *train_once(void *t)
{
    return gets_gradients(t) ? t : NULL;
}

TEST(after_threads_have_trained)
{
    assert_ok(tl_set_num_threads(3));
    training t = new_training(20000); /* enough for kernels to share out */
    pthread_t thread;
    void *result;
    assert_int_equal(pthread_create(&thread, NULL, train_once, &t), 0);
    pthread_join(thread, &result);
    assert_true(result && gets_gradients(&t));
    assert_in_child(gets_gradients, &t);
    assert_true(gets_gradients(&t));
}

TEST(while_a_gradient_is_locked)
{
    training t = new_training(4);
    tl_lock *lock = &tl_accumulator_of(tl_parameters(t.model).items[0])->lock;
    tl_lock_acquire(lock);
    assert_in_child(gets_gradients, &t);
    tl_lock_release(lock);
}

static atomic_bool has_started, may_go_on;

static tl_tensor *stall(tl_tensor *grad, void *unused)
{
    has_started = true;
    while (!may_go_on)
        usleep(1000);
    return grad;
}

static bool says_that_it_was_left_behind(void *future)
{
    return tl_future_done(future) && tl_future_wait(future) == TL_ERR_AUTOGRAD &&
           strstr(tl_error_message(tl_future_error(future)), "goes on only in the parent");
}

static bool has_succeeded(void *future)
{
    return tl_future_wait(future) == TL_OK;
}

TEST(while_a_pass_runs_in_the_background)
{
    int64_t live = tl_audit_live_allocations();
    tl_scope scope = tl_scope_open();
    tl_tensor *x = tl_requires_grad_(VALUES(3), true);
    assert_made(tl_register_hook(x, stall, TL_NO_PAYLOAD));
    tl_future *future = tl_backward_async(TL_TENSORS(tl_square(x)), NULL);
    assert_made(future);
    while (!has_started)
        usleep(1000);
    assert_in_child(says_that_it_was_left_behind, future);
    may_go_on = true;
    assert_ok(tl_future_wait(future));
    assert_in_child(has_succeeded, future);
    assert_close(tl_grad(x), VALUES(6), 0);
    tl_scope_close(scope);
    while (tl_audit_live_allocations() > live) /* the pass's thread lets go last */
        usleep(1000);
}
