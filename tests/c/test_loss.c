/* Softmax and the losses: values worked out from their definitions, derivatives, and errors. */
#include "support/gradients.h"
#include "support/scattered.h"

#define CLASSES(...) tl_cast(VALUES(__VA_ARGS__), TL_I64)
#define NUMBER(value) tl_reshape(VALUES(value), TL_NO_INTS)
#define OPTIONS(...) (&(tl_class_loss_options){__VA_ARGS__})

/* Logits whose softmax is [1/2, 1/4, 1/4] and [1/8, 1/8, 3/4]. */
static tl_tensor *two_rows(void)
{
    return tl_reshape(tl_log(VALUES(2, 1, 1, 1, 1, 6)), TL_INTS(2, 3));
}

static tl_tensor *gradient_of(tl_tensor *scalar, tl_tensor *x, bool create_graph)
{
    tl_tensors gradients = tl_gradients(TL_TENSORS(scalar), TL_TENSORS(x),
                                        &(tl_backward_options){.create_graph = create_graph});
    assert_made(gradients.items);
    return gradients.items[0];
}

TEST(softmax_works_along_any_dimension)
{
    tl_tensor *chances = tl_reshape(VALUES(0.5, 0.25, 0.25, 0.125, 0.125, 0.75), TL_INTS(2, 3));
    assert_close(tl_softmax(two_rows(), -1, TL_DTYPE_AUTO), chances, 1e-15);
    assert_close(tl_log_softmax(tl_t(two_rows()), 0, TL_F32), tl_log(tl_t(chances)), 2e-7);
    assert_close(tl_softmax(NUMBER(3), 0, TL_DTYPE_AUTO), NUMBER(1), 0);
    assert_close(tl_softmax(tl_zeros(TL_INTS(2, 0), NULL), 1, TL_DTYPE_AUTO),
                 tl_zeros(TL_INTS(2, 0), NULL), 0);
    assert_fails(!tl_softmax(two_rows(), 2, TL_DTYPE_AUTO), TL_ERR_INDEX, "softmax");
    assert_fails(!tl_softmax(CLASSES(1, 2), 0, TL_DTYPE_AUTO), TL_ERR_DTYPE, "int64");
}

TEST(huge_and_masked_logits_lose_nothing)
{
    static const double levels[] = {1, 1e8, -1e30};
    for (int i = 0; i < TL_COUNT_OF(levels); i++) {
        tl_tensor *x =
            tl_requires_grad_(tl_cast(VALUES(levels[i], -INFINITY, levels[i]), TL_F32), true);
        assert_close(tl_log_softmax(x, 0, TL_DTYPE_AUTO), VALUES(-M_LN2, -INFINITY, -M_LN2), 2e-7);
        tl_tensor *loss = tl_cross_entropy(x, tl_integer(2), TL_NONE, NULL);
        assert_close(gradient_of(loss, x, false), VALUES(0.5, 0, -0.5), 2e-7);
    }
}

TEST(cross_entropy_weighs_ignores_and_smooths)
{
    tl_tensor *x = two_rows(), *weight = VALUES(1, 2, 3);
    double a = log(4), b = log(4.0 / 3);
    assert_close(tl_cross_entropy(x, CLASSES(1, 2), TL_NONE, NULL), NUMBER((a + b) / 2), 1e-15);
    assert_close(tl_cross_entropy(x, CLASSES(1, 2), weight, NULL), NUMBER((2 * a + 3 * b) / 5),
                 1e-15);
    assert_close(tl_cross_entropy(x, CLASSES(1, -100), weight, NULL), NUMBER(a), 1e-15);
    assert_close(tl_cross_entropy(x, CLASSES(1, 2), weight, OPTIONS("none", TL_INT(1))),
                 VALUES(0, 3 * b), 1e-15);

    assert_close(tl_cross_entropy(tl_select(x, 0, 0), CLASSES(1), TL_NONE, OPTIONS("none")),
                 NUMBER(a), 1e-15);

    double spread = (log(2) + 2 * a + 3 * a) / 3, smoothed = 0.7 * 2 * a + 0.3 * spread;
    assert_close(tl_cross_entropy(x, CLASSES(1, -100), weight, OPTIONS(.label_smoothing = 0.3)),
                 NUMBER(smoothed / 2), 1e-15);
    assert_close(tl_cross_entropy(tl_select(x, 0, 0), VALUES(0, 1, 0), weight,
                                  OPTIONS(.label_smoothing = 0.3)),
                 NUMBER(smoothed), 1e-15);

    tl_tensor *image = tl_unsqueeze(tl_t(x), 0), *labels = tl_unsqueeze(CLASSES(1, 2), 0);
    assert_close(tl_cross_entropy(image, labels, weight, OPTIONS("sum")), NUMBER(2 * a + 3 * b),
                 1e-15);
}

TEST(a_batch_that_is_all_ignored_has_no_gradient)
{
    tl_tensor *x = tl_requires_grad_(tl_detach(two_rows()), true);
    tl_tensor *loss = tl_cross_entropy(x, CLASSES(-100, -100), TL_NONE, NULL);
    assert_close(loss, NUMBER(NAN), 0);
    assert_close(gradient_of(loss, x, false), tl_zeros_like(x, NULL), 0);
}

