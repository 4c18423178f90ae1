#include "ops/common/elementwise.h"

#include "ops/common/recompute.h"
#include "ops/conv/deferred.h"
#include "ops/norm/fusion.h"

enum { MAX_OPERANDS = 3 };

typedef struct {
    tl_map_params params;
    tl_fusion_mark mark;
} map_args;

typedef struct {
    tl_tensor *operands[MAX_OPERANDS];
    int count;
    tl_dims shape;
    const tl_device *device;
    tl_dtype common, result;
    map_args args;
} map_plan;

static tl_dtype merge_groups(tl_dtype higher, tl_dtype lower)
{
    bool lower_counts = lower && (!higher || tl_kind_of(lower) > tl_kind_of(higher));
    return lower_counts ? lower : higher;
}

tl_dtype tl_result_dtype(tl_tensors operands)
{
    tl_dtype with_dims = TL_DTYPE_AUTO, without_dims = TL_DTYPE_AUTO, numbers = TL_DTYPE_AUTO;
    for (int i = 0; i < operands.count; i++) {
        const tl_tensor *operand = operands.items[i];
        if (operand->is_number)
            numbers = tl_promote_types(numbers, operand->dtype == TL_F64 ? tl_default_dtype()
                                                                         : operand->dtype);
        else if (operand->layout.ndim == 0)
            without_dims = tl_promote_types(without_dims, operand->dtype);
        else
            with_dims = tl_promote_types(with_dims, operand->dtype);
    }
    return merge_groups(with_dims, merge_groups(without_dims, numbers));
}

tl_dtype tl_real_result_dtype(tl_tensors operands)
{
    tl_dtype common = tl_result_dtype(operands);
    return tl_is_floating(common) ? common : tl_default_dtype();
}

/* The commonest case, which needs no broadcasting and no promotion. */
static bool are_alike(tl_tensors operands)
{
    const tl_tensor *first = operands.items[0];
    for (int i = 0; i < operands.count; i++) {
        const tl_tensor *operand = operands.items[i];
        if (operand->is_number || operand->dtype != first->dtype ||
            operand->storage->device != first->storage->device ||
            !tl_ints_equal(tl_shape_of(operand), tl_shape_of(first)))
            return false;
    }
    return true;
}

/* Sets the plan's device, shape and common dtype. */
static tl_status broadcast_and_promote(map_plan *plan, const tl_elementwise_op *op,
                                       tl_tensors operands)
{
    const tl_tensor *first = operands.items[0];
    plan->shape.count = first->layout.ndim;
    for (int dim = 0; dim < first->layout.ndim; dim++)
        plan->shape.values[dim] = first->layout.shape[dim];
    plan->device = first->storage->device;
    plan->common = first->dtype;
    if (are_alike(operands))
        return TL_OK;

    TL_TRY(tl_common_device(operands, &plan->device));
    for (int i = 1; i < operands.count; i++) {
        const tl_tensor *operand = operands.items[i];
        if (tl_broadcast_with(&plan->shape, tl_shape_of(operand)))
            continue;
        tl_dims pair = tl_dims_of(tl_shape_of(first));
        bool fits_first = tl_broadcast_with(&pair, tl_shape_of(operand));
        const tl_tensor *rival = fits_first ? operands.items[1] : first;
        return tl_fail(TL_ERR_SHAPE,
                       "shapes %s and %s do not broadcast: counting from the end, sizes must match "
                       "or be 1",
                       tl_shape_string(rival).text, tl_shape_string(operand).text);
    }
    tl_tensors after_first = {operands.items + 1, operands.count - 1};
    plan->common = tl_result_dtype(op->gives == TL_GIVES_CHOICE ? after_first : operands);
    return TL_OK;
}

