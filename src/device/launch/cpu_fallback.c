/* Whole storages are copied, since indexing kernels reach beyond their arrays. That also preserves
 * strides and overlap. */
#include "device/launch/cpu_fallback.h"

#include <stdio.h>
#include <string.h>

#include <tallow/device.h>

#include "base/error.h"
#include "base/host.h"
#include "device/conv/choice.h"
#include "device/launch/transfer.h"

enum { MAX_WARNINGS = 256 };

static tl_warning_handler *warning_handler;
static void *warning_data;

void tl_set_warning_handler(tl_warning_handler *handler, void *data)
{
    warning_handler = handler;
    warning_data = data;
}

/* `name` is static. */
static bool is_first_warning_for(const char *name)
{
    static const char *_Atomic warned[MAX_WARNINGS];
    for (int i = 0; i < MAX_WARNINGS; i++) {
        const char *held = NULL;
        if (atomic_compare_exchange_strong(&warned[i], &held, name))
            return true;
        if (strcmp(held, name) == 0)
            break;
    }
    return false;
}

static tl_status warn(const tl_device *device, tl_kernel_id id)
{
    const tl_thread *thread = tl_this_thread();
    const char *name = thread->node_name ? thread->node_name : thread->operator_name;
    name = name ? name : tl_kernel_name(id);
    if (!warning_handler || !is_first_warning_for(name))
        return TL_OK;
    char message[256];
    snprintf(message, sizeof message,
             "%s: %s lacks the %s kernel for this call, so it runs on the CPU, which is slow", name,
             device->name, tl_kernel_name(id));
    TL_CALLBACK();
    return warning_handler(message, warning_data);
}

/* The first array that lies in the same storage as array `index`. */
static int first_in_storage(const tl_kernel_call *call, tl_storage *const storages[], int index)
{
    int first = 0;
    while (!call->arrays[first].data || storages[first] != storages[index])
        first++;
    return first;
}

static tl_status run_on_copies(const tl_device *device, const tl_kernel_call *call,
                               tl_storage *const storages[], tl_buffer copies[])
{
    tl_array arrays[TL_MAX_KERNEL_ARRAYS];
    void *starts[TL_MAX_KERNEL_ARRAYS] = {0};
    for (int i = 0; i < call->array_count; i++) {
        arrays[i] = call->arrays[i];
        if (!arrays[i].data || storages[i]->device != device)
            continue;
        TL_TRY(tl_access_storage(
            storages[i], i < call->output_count ? TL_ACCESS_WRITE : TL_ACCESS_READ, &starts[i]));
        const char *start = starts[i];
        int first = first_in_storage(call, storages, i);
        if (first == i) {
            TL_TRY(tl_buffer_acquire(&copies[i], storages[i]->bytes));
            TL_TRY(tl_transfer(&tl_cpu_device, copies[i].data, device, start, storages[i]->bytes,
                               false));
        }
        arrays[i].data = (char *)copies[first].data + ((char *)arrays[i].data - start);
    }

    tl_kernel_call on_host = *call;
    on_host.arrays = arrays;
    void *token = tl_host_suspend();
    tl_status status = tl_run_on_cpu(&on_host);
    tl_host_resume(token);

    for (int i = 0; i < call->output_count && status == TL_OK; i++)
        if (copies[i].data)
            status = tl_transfer(device, starts[i], &tl_cpu_device, copies[i].data,
                                 storages[i]->bytes, false);
    return status;
}

tl_status tl_run_cpu_fallback(const tl_device *device, const tl_kernel_call *call,
                              tl_storage *const storages[])
{
    tl_buffer copies[TL_MAX_KERNEL_ARRAYS] = {0};
    tl_status status = run_on_copies(device, call, storages, copies);
    for (int i = 0; i < call->array_count; i++)
        tl_buffer_release(&copies[i]);
    return status ? status : warn(device, call->id);
}
