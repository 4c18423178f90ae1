/* Histograms. */
#include "kernel/reduce.h"
#include "ops/common/creation.h"
#include "ops/common/elementwise.h"
#include "tensor/meta.h"

/* Reads the minimum and maximum of a non-empty tensor, as `dtype`. */
static tl_status read_range(tl_tensor *input, tl_dtype dtype, void *range)
{
    return tl_read(tl_stack(tl_aminmax(tl_detach(input), TL_NO_INT, false), 0), dtype, range, 2);
}

/* TL_NONE if the device has no kernel for it. */
static tl_tensor *count_in_one_pass(tl_tensor *input, int64_t bins, tl_histogram_params range)
{
    if (input->numel == 0)
        return TL_NONE;
    tl_tensor *counts = tl_new_on_device_of(input, TL_I64, TL_INTS(bins));
    tl_status status = tl_launch(TL_KERNEL_HISTOGRAM, tl_compute_dtype(input->dtype),
                                 TL_TENSORS(counts), TL_TENSORS(input), &range);
    return status == TL_ERR_UNSUPPORTED ? TL_NONE : tl_result_if_ok(status, counts);
}

tl_tensor *tl_bincount(tl_tensor *input, tl_tensor *weights, int64_t minlength)
{
    TL_OPERATOR("bincount");
    if (!TL_PRESENT(input) || !weights)
        return NULL;
    bool is_weighed = weights != TL_NONE;
    if (input->layout.ndim != 1 || minlength < 0 ||
        (is_weighed && !tl_ints_equal(tl_shape_of(weights), tl_shape_of(input))))
        return tl_fail_null(TL_ERR_SHAPE,
                            "got input %s, weights %s and minlength = %" PRId64
                            ", but needs a vector, as many weights if any, and minlength >= 0",
                            tl_shape_string(input).text,
                            is_weighed ? tl_shape_string(weights).text : "None", minlength);
    if (input->numel == 0)
        return TL_RESULT(tl_zeros_on_device_of(input, TL_I64, TL_INTS(minlength)));
    int64_t range[2];
    if (tl_check_kind(input, "input", TL_INTEGER) || read_range(input, TL_I64, range))
        return NULL;
    if (range[0] < 0 || range[1] == INT64_MAX)
        return tl_fail_null(TL_ERR_ARGUMENT,
                            "input runs from %" PRId64 " to %" PRId64
                            ", but must number bins, from 0",
                            range[0], range[1]);
    int64_t length = tl_imax(range[1] + 1, minlength);
    tl_tensor *counts =
        is_weighed ? TL_NONE : count_in_one_pass(input, length, (tl_histogram_params){0});
    if (counts != TL_NONE)
        return TL_RESULT(counts);
    tl_dtype dtype = !is_weighed ? TL_I64 : weights->dtype == TL_F32 ? TL_F32 : TL_F64;
    tl_tensor *terms = is_weighed ? tl_cast(weights, dtype)
                                  : tl_ones_like(input, &(tl_tensor_options){.dtype = dtype});
    tl_tensor *bins = tl_zeros_on_device_of(input, dtype, TL_INTS(length));
    return TL_RESULT(tl_scatter_add_(bins, 0, tl_cast(input, TL_I64), terms));
}

tl_tensor *tl_histc(tl_tensor *input, int64_t bins, double min, double max)
{
    TL_OPERATOR("histc");
    double range[2] = {min, max};
    if (!TL_PRESENT(input) || tl_check_kind(input, "input", TL_FLOATING) ||
        (min == max && input->numel && !tl_is_meta(input) && read_range(input, TL_F64, range)))
        return NULL;
    double margin = range[0] == range[1], low = range[0] - margin, high = range[1] + margin;
    if (bins < 1 || !isfinite(low) || !isfinite(high) || low > high)
        return tl_fail_null(
            TL_ERR_ARGUMENT,
            "got %" PRId64
            " bins from %g to %g, but needs at least one, over a finite range that rises",
            bins, low, high);
    tl_tensor *counts = count_in_one_pass(input, bins, (tl_histogram_params){low, high});
    if (counts != TL_NONE)
        return TL_RESULT(tl_cast(counts, input->dtype));
    tl_tensor *x = tl_widen(tl_flatten(tl_detach(input), 0, -1));
    tl_tensor *is_inside = tl_logical_and(tl_ge(x, tl_number(low)), tl_le(x, tl_number(high)));
    tl_tensor *places =
        tl_div(tl_mul(tl_sub(x, tl_number(low)), tl_integer(bins)), tl_number(high - low));
    tl_tensor *index = tl_clamp(tl_cast(places, TL_I64), tl_integer(0), tl_integer(bins - 1));
    counts = tl_scatter_add_(tl_zeros_on_device_of(input, TL_I64, TL_INTS(bins)), 0, index,
                             tl_cast(is_inside, TL_I64));
    return TL_RESULT(tl_cast(counts, input->dtype));
}
