/* Finding devices by name, and the device API other than kernels: streams, events, pinned memory.
 */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include <tallow/device.h>

#include "base/host.h"
#include "base/settings.h"
#include "device/launch/launch.h"
#include "device/meta.h"
#include "device/modules/registry.h"

enum { NAME_BYTES = 48 };

static _Thread_local const tl_device *current_device;

/* Set by the first pinning, so that asking whether a tensor is pinned loads no module. */
static const tl_accelerator *_Atomic pinning_accelerator;

/* A device's type is the name of the module that adds it. */
static tl_status find_devices(const char *type, const char *name, const tl_device **devices,
                              int *count)
{
    const tl_backend *module = tl_backend_named(type);
    if (module && module->find_devices)
        return module->find_devices(devices, count);
    char context[NAME_BYTES + 32];
    snprintf(context, sizeof context, "there is no device \"%.*s\"", NAME_BYTES, name);
    if (tl_require_backend(type, TL_ERR_DEVICE, context))
        tl_fail(TL_ERR_DEVICE, "%s: the module of that name adds none", context);
    return TL_ERR_DEVICE;
}

const tl_device *tl_device_named(const char *name)
{
    TL_OPERATOR("device");
    name = name ? name : "";
    if (strcmp(name, tl_cpu_device.name) == 0)
        return &tl_cpu_device;
    if (strcmp(name, tl_meta_device.name) == 0)
        return &tl_meta_device;
    char type[NAME_BYTES];
    size_t length = strcspn(name, ":");
    snprintf(type, sizeof type, "%.*s", length < sizeof type ? (int)length : NAME_BYTES, name);
    const tl_device *devices;
    int count;
    if (find_devices(type, name, &devices, &count))
        return NULL;
    int64_t index = 0;
    if (name[length] && !tl_parse_count(name + length + 1, 0, count - 1, &index))
        return tl_fail_null(TL_ERR_DEVICE,
                            "there is no device \"%s\": the %s devices here are numbered 0 to %d",
                            name, type, count - 1);
    for (int i = 0; i < count && !name[length]; i++)
        if (&devices[i] == current_device)
            index = i;
    return &devices[index];
}

const char *tl_device_name(const tl_device *device)
{
    return (device ? device : &tl_cpu_device)->name;
}

int tl_device_index(const tl_device *device)
{
    return (device ? device : &tl_cpu_device)->index;
}

int tl_device_count(const char *type)
{
    if (type && (strcmp(type, tl_cpu_device.name) == 0 || strcmp(type, tl_meta_device.name) == 0))
        return 1;
    if (tl_backend_is_futile(type))
        return 0;
    tl_error *earlier = tl_retain(tl_last_error());
    const tl_device *devices;
    int count;
    tl_status status = find_devices(type, "", &devices, &count);
    tl_put_error_back(earlier);
    return status ? 0 : count;
}

tl_status tl_set_device(const tl_device *device)
{
    if (device && device->index >= 0)
        current_device = device;
    return tl_status_of(device);
}

tl_status tl_synchronize(const tl_device *device)
{
    TL_OPERATOR("synchronize");
    if (!device || !device->driver || !device->driver->accelerator)
        return tl_status_of(device);
    void *token = tl_host_suspend();
    tl_status status = device->driver->accelerator->synchronize(device);
    tl_host_resume(token);
    return status;
}

static const tl_accelerator *accelerator_of(const tl_device *device)
{
    if (device && device->driver && device->driver->accelerator)
        return device->driver->accelerator;
    if (device)
        tl_fail(TL_ERR_DEVICE, "needs a GPU, but got the device %s", device->name);
    return NULL;
}

bool tl_is_pinned(const tl_tensor *input)
{
    const tl_accelerator *gpu = pinning_accelerator;
    return gpu && tl_exists(input) && input->storage->device == &tl_cpu_device &&
           tl_is_exposed(input->storage) && gpu->is_pinned(tl_exposed_address(input->storage));
}

static tl_tensor *new_pinned_like(const tl_tensor *model)
{
    const tl_device *device = tl_device_named(TL_DEFAULT_GPU_TYPE);
    const tl_accelerator *gpu = accelerator_of(device);
    tl_layout layout = model->layout;
    tl_order order = tl_order_like(&layout);
    tl_set_dense_strides(&layout, &order);
    tl_memory_options options = {.strides = {layout.strides, layout.ndim}};
    size_t bytes;
    if (__builtin_mul_overflow((size_t)model->numel, tl_dtype_size(model->dtype), &bytes))
        bytes = SIZE_MAX;
    void *memory;
    if (!gpu || gpu->pin(device, bytes, &memory, &options.owner))
        return NULL;
    pinning_accelerator = gpu;
    return tl_from_memory(memory, model->dtype, tl_shape_of(model), &options);
}

