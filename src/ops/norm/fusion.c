/* The forward pass of fusion.h. */
#include "ops/norm/fusion.h"

#include "ops/common/elementwise.h"
#include "ops/common/recompute.h"

enum { X, WEIGHT, BIAS, MEAN, VARIANCE, RESIDUAL, INPUT_COUNT };

typedef struct {
    double eps;
    tl_norm_id id;
    tl_origin origin;
    int64_t span;
} norm_call;

#define NAMES(name, node) "batch_norm+" name, "batch_norm+add+" name, node "+BatchNormBackward"

static const tl_fusible_activation activations[] = {
    {TL_MAP_RELU, TL_MAP_RELU_GRAD, NAMES("relu", "ReluBackward")},
    {TL_MAP_HARDTANH, TL_MAP_HARDTANH_GRAD, NAMES("hardtanh", "HardtanhBackward")},
    {TL_MAP_LEAKY_RELU, TL_MAP_LEAKY_RELU_GRAD, NAMES("leaky_relu", "LeakyReluBackward")},
    {TL_MAP_HARDSWISH, TL_MAP_HARDSWISH_GRAD, NAMES("hardswish", "HardswishBackward")},
    {TL_MAP_SILU, TL_MAP_SILU_GRAD, NAMES("silu", "SiluBackward")},
    {TL_MAP_GELU, TL_MAP_GELU_GRAD, NAMES("gelu", "GeluBackward")},
};

const tl_fusible_activation *tl_fusible_activation_of(tl_map_function function)
{
    for (int i = 0; i < TL_COUNT_OF(activations); i++)
        if (activations[i].function == function || activations[i].derivative == function)
            return &activations[i];
    return NULL;
}

tl_norm_id tl_new_norm_id(void)
{
    static _Atomic tl_norm_id last;
    return atomic_fetch_add_explicit(&last, 1, memory_order_relaxed) + 1;
}

static tl_status launch_apply(tl_kernel_id id, tl_tensor *y, tl_tensor *const *in,
                              const tl_norm_params *params)
{
    tl_tensors operands =
        TL_TENSORS([TL_BN_APPLY_Y] = y, [TL_BN_APPLY_X] = in[X], [TL_BN_APPLY_WEIGHT] = in[WEIGHT],
                   [TL_BN_APPLY_BIAS] = in[BIAS], [TL_BN_APPLY_MEAN] = in[MEAN],
                   [TL_BN_APPLY_VARIANCE] = in[VARIANCE], [TL_BN_APPLY_RESIDUAL] = in[RESIDUAL]);
    operands.count -= id == TL_KERNEL_BN_APPLY;
    return tl_launch_named(id, tl_compute_dtype(y->dtype), operands, params);
}

static tl_status launch_steps(tl_tensor *y, tl_tensor *const *in, const tl_norm_params *params)
{
    tl_dtype dtype = tl_compute_dtype(y->dtype);
    TL_TRY(launch_apply(TL_KERNEL_BN_APPLY, y, in, &(tl_norm_params){.eps = params->eps}));
    if (in[RESIDUAL] != TL_NONE)
        TL_TRY(tl_launch(TL_KERNEL_MAP, dtype, TL_TENSORS(y), TL_TENSORS(y, in[RESIDUAL]),
                         &(tl_map_params){TL_MAP_ADD}));
    return params->activates
               ? tl_launch(TL_KERNEL_MAP, dtype, TL_TENSORS(y), TL_TENSORS(y), &params->activation)
               : TL_OK;
}

/* Returns the tensor that holds the result: `y`, or else x, if it is spare and one kernel does all.
 * After several, a failure would leave x spoilt. `activation` may be NULL. */
