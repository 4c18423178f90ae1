/* A device whose memory the host cannot touch, which proves that operators go through kernels.
 *
 * Its addresses are real ones with a high bit set, so reading one crashes. Its kernels clear the
 * bit and run the CPU's, and refuse an array that lies in the host's memory, unless it is declared
 * to be a single value there. */
#include <string.h>

#include "device/modules/module.h"
#include "tensor/dtype.h"

#ifndef NAME
#define NAME "sealed"
#define OFFERS(kernel) true
#endif
#ifndef IS_EAGER
#define IS_EAGER false
#endif

static const uintptr_t seal = (uintptr_t)1 << 55;
static const tl_library *library;

static bool is_sealed(const void *address)
{
    return (uintptr_t)address & seal;
}

static void *flip_seal(const void *address)
{
    return (void *)((uintptr_t)address ^ seal);
}

static tl_status acquire(const tl_device *self, tl_buffer *buffer, size_t bytes)
{
    tl_status status = library->acquire(buffer, bytes);
    if (status == TL_OK)
        buffer->data = flip_seal(memset(buffer->data, 0xFF, bytes));
    return status;
}

static void release(const tl_device *self, tl_buffer *buffer)
{
    buffer->data = flip_seal(buffer->data);
    library->release(buffer);
}

static tl_status upload(const tl_device *self, void *to, const void *from_host, size_t bytes,
                        bool may_lag)
{
    memcpy(flip_seal(to), from_host, bytes);
    return TL_OK;
}

static tl_status download(const tl_device *self, void *to_host, const void *from, size_t bytes,
                          bool may_lag)
{
    memcpy(to_host, flip_seal(from), bytes);
    return TL_OK;
}

static tl_status run(const tl_device *self, const tl_kernel_call *call, unsigned host_values)
{
    bool is_half = false;
    for (int i = 0; i < call->array_count; i++)
        is_half |= tl_is_half(call->arrays[i].dtype);
    is_half &= !library->kernel_traits(call->id)->takes_any_dtype;
    if ((is_half || call->batch_size) && !IS_EAGER)
        return library->fail(TL_ERR_BACKEND, "got a call that it did not ask for");
    if (!OFFERS(call->id) || call->batch_size || (is_half && call->id != TL_KERNEL_MAX_POOL))
        return TL_ERR_UNSUPPORTED;
    tl_array arrays[TL_MAX_KERNEL_ARRAYS];
    for (int i = 0; i < call->array_count; i++) {
        arrays[i] = call->arrays[i];
        if (!arrays[i].data || (host_values >> i & 1 && arrays[i].ndim == 0))
            continue;
        if (!is_sealed(arrays[i].data))
            return library->fail(TL_ERR_BACKEND, "array %d is in the host's memory", i);
        arrays[i].data = flip_seal(arrays[i].data);
    }
    tl_kernel_call unsealed = *call;
    unsealed.arrays = arrays;
    return (is_half ? library->run_reference : library->run_on_cpu)(&unsealed);
}

static bool takes_half(const tl_device *self, const tl_kernel_call *call)
{
    return IS_EAGER;
}

static tl_status start(const tl_library *given)
{
    library = given;
    return TL_OK;
}

static tl_status find_devices(const tl_device **devices, int *count)
{
    static const struct tl_driver driver = {upload, download, run, .takes_batches = IS_EAGER,
                                            .takes_half = takes_half};
    static const tl_device device = {NAME, -1, acquire, release, &driver};
    *devices = &device;
    *count = 1;
    return TL_OK;
}

const tl_backend tallow_module = {
    TL_MODULE_HEADER,
    .name = NAME,
    .start = start,
    .summary = "a device for tests",
    .find_devices = find_devices,
};
