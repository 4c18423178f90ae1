/* Norms, spreads and logsumexp. */
#include "ops/reduction.h"

/* x / |x|, taken as zero at the origin. */
static tl_tensor *norm2_grad(const tl_derivation *d, int input)
{
    tl_tensor *x = d->saved[0], *norm = d->saved[1], *is_zero = tl_eq(norm, tl_number(0));
    tl_tensor *direction = tl_div(x, tl_unreduce(d, tl_where(is_zero, tl_number(1), norm)));
    return tl_mul(direction, tl_unreduce(d, tl_where(is_zero, tl_number(0), d->grad)));
}

static const tl_derivative norm2_derivative = {"LinalgVectorNormBackward0", norm2_grad};

/* x^p for x >= 0, with no gradient through a zero, where the true one may be infinite. */
static tl_tensor *power_of_magnitude(tl_tensor *x, double p)
{
    tl_tensor *is_zero = tl_eq(x, tl_number(0));
    return tl_where(is_zero, tl_number(pow(0, p)),
                    tl_pow(tl_where(is_zero, tl_number(1), x), tl_number(p)));
}

/* In units of the element that counts most, so that no power overflows or vanishes. The result does
 * not depend on the unit, so neither does any derivative. */
static tl_tensor *general_norm(tl_tensor *sizes, double p, tl_ints dim, bool keepdim)
{
    tl_tensor *unit = tl_number(1);
    if (tl_numel(sizes) > 0) {
        tl_tensor *peak = (p > 0 ? tl_amax : tl_amin)(tl_detach(sizes), dim, true);
        unit = tl_where(tl_logical_and(tl_isfinite(peak), peak), peak, unit);
    }
    tl_tensor *total =
        tl_sum_over(power_of_magnitude(tl_div(sizes, unit), p), dim, keepdim, TL_DTYPE_AUTO);
    return tl_mul(power_of_magnitude(total, 1 / p),
                  tl_numel(sizes) > 0 ? tl_reshape_as(unit, total) : unit);
}

tl_tensor *tl_norm(tl_tensor *input, double p, tl_ints dim, bool keepdim)
{
    TL_OPERATOR("norm");
    tl_reduction plan;
    if (tl_plan_reduction(input, dim, keepdim, &plan) || tl_check_kind(input, "input", TL_FLOATING))
        return NULL;
    if (p == 2) {
        tl_tensor *norm = tl_reduce(input, &plan, TL_REDUCE_NORM2, input->dtype);
        return TL_RESULT(tl_record(norm, &(tl_recipe){&norm2_derivative, TL_TENSORS(input),
                                                      TL_TENSORS(input, norm), TL_ARGS(plan)}));
    }
    tl_tensor *sizes = tl_abs(tl_widen(input)), *norm;
    if (plan.count == 0 && (p < 0 || isinf(p)))
        return tl_fail_null(TL_ERR_SHAPE, "input %s has no elements to take the %g-norm of",
                            tl_shape_phrase(input).text, p);
    if (isinf(p))
        norm = p > 0 ? tl_amax(sizes, dim, keepdim) : tl_amin(sizes, dim, keepdim);
    else if (p == 0)
        norm = tl_sum_over(tl_where(tl_isnan(sizes), tl_number(1), tl_sign(sizes)), dim, keepdim,
                           TL_DTYPE_AUTO);
    else if (p == 1)
        norm = tl_sum_over(sizes, dim, keepdim, TL_DTYPE_AUTO);
    else
        norm = general_norm(sizes, p, dim, keepdim);
    return TL_RESULT(tl_cast(norm, input->dtype));
}

tl_tensor *tl_vector_norm(tl_tensor *x, double ord, tl_ints dim, bool keepdim, tl_dtype dtype)
{
    TL_OPERATOR("vector_norm");
    return TL_RESULT(tl_norm(tl_widen_to(x, dtype), ord, dim, keepdim));
}

tl_tensor *tl_dist(tl_tensor *input, tl_tensor *other, double p)
{
    TL_OPERATOR("dist");
    return TL_RESULT(tl_norm(tl_sub(input, other), p, TL_NO_INTS, false));
}

tl_tensor *tl_renorm(tl_tensor *input, double p, int64_t dim, double maxnorm)
{
    TL_OPERATOR("renorm");
    int kept;
    if (!TL_PRESENT(input) || tl_wrap_dim(dim, input->layout.ndim, &kept))
        return NULL;
    if (input->layout.ndim < 2 || !(p > 0) || !(maxnorm >= 0))
        return tl_fail_null(TL_ERR_ARGUMENT,
                            "got input %s, p = %g and maxnorm = %g, but needs two dimensions or "
                            "more, p > 0 and maxnorm >= 0",
                            tl_shape_phrase(input).text, p, maxnorm);
    tl_dims others = {0};
    for (int axis = 0; axis < input->layout.ndim; axis++)
        if (axis != kept)
            others.values[others.count++] = axis;
    tl_tensor *x = tl_widen(input), *norm = tl_norm(x, p, tl_dims_ints(&others), true);
    tl_tensor *limit = tl_number(maxnorm), *shrunk = tl_div(limit, tl_add(norm, tl_number(1e-7)));
    return TL_RESULT(
        tl_cast(tl_mul(x, tl_where(tl_gt(norm, limit), shrunk, tl_number(1))), input->dtype));
}

tl_tensor *tl_renorm_(tl_tensor *input, double p, int64_t dim, double maxnorm)
{
    TL_OPERATOR("renorm_");
    return TL_RESULT(
        tl_overwrite(input, tl_renorm(tl_old_value(input, TL_NO_TENSORS), p, dim, maxnorm)));
}

/* The input less its mean, and in `*freedom` what a sum of its squares is divided by. */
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
static tl_tensor *relative_sizes(tl_tensor *x, tl_tensor *peak)
{
    tl_tensor *is_infinite_peak = tl_logical_and(tl_isinf(peak), tl_eq(x, peak));
    return tl_exp(tl_where(is_infinite_peak, tl_number(0), tl_sub(x, peak)));
}

/* The softmax over the reduced dimensions. */
static tl_tensor *logsumexp_grad(const tl_derivation *d, int input)
{
    tl_tensor *peak = d->saved[1], *sizes = relative_sizes(d->saved[0], peak);
    return tl_mul(sizes, tl_div(tl_unreduce(d, d->grad), tl_sum_to_size(sizes, tl_shape(peak))));
}

static const tl_derivative logsumexp_derivative = {"LogsumexpBackward0", logsumexp_grad};

tl_tensor *tl_logsumexp(tl_tensor *input, tl_ints dim, bool keepdim)
{
    TL_OPERATOR("logsumexp");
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
    tl_recipe recipe = {&logsumexp_derivative, TL_TENSORS(x), TL_TENSORS(x, peak), TL_ARGS(plan)};
    return TL_RESULT(tl_cast(tl_record(result, &recipe), dtype));
}
