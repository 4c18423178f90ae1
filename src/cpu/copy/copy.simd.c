/* Copies, fills and conversions. Any dtype as wide as `real` is copied in vectors of `real`. */
#include "cpu/copy/copy.h"

#include "base/integers.h"
#include "base/parallel.h"
#include "cpu/copy/halves.h"
#include "cpu/install.h"
#include "cpu/support/rows.h"
#include "cpu/support/tiles.h"
#include "tensor/element.h"

enum {
    SIZE = sizeof(real),
    GRAIN = 1 << 15,
    LONG_ROW = 1024, /* from here on the C library copies faster */
    BATCH = 32,      /* a fixed count, which compilers turn into vector conversions */
};

/* The next three need rows of at least one vector. The last vector overlaps the one before it. */
static void fill_rows(tl_plane to, tl_plane from, int64_t length, int64_t rows)
{
    for (int64_t row = 0; row < rows; row++) {
        vec value = vec_splat_bits(tl_plane_at(from, row, 0));
        real *out = (real *)tl_plane_at(to, row, 0);
#pragma GCC unroll 4
        for (int64_t i = 0; i < length - LANES; i += LANES)
            vec_store(out + i, value);
        vec_store(out + length - LANES, value);
    }
}

static void move_rows(tl_plane to, tl_plane from, int64_t length, int64_t rows)
{
    for (int64_t row = 0; row < rows; row++) {
        real *out = (real *)tl_plane_at(to, row, 0);
        const real *in = (const real *)tl_plane_at(from, row, 0);
        if (length >= LONG_ROW) {
            memmove(out, in, (size_t)length * SIZE);
            continue;
        }
        for (int64_t i = 0; i < length - LANES; i += LANES)
            vec_store(out + i, vec_load(in + i));
        vec_store(out + length - LANES, vec_load(in + length - LANES));
    }
}

static void transpose_rows(tl_plane to, tl_plane from, int64_t length, int64_t rows)
{
    for (int64_t next_row = 0; next_row < rows; next_row += LANES) {
        for (int64_t next = 0; next < length; next += LANES) {
            int64_t row = tl_imin(next_row, rows - LANES), i = tl_imin(next, length - LANES);
            const char *in = tl_plane_at(from, row, i);
            char *out = tl_plane_at(to, row, i);
            vec square[LANES];
#pragma GCC unroll 16
            for (int lane = 0; lane < LANES; lane++)
                square[lane] = vec_load((const real *)(in + lane * from.stride));
            vec_transpose(square);
#pragma GCC unroll 16
            for (int lane = 0; lane < LANES; lane++)
                vec_store((real *)(out + lane * to.pitch), square[lane]);
        }
    }
}

static void move_scalars(tl_plane to, tl_plane from, int64_t length, int64_t rows)
{
    for (int64_t row = 0; row < rows; row++)
#pragma GCC unroll 4
        for (int64_t i = 0; i < length; i++)
            memmove(tl_plane_at(to, row, i), tl_plane_at(from, row, i), SIZE);
}

static void move_plane(tl_plane to, tl_plane from, int64_t length, int64_t rows)
{
    bool is_wide = length >= LANES && to.stride == SIZE;
    if (is_wide && from.stride == 0)
        fill_rows(to, from, length, rows);
    else if (is_wide && from.stride == SIZE)
        move_rows(to, from, length, rows);
    else if (is_wide && from.pitch == SIZE && rows >= LANES)
        transpose_rows(to, from, length, rows);
    else if (to.pitch == SIZE && from.stride == SIZE && length >= LANES && rows >= LANES)
        transpose_rows(tl_transposed_plane(to), tl_transposed_plane(from), rows, length);
    else
        move_scalars(to, from, length, rows);
}

TL_INLINE real load_as(const char *from, int64_t i, tl_dtype dtype)
{
    switch (dtype) {
    case TL_BOOL: return (real)((((const uint8_t *)from)[i] + 255) >> 8);
    case TL_U8: return ((const uint8_t *)from)[i];
    case TL_U16: return ((const uint16_t *)from)[i];
    case TL_F32: return ((const float *)from)[i];
    default: return (real)((const double *)from)[i];
    }
}

