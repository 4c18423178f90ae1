#include "events.h"

#include <limits.h>
#include <stdlib.h>

/* An event's number is its index here. Released events are reused, never destroyed. */
typedef struct {
    cudaEvent_t event;
    int gpu_index;
    bool is_held;
} slot;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static slot *slots;
static int slot_count;

/* The caller holds the lock. */
static cudaError_t take_slot(int gpu_index, int *number)
{
    for (*number = 0; *number < slot_count; ++*number)
        if (!slots[*number].is_held && slots[*number].gpu_index == gpu_index)
            return cudaSuccess;
    slot *more =
        slot_count < INT_MAX ? realloc(slots, ((size_t)slot_count + 1) * sizeof *more) : NULL;
    if (!more)
        return cudaErrorMemoryAllocation;
    slots = more;
    slots[slot_count] = (slot){.gpu_index = gpu_index};
    cudaError_t error = cudaEventCreateWithFlags(&slots[slot_count].event, cudaEventDefault);
    slot_count += !error;
    return error;
}

tl_status gpu_record_event(const tl_device *device, int *event)
{
    gpu *self = gpu_at(device->index);
    TL_TRY(gpu_enter(self));
    pthread_mutex_lock(&lock);
    cudaError_t error = take_slot(self->index, event);
    if (!error)
        error = cudaEventRecord(slots[*event].event, self->stream);
    if (!error)
        slots[*event].is_held = true;
    pthread_mutex_unlock(&lock);
    return tl_cuda_check(error, "recording an event");
}

/* The caller holds the lock. */
static slot *held_slot(const tl_device *device, int number)
{
    slot *found = number >= 0 && number < slot_count ? &slots[number] : NULL;
    return found && found->is_held && found->gpu_index == device->index ? found : NULL;
}

/* Also calls gpu_enter(). */
static tl_status look_up(const tl_device *device, int number, cudaEvent_t *event)
{
    TL_TRY(gpu_enter(gpu_at(device->index)));
    pthread_mutex_lock(&lock);
    const slot *found = held_slot(device, number);
    *event = found ? found->event : NULL;
    pthread_mutex_unlock(&lock);
    return found ? TL_OK : library->fail(TL_ERR_VALUE, "%s has no event %d", device->name, number);
}

tl_status gpu_query_event(const tl_device *device, int event, bool waits, bool *is_done)
{
    cudaEvent_t found;
    TL_TRY(look_up(device, event, &found));
    cudaError_t error = waits ? cudaEventSynchronize(found) : cudaEventQuery(found);
    *is_done = !error;
    if (error == cudaErrorNotReady) {
        cudaGetLastError();
        return TL_OK;
    }
    TL_TRY(tl_cuda_check(error, "waiting for an event"));
    return waits ? gpu_raise_fault(gpu_at(device->index)) : TL_OK;
}

tl_status gpu_time_events(const tl_device *device, int start, int end, double *milliseconds)
{
    cudaEvent_t first, second;
    TL_TRY(look_up(device, start, &first));
    TL_TRY(look_up(device, end, &second));
    float time = 0;
    cudaError_t error = cudaEventElapsedTime(&time, first, second);
    *milliseconds = time;
    if (error != cudaErrorNotReady)
        return tl_cuda_check(error, "timing two events");
    cudaGetLastError();
    return library->fail(TL_ERR_ARGUMENT, "both events must be done: wait for the later one first");
}

void gpu_release_event(const tl_device *device, int event)
{
    if (gpu_is_lost_to_fork())
        return;
    pthread_mutex_lock(&lock);
    slot *found = held_slot(device, event);
    if (found)
        found->is_held = false;
    pthread_mutex_unlock(&lock);
}

tl_status gpu_make_stream_wait(const tl_device *device, uint64_t stream)
{
    int number;
    cudaEvent_t event;
    TL_TRY(gpu_record_event(device, &number));
    tl_status status = look_up(device, number, &event);
    if (status == TL_OK)
        status = tl_cuda_check(cudaStreamWaitEvent((cudaStream_t)(uintptr_t)stream, event, 0),
                               "making another stream wait");
    gpu_release_event(device, number);
    return status;
}