static tl_tensor *run_chain(tl_tensor *y, tl_tensor *const *in, const norm_call *norm,
                            const tl_map_params *activation, bool is_x_spare)
{
    bool adds = in[RESIDUAL] != TL_NONE;
    const char *name = adds ? "batch_norm+add" : "batch_norm";
    tl_norm_params params = {.eps = norm->eps, .activates = activation != NULL};
    if (activation) {
        const tl_fusible_activation *known = tl_fusible_activation_of(activation->function);
        name = adds ? known->after_add : known->after_norm;
        params.activation = *activation;
    }
    tl_attribution outer = tl_swap_attribution((tl_attribution){name, norm->origin, norm->span});
    tl_tensor *result = is_x_spare ? in[X] : y;
    tl_status status = activation || adds
                           ? launch_apply(TL_KERNEL_BN_FUSED_APPLY, result, in, &params)
                           : TL_ERR_UNSUPPORTED;
    if (status == TL_ERR_UNSUPPORTED)
        status = launch_steps(result = y, in, &params);
    tl_swap_attribution(outer);
    return tl_result_if_ok(status, result);
}

static tl_status compute_norm(tl_tensor *output, tl_tensors inputs, const void *params)
{
    return tl_status_of(run_chain(output, inputs.items, params, NULL, false));
}

/* A graph holds the inputs anyway, and may save the result without ever reading it. */
static tl_tensor *defer_chain(tl_tensor *y, tl_tensor *const *in, const norm_call *norm)
{
    tl_pending_spec spec = {compute_norm, {in, INPUT_COUNT}, norm, sizeof *norm};
    spec.expires = !norm->id && !tl_is_packing_saved_tensors();
    return tl_defer(y, &spec);
}

/* Nothing can wait on exposed memory, and a value for each channel is cheap to copy. */
static tl_tensor *unexposed(tl_tensor *vector)
{
    if (!tl_exists(vector) || !tl_is_exposed(vector->storage))
        return vector;
    tl_tensor *copy = tl_new_like(vector, vector->dtype);
    return tl_copy_values(copy, vector) ? NULL : copy;
}

tl_status tl_defer_norm(tl_tensor *y, tl_norm_inputs inputs, double eps, tl_norm_id id)
{
    norm_call norm = {eps, id, tl_current_origin(), tl_current_span};
    tl_tensor *in[] = {inputs.x, inputs.weight, inputs.bias, inputs.mean, inputs.variance, TL_NONE};
    TL_TRY(tl_materialise(inputs.x));
    TL_TRY(tl_expire_pending());
    if (tl_is_exposed(inputs.x->storage))
        return tl_status_of(run_chain(y, in, &norm, NULL, false));
    for (int i = WEIGHT; i <= VARIANCE; i++)
        if (!(in[i] = unexposed(in[i])) || (in[i] != TL_NONE && tl_materialise(in[i])))
            return tl_failure();
    return tl_status_of(defer_chain(y, in, &norm));
}

/* An open recipe of a norm. */
typedef struct {
    tl_recipe recipe;
    const norm_call *norm;
    tl_tensor *in[INPUT_COUNT];
} chain;

static bool open_chain(chain *c, const tl_tensor *tensor)
{
    if (!tl_open_recipe(&c->recipe, tensor, compute_norm))
        return false;
    c->norm = tl_recipe_params(&c->recipe);
    for (int i = 0; i < INPUT_COUNT; i++)
        c->in[i] = tl_recipe_input(&c->recipe, i);
    return true;
}

/* Closes the chain. `values` is NULL after a failure, and replaces `output` if it is another. */
static tl_status finish_chain(chain *c, tl_tensor *output, tl_tensor *values)
{
    if (values && values != output)
        tl_replace_result(&c->recipe, values);
    tl_close_recipe(&c->recipe);
    return tl_status_of(values);
}

static tl_status add_residual(tl_tensor *output, tl_tensor *norm, tl_tensor *residual)
{
    if (residual->dtype != norm->dtype || residual->storage->device != norm->storage->device ||
        !tl_ints_equal(tl_shape_of(residual), tl_shape_of(norm)))
        return TL_ERR_UNSUPPORTED;
    TL_TRY(tl_materialise(residual));
    chain c;
    if (!open_chain(&c, norm))
        return TL_ERR_UNSUPPORTED;
    if (c.in[RESIDUAL] != TL_NONE) {
        tl_close_recipe(&c.recipe);
        return TL_ERR_UNSUPPORTED;
    }
    c.in[RESIDUAL] = residual;
    tl_tensor *values = output == norm ? tl_unallocated_as(norm) : output;
    return finish_chain(&c, output, defer_chain(values, c.in, c.norm));
}

