/* The meta device. Its kernels do nothing, so operators give only shapes, strides and dtypes. */
#ifndef TALLOW_DEVICE_META_H
#define TALLOW_DEVICE_META_H

#include "tensor/meta.h"

extern const tl_device tl_meta_device;

#endif
