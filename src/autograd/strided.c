/* The view step for a view that is given by strides and an offset into a storage.
 *
 * Gradients may have any layout, so it rebuilds the forward pass's addresses in a scratch
 * buffer. */
#include "autograd/node.h"
#include "autograd/view.h"
#include "device/launch/launch.h"

static tl_tensor *at_offset(const tl_tensor *memory, tl_layout layout, int64_t shift)
{
    layout.offset += shift;
    return tl_alias(memory, &layout);
}

static tl_tensor *addresses_of(const tl_layout *layout, tl_tensor *indices, int64_t lowest)
{
    return tl_reshape(at_offset(indices, *layout, -lowest), TL_INTS(-1));
}

/* Adds `values` into a zeroed buffer through the layout `from`, and reads it through `to`. Where
 * elements of `sharers`, one of the two, share an address, the value is split equally among them.
 * This is linear, and its transpose is the same with `from` and `to` exchanged. */
static tl_tensor *remap(tl_tensor *values, const tl_layout *from, const tl_layout *to,
                        const tl_layout *sharers)
{
    tl_ints shape = {to->shape, to->ndim};
    int64_t numel = 0, lows[2], highs[2];
    if (!values || tl_check_shape(shape, &numel))
        return NULL;
    if (numel == 0 || values->numel == 0)
        return tl_new_zeros(values, shape, NULL);
    tl_reach(from, &lows[0], &highs[0]);
    tl_reach(to, &lows[1], &highs[1]);
    int64_t lowest = tl_imin(lows[0], lows[1]), span = tl_imax(highs[0], highs[1]) - lowest + 1;
    if (!tl_would_record(TL_TENSORS(values)) && !tl_overlaps_itself(from) &&
        !tl_overlaps_itself(to)) {
        tl_tensor *memory = tl_new_zeros(values, TL_INTS(span), NULL);
        return tl_copy_values(at_offset(memory, *from, -lowest), values)
                   ? NULL
                   : at_offset(memory, *to, -lowest);
    }

    tl_tensor *indices = tl_arange(TL_NONE, tl_integer(span), TL_NONE,
                                   &(tl_tensor_options){.device = values->storage->device});
    tl_tensor *wide = tl_is_half(values->dtype) ? tl_cast(values, TL_F32) : values;
    tl_tensor *memory = tl_index_put_(tl_new_zeros(wide, TL_INTS(span), NULL),
                                      TL_TENSORS(addresses_of(from, indices, lowest)),
                                      tl_reshape(wide, TL_INTS(-1)), true);
    if (tl_overlaps_itself(sharers)) {
        tl_tensor *counts = tl_index_put_(tl_zeros_like(memory, NULL),
                                          TL_TENSORS(addresses_of(sharers, indices, lowest)),
                                          tl_new_ones(memory, TL_NO_INTS, NULL), true);
        memory = tl_div(memory, tl_clamp(counts, tl_integer(1), TL_NONE));
    }
    tl_tensor *picked = tl_index_select(memory, 0, addresses_of(to, indices, lowest));
    return tl_cast(tl_unlink_view(tl_reshape(picked, shape)), values->dtype);
}

enum { INPUT, BASE };

/* The base gets the gradient of the elements that lie outside the input. */
static tl_tensor *strided_grad(const tl_backward_context *ctx, int input)
{
    const tl_strided_args *at = ctx->args;
    if (input == INPUT)
        return remap(ctx->grad, &at->view, &at->input, &at->input);
    tl_tensor *ones = tl_new_ones(ctx->grad, (tl_ints){at->input.shape, at->input.ndim}, NULL);
    tl_tensor *is_in_input = tl_gt(remap(ones, &at->input, &at->base, &at->input), tl_integer(0));
    return tl_where(is_in_input, tl_number(0), remap(ctx->grad, &at->view, &at->base, &at->base));
}

static bool is_empty(const tl_layout *layout)
{
    for (int dim = 0; dim < layout->ndim; dim++)
        if (layout->shape[dim] == 0)
            return true;
    return false;
}

/* Whether `tensor` has the base's dense layout, and contains every element of the view. */
static bool contains_view(const tl_tensor *tensor, const tl_strided_args *at)
{
    tl_order order = tl_order_like(&at->base);
    if (tensor->numel == 0 || !tl_same_strides(&tensor->layout, &at->base) ||
        !tl_is_dense_in_order(&at->base, &order))
        return false;
    int64_t lowest, highest;
    tl_reach(&at->view, &lowest, &highest);
    return lowest >= at->base.offset && highest < at->base.offset + tensor->numel;
}

static tl_tensor *replay_strided(tl_tensor *tensor, const void *args)
{
    const tl_strided_args *at = args;
    tl_layout layout = at->view;
    if (is_empty(&layout))
        layout.offset = tensor->layout.offset;
    else if (contains_view(tensor, at))
        layout.offset += tensor->layout.offset - at->base.offset;
    else
        return remap(tensor, &at->base, &at->view, &at->base);
    return tl_strided_view(tensor, &layout);
}

const tl_view_step tl_strided_step = {{"AsStridedBackward0", strided_grad}, replay_strided};

/* The view may contain elements outside `input`, so its one step starts from the base. */
tl_tensor *tl_strided_view(tl_tensor *input, const void *layout)
{
    tl_tensor *base = tl_base(input), *root = base == TL_NONE ? input : base;
    if (!root)
        return NULL;
    tl_strided_args at = {input->layout, root->layout, *(const tl_layout *)layout};
    tl_tensor *view = tl_link_view(tl_alias(input, layout), root, &tl_strided_step, &at, sizeof at);
    tl_tensors inputs = TL_TENSORS(input, tl_requires_grad(input) ? base : TL_NONE);
    return tl_record(view, &(tl_node_spec){&tl_strided_step.derivative, inputs, TL_ARGS(at)});
}
