/* input[...], for reading and for assigning. Integers, slices and new axes make a view; tensors
 * then pick from that view. */
#include "ops/index/overlapping.h"
#include "ops/index/picking.h"
#include "ops/views/view.h"
#include "tensor/meta.h"

tl_tensor *tl_nonzero(tl_tensor *input)
{
    TL_OPERATOR("nonzero");
    int64_t count = 0;
    if (tl_read(tl_count_nonzero(input, TL_NO_INTS), TL_I64, &count, 1))
        return NULL;
    tl_tensor *places = tl_new_tensor(tl_device_of(input), TL_I64,
                                      TL_INTS(count, input->layout.ndim), &(tl_order){{1, 0}});
    if (tl_launch(TL_KERNEL_NONZERO, input->dtype, TL_TENSORS(places), TL_TENSORS(input), NULL))
        return NULL;
    return TL_RESULT(places);
}

typedef struct {
    tl_tensor *view;
    int dim;          /* of the view, where the next subscript applies */
    int dropped_dims; /* by integers so far, less those added */
    int index_count;
    bool has_integer_index;
    bool is_filled; /* with one value, so that on the meta device a mask need not be counted */
    tl_picking picking;
} selection;

static bool is_mask(const tl_tensor *tensor)
{
    return tensor->dtype == TL_BOOL || tensor->dtype == TL_U8;
}

static tl_status count_used_dims(const tl_subscript *subscripts, int count, int64_t *used)
{
    int ellipses = 0;
    *used = 0;
    if (count < 0 || (count > 0 && !subscripts))
        return tl_fail(TL_ERR_TYPE, "got a list of %d subscripts without items", count);
    for (const tl_subscript *item = subscripts; count-- > 0; item++) {
        if (item->kind == TL_SUBSCRIPT_TENSOR && !TL_PRESENT(item->tensor))
            return tl_failure();
        if (item->kind == TL_SUBSCRIPT_TENSOR && is_mask(item->tensor))
            *used += item->tensor->layout.ndim;
        else
            *used += item->kind != TL_SUBSCRIPT_NEW_AXIS && item->kind != TL_SUBSCRIPT_ELLIPSIS;
        ellipses += item->kind == TL_SUBSCRIPT_ELLIPSIS;
    }
    return ellipses > 1 ? tl_fail(TL_ERR_INDEX, "an index can have only one ellipsis") : TL_OK;
}

static tl_status apply_integer(selection *s, int64_t index)
{
    TL_TRY(tl_check_index(index, s->dim + s->dropped_dims++, s->view->layout.shape[s->dim]));
    return tl_status_of(s->view = tl_select(s->view, s->dim, index));
}

static void add_axis(selection *s)
{
    s->view = tl_unsqueeze(s->view, s->dim);
    s->dropped_dims--;
}

static tl_status apply_mask(selection *s, tl_tensor *mask)
{
    if (mask->layout.ndim == 0) {
        add_axis(s);
        mask = tl_unsqueeze(mask, 0);
    }
    if (!s->view || !mask)
        return tl_failure();
    tl_ints covered = {s->view->layout.shape + s->dim, mask->layout.ndim};
    if (!tl_ints_equal(tl_shape_of(mask), covered))
        return tl_fail(
            TL_ERR_INDEX, "mask %s does not match the sizes %s that it covers from dimension %d",
            tl_shape_string(mask).text, tl_ints_string(covered).text, s->dim + s->dropped_dims);
    tl_tensor *places = s->is_filled && tl_is_meta(mask)
                            ? tl_new_on_device_of(mask, TL_I64, TL_INTS(1, mask->layout.ndim))
                            : tl_nonzero(mask);
    for (int i = 0; i < mask->layout.ndim; i++, s->index_count++)
        if (!(s->picking.indices[s->dim++] = tl_select(places, 1, i)))
            return tl_failure();
    return TL_OK;
}

