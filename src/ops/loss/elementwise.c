/* Losses that compare input and target element by element. */
#include "ops/common/result_layout.h"
#include "ops/loss/loss.h"
#include "ops/random/random.h"

static tl_tensor *finish(tl_tensor *losses, const char *reduction, tl_tensor *input,
                         tl_tensor *target)
{
    return losses ? tl_finish_loss(losses, reduction, tl_result_dtype(TL_TENSORS(input, target)))
                  : NULL;
}

static tl_status check_difference(tl_tensor *input, tl_tensor *target)
{
    if (!TL_PRESENT(input, target))
        return tl_failure();
    return tl_is_floating(target->dtype) ? TL_OK : tl_check_kind(input, "input", TL_FLOATING);
}

static tl_tensor *absolute_differences(tl_tensor *input, tl_tensor *target)
{
    if (check_difference(input, target))
        return NULL;
    tl_dtype dtype = tl_result_dtype(TL_TENSORS(input, target));
    return tl_abs(tl_sub(tl_to_compute_dtype(dtype, input), tl_to_compute_dtype(dtype, target)));
}

/* A loss of the difference d that is d^2 / 2 up to `bound` and linear beyond, over `divisor`. */
typedef struct {
    double bound, divisor;
} huber_args;

static tl_tensor *huber_loss(tl_tensor *input, tl_tensor *target, huber_args args,
                             const char *reduction)
{
    if (check_difference(input, target))
        return NULL;
    tl_dtype dtype = tl_result_dtype(TL_TENSORS(input, target));
    tl_tensor *losses = tl_map((tl_map_params){TL_MAP_HUBER, args.bound, args.divisor},
                               TL_TENSORS(tl_to_compute_dtype(dtype, tl_detach(input)),
                                          tl_to_compute_dtype(dtype, tl_detach(target))));
    return finish(losses, reduction, input, target);
}

static tl_tensor *huber_grad(const tl_backward_context *ctx, int input)
{
    const huber_args *args = ctx->args;
    tl_tensor *x = tl_to_compute_dtype(ctx->grad->dtype, ctx->saved[input]);
    tl_tensor *y = tl_to_compute_dtype(ctx->grad->dtype, ctx->saved[1 - input]);
    if (!tl_is_recording())
        return tl_map((tl_map_params){TL_MAP_HUBER_GRAD, args->bound, 1 / args->divisor},
                      TL_TENSORS(ctx->grad, x, y));
    tl_tensor *d = tl_sub(x, y);
    d = isinf(args->bound) ? d : tl_clamp(d, tl_number(-args->bound), tl_number(args->bound));
    return tl_addcmul(tl_number(0), d, ctx->grad, 1 / args->divisor);
}

/* Records one node for a result of huber_loss(). */
static tl_tensor *record_huber(const tl_derivative *derivative, tl_tensor *loss, tl_tensor *input,
                               tl_tensor *target, huber_args args, const char *reduction)
{
    tl_tensors both = TL_TENSORS(input, target);
    if (!loss || !tl_would_record(both))
        return loss;
    tl_dims shape = tl_dims_of(tl_shape_of(input));
    tl_broadcast_with(&shape, tl_shape_of(target));
    int64_t count = 1;
    for (int dim = 0; dim < shape.count; dim++)
        count *= shape.values[dim];
    args.divisor /= tl_reduction_factor(reduction, count);
    return tl_record(loss,
                     &(tl_node_spec){derivative, both,
                                     TL_TENSORS(tl_as_if_copied(input), tl_as_if_copied(target)),
                                     TL_ARGS(args)});
}

tl_tensor *tl_mse_loss(tl_tensor *input, tl_tensor *target, const char *reduction)
{
    TL_OPERATOR("mse_loss");
    TL_AUTOCAST(&input, &target);
    static const tl_derivative derivative = {"MseLossBackward0", huber_grad};
    huber_args args = {INFINITY, 0.5};
    tl_tensor *loss =
        tl_laid_out_for(huber_loss(input, target, args, reduction), TL_TENSORS(input, target));
    return TL_RESULT(record_huber(&derivative, loss, input, target, args, reduction));
}

