/* Variance, standard deviation and logsumexp. */
#include "ops/reduce/reduction.h"

/* The input minus its mean, and in `*freedom` the degrees of freedom. */
static tl_tensor *deviations(tl_tensor *input, tl_ints dim, double correction, double *freedom)
{
    tl_reduction plan;
    *freedom = 0;
    if (tl_plan_reduction(input, dim, true, &plan) || tl_check_kind(input, "input", TL_FLOATING))
        return NULL;
    *freedom = fmax((double)plan.count - correction, 0);
    tl_tensor *x = tl_widen(input);
    return tl_sub(x, tl_mean_over(x, dim, true, TL_DTYPE_AUTO));
}

tl_tensor *tl_var(tl_tensor *input, tl_ints dim, double correction, bool keepdim)
{
    TL_OPERATOR("var");
    double freedom;
    tl_tensor *squares = tl_square(deviations(input, dim, correction, &freedom));
    tl_tensor *variance =
        tl_div(tl_sum_over(squares, dim, keepdim, TL_DTYPE_AUTO), tl_number(freedom));
    return TL_RESULT(tl_cast(variance, tl_dtype_of(input)));
}

tl_tensor *tl_std(tl_tensor *input, tl_ints dim, double correction, bool keepdim)
{
    TL_OPERATOR("std");
    double freedom;
    tl_tensor *norm = tl_norm(deviations(input, dim, correction, &freedom), 2, dim, keepdim);
    return TL_RESULT(tl_cast(tl_div(norm, tl_number(sqrt(freedom))), tl_dtype_of(input)));
}

/* exp(x - peak). The result does not depend on the shift, so neither does any derivative. Elements
 * that equal an infinite peak count as 1. */
static tl_tensor *shifted_exp(tl_tensor *x, tl_tensor *peak)
{
    tl_tensor *is_infinite_peak = tl_logical_and(tl_isinf(peak), tl_eq(x, peak));
    return tl_exp(tl_where(is_infinite_peak, tl_number(0), tl_sub(x, peak)));
}

/* The softmax over the reduced dimensions. */
static tl_tensor *logsumexp_grad(const tl_backward_context *ctx, int input)
{
    tl_tensor *peak = ctx->saved[1], *sizes = shifted_exp(ctx->saved[0], peak);
    return tl_mul(sizes,
                  tl_div(tl_unreduce(ctx, ctx->grad), tl_sum_to_size(sizes, tl_shape(peak))));
}

static const tl_derivative logsumexp_derivative = {"LogsumexpBackward0", logsumexp_grad};

tl_tensor *tl_logsumexp(tl_tensor *input, tl_ints dim, bool keepdim)
{
    TL_OPERATOR("logsumexp");
    TL_AUTOCAST(&input);
    tl_reduction plan;
    if (tl_plan_reduction(input, dim, keepdim, &plan))
        return NULL;
    tl_dtype dtype = tl_is_floating(input->dtype) ? input->dtype : tl_default_dtype();
    tl_tensor *x = tl_cast(input, tl_compute_dtype(dtype));
    if (input->numel == 0)
        return TL_RESULT(tl_cast(tl_log(tl_sum_over(x, dim, keepdim, TL_DTYPE_AUTO)), dtype));
    tl_tensor *values = tl_detach(x), *peak = tl_amax(values, dim, true);
    tl_tensor *shift = tl_where(tl_isfinite(peak), peak, tl_number(0));
    tl_tensor *total = tl_sum_over(tl_exp(tl_sub(values, shift)), dim, keepdim, TL_DTYPE_AUTO);
    tl_tensor *result = tl_add(tl_log(total), tl_reshape_as(shift, total));
    tl_node_spec spec = {&logsumexp_derivative, TL_TENSORS(x), TL_TENSORS(x, peak), TL_ARGS(plan)};
    return TL_RESULT(tl_cast(tl_record(result, &spec), dtype));
}
