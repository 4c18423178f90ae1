/* Activations that are formulas of other operators, recorded as one node. */
#include "ops/activation/activation.h"
#include "ops/common/formula.h"
#include "ops/common/result_layout.h"

tl_status tl_check_activation_input(tl_tensor *input)
{
    return TL_PRESENT(input) ? tl_check_kind(input, "input", TL_FLOATING) : tl_failure();
}

tl_tensor *tl_input_to_save(tl_tensor *input, bool inplace)
{
    return inplace ? tl_old_value(input, TL_NO_TENSORS) : input;
}

tl_tensor *tl_saved_input(const tl_backward_context *ctx)
{
    return tl_widen(ctx->saved[0]);
}

tl_tensor *tl_apply_activation(const tl_activation_formula *op, tl_tensor *input, double parameter,
                               bool inplace)
{
    tl_dtype dtype = tl_real_result_dtype(TL_TENSORS(input));
    tl_tensor *y = op->formula(tl_to_compute_dtype(dtype, tl_detach(input)), parameter);
    tl_tensor *kept = tl_input_to_save(input, inplace);
    if (!kept)
        return NULL;
    return tl_record_or_write(
        inplace ? y : tl_laid_out_for(tl_cast(y, dtype), TL_TENSORS(input)),
        inplace ? input : TL_NONE,
        &(tl_node_spec){&op->derivative, TL_TENSORS(input), TL_TENSORS(kept), TL_ARGS(parameter)});
}

tl_tensor *tl_clamp_symmetric(tl_tensor *x, double bound)
{
    return tl_hardtanh(x, -bound, bound);
}

tl_tensor *tl_masked_grad(const tl_backward_context *ctx, int input)
{
    return input == 0 ? tl_where(ctx->saved[0], tl_number(0), ctx->grad)
                      : tl_where(ctx->saved[0], ctx->grad, tl_number(0));
}

tl_tensor *tl_apply_numeric_activation(const tl_activation_formula *op, tl_tensor *input)
{
    if (!TL_PRESENT(input) || tl_check_kind(input, "input", TL_NUMERIC))
        return NULL;
    return tl_apply_activation(op, input, 0, false);
}
