/* Opens a stored file as a C program would, and prints what it gets: a tensor a line. */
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

static void print_all(tl_named_tensors tensors)
{
    for (int i = 0; i < tensors.count; i++)
        print_tensor(tensors.items[i].name, tensors.items[i].tensor);
}

static tl_module *new_model(void)
{
    return tl_nn_sequential(
        TL_MODULES(tl_nn_conv2d(1, 2, TL_INTS(2), true, NULL), tl_nn_batch_norm(2, NULL)));
}

static void print_model(const char *path)
{
    tl_module *model = new_model();
    tl_metadata notes = TL_NO_METADATA;
    tl_load_state_dict(model, tl_load_safetensors(path, &notes));
    print_all(tl_state_dict(model));
    for (int i = 0; i < notes.count; i++)
        printf("%s=%s\n", notes.items[i].key, notes.items[i].value);
}

static void print_onnx(const char *path)
{
    tl_module *model = tl_load_onnx(path);
    print_all(tl_state_dict(model));
    print_tensor("output", tl_forward(model, tl_ones(TL_INTS(1, 1, 2, 2), NULL)));
}

/* Takes a step with a gradient of -1, and draws. */
static void print_resumed_run(const char *path)
{
    tl_module *model = new_model();
    tl_tensors parameters = tl_parameters(model);
    tl_optimizer *adam = tl_adam(parameters, 100, NULL);
    tl_named_tensors all = tl_load_safetensors(path, NULL);
    tl_load_state_dict(model, tl_named_select(all, "model."));
    tl_optimizer_load_state_dict(adam, tl_named_select(all, "optimizer."));
    tl_set_rng_state(NULL, tl_named_find(all, "random"));

    for (int i = 0; i < parameters.count; i++)
        tl_backward(tl_neg(tl_sum(parameters.items[i])));
    tl_optimizer_step(adam);
    print_tensor("0.weight", parameters.items[0]);
    print_tensor("draws", tl_randint(0, 1 << 16, TL_INTS(3), NULL, NULL));
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    if (strstr(argv[1], ".npy"))
        print_tensor("0.weight", tl_load_npy(argv[1]));
    else if (strstr(argv[1], ".onnx"))
        print_onnx(argv[1]);
    else if (strstr(argv[1], "run.safetensors"))
        print_resumed_run(argv[1]);
    else
        print_model(argv[1]);
    if (tl_last_status())
        fprintf(stderr, "%s\n", tl_error_report(tl_last_error()));
    return tl_last_status();
}
