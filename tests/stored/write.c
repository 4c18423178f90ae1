/* Writes the C half of a release's files into the current folder. write.py has the other. */
#include <tallow/io.h>
#include <tallow/tallow.h>

/* As the C guide saves a run: after one step of Adam, with a gradient of 2 and a rate of 0.5. */
static void write_run(tl_module *model)
{
    tl_tensors parameters = tl_parameters(model);
    tl_optimizer *adam = tl_adam(parameters, 0.5, NULL);
    tl_set_grad_enabled(true);
    for (int i = 0; i < parameters.count; i++)
        tl_backward(tl_sum(tl_mul(parameters.items[i], tl_number(2))));
    tl_optimizer_step(adam);

    tl_manual_seed(7);
    tl_rand(TL_INTS(5), NULL, NULL);
    tl_named_tensors all = TL_NAMED_TENSORS({"random", tl_rng_state(NULL)});
    all = tl_named_join(all, "model.", tl_state_dict(model));
    all = tl_named_join(all, "optimizer.", tl_optimizer_state_dict(adam));
    tl_save_safetensors("run.safetensors", all, TL_NO_METADATA);
}

int main(void)
{
    tl_module *model = tl_nn_sequential(
        TL_MODULES(tl_nn_conv2d(1, 2, TL_INTS(2), true, NULL), tl_nn_batch_norm(2, NULL)));
    tl_named_tensors state = tl_state_dict(model);
    tl_set_grad_enabled(false);
    for (int i = 0; i < state.count; i++) {
        tl_tensor *tensor = state.items[i].tensor;
        tl_tensor *counts =
            tl_arange(tl_integer(1), tl_integer(tl_numel(tensor) + 1), TL_NONE, NULL);
        tl_copy_(tensor, tl_reshape(counts, tl_shape(tensor)), false);
    }

    tl_metadata notes = {&(tl_metadata_entry){"note", "größe"}, 1};
    tl_tensor *weight = tl_module_tensor(model, "0.weight");
    tl_npy_options other_way = {.fortran_order = true, .big_endian = true};
    tl_save_safetensors("from_c.safetensors", state, notes);
    tl_save_npy("weight.npy", weight, NULL);
    tl_save_npy("weight_fortran.npy", weight, &other_way);
    write_run(model);
    return tl_last_status();
}
