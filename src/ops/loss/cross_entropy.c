/* Cross entropy and negative log likelihood. Plain classes have a kernel each way; the other forms
 * are built from differentiable operators. */
#include "kernel/likelihood.h"
#include "ops/loss/loss.h"

enum { USUAL_IGNORE_INDEX = -100 };

typedef struct {
    int dim; /* of the classes */
    int64_t classes, ignore_index;
    double smoothing;
    tl_loss_reduction reduction;
    tl_tensor *weight; /* TL_NONE, or [classes] */
} class_loss;

static tl_status prepare(class_loss *loss, tl_tensor *input, tl_tensor *target, tl_tensor *weight,
                         const tl_class_loss_options *options)
{
    static const tl_class_loss_options defaults;
    options = options ? options : &defaults;
    if (!TL_PRESENT(input, target) || !weight)
        return tl_failure();
    TL_TRY(tl_check_kind(input, "input", TL_FLOATING));
    if (tl_ndim(input) == 0)
        return tl_fail(TL_ERR_VALUE, "input has no dimensions, but needs one for the classes");
    if (!(options->label_smoothing >= 0 && options->label_smoothing <= 1))
        return tl_fail(TL_ERR_ARGUMENT, "got label_smoothing=%g, but needs 0 to 1",
                       options->label_smoothing);

    loss->dim = tl_ndim(input) > 1;
    loss->classes = tl_size(input, loss->dim);
    loss->ignore_index = tl_int_or(options->ignore_index, USUAL_IGNORE_INDEX);
    loss->smoothing = options->label_smoothing;
    loss->weight = weight;
    if (weight != TL_NONE && (tl_ndim(weight) != 1 || weight->numel != loss->classes))
        return tl_fail(TL_ERR_SHAPE,
                       "got weight %s, but input %s needs one for each of its %" PRId64 " classes",
                       tl_shape_string(weight).text, tl_shape_string(input).text, loss->classes);
    TL_TRY(tl_check_same_dtype(input, weight, "weight"));
    return tl_parse_reduction(options->reduction, &loss->reduction);
}

static tl_status check_classes(const class_loss *loss, tl_tensor *input, tl_tensor *target)
{
    if (target->dtype != TL_I64 && target->dtype != TL_U8)
        return tl_fail(TL_ERR_DTYPE,
                       "target %s is %s, but the classes for input %s must be int64 or uint8",
                       tl_shape_string(target).text, tl_dtype_name(target->dtype),
                       tl_shape_string(input).text);
    tl_dims needed = {0};
    for (int d = 0; d < tl_ndim(input); d++)
        if (d != loss->dim)
            needed.values[needed.count++] = tl_size(input, d);
    bool is_one_for_one = needed.count == 0 && tl_ndim(target) == 1 && target->numel == 1;
    if (loss->classes == 0 && target->numel > 0)
        return tl_fail(TL_ERR_INDEX, "input %s has no classes for target %s to choose from",
                       tl_shape_string(input).text, tl_shape_string(target).text);
    if (is_one_for_one || tl_ints_equal(tl_shape_of(target), tl_dims_ints(&needed)))
        return TL_OK;
    /* As in PyTorch, a wrong batch size is a ValueError, and any other mismatch a RuntimeError. */
    bool is_other_batch =
        needed.count > 0 && (tl_ndim(target) == 0 || tl_size(target, 0) != needed.values[0]);
    return tl_fail(is_other_batch ? TL_ERR_VALUE : TL_ERR_SHAPE,
                   "got target %s, but input %s needs classes of shape %s",
                   tl_shape_string(target).text, tl_shape_string(input).text,
                   tl_ints_string(tl_dims_ints(&needed)).text);
}

/* The weights, shaped to broadcast along the classes of `scores`. */
static tl_tensor *class_weights(const class_loss *loss, tl_tensor *scores)
{
    tl_tensor *weight = loss->weight;
    for (int d = loss->dim + 1; d < tl_ndim(scores) && weight != TL_NONE; d++)
        weight = tl_unsqueeze(weight, -1);
    return weight;
}

/* A class of weight 0 contributes 0, even if its log-probability is -Inf. */
static tl_tensor *weighted_scores(tl_tensor *scores, tl_tensor *weights)
{
    return weights == TL_NONE ? scores : tl_mul_logarithm(weights, scores);
}

