/* Losses that ask one score or distance to beat another by a margin. */
#include "ops/loss/loss.h"

/* max(0, margin - lead). */
static tl_tensor *hinge(tl_tensor *lead, double margin)
{
    return tl_clamp_below(tl_sub(tl_number(margin), lead), 0);
}

static tl_status check_same_ndim(const char *roles, tl_tensor *a, tl_tensor *b, tl_tensor *c)
{
    if (!TL_PRESENT(a, b, c))
        return tl_failure();
    if (tl_ndim(a) == tl_ndim(b) && tl_ndim(a) == tl_ndim(c))
        return TL_OK;
    return tl_fail(TL_ERR_SHAPE, "%s are %s, %s and %s, but need one number of dimensions", roles,
                   tl_shape_string(a).text, tl_shape_string(b).text, tl_shape_string(c).text);
}

tl_tensor *tl_margin_ranking_loss(tl_tensor *input1, tl_tensor *input2, tl_tensor *target,
                                  double margin, const char *reduction)
{
    TL_OPERATOR("margin_ranking_loss");
    TL_AUTOCAST(&input1, &input2, &target);
    if (check_same_ndim("input1, input2 and target", input1, input2, target))
        return NULL;
    tl_dtype dtype = tl_real_result_dtype(TL_TENSORS(input1, input2, target));
    tl_tensor *lead =
        tl_sub(tl_to_compute_dtype(dtype, input1), tl_to_compute_dtype(dtype, input2));
    return TL_RESULT(
        tl_finish_loss(hinge(tl_mul(lead, tl_as_if_copied(target)), margin), reduction, dtype));
}

/* `alike` where `counts_alike` is true, plus `unlike` where `counts_unlike` is. */
static tl_tensor *by_label(tl_tensor *counts_alike, tl_tensor *alike, tl_tensor *counts_unlike,
                           tl_tensor *unlike)
{
    return tl_add(tl_where(counts_alike, alike, tl_number(0)),
                  tl_where(counts_unlike, unlike, tl_number(0)));
}

tl_tensor *tl_hinge_embedding_loss(tl_tensor *input, tl_tensor *target, double margin,
                                   const char *reduction)
{
    TL_OPERATOR("hinge_embedding_loss");
    TL_AUTOCAST(&input, &target);
    if (!TL_PRESENT(input, target))
        return NULL;
    tl_dtype dtype = tl_real_result_dtype(TL_TENSORS(input));
    tl_tensor *x = tl_to_compute_dtype(dtype, input);
    tl_tensor *losses =
        by_label(tl_ne(target, tl_integer(-1)), x, tl_ne(target, tl_integer(1)), hinge(x, margin));
    return TL_RESULT(tl_finish_loss(losses, reduction, dtype));
}

/* Each row divided by its norm, with PyTorch's epsilon. */
static tl_tensor *unit_rows(tl_tensor *x)
{
    tl_tensor *lengths = tl_norm(x, 2, TL_INTS(-1), true);
    return tl_div(x, tl_hypot(lengths, tl_full_like(lengths, tl_number(1e-6), NULL)));
}

tl_tensor *tl_cosine_embedding_loss(tl_tensor *input1, tl_tensor *input2, tl_tensor *target,
                                    double margin, const char *reduction)
{
    TL_OPERATOR("cosine_embedding_loss");
    TL_AUTOCAST(&input1, &input2, &target);
    if (!TL_PRESENT(input1, input2, target))
        return NULL;
    int ndim = tl_ndim(target) + 1;
    if (ndim > 2 || tl_ndim(input1) != ndim || tl_ndim(input2) != ndim)
        return tl_fail_null(TL_ERR_SHAPE,
                            "got inputs %s and %s and target %s, but needs two of [batch, "
                            "features] and [batch], or all without the batch",
                            tl_shape_string(input1).text, tl_shape_string(input2).text,
                            tl_shape_string(target).text);
    tl_dtype dtype = tl_real_result_dtype(TL_TENSORS(input1, input2));
    tl_tensor *a = tl_to_compute_dtype(dtype, input1), *b = tl_to_compute_dtype(dtype, input2);
    tl_tensor *cosine = tl_sum_along(tl_mul(unit_rows(a), unit_rows(b)), -1);
    tl_tensor *losses = by_label(tl_eq(target, tl_integer(1)), tl_sub(tl_number(1), cosine),
                                 tl_eq(target, tl_integer(-1)), hinge(tl_neg(cosine), -margin));
    return TL_RESULT(tl_finish_loss(losses, reduction, dtype));
}

