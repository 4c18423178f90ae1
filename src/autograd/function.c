/* Custom functions. */
#include <stdio.h>

#include "autograd/node.h"

struct tl_context {
    tl_forward_result forward;
    const tl_backward_context *backward_context; /* NULL during forward */
    tl_tensor **lists[3]; /* references behind the saved, dirty and plain lists */
};

static int index_in(tl_tensors list, const tl_tensor *tensor)
{
    for (int i = 0; i < list.count; i++)
        if (list.items[i] == tensor)
            return i;
    return -1;
}

static bool is_in(tl_tensors list, const tl_tensor *tensor)
{
    return index_in(list, tensor) >= 0;
}

/* As tl_list_present(), but TL_NONE may stand in the list. */
static tl_status check_list(tl_tensors list)
{
    bool is_malformed = list.count < 0 || (list.count > 0 && !list.items);
    return is_malformed || is_in(list, NULL) ? tl_failure() : TL_OK;
}

static tl_status refuse_second_order(const tl_backward_context *ctx)
{
    return tl_fail(TL_ERR_AUTOGRAD,
                   "%s is marked once_differentiable, and cannot be differentiated twice",
                   *(const char *const *)ctx->args);
}

static const tl_derivative refusal_derivative = {"OnceDifferentiable",
                                                 .grads = refuse_second_order};

/* Connects the results, through a node that fails, to everything they may depend on. A second
 * derivative is then an error instead of a silent zero. */
static tl_status forbid_second_order(const tl_backward_context *ctx, tl_tensors grads)
{
    const tl_node *node = ctx->node;
    tl_tensors results = {ctx->results, node->input_count};
    TL_TRY(check_list(results));
    for (int i = 0; i < results.count; i++)
        if (ctx->results[i] != TL_NONE && !(ctx->results[i] = tl_detach(ctx->results[i])))
            return tl_failure();
    tl_node_spec spec = {&refusal_derivative, .inputs.count = grads.count + node->input_count,
                         TL_ARGS(node->name)};
    tl_node *refusal = tl_node_new(&spec, results);
    TL_TRY(tl_node_connect(refusal, grads));
    for (int i = 0; i < node->input_count; i++) {
        refusal->inputs[grads.count + i] = node->inputs[i];
        tl_retain(node->inputs[i].node);
        if (tl_is_floating_point(ctx->results[i]))
            TL_TRY(tl_set_history(ctx->results[i], refusal, i));
    }
    return TL_OK;
}

static tl_status custom_grads(const tl_backward_context *ctx)
{
    const tl_function *function = ctx->args;
    tl_node *node = ctx->node;
    tl_tensor **grads = tl_scope_allocate((size_t)node->output_count, sizeof(void *));
    if (!grads)
        return tl_failure();
    for (int i = 0; i < node->output_count; i++) {
        tl_tensor *grad = ctx->grads[i];
        if (grad == TL_NONE && !function->takes_absent_grads && node->outputs[i].dtype)
            grad = tl_output_zeros(ctx, i);
        if (grad != TL_NONE && !function->takes_any_layout)
            grad = tl_contiguous(grad, TL_CONTIGUOUS_FORMAT);
        if (!(grads[i] = grad))
            return tl_failure();
    }

    /* TL_CALLBACK would close its scope over the results, so only its two settings are borrowed. */
    tl_call call = tl_callback_enter();
    tl_backward_activity.is_in_own_code = false;
    bool was_enabled = tl_set_grad_enabled(tl_is_recording() && !function->once_differentiable);
    tl_tensors handed = {grads, node->output_count};
    tl_status status = function->backward(&(tl_context){.backward_context = ctx}, handed,
                                          ctx->results, tl_function_payload(node).data);
    tl_set_grad_enabled(was_enabled);
    tl_backward_activity.is_in_own_code = true;
    call.mark = call.thread->owned_count;
    tl_call_leave(&call);

    if (status != TL_OK)
        return tl_failure();
    return function->once_differentiable && was_enabled ? forbid_second_order(ctx, handed) : TL_OK;
}

static const tl_derivative custom_derivative = {"FunctionBackward", .grads = custom_grads};

static bool shares_storage(tl_tensors list, const tl_tensor *tensor)
{
    for (int i = 0; i < list.count; i++)
        if (list.items[i] != TL_NONE && list.items[i]->storage == tensor->storage)
            return true;
    return false;
}

static bool is_differentiable(const tl_forward_result *forward, const tl_tensor *output)
{
    return tl_is_floating_point(output) && !is_in(forward->non_differentiable, output);
}

/* The input or earlier result that an output is a view of, or NULL. */
static tl_tensor *viewed_by(const tl_forward_result *forward, int index, tl_tensor *const *results)
{
    tl_tensor *output = forward->outputs.items[index];
    if (shares_storage(forward->inputs, output) &&
        (tl_live_link(output) || is_in(forward->inputs, output)))
        return output;
    for (int i = 0; i < index && is_differentiable(forward, output); i++)
        if (is_differentiable(forward, forward->outputs.items[i]) && tl_overlap(results[i], output))
            return results[i];
    return NULL;
}

