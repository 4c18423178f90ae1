/* The normal distribution function and its relatives, accurate far into the tails. */
#include "ops/common/formula.h"
#include "ops/special/special.h"

static tl_tensor *erfcx_grad(const tl_backward_context *ctx, int input)
{
    tl_tensor *product = tl_mul(ctx->saved[TL_SAVED_X], ctx->saved[TL_SAVED_OUTPUT]);
    return tl_mul(ctx->grad, tl_sub(tl_mul_number(product, 2), tl_number(M_2_SQRTPI)));
}

tl_tensor *tl_erfcx(tl_tensor *input)
{
    TL_OPERATOR("erfcx");
    static const tl_derivative derivative = {"SpecialErfcxBackward0", erfcx_grad};
    tl_tensors operands = TL_TENSORS(input);
    tl_tensor *values = tl_special((tl_special_params){TL_SPECIAL_ERFCX}, &derivative, operands);
    return TL_RESULT(tl_rounded_for(values, operands));
}

tl_tensor *tl_ndtr(tl_tensor *input)
{
    TL_OPERATOR("ndtr");
    tl_tensor *twice = tl_erfc(tl_mul_number(tl_cast(input, TL_F64), -M_SQRT1_2));
    /* PyTorch also takes several steps, and so has their strides. */
    return TL_RESULT(
        twice ? tl_cast(tl_mul_number(twice, 0.5), tl_real_result_dtype(TL_TENSORS(input))) : NULL);
}

/* Each branch sees only arguments for which it has a finite gradient. */
tl_tensor *tl_log_ndtr(tl_tensor *input)
{
    TL_OPERATOR("log_ndtr");
    tl_tensor *t = tl_mul_number(tl_cast(input, TL_F64), -M_SQRT1_2), *zero = tl_integer(0);
    tl_tensor *is_low = tl_gt(t, tl_integer(1));
    tl_tensor *low = tl_where(is_low, t, zero), *high = tl_where(is_low, zero, t);
    low = tl_sub(tl_log(tl_mul_number(tl_erfcx(low), 0.5)), tl_square(low));
    high = tl_log1p(tl_mul_number(tl_erfc(tl_neg(high)), -0.5));
    return TL_RESULT(tl_rounded_for(tl_where(is_low, low, high), TL_TENSORS(input)));
}

static tl_tensor *ndtri_grad(const tl_backward_context *ctx, int input)
{
    tl_tensor *growth = tl_exp(tl_mul_number(tl_square(ctx->saved[TL_SAVED_OUTPUT]), 0.5));
    return tl_mul(tl_mul_number(ctx->grad, sqrt(2 * M_PI)), growth);
}

tl_tensor *tl_ndtri(tl_tensor *input)
{
    TL_OPERATOR("ndtri");
    static const tl_derivative derivative = {"SpecialNdtriBackward0", ndtri_grad};
    tl_tensors operands = TL_TENSORS(input);
    tl_tensor *values = tl_special((tl_special_params){TL_SPECIAL_NDTRI}, &derivative, operands);
    return TL_RESULT(tl_rounded_for(values, operands));
}
