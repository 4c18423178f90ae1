/* A node owns its hooks. A handle points at one weakly, so that holding it keeps nothing alive. */
#include "autograd/node.h"
#include "base/memory.h"

typedef struct {
    tl_hook_kind kind;
    int output;
    union {
        tl_tensor_hook *on_tensor;
        tl_node_hook *on_node;
        tl_status (*on_leaf)(tl_tensor *leaf, void *data);
    };
    void *reference; /* the box of the payload; for TL_HOOK_RETAIN, the accumulator */
    bool takes_absent_grad;
} hook_action;

typedef struct tl_hook_entry {
    hook_action action;
    tl_hook *handle;
    struct tl_hook_entry *_Atomic next;
} hook_entry;

struct tl_hook {
    tl_object object;
    tl_node *node; /* NULL once the hook is gone */
};

/* Guards every list and handle. Hooks are rare, and none runs or is released under it. */
static tl_lock hooks_lock;

static const tl_object_type handle_type = {0};

static tl_status append(tl_node *node, hook_action action, tl_hook *handle)
{
    hook_entry *entry = tl_allocate(sizeof *entry);
    if (!entry)
        return tl_failure();
    *entry = (hook_entry){action, tl_retain(handle), NULL};
    tl_retain(action.reference);
    tl_lock_acquire(&hooks_lock);
    hook_entry *_Atomic *end = &node->hooks;
    while (*end)
        end = &(*end)->next;
    *end = entry;
    tl_lock_release(&hooks_lock);
    return TL_OK;
}

static void free_entry(hook_entry *entry)
{
    if (!entry)
        return;
    tl_release(entry->handle);
    tl_release(entry->action.reference);
    tl_free(entry);
}

/* Unlinks the first entry with this handle or reference; the first of all for NULL. Needs the lock.
 */
static hook_entry *unlink_entry(tl_node *node, const void *key)
{
    for (hook_entry *_Atomic *at = &node->hooks; *at; at = &(*at)->next) {
        hook_entry *entry = *at;
        if (key && key != entry->handle && key != entry->action.reference)
            continue;
        *at = entry->next;
        if (entry->handle)
            entry->handle->node = NULL;
        return entry;
    }
    return NULL;
}

static bool remove_entry(tl_node *node, const void *key)
{
    tl_lock_acquire(&hooks_lock);
    hook_entry *entry = unlink_entry(node, key);
    tl_lock_release(&hooks_lock);
    bool was_found = entry != NULL;
    free_entry(entry);
    return was_found;
}

void tl_hook_remove(tl_hook *hook)
{
    if (!hook)
        return;
    tl_lock_acquire(&hooks_lock);
    hook_entry *entry = hook->node ? unlink_entry(hook->node, hook) : NULL;
    tl_lock_release(&hooks_lock);
    free_entry(entry);
}

void tl_free_hooks(tl_node *node)
{
    while (remove_entry(node, NULL))
        continue;
}

void tl_move_hooks(tl_node *from, tl_node *to)
{
    tl_lock_acquire(&hooks_lock);
    to->hooks = atomic_exchange(&from->hooks, NULL);
    for (hook_entry *entry = to->hooks; entry; entry = entry->next)
        entry->handle->node = to;
    tl_lock_release(&hooks_lock);
}

/* Called by Python's garbage collector, which must not block, on a uniquely owned node. */
void tl_visit_hooks(tl_node *node, tl_reference_visitor *visit, void *context)
{
    for (hook_entry *entry = node->hooks; entry; entry = entry->next)
        visit(entry->action.reference, context);
}

tl_status tl_add_retain_hook(tl_edge edge, tl_node *accumulator)
{
    return append(edge.node, (hook_action){TL_HOOK_RETAIN, edge.output, .reference = accumulator},
                  NULL);
}

void tl_remove_retain_hook(tl_node *node, const tl_node *accumulator)
{
    remove_entry(node, accumulator);
}

static tl_hook *add_hook(tl_node *node, hook_action action)
{
    if (!node || !action.reference)
        return NULL;
    if (!action.on_tensor)
        return tl_fail_null(TL_ERR_TYPE, "the hook is NULL");
    tl_hook *handle = tl_scope_adopt(tl_object_new(&handle_type, sizeof *handle));
    if (!handle)
        return NULL;
    handle->node = node;
    return append(node, action, handle) ? NULL : handle;
}

