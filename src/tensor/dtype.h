/* Dtypes: their kinds and sizes. */
#ifndef TALLOW_TENSOR_DTYPE_H
#define TALLOW_TENSOR_DTYPE_H

#include <math.h>
#include <string.h>

#include <tallow/tensor.h>

#include "tensor/element.h"

enum { TL_DTYPE_COUNT = TL_U64 + 1 };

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
    return dtype >= TL_BOOL && dtype <= TL_U64;
}

/* tl_dtype_size() for a dtype that is known to be valid. */
static inline size_t tl_element_bytes(tl_dtype dtype)
{
    static const uint8_t bytes[TL_DTYPE_COUNT] = {
        [TL_BOOL] = 1, [TL_U8] = 1,  [TL_I8] = 1,   [TL_I16] = 2, [TL_I32] = 4,
        [TL_I64] = 8,  [TL_F16] = 2, [TL_BF16] = 2, [TL_F32] = 4, [TL_F64] = 8,
        [TL_U16] = 2,  [TL_U32] = 4, [TL_U64] = 8,
    };
    return bytes[dtype];
}

static inline tl_kind tl_kind_of(tl_dtype dtype)
{
    return tl_is_floating(dtype) ? TL_FLOATING : dtype >= TL_U8 ? TL_INTEGER : TL_BOOLEAN;
}

static inline bool tl_is_unsigned(tl_dtype dtype)
{
    return dtype == TL_U8 || dtype == TL_U16 || dtype == TL_U32 || dtype == TL_U64;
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

#endif
