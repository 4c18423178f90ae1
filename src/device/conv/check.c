#include "device/conv/check.h"

#include "base/error.h"
#include "cpu/kernels.h"
#include "tensor/iterator.h"

typedef struct {
    double largest; /* magnitude of a finite element */
    bool is_finite;
} value_range;

static value_range range_of(const tl_array *array)
{
    value_range found = {.is_finite = true};
    tl_iterator it;
    tl_iterator_init(&it, array, 1, TL_IN_MEMORY_ORDER);
    for (tl_cursor row = tl_cursor_over(&it, 0, it.total); tl_cursor_next(&row);) {
        for (int64_t i = 0; i < row.length; i++) {
            double size = fabs(tl_load_real(row.data[0] + i * it.strides[0][0], array->dtype));
            found.is_finite &= isfinite(size);
            if (isfinite(size))
                found.largest = fmax(found.largest, size);
        }
    }
    return found;
}

bool tl_is_conclusive(const tl_array *result)
{
    value_range found = range_of(result);
    return found.is_finite && found.largest > 0;
}

static tl_status report_mismatch(const char *who, const tl_kernel_call *call, int64_t position,
                                 double got, double expected)
{
    const tl_array *out = &call->arrays[TL_CONV_RESULT];
    int rank = ((const tl_conv *)call->params)->rank;
    int64_t index[2 + TL_CONV_AXES];
    for (int dim = out->ndim - 1, seen = rank + 1; dim >= 0; position /= out->shape[dim--])
        if (dim < 2 || dim >= out->ndim - rank)
            index[seen--] = position % out->shape[dim];
    return tl_fail(TL_ERR_BACKEND, "%s gave %.9g at %s, where %.9g is right, in %s", who, got,
                   tl_ints_string((tl_ints){index, 2 + rank}).text, expected,
                   tl_describe_conv(call).text);
}

static tl_status copy_magnitudes(tl_dense_array *copy, const tl_array *array, tl_dtype dtype)
{
    TL_TRY(tl_dense_like(copy, array, dtype));
    TL_TRY(tl_copy_array(&copy->array, array));
    float *floats = copy->array.data;
    double *doubles = copy->array.data;
    for (int64_t i = 0; i < array->numel; i++)
        if (dtype == TL_F32)
            floats[i] = fabsf(floats[i]);
        else
            doubles[i] = fabs(doubles[i]);
    return TL_OK;
}

tl_status tl_compute_conv_baseline(tl_conv_baseline *baseline, const tl_kernel_call *call,
                                   tl_kernel *trusted)
{
    *baseline = (tl_conv_baseline){0};
    TL_TRY(tl_dense_like(&baseline->values, &call->arrays[TL_CONV_RESULT], call->dtype));
    TL_TRY(tl_dense_like(&baseline->magnitudes, &call->arrays[TL_CONV_RESULT], call->dtype));
    tl_array arrays[TL_MAX_KERNEL_ARRAYS];
    tl_kernel_call again = *call;
    again.arrays = memcpy(arrays, call->arrays, (size_t)call->array_count * sizeof *arrays);
    arrays[TL_CONV_RESULT] = baseline->values.array;
    tl_status status = trusted(&again);

    tl_dense_array magnitudes[TL_MAX_KERNEL_ARRAYS] = {0};
    for (int i = TL_CONV_SOURCE; i < call->array_count && status == TL_OK; i++)
        if (arrays[i].data) {
            status = copy_magnitudes(&magnitudes[i], &arrays[i], call->dtype);
            arrays[i] = magnitudes[i].array;
        }
    arrays[TL_CONV_RESULT] = baseline->magnitudes.array;
    if (status == TL_OK)
        status = trusted(&again);
    for (int i = TL_CONV_SOURCE; i < call->array_count; i++)
        tl_buffer_release(&magnitudes[i].buffer);
    return status;
}

void tl_release_conv_baseline(tl_conv_baseline *baseline)
{
    tl_buffer_release(&baseline->values.buffer);
    tl_buffer_release(&baseline->magnitudes.buffer);
}

/* Whether a value within `limit` of `right` rounds to the infinity `got` in half precision. */
static bool overflows_to(double got, double right, double limit, tl_dtype dtype)
{
    tl_any_element rounded;
    tl_store_real(&rounded, dtype, right + copysign(limit, got));
    return tl_is_half(dtype) && tl_load_real(&rounded, dtype) == got;
}

tl_status tl_compare_conv(const char *who, const tl_kernel_call *call,
                          const tl_conv_baseline *baseline)
{
    value_range a = range_of(&call->arrays[TL_CONV_SOURCE]),
                b = range_of(&call->arrays[TL_CONV_FILTER]);
    /* A subnormal factor or product may count as zero. */
    double count = tl_conv_products(call->params) / (double)call->arrays[TL_CONV_RESULT].numel + 1;
    double min_normal = call->dtype == TL_F32 ? 0x1p-126 : 0x1p-1022;
    double flushed = count * (min_normal * a.largest + min_normal * b.largest + min_normal);
    /* Skipping the padding and multiplying by it are both right, and differ only for these. */
    bool may_gain_nan = !a.is_finite || !b.is_finite;

    tl_array arrays[] = {call->arrays[TL_CONV_RESULT], baseline->values.array,
                         baseline->magnitudes.array};
    tl_iterator it;
    tl_iterator_init(&it, arrays, 3, TL_IN_ROW_MAJOR_ORDER);
    for (tl_cursor row = tl_cursor_over(&it, 0, it.total); tl_cursor_next(&row);) {
        for (int64_t i = 0; i < row.length; i++) {
            double got = tl_load_real(row.data[0] + i * it.strides[0][0], arrays[0].dtype);
            double right = tl_load_real(row.data[1] + i * it.strides[0][1], call->dtype);
            double magnitude = tl_load_real(row.data[2] + i * it.strides[0][2], call->dtype);
            double limit = tl_conv_error_bound(call->dtype) * magnitude + flushed;
            limit += tl_rounding_error(arrays[0].dtype, fabs(right) + limit);
            bool agrees = !isfinite(right) ? !isfinite(got)
                          : isfinite(got)
                              ? fabs(got - right) <= limit
                              : may_gain_nan || overflows_to(got, right, limit, arrays[0].dtype);
            if (!agrees)
                return report_mismatch(who, call, row.position + i, got, right);
        }
    }
    return TL_OK;
}

tl_status tl_check_conv(const char *who, const tl_kernel_call *call)
{
    tl_conv_baseline baseline;
    tl_status status = tl_compute_conv_baseline(&baseline, call, tl_cpu_run_reference);
    if (status == TL_OK)
        status = tl_compare_conv(who, call, &baseline);
    tl_release_conv_baseline(&baseline);
    return status;
}
