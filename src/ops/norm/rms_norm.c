/* Root mean square normalisation. */
#include <float.h>

#include "ops/common/checks.h"
#include "ops/common/formula.h"
#include "ops/common/result_layout.h"

typedef struct {
    double eps;
    tl_dims dims;
} rms_args;

static tl_tensor *mean_of(tl_tensor *values, const rms_args *args)
{
    return tl_mean_over(values, tl_dims_ints(&args->dims), true, TL_DTYPE_AUTO);
}

/* z = input / peak * scale. Dividing by the largest magnitude keeps the squares finite. */
typedef struct {
    tl_tensor *z, *peak, *scale;
} standardised;

static standardised standardise(tl_tensor *input, const rms_args *args)
{
    tl_tensor *x = tl_widen(input), *floor = tl_number(args->eps), *peak = tl_number(1);
    if (input->numel) {
        peak = tl_clamp_below(tl_amax(tl_abs(tl_detach(x)), tl_dims_ints(&args->dims), true), 1);
        x = tl_div(x, peak);
        floor = tl_div(floor, tl_square(peak));
    }
    tl_tensor *scale = tl_rsqrt(tl_add(mean_of(tl_square(x), args), floor));
    return (standardised){tl_laid_out_for(tl_mul(x, scale), TL_TENSORS(input, scale)), peak, scale};
}

static tl_tensor *normalise(tl_tensor *input, tl_tensor *weight, const rms_args *args)
{
    tl_tensor *z = standardise(input, args).z;
    tl_tensor *y = tl_cast(weight == TL_NONE ? z : tl_mul(z, weight), input->dtype);
    tl_order order = tl_image_order(&input->layout);
    return y && tl_is_dense_in_order(&y->layout, &order) ? y : tl_in_order(y, order);
}

/* With g = grad weight: dx = (g - z mean(g z)) / rms. */
static tl_status rms_norm_grads(const tl_backward_context *ctx)
{
    standardised s = standardise(ctx->saved[0], ctx->args);
    tl_tensor *grad = tl_widen(ctx->grad), *weight = ctx->saved[1];
    if (ctx->needs[0]) {
        tl_tensor *g = weight == TL_NONE ? grad : tl_mul(grad, weight);
        ctx->results[0] = tl_mul(tl_sub(g, tl_mul(s.z, mean_of(tl_mul(g, s.z), ctx->args))),
                                 tl_div(s.scale, s.peak));
    }
    if (ctx->needs[1])
        ctx->results[1] = tl_mul(grad, s.z);
    return TL_OK;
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
    rms_args args = {tl_real_or(eps, input->dtype == TL_F64 ? DBL_EPSILON : FLT_EPSILON)};
    for (int dim = first; dim < tl_ndim(input); dim++)
        args.dims.values[args.dims.count++] = dim;
    if (!tl_is_half(input->dtype))
        return TL_RESULT(normalise(input, weight, &args));

    /* Nodes for the steps would save float32 tensors. */
    static const tl_derivative derivative = {"RmsNormBackward0", .grads = rms_norm_grads};
    bool was_enabled = tl_set_grad_enabled(false);
    tl_tensor *y = normalise(input, weight, &args);
    tl_set_grad_enabled(was_enabled);
    tl_tensors both = TL_TENSORS(input, weight);
    return TL_RESULT(tl_record(y, &(tl_node_spec){&derivative, both, both, TL_ARGS(args)}));
}
