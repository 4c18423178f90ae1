#include "ops/index/picking.h"
#include "kernel/index.h"

/* Checks every index, and turns them into offsets for the strides of `tensor`. */
static tl_tensor *offsets_into(const tl_tensor *tensor, const tl_picking *picking)
{
    tl_dims shape = {0};
    for (int dim = 0; dim < picking->rule.ndim; dim++)
        tl_broadcast_with(&shape, tl_shape(picking->indices[dim]));
    tl_tensor *offsets = tl_fill_new(tl_new_on_device_of(tensor, TL_I64, tl_dims_ints(&shape)), 0);
    for (int dim = 0; dim < picking->rule.ndim; dim++) {
        if (picking->indices[dim] == TL_NONE)
            continue;
        tl_tensor *indices =
            tl_to(picking->indices[dim], &(tl_tensor_options){.device = tensor->storage->device});
        tl_offset_params params = {dim + picking->renumbering[dim], tensor->layout.shape[dim],
                                   tensor->layout.strides[dim], picking->rule.wraps};
        if (tl_launch(TL_KERNEL_ADD_OFFSETS, TL_I64, TL_TENSORS(offsets), TL_TENSORS(indices),
                      &params))
            return NULL;
    }
    return offsets;
}

static tl_tensor *base_of_offsets(const tl_tensor *tensor, const tl_picking *picking)
{
    const tl_pick_rule *rule = &picking->rule;
    int64_t numel;
    if (tl_check_shape(tl_dims_ints(&rule->shape), &numel))
        return NULL;
    tl_layout layout = {.ndim = rule->shape.count, .offset = tensor->layout.offset};
    memcpy(layout.shape, rule->shape.values, sizeof layout.shape);
    for (int dim = 0; dim < rule->ndim; dim++)
        if (picking->indices[dim] == TL_NONE)
            layout.strides[rule->axis_of[dim]] = tensor->layout.strides[dim];
    return tl_alias(tensor, &layout);
}

static tl_picking saved_picking(const tl_backward_context *ctx, bool accumulates)
{
    tl_picking picking = {*(const tl_pick_rule *)ctx->args};
    picking.rule.accumulates = accumulates;
    for (int dim = 0; dim < picking.rule.ndim; dim++)
        picking.indices[dim] = ctx->saved[dim];
    return picking;
}

static tl_tensor *take_grad(const tl_backward_context *ctx, int input)
{
    tl_picking picking = saved_picking(ctx, true);
    return tl_put_picked(tl_input_zeros(ctx, input), &picking, ctx->grad);
}

static const tl_derivative take_derivative = {"IndexBackward0", take_grad};

static tl_status follow_order(tl_layout *picked, const tl_tensor *base, const tl_picking *picking)
{
    const tl_layout *layouts[1 + TL_MAX_DIMS] = {&base->layout};
    int count = 1;
    for (int dim = 0; dim < picking->rule.ndim; dim++) {
        if (picking->indices[dim] == TL_NONE)
            continue;
        /* The leading dimensions of size 1 that broadcasting adds to an index affect the order
         * too. */
        tl_tensor *index = picking->indices[dim];
        while (index && index->layout.ndim < picked->ndim)
            index = tl_unsqueeze(index, 0);
        TL_TRY(tl_status_of(index));
        layouts[count++] = &index->layout;
    }
    tl_set_elementwise_strides(picked, layouts, count);
    return TL_OK;
}

tl_tensor *tl_take_picked(tl_tensor *input, const tl_picking *picking)
{
    tl_tensor *offsets = input ? offsets_into(input, picking) : NULL;
    if (!offsets)
        return NULL;
    tl_tensor *picked =
        tl_new_on_device_of(input, input->dtype, tl_dims_ints(&picking->rule.shape));
    tl_tensor *base = base_of_offsets(input, picking);
    if (!picked || !base ||
        (picking->rule.keeps_order && follow_order(&picked->layout, base, picking)))
        return NULL;
    if (tl_launch_named(
            TL_KERNEL_TAKE, input->dtype,
            TL_TENSORS([TL_TAKE_OUT] = picked, [TL_TAKE_BASE] = base, [TL_TAKE_OFFSETS] = offsets),
            NULL))
        return NULL;
    return tl_record(picked, &(tl_node_spec){&take_derivative,
                                             TL_TENSORS(input),
                                             {picking->indices, picking->rule.ndim},
                                             TL_ARGS(picking->rule)});
}

