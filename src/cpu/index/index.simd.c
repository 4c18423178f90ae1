/* Gather (TAKE) and scatter (PUT). A row whose elements share one offset, as when selecting samples
 * of a batch, is copied whole. PUT runs on one thread, since indices may repeat. */
#include "kernel/index.h"

#include "base/parallel.h"
#include "cpu/copy/copy.h"
#include "cpu/install.h"
#include "cpu/simd/strided.h"
#include "tensor/iterator.h"

enum { SIZE = sizeof(real), GRAIN = 1 << 14 };

typedef struct {
    tl_iterator it;
    tl_dtype dtype;
} job;

TL_INLINE int64_t offset_at(const char *offsets, int64_t stride, int64_t i)
{
    return *(const int64_t *)(offsets + i * stride);
}

TL_INLINE void take_scalars(const tl_cursor *row, int64_t size)
{
    char *out = row->data[TL_TAKE_OUT];
    const char *base = row->data[TL_TAKE_BASE], *offsets = row->data[TL_TAKE_OFFSETS];
    const int64_t *strides = row->it->strides[0], length = row->length;
    const int64_t out_stride = strides[TL_TAKE_OUT], base_stride = strides[TL_TAKE_BASE],
                  offset_stride = strides[TL_TAKE_OFFSETS];
    for (int64_t i = 0; i < length; i++)
        memcpy(out + i * out_stride,
               base + i * base_stride + offset_at(offsets, offset_stride, i) * size, (size_t)size);
}

static void take_range(void *context, int64_t begin, int64_t end, int thread)
{
    const job *j = context;
    const int64_t *strides = j->it.strides[0], size = (int64_t)tl_dtype_size(j->dtype);
    for (tl_cursor row = tl_cursor_over(&j->it, begin, end); tl_cursor_next(&row);) {
        if (strides[TL_TAKE_OFFSETS] == 0) {
            tl_plane from = {row.data[TL_TAKE_BASE] +
                                 offset_at(row.data[TL_TAKE_OFFSETS], 0, 0) * size,
                             strides[TL_TAKE_BASE], 0, j->dtype};
            TL_TUNED(tl_copy_plane)
            ((tl_plane){row.data[TL_TAKE_OUT], strides[TL_TAKE_OUT], 0, j->dtype}, from, row.length,
             1);
        } else if (size == SIZE) {
            take_scalars(&row, SIZE);
        } else if (size == 1) {
            take_scalars(&row, 1);
        } else {
            take_scalars(&row, size);
        }
    }
}

static tl_status take(const tl_kernel_call *call)
{
    job j = {.dtype = call->dtype};
    tl_iterator_init(&j.it, call->arrays, TL_TAKE_ARRAYS, TL_IN_MEMORY_ORDER);
    tl_parallel_for(tl_threads_for(j.it.total, GRAIN), j.it.total, take_range, &j);
    return TL_OK;
}

typedef enum { REPLACE, ADD_REALS, ADD_INTEGERS } put_mode;

TL_INLINE void put_row(const tl_cursor *row, put_mode mode)
{
    char *base = row->data[TL_PUT_BASE];
    const char *values = row->data[TL_PUT_VALUES], *offsets = row->data[TL_PUT_OFFSETS];
    const int64_t *strides = row->it->strides[0], length = row->length;
    const int64_t base_stride = strides[TL_PUT_BASE], value_stride = strides[TL_PUT_VALUES],
                  offset_stride = strides[TL_PUT_OFFSETS];
    int64_t i = 0;
    if (offset_stride == 0 && base_stride == SIZE && value_stride == SIZE) {
        real *to = (real *)base + offset_at(offsets, 0, 0);
        for (; i + LANES <= length; i += LANES) {
            vec value = vec_load((const real *)values + i), old = vec_load(to + i);
            vec_store(to + i, mode == REPLACE     ? value
                              : mode == ADD_REALS ? old + value
                                                  : (vec)((uvec)old + (uvec)value));
        }
    }
    for (; i < length; i++) {
        char *to = base + i * base_stride + offset_at(offsets, offset_stride, i) * SIZE;
        const char *value = values + i * value_stride;
        if (mode == REPLACE)
            memmove(to, value, SIZE);
        else if (mode == ADD_REALS)
            *(real *)to += *(const real *)value;
        else
            *(real_pattern *)to += *(const real_pattern *)value;
    }
}

static tl_status put(const tl_kernel_call *call)
{
    const tl_put_params *params = call->params;
    tl_iterator it;
    tl_iterator_init(&it, call->arrays, TL_PUT_ARRAYS, TL_IN_ROW_MAJOR_ORDER);
    for (tl_cursor row = tl_cursor_over(&it, 0, it.total); tl_cursor_next(&row);) {
        if (!params->accumulates)
            put_row(&row, REPLACE);
        else if (call->dtype == REAL_DTYPE)
            put_row(&row, ADD_REALS);
        else
            put_row(&row, ADD_INTEGERS);
    }
    return TL_OK;
}

/* For int64 indices in long rows. The reference kernel words an error. */
static tl_status add_offsets(const tl_kernel_call *call)
{
    const tl_offset_params params = *(const tl_offset_params *)call->params;
    tl_iterator it;
    tl_iterator_init(&it, call->arrays, 2, TL_IN_MEMORY_ORDER);
    if (call->arrays[TL_ADD_OFFSETS_INDICES].dtype != TL_I64 || it.shape[0] < 2 * LANES ||
        it.strides[0][TL_ADD_OFFSETS_OUT] != SIZE || it.strides[0][TL_ADD_OFFSETS_INDICES] != SIZE)
        return tl_cpu_run_reference(call);
    const real_pattern size = (real_pattern)params.size, wrap = params.wraps ? size : 0;
    ivec is_bad = {0};
    for (tl_cursor row = tl_cursor_over(&it, 0, it.total); tl_cursor_next(&row);) {
        char *offsets = row.data[TL_ADD_OFFSETS_OUT], *indices = row.data[TL_ADD_OFFSETS_INDICES];
        for (int64_t i = 0, length = row.length; i < length; i += LANES) {
            uvec index = (uvec)vec_load_strided(indices + i * SIZE, SIZE, length - i, 0);
            index += (uvec)((ivec)index < 0) & wrap;
            is_bad |= index >= size;
            uvec sum = (uvec)vec_load_strided(offsets + i * SIZE, SIZE, length - i, 0) +
                       (index & (uvec)(index < size)) * (real_pattern)params.stride;
            vec_store_strided(offsets + i * SIZE, SIZE, length - i, (vec)sum);
        }
    }
    return vec_any(is_bad) ? tl_cpu_run_reference(call) : TL_OK;
}

void TL_TUNED(tl_install_index)(tl_cpu_kernels *kernels)
{
    for (tl_dtype dtype = TL_BOOL; tl_is_dtype(dtype); dtype++)
        if (tl_moves_as_real(dtype))
            kernels->tuned[TL_KERNEL_TAKE][dtype] = take;
    kernels->tuned[TL_KERNEL_PUT][REAL_DTYPE] = kernels->tuned[TL_KERNEL_PUT][INTEGER_DTYPE] = put;
    if (TL_PRECISION == 64)
        kernels->tuned[TL_KERNEL_ADD_OFFSETS][TL_I64] = add_offsets;
}
