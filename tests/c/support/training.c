#include "support/training.h"

training new_training(int64_t batch)
{
    tl_manual_seed(1);
    tl_tensor_options real = {.dtype = TL_F64};
    tl_module *layers = tl_nn_sequential(TL_MODULES(
        tl_nn_conv2d(1, 2, TL_INTS(3), false, NULL), tl_nn_batch_norm(2, NULL), tl_nn_relu(),
        tl_nn_max_pool2d(TL_INTS(2), NULL), tl_nn_flatten(), tl_nn_linear(2, 3, true)));
    return (training){
        tl_module_to(layers, &real),
        tl_randn(TL_INTS(batch, 1, 4, 4), NULL, &real),
        tl_cast(tl_linspace(0, 2, batch, &real), TL_I64),
    };
}

tl_tensor *loss_of(const training *t)
{
    return tl_cross_entropy(tl_forward(t->model, t->images), t->labels, TL_NONE, NULL);
}

tl_status add_loss_gradients(const training *t)
{
    tl_scope scope = tl_scope_open();
    tl_status status = tl_backward(loss_of(t));
    tl_scope_close(scope);
    return status;
}

tl_status add_penalty_gradients(const training *t)
{
    tl_scope scope = tl_scope_open();
    tl_tensor *filter = tl_module_tensor(t->model, "0.weight");
    tl_tensors slopes = tl_gradients(TL_TENSORS(loss_of(t)), TL_TENSORS(filter),
                                     &(tl_backward_options){.create_graph = true});
    tl_status status = tl_backward(tl_sum(tl_square(slopes.items ? slopes.items[0] : NULL)));
    tl_scope_close(scope);
    return status;
}

tl_status clear_gradients(const training *t)
{
    tl_scope scope = tl_scope_open();
    tl_tensors parameters = tl_parameters(t->model);
    tl_status status = parameters.items ? TL_OK : tl_last_status();
    for (int i = 0; status == TL_OK && i < parameters.count; i++)
        status = tl_set_grad(parameters.items[i], TL_NONE);
    tl_scope_close(scope);
    return status;
}

tl_tensor *all_gradients(const training *t)
{
    tl_tensors parameters = tl_parameters(t->model);
    tl_tensor *all = tl_zeros(TL_INTS(0), &(tl_tensor_options){.dtype = TL_F64});
    for (int i = 0; i < parameters.count; i++)
        all = tl_cat(TL_TENSORS(all, tl_flatten(tl_grad(parameters.items[i]), 0, -1)), 0);
    return all;
}
