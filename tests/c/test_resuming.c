/* The state of optimisers, and the lists of names that carry it. */
#include "base/error.h"
#include "support/harness.h"

#include <math.h>

enum { KINDS = 10 };

static tl_optimizer *optimizer_of_kind(int kind, tl_tensors p, double lr)
{
    switch (kind) {
    case 0: return tl_sgd(p, lr, &(tl_sgd_options){.momentum = 0.9, .dampening = 0.5});
    case 1: return tl_adam(p, lr, &(tl_adam_options){.amsgrad = true});
    case 2: return tl_adamw(p, lr, NULL);
    case 3: return tl_adamax(p, lr, NULL);
    case 4: return tl_nadam(p, lr, NULL);
    case 5: return tl_radam(p, lr, NULL);
    case 6: return tl_adadelta(p, lr, NULL);
    case 7: return tl_rmsprop(p, lr, &(tl_rmsprop_options){.momentum = 0.5, .centered = true});
    case 8: return tl_adagrad(p, lr, &(tl_adagrad_options){.lr_decay = 0.1});
    default: return tl_rprop(p, lr, NULL);
    }
}

static tl_tensor *leaf_like(tl_tensor *values)
{
    return tl_requires_grad_(tl_clone(tl_detach(values), TL_PRESERVE_FORMAT), true);
}

static tl_status train(tl_optimizer *optimizer, tl_tensors parameters, int steps)
{
    for (int step = 0; step < steps; step++) {
        TL_TRY(tl_optimizer_zero_grad(optimizer));
        TL_TRY(tl_backward(tl_sum(tl_sin(tl_cat(parameters, 0)))));
        TL_TRY(tl_optimizer_step(optimizer));
    }
    return TL_OK;
}

TEST(a_resumed_optimiser_takes_the_very_steps_of_one_that_went_on)
{
    for (int kind = 0; kind < KINDS; kind++) {
        tl_tensor *a = leaf_like(VALUES(1, -2, 3)), *unused = leaf_like(VALUES(0.5));
        tl_optimizer *first = optimizer_of_kind(kind, TL_TENSORS(a, unused), 0.1);
        assert_ok(train(first, TL_TENSORS(a), 7));

        tl_tensors again = TL_TENSORS(leaf_like(a), leaf_like(unused));
        tl_optimizer *second = optimizer_of_kind(kind, again, 0.7);
        assert_ok(tl_optimizer_load_state_dict(second, tl_optimizer_state_dict(first)));
        assert_ok(train(first, TL_TENSORS(a, unused), 3));
        assert_ok(train(second, again, 3));
        assert_close(again.items[0], a, 0);
        assert_close(again.items[1], unused, 0);
    }
}

static tl_named_tensors adam_state(tl_tensor *lr, tl_tensor *step, tl_tensor *average)
{
    return tl_named_join(
        TL_NAMED_TENSORS({"lr", lr}), "0.",
        TL_NAMED_TENSORS({"step", step}, {"exp_avg", average}, {"exp_avg_sq", VALUES(1, 1)}));
}

