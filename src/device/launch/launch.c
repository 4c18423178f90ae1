#include "device/launch/launch.h"

#include <tallow/backends.h>
#include <tallow/runtime.h>

#include "base/host.h"
#include "cpu/kernels.h"
#include "device/conv/choice.h"
#include "device/diagnostics/guard.h"
#include "device/diagnostics/profile.h"
#include "device/diagnostics/watch.h"
#include "device/launch/channels_last.h"
#include "device/launch/cpu_fallback.h"
#include "device/launch/widen.h"
#include "device/modules/driver.h"
#include "kernel/optim.h"

/* A kernel on fewer elements ends before another thread could make use of the GIL. */
enum { MIN_ELEMENTS_TO_SUSPEND = 1 << 15 };

static bool is_host_scalar(const tl_tensor *tensor)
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
        if (!tl_exists(tensor) || is_host_scalar(tensor))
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
    int64_t elements;            /* of the largest array, summed over a batch */
    tl_storage *const *storages; /* of the arrays that exist */
} request;

/* For a tensor that is not on the request's device. A host scalar is passed by value or, where the
 * kernel cannot take that, replaced by a copy on the device. */
__attribute__((noinline)) static tl_tensor *bring_to_device(request *work, int index,
                                                            tl_tensor *tensor)
{
    if (!is_host_scalar(tensor) || index < work->call.output_count) {
        refuse_mixed_devices(work->device, tensor->storage->device);
        return NULL;
    }
    if (tl_kernel_traits_of(work->call.id)->takes_host_scalars) {
        work->host_values |= 1u << index;
        return tensor;
    }
    tl_tensor *copy = tl_new_tensor(work->device, tensor->dtype, TL_NO_INTS, NULL);
    return tl_copy_values(copy, tensor) ? NULL : copy;
}

static tl_status run_unwatched(const request *work)
{
    const tl_device *device = work->device;
    if (device == &tl_cpu_device && tl_kernel_traits_of(work->call.id)->is_convolution)
        return tl_run_stored_conv(&work->call, work->storages);
    return device == &tl_cpu_device ? tl_run_on_cpu(&work->call)
                                    : device->driver->run(device, &work->call, work->host_values);
}

/* `scattered`, unless NULL, is a storage that the kernel may write anywhere. */
static tl_status run_guarded(const tl_kernel_call *call, tl_storage *scattered)
{
    int64_t count = scattered ? (int64_t)scattered->bytes : 0, step = 1;
    tl_array everything = {NULL, TL_U8, 1, count, &count, &step};
    if (scattered)
        TL_TRY(tl_access_storage(scattered, TL_ACCESS_READ, &everything.data));
    tl_guard guard;
    tl_guard_begin(&guard, call, scattered ? &everything : NULL);
    if (guard.status == TL_OK)
        guard.status = tl_cpu_run(&guard.call);
    return tl_guard_end(&guard, tl_isa());
}

/* Waits for a device's queue, so that a measured time covers the work itself. */
static tl_status run_synchronously(const request *work)
{
    TL_TRY(run_unwatched(work));
    const struct tl_driver *driver = work->device->driver;
    return driver && driver->accelerator ? driver->accelerator->synchronize(work->device) : TL_OK;
}

__attribute__((cold, noinline)) static tl_status run_watched(const request *work)
{
    const tl_kernel_call *call = &work->call;
    const tl_kernel_traits *traits = tl_kernel_traits_of(call->id);
    bool is_on_cpu = work->device == &tl_cpu_device;
    if (is_on_cpu && traits->is_convolution)
        return run_unwatched(work); /* it is logged and guarded under its algorithm's name */
    tl_status offered =
        is_on_cpu && tl_is_half_product(call) ? tl_offer_product(call) : TL_ERR_UNSUPPORTED;
    if (offered != TL_ERR_UNSUPPORTED)
        return offered;
    if (!is_on_cpu && !tl_is_watching(TL_WATCH_VERBOSE | TL_WATCH_PROFILE))
        return run_unwatched(work);
    double start = tl_now();
    TL_TRY(is_on_cpu && tl_is_guarded()
               ? run_guarded(call, traits->scatters ? work->storages[0] : NULL)
               : run_synchronously(work));
    tl_log_call(is_on_cpu ? tl_isa() : work->device->name, call, start);
    return TL_OK;
}

