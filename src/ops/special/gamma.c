/* The logarithm of the gamma function, and its derivatives. */
#include "ops/common/formula.h"
#include "ops/common/result_layout.h"
#include "ops/special/special.h"

static tl_tensor *lgamma_grad(const tl_backward_context *ctx, int input)
{
    return tl_mul(ctx->grad, tl_digamma(ctx->saved[TL_SAVED_X]));
}

static const tl_elementwise_op lgamma_op = {
    .derivative = {"LgammaBackward0", lgamma_grad},
    .function = TL_MAP_LGAMMA,
    .gives = TL_GIVES_REAL,
    .uses = {TL_USES_X},
};

tl_tensor *tl_lgamma(tl_tensor *input)
{
    TL_OPERATOR("lgamma");
    return TL_RESULT(tl_unary(&lgamma_op, input));
}

tl_tensor *tl_lgamma_(tl_tensor *input)
{
    TL_OPERATOR("lgamma_");
    return TL_RESULT(tl_unary_in_place(&lgamma_op, input));
}

static tl_tensor *digamma_grad(const tl_backward_context *ctx, int input)
{
    return tl_mul(ctx->grad, tl_zeta(tl_integer(2), ctx->saved[TL_SAVED_X]));
}

static const tl_elementwise_op digamma_op = {
    .derivative = {"DigammaBackward0", digamma_grad},
    .function = TL_MAP_DIGAMMA,
    .gives = TL_GIVES_REAL,
    .uses = {TL_USES_X},
};

tl_tensor *tl_digamma(tl_tensor *input)
{
    TL_OPERATOR("digamma");
    return TL_RESULT(tl_unary(&digamma_op, input));
}

tl_tensor *tl_digamma_(tl_tensor *input)
{
    TL_OPERATOR("digamma_");
    return TL_RESULT(tl_unary_in_place(&digamma_op, input));
}

static tl_tensor *zeta_grad(const tl_backward_context *ctx, int input)
{
    if (input == 0)
        return tl_fail_null(TL_ERR_UNSUPPORTED, "zeta has no derivative for its first argument");
    tl_tensor *s = tl_bool_as_integer(ctx->saved[TL_SAVED_X]), *q = ctx->saved[TL_SAVED_Y];
    return tl_neg(tl_mul(tl_mul(ctx->grad, s), tl_zeta(tl_add(s, tl_number(1)), q)));
}

static const tl_elementwise_op zeta_op = {
    .derivative = {"SpecialZetaBackward0", zeta_grad},
    .function = TL_MAP_ZETA,
    .gives = TL_GIVES_REAL,
    .uses = {0, TL_USES_X | TL_USES_Y},
};

tl_tensor *tl_zeta(tl_operand *input, tl_operand *other)
{
    TL_OPERATOR("zeta");
    return TL_RESULT(tl_binary(&zeta_op, input, other));
}

/* (-1)^(n + 1) n! zeta(n + 1, x). In float32, either factor could overflow where this does not. */
tl_tensor *tl_polygamma(int64_t n, tl_tensor *input)
{
    TL_OPERATOR("polygamma");
    if (!TL_PRESENT(input))
        return NULL;
    if (n < 0)
        return tl_fail_null(TL_ERR_ARGUMENT, "got n=%" PRId64 ", but needs at least 0", n);
    if (n == 0)
        return TL_RESULT(tl_digamma(input));
    double s = (double)n + 1;
    tl_tensor *sums = tl_zeta(tl_number(s), tl_cast(input, TL_F64));
    sums = tl_mul_number(sums, n % 2 ? tgamma(s) : -tgamma(s));
    return TL_RESULT(tl_rounded_for(sums, TL_TENSORS(input)));
}

tl_tensor *tl_polygamma_(tl_tensor *input, int64_t n)
{
    TL_OPERATOR("polygamma_");
    return TL_RESULT(tl_overwrite(input, tl_polygamma(n, tl_old_value(input, TL_NO_TENSORS))));
}

tl_tensor *tl_mvlgamma(tl_tensor *input, int64_t p)
{
    TL_OPERATOR("mvlgamma");
    if (!TL_PRESENT(input) || tl_check_kind(input, "input", TL_NUMERIC))
        return NULL;
    if (p < 1)
        return tl_fail_null(TL_ERR_ARGUMENT, "got p=%" PRId64 ", but needs at least 1", p);
    tl_tensor *steps = tl_mul_number(tl_cast(tl_arange_on_device_of(input, p), TL_F64), 0.5);
    tl_tensor *terms = tl_lgamma(tl_sub(tl_unsqueeze(tl_cast(input, TL_F64), -1), steps));
    double constant = (double)p * (double)(p - 1) * log(M_PI) / 4;
    tl_tensor *sums = tl_add(tl_sum_along(terms, -1), tl_number(constant));
    return TL_RESULT(tl_in_row_major(tl_cast(sums, tl_real_result_dtype(TL_TENSORS(input)))));
}

tl_tensor *tl_mvlgamma_(tl_tensor *input, int64_t p)
{
    TL_OPERATOR("mvlgamma_");
    return TL_RESULT(tl_overwrite(input, tl_mvlgamma(tl_old_value(input, TL_NO_TENSORS), p)));
}
