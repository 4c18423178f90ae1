/* Running a kernel that a device lacks on the CPU. */
#ifndef TALLOW_DEVICE_LAUNCH_CPU_FALLBACK_H
#define TALLOW_DEVICE_LAUNCH_CPU_FALLBACK_H

#include "kernel/kernel.h"
#include "tensor/storage.h"

/* `storages` holds that of each array that exists. Warns once for each operator. */
tl_status tl_run_cpu_fallback(const tl_device *device, const tl_kernel_call *call,
                              tl_storage *const storages[]);

#endif
