#include "tensor/dtype.h"

#include <stdatomic.h>

#include "base/error.h"

static const char *const names[TL_DTYPE_COUNT] = {
    [TL_BOOL] = "bool",   [TL_U8] = "uint8",    [TL_I8] = "int8",     [TL_I16] = "int16",
    [TL_I32] = "int32",   [TL_I64] = "int64",   [TL_F16] = "float16", [TL_BF16] = "bfloat16",
    [TL_F32] = "float32", [TL_F64] = "float64", [TL_U16] = "uint16",  [TL_U32] = "uint32",
    [TL_U64] = "uint64",
};

static _Atomic tl_dtype default_dtype = TL_F32;

size_t tl_dtype_size(tl_dtype dtype)
{
    return tl_is_dtype(dtype) ? tl_element_bytes(dtype) : 0;
}

const char *tl_dtype_name(tl_dtype dtype)
{
    return tl_is_dtype(dtype) ? names[dtype] : "an unknown dtype";
}

/* `wide` is uint16, uint32 or uint64, and `other` comes before it in the enum. */
static tl_dtype promote_wide_unsigned(tl_dtype wide, tl_dtype other)
{
    if (tl_is_floating(other))
        return other;
    if (other < TL_I8 || other > TL_I64)
        return wide;
    if (wide == TL_U64)
        return TL_F64;
    return wide == TL_U32 || other == TL_I64 ? TL_I64 : TL_I32;
}

tl_dtype tl_promote_types(tl_dtype type1, tl_dtype type2)
{
    tl_dtype low = type1 < type2 ? type1 : type2, high = type1 < type2 ? type2 : type1;
    if (high >= TL_U16 && high <= TL_U64)
        return promote_wide_unsigned(high, low);
    if (low == TL_U8 && high == TL_I8)
        return TL_I16;
    return low == TL_F16 && high == TL_BF16 ? TL_F32 : high;
}

tl_dtype tl_default_dtype(void)
{
    return default_dtype;
}

tl_status tl_set_default_dtype(tl_dtype d)
{
    TL_OPERATOR("set_default_dtype");
    if (!tl_is_dtype(d) || !tl_is_floating(d))
        return tl_fail(TL_ERR_TYPE, "got %s, but the default dtype must be floating point",
                       tl_dtype_name(d));
    default_dtype = d;
    return TL_OK;
}
