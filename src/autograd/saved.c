/* Tensors that a node keeps for its derivative. */
#include "autograd/node.h"
#include "autograd/snapshot.h"
#include "base/memory.h"

/* One level of a thread's stack of saved-tensor hooks. */
typedef struct hook_level {
    tl_object object;
    tl_saved_tensor_hooks hooks; /* zero for a level that asks for copies on write */
    tl_boxed_payload *data;
    struct hook_level *outer;
} hook_level;

typedef struct tl_packed {
    tl_object object;
    hook_level *level;
    tl_boxed_payload *contents;
    tl_tensor_options kind;
    tl_dims shape;
} tl_packed;

static void level_references(void *self, tl_reference_visitor *visit, void *context)
{
    visit(((hook_level *)self)->data, context);
    visit(((hook_level *)self)->outer, context);
}

static void packed_references(void *self, tl_reference_visitor *visit, void *context)
{
    visit(((tl_packed *)self)->level, context);
    visit(((tl_packed *)self)->contents, context);
}

static const tl_object_type level_type = {.references = level_references};
static const tl_object_type packed_type = {.references = packed_references};

static tl_status push_level(tl_saved_tensor_hooks hooks, tl_boxed_payload *data)
{
    hook_level *level = tl_object_new(&level_type, sizeof *level);
    if (!level)
        return tl_failure();
    tl_thread *thread = tl_this_thread();
    level->hooks = hooks;
    level->data = tl_retain(data);
    level->outer = (hook_level *)thread->saved_tensor_hooks;
    thread->saved_tensor_hooks = &level->object;
    return TL_OK;
}

tl_status tl_push_saved_tensor_hooks(const tl_saved_tensor_hooks *hooks, tl_payload payload)
{
    TL_OPERATOR("saved_tensors_hooks");
    tl_boxed_payload *data = tl_scope_adopt(tl_boxed_payload_new(payload));
    if (data && !(hooks && hooks->pack && hooks->unpack))
        return tl_fail(TL_ERR_TYPE, "needs both a pack and an unpack function");
    return data ? push_level(*hooks, data) : tl_failure();
}

tl_status tl_push_copy_on_write(void)
{
    TL_OPERATOR("allow_mutation_on_saved_tensors");
    return push_level((tl_saved_tensor_hooks){0}, NULL);
}

bool tl_is_packing_saved_tensors(void)
{
    const hook_level *level = (hook_level *)tl_this_thread()->saved_tensor_hooks;
    return level && level->hooks.pack;
}

tl_status tl_pop_saved_tensor_hooks(void)
{
    tl_thread *thread = tl_this_thread();
    hook_level *level = (hook_level *)thread->saved_tensor_hooks;
    if (!level)
        return tl_fail(TL_ERR_AUTOGRAD, "saved_tensors_hooks: this thread has none to pop");
    thread->saved_tensor_hooks = (tl_object *)level->outer;
    level->outer = NULL;
    tl_release(level);
    return TL_OK;
}

typedef struct {
    bool was_enabled, was_in_own_code;
} hook_call;

static hook_call enter_hook(void)
{
    hook_call call = {tl_set_grad_enabled(false), tl_backward_activity.is_in_own_code};
    tl_backward_activity.is_in_own_code = false;
    return call;
}

static void leave_hook(hook_call call)
{
    tl_set_grad_enabled(call.was_enabled);
    tl_backward_activity.is_in_own_code = call.was_in_own_code;
}

