#include "kernel/softmax.h"

#include "cpu/reference.h"
#include "cpu/support/rows.h"

typedef void line_function(const tl_row *line, int64_t length, bool is_log);

static void softmax_line(const tl_row *line, int64_t length, bool is_log)
{
    tl_row out = line[TL_SOFTMAX_Y], in = line[TL_SOFTMAX_X];
    double maximum = -(double)INFINITY, total = 0;
    for (int64_t i = 0; i < length; i++)
        maximum = fmax(maximum, tl_row_get(in, i));
    for (int64_t i = 0; i < length; i++)
        total += exp(TL_MINUS_MAX(tl_row_get(in, i), maximum));
    for (int64_t i = 0; i < length; i++) {
        double shifted = TL_MINUS_MAX(tl_row_get(in, i), maximum);
        tl_row_set(out, i, is_log ? shifted - log(total) : exp(shifted) / total);
    }
}

static void softmax_grad_line(const tl_row *line, int64_t length, bool is_log)
{
    tl_row result = line[TL_SOFTMAX_GRAD_DX], grad = line[TL_SOFTMAX_GRAD_DY],
           output = line[TL_SOFTMAX_GRAD_Y];
    double total = 0;
    for (int64_t i = 0; i < length; i++)
        total += tl_row_get(grad, i) * (is_log ? 1 : tl_row_get(output, i));
    for (int64_t i = 0; i < length; i++) {
        double g = tl_row_get(grad, i), y = tl_row_get(output, i);
        tl_row_set(result, i, is_log ? g - exp(y) * total : y * (g - total));
    }
}

static tl_status for_each_line(const tl_kernel_call *call, line_function *function)
{
    const tl_softmax_params *params = call->params;
    tl_lines lines;
    tl_lines_init(&lines, call->arrays, call->array_count, params->dim);
    for (tl_cursor row = tl_cursor_over(&lines.starts, 0, lines.starts.total);
         tl_cursor_next(&row);) {
        for (int64_t i = 0; i < row.length; i++) {
            tl_row line[TL_MAX_OPERANDS];
            for (int k = 0; k < call->array_count; k++)
                line[k] = tl_line_at(&lines, &row, i, k);
            function(line, lines.length, params->is_log);
        }
    }
    return TL_OK;
}

static tl_status softmax(const tl_kernel_call *call)
{
    return for_each_line(call, softmax_line);
}

static tl_status softmax_grad(const tl_kernel_call *call)
{
    return for_each_line(call, softmax_grad_line);
}

void tl_install_reference_softmax(tl_kernel_table *table)
{
    table->kernels[TL_KERNEL_SOFTMAX] = softmax;
    table->kernels[TL_KERNEL_SOFTMAX_GRAD] = softmax_grad;
}
