/* Functions from probability and information theory. */
#include "ops/common/elementwise.h"
#include "ops/common/result_layout.h"

static tl_tensor *erf_grad(const tl_backward_context *ctx, int input)
{
    return tl_mul(tl_mul(ctx->grad, tl_number(M_2_SQRTPI)),
                  tl_exp(tl_neg(tl_square(ctx->saved[TL_SAVED_X]))));
}

static const tl_elementwise_op erf_op = {
    .derivative = {"ErfBackward0", erf_grad},
    .function = TL_MAP_ERF,
    .gives = TL_GIVES_REAL,
    .uses = {TL_USES_X},
};

tl_tensor *tl_erf(tl_tensor *input)
{
    TL_OPERATOR("erf");
    return TL_RESULT(tl_unary(&erf_op, input));
}

tl_tensor *tl_erf_(tl_tensor *input)
{
    TL_OPERATOR("erf_");
    return TL_RESULT(tl_unary_in_place(&erf_op, input));
}

static tl_tensor *erfc_grad(const tl_backward_context *ctx, int input)
{
    return tl_neg(erf_grad(ctx, input));
}

static const tl_elementwise_op erfc_op = {
    .derivative = {"ErfcBackward0", erfc_grad},
    .function = TL_MAP_ERFC,
    .gives = TL_GIVES_REAL,
    .uses = {TL_USES_X},
};

tl_tensor *tl_erfc(tl_tensor *input)
{
    TL_OPERATOR("erfc");
    return TL_RESULT(tl_unary(&erfc_op, input));
}

tl_tensor *tl_erfc_(tl_tensor *input)
{
    TL_OPERATOR("erfc_");
    return TL_RESULT(tl_unary_in_place(&erfc_op, input));
}

static tl_tensor *erfinv_grad(const tl_backward_context *ctx, int input)
{
    return tl_mul(tl_div(ctx->grad, tl_number(M_2_SQRTPI)),
                  tl_exp(tl_square(tl_erfinv(ctx->saved[TL_SAVED_X]))));
}

static const tl_elementwise_op erfinv_op = {
    .derivative = {"ErfinvBackward0", erfinv_grad},
    .function = TL_MAP_ERFINV,
    .gives = TL_GIVES_REAL,
    .uses = {TL_USES_X},
};

tl_tensor *tl_erfinv(tl_tensor *input)
{
    TL_OPERATOR("erfinv");
    TL_AUTOCAST(&input);
    return TL_RESULT(tl_unary(&erfinv_op, input));
}

tl_tensor *tl_erfinv_(tl_tensor *input)
{
    TL_OPERATOR("erfinv_");
    return TL_RESULT(tl_unary_in_place(&erfinv_op, input));
}

/* Each operand's share of the sum. Equal infinities get half each. */
static tl_tensor *logaddexp_grad(const tl_backward_context *ctx, int input)
{
    tl_tensor *own = ctx->saved[TL_SAVED_X + input], *rival = ctx->saved[TL_SAVED_Y - input];
    rival = tl_cast(rival, tl_result_dtype(TL_TENSORS(own, rival)));
    tl_tensor *is_tie = tl_logical_and(tl_eq(own, rival), tl_isinf(own));
    return tl_mul(ctx->grad, tl_sigmoid(tl_where(is_tie, tl_number(0), tl_sub(own, rival))));
}

static const tl_elementwise_op logaddexp_op = {
    .derivative = {"LogaddexpBackward0", logaddexp_grad},
    .function = TL_MAP_LOGADDEXP,
    .gives = TL_GIVES_REAL,
    .uses = {TL_USES_X | TL_USES_Y, TL_USES_X | TL_USES_Y},
};

tl_tensor *tl_logaddexp(tl_tensor *input, tl_tensor *other)
{
    TL_OPERATOR("logaddexp");
    return TL_RESULT(tl_binary(&logaddexp_op, input, other));
}

tl_tensor *tl_xlogy(tl_operand *input, tl_operand *other)
{
    TL_OPERATOR("xlogy");
    if (!TL_PRESENT(input, other))
        return NULL;
    tl_dtype dtype = tl_real_result_dtype(TL_TENSORS(input, other));
    tl_tensor *x = tl_cast(input, tl_compute_dtype(dtype)),
              *y = tl_cast(other, tl_compute_dtype(dtype));
    tl_tensor *has_no_logarithm = tl_logical_or(tl_le(y, tl_integer(0)), tl_isinf(y));
    tl_tensor *vanishes = tl_logical_and(tl_eq(x, tl_integer(0)), has_no_logarithm);
    tl_tensor *products = tl_mul(x, tl_log(tl_where(vanishes, tl_integer(1), y)));
    return TL_RESULT(tl_laid_out_for(tl_cast(products, dtype), TL_TENSORS(input, other)));
}

tl_tensor *tl_xlogy_(tl_tensor *input, tl_operand *other)
{
    TL_OPERATOR("xlogy_");
    return TL_RESULT(tl_overwrite(input, tl_xlogy(tl_old_value(input, TL_TENSORS(other)), other)));
}

tl_tensor *tl_logit(tl_tensor *input, tl_optional_real eps)
{
    TL_OPERATOR("logit");
    if (!TL_PRESENT(input))
        return NULL;
    /* The two logarithms nearly cancel around 0.5, so they are taken in float64. */
    tl_tensor *x = tl_cast(input, TL_F64);
    if (eps.given && !(eps.value < 0)) {
        /* Unlike clamp's, this gradient passes at the bounds, and the lower wins if they cross. */
        tl_tensor *low = tl_number(eps.value), *high = tl_number(1 - eps.value);
        x = tl_where(tl_lt(x, low), low, tl_where(tl_gt(x, high), high, x));
    }
    tl_tensor *odds = tl_sub(tl_log(x), tl_log1p(tl_neg(x)));
    odds = tl_cast(odds, tl_real_result_dtype(TL_TENSORS(input)));
    return TL_RESULT(tl_laid_out_for(odds, TL_TENSORS(input)));
}

tl_tensor *tl_logit_(tl_tensor *input, tl_optional_real eps)
{
    TL_OPERATOR("logit_");
    return TL_RESULT(tl_overwrite(input, tl_logit(tl_old_value(input, TL_NO_TENSORS), eps)));
}