TL_INLINE void store_as(char *to, int64_t i, tl_dtype dtype, real value)
{
    switch (dtype) {
    case TL_BOOL: ((uint8_t *)to)[i] = value != 0; break;
    default: ((real *)to)[i] = value;
    }
}

/* Not memcpy(), whose narrow stores would stall the wide loads that follow. */
TL_INLINE void move_batch(real *to, const real *from)
{
#pragma GCC unroll 16
    for (int i = 0; i < BATCH; i += LANES)
        vec_store(to + i, vec_load(from + i));
}

/* One of the dtypes is `real`. Bytes might alias anything, so a loop straight from one array to the
 * other would not be vectorised. */
TL_INLINE void convert_batch(char *to, const char *from, tl_dtype to_dtype, tl_dtype from_dtype)
{
    real values[BATCH];
    if (from_dtype == REAL_DTYPE) {
        move_batch(values, (const real *)from);
        for (int i = 0; i < BATCH; i++)
            store_as(to, i, to_dtype, values[i]);
    } else {
        for (int i = 0; i < BATCH; i++)
            values[i] = load_as(from, i, from_dtype);
        move_batch((real *)to, values);
    }
}

TL_INLINE void convert_as(tl_row to, tl_row from, int64_t length, tl_dtype to_dtype,
                          tl_dtype from_dtype, bool is_dense)
{
    int64_t i = 0;
    for (; is_dense && i + BATCH <= length; i += BATCH)
        convert_batch(to.data + i * to.stride, from.data + i * from.stride, to_dtype, from_dtype);
    for (; i < length; i++)
        store_as(to.data + i * to.stride, 0, to_dtype,
                 load_as(from.data + i * from.stride, 0, from_dtype));
}

TL_INLINE real_bits load_integer(const char *from, int64_t i, tl_dtype dtype)
{
    switch (dtype) {
    case TL_BOOL: return (((const uint8_t *)from)[i] + 255) >> 8;
    case TL_U8: return ((const uint8_t *)from)[i];
    case TL_I16: return ((const int16_t *)from)[i];
    case TL_I32: return ((const int32_t *)from)[i];
    default: return ((const real_bits *)from)[i];
    }
}

TL_INLINE void store_integer(char *to, int64_t i, tl_dtype dtype, real_bits value)
{
    switch (dtype) {
    case TL_BOOL: ((uint8_t *)to)[i] = value != 0; break;
    case TL_U8: ((uint8_t *)to)[i] = (uint8_t)value; break;
    case TL_I16: ((int16_t *)to)[i] = (int16_t)value; break;
    default: ((real_bits *)to)[i] = value;
    }
}

/* Returns how many it converted: the whole batches. */
TL_INLINE int64_t convert_integers_as(tl_row to, tl_row from, int64_t length, tl_dtype to_dtype,
                                      tl_dtype from_dtype)
{
    int64_t done = 0;
    for (; done + BATCH <= length; done += BATCH) {
        real_bits values[BATCH];
        for (int i = 0; i < BATCH; i++)
            values[i] = load_integer(from.data + done * from.stride, i, from_dtype);
        for (int i = 0; i < BATCH; i++)
            store_integer(to.data + done * to.stride, i, to_dtype, values[i]);
    }
    return done;
}

/* Between dense rows, one of which is of INTEGER_DTYPE. */
static int64_t convert_integers(tl_row to, tl_row from, int64_t length)
{
    if (to.dtype == INTEGER_DTYPE) {
        switch (from.dtype) {
        case TL_BOOL: return convert_integers_as(to, from, length, INTEGER_DTYPE, TL_BOOL);
        case TL_U8: return convert_integers_as(to, from, length, INTEGER_DTYPE, TL_U8);
        case TL_I16: return convert_integers_as(to, from, length, INTEGER_DTYPE, TL_I16);
        case TL_I32: return convert_integers_as(to, from, length, INTEGER_DTYPE, TL_I32);
        default: return 0;
        }
    }
    switch (to.dtype) {
    case TL_BOOL: return convert_integers_as(to, from, length, TL_BOOL, INTEGER_DTYPE);
    case TL_U8: return convert_integers_as(to, from, length, TL_U8, INTEGER_DTYPE);
    case TL_I16: return convert_integers_as(to, from, length, TL_I16, INTEGER_DTYPE);
    default: return 0;
    }
}

