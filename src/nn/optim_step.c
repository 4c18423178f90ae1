/* The checks that every step makes, and the fused steps, which take many parameters: SGD, Adam and
 * RAdam. */
#include "nn/optim_step.h"

#include "device/launch/batch.h"
#include "ops/common/operator.h"

tl_adam_params tl_adam_params_for(double lr, int64_t step, const tl_adam_options *options)
{
    bool is_decoupled = options->decoupled_weight_decay;
    double decay = tl_real_or(options->weight_decay, is_decoupled ? 0.01 : 0);
    double beta1 = tl_real_or(options->beta1, 0.9), beta2 = tl_real_or(options->beta2, 0.999);
    return (tl_adam_params){
        .sign = options->maximize ? -1 : 1,
        .weight_decay = is_decoupled ? 0 : decay,
        .beta1 = beta1,
        .beta2 = beta2,
        .shrink = is_decoupled ? 1 - lr * decay : 1,
        .step_size = lr / (1 - pow(beta1, (double)step)),
        .root_scale = 1 / sqrt(1 - pow(beta2, (double)step)),
        .eps = tl_real_or(options->eps, 1e-8),
    };
}

tl_status tl_refuse_amsgrad(const tl_adam_options *options)
{
    return options && options->amsgrad
               ? tl_fail(TL_ERR_UNSUPPORTED, "got amsgrad, which only Adam offers")
               : TL_OK;
}

tl_status tl_check_rate(double lr)
{
    return isfinite(lr) ? TL_OK : tl_fail(TL_ERR_VALUE, "got lr=%g, but needs a finite rate", lr);
}

tl_status tl_check_correction(double beta, const char *name)
{
    return fabs(beta) < 1
               ? TL_OK
               : tl_fail(TL_ERR_VALUE, "got %s=%g, but needs a magnitude below 1", name, beta);
}

tl_status tl_check_adam_variant_step(double lr, int64_t step, const tl_adam_options *options)
{
    TL_TRY(tl_refuse_amsgrad(options));
    TL_TRY(tl_check_rate(lr));
    return tl_check_step_count(step);
}

tl_status tl_check_step_count(int64_t step)
{
    return step >= 1 ? TL_OK
                     : tl_fail(TL_ERR_VALUE, "got step=%" PRId64 ", but steps count from 1", step);
}

tl_status tl_check_optional_state(tl_tensor *state, const char *role, bool is_needed,
                                  const char *option)
{
    if (!state)
        return tl_failure();
    if (is_needed == (state != TL_NONE))
        return TL_OK;
    return tl_fail(TL_ERR_ARGUMENT, "%s is %s, but must be given exactly when %s is", role,
                   is_needed ? "absent" : "given", option);
}

static tl_status check_like(const tl_tensor *param, const tl_tensor *tensor, const char *role)
{
    if (!tl_ints_equal(tl_shape_of(tensor), tl_shape_of(param)))
        return tl_fail(TL_ERR_SHAPE, "got %s %s, but needs the shape of param, %s", role,
                       tl_shape_string(tensor).text, tl_shape_string(param).text);
    return tl_check_kind(tensor, role, TL_FLOATING);
}

tl_status tl_check_step_tensors(tl_tensors outputs, const char *const roles[], tl_tensor *grad)
{
    tl_tensor *param = outputs.items[0];
    const tl_device *device;
    TL_TRY(check_like(param, grad, "grad"));
    for (int i = 0; i < outputs.count; i++) {
        tl_tensor *output = outputs.items[i];
        if (output == TL_NONE)
            continue;
        TL_TRY(check_like(param, output, roles[i]));
        TL_TRY(tl_common_device(TL_TENSORS(output, grad), &device));
        TL_TRY(tl_check_write(output, TL_NO_TENSORS));
        for (int other = 0; other < i; other++)
            if (outputs.items[other] != TL_NONE && tl_overlap(output, outputs.items[other]))
                return tl_fail(TL_ERR_ARGUMENT, "%s and %s share memory, but each needs its own",
                               roles[other], roles[i]);
    }
    return TL_OK;
}

/* What a step writes: a list for each of the kernel's outputs, the parameters first. */
typedef struct {
    tl_kernel_id id;
    const char *const *roles;
    int count, used_count; /* the last may be unused, and then its list is empty */
    tl_tensors lists[TL_MAX_STEP_ARRAYS - 1];
} step_outputs;

static tl_tensors outputs_of(const step_outputs *all, int parameter, tl_tensor **room)
{
    for (int k = 0; k < all->count; k++)
        room[k] = k < all->used_count ? all->lists[k].items[parameter] : TL_NONE;
    return (tl_tensors){room, all->count};
}

static tl_status check_list(tl_tensors list, const char *role, tl_tensors params)
{
    if (!tl_list_present(list))
        return tl_failure();
    return list.count == params.count
               ? TL_OK
               : tl_fail(TL_ERR_ARGUMENT,
                         "got %d tensors as %s, but needs one for each of %d params", list.count,
                         role, params.count);
}

static tl_status check_lists(const step_outputs *all, tl_tensors grads)
{
    for (int k = 0; k < all->used_count; k++)
        TL_TRY(check_list(all->lists[k], all->roles[k], all->lists[0]));
    TL_TRY(check_list(grads, "grad", all->lists[0]));
    tl_tensor *room[TL_MAX_STEP_ARRAYS];
    for (int i = 0; i < grads.count; i++)
        TL_TRY(tl_check_step_tensors(outputs_of(all, i, room), all->roles, grads.items[i]));
    return TL_OK;
}

