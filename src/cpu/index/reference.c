#include "kernel/index.h"

#include "base/error.h"
#include "base/integers.h"
#include "cpu/reference.h"
#include "cpu/support/rows.h"

enum { CHUNK = 256 };

static char *element(const tl_cursor *row, int k, int64_t i)
{
    return row->data[k] + i * row->it->strides[0][k];
}

static tl_status refuse_index(int64_t index, const tl_offset_params *params)
{
    if (params->size == 0)
        return tl_fail(TL_ERR_INDEX,
                       "index %" PRId64 " is out of range for dimension %d, "
                       "which is empty",
                       index, params->dim);
    return tl_fail(TL_ERR_INDEX,
                   "index %" PRId64 " is out of range for dimension %d of size %" PRId64
                   ", which takes %" PRId64 " to %" PRId64,
                   index, params->dim, params->size, params->wraps ? -params->size : 0,
                   params->size - 1);
}

static tl_status add_offsets(const tl_kernel_call *call)
{
    const tl_offset_params *params = call->params;
    tl_dtype dtype = call->arrays[TL_ADD_OFFSETS_INDICES].dtype;
    int64_t lowest = params->wraps ? -params->size : 0;
    tl_iterator it;
    tl_iterator_init(&it, call->arrays, 2, TL_IN_ROW_MAJOR_ORDER);
    for (tl_cursor row = tl_cursor_over(&it, 0, it.total); tl_cursor_next(&row);) {
        for (int64_t i = 0; i < row.length; i++) {
            const char *from = element(&row, TL_ADD_OFFSETS_INDICES, i);
            int64_t index = dtype == TL_I64 ? *(const int64_t *)from : tl_load_integer(from, dtype);
            if (index < lowest || index >= params->size)
                return refuse_index(index, params);
            *(int64_t *)element(&row, TL_ADD_OFFSETS_OUT, i) +=
                (index < 0 ? index + params->size : index) * params->stride;
        }
    }
    return TL_OK;
}

static tl_status take(const tl_kernel_call *call)
{
    int64_t size = (int64_t)tl_dtype_size(call->dtype);
    tl_iterator it;
    tl_iterator_init(&it, call->arrays, TL_TAKE_ARRAYS, TL_IN_MEMORY_ORDER);
    for (tl_cursor row = tl_cursor_over(&it, 0, it.total); tl_cursor_next(&row);) {
        for (int64_t i = 0; i < row.length; i++) {
            int64_t offset = *(const int64_t *)element(&row, TL_TAKE_OFFSETS, i);
            memcpy(element(&row, TL_TAKE_OUT, i), element(&row, TL_TAKE_BASE, i) + offset * size,
                   (size_t)size);
        }
    }
    return TL_OK;
}

static void add_element(char *to, const char *from, tl_dtype dtype)
{
    if (tl_is_floating(dtype)) {
        tl_store_real(to, dtype, tl_load_real(to, dtype) + tl_load_real(from, dtype));
    } else {
        uint64_t old = (uint64_t)tl_load_integer(to, dtype);
        tl_store_integer(to, dtype, (int64_t)(old + (uint64_t)tl_load_integer(from, dtype)));
    }
}

static tl_status put(const tl_kernel_call *call)
{
    const tl_put_params *params = call->params;
    int64_t size = (int64_t)tl_dtype_size(call->dtype);
    tl_iterator it;
    tl_iterator_init(&it, call->arrays, TL_PUT_ARRAYS, TL_IN_ROW_MAJOR_ORDER);
    for (tl_cursor row = tl_cursor_over(&it, 0, it.total); tl_cursor_next(&row);) {
        for (int64_t i = 0; i < row.length; i++) {
            char *to = element(&row, TL_PUT_BASE, i) +
                       *(const int64_t *)element(&row, TL_PUT_OFFSETS, i) * size;
            if (params->accumulates)
                add_element(to, element(&row, TL_PUT_VALUES, i), call->dtype);
            else
                memmove(to, element(&row, TL_PUT_VALUES, i), (size_t)size);
        }
    }
    return TL_OK;
}

/* Moves `index` on by `distance` elements in row-major order, dividing only where it carries. */
static void advance(int64_t *index, const tl_array *array, int64_t distance)
{
    for (int d = array->ndim - 1; d >= 0; d--) {
        index[d] += distance;
        if (index[d] < array->shape[d])
            return;
        distance = index[d] / array->shape[d];
        index[d] %= array->shape[d];
    }
}

static tl_status nonzero(const tl_kernel_call *call)
{
    const tl_array *out = &call->arrays[0], *in = &call->arrays[1];
    int64_t *results = out->data, found = 0, position = 0, index[TL_MAX_DIMS] = {0};
    int64_t hits[CHUNK] = {0};
    tl_iterator it;
    tl_iterator_init(&it, in, 1, TL_IN_ROW_MAJOR_ORDER);
    for (tl_cursor row = tl_cursor_over(&it, 0, it.total); tl_cursor_next(&row);) {
        for (int64_t done = 0; done < row.length; done += CHUNK) {
            double values[CHUNK];
            int64_t hit_count = 0, count = tl_imin(CHUNK, row.length - done);
            tl_load_reals(values, tl_row_from(tl_row_at(&row, in, 0), done), count);
            for (int64_t i = 0; i < count; i++) { /* branchless, since a mask is unpredictable */
                hits[hit_count] = row.position + done + i;
                hit_count += values[i] != 0;
            }
            for (int64_t i = 0; i < hit_count && found < out->shape[0]; i++, found++) {
                advance(index, in, hits[i] - position);
                position = hits[i];
                for (int d = 0; d < in->ndim; d++)
                    results[found * out->strides[0] + d * out->strides[1]] = index[d];
            }
        }
    }
    return TL_OK;
}

void tl_install_reference_index(tl_kernel_table *table)
{
    table->kernels[TL_KERNEL_ADD_OFFSETS] = add_offsets;
    table->kernels[TL_KERNEL_TAKE] = take;
    table->kernels[TL_KERNEL_PUT] = put;
    table->kernels[TL_KERNEL_NONZERO] = nonzero;
}
