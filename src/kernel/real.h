/* The type in which the shared formulas compute.
 *
 * It is double for the CPU's reference kernels, whatever the dtype. The GPU compiles the formulas a
 * second time with TL_REAL_IS_FLOAT, where exp() and the like follow the type of their argument. So
 * a constant that is not an integer is cast to tl_real, or it would pull the formula into double.
 */
#ifndef TALLOW_KERNEL_REAL_H
#define TALLOW_KERNEL_REAL_H

#include <math.h>

#include "tensor/element.h"

#ifdef TL_REAL_IS_FLOAT
typedef float tl_real;
#else
typedef double tl_real;
#endif

/* Rounds as arithmetic in `dtype`, TL_F32 or TL_F64, would have. */
TL_FORMULA tl_real tl_narrowed(tl_real value, tl_dtype dtype)
{
    return dtype == TL_F32 ? (float)value : value;
}

#endif