tl_tensor *tl_pin_memory(tl_tensor *input)
{
    TL_OPERATOR("pin_memory");
    if (!TL_PRESENT(input))
        return NULL;
    if (input->storage->device != &tl_cpu_device)
        return tl_fail_null(TL_ERR_DEVICE, "input is on %s, but only CPU tensors can be pinned",
                            input->storage->device->name);
    if (tl_is_pinned(input))
        return TL_RESULT(input);
    tl_tensor *pinned = new_pinned_like(input);
    return tl_copy_values(pinned, input) ? NULL : TL_RESULT(pinned);
}

tl_tensor *tl_from_device_memory(const tl_device *device, void *first, tl_dtype dtype,
                                 tl_ints shape, const tl_memory_options *options)
{
    TL_OPERATOR("from_device_memory");
    if (!device || device == &tl_meta_device) {
        if (device)
            tl_fail(TL_ERR_DEVICE, "the meta device has no memory");
        tl_payload_destroy(options ? options->owner : TL_NO_PAYLOAD);
        return NULL;
    }
    tl_tensor *tensor = tl_from_memory(first, dtype, shape, options);
    if (tensor)
        tensor->storage->device = device;
    return TL_RESULT(tensor);
}

const char *tl_device_model(const tl_device *device)
{
    TL_OPERATOR("device_model");
    const tl_accelerator *gpu = accelerator_of(device);
    const char *model;
    return !gpu || gpu->model(device, &model) ? NULL : model;
}

int64_t tl_device_figure(const tl_device *device, const char *name)
{
    TL_OPERATOR("device_figure");
    const tl_accelerator *gpu = accelerator_of(device);
    int64_t value;
    return !gpu || gpu->figure(device, name ? name : "", &value) ? -1 : value;
}

tl_status tl_reset_device_peaks(const tl_device *device)
{
    TL_OPERATOR("reset_device_peaks");
    const tl_accelerator *gpu = accelerator_of(device);
    if (gpu)
        gpu->reset_peaks(device);
    return tl_status_of(gpu);
}

tl_status tl_empty_device_cache(const tl_device *device)
{
    TL_OPERATOR("empty_cache");
    const tl_accelerator *gpu = accelerator_of(device);
    return gpu ? gpu->empty_cache(device) : tl_failure();
}

uint64_t tl_device_stream(const tl_device *device)
{
    TL_OPERATOR("device_stream");
    const tl_accelerator *gpu = accelerator_of(device);
    uint64_t stream;
    return !gpu || gpu->stream(device, &stream) ? 0 : stream;
}

tl_status tl_make_stream_wait(const tl_device *device, uint64_t stream)
{
    TL_OPERATOR("make_stream_wait");
    const tl_accelerator *gpu = accelerator_of(device);
    return gpu ? gpu->make_stream_wait(device, stream) : tl_failure();
}

int tl_record_event(const tl_device *device)
{
    TL_OPERATOR("record_event");
    const tl_accelerator *gpu = accelerator_of(device);
    int event;
    return !gpu || gpu->record_event(device, &event) ? -1 : event;
}

bool tl_query_event(const tl_device *device, int event, bool waits)
{
    TL_OPERATOR("query_event");
    const tl_accelerator *gpu = accelerator_of(device);
    if (!gpu)
        return false;
    bool is_done;
    void *token = tl_host_suspend();
    tl_status status = gpu->query_event(device, event, waits, &is_done);
    tl_host_resume(token);
    return status == TL_OK && is_done;
}

double tl_time_events(const tl_device *device, int start, int end)
{
    TL_OPERATOR("time_events");
    const tl_accelerator *gpu = accelerator_of(device);
    double milliseconds;
    return !gpu || gpu->time_events(device, start, end, &milliseconds) ? NAN : milliseconds;
}

void tl_release_event(const tl_device *device, int event)
{
    TL_OPERATOR("release_event");
    const tl_accelerator *gpu = accelerator_of(device);
    if (gpu)
        gpu->release_event(device, event);
}
