/* Making nodes, and recording operators. */
#include "autograd/node.h"

#include <tallow/host_profiler.h>

_Thread_local tl_activity tl_backward_activity;

static void finalize_node(void *self)
{
    tl_node *node = self;
    if (node->hooks)
        tl_free_hooks(node);
    if (node->awaited && node->awaited->forget)
        node->awaited->forget(node);
}

static void node_references(void *self, tl_reference_visitor *visit, void *context)
{
    tl_node *node = self;
    for (int i = 0; i < node->input_count; i++)
        visit(node->inputs[i].node, context);
    for (int i = 0; i < node->saved_count; i++) {
        visit(node->saved[i].constant, context);
        visit(node->saved[i].snapshot, context);
        visit(node->saved[i].packed, context);
        visit(node->saved[i].history.node, context);
    }
    visit(node->held, context);
    visit(node->payload, context);
    if (node->hooks)
        tl_visit_hooks(node, visit, context);
}

static const tl_object_type node_type = {finalize_node, node_references};

static void set_origin(tl_node *node)
{
    const tl_activity *activity = &tl_backward_activity;
    const tl_node *running = activity->node;
    node->origin = activity->is_in_own_code ? running->origin : tl_current_origin();
    if (running) {
        node->ancestor_name = running->ancestor_name ? running->ancestor_name : running->name;
        node->ancestor_origin = running->ancestor_name ? running->ancestor_origin : running->origin;
    }
}

static void describe_outputs(tl_node *node, tl_tensors outputs, int64_t *room)
{
    for (int i = 0; i < outputs.count; i++) {
        const tl_tensor *output = outputs.items[i];
        if (output == TL_NONE)
            continue;
        int ndim = output->layout.ndim;
        node->outputs[i] =
            (tl_output_info){output->dtype, ndim, output->storage->device, room, room + ndim};
        for (int dim = 0; dim < ndim; dim++) {
            room[dim] = output->layout.shape[dim];
            room[ndim + dim] = output->layout.strides[dim];
        }
        room += 2 * (size_t)ndim;
    }
}

static atomic_ullong next_sequence;

int64_t tl_next_node_number(void)
{
    return (int64_t)next_sequence;
}

tl_node *tl_node_new(const tl_node_spec *spec, tl_tensors outputs)
{
    size_t dims = 0;
    for (int i = 0; i < outputs.count; i++)
        dims += (size_t)tl_ndim(outputs.items[i]);
    size_t bytes = sizeof(tl_node) + (size_t)spec->inputs.count * sizeof(tl_edge) +
                   (size_t)outputs.count * sizeof(tl_output_info) +
                   (size_t)spec->saved.count * sizeof(tl_saved) + 2 * dims * sizeof(int64_t) +
                   spec->args_size;
    tl_node *node = tl_scope_adopt(tl_object_new(&node_type, bytes));
    if (!node)
        return NULL;

    node->derivative = spec->derivative;
    node->name = spec->derivative->name;
    node->sequence = atomic_fetch_add_explicit(&next_sequence, 1, memory_order_relaxed);
    node->takes_deferred_sum = spec->takes_deferred_sum;
    node->input_count = spec->inputs.count;
    node->output_count = outputs.count;
    node->saved_count = spec->saved.count;
    node->inputs = (tl_edge *)(node + 1);
    node->outputs = (tl_output_info *)(node->inputs + node->input_count);
    node->saved = (tl_saved *)(node->outputs + node->output_count);
    int64_t *sizes = (int64_t *)(node->saved + node->saved_count);
    node->args = sizes + 2 * dims;
    describe_outputs(node, outputs, sizes);
    if (spec->args_size)
        memcpy(node->args, spec->args, spec->args_size);
    set_origin(node);
    return node;
}

tl_status tl_node_connect(tl_node *node, tl_tensors inputs)
{
    if (!node)
        return tl_failure();
    for (int i = 0; i < inputs.count; i++) {
        if (inputs.items[i] == TL_NONE)
            continue;
        tl_edge edge;
        TL_TRY(tl_gradient_edge(inputs.items[i], &edge));
        node->inputs[i] = (tl_edge){tl_retain(edge.node), edge.output};
    }
    return TL_OK;
}

bool tl_is_in_derivative(void)
{
    return tl_backward_activity.is_in_own_code;
}

bool tl_would_record(tl_tensors inputs)
{
    for (int i = 0; i < inputs.count; i++)
        if (tl_requires_grad(inputs.items[i]))
            return tl_is_recording();
    return false;
}

static bool has_null(tl_tensors tensors)
{
    for (int i = 0; i < tensors.count; i++)
        if (!tensors.items[i])
            return true;
    return false;
}

static int position_in(tl_tensors outputs, const tl_tensor *tensor)
{
    for (int i = 0; i < outputs.count; i++)
        if (outputs.items[i] == tensor && tl_is_floating_point(tensor))
            return i;
    return TL_NOT_AN_OUTPUT;
}

