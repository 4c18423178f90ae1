/* Circular and hyperbolic functions, and their inverses. */
#include "ops/common/elementwise.h"
#include "ops/common/result_layout.h"

static tl_tensor *sin_grad(const tl_backward_context *ctx, int input)
{
    return tl_mul(ctx->grad, tl_cos(ctx->saved[TL_SAVED_X]));
}

static const tl_elementwise_op sin_op = {
    .derivative = {"SinBackward0", sin_grad},
    .function = TL_MAP_SIN,
    .gives = TL_GIVES_REAL,
    .uses = {TL_USES_X},
};

tl_tensor *tl_sin(tl_tensor *input)
{
    TL_OPERATOR("sin");
    return TL_RESULT(tl_unary(&sin_op, input));
}

tl_tensor *tl_sin_(tl_tensor *input)
{
    TL_OPERATOR("sin_");
    return TL_RESULT(tl_unary_in_place(&sin_op, input));
}

/* (cos(pi x) - sinc(x)) / x. That cancels near zero, where the Taylor series takes its place. */
static tl_tensor *sinc_grad(const tl_backward_context *ctx, int input)
{
    tl_tensor *x = tl_widen(ctx->saved[TL_SAVED_X]), *one = tl_number(1), *pi = tl_number(M_PI);
    tl_tensor *is_near = tl_lt(tl_abs(x), tl_number(0.25));
    tl_tensor *near = tl_where(is_near, x, one), *far = tl_where(is_near, one, x);
    tl_tensor *squared_angle = tl_square(tl_mul(near, pi)), *series = one;
    for (int k = 8; k > 0; k--)
        series = tl_sub(one, tl_div(tl_mul(series, squared_angle), tl_number(2 * k * (2 * k + 3))));
    series = tl_mul(tl_mul(series, near), tl_number(-M_PI * M_PI / 3));
    tl_tensor *closed = tl_div(tl_sub(tl_cos(tl_mul(far, pi)), tl_sinc(far)), far);
    return tl_mul(ctx->grad, tl_where(is_near, series, closed));
}

static const tl_elementwise_op sinc_op = {
    .derivative = {"SincBackward0", sinc_grad},
    .function = TL_MAP_SINC,
    .gives = TL_GIVES_REAL,
    .uses = {TL_USES_X},
};

tl_tensor *tl_sinc(tl_tensor *input)
{
    TL_OPERATOR("sinc");
    return TL_RESULT(tl_unary(&sinc_op, input));
}

tl_tensor *tl_sinc_(tl_tensor *input)
{
    TL_OPERATOR("sinc_");
    return TL_RESULT(tl_unary_in_place(&sinc_op, input));
}

static tl_tensor *cos_grad(const tl_backward_context *ctx, int input)
{
    return tl_neg(tl_mul(ctx->grad, tl_sin(ctx->saved[TL_SAVED_X])));
}

static const tl_elementwise_op cos_op = {
    .derivative = {"CosBackward0", cos_grad},
    .function = TL_MAP_COS,
    .gives = TL_GIVES_REAL,
    .uses = {TL_USES_X},
};

tl_tensor *tl_cos(tl_tensor *input)
{
    TL_OPERATOR("cos");
    return TL_RESULT(tl_unary(&cos_op, input));
}

tl_tensor *tl_cos_(tl_tensor *input)
{
    TL_OPERATOR("cos_");
    return TL_RESULT(tl_unary_in_place(&cos_op, input));
}

static tl_tensor *tan_grad(const tl_backward_context *ctx, int input)
{
    return tl_mul(ctx->grad, tl_add(tl_square(ctx->saved[TL_SAVED_OUTPUT]), tl_number(1)));
}

static const tl_elementwise_op tan_op = {
    .derivative = {"TanBackward0", tan_grad},
    .function = TL_MAP_TAN,
    .gives = TL_GIVES_REAL,
    .uses = {TL_USES_OUTPUT},
};

tl_tensor *tl_tan(tl_tensor *input)
{
    TL_OPERATOR("tan");
    TL_AUTOCAST(&input);
    return TL_RESULT(tl_unary(&tan_op, input));
}

tl_tensor *tl_tan_(tl_tensor *input)
{
    TL_OPERATOR("tan_");
    return TL_RESULT(tl_unary_in_place(&tan_op, input));
}

/* 1 - x^2, in a form that stays accurate near 1 and -1. */
static tl_tensor *one_less_square(tl_tensor *x)
{
    return tl_mul(tl_sub(tl_number(1), x), tl_add(x, tl_number(1)));
}

static tl_tensor *asin_grad(const tl_backward_context *ctx, int input)
{
    return tl_mul(ctx->grad, tl_rsqrt(one_less_square(ctx->saved[TL_SAVED_X])));
}

static const tl_elementwise_op asin_op = {
    .derivative = {"AsinBackward0", asin_grad},
    .function = TL_MAP_ASIN,
    .gives = TL_GIVES_REAL,
    .uses = {TL_USES_X},
};

