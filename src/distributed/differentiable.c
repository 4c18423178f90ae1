/* Collectives with derivatives.
 *
 * The ranks' backward passes together differentiate the sum of their losses, so each derivative is
 * the adjoint exchange: a broadcast's is a sum on its root.
 * Nodes run newest first, so every rank meets them in the reverse of the forward order. */
#include "autograd/node.h"
#include "device/launch/launch.h"
#include "distributed/job.h"

typedef struct {
    tl_combiner combiner;
    int peer;
} exchange_args;

static tl_group *group_of(const tl_backward_context *ctx)
{
    return ctx->node->held;
}

/* Another rank waits for what this node sends, so it runs even with no gradient to pass on. */
static tl_tensor *grad_or_zeros(const tl_backward_context *ctx)
{
    return ctx->grad == TL_NONE ? tl_output_zeros(ctx, 0) : ctx->grad;
}

static bool is_recorded_anywhere(const tl_work *work)
{
    for (int i = 0; i < work->group->size; i++)
        if (work->peer_headers[i].is_recorded)
            return true;
    return false;
}

/* Unlike tl_record(), this needs no input that requires grad here. */
static tl_tensor *record(tl_tensor *output, tl_group *group, const tl_derivative *derivative,
                         tl_tensors inputs, exchange_args args)
{
    if (!output || !tl_is_recording() || !tl_is_floating(output->dtype))
        return output;
    tl_node *node = tl_node_new(&(tl_node_spec){derivative, .inputs = inputs, TL_ARGS(args)},
                                TL_TENSORS(output));
    if (tl_node_connect(node, inputs))
        return NULL;
    static const tl_awaited by_all_ranks;
    node->awaited = &by_all_ranks;
    node->held = tl_retain(group);
    return tl_set_history(output, node, 0) ? NULL : output;
}

/* `output` is new, and is the exchange's target unless this rank takes nothing. */
static tl_tensor *run_collective(tl_group *group, tl_exchange exchange, tl_tensor *input,
                                 tl_tensor *output, const tl_derivative *derivative)
{
    exchange.is_recorded = tl_would_record(TL_TENSORS(input));
    tl_work *work = output ? tl_start_exchange(group, &exchange) : NULL;
    if (tl_work_wait(work))
        return NULL;
    exchange_args args = {exchange.combiner, exchange.peer};
    return is_recorded_anywhere(work) ? record(output, group, derivative, TL_TENSORS(input), args)
                                      : output;
}

static tl_status set_result(const tl_backward_context *ctx, tl_tensor *grad)
{
    return tl_status_of(ctx->results[0] = grad);
}

static tl_status all_reduce_grads(const tl_backward_context *ctx)
{
    const exchange_args *args = ctx->args;
    return set_result(ctx, tl_dist_all_reduce(group_of(ctx), grad_or_zeros(ctx), args->combiner));
}

static tl_status reduce_grads(const tl_backward_context *ctx)
{
    const exchange_args *args = ctx->args;
    tl_tensor *grad = tl_dist_broadcast(group_of(ctx), grad_or_zeros(ctx), args->peer);
    return set_result(ctx, args->combiner == TL_COMBINE_AVERAGE
                               ? tl_div(grad, tl_integer(group_of(ctx)->size))
                               : grad);
}

static tl_status broadcast_grads(const tl_backward_context *ctx)
{
    const exchange_args *args = ctx->args;
    return set_result(
        ctx, tl_dist_reduce(group_of(ctx), grad_or_zeros(ctx), args->peer, TL_COMBINE_SUM));
}

static tl_status all_gather_grads(const tl_backward_context *ctx)
{
    tl_tensor *sums = tl_dist_all_reduce(group_of(ctx), grad_or_zeros(ctx), TL_COMBINE_SUM);
    return set_result(ctx, tl_select(sums, 0, group_of(ctx)->rank));
}

static const tl_derivative all_reduce_derivative = {"AllReduceBackward", .grads = all_reduce_grads};
static const tl_derivative reduce_derivative = {"ReduceBackward", .grads = reduce_grads};
static const tl_derivative broadcast_derivative = {"BroadcastBackward", .grads = broadcast_grads};
static const tl_derivative all_gather_derivative = {"AllGatherBackward", .grads = all_gather_grads};

