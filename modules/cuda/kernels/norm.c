/* Planning of normalisation. A reduction and its apply take one launch, or two if the sets are too
 * few to fill the GPU. Group norm also merges its planes' sums in between. */
#include "kernel/norm.h"

#include "kernels/plan.h"

typedef struct {
    const tl_cuda_launch *launch;
    gpu_variant variant;
    gpu_kernel kernel, word_kernel;
    bool may_move_words;
    tl_array arrays[GPU_NORM_NUMBER]; /* as the loop nest's operands */
    int64_t groups;
    gpu_norm_args a;
} norm_plan;

static void *data_of(const tl_array *array)
{
    return array ? array->data : NULL;
}

static void start_plan(norm_plan *p, const tl_cuda_launch *launch, const tl_kernel_call *call,
                       const tl_norm_operands *o)
{
    const tl_norm_params *params = call->params;
    const tl_array absent = {0}, *result = o->y ? o->y : o->dx;
    int64_t channels = o->x->shape[1];
    gpu_variant variant = gpu_variant_of(call);
    *p = (norm_plan){
        launch,
        variant,
        o->dy ? GPU_NORM_GRAD : GPU_NORM,
        o->dy ? GPU_NORM_GRAD_WORDS_F16 : GPU_NORM_WORDS_F16,
        variant == GPU_F32,
        {*o->x, result ? *result : absent, o->dy ? *o->dy : absent},
        params->groups,
        {
            .result = data_of(result),
            .x = o->x->data,
            .dy = data_of(o->dy),
            .dtype = o->x->dtype,
            .weight = gpu_vector_of(o->weight),
            .bias = gpu_vector_of(o->bias),
            .mean = gpu_vector_of(o->mean),
            .variance = gpu_vector_of(o->variance),
            .dweight = gpu_vector_of(o->dweight),
            .dbias = gpu_vector_of(o->dbias),
            .sum_dy_z = gpu_vector_of(o->sum_dy_z),
            .sum_dy = gpu_vector_of(o->sum_dy),
            .channels = gpu_divisor_of(channels),
            .planes_in_set = gpu_divisor_of(params->groups ? channels / params->groups : 1),
            .eps = params->eps,
            .set_size = o->sum_dy ? params->count : (double)(o->x->numel / o->mean->numel),
            .is_rms = params->is_rms,
            .is_frozen = params->is_frozen,
            .activates = call->id == TL_KERNEL_BN_FUSED_GRAD ||
                         (call->id == TL_KERNEL_BN_FUSED_APPLY && params->activates),
            .activation = params->activation,
            .addend = data_of(o->residual ? o->residual : o->addend),
            .saved = data_of(o->saved),
            .g = data_of(o->g),
            .running = {gpu_vector_of(o->running_mean), gpu_vector_of(o->running_variance)},
            .batches = data_of(o->batches),
            .tracking = params->running,
        }};
}

/* `size` steps of `scale` along a dimension, each of which adds `numbering` to the output's number.
 */
static void add_norm_axis(const norm_plan *p, gpu_walk *walk, int dim, int64_t size, int64_t scale,
                          int64_t numbering)
{
    int64_t strides[GPU_MAX_OPERANDS] = {[GPU_NORM_NUMBER] = numbering};
    for (int k = 0; k < GPU_NORM_NUMBER && size > 1; k++)
        strides[k] = p->arrays[k].data ? p->arrays[k].strides[dim] * scale : 0;
    gpu_add_axis(walk, size, strides);
}

static void start_walks(norm_plan *p)
{
    p->a.nest.outputs.ndim = p->a.nest.terms.ndim = 0;
    memset(p->a.first_term, 0, sizeof p->a.first_term);
}

static void finish_walks(norm_plan *p)
{
    gpu_finish_walk(&p->a.nest.outputs, GPU_IN_MEMORY_ORDER);
    gpu_finish_walk(&p->a.nest.terms, GPU_IN_MEMORY_ORDER);
}

