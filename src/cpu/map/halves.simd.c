#include "cpu/map/halves.h"

#include "base/parallel.h"
#include "cpu/simd/half.h"
#include "kernel/elementwise.h"
#include "tensor/iterator.h"

enum { ARRAYS = TL_MAP_Y + 1, LONG_ROW = 4 * LANES, GRAIN = 1 << 15 };

typedef struct {
    tl_iterator it;
    tl_map_function function;
    tl_dtype dtype;
} job;

TL_INLINE vec result_of(tl_map_function function, vec x, vec y)
{
    return function == TL_MAP_ADD ? x + y : function == TL_MAP_SUB ? x - y : x * y;
}

TL_INLINE void map_row(const tl_cursor *row, tl_map_function function, tl_dtype dtype)
{
    uint16_t *out = (uint16_t *)row->data[TL_MAP_OUT];
    const uint16_t *x = (uint16_t *)row->data[TL_MAP_X], *y = (uint16_t *)row->data[TL_MAP_Y];
    const int64_t whole = row->length & -LANES, rest = row->length - whole;
    for (int64_t i = 0; i < whole; i += LANES)
        vec_store_as(out + i,
                     result_of(function, vec_load_as(x + i, dtype), vec_load_as(y + i, dtype)),
                     dtype);
    if (rest)
        vec_store_first_as(out + whole,
                           result_of(function, vec_load_first_as(x + whole, rest, dtype),
                                     vec_load_first_as(y + whole, rest, dtype)),
                           rest, dtype);
}

TL_INLINE void map_row_as(const tl_cursor *row, tl_map_function function, tl_dtype dtype)
{
    if (function == TL_MAP_ADD)
        map_row(row, TL_MAP_ADD, dtype);
    else if (function == TL_MAP_SUB)
        map_row(row, TL_MAP_SUB, dtype);
    else
        map_row(row, TL_MAP_MUL, dtype);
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
    for (int k = 0; k < ARRAYS; k++)
        if (j.it.shape[0] < LONG_ROW || j.it.strides[0][k] != sizeof(uint16_t))
            return false;
    tl_parallel_for(tl_threads_for(j.it.total, GRAIN), j.it.total, map_range, &j);
    return true;
}
