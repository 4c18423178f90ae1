#include "tensor/dtype.h"

#include <stdatomic.h>

#include "base/error.h"

static const char *const names[TL_DTYPE_COUNT] = {
    [TL_BOOL] = "bool",   [TL_U8] = "uint8",    [TL_I8] = "int8",     [TL_I16] = "int16",
    [TL_I32] = "int32",   [TL_I64] = "int64",   [TL_F16] = "float16", [TL_BF16] = "bfloat16",
    [TL_F32] = "float32", [TL_F64] = "float64",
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

tl_dtype tl_promote_types(tl_dtype type1, tl_dtype type2)
{
    tl_dtype low = type1 < type2 ? type1 : type2, high = type1 < type2 ? type2 : type1;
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

float tl_f16_to_float(uint16_t bits)
{
    uint32_t wide = (uint32_t)(bits & 0x7FFF) << 13;
    float magnitude;
    if ((bits & 0x7C00) == 0) {
        magnitude = (float)(bits & 0x3FF) * 0x1p-24f;
    } else {
        wide += (bits & 0x7C00) == 0x7C00 ? (255 - 31) << 23 : (127 - 15) << 23;
        memcpy(&magnitude, &wide, sizeof magnitude);
    }
    return bits & 0x8000 ? -magnitude : magnitude;
}

uint16_t tl_float_to_f16(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint32_t sign = bits >> 16 & 0x8000;
    float magnitude = fabsf(value);
    if (isnan(value))
        return 0x7E00;
    if (magnitude >= 65520.0f) /* the first value that rounds past the largest float16 */
        return (uint16_t)(sign | 0x7C00);
    if (magnitude < 0x1p-14f)
        return (uint16_t)(sign | (uint32_t)lrintf(magnitude * 0x1p24f));
    bits = (bits & 0x7FFFFFFF) - ((127 - 15) << 23);
    return (uint16_t)(sign | (bits + 0xFFF + (bits >> 13 & 1)) >> 13);
}

double tl_load_real(const void *element, tl_dtype dtype)
{
    switch (dtype) {
    case TL_F64: return *(const double *)element;
    case TL_F32: return *(const float *)element;
    case TL_BF16: return tl_bf16_to_float(*(const uint16_t *)element);
    case TL_F16: return tl_f16_to_float(*(const uint16_t *)element);
    default: return (double)tl_load_integer(element, dtype);
    }
}

int64_t tl_load_integer(const void *element, tl_dtype dtype)
{
    switch (dtype) {
    case TL_DTYPE_AUTO: return 0;
    case TL_BOOL: return *(const uint8_t *)element != 0;
    case TL_U8: return *(const uint8_t *)element;
    case TL_I8: return *(const int8_t *)element;
    case TL_I16: return *(const int16_t *)element;
    case TL_I32: return *(const int32_t *)element;
    case TL_I64: return *(const int64_t *)element;
    default: return tl_real_to_integer(tl_load_real(element, dtype));
    }
}

void tl_store_real(void *element, tl_dtype dtype, double value)
{
    switch (dtype) {
    case TL_F64: *(double *)element = value; break;
    case TL_F32: *(float *)element = (float)value; break;
    case TL_BF16: *(uint16_t *)element = tl_float_to_bf16((float)value); break;
    case TL_F16: *(uint16_t *)element = tl_float_to_f16((float)value); break;
    case TL_BOOL: *(uint8_t *)element = value != 0; break;
    default: tl_store_integer(element, dtype, tl_real_to_integer(value));
    }
}

void tl_store_integer(void *element, tl_dtype dtype, int64_t value)
{
    switch (dtype) {
    case TL_DTYPE_AUTO: break;
    case TL_BOOL: *(uint8_t *)element = value != 0; break;
    case TL_U8:
    case TL_I8: *(uint8_t *)element = (uint8_t)value; break;
    case TL_I16: *(int16_t *)element = (int16_t)value; break;
    case TL_I32: *(int32_t *)element = (int32_t)value; break;
    case TL_I64: *(int64_t *)element = value; break;
    case TL_F32: *(float *)element = (float)value; break;
    default: tl_store_real(element, dtype, (double)value);
    }
}
