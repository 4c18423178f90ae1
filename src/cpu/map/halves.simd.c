#include "cpu/map/halves.h"

#include "base/integers.h"
#include "base/parallel.h"
#include "cpu/simd/half.h"
#include "kernel/elementwise.h"
#include "tensor/iterator.h"

enum { ARRAYS = TL_MAP_Y + 1, LONG_ROW = 2 * LANES, GRAIN = 1 << 15 };

typedef struct {
    tl_iterator it;
    tl_map_function function;
    tl_dtype dtype;
} job;

TL_INLINE vec result_of(tl_map_function function, vec x, vec y)
{
    return function == TL_MAP_ADD ? x + y : function == TL_MAP_SUB ? x - y : x * y;
}

/* The last vector overlaps the one before. It is computed first, since the output may be an input.
 * If `is_scalar`, y is one element for the whole row. */
TL_INLINE void map_row(const tl_cursor *row, tl_map_function function, bool is_scalar,
                       tl_dtype dtype)
{
    uint16_t *out = (uint16_t *)row->data[TL_MAP_OUT];
    const uint16_t *x = (uint16_t *)row->data[TL_MAP_X], *y = (uint16_t *)row->data[TL_MAP_Y];
    const int64_t count = tl_imin(row->length, LANES), last = row->length - count;
    const vec last_y =
        is_scalar ? vec_splat(real_load_as(y, dtype)) : vec_load_first_as(y + last, count, dtype);
    const vec ending = result_of(function, vec_load_first_as(x + last, count, dtype), last_y);
    for (int64_t i = 0; i < last; i += LANES)
        vec_store_as(out + i,
                     result_of(function, vec_load_as(x + i, dtype),
                               is_scalar ? last_y : vec_load_as(y + i, dtype)),
                     dtype);
    if (count == LANES)
        vec_store_as(out + last, ending, dtype);
    else
        vec_store_first_as(out, ending, count, dtype);
}

TL_INLINE void map_row_by(const tl_cursor *row, tl_map_function function, tl_dtype dtype)
{
    if (row->it->strides[0][TL_MAP_Y] == 0)
        map_row(row, function, true, dtype);
    else
        map_row(row, function, false, dtype);
}

TL_INLINE void map_row_as(const tl_cursor *row, tl_map_function function, tl_dtype dtype)
{
    if (function == TL_MAP_ADD)
        map_row_by(row, TL_MAP_ADD, dtype);
    else if (function == TL_MAP_SUB)
        map_row_by(row, TL_MAP_SUB, dtype);
    else
        map_row_by(row, TL_MAP_MUL, dtype);
}

static void map_range(void *context, int64_t begin, int64_t end, int thread)
{
    const job *j = context;
    for (tl_cursor row = tl_cursor_over(&j->it, begin, end); tl_cursor_next(&row);) {
        if (j->dtype == TL_BF16)
            map_row_as(&row, j->function, TL_BF16);
        else
            map_row_as(&row, j->function, TL_F16);
    }
}

bool TL_TUNED(tl_map_halves)(const tl_kernel_call *call)
{
    job j = {.function = ((const tl_map_params *)call->params)->function,
             .dtype = call->arrays[TL_MAP_OUT].dtype};
    if (TL_PRECISION != 32 ||
        (j.function != TL_MAP_ADD && j.function != TL_MAP_SUB && j.function != TL_MAP_MUL) ||
        call->arrays[TL_MAP_X].dtype != j.dtype || call->arrays[TL_MAP_Y].dtype != j.dtype)
        return false;
    tl_iterator_init(&j.it, call->arrays, ARRAYS, TL_IN_MEMORY_ORDER);
    int64_t *strides = j.it.strides[0], size = sizeof(uint16_t);
    if (j.function != TL_MAP_SUB && strides[TL_MAP_X] == 0) {
        const tl_array *a = call->arrays, swapped[] = {a[TL_MAP_OUT], a[TL_MAP_Y], a[TL_MAP_X]};
        tl_iterator_init(&j.it, swapped, ARRAYS, TL_IN_MEMORY_ORDER);
    }
    if (j.it.shape[0] < LONG_ROW || strides[TL_MAP_OUT] != size || strides[TL_MAP_X] != size ||
        (strides[TL_MAP_Y] != size && strides[TL_MAP_Y] != 0))
        return false;
    tl_parallel_for(tl_threads_for(j.it.total, GRAIN), j.it.total, map_range, &j);
    return true;
}
