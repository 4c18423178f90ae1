/* Computing on half-precision tensors in float32. */
#ifndef TALLOW_OPS_COMMON_PRECISION_H
#define TALLOW_OPS_COMMON_PRECISION_H

#include <tallow/tallow.h>

#include "tensor/tensor.h"

/* A float32 copy of a half-precision tensor, differentiable; anything else as it is. It is for a
 * formula of several steps that must round only once. tl_launch() widens for a single kernel. */
tl_tensor *tl_widen(tl_tensor *tensor);

/* A floating point tensor as `dtype`, if one is given. Fails if that would lose digits. */
tl_tensor *tl_widen_to(tl_tensor *tensor, tl_dtype dtype);

#endif