static tl_tensor *blank_like(tl_tensor *input)
{
    return tl_new_on_device_of(input, input->dtype, tl_shape_of(input));
}

tl_tensor *tl_dist_all_gather(tl_group *group, tl_tensor *input)
{
    TL_OPERATOR("all_gather");
    if (!TL_PRESENT(input) || tl_check_group(group))
        return NULL;
    int64_t shape[TL_MAX_DIMS + 1] = {group->size};
    memcpy(shape + 1, input->layout.shape, (size_t)input->layout.ndim * sizeof *shape);
    tl_tensor *output =
        tl_new_on_device_of(input, input->dtype, (tl_ints){shape, input->layout.ndim + 1});
    tl_exchange exchange = {"all_gather", .kind = TL_TRANSFER_ALL_GATHER, input, output};
    return TL_RESULT(run_collective(group, exchange, input, output, &all_gather_derivative));
}

/* The derivatives of these combiners need every rank's values, so they run as an all-gather and a
 * local reduction. A rank cannot know whether another records, so all floating-point inputs do. */
static bool needs_all_values(const tl_tensor *input, tl_combiner combiner)
{
    return tl_is_floating(input->dtype) && combiner >= TL_COMBINE_PRODUCT &&
           combiner <= TL_COMBINE_MAX;
}

static tl_tensor *combine_gathered(tl_group *group, tl_tensor *input, tl_combiner combiner)
{
    tl_tensor *all = tl_dist_all_gather(group, input);
    if (combiner == TL_COMBINE_PRODUCT)
        return tl_prod_over(all, TL_INTS(0), false, TL_DTYPE_AUTO);
    return (combiner == TL_COMBINE_MIN ? tl_amin : tl_amax)(all, TL_INTS(0), false);
}

tl_tensor *tl_dist_all_reduce(tl_group *group, tl_tensor *input, tl_combiner combiner)
{
    TL_OPERATOR("all_reduce");
    if (!TL_PRESENT(input))
        return NULL;
    if (needs_all_values(input, combiner))
        return TL_RESULT(combine_gathered(group, input, combiner));
    tl_tensor *output = blank_like(input);
    tl_exchange exchange = {"all_reduce", .kind = TL_TRANSFER_ALL_REDUCE, input, output, combiner};
    return TL_RESULT(run_collective(group, exchange, input, output, &all_reduce_derivative));
}

tl_tensor *tl_dist_reduce(tl_group *group, tl_tensor *input, int root, tl_combiner combiner)
{
    TL_OPERATOR("reduce");
    if (!TL_PRESENT(input) || tl_check_group(group) || tl_check_rank(group, root))
        return NULL;
    bool is_root = group->rank == root;
    if (needs_all_values(input, combiner))
        return TL_RESULT(
            tl_where(tl_boolean(is_root), combine_gathered(group, input, combiner), tl_number(0)));
    tl_tensor *output = is_root ? blank_like(input) : tl_zero_(blank_like(input));
    tl_exchange exchange = {
        "reduce", .kind = TL_TRANSFER_REDUCE, input, is_root ? output : TL_NONE, combiner, root};
    return TL_RESULT(run_collective(group, exchange, input, output, &reduce_derivative));
}

tl_tensor *tl_dist_broadcast(tl_group *group, tl_tensor *input, int root)
{
    TL_OPERATOR("broadcast");
    if (!TL_PRESENT(input))
        return NULL;
    bool is_root = tl_dist_rank(group) == root;
    tl_tensor *output = blank_like(input);
    if (is_root && tl_copy_values(output, input))
        return NULL;
    tl_exchange exchange = {"broadcast", .kind = TL_TRANSFER_BROADCAST, is_root ? output : TL_NONE,
                            is_root ? TL_NONE : output, .peer = root};
    return TL_RESULT(run_collective(group, exchange, input, output, &broadcast_derivative));
}