tl_tensor *tl_triplet_margin_loss(tl_tensor *anchor, tl_tensor *positive, tl_tensor *negative,
                                  const tl_triplet_options *options)
{
    TL_OPERATOR("triplet_margin_loss");
    TL_AUTOCAST(&anchor, &positive, &negative);
    static const tl_triplet_options defaults;
    options = options ? options : &defaults;
    double margin = tl_real_or(options->margin, 1), p = tl_real_or(options->p, 2),
           eps = tl_real_or(options->eps, 1e-6);
    if (!(margin > 0))
        return tl_fail_null(TL_ERR_VALUE, "margin is %g, but must be more than 0", margin);
    if (check_same_ndim("anchor, positive and negative", anchor, positive, negative))
        return NULL;
    tl_dtype dtype = tl_real_result_dtype(TL_TENSORS(anchor, positive, negative));
    tl_tensor *a = tl_to_compute_dtype(dtype, anchor), *like = tl_to_compute_dtype(dtype, positive),
              *unlike = tl_to_compute_dtype(dtype, negative);
    tl_tensor *far = tl_pairwise_distance(a, unlike, p, eps, false);
    if (options->swap)
        far = tl_minimum(far, tl_pairwise_distance(like, unlike, p, eps, false));
    tl_tensor *lead = tl_sub(far, tl_pairwise_distance(a, like, p, eps, false));
    return TL_RESULT(tl_finish_loss(hinge(lead, margin), options->reduction, dtype));
}

/* The scores as [batch, classes]. Checks that the target's classes are in range, starting from
 * `first`. */
static tl_tensor *score_rows(tl_tensor *input, tl_tensor *target, int first, const char *reduction)
{
    tl_loss_reduction parsed;
    if (!TL_PRESENT(input, target) || tl_parse_reduction(reduction, &parsed) ||
        tl_check_kind(input, "input", TL_FLOATING) || tl_check_kind(target, "target", TL_INTEGER))
        return NULL;
    int64_t classes = tl_ndim(input) ? tl_size(input, -1) : 1;
    if (tl_ndim(input) > 2 || classes == 0)
        return tl_fail_null(TL_ERR_SHAPE,
                            "got input %s, but needs [batch, classes] or [classes], with a class",
                            tl_shape_string(input).text);
    double lowest, highest;
    if (tl_read_range_to_check(target, &lowest, &highest))
        return NULL;
    if (lowest < first || highest >= (double)classes)
        return tl_fail_null(TL_ERR_ARGUMENT, "target holds %.0f, but must be from %d to %" PRId64,
                            lowest < first ? lowest : highest, first, classes - 1);
    return tl_reshape(tl_widen(input), TL_INTS(input->numel / classes, classes));
}

tl_tensor *tl_multi_margin_loss(tl_tensor *input, tl_tensor *target, tl_tensor *weight, int64_t p,
                                double margin, const char *reduction)
{
    TL_OPERATOR("multi_margin_loss");
    TL_AUTOCAST(&input, &weight);
    if (p != 1 && p != 2)
        return tl_fail_null(TL_ERR_VALUE, "p is %" PRId64 ", but must be 1 or 2", p);
    if (tl_exists(weight) && tl_ndim(weight) != 1)
        return tl_fail_null(TL_ERR_VALUE, "weight %s must be a vector",
                            tl_shape_string(weight).text);
    tl_tensor *x = score_rows(input, target, 0, reduction);
    if (!x || tl_check_same_dtype(input, weight, "weight"))
        return NULL;
    int64_t batch = tl_size(x, 0), classes = tl_size(x, 1);
    if (tl_ndim(target) > 1 || target->numel != batch)
        return tl_fail_null(TL_ERR_SHAPE, "got target %s, but input %s needs [%" PRId64 "]",
                            tl_shape_string(target).text, tl_shape_string(input).text, batch);
    if (weight != TL_NONE && !tl_ints_equal(tl_shape_of(weight), TL_INTS(classes)))
        return tl_fail_null(TL_ERR_SHAPE, "got weight %s, but input %s needs [%" PRId64 "]",
                            tl_shape_string(weight).text, tl_shape_string(input).text, classes);

    tl_tensor *right = tl_reshape(tl_cast(target, TL_I64), TL_INTS(batch, 1));
    tl_tensor *gaps = tl_relu(tl_add(tl_sub(x, tl_gather(x, 1, right)), tl_number(margin)));
    gaps = tl_scatter(gaps, 1, right, tl_number(0));
    tl_tensor *weights =
        weight == TL_NONE ? weight : tl_index_select(tl_widen(weight), 0, tl_select(right, 1, 0));
    tl_tensor *losses =
        tl_mean_over(p == 2 ? tl_square(gaps) : gaps, TL_INTS(1), false, TL_DTYPE_AUTO);
    losses = tl_reshape_result(tl_weighted(losses, weights), tl_shape_of(target));
    tl_tensor *loss = tl_finish_loss(losses, reduction, input->dtype);
    if (!tl_requires_grad(loss) || tl_requires_grad(weight))
        return TL_RESULT(loss);

    static const tl_derivative derivative = {"MultiMarginLossBackward0", tl_slopes_grad};
    tl_tensor *slopes = tl_mul_number(p == 2 ? gaps : tl_sign(gaps), (double)p / (double)classes);
    slopes = tl_scatter(slopes, 1, right, tl_neg(tl_unsqueeze(tl_sum_along(slopes, 1), 1)));
    slopes = weight == TL_NONE ? slopes : tl_mul(slopes, tl_unsqueeze(weights, 1));
    return TL_RESULT(
        tl_record_slopes(&derivative, loss, input, tl_reshape_as(slopes, input), reduction, batch));
}