/* The tensor that the caller gets for one output. History is never put on a tensor that had its
 * own. A view of an input or of another output has no steps to replay, so it may not be written. */
static tl_tensor *result_for(const tl_forward_result *forward, int index, tl_tensor *const *results,
                             const char *node_name)
{
    tl_tensor *output = forward->outputs.items[index];
    if (output == TL_NONE || is_in(forward->dirty, output))
        return output;
    bool is_taken = is_in(forward->inputs, output) || tl_requires_grad(output) ||
                    output->is_number || index_in(forward->outputs, output) != index;
    if (!node_name)
        return is_taken ? tl_detach(output) : output;
    tl_tensor *viewed = viewed_by(forward, index, results);
    if (!viewed)
        return is_taken ? tl_detach(output) : tl_unlink_view(output);

    const tl_view_link *link = tl_live_link(viewed);
    tl_tensor *view = tl_link_view(tl_detach(output), link ? link->base : viewed, NULL, NULL, 0);
    if (view)
        view->view->custom_node = node_name;
    return view;
}

static tl_status check_forward(const tl_function *function, const tl_forward_result *forward)
{
    if (!function || !function->backward || !forward)
        return tl_fail(TL_ERR_TYPE, "a custom function needs a backward, and a forward result");
    TL_TRY(check_list(forward->inputs));
    TL_TRY(check_list(forward->outputs));
    TL_TRY(check_list(forward->saved));
    if (!tl_list_present(forward->dirty) || !tl_list_present(forward->non_differentiable))
        return tl_failure();
    for (int i = 0; i < forward->dirty.count; i++) {
        tl_tensor *dirty = forward->dirty.items[i];
        tl_note_write(dirty, false);
        if (!is_in(forward->inputs, dirty) || !is_in(forward->outputs, dirty))
            return tl_fail(TL_ERR_AUTOGRAD,
                           "%s marked a tensor %s as dirty that is not both an input and an output",
                           function->name ? function->name : "a function",
                           tl_shape_string(dirty).text);
        TL_TRY(tl_check_history_can_follow(dirty, forward->inputs));
    }
    return TL_OK;
}

static tl_status attach_node(tl_node *node, const tl_forward_result *forward, tl_tensor **results)
{
    TL_TRY(tl_node_connect(node, forward->inputs));
    for (int slot = 0; slot < forward->saved.count; slot++) {
        tl_tensor *saved = forward->saved.items[slot];
        bool is_result = is_differentiable(forward, saved) && !tl_requires_grad(saved) &&
                         !is_in(forward->inputs, saved);
        bool is_rewritten = is_differentiable(forward, saved) && is_in(forward->dirty, saved);
        TL_TRY(tl_save(node, slot, saved,
                       is_result || is_rewritten ? index_in(forward->outputs, saved)
                                                 : TL_NOT_AN_OUTPUT,
                       false));
    }
    for (int i = 0; i < forward->outputs.count; i++) {
        const tl_tensor *output = forward->outputs.items[i];
        if (is_differentiable(forward, output))
            TL_TRY(is_in(forward->dirty, output) ? tl_set_written_history(results[i], node, i)
                                                 : tl_set_history(results[i], node, i));
        else if (is_in(forward->dirty, output))
            TL_TRY(tl_set_history(tl_unlink_view(results[i]), NULL, 0));
    }
    /* History that this call gave to a base must not make the views that it returns stale. */
    for (int i = 0; i < forward->outputs.count; i++) {
        tl_view_link *link = results[i] == TL_NONE ? NULL : results[i]->view;
        if (link && !is_in(forward->dirty, results[i]))
            link->history_seen = link->base->history_changes;
    }
    return TL_OK;
}

static const char *lasting_node_name(const char *function_name)
{
    char name[256];
    snprintf(name, sizeof name, "%.240sBackward", function_name ? function_name : "Function");
    tl_path interned = tl_path_intern(name);
    return interned ? tl_path_text(interned) : custom_derivative.name;
}

static tl_tensor **attach(const tl_function *function, const tl_forward_result *forward,
                          tl_boxed_payload *data)
{
    if (!data || check_forward(function, forward))
        return NULL;
    const char *name = tl_would_record(forward->inputs) ? lasting_node_name(function->name) : NULL;
    tl_tensor **results = tl_list_new(forward->outputs.count);
    for (int i = 0; results && i < forward->outputs.count; i++)
        if (!(results[i] = tl_retain(result_for(forward, i, results, name))))
            return NULL;
    if (!results || !name || forward->outputs.count == 0)
        return results;

    tl_node_spec spec = {&custom_derivative, forward->inputs, forward->saved, TL_ARGS(*function)};
    tl_node *node = tl_node_new(&spec, forward->outputs);
    if (!node)
        return NULL;
    node->name = name;
    node->is_custom = true;
    node->held = tl_retain(data);
    return attach_node(node, forward, results) ? NULL : results;
}

