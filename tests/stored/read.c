/* Prints a .npy file, or loads a safetensors file into a model and prints that: a tensor a line. */
#include <stdio.h>
#include <string.h>
#include <tallow/io.h>
#include <tallow/tallow.h>

static void print_tensor(const char *name, tl_tensor *tensor)
{
    printf("%s %s", name, tl_dtype_name(tl_dtype_of(tensor)));
    for (int dim = 0; dim < tl_ndim(tensor); dim++)
        printf(" %d", (int)tl_size(tensor, dim));
    printf(":");
    tl_tensor *flat = tl_reshape(tensor, TL_INTS(-1));
    for (int64_t i = 0; i < tl_numel(flat); i++)
        printf(" %g", tl_item(tl_narrow(flat, 0, i, 1)));
    printf("\n");
}

static void print_model(const char *path)
{
    tl_module *model = tl_nn_sequential(
        TL_MODULES(tl_nn_conv2d(1, 2, TL_INTS(2), true, NULL), tl_nn_batch_norm(2, NULL)));
    tl_metadata notes = TL_NO_METADATA;
    tl_load_state_dict(model, tl_load_safetensors(path, &notes));
    tl_named_tensors state = tl_state_dict(model);
    for (int i = 0; i < state.count; i++)
        print_tensor(state.items[i].name, state.items[i].tensor);
    for (int i = 0; i < notes.count; i++)
        printf("%s=%s\n", notes.items[i].key, notes.items[i].value);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    if (strstr(argv[1], ".npy"))
        print_tensor("0.weight", tl_load_npy(argv[1]));
    else
        print_model(argv[1]);
    if (tl_last_status())
        fprintf(stderr, "%s\n", tl_error_report(tl_last_error()));
    return tl_last_status();
}
