/* Losses that compare input and target element by element. */
#include "ops/loss.h"

#include "ops/elementwise.h"
#include "ops/random.h"

tl_status tl_parse_reduction(const char *name, tl_reduction *reduction)
{
    static const char *const names[] = {
        [TL_MEAN_OF_LOSSES] = "mean", [TL_SUM_OF_LOSSES] = "sum", [TL_EACH_LOSS] = "none"};
    for (*reduction = TL_MEAN_OF_LOSSES; *reduction <= TL_EACH_LOSS; ++*reduction)
        if (!name || strcmp(name, names[*reduction]) == 0)
            return TL_OK;
    return tl_fail(TL_ERR_VALUE, "got reduction \"%s\", but needs \"mean\", \"sum\" or \"none\"",
                   name);
}

tl_tensor *tl_reduce_losses(tl_tensor *losses, tl_reduction reduction)
{
    return reduction == TL_MEAN_OF_LOSSES  ? tl_mean(losses)
           : reduction == TL_SUM_OF_LOSSES ? tl_sum(losses)
                                           : losses;
}

/* Reduces, and returns to the precision of the operands. */
static tl_tensor *finish(tl_tensor *losses, const char *reduction_name, tl_tensor *input,
                         tl_tensor *target)
{
    tl_reduction reduction;
    if (!losses || tl_parse_reduction(reduction_name, &reduction))
        return NULL;
    return tl_cast(tl_reduce_losses(losses, reduction), tl_result_dtype(TL_TENSORS(input, target)));
}

static tl_tensor *difference(tl_tensor *input, tl_tensor *target)
{
    if (!TL_PRESENT(input, target))
        return NULL;
    if (!tl_is_floating(target->dtype) && tl_check_kind(input, "input", TL_FLOATING))
        return NULL;
    return tl_sub(tl_widen(input), tl_widen(target));
}

tl_tensor *tl_mse_loss(tl_tensor *input, tl_tensor *target, const char *reduction)
{
    TL_OPERATOR("mse_loss");
    return TL_RESULT(finish(tl_square(difference(input, target)), reduction, input, target));
}

tl_tensor *tl_l1_loss(tl_tensor *input, tl_tensor *target, const char *reduction)
{
    TL_OPERATOR("l1_loss");
    return TL_RESULT(finish(tl_abs(difference(input, target)), reduction, input, target));
}

/* With c the difference d clamped to the quadratic part: c (d - c / 2). */
static tl_tensor *huber(tl_tensor *d, double delta)
{
    tl_tensor *c = tl_clamp(d, tl_number(-delta), tl_number(delta));
    return tl_mul(c, tl_sub_scaled(d, c, tl_number(0.5)));
}

tl_tensor *tl_huber_loss(tl_tensor *input, tl_tensor *target, double delta, const char *reduction)
{
    TL_OPERATOR("huber_loss");
    if (!(delta > 0))
        return tl_fail_null(TL_ERR_ARGUMENT, "got delta=%g, but needs more than 0", delta);
    return TL_RESULT(finish(huber(difference(input, target), delta), reduction, input, target));
}

tl_tensor *tl_smooth_l1_loss(tl_tensor *input, tl_tensor *target, double beta,
                             const char *reduction)
{
    TL_OPERATOR("smooth_l1_loss");
    if (!(beta >= 0))
        return tl_fail_null(TL_ERR_ARGUMENT, "got beta=%g, but needs at least 0", beta);
    tl_tensor *d = difference(input, target);
    tl_tensor *losses = beta == 0 ? tl_abs(d) : tl_div(huber(d, beta), tl_number(beta));
    return TL_RESULT(finish(losses, reduction, input, target));
}

static tl_status check_weight(tl_tensor *weight, const char *role, tl_tensor *input)
{
    if (weight == TL_NONE || (weight && tl_broadcasts_to(tl_shape_of(weight), tl_shape_of(input))))
        return TL_OK;
    return weight ? tl_fail(TL_ERR_SHAPE, "%s %s does not broadcast to input %s", role,
                            tl_shape_phrase(weight).text, tl_shape_phrase(input).text)
                  : tl_failure();
}