static tl_tensor *weighted_sum(const class_loss *loss, tl_tensor *scores)
{
    return tl_sum_along(weighted_scores(scores, class_weights(loss, scores)), loss->dim);
}

/* If a class out of range made the gather fail, says so in terms of the target. */
static tl_tensor *refuse_classes(const class_loss *loss, tl_tensor *classes)
{
    int64_t lowest, highest;
    if (tl_read(tl_amin(classes, TL_NO_INTS, false), TL_I64, &lowest, 1) ||
        tl_read(tl_amax(classes, TL_NO_INTS, false), TL_I64, &highest, 1))
        return NULL;
    if (lowest >= 0 && highest < loss->classes)
        return NULL;
    return tl_fail_null(TL_ERR_INDEX, TL_BAD_CLASS_FORMAT,
                        (long long)(lowest < 0 ? lowest : highest), (long long)loss->classes,
                        (long long)loss->ignore_index);
}

/* The loss is linear in the scores, and its gradient in the incoming one, so each of these two is
 * the derivative of the other. */
enum { SAVED_CLASSES, SAVED_WEIGHT, SAVED_TOTAL, SAVED_COUNT };

static tl_tensor *nll(tl_tensor *scores, tl_tensor *classes, tl_tensor *weight, bool averages,
                      const tl_nll_params *params);

static tl_tensor *nll_grad_grad(const tl_backward_context *ctx, int input)
{
    return nll(ctx->grad, ctx->saved[SAVED_CLASSES], ctx->saved[SAVED_WEIGHT],
               ctx->saved[SAVED_TOTAL] != TL_NONE, ctx->args);
}

static tl_tensor *nll_grad(const tl_backward_context *ctx, int input)
{
    static const tl_derivative derivative = {"NllLossBackwardBackward0", nll_grad_grad};
    const tl_nll_params *params = ctx->args;
    tl_tensor *const *saved = ctx->saved, *result = tl_input_zeros(ctx, input);
    if (!result ||
        tl_launch_named(
            TL_KERNEL_NLL_GRAD, result->dtype,
            TL_TENSORS([TL_NLL_GRAD_DSCORES] = result, [TL_NLL_GRAD_CLASSES] = saved[SAVED_CLASSES],
                       [TL_NLL_GRAD_WEIGHT] = saved[SAVED_WEIGHT], [TL_NLL_GRAD_DLOSS] = ctx->grad,
                       [TL_NLL_GRAD_TOTAL] = saved[SAVED_TOTAL]),
            params))
        return NULL;
    return tl_record(
        result, &(tl_node_spec){
                    &derivative, TL_TENSORS(ctx->grad), {saved, SAVED_COUNT}, TL_ARGS(*params)});
}

static tl_tensor *nll(tl_tensor *scores, tl_tensor *classes, tl_tensor *weight, bool averages,
                      const tl_nll_params *params)
{
    static const tl_derivative derivative = {"NllLossBackward0", nll_grad};
    tl_tensor *result = tl_new_on_device_of(scores, scores->dtype,
                                            params->sums ? TL_NO_INTS : tl_shape_of(classes));
    tl_tensor *total = averages ? tl_new_on_device_of(scores, TL_F64, TL_NO_INTS) : TL_NONE;
    if (!TL_PRESENT(result) || !total ||
        tl_launch_named(
            TL_KERNEL_NLL, scores->dtype,
            TL_TENSORS([TL_NLL_LOSS] = result, [TL_NLL_TOTAL] = total, [TL_NLL_CLASSES] = classes,
                       [TL_NLL_WEIGHT] = weight, [TL_NLL_SCORES] = scores),
            params))
        return NULL;
    return tl_record(result, &(tl_node_spec){&derivative, TL_TENSORS(scores),
                                             TL_TENSORS(classes, weight, total), TL_ARGS(*params)});
}

/* The loss for these log-probabilities, of which `counts` marks those that are not ignored. */
static tl_tensor *reduce_gains(const class_loss *loss, tl_tensor *gains, tl_tensor *counts,
                               tl_tensor *weights)
{
    tl_tensor *losses = tl_where(counts, tl_neg(gains), tl_integer(0));
    if (loss->reduction != TL_MEAN_OF_LOSSES)
        return tl_reduce_losses(losses, loss->reduction);
    return tl_div(tl_sum(losses), tl_sum(tl_weighted(counts, weights)));
}

