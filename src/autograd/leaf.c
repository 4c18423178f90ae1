/* Where gradients add up.
 *
 * A tensor owns its accumulator, which holds the gradient and points back only weakly. When the
 * tensor goes, so does the gradient, which breaks the cycle that create_graph makes through it. */
#include "autograd/node.h"
#include "device/launch/launch.h"

typedef struct {
    tl_tensor *owner;
    /* The owner has changed shape, dtype or device. Then the node holds the one that replaced it.
     */
    bool is_outdated;
} accumulator_state;

static accumulator_state *state_of(const tl_node *accumulator)
{
    return accumulator->args;
}

/* Hands the gradient from an older graph to the leaf's present node, which has its hooks. */
static tl_status add_to_successor(tl_node *node, tl_tensor *grad)
{
    while (state_of(node)->is_outdated)
        node = node->held;
    const tl_output_info *info = &node->outputs[0];
    if (!tl_ints_equal(tl_info_shape(info), tl_shape_of(grad)))
        return tl_fail(TL_ERR_AUTOGRAD,
                       "a leaf was given data of another shape, %s, after the forward pass that "
                       "used it with %s",
                       tl_ints_string(tl_info_shape(info)).text, tl_shape_string(grad).text);
    if (!(grad = tl_retain(tl_to(grad, &(tl_tensor_options){info->dtype, info->device}))))
        return tl_failure();
    bool failed = tl_run_hooks(node, TL_HOOK_TENSOR, &grad, TL_NO_TENSORS) ||
                  tl_accumulate(node, grad, false) ||
                  tl_run_hooks(node, TL_HOOK_AFTER_ACCUMULATE, NULL, TL_NO_TENSORS);
    tl_release(grad);
    return failed ? tl_failure() : TL_OK;
}

static tl_status add_to_leaf(const tl_backward_context *ctx)
{
    if (state_of(ctx->node)->is_outdated)
        return add_to_successor(ctx->node, ctx->grad);
    TL_TRY(tl_accumulate(ctx->node, ctx->grad, ctx->owns_grad));
    return tl_run_hooks(ctx->node, TL_HOOK_AFTER_ACCUMULATE, NULL, TL_NO_TENSORS);
}

static const tl_derivative accumulate_derivative = {"AccumulateGrad", .grads = add_to_leaf};

bool tl_is_accumulator(const tl_node *node)
{
    return node->derivative == &accumulate_derivative;
}

/* Returns the gradient that the accumulator held, which the caller now owns. */
static tl_tensor *disown(tl_node *accumulator)
{
    tl_lock_acquire(&accumulator->lock);
    tl_tensor *grad = accumulator->held;
    accumulator->held = NULL;
    state_of(accumulator)->owner = NULL;
    tl_lock_release(&accumulator->lock);
    return grad;
}

static void forget_owner(tl_tensor *tensor)
{
    tl_release(disown(tensor->accumulator));
}

static tl_node *new_accumulator(tl_tensor *owner, tl_tensor *model)
{
    accumulator_state state = {.owner = owner};
    return tl_node_new(&(tl_node_spec){&accumulate_derivative, TL_ARGS(state)}, TL_TENSORS(model));
}

static bool describes(const tl_node *accumulator, const tl_tensor *tensor)
{
    const tl_output_info *info = &accumulator->outputs[0];
    return info->dtype == tensor->dtype && info->device == tensor->storage->device &&
           tl_ints_equal(tl_info_shape(info), tl_shape_of(tensor));
}

/* Existing graphs rely on the old node's shape, so the tensor gets a new accumulator. */
static tl_status replace_accumulator(tl_tensor *input, tl_tensor *data)
{
    tl_node *old = input->accumulator, *fresh = new_accumulator(input, data);
    if (!fresh)
        return tl_failure();
    if (input->retains_grad) {
        TL_TRY(tl_add_retain_hook((tl_edge){input->node, input->output_index}, fresh));
        tl_remove_retain_hook(input->node, old);
    }
    fresh->held = disown(old);
    old->held = tl_retain(fresh);
    state_of(old)->is_outdated = true;
    tl_move_hooks(old, fresh);
    input->accumulator = tl_retain(fresh);
    tl_release(old);
    return TL_OK;
}

