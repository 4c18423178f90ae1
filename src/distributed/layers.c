/* Data parallelism and synchronised batch normalisation as modules, for C programs. */
#include "distributed/job.h"
#include "nn/module.h"

static tl_tensors buffers_of(tl_module *module)
{
    tl_named_tensors named = tl_named_buffers(module);
    tl_tensor **items = named.items ? tl_list_new(named.count) : NULL;
    for (int i = 0; items && i < named.count; i++)
        items[i] = tl_retain(named.items[i].tensor);
    return items ? (tl_tensors){items, named.count} : TL_FAILED_LIST;
}

static tl_tensor *run_data_parallel(tl_module *self, tl_tensor *input, void *reducer)
{
    tl_module *module = self->members[0].handle;
    if (tl_reducer_before_forward(reducer, buffers_of(module)))
        return NULL;
    tl_tensor *output = tl_forward(module, input);
    return tl_reducer_after_forward(reducer, TL_TENSORS(output)) ? NULL : output;
}

tl_module *tl_nn_data_parallel(tl_module *module, tl_group *group,
                               const tl_reducer_options *options)
{
    TL_OPERATOR("nn_data_parallel");
    tl_reducer *reducer =
        tl_reducer_new(group, tl_named_parameters(module), tl_named_buffers(module), options);
    if (!reducer)
        return NULL;
    tl_module_parts parts = {run_data_parallel,
                             {tl_retain(reducer), tl_release},
                             .children = {&module, 1, (const char *const[]){"module"}}};
    return TL_RESULT(tl_layer_new(parts, NULL, 0));
}

tl_reducer *tl_reducer_of(tl_module *module)
{
    TL_OPERATOR("reducer_of");
    if (module && module->forward != run_data_parallel)
        return tl_fail_null(TL_ERR_TYPE, "the module was not made by tl_nn_data_parallel");
    return module ? module->payload->payload.data : NULL;
}

typedef struct {
    tl_object object;
    tl_group *group;
    tl_module *plain; /* shares the tensors, and serves for evaluation */
    double momentum, eps;
} norm_settings;

static void settings_references(void *self, tl_reference_visitor *visit, void *context)
{
    norm_settings *settings = self;
    visit(settings->group, context);
    visit(settings->plain, context);
}

static const tl_object_type settings_type = {.references = settings_references};

static tl_tensor *run_sync_batch_norm(tl_module *self, tl_tensor *input, void *data)
{
    const norm_settings *settings = data;
    if (!self->is_training)
        return tl_forward(settings->plain, input);
    tl_tensor *output =
        tl_dist_batch_norm(settings->group, input, tl_module_tensor(self, "running_mean"),
                           tl_module_tensor(self, "running_var"), tl_module_tensor(self, "weight"),
                           tl_module_tensor(self, "bias"), settings->momentum, settings->eps);
    return output && tl_add_(tl_module_tensor(self, "num_batches_tracked"), tl_integer(1)) ? output
                                                                                           : NULL;
}

tl_module *tl_nn_sync_batch_norm(int64_t channels, tl_group *group,
                                 const tl_batch_norm_options *options)
{
    TL_OPERATOR("nn_sync_batch_norm");
    tl_module *plain = tl_check_group(group) ? NULL : tl_nn_batch_norm(channels, options);
    tl_named_tensors parameters = tl_named_parameters(plain), buffers = tl_named_buffers(plain);
    norm_settings *settings =
        parameters.items && buffers.items ? tl_object_new(&settings_type, sizeof *settings) : NULL;
    if (!settings)
        return NULL;
    tl_set_training(plain, false);
    settings->group = tl_retain(group);
    settings->plain = tl_retain(plain);
    settings->momentum = tl_real_or(options ? options->momentum : TL_NO_REAL, 0.1);
    settings->eps = tl_real_or(options ? options->eps : TL_NO_REAL, 1e-5);
    tl_module_parts parts = {
        run_sync_batch_norm, {settings, tl_release}, .parameters = parameters, .buffers = buffers};
    return TL_RESULT(tl_layer_new(parts, NULL, 0));
}