tl_tensor *tl_l1_loss(tl_tensor *input, tl_tensor *target, const char *reduction)
{
    TL_OPERATOR("l1_loss");
    TL_AUTOCAST(&input, &target);
    return TL_RESULT(finish(absolute_differences(input, target), reduction, input, target));
}

tl_tensor *tl_huber_loss(tl_tensor *input, tl_tensor *target, double delta, const char *reduction)
{
    TL_OPERATOR("huber_loss");
    TL_AUTOCAST(&input, &target);
    if (!(delta > 0))
        return tl_fail_null(TL_ERR_ARGUMENT, "got delta=%g, but needs more than 0", delta);
    static const tl_derivative derivative = {"HuberLossBackward0", huber_grad};
    huber_args args = {delta, 1};
    tl_tensor *loss = tl_laid_out_like(huber_loss(input, target, args, reduction), input);
    return TL_RESULT(record_huber(&derivative, loss, input, target, args, reduction));
}

tl_tensor *tl_smooth_l1_loss(tl_tensor *input, tl_tensor *target, double beta,
                             const char *reduction)
{
    TL_OPERATOR("smooth_l1_loss");
    TL_AUTOCAST(&input, &target);
    if (!(beta >= 0))
        return tl_fail_null(TL_ERR_ARGUMENT, "got beta=%g, but needs at least 0", beta);
    static const tl_derivative derivative = {"SmoothL1LossBackward0", huber_grad};
    huber_args args = {beta, beta};
    tl_tensor *loss = beta == 0
                          ? finish(absolute_differences(input, target), reduction, input, target)
                          : huber_loss(input, target, args, reduction);
    loss = tl_laid_out_for(loss, TL_TENSORS(input, target));
    return TL_RESULT(beta == 0 ? loss
                               : record_huber(&derivative, loss, input, target, args, reduction));
}

static tl_status check_weight(tl_tensor *weight, const char *role, tl_tensor *input)
{
    if (weight == TL_NONE || (weight && tl_broadcasts_to(tl_shape_of(weight), tl_shape_of(input))))
        return TL_OK;
    return weight ? tl_fail(TL_ERR_SHAPE, "%s %s does not broadcast to input %s", role,
                            tl_shape_string(weight).text, tl_shape_string(input).text)
                  : tl_failure();
}

static tl_status check_binary(tl_tensor *input, tl_tensor *target, tl_tensor *weight)
{
    if (!TL_PRESENT(input, target))
        return tl_failure();
    if (!tl_ints_equal(tl_shape_of(input), tl_shape_of(target)))
        return tl_fail(TL_ERR_VALUE, "got input %s and target %s, but needs one shape for both",
                       tl_shape_string(input).text, tl_shape_string(target).text);
    TL_TRY(tl_check_kind(input, "input", TL_FLOATING));
    TL_TRY(tl_check_kind(target, "target", TL_FLOATING));
    return check_weight(weight, "weight", input);
}

static tl_tensor *complement(tl_tensor *probability)
{
    return tl_sub(tl_number(1), probability);
}

static tl_tensor *negative_log(tl_tensor *x)
{
    return tl_neg(tl_clamp_below(tl_log(x), -100));
}

static tl_tensor *negative_log_complement(tl_tensor *x)
{
    return tl_neg(tl_clamp_below(tl_log1p(tl_neg(x)), -100));
}

/* The operands of the binary cross-entropies, as their nodes save them. */
enum { INPUT, TARGET, WEIGHT, POS_WEIGHT, OPERANDS };

/* One node for the weighted and reduced loss. As in PyTorch it has edges for the input and the
 * target, and here for the weights too if they need a gradient. */