static tl_status pack(tl_saved *saved, hook_level *level, tl_tensor *tensor)
{
    tl_packed *packed = saved->packed = tl_object_new(&packed_type, sizeof *packed);
    if (!packed)
        return tl_failure();
    packed->level = tl_retain(level);
    packed->kind = (tl_tensor_options){.dtype = tensor->dtype, .device = tensor->storage->device};
    packed->shape = tl_dims_of(tl_shape_of(tensor));

    TL_CALLBACK();
    tl_tensor *alias = tl_detach(tensor);
    if (!alias)
        return tl_failure();
    tl_payload contents = TL_NO_PAYLOAD;
    int64_t version = tl_tensor_version(tensor);
    hook_call call = enter_hook();
    tl_status status = level->hooks.pack(alias, &contents, level->data->payload.data);
    leave_hook(call);
    if (status || !(packed->contents = tl_boxed_payload_new(contents)))
        return tl_failure();
    if (tl_tensor_version(tensor) != version)
        return tl_fail(TL_ERR_AUTOGRAD,
                       "a pack hook wrote in place to the tensor %s that it was given, which "
                       "changes the forward pass; work on a copy",
                       tl_shape_string(tensor).text);
    return TL_OK;
}

tl_status tl_save(tl_node *node, int slot, tl_tensor *tensor, int output, bool survives_writes)
{
    tl_saved *saved = &node->saved[slot];
    saved->output = output;
    if (!tensor)
        return tl_failure();
    if (tensor == TL_NONE || tensor->is_number) {
        saved->constant = tl_retain(tensor);
        return TL_OK;
    }
    if (tensor->storage->is_inference)
        return tl_fail(TL_ERR_AUTOGRAD,
                       "tensor %s was made in inference mode and cannot be saved for backward; "
                       "clone it first",
                       tl_shape_string(tensor).text);
    if (output == TL_NOT_AN_OUTPUT) {
        TL_TRY(tl_gradient_edge(tensor, &saved->history));
        tl_retain(saved->history.node);
    }
    hook_level *level = (hook_level *)tl_this_thread()->saved_tensor_hooks;
    if (!tl_is_packing_saved_tensors())
        return tl_status_of(saved->snapshot = tl_snapshot_new(tensor, survives_writes || level));
    /* Hooks may keep it anywhere, out of reach of copy-on-write, so they get a copy now. */
    if (survives_writes && !(tensor = tl_clone(tl_detach(tensor), TL_PRESERVE_FORMAT)))
        return tl_failure();
    return pack(saved, level, tensor);
}

tl_tensor *tl_as_if_copied(tl_tensor *tensor)
{
    if (!tl_exists(tensor) || tensor->is_number || !tl_is_recording())
        return tensor;
    tl_edge history;
    if (tl_gradient_edge(tensor, &history))
        return NULL;
    /* Hooks may keep it anywhere, out of reach of copy-on-write. */
    tl_tensor *alias = tl_is_packing_saved_tensors()
                           ? tl_clone(tl_detach(tensor), TL_PRESERVE_FORMAT)
                           : tl_independent_alias(tensor);
    return alias && !tl_set_history(alias, history.node, history.output) ? alias : NULL;
}

bool tl_save_again(tl_node *node, int slot)
{
    const tl_saved *earlier = &node->saved[slot - 1];
    if (!earlier->snapshot)
        return false;
    node->saved[slot] = *earlier;
    tl_retain(earlier->snapshot);
    tl_retain(earlier->history.node);
    return true;
}

static tl_tensor *run_unpack_hook(const tl_packed *packed)
{
    TL_CALLBACK();
    const hook_level *level = packed->level;
    hook_call call = enter_hook();
    tl_tensor *tensor =
        level->hooks.unpack(packed->contents->payload.data, level->data->payload.data);
    tensor = tl_detach(tl_to(tensor, &packed->kind));
    leave_hook(call);
    if (tensor && !tl_ints_equal(tl_shape_of(tensor), tl_dims_ints(&packed->shape)))
        return tl_fail_null(
            TL_ERR_AUTOGRAD, "an unpack hook returned shape %s for a tensor saved with %s",
            tl_shape_string(tensor).text, tl_ints_string(tl_dims_ints(&packed->shape)).text);
    return TL_RESULT(tensor);
}

