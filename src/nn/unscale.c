/* Undoing a loss scale. Nothing here waits for a device. */
#include "device/launch/batch.h"
#include "ops/common/operator.h"

static tl_status check_arguments(tl_tensors grads, tl_tensor *factor)
{
    if (!tl_list_present(grads) || !TL_PRESENT(factor))
        return tl_failure();
    if (factor->numel != 1)
        return tl_fail(TL_ERR_SHAPE, "factor is %s, but must be one number",
                       tl_shape_string(factor).text);
    for (int i = 0; i < grads.count; i++) {
        tl_tensor *grad = grads.items[i];
        TL_TRY(tl_check_kind(grad, "a gradient", TL_FLOATING));
        if (tl_device_of(grad) != tl_device_of(grads.items[0]))
            return tl_fail(TL_ERR_DEVICE, "got gradients on %s and on %s, but needs one device",
                           tl_device_of(grads.items[0])->name, tl_device_of(grad)->name);
        TL_TRY(tl_check_write(grad, TL_NO_TENSORS));
    }
    return TL_OK;
}

static tl_tensor *unscale(tl_tensors grads, tl_tensor *given_factor)
{
    if (check_arguments(grads, given_factor))
        return NULL;
    tl_tensor_options options = {TL_F32, tl_device_of(grads.count ? grads.items[0] : given_factor),
                                 .copy = true};
    tl_tensor *factor = tl_reshape(tl_to(given_factor, &options), TL_NO_INTS);
    tl_tensor *flags = tl_zeros(TL_INTS(tl_imax(grads.count, 1)), &options);
    tl_tensors each_flag = tl_unbind(flags, 0);
    if (!factor || !tl_list_present(each_flag))
        return NULL;

    tl_batcher batcher;
    tl_batcher_begin(&batcher, TL_KERNEL_UNSCALE, NULL);
    tl_status status = TL_OK;
    int done = 0;
    while (done < grads.count && status == TL_OK) {
        status =
            tl_batcher_add(&batcher, TL_TENSORS(grads.items[done], each_flag.items[done]), factor);
        done += status == TL_OK;
    }
    if (tl_batcher_flush(&batcher))
        status = tl_failure();
    for (int i = 0; i < done; i++)
        if (!tl_record_write(grads.items[i], NULL))
            return NULL;
    return status ? NULL : tl_amax(flags, TL_NO_INTS, false);
}

tl_tensor *tl_unscale_(tl_tensors grads, tl_tensor *factor)
{
    TL_OPERATOR("unscale_");
    bool was_enabled = tl_set_grad_enabled(false);
    tl_tensor *flag = unscale(grads, factor);
    tl_set_grad_enabled(was_enabled);
    return TL_RESULT(flag);
}