tl_node *tl_accumulator_of(tl_tensor *tensor)
{
    TL_OPERATOR(NULL);
    /* A tensor with history can change shape in place, which its accumulator does not see. */
    if (tensor->accumulator && !describes(tensor->accumulator, tensor) &&
        replace_accumulator(tensor, tensor))
        return NULL;
    if (!tensor->accumulator && (tensor->accumulator = tl_retain(new_accumulator(tensor, tensor))))
        tensor->before_free = forget_owner;
    return tensor->accumulator;
}

tl_tensor *tl_node_leaf(tl_node *node)
{
    if (!node || !tl_is_accumulator(node))
        return node ? TL_NONE : NULL;
    tl_lock_acquire(&node->lock);
    tl_tensor *owner = tl_try_retain(state_of(node)->owner);
    tl_lock_release(&node->lock);
    return owner ? tl_scope_adopt(owner) : TL_NONE;
}

static bool fits(const tl_tensor *grad, const tl_tensor *tensor)
{
    return grad->dtype == tensor->dtype && grad->storage->device == tensor->storage->device &&
           tl_ints_equal(tl_shape_of(grad), tl_shape_of(tensor));
}

static tl_status refuse_mismatch(const char *role, const tl_tensor *grad, const tl_tensor *tensor)
{
    return tl_fail(TL_ERR_AUTOGRAD, "%s is %s %s on %s, but its tensor is %s %s on %s", role,
                   tl_dtype_name(grad->dtype), tl_shape_string(grad).text,
                   grad->storage->device->name, tl_dtype_name(tensor->dtype),
                   tl_shape_string(tensor).text, tensor->storage->device->name);
}

/* A gradient gets its tensor's layout, so that optimisers can iterate over both together. */
static tl_tensor *first_gradient(const tl_tensor *owner, tl_tensor *grad, bool owns_grad)
{
    tl_order order = tl_order_like(&owner->layout);
    if (owns_grad && tl_is_dense_in_order(&grad->layout, &order)) {
        tl_set_strides_like(&grad->layout, &owner->layout); /* for dimensions of size 1 */
        return grad;
    }
    tl_tensor *copy = tl_new_like(owner, owner->dtype);
    if (tl_would_record(TL_TENSORS(grad)))
        return tl_copy_(copy, grad, false);
    return tl_copy_values(copy, grad) ? NULL : copy;
}

static tl_tensor *next_gradient(const tl_tensor *owner, tl_tensor *sum, tl_tensor *grad)
{
    if (!fits(sum, owner)) {
        refuse_mismatch("the gradient held so far", sum, owner);
        return NULL;
    }
    bool is_writable = !sum->storage->is_read_only && !sum->storage->is_inference &&
                       !tl_overlaps_itself(&sum->layout);
    return is_writable && !owner->node && !tl_is_recording() ? tl_add_(sum, grad)
                                                             : tl_add(sum, grad);
}

tl_status tl_accumulate(tl_node *accumulator, tl_tensor *grad, bool owns_grad)
{
    tl_tensor *owner = tl_node_leaf(accumulator);
    if (!tl_requires_grad(owner))
        return tl_status_of(owner);

    tl_lock_acquire(&accumulator->lock);
    tl_tensor *previous = accumulator->held;
    tl_tensor *sum =
        previous ? next_gradient(owner, previous, grad) : first_gradient(owner, grad, owns_grad);
    if (sum)
        accumulator->held = tl_retain(sum);
    tl_lock_release(&accumulator->lock);
    if (sum)
        tl_release(previous);
    return tl_status_of(sum);
}

