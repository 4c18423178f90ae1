/* Single elements, and their conversion between dtypes, for the CPU and the GPU. */
#ifndef TALLOW_TENSOR_ELEMENT_H
#define TALLOW_TENSOR_ELEMENT_H

#include <math.h>
#include <string.h>

#include <tallow/types.h>

#include "base/formula.h"

TL_FORMULA bool tl_is_floating(tl_dtype dtype)
{
    return dtype >= TL_F16 && dtype <= TL_F64;
}

TL_FORMULA uint32_t tl_bits_of_float(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

TL_FORMULA float tl_float_of_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

TL_FORMULA float tl_f16_to_float(uint16_t bits)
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

TL_FORMULA uint16_t tl_float_to_f16(float value)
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

TL_FORMULA float tl_bf16_to_float(uint16_t bits)
{
    uint32_t wide = (uint32_t)bits << 16;
    float value;
    memcpy(&value, &wide, sizeof value);
    return value;
}

TL_FORMULA uint16_t tl_float_to_bf16(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return isnan(value) ? 0x7FC0 : (uint16_t)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

/* Truncates. C leaves NaN and values out of range undefined; here they give INT64_MIN. */
TL_FORMULA int64_t tl_real_to_integer(double value)
{
    return fabs(value) < 0x1p63 ? (int64_t)value : INT64_MIN;
}

/* One element of any dtype. Integers wrap when stored, and any nonzero value is true. As an
 * integer, a uint64 is its bits. */
TL_FORMULA int64_t tl_load_integer(const void *element, tl_dtype dtype)
{
    switch (dtype) {
    case TL_BOOL: return *(const uint8_t *)element != 0;
    case TL_U8: return *(const uint8_t *)element;
    case TL_I8: return *(const int8_t *)element;
    case TL_I16: return *(const int16_t *)element;
    case TL_I32: return *(const int32_t *)element;
    case TL_U16: return *(const uint16_t *)element;
    case TL_U32: return *(const uint32_t *)element;
    case TL_U64:
    case TL_I64: return *(const int64_t *)element;
    case TL_F16: return tl_real_to_integer(tl_f16_to_float(*(const uint16_t *)element));
    case TL_BF16: return tl_real_to_integer(tl_bf16_to_float(*(const uint16_t *)element));
    case TL_F32: return tl_real_to_integer(*(const float *)element);
    case TL_F64: return tl_real_to_integer(*(const double *)element);
    default: return 0;
    }
}

TL_FORMULA double tl_load_real(const void *element, tl_dtype dtype)
{
    switch (dtype) {
    case TL_F64: return *(const double *)element;
    case TL_F32: return *(const float *)element;
    case TL_BF16: return tl_bf16_to_float(*(const uint16_t *)element);
    case TL_F16: return tl_f16_to_float(*(const uint16_t *)element);
    case TL_U64: return (double)*(const uint64_t *)element;
    default: return (double)tl_load_integer(element, dtype);
    }
}

TL_FORMULA void tl_store_integer(void *element, tl_dtype dtype, int64_t value)
{
    switch (dtype) {
    case TL_DTYPE_AUTO: break;
    case TL_BOOL: *(uint8_t *)element = value != 0; break;
    case TL_U8:
    case TL_I8: *(uint8_t *)element = (uint8_t)value; break;
    case TL_U16:
    case TL_I16: *(int16_t *)element = (int16_t)value; break;
    case TL_U32:
    case TL_I32: *(int32_t *)element = (int32_t)value; break;
    case TL_U64:
    case TL_I64: *(int64_t *)element = value; break;
    case TL_F16: *(uint16_t *)element = tl_float_to_f16((float)(double)value); break;
    case TL_BF16: *(uint16_t *)element = tl_float_to_bf16((float)(double)value); break;
    case TL_F32: *(float *)element = (float)value; break;
    case TL_F64: *(double *)element = (double)value; break;
    }
}

TL_FORMULA void tl_store_real(void *element, tl_dtype dtype, double value)
{
    switch (dtype) {
    case TL_F64: *(double *)element = value; break;
    case TL_F32: *(float *)element = (float)value; break;
    case TL_BF16: *(uint16_t *)element = tl_float_to_bf16((float)value); break;
    case TL_F16: *(uint16_t *)element = tl_float_to_f16((float)value); break;
    case TL_BOOL: *(uint8_t *)element = value != 0; break;
    case TL_U64:
        *(uint64_t *)element =
            value >= 0 && value < 0x1p64 ? (uint64_t)value : (uint64_t)tl_real_to_integer(value);
        break;
    default: tl_store_integer(element, dtype, tl_real_to_integer(value));
    }
}

/* Whether a conversion goes through double, and not through int64_t. */
TL_FORMULA bool tl_converts_as_real(tl_dtype to, tl_dtype from)
{
    return tl_is_floating(from) || (from == TL_U64 && tl_is_floating(to));
}

/* Room for one element of any dtype. */
typedef union {
    uint8_t byte;
    int16_t i16;
    uint16_t half;
    int32_t i32;
    int64_t i64;
    float f32;
    double f64;
} tl_any_element;

#endif
