/* Each loop has constant dtypes and a fixed count, so compilers turn it into vector conversions. */
#include "cpu/copy/convert.h"

#include "base/integers.h"

enum { BATCH = TL_VECTOR_BYTES, ROOM = 4 * BATCH };

TL_INLINE int64_t size_of(tl_dtype dtype)
{
    return dtype <= TL_I8                       ? 1
           : dtype == TL_I16 || dtype == TL_U16 ? 2
           : dtype == TL_I32 || dtype == TL_F32 ? 4
                                                : 8;
}

/* A real number must be within the range of int32, or of int64 if that is its target. */
TL_INLINE int32_t narrow_integer_at(const void *from, int64_t i, tl_dtype dtype)
{
    switch (dtype) {
    case TL_BOOL: return (uint8_t)(((const uint8_t *)from)[i] != 0);
    case TL_U8: return ((const uint8_t *)from)[i];
    case TL_I8: return ((const int8_t *)from)[i];
    case TL_U16: return ((const uint16_t *)from)[i];
    case TL_I16: return ((const int16_t *)from)[i];
    case TL_I32: return ((const int32_t *)from)[i];
    case TL_I64: return (int32_t)((const int64_t *)from)[i];
    case TL_F32: return (int32_t)((const float *)from)[i];
    default: return (int32_t)((const double *)from)[i];
    }
}

/* Element `i` in the type that holds it exactly, converted by `conversion`. */
#define ELEMENT(conversion)                                        \
    (from_dtype == TL_I64   ? conversion((const int64_t *)from)[i] \
     : from_dtype == TL_F32 ? conversion((const float *)from)[i]   \
     : from_dtype == TL_F64 ? conversion((const double *)from)[i]  \
                            : conversion narrow_integer_at(from, i, from_dtype))

TL_INLINE void convert_batch(void *restrict to, const void *restrict from, tl_dtype to_dtype,
                             tl_dtype from_dtype)
{
    for (int i = 0; i < BATCH; i++) {
        switch (to_dtype) {
        case TL_BOOL: ((uint8_t *)to)[i] = ELEMENT(0 !=); break;
        case TL_U8:
        case TL_I8: ((uint8_t *)to)[i] = (uint8_t)narrow_integer_at(from, i, from_dtype); break;
        case TL_U16:
        case TL_I16: ((uint16_t *)to)[i] = (uint16_t)narrow_integer_at(from, i, from_dtype); break;
        case TL_I32: ((int32_t *)to)[i] = narrow_integer_at(from, i, from_dtype); break;
        case TL_I64: ((int64_t *)to)[i] = ELEMENT((int64_t)); break;
        case TL_F32: ((float *)to)[i] = ELEMENT((float)); break;
        default: ((double *)to)[i] = ELEMENT((double));
        }
    }
}

TL_INLINE bool is_in_range(const void *from, tl_dtype to_dtype, tl_dtype from_dtype)
{
    const float limit = to_dtype == TL_I64 ? 0x1p63f : 0x1p31f;
    if (!tl_is_floating(from_dtype) || tl_is_floating(to_dtype) || to_dtype == TL_BOOL)
        return true;
    int32_t count = 0;
    for (int i = 0; i < BATCH; i++)
        count += from_dtype == TL_F32 ? fabsf(((const float *)from)[i]) < limit
                                      : fabs(((const double *)from)[i]) < limit;
    return count == BATCH;
}

TL_INLINE void convert_as(tl_row to, tl_row from, int64_t length, tl_dtype to_dtype,
                          tl_dtype from_dtype)
{
    for (int64_t i = 0; i < length && to_dtype != from_dtype; i += BATCH) {
        const char *batch = from.data + i * size_of(from_dtype);
        if (is_in_range(batch, to_dtype, from_dtype))
            convert_batch(to.data + i * size_of(to_dtype), batch, to_dtype, from_dtype);
        else
            tl_convert_row(tl_row_from(to, i), tl_row_from(from, i), BATCH);
    }
}

