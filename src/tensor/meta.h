/* Storage on the meta device, which has a size and no memory. Its address is only an identity. */
#ifndef TALLOW_TENSOR_META_H
#define TALLOW_TENSOR_META_H

#include "tensor/tensor.h"

/* That device's `acquire`. */
tl_status tl_acquire_nothing(const tl_device *self, tl_buffer *buffer, size_t bytes);

static inline bool tl_is_meta_device(const tl_device *device)
{
    return device->acquire == tl_acquire_nothing;
}

/* If so, an operator skips its checks of the values. False for NULL and TL_NONE. */
static inline bool tl_is_meta(const tl_tensor *tensor)
{
    return tl_exists(tensor) && tl_is_meta_device(tensor->storage->device);
}

/* The error for whatever needs the values. */
tl_status tl_refuse_meta(void);

#endif
