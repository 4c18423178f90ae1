/* Views and writes in place.
 *
 * A view remembers the steps from its base. A write through it gives the base a node that takes
 * the written elements' gradient out of the base's; every view of that base then replays its steps
 * the next time its history is needed. None of this depends on how the base or its gradient lies in
 * memory. A chain of more than MAX_STEPS is replaced by one strided step, which is slower for some
 * layouts, so that neither a view's memory nor a write's time grows with its ancestry. */
#include "autograd/view.h"

#include "autograd/node.h"

enum { MAX_STEPS = 8 };

static void link_references(void *self, tl_reference_visitor *visit, void *context)
{
    tl_view_link *link = self;
    visit(link->base, context);
    visit(link->parent, context);
}

static const tl_object_type link_type = {.references = link_references};

/* A step with no base yet. A node keeps its steps that way, since the base owns the node. */
static tl_view_link *new_link(const tl_view_step *step, const void *args, size_t args_size)
{
    tl_view_link *link = tl_object_new(&link_type, sizeof *link + args_size);
    if (!link)
        return NULL;
    link->step = step;
    link->args_size = args_size;
    if (args_size)
        memcpy(link->args, args, args_size);
    return link;
}

static tl_view_link *link_after(tl_view_link *parent, const tl_tensor *view,
                                const tl_view_step *step, const void *args, size_t args_size)
{
    if (parent && parent->depth + 1 == MAX_STEPS) {
        tl_strided_args at = {parent->base->layout, parent->base->layout, view->layout};
        return new_link(&tl_strided_step, &at, sizeof at);
    }
    tl_view_link *link = new_link(step, args, args_size);
    if (link && parent) {
        link->parent = tl_retain(parent);
        link->depth = parent->depth + 1;
    }
    return link;
}

tl_tensor *tl_link_view(tl_tensor *view, tl_tensor *input, const tl_view_step *step,
                        const void *args, size_t args_size)
{
    /* A gradient that is not tracked as a view can be overwritten, or kept by a leaf, without a
     * copy. */
    if (!view || (tl_backward_activity.is_in_own_code && !tl_is_recording()))
        return view;
    tl_view_link *parent = tl_live_link(input);
    tl_view_link *link = link_after(parent, view, step, args, args_size);
    if (!link)
        return NULL;
    link->base = tl_retain(parent ? parent->base : input);
    link->history_seen = link->base->history_changes;
    link->data_seen = link->base->data_changes;
    link->is_unrecorded = !tl_is_recording() || (parent && parent->is_unrecorded);
    link->custom_node = parent ? parent->custom_node : NULL;
    view->view = link;
    return view;
}

tl_tensor *tl_unlink_view(tl_tensor *view)
{
    if (tl_exists(view)) {
        tl_view_link *link = view->view;
        view->view = NULL;
        tl_release(link);
    }
    return view;
}

/* Fills in the steps in the order that they were taken, and returns how many. */
static int steps_of(const tl_view_link *last, const tl_view_link *steps[MAX_STEPS])
{
    for (const tl_view_link *link = last; link; link = link->parent)
        steps[link->depth] = link;
    return last->depth + 1;
}

/* Takes every step up to `last`, from a tensor with the shape of the base. */
static tl_tensor *replay(const tl_view_link *last, tl_tensor *tensor)
{
    const tl_view_link *steps[MAX_STEPS];
    for (int i = 0, count = steps_of(last, steps); tensor && i < count; i++)
        tensor = steps[i]->step->replay(tensor, steps[i]->args);
    return tensor;
}

tl_status tl_refresh_view(tl_tensor *view)
{
    if (tl_has_lost_a_write(view))
        return tl_fail(
            TL_ERR_AUTOGRAD,
            "the base of this view %s was written in place, and given other data or another "
            "shape, so the view's gradient cannot be followed; take the view again",
            tl_shape_string(view).text);
    if (!tl_is_stale(view))
        return TL_OK;
    TL_OPERATOR(NULL);
    tl_view_link *link = view->view;
    if (link->custom_node)
        return tl_fail(TL_ERR_AUTOGRAD,
                       "this view %s was returned by a custom function, and its base has since "
                       "been written in place, which would bypass %s; clone the view first",
                       tl_shape_string(view).text, link->custom_node);

    bool was_enabled = tl_set_grad_enabled(true), was_inference = tl_set_inference_mode(false);
    tl_tensor *replayed = replay(link, link->base);
    tl_set_inference_mode(was_inference);
    tl_set_grad_enabled(was_enabled);
    if (!replayed)
        return tl_failure();
    TL_TRY(tl_set_history(view, replayed->node, replayed->output_index));
    link->history_seen = link->base->history_changes;
    return TL_OK;
}

