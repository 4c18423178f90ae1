/* What a kernel sees of a tensor: raw memory, with no ownership and no history. */
#ifndef TALLOW_TENSOR_ARRAY_H
#define TALLOW_TENSOR_ARRAY_H

#include <tallow/types.h>

/* All zero for an optional operand that is absent. */
typedef struct {
    void *data; /* the element whose indices are all zero; aligned only for its dtype */
    tl_dtype dtype;
    int ndim;
    int64_t numel;
    const int64_t *shape, *strides; /* strides count elements, and may be zero or negative */
} tl_array;

#endif
