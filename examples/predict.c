/* Loads the weights that fashion_mnist.py saved, and prints each test image's class and its
 * probability. A program like this needs libtallow and libtallow-io, and no Python. */
#include <stdio.h>
#include <tallow/io.h>
#include <tallow/tallow.h>

#include "support/dataset.h"

enum { BATCH = 100 };

static tl_module *block(int64_t in, int64_t out)
{
    tl_module *conv =
        tl_nn_conv2d(in, out, TL_INTS(3), false, &(tl_conv_options){.padding_rule = "same"});
    tl_module *pool = tl_nn_max_pool2d(TL_INTS(2), NULL);
    return tl_nn_sequential(TL_MODULES(conv, tl_nn_batch_norm(out, NULL), tl_nn_relu(), pool));
}

/* Layers in the same positions as in Python have the same names, so the state fits. */
static tl_module *load_model(const char *path)
{
    tl_module *model = tl_nn_sequential(
        TL_MODULES(block(1, 32), block(32, 64), tl_nn_flatten(), tl_nn_dropout(0.25),
                   tl_nn_linear(64 * 7 * 7, 128, true), tl_nn_relu(), tl_nn_linear(128, 10, true)));
    if (tl_load_state_dict(model, tl_load_safetensors(path, NULL)) || tl_set_training(model, false))
        return NULL;
    return model;
}

static tl_status print_predictions(tl_module *model, dataset batch)
{
    tl_selection best = tl_max(tl_softmax(tl_forward(model, batch.images), 1, TL_F64), 1, false);
    int classes[BATCH];
    double probabilities[BATCH];
    if (tl_read(best.indices, TL_I32, classes, BATCH) ||
        tl_read(best.values, TL_F64, probabilities, BATCH))
        return tl_last_status();
    for (int i = 0; i < batch.count; i++)
        printf("%d %.6f\n", classes[i], probabilities[i]);
    return TL_OK;
}

static tl_status run(const char *weights, const char *folder)
{
    tl_set_grad_enabled(false);
    tl_module *model = load_model(weights);
    dataset test;
    if (!model || dataset_load(&test, folder, "t10k"))
        return tl_last_status();
    tl_status status = TL_OK;
    for (int64_t first = 0; first < test.count && !status; first += BATCH) {
        tl_scope scope = tl_scope_open();
        status = print_predictions(model, dataset_batch(test, TL_NONE, first, BATCH));
        tl_scope_close(scope);
    }
    return status;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: %s WEIGHTS.safetensors DATA_FOLDER\n", argv[0]);
        return 2;
    }
    if (run(argv[1], argv[2]) == TL_OK)
        return 0;
    fprintf(stderr, "%s\n", tl_error_report(tl_last_error()));
    return 1;
}