static tl_tensor *record_entropy(const tl_derivative *derivative, tl_tensor *loss,
                                 tl_tensor *const operands[OPERANDS], const char *reduction)
{
    if (!loss)
        return NULL;
    double factor = tl_reduction_factor(reduction, operands[INPUT]->numel);
    bool learns_weights = tl_would_record(TL_TENSORS(operands[WEIGHT], operands[POS_WEIGHT]));
    return tl_record(loss, &(tl_node_spec){derivative,
                                           {operands, learns_weights ? OPERANDS : WEIGHT},
                                           {operands, OPERANDS},
                                           TL_ARGS(factor)});
}

/* The gradient of each loss, before it is weighted or, for the weight's own gradient, after. */
static tl_tensor *grad_of_entropies(const tl_backward_context *ctx, int input)
{
    tl_tensor *grad = tl_mul_number(tl_widen(ctx->grad), *(const double *)ctx->args);
    return input == WEIGHT ? grad : tl_weighted(grad, ctx->saved[WEIGHT]);
}

/* Differentiating the clamped logarithms would give no gradient for a wrong prediction of exactly 0
 * or 1. */
static tl_tensor *binary_entropy_grad(const tl_backward_context *ctx, int input)
{
    tl_tensor *x = tl_widen(ctx->saved[INPUT]), *t = tl_widen(ctx->saved[TARGET]),
              *grad = grad_of_entropies(ctx, input);
    if (input == WEIGHT)
        return tl_mul(grad, tl_binary_cross_entropy(x, t, TL_NONE, "none"));
    if (input == TARGET)
        return tl_mul(grad, tl_sub(negative_log(x), negative_log_complement(x)));
    return tl_div(tl_mul(tl_sub(x, t), grad), tl_clamp_below(tl_mul(x, complement(x)), 1e-12));
}

static tl_tensor *without_history(tl_tensor *weight)
{
    return weight == TL_NONE ? weight : tl_detach(weight);
}

tl_tensor *tl_binary_cross_entropy(tl_tensor *input, tl_tensor *target, tl_tensor *weight,
                                   const char *reduction)
{
    TL_OPERATOR("binary_cross_entropy");
    TL_AUTOCAST(&input, &target, &weight);
    static const tl_derivative derivative = {"BinaryCrossEntropyBackward0", binary_entropy_grad};
    if (check_binary(input, target, weight) || tl_check_probabilities(input, "input") ||
        tl_check_probabilities(target, "target"))
        return NULL;
    tl_tensor *x = tl_widen(tl_detach(input)), *t = tl_widen(tl_detach(target));
    tl_tensor *losses =
        tl_addcmul(tl_mul(t, negative_log(x)), complement(t), negative_log_complement(x), 1);
    losses = finish(tl_weighted(losses, without_history(weight)), reduction, input, target);
    return TL_RESULT(record_entropy(&derivative, tl_laid_out_like(losses, input),
                                    (tl_tensor *[]){input, target, weight, TL_NONE}, reduction));
}

static tl_tensor *entropy_of_logits(tl_tensor *input, tl_tensor *target, tl_tensor *weight,
                                    tl_tensor *pos_weight, const char *reduction);

static tl_tensor *map_logits(tl_map_function function, tl_tensor *x, tl_tensor *t,
                             tl_tensor *pos_weight)
{
    return tl_map((tl_map_params){function},
                  TL_TENSORS(x, t, pos_weight == TL_NONE ? tl_integer(1) : pos_weight));
}

static tl_tensor *logit_entropy_grad(const tl_backward_context *ctx, int input)
{
    tl_tensor *x = tl_widen(ctx->saved[INPUT]), *t = tl_widen(ctx->saved[TARGET]),
              *pos_weight = ctx->saved[POS_WEIGHT], *grad = grad_of_entropies(ctx, input);
    if (input == WEIGHT)
        return tl_mul(grad, entropy_of_logits(x, t, TL_NONE, pos_weight, "none"));
    if (input == POS_WEIGHT)
        return tl_neg(tl_mul(grad, tl_mul(t, tl_logsigmoid_any_layout(x))));
    if (input == TARGET)
        return tl_mul(grad, tl_sub(tl_logsigmoid_any_layout(tl_neg(x)),
                                   tl_weighted(tl_logsigmoid_any_layout(x), pos_weight)));
    if (!tl_is_recording())
        return tl_mul_(map_logits(TL_MAP_LOGIT_ENTROPY_SLOPE, x, t, pos_weight), grad);
    tl_tensor *slope = tl_mul(tl_sigmoid(x), complement(t));
    return tl_mul(tl_addcmul(slope, tl_weighted(t, pos_weight), tl_sigmoid(tl_neg(x)), -1), grad);
}

