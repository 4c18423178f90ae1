/* Differentiable send and receive. The derivative of each is the other.
 *
 * A node has an edge to the tensor that it sent, if any. If the message carries a gradient, an edge
 * to the node of the original message comes first. No gradient flows along that edge: it makes the
 * ranks' backward passes reach the same messages, in the same order. */
#include "autograd/node.h"
#include "device/launch/launch.h"
#include "distributed/job.h"

static tl_status send_grads(const tl_backward_context *ctx);
static tl_status recv_grads(const tl_backward_context *ctx);

static const tl_derivative send_derivative = {"SendBackward", .grads = send_grads};
static const tl_derivative recv_derivative = {"RecvBackward", .grads = recv_grads};

/* `sent` is TL_NONE for a receive, and `answered` is NULL unless the message is a gradient. */
static tl_node *record(tl_link *link, tl_tensor *sent, tl_tensor *output, tl_node *original)
{
    tl_tensor *both[] = {TL_NONE, sent};
    tl_tensors inputs = {both + !original, (original != NULL) + (sent != TL_NONE)};
    const tl_derivative *derivative = sent == TL_NONE ? &recv_derivative : &send_derivative;
    tl_node *node = tl_node_new(&(tl_node_spec){derivative, .inputs = inputs}, TL_TENSORS(output));
    if (tl_node_connect(node, inputs))
        return NULL;
    if (original)
        node->inputs[0] = (tl_edge){tl_retain(original), 0};
    tl_link_attach(link, node, original ? original->held : NULL);
    return node;
}

static tl_tensor *with_history(tl_tensor *tensor, tl_node *node)
{
    return node && tl_set_history(tensor, node, 0) == TL_OK ? tensor : NULL;
}

/* A gradient has a tag that no user can choose, and that names the message which it answers. */
static tl_work *start_grad_message(tl_link *original, tl_exchange exchange)
{
    exchange.peer = original->peer;
    exchange.tag = TL_MAX_TAG + 1 + (int)(original->report.serial % (TL_MAX_TAG + 1));
    exchange.original = original;
    exchange.link = tl_link_new(original->group);
    return exchange.link ? tl_start_exchange(original->group, &exchange) : NULL;
}

static int receiver_of(const tl_link *link)
{
    return link->group->job_ranks[link->peer];
}

static tl_status explain_missing_gradient(const tl_link *link)
{
    if (link->report.state != TL_LINK_IN_PLACE)
        return TL_OK;
    return tl_fail(TL_ERR_AUTOGRAD,
                   "rank %d received this tensor in place, which records no history, so no "
                   "gradient can come back; have recv make a new tensor, as in x = recv(src=%d)",
                   receiver_of(link), tl_job.rank);
}

static tl_status send_grads(const tl_backward_context *ctx)
{
    tl_link *link = ctx->node->held;
    tl_tensor *grad = tl_input_empty(ctx, 0);
    tl_work *work =
        start_grad_message(link, (tl_exchange){"recv", "the receipt of a sent tensor's gradient",
                                               .kind = TL_TRANSFER_RECV, TL_NONE, grad});
    TL_TRY(tl_work_wait(work));
    if (work->awaits_grad)
        return explain_missing_gradient(link);
    if (tl_is_recording() && !work->peer_headers->is_recorded)
        return tl_fail(TL_ERR_AUTOGRAD,
                       "this pass creates a graph, but the one on rank %d does not, so higher "
                       "derivatives would lack its part; pass create_graph=True on both",
                       receiver_of(link));
    if (tl_is_recording())
        grad = with_history(grad, record(work->link, TL_NONE, grad, ctx->node));
    return tl_status_of(ctx->results[ctx->node->input_count - 1] = grad);
}

static tl_status wait_for_work(void *work)
{
    return tl_work_wait(work);
}

/* The sender is waiting, so it gets zeros if there is no gradient. The pass continues during the
 * send, whose work holds a reference, so no node overwrites the gradient. */
static tl_status recv_grads(const tl_backward_context *ctx)
{
    tl_tensor *grad = ctx->grad == TL_NONE ? tl_output_zeros(ctx, 0) : ctx->grad;
    tl_work *work = start_grad_message(
        ctx->node->held,
        (tl_exchange){"send", "the return of a received tensor's gradient",
                      .kind = TL_TRANSFER_SEND, grad, TL_NONE, .is_recorded = tl_is_recording()});
    if (!work || (tl_is_recording() && !record(work->link, grad, grad, ctx->node)))
        return tl_failure();
    return tl_queue_callback(wait_for_work, (tl_payload){tl_retain(work), tl_release});
}

/* Returns the finished work. */
static tl_work *run_message(tl_group *group, tl_exchange exchange)
{
    if (tl_check_tag(exchange.tag) || tl_check_group(group) ||
        !(exchange.link = tl_link_new(group)))
        return NULL;
    tl_work *work = tl_start_exchange(group, &exchange);
    if (tl_work_wait(work))
        return NULL;
    tl_release_settled_links(group);
    return work;
}

tl_tensor *tl_dist_send(tl_group *group, tl_tensor *input, int to, int tag)
{
    TL_OPERATOR("send");
    if (!TL_PRESENT(input))
        return NULL;
    bool is_recorded = tl_would_record(TL_TENSORS(input));
    tl_exchange exchange = {"send",     .kind = TL_TRANSFER_SEND, input, TL_NONE, .peer = to, tag,
                            is_recorded};
    tl_tensor *token = tl_zero_(tl_new_on_device_of(input, input->dtype, TL_NO_INTS));
    tl_work *work = token ? run_message(group, exchange) : NULL;
    if (!work)
        return NULL;
    return TL_RESULT(is_recorded ? with_history(token, record(work->link, input, token, NULL))
                                 : token);
}

tl_tensor *tl_dist_recv(tl_group *group, int from, int tag, const tl_device *device)
{
    TL_OPERATOR("recv");
    tl_exchange exchange = {"recv", .kind = TL_TRANSFER_RECV, TL_NONE, TL_NONE, .peer = from, tag};
    tl_work *work = run_message(group, exchange);
    if (!work)
        return NULL;
    tl_tensor_options place = {.device = device ? device : &tl_cpu_device};
    tl_tensor *output = tl_to(tl_detach(work->destination), &place);
    if (output && work->peer_headers->is_recorded && tl_is_recording())
        output = with_history(output, record(work->link, TL_NONE, output, NULL));
    return TL_RESULT(output);
}