static void convert_row(tl_row to, tl_row from, int64_t length, bool is_dense)
{
    if (is_dense && (to.dtype == INTEGER_DTYPE || from.dtype == INTEGER_DTYPE)) {
        int64_t done = convert_integers(to, from, length);
        tl_convert_row(tl_row_from(to, done), tl_row_from(from, done), length - done);
        return;
    }
    const tl_dtype other_real = TL_PRECISION == 32 ? TL_F64 : TL_F32;
    if (to.dtype == REAL_DTYPE && from.dtype == TL_BOOL)
        convert_as(to, from, length, REAL_DTYPE, TL_BOOL, is_dense);
    else if (to.dtype == REAL_DTYPE && from.dtype == TL_U8)
        convert_as(to, from, length, REAL_DTYPE, TL_U8, is_dense);
    else if (to.dtype == REAL_DTYPE && from.dtype == TL_U16)
        convert_as(to, from, length, REAL_DTYPE, TL_U16, is_dense);
    else if (to.dtype == REAL_DTYPE && from.dtype == other_real)
        convert_as(to, from, length, REAL_DTYPE, other_real, is_dense);
    else if (to.dtype == TL_BOOL && from.dtype == REAL_DTYPE)
        convert_as(to, from, length, TL_BOOL, REAL_DTYPE, is_dense);
    else
        tl_convert_row(to, from, length);
}

void TL_TUNED(tl_copy_plane)(tl_plane to, tl_plane from, int64_t length, int64_t rows)
{
    if (length < LANES && rows > length) {
        TL_TUNED(tl_copy_plane)(tl_transposed_plane(to), tl_transposed_plane(from), rows, length);
        return;
    }
    int64_t size = to.dtype == REAL_DTYPE ? SIZE : (int64_t)tl_dtype_size(to.dtype);
    if (to.dtype == from.dtype && size == SIZE) {
        move_plane(to, from, length, rows);
        return;
    }
    if (TL_TUNED(tl_copy_half_plane)(to, from, length, rows))
        return;
    bool is_dense = to.stride == size && from.stride == (int64_t)tl_dtype_size(from.dtype);
    for (int64_t row = 0; row < rows; row++)
        convert_row((tl_row){tl_plane_at(to, row, 0), to.stride, to.dtype},
                    (tl_row){tl_plane_at(from, row, 0), from.stride, from.dtype}, length, is_dense);
}

static void copy_tile(const void *context, const tl_strided_tile *tile)
{
    const tl_array *arrays = context;
    tl_plane to = {tile->data[0], tile->strides[0], tile->pitches[0], arrays[0].dtype};
    tl_plane from = {tile->data[1], tile->strides[1], tile->pitches[1], arrays[1].dtype};
    TL_TUNED(tl_copy_plane)(to, from, tile->length, tile->rows);
}

static tl_status copy(const tl_kernel_call *call)
{
    tl_array arrays[2] = {call->arrays[0], call->arrays[1]};
    _Alignas(double) char filler[sizeof(double)];
    if (arrays[1].numel == 1 && arrays[1].dtype != arrays[0].dtype) {
        tl_convert_row((tl_row){filler, 0, arrays[0].dtype},
                       (tl_row){arrays[1].data, 0, arrays[1].dtype}, 1);
        arrays[1].data = filler;
        arrays[1].dtype = arrays[0].dtype;
    }
    tl_iterator it;
    tl_iterator_init(&it, arrays, 2, TL_IN_MEMORY_ORDER);
    tl_for_tiles(&it, GRAIN / 2, tl_threads_for(it.total, GRAIN), copy_tile, arrays);
    return TL_OK;
}

void TL_TUNED(tl_install_copy)(tl_cpu_kernels *kernels)
{
    for (tl_dtype dtype = TL_BOOL; tl_is_dtype(dtype); dtype++)
        if (tl_moves_as_real(dtype))
            kernels->tuned[TL_KERNEL_COPY][dtype] = copy;
}