static tl_status apply_tensor(selection *s, tl_tensor *tensor)
{
    if (is_mask(tensor))
        return apply_mask(s, tensor);
    if (tl_is_floating(tensor->dtype) && tensor->numel > 0)
        return tl_fail(TL_ERR_INDEX, "an index is %s, but must hold integers or bools",
                       tl_dtype_name(tensor->dtype));
    if (tensor->layout.ndim == 0) {
        int64_t index = 0;
        TL_TRY(tl_read(tensor, TL_I64, &index, 1));
        return apply_integer(s, index);
    }
    s->picking.renumbering[s->dim] = (int8_t)s->dropped_dims;
    s->picking.indices[s->dim++] = tensor;
    s->index_count++;
    s->has_integer_index = true;
    return TL_OK;
}

static tl_status apply_subscript(selection *s, const tl_subscript *item, int unnamed_dims)
{
    switch (item->kind) {
    case TL_SUBSCRIPT_SLICE:
        if (item->start.given || item->stop.given || item->step.given)
            s->view = tl_slice(s->view, s->dim, item->start, item->stop, tl_int_or(item->step, 1));
        s->dim++;
        break;
    case TL_SUBSCRIPT_INTEGER: return apply_integer(s, item->index);
    case TL_SUBSCRIPT_NEW_AXIS:
        add_axis(s);
        s->dim++;
        break;
    case TL_SUBSCRIPT_ELLIPSIS: s->dim += unnamed_dims; break;
    case TL_SUBSCRIPT_TENSOR: return apply_tensor(s, item->tensor);
    default: return tl_fail(TL_ERR_TYPE, "%d is not a kind of subscript", (int)item->kind);
    }
    return tl_status_of(s->view);
}

/* The indices' common shape replaces their dimensions if those are adjacent, and else goes first.
 */
static tl_status plan_picking(selection *s)
{
    tl_picking *picking = &s->picking;
    const tl_layout *from = &s->view->layout;
    tl_dims common = {0};
    int first = -1, last = -1;
    for (int dim = 0; dim < from->ndim; dim++) {
        if (picking->indices[dim] == TL_NONE)
            continue;
        tl_dims so_far = common;
        if (!tl_broadcast_with(&common, tl_shape_of(picking->indices[dim])))
            return tl_fail(TL_ERR_INDEX, "indices of shapes %s and %s do not broadcast together",
                           tl_ints_string(tl_dims_ints(&so_far)).text,
                           tl_shape_string(picking->indices[dim]).text);
        first = first < 0 ? dim : first;
        last = dim;
    }
    TL_TRY(tl_check_room_for_dims(s->view, common.count - s->index_count));

    int place = last - first + 1 == s->index_count ? first : 0;
    tl_pick_rule *rule = &picking->rule;
    *rule = (tl_pick_rule){.ndim = from->ndim, .wraps = true, .may_repeat = s->has_integer_index};
    for (int dim = 0; dim < from->ndim; dim++) {
        for (int i = 0; dim == place && i < common.count; i++)
            rule->shape.values[rule->shape.count++] = common.values[i];
        if (picking->indices[dim] == TL_NONE) {
            rule->axis_of[dim] = (int8_t)rule->shape.count;
            rule->shape.values[rule->shape.count++] = from->shape[dim];
        }
    }
    for (int dim = 0; dim < from->ndim; dim++)
        for (int i = place + common.count;
             picking->indices[dim] != TL_NONE && i < rule->shape.count; i++)
            if (!(picking->indices[dim] = tl_unsqueeze(picking->indices[dim], -1)))
                return tl_failure();
    return TL_OK;
}

static tl_status select_by(tl_tensor *input, const tl_subscript *subscripts, int count,
                           bool is_filled, selection *s)
{
    *s = (selection){.view = input, .is_filled = is_filled};
    int64_t used;
    if (!TL_PRESENT(input))
        return tl_failure();
    TL_TRY(count_used_dims(subscripts, count, &used));
    if (used > input->layout.ndim)
        return tl_fail(TL_ERR_INDEX, "too many indices for tensor %s: got %" PRId64,
                       tl_shape_string(input).text, used);
    for (int dim = 0; dim < TL_MAX_DIMS; dim++)
        s->picking.indices[dim] = TL_NONE;
    for (int i = 0; i < count; i++)
        TL_TRY(apply_subscript(s, &subscripts[i], input->layout.ndim - (int)used));
    return s->index_count ? plan_picking(s) : TL_OK;
}

