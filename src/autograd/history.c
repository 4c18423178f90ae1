/* A tensor's place in the graph, and the rules for writing to a tensor that has one. */
#include "autograd/node.h"
#include "tensor/dependants.h"

/* A view that missed a write also takes its state from its base, so that using it is an error
 * instead of being treated as a constant. */
static bool follows_base(const tl_tensor *input)
{
    return input->view && (tl_is_stale(input) || tl_has_lost_a_write(input));
}

bool tl_requires_grad(const tl_tensor *input)
{
    return tl_exists(input) && (follows_base(input) ? input->view->base : input)->requires_grad;
}

bool tl_is_leaf(const tl_tensor *input)
{
    return tl_exists(input) &&
           (follows_base(input) ? !input->view->base->requires_grad : !input->node);
}

bool tl_is_inference(const tl_tensor *input)
{
    return tl_exists(input) && input->storage->is_inference;
}

/* Several reading threads may find a view stale at once. One refreshes it under the lock. */
static tl_status refresh_for_reading(tl_tensor *view)
{
    static tl_lock refreshing;
    if (!tl_is_stale(view))
        return tl_refresh_view(view);
    tl_lock_acquire(&refreshing);
    tl_node *previous = tl_retain(view->node); /* its hooks' destructors must not run in here */
    tl_status status = tl_refresh_view(view);
    tl_lock_release(&refreshing);
    tl_release(previous);
    return status;
}

tl_status tl_gradient_edge(tl_tensor *input, tl_edge *edge)
{
    *edge = (tl_edge){0};
    if (!TL_PRESENT(input))
        return tl_failure();
    TL_TRY(refresh_for_reading(input));
    if (input->node)
        *edge = (tl_edge){input->node, input->output_index};
    else if (input->requires_grad)
        edge->node = input->accumulator;
    return TL_OK;
}

tl_status tl_set_history(tl_tensor *tensor, tl_node *node, int output)
{
    tl_node *previous = tensor->node;
    if (tl_retains_grad(tensor)) {
        if (node)
            TL_TRY(tl_add_retain_hook((tl_edge){node, output}, tensor->accumulator));
        tl_remove_retain_hook(previous, tensor->accumulator);
        tensor->retains_grad = node != NULL;
    }
    tensor->node = tl_retain(node);
    tensor->output_index = output;
    tensor->requires_grad = node != NULL;
    tensor->history_changes += node != NULL;
    tl_release(previous);
    return TL_OK;
}

tl_status tl_set_written_history(tl_tensor *target, tl_node *node, int output)
{
    const tl_view_link *link = tl_live_link(target);
    if (!link)
        return tl_set_history(target, node, output);
    /* The view goes stale with its siblings, so that every gradient passes through the base. */
    tl_node *merged = tl_node_for_written_view(target, (tl_edge){node, output});
    return merged ? tl_set_history(link->base, merged, 0) : tl_failure();
}

tl_status tl_check_history_can_follow(tl_tensor *target, tl_tensors sources)
{
    const tl_view_link *link = tl_live_link(target);
    tl_tensor *base = link ? link->base : target;
    if (!tl_is_floating(target->dtype) ||
        !(tl_would_record(TL_TENSORS(target, base)) || tl_would_record(sources)))
        return TL_OK;
    if (!link && target->view && target->view->base->storage == target->storage)
        return tl_fail(TL_ERR_AUTOGRAD,
                       "the base of this view %s has been reshaped in place, so gradients cannot "
                       "follow a write to the view; take the view again",
                       tl_shape_string(target).text);
    if (link && link->custom_node)
        return tl_fail(TL_ERR_AUTOGRAD,
                       "this view %s was returned by a custom function, and writing to it in place "
                       "would bypass %s; clone it first",
                       tl_shape_string(target).text, link->custom_node);
    if (base->requires_grad && !base->node)
        return tl_fail(TL_ERR_AUTOGRAD,
                       "%sa leaf %s that requires grad cannot be used in an in-place operation "
                       "while gradients are recorded; use no_grad, or clone it first",
                       link ? "a view of " : "", tl_shape_string(base).text);
    if (link && link->is_unrecorded)
        return tl_fail(TL_ERR_AUTOGRAD,
                       "this view %s was made in no_grad mode and cannot be written in place with "
                       "gradients recorded; make the view and the write in the same mode",
                       tl_shape_string(target).text);
    if (link && tl_overlaps_itself(&base->layout))
        return tl_fail(TL_ERR_AUTOGRAD,
                       "the base %s of this view overlaps itself, so gradients cannot follow a "
                       "write to it; clone the base first",
                       tl_shape_string(base).text);
    return TL_OK;
}