/* A queued kernel that may fault later records the calling line now, which needs the GIL. */
static bool needs_the_interpreter(const request *work)
{
    return work->device != &tl_cpu_device && tl_kernel_traits_of(work->call.id)->may_fault_later;
}

/* Hands the call to its backend. Here the GIL is released, and the profiler, the log and the guard
 * attach. TL_ERR_UNSUPPORTED says that the backend declined. */
__attribute__((always_inline)) static inline tl_status submit(const request *work)
{
    bool is_long = work->elements >= MIN_ELEMENTS_TO_SUSPEND && !needs_the_interpreter(work),
         is_timed = tl_is_watching(TL_WATCH_PROFILE);
    void *token = is_long ? tl_host_suspend() : NULL;
    double start = is_timed ? tl_now() : 0;
    tl_status status = tl_is_watching(TL_WATCH_VERBOSE | TL_WATCH_GUARD | TL_WATCH_PROFILE)
                           ? run_watched(work)
                           : run_unwatched(work);
    double end = is_timed ? tl_now() : 0;
    if (is_long)
        tl_host_resume(token);
    if (is_timed && status == TL_OK)
        tl_profile_call(&work->call, work->device, start, end);
    return status;
}

static bool takes_half(const request *work)
{
    if (work->device == &tl_cpu_device)
        return tl_cpu_takes_half(work->call.id);
    const struct tl_driver *driver = work->device->driver;
    return driver->takes_half && driver->takes_half(work->device, &work->call);
}

static bool misreads_uint64(const tl_kernel_call *call)
{
    const tl_kernel_traits *traits = tl_kernel_traits_of(call->id);
    return call->dtype == TL_I64 && traits->depends_on_sign && traits->depends_on_sign(call);
}

/* The operands of a call that is being assembled. */
typedef struct {
    tl_array *arrays;
    tl_storage **storages;
    unsigned dtypes; /* a bit for each that occurs */
    int64_t min_elements, max_elements;
} operand_list;

__attribute__((always_inline)) static inline tl_status
add_operand(request *work, operand_list *list, int index, tl_tensor *tensor, tl_access access)
{
    if (!tl_exists(tensor)) {
        list->arrays[index] = (tl_array){0};
        return tl_status_of(tensor);
    }
    if (tensor->storage->device != work->device && !(tensor = bring_to_device(work, index, tensor)))
        return tl_failure();
    list->storages[index] = tensor->storage;
    list->dtypes |= 1u << tensor->dtype;
    list->min_elements = tl_imin(list->min_elements, tensor->numel);
    list->max_elements = tl_imax(list->max_elements, tensor->numel);
    return tl_array_of(tensor, access, &list->arrays[index]);
}

tl_status tl_launch(tl_kernel_id id, tl_dtype dtype, tl_tensors outputs, tl_tensors inputs,
                    const void *params)
{
    const tl_device *device = &tl_cpu_device;
    unsigned may_rest = 0; /* a pending input rests, if at all, once it is computed */
    for (int i = 0; i < outputs.count; i++)
        if (tl_exists(outputs.items[i])) {
            device = outputs.items[i]->storage->device;
            may_rest |= outputs.items[i]->storage->state & TL_STORAGE_RESTING;
        }
    for (int i = 0; i < inputs.count; i++)
        if (tl_exists(inputs.items[i]))
            may_rest |=
                inputs.items[i]->storage->state & (TL_STORAGE_RESTING | TL_STORAGE_UNALLOCATED);
    if ((device == &tl_cpu_device ? may_rest != 0
                                  : device->driver->prefers_channels_last != NULL) &&
        !tl_kernel_traits_of(id)->uses_offsets)
        return tl_launch_channels_last(id, dtype, outputs, inputs, params, device);
    return tl_launch_on(id, dtype, outputs, inputs, params, device);
}

