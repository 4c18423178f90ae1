/* Training survives a want of memory: the same model goes on, and gets the right numbers. */
#include "support/harness.h"

#include "base/memory.h"
#include "support/training.h"

static training swept;
static tl_status (*add_gradients)(const training *t);
static tl_tensor *expected;

/* A run that claims success despite a fault is held to the right gradients too. */
static tl_status add_gradients_then_check(void)
{
    tl_status status = add_gradients(&swept);
    tl_audit_fail_after(-1);
    assert_true(tl_is_grad_enabled() && tl_current_backward_id() == -1);
    if (status != TL_OK) {
        assert_int_equal(tl_last_status(), status);
        assert_ok(clear_gradients(&swept));
        assert_ok(add_gradients(&swept));
    }
    tl_tensor *gradients = all_gradients(&swept);
    assert_close(gradients, expected, 1e-12);
    assert_ok(clear_gradients(&swept));
    return status ? status : sweep_result(gradients);
}

static void sweep_gradients(tl_status (*add)(const training *t))
{
    swept = new_training(4);
    add_gradients = add;
    /* The second pass keeps packed weights, which would look like a leak in the sweep. */
    for (int pass = 0; pass < 2; pass++) {
        assert_ok(add(&swept));
        expected = all_gradients(&swept);
        assert_ok(clear_gradients(&swept));
    }
    sweep_allocation_faults(add_gradients_then_check);
    sweep_exhaustion(add_gradients_then_check);
}

TEST(a_failed_first_order_pass_can_be_run_again)
{
    sweep_gradients(add_loss_gradients);
}

TEST(a_failed_second_order_pass_can_be_run_again)
{
    sweep_gradients(add_penalty_gradients);
}

static tl_status train_from_scratch(void)
{
    training t = new_training(4);
    tl_tensors parameters = tl_parameters(t.model);
    tl_optimizer *adam = parameters.items ? tl_adam(parameters, 0.01, NULL) : NULL;
    bool failed = !adam || add_loss_gradients(&t) || !tl_clip_grad_norm_(parameters, 0.1, 2) ||
                  tl_optimizer_step(adam) || tl_optimizer_zero_grad(adam);
    return failed ? tl_last_status() : sweep_result(parameters.items[0]);
}

TEST(a_whole_step_reports_that_no_memory_is_left)
{
    sweep_allocation_faults(train_from_scratch);
    sweep_exhaustion(train_from_scratch);
}