static void *refuse_released(const tl_node *node)
{
    tl_text text = {0};
    tl_text_add(&text,
                "trying to backward through the graph a second time, but the tensors that %s saved "
                "have been freed. Pass retain_graph=True to the first backward, which was at\n",
                node->name);
    tl_describe_origin(&text, node->released_by);
    tl_fail(TL_ERR_AUTOGRAD, "%s", text.data ? text.data : "a saved tensor is gone");
    tl_free(text.data);
    return NULL;
}

static tl_tensor *with_its_history(tl_node *node, const tl_saved *saved, tl_tensor *value)
{
    /* A custom function gets a leaf itself back, for as long as someone else keeps it alive. */
    if (node->is_custom && saved->history.node) {
        tl_tensor *leaf = tl_node_leaf(saved->history.node);
        if (!leaf || (tl_requires_grad(leaf) && !leaf->node && tl_same_elements(leaf, value)))
            return leaf;
    }

    tl_edge history =
        saved->output == TL_NOT_AN_OUTPUT ? saved->history : (tl_edge){node, saved->output};
    tl_tensor *alias = tl_alias(value, &value->layout);
    return alias && !tl_set_history(alias, history.node, history.output) ? alias : NULL;
}

tl_tensor *tl_unpack(tl_node *node, int slot, bool with_history, tl_snapshot **opened)
{
    tl_snapshot *open = NULL;
    /* Another thread may be about to release the node's tensors: work on references of our own. */
    tl_lock_acquire(&node->lock);
    tl_saved saved = node->saved[slot];
    void *references[] = {saved.snapshot, saved.packed, saved.history.node};
    for (int i = 0; i < TL_COUNT_OF(references); i++)
        tl_retain(references[i]);
    tl_lock_release(&node->lock);

    tl_tensor *value = saved.constant   ? tl_scope_adopt(tl_retain(saved.constant))
                       : saved.snapshot ? tl_snapshot_open(saved.snapshot, node->name, node->origin)
                       : saved.packed   ? run_unpack_hook(saved.packed)
                                        : refuse_released(node);
    if (value && saved.snapshot)
        open = tl_retain(saved.snapshot);
    if (value && with_history && !saved.constant)
        value = with_its_history(node, &saved, value);
    if (opened)
        *opened = open;
    else
        tl_finish_reading(open);
    for (int i = 0; i < TL_COUNT_OF(references); i++)
        tl_release(references[i]);
    return value;
}

void tl_finish_reading(tl_snapshot *opened)
{
    if (!opened)
        return;
    tl_snapshot_close(opened);
    tl_release(opened);
}

void tl_release_saved(tl_node *node, tl_origin backward_call)
{
    for (int slot = 0; slot < node->saved_count; slot++) {
        tl_lock_acquire(&node->lock);
        tl_saved saved = node->saved[slot];
        /* Numbers cost nothing to keep, and a graph that needs only them can run again. */
        if (!saved.constant) {
            node->saved[slot] = (tl_saved){0};
            node->released_by = node->is_released ? node->released_by : backward_call;
            node->is_released = true;
        }
        tl_lock_release(&node->lock);
        tl_release(saved.snapshot);
        tl_release(saved.packed);
        tl_release(saved.history.node);
    }
}

tl_snapshot *tl_take_snapshot(tl_tensor *tensor)
{
    TL_OPERATOR("snapshot");
    if (!TL_PRESENT(tensor))
        return NULL;
    return TL_RESULT(tl_scope_adopt(tl_snapshot_new(tensor, false)));
}

tl_tensor *tl_snapshot_values(tl_snapshot *snapshot)
{
    TL_OPERATOR(NULL);
    const tl_node *user = tl_backward_activity.node;
    tl_tensor *values = !snapshot ? NULL
                        : user    ? tl_snapshot_open(snapshot, user->name, user->origin)
                                  : tl_snapshot_open(snapshot, "backward", (tl_origin){0});
    if (!values)
        return NULL;
    tl_snapshot_close(snapshot);
    return TL_RESULT(tl_detach(values));
}
