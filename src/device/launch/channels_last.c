#include "device/launch/channels_last.h"

#include <tallow/backends.h>

#include "device/launch/launch.h"
#include "device/modules/driver.h"
#include "tensor/resting.h"

static tl_status copy(tl_tensor *to, tl_tensor *from)
{
    return tl_launch(TL_KERNEL_COPY, to->dtype, TL_TENSORS(to), TL_TENSORS(from), NULL);
}

tl_status tl_rest_channels_last(const tl_tensor *image)
{
    return tl_try_to_rest(image, copy);
}

/* Whether `output` has the rank and the batch of an input that rests with its channels last. */
static bool follows_an_input(const tl_tensor *output, tl_tensors inputs, tl_tensor *const placed[])
{
    for (int i = 0; i < inputs.count; i++) {
        const tl_layout *layout = placed[i] == inputs.items[i] ? NULL : &placed[i]->layout;
        if (layout && layout->ndim >= 3 && layout->ndim == output->layout.ndim &&
            layout->shape[0] == output->layout.shape[0] && layout->strides[1] == 1)
            return true;
    }
    return false;
}

tl_status tl_launch_channels_last(tl_kernel_id id, tl_dtype dtype, tl_tensors outputs,
                                  tl_tensors inputs, const void *params, const tl_device *device)
{
    TL_OPERATOR(NULL);
    tl_tensor *placed[TL_MAX_KERNEL_ARRAYS], **placed_inputs = placed + outputs.count;
    for (int i = 0; i < inputs.count; i++) {
        tl_tensor *input = inputs.items[i];
        if (!(placed_inputs[i] = tl_exists(input) ? tl_resting_elements(input) : input))
            return tl_failure();
    }
    for (int i = 0; i < outputs.count; i++) {
        tl_tensor *output = placed[i] = outputs.items[i];
        if (!tl_exists(output))
            continue;
        TL_TRY(tl_prepare_write(output->storage));
        if ((tl_is_fusion_enabled() && device != &tl_cpu_device &&
             device->driver->prefers_channels_last(device, id, output->dtype, params)) ||
            follows_an_input(output, inputs, placed_inputs))
            TL_TRY(tl_try_to_rest(output, copy));
        if (!(placed[i] = tl_resting_elements(output)))
            return tl_failure();
    }
    TL_TRY(tl_launch_on(id, dtype, (tl_tensors){placed, outputs.count},
                        (tl_tensors){placed_inputs, inputs.count}, params, device));

    /* Another operand, or another thread, may have restored an output before it was written. */
    for (int i = 0; i < outputs.count; i++)
        if (placed[i] != outputs.items[i] && !tl_is_still_resting(outputs.items[i]->storage))
            TL_TRY(copy(outputs.items[i], placed[i]));
    return TL_OK;
}
