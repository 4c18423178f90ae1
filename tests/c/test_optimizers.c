/* The optimisers, against their formulas worked out on single numbers. */
#include "support/scattered.h"

static const double gradients[] = {3, -1, 0.01, 0.5};

static tl_tensor *parameter_at(double value)
{
    return tl_requires_grad_(tl_fill_(scattered(TL_F64, TL_INTS(3, 11)), tl_number(value)), true);
}

static void step_with(tl_optimizer *optimizer, tl_tensor *parameter, double gradient)
{
    assert_ok(tl_optimizer_zero_grad(optimizer));
    assert_ok(tl_backward(tl_sum(tl_mul(parameter, tl_number(gradient)))));
    assert_ok(tl_optimizer_step(optimizer));
}

static void assert_everywhere(tl_tensor *parameter, double value)
{
    assert_close(parameter, tl_full_like(parameter, tl_number(value), NULL), 1e-14);
}

TEST(sgd_follows_its_formula)
{
    static const tl_sgd_options variants[] = {
        {0},
        {.momentum = 0.9, .dampening = 0.25, .weight_decay = 0.1},
        {.momentum = 0.8, .nesterov = true, .maximize = true},
    };
    for (int k = 0; k < TL_COUNT_OF(variants); k++) {
        const tl_sgd_options *options = &variants[k];
        double p = 2, velocity = 0, lr = 0.1;
        tl_tensor *parameter = parameter_at(p);
        tl_optimizer *optimizer = tl_sgd(TL_TENSORS(parameter), lr, options);
        for (int i = 0; i < TL_COUNT_OF(gradients); i++) {
            step_with(optimizer, parameter, gradients[i]);
            double g =
                (options->maximize ? -gradients[i] : gradients[i]) + options->weight_decay * p;
            velocity = i == 0 ? g : options->momentum * velocity + (1 - options->dampening) * g;
            p -= lr * (options->nesterov ? g + options->momentum * velocity : velocity);
            assert_everywhere(parameter, p);
            assert_ok(tl_optimizer_set_lr(optimizer, lr /= 2));
        }
        assert_true(tl_optimizer_lr(optimizer) == lr);
    }
}

TEST(adam_follows_its_formula)
{
    for (int k = 0; k < 4; k++) {
        bool is_decoupled = k & 1;
        tl_adam_options options = {
            .beta2 = TL_REAL(0.5), .weight_decay = TL_REAL(0.1), .amsgrad = k & 2};
        double p = 2, mean = 0, square = 0, greatest = 0;
        tl_tensor *parameter = parameter_at(p);
        tl_optimizer *optimizer =
            (is_decoupled ? tl_adamw : tl_adam)(TL_TENSORS(parameter), 0.1, &options);
        for (int i = 0; i < TL_COUNT_OF(gradients); i++) {
            step_with(optimizer, parameter, gradients[i]);
            double g = gradients[i] + (is_decoupled ? 0 : 0.1 * p);
            mean = 0.9 * mean + 0.1 * g;
            square = 0.5 * square + 0.5 * g * g;
            greatest = options.amsgrad ? fmax(greatest, square) : square;
            p -= is_decoupled ? 0.1 * 0.1 * p : 0;
            p -= 0.1 * mean / (1 - pow(0.9, i + 1)) /
                 (sqrt(greatest / (1 - pow(0.5, i + 1))) + 1e-8);
            assert_everywhere(parameter, p);
        }
    }
}