/* An output is `channels_in_output` channels: one for planes, and a group's for sets. */
static void walk_channels(norm_plan *p, int64_t channels_in_output)
{
    const tl_array *x = &p->arrays[GPU_NORM_X];
    gpu_loop_nest *nest = &p->a.nest;
    int64_t in_sample = x->shape[1] / channels_in_output;
    start_walks(p);
    for (int dim = x->ndim - 1; dim > 1; dim--)
        add_norm_axis(p, &nest->terms, dim, x->shape[dim], 1, 0);
    add_norm_axis(p, &nest->terms, 1, channels_in_output, 1, 0);
    add_norm_axis(p, &nest->outputs, 1, in_sample, channels_in_output, 1);
    add_norm_axis(p, p->groups ? &nest->outputs : &nest->terms, 0, x->shape[0], 1,
                  p->groups ? in_sample : 0);
    finish_walks(p);
}

/* Each output is one index of dimension `dim` of a matrix, and its terms run along the other. */
static void walk_matrix(norm_plan *p, int dim)
{
    const int64_t *shape = p->arrays[GPU_NORM_X].shape;
    start_walks(p);
    add_norm_axis(p, &p->a.nest.outputs, dim, shape[dim], 1, 1);
    add_norm_axis(p, &p->a.nest.terms, !dim, shape[!dim], 1, 0);
    finish_walks(p);
}

/* What the walks allow for the first `count` operands. */
static gpu_packing packing_of(const norm_plan *p, int count)
{
    gpu_operand operands[GPU_NORM_NUMBER];
    for (int k = 0; k < count; k++)
        operands[k] = gpu_operand_of(&p->arrays[k]);
    return p->may_move_words ? gpu_word_packing(&p->a.nest, operands, count) : GPU_UNPACKED;
}

static tl_status plan_wave(norm_plan *p, gpu_sharing sharing)
{
    gpu_plan_wave(p->launch, &p->a.nest, packing_of(p, GPU_NORM_NUMBER), p->a.dtype, sharing);
    return sharing == GPU_SPLIT ? gpu_reserve_sums(p->launch, &p->a.nest, p->a.dtype) : TL_OK;
}

/* A reduction starts at the end of x, which is what its producer left in the L2 cache, and so
 * leaves the start there for the apply. */
static void reverse_terms(gpu_norm_args *a)
{
    gpu_walk *terms = &a->nest.terms;
    for (gpu_axis *axis = terms->axes; axis < terms->axes + terms->ndim; axis++) {
        for (int k = 0; k < GPU_NORM_NUMBER; k++) {
            a->first_term[k] += (axis->size.value - 1) * axis->strides[k];
            axis->strides[k] = -axis->strides[k];
        }
    }
}

/* A reduction is followed by the apply only if no output is split. `a.applies` then stays set. */
static tl_status launch_passes(norm_plan *p, bool sums, bool may_apply)
{
    gpu_norm_args *a = &p->a;
    int64_t blocks = gpu_blocks_of(&a->nest.thread_groups);
    a->sums = sums;
    a->applies = may_apply && (!sums || a->nest.thread_groups.splits.value == 1);
    if (!a->nest.packing)
        return gpu_launch_blocks(p->launch, p->variant, p->kernel, blocks, a);
    return gpu_launch_blocks(p->launch, GPU_F32_WORDS, gpu_word_kernel(p->word_kernel, a->dtype),
                             blocks, a);
}

static tl_status reduce(norm_plan *p, int64_t channels_in_output, bool may_apply)
{
    walk_channels(p, channels_in_output);
    TL_TRY(plan_wave(p, GPU_SPLIT));
    reverse_terms(&p->a);
    return launch_passes(p, true, may_apply);
}

static tl_status apply_unless_done(norm_plan *p)
{
    if (p->a.applies || !p->a.result)
        return TL_OK;
    walk_channels(p, 1);
    TL_TRY(plan_wave(p, GPU_ELEMENTWISE));
    return launch_passes(p, false, true);
}

static bool is_layer_norm(const norm_plan *p)
{
    return p->arrays[GPU_NORM_X].ndim == 2 && p->groups == 1 && !p->a.is_frozen;
}

static bool is_in_words(gpu_vector vector, tl_dtype stored)
{
    return !vector.data || (vector.dtype == stored && vector.stride == 1 &&
                            (uintptr_t)vector.data % GPU_WORD_BYTES == 0);
}