static tl_status plan_map(map_plan *plan, const tl_elementwise_op *op, tl_tensors operands,
                          double a, double b)
{
    plan->count = plan->shape.count = 0;
    if (!tl_all_present(operands))
        return tl_failure();
    bool only_numbers = true;
    for (int i = 0; i < operands.count; i++) {
        plan->operands[plan->count++] = operands.items[i];
        only_numbers &= operands.items[i]->is_number;
    }
    TL_TRY(broadcast_and_promote(plan, op, operands));
    if (tl_kind_of(plan->common) & op->refuses)
        return tl_fail(TL_ERR_DTYPE, "is not defined for %s", tl_dtype_name(plan->common));
    if (op->gives == TL_GIVES_REAL && !tl_is_floating(plan->common))
        plan->common = tl_default_dtype();
    /* A derivative's constant, such as 1 - weight, must keep its digits for a float64 gradient. */
    if (only_numbers && tl_is_floating(plan->common) && tl_is_in_derivative())
        plan->common = TL_F64;
    plan->result = op->gives == TL_GIVES_BOOL ? TL_BOOL : plan->common;
    plan->args = (map_args){{op->function, a, b}};

    /* Half precision is computed in float32, but compared as it would be stored. */
    for (int i = 0; op->gives == TL_GIVES_BOOL && tl_is_half(plan->common) && i < plan->count; i++)
        if (!(plan->operands[i] = tl_cast(plan->operands[i], plan->common)))
            return tl_failure();
    return TL_OK;
}

static tl_tensors operands_of(const map_plan *plan)
{
    return (tl_tensors){plan->operands, plan->count};
}

static void set_result_strides(tl_layout *layout, tl_tensors operands)
{
    const tl_layout *layouts[MAX_OPERANDS];
    for (int i = 0; i < operands.count; i++)
        layouts[i] = &operands.items[i]->layout;
    tl_set_elementwise_strides(layout, layouts, operands.count);
}

static bool has_pending_operand(const map_plan *plan)
{
    return !tl_is_allocated(plan->operands[0]->storage) ||
           !tl_is_allocated(plan->operands[plan->count - 1]->storage);
}

static tl_status run_map(map_plan *plan, tl_tensor *output, bool may_fuse)
{
    if (may_fuse && output) {
        tl_status status = tl_fuse_map_with_conv(output, operands_of(plan), &plan->args.params);
        if (status == TL_ERR_UNSUPPORTED)
            status =
                tl_fuse_with_norm(output, operands_of(plan), &plan->args.params, &plan->args.mark);
        if (status != TL_ERR_UNSUPPORTED)
            return status;
    }
    return tl_launch(TL_KERNEL_MAP, tl_compute_dtype(plan->common), TL_TENSORS(output),
                     operands_of(plan), &plan->args.params);
}

/* Fills `saved` with what the needed gradients read, and returns how many slots are in use. */
static int choose_saved(const tl_elementwise_op *op, const map_plan *plan, tl_tensor *output,
                        tl_tensor *saved[MAX_OPERANDS + 1])
{
    unsigned uses = 0;
    for (int i = 0; i < plan->count; i++)
        uses |= tl_requires_grad(plan->operands[i]) ? op->uses[i] : 0;
    int count = 0;
    for (; uses >> count; count++)
        saved[count] = !(uses >> count & 1) ? TL_NONE : count ? plan->operands[count - 1] : output;
    return count;
}

static tl_tensors choose_edges(const tl_elementwise_op *op, tl_tensors operands,
                               tl_tensor *edges[MAX_OPERANDS])
{
    int count = op->edges.count ? op->edges.count : operands.count;
    for (int i = 0; i < count; i++)
        edges[i] = operands.items[op->edges.count ? op->edges.operands[i] : i];
    return (tl_tensors){edges, count - (op->skips_last_number && edges[count - 1]->is_number)};
}

static tl_status recompute_map(tl_tensor *output, tl_tensors inputs, const void *params)
{
    return tl_launch(TL_KERNEL_MAP, tl_compute_dtype(output->dtype), TL_TENSORS(output), inputs,
                     params);
}

/* Returns `output`, which has been recorded with `saved`. */
static tl_tensor *allow_recomputation(tl_tensor *output, const map_plan *plan, tl_tensors saved)
{
    if (!output || !tl_should_recompute(output) || plan->args.mark.is_fused ||
        output->dtype != plan->common || saved.count != TL_SAVED_X + plan->count)
        return output;
    tl_pending_spec spec = {recompute_map,
                            {saved.items + TL_SAVED_X, plan->count},
                            &plan->args.params,
                            sizeof plan->args.params};
    for (int i = 0; i < plan->count; i++)
        if (spec.inputs.items[i] == TL_NONE)
            return output;
    return tl_result_if_ok(tl_make_evictable(output, &spec), output);
}

