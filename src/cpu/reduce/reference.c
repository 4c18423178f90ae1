/* Reductions and running sums, one result at a time, in double or int64. */
#include "cpu/reference.h"
#include "base/integers.h"
#include "cpu/reduce/reduction.h"
#include "cpu/support/rows.h"
#include "kernel/reduce_formulas.h"

enum { CHUNK = 256 };

static int64_t reduce_integers(tl_reduce_function function, const tl_iterator *it,
                               const tl_array *in)
{
    int64_t total = tl_empty_integer_total(function);
    for (tl_cursor row = tl_cursor_over(it, 0, it->total); tl_cursor_next(&row);) {
        for (int64_t done = 0; done < row.length; done += CHUNK) {
            int64_t values[CHUNK], count = tl_imin(CHUNK, row.length - done);
            tl_load_integers(values, tl_row_from(tl_row_at(&row, in, 0), done), count);
            for (int64_t i = 0; i < count; i++)
                total = tl_reduce_integer(function, total, values[i]);
        }
    }
    return total;
}

static double reduce_reals(tl_reduce_function function, const tl_iterator *it, const tl_array *in)
{
    double total = tl_empty_real_total(function);
    for (tl_cursor row = tl_cursor_over(it, 0, it->total); tl_cursor_next(&row);) {
        for (int64_t done = 0; done < row.length; done += CHUNK) {
            double values[CHUNK];
            int64_t count = tl_imin(CHUNK, row.length - done);
            tl_load_reals(values, tl_row_from(tl_row_at(&row, in, 0), done), count);
            for (int64_t i = 0; i < count; i++)
                total = tl_reduce_real(function, total, values[i]);
        }
    }
    return tl_reduced_result(function, total, it->total);
}

static tl_status reduce(const tl_kernel_call *call)
{
    tl_reduce_function function = ((const tl_reduce_params *)call->params)->function;
    const tl_array *out = &call->arrays[0], *in = &call->arrays[1];
    bool is_exact = call->dtype == TL_I64 && !tl_is_floating(in->dtype) &&
                    function != TL_REDUCE_MEAN && function != TL_REDUCE_NORM2;

    tl_iterator results, terms;
    tl_split_reduction(call, &results, &terms);
    const int64_t *strides = results.strides[0];
    for (tl_cursor row = tl_cursor_over(&results, 0, results.total); tl_cursor_next(&row);) {
        for (int64_t i = 0; i < row.length; i++) {
            char *result = row.data[TL_REDUCED_OUT] + i * strides[TL_REDUCED_OUT];
            terms.data[0] = row.data[TL_REDUCED_IN] + i * strides[TL_REDUCED_IN];
            if (is_exact)
                tl_store_integer(result, out->dtype, reduce_integers(function, &terms, in));
            else
                tl_store_real(result, out->dtype, reduce_reals(function, &terms, in));
        }
    }
    if (function == TL_REDUCE_NORM2)
        tl_recompute_norms(call);
    return TL_OK;
}

static void accumulate_integers(tl_row out, tl_row in, int64_t length)
{
    uint64_t total = 0;
    for (int64_t done = 0; done < length; done += CHUNK) {
        int64_t values[CHUNK], count = tl_imin(CHUNK, length - done);
        tl_load_integers(values, tl_row_from(in, done), count);
        for (int64_t i = 0; i < count; i++)
            values[i] = (int64_t)(total += (uint64_t)values[i]);
        tl_store_integers(tl_row_from(out, done), values, count);
    }
}

static void accumulate_reals(tl_row out, tl_row in, int64_t length)
{
    double total = 0;
    for (int64_t done = 0; done < length; done += CHUNK) {
        double values[CHUNK];
        int64_t count = tl_imin(CHUNK, length - done);
        tl_load_reals(values, tl_row_from(in, done), count);
        for (int64_t i = 0; i < count; i++)
            values[i] = total += values[i];
        tl_store_reals(tl_row_from(out, done), values, count);
    }
}

static tl_status cumsum(const tl_kernel_call *call)
{
    tl_lines lines;
    tl_lines_init(&lines, call->arrays, 2, ((const tl_along_params *)call->params)->dim);
    for (tl_cursor row = tl_cursor_over(&lines.starts, 0, lines.starts.total);
         tl_cursor_next(&row);)
        for (int64_t i = 0; i < row.length; i++)
            (call->dtype == TL_I64 ? accumulate_integers : accumulate_reals)(
                tl_line_at(&lines, &row, i, 0), tl_line_at(&lines, &row, i, 1), lines.length);
    return TL_OK;
}

void tl_install_reference_reduce(tl_kernel_table *table)
{
    table->kernels[TL_KERNEL_REDUCE] = reduce;
    table->kernels[TL_KERNEL_CUMSUM] = cumsum;
}