static tl_status add_step(tl_batcher *batcher, tl_tensors outputs, tl_tensor *grad)
{
    for (int k = 0; k < outputs.count; k++) {
        if (outputs.items[k] == TL_NONE || !tl_overlap(grad, outputs.items[k]))
            continue;
        TL_TRY(tl_batcher_flush(batcher)); /* a copy must see what earlier steps write */
        TL_TRY(tl_status_of(grad = tl_copy_if_overlapping(grad, outputs.items[k])));
    }
    return tl_batcher_add(batcher, outputs, grad);
}

static tl_status update(const step_outputs *all, tl_tensors grads, const void *params)
{
    TL_TRY(check_lists(all, grads));
    tl_batcher batcher;
    tl_batcher_begin(&batcher, all->id, params);
    tl_status status = TL_OK;
    int done = 0;
    while (done < grads.count && status == TL_OK) {
        tl_tensor *room[TL_MAX_STEP_ARRAYS];
        status = add_step(&batcher, outputs_of(all, done, room), grads.items[done]);
        done += status == TL_OK;
    }
    if (tl_batcher_flush(&batcher))
        status = tl_failure();
    for (int i = 0; i < done; i++)
        for (int k = 0; k < all->used_count; k++)
            TL_TRY(tl_status_of(tl_record_write(all->lists[k].items[i], NULL)));
    return status;
}

static tl_status update_unrecorded(const step_outputs *all, tl_tensors grads, const void *params)
{
    bool was_enabled = tl_set_grad_enabled(false);
    tl_status status = update(all, grads, params);
    tl_set_grad_enabled(was_enabled);
    return status;
}

static tl_status check_unused(tl_tensors list, const char *role, const char *option)
{
    if (!tl_list_present(list))
        return tl_failure();
    return tl_check_optional_state(list.count ? list.items[0] : TL_NONE, role, false, option);
}

tl_status tl_sgd_step(tl_tensors params, tl_tensors grads, tl_tensors momentum_buffers,
                      bool is_first, double lr, const tl_sgd_options *options)
{
    TL_OPERATOR("SGD");
    static const char *const roles[] = {"param", "momentum_buffer"};
    static const tl_sgd_options defaults;
    options = options ? options : &defaults;
    TL_TRY(tl_check_rate(lr));
    if (options->momentum == 0)
        TL_TRY(check_unused(momentum_buffers, roles[1], "momentum"));
    tl_sgd_params sgd = {
        .sign = options->maximize ? -1 : 1,
        .weight_decay = options->weight_decay,
        .momentum = options->momentum,
        .dampening = options->dampening,
        .lr = lr,
        .is_first = is_first,
        .nesterov = options->nesterov,
    };
    step_outputs outputs = {
        TL_KERNEL_SGD_STEP, roles, 2, 1 + (options->momentum != 0), {params, momentum_buffers}};
    return update_unrecorded(&outputs, grads, &sgd);
}

static const char *const adam_roles[] = {"param", "exp_avg", "exp_avg_sq", "max_exp_avg_sq"};

tl_status tl_adam_step(tl_tensors params, tl_tensors grads, tl_tensors exp_avgs,
                       tl_tensors exp_avg_sqs, tl_tensors max_exp_avg_sqs, int64_t step, double lr,
                       const tl_adam_options *options)
{
    TL_OPERATOR("Adam");
    static const tl_adam_options defaults;
    options = options ? options : &defaults;
    TL_TRY(tl_check_rate(lr));
    if (!options->amsgrad)
        TL_TRY(check_unused(max_exp_avg_sqs, adam_roles[3], "amsgrad"));
    TL_TRY(tl_check_step_count(step));
    tl_adam_params adam = tl_adam_params_for(lr, step, options);
    TL_TRY(tl_check_correction(adam.beta1, "beta1"));
    TL_TRY(tl_check_correction(adam.beta2, "beta2"));
    step_outputs outputs = {TL_KERNEL_ADAM_STEP,
                            adam_roles,
                            4,
                            3 + options->amsgrad,
                            {params, exp_avgs, exp_avg_sqs, max_exp_avg_sqs}};
    return update_unrecorded(&outputs, grads, &adam);
}

/* Adam's kernel with other coefficients (Liu and others, 2020). */
tl_status tl_radam_step(tl_tensors params, tl_tensors grads, tl_tensors exp_avgs,
                        tl_tensors exp_avg_sqs, int64_t step, double lr,
                        const tl_adam_options *options)
{
    TL_OPERATOR("RAdam");
    tl_adam_options given = options ? *options : (tl_adam_options){0};
    TL_TRY(tl_check_adam_variant_step(lr, step, &given));
    tl_adam_params adam = tl_adam_params_for(lr, step, &given);
    TL_TRY(tl_check_correction(adam.beta1, "beta1"));
    TL_TRY(tl_check_correction(adam.beta2, "beta2"));
    /* The length of the plain average that the mean square is worth, in the limit and now. */
    double longest = 2 / (1 - adam.beta2) - 1, faded = pow(adam.beta2, (double)step);
    double length = longest - 2 * (double)step * faded / (1 - faded);
    bool is_reliable = length > 5;
    if (is_reliable)
        adam.step_size *= sqrt((1 - faded) * (length - 4) * (length - 2) * longest /
                               ((longest - 4) * (longest - 2) * length));
    adam.root_scale = is_reliable;
    adam.eps = is_reliable ? adam.eps : 1;
    step_outputs outputs = {TL_KERNEL_ADAM_STEP, adam_roles, 4, 3, {params, exp_avgs, exp_avg_sqs}};
    return update_unrecorded(&outputs, grads, &adam);
}
