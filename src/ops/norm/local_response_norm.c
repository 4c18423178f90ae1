/* Normalisation across neighbouring channels. */
#include "ops/common/formula.h"

tl_tensor *tl_local_response_norm(tl_tensor *input, int64_t size, double alpha, double beta,
                                  double k)
{
    TL_OPERATOR("local_response_norm");
    TL_AUTOCAST_AS(tl_ndim(input) > 3 ? "local_response_norm" : "pow", &input);
    if (!TL_PRESENT(input))
        return NULL;
    if (tl_ndim(input) < 3)
        return tl_fail_null(TL_ERR_VALUE, "input %s needs at least 3 dimensions",
                            tl_shape_string(input).text);
    if (size < 1)
        return tl_fail_null(TL_ERR_ARGUMENT, "size is %" PRId64 ", but must be at least 1", size);
    if (input->numel == 0)
        return TL_RESULT(input);
    tl_dtype dtype = tl_real_result_dtype(TL_TENSORS(input));
    int64_t batch = tl_size(input, 0), channels = tl_size(input, 1);
    double lowest, highest;
    if (tl_read_range_to_check(input, &lowest, &highest))
        return NULL;
    /* Large values are scaled down and squared in float64, so that their squares stay finite. */
    double peak = fmax(-lowest, highest), unit = isfinite(peak) ? fmax(1, peak / 1e150) : 1;
    tl_tensor *x = tl_to_compute_dtype(peak < 1e9 ? dtype : TL_F64, input);
    tl_tensor *scaled = unit > 1 ? tl_div(x, tl_number(unit)) : x;

    /* The channels are pooled as if they were the height. An even window gives one extra row, at
     * the end. */
    tl_tensor *squares = tl_reshape(tl_square(scaled), TL_INTS(batch, 1, channels, -1));
    tl_pool_options windows = {.stride = TL_INTS(1), .padding = TL_INTS(size / 2, 0)};
    tl_tensor *means =
        tl_narrow(tl_avg_pool2d(squares, TL_INTS(size, 1), &windows), 2, 0, channels);
    tl_tensor *base =
        tl_add(tl_mul_number(tl_reshape_as(means, x), alpha), tl_number(k / unit / unit));
    tl_tensor *y = tl_div(scaled, tl_pow(base, tl_number(beta)));
    return TL_RESULT(tl_cast(unit > 1 ? tl_mul_number(y, pow(unit, 1 - 2 * beta)) : y, dtype));
}
