/* safetensors: a 64-bit length, a JSON header of that many bytes, then the tensors' data, row-major
 * and without a gap. Numbers are little-endian. */
#ifndef TALLOW_IO_SAFETENSORS_H
#define TALLOW_IO_SAFETENSORS_H

#include <jansson.h>

#include "io/common.h"

#define TL_SAFETENSORS_METADATA_KEY "__metadata__"

enum { TL_SAFETENSORS_MAX_HEADER_BYTES = 100000000 };

static inline const char *tl_safetensors_dtype_name(tl_dtype dtype)
{
    static const char *const names[] = {
        [TL_BOOL] = "BOOL", [TL_U8] = "U8",   [TL_I8] = "I8",   [TL_I16] = "I16",
        [TL_I32] = "I32",   [TL_I64] = "I64", [TL_F16] = "F16", [TL_BF16] = "BF16",
        [TL_F32] = "F32",   [TL_F64] = "F64", [TL_U16] = "U16", [TL_U32] = "U32",
        [TL_U64] = "U64",
    };
    return names[dtype];
}

#endif
