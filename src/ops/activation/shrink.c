/* Activations that shrink values towards zero. */
#include "ops/activation/activation.h"
#include "ops/common/formula.h"
#include "ops/common/result_layout.h"

/* `moved` where |input| exceeds `lambd`, and zero elsewhere. Its slope there is 1. */
static tl_tensor *record_shrink(const tl_derivative *derivative, tl_tensor *input, double lambd,
                                tl_tensor *moved)
{
    tl_tensor *is_near = tl_le(tl_abs(tl_detach(input)), tl_number(lambd));
    return tl_record(tl_laid_out_for(tl_where(is_near, tl_number(0), moved), TL_TENSORS(input)),
                     &(tl_node_spec){derivative, TL_TENSORS(input), TL_TENSORS(is_near)});
}

tl_tensor *tl_hardshrink(tl_tensor *input, double lambd)
{
    TL_OPERATOR("hardshrink");
    static const tl_derivative derivative = {"HardshrinkBackward0", tl_masked_grad};
    return tl_check_activation_input(input)
               ? NULL
               : TL_RESULT(record_shrink(&derivative, input, lambd, tl_detach(input)));
}

tl_tensor *tl_softshrink(tl_tensor *input, double lambd)
{
    TL_OPERATOR("softshrink");
    if (tl_check_activation_input(input))
        return NULL;
    if (!(lambd >= 0))
        return tl_fail_null(TL_ERR_ARGUMENT, "lambd is %g, but must be at least 0", lambd);
    static const tl_derivative derivative = {"SoftshrinkBackward0", tl_masked_grad};
    tl_tensor *x = tl_detach(input), *moved = tl_sub_scaled(x, tl_sign(x), tl_number(lambd));
    return TL_RESULT(record_shrink(&derivative, input, lambd, moved));
}

/* Near zero the difference would cancel, so the Taylor series stands in. */
static tl_tensor *tanhshrink(tl_tensor *x, double unused)
{
    static const double highest_first[] = {-21844.0 / 6081075, 1382.0 / 155925, -62.0 / 2835,
                                           17.0 / 315,         -2.0 / 15,       1.0 / 3};
    tl_tensor *squared = tl_square(x), *series = tl_zeros_like(x, NULL);
    for (size_t i = 0; i < sizeof highest_first / sizeof *highest_first; i++)
        series = tl_mul_(tl_add_(series, tl_number(highest_first[i])), squared);
    return tl_where(tl_lt(squared, tl_number(0.01)), tl_mul(series, x), tl_sub(x, tl_tanh(x)));
}

static tl_tensor *tanhshrink_grad(const tl_backward_context *ctx, int input)
{
    return tl_mul(ctx->grad, tl_square(tl_tanh(tl_saved_input(ctx))));
}

tl_tensor *tl_tanhshrink(tl_tensor *input)
{
    TL_OPERATOR("tanhshrink");
    static const tl_activation_formula op = {{"TanhshrinkBackward0", tanhshrink_grad}, tanhshrink};
    return TL_RESULT(tl_apply_numeric_activation(&op, tl_as_if_copied(input)));
}
