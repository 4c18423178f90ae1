/* Planning of normalisation. Batch norm takes one launch each way, or two if its channels are too
 * few to fill the GPU. Group norm's gradient also reduces its planes' sums in between. */
#include "kernel/norm.h"

#include "kernels/plan.h"

typedef struct {
    const tl_cuda_launch *launch;
    gpu_variant variant;
    bool is_grad;
    tl_array arrays[GPU_NORM_NUMBER]; /* as the loop nest's operands */
    int64_t groups;
    gpu_norm_args a;
} norm_plan;

static void start_plan(norm_plan *p, const tl_cuda_launch *launch, const tl_kernel_call *call,
                       const tl_norm_operands *o)
{
    const tl_norm_params *params = call->params;
    const tl_array absent = {0}, *result = o->y ? o->y : o->dx;
    int64_t channels = o->x->shape[1];
    *p = (norm_plan){launch,
                     gpu_variant_of(call),
                     o->dy,
                     {*o->x, result ? *result : absent, o->dy ? *o->dy : absent},
                     params->groups};
    p->a = (gpu_norm_args){
        p->arrays[GPU_NORM_RESULT].data,
        o->x->data,
        p->arrays[GPU_NORM_DY].data,
        gpu_vector_of(o->weight),
        gpu_vector_of(o->bias),
        gpu_vector_of(o->mean),
        gpu_vector_of(o->variance),
        gpu_vector_of(o->dweight),
        gpu_vector_of(o->dbias),
        gpu_vector_of(o->sum_dy_z),
        gpu_vector_of(o->sum_dy),
        .channels = gpu_divisor_of(channels),
        .planes_in_set = gpu_divisor_of(params->groups ? channels / params->groups : 1),
        .eps = params->eps,
        .set_size = o->sum_dy ? params->count : (double)(o->x->numel / o->mean->numel),
        .is_frozen = params->is_frozen};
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

/* An output is `channels_in_output` channels: one for planes, and a group's for sets. */
static void plan_loop_nest(norm_plan *p, int64_t channels_in_output, gpu_sharing sharing)
{
    const tl_array *x = &p->arrays[GPU_NORM_X];
    gpu_loop_nest *nest = &p->a.nest;
    int64_t in_sample = x->shape[1] / channels_in_output;
    nest->outputs.ndim = nest->terms.ndim = 0;
    for (int dim = x->ndim - 1; dim > 1; dim--)
        add_norm_axis(p, &nest->terms, dim, x->shape[dim], 1, 0);
    add_norm_axis(p, &nest->terms, 1, channels_in_output, 1, 0);
    add_norm_axis(p, &nest->outputs, 1, in_sample, channels_in_output, 1);
    add_norm_axis(p, p->groups ? &nest->outputs : &nest->terms, 0, x->shape[0], 1,
                  p->groups ? in_sample : 0);
    gpu_finish_walk(&nest->outputs, GPU_IN_MEMORY_ORDER);
    gpu_finish_walk(&nest->terms, GPU_IN_MEMORY_ORDER);
    gpu_operand operands[GPU_NORM_NUMBER];
    for (int k = 0; k < GPU_NORM_NUMBER; k++)
        operands[k] = gpu_operand_of(&p->arrays[k]);
    gpu_plan_loop_nest(p->launch, nest, GPU_NORM_X, operands,
                       p->variant == GPU_F32 ? GPU_NORM_NUMBER : 0, sharing);
}

static tl_status launch_passes(norm_plan *p, bool sums, bool applies)
{
    static const gpu_kernel kernels[2][2] = {{GPU_NORM, GPU_NORM_PACKED},
                                             {GPU_NORM_GRAD, GPU_NORM_GRAD_PACKED}};
    p->a.sums = sums;
    p->a.applies = applies;
    return gpu_launch_blocks(p->launch, p->variant,
                             kernels[p->is_grad][p->a.nest.packing != GPU_UNPACKED],
                             gpu_blocks_of(&p->a.nest.thread_groups), &p->a);
}

/* The reduction pass. It fuses the apply if allowed and no set is split, and then leaves
 * `a.applies` set. */
static tl_status reduce(norm_plan *p, int64_t channels_in_output, bool may_apply)
{
    gpu_loop_nest *nest = &p->a.nest;
    plan_loop_nest(p, channels_in_output, GPU_SPLIT);
    TL_TRY(gpu_reserve_partials(p->launch, &nest->thread_groups, nest->packing ? 2 * GPU_PACK : 2));
    return launch_passes(p, true, may_apply && nest->thread_groups.splits.value == 1);
}

static tl_status apply_unless_done(norm_plan *p)
{
    if (p->a.applies || !p->a.result)
        return TL_OK;
    plan_loop_nest(p, 1, GPU_ELEMENTWISE);
    return launch_passes(p, false, true);
}

tl_status gpu_norm(const tl_cuda_launch *launch, const tl_kernel_call *call)
{
    tl_norm_operands o = tl_norm_operands_of(call);
    norm_plan p;
    start_plan(&p, launch, call, &o);
    int64_t planes = p.a.planes_in_set.value;
    if (call->id != TL_KERNEL_BN_APPLY)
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

static tl_status sum_batch(norm_plan *p, bool needs_sets)
{
    gpu_norm_args *a = &p->a;
    a->weighted_count = a->channels.value;
    a->weighted = needs_sets ? gpu_scratch(p->launch, a->weighted_count, 2 * sizeof(double)) : NULL;
    return needs_sets && !a->weighted ? TL_ERR_MEMORY : reduce(p, 1, a->result);
}

/* Each output is one index of dimension `dim` of a matrix, and its terms run along the other. */
static tl_status sum_matrix_lines(norm_plan *p, gpu_kernel kernel, int dim, gpu_sharing sharing)
{
    gpu_loop_nest *nest = &p->a.nest;
    nest->outputs.ndim = nest->terms.ndim = 0;
    gpu_walk_lines(nest, p->arrays, !dim, p->arrays, GPU_NORM_NUMBER);
    gpu_plan_loop_nest(p->launch, nest, GPU_NORM_X, NULL, 0, sharing);
    TL_TRY(gpu_reserve_partials(p->launch, &nest->thread_groups, 2));
    return gpu_launch_blocks(p->launch, p->variant, kernel, gpu_blocks_of(&nest->thread_groups),
                             &p->a);
}

/* Its planes are single elements, whose sums would take far more memory than x. The weights' sums
 * come first, since dx may overwrite dy. */
static tl_status layer_norm_grad(norm_plan *p)
{
    if (p->a.dweight.data || p->a.dbias.data)
        TL_TRY(sum_matrix_lines(p, GPU_NORM_GRAD_OF_COLUMNS, 1, GPU_SPLIT));
    return p->a.result ? sum_matrix_lines(p, GPU_NORM_GRAD_OF_ROWS, 0, GPU_WHOLE) : TL_OK;
}

tl_status gpu_norm_grad(const tl_cuda_launch *launch, const tl_kernel_call *call)
{
    tl_norm_operands o = tl_norm_operands_of(call);
    norm_plan p;
    start_plan(&p, launch, call, &o);
    if (o.x->ndim == 2 && p.groups == 1 && !p.a.is_frozen)
        return layer_norm_grad(&p);
    bool needs_sets = o.dx && !p.a.is_frozen && !o.sum_dy;
    if (needs_sets || o.dweight || o.dbias)
        TL_TRY(p.groups ? sum_groups(&p, needs_sets) : sum_batch(&p, needs_sets));
    return apply_unless_done(&p);
}
