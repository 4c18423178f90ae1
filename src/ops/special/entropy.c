/* Products with a logarithm, which are zero where the other factor is. */
#include "ops/common/formula.h"
#include "ops/special/special.h"

static tl_tensor *entr_grad(const tl_backward_context *ctx, int input)
{
    return tl_mul(ctx->grad, tl_sub(tl_integer(-1), tl_log(ctx->saved[0])));
}

tl_tensor *tl_entr(tl_tensor *input)
{
    TL_OPERATOR("entr");
    static const tl_derivative derivative = {"SpecialEntrBackward0", entr_grad};
    if (!TL_PRESENT(input))
        return NULL;
    tl_tensor *x = tl_to_compute_dtype(tl_real_result_dtype(TL_TENSORS(input)), tl_detach(input));
    tl_tensor *values = tl_sub(tl_integer(0), tl_xlogy(x, x));
    values = tl_where(tl_lt(x, tl_integer(0)), tl_number(-INFINITY), values);
    return TL_RESULT(tl_record(tl_rounded_for(values, TL_TENSORS(input)),
                               &(tl_node_spec){&derivative, TL_TENSORS(input), TL_TENSORS(input)}));
}

tl_tensor *tl_xlog1py(tl_operand *input, tl_operand *other)
{
    TL_OPERATOR("xlog1py");
    if (!TL_PRESENT(input, other))
        return NULL;
    tl_dtype dtype = tl_real_result_dtype(TL_TENSORS(input, other));
    tl_tensor *x = tl_to_compute_dtype(dtype, input), *y = tl_to_compute_dtype(dtype, other);
    tl_tensor *has_no_logarithm = tl_logical_or(tl_le(y, tl_integer(-1)), tl_isinf(y));
    tl_tensor *vanishes = tl_logical_and(tl_eq(x, tl_integer(0)), has_no_logarithm);
    tl_tensor *products = tl_mul(x, tl_log1p(tl_where(vanishes, tl_integer(0), y)));
    return TL_RESULT(tl_rounded_for(products, TL_TENSORS(input, other)));
}
