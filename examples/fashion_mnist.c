/* Trains a convolutional network on Fashion-MNIST, and saves it. `make train` runs this. */
#include <stdio.h>
#include <tallow/io.h>
#include <tallow/tallow.h>

#include "support/dataset.h"
#include "support/progress.h"

enum { EPOCHS = 4, BATCH = 100 };
static const double peak_lr = 3e-3;

static tl_module *block(int64_t in, int64_t out)
{
    tl_conv_options same = {.padding_rule = "same"};
    return tl_nn_sequential(TL_MODULES(tl_nn_conv2d(in, out, TL_INTS(3), false, &same),
                                       tl_nn_batch_norm(out, NULL), tl_nn_relu(),
                                       tl_nn_max_pool2d(TL_INTS(2), NULL)));
}

/* A failure flows through the calls as NULL, so the whole step needs one check. */
static tl_status train_step(tl_module *model, tl_optimizer *adam, dataset batch, progress *bar)
{
    tl_tensor *loss =
        tl_cross_entropy(tl_forward(model, batch.images), batch.labels, TL_NONE, NULL);
    if (tl_optimizer_zero_grad(adam) || tl_backward(loss) || tl_optimizer_step(adam))
        return tl_last_status();
    progress_advance(bar, tl_item(loss));
    return TL_OK;
}

static tl_status train(tl_module *model, dataset data)
{
    tl_optimizer *adam = tl_adamw(tl_parameters(model), peak_lr, NULL);
    progress bar = progress_start(EPOCHS, (data.count + BATCH - 1) / BATCH);
    tl_status status = TL_OK;
    for (int epoch = 0; epoch < EPOCHS && !status; epoch++) {
        tl_tensor *order = tl_randperm(data.count, NULL, NULL);
        for (int64_t first = 0; first < data.count && !status; first += BATCH) {
            tl_scope step = tl_scope_open();
            tl_optimizer_set_lr(adam, peak_lr * (1 - progress_fraction(&bar)));
            status = train_step(model, adam, dataset_batch(data, order, first, BATCH), &bar);
            tl_scope_close(step);
        }
    }
    return status;
}

static tl_status report_accuracy(tl_module *model, dataset data)
{
    tl_set_training(model, false);
    tl_set_grad_enabled(false);
    tl_tensor *correct = tl_integer(0);
    for (int64_t first = 0; first < data.count; first += BATCH) {
        dataset batch = dataset_batch(data, TL_NONE, first, BATCH);
        tl_tensor *guesses = tl_argmax(tl_forward(model, batch.images), TL_INT(1), false);
        correct = tl_add(correct, tl_sum(tl_eq(guesses, batch.labels)));
    }
    if (!correct)
        return tl_last_status();
    printf("test accuracy: %.4f\n", tl_item(correct) / (double)data.count);
    return TL_OK;
}

static tl_status run(const char *folder, const char *output)
{
    dataset training, test;
    tl_manual_seed(0);
    tl_module *model = tl_nn_sequential(
        TL_MODULES(block(1, 32), block(32, 64), tl_nn_flatten(), tl_nn_dropout(0.25),
                   tl_nn_linear(64 * 7 * 7, 128, true), tl_nn_relu(), tl_nn_linear(128, 10, true)));
    if (dataset_load(&training, folder, "train") || dataset_load(&test, folder, "t10k") ||
        train(model, training) || tl_save_safetensors(output, tl_state_dict(model), TL_NO_METADATA))
        return tl_last_status();
    printf("saved %s\n", output);
    return report_accuracy(model, test);
}

int main(int argc, char **argv)
{
    if (argc < 2 || argc > 3) {
        fprintf(stderr, "usage: %s DATA_FOLDER [OUTPUT.safetensors]\n", argv[0]);
        return 2;
    }
    if (run(argv[1], argc > 2 ? argv[2] : "fashion_mnist.safetensors") == TL_OK)
        return 0;
    fprintf(stderr, "%s\n", tl_error_report(tl_last_error()));
    return 1;
}
