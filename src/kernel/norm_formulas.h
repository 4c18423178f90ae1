/* The steps that the fused kernels of norm.h add, on one element, for the CPU and the GPU.
 *
 * `dtype` is the call's, and `stored` that of x. Each step is rounded as its own kernel would have
 * stored it. */
#ifndef TALLOW_KERNEL_NORM_FORMULAS_H
#define TALLOW_KERNEL_NORM_FORMULAS_H

#include "kernel/map_formulas.h"

TL_FORMULA tl_real tl_as_stored(tl_real value, tl_dtype stored)
{
    return stored == TL_F16    ? tl_f16_to_float(tl_float_to_f16((float)value))
           : stored == TL_BF16 ? tl_bf16_to_float(tl_float_to_bf16((float)value))
                               : tl_narrowed(value, stored);
}

/* `activation` is NULL for none, and `residual` is ignored unless `adds`. */
TL_FORMULA tl_real tl_fused_output(const tl_map_params *activation, tl_dtype dtype, tl_dtype stored,
                                   tl_real normalised, bool adds, tl_real residual)
{
    tl_real value = tl_as_stored(normalised, stored);
    if (adds)
        value = tl_as_stored(value + residual, stored);
    return activation ? tl_map_reals(activation, dtype, value, 0, 0) : value;
}

/* g. `saved` may be the norm's output, recomputed. `addend` is ignored unless `adds`. */
TL_FORMULA tl_real tl_fused_gradient(const tl_map_params *derivative, tl_dtype dtype,
                                     tl_dtype stored, tl_real dy, bool adds, tl_real addend,
                                     tl_real saved)
{
    if (adds)
        dy = tl_as_stored(dy + addend, stored);
    return tl_as_stored(tl_map_reals(derivative, dtype, dy, tl_as_stored(saved, stored), 0),
                        stored);
}

#endif