/* A node that works in place saves the output. A bound that the dtype cannot hold is rounded there,
 * and so tells the derivative something else than the input would. */
static bool has_exact_bounds(const tl_map_params *map, tl_dtype stored)
{
    tl_dtype dtype = tl_compute_dtype(stored);
    return map->function != TL_MAP_HARDTANH ||
           (tl_as_stored(map->a, stored) == tl_narrowed(map->a, dtype) &&
            tl_as_stored(map->b, stored) == tl_narrowed(map->b, dtype));
}

typedef struct {
    norm_call norm;
    tl_map_params activation;
} activated_norm;

static tl_status recompute_activation(tl_tensor *output, tl_tensors inputs, const void *params)
{
    const activated_norm *call = params;
    return tl_status_of(run_chain(output, inputs.items, &call->norm, &call->activation, false));
}

/* The norm's node holds the inputs anyway. A residual would be one more, and cost a third pass. */
static tl_status allow_recomputation(tl_tensor *values, const chain *c, const tl_map_params *map)
{
    if (!c->norm->id || c->in[RESIDUAL] != TL_NONE || values == c->in[X] || !tl_is_recording() ||
        !tl_should_recompute(values))
        return TL_OK;
    activated_norm call = {*c->norm, *map};
    return tl_make_evictable(
        values, &(tl_pending_spec){recompute_activation, {c->in, INPUT_COUNT}, &call, sizeof call});
}

static tl_status activate(tl_tensor *output, tl_tensor *input, const tl_map_params *map,
                          tl_fusion_mark *mark)
{
    chain c;
    if (!open_chain(&c, input))
        return TL_ERR_UNSUPPORTED;
    *mark = (tl_fusion_mark){true, c.in[RESIDUAL] != TL_NONE};
    /* Hooks may give the derivative other values than were saved. */
    if (!mark->has_residual && has_exact_bounds(map, input->dtype) &&
        !tl_is_packing_saved_tensors())
        mark->norm = c.norm->id;
    tl_tensor *values = output == input ? tl_unallocated_as(input) : output;
    /* In place, this is the recipe's last use. Without a graph, nothing else tends to hold x. */
    bool is_x_spare = output == input && tl_same_strides(&c.in[X]->layout, &input->layout) &&
                      tl_claim_input(&c.recipe, X);
    values = values ? run_chain(values, c.in, c.norm, map, is_x_spare) : NULL;
    return finish_chain(&c, output,
                        values && !allow_recomputation(values, &c, map) ? values : NULL);
}

tl_status tl_fuse_with_norm(tl_tensor *output, tl_tensors operands, const tl_map_params *map,
                            tl_fusion_mark *mark)
{
    tl_tensor *first = operands.items[0];
    if (operands.count == 1 && tl_fusible_activation_of(map->function))
        return activate(output, first, map, mark);
    if (map->function != TL_MAP_ADD && !(map->function == TL_MAP_ADD_SCALED && map->a == 1))
        return TL_ERR_UNSUPPORTED;
    tl_tensor *second = operands.items[1];
    return output == first || !tl_is_allocated(first->storage)
               ? add_residual(output, first, second)
               : add_residual(output, second, first);
}

tl_tensor *tl_clone_lazily(tl_tensor *input)
{
    static const tl_derivative derivative = {"CloneBackward0", tl_pass_grad};
    chain c;
    if (!open_chain(&c, input))
        return tl_clone(input, TL_PRESERVE_FORMAT);
    tl_tensor *copy = defer_chain(tl_unallocated_as(input), c.in, c.norm);
    tl_close_recipe(&c.recipe);
    return tl_record(copy, &(tl_node_spec){&derivative, TL_TENSORS(input)});
}
