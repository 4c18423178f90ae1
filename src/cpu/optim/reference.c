#include "cpu/reference.h"
#include "base/integers.h"
#include "cpu/support/rows.h"
#include "kernel/optim_formulas.h"

static void step_element(const tl_kernel_call *call, const tl_row *rows, int64_t i)
{
    double values[TL_MAX_OPERANDS] = {0};
    for (int k = 0; k < call->array_count; k++)
        if (rows[k].data)
            values[k] = tl_row_get(rows[k], i);
    if (call->id == TL_KERNEL_SGD_STEP)
        tl_sgd_element(call->params, call->arrays[TL_SGD_VELOCITY].data, values);
    else
        tl_adam_element(call->params, call->arrays[TL_ADAM_MAX_SQUARE].data, values);
    for (int k = 0; k < call->output_count; k++)
        if (rows[k].data)
            tl_row_set(rows[k], i, values[k]);
}

static void step_parameter(const tl_kernel_call *call)
{
    tl_iterator it;
    tl_iterator_init(&it, call->arrays, call->array_count, TL_IN_MEMORY_ORDER);
    for (tl_cursor row = tl_cursor_over(&it, 0, it.total); tl_cursor_next(&row);) {
        tl_row rows[TL_MAX_OPERANDS];
        for (int k = 0; k < call->array_count; k++)
            rows[k] = tl_row_at(&row, call->arrays, k);
        for (int64_t i = 0; i < row.length; i++)
            step_element(call, rows, i);
    }
}

static void unscale_gradient(const tl_kernel_call *call)
{
    const tl_array *arrays = call->arrays;
    double factor = *(const float *)arrays[TL_UNSCALE_FACTOR].data;
    tl_iterator it;
    tl_iterator_init(&it, arrays, 1, TL_IN_MEMORY_ORDER);
    for (tl_cursor row = tl_cursor_over(&it, 0, it.total); tl_cursor_next(&row);) {
        tl_row gradient = tl_row_at(&row, arrays, TL_UNSCALE_GRADIENT);
        for (int64_t i = 0; i < row.length; i++) {
            double product = tl_row_get(gradient, i) * factor;
            tl_row_set(gradient, i, product);
            if (!isfinite(call->dtype == TL_F32 ? (float)product : product))
                *(float *)arrays[TL_UNSCALE_FLAG].data = 1;
        }
    }
}

static tl_status step(const tl_kernel_call *call)
{
    for (int i = 0; i < tl_imax(call->batch_size, 1); i++) {
        tl_kernel_call item = tl_batch_item(call, i);
        (call->id == TL_KERNEL_UNSCALE ? unscale_gradient : step_parameter)(&item);
    }
    return TL_OK;
}

void tl_install_reference_optim(tl_kernel_table *table)
{
    table->kernels[TL_KERNEL_SGD_STEP] = step;
    table->kernels[TL_KERNEL_ADAM_STEP] = step;
    table->kernels[TL_KERNEL_UNSCALE] = step;
}
