/* Optimiser steps, each in one pass over the parameter and its state. */
#include "kernel/optim.h"

#include "base/integers.h"
#include "base/parallel.h"
#include "cpu/install.h"
#include "cpu/map/spans.h"

enum { GRAIN = 1 << 14 };

/* Without weight decay, an infinite parameter must not spoil the gradient. */
TL_INLINE vec effective_gradient(vec gradient, real sign, vec parameter, real decay)
{
    return decay != 0 ? vec_fma(vec_splat(decay), parameter, sign * gradient) : sign * gradient;
}

/* Absent arrays have no span, so without the optional state the gradient comes one earlier. */
TL_INLINE void sgd_spans(const tl_vec_span *spans, int64_t length, const tl_sgd_params *sgd,
                         bool has_velocity)
{
    const real sign = (real)sgd->sign, decay = (real)sgd->weight_decay,
               undamped = (real)(1 - sgd->dampening);
    const vec momentum = vec_splat((real)sgd->momentum), descent = vec_splat((real)-sgd->lr);
    const bool is_first = sgd->is_first, nesterov = sgd->nesterov;
    real *parameter = spans[TL_SGD_PARAMETER].data, *velocity = spans[TL_SGD_VELOCITY].data;
    const tl_vec_span gradient = spans[TL_SGD_GRADIENT - !has_velocity];
    for (int64_t i = 0; i < length; i += LANES) {
        vec p = vec_load(parameter + i);
        vec g = effective_gradient(tl_vec_span_load(gradient, i), sign, p, decay);
        if (has_velocity) {
            vec v = is_first ? g : vec_fma(momentum, vec_load(velocity + i), undamped * g);
            vec_store(velocity + i, v);
            g = nesterov ? vec_fma(momentum, v, g) : v;
        }
        vec_store(parameter + i, vec_fma(descent, g, p));
    }
}

TL_INLINE void adam_spans(const tl_vec_span *spans, int64_t length, const tl_adam_params *adam,
                          bool is_amsgrad)
{
    const real sign = (real)adam->sign, decay = (real)adam->weight_decay;
    const real one_minus_beta1 = (real)(1 - adam->beta1), one_minus_beta2 = (real)(1 - adam->beta2);
    const real shrink = (real)adam->shrink, step_size = (real)adam->step_size;
    const vec beta1 = vec_splat((real)adam->beta1), beta2 = vec_splat((real)adam->beta2);
    const vec root_scale = vec_splat((real)adam->root_scale), eps = vec_splat((real)adam->eps);
    real *parameter = spans[TL_ADAM_PARAMETER].data, *mean = spans[TL_ADAM_MEAN].data;
    real *square = spans[TL_ADAM_SQUARE].data, *max_square = spans[TL_ADAM_MAX_SQUARE].data;
    const tl_vec_span gradient = spans[TL_ADAM_GRADIENT - !is_amsgrad];
    for (int64_t i = 0; i < length; i += LANES) {
        vec p = vec_load(parameter + i);
        vec g = effective_gradient(tl_vec_span_load(gradient, i), sign, p, decay);
        vec m = vec_fma(beta1, vec_load(mean + i), one_minus_beta1 * g);
        vec v = vec_fma(beta2, vec_load(square + i), one_minus_beta2 * g * g);
        vec_store(mean + i, m);
        vec_store(square + i, v);
        if (is_amsgrad) {
            v = vec_max(vec_load(max_square + i), v);
            vec_store(max_square + i, v);
        }
        vec_store(parameter + i,
                  shrink * p - step_size * m / vec_fma(root_scale, vec_sqrt(v), eps));
    }
}

static void plain_sgd(const tl_vec_span *spans, int64_t length, const void *params)
{
    sgd_spans(spans, length, params, false);
}

static void momentum_sgd(const tl_vec_span *spans, int64_t length, const void *params)
{
    sgd_spans(spans, length, params, true);
}

static void plain_adam(const tl_vec_span *spans, int64_t length, const void *params)
{
    adam_spans(spans, length, params, false);
}