/* From 2, by gradients of 3 and then -1, with an lr of 0.1. */
TEST(the_other_optimisers_keep_their_state_between_steps)
{
    double squares = 0.99 * 0.09 + 0.01, mean = 0.99 * 0.03 - 0.01;
    double velocity = 3 / (sqrt(0.09 - 0.03 * 0.03) + 1e-8);
    double delta = 3 * sqrt(1e-6 / (0.9 + 1e-6));
    double mu[3];
    for (int i = 0; i < 3; i++)
        mu[i] = 0.9 * (1 - pow(0.96, 0.004 * (i + 1)) / 2);
    double product = mu[0] * mu[1], root = sqrt((0.999 * 0.009 + 0.001) / (1 - 0.999 * 0.999));
    const double moves[] = {
        3 / sqrt(16) - 1 / sqrt(17),
        1.5 * velocity - 1 / (sqrt(squares - mean * mean) + 1e-8),
        delta - sqrt((0.1 * delta * delta + 1e-6) / (0.91 + 1e-6)),
        3 / (3 + 1e-8) + 0.17 / 0.19 / (0.999 * (3 + 1e-8)),
        3 + 0.17 / 0.19,
        (3 + 0.3 * mu[1] / (1 - product)) / (3 + 1e-8) +
            (0.17 * mu[2] / (1 - product * mu[2]) - (1 - mu[1]) / (1 - product)) / (root + 1e-8),
        1,
    };
    tl_tensor *p = parameter_at(2);
    tl_tensors one = TL_TENSORS(p);
    tl_optimizer *optimizers[] = {
        tl_adagrad(one, 0.1, &(tl_adagrad_options){TL_REAL(0), .initial_accumulator_value = 7}),
        tl_rmsprop(one, 0.1, &(tl_rmsprop_options){.momentum = 0.5, .centered = true}),
        tl_adadelta(one, 0.1, NULL),
        tl_adamax(one, 0.1, NULL),
        tl_radam(one, 0.1, NULL),
        tl_nadam(one, 0.1, NULL),
        tl_rprop(one, 0.1, NULL),
    };
    for (int k = 0; k < TL_COUNT_OF(optimizers); k++) {
        assert_non_null(tl_fill_(tl_detach(p), tl_number(2)));
        step_with(optimizers[k], p, gradients[0]);
        step_with(optimizers[k], p, gradients[1]);
        assert_everywhere(p, 2 - 0.1 * moves[k]);
        assert_true(tl_is_grad_enabled());
    }
    assert_fails(!tl_radam(one, 0.1, &(tl_adam_options){.amsgrad = true}), TL_ERR_UNSUPPORTED,
                 "amsgrad");
}

static tl_status step_by_formula(void)
{
    tl_tensor *p = tl_requires_grad_(VALUES(1, 2), true);
    TL_TRY(tl_backward(tl_sum(p)));
    TL_TRY(tl_optimizer_step(tl_nadam(TL_TENSORS(p), 0.1, NULL)));
    TL_TRY(tl_optimizer_step(tl_adamax(TL_TENSORS(p), 0.1, NULL)));
    TL_TRY(tl_optimizer_step(tl_adadelta(TL_TENSORS(p), 0.1, NULL)));
    TL_TRY(tl_optimizer_step(tl_adagrad(TL_TENSORS(p), 0.1, NULL)));
    TL_TRY(tl_optimizer_step(tl_rprop(TL_TENSORS(p), 0.1, NULL)));
    return tl_optimizer_step(
        tl_rmsprop(TL_TENSORS(p), 0.1, &(tl_rmsprop_options){.momentum = 0.5, .centered = true}));
}

TEST(a_failed_allocation_in_a_formula_is_reported_and_leaks_nothing)
{
    sweep_allocation_faults(step_by_formula);
}

TEST(a_parameter_without_a_gradient_is_left_alone)
{
    tl_tensor *used = parameter_at(1), *idle = parameter_at(1);
    int64_t writes = tl_write_count(used);
    step_with(tl_adamw(TL_TENSORS(idle, used), 0.1, NULL), used, 0);
    assert_everywhere(idle, 1);
    assert_everywhere(used, 1 - 0.1 * 0.01);
    assert_int_equal(tl_write_count(used), writes + 1);
    assert_true(tl_is_grad_enabled() && tl_is_leaf(used));
}

