/* The normalisations that only rescale, and have no kernel of their own. */
#include <float.h>

#include "ops/composed.h"
#include "ops/result_layout.h"

static tl_status check_real(tl_tensor *tensor, const char *role)
{
    return TL_PRESENT(tensor) ? tl_check_kind(tensor, role, TL_FLOATING) : tl_failure();
}

tl_tensor *tl_rms_norm(tl_tensor *input, tl_ints normalized_shape, tl_tensor *weight,
                       tl_optional_real eps)
{
    TL_OPERATOR("rms_norm");
    if (check_real(input, "input") || tl_check_kind(weight, "weight", TL_FLOATING) ||
        tl_check_ints(normalized_shape, "normalized_shape"))
        return NULL;
    int count = normalized_shape.count, first = tl_ndim(input) - count;
    if (count == 0 || first < 0 ||
        !tl_ints_equal(normalized_shape, (tl_ints){input->layout.shape + first, count}))
        return tl_fail_null(first < 0 ? TL_ERR_VALUE : TL_ERR_SHAPE,
                            "normalized_shape %s must be one or more last sizes of input %s",
                            tl_ints_phrase(normalized_shape).text, tl_shape_phrase(input).text);
    if (weight != TL_NONE && !tl_ints_equal(tl_shape_of(weight), normalized_shape))
        return tl_fail_null(TL_ERR_SHAPE, "weight %s must have the normalized_shape %s",
                            tl_shape_phrase(weight).text, tl_ints_phrase(normalized_shape).text);
    tl_dims last = {0};
    for (int dim = first; dim < tl_ndim(input); dim++)
        last.values[last.count++] = dim;

    /* Dividing by the peak, on which the result does not depend, keeps the squares finite. */
    tl_tensor *x = tl_widen(input);
    tl_tensor *floor =
        tl_number(tl_real_or(eps, input->dtype == TL_F64 ? DBL_EPSILON : FLT_EPSILON));
    if (input->numel) {
        tl_tensor *peak = tl_at_least(tl_amax(tl_abs(tl_detach(x)), tl_dims_ints(&last), true), 1);
        x = tl_div(x, peak);
        floor = tl_div(floor, tl_square(peak));
    }
    tl_tensor *power = tl_mean_over(tl_square(x), tl_dims_ints(&last), true, TL_DTYPE_AUTO);
    tl_tensor *scale = tl_rsqrt(tl_add(power, floor));
    tl_tensor *y = tl_laid_out_for(tl_mul(x, scale), TL_TENSORS(input, scale));
    y = tl_cast(weight == TL_NONE ? y : tl_mul(y, weight), input->dtype);
    tl_order order = tl_image_order(&input->layout);
    return TL_RESULT(y && tl_is_dense_in_order(&y->layout, &order) ? y : tl_in_order(y, order));
}

tl_tensor *tl_local_response_norm(tl_tensor *input, int64_t size, double alpha, double beta,
                                  double k)
{
    TL_OPERATOR("local_response_norm");
    if (!TL_PRESENT(input))
        return NULL;
    if (tl_ndim(input) < 3)
        return tl_fail_null(TL_ERR_VALUE, "input %s needs at least 3 dimensions",
                            tl_shape_phrase(input).text);
    if (size < 1)
        return tl_fail_null(TL_ERR_ARGUMENT, "size is %" PRId64 ", but must be at least 1", size);
    if (input->numel == 0)
        return TL_RESULT(input);
    tl_dtype dtype = tl_real_result_dtype(TL_TENSORS(input));
    int64_t batch = tl_size(input, 0), channels = tl_size(input, 1);
    double least, greatest;
    if (tl_read_range(input, &least, &greatest))
        return NULL;
    /* Large values are squared in float64, and in units that keep their squares finite. */
    double peak = fmax(-least, greatest), unit = isfinite(peak) ? fmax(1, peak / 1e150) : 1;
    tl_tensor *x = tl_computing_for(peak < 1e9 ? dtype : TL_F64, input);
    tl_tensor *scaled = unit > 1 ? tl_div(x, tl_number(unit)) : x;

    /* The channels are pooled as a height. An even window gives one row too many, at the end. */
    tl_tensor *squares = tl_reshape(tl_square(scaled), TL_INTS(batch, 1, channels, -1));
    tl_pool_options windows = {.stride = TL_INTS(1), .padding = TL_INTS(size / 2, 0)};
    tl_tensor *means =
        tl_narrow(tl_avg_pool2d(squares, TL_INTS(size, 1), &windows), 2, 0, channels);
    tl_tensor *base = tl_add(tl_times(tl_reshape_as(means, x), alpha), tl_number(k / unit / unit));
    tl_tensor *y = tl_div(scaled, tl_pow(base, tl_number(beta)));
    return TL_RESULT(tl_cast(unit > 1 ? tl_times(y, pow(unit, 1 - 2 * beta)) : y, dtype));
}

tl_tensor *tl_normalize(tl_tensor *input, double p, tl_ints dim, double eps)
{
    TL_OPERATOR("normalize");
    if (check_real(input, "input"))
        return NULL;
    tl_tensor *x = tl_widen(input);
    return TL_RESULT(tl_cast(tl_div(x, tl_at_least(tl_norm(x, p, dim, true), eps)), input->dtype));
}

tl_tensor *tl_norm_except_dim(tl_tensor *v, double pow, int64_t dim)
{
    TL_OPERATOR("norm_except_dim");
    int kept;
    if (check_real(v, "v") || tl_wrap_dim(dim, tl_ndim(v), &kept))
        return NULL;
    if (dim == -1)
        return TL_RESULT(tl_norm(v, pow, TL_NO_INTS, false));
    if (tl_ndim(v) < 2)
        return TL_RESULT(tl_norm(tl_unsqueeze(v, -1), pow, TL_INTS(-1), false));
    tl_dims others = {0};
    for (int d = 0; d < tl_ndim(v); d++)
        if (d != kept)
            others.values[others.count++] = d;
    tl_order order = tl_row_major_order();
    if (kept < tl_ndim(v) - 1) { /* PyTorch swaps it to the front, and back */
        order.dims[0] = (int8_t)kept;
        order.dims[kept] = 0;
    }
    return TL_RESULT(tl_in_order(tl_norm(v, pow, tl_dims_ints(&others), true), order));
}

tl_tensor *tl_weight_norm(tl_tensor *v, tl_tensor *g, int64_t dim)
{
    TL_OPERATOR("weight_norm");
    if (check_real(v, "v") || !TL_PRESENT(g) || tl_check_same_dtype(v, g, "g"))
        return NULL;
    tl_tensor *x = tl_widen(v);
    return TL_RESULT(
        tl_cast(tl_mul(x, tl_div(tl_widen(g), tl_norm_except_dim(x, 2, dim))), v->dtype));
}