tl_tensor *tl_index(tl_tensor *input, const tl_subscript *subscripts, int count)
{
    TL_OPERATOR("index");
    selection s;
    if (select_by(input, subscripts, count, false, &s))
        return NULL;
    s.picking.rule.keeps_order = true;
    if (s.index_count)
        return TL_RESULT(tl_take_picked(s.view, &s.picking));
    return TL_RESULT(s.view == input ? tl_whole_view(input) : s.view);
}

static tl_tensor *assign(tl_tensor *input, const tl_subscript *subscripts, int count,
                         tl_tensor *values, bool accumulates)
{
    selection s;
    if (!TL_PRESENT(values) || select_by(input, subscripts, count, values->numel == 1, &s) ||
        (values->is_number && tl_check_fill_value(values, input->dtype)))
        return NULL;
    int ndim = s.index_count ? s.picking.rule.shape.count : s.view->layout.ndim;
    while (tl_ndim(values) > ndim && values->layout.shape[0] == 1)
        values = tl_squeeze(values, TL_INTS(0));
    if (!s.index_count && !accumulates && tl_ndim(values) == 0 &&
        tl_overlaps_itself(&s.view->layout))
        return tl_fill_(s.view, values) ? input : NULL;
    if (!s.index_count)
        return (accumulates ? tl_add_(s.view, values) : tl_copy_(s.view, values, false)) ? input
                                                                                         : NULL;
    s.picking.rule.accumulates = accumulates;
    values = tl_to(values,
                   &(tl_tensor_options){.dtype = input->dtype, .device = input->storage->device});
    return tl_assign_picked(s.view, &s.picking, values) ? input : NULL;
}

tl_tensor *tl_assign(tl_tensor *input, const tl_subscript *subscripts, int count,
                     tl_operand *values)
{
    TL_OPERATOR("setitem");
    return TL_RESULT(assign(input, subscripts, count, values, false));
}

tl_tensor *tl_index_put_(tl_tensor *input, tl_tensors indices, tl_tensor *values, bool accumulate)
{
    TL_OPERATOR("index_put_");
    if (!tl_list_present(indices) || tl_check_same_dtype(input, values, "values"))
        return NULL;
    tl_subscript *subscripts = tl_scope_allocate((size_t)indices.count, sizeof *subscripts);
    if (!subscripts)
        return NULL;
    for (int i = 0; i < indices.count; i++)
        subscripts[i] = (tl_subscript){TL_SUBSCRIPT_TENSOR, .tensor = indices.items[i]};
    return TL_RESULT(assign(input, subscripts, indices.count, values, accumulate));
}

tl_tensor *tl_index_put(tl_tensor *input, tl_tensors indices, tl_tensor *values, bool accumulate)
{
    TL_OPERATOR("index_put");
    TL_AUTOCAST(&input, &values);
    return TL_RESULT(
        tl_index_put_(tl_clone(input, TL_PRESERVE_FORMAT), indices, values, accumulate));
}

tl_tensor *tl_masked_select(tl_tensor *input, tl_tensor *mask)
{
    TL_OPERATOR("masked_select");
    if (!TL_PRESENT(input, mask) || tl_check_kind(mask, "the mask", TL_BOOLEAN))
        return NULL;
    tl_dims shape = tl_dims_of(tl_shape_of(input));
    if (!tl_broadcast_with(&shape, tl_shape_of(mask)))
        return tl_fail_null(TL_ERR_SHAPE, "input %s and mask %s do not broadcast",
                            tl_shape_string(input).text, tl_shape_string(mask).text);
    tl_subscript chosen = {TL_SUBSCRIPT_TENSOR, .tensor = tl_expand(mask, tl_dims_ints(&shape))};
    return TL_RESULT(tl_index(tl_expand(input, tl_dims_ints(&shape)), &chosen, 1));
}
