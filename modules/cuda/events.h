/* CUDA events by number, and synchronisation with other streams. See tallow/device.h. */
#ifndef TALLOW_CUDA_EVENTS_H
#define TALLOW_CUDA_EVENTS_H

#include "gpu.h"

tl_status gpu_record_event(const tl_device *device, int *event);
tl_status gpu_query_event(const tl_device *device, int event, bool waits, bool *is_done);
tl_status gpu_time_events(const tl_device *device, int start, int end, double *milliseconds);
void gpu_release_event(const tl_device *device, int event);

tl_status gpu_make_stream_wait(const tl_device *device, uint64_t stream);

#endif
