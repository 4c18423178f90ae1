#include "device/diagnostics/profile.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <tallow/profiler.h>
#include <tallow/runtime.h>
#include <tallow/tensor.h>

#include "base/error.h"
#include "base/host.h"
#include "base/integers.h"
#include "base/memory.h"
#include "device/diagnostics/watch.h"
#include "tensor/meta.h"
#include "tensor/pending.h"

/* Limits a recording that is never stopped to 320 MB. Later calls are only counted. */
enum { MAX_EVENTS = 1 << 22 };

static tl_lock lock;
static tl_recording recording;
static tl_storage *_Atomic latest_pending;
static _Thread_local int64_t event_count;
_Thread_local double tl_flops_requested;

/* gettid() came with glibc 2.30. */
static pid_t thread_id(void)
{
    return (pid_t)syscall(SYS_gettid);
}

static double count_bytes(const tl_kernel_call *call)
{
    double total = 0;
    for (const tl_array *array = call->arrays; array < call->arrays + tl_total_arrays(call);
         array++) {
        double bytes = (double)tl_dtype_size(array->dtype);
        for (int dim = 0; dim < array->ndim; dim++)
            bytes *= array->strides[dim] ? (double)array->shape[dim] : 1;
        total += bytes;
    }
    return total;
}

static bool make_room(void)
{
    if (recording.count < recording.capacity)
        return true;
    int64_t capacity = tl_imax(2 * recording.capacity, 1024);
    tl_profile_event *events =
        capacity > MAX_EVENTS
            ? NULL
            : tl_try_reallocate(recording.events, (size_t)capacity * sizeof *events);
    if (events) {
        recording.events = events;
        recording.capacity = capacity;
    }
    return events != NULL;
}

static void record(const tl_profile_event *event)
{
    event_count++;
    tl_lock_acquire(&lock);
    if (tl_is_watching(TL_WATCH_PROFILE) && event->start >= recording.start) {
        if (make_room())
            recording.events[recording.count++] = *event;
        else
            recording.dropped++;
    }
    tl_lock_release(&lock);
}

void tl_profile_call(const tl_kernel_call *call, const tl_device *device, double start, double end)
{
    bool is_on_host = device == &tl_cpu_device || tl_is_meta_device(device);
    tl_attribution caller = tl_current_attribution();
    const tl_kernel_traits *traits = tl_kernel_traits_of(call->id);
    tl_profile_event event = {
        .name = caller.name ? caller.name : traits->name,
        .origin = caller.origin,
        .kernel = call->id,
        .thread = thread_id(),
        .start = start,
        .seconds = end - start,
        .flops = traits->count_flops ? traits->count_flops(call) : 0,
        .bytes = count_bytes(call),
        .memory = tl_memory_allocated(),
        .span = caller.span,
        .kind = is_on_host ? TL_EVENT_KERNEL : TL_EVENT_DEVICE_KERNEL,
    };
    record(&event);
}

tl_profile_span tl_span_begin(void)
{
    static atomic_llong latest_id;
    if (!tl_is_watching(TL_WATCH_PROFILE))
        return (tl_profile_span){0};
    tl_profile_span span = {.id = atomic_fetch_add(&latest_id, 1) + 1,
                            .outer = tl_current_span,
                            .memory = tl_memory_allocated(),
                            .events = event_count,
                            .flops = tl_flops_requested};
    tl_current_span = span.id;
    span.start = tl_now();
    return span;
}

static void end_span(const tl_profile_span *span, const char *name, tl_event_kind kind,
                     bool is_kept)
{
    if (!span->id)
        return;
    double end = tl_now();
    tl_current_span = span->outer;
    if (is_kept)
        record(&(tl_profile_event){.name = name,
                                   .origin = tl_current_attribution().origin,
                                   .thread = thread_id(),
                                   .start = span->start,
                                   .seconds = end - span->start,
                                   .flops = tl_flops_requested - span->flops,
                                   .memory = tl_memory_allocated() - span->memory,
                                   .span = span->id,
                                   .kind = kind});
}

void tl_span_end(const tl_profile_span *span, const char *name, bool is_kept_if_empty)
{
    end_span(span, name, TL_EVENT_CALL, is_kept_if_empty || event_count != span->events);
}

void tl_node_span_end(const tl_profile_span *span, const char *name)
{
    end_span(span, name, TL_EVENT_NODE, true);
}

tl_status tl_profiler_start(void)
{
    TL_OPERATOR("profiler");
    if (!tl_is_watching(TL_WATCH_PROFILE))
        tl_finish_pending(); /* earlier calls' work is not the recording's */
    tl_lock_acquire(&lock);
    bool was_running = atomic_fetch_or(&tl_watches, TL_WATCH_PROFILE) & TL_WATCH_PROFILE;
    if (!was_running)
        recording =
            (tl_recording){recording.events, .capacity = recording.capacity, .start = tl_now()};
    tl_lock_release(&lock);
    return was_running ? tl_fail(TL_ERR_ARGUMENT, "a recording is already running") : TL_OK;
}

void tl_profile_pending(tl_storage *result)
{
    if (tl_is_watching(TL_WATCH_PROFILE))
        tl_release(atomic_exchange(&latest_pending, tl_retain(result)));
}

/* After a failure the result stays pending, and its reader gets the error. */
static void compute_latest_pending(void)
{
    tl_storage *result = atomic_exchange(&latest_pending, NULL);
    struct tl_resting *resting = NULL;
    if (result)
        tl_find_resting(result, &resting);
    tl_release(resting);
    tl_release(result);
}

void tl_profiler_stop(void)
{
    compute_latest_pending();
    if (tl_is_watching(TL_WATCH_PROFILE))
        tl_finish_pending();
    tl_lock_acquire(&lock);
    if (atomic_fetch_and(&tl_watches, ~(unsigned)TL_WATCH_PROFILE) & TL_WATCH_PROFILE)
        recording.end = tl_now();
    tl_lock_release(&lock);
}

void tl_profiler_clear(void)
{
    tl_release(atomic_exchange(&latest_pending, NULL));
    tl_lock_acquire(&lock);
    tl_watches &= ~(unsigned)TL_WATCH_PROFILE;
    tl_free(recording.events);
    recording = (tl_recording){0};
    tl_lock_release(&lock);
}

tl_status tl_copy_recording(tl_recording *copy, bool with_spans)
{
    tl_lock_acquire(&lock);
    *copy = recording;
    bool is_stopped = recording.end > 0;
    copy->events = is_stopped ? tl_scope_allocate((size_t)copy->count, sizeof *copy->events) : NULL;
    copy->count = 0;
    for (int64_t i = 0; copy->events && i < recording.count; i++)
        if (with_spans || recording.events[i].kind < TL_EVENT_CALL)
            copy->events[copy->count++] = recording.events[i];
    tl_lock_release(&lock);
    return is_stopped ? tl_status_of(copy->events)
                      : tl_fail(TL_ERR_ARGUMENT, "there is no stopped recording");
}
