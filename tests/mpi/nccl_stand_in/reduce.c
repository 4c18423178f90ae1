/* The arithmetic of reductions. It is in double, which holds the integers that tests use. */
#include <math.h>

#include "stand_in.h"
#include "tensor/element.h"

size_t element_bytes(ncclDataType_t datatype)
{
    static const size_t bytes[ncclNumTypes] = {
        [ncclInt8] = 1,  [ncclUint8] = 1,   [ncclFloat16] = 2, [ncclBfloat16] = 2,
        [ncclInt32] = 4, [ncclFloat32] = 4, [ncclInt64] = 8,   [ncclFloat64] = 8,
    };
    REQUIRE(datatype < ncclNumTypes && bytes[datatype] > 0, "a known datatype");
    return bytes[datatype];
}

static double load(const void *data, size_t at, ncclDataType_t datatype)
{
    switch (datatype) {
    case ncclInt8: return ((const int8_t *)data)[at];
    case ncclUint8: return ((const uint8_t *)data)[at];
    case ncclInt32: return ((const int32_t *)data)[at];
    case ncclInt64: return (double)((const int64_t *)data)[at];
    case ncclFloat16: return tl_f16_to_float(((const uint16_t *)data)[at]);
    case ncclBfloat16: return tl_bf16_to_float(((const uint16_t *)data)[at]);
    case ncclFloat32: return ((const float *)data)[at];
    default: return ((const double *)data)[at];
    }
}

static void store(void *data, size_t at, ncclDataType_t datatype, double value)
{
    switch (datatype) {
    case ncclInt8:
    case ncclUint8: ((uint8_t *)data)[at] = (uint8_t)(int64_t)value; break;
    case ncclInt32: ((int32_t *)data)[at] = (int32_t)(int64_t)value; break;
    case ncclInt64: ((int64_t *)data)[at] = (int64_t)value; break;
    case ncclFloat16: ((uint16_t *)data)[at] = tl_float_to_f16((float)value); break;
    case ncclBfloat16: ((uint16_t *)data)[at] = tl_float_to_bf16((float)value); break;
    case ncclFloat32: ((float *)data)[at] = (float)value; break;
    default: ((double *)data)[at] = value;
    }
}

static double combine(ncclRedOp_t operation, double a, double b)
{
    switch (operation) {
    case ncclProd: return a * b;
    case ncclMin: return fmin(a, b);
    case ncclMax: return fmax(a, b);
    default: return a + b;
    }
}

void reduce(const collective *call, const void *const *inputs, int ranks)
{
    for (size_t i = 0; i < call->count; i++) {
        double value = load(inputs[0], i, call->datatype);
        for (int rank = 1; rank < ranks; rank++)
            value = combine(call->operation, value, load(inputs[rank], i, call->datatype));
        store(call->destination, i, call->datatype,
              call->operation == ncclAvg ? value / ranks : value);
    }
}
