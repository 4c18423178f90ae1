/* Copies between the host and a GPU, and the pinned memory that makes them asynchronous.
 * device/modules/driver.h says what each does. */
#ifndef TALLOW_CUDA_COPIES_H
#define TALLOW_CUDA_COPIES_H

#include "gpu.h"

tl_status gpu_upload(const tl_device *device, void *to, const void *from_host, size_t bytes,
                     bool may_lag);
tl_status gpu_download(const tl_device *device, void *to_host, const void *from, size_t bytes,
                       bool may_lag);

tl_status gpu_pin(const tl_device *device, size_t bytes, void **memory, tl_payload *owner);
bool gpu_is_pinned(const void *memory);

/* Returns the pinned memory that is kept for reuse to the system. */
void gpu_empty_pinned_cache(void);

#endif
