#include "cpu/support/rows.h"

#include "base/inline.h"
#include "base/integers.h"

enum { CHUNK = 256 };

/* Each loop below is inlined with a constant dtype or size, which leaves it no branch. */

TL_INLINE int64_t integer_at(const char *element, tl_dtype dtype)
{
    switch (dtype) {
    case TL_BOOL: return *element != 0;
    case TL_U8: return *(const uint8_t *)element;
    case TL_I32: return *(const int32_t *)element;
    case TL_I64: return *(const int64_t *)element;
    default: return tl_load_integer(element, dtype);
    }
}

TL_INLINE void load_integers(int64_t *to, tl_row from, int64_t length, tl_dtype dtype)
{
    for (int64_t i = 0; i < length; i++)
        to[i] = integer_at(from.data + i * from.stride, dtype);
}

void tl_load_integers(int64_t *to, tl_row from, int64_t length)
{
    switch (from.dtype) {
    case TL_BOOL: load_integers(to, from, length, TL_BOOL); break;
    case TL_U8: load_integers(to, from, length, TL_U8); break;
    case TL_I32: load_integers(to, from, length, TL_I32); break;
    case TL_I64: load_integers(to, from, length, TL_I64); break;
    default: load_integers(to, from, length, from.dtype);
    }
}

TL_INLINE void load_reals(double *to, tl_row from, int64_t length, tl_dtype dtype)
{
    for (int64_t i = 0; i < length; i++) {
        const char *element = from.data + i * from.stride;
        switch (dtype) {
        case TL_BOOL: to[i] = (double)integer_at(element, dtype); break;
        case TL_F32: to[i] = *(const float *)element; break;
        case TL_F64: to[i] = *(const double *)element; break;
        default: to[i] = tl_load_real(element, dtype);
        }
    }
}

void tl_load_reals(double *to, tl_row from, int64_t length)
{
    switch (from.dtype) {
    case TL_BOOL: load_reals(to, from, length, TL_BOOL); break;
    case TL_F32: load_reals(to, from, length, TL_F32); break;
    case TL_F64: load_reals(to, from, length, TL_F64); break;
    default: load_reals(to, from, length, from.dtype);
    }
}

TL_INLINE void store_integers(tl_row to, const int64_t *from, int64_t length, tl_dtype dtype)
{
    for (int64_t i = 0; i < length; i++) {
        char *element = to.data + i * to.stride;
        switch (dtype) {
        case TL_BOOL: *(uint8_t *)element = from[i] != 0; break;
        case TL_U8: *(uint8_t *)element = (uint8_t)from[i]; break;
        case TL_I64: *(int64_t *)element = from[i]; break;
        case TL_F32: *(float *)element = (float)from[i]; break;
        default: tl_store_integer(element, dtype, from[i]);
        }
    }
}

void tl_store_integers(tl_row to, const int64_t *from, int64_t length)
{
    switch (to.dtype) {
    case TL_BOOL: store_integers(to, from, length, TL_BOOL); break;
    case TL_U8: store_integers(to, from, length, TL_U8); break;
    case TL_I64: store_integers(to, from, length, TL_I64); break;
    case TL_F32: store_integers(to, from, length, TL_F32); break;
    default: store_integers(to, from, length, to.dtype);
    }
}

TL_INLINE void store_reals(tl_row to, const double *from, int64_t length, tl_dtype dtype)
{
    for (int64_t i = 0; i < length; i++) {
        char *element = to.data + i * to.stride;
        switch (dtype) {
        case TL_F32: *(float *)element = (float)from[i]; break;
        case TL_F64: *(double *)element = from[i]; break;
        case TL_U8: *(uint8_t *)element = (uint8_t)tl_real_to_integer(from[i]); break;
        case TL_I64: *(int64_t *)element = tl_real_to_integer(from[i]); break;
        default: tl_store_real(element, dtype, from[i]);
        }
    }
}

void tl_store_reals(tl_row to, const double *from, int64_t length)
{
    switch (to.dtype) {
    case TL_F32: store_reals(to, from, length, TL_F32); break;
    case TL_F64: store_reals(to, from, length, TL_F64); break;
    case TL_U8: store_reals(to, from, length, TL_U8); break;
    case TL_I64: store_reals(to, from, length, TL_I64); break;
    default: store_reals(to, from, length, to.dtype);
    }
}

TL_INLINE void move_elements(tl_row to, tl_row from, int64_t length, size_t size)
{
    if (to.stride == (int64_t)size && from.stride == (int64_t)size) {
        memmove(to.data, from.data, (size_t)length * size);
        return;
    }
    if (to.stride == 1 && from.stride == 0) {
        memset(to.data, *from.data, (size_t)length);
        return;
    }
    for (int64_t i = 0; i < length; i++)
        memmove(to.data + i * to.stride, from.data + i * from.stride, size);
}

void tl_convert_row(tl_row to, tl_row from, int64_t length)
{
    if (to.dtype == from.dtype) {
        switch (tl_dtype_size(to.dtype)) {
        case 1: move_elements(to, from, length, 1); break;
        case 2: move_elements(to, from, length, 2); break;
        case 4: move_elements(to, from, length, 4); break;
        default: move_elements(to, from, length, 8);
        }
        return;
    }
    for (int64_t done = 0; done < length; done += CHUNK) {
        int64_t count = tl_imin(CHUNK, length - done);
        if (tl_converts_as_real(to.dtype, from.dtype)) {
            double values[CHUNK];
            tl_load_reals(values, tl_row_from(from, done), count);
            tl_store_reals(tl_row_from(to, done), values, count);
        } else {
            int64_t values[CHUNK];
            tl_load_integers(values, tl_row_from(from, done), count);
            tl_store_integers(tl_row_from(to, done), values, count);
        }
    }
}

void tl_lines_init(tl_lines *lines, const tl_array *arrays, int count, int dim)
{
    const tl_array *last = &arrays[count - 1];
    int64_t shape[TL_MAX_DIMS];
    for (int d = 0; d < last->ndim; d++)
        shape[d] = d == dim ? 1 : last->shape[d];

    tl_array starts[TL_MAX_OPERANDS];
    for (int k = 0; k < count; k++) {
        starts[k] = arrays[k];
        starts[k].shape = shape;
        bool moves = arrays[k].data && arrays[k].shape[dim] > 1;
        lines->strides[k] =
            moves ? arrays[k].strides[dim] * (int64_t)tl_dtype_size(arrays[k].dtype) : 0;
    }
    tl_iterator_init(&lines->starts, starts, count, TL_IN_MEMORY_ORDER);
    lines->length = last->shape[dim];
    lines->arrays = arrays;
}

bool tl_vectorise_across_lines(const tl_lines *lines, int k, int lanes)
{
    int64_t neighbours = lines->starts.shape[0];
    if (lines->length < lanes || neighbours < lanes)
        return neighbours > lines->length;
    return tl_iabs(lines->starts.strides[0][k]) < tl_iabs(lines->strides[k]);
}
