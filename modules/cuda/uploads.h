/* Uploads that run beside the kernels queued before them. */
#ifndef TALLOW_CUDA_UPLOADS_H
#define TALLOW_CUDA_UPLOADS_H

#include "gpu.h"

/* Queues a copy from the host, to begin once `ready` has passed, unless that is NULL. Later work on
 * the GPU's stream sees the values. Sets `*is_queued`, or leaves to the caller a copy that is too
 * small to gain, or that there is no room to stage. Call gpu_enter() first. */
tl_status gpu_stage_upload(gpu *self, void *to, const void *from_host, size_t bytes,
                           cudaEvent_t ready, bool *is_queued);

/* Returns the staging buffers to the driver. */
void gpu_free_staging(gpu *self);

#endif
