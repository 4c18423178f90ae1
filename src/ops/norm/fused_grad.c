/* The backward pass of fusion.h. */
#include "autograd/deferred_grads.h"
#include "ops/norm/fusion.h"

enum { DY, ADDEND, SAVED };

typedef struct {
    tl_map_params derivative;
    tl_norm_id norm;
} activation_grad;

static tl_status compute_grad(tl_tensor *output, tl_tensors inputs, const void *params)
{
    tl_tensor *dy = inputs.items[DY], *addend = inputs.items[ADDEND];
    if (addend != TL_NONE) {
        TL_TRY(tl_compute_sum(output, TL_TENSORS(dy, addend), NULL));
        dy = output;
    }
    return tl_launch(TL_KERNEL_MAP, tl_compute_dtype(output->dtype), TL_TENSORS(output),
                     TL_TENSORS(dy, inputs.items[SAVED]),
                     &((const activation_grad *)params)->derivative);
}

tl_tensor *tl_defer_activation_grad(tl_tensor *grad, const tl_map_params *derivative, tl_tensor *dy,
                                    tl_tensor *saved, tl_fusion_mark mark)
{
    activation_grad params = {*derivative, mark.norm};
    tl_tensor *in[] = {[DY] = dy, [ADDEND] = TL_NONE, [SAVED] = saved};
    tl_pending_spec spec = {compute_grad, {in, TL_COUNT_OF(in)}, &params, sizeof params};
    tl_recipe sum;
    if (!mark.has_residual || !tl_open_recipe(&sum, dy, tl_compute_sum))
        return tl_materialise(dy) ? NULL : tl_defer(grad, &spec);
    in[DY] = tl_recipe_input(&sum, TL_SUM_FIRST);
    in[ADDEND] = tl_recipe_input(&sum, TL_SUM_SECOND);
    grad = tl_defer(grad, &spec);
    tl_close_recipe(&sum);
    return grad;
}

/* Saved tensors keep their values unless they are written unseen. */
static bool can_recompute(tl_norm_inputs inputs)
{
    tl_tensor *used[] = {inputs.x, inputs.weight, inputs.bias};
    for (int i = 0; i < TL_COUNT_OF(used); i++)
        if (used[i] != TL_NONE && tl_is_exposed(used[i]->storage))
            return false;
    return true;
}

/* The memory of an input, to stand in for `output` if nothing but the recipe can see it. */
static tl_tensor *reused(tl_recipe *recipe, int index, tl_tensor *output)
{
    tl_tensor *input = tl_recipe_input(recipe, index);
    bool is_free = tl_exists(output) && input != TL_NONE &&
                   tl_same_strides(&input->layout, &output->layout) &&
                   tl_claim_input(recipe, index);
    return is_free ? tl_alias(input, &output->layout) : output;
}

static tl_status launch_through(tl_recipe *recipe, const tl_backward_context *ctx,
                                tl_norm_grads *grads, tl_norm_inputs in, tl_norm_params params,
                                tl_norm_id id)
{
    const activation_grad *activation = tl_recipe_params(recipe);
    params.activates = true;
    params.activation = activation->derivative;
    bool recomputes = id != 0 && activation->norm == id && can_recompute(in);

    /* Overwriting an input spoils the recipe, so it must be either replaced or about to be dropped.
     */
    tl_tensor *g = recomputes ? TL_NONE : reused(recipe, DY, tl_unallocated_as(ctx->grad));
    tl_tensor *dx = !recomputes      ? reused(recipe, ADDEND, grads->dx)
                    : ctx->owns_grad ? reused(recipe, DY, grads->dx)
                                     : grads->dx;
    TL_TRY(tl_launch_named(
        TL_KERNEL_BN_FUSED_GRAD, tl_compute_dtype(in.x->dtype),
        TL_TENSORS([TL_BN_FUSED_GRAD_DX] = dx, [TL_BN_FUSED_GRAD_DWEIGHT] = grads->dweight,
                   [TL_BN_FUSED_GRAD_DBIAS] = grads->dbias, [TL_BN_FUSED_GRAD_G] = g,
                   [TL_BN_FUSED_GRAD_DY] = tl_recipe_input(recipe, DY), [TL_BN_FUSED_GRAD_X] = in.x,
                   [TL_BN_FUSED_GRAD_WEIGHT] = in.weight, [TL_BN_FUSED_GRAD_MEAN] = in.mean,
                   [TL_BN_FUSED_GRAD_VARIANCE] = in.variance,
                   [TL_BN_FUSED_GRAD_BIAS] = recomputes ? in.bias : TL_NONE,
                   [TL_BN_FUSED_GRAD_SAVED] = recomputes ? TL_NONE : tl_recipe_input(recipe, SAVED),
                   [TL_BN_FUSED_GRAD_ADDEND] = tl_recipe_input(recipe, ADDEND)),
        &params));
    grads->dx = dx;
    if (!recomputes)
        tl_replace_result(recipe, g);
    return TL_OK;
}

tl_status tl_fuse_norm_grad(const tl_backward_context *ctx, tl_norm_grads *grads,
                            tl_norm_inputs inputs, tl_norm_params params, tl_norm_id id)
{
    /* A gradient in another layout than x may be summed in another order. */
    tl_recipe recipe;
    if (!tl_same_strides(&ctx->grad->layout, &inputs.x->layout) ||
        !tl_open_recipe(&recipe, ctx->grad, compute_grad))
        return TL_ERR_UNSUPPORTED;
    const activation_grad *activation = tl_recipe_params(&recipe);
    const char *name = tl_fusible_activation_of(activation->derivative.function)->in_backward;
    tl_attribution outer =
        tl_swap_attribution((tl_attribution){name, tl_this_thread()->node_origin});
    tl_status status = launch_through(&recipe, ctx, grads, inputs, params, id);
    tl_swap_attribution(outer);
    tl_close_recipe(&recipe);
    return status;
}
