/* The exponential linear units: ELU, SELU and CELU. */
#include "ops/activation/activation.h"
#include "ops/common/elementwise.h"
#include "ops/common/formula.h"

static tl_tensor *elu_grad(const tl_backward_context *ctx, int input)
{
    if (!tl_is_recording())
        return tl_fused_grad(ctx, TL_MAP_ELU_GRAD, ctx->saved[TL_SAVED_X]);
    tl_tensor *is_linear = tl_gt(ctx->saved[TL_SAVED_X], tl_number(0));
    tl_tensor *curve = tl_exp(tl_where(is_linear, tl_number(0), ctx->saved[TL_SAVED_X]));
    return tl_where(is_linear, ctx->grad,
                    tl_mul(ctx->grad, tl_mul(curve, tl_number(tl_params_of(ctx)->a))));
}

static const tl_elementwise_op elu_op = {
    .derivative = {"EluBackward0", elu_grad},
    .function = TL_MAP_ELU,
    .refuses = TL_INTEGRAL,
    .uses = {TL_USES_X},
};

tl_tensor *tl_elu(tl_tensor *input, double alpha)
{
    TL_OPERATOR("elu");
    return TL_RESULT(tl_activate(&elu_op, input, alpha, 0, false));
}

tl_tensor *tl_elu_(tl_tensor *input, double alpha)
{
    TL_OPERATOR("elu_");
    return TL_RESULT(tl_activate(&elu_op, input, alpha, 0, true));
}

static double parameter_of(const tl_backward_context *ctx)
{
    return *(const double *)ctx->args;
}

static const double selu_alpha = 1.6732632423543772848, selu_scale = 1.0507009873554804934;

/* The slope of a curve that is linear above zero, and `factor` exp(x / width) below. */
static tl_tensor *exponential_grad(const tl_backward_context *ctx, double factor, double width)
{
    tl_tensor *x = tl_saved_input(ctx), *g = tl_widen(ctx->grad),
              *is_linear = tl_gt(x, tl_number(0));
    tl_tensor *curve = tl_exp(tl_div(tl_where(is_linear, tl_number(0), x), tl_number(width)));
    return tl_where(is_linear, g, tl_mul(g, tl_mul_number(curve, factor)));
}

static tl_tensor *selu(tl_tensor *x, double unused)
{
    return tl_mul_number(tl_elu(x, selu_alpha), selu_scale);
}

static tl_tensor *selu_grad(const tl_backward_context *ctx, int input)
{
    return tl_mul_number(exponential_grad(ctx, selu_alpha, 1), selu_scale);
}

static tl_tensor *apply_selu(tl_tensor *input, bool inplace)
{
    static const tl_activation_formula op = {{"EluBackward0", selu_grad}, selu};
    return tl_check_activation_input(input) ? NULL : tl_apply_activation(&op, input, 0, inplace);
}

tl_tensor *tl_selu(tl_tensor *input)
{
    TL_OPERATOR("selu");
    return TL_RESULT(apply_selu(input, false));
}

tl_tensor *tl_selu_(tl_tensor *input)
{
    TL_OPERATOR("selu_");
    return TL_RESULT(apply_selu(input, true));
}

static tl_tensor *celu(tl_tensor *x, double alpha)
{
    tl_tensor *is_linear = tl_gt(x, tl_number(0));
    tl_tensor *curve = tl_expm1(tl_div(tl_where(is_linear, tl_number(0), x), tl_number(alpha)));
    return tl_where(is_linear, x, tl_mul_number(curve, alpha));
}

static tl_tensor *celu_grad(const tl_backward_context *ctx, int input)
{
    return exponential_grad(ctx, 1, parameter_of(ctx));
}

static tl_tensor *apply_celu(tl_tensor *input, double alpha, bool inplace)
{
    static const tl_activation_formula op = {{"CeluBackward0", celu_grad}, celu};
    if (tl_check_activation_input(input))
        return NULL;
    if (alpha == 0)
        return tl_fail_null(TL_ERR_ARGUMENT, "alpha is 0, but the input is divided by it");
    return tl_apply_activation(&op, input, alpha, inplace);
}

tl_tensor *tl_celu(tl_tensor *input, double alpha)
{
    TL_OPERATOR("celu");
    return TL_RESULT(apply_celu(input, alpha, false));
}

tl_tensor *tl_celu_(tl_tensor *input, double alpha)
{
    TL_OPERATOR("celu_");
    return TL_RESULT(apply_celu(input, alpha, true));
}
