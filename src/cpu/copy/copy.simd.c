/* Copies, fills and conversions. Any dtype as wide as `real` is copied in vectors of `real`. */
#include "cpu/copy/copy.h"

#include "base/integers.h"
#include "base/parallel.h"
#include "cpu/copy/convert.h"
#include "cpu/copy/halves.h"
#include "cpu/copy/shuffle.h"
#include "cpu/install.h"
#include "cpu/support/rows.h"
#include "cpu/support/tiles.h"
#include "tensor/element.h"

enum {
    SIZE = sizeof(real),
    GRAIN = 1 << 15,
    LONG_ROW = 1024, /* from here on the C library copies and clears faster */
};

#if LANES == 2
#define LANES_REVERSED 1, 0
#elif LANES == 4
#define LANES_REVERSED 3, 2, 1, 0
#elif LANES == 8
#define LANES_REVERSED 7, 6, 5, 4, 3, 2, 1, 0
#else
#define LANES_REVERSED 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0
#endif

/* The four that move rows need rows of at least one vector. The last vector overlaps the one before
 * it. */
static void fill_rows(tl_plane to, tl_plane from, int64_t length, int64_t rows)
{
    for (int64_t row = 0; row < rows; row++) {
        vec value = vec_splat_bits(tl_plane_at(from, row, 0));
        real *out = (real *)tl_plane_at(to, row, 0);
        if (length >= LONG_ROW && ((ivec)value)[0] == 0) {
            memset(out, 0, (size_t)length * SIZE);
            continue;
        }
#pragma GCC unroll 4
        for (int64_t i = 0; i < length - LANES; i += LANES)
            vec_store(out + i, value);
        vec_store(out + length - LANES, value);
    }
}

/* The hardware prefetcher follows short rows badly. The address may be past the array. */
TL_INLINE void prefetch_at(const void *element, int64_t distance)
{
    __builtin_prefetch((const void *)((uintptr_t)element + (uintptr_t)distance), 0,
                       2); // NOLINT(performance-no-int-to-ptr)
}

static int64_t rows_ahead(int64_t length, int64_t rows)
{
    return rows > 1 ? 1 + (uint32_t)LONG_ROW / (uint32_t)tl_imin(length, LONG_ROW) : 0;
}

static void move_rows(tl_plane to, tl_plane from, int64_t length, int64_t rows)
{
    const int64_t ahead = rows_ahead(length, rows);
    for (int64_t row = 0; row < rows; row++) {
        real *out = (real *)tl_plane_at(to, row, 0);
        const real *in = (const real *)tl_plane_at(from, row, 0);
        if (length >= LONG_ROW) {
            memmove(out, in, (size_t)length * SIZE);
            continue;
        }
        for (int64_t next = 0; next < length; next += LANES) {
            int64_t i = tl_imin(next, length - LANES);
            prefetch_at(in + i, ahead * from.pitch);
            prefetch_at(out + i, ahead * to.pitch);
            vec_store(out + i, vec_load(in + i));
        }
    }
}

static void reverse_rows(tl_plane to, tl_plane from, int64_t length, int64_t rows)
{
    const int64_t ahead = rows_ahead(length, rows);
    for (int64_t row = 0; row < rows; row++) {
        real *out = (real *)tl_plane_at(to, row, 0);
        const real *in = (const real *)tl_plane_at(from, row, LANES - 1);
        for (int64_t next = 0; next < length; next += LANES) {
            int64_t i = tl_imin(next, length - LANES);
            prefetch_at(in - i, ahead * from.pitch);
            prefetch_at(out + i, ahead * to.pitch);
            vec value = vec_load(in - i);
            vec_store(out + i, VEC_SHUFFLE(value, value, LANES_REVERSED));
        }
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
    else if (is_wide && from.stride == -SIZE)
        reverse_rows(to, from, length, rows);
    else if (is_wide && from.pitch == SIZE && rows >= LANES)
        transpose_rows(to, from, length, rows);
    else if (to.pitch == SIZE && from.stride == SIZE && length >= LANES && rows >= LANES)
        transpose_rows(tl_transposed_plane(to), tl_transposed_plane(from), rows, length);
    else
        move_scalars(to, from, length, rows);
}

void TL_TUNED(tl_copy_plane)(tl_plane to, tl_plane from, int64_t length, int64_t rows)
{
    if (to.pitch == length * to.stride && from.pitch == length * from.stride) {
        length *= rows;
        rows = 1;
    }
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
    for (int64_t row = 0; row < rows; row++) {
        tl_row out = {tl_plane_at(to, row, 0), to.stride, to.dtype};
        tl_row in = {tl_plane_at(from, row, 0), from.stride, from.dtype};
        TL_TUNED(tl_convert_vectors)(out, in, length);
    }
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
    int64_t size = (int64_t)tl_dtype_size(arrays[0].dtype);
    bool fills_vectors = size == SIZE && tl_iabs(it.strides[0][1]) == SIZE && it.shape[0] >= LANES;
    if (fills_vectors || arrays[0].dtype != arrays[1].dtype ||
        !TL_TUNED(tl_copy_by_shuffles)(&it, size))
        tl_for_tiles(&it, GRAIN / 2, tl_threads_for(tl_tiled_work(&it), GRAIN), copy_tile, arrays);
    return TL_OK;
}

void TL_TUNED(tl_install_copy)(tl_cpu_kernels *kernels)
{
    for (tl_dtype dtype = TL_BOOL; tl_is_dtype(dtype); dtype++)
        if (tl_moves_as_real(dtype))
            kernels->tuned[TL_KERNEL_COPY][dtype] = copy;
}