/* A mask of the values that survive a write with repeated indices. It is found by writing each
 * value's position and reading it back. */
static tl_tensor *surviving_values(const tl_tensor *target, const tl_picking *picking)
{
    int64_t count = 0;
    tl_ints shape = tl_dims_ints(&picking->rule.shape);
    if (tl_check_shape(shape, &count))
        return NULL;
    tl_tensor_options same_device = {.device = target->storage->device};
    tl_tensor *numbers =
        tl_view(tl_arange(TL_NONE, tl_integer(count), TL_NONE, &same_device), shape);
    tl_tensor *written = tl_put_picked(tl_new_like(target, TL_I64), picking, numbers);
    return tl_eq(tl_take_picked(written, picking), numbers);
}

enum { OLD_VALUE, VALUES };

static tl_status put_grads(const tl_backward_context *ctx)
{
    const tl_pick_rule *rule = ctx->args;
    tl_picking picking = saved_picking(ctx, false);
    if (ctx->needs[VALUES]) {
        tl_tensor *grad = tl_take_picked(ctx->grad, &picking);
        if (rule->may_repeat && !rule->accumulates)
            grad = tl_where(surviving_values(ctx->grad, &picking), grad, tl_number(0));
        ctx->results[VALUES] = grad;
    }
    if (ctx->needs[OLD_VALUE] && rule->accumulates) {
        ctx->results[OLD_VALUE] = ctx->grad;
    } else if (ctx->needs[OLD_VALUE]) {
        tl_tensor *kept = ctx->owns_grad ? ctx->grad : tl_clone(ctx->grad, TL_PRESERVE_FORMAT);
        ctx->results[OLD_VALUE] =
            tl_put_picked(kept, &picking, tl_new_zeros(ctx->grad, TL_NO_INTS, NULL));
    }
    return TL_OK;
}

static const tl_derivative put_derivative = {"IndexPutBackward0", .grads = put_grads};

/* Copies `source` if it overlaps `target` at all, since elements are written out of order. */
static tl_tensor *copy_if_aliased(const tl_tensor *target, tl_tensor *source)
{
    return tl_exists(source) && tl_overlap(source, target) ? tl_clone(source, TL_PRESERVE_FORMAT)
                                                           : source;
}

tl_tensor *tl_put_picked(tl_tensor *target, const tl_picking *picking, tl_tensor *values)
{
    if (!TL_PRESENT(target, values) || tl_check_same_dtype(target, values, "the source"))
        return NULL;
    tl_ints shape = tl_dims_ints(&picking->rule.shape);
    if (!tl_broadcasts_to(tl_shape_of(values), shape))
        return tl_fail_null(TL_ERR_SHAPE,
                            "values of shape %s do not broadcast to the indexed shape %s",
                            tl_shape_string(values).text, tl_ints_string(shape).text);
    if (tl_check_write(target, TL_TENSORS(values)))
        return NULL;
    tl_tensor *offsets = offsets_into(target, picking);
    if (!offsets || tl_launch_named(TL_KERNEL_PUT, target->dtype,
                                    TL_TENSORS([TL_PUT_BASE] = base_of_offsets(target, picking),
                                               [TL_PUT_VALUES] = copy_if_aliased(target, values),
                                               [TL_PUT_OFFSETS] = offsets),
                                    &(tl_put_params){picking->rule.accumulates}))
        return NULL;
    return tl_record_write(target, &(tl_node_spec){&put_derivative,
                                                   TL_TENSORS(target, values),
                                                   {picking->indices, picking->rule.ndim},
                                                   TL_ARGS(picking->rule)});
}
