#include "ops/common/formula.h"
#include "ops/pool/geometry.h"

static const tl_pool_options default_options;

/* A size that is given must be within a stride of the smallest that pools to the input's. */
static tl_status find_unpooled_sizes(const tl_tensor *input, int rank, const tl_pool *pool,
                                     tl_ints given, int64_t sizes[3])
{
    TL_TRY(tl_check_ints(given, "output_size"));
    if (given.count != 0 && given.count != rank && given.count != rank + 2 &&
        given.count != input->layout.ndim)
        return tl_fail(TL_ERR_VALUE, "output_size %s has %d values, but needs %d or %d",
                       tl_ints_string(given).text, given.count, rank, rank + 2);
    tl_image_sizes(input, rank, sizes);
    for (int axis = 3 - rank; axis < 3; axis++) {
        bool overflow = false;
        int64_t stride = pool->stride[axis],
                lowest = tl_checked_mul(sizes[axis] - 1, stride, &overflow);
        lowest = tl_checked_add(lowest, pool->kernel[axis], &overflow);
        lowest =
            tl_checked_add(lowest, tl_checked_mul(-2, pool->padding[axis], &overflow), &overflow);
        int64_t most = tl_checked_add(lowest, stride - 1, &overflow);
        if (overflow || lowest <= 0)
            return tl_refuse_pool_windows(input, pool, rank,
                                          overflow ? "the output's size overflows 64 bits"
                                                   : "the output would be empty");
        sizes[axis] = given.count ? given.values[given.count - 3 + axis] : lowest;
        if (sizes[axis] <= tl_imax(lowest - stride, 0) || sizes[axis] > most)
            return tl_fail(TL_ERR_VALUE,
                           "output_size %s has %" PRId64 " where input %s needs %" PRId64
                           " to %" PRId64,
                           tl_ints_string(given).text, sizes[axis], tl_shape_string(input).text,
                           tl_imax(lowest - stride, 0) + 1, most);
    }
    return TL_OK;
}

/* Where an index repeats, only the value that stayed gets the gradient. */
static tl_tensor *unpool_grad(const tl_backward_context *ctx, int input)
{
    int rank = *(const int *)ctx->args;
    tl_tensor *indices =
        tl_to(ctx->saved[0], &(tl_tensor_options){.device = tl_device_of(ctx->grad)});
    tl_tensor *places = tl_flatten(indices, -rank, -1), *planes = tl_flatten(ctx->grad, -rank, -1);
    if (!TL_PRESENT(places, planes))
        return NULL;
    tl_tensor *sources = tl_expand_as(tl_arange_on_device_of(places, tl_size(places, -1)), places);
    tl_tensor *writers = tl_scatter_(tl_new_like(planes, TL_I64), -1, places, sources);
    tl_tensor *has_stayed = tl_eq(tl_gather(writers, -1, places), sources);
    return tl_reshape(tl_where(has_stayed, tl_gather(planes, -1, places), tl_number(0)),
                      tl_input_shape(ctx, 0));
}

static const tl_derivative unpool_derivative = {"MaxUnpoolBackward", unpool_grad};

static tl_tensor *max_unpool(tl_tensor *input, tl_tensor *indices, int rank, tl_ints kernel_size,
                             tl_ints output_size, const tl_pool_options *options)
{
    tl_pool pool = {0};
    int64_t sizes[3];
    if (!TL_PRESENT(input, indices) || tl_check_image(input, rank) ||
        tl_check_kind(indices, "indices", TL_INTEGER) ||
        tl_read_pool_windows(kernel_size, options ? options : &default_options, rank, &pool) ||
        find_unpooled_sizes(input, rank, &pool, output_size, sizes))
        return NULL;
    if (!tl_ints_equal(tl_shape_of(input), tl_shape_of(indices)))
        return tl_fail_null(TL_ERR_SHAPE, "indices has shape %s, but needs that of input %s",
                            tl_shape_string(indices).text, tl_shape_string(input).text);
    /* Here PyTorch treats a 1-D input as [L, 1], where elsewhere it uses [1, L]. */
    tl_tensor *pictures = rank == 1 ? tl_unsqueeze(tl_detach(input), -1) : input;
    bool is_channels_last = pictures && rank < 3 && tl_resembles_channels_last(&pictures->layout);
    tl_order order =
        is_channels_last ? tl_channels_last_order(input->layout.ndim) : tl_row_major_order();
    tl_tensor *y =
        pictures ? tl_fill_new(tl_new_resized(input, rank, sizes, input->dtype, order), 0) : NULL;
    tl_tensor *places = tl_cast(indices, TL_I64);
    if (!tl_scatter_(tl_flatten(tl_detach(y), -rank, -1), -1, tl_flatten(places, -rank, -1),
                     tl_flatten(tl_detach(input), -rank, -1)))
        return NULL;
    y = tl_record(y, &(tl_node_spec){&unpool_derivative, TL_TENSORS(input), TL_TENSORS(places),
                                     TL_ARGS(rank)});
    return rank == 1 ? tl_ending_in_squeeze(y, -1) : y;
}

tl_tensor *tl_max_unpool1d(tl_tensor *input, tl_tensor *indices, tl_ints kernel_size,
                           tl_ints output_size, const tl_pool_options *options)
{
    TL_OPERATOR("max_unpool1d");
    TL_AUTOCAST(&input);
    return TL_RESULT(max_unpool(input, indices, 1, kernel_size, output_size, options));
}

tl_tensor *tl_max_unpool2d(tl_tensor *input, tl_tensor *indices, tl_ints kernel_size,
                           tl_ints output_size, const tl_pool_options *options)
{
    TL_OPERATOR("max_unpool2d");
    TL_AUTOCAST(&input);
    return TL_RESULT(max_unpool(input, indices, 2, kernel_size, output_size, options));
}

tl_tensor *tl_max_unpool3d(tl_tensor *input, tl_tensor *indices, tl_ints kernel_size,
                           tl_ints output_size, const tl_pool_options *options)
{
    TL_OPERATOR("max_unpool3d");
    TL_AUTOCAST(&input);
    return TL_RESULT(max_unpool(input, indices, 3, kernel_size, output_size, options));
}