static void amsgrad(const tl_vec_span *spans, int64_t length, const void *params)
{
    adam_spans(spans, length, params, true);
}

/* `params` is the call's arrays. Zero times a number stays zero unless the number is not finite. */
static void unscale(const tl_vec_span *spans, int64_t length, const void *params)
{
    const tl_array *arrays = params;
    const real factor = *(const float *)arrays[TL_UNSCALE_FACTOR].data;
    real *gradient = spans[TL_UNSCALE_GRADIENT].data;
    vec zeros = vec_splat(0);
    for (int64_t i = 0; i < length; i += LANES) {
        vec product = factor * vec_load(gradient + i);
        vec_store(gradient + i, product);
        zeros += product * vec_splat(0);
    }
    float one = 1;
    if (vec_sum(zeros) != 0)
        __atomic_store((float *)arrays[TL_UNSCALE_FLAG].data, &one, __ATOMIC_RELAXED);
}

static void run(tl_kernel_id id, const tl_array *arrays, int array_count, const void *params,
                int64_t grain)
{
    if (id == TL_KERNEL_UNSCALE) {
        TL_TUNED(tl_for_spans)
        (&(tl_span_job){arrays, 1, 1, true, REAL_DTYPE, grain, unscale, arrays});
        return;
    }
    tl_array present[TL_MAX_SPANS];
    int count = 0;
    for (int k = 0; k < array_count; k++)
        if (arrays[k].data)
            present[count++] = arrays[k];
    tl_span_job job = {
        .arrays = present,
        .count = count,
        .output_count = count - 1,
        .reads_outputs = true,
        .dtype = REAL_DTYPE,
        .grain = grain,
        .body = id == TL_KERNEL_SGD_STEP ? (arrays[TL_SGD_VELOCITY].data ? momentum_sgd : plain_sgd)
                                         : (arrays[TL_ADAM_MAX_SQUARE].data ? amsgrad : plain_adam),
        .params = params,
    };
    TL_TUNED(tl_for_spans)(&job);
}

/* The range is of the batch's elements, laid end to end. */
static void run_range(void *context, int64_t begin, int64_t end, int thread)
{
    const tl_kernel_call *batch = context;
    const int64_t stride = 1;
    int stepped = batch->array_count - tl_kernel_traits_of(batch->id)->batched_scalars;
    for (const tl_array *item = batch->arrays; end > 0; item += batch->array_count) {
        int64_t first = tl_imax(begin, 0), length = tl_imin(end, item->numel) - first;
        begin -= item->numel;
        end -= item->numel;
        if (length <= 0)
            continue;
        tl_array arrays[TL_MAX_STEP_ARRAYS] = {0};
        for (int k = 0; k < batch->array_count; k++)
            if (k >= stepped)
                arrays[k] = item[k];
            else if (item[k].data)
                arrays[k] = (tl_array){
                    (real *)item[k].data + first, REAL_DTYPE, 1, length, &length, &stride};
        run(batch->id, arrays, batch->array_count, batch->params, INT64_MAX);
    }
}

/* A whole batch takes one parallel region. */
static tl_status step(const tl_kernel_call *call)
{
    if (call->batch_size == 0) {
        run(call->id, call->arrays, call->array_count, call->params, GRAIN);
        return TL_OK;
    }
    int64_t total = 0;
    for (int i = 0; i < call->batch_size; i++)
        total += tl_batch_item(call, i).arrays->numel;
    tl_parallel_ranges(tl_threads_for(total, GRAIN), total, run_range, (void *)call);
    return TL_OK;
}

void TL_TUNED(tl_install_optim)(tl_cpu_kernels *kernels)
{
    kernels->tuned[TL_KERNEL_SGD_STEP][REAL_DTYPE] = step;
    kernels->tuned[TL_KERNEL_ADAM_STEP][REAL_DTYPE] = step;
    kernels->tuned[TL_KERNEL_UNSCALE][REAL_DTYPE] = step;
}