TL_INLINE void convert_with(tl_row to, tl_row from, int64_t length, tl_dtype other)
{
    if (to.dtype == REAL_DTYPE)
        convert_as(to, from, length, REAL_DTYPE, other);
    else if (to.dtype == INTEGER_DTYPE)
        convert_as(to, from, length, INTEGER_DTYPE, other);
    else if (from.dtype == REAL_DTYPE)
        convert_as(to, from, length, other, REAL_DTYPE);
    else
        convert_as(to, from, length, other, INTEGER_DTYPE);
}

static bool fills_lanes(tl_dtype dtype)
{
    return dtype == REAL_DTYPE || dtype == INTEGER_DTYPE;
}

/* Whole batches of dense rows, one of which fills the lanes. */
static void convert_dense(tl_row to, tl_row from, int64_t length)
{
    tl_dtype other = fills_lanes(to.dtype) ? from.dtype : to.dtype;
    if (to.dtype == REAL_DTYPE && from.dtype == INTEGER_DTYPE)
        convert_as(to, from, length, REAL_DTYPE, INTEGER_DTYPE);
    else if (to.dtype == INTEGER_DTYPE && from.dtype == REAL_DTYPE)
        convert_as(to, from, length, INTEGER_DTYPE, REAL_DTYPE);
    else if (other == TL_BOOL)
        convert_with(to, from, length, TL_BOOL);
    else if (other == TL_U8)
        convert_with(to, from, length, TL_U8);
    else if (other == TL_I8)
        convert_with(to, from, length, TL_I8);
    else if (other == TL_U16)
        convert_with(to, from, length, TL_U16);
    else if (other == TL_I16)
        convert_with(to, from, length, TL_I16);
    else if (TL_PRECISION == 64 && other == TL_I32)
        convert_with(to, from, length, TL_I32);
    else if (TL_PRECISION == 64 && other == TL_F32)
        convert_with(to, from, length, TL_F32);
    else
        tl_convert_row(to, from, length);
}

void TL_TUNED(tl_convert_vectors)(tl_row to, tl_row from, int64_t length)
{
    if (to.dtype == from.dtype || length < 16) {
        tl_convert_row(to, from, length);
        return;
    }
    int64_t to_size = (int64_t)tl_dtype_size(to.dtype);
    int64_t from_size = (int64_t)tl_dtype_size(from.dtype);
    if ((tl_imax(to_size, from_size) == 8) != (TL_PRECISION == 64)) {
        (TL_PRECISION == 64 ? TL_TUNED_EXPANDED(tl_convert_vectors, TL_ISA, 32)
                            : TL_TUNED_EXPANDED(tl_convert_vectors, TL_ISA, 64))(to, from, length);
        return;
    }
    if (!fills_lanes(to.dtype) && !fills_lanes(from.dtype)) {
        tl_convert_row(to, from, length);
        return;
    }
    if (to.dtype == REAL_DTYPE && from.dtype == TL_U8 && from.stride != 1) {
        for (int64_t i = 0; i < length; i++) /* a channel of an image */
            *(real *)tl_row_from(to, i).data = *(const uint8_t *)tl_row_from(from, i).data;
        return;
    }
    bool is_dense = to.stride == to_size && from.stride == from_size && to.data != from.data;
    int64_t done = is_dense ? length & -BATCH : 0;
    convert_dense(to, from, done);

    /* A tail, or a row with strides, goes through buffers. */
    for (; done < length; done += ROOM) {
        _Alignas(vec) char buffers[2][ROOM * sizeof(real)];
        tl_row in = {buffers[0], from_size, from.dtype}, out = {buffers[1], to_size, to.dtype};
        int64_t count = tl_imin(ROOM, length - done), padded = tl_round_up(count, BATCH);
        memset(tl_row_from(in, count).data, 0, (size_t)((padded - count) * from_size));
        tl_convert_row(in, tl_row_from(from, done), count);
        convert_dense(out, in, padded);
        tl_convert_row(tl_row_from(to, done), out, count);
    }
}
