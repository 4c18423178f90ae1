#include "cpu/reference.h"
#include "cpu/support/rows.h"
#include "kernel/elementwise.h"

static tl_status copy(const tl_kernel_call *call)
{
    const tl_array *arrays = call->arrays;
    tl_iterator it;
    tl_iterator_init(&it, arrays, 2, TL_IN_MEMORY_ORDER);
    for (tl_cursor row = tl_cursor_over(&it, 0, it.total); tl_cursor_next(&row);)
        tl_convert_row(tl_row_at(&row, arrays, 0), tl_row_at(&row, arrays, 1), row.length);
    return TL_OK;
}

static tl_status sequence(const tl_kernel_call *call)
{
    const tl_array *out = &call->arrays[TL_SEQUENCE_OUT], *start = &call->arrays[TL_SEQUENCE_START],
                   *step = &call->arrays[TL_SEQUENCE_STEP];
    int64_t stride = out->numel > 1 ? out->strides[0] * (int64_t)tl_dtype_size(out->dtype) : 0;
    char *first = out->data;
    if (call->dtype == TL_I64) {
        uint64_t from = (uint64_t)tl_load_integer(start->data, start->dtype);
        uint64_t by = (uint64_t)tl_load_integer(step->data, step->dtype);
        for (int64_t i = 0; i < out->numel; i++)
            tl_store_integer(first + i * stride, out->dtype, (int64_t)(from + (uint64_t)i * by));
    } else {
        double from = tl_load_real(start->data, start->dtype);
        double by = tl_load_real(step->data, step->dtype);
        for (int64_t i = 0; i < out->numel; i++)
            tl_store_real(first + i * stride, out->dtype, from + (double)i * by);
    }
    return TL_OK;
}

void tl_install_reference_copy(tl_kernel_table *table)
{
    table->kernels[TL_KERNEL_COPY] = copy;
    table->kernels[TL_KERNEL_SEQUENCE] = sequence;
}
