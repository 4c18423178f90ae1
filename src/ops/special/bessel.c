/* Modified Bessel functions of the first kind. */
#include "ops/common/formula.h"
#include "ops/special/special.h"

static tl_tensor *bessel(tl_special_function function, int order, tl_tensor *x);

/* The mean of the neighbouring orders, which unlike I0 - I1 / x has no singularity at zero. */
static tl_tensor *bessel_grad(const tl_backward_context *ctx, int input)
{
    const tl_special_params *params = ctx->args;
    tl_special_function function = params->function;
    tl_tensor *x = ctx->saved[TL_SAVED_X], *slope = bessel(function, params->order + 1, x);
    if (params->order > 0)
        slope = tl_mul_number(tl_add(slope, bessel(function, params->order - 1, x)), 0.5);
    if (function == TL_SPECIAL_SCALED_BESSEL_I)
        slope = tl_sub(slope, tl_mul(tl_sign(x), bessel(function, params->order, x)));
    return tl_mul(ctx->grad, slope);
}

static tl_tensor *bessel(tl_special_function function, int order, tl_tensor *x)
{
    static const tl_derivative derivative = {"BesselBackward0", bessel_grad};
    return tl_special((tl_special_params){function, order}, &derivative, TL_TENSORS(x));
}

tl_tensor *tl_i0(tl_tensor *input)
{
    TL_OPERATOR("i0");
    return TL_RESULT(tl_rounded_for(bessel(TL_SPECIAL_BESSEL_I, 0, input), TL_TENSORS(input)));
}

tl_tensor *tl_i0_(tl_tensor *input)
{
    TL_OPERATOR("i0_");
    return TL_RESULT(tl_overwrite(input, tl_i0(tl_old_value(input, TL_NO_TENSORS))));
}

tl_tensor *tl_i1(tl_tensor *input)
{
    TL_OPERATOR("i1");
    return TL_RESULT(tl_rounded_for(bessel(TL_SPECIAL_BESSEL_I, 1, input), TL_TENSORS(input)));
}

tl_tensor *tl_i0e(tl_tensor *input)
{
    TL_OPERATOR("i0e");
    tl_tensor *values = bessel(TL_SPECIAL_SCALED_BESSEL_I, 0, input);
    return TL_RESULT(tl_rounded_for(values, TL_TENSORS(input)));
}

tl_tensor *tl_i1e(tl_tensor *input)
{
    TL_OPERATOR("i1e");
    tl_tensor *values = bessel(TL_SPECIAL_SCALED_BESSEL_I, 1, input);
    return TL_RESULT(tl_rounded_for(values, TL_TENSORS(input)));
}
