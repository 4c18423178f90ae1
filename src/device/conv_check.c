#include "device/conv_check.h"

#include "base/error.h"
#include "cpu/kernels.h"
#include "device/adapter.h"
#include "tensor/iterator.h"

typedef struct {
    double largest, mean; /* magnitudes of the finite elements */
    bool is_finite;
} survey;

static survey survey_of(const tl_array *array)
{
    survey found = {.is_finite = true};
    tl_iterator it;
    tl_iterator_init(&it, array, 1, TL_IN_MEMORY_ORDER);
    for (tl_cursor row = tl_cursor_over(&it, 0, it.total); tl_cursor_next(&row);) {
        for (int64_t i = 0; i < row.length; i++) {
            double size = fabs(tl_load_real(row.data[0] + i * it.strides[0][0], array->dtype));
            found.is_finite &= isfinite(size);
            if (isfinite(size)) {
                found.largest = fmax(found.largest, size);
                found.mean += size / (double)array->numel;
            }
        }
    }
    return found;
}

bool tl_is_telling(const tl_array *result)
{
    survey found = survey_of(result);
    return found.is_finite && found.largest > 0;
}

static tl_status accuse(const char *who, const tl_kernel_call *call, int64_t position, double got,
                        double expected)
{
    const tl_array *out = &call->arrays[0];
    int rank = ((const tl_conv *)call->params)->rank;
    int64_t index[2 + TL_CONV_AXES];
    for (int dim = out->ndim - 1, seen = rank + 1; dim >= 0; position /= out->shape[dim--])
        if (dim < 2 || dim >= out->ndim - rank)
            index[seen--] = position % out->shape[dim];
    return tl_fail(TL_ERR_BACKEND, "%s gave %.9g at %s, where %.9g is right, in %s", who, got,
                   tl_ints_phrase((tl_ints){index, 2 + rank}).text, expected,
                   tl_describe_conv(call).text);
}

tl_status tl_compare_conv(const char *who, const tl_kernel_call *call, const tl_array *expected)
{
    /* Rounding scales with the terms of a sum, even where they cancel. */
    survey a = survey_of(&call->arrays[1]), b = survey_of(&call->arrays[2]);
    double terms = tl_conv_products(call->params) / (double)expected->numel;
    double scale = survey_of(expected).largest + a.mean * b.mean * sqrt(terms);
    double limit = call->dtype == TL_F32 ? 1e-3 * scale + 0x1p-126 : 1e-9 * scale + 0x1p-1022;
    /* Skipping the padding and multiplying by it are both right, and differ only for these. */
    bool may_gain_nan = !a.is_finite || !b.is_finite;

    tl_iterator it;
    tl_iterator_init(&it, (tl_array[]){call->arrays[0], *expected}, 2, TL_IN_ROW_MAJOR_ORDER);
    for (tl_cursor row = tl_cursor_over(&it, 0, it.total); tl_cursor_next(&row);) {
        for (int64_t i = 0; i < row.length; i++) {
            double got = tl_load_real(row.data[0] + i * it.strides[0][0], call->dtype);
            double right = tl_load_real(row.data[1] + i * it.strides[0][1], call->dtype);
            bool agrees = !isfinite(right) ? !isfinite(got)
                          : isfinite(got)  ? fabs(got - right) <= limit
                                           : may_gain_nan;
            if (!agrees)
                return accuse(who, call, row.position + i, got, right);
        }
    }
    return TL_OK;
}

tl_status tl_check_conv(const char *who, const tl_kernel_call *call)
{
    tl_dense_array expected;
    TL_TRY(tl_dense_like(&expected, &call->arrays[0]));
    tl_array arrays[TL_MAX_KERNEL_ARRAYS];
    tl_kernel_call plain = *call;
    plain.arrays = memcpy(arrays, call->arrays, (size_t)call->array_count * sizeof *arrays);
    arrays[0] = expected.array;
    tl_status status = tl_cpu_run_reference(&plain);
    if (status == TL_OK)
        status = tl_compare_conv(who, call, &expected.array);
    tl_buffer_release(&expected.buffer);
    return status;
}
