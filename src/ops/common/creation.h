/* Making new tensors from creation options. */
#ifndef TALLOW_OPS_COMMON_CREATION_H
#define TALLOW_OPS_COMMON_CREATION_H

#include <tallow/create.h>

#include "device/launch/launch.h"

/* Fills a new tensor, with no checks, no history and no version bump. Returns `tensor`. */
tl_tensor *tl_fill_new(tl_tensor *tensor, double value);

/* An uninitialised tensor. Options that are not set come from `model`; if that is TL_NONE, the
 * defaults are `dtype` and the CPU. */
tl_tensor *tl_new_with_options(tl_ints shape, const tl_tensor *model, tl_dtype dtype,
                               const tl_tensor_options *options);

/* The last step of a creation function, once the values are in: applies `requires_grad`. */
tl_tensor *tl_finish_creation(tl_tensor *tensor, const tl_tensor_options *options);

static inline tl_tensor *tl_zeros_on_device_of(const tl_tensor *model, tl_dtype dtype,
                                               tl_ints shape)
{
    return tl_fill_new(tl_new_on_device_of(model, dtype, shape), 0);
}

#endif