static tl_tensor *entropy_of_logits(tl_tensor *input, tl_tensor *target, tl_tensor *weight,
                                    tl_tensor *pos_weight, const char *reduction)
{
    static const tl_derivative derivative = {"BinaryCrossEntropyWithLogitsBackward0",
                                             logit_entropy_grad};
    tl_tensor *x = tl_widen(tl_detach(input)), *t = tl_widen(tl_detach(target));
    tl_tensor *losses = map_logits(TL_MAP_LOGIT_ENTROPY, x, t, pos_weight);
    losses = finish(tl_weighted(losses, without_history(weight)), reduction, input, target);
    return record_entropy(&derivative, losses ? tl_laid_out_like(losses, target) : NULL,
                          (tl_tensor *[]){input, target, weight, pos_weight}, reduction);
}

tl_tensor *tl_binary_cross_entropy_with_logits(tl_tensor *input, tl_tensor *target,
                                               tl_tensor *weight, tl_tensor *pos_weight,
                                               const char *reduction)
{
    TL_OPERATOR("binary_cross_entropy_with_logits");
    TL_AUTOCAST(&input, &target, &weight, &pos_weight);
    if (check_binary(input, target, weight) || check_weight(pos_weight, "pos_weight", input))
        return NULL;
    return TL_RESULT(entropy_of_logits(input, target, weight, pos_weight, reduction));
}

tl_tensor *tl_soft_margin_loss(tl_tensor *input, tl_tensor *target, const char *reduction)
{
    TL_OPERATOR("soft_margin_loss");
    TL_AUTOCAST(&input, &target);
    static const tl_derivative derivative = {"SoftMarginLossBackward0", tl_slopes_grad};
    if (!TL_PRESENT(input, target) || tl_check_kind(input, "input", TL_FLOATING) ||
        check_weight(target, "target", input))
        return NULL;
    tl_tensor *signs = tl_to_compute_dtype(input->dtype, target);
    tl_tensor *agreement = tl_mul(tl_widen(input), signs);
    tl_tensor *loss =
        tl_finish_loss(tl_neg(tl_logsigmoid_any_layout(agreement)), reduction, input->dtype);
    loss = tl_laid_out_for(loss, TL_TENSORS(input));
    if (!tl_requires_grad(loss) || tl_requires_grad(target))
        return TL_RESULT(loss);
    tl_tensor *slopes = tl_mul(tl_sigmoid(tl_neg(agreement)), tl_neg(signs));
    return TL_RESULT(tl_record_slopes(&derivative, loss, input, slopes, reduction, input->numel));
}

tl_tensor *tl_multilabel_soft_margin_loss(tl_tensor *input, tl_tensor *target, tl_tensor *weight,
                                          const char *reduction)
{
    TL_OPERATOR("multilabel_soft_margin_loss");
    TL_AUTOCAST(&input, &target, &weight);
    if (!TL_PRESENT(input, target) || tl_check_kind(input, "input", TL_FLOATING))
        return NULL;
    tl_dtype dtype =
        tl_real_result_dtype(TL_TENSORS(input, target, tl_exists(weight) ? weight : input));
    tl_tensor *losses =
        entropy_of_logits(tl_to_compute_dtype(dtype, input), tl_to_compute_dtype(dtype, target),
                          TL_NONE, TL_NONE, "none");
    losses = tl_mean_over(tl_weighted(losses, weight), TL_INTS(-1), false, TL_DTYPE_AUTO);
    return TL_RESULT(tl_finish_loss(losses, reduction, dtype));
}
