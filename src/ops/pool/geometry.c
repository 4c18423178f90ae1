#include "ops/pool/geometry.h"

tl_status tl_read_pool_windows(tl_ints kernel_size, const tl_pool_options *options, int rank,
                               tl_pool *pool)
{
    if (kernel_size.count == 0)
        return tl_fail(TL_ERR_ARGUMENT, "kernel_size is empty, but needs one value or %d", rank);
    TL_TRY(tl_spatial_option(kernel_size, "kernel_size", rank, 1, 1, pool->kernel));
    TL_TRY(tl_spatial_option(options->stride.count ? options->stride : kernel_size, "stride", rank,
                             1, 1, pool->stride));
    TL_TRY(tl_spatial_option(options->padding, "padding", rank, 0, 0, pool->padding));
    return tl_spatial_option(options->dilation, "dilation", rank, 1, 1, pool->dilation);
}

tl_status tl_refuse_pool_windows(const tl_tensor *input, const tl_pool *pool, int rank,
                                 const char *fault)
{
    return tl_fail(
        TL_ERR_SHAPE, "for input %s with kernel_size=%s, stride=%s, padding=%s and dilation=%s, %s",
        tl_shape_string(input).text, tl_axes_string(pool->kernel, rank).text,
        tl_axes_string(pool->stride, rank).text, tl_axes_string(pool->padding, rank).text,
        tl_axes_string(pool->dilation, rank).text, fault);
}

tl_status tl_find_pool_geometry(tl_tensor *input, int rank, tl_ints kernel_size,
                                const tl_pool_options *options, tl_pool *pool)
{
    if (!TL_PRESENT(input))
        return tl_failure();
    TL_TRY(tl_check_image(input, rank));
    if (tl_size(input, -1 - rank) == 0)
        return tl_fail(TL_ERR_SHAPE, "input %s has no channels, but only the batch may be empty",
                       tl_shape_string(input).text);
    TL_TRY(tl_read_pool_windows(kernel_size, options, rank, pool));
    tl_image_sizes(input, rank, pool->input);

    for (int axis = 0; axis < 3; axis++) {
        int64_t size = pool->input[axis], stride = pool->stride[axis],
                padding = pool->padding[axis];
        if (padding > pool->kernel[axis] / 2)
            return tl_refuse_pool_windows(input, pool, rank, "the padding exceeds half the kernel");
        bool overflow = false;
        int64_t span = tl_checked_mul(pool->kernel[axis] - 1, pool->dilation[axis], &overflow);
        int64_t padded = tl_checked_add(size, 2 * padding, &overflow);
        tl_checked_add(tl_checked_add(padded, span, &overflow), stride, &overflow);
        if (overflow)
            return tl_refuse_pool_windows(input, pool, rank,
                                          "the windows' positions overflow 64 bits");
        int64_t room = padded - span - 1 + (options->ceil_mode ? stride - 1 : 0);
        if (room < 0)
            return tl_refuse_pool_windows(
                input, pool, rank,
                "a window is larger than the padded input, so the output would be empty");
        int64_t last = room / stride;
        pool->output[axis] = last * stride >= size + padding ? last : last + 1;
    }
    return TL_OK;
}

tl_status tl_find_adaptive_pool_geometry(tl_tensor *input, int rank, tl_ints output_size,
                                         tl_pool *pool)
{
    if (!TL_PRESENT(input))
        return tl_failure();
    TL_TRY(tl_check_image(input, rank));
    if (output_size.count == 0)
        return tl_fail(TL_ERR_ARGUMENT, "output_size is empty, but needs one value or %d", rank);
    TL_TRY(tl_spatial_option(output_size, "output_size", rank, 1, 0, pool->output));
    tl_image_sizes(input, rank, pool->input);
    pool->is_adaptive = true;
    bool overflow = false;
    for (int axis = 0; axis < 3; axis++)
        tl_checked_mul(pool->input[axis], pool->output[axis], &overflow);
    return overflow
               ? tl_fail(TL_ERR_SHAPE,
                         "for input %s and output_size=%s, the windows' positions overflow 64 bits",
                         tl_shape_string(input).text, tl_axes_string(pool->output, rank).text)
               : TL_OK;
}
