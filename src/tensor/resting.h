/* Row-major images that rest in channels-last memory until something needs their real layout.
 *
 * A resting storage has no buffer of its own. Its values are in another tensor, to which the
 * launcher sends kernels, with translated strides. tl_access_storage() restores it, for good. */
#ifndef TALLOW_TENSOR_RESTING_H
#define TALLOW_TENSOR_RESTING_H

#include "tensor/tensor.h"

typedef tl_status tl_copy_function(tl_tensor *to, tl_tensor *from);

typedef struct tl_resting {
    tl_object object;
    tl_tensor *values;      /* [samples, channels, pixels], channels-last */
    tl_copy_function *copy; /* restores them */
} tl_resting;

/* Lets the storage of `image` rest, if nothing has accessed it yet and `image` is part or all of a
 * row-major batch with several channels and pixels. Otherwise does nothing. */
tl_status tl_try_to_rest(const tl_tensor *image, tl_copy_function *copy);

/* A tensor for the same elements where they rest, or else `tensor` itself: its storage may not be
 * resting, or no strides may describe them there. Materialises a pending storage. */
tl_tensor *tl_resting_elements(tl_tensor *tensor);

/* For the storage: the values in a new row-major tensor. */
tl_tensor *tl_restored_values(const tl_resting *resting);

#endif
