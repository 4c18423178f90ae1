#include "device/launch/batch.h"

#include "base/error.h"
#include "base/host.h"
#include "cpu/kernels.h"
#include "device/diagnostics/watch.h"
#include "device/launch/launch.h"
#include "device/modules/driver.h"

void tl_batcher_begin(tl_batcher *batcher, tl_kernel_id id, const void *params)
{
    batcher->batch.id = id;
    batcher->batch.params = params;
    batcher->batch.count = batcher->range_count = 0;
    batcher->elements = 0;
}

tl_status tl_batcher_flush(tl_batcher *batcher)
{
    const tl_step_batch *batch = &batcher->batch;
    if (batch->count == 0)
        return TL_OK;
    const tl_device *device = batcher->device;
    bool is_long = batcher->elements >= TL_MIN_ELEMENTS_TO_SUSPEND;
    void *token = is_long ? tl_host_suspend() : NULL;
    tl_status status = device == &tl_cpu_device ? tl_cpu_run_steps(batch)
                                                : device->driver->run_steps(device, batch);
    if (is_long)
        tl_host_resume(token);
    tl_batcher_begin(batcher, batch->id, batch->params);
    return status;
}

/* The log, the guard and the profiler each deal with one kernel call at a time. */
static bool takes_batches(const tl_device *device)
{
    return !tl_is_watching(TL_WATCH_VERBOSE | TL_WATCH_GUARD | TL_WATCH_PROFILE) &&
           (device == &tl_cpu_device || device->driver->run_steps);
}

/* Whether the tensors, of which the first does not overlap itself, make a tl_flat_step. */
static bool are_flat(tl_tensor *const tensors[], int count)
{
    const tl_tensor *first = tensors[0];
    int64_t lowest, highest;
    tl_reach(&first->layout, &lowest, &highest);
    bool are = lowest == first->layout.offset && highest - lowest + 1 == first->numel &&
               (first->dtype == TL_F32 || first->dtype == TL_F64);
    for (int k = 1; k < count && are; k++)
        are = tensors[k] == TL_NONE || (tensors[k]->dtype == first->dtype &&
                                        tensors[k]->storage->device == first->storage->device &&
                                        tl_same_strides(&tensors[k]->layout, &first->layout));
    return are;
}

static void find_addresses(const tl_tensor *tensor, const void *first, uintptr_t *begin,
                           uintptr_t *end)
{
    uintptr_t start = (uintptr_t)first - tl_byte_offset(tensor);
    tl_byte_range range = tl_byte_range_of(tensor);
    *begin = start + (uintptr_t)range.begin;
    *end = start + (uintptr_t)range.end;
}

static bool is_in_use(const tl_batcher *batcher, const tl_tensor *tensor, const void *first)
{
    uintptr_t begin, end;
    find_addresses(tensor, first, &begin, &end);
    bool is = false;
    for (int i = 0; i < batcher->range_count; i++)
        is |= (begin < batcher->ends[i]) & (batcher->begins[i] < end);
    return is;
}

static void enlist(tl_batcher *batcher, tl_tensor *const tensors[], void *const firsts[], int count)
{
    tl_flat_step *step = &batcher->batch.steps[batcher->batch.count++];
    *step = (tl_flat_step){.length = tensors[0]->numel};
    for (int k = 0; k < count; k++) {
        if (tensors[k] == TL_NONE)
            continue;
        int range = batcher->range_count++;
        find_addresses(tensors[k], firsts[k], &batcher->begins[range], &batcher->ends[range]);
        step->arrays[k] = firsts[k];
    }
    batcher->batch.dtype = tensors[0]->dtype;
    batcher->device = tensors[0]->storage->device;
    batcher->elements += step->length;
}

tl_status tl_batcher_add(tl_batcher *batcher, tl_tensors outputs, tl_tensor *grad)
{
    const tl_step_batch *batch = &batcher->batch;
    const tl_tensor *param = outputs.items[0];
    if (!grad || param->numel == 0)
        return tl_status_of(grad);
    tl_tensor *tensors[TL_MAX_STEP_ARRAYS];
    void *firsts[TL_MAX_STEP_ARRAYS] = {0};
    int count = outputs.count + 1;
    bool must_follow = false;
    for (int k = 0; k < count; k++) {
        tensors[k] = k < outputs.count ? outputs.items[k] : grad;
        if (tensors[k] == TL_NONE)
            continue;
        TL_TRY(tl_access_elements(tensors[k], k < outputs.count ? TL_ACCESS_WRITE : TL_ACCESS_READ,
                                  &firsts[k]));
        must_follow |= is_in_use(batcher, tensors[k], firsts[k]);
    }
    bool joins = takes_batches(param->storage->device) && are_flat(tensors, count);
    bool fits =
        batch->count == 0 || (batch->count < TL_MAX_BATCHED && batch->dtype == param->dtype &&
                              batcher->device == param->storage->device);
    if (must_follow || (joins && !fits))
        TL_TRY(tl_batcher_flush(batcher));
    if (!joins)
        return tl_launch(batch->id, tl_compute_dtype(param->dtype), outputs, TL_TENSORS(grad),
                         batch->params);
    enlist(batcher, tensors, firsts, count);
    return TL_OK;
}