tl_status tl_launch_on(tl_kernel_id id, tl_dtype dtype, tl_tensors outputs, tl_tensors inputs,
                       const void *params, const tl_device *device)
{
    tl_array arrays[TL_MAX_KERNEL_ARRAYS];
    tl_storage *storages[TL_MAX_KERNEL_ARRAYS];
    request work = {{id, dtype, outputs.count, outputs.count + inputs.count, arrays, params},
                    device,
                    .storages = storages};
    operand_list list = {arrays, storages, .min_elements = INT64_MAX};
    for (int i = 0; i < outputs.count; i++)
        TL_TRY(add_operand(&work, &list, i, outputs.items[i], TL_ACCESS_WRITE));
    bool has_work = list.max_elements > 0;
    for (int i = 0; i < inputs.count; i++)
        TL_TRY(add_operand(&work, &list, outputs.count + i, inputs.items[i], TL_ACCESS_READ));
    if (list.dtypes & 1u << TL_U64 && misreads_uint64(&work.call))
        return tl_fail(TL_ERR_UNSUPPORTED, "tallow lacks this for uint64; convert it to int64");
    if (!has_work)
        return TL_OK;
    if (list.min_elements == 0)
        return tl_fail(TL_ERR_INTERNAL, "kernel %s got an empty array", tl_kernel_name(id));
    work.elements = list.max_elements;

    bool may_widen =
        list.dtypes & (1u << TL_F16 | 1u << TL_BF16) && !tl_kernel_traits_of(id)->takes_any_dtype;
    tl_status status = may_widen && !takes_half(&work) ? TL_ERR_UNSUPPORTED : submit(&work);
    if (status != TL_ERR_UNSUPPORTED || tl_kernel_traits_of(id)->is_fused)
        return status;
    if (may_widen)
        return tl_launch_widened(id, dtype, outputs, inputs, params);
    return device == &tl_cpu_device ? status : tl_run_cpu_fallback(device, &work.call, storages);
}

static tl_status launch_one_by_one(const tl_kernel_call *batch, tl_tensor *const tensors[])
{
    int outputs = batch->output_count;
    for (int i = 0; i < batch->batch_size; i++, tensors += batch->array_count)
        TL_TRY(tl_launch(batch->id, batch->dtype, (tl_tensors){tensors, outputs},
                         (tl_tensors){tensors + outputs, batch->array_count - outputs},
                         batch->params));
    return TL_OK;
}

tl_status tl_launch_batch(const tl_kernel_call *batch, tl_tensor *const tensors[])
{
    const tl_device *device = tensors[0]->storage->device;
    if (device != &tl_cpu_device && !device->driver->takes_batches)
        return launch_one_by_one(batch, tensors);

    tl_array arrays[TL_MAX_BATCHED * TL_MAX_STEP_ARRAYS];
    request work = {*batch, device};
    work.call.arrays = arrays;
    for (int item = 0, i = 0; item < batch->batch_size; item++) {
        work.elements += tensors[i]->numel;
        for (int k = 0; k < batch->array_count; k++, i++) {
            if (tensors[i] == TL_NONE)
                arrays[i] = (tl_array){0};
            else
                TL_TRY(tl_array_of(tensors[i],
                                   k < batch->output_count ? TL_ACCESS_WRITE : TL_ACCESS_READ,
                                   &arrays[i]));
        }
    }
    tl_status status = submit(&work);
    return status == TL_ERR_UNSUPPORTED ? launch_one_by_one(batch, tensors) : status;
}
