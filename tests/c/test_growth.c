/* Memory stays flat over a long run, and grows no faster than the work. All is counted. */
#include "support/harness.h"

#include <malloc.h>

#include "base/memory.h"
#include "support/training.h"

static void train(const training *t, tl_optimizer *optimizer, int steps)
{
    for (int step = 0; step < steps; step++) {
        assert_ok(tl_optimizer_zero_grad(optimizer));
        assert_ok(step % 100 ? add_loss_gradients(t) : add_penalty_gradients(t));
        assert_ok(tl_optimizer_step(optimizer));
    }
}

TEST(ten_thousand_steps_hold_no_more_memory_than_a_thousand)
{
    training t = new_training(2);
    tl_optimizer *adam = tl_adam(tl_parameters(t.model), 1e-3, NULL);
    train(&t, adam, 1000);
    int64_t live = tl_audit_live_allocations(), peak = tl_peak_memory_allocated();
    size_t heap = mallinfo2().uordblks;
    train(&t, adam, 9000);
    assert_int_equal(tl_audit_live_allocations(), live);
    assert_int_equal(tl_peak_memory_allocated(), peak);
    /* What malloc caches comes and goes, but one pointer kept for each step would be twice this. */
    assert_in_range(mallinfo2().uordblks, 0, heap + 9000 * sizeof(void *) / 2);
    assert_true(tl_item(loss_of(&t)) < 0.01);
}

static tl_demand demand_of(void (*work)(int size), int size)
{
    tl_demand before = tl_audit_demand();
    tl_scope scope = tl_scope_open();
    work(size);
    tl_scope_close(scope);
    tl_demand after = tl_audit_demand();
    return (tl_demand){after.allocations - before.allocations, after.bytes - before.bytes};
}

/* Tables grow in steps, so bytes get some room. A square would make them a hundred times as many.
 */
static void assert_linear(void (*work)(int size), int usual)
{
    tl_demand small = demand_of(work, usual), large = demand_of(work, 10 * usual);
    assert_in_range(large.allocations, small.allocations, 11 * small.allocations);
    assert_in_range(large.bytes, 2 * small.bytes, 15 * small.bytes);
}

static void write_through_nested_views(int depth)
{
    tl_tensor *base = tl_neg(tl_requires_grad_(VALUES(0.5, 1), true)), *view = base;
    for (int i = 0; i < depth; i++)
        view = tl_mul_(tl_narrow(view, 0, 0, 2), tl_number(1));
    assert_made(view);
    assert_ok(tl_backward(tl_sum(base)));
}

TEST(writes_through_nested_views_take_linear_work)
{
    assert_linear(write_through_nested_views, 200);
}

static void differentiate_a_chain_twice(int length)
{
    tl_tensor *x = tl_requires_grad_(VALUES(0.5, 1), true), *y = x;
    for (int i = 0; i < length; i++)
        y = tl_add(tl_tanh(tl_mul(y, x)), y);
    tl_tensors slopes = tl_gradients(TL_TENSORS(tl_sum(y)), TL_TENSORS(x),
                                     &(tl_backward_options){.create_graph = true});
    assert_made(slopes.items);
    assert_ok(tl_backward(tl_sum(slopes.items[0])));
}

TEST(ten_times_the_graph)
{
    assert_linear(differentiate_a_chain_twice, 300);
}

static void differentiate_a_batch(int batch)
{
    training t = new_training(batch);
    assert_ok(add_loss_gradients(&t));
    assert_ok(add_penalty_gradients(&t));
}

TEST(ten_times_the_batch)
{
    assert_linear(differentiate_a_batch, 256);
}

static tl_status do_nothing(void *unused)
{
    return TL_OK;
}

static tl_tensor *queue_a_callback(tl_tensor *grad, void *unused)
{
    return tl_queue_callback(do_nothing, TL_NO_PAYLOAD) ? NULL : grad;
}

static void train_many_tensors(int count)
{
    tl_tensor **leaves = tl_scope_allocate((size_t)count, sizeof(void *));
    for (int i = 0; i < count; i++) {
        leaves[i] = tl_requires_grad_(VALUES(1, i), true);
        assert_made(tl_register_hook(leaves[i], queue_a_callback, TL_NO_PAYLOAD));
    }
    tl_tensors parameters = {leaves, count}, rows = tl_unbind(tl_stack(parameters, 0), 0);
    assert_ok(tl_backward_from(TL_TENSORS(tl_sum(tl_square(tl_cat(rows, 0)))),
                               &(tl_backward_options){.inputs = parameters}));
    assert_made(tl_clip_grad_norm_(parameters, 1, 2));
    assert_ok(tl_optimizer_step(tl_adam(parameters, 0.1, NULL)));
}

TEST(ten_times_the_tensors)
{
    assert_linear(train_many_tensors, 300);
}
