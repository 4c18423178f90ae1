#include "cpu/reduce/reduction.h"

void tl_split_reduction(const tl_kernel_call *call, tl_iterator *results, tl_iterator *terms)
{
    const tl_array *out = &call->arrays[0], *in = &call->arrays[1];
    int64_t reduced_shape[TL_MAX_DIMS];
    for (int d = 0; d < in->ndim; d++)
        reduced_shape[d] = out->shape[d] == 1 ? in->shape[d] : 1;
    tl_array kept[] = {[TL_REDUCED_IN] = *in, [TL_REDUCED_OUT] = *out}, reduced = *in;
    kept[TL_REDUCED_IN].shape = out->shape;
    reduced.shape = reduced_shape;
    tl_iterator_init(results, kept, 2, TL_IN_MEMORY_ORDER);
    tl_iterator_init(terms, &reduced, 1, TL_IN_MEMORY_ORDER);
}

/* The squares are summed in units of the largest term so far. No term is NaN. */
static double scaled_norm(const tl_iterator *terms)
{
    double unit = 0, total = 0;
    for (tl_cursor row = tl_cursor_over(terms, 0, terms->total); tl_cursor_next(&row);) {
        for (int64_t i = 0; i < row.length; i++) {
            double size = fabs(*(const double *)(row.data[0] + i * terms->strides[0][0]));
            if (size == 0)
                continue;
            if (size == INFINITY)
                return size;
            double ratio = size > unit ? unit / size : size / unit;
            total = size > unit ? 1 + total * ratio * ratio : total + ratio * ratio;
            unit = fmax(unit, size);
        }
    }
    return unit * sqrt(total);
}

void tl_recompute_norms(const tl_kernel_call *call)
{
    if (call->arrays[0].dtype != TL_F64 || call->arrays[1].dtype != TL_F64)
        return; /* a narrower dtype has no such terms, or no room for such a result */
    tl_iterator results, terms;
    tl_split_reduction(call, &results, &terms);
    const int64_t *strides = results.strides[0];
    for (tl_cursor row = tl_cursor_over(&results, 0, results.total); tl_cursor_next(&row);) {
        for (int64_t i = 0; i < row.length; i++) {
            double *norm = (double *)(row.data[TL_REDUCED_OUT] + i * strides[TL_REDUCED_OUT]);
            terms.data[0] = row.data[TL_REDUCED_IN] + i * strides[TL_REDUCED_IN];
            if (tl_norm_needs_rescaling(*norm))
                *norm = scaled_norm(&terms);
        }
    }
}
