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

/* An output of another shape takes the result's, and its strides. */
static tl_tensor *resized_for(tl_tensor *out, const tl_tensor *result)
{
    tl_ints shape = tl_shape_of(result);
    if (tl_ints_equal(tl_shape_of(out), shape))
        return out;
    tl_layout layout = result->layout;
    tl_set_strides_like(&layout, &result->layout);
    return tl_as_strided_(tl_resize_(out, shape, TL_CONTIGUOUS_FORMAT), shape,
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
        TL_TRY(tl_status_of(tl_copy_(resized_for(out, result), result, false)));
    }
    return TL_OK;
}