static tl_node *node_from(const tl_node_spec *spec, tl_tensors outputs)
{
    tl_node *node = tl_node_new(spec, outputs);
    if (tl_node_connect(node, spec->inputs))
        return NULL;
    for (int slot = 0; slot < spec->saved.count; slot++) {
        tl_tensor *tensor = spec->saved.items[slot];
        if (slot > 0 && tensor == spec->saved.items[slot - 1] && tl_save_again(node, slot))
            continue;
        int output = position_in(outputs, tensor);
        if (tl_save(node, slot, tensor, output, spec->preserves_output && output == 0))
            return NULL;
    }
    return node;
}

tl_status tl_record_outputs(tl_tensors outputs, const tl_node_spec *spec)
{
    if (has_null(outputs) || has_null(spec->inputs) || has_null(spec->saved))
        return tl_failure();
    if (!tl_would_record(spec->inputs))
        return TL_OK;
    tl_node *node = NULL;
    for (int i = 0; i < outputs.count; i++) {
        if (!tl_is_floating_point(outputs.items[i]))
            continue;
        if (!node && !(node = node_from(spec, outputs)))
            return tl_failure();
        TL_TRY(tl_set_history(outputs.items[i], node, i));
    }
    return TL_OK;
}

tl_tensor *tl_record(tl_tensor *output, const tl_node_spec *spec)
{
    return tl_record_outputs(TL_TENSORS(output), spec) ? NULL : output;
}

tl_tensor *tl_record_write(tl_tensor *target, const tl_node_spec *spec)
{
    if (!target)
        return NULL;
    bool is_recorded = spec && tl_is_floating(target->dtype) &&
                       (tl_would_record(spec->inputs) || tl_would_record(TL_TENSORS(target)));
    tl_note_write(target, is_recorded);
    if (spec && (has_null(spec->inputs) || has_null(spec->saved)))
        return NULL;
    if (!is_recorded)
        return target;
    tl_node *node = node_from(spec, TL_TENSORS(target));
    return node && !tl_set_written_history(target, node, 0) ? target : NULL;
}

tl_ints tl_input_shape(const tl_backward_context *ctx, int input)
{
    return tl_info_shape(tl_edge_info(ctx->node->inputs[input]));
}

static tl_tensor *empty_like_output(const tl_output_info *info)
{
    tl_layout layout = {.ndim = info->ndim};
    for (int dim = 0; dim < info->ndim; dim++) {
        layout.shape[dim] = info->shape[dim];
        layout.strides[dim] = info->strides[dim];
    }
    tl_order order = tl_order_like(&layout);
    return tl_new_tensor(info->device, info->dtype, tl_info_shape(info), &order);
}

tl_tensor *tl_edge_stand_in(tl_edge edge)
{
    TL_OPERATOR("GradientEdge");
    if (!edge.node || edge.output < 0 || edge.output >= edge.node->output_count ||
        !tl_is_floating(tl_edge_info(edge)->dtype))
        return tl_fail_null(TL_ERR_AUTOGRAD, "%s has no output %d that takes a gradient",
                            edge.node ? edge.node->name : "an absent node", edge.output);
    const tl_output_info *info = tl_edge_info(edge);
    tl_tensor *zero = tl_zero_(tl_new_tensor(info->device, info->dtype, TL_NO_INTS, NULL));
    if (!zero)
        return NULL;
    tl_layout repeated = tl_broadcast_layout(&zero->layout, tl_info_shape(info));
    tl_tensor *stand_in = tl_alias(zero, &repeated);
    return stand_in && !tl_set_history(stand_in, edge.node, edge.output) ? TL_RESULT(stand_in)
                                                                         : NULL;
}

tl_tensor *tl_input_empty(const tl_backward_context *ctx, int input)
{
    return empty_like_output(tl_edge_info(ctx->node->inputs[input]));
}

tl_tensor *tl_input_zeros(const tl_backward_context *ctx, int input)
{
    return tl_zero_(tl_input_empty(ctx, input));
}

tl_tensor *tl_output_zeros(const tl_backward_context *ctx, int output)
{
    return tl_zero_(empty_like_output(&ctx->node->outputs[output]));
}

const char *tl_node_name(const tl_node *node)
{
    return node ? node->name : "";
}

int tl_node_input_count(const tl_node *node)
{
    return node ? node->input_count : 0;
}

tl_edge tl_node_next(const tl_node *node, int input)
{
    return input >= 0 && input < tl_node_input_count(node) ? node->inputs[input] : (tl_edge){0};
}

void *tl_node_binding(const tl_node *node)
{
    return node ? node->binding : NULL;
}

void tl_node_set_binding(tl_node *node, void *object)
{
    if (node)
        node->binding = object;
}

tl_payload tl_node_payload(const tl_node *node)
{
    return node && node->payload ? node->payload->payload : TL_NO_PAYLOAD;
}

tl_status tl_node_set_payload(tl_node *node, tl_payload payload)
{
    tl_boxed_payload *box = tl_boxed_payload_new(payload);
    if (!box || !node) {
        tl_release(box);
        return tl_failure();
    }
    tl_boxed_payload *previous = node->payload;
    node->payload = box;
    tl_release(previous);
    return TL_OK;
}
