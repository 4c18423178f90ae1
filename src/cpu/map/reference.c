/* Real functions are computed in double and rounded once, to serve as the reference for the tuned
 * ones. */
#include "cpu/reference.h"
#include "base/integers.h"
#include "cpu/support/rows.h"
#include "kernel/map_formulas.h"

enum { CHUNK = 128, MAX_INPUTS = 3 };

static void map_integers(const tl_kernel_call *call, const tl_row *rows, int inputs, int64_t count)
{
    int64_t values[MAX_INPUTS][CHUNK];
    for (int k = 0; k < inputs; k++)
        tl_load_integers(values[k], rows[k + 1], count);
    for (int64_t i = 0; i < count; i++)
        values[0][i] = tl_map_integers(call->params, values[0][i], inputs > 1 ? values[1][i] : 0,
                                       inputs > 2 ? values[2][i] : 0);
    tl_store_integers(rows[0], values[0], count);
}

static void map_reals(const tl_kernel_call *call, const tl_row *rows, int inputs, int64_t count)
{
    double values[MAX_INPUTS][CHUNK];
    for (int k = 0; k < inputs; k++)
        tl_load_reals(values[k], rows[k + 1], count);
    for (int64_t i = 0; i < count; i++) {
        double of[MAX_INPUTS] = {0};
        for (int k = 0; k < inputs; k++)
            of[k] = tl_narrowed(values[k][i], call->dtype);
        double result = tl_map_reals(call->params, call->dtype, of[0], of[1], of[2]);
        values[0][i] = tl_narrowed(result, call->dtype);
    }
    tl_store_reals(rows[0], values[0], count);
}

static tl_status map(const tl_kernel_call *call)
{
    int inputs = 1;
    while (inputs + 1 < call->array_count && call->arrays[inputs + 1].data)
        inputs++;
    tl_iterator it;
    tl_iterator_init(&it, call->arrays, inputs + 1, TL_IN_MEMORY_ORDER);
    for (tl_cursor row = tl_cursor_over(&it, 0, it.total); tl_cursor_next(&row);) {
        for (int64_t done = 0; done < row.length; done += CHUNK) {
            tl_row rows[MAX_INPUTS + 1];
            for (int k = 0; k <= inputs; k++)
                rows[k] = tl_row_from(tl_row_at(&row, call->arrays, k), done);
            int64_t count = tl_imin(CHUNK, row.length - done);
            if (call->dtype == TL_I64)
                map_integers(call, rows, inputs, count);
            else
                map_reals(call, rows, inputs, count);
        }
    }
    return TL_OK;
}

/* The reference for a gate's gradient is the products and the sum that it replaces. */
static tl_status decline(const tl_kernel_call *call)
{
    return TL_ERR_UNSUPPORTED;
}

void tl_install_reference_map(tl_kernel_table *table)
{
    table->kernels[TL_KERNEL_MAP] = map;
    table->kernels[TL_KERNEL_GATE_GRAD] = decline;
}
