/* Root mean square normalisation. */
#include <float.h>

#include "ops/common/checks.h"
#include "ops/common/formula.h"
#include "ops/common/result_layout.h"
#include "ops/norm/node.h"

/* Its last node is the product with the weight, as hooks see it in PyTorch. */
static tl_tensor *by_formula(tl_tensor *input, int first, tl_tensor *weight, double eps)
{
    tl_dims last = {0};
    for (int dim = first; dim < tl_ndim(input); dim++)
        last.values[last.count++] = dim;

    /* Scaling by the largest magnitude keeps the squares finite, and does not change the result. */
    tl_tensor *x = tl_widen(input), *floor = tl_number(eps);
    if (input->numel) {
        tl_tensor *peak =
            tl_clamp_below(tl_amax(tl_abs(tl_detach(x)), tl_dims_ints(&last), true), 1);
        x = tl_div(x, peak);
        floor = tl_div(floor, tl_square(peak));
    }
    tl_tensor *power = tl_mean_over(tl_square(x), tl_dims_ints(&last), true, TL_DTYPE_AUTO);
    tl_tensor *scale = tl_rsqrt(tl_add(power, floor));
    tl_tensor *y = tl_laid_out_for(tl_mul(x, scale), TL_TENSORS(input, scale));
    return tl_cast(weight == TL_NONE ? y : tl_mul(y, weight), input->dtype);
}

/* In half precision the formula would save several float32 copies of the input. */
static bool suits_kernel(const tl_tensor *input, const tl_tensor *weight)
{
    return tl_is_half(input->dtype) &&
           (weight == TL_NONE || weight->dtype == input->dtype || weight->dtype == TL_F32);
}

tl_tensor *tl_rms_norm(tl_tensor *input, tl_ints normalized_shape, tl_tensor *weight,
                       tl_optional_real eps)
{
    TL_OPERATOR("rms_norm");
    TL_AUTOCAST(&input, &weight);
    if (tl_check_floating(input, "input") || tl_check_kind(weight, "weight", TL_FLOATING) ||
        tl_check_ints(normalized_shape, "normalized_shape"))
        return NULL;
    int count = normalized_shape.count, first = tl_ndim(input) - count;
    if (count == 0 || first < 0 ||
        !tl_ints_equal(normalized_shape, (tl_ints){input->layout.shape + first, count}))
        return tl_fail_null(first < 0 ? TL_ERR_VALUE : TL_ERR_SHAPE,
                            "normalized_shape %s must be one or more last sizes of input %s",
                            tl_ints_string(normalized_shape).text, tl_shape_string(input).text);
    if (weight != TL_NONE && !tl_ints_equal(tl_shape_of(weight), normalized_shape))
        return tl_fail_null(TL_ERR_SHAPE, "weight %s must have the normalized_shape %s",
                            tl_shape_string(weight).text, tl_ints_string(normalized_shape).text);
    double floor = tl_real_or(eps, input->dtype == TL_F64 ? DBL_EPSILON : FLT_EPSILON);
    tl_tensor *y = suits_kernel(input, weight) ? tl_rms_norm_by_kernel(input, count, weight, floor)
                                               : by_formula(input, first, weight, floor);
    tl_order order = tl_image_order(&input->layout);
    return TL_RESULT(y && tl_is_dense_in_order(&y->layout, &order) ? y : tl_in_order(y, order));
}
