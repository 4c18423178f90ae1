/* Prints the five likeliest classes of a photograph, by the ResNet that export_resnet.py wrote or
 * any other ImageNet classifier in an ONNX file. It can take the weights that retrain.c saved. */
#include <stdio.h>
#include <tallow/io.h>
#include <tallow/tallow.h>

#include "support/photo.h"

enum { SHOWN = 5 };

static tl_status classify(const char *model_path, const char *photo, const char *weights)
{
    tl_set_grad_enabled(false);
    tl_module *model = tl_load_onnx(model_path);
    if (!model || (weights && tl_load_state_dict(model, tl_load_safetensors(weights, NULL))))
        return tl_last_status();

    tl_tensor *scores = tl_forward(model, photo_load(photo));
    tl_selection best = tl_topk(tl_softmax(scores, 1, TL_F64), SHOWN, 1, true, true);
    int classes[SHOWN];
    double probabilities[SHOWN];
    if (tl_read(best.indices, TL_I32, classes, SHOWN) ||
        tl_read(best.values, TL_F64, probabilities, SHOWN))
        return tl_last_status();
    for (int i = 0; i < SHOWN; i++)
        printf("class %d: %.4f\n", classes[i], probabilities[i]);
    return TL_OK;
}

int main(int argc, char **argv)
{
    if (argc != 3 && argc != 4) {
        fprintf(stderr, "usage: %s MODEL.onnx PHOTO.ppm [WEIGHTS.safetensors]\n", argv[0]);
        return 2;
    }
    if (classify(argv[1], argv[2], argv[3]) == TL_OK)
        return 0;
    fprintf(stderr, "%s\n", tl_error_report(tl_last_error()));
    return 1;
}