static tl_edge hookable_edge(tl_tensor *input)
{
    tl_edge edge;
    if (tl_gradient_edge(input, &edge) == TL_OK && !edge.node)
        tl_fail(TL_ERR_AUTOGRAD, "tensor %s does not require grad, so a hook would never run",
                tl_shape_string(input).text);
    return edge;
}

static tl_hook *add_tensor_hook(tl_tensor *input, tl_tensor_hook *hook, tl_payload payload,
                                bool takes_absent_grad)
{
    tl_boxed_payload *box = tl_scope_adopt(tl_boxed_payload_new(payload));
    tl_edge edge = hookable_edge(input);
    return add_hook(edge.node, (hook_action){TL_HOOK_TENSOR, edge.output, .on_tensor = hook,
                                             .reference = box, takes_absent_grad});
}

tl_hook *tl_register_hook(tl_tensor *input, tl_tensor_hook *hook, tl_payload payload)
{
    TL_OPERATOR("register_hook");
    return TL_RESULT(add_tensor_hook(input, hook, payload, false));
}

tl_hook *tl_register_unconditional_hook(tl_tensor *input, tl_tensor_hook *hook, tl_payload payload)
{
    TL_OPERATOR("register_hook");
    return TL_RESULT(add_tensor_hook(input, hook, payload, true));
}

bool tl_hook_is_reached(const tl_hook *hook)
{
    tl_lock_acquire(&hooks_lock);
    bool is_reached = hook && hook->node && tl_pass_reaches(hook->node);
    tl_lock_release(&hooks_lock);
    return is_reached;
}

tl_hook *tl_register_post_accumulate_hook(tl_tensor *leaf,
                                          tl_status (*hook)(tl_tensor *leaf, void *data),
                                          tl_payload payload)
{
    TL_OPERATOR("register_post_accumulate_grad_hook");
    tl_boxed_payload *box = tl_scope_adopt(tl_boxed_payload_new(payload));
    tl_edge edge = hookable_edge(leaf);
    if (edge.node && leaf->node)
        return tl_fail_null(TL_ERR_AUTOGRAD, "tensor %s is not a leaf", tl_shape_string(leaf).text);
    return TL_RESULT(add_hook(
        edge.node, (hook_action){TL_HOOK_AFTER_ACCUMULATE, .on_leaf = hook, .reference = box}));
}

tl_hook *tl_node_register_prehook(tl_node *node, tl_node_hook *hook, tl_payload payload)
{
    TL_OPERATOR("register_prehook");
    tl_boxed_payload *box = tl_scope_adopt(tl_boxed_payload_new(payload));
    return TL_RESULT(
        add_hook(node, (hook_action){TL_HOOK_BEFORE_NODE, .on_node = hook, .reference = box}));
}

tl_hook *tl_node_register_hook(tl_node *node, tl_node_hook *hook, tl_payload payload)
{
    TL_OPERATOR("register_hook");
    tl_boxed_payload *box = tl_scope_adopt(tl_boxed_payload_new(payload));
    return TL_RESULT(
        add_hook(node, (hook_action){TL_HOOK_AFTER_NODE, .on_node = hook, .reference = box}));
}

/* Copies up to `room` of the hooks of one kind, with references, and counts them all. */
static int copy_actions(tl_node *node, tl_hook_kind kind, hook_action *copies, int room)
{
    int count = 0;
    tl_lock_acquire(&hooks_lock);
    for (hook_entry *entry = node->hooks; entry; entry = entry->next) {
        if (entry->action.kind != kind)
            continue;
        if (count < room) {
            copies[count] = entry->action;
            tl_retain(entry->action.reference);
        }
        count++;
    }
    tl_lock_release(&hooks_lock);
    return count;
}

bool tl_has_hooks(tl_node *node, tl_hook_kind kind)
{
    return node->hooks && copy_actions(node, kind, NULL, 0) > 0;
}