TEST(distances_follow_their_definitions)
{
    tl_tensor *x = VALUES(1, -2, 4.5), *t = VALUES(1, 1, 4);
    assert_close(tl_mse_loss(x, t, "sum"), NUMBER(9.25), 0);
    assert_close(tl_l1_loss(x, t, NULL), NUMBER(3.5 / 3), 1e-15);
    assert_close(tl_huber_loss(x, t, 2, "none"), VALUES(0, 4, 0.125), 0);
    assert_close(tl_smooth_l1_loss(x, t, 2, "none"), VALUES(0, 2, 0.0625), 0);
    assert_close(tl_smooth_l1_loss(x, t, 0, "none"), VALUES(0, 3, 0.5), 0);

    tl_tensor *far = tl_full(TL_INTS(1), tl_number(300), &(tl_tensor_options){.dtype = TL_F16});
    tl_tensor *halves = tl_cat(TL_TENSORS(far, tl_zeros_like(far, NULL)), 0);
    tl_tensor *loss = tl_mse_loss(halves, tl_zeros_like(halves, NULL), NULL);
    assert_int_equal(tl_dtype_of(loss), TL_F16);
    assert_close(loss, NUMBER(45000), 1e-3);
}

TEST(binary_cross_entropy_stays_finite_at_certainty)
{
    tl_tensor *x = tl_requires_grad_(VALUES(0.25, 0, 1, 1), true), *t = VALUES(1, 1, 0, 1);
    tl_tensor *losses = tl_binary_cross_entropy(x, t, VALUES(2), "none");
    assert_close(losses, VALUES(2 * log(4), 200, 200, 0), 1e-15);
    assert_close(gradient_of(tl_sum(losses), x, false), VALUES(-8, -2e12, 2e12, 0), 1e-15);
}

TEST(logits_keep_small_losses_and_the_curvature_at_zero)
{
    tl_tensor *t = VALUES(0, 1, 0);
    assert_close(
        tl_binary_cross_entropy_with_logits(VALUES(1000, -1000, 0), t, TL_NONE, VALUES(3), "none"),
        VALUES(1000, 3000, M_LN2), 1e-15);
    assert_close(
        tl_binary_cross_entropy_with_logits(VALUES(-50), VALUES(0), TL_NONE, TL_NONE, "none"),
        VALUES(exp(-50)), 1e-14);

    tl_tensor *x = tl_requires_grad_(VALUES(0, 0, 0), true);
    tl_tensor *slope =
        gradient_of(tl_binary_cross_entropy_with_logits(x, t, TL_NONE, TL_NONE, "sum"), x, true);
    assert_close(slope, VALUES(0.5, -0.5, 0.5), 1e-15);
    assert_close(gradient_of(tl_sum(slope), x, false), VALUES(0.25, 0.25, 0.25), 1e-15);
}

enum { FORMULA_COUNT = 7 };

/* A scalar of a [2, 3] tensor, in which both inputs and targets depend on it. */
static tl_tensor *formula(int which, tl_tensor *x)
{
    tl_tensor *weight = VALUES(1, 2, 3), *chances = tl_sigmoid(x), *others = tl_sigmoid(tl_sin(x));
    switch (which) {
    case 0: return tl_sum(tl_mul(tl_softmax(x, 0, TL_DTYPE_AUTO), others));
    case 1: return tl_cross_entropy(x, CLASSES(2, 0), weight, OPTIONS(.label_smoothing = 0.1));
    case 2: return tl_cross_entropy(x, others, weight, NULL);
    case 3: return tl_smooth_l1_loss(x, others, 1.5, NULL);
    case 4: return tl_binary_cross_entropy(chances, others, weight, NULL);
    case 5: return tl_binary_cross_entropy_with_logits(x, others, weight, weight, NULL);
    default: return tl_mse_loss(x, others, NULL);
    }
}

static tl_tensor *moved(tl_tensor *x, tl_tensor *direction, double distance)
{
    return tl_requires_grad_(tl_add_scaled(tl_detach(x), direction, tl_number(distance)), true);
}

static tl_tensor *central_difference(tl_tensor *ahead, tl_tensor *behind, double step)
{
    return tl_div(tl_sub(ahead, behind), tl_number(2 * step));
}

TEST(first_and_second_derivatives_match_finite_differences)
{
    const double step = 1e-5;
    for (int which = 0; which < FORMULA_COUNT; which++) {
        tl_tensor *x = tl_requires_grad_(scattered(TL_F64, TL_INTS(2, 3)), true),
                  *direction = scattered(TL_F64, TL_INTS(2, 3));
        tl_tensor *ahead = moved(x, direction, step), *behind = moved(x, direction, -step);
        tl_tensor *gradient = gradient_of(formula(which, x), x, true),
                  *slope = tl_sum(tl_mul(gradient, direction));
        assert_close(gradient_of(formula(which, x), x, false), gradient, 1e-13);
        assert_close(slope, central_difference(formula(which, ahead), formula(which, behind), step),
                     1e-6);
        assert_close(gradient_of(slope, x, false),
                     central_difference(gradient_of(formula(which, ahead), ahead, false),
                                        gradient_of(formula(which, behind), behind, false), step),
                     1e-6);
    }
}