/* Both passes of layer norm, in which a row is a plane with no weight or bias of its own. */
static tl_status normalise_rows(norm_plan *p)
{
    gpu_norm_args *a = &p->a;
    a->term_weight = a->weight;
    a->term_bias = a->bias;
    a->weight = a->bias = a->dweight = a->dbias = (gpu_vector){0};
    a->planes_in_set = gpu_divisor_of(1);
    walk_matrix(p, 0);
    p->may_move_words = packing_of(p, GPU_NORM_NUMBER) == GPU_PACKED_TERMS &&
                        is_in_words(a->term_weight, a->dtype) &&
                        is_in_words(a->term_bias, a->dtype);
    TL_TRY(plan_wave(p, GPU_SPLIT));
    TL_TRY(launch_passes(p, true, true));
    return a->applies ? TL_OK : launch_passes(p, false, true);
}

/* With channels last, a set is short runs that lie far apart, but planes can be read together. */
static tl_status measure_by_planes(norm_plan *p)
{
    const tl_array *x = &p->arrays[GPU_NORM_X];
    int64_t planes = x->shape[0] * x->shape[1];
    double *statistics = gpu_scratch(p->launch, planes, 2 * sizeof *statistics);
    if (!statistics)
        return TL_ERR_MEMORY;
    norm_plan by_plane = *p;
    by_plane.a.mean = (gpu_vector){statistics, TL_F64, 1};
    by_plane.a.variance = (gpu_vector){statistics + planes, TL_F64, 1};
    by_plane.a.set_size = (double)(x->numel / planes);
    TL_TRY(reduce(&by_plane, 1, false));
    p->a.weighted = statistics;
    p->a.weighted_count = planes;
    return gpu_launch_threads(p->launch, GPU_I64, GPU_NORM_MERGE_PLANES, x->shape[0] * p->groups,
                              &p->a);
}

static bool has_strides_of(const tl_array *array, const tl_array *other)
{
    for (int dim = 0; dim < array->ndim; dim++)
        if (array->shape[dim] > 1 && array->strides[dim] != other->strides[dim])
            return false;
    return true;
}

/* Whether an array of a fused kernel, if there is one, can use the offsets of `operand`. */
static bool is_placed_like(const tl_array *array, const tl_array *operand)
{
    return !array || (has_strides_of(array, operand) &&
                      ((uintptr_t)array->data ^ (uintptr_t)operand->data) % GPU_WORD_BYTES == 0);
}

tl_status gpu_norm(const tl_cuda_launch *launch, const tl_kernel_call *call)
{
    tl_norm_operands o = tl_norm_operands_of(call);
    if (!is_placed_like(o.residual, o.y))
        return TL_ERR_UNSUPPORTED;
    norm_plan p;
    start_plan(&p, launch, call, &o);
    if (call->id == TL_KERNEL_BN_APPLY || call->id == TL_KERNEL_BN_FUSED_APPLY)
        return apply_unless_done(&p);
    if (is_layer_norm(&p))
        return normalise_rows(&p);
    int64_t planes = p.a.planes_in_set.value;
    if (planes > 1 && gpu_has_channels_last(o.x) && p.a.set_size >= (double)(GPU_WARP * planes))
        TL_TRY(measure_by_planes(&p));
    else
        TL_TRY(reduce(&p, planes, o.y && planes == 1));
    return apply_unless_done(&p);
}

/* Sums a row-major [rows, columns] over one of its dimensions. */
static tl_status sum_matrix(const tl_cuda_launch *launch, gpu_vector to, double *from, int64_t rows,
                            int64_t columns, int dim)
{
    int64_t shape[] = {rows, columns}, strides[] = {columns, 1};
    int64_t kept[] = {dim == 0 ? 1 : rows, dim == 1 ? 1 : columns},
            steps[] = {to.stride, to.stride};
    return gpu_reduce_array(launch, TL_REDUCE_SUM,
                            (tl_array){to.data, to.dtype, 2, kept[0] * kept[1], kept, steps},
                            (tl_array){from, TL_F64, 2, rows * columns, shape, strides});
}

