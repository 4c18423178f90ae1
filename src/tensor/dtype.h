/* Dtypes: their kinds, promotion, and conversion of single elements. */
#ifndef TALLOW_TENSOR_DTYPE_H
#define TALLOW_TENSOR_DTYPE_H

#include <math.h>
#include <string.h>

#include <tallow/tensor.h>

enum { TL_DTYPE_COUNT = TL_F64 + 1 };

/* In the order of promotion. Also bits of a set of kinds. */
typedef enum {
    TL_BOOLEAN = 1,
    TL_INTEGER = 2,
    TL_FLOATING = 4,
    TL_INTEGRAL = TL_BOOLEAN | TL_INTEGER,
    TL_NUMERIC = TL_INTEGER | TL_FLOATING,
    TL_ANY_KIND = TL_BOOLEAN | TL_NUMERIC,
} tl_kind;

static inline bool tl_is_dtype(tl_dtype dtype)
{
    return dtype >= TL_BOOL && dtype <= TL_F64;
}

/* tl_dtype_size() for a dtype that is known to be valid. */
static inline size_t tl_element_bytes(tl_dtype dtype)
{
    static const uint8_t bytes[TL_DTYPE_COUNT] = {
        [TL_BOOL] = 1, [TL_U8] = 1,  [TL_I8] = 1,   [TL_I16] = 2, [TL_I32] = 4,
        [TL_I64] = 8,  [TL_F16] = 2, [TL_BF16] = 2, [TL_F32] = 4, [TL_F64] = 8,
    };
    return bytes[dtype];
}

static inline tl_kind tl_kind_of(tl_dtype dtype)
{
    return dtype >= TL_F16 ? TL_FLOATING : dtype >= TL_U8 ? TL_INTEGER : TL_BOOLEAN;
}

static inline bool tl_is_floating(tl_dtype dtype)
{
    return dtype >= TL_F16;
}

static inline bool tl_is_half(tl_dtype dtype)
{
    return dtype == TL_F16 || dtype == TL_BF16;
}

/* What arithmetic on `dtype` is done in: TL_I64, TL_F32 or TL_F64. */
static inline tl_dtype tl_compute_dtype(tl_dtype dtype)
{
    return dtype == TL_F64 ? TL_F64 : tl_is_floating(dtype) ? TL_F32 : TL_I64;
}

float tl_f16_to_float(uint16_t bits);
uint16_t tl_float_to_f16(float value);

static inline float tl_bf16_to_float(uint16_t bits)
{
    uint32_t wide = (uint32_t)bits << 16;
    float value;
    memcpy(&value, &wide, sizeof value);
    return value;
}

static inline uint16_t tl_float_to_bf16(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return isnan(value) ? 0x7FC0 : (uint16_t)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

/* Truncates. C leaves NaN and values out of range undefined; here they give INT64_MIN. */
static inline int64_t tl_real_to_integer(double value)
{
    return fabs(value) < 0x1p63 ? (int64_t)value : INT64_MIN;
}

/* One element of any dtype. Integers wrap when stored, and any nonzero value is true. */
double tl_load_real(const void *element, tl_dtype dtype);
int64_t tl_load_integer(const void *element, tl_dtype dtype);
void tl_store_real(void *element, tl_dtype dtype, double value);
void tl_store_integer(void *element, tl_dtype dtype, int64_t value);

#endif