tl_tensors tl_function_attach(const tl_function *function, const tl_forward_result *forward,
                              tl_payload payload)
{
    TL_OPERATOR(NULL);
    return TL_LIST_RESULT(attach(function, forward, tl_scope_adopt(tl_boxed_payload_new(payload))));
}

static tl_status run_forward(const tl_function *function, tl_context *context, tl_tensor **outputs,
                             void *data)
{
    TL_CALLBACK();
    bool was_enabled = tl_set_grad_enabled(false);
    tl_status status = function->forward(context, context->forward.inputs, outputs, data);
    tl_set_grad_enabled(was_enabled);
    /* The list of outputs owns whatever it holds from here on. */
    for (int i = 0; i < function->output_count; i++)
        outputs[i] = status ? NULL : tl_retain(outputs[i]);
    return status ? tl_failure() : TL_OK;
}

tl_tensors tl_function_apply(const tl_function *function, tl_tensors inputs, tl_payload payload)
{
    TL_OPERATOR(NULL);
    tl_boxed_payload *data = tl_scope_adopt(tl_boxed_payload_new(payload));
    if (!data || check_list(inputs))
        return TL_FAILED_LIST;
    if (!function || !function->forward || function->output_count < 1) {
        tl_fail(TL_ERR_TYPE,
                "a custom function needs a forward, and an output_count of at least 1");
        return TL_FAILED_LIST;
    }
    tl_tensor **outputs = tl_list_new(function->output_count), **results = NULL;
    tl_context context = {.forward = {inputs, {outputs, function->output_count}}};
    if (outputs && run_forward(function, &context, outputs, payload.data) == TL_OK)
        results = attach(function, &context.forward, data);
    for (int i = 0; i < TL_COUNT_OF(context.lists); i++)
        tl_release(tl_list_handle(context.lists[i]));
    return TL_LIST_RESULT(results);
}

static tl_status keep_list(tl_context *context, int which, tl_tensors *list, tl_tensors tensors)
{
    if (context->backward_context)
        return tl_fail(TL_ERR_AUTOGRAD, "can be called only during forward");
    TL_TRY(check_list(tensors));
    tl_tensor **items = tl_list_new(tensors.count);
    if (!items)
        return tl_failure();
    for (int i = 0; i < tensors.count; i++)
        items[i] = tl_retain(tensors.items[i]);
    tl_retain(tl_list_handle(items));
    tl_release(tl_list_handle(context->lists[which]));
    context->lists[which] = items;
    *list = (tl_tensors){items, tensors.count};
    return TL_OK;
}

tl_status tl_context_save(tl_context *context, tl_tensors tensors)
{
    TL_OPERATOR("save_for_backward");
    return context ? keep_list(context, 0, &context->forward.saved, tensors) : tl_failure();
}

tl_status tl_context_mark_dirty(tl_context *context, tl_tensors tensors)
{
    TL_OPERATOR("mark_dirty");
    return context ? keep_list(context, 1, &context->forward.dirty, tensors) : tl_failure();
}

tl_status tl_context_mark_non_differentiable(tl_context *context, tl_tensors tensors)
{
    TL_OPERATOR("mark_non_differentiable");
    return context ? keep_list(context, 2, &context->forward.non_differentiable, tensors)
                   : tl_failure();
}

bool tl_context_needs_grad(const tl_context *context, int input)
{
    if (!context || input < 0)
        return false;
    const tl_backward_context *ctx = context->backward_context;
    if (ctx)
        return input < ctx->node->input_count && ctx->needs[input];
    return input < context->forward.inputs.count &&
           tl_requires_grad(context->forward.inputs.items[input]);
}

tl_tensors tl_context_saved(tl_context *context)
{
    if (context && context->backward_context)
        return tl_function_saved(context->backward_context->node);
    tl_fail(TL_ERR_AUTOGRAD, "saved_tensors: can be read only during backward");
    return TL_FAILED_LIST;
}

tl_payload tl_function_payload(const tl_node *node)
{
    return node && node->is_custom ? ((tl_boxed_payload *)node->held)->payload : TL_NO_PAYLOAD;
}

tl_tensors tl_function_saved(tl_node *node)
{
    TL_OPERATOR(NULL);
    tl_tensor **saved = node ? tl_list_new(node->saved_count) : NULL;
    for (int slot = 0; saved && slot < node->saved_count; slot++)
        if (!(saved[slot] = tl_retain(tl_unpack(node, slot, true, NULL))))
            return TL_FAILED_LIST;
    return TL_LIST_RESULT(saved);
}
