/* Writing results to `out=` tensors. */
#include <tallow/host.h>

#include "ops/common/operator.h"

static tl_status check_output(tl_tensor *out, tl_tensor *result)
{
    if (tl_would_record(TL_TENSORS(out, result)))
        return tl_fail(TL_ERR_AUTOGRAD,
                       "%s requires grad, but results written to out= have no gradient; assign the "
                       "result, or use no_grad()",
                       tl_requires_grad(out) ? "out" : "an argument");
    if (tl_kind_of(result->dtype) > tl_kind_of(out->dtype))
        return tl_fail(TL_ERR_DTYPE, "the result is %s, which cannot be written to an out of %s",
                       tl_dtype_name(result->dtype), tl_dtype_name(out->dtype));
    const tl_device *device;
    TL_TRY(tl_common_device(TL_TENSORS(out, result), &device));
    return tl_check_write(out, TL_NO_TENSORS);
}

static bool is_one_of(const char *name, const char *const *names, int count)
{
    for (int i = 0; name && i < count; i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

/* The strides that PyTorch gives an output which it resizes: mostly dense, in the result's order.
 */
static tl_layout output_layout(const char *name, const tl_tensor *result)
{
    static const char *const row_major[] = {"quantile", "nanquantile", "matrix_norm"};
    static const char *const with_gaps[] = {"lstsq"};
    tl_layout layout = result->layout;
    tl_order order = tl_row_major_order();
    if (is_one_of(name, row_major, TL_COUNT_OF(row_major)))
        tl_set_dense_strides(&layout, &order);
    else if (!is_one_of(name, with_gaps, TL_COUNT_OF(with_gaps)))
        tl_set_strides_like(&layout, &result->layout);
    return layout;
}

static tl_tensor *resized_for(const char *name, tl_tensor *out, const tl_tensor *result)
{
    tl_ints shape = tl_shape_of(result);
    if (tl_ints_equal(tl_shape_of(out), shape))
        return out;
    tl_layout layout = output_layout(name, result);
    int64_t extent = result->numel > 0;
    for (int dim = 0; extent && dim < layout.ndim; dim++)
        extent += (layout.shape[dim] - 1) * layout.strides[dim];
    return tl_as_strided_(tl_resize_(out, TL_INTS(extent), TL_CONTIGUOUS_FORMAT), shape,
                          (tl_ints){layout.strides, layout.ndim}, TL_NO_INT);
}

tl_status tl_write_results(const char *name, tl_tensors outs, tl_tensors results)
{
    TL_OPERATOR(name);
    if (!tl_list_present(outs) || !tl_list_present(results))
        return tl_failure();
    if (outs.count != results.count)
        return tl_fail(TL_ERR_TYPE, "got %d outputs for %d results", outs.count, results.count);
    for (int i = 0; i < outs.count; i++)
        TL_TRY(check_output(outs.items[i], results.items[i]));
    for (int i = 0; i < outs.count; i++) {
        tl_tensor *out = outs.items[i], *result = results.items[i];
        TL_TRY(tl_status_of(tl_copy_(resized_for(name, out, result), result, false)));
    }
    return TL_OK;
}