static tl_status check_binary(tl_tensor *input, tl_tensor *target, tl_tensor *weight)
{
    if (!TL_PRESENT(input, target))
        return tl_failure();
    if (!tl_ints_equal(tl_shape_of(input), tl_shape_of(target)))
        return tl_fail(TL_ERR_VALUE, "got input %s and target %s, but needs one shape for both",
                       tl_shape_phrase(input).text, tl_shape_phrase(target).text);
    TL_TRY(tl_check_kind(input, "input", TL_FLOATING));
    TL_TRY(tl_check_kind(target, "target", TL_FLOATING));
    return check_weight(weight, "weight", input);
}

static tl_tensor *complement(tl_tensor *probability)
{
    return tl_sub(tl_number(1), probability);
}

static tl_tensor *at_least(tl_tensor *tensor, double floor)
{
    return tl_clamp(tensor, tl_number(floor), TL_NONE);
}

static tl_tensor *surprise_at_one(tl_tensor *x)
{
    return tl_neg(at_least(tl_log(x), -100));
}

static tl_tensor *surprise_at_zero(tl_tensor *x)
{
    return tl_neg(at_least(tl_log1p(tl_neg(x)), -100));
}

/* Differentiating the bounded logarithms would leave a certain, wrong answer with no gradient. */
static tl_tensor *binary_entropy_grad(const tl_derivation *d, int input)
{
    tl_tensor *x = d->saved[0], *t = d->saved[1];
    if (input == 1)
        return tl_mul(d->grad, tl_sub(surprise_at_one(x), surprise_at_zero(x)));
    return tl_div(tl_mul(d->grad, tl_sub(x, t)), at_least(tl_mul(x, complement(x)), 1e-12));
}

static const tl_derivative binary_entropy_derivative = {"BinaryCrossEntropyBackward",
                                                        .grad = binary_entropy_grad};

static tl_tensor *binary_entropy(tl_tensor *input, tl_tensor *target)
{
    tl_tensor *x = tl_detach(input), *t = tl_detach(target);
    tl_tensor *losses =
        tl_addcmul(tl_mul(t, surprise_at_one(x)), complement(t), surprise_at_zero(x), 1);
    return tl_record(losses,
                     &(tl_recipe){&binary_entropy_derivative, .inputs = TL_TENSORS(input, target),
                                  .saved = TL_TENSORS(input, target)});
}

tl_tensor *tl_binary_cross_entropy(tl_tensor *input, tl_tensor *target, tl_tensor *weight,
                                   const char *reduction)
{
    TL_OPERATOR("binary_cross_entropy");
    if (check_binary(input, target, weight) || tl_check_probabilities(input, "input") ||
        tl_check_probabilities(target, "target"))
        return NULL;
    tl_tensor *losses = binary_entropy(tl_widen(input), tl_widen(target));
    return TL_RESULT(finish(tl_weighted(losses, weight), reduction, input, target));
}

/* Two terms of one sign, so that a small loss keeps its digits. */
tl_tensor *tl_binary_cross_entropy_with_logits(tl_tensor *input, tl_tensor *target,
                                               tl_tensor *weight, tl_tensor *pos_weight,
                                               const char *reduction)
{
    TL_OPERATOR("binary_cross_entropy_with_logits");
    if (check_binary(input, target, weight) || check_weight(pos_weight, "pos_weight", input))
        return NULL;
    tl_tensor *x = tl_widen(input), *t = tl_widen(target);
    tl_tensor *negative = tl_mul(tl_sub(t, tl_number(1)), tl_logsigmoid(tl_neg(x)));
    tl_tensor *losses = tl_addcmul(negative, tl_weighted(t, pos_weight), tl_logsigmoid(x), -1);
    return TL_RESULT(finish(tl_weighted(losses, weight), reduction, input, target));
}