TEST(a_gradient_that_overlaps_its_parameter_is_read_as_it_was)
{
    tl_tensor *line = tl_linspace(0, 99, 100, NULL), *parameter = tl_narrow(line, 0, 1, 99);
    assert_ok(tl_sgd_step(TL_TENSORS(parameter), TL_TENSORS(tl_narrow(line, 0, 0, 99)),
                          TL_NO_TENSORS, false, 1, NULL));
    assert_close(parameter, tl_ones_like(parameter, NULL), 0);
}

TEST(bad_arguments_are_named)
{
    tl_tensor *p = parameter_at(1), *zeros = tl_zeros_like(p, NULL);
    assert_fails(!tl_sgd(TL_NO_TENSORS, 0.1, NULL), TL_ERR_VALUE, "no parameters");
    assert_fails(!tl_sgd(TL_TENSORS(p, p), 0.1, NULL), TL_ERR_VALUE, "parameters 0 and 1");
    assert_fails(!tl_sgd(TL_TENSORS(tl_neg(p)), 0.1, NULL), TL_ERR_VALUE, "leaf");
    assert_fails(!tl_sgd(TL_TENSORS(p), 0.1, &(tl_sgd_options){.nesterov = true}), TL_ERR_VALUE,
                 "nesterov");
    assert_fails(!tl_adam(TL_TENSORS(p), 0.1, &(tl_adam_options){.beta1 = TL_REAL(1)}),
                 TL_ERR_VALUE, "beta1=1");
    assert_fails(!tl_adam(TL_TENSORS(p), -1, NULL), TL_ERR_VALUE, "lr=-1");
    tl_optimizer *decayed = tl_adam(TL_TENSORS(p), 0.1, NULL);
    assert_fails(tl_optimizer_set_lr(decayed, INFINITY), TL_ERR_VALUE, "lr=inf");
    assert_ok(tl_optimizer_set_lr(decayed, -1e-19));
    tl_tensors one = TL_TENSORS(p), kept = TL_TENSORS(zeros), none = TL_NO_TENSORS;
    assert_fails(
        tl_sgd_step(TL_TENSORS(p, zeros), TL_TENSORS(p, VALUES(1)), none, false, 0.1, NULL),
        TL_ERR_SHAPE, "grad [1]");
    assert_fails(tl_sgd_step(one, none, none, false, 0.1, NULL), TL_ERR_ARGUMENT,
                 "0 tensors as grad");
    assert_fails(tl_sgd_step(one, one, none, true, 0.1, &(tl_sgd_options){.momentum = 0.9}),
                 TL_ERR_ARGUMENT, "0 tensors as momentum_buffer");
    assert_fails(tl_sgd_step(one, one, kept, true, 0.1, NULL), TL_ERR_ARGUMENT,
                 "momentum_buffer is given");
    assert_fails(tl_adam_step(one, one, kept, kept, none, 1, 0.1, NULL), TL_ERR_ARGUMENT,
                 "share memory");
    assert_fails(tl_adam_step(one, one, kept, kept, none, 0, 0.1, NULL), TL_ERR_VALUE, "step=0");
    assert_everywhere(p, 1);
}

static tl_status step_both_or_neither(void)
{
    tl_tensor *a = tl_requires_grad_(VALUES(1, 2), true), *b = tl_requires_grad_(VALUES(3), true);
    tl_optimizer *optimizer = tl_adam(TL_TENSORS(a, b), 0.1, NULL);
    TL_TRY(tl_status_of(optimizer));
    TL_TRY(tl_backward(tl_sum(tl_mul(a, b))));
    tl_status status = tl_optimizer_step(optimizer);
    assert_int_equal(tl_write_count(a), status == TL_OK);
    assert_int_equal(tl_write_count(b), status == TL_OK);
    return status;
}

TEST(a_failed_allocation_changes_no_parameter_and_leaks_nothing)
{
    sweep_allocation_faults(step_both_or_neither);
}