tl_tensor *tl_multilabel_margin_loss(tl_tensor *input, tl_tensor *target, const char *reduction)
{
    TL_OPERATOR("multilabel_margin_loss");
    TL_AUTOCAST(&input);
    tl_tensor *x = score_rows(input, target, -1, reduction), *zero = tl_integer(0);
    if (!x)
        return NULL;
    bool are_single = tl_ndim(input) <= 1 && tl_ndim(target) <= 1 && input->numel == target->numel;
    if (!are_single && !tl_ints_equal(tl_shape_of(input), tl_shape_of(target)))
        return tl_fail_null(TL_ERR_SHAPE, "got target %s, but needs the shape of input %s",
                            tl_shape_string(target).text, tl_shape_string(input).text);

    tl_tensor *lists = tl_reshape_as(tl_cast(target, TL_I64), x);
    tl_tensor *is_listed = tl_eq(tl_cumsum(tl_lt(lists, zero), 1, TL_DTYPE_AUTO), zero);
    double shortest, longest = (double)tl_size(x, 1);
    if (!tl_is_meta(x) && tl_read_range(tl_sum_along(is_listed, 1), &shortest, &longest))
        return NULL;
    is_listed = tl_narrow(is_listed, 1, 0, (int64_t)longest);
    tl_tensor *right = tl_where(is_listed, tl_narrow(lists, 1, 0, (int64_t)longest), zero);
    tl_tensor *mentions =
        tl_scatter_add_(tl_zeros_like(lists, NULL), 1, right, tl_cast(is_listed, TL_I64));

    /* [batch, right classes, all classes] */
    tl_tensor *leads = tl_sub(tl_unsqueeze(tl_gather(x, 1, right), 2), tl_unsqueeze(x, 1));
    tl_tensor *counts =
        tl_logical_and(tl_unsqueeze(is_listed, 2), tl_unsqueeze(tl_eq(mentions, zero), 1));
    tl_tensor *gaps = tl_where(counts, tl_relu(tl_sub(tl_number(1), leads)), zero);
    tl_tensor *losses = tl_mean_over(tl_sum_along(gaps, 1), TL_INTS(1), false, TL_DTYPE_AUTO);
    losses = tl_reshape_result(losses, (tl_ints){input->layout.shape, tl_ndim(input) == 2});
    tl_tensor *loss = tl_finish_loss(losses, reduction, input->dtype);
    if (!tl_requires_grad(loss))
        return TL_RESULT(loss);

    static const tl_derivative derivative = {"MultilabelMarginLossBackward0", tl_slopes_grad};
    tl_tensor *active = tl_mul_number(tl_sign(gaps), 1 / (double)tl_size(x, 1));
    tl_tensor *slopes =
        tl_scatter_add(tl_sum_along(active, 1), 1, right, tl_neg(tl_sum_along(active, 2)));
    return TL_RESULT(tl_record_slopes(&derivative, loss, input, tl_reshape_as(slopes, input),
                                      reduction, tl_size(x, 0)));
}
