/* Layers and initialisers for C programs. */
#ifndef TALLOW_NN_H
#define TALLOW_NN_H

#include <tallow/types.h>

typedef struct {
    const char *name;
    tl_tensor *tensor;
} tl_named_tensor;

/** A borrowed list of tensors with their names. As a result, `items` is NULL after a failure. */
typedef struct {
    const tl_named_tensor *items;
    int count;
} tl_named_tensors;

#define TL_NAMED_TENSORS(...)                   \
    ((tl_named_tensors){                        \
        (const tl_named_tensor[]){__VA_ARGS__}, \
        (int)(sizeof((const tl_named_tensor[]){__VA_ARGS__}) / sizeof(tl_named_tensor))})

#endif
