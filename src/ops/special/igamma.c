/* The incomplete gamma functions: the two tails of the gamma distribution of shape a, at x. */
#include "ops/common/formula.h"
#include "ops/special/special.h"

static tl_tensor *density(tl_tensor *a, tl_tensor *x);
static tl_tensor *tail(tl_special_function side, int order, tl_tensor *a, tl_tensor *x);

/* The derivative of the density's logarithm in a, of an order from 1. Where x is 0 or infinite, the
 * density vanishes faster than this grows. */
static tl_tensor *log_density_slope(int order, tl_tensor *a, tl_tensor *x)
{
    if (order > 1)
        return tl_neg(tl_polygamma(order - 1, a));
    tl_tensor *is_end = tl_logical_or(tl_eq(x, tl_integer(0)), tl_isinf(x));
    return tl_sub(tl_log(tl_where(is_end, tl_integer(1), x)), tl_digamma(a));
}

static tl_tensor *density_grad(const tl_backward_context *ctx, int input)
{
    tl_tensor *a = ctx->saved[TL_SAVED_X], *x = ctx->saved[TL_SAVED_Y];
    tl_tensor *slope = input == 0 ? log_density_slope(1, a, x)
                                  : tl_sub(tl_div(tl_sub(a, tl_integer(1)), x), tl_integer(1));
    return tl_mul(tl_mul(ctx->grad, density(a, x)), slope);
}

static tl_tensor *density(tl_tensor *a, tl_tensor *x)
{
    static const tl_derivative derivative = {"GammaDensityBackward0", density_grad};
    return tl_special((tl_special_params){TL_SPECIAL_GAMMA_DENSITY}, &derivative, TL_TENSORS(a, x));
}

/* The density's derivative of some order in a, by Leibniz's rule on f' = f (log f)'. */
static tl_tensor *density_derivative(int order, tl_tensor *a, tl_tensor *x)
{
    tl_tensor *derivatives[TL_MAX_TAIL_ORDER + 1] = {density(a, x)}, *slopes[TL_MAX_TAIL_ORDER];
    for (int n = 0; n < order; n++) {
        slopes[n] = log_density_slope(n + 1, a, x);
        tl_tensor *sum = tl_mul(derivatives[n], slopes[0]);
        double choices = 1;
        for (int k = 1; k <= n; k++) {
            choices *= (double)(n + 1 - k) / k;
            sum = tl_add(sum, tl_mul_number(tl_mul(derivatives[n - k], slopes[k]), choices));
        }
        derivatives[n + 1] = sum;
    }
    return derivatives[order];
}

static tl_tensor *tail_grad(const tl_backward_context *ctx, int input)
{
    const tl_special_params *params = ctx->args;
    tl_tensor *a = ctx->saved[TL_SAVED_X], *x = ctx->saved[TL_SAVED_Y];
    if (input == 0)
        return tl_mul(ctx->grad, tail(params->function, params->order + 1, a, x));
    tl_tensor *grad = tl_mul(ctx->grad, density_derivative(params->order, a, x));
    return params->function == TL_SPECIAL_GAMMA_UPPER_TAIL ? tl_neg(grad) : grad;
}

static tl_tensor *tail(tl_special_function side, int order, tl_tensor *a, tl_tensor *x)
{
    static const tl_derivative derivative = {"IgammaBackward0", tail_grad};
    if (order > TL_MAX_TAIL_ORDER)
        return tl_fail_null(TL_ERR_UNSUPPORTED, "derivatives in the shape go up to order %d",
                            TL_MAX_TAIL_ORDER);
    return tl_special((tl_special_params){side, order}, &derivative, TL_TENSORS(a, x));
}

tl_tensor *tl_gamma_quantile_slope(tl_tensor *a, tl_tensor *x)
{
    return tl_div(tail(TL_SPECIAL_GAMMA_UPPER_TAIL, 1, a, x), density(a, x));
}

static tl_tensor *rounded_tail(tl_special_function side, tl_tensor *input, tl_tensor *other)
{
    return tl_rounded_for(tail(side, 0, input, other), TL_TENSORS(input, other));
}

tl_tensor *tl_igamma(tl_tensor *input, tl_tensor *other)
{
    TL_OPERATOR("igamma");
    return TL_RESULT(rounded_tail(TL_SPECIAL_GAMMA_LOWER_TAIL, input, other));
}

tl_tensor *tl_igamma_(tl_tensor *input, tl_tensor *other)
{
    TL_OPERATOR("igamma_");
    return TL_RESULT(tl_overwrite(input, tl_igamma(tl_old_value(input, TL_TENSORS(other)), other)));
}

tl_tensor *tl_igammac(tl_tensor *input, tl_tensor *other)
{
    TL_OPERATOR("igammac");
    return TL_RESULT(rounded_tail(TL_SPECIAL_GAMMA_UPPER_TAIL, input, other));
}

tl_tensor *tl_igammac_(tl_tensor *input, tl_tensor *other)
{
    TL_OPERATOR("igammac_");
    tl_tensor *old = tl_old_value(input, TL_TENSORS(other));
    return TL_RESULT(tl_overwrite(input, tl_igammac(old, other)));
}
