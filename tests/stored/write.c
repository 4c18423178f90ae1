/* Writes the C half of a release's files into the current folder. write.py has the other. */
#include <tallow/io.h>
#include <tallow/tallow.h>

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
    return tl_last_status();
}
