#include "ops/special/special.h"

#include "ops/common/result_layout.h"

tl_tensor *tl_special(tl_special_params params, const tl_derivative *derivative,
                      tl_tensors operands)
{
    tl_tensor_options wide = {TL_F64};
    if (!tl_all_present(operands) || tl_common_device(operands, &wide.device))
        return NULL;
    tl_tensor *saved[] = {TL_NONE, TL_NONE, TL_NONE, TL_NONE};
    for (int i = 0; i < operands.count; i++)
        saved[TL_SAVED_X + i] = tl_to(operands.items[i], &wide);
    tl_tensors inputs = tl_broadcast_tensors((tl_tensors){saved + TL_SAVED_X, operands.count});
    if (!inputs.items)
        return NULL;
    tl_tensor *output = tl_new_like(inputs.items[0], TL_F64);
    if (tl_launch(TL_KERNEL_SPECIAL, TL_F64, TL_TENSORS(output), inputs, &params))
        return NULL;
    /* As in PyTorch, the other results may be overwritten before backward. */
    if (params.function == TL_SPECIAL_ERFCX || params.function == TL_SPECIAL_NDTRI ||
        params.function == TL_SPECIAL_DRAW_GAMMA)
        saved[TL_SAVED_OUTPUT] = output;
    if (params.function == TL_SPECIAL_NDTRI) /* and so may its input */
        saved[TL_SAVED_X] = TL_NONE;
    tl_node_spec spec = {derivative, inputs, {saved, operands.count + 1}, TL_ARGS(params)};
    return derivative ? tl_record(output, &spec) : output;
}

tl_tensor *tl_rounded_for(tl_tensor *result, tl_tensors operands)
{
    return result ? tl_laid_out_for(tl_cast(result, tl_real_result_dtype(operands)), operands)
                  : NULL;
}
