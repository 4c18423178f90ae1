/* Fine-tunes the last layer of the ResNet that export_resnet.py wrote, on a few photographs with
 * their classes, and saves the weights for classify.c. */
#include <stdio.h>
#include <stdlib.h>
#include <tallow/io.h>
#include <tallow/tallow.h>

#include "support/photo.h"

enum { EPOCHS = 20 };

static tl_status retrain(tl_module *model, const char *weights, char **pairs, int count)
{
    /* Frozen layers run as they do in inference. The last one forgets ImageNet's classes. */
    tl_tensors all = tl_parameters(model), last = tl_parameters(tl_submodule(model, "fc"));
    for (int i = 0; i < all.count; i++)
        tl_requires_grad_(all.items[i], false);
    for (int i = 0; i < last.count; i++)
        tl_requires_grad_(tl_init_constant(last.items[i], 0), true);
    tl_optimizer *optimizer = tl_adam(last, 0.01, NULL);

    for (int epoch = 1; optimizer && epoch <= EPOCHS; epoch++) {
        double total = 0;
        for (int i = 0; i < count; i++) {
            tl_scope scope = tl_scope_open();
            tl_tensor *label =
                tl_full(TL_INTS(1), tl_integer(strtol(pairs[2 * i], NULL, 10)), NULL);
            tl_tensor *scores = tl_forward(model, photo_load(pairs[2 * i + 1]));
            tl_tensor *loss = tl_cross_entropy(scores, label, TL_NONE, NULL);
            tl_status status = tl_backward(loss);
            total += tl_item(loss);
            tl_scope_close(scope);
            if (status)
                return status;
        }
        if (tl_optimizer_step(optimizer) || tl_optimizer_zero_grad(optimizer))
            return tl_last_status();
        printf("epoch %d: loss %.4f\n", epoch, total / count);
    }
    return optimizer ? tl_save_safetensors(weights, tl_state_dict(model), TL_NO_METADATA)
                     : tl_last_status();
}

int main(int argc, char **argv)
{
    if (argc < 5 || argc % 2 == 0) {
        fprintf(stderr, "usage: %s MODEL.onnx WEIGHTS.safetensors (CLASS PHOTO.ppm)...\n", argv[0]);
        return 2;
    }
    if (retrain(tl_load_onnx(argv[1]), argv[2], argv + 3, (argc - 3) / 2) == TL_OK)
        return 0;
    fprintf(stderr, "%s\n", tl_error_report(tl_last_error()));
    return 1;
}
