/* Runs a planned backward pass.
 *
 * A node is ready when every edge that leads to it has delivered. Of the ready nodes, leaves go
 * first and then the newest, so the order is the same on every run. Each gradient in flight has
 * the pass as its one owner wherever possible, which lets sums and derivatives reuse its memory. */
#include "autograd/deferred_grads.h"
#include "autograd/pass.h"
#include "base/memory.h"
#include "device/diagnostics/profile.h"
#include "device/diagnostics/watch.h"
#include "tensor/meta.h"

static uint64_t priority(const tl_pass *pass, int64_t task)
{
    const tl_node *node = pass->walk.tasks[task].node;
    return node->sequence | (uint64_t)(node->input_count == 0) << 63;
}

static void push_ready(tl_pass *pass, int64_t task)
{
    int64_t at = pass->ready_count++;
    for (; at > 0 && priority(pass, pass->ready[(at - 1) / 2]) < priority(pass, task);
         at = (at - 1) / 2)
        pass->ready[at] = pass->ready[(at - 1) / 2];
    pass->ready[at] = task;
}

static int64_t pop_ready(tl_pass *pass)
{
    int64_t *heap = pass->ready, top = heap[0], last = heap[--pass->ready_count], at = 0;
    for (int64_t child; (child = 2 * at + 1) < pass->ready_count; at = child) {
        if (child + 1 < pass->ready_count &&
            priority(pass, heap[child + 1]) > priority(pass, heap[child]))
            child++;
        if (priority(pass, heap[child]) < priority(pass, last))
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return top;
}

static bool may_overwrite(const tl_tensor *grad)
{
    return tl_exists(grad) && !tl_is_recording() && tl_is_uniquely_owned(grad);
}

/* Adds `grad`, which the caller owns and releases, to the sum in `*slot`. */
static tl_status add_to_sum(tl_tensor **slot, tl_tensor *grad, bool may_defer)
{
    TL_OPERATOR(NULL);
    tl_tensor *previous = *slot, *sum = grad;
    if (previous && (may_overwrite(previous) || may_overwrite(grad))) {
        sum = may_overwrite(previous) ? previous : grad;
        tl_tensor *other = sum == previous ? grad : previous;
        if (may_defer && tl_same_strides(&previous->layout, &grad->layout))
            TL_TRY(tl_status_of(sum = tl_defer_sum(sum, other)));
        else
            TL_TRY(tl_add_gradient_to(sum, other));
    } else if (previous && !(sum = tl_add(previous, grad))) {
        return tl_failure();
    }
    *slot = tl_retain(sum);
    tl_release(previous);
    return TL_OK;
}

/* The one place where a gradient is checked against, and converted to, the shape, dtype and device
 * of its input. */
static tl_tensor *conform(const tl_node *node, int input, tl_tensor *grad)
{
    if (!tl_exists(grad))
        return grad;
    const tl_output_info *info = tl_edge_info(node->inputs[input]);
    tl_ints shape = tl_info_shape(info);
    if (!tl_ints_equal(tl_shape_of(grad), shape)) {
        if (!tl_broadcasts_to(shape, tl_shape_of(grad)))
            return tl_fail_null(
                TL_ERR_AUTOGRAD,
                "%s returned an invalid gradient for input %d: it has shape %s, but "
                "the input had shape %s",
                node->name, input, tl_shape_string(grad).text, tl_ints_string(shape).text);
        grad = tl_sum_to_size(grad, shape);
    }
    if (!grad ||
        (grad->dtype == info->dtype && grad->storage->device == info->device && !grad->is_number))
        return grad;
    if (grad->storage->device != info->device && shape.count > 0)
        return tl_fail_null(TL_ERR_DEVICE,
                            "%s returned a gradient on %s for input %d, which was on %s",
                            node->name, grad->storage->device->name, input, info->device->name);
    return tl_to(grad,
                 &(tl_tensor_options){.dtype = info->dtype, .device = info->device, .copy = true});
}

static tl_status call_derivative(tl_pass *pass, tl_node *node, tl_tensor *const *grads)
{
    tl_backward_context ctx = {
        .args = node->args,
        .grad = grads[0],
        .grads = grads,
        .saved = pass->unpacked,
        .needs = pass->needs,
        .results = pass->results,
        .owns_grad = may_overwrite(grads[0]) && !tl_has_hooks(node, TL_HOOK_AFTER_NODE),
        .node = node,
    };
    if (node->derivative->grads)
        return node->derivative->grads(&ctx);
    for (int i = 0; i < node->input_count; i++)
        if (ctx.needs[i] && !(ctx.results[i] = node->derivative->grad(&ctx, i)))
            return tl_failure();
    return TL_OK;
}

static tl_status unpack_and_derive(tl_pass *pass, tl_node *node, tl_tensor *const *grads)
{
    /* A custom function unpacks its saved tensors itself, on demand. */
    int count = node->is_custom ? 0 : node->saved_count, slot = 0;
    tl_status status = TL_OK;
    for (; slot < count && status == TL_OK; slot++)
        status = tl_status_of(pass->unpacked[slot] =
                                  tl_unpack(node, slot, pass->creates_graph, &pass->opened[slot]));
    if (status == TL_OK)
        status = call_derivative(pass, node, grads);
    while (slot > 0)
        tl_finish_reading(pass->opened[--slot]);
    return status;
}

/* Leaves a reference that the pass owns, or TL_NONE, in each of `pass->results`, even on
 * failure. */
static tl_status derive(tl_pass *pass, tl_node *node, tl_tensor *const *grads)
{
    TL_OPERATOR(NULL);
    bool has_grad = node->is_custom || node->awaited;
    for (int i = 0; i < node->output_count; i++)
        has_grad |= grads[i] != TL_NONE;
    tl_status status = has_grad ? unpack_and_derive(pass, node, grads) : TL_OK;
    for (int i = 0; i < node->input_count; i++) {
        tl_tensor *grad = !status && pass->needs[i] ? conform(node, i, pass->results[i]) : TL_NONE;
        status = grad ? status : tl_failure();
        pass->results[i] = grad ? tl_retain(grad) : TL_NONE;
    }
    return status;
}

static tl_status check_finite(const tl_pass *pass, const tl_node *node)
{
    TL_OPERATOR(NULL);
    for (int i = 0; i < node->input_count; i++) {
        tl_tensor *grad = pass->results[i];
        if (grad == TL_NONE || tl_is_meta(grad))
            continue;
        double has_nan = tl_item(tl_any(tl_isnan(grad), TL_NO_INTS, false));
        double has_inf = tl_item(tl_any(tl_isinf(grad), TL_NO_INTS, false));
        if (isnan(has_nan) || isnan(has_inf))
            return tl_failure();
        if (has_nan != 0 || has_inf != 0)
            return tl_fail(TL_ERR_AUTOGRAD, "%s returned %s values in the gradient of its input %d",
                           node->name, has_nan != 0 ? "nan" : "inf", i);
    }
    return TL_OK;
}

static void capture(tl_pass *pass, const tl_node_task *task, tl_tensor *const *grads)
{
    for (int number = task->wanted_by; number > 0;) {
        tl_terminal *input = &pass->inputs[number - 1];
        input->grad = tl_retain(grads[input->edge.output]);
        number = input->wanted_by;
    }
}

static tl_status run_node(tl_pass *pass, const tl_node_task *task, tl_tensor **grads)
{
    tl_node *node = task->node;
    if (node->hooks) {
        TL_TRY(tl_run_hooks(node, TL_HOOK_TENSOR, grads, TL_NO_TENSORS));
        TL_TRY(tl_run_hooks(node, TL_HOOK_RETAIN, grads, TL_NO_TENSORS));
    }
    if (pass->captures)
        capture(pass, task, grads);
    if (!task->runs && pass->captures)
        return TL_OK;

    /* The node of one of backward's `inputs` may have nothing to compute, yet its hooks run. */
    TL_TRY(tl_run_hooks(node, TL_HOOK_BEFORE_NODE, grads, TL_NO_TENSORS));
    if (task->runs)
        TL_TRY(derive(pass, node, grads));
    if (tl_is_anomaly_enabled())
        TL_TRY(check_finite(pass, node));
    TL_TRY(tl_run_hooks(node, TL_HOOK_AFTER_NODE, pass->results,
                        (tl_tensors){grads, node->output_count}));
    if (task->runs && !pass->keeps_graph)
        tl_release_saved(node, pass->origin);
    return TL_OK;
}

static tl_status deliver(tl_pass *pass, const tl_node *sender, int64_t target, int output,
                         tl_tensor *grad)
{
    tl_node_task *task = &pass->walk.tasks[target];
    if (grad != TL_NONE) {
        TL_TRY(add_to_sum(&pass->sums[task->first_output + output], grad,
                          task->node->takes_deferred_sum && task->waiting_for == 1));
        task->sender = sender;
    }
    if (sender && --task->waiting_for == 0)
        push_ready(pass, target);
    return TL_OK;
}

static tl_status check_for_stop(tl_pass *pass)
{
    if (pass->cancellation)
        return tl_restore_error(pass->cancellation);
    return tl_the_host.poll && tl_the_host.poll() ? tl_failure() : TL_OK;
}

static void set_current_node(const tl_node *node)
{
    tl_thread *thread = tl_this_thread();
    thread->node_name = node ? node->name : NULL;
    thread->node_origin = node ? node->origin : (tl_origin){0};
}

static tl_status visit_task(tl_pass *pass, const tl_node_task *task)
{
    tl_node *node = task->node;
    const int64_t *targets = pass->walk.targets + task->first_edge;
    tl_tensor **grads = &pass->sums[task->first_output];
    for (int i = 0; i < node->output_count; i++)
        grads[i] = grads[i] ? grads[i] : TL_NONE;
    for (int i = 0; i < node->input_count; i++) {
        pass->needs[i] = targets[i] != TL_NO_NODE_TASK;
        pass->results[i] = TL_NONE;
    }

    tl_backward_activity = (tl_activity){.pass = pass};
    tl_status status = check_for_stop(pass);
    tl_backward_activity = (tl_activity){pass, node, .is_in_own_code = true};
    set_current_node(node);
    if (status == TL_OK)
        status = run_node(pass, task, grads);
    bool node_failed = status != TL_OK;
    if (node_failed)
        tl_explain_failure(node, grads, task->sender);

    /* Release the incoming gradients first, so that a result which aliases one is uniquely
     * owned. */
    for (int i = 0; i < node->output_count; i++) {
        tl_release(grads[i]);
        grads[i] = NULL;
    }
    for (int i = 0; i < node->input_count; i++) {
        if (status == TL_OK && pass->needs[i])
            status = deliver(pass, node, targets[i], node->inputs[i].output, pass->results[i]);
        tl_release(pass->results[i]);
    }
    if (status != TL_OK && !node_failed)
        tl_explain_failure(node, grads, task->sender);
    return status;
}

static tl_status visit_task_in_span(tl_pass *pass, const tl_node_task *task)
{
    const char *name = task->node->name;
    tl_profile_span span = tl_span_begin();
    tl_status status = visit_task(pass, task);
    tl_node_span_end(&span, name);
    return status;
}

static tl_status run_final_callbacks(tl_pass *pass)
{
    tl_backward_activity = (tl_activity){.pass = pass};
    set_current_node(NULL);
    for (int i = 0; i < pass->callback_count; i++) {
        TL_CALLBACK();
        if (pass->callbacks[i].run(pass->callbacks[i].data->payload.data))
            return tl_failure();
    }
    return TL_OK;
}

static tl_status run_nodes(tl_pass *pass)
{
    for (int i = 0; i < pass->root_count; i++) {
        tl_terminal *root = &pass->roots[i];
        TL_TRY(deliver(pass, NULL, tl_walk_find(&pass->walk, root->edge.node), root->edge.output,
                       root->grad));
        tl_release(root->grad);
        root->grad = NULL;
    }
    for (int64_t i = 0; i < pass->walk.task_count; i++) {
        const tl_node_task *task = &pass->walk.tasks[i];
        if (task->waiting_for == 0 && (task->runs || task->wanted_by))
            push_ready(pass, i);
    }
    while (pass->ready_count > 0) {
        const tl_node_task *task = &pass->walk.tasks[pop_ready(pass)];
        TL_TRY(tl_is_watching(TL_WATCH_PROFILE) ? visit_task_in_span(pass, task)
                                                : visit_task(pass, task));
    }
    return run_final_callbacks(pass);
}

void (*_Atomic tl_on_failed_pass)(const tl_error *error);

static void notify_failure(void)
{
    TL_CALLBACK();
    tl_error *error = tl_retain(tl_last_error());
    tl_on_failed_pass(error);
    tl_restore_error(error);
    tl_release(error);
}

tl_status tl_run_pass(tl_pass *pass)
{
    tl_activity outer = tl_backward_activity;
    pass->outer = outer.pass;
    bool was_enabled = tl_set_grad_enabled(pass->creates_graph);
    bool was_inference = tl_set_inference_mode(false);
    tl_status status = run_nodes(pass);
    tl_set_inference_mode(was_inference);
    tl_set_grad_enabled(was_enabled);
    tl_backward_activity = outer;
    set_current_node(outer.node);
    if (status != TL_OK && !outer.pass && tl_on_failed_pass)
        notify_failure();
    return status;
}

bool tl_pass_reaches(const tl_node *node)
{
    const tl_pass *pass = tl_backward_activity.pass;
    int64_t task = pass ? tl_walk_find(&pass->walk, node) : TL_NO_NODE_TASK;
    return task != TL_NO_NODE_TASK &&
           (pass->walk.tasks[task].runs || pass->walk.tasks[task].wanted_by);
}

int64_t tl_current_backward_id(void)
{
    return tl_backward_activity.pass ? tl_backward_activity.pass->id : -1;
}

tl_status tl_queue_callback(tl_status (*callback)(void *data), tl_payload payload)
{
    TL_OPERATOR("queue_callback");
    return tl_queue_callback_on(tl_backward_activity.pass, callback, payload);
}

tl_status tl_queue_callback_on(tl_pass *pass, tl_status (*callback)(void *data), tl_payload payload)
{
    TL_OPERATOR(NULL);
    tl_boxed_payload *data = tl_scope_adopt(tl_boxed_payload_new(payload));
    if (!data)
        return tl_failure();
    if (!pass || !callback)
        return tl_fail(TL_ERR_AUTOGRAD,
                       "needs a callback, and a backward pass running on this thread");
    if (pass->callback_count == pass->callback_capacity) {
        int capacity = 2 * pass->callback_capacity + 1;
        tl_final_callback *callbacks =
            tl_reallocate(pass->callbacks, (size_t)capacity * sizeof *callbacks);
        if (!callbacks)
            return tl_failure();
        pass->callbacks = callbacks;
        pass->callback_capacity = capacity;
    }
    pass->callbacks[pass->callback_count++] = (tl_final_callback){callback, tl_retain(data)};
    return TL_OK;
}
