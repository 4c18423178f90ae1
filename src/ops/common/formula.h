/* Helpers for operators that are formulas of other operators. Such an operator computes in at least
 * float32, and rounds once, at the end. */
#ifndef TALLOW_OPS_COMMON_FORMULA_H
#define TALLOW_OPS_COMMON_FORMULA_H

#include "ops/common/elementwise.h"
#include "tensor/meta.h"

/* Casts `tensor` to the dtype in which a result of `dtype` is computed. Passes TL_NONE through. */
static inline tl_tensor *tl_to_compute_dtype(tl_dtype dtype, tl_tensor *tensor)
{
    return tensor == TL_NONE ? tensor : tl_cast(tensor, tl_compute_dtype(dtype));
}

static inline tl_tensor *tl_clamp_below(tl_tensor *tensor, double floor)
{
    return tl_clamp(tensor, tl_number(floor), TL_NONE);
}

static inline tl_tensor *tl_mul_number(tl_tensor *tensor, double factor)
{
    return tl_mul(tensor, tl_number(factor));
}

static inline tl_tensor *tl_sum_along(tl_tensor *tensor, int64_t dim)
{
    return tl_sum_over(tensor, TL_INTS(dim), false, TL_DTYPE_AUTO);
}

/* The int64 numbers from 0 up to `count`, on the device of `model`. */
static inline tl_tensor *tl_arange_on_device_of(const tl_tensor *model, int64_t count)
{
    return tl_arange(tl_integer(0), tl_integer(count), tl_integer(1),
                     &(tl_tensor_options){.device = tl_device_of(model)});
}

/* Reads the minimum and the maximum. Both are 0 for an empty tensor. */
static inline tl_status tl_read_range(tl_tensor *tensor, double *lowest, double *highest)
{
    *lowest = *highest = 0;
    if (tensor && tensor->numel == 0)
        return TL_OK;
    TL_TRY(tl_read(tl_amin(tl_detach(tensor), TL_NO_INTS, false), TL_F64, lowest, 1));
    return tl_read(tl_amax(tl_detach(tensor), TL_NO_INTS, false), TL_F64, highest, 1);
}

/* The same for a check or a precaution, which values of 0 pass. They stand for a meta tensor's. */
static inline tl_status tl_read_range_to_check(tl_tensor *tensor, double *lowest, double *highest)
{
    *lowest = *highest = 0;
    return tl_is_meta(tensor) ? TL_OK : tl_read_range(tensor, lowest, highest);
}

/* Integer products are computed in float64. Fails unless a sum of `terms` products of elements of
 * `a` and `b`, plus an element of `addend`, is small enough to round to the exact integer under any
 * algorithm. `b` and `addend` may be TL_NONE. */
static inline tl_status tl_check_exact_sums(double terms, tl_tensor *a, tl_tensor *b,
                                            tl_tensor *addend)
{
    tl_tensor *tensors[] = {a, b, addend};
    double sizes[] = {1, 1, 0}, lowest, highest;
    for (int i = 0; i < 3; i++) {
        if (tensors[i] == TL_NONE)
            continue;
        TL_TRY(tl_read_range_to_check(tensors[i], &lowest, &highest));
        sizes[i] = fmax(-lowest, highest);
    }
    double bound = terms * sizes[0] * sizes[1] + sizes[2];
    if (bound < 0x1p40)
        return TL_OK;
    return tl_fail(TL_ERR_UNSUPPORTED,
                   "a sum of these integers could reach %g, but tallow is exact only below 2^40",
                   bound);
}

#endif
