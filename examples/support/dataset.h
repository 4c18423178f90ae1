/* Labelled images from the IDX files of Fashion-MNIST. */
#ifndef EXAMPLES_DATASET_H
#define EXAMPLES_DATASET_H

#include <tallow/tallow.h>

typedef struct {
    tl_tensor *images; /* float32 [count, 1, 28, 28], from 0 to 1 */
    tl_tensor *labels; /* int64 [count] */
    int64_t count;
} dataset;

/* `part` is "train" or "t10k". The files may be gzipped or not. */
tl_status dataset_load(dataset *data, const char *folder, const char *part);

/* Up to `count` samples from position `first` in `order`, or in the files if that is TL_NONE. */
dataset dataset_batch(dataset data, tl_tensor *order, int64_t first, int64_t count);

#endif