tl_tensor *tl_asin(tl_tensor *input)
{
    TL_OPERATOR("asin");
    TL_AUTOCAST(&input);
    return TL_RESULT(tl_unary(&asin_op, input));
}

tl_tensor *tl_asin_(tl_tensor *input)
{
    TL_OPERATOR("asin_");
    return TL_RESULT(tl_unary_in_place(&asin_op, input));
}

static tl_tensor *acos_grad(const tl_backward_context *ctx, int input)
{
    return tl_neg(asin_grad(ctx, input));
}

static const tl_elementwise_op acos_op = {
    .derivative = {"AcosBackward0", acos_grad},
    .function = TL_MAP_ACOS,
    .gives = TL_GIVES_REAL,
    .uses = {TL_USES_X},
};

tl_tensor *tl_acos(tl_tensor *input)
{
    TL_OPERATOR("acos");
    TL_AUTOCAST(&input);
    return TL_RESULT(tl_unary(&acos_op, input));
}

tl_tensor *tl_acos_(tl_tensor *input)
{
    TL_OPERATOR("acos_");
    return TL_RESULT(tl_unary_in_place(&acos_op, input));
}

static tl_tensor *atan_grad(const tl_backward_context *ctx, int input)
{
    return tl_div(ctx->grad, tl_add(tl_square(ctx->saved[TL_SAVED_X]), tl_number(1)));
}

static const tl_elementwise_op atan_op = {
    .derivative = {"AtanBackward0", atan_grad},
    .function = TL_MAP_ATAN,
    .gives = TL_GIVES_REAL,
    .uses = {TL_USES_X},
};

tl_tensor *tl_atan(tl_tensor *input)
{
    TL_OPERATOR("atan");
    return TL_RESULT(tl_unary(&atan_op, input));
}

tl_tensor *tl_atan_(tl_tensor *input)
{
    TL_OPERATOR("atan_");
    return TL_RESULT(tl_unary_in_place(&atan_op, input));
}

static tl_tensor *sinh_grad(const tl_backward_context *ctx, int input)
{
    return tl_mul(ctx->grad, tl_cosh(ctx->saved[TL_SAVED_X]));
}

static const tl_elementwise_op sinh_op = {
    .derivative = {"SinhBackward0", sinh_grad},
    .function = TL_MAP_SINH,
    .gives = TL_GIVES_REAL,
    .uses = {TL_USES_X},
};

tl_tensor *tl_sinh(tl_tensor *input)
{
    TL_OPERATOR("sinh");
    TL_AUTOCAST(&input);
    return TL_RESULT(tl_unary(&sinh_op, input));
}

tl_tensor *tl_sinh_(tl_tensor *input)
{
    TL_OPERATOR("sinh_");
    return TL_RESULT(tl_unary_in_place(&sinh_op, input));
}

static tl_tensor *cosh_grad(const tl_backward_context *ctx, int input)
{
    return tl_mul(ctx->grad, tl_sinh(ctx->saved[TL_SAVED_X]));
}

static const tl_elementwise_op cosh_op = {
    .derivative = {"CoshBackward0", cosh_grad},
    .function = TL_MAP_COSH,
    .gives = TL_GIVES_REAL,
    .uses = {TL_USES_X},
};

tl_tensor *tl_cosh(tl_tensor *input)
{
    TL_OPERATOR("cosh");
    TL_AUTOCAST(&input);
    return TL_RESULT(tl_unary(&cosh_op, input));
}

tl_tensor *tl_cosh_(tl_tensor *input)
{
    TL_OPERATOR("cosh_");
    return TL_RESULT(tl_unary_in_place(&cosh_op, input));
}

static tl_tensor *asinh_grad(const tl_backward_context *ctx, int input)
{
    return tl_div(ctx->grad, tl_hypot(ctx->saved[TL_SAVED_X], tl_number(1)));
}

static const tl_elementwise_op asinh_op = {
    .derivative = {"AsinhBackward0", asinh_grad},
    .function = TL_MAP_ASINH,
    .gives = TL_GIVES_REAL,
    .uses = {TL_USES_X},
};

tl_tensor *tl_asinh(tl_tensor *input)
{
    TL_OPERATOR("asinh");
    return TL_RESULT(tl_unary(&asinh_op, input));
}

tl_tensor *tl_asinh_(tl_tensor *input)
{
    TL_OPERATOR("asinh_");
    return TL_RESULT(tl_unary_in_place(&asinh_op, input));
}

static tl_tensor *acosh_grad(const tl_backward_context *ctx, int input)
{
    return tl_mul(ctx->grad, tl_mul(tl_rsqrt(tl_sub(ctx->saved[TL_SAVED_X], tl_number(1))),
                                    tl_rsqrt(tl_add(ctx->saved[TL_SAVED_X], tl_number(1)))));
}