TEST(bad_arguments_are_named)
{
    tl_tensor *x = two_rows(), *half = tl_full_like(x, tl_number(0.5), NULL);
    assert_fails(!tl_nll_loss(x, CLASSES(0, 3), TL_NONE, NULL), TL_ERR_INDEX,
                 "nll_loss: target 3 is out of bounds");
    assert_fails(!tl_cross_entropy(x, CLASSES(-1, -100), TL_NONE, NULL), TL_ERR_INDEX,
                 "target -1 is out of bounds");
    assert_fails(!tl_cross_entropy(x, CLASSES(0, 1, 2), TL_NONE, NULL), TL_ERR_VALUE,
                 "classes of shape [2]");
    assert_fails(!tl_cross_entropy(x, VALUES(0, 1), TL_NONE, NULL), TL_ERR_DTYPE, "is float64");
    assert_fails(!tl_cross_entropy(x, CLASSES(0, 1), VALUES(1, 1), NULL), TL_ERR_SHAPE,
                 "its 3 classes");
    assert_fails(!tl_cross_entropy(x, CLASSES(0, 1), TL_NONE, OPTIONS(.label_smoothing = 2)),
                 TL_ERR_ARGUMENT, "label_smoothing=2");
    assert_fails(!tl_cross_entropy(x, half, TL_NONE, OPTIONS(.ignore_index = TL_INT(0))),
                 TL_ERR_ARGUMENT, "ignore_index=0");
    assert_fails(!tl_nll_loss(tl_narrow(x, 1, 0, 0), CLASSES(-100, -100), TL_NONE, NULL),
                 TL_ERR_INDEX, "no classes");
    assert_fails(!tl_mse_loss(x, x, "median"), TL_ERR_VALUE, "\"median\"");
    assert_fails(!tl_l1_loss(x, VALUES(1, 2), NULL), TL_ERR_SHAPE, "l1_loss");
    assert_fails(!tl_smooth_l1_loss(x, x, -1, NULL), TL_ERR_ARGUMENT, "beta=-1");
    assert_fails(!tl_binary_cross_entropy(x, half, TL_NONE, NULL), TL_ERR_ARGUMENT,
                 "input holds 1.79");
    assert_fails(!tl_binary_cross_entropy_with_logits(x, VALUES(1, 0, 1), TL_NONE, TL_NONE, NULL),
                 TL_ERR_VALUE, "one shape");
    assert_fails(!tl_binary_cross_entropy_with_logits(x, half, TL_NONE, VALUES(1, 2), NULL),
                 TL_ERR_SHAPE, "pos_weight [2]");
}

static tl_status differentiate_everything(void)
{
    tl_tensor *x = tl_requires_grad_(tl_detach(two_rows()), true), *total = tl_number(0);
    for (int which = 0; which < FORMULA_COUNT; which++)
        total = tl_add(total, formula(which, x));
    return differentiate(total, x);
}

TEST(a_failed_allocation_is_reported_and_leaks_nothing)
{
    sweep_allocation_faults(differentiate_everything);
}

static tl_status run_rare_losses(void)
{
    tl_tensor *x = varied_leaf(TL_INTS(2, 2)), *rate = tl_exp(x);
    tl_tensor *lists = tl_cast(tl_view(VALUES(1, -1, 0, 1), TL_INTS(2, 2)), TL_I64),
              *classes = tl_select(lists, 0, 1);
    tl_tensor *losses[] = {
        tl_kl_div(x, rate, false, "batchmean"),
        tl_poisson_nll_loss(x, rate, true, true, 1e-8, NULL),
        tl_gaussian_nll_loss(x, x, rate, true, 1e-6, NULL),
        tl_soft_margin_loss(x, x, NULL),
        tl_multilabel_soft_margin_loss(x, x, rate, NULL),
        tl_margin_ranking_loss(x, rate, x, 1, NULL),
        tl_hinge_embedding_loss(x, lists, 1, NULL),
        tl_cosine_embedding_loss(x, rate, classes, 0, NULL),
        tl_triplet_margin_loss(x, rate, x, &(tl_triplet_options){.swap = true}),
        tl_multi_margin_loss(x, classes, tl_select(rate, 0, 0), 2, 1, NULL),
        tl_multilabel_margin_loss(x, lists, NULL),
        tl_ctc_loss(x, tl_narrow(classes, 0, 1, 1), TL_INTS(2), TL_INTS(1), 0, false, NULL),
        tl_reduce_weighted(x, rate, NULL, true),
    };
    return differentiate(tl_stack((tl_tensors){losses, TL_COUNT_OF(losses)}, 0), x);
}

TEST(the_rarer_losses_survive_a_failure_of_any_allocation)
{
    sweep_allocation_faults(run_rare_losses);
}
