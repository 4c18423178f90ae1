/* Making new tensors from creation options. */
#ifndef TALLOW_OPS_COMMON_CREATION_H
#define TALLOW_OPS_COMMON_CREATION_H

#include <tallow/create.h>

#include "device/launch/launch.h"

/* Sets every element, with no checks, no history and no count of the write. Returns `tensor`. */
tl_tensor *tl_fill_new(tl_tensor *tensor, double value);

/* Applies creation options: an uninitialised tensor that takes what they leave open from `model`,
 * or, if that is TL_NONE, is `dtype` on the CPU. */
tl_tensor *tl_new_with_options(tl_ints shape, const tl_tensor *model, tl_dtype dtype,
                               const tl_tensor_options *options);

/* The last step of a creation function, once the values are in: applies `requires_grad`. */
tl_tensor *tl_finish_creation(tl_tensor *tensor, const tl_tensor_options *options);

static inline tl_tensor *tl_zeros_beside(const tl_tensor *model, tl_dtype dtype, tl_ints shape)
{
    return tl_fill_new(tl_new_on_device_of(model, dtype, shape), 0);
}

#endif