TEST(a_state_that_does_not_fit_is_refused_and_changes_nothing)
{
    tl_tensors p = TL_TENSORS(leaf_like(VALUES(1, 2)));
    tl_optimizer *adam = tl_adam(p, 0.1, NULL), *sgd = optimizer_of_kind(0, p, 0.5);
    assert_ok(train(adam, p, 2) || train(sgd, p, 1));
    tl_tensor *lr = tl_number(0.3), *step = tl_integer(5), *pair = VALUES(3, 4);
    const struct {
        tl_named_tensors state;
        tl_status kind;
        const char *text;
    } cases[] = {
        {tl_optimizer_state_dict(sgd), TL_ERR_VALUE, "has '0.momentum_buffer', but the optimiser"},
        {TL_NO_NAMED_TENSORS, TL_ERR_VALUE, "the optimiser has 'lr'"},
        {adam_state(lr, step, VALUES(1)), TL_ERR_SHAPE, "'0.exp_avg' is [1] in the state"},
        {adam_state(pair, step, pair), TL_ERR_SHAPE, "'lr' is [2] in the state"},
        {adam_state(lr, tl_integer(-1), pair), TL_ERR_VALUE, "'0.step' is -1"},
        {adam_state(tl_number(INFINITY), step, pair), TL_ERR_VALUE, "lr=inf"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_fails(tl_optimizer_load_state_dict(adam, cases[i].state), cases[i].kind,
                     cases[i].text);
    assert_true(tl_optimizer_lr(adam) == 0.1);
    assert_true(tl_item(tl_named_find(tl_optimizer_state_dict(adam), "0.step")) == 2);

    assert_ok(tl_optimizer_load_state_dict(adam, adam_state(lr, step, pair)));
    assert_close(tl_named_find(tl_optimizer_state_dict(adam), "0.exp_avg"), pair, 0);
}

TEST(a_rate_that_a_schedule_rounded_below_zero_resumes)
{
    tl_tensors p = TL_TENSORS(leaf_like(VALUES(1, 2)));
    tl_optimizer *saved = tl_adam(p, 0.1, NULL), *resumed = tl_adam(p, 0.1, NULL);
    assert_ok(tl_optimizer_set_lr(saved, -0x1p-60));
    assert_ok(tl_optimizer_load_state_dict(resumed, tl_optimizer_state_dict(saved)));
    assert_true(tl_optimizer_lr(resumed) == -0x1p-60);
}

TEST(selecting_by_a_prefix_undoes_joining_under_it)
{
    tl_tensor *a = VALUES(1), *b = VALUES(2);
    tl_named_tensors all =
        tl_named_join(TL_NAMED_TENSORS({"mode", a}), "model.", TL_NAMED_TENSORS({"w", b}));
    assert_int_equal(all.count, 2);
    assert_ptr_equal(tl_named_find(all, "model.w"), b);
    tl_named_tensors part = tl_named_select(all, "model."), none = tl_named_select(all, "other.");
    assert_int_equal(part.count, 1);
    assert_string_equal(part.items[0].name, "w");
    assert_true(none.items && none.count == 0);
    assert_fails(!tl_named_find(all, "w"), TL_ERR_VALUE, "none of the 2 tensors is called 'w'");
    assert_fails(!tl_named_select(all, NULL).items, TL_ERR_TYPE, "prefix is NULL");
}

static tl_tensor *identity(tl_module *self, tl_tensor *input, void *data)
{
    return input;
}

static tl_named_tensors failed_list(void)
{
    return tl_named_parameters(tl_nn_dropout(2));
}

TEST(a_failed_list_of_names_is_not_taken_for_an_empty_one)
{
    assert_fails(!tl_named_join(TL_NO_NAMED_TENSORS, "", failed_list()).items, TL_ERR_VALUE,
                 "got 2");
    assert_fails(!tl_nn_custom(&(tl_module_parts){identity, .parameters = failed_list()}),
                 TL_ERR_VALUE, "got 2");
    assert_fails(tl_load_state_dict(tl_nn_relu(), failed_list()), TL_ERR_VALUE, "got 2");
}

static tl_status save_and_resume(void)
{
    tl_tensors p = TL_TENSORS(leaf_like(VALUES(1, 2)));
    tl_optimizer *adam = tl_adam(p, 0.1, NULL);
    TL_TRY(train(adam, p, 1));
    tl_named_tensors all = tl_named_join(TL_NO_NAMED_TENSORS, "a.", tl_optimizer_state_dict(adam));
    return tl_optimizer_load_state_dict(adam, tl_named_select(all, "a."));
}

TEST(a_failed_allocation_while_resuming_is_reported_and_leaks_nothing)
{
    sweep_allocation_faults(save_and_resume);
}
