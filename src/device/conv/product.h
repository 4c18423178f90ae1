/* Offering half-precision matrix products to the modules, which may have arithmetic for them. */
#ifndef TALLOW_DEVICE_CONV_PRODUCT_H
#define TALLOW_DEVICE_CONV_PRODUCT_H

#include "kernel/kernel.h"

/* Runs a TL_KERNEL_MATMUL as a 1x1 convolution of each matrix, if a module's algorithm is the best
 * for that. It is then logged, guarded and checked as one. Else returns TL_ERR_UNSUPPORTED. */
tl_status tl_offer_product(const tl_kernel_call *call);

static inline bool tl_is_half_product(const tl_kernel_call *call)
{
    return call->id == TL_KERNEL_MATMUL && tl_has_half(call);
}

#endif
