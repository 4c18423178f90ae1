/* Power-average pooling. */
#include "ops/common/formula.h"
#include "ops/common/image.h"
#include "ops/common/result_layout.h"

static tl_tensor *window_maxima(tl_tensor *x, int rank, tl_ints kernel_size,
                                const tl_pool_options *options)
{
    return (rank == 1   ? tl_max_pool1d
            : rank == 2 ? tl_max_pool2d
                        : tl_max_pool3d)(x, kernel_size, options);
}

/* The elements of the windows that gave `pooled`, along a new dimension; 0 beyond `x`. */
static tl_tensor *window_elements(tl_tensor *x, const tl_tensor *pooled, int rank,
                                  const int64_t kernel[3], const int64_t stride[3])
{
    int64_t margins[6] = {0}, lengths[3];
    for (int back = 0; back < rank; back++) {
        int64_t size = tl_size(x, -1 - back), last = tl_size(pooled, -1 - back) - 1;
        lengths[2 - back] = tl_imin(kernel[2 - back], size);
        margins[2 * back + 1] = last * stride[2 - back] + lengths[2 - back] - size;
    }
    x = tl_pad(x, (tl_ints){margins, 2 * rank}, "constant", 0);
    for (int axis = 3 - rank; axis < 3; axis++)
        x = tl_windows(x, -rank, lengths[axis], stride[axis]);
    return tl_flatten(x, -rank, -1);
}

static tl_tensor *lp_pool(tl_tensor *input, int rank, double p, tl_ints kernel_size,
                          const tl_pool_options *options)
{
    tl_pool_options given = options ? *options : (tl_pool_options){0};
    int64_t kernel[3], stride[3];
    if (!TL_PRESENT(input) || tl_check_kind(input, "input", TL_FLOATING) ||
        tl_spatial_option(kernel_size, "kernel_size", rank, 1, 1, kernel) ||
        tl_spatial_option(given.stride.count ? given.stride : kernel_size, "stride", rank, 1, 1,
                          stride))
        return NULL;
    if (p == 0 || isnan(p))
        return tl_fail_null(TL_ERR_VALUE, "norm_type is %g, but must be a number other than 0", p);
    if (given.padding.count || given.dilation.count || given.divisor_override.given)
        return tl_fail_null(TL_ERR_ARGUMENT, "takes no padding, dilation or divisor_override");
    double sign = copysign(1, p);
    tl_tensor *x = tl_widen(input), *zero = tl_number(0), *one = tl_number(1);
    tl_tensor *magnitudes = tl_abs(isinf(p) ? x : tl_detach(x));
    tl_tensor *peaks = tl_mul_number(
        window_maxima(tl_mul_number(magnitudes, sign), rank, kernel_size, options), sign);
    if (!peaks || isinf(p))
        return tl_cast(peaks, input->dtype);

    /* Each window is divided by its largest magnitude, which keeps the powers in range. */
    tl_tensor *units = tl_where(tl_logical_or(tl_eq(peaks, zero), tl_isinf(peaks)), one, peaks);
    tl_tensor *plane = tl_ones((tl_ints){x->layout.shape + tl_ndim(x) - rank, rank},
                               &(tl_tensor_options){TL_BOOL, tl_device_of(x)});
    tl_tensor *is_inside = window_elements(plane, peaks, rank, kernel, stride);
    tl_tensor *ratios =
        tl_div(window_elements(x, peaks, rank, kernel, stride), tl_unsqueeze(units, -1));
    tl_tensor *powers =
        tl_where(is_inside, tl_pow(tl_where(is_inside, ratios, one), tl_number(p)), zero);
    tl_tensor *means = tl_div(tl_sum_along(powers, -1), tl_sum_along(is_inside, -1));
    tl_tensor *sums =
        tl_mul_number(means, (double)kernel[0] * (double)kernel[1] * (double)kernel[2]);
    /* A root's derivative is infinite at zero, so the gradient there is taken as zero. */
    tl_tensor *is_zero = tl_eq(sums, zero);
    tl_tensor *roots = tl_pow(tl_where(is_zero, one, sums), tl_number(1 / p));
    tl_tensor *y = tl_mul(units, tl_where(is_zero, tl_number(pow(0, 1 / p)), roots));
    y = tl_in_order(tl_cast(y, input->dtype), tl_pooled_order(magnitudes, rank));
    return tl_laid_out_for(y, TL_TENSORS(y)); /* PyTorch takes the root after pooling */
}

tl_tensor *tl_lp_pool1d(tl_tensor *input, double norm_type, tl_ints kernel_size,
                        const tl_pool_options *options)
{
    TL_OPERATOR("lp_pool1d");
    TL_AUTOCAST_AS(isinf(norm_type) ? "max_pool1d" : "lp_pool1d", &input);
    return TL_RESULT(lp_pool(input, 1, norm_type, kernel_size, options));
}

tl_tensor *tl_lp_pool2d(tl_tensor *input, double norm_type, tl_ints kernel_size,
                        const tl_pool_options *options)
{
    TL_OPERATOR("lp_pool2d");
    TL_AUTOCAST_AS(isinf(norm_type) ? "max_pool2d" : "lp_pool2d", &input);
    return TL_RESULT(lp_pool(input, 2, norm_type, kernel_size, options));
}

tl_tensor *tl_lp_pool3d(tl_tensor *input, double norm_type, tl_ints kernel_size,
                        const tl_pool_options *options)
{
    TL_OPERATOR("lp_pool3d");
    TL_AUTOCAST_AS(isinf(norm_type) ? "max_pool3d" : "lp_pool3d", &input);
    return TL_RESULT(lp_pool(input, 3, norm_type, kernel_size, options));
}