tl_tensor *tl_grad(tl_tensor *input)
{
    if (!TL_PRESENT(input))
        return NULL;
    tl_node *accumulator = input->accumulator;
    if (!accumulator)
        return TL_NONE;
    tl_lock_acquire(&accumulator->lock);
    tl_tensor *grad = tl_retain(accumulator->held);
    tl_lock_release(&accumulator->lock);
    return grad ? tl_scope_adopt(grad) : TL_NONE;
}

tl_status tl_set_grad(tl_tensor *input, tl_tensor *grad)
{
    TL_OPERATOR("grad");
    if (!TL_PRESENT(input) || !grad)
        return tl_failure();
    if (grad == input)
        return tl_fail(TL_ERR_AUTOGRAD, "a tensor cannot be its own gradient");
    if (grad != TL_NONE && !fits(grad, input))
        return refuse_mismatch("the assigned gradient", grad, input);
    if (grad == TL_NONE && !input->accumulator)
        return TL_OK;
    tl_node *accumulator = tl_accumulator_of(input);
    if (!accumulator)
        return tl_failure();

    tl_lock_acquire(&accumulator->lock);
    tl_tensor *previous = accumulator->held;
    accumulator->held = grad == TL_NONE ? NULL : tl_retain(grad);
    tl_lock_release(&accumulator->lock);
    tl_release(previous);
    return TL_OK;
}

bool tl_retains_grad(const tl_tensor *input)
{
    return tl_exists(input) && input->retains_grad;
}

tl_status tl_retain_grad(tl_tensor *input)
{
    TL_OPERATOR("retain_grad");
    tl_edge edge;
    TL_TRY(tl_gradient_edge(input, &edge));
    if (!edge.node)
        return tl_fail(TL_ERR_AUTOGRAD, "tensor %s does not require grad, so it has none to retain",
                       tl_shape_string(input).text);
    if (!input->node || input->retains_grad)
        return TL_OK;
    if (!tl_accumulator_of(input))
        return tl_failure();
    TL_TRY(tl_add_retain_hook(edge, input->accumulator));
    input->retains_grad = true;
    return TL_OK;
}

tl_status tl_set_data(tl_tensor *input, tl_tensor *data)
{
    TL_OPERATOR("data");
    if (!TL_PRESENT(input, data))
        return tl_failure();
    if (input == data)
        return TL_OK;
    if (input->is_number)
        return tl_fail(TL_ERR_TYPE, "a number cannot be given other data");
    /* As in `x.data += 1`: nothing moves, so a base and its views stay tied. */
    if (input->storage == data->storage && tl_same_elements(input, data)) {
        input->layout = data->layout;
        return TL_OK;
    }
    TL_TRY(tl_refresh_view(input));
    if (input->requires_grad && !tl_is_floating(data->dtype))
        return tl_fail(TL_ERR_DTYPE,
                       "got %s, but a tensor that requires grad must be floating point",
                       tl_dtype_name(data->dtype));
    if (input->node && !fits(data, input))
        return refuse_mismatch("the tensor is not a leaf, and the new data", data, input);
    /* It keeps its own version counter, separate from the other tensors on the new storage. */
    if (!input->counter && input->storage != data->storage &&
        !tl_with_own_version(input, tl_tensor_version(input)))
        return tl_failure();
    if (input->accumulator && !describes(input->accumulator, data)) {
        TL_TRY(replace_accumulator(input, data));
    } else if (input->accumulator) {
        /* Gradients are made in the layout that the node describes. */
        memcpy(input->accumulator->outputs[0].strides, data->layout.strides,
               (size_t)data->layout.ndim * sizeof(int64_t));
    }
    tl_storage *previous = input->storage;
    input->storage = tl_retain(data->storage);
    input->layout = data->layout;
    input->numel = data->numel;
    input->dtype = data->dtype;
    input->data_changes++;
    tl_unlink_view(input);
    tl_release(previous);
    return TL_OK;
}
