/* A job of one process, which needs no launcher and can have its allocations fail in turn. */
#include <tallow/distributed.h>

#include "base/memory.h"
#include "support/harness.h"

/* What the first join allocates lasts as long as the process, and is no leak. */
static void enter_the_job(void)
{
    int64_t before = tl_audit_live_allocations();
    tl_scope scope = tl_scope_open();
    assert_made(tl_dist_join(NULL));
    tl_scope_close(scope);
    static bool has_entered;
    if (!has_entered)
        tl_audit_count((int)(before - tl_audit_live_allocations()));
    has_entered = true;
}

/* Work that a failure left in flight is freed by the next wait. */
static tl_status settle(tl_status status)
{
    tl_audit_fail_after(-1);
    assert_ok(tl_dist_barrier(tl_dist_join(NULL)));
    return status;
}

static tl_status train_a_step(void)
{
    tl_manual_seed(0);
    tl_group *world = tl_dist_join(NULL);
    tl_module *network = tl_nn_sequential(
        TL_MODULES(tl_nn_linear(3, 4, true), tl_nn_sync_batch_norm(4, world, NULL)));
    tl_module *model = tl_nn_data_parallel(network, world, NULL);
    tl_tensor *y = tl_forward(model, tl_eye(3, TL_NO_INT, NULL));
    tl_status status = settle(tl_backward(tl_sum(tl_exp(y))));
    return status ? status : sweep_result(tl_grad(tl_parameters(model).items[0]));
}

static tl_status differentiate_collectives(void)
{
    tl_group *world = tl_dist_join(NULL);
    tl_tensor *x = tl_t(tl_requires_grad_(tl_eye(2, TL_INT(3), NULL), true));
    x = tl_dist_broadcast(world, tl_dist_all_gather(world, x), 0);
    x = tl_dist_reduce(world, tl_dist_all_reduce(world, x, TL_COMBINE_MAX), 0, TL_COMBINE_AVERAGE);
    return tl_backward(tl_sum(x));
}

static tl_status reduce_through_a_copy(void)
{
    tl_tensor *x = tl_t(tl_eye(2, TL_INT(3), NULL));
    return tl_work_wait(tl_dist_start_all_reduce(tl_dist_join(NULL), x, TL_COMBINE_SUM));
}

TEST(a_failed_allocation_is_reported_and_leaks_nothing)
{
    enter_the_job();
    sweep_allocation_faults(train_a_step);
    sweep_allocation_faults(differentiate_collectives);
    sweep_allocation_faults(reduce_through_a_copy);
}

TEST(one_rank_normalises_as_the_plain_layer_does)
{
    enter_the_job();
    tl_module *synced = tl_nn_sync_batch_norm(3, tl_dist_join(NULL), NULL);
    tl_module *plain = tl_nn_batch_norm(3, NULL);
    tl_tensor *x = tl_randn(TL_INTS(5, 3, 2), NULL, NULL);
    for (int is_training = 1; is_training >= 0; is_training--) {
        assert_ok(tl_set_training(synced, is_training) || tl_set_training(plain, is_training));
        assert_close(tl_forward(synced, x), tl_forward(plain, x), 1e-6);
    }
}

TEST(bad_arguments_are_refused)
{
    enter_the_job();
    tl_group *world = tl_dist_join(NULL);
    tl_tensor *x = VALUES(1, 2);
    assert_fails(!tl_dist_join(&(tl_group_options){TL_REAL(0)}), TL_ERR_VALUE, "must be positive");
    assert_fails(!tl_dist_subgroup(world, TL_INTS(1), NULL), TL_ERR_VALUE, "has ranks 0 to 0");
    assert_fails(!tl_dist_all_reduce(world, x, (tl_combiner)99), TL_ERR_VALUE, "no combiner 99");
    assert_fails(!tl_dist_recv(world, TL_ANY_RANK, 0, NULL), TL_ERR_VALUE, "with itself");
    assert_fails(!tl_reducer_of(tl_nn_relu()), TL_ERR_TYPE, "not made by tl_nn_data_parallel");
    assert_fails(tl_work_wait(tl_dist_start_broadcast(NULL, x, 0)), TL_ERR_TYPE, "is NULL");
}