static const tl_elementwise_op acosh_op = {
    .derivative = {"AcoshBackward0", acosh_grad},
    .function = TL_MAP_ACOSH,
    .gives = TL_GIVES_REAL,
    .uses = {TL_USES_X},
};

tl_tensor *tl_acosh(tl_tensor *input)
{
    TL_OPERATOR("acosh");
    return TL_RESULT(tl_unary(&acosh_op, input));
}

tl_tensor *tl_acosh_(tl_tensor *input)
{
    TL_OPERATOR("acosh_");
    return TL_RESULT(tl_unary_in_place(&acosh_op, input));
}

static tl_tensor *atanh_grad(const tl_backward_context *ctx, int input)
{
    return tl_div(ctx->grad, one_less_square(ctx->saved[TL_SAVED_X]));
}

static const tl_elementwise_op atanh_op = {
    .derivative = {"AtanhBackward0", atanh_grad},
    .function = TL_MAP_ATANH,
    .gives = TL_GIVES_REAL,
    .uses = {TL_USES_X},
};

tl_tensor *tl_atanh(tl_tensor *input)
{
    TL_OPERATOR("atanh");
    return TL_RESULT(tl_unary(&atanh_op, input));
}

tl_tensor *tl_atanh_(tl_tensor *input)
{
    TL_OPERATOR("atanh_");
    return TL_RESULT(tl_unary_in_place(&atanh_op, input));
}

/* The distance of the saved point from the origin, and 1 at the origin itself. */
static tl_tensor *radius(const tl_backward_context *ctx)
{
    tl_tensor *length = tl_hypot(ctx->saved[TL_SAVED_X], ctx->saved[TL_SAVED_Y]);
    return tl_where(tl_eq(length, tl_number(0)), tl_number(1), length);
}

static tl_tensor *hypot_grad(const tl_backward_context *ctx, int input)
{
    return tl_mul(ctx->grad, tl_div(ctx->saved[TL_SAVED_X + input], radius(ctx)));
}

static const tl_elementwise_op hypot_op = {
    .derivative = {"HypotBackward0", hypot_grad},
    .function = TL_MAP_HYPOT,
    .gives = TL_GIVES_REAL,
    .uses = {TL_USES_X | TL_USES_Y, TL_USES_X | TL_USES_Y},
};

tl_tensor *tl_hypot(tl_tensor *input, tl_tensor *other)
{
    TL_OPERATOR("hypot");
    return TL_RESULT(tl_binary(&hypot_op, input, other));
}

tl_tensor *tl_hypot_(tl_tensor *input, tl_tensor *other)
{
    TL_OPERATOR("hypot_");
    return TL_RESULT(tl_binary_in_place(&hypot_op, input, other));
}

static tl_tensor *atan2_grad(const tl_backward_context *ctx, int input)
{
    tl_tensor *across = input == 0 ? ctx->saved[TL_SAVED_Y]
                                   : tl_neg(tl_bool_as_integer(ctx->saved[TL_SAVED_X])),
              *r = radius(ctx);
    tl_tensor *slope = tl_where(tl_isinf(r), tl_number(0), tl_div(tl_div(across, r), r));
    return tl_mul(ctx->grad, slope);
}

static const tl_elementwise_op atan2_op = {
    .derivative = {"Atan2Backward0", atan2_grad},
    .function = TL_MAP_ATAN2,
    .gives = TL_GIVES_REAL,
    .uses = {TL_USES_X | TL_USES_Y, TL_USES_X | TL_USES_Y},
};

tl_tensor *tl_atan2(tl_tensor *input, tl_tensor *other)
{
    TL_OPERATOR("atan2");
    TL_AUTOCAST(&input, &other);
    return TL_RESULT(tl_binary(&atan2_op, input, other));
}

tl_tensor *tl_atan2_(tl_tensor *input, tl_tensor *other)
{
    TL_OPERATOR("atan2_");
    return TL_RESULT(tl_binary_in_place(&atan2_op, input, other));
}

tl_tensor *tl_deg2rad(tl_tensor *input)
{
    TL_OPERATOR("deg2rad");
    return TL_RESULT(tl_laid_out_like(tl_mul(input, tl_number(M_PI / 180)), input));
}

tl_tensor *tl_deg2rad_(tl_tensor *input)
{
    TL_OPERATOR("deg2rad_");
    return TL_RESULT(tl_mul_(input, tl_number(M_PI / 180)));
}

tl_tensor *tl_rad2deg(tl_tensor *input)
{
    TL_OPERATOR("rad2deg");
    return TL_RESULT(tl_laid_out_like(tl_mul(input, tl_number(180 / M_PI)), input));
}

tl_tensor *tl_rad2deg_(tl_tensor *input)
{
    TL_OPERATOR("rad2deg_");
    return TL_RESULT(tl_mul_(input, tl_number(180 / M_PI)));
}
