/* The reduction of losses: mean, sum or none. */
#include "ops/loss/loss.h"
#include "ops/random/random.h"

tl_status tl_parse_reduction(const char *name, tl_loss_reduction *reduction)
{
    static const char *const names[] = {
        [TL_MEAN_OF_LOSSES] = "mean", [TL_SUM_OF_LOSSES] = "sum", [TL_EACH_LOSS] = "none"};
    for (*reduction = TL_MEAN_OF_LOSSES; *reduction <= TL_EACH_LOSS; ++*reduction)
        if (!name || strcmp(name, names[*reduction]) == 0)
            return TL_OK;
    return tl_fail(TL_ERR_VALUE, "got reduction \"%s\", but needs \"mean\", \"sum\" or \"none\"",
                   name);
}

tl_tensor *tl_reduce_losses(tl_tensor *losses, tl_loss_reduction reduction)
{
    return reduction == TL_MEAN_OF_LOSSES  ? tl_mean(losses)
           : reduction == TL_SUM_OF_LOSSES ? tl_sum(losses)
                                           : losses;
}

tl_tensor *tl_finish_loss(tl_tensor *losses, const char *reduction, tl_dtype dtype)
{
    tl_loss_reduction parsed;
    if (!losses || tl_parse_reduction(reduction, &parsed))
        return NULL;
    return tl_cast(tl_reduce_losses(losses, parsed), dtype);
}

double tl_reduction_factor(const char *reduction, int64_t count)
{
    tl_loss_reduction parsed;
    tl_parse_reduction(reduction, &parsed);
    return parsed == TL_MEAN_OF_LOSSES ? 1 / (double)count : 1;
}

tl_tensor *tl_slopes_grad(const tl_backward_context *ctx, int input)
{
    tl_tensor *slopes = ctx->saved[0], *grad = tl_widen(ctx->grad);
    if (tl_ndim(grad) < tl_ndim(slopes))
        grad = tl_unsqueeze(grad, -1);
    return tl_mul(slopes, tl_mul_number(grad, *(const double *)ctx->args));
}

tl_tensor *tl_record_slopes(const tl_derivative *derivative, tl_tensor *loss, tl_tensor *input,
                            tl_tensor *slopes, const char *reduction, int64_t count)
{
    if (!loss)
        return NULL;
    double factor = tl_reduction_factor(reduction, count);
    return tl_record(tl_detach(loss), &(tl_node_spec){derivative, TL_TENSORS(input),
                                                      TL_TENSORS(slopes), TL_ARGS(factor)});
}

tl_tensor *tl_reduce_weighted(tl_tensor *losses, tl_tensor *weight, const char *reduction,
                              bool divides_by_weight)
{
    TL_OPERATOR("reduce_weighted");
    tl_loss_reduction parsed;
    if (!TL_PRESENT(losses, weight) || tl_parse_reduction(reduction, &parsed))
        return NULL;
    if (!tl_ints_equal(tl_shape_of(losses), tl_shape_of(weight)))
        return tl_fail_null(TL_ERR_VALUE, "got weight %s, but the losses need one each, %s",
                            tl_shape_string(weight).text, tl_shape_string(losses).text);
    tl_dtype dtype = tl_real_result_dtype(TL_TENSORS(losses, weight));
    tl_tensor *shares = tl_to_compute_dtype(dtype, weight);
    tl_tensor *products = tl_mul(tl_to_compute_dtype(dtype, losses), shares);
    if (divides_by_weight && parsed == TL_MEAN_OF_LOSSES)
        return TL_RESULT(tl_cast(tl_div(tl_sum(products), tl_sum(shares)), dtype));
    return TL_RESULT(tl_finish_loss(products, reduction, dtype));
}
