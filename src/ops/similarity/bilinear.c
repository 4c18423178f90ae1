/* Bilinear forms. */
#include <tallow/similarity.h>

#include "ops/common/formula.h"

static bool fit_bilinear(const tl_tensor *input1, const tl_tensor *input2, const tl_tensor *weight)
{
    int leading = tl_ndim(input1) - 1;
    return leading >= 0 && tl_ndim(input2) == leading + 1 && tl_ndim(weight) == 3 &&
           tl_ints_equal((tl_ints){input1->layout.shape, leading},
                         (tl_ints){input2->layout.shape, leading}) &&
           tl_size(input1, -1) == tl_size(weight, 1) && tl_size(input2, -1) == tl_size(weight, 2);
}

tl_tensor *tl_bilinear(tl_tensor *input1, tl_tensor *input2, tl_tensor *weight, tl_tensor *bias)
{
    TL_OPERATOR("bilinear");
    TL_AUTOCAST(&input1, &input2, &weight, &bias);
    if (!TL_PRESENT(input1, input2, weight) || tl_check_same_dtype(input1, input2, "input2") ||
        tl_check_same_dtype(input1, weight, "weight") || tl_check_same_dtype(input1, bias, "bias"))
        return NULL;
    if (!fit_bilinear(input1, input2, weight))
        return tl_fail_null(TL_ERR_SHAPE,
                            "got input1 %s, input2 %s and weight %s, but needs [..., in1], [..., "
                            "in2] and [out, in1, in2]",
                            tl_shape_string(input1).text, tl_shape_string(input2).text,
                            tl_shape_string(weight).text);
    int64_t outputs = tl_size(weight, 0);
    if (bias != TL_NONE && !tl_ints_equal(tl_shape_of(bias), TL_INTS(outputs)))
        return tl_fail_null(TL_ERR_SHAPE, "bias is %s, but weight %s needs [%" PRId64 "]",
                            tl_shape_string(bias).text, tl_shape_string(weight).text, outputs);
    input1 = tl_as_if_dense(input1, tl_row_major_order());
    input2 = tl_as_if_dense(input2, tl_row_major_order());
    tl_tensor *mapped = tl_linear(tl_widen(input2), tl_flatten(tl_widen(weight), 0, 1), TL_NONE);
    mapped = tl_unflatten(mapped, -1, TL_INTS(outputs, tl_size(weight, 1)));
    tl_tensor *y = tl_sum_along(tl_mul(mapped, tl_unsqueeze(tl_widen(input1), -2)), -1);
    return TL_RESULT(tl_cast(bias == TL_NONE ? y : tl_add(y, bias), input1->dtype));
}