tl_tensor *tl_elementwise(const tl_elementwise_op *op, tl_tensors operands, double a, double b)
{
    map_plan plan;
    if (plan_map(&plan, op, operands, a, b))
        return NULL;
    bool may_fuse = has_pending_operand(&plan);
    tl_tensor *output = (may_fuse ? tl_new_unallocated : tl_new_tensor)(
        plan.device, plan.result, tl_dims_ints(&plan.shape), NULL);
    if (output && plan.shape.count > 1)
        set_result_strides(&output->layout, operands);
    if (run_map(&plan, output, may_fuse))
        return NULL;
    if (!op->derivative.name || !tl_would_record(operands))
        return output;
    tl_tensor *saved[MAX_OPERANDS + 1], *edges[MAX_OPERANDS];
    int saved_count = choose_saved(op, &plan, output, saved);
    output = tl_record(output, &(tl_node_spec){&op->derivative,
                                               choose_edges(op, operands, edges),
                                               {saved, saved_count},
                                               TL_ARGS(plan.args),
                                               .takes_deferred_sum = plan.args.mark.has_residual});
    return op->is_cheap ? allow_recomputation(output, &plan, (tl_tensors){saved, saved_count})
                        : output;
}

tl_tensor *tl_elementwise_into(tl_tensor *target, const tl_elementwise_op *op, tl_tensors operands,
                               double a, double b)
{
    map_plan plan;
    if (!TL_PRESENT(target) || plan_map(&plan, op, operands, a, b) ||
        tl_check_fits_in_place(tl_dims_ints(&plan.shape), plan.result, target) ||
        tl_check_write(target, operands))
        return NULL;
    tl_tensor *saved[MAX_OPERANDS + 1], *edges[MAX_OPERANDS];
    bool records = op->derivative.name && tl_would_record(operands);
    int saved_count = records ? choose_saved(op, &plan, target, saved) : 0;
    for (int slot = TL_SAVED_X; slot < saved_count; slot++) {
        bool is_lost = saved[slot] != TL_NONE &&
                       (saved[slot]->storage == target->storage || tl_overlap(saved[slot], target));
        if (is_lost && !(saved[slot] = tl_clone_lazily(saved[slot])))
            return NULL;
    }
    for (int i = 0; i < plan.count; i++)
        plan.operands[i] = tl_copy_if_overlapping(plan.operands[i], target);
    bool may_fuse = plan.operands[0] == target && !tl_is_allocated(target->storage);
    if (!tl_all_present(operands_of(&plan)) || run_map(&plan, target, may_fuse))
        return NULL;
    tl_node_spec spec = {&op->derivative,
                         choose_edges(op, operands, edges),
                         {saved, saved_count},
                         TL_ARGS(plan.args)};
    spec.takes_deferred_sum = plan.args.mark.has_residual;
    spec.preserves_output = op->preserves_output;
    target = tl_record_write(target, records ? &spec : NULL);
    return op->is_cheap && records ? allow_recomputation(target, &plan, spec.saved) : target;
}

tl_tensor *tl_fused_grad(const tl_backward_context *ctx, tl_map_function function, tl_tensor *saved)
{
    tl_map_params params = *tl_params_of(ctx);
    params.function = function;
    bool reuses = ctx->owns_grad && tl_same_strides(&ctx->grad->layout, &saved->layout);
    tl_fusion_mark mark = ((const map_args *)ctx->args)->mark;
    if (mark.is_fused) {
        tl_tensor *pending = reuses ? tl_unallocated_as(ctx->grad) : tl_unallocated_like(saved);
        return tl_defer_activation_grad(pending, &params, ctx->grad, saved, mark);
    }
    tl_tensor *result = reuses ? ctx->grad : tl_new_like(saved, ctx->grad->dtype);
    return tl_result_if_ok(tl_launch(TL_KERNEL_MAP, tl_compute_dtype(ctx->grad->dtype),
                                     TL_TENSORS(result), TL_TENSORS(ctx->grad, saved), &params),
                           result);
}

tl_tensor *tl_pass_grad(const tl_backward_context *ctx, int input)
{
    return ctx->grad;
}

tl_tensor *tl_flat_grad(const tl_backward_context *ctx, int input)
{
    return tl_input_zeros(ctx, input);
}