static tl_tensor *nll_by_formula(const class_loss *loss, tl_tensor *log_chances, tl_tensor *target)
{
    tl_tensor *counts = tl_ne(target, tl_integer(loss->ignore_index)), *zero = tl_integer(0);
    tl_tensor *classes = tl_where(counts, target, zero);
    tl_tensor *index = tl_unsqueeze(classes, loss->dim);
    if (!index)
        return NULL;
    tl_tensor *picked = tl_gather(log_chances, loss->dim, index);
    if (!picked)
        return refuse_classes(loss, classes);

    tl_tensor *weights = loss->weight;
    if (weights != TL_NONE)
        weights = tl_reshape_as(
            tl_index_select(tl_widen(weights), 0, tl_reshape(classes, TL_INTS(-1))), classes);
    tl_tensor *gains = weighted_scores(tl_squeeze(picked, TL_INTS(loss->dim)), weights);
    if (loss->smoothing == 0)
        return reduce_gains(loss, gains, counts, weights);
    gains = tl_mul_logarithm(tl_number(1 - loss->smoothing), gains);
    tl_tensor *spread =
        tl_mul_number(weighted_sum(loss, log_chances), loss->smoothing / (double)loss->classes);
    return tl_add(reduce_gains(loss, gains, counts, weights),
                  reduce_gains(loss, spread, counts, weights));
}

static tl_tensor *against_classes(const class_loss *loss, tl_tensor *log_chances, tl_tensor *target)
{
    target = loss->dim == 0 ? tl_reshape(target, TL_NO_INTS) : target;
    if (!TL_PRESENT(log_chances, target))
        return NULL;
    if (loss->smoothing > 0 || target->numel == 0 || tl_would_record(TL_TENSORS(loss->weight)))
        return nll_by_formula(loss, log_chances, tl_cast(target, TL_I64));
    tl_nll_params params = {loss->dim, loss->ignore_index, loss->reduction != TL_EACH_LOSS};
    return nll(log_chances, target, tl_widen(loss->weight), loss->reduction == TL_MEAN_OF_LOSSES,
               &params);
}

static tl_tensor *against_probabilities(const class_loss *loss, tl_tensor *log_chances,
                                        tl_tensor *target)
{
    if (loss->smoothing > 0)
        target = tl_add(tl_mul(target, tl_number(1 - loss->smoothing)),
                        tl_number(loss->smoothing / (double)loss->classes));
    return tl_reduce_losses(tl_neg(weighted_sum(loss, tl_mul_logarithm(target, log_chances))),
                            loss->reduction);
}

tl_tensor *tl_cross_entropy(tl_tensor *input, tl_tensor *target, tl_tensor *weight,
                            const tl_class_loss_options *options)
{
    TL_OPERATOR("cross_entropy");
    TL_AUTOCAST(&input, &target, &weight);
    class_loss loss = {0};
    if (prepare(&loss, input, target, weight, options))
        return NULL;
    bool has_probabilities =
        tl_is_floating(target->dtype) && tl_ints_equal(tl_shape_of(input), tl_shape_of(target));
    if (has_probabilities && loss.ignore_index >= 0)
        return tl_fail_null(TL_ERR_ARGUMENT,
                            "got ignore_index=%" PRId64
                            ", but a target of probabilities has no classes to ignore",
                            loss.ignore_index);
    if (!has_probabilities && check_classes(&loss, input, target))
        return NULL;

    tl_tensor *log_chances = tl_log_softmax(tl_widen(input), loss.dim, TL_DTYPE_AUTO);
    tl_tensor *result = has_probabilities
                            ? against_probabilities(&loss, log_chances, tl_widen(target))
                            : against_classes(&loss, log_chances, target);
    return TL_RESULT(tl_cast(result, tl_promote_types(input->dtype, target->dtype)));
}

tl_tensor *tl_nll_loss(tl_tensor *input, tl_tensor *target, tl_tensor *weight,
                       const tl_class_loss_options *options)
{
    TL_OPERATOR("nll_loss");
    TL_AUTOCAST(&input, &weight);
    class_loss loss = {0};
    if (prepare(&loss, input, target, weight, options) || check_classes(&loss, input, target))
        return NULL;
    if (loss.smoothing != 0)
        return tl_fail_null(TL_ERR_ARGUMENT,
                            "got label_smoothing=%g, which only cross_entropy takes",
                            loss.smoothing);
    return TL_RESULT(tl_cast(against_classes(&loss, tl_widen(input), target), input->dtype));
}
