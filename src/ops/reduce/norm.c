/* Vector norms. */
#include "ops/common/result_layout.h"
#include "ops/reduce/reduction.h"

/* x / |x|, taken as zero at the origin. */
static tl_tensor *norm2_grad(const tl_backward_context *ctx, int input)
{
    tl_tensor *x = ctx->saved[0], *norm = ctx->saved[1], *is_zero = tl_eq(norm, tl_number(0));
    tl_tensor *direction = tl_div(x, tl_unreduce(ctx, tl_where(is_zero, tl_number(1), norm)));
    return tl_mul(direction, tl_unreduce(ctx, tl_where(is_zero, tl_number(0), ctx->grad)));
}

static const tl_derivative norm2_derivative = {"LinalgVectorNormBackward0", norm2_grad};

/* x^p for x >= 0, with no gradient through a zero, where the true one may be infinite. */
static tl_tensor *power_of_magnitude(tl_tensor *x, double p)
{
    tl_tensor *is_zero = tl_eq(x, tl_number(0));
    return tl_where(is_zero, tl_number(pow(0, p)),
                    tl_pow(tl_where(is_zero, tl_number(1), x), tl_number(p)));
}

/* Scales by the dominant element, so that no power overflows or underflows. The result does not
 * depend on the scale, so neither does any derivative. */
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
    TL_AUTOCAST(&input);
    tl_reduction plan;
    if (tl_plan_reduction(input, dim, keepdim, &plan) || tl_check_kind(input, "input", TL_FLOATING))
        return NULL;
    if (p == 2) {
        tl_tensor *norm = tl_reduce(input, &plan, TL_REDUCE_NORM2, input->dtype);
        return TL_RESULT(tl_record(norm, &(tl_node_spec){&norm2_derivative, TL_TENSORS(input),
                                                         TL_TENSORS(input, norm), TL_ARGS(plan)}));
    }
    tl_tensor *sizes = tl_abs(tl_widen(input)), *norm;
    if (plan.count == 0 && (p < 0 || isinf(p)))
        return tl_fail_null(TL_ERR_SHAPE, "input %s has no elements to take the %g-norm of",
                            tl_shape_string(input).text, p);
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
    TL_AUTOCAST_RESULT(x, &dtype);
    return TL_RESULT(tl_norm(tl_widen_to(x, dtype), ord, dim, keepdim));
}

tl_tensor *tl_dist(tl_tensor *input, tl_tensor *other, double p)
{
    TL_OPERATOR("dist");
    TL_AUTOCAST(&input, &other);
    return TL_RESULT(tl_norm(tl_sub(input, other), p, TL_NO_INTS, false));
}

tl_tensor *tl_renorm(tl_tensor *input, double p, int64_t dim, double maxnorm)
{
    TL_OPERATOR("renorm");
    TL_AUTOCAST(&input);
    int kept;
    if (!TL_PRESENT(input) || tl_wrap_dim(dim, input->layout.ndim, &kept))
        return NULL;
    if (input->layout.ndim < 2 || !(p > 0) || !(maxnorm >= 0))
        return tl_fail_null(TL_ERR_ARGUMENT,
                            "got input %s, p = %g and maxnorm = %g, but needs two dimensions or "
                            "more, p > 0 and maxnorm >= 0",
                            tl_shape_string(input).text, p, maxnorm);
    tl_dims others = {0};
    for (int axis = 0; axis < input->layout.ndim; axis++)
        if (axis != kept)
            others.values[others.count++] = axis;
    tl_tensor *x = tl_widen(input), *norm = tl_norm(x, p, tl_dims_ints(&others), true);
    tl_tensor *limit = tl_number(maxnorm), *shrunk = tl_div(limit, tl_add(norm, tl_number(1e-7)));
    tl_tensor *y = tl_mul(x, tl_where(tl_gt(norm, limit), shrunk, tl_number(1)));
    return TL_RESULT(tl_in_row_major(tl_cast(y, input->dtype)));
}

tl_tensor *tl_renorm_(tl_tensor *input, double p, int64_t dim, double maxnorm)
{
    TL_OPERATOR("renorm_");
    return TL_RESULT(
        tl_overwrite(input, tl_renorm(tl_old_value(input, TL_NO_TENSORS), p, dim, maxnorm)));
}