static tl_status sum_groups(norm_plan *p, bool needs_sets)
{
    gpu_norm_args *a = &p->a;
    int64_t samples = p->arrays[GPU_NORM_X].shape[0], channels = a->channels.value;
    int64_t planes = samples * channels, sets = samples * p->groups;
    double *sums = gpu_scratch(p->launch, 4 * planes + 2 * sets, sizeof *sums);
    if (!sums)
        return TL_ERR_MEMORY;
    gpu_vector *by_plane[] = {&a->dweight, &a->dbias}, by_channel[] = {a->dweight, a->dbias};
    for (int i = 0; i < 2; i++)
        if (by_channel[i].data)
            *by_plane[i] = (gpu_vector){sums + i * planes, TL_F64, 1};
    a->weighted = needs_sets ? sums + 2 * planes : NULL;
    a->weighted_count = planes;
    TL_TRY(reduce(p, 1, a->result && (planes == sets || !needs_sets)));
    for (int i = 0; i < 2; i++)
        if (by_channel[i].data)
            TL_TRY(sum_matrix(p->launch, by_channel[i], by_plane[i]->data, samples, channels, 0));
    if (!needs_sets || planes == sets)
        return TL_OK;
    a->weighted = sums + 4 * planes;
    a->weighted_count = sets;
    return sum_matrix(p->launch, (gpu_vector){a->weighted, TL_F64, 1}, sums + 2 * planes, 2 * sets,
                      planes / sets, 1);
}

static tl_status reserve_weighted(norm_plan *p, int64_t sets)
{
    p->a.weighted_count = sets;
    p->a.weighted = gpu_scratch(p->launch, sets, 2 * sizeof(double));
    return p->a.weighted ? TL_OK : TL_ERR_MEMORY;
}

static tl_status sum_batch(norm_plan *p, bool needs_sets)
{
    if (needs_sets)
        TL_TRY(reserve_weighted(p, p->a.channels.value));
    return reduce(p, 1, p->a.result);
}

static tl_status sum_columns(norm_plan p)
{
    p.kernel = GPU_NORM_COLUMNS;
    p.word_kernel = GPU_NORM_COLUMNS_WORDS_F16;
    walk_matrix(&p, 1);
    p.may_move_words = packing_of(&p, GPU_NORM_NUMBER) == GPU_PACKED_OUTPUTS;
    TL_TRY(plan_wave(&p, GPU_SPLIT));
    return launch_passes(&p, true, false);
}

/* The weights' sums come first, since dx may overwrite dy. */
static tl_status layer_norm_grad(norm_plan *p)
{
    if (p->a.dweight.data || p->a.dbias.data)
        TL_TRY(sum_columns(*p));
    if (!p->a.result)
        return TL_OK;
    TL_TRY(reserve_weighted(p, p->arrays[GPU_NORM_X].shape[0]));
    return normalise_rows(p);
}

/* The fused gradient must sum in the order of the plain one, whose dy is a new array in the order
 * of x. So the layout of this dy must not change the plan. */
static bool can_fuse_gradient(norm_plan *p, const tl_norm_operands *o)
{
    if (!is_placed_like(o->g, o->dy) || !is_placed_like(o->saved, o->dy) ||
        !is_placed_like(o->addend, o->dy))
        return false;
    walk_channels(p, 1);
    return packing_of(p, GPU_NORM_NUMBER) || (!packing_of(p, 1) && has_strides_of(o->dy, o->x));
}

tl_status gpu_norm_grad(const tl_cuda_launch *launch, const tl_kernel_call *call)
{
    tl_norm_operands o = tl_norm_operands_of(call);
    norm_plan p;
    start_plan(&p, launch, call, &o);
    if (call->id == TL_KERNEL_BN_FUSED_GRAD && !can_fuse_gradient(&p, &o))
        return TL_ERR_UNSUPPORTED;
    if (is_layer_norm(&p))
        return layer_norm_grad(&p);
    bool needs_sets = o.dx && !p.a.is_frozen && !o.sum_dy;
    if (needs_sets || o.dweight || o.dbias || o.g)
        TL_TRY(p.groups ? sum_groups(&p, needs_sets) : sum_batch(&p, needs_sets));
    return apply_unless_done(&p);
}
