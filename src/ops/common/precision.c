/* Computing on half-precision tensors in float32. */
#include "ops/common/operator.h"

tl_tensor *tl_widen(tl_tensor *tensor)
{
    return tl_is_half(tl_dtype_of(tensor)) ? tl_cast(tensor, TL_F32) : tensor;
}

tl_tensor *tl_widen_to(tl_tensor *tensor, tl_dtype dtype)
{
    if (!TL_PRESENT(tensor) || tl_check_kind(tensor, "input", TL_FLOATING))
        return NULL;
    if (dtype && tl_promote_types(tensor->dtype, dtype) != dtype)
        return tl_fail_null(TL_ERR_DTYPE,
                            "dtype is %s, but must hold every value of the input's %s",
                            tl_dtype_name(dtype), tl_dtype_name(tensor->dtype));
    return dtype ? tl_cast(tensor, dtype) : tensor;
}
