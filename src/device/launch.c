#include "device/launch.h"

#include <tallow/modules.h>
#include <tallow/runtime.h>

#include "base/host.h"
#include "cpu/kernels.h"
#include "device/conv_choice.h"
#include "device/guard.h"
#include "device/profile.h"
#include "device/watch.h"

/* Below this many elements, a kernel is over before another thread could use the interpreter. */
enum { LEAST_ELEMENTS_TO_SUSPEND = 1 << 15 };

static bool travels_freely(const tl_tensor *tensor)
{
    return tensor->layout.ndim == 0 && tensor->storage->device == &tl_cpu_device;
}

static tl_status refuse_mixed_devices(const tl_device *one, const tl_device *other)
{
    return tl_fail(TL_ERR_DEVICE, "got tensors on %s and on %s, but needs all on the same device",
                   one->name, other->name);
}

tl_status tl_common_device(tl_tensors tensors, const tl_device **device)
{
    const tl_device *found = NULL;
    *device = &tl_cpu_device;
    for (int i = 0; i < tensors.count; i++) {
        const tl_tensor *tensor = tensors.items[i];
        if (!tl_exists(tensor) || travels_freely(tensor))
            continue;
        if (found && found != tensor->storage->device)
            return refuse_mixed_devices(found, tensor->storage->device);
        *device = found = tensor->storage->device;
    }
    return TL_OK;
}

static tl_status to_array(tl_tensor *tensor, const tl_device *device, tl_array *array)
{
    if (tensor == TL_NONE) {
        *array = (tl_array){0};
        return TL_OK;
    }
    if (!tensor)
        return tl_failure();
    if (tensor->storage->device != device) {
        if (!travels_freely(tensor))
            return refuse_mixed_devices(device, tensor->storage->device);
        tl_tensor *sent = tl_new_tensor(device, tensor->dtype, TL_NO_INTS, NULL);
        TL_TRY(tl_copy_values(sent, tensor));
        tensor = sent;
    }
    const tl_layout *layout = &tensor->layout;
    *array = (tl_array){
        tl_first_element(tensor), tensor->dtype, layout->ndim, tensor->numel, layout->shape,
        layout->strides};
    return TL_OK;
}

static tl_status run_unwatched(const tl_device *device, const tl_kernel_call *call)
{
    if (device == &tl_cpu_device)
        return tl_run_on_cpu(call);
    tl_kernel *kernel = device->kernels->kernels[call->id];
    return kernel ? kernel(call)
                  : tl_fail(TL_ERR_UNSUPPORTED, "device %s has no %s kernel", device->name,
                            tl_kernel_name(call->id));
}

static tl_status run_guarded(const tl_kernel_call *call, const tl_storage *first_output)
{
    /* Offsets lead one kernel beyond the elements of its output, to anywhere in the storage. */
    int64_t count = (int64_t)first_output->bytes, step = 1;
    tl_array everything = {first_output->buffer.data, TL_U8, 1, count, &count, &step};
    tl_guard guard;
    tl_guard_begin(&guard, call, call->id == TL_KERNEL_PUT ? &everything : NULL);
    if (guard.status == TL_OK)
        guard.status = tl_cpu_run(&guard.call);
    return tl_guard_end(&guard, tl_isa());
}

__attribute__((cold, noinline)) static tl_status run_watched(const tl_tensor *output,
                                                             const tl_kernel_call *call)
{
    const tl_device *device = output->storage->device;
    bool is_on_cpu = device == &tl_cpu_device;
    if (is_on_cpu && tl_is_conv_kernel(call->id))
        return tl_run_conv(call); /* watched where its algorithm is known */
    double start = tl_now();
    TL_TRY(is_on_cpu && tl_is_guarded() ? run_guarded(call, output->storage)
                                        : run_unwatched(device, call));
    tl_log_call(is_on_cpu ? tl_isa() : device->name, call, start);
    return TL_OK;
}

static tl_status run(const tl_tensor *output, const tl_kernel_call *call)
{
    return tl_is_watching(TL_WATCH_VERBOSE | TL_WATCH_GUARD)
               ? run_watched(output, call)
               : run_unwatched(output->storage->device, call);
}

tl_status tl_launch(tl_kernel_id id, tl_dtype dtype, tl_tensors outputs, tl_tensors inputs,
                    const void *params)
{
    const tl_tensor *output = NULL;
    bool has_work = false;
    for (int i = 0; i < outputs.count; i++) {
        if (tl_exists(outputs.items[i])) {
            output = outputs.items[i];
            has_work |= output->numel > 0;
        }
    }
    const tl_device *device = output ? output->storage->device : &tl_cpu_device;

    tl_array arrays[TL_MAX_KERNEL_ARRAYS];
    tl_kernel_call call = {id, dtype, outputs.count, outputs.count + inputs.count, arrays, params};
    int64_t largest = 0;
    for (int i = 0; i < call.array_count; i++) {
        tl_tensor *tensor = i < outputs.count ? outputs.items[i] : inputs.items[i - outputs.count];
        TL_TRY(to_array(tensor, device, &arrays[i]));
        if (has_work && arrays[i].dtype && arrays[i].numel == 0)
            return tl_fail(TL_ERR_INTERNAL, "kernel %s got an empty array", tl_kernel_name(id));
        largest = tl_greater(largest, arrays[i].numel);
    }
    if (!has_work)
        return TL_OK;
    bool is_long = largest >= LEAST_ELEMENTS_TO_SUSPEND,
         is_timed = tl_is_watching(TL_WATCH_PROFILE);
    void *token = is_long ? tl_host_suspend() : NULL;
    double start = is_timed ? tl_now() : 0;
    tl_status status = run(output, &call);
    double end = is_timed ? tl_now() : 0;
    if (is_long)
        tl_host_resume(token);
    if (is_timed && status == TL_OK)
        tl_profile_call(&call, start, end);
    return status;
}
