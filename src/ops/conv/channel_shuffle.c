#include "ops/common/operator.h"

static tl_tensor *shuffle_into(tl_tensor *output, tl_tensor *input, int64_t groups);

/* Shuffling by the size of a group undoes it. */
static tl_tensor *shuffle_grad(const tl_backward_context *ctx, int input)
{
    const int64_t *groups = ctx->args;
    return shuffle_into(tl_input_empty(ctx, 0), ctx->grad,
                        tl_imax(tl_size(ctx->grad, 1) / *groups, 1));
}

static tl_tensor *shuffle_into(tl_tensor *output, tl_tensor *input, int64_t groups)
{
    static const tl_derivative derivative = {"ChannelShuffleBackward0", shuffle_grad};
    int64_t members = tl_size(input, 1) / groups;
    tl_tensor *to = tl_unflatten(tl_detach(output), 1, TL_INTS(members, groups));
    tl_tensor *from =
        tl_transpose(tl_unflatten(tl_detach(input), 1, TL_INTS(groups, members)), 1, 2);
    if (!TL_PRESENT(to, from) || tl_copy_values(to, from))
        return NULL;
    return tl_record(output,
                     &(tl_node_spec){&derivative, .inputs = TL_TENSORS(input), TL_ARGS(groups)});
}

tl_tensor *tl_channel_shuffle(tl_tensor *input, int64_t groups)
{
    TL_OPERATOR("channel_shuffle");
    if (!TL_PRESENT(input))
        return NULL;
    if (tl_ndim(input) < 3)
        return tl_fail_null(TL_ERR_SHAPE, "input %s needs at least 3 dimensions",
                            tl_shape_string(input).text);
    if (groups < 1 || tl_size(input, 1) % groups)
        return tl_fail_null(TL_ERR_SHAPE,
                            "groups is %" PRId64
                            ", but must be positive and divide the channels of input %s",
                            groups, tl_shape_string(input).text);
    return TL_RESULT(
        shuffle_into(tl_new_image(input, input->dtype, tl_shape_of(input)), input, groups));
}
