#include "device/launch/launch.h"

#include <tallow/backends.h>
#include <tallow/runtime.h>

#include "base/host.h"
#include "cpu/kernels.h"
#include "device/conv/choice.h"
#include "device/diagnostics/guard.h"
#include "device/diagnostics/profile.h"
#include "device/diagnostics/watch.h"
#include "device/launch/cpu_fallback.h"
#include "device/modules/driver.h"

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

/* A kernel call, with what a device needs to know beyond it. */
typedef struct {
    tl_kernel_call call;
    const tl_device *device;
    unsigned host_values;
    tl_storage *storages[TL_MAX_KERNEL_ARRAYS]; /* of the arrays that exist */
} request;

static bool takes_host_values(tl_kernel_id id)
{
    return id == TL_KERNEL_COPY || id == TL_KERNEL_MAP || id == TL_KERNEL_SEQUENCE;
}

static tl_status to_array(request *work, int index, tl_tensor *tensor, tl_array *array)
{
    if (tensor == TL_NONE) {
        *array = (tl_array){0};
        return TL_OK;
    }
    if (!tensor)
        return tl_failure();
    if (tensor->storage->device != work->device) {
        if (!travels_freely(tensor) || index < work->call.output_count)
            return refuse_mixed_devices(work->device, tensor->storage->device);
        if (takes_host_values(work->call.id)) {
            work->host_values |= 1u << index;
        } else {
            tl_tensor *sent = tl_new_tensor(work->device, tensor->dtype, TL_NO_INTS, NULL);
            TL_TRY(tl_copy_values(sent, tensor));
            tensor = sent;
        }
    }
    work->storages[index] = tensor->storage;
    return tl_array_of(tensor, index < work->call.output_count ? TL_ACCESS_WRITE : TL_ACCESS_READ,
                       array);
}

static tl_status run_unwatched(const request *work)
{
    const tl_device *device = work->device;
    return device == &tl_cpu_device ? tl_run_on_cpu(&work->call)
                                    : device->driver->run(device, &work->call, work->host_values);
}

static tl_status run_guarded(const tl_kernel_call *call, tl_storage *first_output)
{
    /* Offsets lead one kernel beyond the elements of its output, to anywhere in the storage. */
    int64_t count = (int64_t)first_output->bytes, step = 1;
    tl_array everything = {NULL, TL_U8, 1, count, &count, &step};
    TL_TRY(tl_access_storage(first_output, TL_ACCESS_READ, &everything.data));
    tl_guard guard;
    tl_guard_begin(&guard, call, call->id == TL_KERNEL_PUT ? &everything : NULL);
    if (guard.status == TL_OK)
        guard.status = tl_cpu_run(&guard.call);
    return tl_guard_end(&guard, tl_isa());
}

/* A time means something only if it includes the work that was queued. */
static tl_status run_to_the_end(const request *work)
{
    TL_TRY(run_unwatched(work));
    const struct tl_driver *driver = work->device->driver;
    return driver && driver->accelerator ? driver->accelerator->synchronize(work->device) : TL_OK;
}

__attribute__((cold, noinline)) static tl_status run_watched(const tl_tensor *output,
                                                             const request *work)
{
    const tl_kernel_call *call = &work->call;
    bool is_on_cpu = work->device == &tl_cpu_device;
    if (is_on_cpu && tl_is_conv_kernel(call->id))
        return tl_run_conv(call); /* watched where its algorithm is known */
    if (!is_on_cpu && !tl_is_watching(TL_WATCH_VERBOSE | TL_WATCH_PROFILE))
        return run_unwatched(work);
    double start = tl_now();
    TL_TRY(is_on_cpu && tl_is_guarded() ? run_guarded(call, output->storage)
                                        : run_to_the_end(work));
    tl_log_call(is_on_cpu ? tl_isa() : work->device->name, call, start);
    return TL_OK;
}

static tl_status run(const tl_tensor *output, const request *work)
{
    return tl_is_watching(TL_WATCH_VERBOSE | TL_WATCH_GUARD | TL_WATCH_PROFILE)
               ? run_watched(output, work)
               : run_unwatched(work);
}

/* A kernel that may find a fault later asks the interpreter for the calling line now. */
static bool needs_the_interpreter(const request *work)
{
    tl_kernel_id id = work->call.id;
    return work->device != &tl_cpu_device &&
           (id == TL_KERNEL_ADD_OFFSETS || id == TL_KERNEL_NLL || id == TL_KERNEL_ROI_ALIGN ||
            id == TL_KERNEL_ROI_ALIGN_GRAD || id == TL_KERNEL_ROI_POOL);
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

    tl_array arrays[TL_MAX_KERNEL_ARRAYS];
    request work; /* not cleared, which would slow the smallest operators */
    work.call =
        (tl_kernel_call){id, dtype, outputs.count, outputs.count + inputs.count, arrays, params};
    work.device = output ? output->storage->device : &tl_cpu_device;
    work.host_values = 0;
    int64_t largest = 0;
    for (int i = 0; i < work.call.array_count; i++) {
        tl_tensor *tensor = i < outputs.count ? outputs.items[i] : inputs.items[i - outputs.count];
        TL_TRY(to_array(&work, i, tensor, &arrays[i]));
        if (has_work && arrays[i].dtype && arrays[i].numel == 0)
            return tl_fail(TL_ERR_INTERNAL, "kernel %s got an empty array", tl_kernel_name(id));
        if (arrays[i].dtype == TL_U64 && tl_misreads_uint64(&work.call))
            return tl_fail(TL_ERR_UNSUPPORTED, "tallow lacks this for uint64; convert it to int64");
        largest = tl_imax(largest, arrays[i].numel);
    }
    if (!has_work)
        return TL_OK;
    bool is_long = largest >= TL_MIN_ELEMENTS_TO_SUSPEND && !needs_the_interpreter(&work),
         is_timed = tl_is_watching(TL_WATCH_PROFILE);
    void *token = is_long ? tl_host_suspend() : NULL;
    double start = is_timed ? tl_now() : 0;
    tl_status status = run(output, &work);
    double end = is_timed ? tl_now() : 0;
    if (is_long)
        tl_host_resume(token);
    if (status == TL_ERR_UNSUPPORTED && work.device != &tl_cpu_device)
        return tl_run_cpu_fallback(work.device, &work.call, work.storages);
    if (is_timed && status == TL_OK)
        tl_profile_call(&work.call, start, end);
    return status;
}