tl_status tl_check_write(tl_tensor *target, tl_tensors sources)
{
    if (!TL_PRESENT(target))
        return tl_failure();
    if (target->is_number)
        return tl_fail(TL_ERR_TYPE, "a number cannot be written in place; clone it first");
    if (target->storage->is_read_only)
        return tl_fail(TL_ERR_ARGUMENT, "tensor %s lies in read-only memory; clone it first",
                       tl_shape_string(target).text);
    if (target->storage->is_inference && !tl_is_inference_mode())
        return tl_fail(TL_ERR_AUTOGRAD,
                       "tensor %s was made in inference mode and cannot be written in place "
                       "outside it; clone it first",
                       tl_shape_string(target).text);
    if (tl_overlaps_itself(&target->layout))
        return tl_fail(TL_ERR_SHAPE,
                       "tensor %s with strides %s cannot be written in place, since more than one "
                       "element refers to a single memory location; clone it first",
                       tl_shape_string(target).text, tl_ints_string(tl_strides(target)).text);
    TL_TRY(tl_check_history_can_follow(target, sources));
    if (!tl_has_dependants(target->storage))
        return TL_OK;
    return tl_settle_dependants(&(tl_write){target, tl_version_counter_of(target)});
}

tl_status tl_rescue_saved(const tl_tensor *target)
{
    return tl_has_dependants(target->storage) ? tl_settle_dependants(&(tl_write){target}) : TL_OK;
}

void tl_note_write(const tl_tensor *target, bool is_recorded)
{
    atomic_llong *version = tl_version_counter_of(target);
    atomic_fetch_add_explicit(version, 1, memory_order_relaxed);
    atomic_fetch_add(&target->storage->write_count, 1);
    tl_advance_epoch(target->storage);
    if (tl_has_dependants(target->storage))
        tl_settle_dependants(&(tl_write){target, version, .is_done = true, is_recorded});
}

tl_status tl_increment_version(tl_tensor *tensor)
{
    TL_OPERATOR("increment_version");
    if (!TL_PRESENT(tensor))
        return tl_failure();
    tl_note_write(tensor, false);
    return TL_OK;
}

tl_tensor *tl_requires_grad_(tl_tensor *input, bool requires_grad)
{
    TL_OPERATOR("requires_grad_");
    if (!TL_PRESENT(input))
        return NULL;
    if (requires_grad == tl_requires_grad(input))
        return TL_RESULT(input);
    if (!tl_is_leaf(input))
        return tl_fail_null(TL_ERR_AUTOGRAD,
                            "tensor %s is not a leaf, and only a leaf can stop "
                            "requiring grad; use detach()",
                            tl_shape_string(input).text);
    if (requires_grad) {
        if (input->is_number)
            return tl_fail_null(TL_ERR_TYPE, "a number cannot require grad; clone it first");
        if (!tl_is_floating(input->dtype))
            return tl_fail_null(TL_ERR_DTYPE,
                                "got %s, but only floating point tensors can require grad",
                                tl_dtype_name(input->dtype));
        if (input->storage->is_inference && !tl_is_inference_mode())
            return tl_fail_null(TL_ERR_AUTOGRAD,
                                "tensor %s was made in inference mode; clone it first",
                                tl_shape_string(input).text);
        /* Made now, so that threads which share the leaf never race to make it. */
        if (!tl_accumulator_of(input) || tl_set_history(input, NULL, 0))
            return NULL;
        tl_unlink_view(input); /* a leaf's history does not follow from a base */
        input->history_changes++;
    }
    input->requires_grad = requires_grad;
    return TL_RESULT(input);
}

tl_tensor *tl_detach(tl_tensor *input)
{
    TL_OPERATOR("detach");
    return TL_PRESENT(input) ? TL_RESULT(tl_alias(input, &input->layout)) : NULL;
}

tl_tensor *tl_independent_alias(tl_tensor *tensor)
{
    TL_OPERATOR("data");
    return TL_RESULT(tl_with_own_version(tl_detach(tensor), 0));
}

bool tl_are_interchangeable(tl_tensor *a, tl_tensor *b)
{
    if (!tl_exists(a) || !tl_exists(b) || a->storage != b->storage || !tl_same_elements(a, b))
        return false;
    tl_edge of_a, of_b;
    if (tl_gradient_edge(a, &of_a) || tl_gradient_edge(b, &of_b)) {
        tl_clear_error();
        return false;
    }
    return of_a.node == of_b.node && of_a.output == of_b.output;
}

tl_tensor *tl_detach_(tl_tensor *input)
{
    TL_OPERATOR("detach_");
    if (!TL_PRESENT(input))
        return NULL;
    if (tl_live_link(input))
        return tl_fail_null(TL_ERR_AUTOGRAD,
                            "tensor %s is a view, which cannot be detached in "
                            "place; use detach()",
                            tl_shape_string(input).text);
    return tl_set_history(input, NULL, 0) ? NULL : TL_RESULT(input);
}

tl_tensor *tl_base(tl_tensor *input)
{
    if (!TL_PRESENT(input))
        return NULL;
    const tl_view_link *link = tl_live_link(input);
    return link ? tl_scope_adopt(tl_retain(link->base)) : TL_NONE;
}
