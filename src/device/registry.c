/* The devices that exist. */
#include <tallow/runtime.h>

#include "tensor/tensor.h"

const tl_device *tl_device_named(const char *name)
{
    TL_OPERATOR("device");
    if (name && strcmp(name, tl_cpu_device.name) == 0)
        return &tl_cpu_device;
    return tl_fail_null(TL_ERR_DEVICE, "there is no device \"%s\"", name ? name : "");
}

const char *tl_device_name(const tl_device *device)
{
    return (device ? device : &tl_cpu_device)->name;
}