/* `info` describes the tensor that the gradient belongs to; NULL if it goes nowhere. */
static tl_status replace_gradient(tl_tensor **slot, tl_tensor *grad, const tl_output_info *info)
{
    if (!grad)
        return tl_failure();
    if (grad == *slot || !info || !info->dtype)
        return TL_OK;
    if (grad != TL_NONE && (grad->dtype != info->dtype || grad->storage->device != info->device ||
                            !tl_ints_equal(tl_shape_of(grad), tl_info_shape(info))))
        return tl_fail(TL_ERR_AUTOGRAD,
                       "a hook returned %s %s on %s for a gradient that is %s %s on %s",
                       tl_dtype_name(grad->dtype), tl_shape_string(grad).text,
                       grad->storage->device->name, tl_dtype_name(info->dtype),
                       tl_ints_string(tl_info_shape(info)).text, info->device->name);
    tl_tensor *previous = *slot;
    *slot = tl_retain(grad);
    tl_release(previous);
    return TL_OK;
}

static tl_status run_node_hook(tl_node *node, const hook_action *action, void *data,
                               tl_tensor **grads, tl_tensors output_grads)
{
    bool is_before = action->kind == TL_HOOK_BEFORE_NODE;
    int count = is_before ? node->output_count : node->input_count;
    tl_tensor **proposed = tl_scope_allocate((size_t)count, sizeof(void *));
    for (int i = 0; proposed && i < count; i++)
        if (!(proposed[i] = tl_scope_adopt(tl_retain(grads[i]))))
            return tl_failure();
    if (!proposed || action->on_node(proposed, count, output_grads, data))
        return tl_failure();
    for (int i = 0; i < count; i++) {
        const tl_output_info *info = is_before              ? &node->outputs[i]
                                     : node->inputs[i].node ? tl_edge_info(node->inputs[i])
                                                            : NULL;
        TL_TRY(replace_gradient(&grads[i], proposed[i], info));
    }
    return TL_OK;
}

static tl_status run_hook(tl_node *node, const hook_action *action, tl_tensor **grads,
                          tl_tensors output_grads)
{
    TL_CALLBACK();
    if (action->kind == TL_HOOK_RETAIN) {
        tl_tensor *grad = grads[action->output];
        return grad == TL_NONE ? TL_OK : tl_accumulate(action->reference, grad, false);
    }
    void *data = ((tl_boxed_payload *)action->reference)->payload.data;
    if (action->kind == TL_HOOK_AFTER_ACCUMULATE) {
        tl_tensor *leaf = tl_node_leaf(node);
        return !leaf || (leaf != TL_NONE && action->on_leaf(leaf, data)) ? tl_failure() : TL_OK;
    }
    if (action->kind != TL_HOOK_TENSOR)
        return run_node_hook(node, action, data, grads, output_grads);
    tl_tensor **slot = &grads[action->output];
    if (*slot == TL_NONE && !action->takes_absent_grad)
        return TL_OK;
    tl_tensor *grad = action->on_tensor(*slot, data);
    if (*slot == TL_NONE && tl_exists(grad))
        return tl_fail(TL_ERR_AUTOGRAD, "a hook returned a gradient for a tensor that has none");
    return grad == TL_NONE ? TL_OK : replace_gradient(slot, grad, &node->outputs[action->output]);
}

tl_status tl_run_hooks(tl_node *node, tl_hook_kind kind, tl_tensor **grads, tl_tensors output_grads)
{
    int count = node->hooks ? copy_actions(node, kind, NULL, 0) : 0;
    if (count == 0)
        return TL_OK;
    /* Hooks run from a copy, since one may add or remove others. */
    TL_OPERATOR(NULL);
    hook_action *actions = tl_scope_allocate((size_t)count, sizeof *actions);
    if (!actions)
        return tl_failure();
    count = (int)tl_imin(count, copy_actions(node, kind, actions, count));

    bool was_in_own_code = tl_backward_activity.is_in_own_code;
    tl_backward_activity.is_in_own_code = false;
    tl_status status = TL_OK;
    for (int i = 0; i < count; i++) {
        if (status == TL_OK)
            status = run_hook(node, &actions[i], grads, output_grads);
        tl_release(actions[i].reference);
    }
    tl_backward_activity.is_in_own_code = was_in_own_code;
    return status;
}