/* `grad` with the view's elements zeroed, for strides that allow no such view. Replaying the steps
 * on a tensor of indices, counted from 1, finds those elements. Index 0 stands for any outside the
 * base. */
static tl_tensor *zero_by_index(const tl_view_link *last, tl_tensor *grad)
{
    tl_tensor_options same_device = {.device = grad->storage->device};
    tl_tensor *indices =
        tl_arange(tl_integer(1), tl_integer(grad->numel + 1), TL_NONE, &same_device);
    tl_tensor *written = tl_flatten(replay(last, tl_view_as(indices, grad)), 0, -1);
    tl_tensor *zero = tl_new_zeros(grad, TL_INTS(1), NULL);
    tl_tensor *padded = tl_cat(TL_TENSORS(zero, tl_flatten(grad, 0, -1)), 0);
    tl_tensor *kept = tl_index_put_(padded, TL_TENSORS(written), zero, false);
    return tl_reshape_as(tl_narrow(kept, 0, 1, grad->numel), grad);
}

enum { OLD_BASE, WRITTEN_VALUES };

static tl_status written_view_grads(const tl_backward_context *ctx)
{
    const tl_view_link *last = ctx->node->held;
    bool needs_copy = ctx->needs[OLD_BASE] && !ctx->owns_grad;
    tl_tensor *whole = needs_copy ? tl_clone(ctx->grad, TL_PRESERVE_FORMAT) : ctx->grad;
    tl_tensor *part = replay(last, whole);
    if (!part)
        return tl_failure();
    if (ctx->needs[WRITTEN_VALUES])
        ctx->results[WRITTEN_VALUES] = tl_clone(part, TL_PRESERVE_FORMAT);
    if (!ctx->needs[OLD_BASE])
        return TL_OK;
    if (part->storage != whole->storage)
        return tl_status_of(ctx->results[OLD_BASE] = zero_by_index(last, whole));
    ctx->results[OLD_BASE] = whole;
    return tl_status_of(tl_zero_(part));
}

static const tl_derivative written_view_derivative = {"CopySlices", .grads = written_view_grads};

tl_node *tl_node_for_written_view(const tl_tensor *view, tl_edge written)
{
    tl_tensor *base = view->view->base;
    tl_node_spec spec = {&written_view_derivative, .inputs = TL_TENSORS(base, TL_NONE)};
    tl_node *node = tl_node_new(&spec, TL_TENSORS(base));
    if (tl_node_connect(node, spec.inputs))
        return NULL;
    node->inputs[WRITTEN_VALUES] = (tl_edge){tl_retain(written.node), written.output};
    const tl_view_link *steps[MAX_STEPS];
    for (int i = 0, count = steps_of(view->view, steps); i < count; i++) {
        tl_view_link *copy = new_link(steps[i]->step, steps[i]->args, steps[i]->args_size);
        if (!copy)
            return NULL;
        copy->parent = node->held;
        copy->depth = i;
        node->held = copy;
    }
    return node;
}

/* No element changes, so the base's views do not become stale. */
static tl_status adopt_layout(tl_tensor *input, tl_tensor *view)
{
    if (!input->node)
        return tl_set_data(input, view);
    uint32_t history_changes = input->history_changes;
    TL_TRY(tl_set_history(input, view->node, view->output_index));
    input->history_changes = history_changes;
    input->data_changes += !tl_same_elements(input, view);
    input->layout = view->layout;
    input->numel = view->numel;
    return TL_OK;
}

tl_tensor *tl_view_in_place(tl_tensor *input, tl_tensor *(*make)(tl_tensor *, const void *args),
                            const void *args)
{
    if (!TL_PRESENT(input))
        return NULL;
    if (tl_is_leaf(input) && input->requires_grad && tl_is_recording())
        return tl_fail_null(TL_ERR_AUTOGRAD,
                            "a leaf %s that requires grad cannot be used in an in-place operation "
                            "while gradients are recorded; use no_grad, or clone it first",
                            tl_shape_string(input).text);

    /* History must follow the new shape in every mode. */
    bool was_enabled = tl_set_grad_enabled(true), was_inference = tl_set_inference_mode(false);
    tl_tensor *view = make(input, args);
    tl_set_inference_mode(was_inference);
    tl_set_grad_enabled(was_enabled);

    bool is_view = tl_live_link(input);
    if (!view || adopt_layout(input, view))
        return NULL;
    if (is_view) {
        tl_view_link *previous = input->view;
        input->view = view->view;
        view->view = previous;
    }
    return input;
}
