#include "kernel/norm.h"

#include "cpu/norm/running_stats.h"
#include "cpu/reference.h"
#include "cpu/support/elements.h"

typedef struct {
    tl_norm_operands a;
    const tl_norm_params *params;
    tl_dtype dtype;
    int64_t channels, plane; /* plane: the elements of one channel of one sample */
    int64_t sets, size;      /* size: the elements of one set */
} problem;

static problem problem_of(const tl_kernel_call *call)
{
    problem p = {tl_norm_operands_of(call), call->params, call->dtype};
    p.channels = p.a.x->shape[1];
    p.plane = p.a.x->numel / p.a.x->shape[0] / p.channels;
    p.sets = p.a.mean->numel;
    p.size = p.a.x->numel / p.sets;
    return p;
}

/* The row-major number of a channel's element `i`, and of a set's. */
static int64_t channel_member(const problem *p, int64_t channel, int64_t i)
{
    return (i / p->plane * p->channels + channel) * p->plane + i % p->plane;
}

static int64_t member(const problem *p, int64_t set, int64_t i)
{
    return p->params->groups ? set * p->size + i : channel_member(p, set, i);
}

static int64_t channel_of(const problem *p, int64_t number)
{
    return number / p->plane % p->channels;
}

static double get(const tl_array *array, int64_t number)
{
    return tl_get(array, tl_offset_of(array, number));
}

static void put(const tl_array *array, int64_t number, double value)
{
    if (array)
        tl_set(array, tl_offset_of(array, number), value);
}

static double weight_of(const problem *p, int64_t number)
{
    return p->a.weight ? get(p->a.weight, channel_of(p, number)) : 1;
}

static double deviation_of(const problem *p, int64_t set)
{
    return sqrt(get(p->a.variance, set) + p->params->eps);
}

static double standardised(const problem *p, int64_t number)
{
    int64_t set = p->params->groups ? number / p->size : channel_of(p, number);
    return (get(p->a.x, number) - get(p->a.mean, set)) / deviation_of(p, set);
}

static double normalised(const problem *p, int64_t number)
{
    double bias = p->a.bias ? get(p->a.bias, channel_of(p, number)) : 0;
    return standardised(p, number) * weight_of(p, number) + bias;
}

static double through_activation(const problem *p, int64_t number)
{
    const tl_norm_operands *a = &p->a;
    return tl_fused_gradient(&p->params->activation, p->dtype, a->x->dtype, get(a->dy, number),
                             a->addend, a->addend ? get(a->addend, number) : 0,
                             a->saved ? get(a->saved, number) : normalised(p, number));
}

/* The gradient of the norm's own output. */
static double incoming(const problem *p, int64_t number)
{
    return p->a.g                 ? get(p->a.g, number)
           : p->params->activates ? through_activation(p, number)
                                  : get(p->a.dy, number);
}

static void measure(const problem *p, int64_t set)
{
    double rough = 0, excess = 0, squares = 0, size = (double)p->size;
    for (int64_t i = 0; i < p->size; i++)
        rough += get(p->a.x, member(p, set, i)) / size;
    for (int64_t i = 0; i < p->size; i++)
        excess += get(p->a.x, member(p, set, i)) - rough;
    double mean = p->params->is_rms ? 0 : rough + excess / size;
    for (int64_t i = 0; i < p->size; i++)
        squares += pow(get(p->a.x, member(p, set, i)) - mean, 2);
    put(p->a.mean, set, mean);
    put(p->a.variance, set, squares / size);
}

static tl_status stats(const tl_kernel_call *call)
{
    problem p = problem_of(call);
    for (int64_t set = 0; set < p.sets; set++)
        measure(&p, set);
    return TL_OK;
}

static tl_status fused_stats(const tl_kernel_call *call)
{
    stats(call);
    tl_track_statistics(call);
    return TL_OK;
}

static tl_status apply(const tl_kernel_call *call)
{
    problem p = problem_of(call);
    const tl_map_params *activation = p.params->activates ? &p.params->activation : NULL;
    for (int64_t number = 0; number < p.a.x->numel; number++)
        put(p.a.y, number,
            tl_fused_output(activation, p.dtype, p.a.x->dtype, normalised(&p, number), p.a.residual,
                            p.a.residual ? get(p.a.residual, number) : 0));
    return TL_OK;
}

static tl_status norm(const tl_kernel_call *call)
{
    stats(call);
    return apply(call);
}

static void write_affine_grads(const problem *p, int64_t channel)
{
    double dweight = 0, dbias = 0;
    for (int64_t i = 0; i < p->a.x->numel / p->channels; i++) {
        int64_t number = channel_member(p, channel, i);
        dweight += incoming(p, number) * standardised(p, number);
        dbias += incoming(p, number);
    }
    put(p->a.dweight, channel, dweight);
    put(p->a.dbias, channel, dbias);
}

static tl_status grad_reduce(const tl_kernel_call *call)
{
    problem p = problem_of(call);
    for (int64_t channel = 0; channel < p.channels && (p.a.dweight || p.a.dbias); channel++)
        write_affine_grads(&p, channel);
    return TL_OK;
}

/* With g = dy weight: dx = (g - (sum(g) + z sum(g z)) / count) / deviation. */
static void write_input_grad(const problem *p, int64_t set, double sum_g, double sum_gz,
                             double count)
{
    for (int64_t i = 0; i < p->size; i++) {
        int64_t number = member(p, set, i);
        double g = incoming(p, number) * weight_of(p, number);
        if (!p->params->is_frozen)
            g -= (sum_g + standardised(p, number) * sum_gz) / count;
        put(p->a.dx, number, g / deviation_of(p, set));
    }
}

static tl_status grad_apply(const tl_kernel_call *call)
{
    problem p = problem_of(call);
    for (int64_t channel = 0; channel < p.channels; channel++) {
        double weight = weight_of(&p, member(&p, channel, 0));
        write_input_grad(&p, channel, weight * get(p.a.sum_dy, channel),
                         weight * get(p.a.sum_dy_z, channel), p.params->count);
    }
    return TL_OK;
}

static tl_status norm_grad(const tl_kernel_call *call)
{
    problem p = problem_of(call);
    for (int64_t number = 0; p.a.g && number < p.a.x->numel; number++)
        put(p.a.g, number, through_activation(&p, number));
    grad_reduce(call);
    for (int64_t set = 0; set < p.sets && p.a.dx; set++) {
        double sum_g = 0, sum_gz = 0;
        for (int64_t i = 0; i < p.size; i++) {
            int64_t number = member(&p, set, i);
            double g = incoming(&p, number) * weight_of(&p, number);
            sum_g += g;
            sum_gz += g * standardised(&p, number);
        }
        write_input_grad(&p, set, p.params->is_rms ? 0 : sum_g, sum_gz, (double)p.size);
    }
    return TL_OK;
}

void tl_install_reference_norm(tl_kernel_table *table)
{
    table->kernels[TL_KERNEL_BN_STATS] = stats;
    table->kernels[TL_KERNEL_BN_APPLY] = apply;
    table->kernels[TL_KERNEL_BN_GRAD_REDUCE] = grad_reduce;
    table->kernels[TL_KERNEL_BN_GRAD_APPLY] = grad_apply;
    table->kernels[TL_KERNEL_NORM] = norm;
    table->kernels[TL_KERNEL_NORM_GRAD] = norm_grad;
    table->kernels[TL_KERNEL_BN_FUSED_STATS] = fused_stats;
    table->kernels[TL_KERNEL_BN_FUSED_APPLY] = apply;
    table->kernels[TL_KERNEL_BN_FUSED_GRAD] = norm_grad;
}
